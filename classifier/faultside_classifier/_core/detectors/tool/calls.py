"""Calls that never got as far as doing their work: a wrong name, wrong arguments, or a bug in the tool."""

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import Kind, call_errors, first_step, offered, raised_at, written
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.model_errors import was_cut
from faultside_classifier._core.facts.recovery import following, has_a_success, later_success, succeeded, was_needed
from faultside_classifier._core.facts.schemas import argument_fault
from faultside_classifier._core.prose.answers import went_badly
from faultside_classifier._core.prose.recovery import harmless, may_have_hurt, overcome
from faultside_collector._runs import Call, Run


def _moved_on(call: Call, run: Run) -> bool:
    """The model put its slip right, or something else worked and the run ended well."""
    if overcome(call, run):
        return True
    return not went_badly(run) and any(succeeded(later, run) for later in following(call))


@only(call_errors)
@detector("tool.tool_hallucination", on=Call, stability="stable", confidence=0.9, live=True)
def unknown_tool(call: Call, run: Run) -> Hit | None:
    """A call to a tool that is not among those offered, or that the executor refuses as unknown."""
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.UNKNOWN_TOOL:
        return None
    if run.root is None and call.executions and call.agent.step is None and offered(call) is None:
        return None  # the list of tools may yet come, with the agent's span
    return Hit(
        first_step(call),
        f"{call.agent.name} called {call.name}, a tool that it was not offered",
        [(first_step(call), written(call)), *trouble.quotes(call)],
        recovered=_moved_on(call, run),
        # The list of tools was there, and was lost on the way: it may have had this one.
        side="unknown" if call.turn and call.turn.step.dropped and offered(call) is None else None,
        subject=call.name,
    )


@only(call_errors)
@detector("tool.unroutable", on=Call, stability="stable", confidence=0.9, live=True, needs=["tool_list"])
def unroutable_tool(call: Call, run: Run) -> Hit | None:
    """A tool is in the list that the model was given, and the executor refuses it as unknown."""
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.UNROUTABLE:
        return None
    return Hit(
        call.step,
        f"{call.name} was offered to the model, but the harness could not run it",
        trouble.quotes(call),
        recovered=overcome(call, run),
        subject=call.name,
    )


@only(call_errors)
@detector("tool.malformed_arguments", on=Call, stability="stable", confidence=0.85, live=True)
def malformed_arguments(call: Call, run: Run) -> Hit | None:
    """A call is rejected for arguments that are not JSON or break the schema, unless a token limit cut them."""
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.ARGUMENTS or (call.turn and was_cut(call.turn.step)):
        return None
    fault = argument_fault(call) or trouble.text
    # A call that carries the agent's structured answer ends the run, so nothing runs it and nothing reads its result.
    last = call.agent.calls[-1]
    accepted = last.name == call.name and last not in call_errors(run) and not died(run)
    corrected = accepted or later_success(call, run, same_arguments=False)
    return Hit(
        first_step(call),
        f"{call.agent.name} called {call.name} with arguments that it does not accept",
        [(first_step(call), written(call)), (call.step, fault)],
        recovered=corrected or _moved_on(call, run) or harmless(call, run),
        subject=call.name,
        error=fault,
    )


@only(call_errors)
@detector("tool.crash", on=Call, stability="stable", confidence=0.85, live=True)
def tool_crash(call: Call, run: Run) -> Hit | None:
    """A tool raises a programming error, such as a KeyError, on arguments that fit its schema."""
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.CRASH:
        return None
    error = call.error
    worked_round = later_success(call, run, same_arguments=False) and not may_have_hurt(call.step, run)
    # In any language: the agent had other results to go on, and did not ask for this one twice.
    done_without = harmless(call, run) and not was_needed(call) and has_a_success(call.agent, run)
    return Hit(
        call.step,
        f"{call.name} raised {error.type if error and error.type else 'an error of its own'} on valid arguments",
        [*trouble.quotes(call), (first_step(call), written(call))],
        recovered=worked_round or overcome(call, run) or done_without,
        confidence=None if error and error.type else 0.6,
        subject=call.name,
        error=trouble.text,
        location=raised_at(error.stack) if error else None,
    )


@only(call_errors)
@detector("local.sandbox_failure", on=Call, stability="stable", confidence=0.8, live=True)
def sandbox_failure(call: Call, run: Run) -> Hit | None:
    """A call fails because the sandbox died or ran out of memory or disk."""
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.SANDBOX:
        return None
    return Hit(
        call.step,
        f"{call.name} failed because its sandbox died or ran out of room",
        trouble.quotes(call),
        recovered=overcome(call, run) or later_success(call, run, same_arguments=False),
        subject=call.name,
        error=trouble.text,
    )
