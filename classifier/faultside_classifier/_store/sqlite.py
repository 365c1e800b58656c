"""The store as one SQLite file."""

import logging
import shlex
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from faultside_classifier._store.base import (
    Params,
    Session,
    Store,
    StoreDamaged,
    StoreError,
    StoreInUse,
    StoreUnavailable,
)

logger = logging.getLogger(__name__)

FILE = "store.sqlite"
_IDLE_READERS = 4
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_NOMEM", "SQLITE_CANTOPEN")
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")

_MB = 2**20
# The file never grows into the last of the disk, which the write-ahead log and the span log need: without them,
# nothing could be deleted. That reserve is a third of the file's size, and retention keeps room for a quarter more.
_RESERVE = (2 * _MB, 512 * _MB)
_MAX_ROOM = 256 * _MB
_AMPLE = 2048 * _MB
_NO_LIMIT = 2**30 - 1


class _SqliteSession(Session):
    dialect = "sqlite"
    for_update = ""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def _run(self, sql: str, params: Params) -> sqlite3.Cursor:
        return self._connection.execute(sql, params)

    def _run_many(self, sql: str, rows: list[Params]) -> None:
        self._connection.executemany(sql, rows)

    def script(self, sql: str) -> None:
        # executescript would commit the transaction first.
        statement = ""
        for line in sql.splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self._connection.execute(statement)
                statement = ""
        self._connection.execute(statement)


