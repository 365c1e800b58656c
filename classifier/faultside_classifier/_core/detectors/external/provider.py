"""Model calls that fail or are cut short. The provider reports all of these, but only some are its fault."""

import re

from faultside_classifier._core.detector import Hit, Quote, detector, only
from faultside_classifier._core.facts.call_errors import (
    call_errors,
    described,
    is_outage,
    is_unreachable,
    remote_outage,
)
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.model_errors import was_cut
from faultside_classifier._core.facts.recovery import later_success
from faultside_classifier._core.facts.schemas import argument_fault
from faultside_classifier._core.prose.recovery import may_have_hurt
from faultside_collector._runs import Agent, Run, Turn
from faultside_collector._steps import ModelStep, Status

_TOO_LONG = re.compile(
    r"context.?(?:length|window|size|limit)|(?:prompt|input|request)s? (?:is |are )?too (?:long|large)"
    r"|too many (?:input )?tokens|input token count|maximum (?:prompt|model) length|exceeds? the (?:token|maximum) ",
    re.IGNORECASE,
)
_UNPAIRED = re.compile(r"tool_call_id|tool_use_id|`?tool_(?:use|result)`? (?:ids|block)|role 'tool'|No tool output")
_POLICY = re.compile(r"content.?(?:filter|policy|management)|safety|moderation|flagged", re.IGNORECASE)
_NO_ANSWER = re.compile(r"ServerError|ReadError|Connection error|timed out|overloaded|server had an error")
_REFUSED_TYPES = ("Authentication", "PermissionDenied", "NotFound", "BadRequest", "InvalidRequest", "Unprocessable")
# A limit this low is a choice: the caller wants a label, not a sentence.
_LABEL_TOKENS = 16


def _code(turn: Turn) -> int | None:
    error = turn.step.error
    return (error.code if error else None) or next((r.code for r in reversed(turn.remotes) if r.failed), None)


def _is_outage(turn: Turn) -> bool:
    code = _code(turn)
    if code is not None:
        return is_outage(code)
    if turn.step.status is Status.TIMEOUT or any(map(remote_outage, turn.remotes)):
        return True
    said = described(turn.step.error)
    return is_unreachable(said) or bool(_NO_ANSWER.search(said, 0, 200))


def _too_long(turn: Turn) -> bool:
    return not _is_outage(turn) and (_code(turn) == 413 or bool(_TOO_LONG.search(described(turn.step.error), 0, 600)))


def _unpaired(step: ModelStep) -> str | None:
    """The first call or result in the history that lacks its other half."""
    if not step.messages or step.continues or step.dropped or step.messages_cut:
        return None
    asked = {request.id: request.name for message in step.messages for request in message.requests if request.id}
    answered = {message.call_id for message in step.messages if message.role == "tool"}
    if orphan := next((m.call_id for m in step.messages if m.call_id and m.call_id not in asked), None):
        return f"The result of {orphan} is in the history without its call."
    if None not in answered and (lone := next((name for name in asked if name not in answered), None)):
        return f"The call {lone} to {asked[lone]} is in the history without its result."
    return None


def _broken_history(turn: Turn) -> bool:
    if _is_outage(turn) or _too_long(turn) or _code(turn) not in (None, 400, 422):
        return False
    return _unpaired(turn.step) is not None or bool(_UNPAIRED.search(described(turn.step.error), 0, 600))


@once_per_run
def _last_answers(run: Run) -> dict[Agent | str, int]:
    """When each agent, and any agent of that name, last got an answer from its model."""
    last: dict[Agent | str, int] = {}
    for turn in run.turns:
        if turn.step.status is Status.OK and not turn.aside:
            last[turn.agent] = last[turn.agent.name] = turn.step.start_ns
    return last


def _got_past(turn: Turn, run: Run) -> bool:
    if _last_answers(run).get(turn.agent.name, -1) > turn.step.start_ns:
        return True
    # A helper's model failed, or another agent was tried instead, and the run still ended well.
    return turn is not run.last_turn and not may_have_hurt(turn.step, run)


