"""Whether a replay with no fault in it has shown anything. One that stops short of the recorded fault has not."""

from faultside_classifier._core.facts.ledger.comparing import is_within
from faultside_classifier._core.verdict import Finding
from faultside_classifier._repair.replay.recorded import RecordedCall
from faultside_classifier._repair.replay.session import Session
from faultside_collector._runs import Run
from faultside_collector._steps import AgentStep, CompactionStep, Content, ModelStep, Status, Step
from faultside_collector._values import leaves

_DROPS_CONTEXT = "context.context_rationale_erosion"
_NEARLY_ALL = 0.8


def why_unproven(session: Session, cause: Finding, run: Run, at_fault: RecordedCall | None) -> str | None:
    """`run` is the replay, and `at_fault` the recorded call that the fault lies within, if any."""
    recorded = session.recorded
    spans = [cause.span_id, *(each.span_id for each in cause.evidence)]
    cited = [step for span in spans if (step := recorded.steps.get(span or ""))]
    moment = max((step.end_ns if isinstance(step, AgentStep) else step.start_ns for step in cited), default=0)
    # The harm of a drop comes later, after the prompt that a fix must change.
    dropped = _dropped(cause)
    lacking = _first_without(dropped, cited[0], session) if dropped and cited else None
    if lacking:
        moment = lacking.step.start_ns
    if any(_is_owed(left, moment, session, at_fault) for left in session.remaining() if not left.elsewhere):
        return f"the replay did not come as far as the recorded fault. {session.divergence or ''}".strip()
    if dropped and lacking:
        again = run.by_id.get(session.made.get(lacking, "")) or run.of(ModelStep)[-1]
        if not _shows(again, dropped):
            return f"{cause.mode}: the model is still not shown what was dropped: {dropped}"
    return None


def compaction_behind(cause: Finding, run: Run) -> Step | None:
    """The compaction in this turn that dropped what a later turn, with that cause, failed for want of."""
    text = _dropped(cause) if cause.origin_run_id else None
    for step in run.of(CompactionStep) if text else ():
        if _holds(step.input, text) and not _holds(step.output, text):
            return step
    return None


def why_still_dropped(cause: Finding, run: Run) -> str | None:
    """Later turns read what the old code stored, so the proof is in what this turn's replay would leave them."""
    done = [step for step in run.of(CompactionStep) if step.status is Status.OK]
    if not done:
        return "the replay did not come as far as the compaction that a later turn suffered from"
    if _holds(done[-1].output, _dropped(cause)):
        return None
    return f"{cause.mode}: {done[-1].name} still drops what a later turn needs: {_dropped(cause)}"


def _dropped(cause: Finding) -> str | None:
    return cause.evidence[0].quote if cause.mode == _DROPS_CONTEXT and cause.evidence else None


def _holds(content: Content, text: str | None) -> bool:
    return is_within(text or "", *map(str, leaves(content.text)), enough=_NEARLY_ALL)


def _first_without(text: str, since: Step, session: Session) -> RecordedCall | None:
    start = since.start_ns if isinstance(since, ModelStep) else since.end_ns
    later = (call for call in session.recorded.calls if call.kind == "llm" and call.step.start_ns >= start)
    return next((call for call in later if not _shows(call.step, text)), None)


def _shows(step: Step, text: str) -> bool:
    messages = step.messages or () if isinstance(step, ModelStep) else ()
    return is_within(text, *(message.text for message in messages), enough=_NEARLY_ALL)


def _is_owed(left: RecordedCall, moment: int, session: Session, at_fault: RecordedCall | None) -> bool:
    """Whether a call that was not made stands between the replay and the moment at which the fault showed."""
    if left.step.start_ns != moment or (divergence := session.divergence) is None:
        return left.step.start_ns <= moment
    if divergence.span_id == left.step.id and divergence.kind in ("prompt", "arguments"):
        return False
    if left.kind == "llm" or left is at_fault:
        return True
    # The fix may be to leave this call out. The run must then go on, if it did.
    later = session.recorded.calls[left.number :]
    went_on = divergence.kind in ("prompt", "arguments") or any(call in session.made for call in later)
    return divergence.kind == "extra_call" or (bool(later) and not went_on)
