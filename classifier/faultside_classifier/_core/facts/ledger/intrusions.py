"""Messages that turn up in a history in mid-run, and that nothing in the run accounts for."""

from collections.abc import Iterator
from itertools import pairwise

from faultside_classifier._core.facts.forms import fingerprint
from faultside_classifier._core.facts.ledger.comparing import is_within
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.ledger.history import breach, outline
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.prompts import is_whole, same_conversation
from faultside_collector._runs import Run, Turn
from faultside_collector._steps import MemoryStep, RetrievalStep

_MAX_CALLS = 200


def account(run: Run) -> Iterator[Entry]:
    for turn in run.turns:
        if turn.previous and len(turn.fresh) > 1 and is_whole(turn) and is_whole(turn.previous):
            yield from _call_from_nowhere(turn.previous, turn, run)
            yield from _exchange_from_nowhere(turn, run) if same_conversation(turn.previous, turn) else ()


@once_per_run
def _made_here(run: Run) -> set[str | None]:
    calls = [(call.name, call.arguments, call.request.id if call.request else None) for call in run.calls]
    calls += [(r.name, r.arguments, r.id) for t in run.turns if t.aside and t.step.reply for r in t.step.reply.requests]
    return {key for name, arguments, call_id in calls for key in (call_id, fingerprint(name, arguments))}


def _call_from_nowhere(previous: Turn, turn: Turn, run: Run) -> Iterator[Entry]:
    """A call and its result turn up in mid-run, though no model here asked for it and nothing here ran it."""
    reply = previous.step.reply
    if (
        reply is None
        or run.partial
        or len(turn.fresh) <= len(reply.requests) + 1
        or not same_conversation(previous, turn)
    ):
        return
    given = [*turn.removed, *(turn.agent.step.history if turn.agent.step else ())]
    known = {key for m in given for r in m.requests for key in (r.id, fingerprint(r.name, r.arguments))}
    offered = turn.step.tools or (turn.agent.step.tools if turn.agent.step else None)
    for message in turn.fresh:
        for request in message.requests:
            keys = request.id, fingerprint(request.name, request.arguments)
            ours = not (known.isdisjoint(keys) and _made_here(run).isdisjoint(keys))
            # A harness may stage a call to brief the model, but not one that the model was offered as its own.
            if request.id and not ours and (request.name in offered if offered else _was_called(request.name, run)):
                summary = f"{turn.agent.name}'s history gained a call to {request.name} that this run never made"
                yield breach(turn, "foreign", "call", summary, NOTHING, outline(turn.fresh))
                return


def _exchange_from_nowhere(turn: Turn, run: Run) -> Iterator[Entry]:
    """A question and its answer turn up in mid-run, and nothing here wrote or fetched that answer."""
    fresh = turn.fresh
    if len(fresh) < 4 or turn.removed or turn.step.continues or turn.step.message_index is not None or run.partial:
        return
    for question, answer in pairwise(fresh):
        spoken = (question.role, answer.role) == ("user", "assistant") and not answer.requests and len(answer.text) > 80
        if spoken and (known := _said_here(run)) is not None and not is_within(answer.text[:300], *known, enough=0.9):
            summary = f"{turn.agent.name}'s history gained an exchange that this run never had"
            yield breach(turn, "foreign", "exchange", summary, NOTHING, outline([question, answer]))
            return


@once_per_run
def _said_here(run: Run) -> list[str] | None:
    """None if something that was not recorded could have been the source."""
    if any(turn.step.reply is None and not turn.step.failed for turn in run.turns):
        return None
    if any(step.output.whole is None for kind in (MemoryStep, RetrievalStep) for step in run.of(kind)):
        return None
    given = [message.text for agent in run.agents if agent.step for message in agent.step.history]
    replies = [turn.step.reply.text for turn in run.turns if turn.step.reply]
    return [*given, *replies, *(content.text for s in run.steps for content in (s.input, s.output) if content.text)]


def _was_called(name: str, run: Run) -> bool:
    return any(call.name == name for call in run.calls[:_MAX_CALLS])
