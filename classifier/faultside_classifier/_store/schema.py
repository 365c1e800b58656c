"""Numbered migrations, from the files in `migrations/`. A released one is never edited.

`0007_name.sql` runs on both databases; `0007_name.sqlite.sql` with `0007_name.postgres.sql` gives each its own.
The types BLOB and SERIAL_KEY are spelled for each database here.
"""

import re
from importlib.resources import files

from faultside_classifier._store.base import Dialect, Session, Store, StoreError
from faultside_classifier._store.search import index_stored_runs

_FILE_NAME = re.compile(r"(\d+)_\w+(?:\.(sqlite|postgres))?\.sql")
_TYPES: dict[Dialect, dict[str, str]] = {
    "sqlite": {"BLOB": "BLOB", "SERIAL_KEY": "INTEGER PRIMARY KEY AUTOINCREMENT"},
    "postgres": {"BLOB": "BYTEA", "SERIAL_KEY": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"},
}
_FILLS = {5: index_stored_runs}
"""What SQL cannot do. They are today's code, so they run once the schema is today's too."""
_MIGRATION_LOCK = 0x6661756C74  # any number that other applications are unlikely to pick


def migrations(dialect: Dialect) -> dict[int, str]:
    found = {}
    for file in files(__package__).joinpath("migrations").iterdir():
        match = _FILE_NAME.fullmatch(file.name)
        if match and match[2] in (None, dialect):
            sql = file.read_text(encoding="utf-8")
            found[int(match[1])] = re.sub(r"\b(BLOB|SERIAL_KEY)\b", lambda word: _TYPES[dialect][word[0]], sql)
    return dict(sorted(found.items()))


def migrate(store: Store, known: dict[int, str] | None = None) -> None:
    """Apply what is missing, all or nothing."""
    known = migrations(store.dialect) if known is None else known
    with store.write_in_reserve() as session:
        if store.dialect == "postgres":  # replicas start together
            session.script("SET LOCAL lock_timeout = 0")
            session.execute("SELECT pg_advisory_xact_lock(?)", [_MIGRATION_LOCK])
        applied = _applied(store, session, known)
        if not applied:
            session.script("CREATE TABLE IF NOT EXISTS faultside_schema (version INTEGER PRIMARY KEY)")
        for version in sorted(known.keys() - applied):
            session.script(known[version])
            session.execute("INSERT INTO faultside_schema (version) VALUES (?)", [version])
        for version in sorted(_FILLS.keys() & (known.keys() - applied)):
            _FILLS[version](session)


def check_schema(store: Store) -> None:
    known = migrations(store.dialect)
    with store.read() as session:
        applied = _applied(store, session, known)
    if not applied:
        raise StoreError(f"{store.name} holds no faultside data")
    if applied != known.keys():
        raise StoreError(f"{store.name} was written by an older faultside; run `faultside serve` on it to upgrade it")


def _applied(store: Store, session: Session, known: dict[int, str]) -> set[int]:
    if store.dialect == "postgres":
        exists = session.value("SELECT to_regclass('faultside_schema') IS NOT NULL")
    else:
        exists = session.value("SELECT 1 FROM sqlite_master WHERE name = 'faultside_schema'")
    applied = {version for (version,) in session.rows("SELECT version FROM faultside_schema")} if exists else set()
    if applied - known.keys():
        raise StoreError(
            f"{store.name} has schema version {max(applied)}, and this faultside knows only up to {max(known)}; "
            "upgrade faultside"
        )
    return applied
