"""Verdicts in the store."""

import math
from collections.abc import Iterable, Sequence

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.joining import best_known
from faultside_classifier._repair.flaws import flaw_id, harm, incident_of
from faultside_classifier._store.base import Row, Session, marks
from faultside_classifier._store.search import put_words, words_of

_MAX_NAME = 256  # PostgreSQL cannot index an entry of more than about 2,700 bytes
_DERIVED = (
    *("service", "outcome", "fault_side", "mode", "detector", "flaw_id", "harm", "origin_run_id"),
    *("known_outcome", "known_side", "known_mode", "known_source", "reported_outcome"),
    *("service_version", "model", "conversation_id", "user_id", "task", "variant"),
    *("risk", "cost_usd", "tokens", "started_at", "duration_s", "revision", "verdict"),
)
_UPSERT = f"""
    INSERT INTO runs ({", ".join(_DERIVED)}, run_id, arrived_at, closed_at) VALUES ({marks(_DERIVED)}, ?, ?, ?)
    ON CONFLICT (run_id) DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _DERIVED)},
        closed_at = COALESCE(runs.closed_at, excluded.closed_at)
"""
_FLAW, _RUN_ID = _DERIVED.index("flaw_id"), len(_DERIVED)
_UPDATE = f"UPDATE runs SET {', '.join(f'{column} = ?' for column in _DERIVED)} WHERE run_id = ?"


def get_verdict(session: Session, run_id: str, *, lock: bool = False) -> Verdict | None:
    text = session.value("SELECT verdict FROM runs WHERE run_id = ?" + (session.for_update if lock else ""), [run_id])
    return Verdict.from_json(text) if text else None


def get_verdicts(session: Session, run_ids: Iterable[str], *, lock: bool = False) -> dict[str, Verdict]:
    sql = "SELECT run_id, verdict FROM runs WHERE run_id IN ({}) ORDER BY run_id" + (session.for_update if lock else "")
    return {run_id: Verdict.from_json(text) for run_id, text in session.rows_in(sql, run_ids)}


def put_verdicts(session: Session, verdicts: Iterable[tuple[Verdict, float]], now: float) -> None:
    """Insert or replace verdicts, each given with its run's time of arrival. A run keeps its first closing time."""
    put_rows(session, (row_of(verdict, arrived_at, now) for verdict, arrived_at in verdicts))


def row_of(verdict: Verdict, arrived_at: float, now: float) -> Row:
    """The half of `put_verdicts` that an odd verdict could break, for callers that must go on with the others."""
    closed_at = None if verdict.outcome == "running" else now
    return (*_derived(verdict), verdict.run_id, arrived_at, closed_at, words_of(verdict))


def put_rows(session: Session, rows: Iterable[Row]) -> None:
    rows = list(rows)
    session.many(_UPSERT, (row[:-1] for row in rows))
    put_words(session, {row[_RUN_ID]: row[-1] for row in rows})
    _queue_flawed(session, rows)


def update_verdict(session: Session, verdict: Verdict) -> None:
    """Write back a stored verdict that was read with `lock=True` and changed."""
    row = (*_derived(verdict), verdict.run_id)
    if session.execute(_UPDATE, row):
        put_words(session, {verdict.run_id: words_of(verdict)})
    _queue_flawed(session, [row])


def _queue_flawed(session: Session, rows: Iterable[Row]) -> None:
    session.many("INSERT INTO unnoticed_runs (run_id) VALUES (?)", ([row[_RUN_ID]] for row in rows if row[_FLAW]))


def _derived(verdict: Verdict) -> Sequence[object]:
    cause, known = verdict.root_cause, best_known(verdict)
    names = (
        verdict.service_version,
        verdict.model,
        verdict.conversation_id,
        verdict.user_id,
        verdict.task,
        verdict.variant,
    )
    return (
        verdict.service[:_MAX_NAME],
        verdict.outcome,
        verdict.fault_side,
        cause.mode if cause else None,
        cause.detector if cause else None,
        flaw_id(verdict),
        harm(verdict),
        incident_of(verdict),
        known.outcome,
        known.fault_side,
        known.mode,
        known.source,
        verdict.reported_outcome,
        *(name and name[:_MAX_NAME] for name in names),
        _finite(verdict.risk) or 0.0,
        _finite(verdict.cost_usd),
        max(0, min(verdict.input_tokens + verdict.output_tokens, 2**53)),
        _finite(verdict.started_at),
        _finite(verdict.duration_s),
        verdict.revision,
        verdict.to_json(),
    )


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
