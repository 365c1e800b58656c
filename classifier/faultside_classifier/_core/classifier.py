"""The one classifier that files, the live stream and tests all use."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any

from faultside_classifier._core import kpis
from faultside_classifier._core.attribution import decide
from faultside_classifier._core.conversations import add_reaction, trace_back
from faultside_classifier._core.detector import Detector, Hit
from faultside_classifier._core.detectors import BUILT_IN
from faultside_classifier._core.facts.ledger import declare
from faultside_classifier._core.facts.past import Recall, remember
from faultside_classifier._core.findings import Detection, detection, edits
from faultside_classifier._core.muting import mute_unnamed
from faultside_classifier._core.prose.recovery import weighed
from faultside_classifier._core.risk import rule_risk
from faultside_classifier._core.settings import Settings, Tuning
from faultside_classifier._core.summary import describe
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_collector._runs import Agent, Call, Compaction, Gap, Handoff, Run, Turn

Risk = Callable[[Run, Verdict], tuple[float, list[tuple[str, float]]]]
Muted = Callable[[Run, Finding], bool]
OnError = Callable[[Detector, Exception], None]
_Pick = Callable[[Run], Collection[Any]]
_Plan = dict[_Pick, list[tuple[Detector, Mapping[str, Any]]]]


class Classifier:
    def __init__(
        self, settings: Settings | None = None, *, plugins: Sequence[Detector] = (), risk: Risk | None = None
    ) -> None:
        self.settings = settings or Settings()
        self.detectors: tuple[Detector, ...] = (*BUILT_IN, *plugins)
        names = Counter(detector.name for detector in self.detectors)
        if taken := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two detectors are named {taken[0]}; findings and settings go by that name")
        self._risk = risk
        self.muted: Muted | None = None
        """Says which findings must not fail a run. The server keeps it up to date."""
        self.on_error: OnError | None = None
        """Told of each detector that raises."""
        self._plans = {
            (service, live): self._plan(tuning, live)
            for service, tuning in ((None, Tuning()), *self.settings.service_tuning.items())
            for live in (False, True)
        }

    def verdict(self, run: Run, recall: Recall | None = None) -> Verdict:
        """The verdict on a run that has closed. `recall` answers for what other runs have left."""
        self.prepare(run, recall)
        detections, gaps = self._detections(run, live=False)
        verdict = decide(run, detections)
        verdict.gaps += gaps
        trace_back(run, verdict)
        verdict.edits = edits(run)
        describe(run, verdict, self.settings.prices)
        if self.muted:
            mute_unnamed(run, verdict, self.muted)
        verdict.measures = kpis.measure(run, verdict, self.settings)
        verdict.risk = rule_risk(run, verdict)
        if self._risk:
            verdict.risk, verdict.risk_drivers = self._risk(run, verdict)
        add_reaction(run, verdict)
        return verdict

    def prepare(self, run: Run, recall: Recall | None = None) -> None:
        """Tell the ledger what this run's harness alters on purpose, and where the other runs' digests are."""
        own = self.settings.service_tuning.get(run.service)
        declare(run, self.settings.tuning.alters | own.alters if own else self.settings.tuning.alters)
        if recall:
            remember(run, recall)

    def live_findings(self, run: Run) -> list[Finding]:
        """What the latest steps of an open run already show. Whether it recovers is settled at close."""
        self.prepare(run)
        return [seen.finding for seen in self._detections(run, live=True)[0]]

    def running(self, run: Run, findings: Iterable[Finding]) -> Verdict:
        verdict = Verdict(run_id=run.id, service=run.service, outcome="running", findings=list(findings))
        describe(run, verdict, self.settings.prices)
        return verdict

    def _plan(self, own: Tuning, live: bool) -> _Plan:
        shared = self.settings.tuning
        plan: _Plan = {}
        for detector in self.detectors:
            if (detector.live or not live) and not {detector.name, detector.mode} & (shared.disabled | own.disabled):
                options = {**shared.options.get(detector.name, {}), **own.options.get(detector.name, {})}
                plan.setdefault(detector.among or _every(detector.on), []).append((detector, options))
        return plan

    def _detections(self, run: Run, *, live: bool) -> tuple[list[Detection], list[Gap]]:
        """A detector that raises costs its own findings and leaves a gap."""
        found: dict[str, Detection] = {}
        gaps = []
        for pick, detectors in self._plans.get((run.service, live), self._plans[None, live]).items():
            items = None
            for detector, options in detectors:
                try:
                    if not (items := pick(run) if items is None else items):
                        break
                    if not (hits := _hits(detector, options, items, run)):
                        continue
                    own = [detection(detector, weighed(hit, run), run) for hit in hits]
                except Exception as error:
                    gaps.append(Gap("detector_failed", f"{detector.name} raised {type(error).__name__}."))
                    if self.on_error:
                        self.on_error(detector, error)
                    continue
                for seen in own:
                    known = found.get(seen.finding.id)
                    if known is None or (known.hit.recovered and not seen.hit.recovered):
                        found[seen.finding.id] = seen
        for seen in found.values() if self.muted else ():
            seen.finding.muted = self.muted is not None and self.muted(run, seen.finding)
        return sorted(found.values(), key=Detection.order), gaps


def _hits(detector: Detector, options: Mapping[str, Any], items: Iterable[Any], run: Run) -> list[Hit]:
    check = partial(detector.check, **options) if options else detector.check
    hits: list[Hit] = []
    for item in items:
        found = check(run) if item is run else check(item, run)
        if found is not None:
            hits += (found,) if isinstance(found, Hit) else found
    return hits


@cache
def _every(kind: type) -> _Pick:
    edges = {Agent: "agents", Turn: "turns", Call: "calls", Handoff: "handoffs", Compaction: "compactions"}
    if kind in edges:
        return attrgetter(edges[kind])
    return (lambda run: (run,)) if kind is Run else (lambda run: run.of(kind))
