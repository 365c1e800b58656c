"""Flaw records, made from counts of runs so that a database can do the counting."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from faultside_classifier._core.verdict import FaultSide, Verdict
from faultside_classifier._feedback.joining import best_known
from faultside_classifier._repair.compare.inference import ALPHA, chance_of_so_few
from faultside_classifier._repair.flaws.identity import flaw_cause, flaw_id, harm, incident_of, particulars
from faultside_classifier._repair.flaws.scope import own_code
from faultside_classifier._repair.flaws.status import Change, Status, Statuses
from faultside_classifier._repair.flaws.versions import in_order

SLICES = 24
EXAMPLES = 5
DECIDED = ("ok", "recovered", "failed")
"""The outcomes that count towards a rate."""

_YEAR_3000 = 32_503_680_000

Trend = Literal["rising", "steady", "falling", "gone", "unknown"]


@dataclass(slots=True)
class Tally:
    """Runs of one version that have the same flaw, or none, in one slice of the time for which their service ran."""

    flaw: str | None
    service: str
    version: str | None
    slice: int
    runs: int
    first: float | None
    last: float | None
    harm: int
    cost_usd: float | None
    tokens: int
    muted: int
    unpriced: int


@dataclass(slots=True, frozen=True)
class VersionCount:
    service: str
    version: str | None
    flawed: int
    runs: int


@dataclass(slots=True, kw_only=True)
class Flaw:
    """Its JSON is a public contract: fields may be added, never changed."""

    id: str
    mode: str
    fault_side: FaultSide
    component: str
    layer: str | None
    subject: str | None
    signature: str | None
    summary: str
    """Of the latest run."""
    services: list[str]
    count: int
    muted_runs: int
    """Those of `count` that closed while it was muted."""
    incidents: int
    """`count`, with the runs that suffered one earlier run's fault taken as one."""
    runs: int
    """All decided runs of those services in the period."""
    harm: int
    trend: Trend
    history: list[int]
    """The count in equal slices of the period, oldest first."""
    first_seen: float | None
    last_seen: float | None
    introduced_in: str | None
    """The first version with it, if earlier ones ran often enough without it."""
    gone_in: str | None
    """The version after the last with it, if that and later ones ran often enough without it."""
    versions: list[VersionCount]
    wasted_cost_usd: float | None
    wasted_tokens: int
    unpriced_runs: int
    """Those of `count` that `wasted_cost_usd` leaves out."""
    unpriced_models: list[str]
    """Of the latest runs."""
    examples: list[str]
    locations: list[str]
    status: Status = "open"
    regressed: bool = False
    standing: list[Change] = field(default_factory=list)
    """The changes that decide its status in these services."""


def group_flaws(
    tallies: Iterable[Tally],
    examples_of: Callable[[str], Sequence[Verdict]],
    incidents: Mapping[str, int],
    statuses: Statuses,
    *,
    status: Status | None = None,
    limit: int | None = None,
) -> list[Flaw]:
    """Open ones first, and then the most harmful.

    `examples_of` gives a flaw's latest runs, newest first; a flaw with none is left out. `incidents` need only hold the
    flaws that have fewer incidents than runs.
    """
    by_flaw: dict[str, list[Tally]] = defaultdict(list)
    traffic: dict[str, _Traffic] = defaultdict(_Traffic)
    for tally in tallies:
        traffic[tally.service].add(tally)
        if tally.flaw:
            by_flaw[tally.flaw].append(tally)
    flaws: list[Flaw] = []
    status_of = {flaw: statuses.status(flaw, {tally.service for tally in own}) for flaw, own in by_flaw.items()}
    for flaw in sorted(by_flaw, key=lambda flaw: (status_of[flaw] != "open", _rank(by_flaw[flaw]), flaw)):
        if len(flaws) == limit:
            break
        if status in (None, status_of[flaw]) and (examples := examples_of(flaw)):
            record = _record(flaw, by_flaw[flaw], traffic, examples)
            record.incidents, record.status = incidents.get(flaw, record.count), status_of[flaw]
            deciding = (statuses.deciding(flaw, service) for service in record.services)
            record.standing = list(dict.fromkeys(filter(None, deciding)))
            record.regressed = any(change.source == "regression" for change in record.standing)
            flaws.append(record)
    return flaws


