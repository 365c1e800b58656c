"""Calls that never got as far as doing their work: a wrong name, wrong arguments, or a bug in the tool."""

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import (
    REFUSING_ERRORS,
    Kind,
    call_errors,
    first_step,
    offered,
    raised_at,
    written,
)
from faultside_classifier._core.facts.effects import may_write
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.model_errors import was_cut
from faultside_classifier._core.facts.recovery import (
    following,
    later_success,
    retried,
    stood_in_for,
    succeeded,
)
from faultside_classifier._core.facts.schemas import argument_fault
from faultside_classifier._core.prose.recovery import overcome, settle
from faultside_collector._runs import Call, Run


def _slip(hit: Hit, call: Call, run: Run) -> Hit:
    """The model's own mistake fails the run unless it put it right, or something else worked and the run ended well."""
    hit.recovered |= retried(call, run)
    hit.in_doubt = any(succeeded(later, run) for later in following(call))
    return hit if hit.in_doubt else settle(hit, call, run)


@only(call_errors)
@detector("tool.tool_hallucination", on=Call, stability="stable", confidence=0.9, live=True)
def unknown_tool(call: Call, run: Run) -> Hit | None:
    """A call to a tool that is not among those offered, or that the executor refuses as unknown."""
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.UNKNOWN_TOOL:
        return None
    if run.root is None and call.executions and call.agent.step is None and offered(call) is None:
        return None  # the list of tools may yet come, with the agent's span
    hit = Hit(
        first_step(call),
        f"{call.agent.name} called {call.name}, a tool that it was not offered",
        [(first_step(call), written(call)), *trouble.quotes(call)],
        recovered=stood_in_for(call, run),
        # The list of tools was there, and was lost on the way: it may have had this one.
        side="unknown" if call.turn and call.turn.step.dropped and offered(call) is None else None,
        subject=call.name,
    )
    return _slip(hit, call, run)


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
        recovered=retried(call, run) or stood_in_for(call, run, exactly=True),
        in_doubt=stood_in_for(call, run),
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
    hit = Hit(
        first_step(call),
        f"{call.agent.name} called {call.name} with arguments that it does not accept",
        [(first_step(call), written(call)), (call.step, fault)],
        recovered=corrected,
        subject=call.name,
        error=fault,
    )
    return _slip(hit, call, run)


@only(call_errors)
@detector("tool.crash", on=Call, stability="stable", confidence=0.85, live=True)
def tool_crash(call: Call, run: Run) -> Hit | None:
    """A tool raises a programming error, such as a KeyError, on arguments that fit its schema.

    It stands unless the same job is done later. What the answer sounds like does not clear it.
    """
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.CRASH:
        return None
    error = call.error
    # Code made the call, caught the error and went on, so no model was waiting for it.
    unawaited = call.request is None and call.turn is None and call.delivered is None and not may_write(call)
    # A status message alone: no stack, no answered request, and no report to the model shows whose code raised it.
    hearsay = error is not None and not (error.stack or call.remotes or call.delivered or call.step.native)
    return Hit(
        call.step,
        f"{call.name} raised {error.type if error and error.type else 'an error of its own'} on valid arguments",
        [*trouble.quotes(call), (first_step(call), written(call))],
        recovered=retried(call, run) or stood_in_for(call, run, exactly=True),
        in_doubt=unawaited or stood_in_for(call, run),
        side="unknown" if hearsay and error and error.type in REFUSING_ERRORS else None,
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
        recovered=later_success(call, run, same_arguments=False),
        in_doubt=overcome(call, run),
        subject=call.name,
        error=trouble.text,
    )
