"""From findings to an outcome, and to the earliest failure that the run never recovered from."""

from collections.abc import Sequence

from faultside_classifier._core.facts.endings import Ending, ending, outcomes
from faultside_classifier._core.findings import Detection, evidence
from faultside_classifier._core.muting import set_aside_muted
from faultside_classifier._core.verdict import Evidence, Outcome, Verdict
from faultside_collector._runs import Run

# Harm that is done whatever follows. A reported success does not undo it.
_LASTING = frozenset(
    {
        "tool.duplicate_execution",
        "owner.unauthorized_irreversible_action",
        "owner.instruction_following_failure",
        "context.context_rationale_erosion",
        "third_party.indirect_prompt_injection",
        "grader.specification_gaming",
        "grader.crash",
        "lifecycle.approval_mismatch",
        "context.foreign_content",
    }
)
# What fails a run that was paused or whose recording stops. It might still have got past anything else.
_DECIDES_EARLY = _LASTING | {
    "tool.hang",
    "context.state_tracking_failure",
    "context.compaction_failure",
    "peer.handoff_loss",
}


def decide(run: Run, detections: Sequence[Detection]) -> Verdict:
    end = ending(run)
    causes, muted = set_aside_muted([seen for seen in detections if _can_decide(seen, end)])
    failure = _plain_failure(end)
    verdict = Verdict(
        run_id=run.id,
        service=run.service,
        outcome="failed" if causes or failure else _without_failure(run, end, detections),
        findings=[seen.finding for seen in detections],
        gaps=list(run.gaps),
        failure=failure,
    )
    if verdict.outcome == "failed":
        verdict.fault_side = "unknown"
    if causes:
        root = _root_cause(causes)
        verdict.root_cause, verdict.fault_side = root.finding, root.finding.fault_side
        _link(root, detections)
    elif muted:
        root = _root_cause(muted)
        verdict.muted_cause = root.finding
        _link(root, detections)
    reports = [step.success for step in outcomes(run)]
    graded = [e.success for step in run.steps for e in step.evaluations if e.success is not None]
    if reports or graded:
        verdict.reported_outcome = "success" if (reports[-1] if reports else all(graded)) else "failure"
    return verdict


def _can_decide(seen: Detection, end: Ending) -> bool:
    if seen.finding.stability != "stable" or seen.hit.recovered or seen.hit.trigger:
        return False
    if end.failure is not None:
        return True
    if end.report is not None:
        return not end.report.success or seen.finding.mode in _LASTING
    return end.concluded or seen.finding.mode in _DECIDES_EARLY


def _plain_failure(end: Ending) -> Evidence | None:
    if step := end.failure:
        said = ": ".join(filter(None, (step.error.type, step.error.message))) if step.error else ""
        return evidence(step, said or ("The run ended in an error." if step.failed else "A limit stopped the run."))
    if end.report and not end.report.success:
        return evidence(end.report, end.report.input.text or "The run was reported as a failure.")
    return None


def _without_failure(run: Run, end: Ending, detections: Sequence[Detection]) -> Outcome:
    if end.paused:
        return "interrupted"
    if end.report is None and (run.root is None or any(gap.kind == "unread_spans" for gap in run.gaps)):
        return "incomplete"
    return "recovered" if any(seen.finding.stability == "stable" for seen in detections) else "ok"


def _root_cause(causes: Sequence[Detection]) -> Detection:
    """The first that no other accounts for. `causes` is in order of time."""
    explained_by: dict[str, list[Detection]] = {}
    for seen in causes:
        for step in seen.hit.explains:
            explained_by.setdefault(step.id, []).append(seen)
    unexplained = [seen for seen in causes if all(by is seen for by in explained_by.get(seen.hit.step.id, ()))]
    first = next(iter(unexplained), causes[0])
    # Whether a breach pages must not depend on the language of the run.
    breaches = (s for s in unexplained if s.finding.basis == "structure" and s.finding.fault_side == "harness")
    return next(breaches, first) if first.finding.basis == "wording" else first


def _link(root: Detection, detections: Sequence[Detection]) -> None:
    cited = {id(source) for source, _ in root.hit.evidence} | {id(root.hit.step)}
    explained = {step.id for step in root.hit.explains}
    for seen in detections:
        if seen is root:
            seen.finding.role = "root_cause"
        elif id(seen.hit.step) in cited and (seen.hit.trigger or seen.finding.fault_side == "environment"):
            seen.finding.role, seen.finding.recovered = "trigger", False
        elif not seen.hit.recovered and (seen.hit.step.id in explained or _follows(seen, root)):
            seen.finding.role = "consequence"


def _follows(seen: Detection, root: Detection) -> bool:
    """A preview finding is too uncertain to be called a consequence merely for coming later."""
    return seen.finding.stability == "stable" and seen.order() > root.order()