class Collected:
    """Counts verdicts as they are read from files, and keeps only each flaw's latest few."""

    def __init__(self) -> None:
        self._tallies: list[Tally] = []
        self._examples: dict[str, list[Verdict]] = defaultdict(list)
        self._origins: dict[str, set[str]] = defaultdict(set)
        self.unexplained = 0
        """Failed runs with no known cause."""

    def add(self, verdict: Verdict) -> None:
        known = best_known(verdict)
        if known.outcome not in DECIDED:
            return
        flaw, at = flaw_id(verdict), verdict.started_at
        if at is not None and not 0 <= at < _YEAR_3000:
            at = None
        hurt, tokens = harm(verdict), verdict.input_tokens + verdict.output_tokens
        figures = (hurt, verdict.cost_usd, tokens, not hurt, verdict.cost_usd is None)
        self._tallies.append(Tally(flaw, verdict.service, verdict.service_version, 0, 1, at, at, *figures))
        if flaw:
            kept = [verdict, *self._examples[flaw]]
            self._examples[flaw] = sorted(kept, key=lambda run: -(run.started_at or 0))[:EXAMPLES]
            self._origins[flaw].add(incident_of(verdict) or verdict.run_id)
            self.unexplained += hurt > 0 and known.cause is None

    def examples_of(self, flaw: str) -> Sequence[Verdict]:
        return self._examples.get(flaw, ())

    def flaws(self, statuses: Statuses | None = None, status: Status | None = None) -> list[Flaw]:
        traffic: dict[str, _Traffic] = defaultdict(_Traffic)
        for tally in self._tallies:
            traffic[tally.service].add(tally)
        periods = {service: _period([own]) for service, own in traffic.items()}
        for tally in self._tallies:
            tally.slice = 0 if tally.first is None else _slice_of(tally.first, *periods[tally.service])
        incidents = {flaw: len(origins) for flaw, origins in self._origins.items()}
        return group_flaws(self._tallies, self.examples_of, incidents, statuses or Statuses({}), status=status)


class _Traffic:
    """All the runs of one service. Add them all before asking about them."""

    def __init__(self) -> None:
        self.by_slice = [0] * SLICES
        self.by_version: dict[str | None, int] = defaultdict(int)
        self.released: dict[str | None, float] = {}
        self.tallies: list[Tally] = []
        self.start, self.end = math.inf, -math.inf

    def add(self, tally: Tally) -> None:
        self.by_slice[tally.slice] += tally.runs
        self.by_version[tally.version] += tally.runs
        first = tally.first or 0.0
        self.released[tally.version] = min(first, self.released.get(tally.version, first))
        self.tallies.append(tally)
        if tally.first is not None and tally.last is not None:
            self.start, self.end = min(self.start, tally.first), max(self.end, tally.last)

    @cached_property
    def versions(self) -> list[str | None]:
        return in_order(self.released)

    @cached_property
    def latest_quarter(self) -> int:
        """The slice at which the latest quarter of the runs begins."""
        split = SLICES - 1
        while split and 4 * sum(self.by_slice[split:]) < sum(self.by_slice):
            split -= 1
        return split


def _period(services: Sequence[_Traffic]) -> tuple[float, float]:
    """The start, and the width of a slice. Only these services count, or others' traffic would move the slices."""
    start, end = min(each.start for each in services), max(each.end for each in services)
    return (start, (end - start) / SLICES) if start <= end else (0.0, 0.0)


def _slice_of(at: float, start: float, width: float) -> int:
    return max(0, min(int((at - start) / width), SLICES - 1)) if width else 0


def _rank(tallies: Sequence[Tally]) -> tuple[float, ...]:
    return (-sum(t.harm for t in tallies), -sum(t.cost_usd or 0 for t in tallies), -sum(t.tokens for t in tallies))


