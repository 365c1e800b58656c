"""What a turn is to the others of its conversation, beyond the ledger."""

from faultside_classifier._core.batch import verdicts_on
from tests.support.planting.conversations import Conversation, fresh
from tests.support.planting.draft import said
from tests.support.traces import strict

SYSTEM = said("system", "You run a freight depot, and answer questions about its crates and its opening hours.")


def talk(*requests):
    turns = ((said("user", text), said("assistant", f"Answer number {n}.")) for n, text in enumerate(requests))
    return Conversation("c", [SYSTEM, *(message for turn in turns for message in turn)])


def judged(chat):
    found = verdicts_on(((run, lambda run=run: fresh(run)) for run in reversed(chat.runs())), strict())
    return [verdict for _, verdict in sorted(found, key=lambda pair: pair[0].id)]


def counted(verdicts, measure):
    return [int(verdict.measures.get(measure, 0)) for verdict in verdicts]


def test_a_correction_or_a_repeat_raises_the_risk_of_the_turn_before_and_fails_nothing():
    verdicts = judged(
        talk("When do you open?", "That's wrong.", "Where is the north gate?", "Where is the north gate?")
    )
    assert [verdict.outcome for verdict in verdicts] == ["ok"] * 4
    assert [verdict.risk >= 0.6 for verdict in verdicts] == [True, False, True, False]
    assert counted(verdicts, "corrected_turns") == [0, 1, 0, 1]


def test_a_stateless_service_counts_repeats_too():
    chat = talk("Where is the north gate?", "Where is the north gate?", "When do you open?")
    chat.history = [chat.system] * 3
    assert counted(judged(chat), "corrected_turns") == [0, 1, 0]


def test_a_conversation_with_several_failed_turns_counts_once():
    chat = talk("When do you open?", "And on Sundays?", "Where is the north gate?", "Is there parking?", "Thanks.")
    for k in (2, 4):
        chat.history[k] = chat.system
    verdicts = judged(chat)
    assert [verdict.fault_side for verdict in verdicts] == [None, None, "harness", None, "harness"]
    assert counted(verdicts, "conversations") == [1, 0, 0, 0, 0]
    assert counted(verdicts, "faulty_conversations") == [0, 0, 1, 0, 0]
