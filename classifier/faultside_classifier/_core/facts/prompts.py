"""What a model call was shown, and how far the record of that can be trusted."""

from collections.abc import Iterable, Sequence
from itertools import chain

from faultside_classifier._core.facts.memo import once_per_run
from faultside_collector._runs import Run, Turn
from faultside_collector._steps import Message, ToolStep


def is_whole(turn: Turn) -> bool:
    """Every message that was sent with this call is on record, though some may be cut."""
    step = turn.step
    return step.messages is not None and not (step.dropped or step.messages_cut or turn.agent.interleaved)


def is_self_contained(turn: Turn) -> bool:
    """And the provider held none."""
    return is_whole(turn) and bool(turn.step.messages) and not turn.step.continues


def readable(messages: Iterable[Message]) -> list[str] | None:
    """Their texts, or None if something could be hiding in a part that was not recorded."""
    texts = []
    for message in messages:
        if message.opaque or message.content.cut or (message.content.text is None and not message.requests):
            return None
        texts.append(message.text)
    return texts


def is_given(value: str, run: Run) -> bool:
    """The owner or a tool had this very value, before any harness could put a pseudonym in its place."""
    inputs = (agent.step.input for agent in run.agents if agent.step)
    results = (content for step in run.of(ToolStep) for content in (step.input, step.output))
    return any(value in (content.text or "") for content in chain(inputs, results))


def instructions(turn: Turn) -> Sequence[Message]:
    """The system messages that the prompt opens with."""
    messages = turn.step.messages or ()
    return messages[: next((place for place, m in enumerate(messages) if m.role != "system"), len(messages))]


def same_tools(first: Turn, second: Turn) -> bool | None:
    before, after = first.step.tools, second.step.tools
    return None if before is None and after is None else (before or {}).keys() == (after or {}).keys()


def same_conversation(first: Turn, second: Turn) -> bool:
    """As against another stage of the agent's work, with a prompt of its own."""
    if second.step.continues or (first.step.tools and same_tools(first, second)):
        return True
    before = first.step.messages or ()
    return bool(before) and len(second.fresh) <= len(second.step.messages or ()) - len(before)


@once_per_run
def opening(run: Run) -> Turn | None:
    """The first model call that carries on the conversation with the owner, past any router or guard."""
    turns = [turn for turn in run.turns if not (turn.aside or turn.agent.delegated) and turn.step.messages]
    return next((turn for turn in turns if turn.step.tools), None) or max(turns, key=_exchanges, default=None)


def _exchanges(turn: Turn) -> int:
    return sum(message.role == "user" for message in turn.step.messages or ())
