"""The interface that both databases offer. SQL is written once, in the subset they share, with `?` for parameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, Literal, Self, TypeVar

Dialect = Literal["sqlite", "postgres"]
Params = Sequence[Any]
Row = tuple[Any, ...]
T = TypeVar("T")


class StoreError(Exception):
    """The message is fit to show to a user, and never holds a password."""


class StoreUnavailable(StoreError):
    """The database is down, busy or full. The same request may work later."""


class StoreBlocked(StoreUnavailable):
    """Another session holds rows that this one needs."""


class StoreDamaged(StoreUnavailable):
    """The database's files are corrupt. It is no run's fault, and the same request will work after a repair."""


class StoreInUse(StoreError):
    """Another process is the data folder's one writer."""


class Session(ABC):
    """One transaction."""

    dialect: Dialect
    for_update: str
    """Append to a SELECT to hold its rows until the transaction ends. Empty on SQLite, which has one writer."""

    @abstractmethod
    def _run(self, sql: str, params: Params) -> Any:
        """A DB-API cursor that has run the statement."""

    @abstractmethod
    def _run_many(self, sql: str, rows: list[Params]) -> None: ...

    @abstractmethod
    def script(self, sql: str) -> None:
        """Run several statements that take no parameters."""

    def execute(self, sql: str, params: Params = ()) -> int:
        """Returns how many rows changed."""
        return int(self._run(sql, _storable(params)).rowcount)

    def many(self, sql: str, rows: Iterable[Params]) -> None:
        if cleaned := [_storable(row) for row in rows]:
            self._run_many(sql, cleaned)

    def rows(self, sql: str, params: Params = ()) -> list[Row]:
        return list(self._run(sql, _storable(params)).fetchall())

    def row(self, sql: str, params: Params = ()) -> Row | None:
        rows = self.rows(sql, params)
        return rows[0] if rows else None

    def value(self, sql: str, params: Params = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.row(sql, params)
        return row[0] if row else None

    def dicts(self, sql: str, params: Params = ()) -> list[dict[str, Any]]:
        cursor = self._run(sql, _storable(params))
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def rows_in(self, sql: str, keys: Iterable[Any], params: Params = ()) -> list[Row]:
        """Run a query whose `IN ({})` takes any number of keys. `params` are those that come before the keys."""
        return [row for some in batches(list(keys)) for row in self.rows(sql.format(marks(some)), [*params, *some])]

    def execute_in(self, sql: str, keys: Iterable[Any], params: Params = ()) -> int:
        """As `rows_in`, for a statement that changes rows."""
        return sum(self.execute(sql.format(marks(some)), [*params, *some]) for some in batches(list(keys)))


class Store(ABC):
    """Safe to share between threads. Never start a write inside another."""

    dialect: Dialect
    name: str
    """Where it is, for messages."""
    damaged = False
    """A statement has met corruption since it was opened."""
    full = False
    """The latest `write` failed for want of disk."""

    @abstractmethod
    def read(self) -> AbstractContextManager[Session]:
        """A consistent snapshot, which never waits for a writer."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Session]:
        """Commits when the block ends, and rolls back if it raises."""

    def write_in_reserve(self) -> AbstractContextManager[Session]:
        """As `write`, with the last of the disk, which is kept for deleting and upgrading."""
        return self.write()

    def shortfall(self) -> int:
        """Bytes to delete, because the disk will not let the store grow. A database server's disk is its own affair."""
        return 0

    @abstractmethod
    def size(self) -> int:
        """Bytes of data held, not counting space that is free for reuse."""

    def scrub(self) -> None:  # noqa: B027
        """Leave no trace of deleted rows in our own files. A database server's files are its own affair."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def marks(values: Sized) -> str:
    return ", ".join("?" * len(values))


def batches(values: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))


def _storable(params: Params) -> Params:
    """PostgreSQL refuses NUL in text, and both refuse lone surrogates. Traces hold both."""
    return [
        _clean(value) if isinstance(value, str) and ("\0" in value or not value.isascii()) else value
        for value in params
    ]


def _clean(text: str) -> str:
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
