"""A data folder as a whole: backing it up, and mending it."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from faultside_classifier._store.base import StoreError, StoreInUse
from faultside_classifier._store.salvage import Salvaged, copy_table, tables
from faultside_classifier._store.schema import migrate, migrations
from faultside_classifier._store.sqlite import FILE, SqliteStore, claim
from faultside_collector._log import SqliteLog

LOG_FILE = "log.sqlite"
_SIDE_FILES = ("-wal", "-shm")


@dataclass(slots=True, frozen=True)
class Mended:
    file: str
    tables: list[Salvaged]
    original: Path


def back_up(folder: Path, to: Path) -> bool:
    """Makes `to` a data folder. Returns whether it has the span log, which a running server keeps to itself."""
    _check_has_store(folder)
    if to.exists():
        raise StoreError(f"{to} exists; give a new folder for the backup")
    to.parent.mkdir(parents=True, exist_ok=True)
    # Under another name until it is whole, so that no failure leaves something that looks like a backup.
    with tempfile.TemporaryDirectory(prefix=f".{to.name}-", dir=to.parent) as scratch:
        copy = Path(scratch) / "data"
        claim(copy).close()
        _snapshot(folder / FILE, copy / FILE)
        with suppress(StoreInUse), closing(claim(folder)):
            if (folder / LOG_FILE).exists():
                _snapshot(folder / LOG_FILE, copy / LOG_FILE)
        copy.rename(to)
    return (to / LOG_FILE).exists()


def _snapshot(path: Path, to: Path) -> None:
    to.touch(mode=0o600)
    with _explained(f"cannot back up {path}"), closing(_read_only(path)) as db:
        db.execute("VACUUM INTO ?", [str(to)])


def recover(folder: Path) -> list[Mended]:
    """Replaces each damaged file with what can be read of it. The original stays beside it."""
    _check_has_store(folder)
    with closing(claim(folder)):
        rebuilders = ((folder / FILE, _rebuild_store), (folder / LOG_FILE, _rebuild_log))
        return [_replace(path, rebuild) for path, rebuild in rebuilders if path.exists() and not _is_sound(path)]


def _is_sound(path: Path) -> bool:
    with _explained(f"cannot check {path}"), closing(_read_only(path)) as db:
        try:
            return bool(db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok")
        except sqlite3.DatabaseError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise
            return False


def _replace(path: Path, rebuild: Callable[[sqlite3.Connection, Path], list[Salvaged]]) -> Mended:
    original = path.with_name(f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")
    with tempfile.TemporaryDirectory(prefix=".recover-", dir=path.parent) as scratch:
        with _explained(f"cannot recover {path}"), closing(_read_only(path)) as source:
            salvaged = rebuild(source, Path(scratch))
        for suffix in (*_SIDE_FILES, ""):
            with suppress(FileNotFoundError):
                shutil.move(f"{path}{suffix}", f"{original}{suffix}")
        (Path(scratch) / path.name).rename(path)
    return Mended(path.name, salvaged, original)


def _rebuild_log(source: sqlite3.Connection, scratch: Path) -> list[Salvaged]:
    """It gets a new identity, so it is read from its start. Spans that come twice change nothing."""
    SqliteLog(scratch / LOG_FILE).close()
    with closing(sqlite3.connect(scratch / LOG_FILE)) as target, target:
        return [copy_table(source, target, "records")]


def _rebuild_store(source: sqlite3.Connection, scratch: Path) -> list[Salvaged]:
    try:
        source.execute("SELECT COUNT(*) FROM sqlite_master").fetchone()
    except sqlite3.DatabaseError:
        raise StoreError(
            f"the list of tables in {FILE} is lost. Restore a backup, or move the file away to start anew"
        ) from None
    known = migrations("sqlite")
    version = max(known)
    with suppress(sqlite3.DatabaseError):
        version = source.execute("SELECT MAX(version) FROM faultside_schema").fetchone()[0]
    if version > max(known):
        raise StoreError(f"{FILE} was written by a newer faultside; recover it with that one")
    with SqliteStore(scratch, read_only=False) as store:
        migrate(store, {number: sql for number, sql in known.items() if number <= version})
    with closing(sqlite3.connect(scratch / FILE)) as target:
        target.execute("PRAGMA foreign_keys = ON")
        with target:
            salvaged = [copy_table(source, target, name) for name in tables(target) if name != "faultside_schema"]
            _reconcile(source, target)
    return salvaged


def _reconcile(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """A run with holes would show faults that it never had, and one without a verdict can have it made again."""
    counts = "SELECT trace_id, COUNT(*) FROM chunks GROUP BY trace_id"
    kept = dict(target.execute(counts))
    with suppress(sqlite3.DatabaseError):  # this reads the index alone, and if that is what is damaged, no row is lost
        holed = [[trace_id] for trace_id, count in source.execute(counts) if kept.get(trace_id) != count]
        target.executemany("DELETE FROM traces WHERE trace_id = ?", holed)
    target.execute("DELETE FROM runs WHERE closed_at IS NULL AND run_id NOT IN (SELECT trace_id FROM traces)")
    target.execute(
        "UPDATE traces SET is_open = 1, state = json_remove(state, '$.listed')"
        " WHERE is_run = 1 AND trace_id NOT IN (SELECT run_id FROM runs)"
    )
    # Retention finds runs by their traces, so a verdict that has lost its spans needs an empty one.
    target.execute(
        "INSERT INTO traces (trace_id, part, is_open, is_run, first_at, last_at, bytes, changes, state)"
        """ SELECT run_id, 0, 0, 0, arrived_at, closed_at, 0, 1, '{}' FROM runs"""
        " WHERE run_id NOT IN (SELECT trace_id FROM traces)"
    )


def _check_has_store(folder: Path) -> None:
    SqliteStore(folder, read_only=True).close()


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        damaged = getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT")
        raise StoreError(f"{what}: {error}{'; `faultside recover` mends it' if damaged else ''}") from None
