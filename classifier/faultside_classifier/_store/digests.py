"""Digests, the queries that verdicts made of them, and which verdicts are out of date for that."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence

from faultside_classifier._core.facts.forms import fingerprint
from faultside_classifier._core.facts.past import Digest, Query
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._store.base import Row, Session
from faultside_classifier._store.traces import Trace

_MAX_REVISED = 64
"""For each subject of a late run: how many of the runs that asked about it are looked at again, nearest first."""


Asked = Mapping[Query, str]
"""The queries that a verdict made, each with a hash of its answer."""


class Recalls:
    """Answers one run's queries from the store, and notes what it answered."""

    def __init__(self, session: Session, run_id: str) -> None:
        self._session = session
        self._run_id = run_id
        self._answers: dict[Query, list[Digest]] = {}
        self.asked: dict[Query, str] = {}

    def __call__(self, query: Query) -> Sequence[Digest]:
        if query not in self._answers:
            rows = _answer(self._session, self._run_id, query)
            self._answers[query] = [Digest(other, query.subject, at, json.loads(data)) for other, at, data in rows]
            self.asked[query] = _hash(rows)
        return self._answers[query]


def _answer(session: Session, run_id: str, query: Query) -> list[Row]:
    return session.rows(
        "SELECT run_id, at, data FROM digests WHERE subject = ? AND at >= ? AND at < ? AND run_id <> ?"
        " ORDER BY at DESC, run_id DESC LIMIT ?",
        [query.subject, query.since, query.until, run_id, query.limit],
    )


def _hash(answer: Iterable[Row]) -> str:
    return fingerprint(*(f"{run_id} {data}" for run_id, _, data in answer))


def still_hold(session: Session, run_id: str, asked: Asked) -> bool:
    return all(_hash(_answer(session, run_id, query)) == answer for query, answer in asked.items())


def put_digests(session: Session, trace: Trace, digests: Sequence[Digest], part: int) -> None:
    """Updates the trace, which the caller then saves."""
    run_id, replacing, trace.digested = trace.id, trace.digested, bool(digests)
    if replacing:  # a verdict may rest on a digest that this run no longer leaves
        mark_unsettled(session, _askers(session, run_id), part)
        session.execute("DELETE FROM digests WHERE run_id = ?", [run_id])
    session.many(
        "INSERT INTO digests (run_id, subject, at, data) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (run_id, subject) DO UPDATE SET at = excluded.at, data = excluded.data",
        ((run_id, each.subject, each.at, json.dumps(each.data)) for each in digests),
    )


def put_recalls(session: Session, run_id: str, asked: Asked, *, replacing: bool) -> None:
    if replacing:
        session.execute("DELETE FROM recalls WHERE run_id = ?", [run_id])
    session.many(
        "INSERT INTO recalls (run_id, place, subject, since, until, most, answer) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            (run_id, place, query.subject, query.since, query.until, query.limit, answer)
            for place, (query, answer) in enumerate(asked.items())
        ),
    )


def _askers(session: Session, run_id: str) -> set[str]:
    """The other runs whose queries this run's digests fall under."""
    sql = (
        "SELECT d.subject, d.at FROM digests d WHERE d.run_id = ? AND EXISTS"
        " (SELECT 1 FROM recalls r WHERE r.subject = d.subject AND r.until > d.at AND r.run_id <> d.run_id)"
    )
    nearest = "SELECT run_id FROM recalls WHERE subject = ? AND until > ? AND since <= ? ORDER BY until LIMIT ?"
    found = (session.rows(nearest, [subject, at, at, _MAX_REVISED]) for subject, at in session.rows(sql, [run_id]))
    return {asker for rows in found for (asker,) in rows if asker != run_id}


def is_outdated(session: Session, run_id: str) -> bool:
    asked = session.rows("SELECT subject, since, until, most, answer FROM recalls WHERE run_id = ?", [run_id])
    return not still_hold(session, run_id, {Query(*query): answer for *query, answer in asked})


def outdated_by(session: Session, run_id: str) -> list[str]:
    return [other for other in sorted(_askers(session, run_id)) if is_outdated(session, other)]


def mark_unsettled(session: Session, run_ids: Iterable[str], part: int) -> None:
    sql = "INSERT INTO unsettled (run_id, part) VALUES (?, ?) ON CONFLICT DO NOTHING"
    session.many(sql, ((run_id, part) for run_id in run_ids))


def take_unsettled(session: Session, parts: Collection[int], limit: int) -> list[tuple[str, int]]:
    rows = session.rows_in(f"SELECT run_id, part FROM unsettled WHERE part IN ({{}}) LIMIT {limit}", parts)
    session.many("DELETE FROM unsettled WHERE run_id = ? AND part = ?", rows)
    return [(run_id, part) for run_id, part in rows]


def awaits_earlier_turn(session: Session, verdict: Verdict) -> bool:
    """A turn of the same conversation began before this one, is still open, and has left no digest yet."""
    if verdict.conversation_id is None or verdict.started_at is None:
        return False
    sql = (
        "SELECT 1 FROM (SELECT run_id, service, closed_at, started_at FROM runs WHERE conversation_id = ?"
        " ORDER BY arrived_at DESC LIMIT 32) AS r WHERE service = ? AND closed_at IS NULL AND started_at < ?"
        " AND run_id <> ? AND NOT EXISTS (SELECT 1 FROM digests d WHERE d.run_id = r.run_id)"
    )
    return session.row(sql, [verdict.conversation_id, verdict.service, verdict.started_at, verdict.run_id]) is not None
