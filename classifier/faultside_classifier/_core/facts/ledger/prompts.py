"""Did the owner's request reach the model, and did its instructions stay with it?"""

from collections.abc import Iterator

from faultside_classifier._core.facts.forms import decoded, is_prose, is_stand_in
from faultside_classifier._core.facts.ledger.comparing import REWRITTEN, compare, is_within
from faultside_classifier._core.facts.ledger.edits import weigh_edit
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.prompts import instructions, is_self_contained, readable, same_tools
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.facts.values import swapped_reference
from faultside_collector._runs import Agent, Run, Turn
from faultside_collector._steps import Content, Message, ToolStep
from faultside_collector._values import leaves

_MAX_READERS = 8


def account(run: Run) -> Iterator[Entry]:
    receivers = {handoff.receiver for handoff in run.handoffs}
    for agent in run.agents:
        if (
            agent.step
            and agent.turns
            and agent not in receivers
            and not agent.delegated
            and (asked := requests_of(agent))
        ):
            entry = _request(agent, asked, run)
            if entry.how == "masked":
                weigh_edit(entry, agent.calls, run)
            yield entry
        for turn in agent.turns[1:]:
            if turn.previous and is_self_contained(turn) and is_self_contained(turn.previous):
                yield from _instructions(turn.previous, turn)


def requests_of(agent: Agent) -> list[Content]:
    """What the agent was asked. Of a function's arguments, any that is prose may be the request."""
    step = agent.step
    if step is None:
        return []
    if step.history:
        return [step.history[-1].content] if step.history[-1].role == "user" and step.history[-1].content.whole else []
    if not step.input.whole:
        return []
    value = decoded(step.input.whole)
    if isinstance(value, str):
        return [step.input] if is_prose(value) else []
    return [Content(leaf) for leaf in leaves(value) if isinstance(leaf, str) and is_prose(leaf)][:_MAX_READERS]


def _request(agent: Agent, asked: list[Content], run: Run) -> Entry:
    first, sent = agent.turns[0], max(asked, key=lambda content: len(content.text or ""))
    messages = first.step.messages or ()
    last = next((message for message in reversed(messages) if message.role == "user"), None)
    entry = Entry("request", "intact", "", first.step, agent.name, sent, last.content if last else NOTHING)
    texts = [content.text or "" for content in asked]
    if last and any(text.strip() in last.text for text in texts):
        return entry
    entry.fate, entry.how = compare(sent, entry.arrived)
    if entry.how == "cut" and len(asked) == 1:
        entry.summary = f"{agent.name}'s model was shown only a part of the request, with nothing to mark the cut"
        return entry
    swap = swapped_reference(sent.text or "", last.text) if last and len(asked) == 1 else None
    restored = (content.text or "" for content in (run.answer, *(step.input for step in run.of(ToolStep))))
    if (
        swap
        and not any(swap[0] in text for text in restored)
        and not any(
            swap[0] in message.text for turn in run.turns[:_MAX_READERS] for message in _put_to(turn, turn is first)
        )
    ):
        entry.fate, entry.how, entry.explains = "replaced", "another", [turn.step for turn in agent.turns]
        entry.summary = f"The request was about {swap[0]}, and {agent.name}'s model was asked about {swap[1]}"
        return entry
    # A router, a rewriter or a tool may have had it first, and an older copy in the history does not stand for it.
    turns = [turn for turn in run.turns[:_MAX_READERS] if turn.step.end_ns >= (agent.step or first.step).start_ns]
    turns = [turn for turn in turns if not (turn.agent.delegated and turn.step.start_ns > first.step.start_ns)]
    shown = [readable(_put_to(turn, turn is first)) if is_self_contained(turn) else None for turn in turns]
    places = [text for each in shown for text in each or ()]
    places += [step.input.text or "" for step in run.of(ToolStep)[:_MAX_READERS] if step.start_ns < first.step.start_ns]
    hollow = last is None or is_empty(last.text) or is_stand_in(last.text)
    stale = last is not None and last is not messages[-1] and messages[-1].role == "assistant"
    stale |= last is not None and len(asked) == 1 and sum(message == last for message in messages) > 1
    if any(is_within(text, *places, enough=0.9 if hollow or stale else 0.6) for text in texts):
        if entry.is_breach or (entry.fate, entry.how) == REWRITTEN:
            entry.fate, entry.how = "edited", "rendered"
        return entry
    if None in shown or run.partial or (not last and messages and messages[-1].role == "tool"):
        entry.fate, entry.how = "unseen", ""
        return entry
    # A plain function may build its prompt from other things than its arguments. A framework's input is the prompt.
    is_the_prompt = agent.step is not None and (bool(agent.step.history) or not agent.step.native)
    if hollow or stale or (is_the_prompt and (entry.fate, entry.how) == REWRITTEN and _is_single(agent)):
        entry.fate, entry.how = ("lost", "dropped") if hollow or stale else ("replaced", "another")
        entry.summary = f"The request never reached {agent.name}'s model"
        entry.explains = [turn.step for turn in agent.turns]
    elif entry.is_breach:
        entry.fate, entry.how = REWRITTEN
    return entry


