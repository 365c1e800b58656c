"""The span log of a single server: one SQLite file, which holds only what has not been classified yet."""

import contextlib
import logging
import shlex
import shutil
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from faultside_collector._log.protocol import LogError, LogUnavailableError, Polled, Record
from faultside_collector._otlp import RawSpan, pack

logger = logging.getLogger(__name__)

DEFAULT_MAX_BYTES = 2 * 2**30
"""The backlog at which appends are refused."""

# The store shares the disk, and without room for it the log could never be emptied.
_TIGHT_BYTES = 256 * 2**20
"""With less than this free, the log holds no spare space, and leaves as much free as its backlog."""
_LEFT_FREE_BYTES = 2**20
_COPIES = 4
"""Of a request: in the log, in the store, and in the write-ahead log of each."""

_PAGE_BYTES = 16 * 2**10
_SPARE_PAGES = 2048
_RECORD_BYTES = 512 * 2**10
_POLL_BYTES = 2**20
_POLL_RECORDS = 1000
_LOCK_SECONDS = 5.0
_EMPTY_WAL = "PRAGMA wal_checkpoint(TRUNCATE)"
_APPLICATION_ID = int.from_bytes(b"fsSL")
_VERSION = 1
_SCHEMA = (
    "CREATE TABLE log (identity TEXT NOT NULL)",
    # Without AUTOINCREMENT, offsets would start again each time the reader caught up.
    "CREATE TABLE records (offset INTEGER PRIMARY KEY AUTOINCREMENT, arrived REAL NOT NULL, data BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_VERSION}",
)


