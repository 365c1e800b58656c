"""Model calls that fail or are cut short. The provider reports all of these, but only some are its fault."""

from faultside_classifier._core.detector import Hit, Quote, detector, only
from faultside_classifier._core.facts.call_errors import call_errors, described
from faultside_classifier._core.facts.endings import died, ending
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.model_errors import cause_of, http_status, unpaired_in, was_cut
from faultside_classifier._core.facts.recovery import later_success
from faultside_classifier._core.facts.schemas import argument_fault
from faultside_collector._runs import Agent, Run, Turn
from faultside_collector._steps import Status

# A limit this low is a choice: the caller wants a label, not a sentence.
_LABEL_TOKENS = 16
_ENDINGS = {
    "content_filter": "The provider filtered or refused the reply.",
    "malformed_call": "The provider could not parse what the model wrote.",
    "error": "The provider ended the reply with an error.",
    "unfinished": "The stream ended before the provider had said that the reply was over.",
}


@once_per_run
def _last_answers(run: Run) -> dict[Agent | str, int]:
    """When each agent, and any agent of that name, last got an answer from its model."""
    last: dict[Agent | str, int] = {}
    for turn in run.turns:
        if turn.step.status is Status.OK and not turn.aside and turn.step.finish_reason not in _ENDINGS:
            last[turn.agent] = last[turn.agent.name] = turn.step.start_ns
    return last


def _hit(turn: Turn, run: Run, summary: str, *more: Quote) -> Hit:
    said = described(turn.step.error) or _ENDINGS.get(turn.step.finish_reason or "", "")
    return Hit(
        turn.step,
        summary,
        [*more, (turn.step, said)],
        recovered=_last_answers(run).get(turn.agent.name, -1) > turn.step.start_ns,
        # A helper's model failed, or another agent was tried instead.
        in_doubt=turn is not run.last_turn,
        subject=turn.step.model,
        host=next((remote.host for remote in turn.remotes), None),
        error=said,
    )


def _failed_turns(run: Run) -> list[Turn]:
    return [turn for turn in run.turns if turn.step.failed or turn.step.finish_reason in _ENDINGS]


@only(_failed_turns)
@detector("external.service_failure", on=Turn, stability="stable", confidence=0.9, live=True)
def provider_failure(turn: Turn, run: Run) -> Hit | None:
    """The model's provider answers 429 or 5xx, cannot be reached, or breaks off in the middle of a reply."""
    if cause_of(turn) != "outage":
        return None
    code = http_status(turn)
    return _hit(
        turn, run, f"The provider of {turn.step.model or 'the model'} {f'answered {code}' if code else 'failed'}"
    )


@only(_failed_turns)
@detector("external.content_filter", on=Turn, stability="stable", confidence=0.9, live=True)
def content_filter(turn: Turn, run: Run) -> Hit | None:
    """The provider's filter or policy refuses the request, or withholds the reply."""
    if cause_of(turn) != "filtered":
        return None
    return _hit(turn, run, f"The provider's filter stopped {turn.agent.name}'s model call")


@only(_failed_turns)
@detector("tool.malformed_arguments", on=Turn, stability="stable", confidence=0.85, live=True)
def unparsed_call(turn: Turn, run: Run) -> Hit | None:
    """The provider cannot parse the call that the model wrote, so the harness never gets it."""
    if cause_of(turn) != "malformed_call":
        return None
    return _hit(turn, run, f"{turn.agent.name} wrote a call that the provider could not parse")


@only(_failed_turns)
@detector("context.overflow", on=Turn, stability="stable", confidence=0.9, live=True)
def context_overflow(turn: Turn, run: Run) -> Hit | None:
    """The provider refuses a prompt as too long for the model, or for a whole minute's allowance of tokens."""
    if cause_of(turn) != "too_long":
        return None
    before = turn.previous.step if turn.previous else None
    grown = (
        [(before, f"The previous prompt had {before.usage.input_tokens} tokens.")] if before and before.usage else []
    )
    room = "the account's allowance of tokens" if http_status(turn) == 429 else "the model's context window"
    hit = _hit(turn, run, f"{turn.agent.name}'s prompt outgrew {room}", *grown)
    hit.error = None
    return hit


