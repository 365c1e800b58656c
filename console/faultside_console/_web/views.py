"""What each page shows. The JSON twins return these same objects: fields may be added, never changed."""

import math
from collections import Counter
from dataclasses import dataclass

from faultside_classifier._core.facts.past import remember
from faultside_classifier._core.kpis import KPIS
from faultside_classifier._core.taxonomy import CREDIT, MAST, MODES
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import excerpt, listed
from faultside_classifier._repair.flaws.records import Flaw
from faultside_classifier._store import Session, browse
from faultside_classifier._store.digests import Recalls
from faultside_classifier._store.feedback import detector_precision
from faultside_classifier._store.flaws import find_flaws
from faultside_classifier._store.runs import get_verdict
from faultside_classifier._store.search import matching
from faultside_classifier._store.spans import load_run
from faultside_classifier._store.unread import UnreadSpans, seen_since
from faultside_console._web.detail import Label, RunDetail, describe, label_of, reason_of
from faultside_console._web.query import PageError, RunsQuery, Scope, cursor, position
from faultside_console._web.render import SIDES

OVERVIEW_PERIOD = "24h"
PAGE = 50
KPI_RUNS = 2000
MOST_COUNTED = 1000
"""Of a search's matches. To count all the runs with a common word takes longer than to list the first."""
_LONGEST_REQUEST = 300
_SHORT_IDS = range(6, 32)
_MOST_BARS = 60
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


@dataclass(slots=True, frozen=True, kw_only=True)
class Series:
    start: float
    step_s: int
    runs: list[int]
    failed: dict[str, list[int]]
    """By fault side."""


@dataclass(slots=True, frozen=True, kw_only=True)
class KpiValue:
    name: str
    title: str
    group: str
    unit: str
    reading: str
    value: float | None
    numerator: float
    denominator: float


@dataclass(slots=True, frozen=True, kw_only=True)
class Overview:
    runs: int
    outcomes: dict[str, int]
    sides: dict[str, int]
    series: Series | None
    kpis: list[KpiValue]
    kpi_runs: int
    """The KPIs are over this many of the latest closed runs."""
    flaws: list[Flaw]
    unread: list[UnreadSpans]
    """Spans that look like an agent's and could not be read, commonest first."""
    warnings: list[str]


@dataclass(slots=True, frozen=True, kw_only=True)
class RunRow:
    run_id: str
    service: str
    service_version: str | None
    task: str | None
    request: str | None
    conversation_id: str | None
    user_id: str | None
    arrived_at: float | None
    duration_s: float | None
    cost_usd: float | None
    risk: float
    summary: str | None
    label: Label


@dataclass(slots=True, frozen=True, kw_only=True)
class RunList:
    total: int
    more_than_total: bool
    """A search stopped counting."""
    runs: list[RunRow]
    previous: str | None
    next: str | None
    warnings: list[str]
    """What was not understood of the request."""


@dataclass(slots=True, frozen=True, kw_only=True)
class ModeRow:
    id: str
    edge: str
    fault_side: str
    other_side: str | None
    layer: str | None
    tier: str
    extension: bool
    mast: str | None
    meaning: str
    example: str
    evidence: str
    repair: str
    failed_runs: int
    """Runs of which it is the root cause."""
    seen_in_runs: int
    """Runs in which the rules found it, whatever came of it."""


@dataclass(slots=True, frozen=True)
class DetectorScore:
    detector: str
    right: int
    wrong: int
    precision: float


@dataclass(slots=True, frozen=True, kw_only=True)
class Taxonomy:
    modes: list[ModeRow]
    detectors: list[DetectorScore]
    """Those that people's labels have shown to be right or wrong, in all services and at any time."""
    credit: str
    warnings: list[str]


def overview(session: Session, scope: Scope, now: float) -> Overview:
    chosen = scope.filter(now)
    outcomes: Counter[str] = Counter()
    series = None
    if span := browse.period(session, chosen):
        series = _empty_series(span[0], max(span[1], min(now, chosen.until or now)))
        for index, outcome, side, runs in browse.counts_over_time(session, chosen, series.start, series.step_s):
            outcomes[outcome] += runs
            series.runs[index] += runs
            if outcome == "failed":
                series.failed[side or "unknown"][index] += runs
    totals = browse.measure_totals(session, chosen, KPI_RUNS)
    return Overview(
        runs=outcomes.total(),
        outcomes=dict(outcomes),
        sides={side: sum(series.failed[side]) if series else 0 for side in SIDES},
        series=series,
        kpis=[
            KpiValue(
                name=kpi.name,
                title=kpi.title,
                group=kpi.group,
                unit=kpi.unit,
                reading=kpi.reading,
                value=kpi.value(totals),
                numerator=totals.get(kpi.numerator, 0),
                denominator=totals.get(kpi.denominator, 0),
            )
            for kpi in KPIS.values()
        ],
        kpi_runs=int(totals.get("runs", 0)),
        flaws=find_flaws(session, chosen, limit=5),
        unread=[each for each in seen_since(session, chosen.since or 0) if chosen.service in (None, each.service)],
        warnings=scope.warnings,
    )


