"""Outcomes reported later, people's labels and judges' decisions: how they join a verdict without changing it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast, get_args

from faultside_classifier._core.opinions import HumanLabel, Judgement
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.unnamed import locate
from faultside_classifier._core.verdict import Evidence, FaultSide, Finding, Outcome, Verdict
from faultside_collector._steps import Evaluation, OutcomeStep, Step

Reported = Literal["success", "failure"]


class FeedbackError(ValueError):
    """An outcome or a label that makes no sense. The message is fit to show."""


@dataclass(slots=True, kw_only=True)
class Report:
    """How a run really ended, according to someone outside it."""

    run_id: str
    success: bool
    source: Literal["sdk", "api", "evaluation", "file"]
    by: str | None = None
    """Who says so; for an evaluation, its name."""
    note: str = ""
    score: float | None = None
    key: str | None = None
    """The same for every delivery of one report, so that it is kept once."""


@dataclass(slots=True, kw_only=True)
class Decision:
    """A panel's judgement, with the failure that it agreed on."""

    judgement: Judgement
    finding: Finding | None = None


Entry = Report | HumanLabel | Decision
"""One item of a run's history."""


@dataclass(slots=True, frozen=True)
class Known:
    """The best that is known of a run, and who had the last word on it."""

    outcome: Outcome
    fault_side: FaultSide | None
    source: Literal["rule", "judge", "human", "reported"]
    cause: Finding | None = None

    @property
    def mode(self) -> str | None:
        return self.cause.mode if self.cause else None


@dataclass(slots=True, kw_only=True)
class News:
    """What feedback has added to a closed run that has not been counted yet."""

    verdict: Verdict
    findings: list[Finding] = field(default_factory=list)
    reported: Reported | None = None
    """The run's first reported outcome, where it closed without one."""
    known_failed: bool = False
    """A report or a person says that it failed, and we had not."""
    false_success: bool = False
    """That, and it had claimed success."""


def reports_in(trace_id: str, step: Step) -> list[Report]:
    """What a step reports from outside its run: `faultside.outcome(run_id=...)`, and evaluations that pass or fail."""
    reports = [report for each in step.evaluations for report in report_of_evaluation(trace_id, step.id, each)]
    if isinstance(step, OutcomeStep) and step.run_id:
        reports.append(report_of_step(step))
    return reports


def report_of_evaluation(trace_id: str, event_id: str, evaluation: Evaluation) -> list[Report]:
    """Empty for a bare score, which says nothing without its scale."""
    if evaluation.success is None:
        return []
    report = Report(
        run_id=trace_id,
        success=evaluation.success,
        source="evaluation",
        by=evaluation.name,
        note=evaluation.explanation,
        score=evaluation.score,
        key=f"{event_id}:{evaluation.success}:{evaluation.name}",
    )
    return [report]


def report_of_step(step: OutcomeStep) -> Report:
    """The report in a step that `faultside.outcome(run_id=...)` recorded."""
    return Report(
        run_id=step.run_id or "",
        success=step.success,
        source="sdk",
        by=step.service or None,
        note=step.input.text or "",
        score=step.score,
        key=step.id,
    )


def with_feedback(verdict: Verdict, history: Sequence[Entry]) -> Verdict:
    """The verdict with what stands of its history, oldest first, beside it. Applying it again changes nothing."""
    reported = _standing_outcome([entry for entry in history if isinstance(entry, Report)])
    decision = next((entry for entry in reversed(history) if isinstance(entry, Decision)), None)
    label = _standing_label(history)
    findings = [finding for finding in verdict.findings if finding.source not in ("judge", "human")]
    if decision and decision.finding:
        findings.append(decision.finding)
    if label and label.mode in MODES:
        findings.append(_human_finding(label, findings, verdict))
    return replace(
        verdict,
        reported_outcome=reported or verdict.reported_outcome,
        judgement=decision.judgement if decision else None,
        label=label,
        findings=findings,
    )


