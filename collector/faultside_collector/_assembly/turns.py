"""Each agent's conversation: its model calls in order, and what changed in the history between them."""

from collections import Counter
from collections.abc import Hashable, Sequence

from faultside_collector._assembly.tree import CLOCK_SLACK_NS, Tree
from faultside_collector._runs import Agent, Run, Turn
from faultside_collector._steps import CompactionStep, MemoryStep, Message, ModelStep, ToolStep, VerifierStep

_HELPERS = (ToolStep, ModelStep, CompactionStep, VerifierStep, MemoryStep)


def link_turns(run: Run, tree: Tree) -> None:
    own: dict[Agent, list[Turn]] = {}
    for step in tree.steps:
        if isinstance(step, ModelStep):
            aside = isinstance(tree.within.get(step.id), _HELPERS)
            turn = Turn(step, run.agent_of[step.id], fresh=step.messages or (), aside=aside)
            run.turns.append(turn)
            if not aside:
                own.setdefault(turn.agent, []).append(turn)
    for agent, turns in own.items():
        agent.interleaved = any(map(_overlap, turns, turns[1:]))
        for position, turn in enumerate(turns):
            previous = agent.turns[-1] if agent.turns else None
            if previous and _interrupts(previous.step, turn.step, turns[position + 1 : position + 4]):
                turn.aside = True
                continue
            agent.turns.append(turn)
            if previous:
                previous.next, turn.previous = turn, previous
                _compare(previous.step, turn)


def _overlap(first: Turn, second: Turn) -> bool:
    """Workers that a graph fans out to have no agent spans of their own."""
    return second.step.start_ns + CLOCK_SLACK_NS < first.step.end_ns and bool(first.step.tools and second.step.tools)


def _system(step: ModelStep) -> str | None:
    first = step.messages[0] if step.messages else None
    return first.content.text if first and first.role == "system" else None


def _same_setup(before: ModelStep, after: ModelStep) -> bool:
    if before.tools and after.tools and before.tools.keys() == after.tools.keys():
        return True
    return _system(before) is not None and _system(before) == _system(after)


def _interrupts(previous: ModelStep, step: ModelStep, following: Sequence[Turn]) -> bool:
    """A call with another prompt and no tools, after which the conversation goes on: a summariser or a guard."""
    if step.continues or step.tools or (step.reply and step.reply.requests) or _same_setup(previous, step):
        return False
    if step.dropped or step.messages_cut or (step.messages is None and not previous.tools):
        return False
    if step.messages and step.messages[-1].role == "tool":
        return False
    return any(_same_setup(previous, turn.step) for turn in following)


def _key(message: Message) -> Hashable:
    said = message.content
    return message.role, said.fingerprint or said.text, message.call_id, tuple(r.id or r.name for r in message.requests)


def _beyond(messages: Sequence[Message], others: Sequence[Message]) -> list[Message]:
    # A resent message is usually the very same object, and only the rest need comparing.
    own, other = set(map(id, messages)), set(map(id, others))
    if len(own) == len(messages) and len(other) == len(others):
        messages, others = [m for m in messages if id(m) not in other], [m for m in others if id(m) not in own]
    left = Counter(map(_key, others))
    extra = []
    for message in messages:
        key = _key(message)
        left[key] -= 1
        if left[key] < 0:
            extra.append(message)
    return extra


def _compare(previous: ModelStep, turn: Turn) -> None:
    step = turn.step
    before, after = previous.messages, step.messages
    if step.continues or not before or not after:
        return
    if len(after) >= len(before) and list(after[: len(before)]) == list(before):
        turn.fresh = after[len(before) :]
        return
    turn.fresh = _beyond(after, before)
    if step.dropped or step.messages_cut or previous.continues or turn.agent.interleaved:
        return
    removed = _beyond(before, after)
    if _system(step) is not None:
        # A system prompt that is rebuilt for each call has changed, not gone.
        removed = [message for message in removed if message is not before[0] or message.role != "system"]
    # The same prompt on unrelated inputs is a batch of separate conversations, not one that lost its past.
    awaited = previous.reply is not None and bool(previous.reply.requests)
    shared = any(message.role != "system" for message in _beyond(after, turn.fresh))
    if shared or (awaited and _same_setup(previous, step)):
        turn.removed = removed
