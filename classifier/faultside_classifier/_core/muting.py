"""What a mute takes out of a verdict."""

from collections.abc import Callable, Sequence

from faultside_classifier._core.findings import Detection
from faultside_classifier._core.unnamed import unnamed_cause
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_collector._runs import Run


def set_aside_muted(causes: Sequence[Detection]) -> tuple[list[Detection], list[Detection]]:
    """Those that may still fail the run, and those that are muted. `causes` is in order of time.

    What follows from a muted cause goes with it, or a mute would only move the blame down the line: the steps that it
    explains, and whatever the model got wrong afterwards. Another fault of the harness stands on its own.
    """
    muted = [seen for seen in causes if seen.finding.muted]
    if not muted:
        return list(causes), []
    explained = {step.id for seen in muted for step in seen.hit.explains}
    standing = []
    for seen in causes:
        misled = seen.finding.fault_side == "model" and any(
            each.finding.fault_side != "model" and each.order() < seen.order() for each in muted
        )
        if seen.finding.muted or misled or seen.hit.step.id in explained:
            explained.update(step.id for step in seen.hit.explains)
        else:
            standing.append(seen)
    return standing, muted


def mute_unnamed(run: Run, verdict: Verdict, is_muted: Callable[[Run, Finding], bool]) -> None:
    """A failure that no rule names has a flaw too, and so can be muted. The run has still plainly failed."""
    if verdict.outcome == "failed" and not (verdict.root_cause or verdict.muted_cause):
        cause = unnamed_cause(verdict)
        if is_muted(run, cause):
            cause.muted, verdict.muted_cause = True, cause