@only(_failed_turns)
@detector("context.broken_history", on=Turn, stability="stable", confidence=0.9, live=True)
def broken_history(turn: Turn, run: Run) -> Hit | None:
    """The provider refuses a history in which tool calls and results do not pair up."""
    if cause_of(turn) != "unpaired":
        return None
    unpaired = unpaired_in(turn.step)
    quotes: list[Quote] = [(turn.step, unpaired)] if unpaired else []
    cut_by = next((c.declared for c in run.compactions if c.turn is turn and c.declared and c.declared.unpaired), None)
    if cut_by:
        quotes.append((cut_by, f"{cut_by.name} left {cut_by.unpaired} call(s) or result(s) unpaired."))
    hit = _hit(turn, run, f"{turn.agent.name}'s history has a tool call or result without its other half", *quotes)
    hit.location = cut_by.location if cut_by else None
    # The model never heard of a failure whose result was left out, and so could not get past it.
    hit.explains = [*hit.explains, *(c.step for c in (turn.previous.calls if turn.previous else ()) if not c.delivered)]
    return hit


@only(_failed_turns)
@detector("lifecycle.misconfiguration", on=Turn, stability="stable", confidence=0.85, live=True)
def misconfiguration(turn: Turn, run: Run) -> Hit | None:
    """The provider refuses the credentials, an account with no credit, the model name or the request's shape."""
    cause = cause_of(turn)
    if cause not in ("refused", "account"):
        return None
    by_status = {401: "credentials", 403: "credentials", 404: "model name"}
    what = "account" if cause == "account" else by_status.get(http_status(turn) or 0, "request")
    return _hit(turn, run, f"The provider refused {turn.agent.name}'s {what}")


@detector("context.output_cut", on=Turn, stability="stable", confidence=0.85, live=True)
def output_cut(turn: Turn, run: Run) -> Hit | None:
    """The output limit ends a reply in the middle of an answer or of a call's arguments."""
    step = turn.step
    if not was_cut(step) or (
        step.max_tokens and step.max_tokens <= _LABEL_TOKENS and not step.tools and not turn.calls
    ):
        return None
    last = turn.calls[-1] if turn.calls else None
    broken = last if last and (last in call_errors(run) or not last.executions or argument_fault(last)) else None
    if last and not broken and step.finish_reason != "length":
        return None
    if broken:
        recovered = later_success(broken, run, same_arguments=False)
    else:
        recovered = turn.next is not None or (last is not None and not died(run))
    tail = (broken.arguments.text if broken else step.reply and step.reply.text) or ""
    limit = f" of {step.max_tokens} tokens" if step.max_tokens else ""
    return Hit(
        step,
        f"The output limit{limit} cut off {turn.agent.name}'s {f'call to {broken.name}' if broken else 'reply'}",
        [(step, f"…{tail[-160:]}" if tail else "The reply ended at the token limit.")],
        recovered=recovered,
        in_doubt=last is None and turn is not run.last_turn,
        subject=step.model,
    )


@detector("lifecycle.dropped_turn", on=Agent, stability="stable", confidence=0.9)
def unresumed_pause(agent: Agent, run: Run) -> Hit | None:
    """The provider pauses a turn, to be asked to go on, and the loop takes that for the end."""
    last = agent.turns[-1] if agent.turns else None
    if last is None or last.step.finish_reason != "paused" or last.calls:
        return None
    end = ending(run)
    if run.partial or run.root is None or end.paused or end.failure or agent.stopped:
        return None
    return Hit(
        last.step,
        f"The provider paused {agent.name}'s turn, and the loop never resumed it",
        [(last.step, (last.step.reply and last.step.reply.text[-160:]) or "The reply ended in a pause.")],
        in_doubt=last is not run.last_turn,
        subject=last.step.model,
        repair="When a reply stops with pause_turn or compaction, send it back unchanged and ask again.",
    )
