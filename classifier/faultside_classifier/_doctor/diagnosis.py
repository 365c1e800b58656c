"""What a service's traces can and cannot show, and which change to its instrumentation would show more."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter

from faultside_classifier._core.detector import Detector, Need
from faultside_classifier._core.settings import Settings, Tuning
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._doctor.evidence import (
    CAPTURE_CONTENT,
    CHANGES,
    GAP_REMEDIES,
    KINDS,
    READ_CONTENT,
    Change,
    is_unread,
    needs_of,
)
from faultside_classifier._doctor.readiness import USUAL_BAR, Property, Readiness
from faultside_collector._runs import Run

Sight = Literal["visible", "partly", "blind", "judge_only", "disabled"]

MAX_SERVICES = 200
_IN_MODEL_CALLS: tuple[Need, ...] = ("content", "prompts")


@dataclass(slots=True)
class EvidenceCount:
    kind: Need
    runs: int
    lacking: int
    """Runs that should have had it and did not."""
    unread: int = 0
    """Those of them that have it in a form that cannot be read."""


@dataclass(slots=True)
class ModeSight:
    mode: str
    sight: Sight
    stable: bool
    """A stable detector has what it needs, so the mode can fail a run."""
    lacks: list[Need]


@dataclass(slots=True)
class Advice:
    id: str
    how: str
    condition: str | None
    unlocks: list[str]
    """Modes that cannot be seen now."""
    improves: list[str]
    """Modes that can be seen in part."""


@dataclass(slots=True)
class GapCount:
    kind: str
    runs: int
    detail: str
    remedy: str | None


@dataclass(slots=True)
class ServiceReport:
    service: str
    runs: int
    evidence: list[EvidenceCount]
    gaps: list[GapCount]
    modes: list[ModeSight]
    changes: list[Advice]
    """The most useful first."""
    readiness: list[Property]


@dataclass(slots=True)
class Diagnosis:
    services: list[ServiceReport]
    runs_left_out: int = 0
    """Runs of services beyond the first `MAX_SERVICES`."""

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = _ADAPTER.dump_python(self, mode="json")
        return data

    @staticmethod
    def from_json(text: str | bytes) -> "Diagnosis":
        return _ADAPTER.validate_json(text)


_ADAPTER = TypeAdapter(Diagnosis)


class Doctor:
    """Takes runs one at a time, and keeps only counts."""

    def __init__(self, detectors: Sequence[Detector], settings: Settings, *, all_outcomes: bool = False) -> None:
        self._detectors = detectors
        self._settings = settings
        self._all_outcomes = all_outcomes
        self._services: dict[str, _Service] = {}
        self._left_out = 0

    def add(self, run: Run, verdict: Verdict) -> None:
        if run.service not in self._services and len(self._services) < MAX_SERVICES:
            self._services[run.service] = _Service(Readiness(all_outcomes=self._all_outcomes))
        if service := self._services.get(run.service):
            service.add(run, verdict)
        else:
            self._left_out += 1

    def diagnosis(self) -> Diagnosis:
        reports = []
        for name, service in sorted(self._services.items(), key=lambda item: (-item[1].runs, item[0])):
            disabled = self._settings.tuning.disabled | self._settings.service_tuning.get(name, Tuning()).disabled
            reports.append(service.report(name, self._detectors, disabled))
        return Diagnosis(reports, self._left_out)


class _Service:
    def __init__(self, readiness: Readiness) -> None:
        self.runs = 0
        self._readiness = readiness
        self._shown: Counter[tuple[Need, bool | None]] = Counter()
        self._unread: Counter[Need] = Counter()
        self._gaps: dict[str, GapCount] = {}

    def add(self, run: Run, verdict: Verdict) -> None:
        self.runs += 1
        self._readiness.add(run, verdict)
        shown = {need: kind.shown_by(run) for need, kind in KINDS.items()}
        self._shown.update(shown.items())
        if is_unread(run):
            self._unread.update(need for need in _IN_MODEL_CALLS if shown[need] is False)
        for kind, gap in {gap.kind: gap for gap in run.gaps}.items():
            self._gaps.setdefault(kind, GapCount(kind, 0, gap.detail, GAP_REMEDIES.get(kind))).runs += 1

    def report(self, name: str, detectors: Sequence[Detector], disabled: Collection[str]) -> ServiceReport:
        evidence = [
            EvidenceCount(need, self._shown[need, True], self._shown[need, False], self._unread[need]) for need in KINDS
        ]
        sometimes = {count.kind for count in evidence if count.runs}
        usually = {c.kind for c in evidence if c.runs and c.runs >= USUAL_BAR * (c.runs + c.lacking)}
        by_mode: dict[str, list[Detector]] = {}
        for detector in detectors:
            enabled = detector.name not in disabled and detector.mode not in disabled
            by_mode.setdefault(detector.mode, []).extend([detector] if enabled else [])
        modes = [_sight(mode, by_mode.get(mode), sometimes, usually) for mode in MODES]
        changes: Sequence[Change] = CHANGES
        if 2 * self._unread["content"] > self._shown["content", False]:
            changes = tuple(READ_CONTENT if change is CAPTURE_CONTENT else change for change in CHANGES)
        advice = [_advice(change, modes, by_mode, sometimes, usually) for change in changes]
        advice.sort(key=lambda item: (item.condition is not None, -len(item.unlocks), -len(item.improves)))
        return ServiceReport(
            service=name,
            runs=self.runs,
            evidence=evidence,
            gaps=sorted(self._gaps.values(), key=lambda gap: (-gap.runs, gap.kind)),
            modes=modes,
            changes=[item for item in advice if item.unlocks or item.improves],
            readiness=self._readiness.grades(),
        )


def _sight(mode: str, detectors: list[Detector] | None, sometimes: set[Need], usually: set[Need]) -> ModeSight:
    if not detectors:
        return ModeSight(mode, "judge_only" if detectors is None else "disabled", False, [])
    working = [detector for detector in detectors if needs_of(detector) <= sometimes]
    wanted = [needs_of(detector) - usually for detector in detectors]
    # Of a mode that cannot be seen, name the least that would show it.
    lacks = set().union(*wanted) if working else min(wanted, key=len)
    # Of a mode that takes a judge, rules see only a few forms, whatever is recorded.
    sight: Sight = "blind" if not working else "partly" if lacks or MODES[mode].tier == "J" else "visible"
    stable = any(detector.stability == "stable" for detector in working)
    return ModeSight(mode, sight, stable, [need for need in KINDS if need in lacks])


def _advice(
    change: Change, modes: list[ModeSight], by_mode: dict[str, list[Detector]], sometimes: set[Need], usually: set[Need]
) -> Advice:
    gained = set(change.gives) - usually
    advice = Advice(change.id, change.how, change.condition, [], [])
    if change.gives[0] in usually and change.condition:
        return advice
    for mode in modes:
        wanted = [needs_of(detector) for detector in by_mode.get(mode.mode, ())]
        if any(needs & gained and needs <= sometimes | gained for needs in wanted):
            (advice.unlocks if mode.sight == "blind" else advice.improves).append(mode.mode)
    return advice
