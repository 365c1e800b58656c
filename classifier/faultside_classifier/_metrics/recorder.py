"""Counts what the stream worker has committed."""

import threading
import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.exposition import choose_encoder
from prometheus_client.metrics_core import Metric

from faultside_classifier._core.facts.adherence import adherence
from faultside_classifier._core.facts.stops import stops
from faultside_classifier._core.measures import late_measures
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import Basis, FaultSide, Finding, Verdict
from faultside_classifier._feedback.joining import News
from faultside_classifier._metrics import catalog
from faultside_classifier._metrics.series import (
    OVERFLOW,
    Block,
    Capped,
    Example,
    Labels,
    Rotating,
    label_value,
    to_metrics,
)
from faultside_classifier._metrics.trials import Trials
from faultside_classifier._repair.flaws import flaw_id
from faultside_collector._runs import Run
from faultside_collector._steps import Status, ToolStep

MAX_SERVICES = 200
# Each of these is for one service.
MAX_RELEASES = 20
MAX_FLAWS = 50
MAX_EDGES = 200
MAX_TOOLS = 100
MAX_AGENT_PAIRS = 50

_EDGES = frozenset(mode.edge for mode in MODES.values())
_ENDINGS = (
    *((outcome, "none", "none") for outcome in ("ok", "recovered", "interrupted", "incomplete")),
    *(("failed", side, basis) for side in get_args(FaultSide) for basis in get_args(Basis)),
    ("failed", "unknown", "none"),
)


@dataclass(slots=True, frozen=True)
class Activity:
    """What the metrics need of a run beside its verdict, so that the run need not be kept until it is counted."""

    crossings: Mapping[tuple[str, str, str, str], int] = field(default_factory=dict)
    tool_calls: Sequence[tuple[str, bool, float]] = ()
    constraint_checks: Sequence[tuple[str, str, bool]] = ()
    stops: Sequence[tuple[str, FaultSide]] = ()

    @staticmethod
    def of(run: Run) -> "Activity":
        tools = (step for step in run.of(ToolStep) if step.status is not Status.OPEN)
        return Activity(
            Tally([(each.caller, each.callee, each.edge, each.status) for each in run.interactions]),
            [(step.name, step.failed, (step.end_ns - step.start_ns) / 1e9) for step in tools],
            [(check.caller, check.agent, check.kept) for check in adherence(run)],
            [(step.name, side) for step, side in stops(run)],
        )


class _Service(Block):
    __slots__ = ("agent_pairs", "edges", "flaws", "releases", "tools")

    def __init__(self, labels: Labels, clock: Callable[[], float], overflows: Counter) -> None:
        super().__init__(labels)

        def block(names: Labels) -> Block:
            return Block(labels + names)

        self.releases = Rotating(MAX_RELEASES, block, overflows.labels("release").inc)
        self.flaws = Rotating(MAX_FLAWS, block, overflows.labels("flaw").inc)
        self.edges = Capped(MAX_EDGES, block, overflows.labels("edge").inc)
        self.tools = Capped(MAX_TOOLS, block, overflows.labels("tool").inc)
        self.agent_pairs = Capped(MAX_AGENT_PAIRS, block, overflows.labels("agent").inc)
        # Born together and at zero: a service's first harness fault is then an increase like any other.
        self.set(catalog.SERVICE_SEEN, clock())
        self.set(catalog.OPEN_RUNS, 0)
        for ending in _ENDINGS:
            self.add(catalog.RUNS, ending, 0)

    def blocks(self, now: float) -> tuple[Block, ...]:
        return (self, *self.releases.shown(now), *self.flaws.shown(now), *self.edges, *self.tools, *self.agent_pairs)

    def release(self, verdict: Verdict, now: float) -> Block:
        return self.releases.get((verdict.service_version or "unknown", verdict.model or "unknown"), now)


