"""From one model call to the next: is all that the model had still there, once and in its place?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from faultside_classifier._core.facts.call_errors import described, is_outage, is_unreachable
from faultside_classifier._core.facts.exchanges import carries_history
from faultside_classifier._core.facts.forms import decoded
from faultside_classifier._core.facts.ledger.comparing import compare, is_within
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry, Fate
from faultside_classifier._core.facts.prompts import is_self_contained, is_whole, same_tools
from faultside_classifier._core.facts.results import is_empty
from faultside_collector._runs import Run, Turn
from faultside_collector._steps import Content, Message
from faultside_collector._values import identity

_MAX_SHOWN = 200
_SPEAKERS = ("user", "assistant")


def account(run: Run) -> Iterator[Entry]:
    for turn in run.turns:
        previous = turn.previous
        if turn.aside or not is_whole(turn):
            continue
        if previous is None:
            yield from _said_twice(turn)
        elif is_whole(previous):
            found = [entry for check in (_shortened, _repeated, _misquoted) for entry in check(previous, turn)]
            if not turn.removed and not turn.step.continues and not found:
                found += _rearranged(previous, turn)
            yield from found or [Entry("history", "intact", "", turn.step, turn.agent.name)]


def outline(messages: Sequence[Message]) -> Content:
    lines = (
        f"{m.role}: {m.text}" + "".join(f" {r.name}({r.arguments.text or ''})" for r in m.requests) for m in messages
    )
    return Content("\n".join(lines))


def breach(turn: Turn, fate: Fate, how: str, summary: str, sent: Content, arrived: Content) -> Entry:
    return Entry("history", fate, how, turn.step, turn.agent.name, sent, arrived, summary, explains=[turn.step])


def _shortened(previous: Turn, turn: Turn) -> Iterator[Entry]:
    gone = [message for message in turn.removed if message.role != "system"]
    if not gone:
        return
    name, after = turn.agent.name, turn.step.messages or ()
    answered = {id(call.delivered) for call in previous.calls}
    others = [m for m in turn.fresh if id(m) not in answered and m.role != "system"]
    in_place = {m.call_id: m for m in others if m.role == "tool" and m.call_id}
    hows = set()
    for old in gone:
        if old.role == "tool" and (new := in_place.get(old.call_id or "")):
            fate, how = compare(old.content, new.content)
            if _is_anothers(new, gone, previous):
                fate, how = "misrouted", "another"
            elif new.is_error and not old.is_error and is_small(len(old.text)):
                fate, how = "replaced", "error"
            if how in ("emptied", "stand-in", "garbled", "another", "error"):
                summary = f"A result in {name}'s history was {'emptied' if fate == 'lost' else 'replaced'}"
                yield breach(turn, fate, how, summary, old.content, new.content)
                return
            hows.add("cut" if how == "cut" else "offloaded")
    if _fell_back_with_nothing(previous, turn):
        summary = f"After a model call failed, {name}'s next had none of the history"
        yield breach(turn, "lost", "dropped", summary, outline(gone[:_MAX_SHOWN]), outline(after))
    elif not turn.step.failed and (half := _other_half_gone(gone, after)):
        summary = f"{name}'s history kept one half of a tool call and lost the other"
        yield breach(turn, "lost", "unpaired", summary, outline([half]), NOTHING)
    elif (hole := _hole(previous.step.messages or (), gone)) and not any(m.role == "user" for m in others):
        yield breach(
            turn,
            "lost",
            "dropped",
            f"A message from the owner went missing from {name}'s history",
            outline([hole]),
            NOTHING,
        )
    else:
        summarised = any(m.role != "tool" and not m.requests for m in turn.fresh if m.role != "assistant")
        how = "summarised" if summarised else min(hows, default="windowed")
        yield Entry("history", "edited", how, turn.step, name, outline(gone[:_MAX_SHOWN]), outline(others[:_MAX_SHOWN]))


def _fell_back_with_nothing(previous: Turn, turn: Turn) -> bool:
    """A retry may be shorter for want of room, but an outage is no reason to leave the conversation out."""
    error = previous.step.error
    if error is None or not (is_outage(error.code) or is_unreachable(described(error))):
        return False
    # An agent that starts its task again drops only its own work.
    return any(m.role == "user" for m in turn.removed) and not (turn.fresh or turn.step.failed or carries_history(turn))


def is_small(size: int) -> bool:
    """No harness saves room by putting an error in the place of such a result."""
    return 0 < size < 1000


def _misquoted(previous: Turn, turn: Turn) -> Iterator[Entry]:
    """The history says that the model called with other arguments than it did, or that another wrote its words."""
    reply, name = previous.step.reply, turn.agent.name
    made = {request.id: request for request in reply.requests if request.id} if reply else {}
    echoes = (
        (r for message in turn.fresh for r in message.requests) if reply and len(made) == len(reply.requests) else ()
    )
    for echo in echoes:
        own = made.get(echo.id or "")
        if own is None or echo.arguments.text == own.arguments.text or echo.arguments.whole is None:
            continue
        swapped = identity(echo.arguments) in {identity(other.arguments) for other in made.values()}
        # Arguments that do not parse are blanked on purpose, since providers refuse them.
        blanked = is_empty(echo.arguments.text) and isinstance(decoded(own.arguments.whole or ""), dict)
        if (swapped or blanked) and compare(own.arguments, echo.arguments)[0] not in ("intact", "unseen"):
            summary = f"{name}'s history shows its call to {own.name} with {'other' if swapped else 'no'} arguments"
            yield breach(turn, "misrouted" if swapped else "lost", "arguments", summary, own.arguments, echo.arguments)
            return
    authors = {m.text: m.role for m in turn.removed if m.role in _SPEAKERS and len(m.text) > 20}
    for message in turn.fresh if authors and same_tools(previous, turn) else ():
        if message.role in _SPEAKERS and authors.get(message.text, message.role) != message.role:
            summary = f"A message in {name}'s history changed its author"
            was = replace(message, role=authors[message.text])
            yield breach(turn, "misrouted", "author", summary, outline([was]), outline([message]))
            return


def _is_anothers(new: Message, gone: Sequence[Message], previous: Turn) -> bool:
    """Placeholders are alike too, so it must be a result that the model had been shown in full."""
    latest = (call.execution.output for call in previous.calls if call.execution and call.result == new.content)
    if len(new.text) >= 16 and identity(new.content) in map(identity, latest):
        return True
    if (
        len(new.text) < 16
        or sum(m.role == "tool" and m.content == new.content for m in previous.step.messages or ()) != 1
    ):
        return False
    return any(old.role == "tool" and old.call_id != new.call_id and old.content == new.content for old in gone)


def _other_half_gone(gone: Sequence[Message], after: Sequence[Message]) -> Message | None:
    asked = {request.id for message in after for request in message.requests}
    answered = {message.call_id for message in after if message.role == "tool"}
    for message in gone:
        if message.role == "tool" and message.call_id in asked - answered - {None}:
            return message
        if any(request.id in answered - asked - {None} for request in message.requests):
            return message
    return None


def _hole(before: Sequence[Message], gone: Sequence[Message]) -> Message | None:
    """A message of the owner's, gone from between two replies that were kept. No window leaves that."""
    missing = set(map(id, gone))
    for earlier, message, later in zip(before, before[1:], before[2:], strict=False):
        alone = id(message) in missing and not missing & {id(earlier), id(later)}
        if (
            alone
            and (earlier.role, message.role, later.role) == ("assistant", "user", "assistant")
            and not earlier.requests
        ):
            return message
    return None


