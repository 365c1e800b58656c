"""Calls that a guard kept from running, and who made each."""

from faultside_classifier._core.verdict import FaultSide
from faultside_collector._runs import Run
from faultside_collector._steps import ModelStep, Step


def stops(run: Run) -> list[tuple[Step, FaultSide]]:
    stopped = [step for step in run.steps if step.stopped_by is not None]
    if not stopped:
        return []
    # A model asks for a call once. Any later execution of it is the harness's doing.
    first = {call.executions[0].id: call for call in run.calls if call.executions}
    first |= {handoff.step.id: handoff.call for handoff in run.handoffs if handoff.call}

    def side(step: Step) -> FaultSide:
        call = first.get(step.id)
        if isinstance(step, ModelStep) or call is None:
            return "harness"
        if call.request:
            return "model"
        # Without the model's reply, or any model call at all, the record cannot tell who asked.
        return "unknown" if call.turn or not run.turns else "harness"

    return [(step, side(step)) for step in stopped]