class Metrics:
    """One process's metrics. Safe to call from any thread.

    Call the methods after the commit, and only for what it really inserted. Each run is then counted by exactly one
    process, and a sum over classifiers is right. Other parts of the server add their own metrics to `registry`.
    """

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.registry = CollectorRegistry()
        self._clock = clock
        self._lock = threading.Lock()
        self._trials = Trials()
        self._muted: list[Block] = []
        overflows = Counter(
            "faultside_label_overflows",
            f"Updates counted under `{OVERFLOW}` because a label had reached its cap",
            ["label"],
            registry=self.registry,
        )
        self._services = Capped(
            MAX_SERVICES, lambda names: _Service(names, clock, overflows), overflows.labels("service").inc
        )
        build = Gauge("faultside_build_info", "The version of faultside", ["version"], registry=self.registry)
        build.labels(version("faultside")).set(1)
        self.registry.register(self)

    def findings(self, service: str, run_id: str, findings: Iterable[Finding]) -> None:
        """Count findings that were not stored before: live, at the close, in a revision, from a judge or a person."""
        example = Example(run_id, self._clock())
        with self._lock:
            block = self._services.get((service,), example.time)
            for found in findings:
                labels = (found.mode, found.edge, found.fault_side, found.source, found.stability, found.basis)
                block.add(catalog.MUTED_FINDINGS if found.muted else catalog.FINDINGS, labels, 1, example)

    def closed(self, activity: Activity, verdict: Verdict) -> None:
        """Count a run at its first close. Its findings are counted by `findings`."""
        example = Example(verdict.run_id, self._clock())
        # Under one lock, so that no scrape sees a numerator without its denominator.
        with self._lock:
            service = self._services.get((verdict.service,), example.time)
            release = service.release(verdict, example.time)
            _count_ending(service, release, verdict, example)
            _count_edits(release, verdict, example)
            _count_spend(release, verdict, example)
            _count_measures(release, verdict.measures)
            _count_edges(service, activity, verdict, example)
            if verdict.task is not None and verdict.outcome in ("ok", "recovered", "failed"):
                task = (release.labels, verdict.variant, verdict.task)
                for k, sets, passed in self._trials.add(task, verdict.outcome != "failed"):
                    release.add(catalog.TRIAL_SETS, (str(k),), sets)
                    release.add(catalog.TRIAL_SETS_PASSED, (str(k),), passed)

    def feedback(self, news: News) -> None:
        """Count what reports, judges and people have added to a closed run. It never moves the run counters."""
        verdict = news.verdict
        self.findings(verdict.service, verdict.run_id, news.findings)
        example = Example(verdict.run_id, self._clock())
        with self._lock:
            service = self._services.get((verdict.service,), example.time)
            if news.reported:
                service.add(catalog.LATE_OUTCOMES, (verdict.outcome, news.reported), 1, example)
            if late := late_measures(verdict, reported=bool(news.reported), known_failed=news.known_failed):
                _count_measures(service.release(verdict, example.time), late)

    def open_runs(self, by_service: Mapping[str, int]) -> None:
        """Set how many runs are open. A service that is left out has none."""
        now = self._clock()
        with self._lock:
            for service in self._services:
                service.set(catalog.OPEN_RUNS, 0)
            for name, count in by_service.items():
                if count > 0:
                    self._services.get((name,), now).add(catalog.OPEN_RUNS, (), count)

    def muted(self, flaws: Iterable[tuple[str, str]]) -> None:
        """Set which flaws are muted now, each as (service, flaw id). The rules leave their earlier runs out."""
        blocks = [Block(labels) for labels in {(label_value(service), label_value(flaw)) for service, flaw in flaws}]
        for block in blocks:
            block.set(catalog.FLAW_MUTED, 1)
        self._muted = blocks

    def collect(self) -> list[Metric]:
        now = self._clock()
        with self._lock:
            blocks = [block.copy() for service in self._services for block in service.blocks(now)]
        return to_metrics([*blocks, *self._muted])

    def snapshot(self) -> list[Metric]:
        """Everything in the registry, less the `_created` series that would double each counter."""
        metrics = list(self.registry.collect())
        for metric in metrics:
            metric.samples = [sample for sample in metric.samples if sample.name != f"{metric.name}_created"]
        return metrics

    def render(self, accept: str = "") -> tuple[bytes, str]:
        """The body and content type for `GET /metrics`. Exemplars appear only if `accept` asks for OpenMetrics."""
        encode, content_type = choose_encoder(accept)
        return encode(_Snapshot(self.snapshot())), content_type


