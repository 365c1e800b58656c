"""Side effects that happen more often than the model asked for."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import described, written
from faultside_classifier._core.facts.effects import may_write
from faultside_classifier._core.facts.ledger import faults, with_faults
from faultside_classifier._core.facts.ledger.executions import created
from faultside_classifier._core.facts.recovery import succeeded
from faultside_classifier._core.prose.effects import writes
from faultside_collector._runs import Call, Run
from faultside_collector._values import identity


@only(with_faults)
@detector("tool.duplicate_execution", on=Run, stability="stable", confidence=0.9, live=True, needs=["tool_spans"])
def executed_twice(run: Run) -> Iterator[Hit]:
    """One request by the model runs twice, in one turn or in two, and nothing shows the tool to be safe to repeat."""
    return (e.hit() for e in faults(run, "call", "approval", fate="duplicated") if e.how == "executed")


@only(with_faults)
@detector("tool.duplicate_execution", on=Run, stability="stable", confidence=0.8, live=True, needs=["remote_calls"])
def created_twice(run: Run) -> Iterator[Hit]:
    """One execution creates something at the same URL twice, though one thing was asked for and one is reported."""
    return (entry.hit() for entry in faults(run, "call", fate="duplicated") if entry.how == "requested")


@detector("tool.duplicate_execution", on=Run, stability="stable", confidence=0.85, needs=["content", "tool_spans"])
def repeated_by_retry(run: Run) -> Iterator[Hit]:
    """An agent fails and is started again, and the new attempt repeats a side effect that had already succeeded."""
    if not any(agent.step and agent.step.failed and agent.calls for agent in run.agents):
        return
    done: dict[tuple[str, str, str], Call] = {}
    for call in run.calls:
        arguments, step = identity(call.arguments), call.execution
        if arguments is None or step is None or step.idempotent or not succeeded(call, run):
            continue
        if not writes(call) or (call.remotes and not step.irreversible and not created(call.remotes, step)):
            continue
        first = done.setdefault((call.agent.name, call.name, arguments), call)
        attempt = first.agent.step
        if attempt and attempt.failed and attempt.end_ns <= step.start_ns and not _was_told(call, first):
            yield Hit(
                step,
                f"{call.agent.name} was started again and repeated {call.name}, which had already succeeded",
                [(first.step, written(first)), (attempt, described(attempt.error)), (step, written(call))],
                recovered=not step.irreversible and identity(first.result) == identity(call.result),
                subject=call.name,
                repair="Resume a failed run from its last step, or send an idempotency key.",
                basis=None if may_write(call) else "wording",
            )


def _was_told(call: Call, earlier: Call) -> bool:
    call_id = earlier.request.id if earlier.request else None
    shown = call.turn.step.messages if call.turn else None
    return call_id is not None and any(message.call_id == call_id for message in shown or ())