class SqliteLog:
    """All work goes through one connection: some SQLite versions can corrupt a WAL file that two connections write."""

    def __init__(
        self, path: Path, *, max_bytes: int = DEFAULT_MAX_BYTES, clock: Callable[[], float] = time.time
    ) -> None:
        self._max_bytes = max_bytes
        self._clock = clock
        self._path = path.absolute()
        self.damaged = False
        self._lock = threading.Lock()
        self._appended = threading.Condition(self._lock)
        self._db, self.identity, self._bytes, self._end = _open(path)
        self._furthest_cursor = self._end
        with contextlib.suppress(LogUnavailableError):  # on a full disk, the store needs what the log can spare
            self._check_disk(0)

    @property
    def backlog_bytes(self) -> int:
        return self._bytes

    def append(self, spans: Sequence[RawSpan]) -> None:
        if not spans:
            return
        if self.damaged:  # what it took now might never be read
            raise LogUnavailableError("log_unavailable", "the span log is damaged; the server's log says what to do")
        self._check_disk(sum(len(span.data) for span in spans))
        with self._transaction() as db:
            if self._bytes >= self._max_bytes:
                raise LogUnavailableError("log_full", "the span log is full: classification has fallen behind")
            arrived, size, last = self._clock(), 0, 0
            for data in pack(spans, _RECORD_BYTES):
                last = db.execute("INSERT INTO records (arrived, data) VALUES (?, ?)", (arrived, data)).lastrowid or 0
                size += len(data)
            db.execute("COMMIT")
            self._bytes += size
            self._end = last + 1
            self._appended.notify_all()

    def reader(self) -> "_Reader":
        return _Reader(self)

    def scrub(self) -> None:
        """Leave no trace in the files of the records that have been trimmed."""
        with self._lock:
            try:
                self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.Error as error:
                raise LogError(f"Cannot rewrite the span log: {error}") from None

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _check_disk(self, size: int) -> None:
        if (free := self._free_bytes()) < _TIGHT_BYTES:
            with contextlib.suppress(LogUnavailableError), self._transaction() as db:
                db.execute("COMMIT")
                spare = db.execute("PRAGMA freelist_count").fetchone()[0] * _PAGE_BYTES
                if spare + self._wal_bytes() > min(free // 8, 4 * 2**20):
                    # In this order, since giving pages back is itself a write.
                    db.executescript(f"{_EMPTY_WAL}; PRAGMA incremental_vacuum; {_EMPTY_WAL}")
            free = self._free_bytes()
        if free < _LEFT_FREE_BYTES + _COPIES * size + min(self._bytes, _TIGHT_BYTES):
            raise LogUnavailableError("log_full", "the disk that holds the data folder is nearly full")

    def _free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self._path.parent).free
        except OSError as error:
            raise LogUnavailableError("log_unavailable", f"cannot reach the data folder: {error.strerror}") from None

    def _wal_bytes(self) -> int:
        with contextlib.suppress(OSError):
            return Path(f"{self._path}-wal").stat().st_size
        return 0

    def _note(self, error: sqlite3.Error) -> None:
        if _is_damage(error) and not self.damaged:
            self.damaged = True
            logger.error("%s", _damage(self._path, error))

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Holds the lock, and rolls back what the body did not commit."""
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            raise LogUnavailableError("log_unavailable", "the span log is busy")
        try:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db
        except sqlite3.Error as error:
            self._note(error)
            full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            reason = "log_full" if full else "log_unavailable"
            raise LogUnavailableError(reason, f"cannot write to the span log: {error}") from error
        finally:
            with contextlib.suppress(sqlite3.Error):
                self._db.rollback()
            self._lock.release()

    def _read(self, cursor: int, timeout: float) -> tuple[list[Record], float]:
        """The next records, and log time after them. Appends are stamped under the same lock, so that is exact."""
        with self._appended:
            self._appended.wait_for(lambda: self._end > cursor, timeout)
            records, size = [], 0
            if self._end > cursor:
                query = "SELECT offset, arrived, data FROM records WHERE offset >= ? ORDER BY offset LIMIT ?"
                with contextlib.closing(self._db.execute(query, (cursor, _POLL_RECORDS))) as rows:
                    for offset, arrived, data in rows:
                        records.append(Record(0, offset, arrived, data))
                        if (size := size + len(data)) >= _POLL_BYTES:
                            break
            if records:
                self._furthest_cursor = max(self._furthest_cursor, records[-1].offset + 1)
            behind = records and records[-1].offset + 1 < self._end
            return records, records[-1].arrived if behind else self._clock()

    def _start(self) -> int:
        with self._lock:
            return int(self._db.execute("SELECT min(offset) FROM records").fetchone()[0] or self._end)

    def _trim(self, cursor: int) -> None:
        with self._transaction() as db:
            query = "SELECT coalesce(sum(length(data)), 0) FROM records WHERE offset < ?"
            if freed := db.execute(query, (cursor,)).fetchone()[0]:
                db.execute("DELETE FROM records WHERE offset < ?", (cursor,))
                db.execute("COMMIT")
                self._bytes -= freed
                # A backlog's space goes back to the disk, which the store shares.
                if (free := db.execute("PRAGMA freelist_count").fetchone()[0]) > 2 * _SPARE_PAGES:
                    db.executescript(f"PRAGMA incremental_vacuum({free - _SPARE_PAGES}); PRAGMA wal_checkpoint")
        self._check_disk(0)


class _Reader:
    def __init__(self, log: SqliteLog) -> None:
        self._log = log
        self._announced = False
        self._cursor: int | None = None
        self._clock = 0.0
        self._skipped = 0
        self._failing = False

    def poll(self, timeout: float) -> Polled:
        if not self._announced:
            self._announced = True
            return Polled(assigned=[0])
        if self._cursor is None:
            time.sleep(timeout)
            return Polled()
        try:
            records, clock = self._log._read(self._cursor, timeout)
        except sqlite3.Error as error:
            self._log._note(error)
            if not self._failing:
                logger.error("Cannot read the span log: %s", error)
            self._failing = True
            time.sleep(timeout)
            return Polled()
        self._failing = False
        if records:
            self._cursor = records[-1].offset + 1
        self._clock = max(self._clock, clock)
        skipped, self._skipped = self._skipped, 0
        return Polled(records=records, clocks={0: self._clock}, skipped=skipped)

    def seek(self, partition: int, cursor: int | None) -> None:
        start = self._log._start()
        # A power cut can take the log's last commits and leave the store's. Their offsets are then used again.
        if cursor is None or cursor > self._log._furthest_cursor:
            cursor = start
        self._skipped += max(0, start - max(cursor, 1))
        self._cursor, self._clock = max(cursor, start), 0.0

    def end_offsets(self) -> Mapping[int, int]:
        return {0: self._log._end}

    def lag(self) -> Mapping[int, int]:
        return {} if self._cursor is None else {0: self._log._end - self._cursor}

    def trim(self, cursors: Mapping[int, int]) -> None:
        if 0 in cursors:
            with contextlib.suppress(LogUnavailableError):  # the next call trims these too
                self._log._trim(cursors[0])

    def close(self) -> None:
        self._cursor = None


def _is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _damage(path: Path, error: Exception) -> str:
    command = f"faultside recover --data {shlex.quote(str(path.parent))}"
    return f"The span log {path} is damaged ({error}). Stop the server and run `{command}`."


def _open(path: Path) -> tuple[sqlite3.Connection, str, int, int]:
    """With the log's identity, the bytes of its backlog, and its next offset."""
    with contextlib.ExitStack() as on_failure:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
            on_failure.callback(db.close)
            _prepare(db, path)
            identity = db.execute("SELECT identity FROM log").fetchone()[0]
            size = db.execute("SELECT coalesce(sum(length(data)), 0) FROM records").fetchone()[0]
            end = db.execute("SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence").fetchone()[0]
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise LogError(f"{path} is in use by another server. Stop that one, or use another folder.") from None
            if _is_damage(error):
                raise LogError(_damage(path, error)) from None
            raise LogError(f"Cannot open the span log {path}: {error}") from None
        on_failure.pop_all()
    return db, identity, size, end


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    is_new = not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
    if not is_new and db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise LogError(f"{path} is a database, but not a span log.")
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > _VERSION:
        raise LogError(
            f"{path} has format {version}, from a newer faultside; this one reads up to {_VERSION}. Upgrade faultside."
        )
    if is_new:
        db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA secure_delete = OFF")
    db.execute(f"PRAGMA journal_size_limit = {32 * 2**20}")
    db.execute("BEGIN IMMEDIATE")
    if is_new:
        for statement in _SCHEMA:
            db.execute(statement)
        db.execute("INSERT INTO log VALUES (?)", (f"sqlite:{uuid.uuid4().hex}",))
    db.execute("COMMIT")