class _Snapshot:
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def _count_ending(service: _Service, release: Block, verdict: Verdict, example: Example) -> None:
    side, cause, muted = verdict.fault_side or "none", verdict.root_cause, verdict.muted_cause
    basis = cause.basis if cause else "none"
    # Only a run dates a release: a late report on an old one must not make it look new.
    release.values.setdefault((catalog.RELEASE_SEEN, ()), example.time)
    service.add(catalog.RUNS, (verdict.outcome, side, basis), 1, example)
    release.add(catalog.RELEASE_RUNS, (verdict.outcome, side))
    if verdict.outcome == "failed":
        where = (cause.mode, cause.edge, cause.layer or "none") if cause else ("unknown", "unknown", "none")
        release.add(catalog.FAILED_RUNS, (side, basis, *where), 1, example)
        # A muted run that raised is still a failure. It adds nothing here, but the rules need the series.
        flaw = service.flaws.get((flaw_id(verdict) or "none",), example.time)
        flaw.add(catalog.FLAW_RUNS, (side, basis), 0 if muted else 1, example)
    if muted:
        service.add(catalog.MUTED_RUNS, (muted.mode, muted.fault_side), 1, example)
    for kind in {gap.kind for gap in verdict.gaps}:
        service.add(catalog.EVIDENCE_GAPS, (kind,), 1, example)


def _count_edits(release: Block, verdict: Verdict, example: Example) -> None:
    for kind in {(edit.item, edit.how, "true" if edit.declared else "false") for edit in verdict.edits}:
        release.add(catalog.EDITS, kind, 1, example)


def _count_spend(release: Block, verdict: Verdict, example: Example) -> None:
    side = verdict.fault_side or "none"
    if verdict.input_tokens or verdict.output_tokens:
        release.add(catalog.TOKENS, (side, "input"), verdict.input_tokens)
        release.add(catalog.TOKENS, (side, "output"), verdict.output_tokens)
    if verdict.cost_usd is not None:
        release.add(catalog.COST, (side,), verdict.cost_usd)
    if verdict.duration_s is not None:
        release.observe(catalog.RUN_DURATION, verdict.duration_s, example)


def _count_measures(release: Block, measures: Mapping[str, float]) -> None:
    for name, amount in measures.items():
        if family := catalog.BY_MEASURE.get(name):
            release.add(family, (), amount)


def _count_edges(service: _Service, activity: Activity, verdict: Verdict, example: Example) -> None:
    # Names that the model made up get no series of their own, or they would use up the room meant for real tools.
    invented = {found.subject for found in verdict.findings if found.mode == "tool.tool_hallucination"}
    now = example.time
    for (caller, callee, edge, status), count in activity.crossings.items():
        block = service.edges.get((caller, OVERFLOW if callee in invented else callee), now)
        block.add(catalog.INTERACTIONS, (edge if edge in _EDGES else OVERFLOW, status), count, example)
    for name, failed, seconds in activity.tool_calls:
        block = service.tools.get((OVERFLOW if name in invented else name,), now)
        block.add(catalog.TOOL_CALLS, ("error" if failed else "ok",), 1, example)
        block.observe(catalog.TOOL_DURATION, seconds, example)
    for name, side in activity.stops:
        service.tools.get((name,), now).add(catalog.GUARD_STOPS, (side,), 1, example)
    for caller, agent, kept in activity.constraint_checks:
        block = service.agent_pairs.get((caller, agent), now)
        block.add(catalog.CONSTRAINT_CHECKS, ("kept" if kept else "broken",), 1, example)
