"""From one turn of a conversation to the next: did its history, instructions and summary come along?

A turn that was never received may have changed anything, so each check needs the turns that it speaks of.
"""

from collections.abc import Iterator
from typing import Any

from faultside_classifier._core.detector import Earlier
from faultside_classifier._core.facts.exchanges import (
    carries_history,
    earlier_turns,
    setup_of,
    shown,
)
from faultside_classifier._core.facts.ledger.carried import SUMMARY_SIZE, breach_since, carried_history
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.ledger.strangers import foreign_turn
from faultside_classifier._core.facts.ledger.summaries import summary_of
from faultside_classifier._core.facts.past import Digest, conversation_of, digest, recall, started_at
from faultside_classifier._core.facts.prompts import is_self_contained, opening
from faultside_collector._runs import Run, Turn
from faultside_collector._steps import Content

_SESSION_S = 1800
"""After this long, a service may well begin afresh."""


def digests(run: Run) -> Iterator[Digest]:
    conversation = conversation_of(run)
    for compaction in run.compactions[-1:] if conversation else ():
        entry = summary_of(compaction)
        left: dict[str, Any] = (
            {"summary": entry.summary[:300], "put": (entry.arrived.text or "")[:300]}
            if entry.is_breach and entry.put_right
            else {}
        )
        yield digest(
            run,
            "compaction",
            conversation,
            span=compaction.step.id,
            location=(compaction.step.location or "")[:400],
            **left,
        )


def compaction_in(found: Digest) -> Earlier:
    return Earlier(found.run_id, found.data["span"], found.data["location"] or None)


def account(run: Run) -> Iterator[Entry]:
    first = opening(run) if conversation_of(run) else None
    if first is None or not is_self_contained(first) or not shown(run):
        return
    turns = earlier_turns(run)
    if foreign := foreign_turn(first, turns, run):
        yield foreign
        return
    last = turns[0] if turns else None
    if last is None or last.data.get("setup") != setup_of(first) or not (last.data["whole"] or last.data["held"]):
        return
    overlapping = last.data["ended"] > started_at(run) + 1
    if overlapping or started_at(run) - last.data["ended"] > _SESSION_S:
        yield Entry("history", "unseen", "", first.step, first.agent.name)
        return
    if last.data["held"]:
        yield from () if carries_history(first) else [carried_history(first, turns, run)]
        return
    yield from _broken_summary(first, last, run)
    yield from _instructions(first, last)
    yield carried_history(first, turns, run)


def _instructions(first: Turn, last: Digest) -> Iterator[Entry]:
    if (
        last.data["system_size"]
        and not any(m.role == "system" and (m.text or m.content.text is None) for m in first.step.messages or ())
        and (last.data["system_size"] > SUMMARY_SIZE or carries_history(first))
    ):
        entry = breach_since(
            first,
            last,
            "lost",
            "emptied",
            f"{first.agent.name} had instructions in the previous turn, and none in this one",
            (first.step.messages or ())[:1],
        )
        entry.item, entry.sent = "instructions", NOTHING
        yield entry


def _broken_summary(first: Turn, last: Digest, run: Run) -> Iterator[Entry]:
    """The previous turn put something that is no summary in the history's place, and this one works from it."""
    for found in recall(run, "compaction", conversation_of(run), since=last.at) if last.data["reshaped"] else ():
        texts = [message.text for message in first.step.messages or ()]
        restored = bool(last.data["history"]) and last.data["history"][0] in {exchange.mark for exchange in shown(run)}
        if "summary" in found.data and not restored and any(found.data["put"].strip() in text for text in texts):
            origin = compaction_in(found)
            entry = Entry(
                "summary",
                "replaced",
                "inherited",
                first.step,
                first.agent.name,
                NOTHING,
                Content(found.data["put"]),
                origin=origin,
            )
            entry.summary = f"{found.data['summary']}, in the previous turn"
            entry.evidence = [(origin, found.data["summary"]), (first.step, found.data["put"] or "(nothing)")]
            entry.explains = [turn.step for turn in first.agent.turns]
            yield entry
