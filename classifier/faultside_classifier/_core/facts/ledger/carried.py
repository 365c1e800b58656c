"""The history that a turn begins with, against what the turns before it left."""

from collections.abc import Sequence

from faultside_classifier._core.detector import Earlier
from faultside_classifier._core.facts.exchanges import (
    MAX_QUOTED,
    Exchange,
    carries_history,
    shown,
)
from faultside_classifier._core.facts.forms import fingerprint, is_stand_in, tokens_of
from faultside_classifier._core.facts.ledger.comparing import UNSEEN, compare, is_within, share
from faultside_classifier._core.facts.ledger.entries import Entry, Fate
from faultside_classifier._core.facts.ledger.history import is_small, outline, said_twice
from faultside_classifier._core.facts.past import Digest, conversation_of
from faultside_classifier._core.facts.prompts import instructions
from faultside_classifier._core.facts.results import is_empty
from faultside_collector._runs import Run, Turn
from faultside_collector._steps import Content, MemoryStep, Message

_DAMAGE = {"garbled": "in the wrong encoding", "stand-in": "as a placeholder", "cut": "cut short, with no mark"}
_WINDOW = 32_000
"""A turn of this many characters may not fit in a window of history."""
SUMMARY_SIZE = 60
"""Instructions that grew by this much may hold a summary."""


def carried_history(first: Turn, turns: Sequence[Digest], run: Run) -> Entry:
    return (
        _damaged(first, turns[0], run)
        or _overwritten(first, turns, run)
        or _carried(first, turns, run)
        or _results(first, turns, run)
        or Entry("history", "intact", "", first.step, first.agent.name)
    )


def breach_since(first: Turn, source: Digest, fate: Fate, how: str, summary: str, arrived: Sequence[Message]) -> Entry:
    earlier = Earlier(source.run_id, source.data["span"])
    entry = Entry(
        "history",
        fate,
        how,
        first.step,
        first.agent.name,
        Content(source.data.get("request")),
        outline(arrived),
        summary,
    )
    entry.evidence = [
        (earlier, source.data.get("request") or "The earlier turn."),
        (first.step, entry.arrived.text or "(nothing)"),
    ]
    entry.explains = [turn.step for turn in first.agent.turns]
    return entry


def is_turn(exchange: Exchange, turn: Digest) -> bool:
    """A harness may store either half in another form than the model had it."""
    return exchange.asked == turn.data.get("asked") or (
        exchange.answered is not None and exchange.answered == turn.data.get("answered")
    )


def _damaged(first: Turn, last: Digest, run: Run) -> Entry | None:
    """The previous turn is there, but cut with no mark, in the wrong encoding, or with its answer as the user's."""
    *history, _ = shown(run)
    name, messages = first.agent.name, (first.step.messages or ())[-8:]
    if not history or not last.data["kept"]:
        return None
    newest = history[-1]
    if (
        newest.asked == last.data["answered"]
        and not newest.rest
        and any(e.asked == last.data["asked"] for e in history)
    ):
        return breach_since(
            first, last, "misrouted", "author", f"{name}'s last answer came back as the user's", messages
        )
    answers = [m for m in newest.rest if m.role == "assistant" and fingerprint(m.content) == last.data["answered"]]
    if len(answers) > 1 and not any(answer.requests for answer in answers):
        return breach_since(first, last, "duplicated", "history", f"{name} was shown its last answer twice", messages)
    for key, stored in (("request", newest.request.content), ("answer", newest.answer)):
        text = last.data[key]
        fate, how = compare(Content(text, cut=len(text) == MAX_QUOTED), stored) if text and stored.whole else UNSEEN
        ours = how == "garbled" or (how == "stand-in" and is_turn(newest, last))
        if ours or ((fate, how) == ("lost", "cut") and is_turn(newest, last) and _ends_in_mid_line(text, stored)):
            return breach_since(first, last, fate, how, f"The previous turn came back {_DAMAGE[how]}", messages)
    return None


def _ends_in_mid_line(text: str, stored: Content) -> bool:
    """A harness may keep an answer without its sources, or a request without the context that it added."""
    return text[len((stored.text or "").rstrip()) :][:1] not in ("\n", "") and (stored.text or "")[-1] not in ".!?"