def _repeated(previous: Turn, turn: Turn) -> Iterator[Entry]:
    """More copies of a call or a result are new to this prompt than the last reply accounts for."""
    fresh, reply = turn.fresh, previous.step.reply
    if fresh and not turn.step.continues and (again := _shown_again(previous, turn)):
        summary = f"{turn.agent.name}'s history gained a second copy of a message"
        yield breach(turn, "duplicated", "history", summary, outline([again]), outline(fresh[:_MAX_SHOWN]))
        return
    if len(fresh) < 2 + (not turn.step.continues):
        return
    for message in fresh if reply is None or len(reply.requests) < 2 else ():
        if (
            len({(r.id, r.name, identity(r.arguments)) for r in message.requests}) < len(message.requests)
            and message.requests[0].id
        ):
            summary = f"One call by {turn.agent.name} stands in its history twice, under one id"
            yield breach(turn, "duplicated", "call", summary, NOTHING, outline(fresh))
            return
    made = Counter(request.id for request in reply.requests) if reply and reply.requests else None
    results = Counter((m.call_id, identity(m.content)) for m in fresh if m.role == "tool" and m.call_id)
    name = turn.agent.name
    for (call_id, _), count in results.items():
        if count > max(1, made[call_id] if made else 1):
            copy = next(m for m in fresh if m.call_id == call_id)
            yield breach(
                turn, "duplicated", "result", f"{name} was shown one result {count} times", copy.content, outline(fresh)
            )
            return
    before = previous.step.messages or ()
    if not (turn.step.continues or turn.removed) and len(fresh) > len(before) > 1:
        spoken = [m for m in before if m.role != "system"]
        if len(spoken) > 1 and any(list(fresh[at : at + len(spoken)]) == spoken for at in range(min(4, len(fresh)))):
            yield breach(
                turn,
                "duplicated",
                "history",
                f"{name}'s whole history was added to its prompt again",
                outline(before[-4:]),
                outline(fresh[:_MAX_SHOWN]),
            )


