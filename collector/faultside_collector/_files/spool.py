"""Holds the parts of every run until the input ends, since any later line or file may add to any run."""

import hashlib
import pickle
import sqlite3
import zlib
from collections.abc import Iterator
from typing import Any

MEMORY_LIMIT = 1 << 26

Key = bytes | str
SpoolError = sqlite3.Error

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE runs (place INTEGER PRIMARY KEY, key UNIQUE);
    CREATE TABLE parts (key, data BLOB);
    CREATE INDEX parts_by_key ON parts (key);
    CREATE TABLE seen (digest BLOB PRIMARY KEY, times) WITHOUT ROWID;
"""


class Spool:
    """SQLite keeps a database with no name in memory up to the limit, and the rest in a file that it has unlinked."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(f"PRAGMA cache_size = -{MEMORY_LIMIT >> 10}; {_SCHEMA}")
        self._last_key: Key | None = None

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM runs").fetchone()[0])

    def add(self, key: Key, part: Any) -> None:
        if key != self._last_key:
            self._last_key = key
            self._db.execute("INSERT OR IGNORE INTO runs (key) VALUES (?)", (key,))
        self._db.execute("INSERT INTO parts VALUES (?, ?)", (key, zlib.compress(pickle.dumps(part), 1)))

    def count(self, text: str) -> int:
        """How many times it has now been asked about this text."""
        digest = hashlib.blake2b(text.encode(), digest_size=12).digest()
        self._db.execute(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1", (digest,)
        )
        return int(self._db.execute("SELECT times FROM seen WHERE digest = ?", (digest,)).fetchone()[0])

    def __iter__(self) -> Iterator[Key]:
        """In order of arrival, as a key's parts are."""
        return (key for (key,) in self._db.execute("SELECT key FROM runs ORDER BY place"))

    def parts(self, key: Key) -> list[Any]:
        rows = self._db.execute("SELECT data FROM parts WHERE key = ? ORDER BY rowid", (key,))
        return [pickle.loads(zlib.decompress(data)) for (data,) in rows]

    def close(self) -> None:
        self._db.close()
