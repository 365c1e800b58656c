"""Which run each reply of a model belongs to, for evaluations that name only `gen_ai.response.id`."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from faultside_classifier._feedback.joining import Report
from faultside_classifier._store.base import Session


def key_of(response_id: str) -> str:
    """Until the reply's run is known, its evaluations wait in `feedback` with this for a run id."""
    return f"response:{hashlib.blake2b(response_id.encode(), digest_size=12).hexdigest()}"


def note(session: Session, responses: Iterable[tuple[str, str]]) -> None:
    """Each is a trace id and a response id."""
    sql = "INSERT INTO responses (trace_id, response) VALUES (?, ?) ON CONFLICT DO NOTHING"
    session.many(sql, ((trace_id, key_of(response_id)) for trace_id, response_id in responses))


def placed(session: Session, reports: Sequence[Report]) -> list[Report]:
    """The reports, with the id of its run in each that has a known reply's key."""
    sql = "SELECT response, MIN(trace_id) FROM responses WHERE response IN ({}) GROUP BY response"
    runs: dict[str, str] = dict(session.rows_in(sql, {report.run_id for report in reports}))
    return [replace(report, run_id=runs.get(report.run_id, report.run_id)) for report in reports]


def claim(session: Session, trace_ids: Iterable[str]) -> None:
    """Gives runs that close the evaluations that came before their replies did."""
    sql = (
        "SELECT trace_id, response FROM responses WHERE trace_id IN ({})"
        " AND EXISTS (SELECT 1 FROM feedback WHERE run_id = response)"
    )
    for trace_id, key in session.rows_in(sql, trace_ids):
        sql = "DELETE FROM feedback WHERE run_id = ? AND delivery IN (SELECT delivery FROM feedback WHERE run_id = ?)"
        session.execute(sql, [key, trace_id])
        session.execute("UPDATE feedback SET run_id = ? WHERE run_id = ?", [trace_id, key])
