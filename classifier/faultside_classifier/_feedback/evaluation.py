"""How well verdicts agree with labels: overall, by fault side and by detector."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, get_args

from faultside_classifier._core.detector import Detector
from faultside_classifier._core.stats import Share, auroc, kappa
from faultside_classifier._core.verdict import FaultSide, Stability, Verdict
from faultside_classifier._feedback.label import Label

NO_FAILURE = "not_failed"
NO_SIDE = "side_not_given"


@dataclass(slots=True, frozen=True)
class Case:
    """A labelled run, with as little of its verdict as scoring needs."""

    label: Label
    side: FaultSide | None
    """None unless the verdict is `failed`."""
    risk: float
    mode: str | None
    span_id: str | None
    message_index: int | None
    fired: frozenset[tuple[str, FaultSide]]
    """Each detector that found a fault which the run did not get past, with the side that it blamed."""

    @staticmethod
    def of(verdict: Verdict, label: Label) -> "Case":
        cause = verdict.root_cause
        found = [finding for finding in verdict.findings if finding.source == "rule" and not finding.recovered]
        return Case(
            label,
            (verdict.fault_side or "unknown") if verdict.outcome == "failed" else None,
            verdict.risk,
            cause.mode if cause else None,
            cause.span_id if cause else None,
            cause.message_index if cause else None,
            frozenset((finding.detector, finding.fault_side) for finding in found),
        )


@dataclass(slots=True)
class Score:
    precision: Share
    recall: Share
    false_alarms: Share
    """Of the runs labelled good."""


@dataclass(slots=True)
class DetectorScore:
    detector: str
    mode: str
    stability: Stability
    precision: Share
    recall: Share
    false_alarms: Share
    right_side: Share
    """Of the failed runs that it fired on and whose side is labelled."""


@dataclass(slots=True)
class Evaluation:
    runs: int
    failed_runs: int
    invisible_runs: int
    """Failed runs left out, since their label says that the trace cannot show the failure."""
    failure: Score
    kappa: float | None
    auroc: float | None
    sides: dict[str, Score]
    side_kappa: float | None
    """Over the good runs and the failed runs whose side is labelled."""
    confusion: dict[str, dict[str, int]]
    """By label, then by verdict."""
    root_cause: dict[str, Share]
    detectors: list[DetectorScore]

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = _plain(self)
        return data


def _plain(value: Any) -> Any:
    if isinstance(value, Share):
        return value.to_dict()
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def evaluate(all_cases: Sequence[Case], detectors: Iterable[Detector]) -> Evaluation:
    cases = [case for case in all_cases if case.label.visible or not case.label.failed]
    bad = [case for case in cases if case.label.failed]
    good = [case for case in cases if not case.label.failed]
    sided = [case for case in bad if case.label.fault_side]
    return Evaluation(
        runs=len(cases),
        failed_runs=len(bad),
        invisible_runs=len(all_cases) - len(cases),
        failure=Score(
            precision=Share.of(case.label.failed for case in cases if case.side),
            recall=Share.of(case.side is not None for case in bad),
            false_alarms=Share.of(case.side is not None for case in good),
        ),
        kappa=kappa((case.label.failed, case.side is not None) for case in cases),
        auroc=auroc([case.risk for case in bad], [case.risk for case in good]),
        sides={
            side: _side_score(side, sided, good)
            for side in get_args(FaultSide)
            if any(side in (case.side, case.label.fault_side) for case in cases)
        },
        side_kappa=kappa((case.label.fault_side, case.side) for case in (*sided, *good)) if sided else None,
        confusion=_confusion(cases),
        root_cause=_root_cause(bad),
        detectors=_detector_scores(cases, len(bad), detectors),
    )


def _side_score(side: FaultSide, sided: list[Case], good: list[Case]) -> Score:
    # With no side in the labels only the mistakes could be counted, and `unknown` blames nobody.
    blamed = [case for case in (*sided, *good) if case.side == side] if sided and side != "unknown" else []
    return Score(
        precision=Share.of(case.label.fault_side == side for case in blamed),
        recall=Share.of(case.side == side for case in sided if case.label.fault_side == side),
        false_alarms=Share.of(case.side == side for case in good),
    )


def _confusion(cases: list[Case]) -> dict[str, dict[str, int]]:
    counts = Counter(
        ((case.label.fault_side or NO_SIDE) if case.label.failed else NO_FAILURE, case.side or NO_FAILURE)
        for case in cases
    )
    order = (NO_FAILURE, *get_args(FaultSide), NO_SIDE)
    rows = [name for name in order if any(labelled == name for labelled, _ in counts)]
    columns = [name for name in order[:-1] if name in rows or any(said == name for _, said in counts)]
    return {row: {column: counts[row, column] for column in columns} for row in rows}


def _root_cause(bad: list[Case]) -> dict[str, Share]:
    labelled = [(case, case.label) for case in bad]
    return {
        "side": Share.of(case.side == label.fault_side for case, label in labelled if label.fault_side),
        "mode": Share.of(case.mode == label.mode for case, label in labelled if label.mode),
        "span": Share.of(case.span_id in label.span_ids for case, label in labelled if label.span_ids),
        "message": Share.of(
            case.message_index == label.root_message_index
            for case, label in labelled
            if label.root_message_index is not None
        ),
    }


def _detector_scores(cases: list[Case], failed: int, detectors: Iterable[Detector]) -> list[DetectorScore]:
    fired_on: dict[str, list[Case]] = {}
    for case in cases:
        for name in {name for name, _ in case.fired}:
            fired_on.setdefault(name, []).append(case)
    scores = []
    for detector in detectors:
        hits = fired_on.get(detector.name, [])
        precision = Share.of(case.label.failed for case in hits)
        scores.append(
            DetectorScore(
                detector.name,
                detector.mode,
                detector.stability,
                precision=precision,
                recall=Share(precision.hits, failed),
                false_alarms=Share(precision.total - precision.hits, len(cases) - failed),
                right_side=Share.of(
                    (detector.name, case.label.fault_side) in case.fired for case in hits if case.label.fault_side
                ),
            )
        )
    return sorted(scores, key=lambda score: (-score.precision.total, score.detector))