def _is_single(agent: Agent) -> bool:
    """The input is one message, and not a graph's state or a template's variables."""
    step = agent.step
    return step is not None and (bool(step.history) or isinstance(decoded(step.input.text or ""), str))


def _put_to(turn: Turn, is_first: bool) -> list[Message]:
    """What the harness added since the last reply. What the model itself went on to write is no copy of the request."""
    messages = turn.step.messages or ()
    if turn.previous and not is_first:
        return [message for message in turn.fresh if message.role in ("system", "user")]
    replied = max((at for at, m in enumerate(messages) if m.role == "assistant" and not m.requests), default=-1)
    # A reply that the harness begins for the model comes after the request.
    if replied == len(messages) - 1:
        return list(messages)
    return [*instructions(turn), *messages[replied + 1 :]]


def _instructions(previous: Turn, turn: Turn) -> Iterator[Entry]:
    before, after = instructions(previous), instructions(turn)
    if not before:
        return
    entry = Entry("instructions", "intact", "", turn.step, turn.agent.name, before[0].content)
    entry.arrived = after[0].content if after else NOTHING
    if after and after[0].content == before[0].content:
        if len(after) > len(before) and all(message.content == before[0].content for message in after):
            entry.fate, entry.summary = "duplicated", f"{turn.agent.name}'s instructions were added to its prompt again"
            yield entry
        elif previous.previous is None:
            yield entry
        return
    messages = turn.step.messages or ()
    carries_on = len(turn.fresh) < len(messages) - len(after) or any(
        call.delivered or messages[-1].role == "tool" for call in previous.calls
    )
    # A title or a summary is asked for with the history, a new last message and no tools.
    side_call = same_tools(previous, turn) is False or (
        not turn.step.tools and messages[-1].role == "user" and bool(turn.fresh)
    )
    retry = previous.step.failed and not turn.fresh
    if not carries_on or (side_call and not retry):
        return
    entry.fate, entry.how = compare(entry.sent, entry.arrived)
    if entry.fate == "duplicated":
        entry.summary = f"{turn.agent.name}'s instructions were added to its prompt again"
        yield entry
        return
    if not after and entry.sent.text is None and (entry.sent.size or 0) > 0:
        entry.fate = (
            "lost" if len(messages) - len(turn.fresh) == len(previous.step.messages or ()) - len(before) else "unseen"
        )
    if (
        entry.is_breach
        and entry.sent.text
        and is_within(entry.sent.text, *(m.text for m in turn.fresh if m.role != "tool"), enough=0.8)
    ):
        entry.fate, entry.how = "edited", "rendered"
    elif entry.how in ("cut", "records") and entry.is_breach and not _ends_in_mid_word(entry):
        entry.fate, entry.how = "edited", "reduced"  # a prompt that is rebuilt for each call may lose a section
    if entry.is_breach:
        entry.summary = f"{turn.agent.name}'s instructions were in one model call and not in the next"
        entry.evidence = [
            (previous.step, entry.sent.text or ""),
            (turn.step, entry.arrived.text or "(no instructions)"),
        ]
        entry.explains = [turn.step]
    yield entry


def _ends_in_mid_word(entry: Entry) -> bool:
    end = len(entry.arrived.text or "")
    return (entry.sent.text or "")[max(0, end - 1) : end + 1].isalnum()