def _overwritten(first: Turn, turns: Sequence[Digest], run: Run) -> Entry | None:
    """Two turns ran at once, and the history has what came before them and only one of the two."""
    if len(turns) < 2 or turns[1].data["ended"] <= turns[0].at or not all(t.data.get("kept") for t in turns[:2]):
        return None
    history = shown(run)[:-1]
    gone = [turn for turn in turns[:2] if not any(is_turn(exchange, turn) for exchange in history)]
    if len(gone) != 1 or set(gone[0].data["history"][-1:]).isdisjoint(exchange.mark for exchange in history):
        return None
    if turns[0].data["asked"] == turns[1].data["asked"]:
        return None  # sent twice, and kept once
    summary = f"Two turns ran at once, and one of them is missing from {first.agent.name}'s history"
    return breach_since(first, gone[0], "lost", "overwritten", summary, (first.step.messages or ())[-8:])


def _carried(first: Turn, turns: Sequence[Digest], run: Run) -> Entry | None:
    *history, own = shown(run)
    last, name = turns[0], first.agent.name
    messages = [message for message in first.step.messages or () if message.role != "system"]
    if not last.data["kept"]:
        return None
    if not carries_history(first):
        return _nothing_carried(first, last, messages, run) if last.data["carried"] else None
    echoed = len(history) > 1 and not history[-1].rest and history[-1].asked == own.asked != last.data["asked"]
    if echoed and is_turn(history[-2], last):
        return said_twice(first)
    marks = [exchange.mark for exchange in history]
    own_mark = fingerprint(last.data["asked"], last.data["answered"])
    received = sum(fingerprint(t.data.get("asked"), t.data.get("answered")) == own_mark for t in turns)
    copies = [exchange for exchange in history if exchange.mark == own_mark]
    if len(copies) > max(last.data["history"].count(own_mark) + 1, received) and _same_calls(copies):
        return breach_since(
            first, last, "duplicated", "history", f"{name} was shown the previous turn twice", messages[-8:]
        )
    for mark in set(marks) - {own_mark}:
        repeats = [exchange for exchange in history if exchange.mark == mark]
        if len(repeats) > max(1, last.data["history"].count(mark)) and repeats[0].first_call and _same_calls(repeats):
            return breach_since(
                first, last, "duplicated", "history", f"{name} was shown an earlier turn twice", messages[-8:]
            )
    if not history:
        return None
    newest = history[-1]
    if newest.asked == last.data["asked"] and newest.answered is None and any(e.answered for e in history[:-1]):
        return breach_since(
            first, last, "lost", "reply", f"{name}'s last answer is missing from its history", messages[-4:]
        )
    before = last.data["history"][-1:]
    if before == [newest.mark] != [own_mark] and not is_turn(newest, last) and not _is_a_retake(own, last):
        summary = f"The previous turn is missing from {name}'s history, though the turns before it are there"
        return breach_since(first, last, "lost", "dropped", summary, messages[-4:])
    if len(history) > 1 and newest.answered == last.data["answered"] and before == [_cut_short(newest)]:
        return breach_since(
            first, last, "lost", "dropped", f"The user's last message is missing from {name}'s history", messages[-4:]
        )
    kept = [mark for mark in last.data["history"] if mark in marks]
    if (
        len(set(marks)) == len(marks)
        and own_mark in marks
        and [m for m in marks if m in {*kept, own_mark}] != [*kept, own_mark]
    ):
        return breach_since(
            first, last, "misrouted", "order", f"{name}'s history was shown out of order", messages[-8:]
        )
    if not any(is_turn(exchange, last) for exchange in history):
        return Entry("history", "unseen", "", first.step, name)
    if len(kept) < len(last.data["history"]) and len(history) <= len(last.data["history"]) < 32:
        return Entry("history", "edited", "summarised" if last.data["reshaped"] else "windowed", first.step, name)
    return None


def _cut_short(exchange: Exchange) -> str | None:
    """Its mark as it stood before a second answer was added to it."""
    answers = [place for place, m in enumerate(exchange.rest) if m.role == "assistant" and not m.requests]
    return Exchange(exchange.request, exchange.rest[: answers[-2] + 1]).mark if len(answers) > 1 else None