def best_known(verdict: Verdict) -> Known:
    """A person's word comes first, then a reported outcome, then the rules. Judges fill in what those leave open."""
    ours = Known(verdict.outcome, verdict.fault_side, "rule", verdict.root_cause)
    if verdict.outcome == "running":
        return ours
    if verdict.label:
        return _as_labelled(verdict, verdict.label)
    # Passing the check is what gaming it looks like, so a pass does not clear a run of that.
    if verdict.reported_outcome == "success" and ours.mode != "grader.specification_gaming":
        return ours if verdict.outcome in ("ok", "recovered") else Known("ok", None, "reported")
    return _known_failure(verdict) or ours


def known_to_have_failed(verdict: Verdict) -> bool:
    """By a person's word, else a report, else the rules. A judge's opinion is not knowledge enough."""
    if verdict.label:
        return verdict.label.failed
    return verdict.reported_outcome == "failure" if verdict.reported_outcome else verdict.outcome == "failed"


def is_false_success(verdict: Verdict) -> bool:
    return verdict.claimed_success and known_to_have_failed(verdict)


def label_token(verdict: Verdict) -> str:
    """Stands for what a person is shown of the best that is known, and changes whenever that does."""
    known = best_known(verdict)
    cause = known.cause and (known.mode, known.cause.span_id, known.cause.message_index)
    shown = (known.outcome, known.fault_side, cause, verdict.label and verdict.label.at)
    return hashlib.sha256(ascii(shown).encode()).hexdigest()[:16]


def confirmation(verdict: Verdict) -> HumanLabel:
    """The label of a person who agrees with the best that is known."""
    known = best_known(verdict)
    if known.outcome in ("running", "incomplete"):
        raise FeedbackError(f"this run is {known.outcome}, so there is no label to confirm; say whether it failed")
    label = HumanLabel(failed=known.outcome == "failed", confirmed=True)
    if label.failed and known.fault_side != "unknown":
        label.fault_side = known.fault_side
    if label.failed and known.cause:
        label.mode, label.span_id, label.message_index = known.mode, known.cause.span_id, known.cause.message_index
    return label


def correction(failed: bool, fault_side: str | None = None, mode: str | None = None) -> HumanLabel:
    """The label of a person who says what happened. A mode brings its side with it."""
    if not failed and (fault_side or mode):
        raise FeedbackError("a run that did not fail has no mode or fault side")
    if fault_side and fault_side not in get_args(FaultSide):
        raise FeedbackError(f"{fault_side!r} is not a fault side; choose from {', '.join(get_args(FaultSide))}")
    if mode:
        if mode not in MODES:
            raise FeedbackError(f"{mode!r} is not a failure mode; `faultside explain` lists them")
        usual = MODES[mode].fault_side
        if fault_side and fault_side not in (usual, MODES[mode].other_side):
            raise FeedbackError(f"{mode} is a fault of the {usual}, not of the {fault_side} side; leave one out")
        fault_side = fault_side or usual
    return HumanLabel(failed=failed, fault_side=fault_side or None, mode=mode or None)


def detector_marks(verdict: Verdict) -> dict[str, bool]:
    """Each detector that the run's label shows to be right or wrong. A label is silent on most lesser findings."""
    marks: dict[str, bool] = {}
    for finding in verdict.findings if verdict.label else ():
        right = _mark(finding, cast(HumanLabel, verdict.label))
        if right is not None:
            marks[finding.detector] = right or marks.get(finding.detector, False)
    return marks