class SqliteStore(Store):
    """Has one writing connection, since SQLite before 3.51.3 can corrupt a WAL file that has two."""

    dialect = "sqlite"

    def __init__(self, folder: Path, *, read_only: bool) -> None:
        self._path = folder.absolute() / FILE
        self.name = str(folder / FILE)
        self._readers: list[sqlite3.Connection] = []
        self._readers_lock = threading.Lock()
        self._writer_lock = threading.Lock()
        self._claim: sqlite3.Connection | None = None
        self._writer: sqlite3.Connection | None = None
        self._closed = False
        self._limits = ""
        self._short = False
        if read_only:
            if not self._path.is_file():
                raise StoreError(f"{folder} holds no faultside data; give the folder that `faultside serve` writes to")
            return
        try:
            with self._errors():
                self._claim = claim(folder)
                self._writer = self._connect_writer()
        except BaseException:
            self.close()
            raise

    def _connect_writer(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        for pragma in (
            "journal_mode = WAL",
            # As in the span log: a commit outlives the process, and only a power cut can take the last few.
            "synchronous = NORMAL",
            "foreign_keys = ON",
            "cache_size = -16000",
            # Debian's default overwrites all that is deleted, through the write-ahead log. `scrub` erases instead.
            "secure_delete = FAST",
        ):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    @contextmanager
    def read(self) -> Iterator[Session]:
        with self._errors():
            connection = self._take_reader()
            try:
                connection.execute("BEGIN")
                yield _SqliteSession(connection)
            finally:
                connection.rollback()
                self._return_reader(connection)

    def write(self) -> AbstractContextManager[Session]:
        return self._write(in_reserve=False)

    def write_in_reserve(self) -> AbstractContextManager[Session]:
        return self._write(in_reserve=True)

    @contextmanager
    def _write(self, *, in_reserve: bool) -> Iterator[Session]:
        with self._writer_lock, self._errors():
            if self._writer is None:
                raise StoreError(f"{self.name} is not open for writing")
            self._fit_disk(self._writer, in_reserve)
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield _SqliteSession(self._writer)
                self._writer.commit()
            except BaseException as error:
                self._writer.rollback()
                if getattr(error, "sqlite_errorname", None) == "SQLITE_FULL":
                    self.full = self._short = True
                    with suppress(sqlite3.Error):  # what was rolled back still takes up the disk
                        self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                raise
            self.full &= in_reserve

    def _fit_disk(self, writer: sqlite3.Connection, in_reserve: bool) -> None:
        size, growth = self._growth()
        pages, checkpoint_pages, wal_bytes = _NO_LIMIT, 2000, 64 * _MB
        if growth < _AMPLE:
            session = _SqliteSession(writer)
            if growth < _MAX_ROOM:
                checkpoint_pages, wal_bytes = 250, 2 * _MB
            if not in_reserve:
                pages = max(1, (size + growth) // session.value("PRAGMA page_size"))
                self._short |= self._lacking(session, share=0.5) > 0
        limits = (
            f"PRAGMA max_page_count = {pages}; PRAGMA wal_autocheckpoint = {checkpoint_pages};"
            f" PRAGMA journal_size_limit = {wal_bytes}"
        )
        if limits != self._limits:
            writer.executescript(limits)
            self._limits = limits

    def _growth(self) -> tuple[int, int]:
        """The size of the file, and how much more the disk has for it."""
        try:
            size, free = self._path.stat().st_size, shutil.disk_usage(self._path).free
        except OSError as error:
            raise StoreUnavailable(f"{self.name}: {error.strerror}") from None
        return size, max(0, free - min(max(size // 3, _RESERVE[0]), _RESERVE[1]))

    def _lacking(self, session: Session, share: float = 1) -> int:
        """Free pages count as room. So a disk that others have filled costs a bounded part of the store, once."""
        size, growth = self._growth()
        if size < 2 * _RESERVE[0]:  # there is nothing to win
            return 0
        return int(share * min(size // 4, _MAX_ROOM)) - (size + growth - _used(session))

    def shortfall(self) -> int:
        if not self._short:
            return 0
        with self.read() as session:
            lacking = self._lacking(session)
        self._short = lacking > 0
        return max(0, lacking)

    def size(self) -> int:
        with self.read() as session:
            return _used(session)

    def scrub(self) -> None:
        # `secure_delete` would miss the copies that moving a row between pages leaves behind.
        with self._writer_lock, self._errors():
            if self._writer is None:
                raise StoreError(f"{self.name} is not open for writing")
            self._fit_disk(self._writer, in_reserve=True)
            self._writer.execute("VACUUM")
            if self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreUnavailable(f"{self.name}: a long read keeps the write-ahead log from being emptied")

    def close(self) -> None:
        with self._readers_lock:
            self._closed = True
            while self._readers:
                self._readers.pop().close()
        with self._writer_lock:
            for connection in (self._writer, self._claim):
                if connection:
                    connection.close()
            self._writer = self._claim = None

    def _take_reader(self) -> sqlite3.Connection:
        with self._readers_lock:
            if self._readers:
                return self._readers.pop()
        uri = f"{self._path.as_uri()}?mode=ro"
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def _return_reader(self, connection: sqlite3.Connection) -> None:
        with self._readers_lock:
            if self._closed or len(self._readers) >= _IDLE_READERS:
                connection.close()
            else:
                self._readers.append(connection)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            kind = getattr(error, "sqlite_errorname", "")
            if kind.startswith(_DAMAGE):
                raise self._damage(error) from error
            raise (StoreUnavailable if kind.startswith(_PASSING) else StoreError)(f"{self.name}: {error}") from error

    def _damage(self, error: sqlite3.Error) -> StoreDamaged:
        damage = StoreDamaged(
            f"{self.name} is damaged ({error}). Stop the server and run "
            f"`faultside recover --data {shlex.quote(str(self._path.parent))}`, or restore a backup"
        )
        if self._writer and not self.damaged:
            logger.error("%s", damage)
        self.damaged = True
        return damage


def _used(session: Session) -> int:
    pages = session.value("PRAGMA page_count") - session.value("PRAGMA freelist_count")
    return int(pages * session.value("PRAGMA page_size"))


def claim(folder: Path) -> sqlite3.Connection:
    """Lock the folder until the connection or its process ends. SQLite's file lock works on every platform."""
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The default folder is often inside a project, and traces are not for committing.
            (folder / ".gitignore").write_text("*\n")
        if not (folder / FILE).exists():
            (folder / FILE).touch(mode=0o600)
    except OSError as error:
        raise StoreError(f"cannot use {folder} as the data folder: {error.strerror}") from error
    lock = sqlite3.connect(folder / "store.lock", timeout=0, isolation_level=None, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorname != "SQLITE_BUSY":
            raise
        raise StoreInUse(f"{folder} is in use by another faultside process; stop it or choose another --data") from None
    return lock