def _hit(turn: Turn, run: Run, summary: str, *more: Quote) -> Hit:
    said = described(turn.step.error)
    return Hit(
        turn.step,
        summary,
        [*more, (turn.step, said)],
        recovered=_got_past(turn, run),
        subject=turn.step.model,
        host=next((remote.host for remote in turn.remotes), None),
        error=said,
    )


def _failed_turns(run: Run) -> list[Turn]:
    return [turn for turn in run.turns if turn.step.status is not Status.OK]


@only(_failed_turns)
@detector("external.service_failure", on=Turn, stability="stable", confidence=0.9, live=True)
def provider_failure(turn: Turn, run: Run) -> Hit | None:
    """The model's provider answers 429 or 5xx, or cannot be reached."""
    if not turn.step.failed or not _is_outage(turn):
        return None
    code = _code(turn)
    return _hit(
        turn, run, f"The provider of {turn.step.model or 'the model'} {f'answered {code}' if code else 'failed'}"
    )


@only(_failed_turns)
@detector("context.overflow", on=Turn, stability="stable", confidence=0.9, live=True)
def context_overflow(turn: Turn, run: Run) -> Hit | None:
    """The provider refuses a prompt as too long for the model."""
    if not turn.step.failed or not _too_long(turn):
        return None
    before = turn.previous.step if turn.previous else None
    grown = (
        [(before, f"The previous prompt had {before.usage.input_tokens} tokens.")] if before and before.usage else []
    )
    hit = _hit(turn, run, f"{turn.agent.name}'s prompt outgrew the model's context window", *grown)
    hit.error = None
    return hit


@only(_failed_turns)
@detector("context.broken_history", on=Turn, stability="stable", confidence=0.9, live=True)
def broken_history(turn: Turn, run: Run) -> Hit | None:
    """The provider refuses a history in which tool calls and results do not pair up."""
    if not turn.step.failed or not _broken_history(turn):
        return None
    unpaired = _unpaired(turn.step)
    quotes: list[Quote] = [(turn.step, unpaired)] if unpaired else []
    cut_by = next((c.declared for c in run.compactions if c.turn is turn and c.declared and c.declared.unpaired), None)
    if cut_by:
        quotes.append((cut_by, f"{cut_by.name} left {cut_by.unpaired} call(s) or result(s) unpaired."))
    hit = _hit(turn, run, f"{turn.agent.name}'s history has a tool call or result without its other half", *quotes)
    hit.location = cut_by.location if cut_by else None
    return hit


@only(_failed_turns)
@detector("lifecycle.misconfiguration", on=Turn, stability="stable", confidence=0.85, live=True)
def misconfiguration(turn: Turn, run: Run) -> Hit | None:
    """The provider refuses the credentials, the model name or the request's shape. Content filters aside."""
    error = turn.step.error
    if not turn.step.failed or error is None or _is_outage(turn) or _too_long(turn) or _broken_history(turn):
        return None
    code = _code(turn)
    refused = code in (400, 401, 402, 403, 404, 422) or (code is None and any(t in error.type for t in _REFUSED_TYPES))
    # Some providers answer 400 when the model's own tool call does not parse.
    if (
        not refused
        or _POLICY.search(described(error))
        or re.search(r"tool_use_failed|failed_generation", error.message)
    ):
        return None
    what = {401: "credentials", 402: "account", 403: "credentials", 404: "model name"}.get(code or 0, "request")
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
        recovered = turn.next is not None or (turn is not run.last_turn and not may_have_hurt(step, run))
    if last and not broken:
        recovered = not died(run) or turn.next is not None
    tail = (broken.arguments.text if broken else step.reply and step.reply.text) or ""
    limit = f" of {step.max_tokens} tokens" if step.max_tokens else ""
    return Hit(
        step,
        f"The output limit{limit} cut off {turn.agent.name}'s {f'call to {broken.name}' if broken else 'reply'}",
        [(step, f"…{tail[-160:]}" if tail else "The reply ended at the token limit.")],
        recovered=recovered,
        subject=step.model,
    )
