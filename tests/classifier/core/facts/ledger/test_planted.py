"""The ledger against seeded faults and habits in the recorded runs. `benchmarks/planted.py` does this on any files."""

import json
from functools import cache

import pytest

from faultside_collector._files import read_runs
from tests.support.chats import Chat
from tests.support.planting import conversations, faults, habits, trials
from tests.support.samples import RECORDED

SETS = ["frameworks/basic", "frameworks/hard", "stacks"]


@cache
def score():
    rows = (json.loads(line) for name in SETS for line in (RECORDED / name / "labels.jsonl").read_text().splitlines())
    good = {row["run_id"] for row in rows if not row["failed"]}
    files = [path for name in SETS for path in sorted((RECORDED / name).glob("*.gz"))]
    return trials.trial((run for run in read_runs(files, pytest.fail) if run.id in good), each=10)


def test_breaches_are_blamed_on_the_harness():
    assert sum(score().tried[name] for name in faults.FAULTS) > 500
    assert score().share(faults.FAULTS) >= 0.97, score().wrong


def test_habits_are_not():
    assert sum(score().tried[name] for name in habits.HABITS) > 500
    assert score().share(habits.HABITS) <= 0.002, score().wrong


@pytest.mark.parametrize(("disguise", "most"), [("cipher", 0), ("skew", 0.01)])
def test_a_disguise_changes_no_blame(disguise, most):
    changed = [each for each in score().changed if each[0] == disguise]
    assert len(changed) <= most * score().disguised[disguise], changed


def chat(number):
    crate, dock = f"K-{4471 + number}", 7 + number
    system = "You run a freight depot. Work through the tools, and give the dock with every crate that you name."
    talk = Chat(f"Good morning, this is haulier {number}.", system=system, run_id=f"chat-{number}")
    talk.say(f"Good morning, haulier {number}. What can I do for you?").user(f"Where is crate {crate}?")
    talk.call("get_crate", {"crate": crate}, {"crate": crate, "dock": dock, "state": "cleared by customs"})
    talk.say(f"{crate} is at dock {dock}.").user("How heavy would that be on a lorry?")
    talk.call("weigh", {"crate": crate}, {"crate": crate, "kilograms": 410 + number, "scale": "north gate"})
    talk.say(f"It weighs {410 + number} kg.").user("Then book one for Friday.")
    talk.call("book_truck", {"crate": crate, "day": "Friday"}, {"booking": f"B-{900 + number}", "day": "Friday"})
    return talk.say(f"Booking B-{900 + number} is for Friday.").user("Thanks a lot.").say("You are welcome.").run()


def test_faults_across_turns_are_caught_and_habits_are_spared():
    found = conversations.trial(map(chat, range(6)))
    assert set(found.tried) == {*conversations.FAULTS, *conversations.HABITS}
    assert found.share(conversations.FAULTS) >= 0.95, found.wrong
    assert found.share(conversations.HABITS) == 0, found.wrong
