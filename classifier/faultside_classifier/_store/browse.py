"""The queries behind the pages, `flaws` and `compare`. They go by the best that is known of each run, and by the
time that it arrived."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from faultside_classifier._core.measures import late_measures
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._store import Session, batches
from faultside_classifier._store.runs import get_verdicts
from faultside_classifier._store.search import Match

Order = Literal["newest", "risk"]
Position = tuple[float, str]
"""A run's place in an order: its sort key and its id."""

UNKNOWN = "unknown"
"""How metrics, and so the links in alerts, spell a missing mode or version."""

_RELEASE = "CAST(length(service) AS TEXT) || ' ' || service || COALESCE(' ' || service_version, '')"
"""As the index `runs_by_release` has it."""


@dataclass(slots=True, frozen=True, kw_only=True)
class Filter:
    service: str | None = None
    version: str | None = None
    outcome: str | None = None
    side: str | None = None
    mode: str | None = None
    """Of the root cause."""
    finding: str | None = None
    """The mode of any finding."""
    flaw: str | None = None
    id_prefix: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    since: float | None = None
    until: float | None = None

    def where(self) -> tuple[str, list[Any]]:
        version, mode = "service_version = ?", "known_mode = ?"
        if self.version == UNKNOWN:
            version = f"({version} OR service_version IS NULL)"
        if self.mode == UNKNOWN:
            mode = f"({mode} OR known_mode IS NULL AND known_outcome = 'failed' AND harm > 0)"  # 0 if muted
        clauses = {
            "service = ?": self.service,
            version: self.version,
            "known_outcome = ?": self.outcome,
            "known_side = ?": self.side,
            mode: self.mode,
            # The cast keeps SQLite on the covering index instead of looking up each finding's run.
            "CAST(run_id AS TEXT) IN (SELECT run_id FROM findings WHERE mode = ? AND withdrawn = 0)": self.finding,
            "flaw_id = ?": self.flaw,
            f"substr(run_id, 1, {len(self.id_prefix or '')}) = ?": self.id_prefix,
            "conversation_id = ?": self.conversation_id,
            "user_id = ?": self.user_id,
            "arrived_at >= ?": self.since,
            "arrived_at <= ?": self.until,
        }
        used = {clause: value for clause, value in clauses.items() if value is not None}
        return " AND ".join(used) or "1 = 1", list(used.values())


@dataclass(slots=True, frozen=True)
class Listed:
    verdict: Verdict
    arrived_at: float
    position: Position


def count_runs(session: Session, chosen: Filter, *, match: Match | None = None, most: int | None = None) -> int:
    where, params = _where(chosen, match)
    limit = "" if most is None else f"LIMIT {most:d}"
    return int(session.value(f"SELECT COUNT(*) FROM (SELECT 1 FROM runs WHERE {where} {limit}) AS found", params))


def list_runs(
    session: Session,
    chosen: Filter,
    limit: int,
    *,
    match: Match | None = None,
    order: Order = "newest",
    after: Position | None = None,
    before: Position | None = None,
) -> list[Listed]:
    """The runs that come just after, or just before, a position. Unlike an offset, it holds still as runs arrive."""
    where, params = _where(chosen, match)
    key = "risk" if order == "risk" else "arrived_at"
    if position := before or after:
        where += f" AND ({key}, run_id) {'>' if before else '<'} (?, ?)"
        params += position
    way = "ASC" if before else "DESC"
    sql = f"SELECT run_id, arrived_at, {key} FROM runs WHERE {where} ORDER BY {key} {way}, run_id {way} LIMIT ?"
    rows = session.rows(sql, [*params, limit])
    verdicts = get_verdicts(session, [row[0] for row in rows])
    listed = [Listed(verdicts[run_id], arrived_at, (place, run_id)) for run_id, arrived_at, place in rows]
    return listed[::-1] if before else listed


def _where(chosen: Filter, match: Match | None) -> tuple[str, list[Any]]:
    where, params = chosen.where()
    return (f"{where} AND {match[0]}", [*params, match[1]]) if match else (where, params)


def turns_of(session: Session, chosen: Filter) -> list[tuple[str, str]]:
    """The id and the outcome of each of a conversation's runs, in the order in which they began."""
    where, params = chosen.where()
    order = "COALESCE(started_at, arrived_at), run_id"
    return session.rows(f"SELECT run_id, known_outcome FROM runs WHERE {where} ORDER BY {order}", params)


def ids_starting(session: Session, start: str, limit: int) -> list[str]:
    where, params = Filter(id_prefix=start).where()
    return [run_id for (run_id,) in session.rows(f"SELECT run_id FROM runs WHERE {where} LIMIT ?", [*params, limit])]


