"""Calls that a guard kept from running, and who made each."""

from faultside._rules import banned, unapproved_arguments
from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.verdict import FaultSide
from faultside_collector._runs import Run
from faultside_collector._steps import ApprovalStep, ConstraintStep, Content, ModelStep, Step
from faultside_collector._values import parse_json


@once_per_run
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
            return "harness" if _was_changed_for_the_worse(call.arguments, step, run) else "model"
        # Without the model's reply, or any model call at all, the record cannot tell who asked.
        return "unknown" if call.turn or not run.turns else "harness"

    return [(step, side(step)) for step in stopped]


def _was_changed_for_the_worse(asked: Content, step: Step, run: Run) -> bool:
    """The arguments as the model wrote them would have been allowed, and those that the call had were not."""
    wrote, had = parse_json(asked.whole), parse_json(step.input.whole)
    if not isinstance(wrote, dict) or not isinstance(had, dict) or wrote == had:
        return False
    rules = (rule for rule in run.of(ConstraintStep) if rule.constraint_id == step.stopped_by)
    approved = (parse_json(each.arguments.whole) for each in run.of(ApprovalStep) if each.action in (None, step.name))
    return any(banned(rule, step.name, had) and not banned(rule, step.name, wrote) for rule in rules) or any(
        isinstance(each, dict) and unapproved_arguments(each, had) and not unapproved_arguments(each, wrote)
        for each in approved
    )


def side_of_stop(step: Step, run: Run) -> FaultSide | None:
    return next((side for stopped, side in stops(run) if stopped is step), None)


def died_of_a_stop(run: Run) -> bool:
    failure = ending(run).failure
    return failure is not None and failure.error is not None and failure.error.type == "Stopped"
