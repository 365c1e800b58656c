"""Flaw records, made from counts of runs so that a database can do the counting."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.verdict import FaultSide, Verdict
from faultside_classifier._feedback.joining import best_known
from faultside_classifier._repair.compare.inference import ALPHA, chance_of_so_few
from faultside_classifier._repair.flaws.identity import cause_of, flaw_id, harm, particulars

SLICES = 24
EXAMPLES = 5
DECIDED = ("ok", "recovered", "failed")
"""The outcomes that count towards a rate."""

_YEAR_3000 = 32_503_680_000

Trend = Literal["rising", "steady", "falling", "gone", "unknown"]


@dataclass(slots=True)
class Tally:
    """Runs of one version in one slice of the period that have the same flaw, or none."""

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
    examples: list[str]
    locations: list[str]


def group_flaws(
    tallies: Iterable[Tally], examples_of: Callable[[str], Sequence[Verdict]], *, limit: int | None = None
) -> list[Flaw]:
    """Most harmful first. `examples_of` gives a flaw's latest runs, newest first; a flaw with none is left out."""
    by_flaw: dict[str, list[Tally]] = defaultdict(list)
    traffic: dict[str, _Traffic] = defaultdict(_Traffic)
    for tally in tallies:
        traffic[tally.service].add(tally)
        if tally.flaw:
            by_flaw[tally.flaw].append(tally)
    flaws: list[Flaw] = []
    for flaw in sorted(by_flaw, key=lambda flaw: (_rank(by_flaw[flaw]), flaw)):
        if len(flaws) == limit:
            break
        if examples := examples_of(flaw):
            flaws.append(_record(flaw, by_flaw[flaw], traffic, examples))
    return flaws


class Collected:
    """Counts verdicts as they are read from files, and keeps only each flaw's latest few."""

    def __init__(self) -> None:
        self._tallies: list[Tally] = []
        self._examples: dict[str, list[Verdict]] = defaultdict(list)
        self.unexplained = 0
        """Failed runs with no known cause."""

    def add(self, verdict: Verdict) -> None:
        outcome = best_known(verdict).outcome
        if outcome not in DECIDED:
            return
        flaw, at = flaw_id(verdict), verdict.started_at
        if at is not None and not 0 <= at < _YEAR_3000:
            at = None
        spent = (verdict.cost_usd, verdict.input_tokens + verdict.output_tokens)
        self._tallies.append(Tally(flaw, verdict.service, verdict.service_version, 0, 1, at, at, harm(verdict), *spent))
        if flaw:
            kept = [verdict, *self._examples[flaw]]
            self._examples[flaw] = sorted(kept, key=lambda run: -(run.started_at or 0))[:EXAMPLES]
        elif outcome == "failed":
            self.unexplained += 1

    def examples_of(self, flaw: str) -> Sequence[Verdict]:
        return self._examples.get(flaw, ())

    def flaws(self) -> list[Flaw]:
        times = [tally.first for tally in self._tallies if tally.first is not None]
        start = min(times, default=0.0)
        width = (max(times, default=0.0) - start) / SLICES
        for tally in self._tallies:
            if width and tally.first is not None:
                tally.slice = min(int((tally.first - start) / width), SLICES - 1)
        return group_flaws(self._tallies, self.examples_of)


class _Traffic:
    """All the runs of one service."""

    def __init__(self) -> None:
        self.by_slice = [0] * SLICES
        self.by_version: dict[str | None, int] = defaultdict(int)
        self.released: dict[str | None, float] = {}

    def add(self, tally: Tally) -> None:
        self.by_slice[tally.slice] += tally.runs
        self.by_version[tally.version] += tally.runs
        first = tally.first or 0.0
        self.released[tally.version] = min(first, self.released.get(tally.version, first))

    def versions(self) -> list[str | None]:
        """In the order in which they first ran, since their names need not sort."""
        return sorted(self.released, key=self.released.__getitem__)


def _rank(tallies: Sequence[Tally]) -> tuple[float, ...]:
    return (-sum(t.harm for t in tallies), -sum(t.cost_usd or 0 for t in tallies), -sum(t.tokens for t in tallies))


def _record(flaw: str, tallies: Sequence[Tally], traffic: dict[str, _Traffic], examples: Sequence[Verdict]) -> Flaw:
    causes = [cause for verdict in examples if (cause := cause_of(verdict))]
    cause = causes[0]
    subject, signature = particulars(cause)
    history = [0] * SLICES
    flawed: dict[tuple[str, str | None], int] = defaultdict(int)
    for tally in sorted(tallies, key=lambda tally: tally.first or 0):
        history[tally.slice] += tally.runs
        flawed[tally.service, tally.version] += tally.runs
    services = list(dict.fromkeys(service for service, _ in flawed))
    versions = {
        service: [
            VersionCount(service, version, flawed.get((service, version), 0), traffic[service].by_version[version])
            for version in traffic[service].versions()
        ]
        for service in services
    }
    gone = [_gone_in(counts) for counts in versions.values()]
    totals = [sum(traffic[service].by_slice[index] for service in services) for index in range(SLICES)]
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
        count=sum(history),
        runs=sum(totals),
        harm=sum(tally.harm for tally in tallies),
        trend="gone" if all(gone) else _trend(history, totals),
        history=history,
        first_seen=min((tally.first for tally in tallies if tally.first is not None), default=None),
        last_seen=max((tally.last for tally in tallies if tally.last is not None), default=None),
        introduced_in=_introduced_in(versions[services[0]]),
        gone_in=gone[0] if all(gone) else None,
        versions=[count for counts in versions.values() for count in counts],
        wasted_cost_usd=sum(costs) if costs else None,
        wasted_tokens=sum(tally.tokens for tally in tallies),
        examples=[verdict.run_id for verdict in examples],
        locations=list(dict.fromkeys(cause.location for cause in causes if cause.location)),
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


def _trend(history: Sequence[int], totals: Sequence[int]) -> Trend:
    """The flaw's share of the latest quarter of the runs against its share of the rest."""
    split = SLICES - 1
    while split and 4 * sum(totals[split:]) < sum(totals):
        split -= 1
    earlier, lately = (sum(history[:split]), sum(totals[:split])), (sum(history[split:]), sum(totals[split:]))
    if not earlier[1]:
        return "unknown"
    if chance_of_so_few(earlier, lately) <= ALPHA / 2:
        return "rising"
    if chance_of_so_few(lately, earlier) <= ALPHA / 2:
        return "falling"
    return "steady" if sum(history) >= EXAMPLES else "unknown"
