"""Turns in a history that another conversation had."""

from collections.abc import Sequence

from faultside_classifier._core.detector import Earlier
from faultside_classifier._core.facts.exchanges import (
    Exchange,
    shown,
)
from faultside_classifier._core.facts.forms import fingerprint
from faultside_classifier._core.facts.ledger.carried import breach_since, is_turn
from faultside_classifier._core.facts.ledger.entries import Entry
from faultside_classifier._core.facts.past import Digest, conversation_of, recall, user_of
from faultside_collector._runs import Run, Turn

_LOOKUPS = 4


def foreign_turn(first: Turn, turns: Sequence[Digest], run: Run) -> Entry | None:
    """An exchange in the history is one that another conversation had."""
    history = [exchange for exchange in shown(run)[:-1] if exchange.rest]
    seen = {mark for turn in turns for mark in turn.data.get("history", ())}
    strange = [e for e in history if e.mark not in seen and not any(is_turn(e, turn) for turn in turns)]
    own, user = fingerprint(conversation_of(run)), user_of(run)
    spoken = [turn for turn in turns if turn.data.get("answered")]
    ours = [place for place, exchange in enumerate(history) if any(is_turn(exchange, turn) for turn in spoken)]
    for exchange in strange[:_LOOKUPS]:
        sources = recall(run, "said", exchange.first_call or exchange.mark, limit=2)
        if len(sources) != 1 or sources[0].data["conversation"] == own or (user and sources[0].data["user"] == user):
            continue
        another_user = bool(user and sources[0].data["user"])
        # Two users may ask the same and be told the same, in a turn of ours that never came.
        no_room = bool(ours) and history.index(exchange) < ours[-1] and is_turn(history[ours[-1]], turns[0])
        displaced = bool(spoken) and not ours and len(strange) > 1
        if (
            (exchange.first_call and (another_user or spoken))
            or no_room
            or displaced
            or (another_user and len(strange) > 1 and _also_theirs(strange[-1], sources[0], run))
        ) and not (spoken and _is_a_rerun(spoken[0], sources[0], run)):
            entry = breach_since(
                first,
                sources[0],
                "foreign",
                "conversation",
                f"{first.agent.name} was shown a turn from another conversation",
                [exchange.request, *exchange.rest],
            )
            entry.origin = Earlier(sources[0].run_id, sources[0].data["span"])
            return entry
    return None


def _also_theirs(exchange: Exchange, source: Digest, run: Run) -> bool:
    found = recall(run, "said", exchange.first_call or exchange.mark, limit=2)
    return [each.data["conversation"] for each in found] == [source.data["conversation"]] and found[
        0
    ].run_id != source.run_id


def _is_a_rerun(turn: Digest, source: Digest, run: Run) -> bool:
    """The other conversation had our own last turn too, so one is a copy of the other, as in a load test."""
    found = recall(run, "said", fingerprint(turn.data["asked"], turn.data["answered"]), limit=4)
    return any(each.data["conversation"] == source.data["conversation"] for each in found)