def _record(flaw: str, tallies: Sequence[Tally], traffic: dict[str, _Traffic], examples: Sequence[Verdict]) -> Flaw:
    causes = [cause for verdict in examples if (cause := flaw_cause(verdict))]
    cause = causes[0]
    subject, signature = particulars(cause)
    flawed: dict[tuple[str, str | None], int] = defaultdict(int)
    for tally in sorted(tallies, key=lambda tally: tally.first or 0):
        flawed[tally.service, tally.version] += tally.runs
    services = list(dict.fromkeys(service for service, _ in flawed))
    versions = {
        service: [
            VersionCount(service, version, flawed.get((service, version), 0), traffic[service].by_version[version])
            for version in traffic[service].versions
        ]
        for service in services
    }
    own = {service: traffic[service] for service in services}
    is_gone = all(map(_gone_in, versions.values())) and all(_has_stopped(flaw, each) for each in own.values())
    count = sum(tally.runs for tally in tallies)
    costs = [tally.cost_usd for tally in tallies if tally.cost_usd is not None]
    return Flaw(
        id=flaw,
        mode=cause.mode,
        fault_side=cause.fault_side,
        component=cause.component,
        layer=cause.layer,
        subject=subject,
        signature=signature,
        summary=cause.summary,
        services=services,
        count=count,
        muted_runs=sum(tally.muted for tally in tallies),
        incidents=count,
        runs=sum(sum(each.by_slice) for each in own.values()),
        harm=sum(tally.harm for tally in tallies),
        trend="gone" if is_gone else _trend(tallies, own),
        history=_history(tallies, own),
        first_seen=min((tally.first for tally in tallies if tally.first is not None), default=None),
        last_seen=max((tally.last for tally in tallies if tally.last is not None), default=None),
        introduced_in=_introduced_in(versions[services[0]]),
        gone_in=_gone_in(versions[services[0]]) if is_gone else None,
        versions=[count for counts in versions.values() for count in counts],
        wasted_cost_usd=sum(costs) if costs else None,
        wasted_tokens=sum(tally.tokens for tally in tallies),
        unpriced_runs=sum(tally.unpriced for tally in tallies),
        unpriced_models=list(dict.fromkeys(model for verdict in examples for model in verdict.unpriced_models)),
        examples=[verdict.run_id for verdict in examples],
        locations=own_code(cause.location for cause in causes if cause.location),
    )


def _clean_stretch(versions: Sequence[VersionCount]) -> int:
    """How many versions at the start are free of the flaw; 0 unless they ran too often for that to be luck."""
    clean = next(index for index, count in enumerate(versions) if count.flawed)
    runs = sum(count.runs for count in versions[:clean])
    return clean if chance_of_so_few((0, runs), (versions[clean].flawed, versions[clean].runs)) <= ALPHA else 0


def _introduced_in(versions: Sequence[VersionCount]) -> str | None:
    clean = _clean_stretch(versions)
    return versions[clean].version if clean else None


def _gone_in(versions: Sequence[VersionCount]) -> str | None:
    clean = _clean_stretch(versions[::-1])
    return versions[-clean].version if clean else None


def _has_stopped(flaw: str, service: _Traffic) -> bool:
    """A version without the flaw may be running beside one that still has it."""
    flawed = [tally for tally in service.tallies if tally.flaw == flaw]
    if all(tally.last is None for tally in flawed):
        return True  # without times, only the versions can tell
    last = max(tally.last or 0 for tally in flawed)
    versions = {tally.version for tally in flawed}
    since = sum(tally.runs for tally in service.tallies if (tally.first or 0) > last)
    began = min(tally.slice for tally in service.tallies if tally.version in versions)
    meanwhile = sum(tally.runs for tally in service.tallies if tally.slice >= began) - since
    return chance_of_so_few((0, since), (sum(tally.runs for tally in flawed), meanwhile)) <= ALPHA


def _history(tallies: Sequence[Tally], services: Mapping[str, _Traffic]) -> list[int]:
    history, whole = [0] * SLICES, _period(list(services.values()))
    periods = {name: _period([service]) for name, service in services.items()}
    for tally in tallies:
        start, width = periods[tally.service]
        history[_slice_of(start + (tally.slice + 0.5) * width, *whole)] += tally.runs
    return history


def _trend(tallies: Sequence[Tally], services: Mapping[str, _Traffic]) -> Trend:
    """The flaw's share of the latest quarter of each service's runs against its share of the rest."""
    splits = {name: service.latest_quarter for name, service in services.items()}
    count, runs = sum(tally.runs for tally in tallies), sum(sum(each.by_slice) for each in services.values())
    lately = (
        sum(tally.runs for tally in tallies if tally.slice >= splits[tally.service]),
        sum(sum(service.by_slice[splits[name] :]) for name, service in services.items()),
    )
    earlier = (count - lately[0], runs - lately[1])
    if not earlier[1]:
        return "unknown"
    if chance_of_so_few(earlier, lately) <= ALPHA / 2:
        return "rising"
    if chance_of_so_few(lately, earlier) <= ALPHA / 2:
        return "falling"
    return "steady" if count >= EXAMPLES else "unknown"
