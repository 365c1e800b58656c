"""The stream's own tables: cursors, the state of each trace, and the quarantine."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields

from faultside_classifier._store.base import Row, Session


class Conflict(Exception):
    """Another worker has been at the same partition or trace."""


@dataclass(slots=True, eq=False)
class Trace:
    """All that must be known of a trace without reading its spans."""

    id: str
    part: int
    is_open: bool = False
    is_run: bool = False
    """An agent step has been seen. Until then the spans are only kept, in case one follows."""
    first_at: float = 0.0
    last_at: float = 0.0
    bytes: int = 0
    """In the store."""
    changes: int = 0
    """How often the row has been written. A worker whose copy differs is out of date."""

    service: str = ""
    spans: int = 0
    """Stored, heartbeats apart. Duplicates are among them if they came while the steps were not in memory."""
    agent_steps: int = 0
    """How many of `spans` are more than glue or a remote call."""
    examined: int = 0
    """How many of `spans` the live detectors have seen."""
    stale: bool = False
    """It holds something, if only a heartbeat, that the live detectors have not seen."""
    pins: int = 0
    heartbeats: int = 0
    has_root: bool = False
    expected: int | None = None
    """The span count that the root declared."""
    lacking: bool = False
    """The root has come, but other spans are known to be missing."""
    cut: bool = False
    opened_at: float = 0.0
    closes: int = 0
    findings: int = 0
    listed: bool = False
    """It has a row in `runs`."""
    drafted_at: int = 0
    """`spans` when it was last classified ahead of its close."""
    saved: int = 0
    """Bytes that compression saved."""
    responses: bool = False
    """It has rows in `responses`."""
    digested: bool = False
    """It has rows in `digests`."""

    @property
    def size(self) -> int:
        """What the run has sent, with each resent message counted once. Its steps take memory in proportion."""
        return self.bytes + self.saved


_COLUMNS = "trace_id, part, is_open, is_run, first_at, last_at, bytes, changes, state"
_STATE = tuple(field.name for field in fields(Trace))[len(_COLUMNS.split()) - 1 :]
_encode = json.JSONEncoder(separators=(",", ":")).encode


def _trace(row: Row) -> Trace:
    trace_id, part, is_open, is_run, first_at, last_at, size, changes, state = row
    return Trace(trace_id, part, bool(is_open), bool(is_run), first_at, last_at, size, changes, **json.loads(state))


def _values(trace: Trace) -> Row:
    state = _encode({name: value for name in _STATE if (value := getattr(trace, name))})
    flags = int(trace.is_open), int(trace.is_run)
    return trace.part, *flags, trace.first_at, trace.last_at, trace.bytes, trace.changes, state, trace.id


def get_traces(session: Session, trace_ids: Iterable[str], *, lock: bool = False) -> dict[str, Trace]:
    sql = f"SELECT {_COLUMNS} FROM traces WHERE trace_id IN ({{}}) ORDER BY trace_id"
    return {row[0]: _trace(row) for row in session.rows_in(sql + (session.for_update if lock else ""), trace_ids)}


def open_traces(session: Session, part: int) -> list[Trace]:
    """Longest quiet first."""
    rows = session.rows(f"SELECT {_COLUMNS} FROM traces WHERE is_open = 1 AND part = ? ORDER BY last_at", [part])
    return [_trace(row) for row in rows]


def save_traces(session: Session, traces: Iterable[Trace]) -> None:
    """Rows that exist must have been locked. If two workers both create a trace, one transaction fails."""
    new: list[Row] = []
    changed: list[Row] = []
    for trace in traces:
        trace.changes += 1
        (new if trace.changes == 1 else changed).append(_values(trace))
    session.many(
        "INSERT INTO traces (part, is_open, is_run, first_at, last_at, bytes, changes, state, trace_id)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        new,
    )
    session.many(
        "UPDATE traces SET part = ?, is_open = ?, is_run = ?, first_at = ?, last_at = ?, bytes = ?, changes = ?,"
        " state = ? WHERE trace_id = ?",
        changed,
    )


def get_cursor(session: Session, log: str, part: int) -> int | None:
    position: int | None = session.value("SELECT position FROM cursors WHERE log = ? AND part = ?", [log, part])
    return position


def move_cursors(session: Session, log: str, moves: Mapping[int, tuple[int | None, int]]) -> None:
    """Compare and set: each move is (where the caller last saw the cursor, where it is to be)."""
    for part, (old, new) in sorted(moves.items()):
        if old is None:
            sql = "INSERT INTO cursors (position, log, part) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            moved = session.execute(sql, [new, log, part])
        else:
            sql = "UPDATE cursors SET position = ? WHERE log = ? AND part = ? AND position = ?"
            moved = session.execute(sql, [new, log, part, old])
        if not moved:
            raise Conflict(f"another worker has read on in partition {part}")


def set_aside(session: Session, reason: str, origin: str, error: str, now: float) -> None:
    sql = "INSERT INTO quarantine (set_aside_at, reason, origin, error) VALUES (?, ?, ?, ?)"
    session.execute(sql, [now, reason, origin, error])
