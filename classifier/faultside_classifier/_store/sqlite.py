"""The store as one SQLite file."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faultside_classifier._store.base import Params, Session, Store, StoreError, StoreInUse, StoreUnavailable

_FILE = "store.sqlite"
_IDLE_READERS = 4
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_NOMEM", "SQLITE_CANTOPEN")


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
        self._path = folder.absolute() / _FILE
        self.name = str(folder / _FILE)
        self._readers: list[sqlite3.Connection] = []
        self._readers_lock = threading.Lock()
        self._writer_lock = threading.Lock()
        self._claim: sqlite3.Connection | None = None
        self._writer: sqlite3.Connection | None = None
        self._closed = False
        if read_only:
            if not self._path.is_file():
                raise StoreError(f"{folder} holds no faultside data; give the folder that `faultside serve` writes to")
            return
        try:
            with self._errors():
                self._claim = _claim(folder)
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
            "wal_autocheckpoint = 2000",
            "journal_size_limit = 67108864",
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

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._writer_lock, self._errors():
            if self._writer is None:
                raise StoreError(f"{self.name} is not open for writing")
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield _SqliteSession(self._writer)
                self._writer.commit()
            except BaseException:
                self._writer.rollback()
                raise

    def size(self) -> int:
        with self.read() as session:
            pages = session.value("PRAGMA page_count") - session.value("PRAGMA freelist_count")
            return int(pages * session.value("PRAGMA page_size"))

    def scrub(self) -> None:
        # `secure_delete` would miss the copies that moving a row between pages leaves behind.
        with self._writer_lock, self._errors():
            if self._writer is None:
                raise StoreError(f"{self.name} is not open for writing")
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
            passing = getattr(error, "sqlite_errorname", "").startswith(_PASSING)
            raise (StoreUnavailable if passing else StoreError)(f"{self.name}: {error}") from error


def _claim(folder: Path) -> sqlite3.Connection:
    """Lock the folder until the connection or its process ends. SQLite's file lock works on every platform."""
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The default folder is often inside a project, and traces are not for committing.
            (folder / ".gitignore").write_text("*\n")
        if not (folder / _FILE).exists():
            (folder / _FILE).touch(mode=0o600)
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