def _same_calls(copies: Sequence[Exchange]) -> bool:
    return len({exchange.first_call for exchange in copies}) < len(copies)


def _is_a_retake(own: Exchange, last: Digest) -> bool:
    """The user edited their last message, or asked for another answer to it, which takes that turn back."""
    now, then = tokens_of(own.request.text[:500]), tokens_of(last.data["request"])
    if own.asked == last.data["asked"] or own.request.content.text is None:
        return True
    return min(share(now, set(then)), share(then, set(now))) >= 0.5


def _nothing_carried(first: Turn, last: Digest, messages: Sequence[Message], run: Run) -> Entry:
    entry = Entry("history", "edited", "summarised", first.step, first.agent.name)
    system = instructions(first)
    grown = sum(m.content.size or len(m.text) for m in system) - last.data["system_size"]
    changed = (fingerprint(*(message.content for message in system)) if system else None) != last.data["system"]
    elsewhere = any(
        carries_history(turn) for turn in run.turns[:8] if turn.step.start_ns < first.step.start_ns and not turn.aside
    )
    quoted = len(last.data["request"]) > 20 and is_within(
        last.data["request"], *(m.text for m in first.step.messages or ()), enough=0.9
    )
    summarised = (
        last.data["reshaped"]
        or any(c.declared for c in run.compactions)
        or any(t.step.start_ns < first.step.start_ns for t in run.turns[:1])
    )
    if (summarised and (changed or len(messages) > 1)) or any(m.opaque or m.summary for m in messages):
        return entry
    if (
        len(messages) > 1
        or (grown > SUMMARY_SIZE and not _read_its_history(run))
        or elsewhere
        or (quoted and not _is_a_retake(shown(run)[-1], last))
        or last.data["size"] > _WINDOW
    ):
        entry.fate, entry.how = "unseen", ""
        return entry
    # Taking back the only turn leaves nothing, and so does editing the first message.
    return breach_since(
        first,
        last,
        "lost",
        "dropped",
        f"{first.agent.name} had carried the conversation's history, and this turn had none",
        messages,
    )


def _read_its_history(run: Run) -> bool:
    """A store keyed by the conversation was asked, and had nothing."""
    return any(
        not step.write and step.key == conversation_of(run) and is_empty(step.output.whole)
        for step in run.of(MemoryStep)
    )


def _results(first: Turn, turns: Sequence[Digest], run: Run) -> Entry | None:
    """Old results may be shortened or cleared with a note, but may not leave their calls or change places."""
    for turn in turns:
        results = turn.data.get("results")
        exchange = next(
            (
                e
                for e in reversed(shown(run)[:-1])
                if e.mark == fingerprint(turn.data.get("asked"), turn.data.get("answered"))
            ),
            None,
        )
        if not results or exchange is None:
            continue
        asked = {request.id for message in exchange.rest for request in message.requests}
        given = {message.call_id: message for message in exchange.rest if message.role == "tool"}
        for call_id, (mark, size) in results.items():
            message = given.get(call_id)
            if (call_id in asked) != (message is not None) and None not in given and not first.step.failed:
                summary = (
                    f"{first.agent.name}'s history kept one half of an earlier turn's tool call and lost the other"
                )
                return breach_since(first, turn, "lost", "unpaired", summary, exchange.rest)
            if message is None or message.content.whole is None or fingerprint(message.content) == mark:
                continue
            if message.is_error and is_small(size) and call_id not in turn.data["failed"]:
                summary = f"An earlier turn's result was turned into an error in {first.agent.name}'s history"
                return breach_since(first, turn, "replaced", "error", summary, exchange.rest)
            if size > 4 and (is_empty(message.text) or is_stand_in(message.text)):
                return breach_since(
                    first,
                    turn,
                    "lost",
                    "emptied",
                    f"An earlier turn's result was emptied in {first.agent.name}'s history",
                    exchange.rest,
                )
            if len(message.text) >= 16 and any(other == fingerprint(message.content) for other, _ in results.values()):
                return breach_since(
                    first,
                    turn,
                    "misrouted",
                    "another",
                    f"Two results changed places in {first.agent.name}'s history",
                    exchange.rest,
                )
    return None