def _empty_series(first: float, last: float) -> Series:
    """Starts at the first run rather than at the start of the period, so that a new user's first minute fills it."""
    needed = (last - first) / (_MOST_BARS - 1)
    step = next((step for step in _STEPS if step >= needed), 86400 * math.ceil(needed / 86400))
    bars = max(int(last // step - first // step) + 1, _MOST_BARS // 2)
    start = (last // step + 1 - bars) * step
    return Series(start=start, step_s=step, runs=[0] * bars, failed={side: [0] * bars for side in SIDES})


def run_row(verdict: Verdict, arrived_at: float | None) -> RunRow:
    label = label_of(verdict)
    if label.outcome == "failed":
        why = reason_of(verdict) or None
    elif label.muted and verdict.muted_cause:
        why = verdict.muted_cause.summary
    elif label.outcome in ("interrupted", "incomplete"):
        why = None  # a fault along the way is not why it stopped
    else:
        first = next((finding for finding in verdict.findings if finding.stability == "stable"), None)
        why = first.summary if first else None
    return RunRow(
        run_id=verdict.run_id,
        service=verdict.service,
        service_version=verdict.service_version,
        task=verdict.task,
        request=verdict.request and excerpt(verdict.request, _LONGEST_REQUEST),
        conversation_id=verdict.conversation_id,
        user_id=verdict.user_id,
        arrived_at=arrived_at,
        duration_s=verdict.duration_s,
        cost_usd=verdict.cost_usd,
        risk=verdict.risk,
        summary=why,
        label=label,
    )


def run_list(session: Session, query: RunsQuery, now: float, *, size: int = PAGE) -> RunList:
    chosen, terms, after, before = query.filter(now), query.terms(), position(query.after), position(query.before)
    match = matching(session, terms) if terms else None
    found = browse.list_runs(session, chosen, size + 1, match=match, order=query.order(), after=after, before=before)
    more = len(found) > size
    page = found[-size:] if before else found[:size]
    most = max(MOST_COUNTED, size)
    total = len(page)
    if more or after or before:
        total = browse.count_runs(session, chosen, match=match, most=most + 1 if terms else None)
    return RunList(
        total=min(total, most) if terms else total,
        more_than_total=bool(terms) and total > most,
        runs=[run_row(run.verdict, run.arrived_at) for run in page],
        previous=cursor(page[0].position) if page and (more if before else after) else None,
        next=cursor(page[-1].position) if page and (before or more) else None,
        warnings=query.warnings,
    )


def verdict_of(session: Session, run_id: str) -> Verdict:
    """The start of an id will do, as lists show it."""
    verdict = get_verdict(session, run_id) or get_verdict(session, run_id.lower())
    if verdict is None and len(run_id) in _SHORT_IDS:
        ids = browse.ids_starting(session, run_id.lower(), 4)
        if len(ids) > 1:
            raise PageError(404, f"{run_id} is the start of several runs' ids, such as {listed(ids)}. Give more of it.")
        verdict = get_verdict(session, ids[0]) if ids else None
    if verdict is None:
        raise PageError(404, f"There is no run {run_id}. It may not have arrived yet, or it may have expired.")
    return verdict


def run_detail(session: Session, run_id: str) -> RunDetail:
    verdict = verdict_of(session, run_id)
    if run := load_run(session, verdict.run_id):
        remember(run, Recalls(session, run.id))
    return describe(verdict, run)


def taxonomy(session: Session, scope: Scope, now: float) -> Taxonomy:
    failed, seen = browse.mode_counts(session, scope.filter(now))
    modes = [
        ModeRow(
            id=mode.id,
            edge=mode.edge,
            fault_side=mode.fault_side,
            other_side=mode.other_side,
            layer=mode.layer,
            tier=mode.tier,
            extension=mode.extension,
            mast=f"{mode.mast} {MAST[mode.mast]}" if mode.mast else None,
            meaning=mode.meaning,
            example=mode.example,
            evidence=mode.evidence,
            repair=mode.repair,
            failed_runs=failed.get(mode.id, 0),
            seen_in_runs=seen.get(mode.id, 0),
        )
        for mode in MODES.values()
    ]
    scores = [DetectorScore(d.detector, d.right, d.wrong, d.precision) for d in detector_precision(session)]
    return Taxonomy(modes=modes, detectors=scores, credit=CREDIT, warnings=scope.warnings)
