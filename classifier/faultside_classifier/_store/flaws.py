"""Flaws in the store: their runs counted by the database, and their statuses beside them."""

import time
from dataclasses import replace
from pathlib import Path

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._repair.flaws.brief import Brief, make_brief
from faultside_classifier._repair.flaws.records import DECIDED, EXAMPLES, SLICES, Flaw, Tally, group_flaws
from faultside_classifier._repair.flaws.status import Status
from faultside_classifier._store import DEFAULT_DATA, Session, Store, marks
from faultside_classifier._store.browse import Filter, list_runs
from faultside_classifier._store.statuses import history_of, load_statuses

INCIDENTS = "COUNT(DISTINCT COALESCE(origin_run_id, run_id))"


def find_flaws(
    session: Session, chosen: Filter, *, status: Status | None = None, limit: int | None = None, only: str | None = None
) -> list[Flaw]:
    where, params = chosen.where()
    where, params = f"{where} AND known_outcome IN ({marks(DECIDED)})", [*params, *DECIDED]
    # SQLite's cast rounds down and PostgreSQL's to the nearest.
    steps = "(arrived_at - began) / NULLIF(width, 0)"
    place = f"CAST({steps} AS INTEGER)" if session.dialect == "sqlite" else f"FLOOR({steps})"
    # CROSS JOIN keeps SQLite to one pass over the covering index, rather than one for each service.
    sql = f"""
        WITH periods AS (
            SELECT service AS whose, MIN(arrived_at) AS began, (MAX(arrived_at) - MIN(arrived_at)) / {SLICES} AS width
            FROM runs WHERE {where} GROUP BY service
        )
        SELECT flaw_id, service, service_version, {place}, COUNT(*), MIN(arrived_at), MAX(arrived_at), SUM(harm),
            SUM(cost_usd), SUM(tokens), COUNT(NULLIF(harm, 0)), COUNT(cost_usd)
        FROM runs CROSS JOIN periods WHERE whose = service AND {where} GROUP BY 4, 1, 2, 3
    """
    tallies = [
        Tally(
            flaw if only in (None, flaw) else None,
            *(service, version, min(int(at or 0), SLICES - 1), runs, first, last),
            *(int(harm), cost, int(tokens), runs - harmed, runs - priced),
        )
        for flaw, service, version, at, runs, first, last, harm, cost, tokens, harmed, priced in session.rows(
            sql, [*params, *params]
        )
    ]
    carried_over = "SELECT flaw_id FROM runs WHERE origin_run_id IS NOT NULL"
    sql = f"SELECT flaw_id, {INCIDENTS} FROM runs WHERE flaw_id IN ({carried_over}) AND {where} GROUP BY 1"
    incidents: dict[str, int] = dict(session.rows(sql, params))
    statuses = load_statuses(session, time.time())
    return group_flaws(
        tallies, lambda flaw: examples(session, chosen, flaw), incidents, statuses, status=status, limit=limit
    )


def examples(session: Session, chosen: Filter, flaw: str) -> list[Verdict]:
    return [run.verdict for run in list_runs(session, replace(chosen, flaw=flaw), EXAMPLES)]


def flaw_brief(store: Store, session: Session, flaw: str, chosen: Filter) -> Brief | None:
    found = find_flaws(session, chosen, only=flaw)
    if not found:
        return None
    folder = Path(store.name).parent
    arguments = [] if folder == DEFAULT_DATA else ["--data", str(folder)]
    if store.dialect == "postgres":
        arguments = ["--database", "DATABASE_URL"]
    brief = make_brief(found[0], examples(session, chosen, flaw)[0], arguments)
    brief.changes = history_of(session, flaw)
    return brief