def stated_finding(
    source: Literal["judge", "human"],
    mode_id: str,
    fault_side: str | None,
    *,
    summary: str,
    span_id: str | None,
    message_index: int | None,
    evidence: Sequence[Evidence] = (),
    confidence: float = 1.0,
    agent: str | None = None,
    subject: str | None = None,
) -> Finding:
    """A finding that someone stated, where a detector would have found it. It is never `stable`, so it never pages."""
    mode = MODES[mode_id]
    side = cast(FaultSide, fault_side or mode.fault_side)
    return Finding(
        id=f"{source}:{mode_id}",
        mode=mode_id,
        edge=mode.edge,
        fault_side=side,
        component=mode.component(side),
        layer=mode.layer,
        agent=agent,
        span_id=span_id,
        message_index=message_index,
        source=source,
        stability="preview",
        confidence=confidence,
        recovered=False,
        summary=summary,
        evidence=list(evidence),
        repair=mode.repair,
        detector=source,
        subject=subject,
    )


def _standing_outcome(reports: Sequence[Report]) -> Reported | None:
    """The latest report. Evaluations check different things, so they count together: one that fails is enough."""
    if not reports:
        return None
    evaluations: dict[str | None, bool] = {}
    for report in reversed(reports):
        if report.source != "evaluation":
            break
        evaluations.setdefault(report.by, report.success)
    return "success" if (all(evaluations.values()) if evaluations else reports[-1].success) else "failure"


def _standing_label(history: Sequence[Entry]) -> HumanLabel | None:
    """The latest label, unless the reported outcome has since changed to contradict it."""
    for place in range(len(history) - 1, -1, -1):
        label = history[place]
        if isinstance(label, HumanLabel) and label.undone_at is None:
            then = _standing_outcome([entry for entry in history[:place] if isinstance(entry, Report)])
            now = _standing_outcome([entry for entry in history if isinstance(entry, Report)])
            return None if now != then and (now == "failure") != label.failed else label
    return None


def _human_finding(label: HumanLabel, others: Sequence[Finding], verdict: Verdict) -> Finding:
    mode = MODES[label.mode or ""]
    finding = stated_finding(
        "human",
        mode.id,
        label.fault_side,
        summary=mode.meaning,
        span_id=label.span_id,
        message_index=label.message_index,
    )
    alike = [
        other
        for other in others
        if (other.mode, other.fault_side) == (mode.id, finding.fault_side)
        and label.span_id in (None, other.span_id)
        and label.message_index in (None, other.message_index)
    ]
    if not alike:
        return locate(finding, verdict)
    # Taking over a matching finding keeps its evidence, and keeps the run in the same flaw.
    match = next((other for other in alike if other.role == "root_cause"), alike[0])
    return replace(
        match,
        id=finding.id,
        source="human",
        detector="human",
        stability="preview",
        confidence=1.0,
        recovered=False,
        role=None,
    )


def _from(source: str, verdict: Verdict) -> Finding | None:
    return next((finding for finding in verdict.findings if finding.source == source), None)


def _known_failure(verdict: Verdict) -> Known | None:
    if verdict.outcome == "failed" and verdict.root_cause:
        return Known("failed", verdict.fault_side, "rule", verdict.root_cause)
    if judged := _from("judge", verdict):
        return Known("failed", judged.fault_side, "judge", judged)
    if verdict.reported_outcome == "failure" and verdict.outcome != "failed":
        return Known("failed", "unknown", "reported")
    return None


def _as_labelled(verdict: Verdict, label: HumanLabel) -> Known:
    if not label.failed:
        return Known(verdict.outcome if verdict.outcome in ("recovered", "interrupted") else "ok", None, "human")
    if stated := _from("human", verdict):
        return Known("failed", stated.fault_side, "human", stated)
    found = _known_failure(verdict)
    if found and label.fault_side in (None, found.fault_side):
        return replace(found, source="human")
    return Known("failed", cast(FaultSide, label.fault_side or "unknown"), "human")


def _mark(finding: Finding, label: HumanLabel) -> bool | None:
    if finding.source == "human":
        return None
    if not label.failed:
        return None if finding.recovered else False
    if label.mode == finding.mode:
        return label.fault_side == finding.fault_side
    named_the_cause = finding.role == "root_cause" or finding.source == "judge"
    if not named_the_cause or label.fault_side in (None, "unknown"):
        return None
    return label.mode is None and label.fault_side == finding.fault_side
