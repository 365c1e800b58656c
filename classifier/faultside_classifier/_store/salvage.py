"""Copies what can still be read of a damaged SQLite file. Debian's `sqlite3` has no `.recover`, nor has Python's."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from faultside_classifier._store.base import Row, marks

_LAST_ROWID = 2**63 - 1


@dataclass(slots=True)
class Salvaged:
    table: str
    kept: int = 0
    orphaned: int = 0
    """Rows left out because what they belong to was lost."""
    whole: bool = True


def tables(db: sqlite3.Connection) -> list[str]:
    """Parents first. Full-text indexes are left out, since their triggers fill them again."""
    plain = {name for _, name, kind, *_ in db.execute("PRAGMA main.table_list") if kind == "table"}
    named = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
    return [name for (name,) in named if name in plain and not name.startswith("sqlite_")]


def copy_table(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> Salvaged:
    columns = [column[1] for column in target.execute(f"PRAGMA table_info({table})")]
    listed = ", ".join(f'"{name}"' for name in columns)
    result = Salvaged(table)
    target.execute(f"DELETE FROM {table}")
    for row in _rows(source, f"SELECT rowid, {listed} FROM {table}", result):
        try:
            target.execute(f"INSERT INTO {table} ({listed}) VALUES ({marks(columns)})", row[1:])
            result.kept += 1
        except sqlite3.IntegrityError:
            result.orphaned += 1
    return result


def _rows(source: sqlite3.Connection, select: str, result: Salvaged) -> Iterator[Row]:
    """A row at a time, as reading ahead would lose the last good one. Past a hole, it reads back to the hole's edge."""

    def one(condition: str, order: str, rowid: int) -> Row | None:
        row: Row | None = source.execute(
            f"{select} WHERE rowid {condition} ? ORDER BY rowid {order} LIMIT 1", [rowid]
        ).fetchone()
        return row

    done, leap = 0, 0
    while done + leap < _LAST_ROWID:
        try:
            row = one(">", "ASC", done + leap)
        except sqlite3.DatabaseError:
            result.whole, leap = False, 2 * leap + 1
            continue
        if leap:
            below = row[0] if row else _LAST_ROWID
            with suppress(sqlite3.DatabaseError):
                while (earlier := one("<", "DESC", below)) and earlier[0] > done:
                    yield earlier
                    below = earlier[0]
        if row is None:
            return
        yield row
        done, leap = row[0], 0