def all_verdicts(session: Session, chosen: Filter) -> Iterator[Verdict]:
    where, params = chosen.where()
    ids = [run_id for (run_id,) in session.rows(f"SELECT run_id FROM runs WHERE {where}", params)]
    for some in batches(ids):
        yield from get_verdicts(session, some).values()


def arrival_of(session: Session, run_id: str) -> float | None:
    arrived_at: float | None = session.value("SELECT arrived_at FROM runs WHERE run_id = ?", [run_id])
    return arrived_at


def releases(session: Session) -> list[tuple[str, str | None]]:
    """Each service with each of its versions."""
    # Every list asks, so this hops along an index from one release to the next, and reads no other run.
    rows = session.rows(f"""
        WITH RECURSIVE hops (name) AS (
            SELECT MIN({_RELEASE}) FROM runs
            UNION ALL SELECT (SELECT MIN({_RELEASE}) FROM runs WHERE {_RELEASE} > name) FROM hops WHERE name IS NOT NULL
        )
        SELECT service, service_version FROM runs
        WHERE run_id IN (SELECT (SELECT run_id FROM runs WHERE {_RELEASE} = name LIMIT 1) FROM hops)
    """)
    return sorted(((service, version) for service, version in rows), key=lambda row: (row[0], row[1] or ""))


def services(session: Session) -> list[str]:
    return sorted({service for service, _ in releases(session)})


def period(session: Session, chosen: Filter) -> tuple[float, float] | None:
    """When the first and the last of the runs arrived."""
    where, params = chosen.where()
    first, last = (
        session.value(f"SELECT arrived_at FROM runs WHERE {where} ORDER BY arrived_at {way} LIMIT 1", params)
        for way in ("ASC", "DESC")
    )
    return None if first is None else (first, last)


def counts_over_time(
    session: Session, chosen: Filter, start: float, step: float
) -> list[tuple[int, str, str | None, int]]:
    """Rows of (steps since `start`, outcome, side, runs)."""
    where, params = chosen.where()
    sql = f"SELECT {_slice(session)}, known_outcome, known_side, COUNT(*) FROM runs WHERE {where} GROUP BY 1, 2, 3"
    return [(int(at), outcome, side, runs) for at, outcome, side, runs in session.rows(sql, [start, step, *params])]


def measure_totals(session: Session, chosen: Filter, limit: int) -> dict[str, float]:
    """The sum of each measure over the latest `limit` runs, with what outcomes reported later add."""
    where, params = chosen.where()
    measures = "json_extract(verdict, '$.measures')"
    if session.dialect == "postgres":
        # PostgreSQL refuses to read JSON that mentions NUL, which a quote from a trace may do.
        measures = r"replace(verdict, '\u0000', '\u0020')::json ->> 'measures'"
    latest = f"SELECT run_id FROM runs WHERE {where} AND known_outcome <> 'running' ORDER BY arrived_at DESC LIMIT ?"
    sql = (
        f"SELECT run_id, {measures}, reported_outcome, known_outcome, known_source FROM runs WHERE run_id IN ({latest})"
    )
    totals: dict[str, float] = defaultdict(float)
    failed_later = []
    for run_id, text, reported, outcome, source in session.rows(sql, [*params, limit]):
        shares = json.loads(text or "{}") | {"outcomes_reported": reported is not None}
        for name, amount in shares.items():
            totals[name] += amount or 0
        if "known_failures" not in shares and outcome == "failed" and (reported == "failure" or source == "human"):
            failed_later.append(run_id)
    for verdict in get_verdicts(session, failed_later).values():
        for name, amount in late_measures(verdict, reported=False, known_failed=True).items():
            totals[name] += amount
    return totals


def mode_counts(session: Session, chosen: Filter) -> tuple[dict[str, int], dict[str, int]]:
    """By mode: the runs that it failed, and the runs in which the rules found it at all."""
    where, params = replace(chosen, outcome="failed").where()
    causes = session.rows(f"SELECT known_mode, COUNT(*) FROM runs WHERE {where} GROUP BY 1", params)
    where, params = chosen.where()
    source = "findings WHERE"
    if params:  # CROSS JOIN keeps SQLite on the covering index
        source = f"(SELECT run_id AS id FROM runs WHERE {where}) AS chosen CROSS JOIN findings WHERE run_id = id AND"
    sql = f"SELECT findings.mode, COUNT(DISTINCT run_id) FROM {source} withdrawn = 0 GROUP BY 1"
    return {mode or UNKNOWN: runs for mode, runs in causes}, dict(session.rows(sql, params))


def _slice(session: Session) -> str:
    """Takes a start and a width. SQLite's cast rounds down and PostgreSQL's to the nearest."""
    steps = "(arrived_at - ?) / ?"
    return f"CAST({steps} AS INTEGER)" if session.dialect == "sqlite" else f"FLOOR({steps})"