def _shown_again(previous: Turn, turn: Turn) -> Message | None:
    """A result that no new call asked for, or the prompt's last message after a call that failed."""
    before, reply = previous.step.messages or (), previous.step.reply
    if previous.step.failed and before and before[-1].text and before[-1] in turn.fresh:
        return before[-1]
    asked = {request.id for request in reply.requests} if reply else None
    unasked = (m for m in turn.fresh if asked is not None and m.role == "tool" and m.call_id and m.call_id not in asked)
    return next((message for message in islice(unasked, 8) if message in before and not turn.removed), None)


def _said_twice(turn: Turn) -> Iterator[Entry]:
    """The agent was given the request once, and its prompt ends with it twice."""
    messages, step = turn.step.messages or (), turn.agent.step
    if len(messages) < 2 or step is None or not is_self_contained(turn):
        return
    first, second = messages[-2:]
    if first.role == second.role == "user" and first.content == second.content and identity(first.content):
        # In a conversation, a user may repeat a message that got no answer. Its earlier turns tell.
        once = (
            sum(m.content == first.content for m in step.history[-2:]) == 1
            if step.history
            else not step.conversation_id
        )
        if once and step.message_index is None:
            yield said_twice(turn)


def said_twice(turn: Turn) -> Entry:
    messages = (turn.step.messages or ())[-2:]
    return breach(
        turn,
        "duplicated",
        "request",
        f"{turn.agent.name} was shown the request twice",
        messages[0].content,
        outline(messages),
    )


def _rearranged(previous: Turn, turn: Turn) -> Iterator[Entry]:
    """Nothing was taken out. The model's own messages may still be out of order, or its last one missing."""
    before, after = previous.step.messages or (), turn.step.messages or ()
    kept = len(after) - len(turn.fresh)
    if kept == len(before) and kept and after[kept - 1] != before[-1]:
        own = _replies_in(before)
        if own != _replies_in(after)[: len(own)]:
            summary = f"{turn.agent.name}'s history was shown out of order"
            yield breach(turn, "misrouted", "order", summary, outline(before[-8:]), outline(after[-8:]))
            return
    reply = previous.step.reply
    if reply is None or kept != len(before) or turn.step.failed or any(m.role == "assistant" for m in turn.fresh):
        return
    if reply.requests:
        # Only where this record shows calls, or their ids, in a history at all.
        results, ids = [m for m in turn.fresh if m.role == "tool"], {request.id for request in reply.requests} - {None}
        lost = any(m.call_id in ids for m in results) or (bool(results) and any(m.requests for m in before))
    else:
        spoke = any(m.role == "assistant" and not m.requests for m in before)
        asked = [m.text for m in turn.fresh if m.role == "user"]
        lost = (
            bool(spoke and asked and reply.text)
            and not is_within(reply.text, *asked)
            and not _was_rejected(previous, turn)
        )
    if lost:
        yield breach(
            turn,
            "lost",
            "reply",
            f"{turn.agent.name}'s own last reply was left out of its history",
            outline([reply]),
            NOTHING,
        )


def _replies_in(messages: Sequence[Message]) -> list[tuple[str, ...]]:
    """Without their reasoning, which harnesses take out of older messages."""
    return [(m.text, *(r.id or r.name for r in m.requests)) for m in messages if m.role == "assistant"]


def _was_rejected(previous: Turn, turn: Turn) -> bool:
    """A draft that was cut or turned down is dropped on purpose, and the model is told to try again."""
    return previous.step.finish_reason not in (None, "stop") or (
        turn.agent.step is not None and turn.next is None and len(turn.agent.turns) == 2
    )
