"""The store in PostgreSQL, shared by any number of processes."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from faultside_classifier._store.base import (
    Params,
    Session,
    Store,
    StoreBlocked,
    StoreDamaged,
    StoreError,
    StoreUnavailable,
)
from faultside_classifier._store.deletion import OVERHEADS

logger = logging.getLogger(__name__)

_MAX_CONNECTIONS = 8
_WAIT_FOR_CONNECTION_S = 30
# Without these, a database that vanishes from the network blocks the worker for a quarter of an hour.
_DEFAULTS = {
    "application_name": "faultside",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_LOCK_TIMEOUT_S = 5
_FROZEN_S = 15
# PostgreSQL has no timeout for a client that stops in mid-statement: its session counts as active, and keeps its locks.
_END_FROZEN = f"""
    SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND application_name = current_setting('application_name')
        AND wait_event_type = 'Client' AND state_change < now() - interval '{_FROZEN_S} s'
        AND pid IN (
            SELECT pid FROM pg_locks JOIN pg_class ON pg_class.oid = relation
            WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('faultside_schema'))
                AND mode <> 'AccessShareLock'
        )
"""
_LITERAL_OR_MARK = re.compile(r"'[^']*'|\?")

_Connection = psycopg.Connection[tuple[Any, ...]]


@lru_cache(maxsize=512)
def _translate(sql: str) -> bytes:
    return _LITERAL_OR_MARK.sub(lambda match: "%s" if match[0] == "?" else match[0], sql.replace("%", "%%")).encode()


def _parse(url: str) -> dict[str, Any]:
    # The parser's message quotes the URL. And after an unescaped @ or /, it takes the rest of a password for the name
    # of the host or the database, which messages show.
    with suppress(psycopg.Error, UnicodeError):
        given = conninfo_to_dict(url)
        if not any("@" in str(given.get(name, "")) for name in ("host", "port", "dbname")):
            return given
    raise StoreError(
        "the database URL is malformed; write postgresql://user:password@host:5432/name, "
        "and percent-encode any @, / or % in the password"
    )


class _PostgresSession(Session):
    dialect = "postgres"
    for_update = " FOR UPDATE"

    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def _run(self, sql: str, params: Params) -> psycopg.Cursor[tuple[Any, ...]]:
        return self._connection.execute(_translate(sql), params, binary=True)

    def _run_many(self, sql: str, rows: list[Params]) -> None:
        self._connection.cursor().executemany(_translate(sql), rows)

    def script(self, sql: str) -> None:
        self._connection.execute(sql.encode())


class PostgresStore(Store):
    dialect = "postgres"

    def __init__(self, url: str, *, read_only: bool) -> None:
        given = _parse(url)
        self._options: dict[str, Any] = {**_DEFAULTS, **given}
        self.name = f"PostgreSQL database {given.get('dbname', '')} at {given.get('host', 'localhost')}"
        self._read_only = read_only
        self._idle: list[_Connection] = []
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)
        self._closed = False

    def read(self) -> AbstractContextManager[Session]:
        return self._transaction(b"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def write(self) -> AbstractContextManager[Session]:
        if self._read_only:
            raise StoreError(f"{self.name} is not open for writing")
        # A frozen process must not keep its rows locked against the one that takes over its partitions.
        timeouts = (
            f"SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '{_LOCK_TIMEOUT_S}s'"
        )
        return self._transaction(f"BEGIN; {timeouts}".encode())

    def size(self) -> int:
        # Files do not shrink when rows are deleted, so their size would make retention delete everything.
        with self.read() as session:
            sql = "SELECT SUM(bytes + CASE is_run WHEN 1 THEN ? ELSE ? END) FROM traces"
            size = session.value(sql, [OVERHEADS[True], OVERHEADS[False]])
        return int(size or 0)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def _transaction(self, begin: bytes) -> Iterator[Session]:
        if not self._slots.acquire(timeout=_WAIT_FOR_CONNECTION_S):
            raise StoreUnavailable(f"{self.name}: all {_MAX_CONNECTIONS} connections are busy")
        try:
            connection = self._begin(begin)
            try:
                yield _PostgresSession(connection)
                connection.commit()
            finally:
                self._release(connection)
        except psycopg.errors.LockNotAvailable as error:
            self._end_frozen_sessions()
            raise StoreBlocked(f"{self.name}: another session has held a lock for over {_LOCK_TIMEOUT_S} s") from error
        except psycopg.Error as error:
            passing = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
            reason = str(error).partition("\n")[0]
            if isinstance(error, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted):
                self.damaged = True
                raise StoreDamaged(f"{self.name} is damaged ({reason}). REINDEX it, or restore a backup") from error
            raise (StoreUnavailable if passing else StoreError)(f"{self.name}: {reason}") from error
        finally:
            self._slots.release()

    def _end_frozen_sessions(self) -> None:
        """Only faultside's own, which lose nothing by it: each goes on from its last commit."""
        with suppress(psycopg.Error), psycopg.connect(autocommit=True, **self._options) as connection:
            for pid, _ in connection.execute(_END_FROZEN):
                logger.warning(
                    "Ended PostgreSQL session %d: its process held locks and was silent for %d s", pid, _FROZEN_S
                )

    def _begin(self, begin: bytes) -> _Connection:
        while True:
            with self._lock:
                kept = self._idle.pop() if self._idle else None
            connection = kept or psycopg.connect(autocommit=True, **self._options)
            try:
                connection.execute(begin, prepare=False)
            except psycopg.Error:
                connection.close()
                if kept is None:  # otherwise it dates from before a restart of the database
                    raise
            else:
                return connection

    def _release(self, connection: _Connection) -> None:
        with suppress(psycopg.Error):
            connection.rollback()
        with self._lock:
            if self._closed or connection.closed:
                connection.close()
            else:
                self._idle.append(connection)
