"""Which call's body must run for a replay to show a fix, and whether to propose that it does."""

from faultside import _attributes as attr
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._repair.replay.recorded import RecordedCall, RecordedRun
from faultside_collector._steps import ToolStep


def call_at_fault(recorded: RecordedRun, verdict: Verdict) -> RecordedCall | None:
    """The call within which the harness made the run's fault. Unless its body runs, no replay can show a fix."""
    cause = verdict.root_cause if verdict.fault_side == "harness" else None
    if cause is None or (step := recorded.steps.get(cause.span_id or "")) is None:
        return None
    near = {step.id, *(above.id for above in recorded.above(step))}
    call = next((call for call in recorded.calls if call.step.id in near and call.kind != "llm"), None)
    if call is None:
        return None
    asked_upstream = attr.RAW in call.attributes
    crashed = call.step.error is not None and not call.step.error.returned and call.step.error.cause is None
    return call if asked_upstream or crashed or cause.mode == "tool.mistranslation" else None


def is_safe_to_run(call: RecordedCall) -> bool:
    """It is not known to change anything, and it says that it does not or what it asks upstream can be answered."""
    step = call.step
    if call.kind in ("memory_write", "handoff") or (isinstance(step, ToolStep) and (step.irreversible or step.writes)):
        return False
    is_mcp = "CallToolResult" in str(call.attributes.get(attr.RAW + attr.TYPE))
    return getattr(step, "writes", None) is False or bool(call.exchanges()) or is_mcp
