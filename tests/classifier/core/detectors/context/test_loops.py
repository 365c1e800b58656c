import asyncio

import pytest

import faultside
from faultside_classifier._core.settings import Settings, Tuning
from tests.support.chats import Chat, standing
from tests.support.decorated import blamed, judged, scripted_tool
from tests.support.traces import Story, blame, said, verdict_of

CRATE = {"crate": "K-4471"}
USAGE_LIMIT = ("UsageLimitExceeded", "The next request would exceed the limit")
ANSWER = "Crate K-4471 is at dock 7."
LIMIT = ("MaxTurnsExceeded", "Max turns (8) exceeded")
LOOP = "model context.state_tracking_failure"


def circling(period, rounds=4, **options):
    story = Story(**options)
    for _ in range(rounds):
        for place in range(period):
            story.call(f"get_part_{place}", CRATE, {"dock": place})
    return story


def reminded(tool, rounds=4):
    chat = Chat(None)
    for _ in range(rounds):
        chat.user("See to crate K-4471.").call(tool, CRATE, {"dock": 7})
    return chat


def test_workers_that_share_one_agent_span():
    story = Story(tools=["get_crate"])
    for job in ("Weigh it.", "Label it.", "Seal it.", "Price it."):
        story.history[1:] = [said("user", job)]
        story.call("get_crate", CRATE, {"dock": 7})
    for turn in (made for made in story.spans if made.name == "chat"):
        turn.end_ns += 10**8
    assert story.say("Unfortunately it is damp. Which job comes first?").blame() == "ok"


@pytest.mark.parametrize("field", ["request_id", "ts", "took_ms"])
def test_a_loop_whose_answers_differ_only_in_bookkeeping(field):
    story = Story()
    for attempt in range(5):
        story.call("get_crate", CRATE, {"dock": None, field: attempt})
    assert story.blame(USAGE_LIMIT) == "model context.state_tracking_failure"


def test_the_same_change_over_and_over_is_not_progress():
    story = Story()
    for attempt in range(4):
        story.call("move_crate", CRATE, {"move": attempt}, http="POST 201")
    assert "harness" not in story.blame(USAGE_LIMIT)


def test_a_limit_that_stops_a_second_round_of_the_same_calls_is_not_too_low():
    story = (
        Story().call("get_crate", CRATE, {"dock": 7}).call("list_docks", {}, [7]).call("get_crate", CRATE, {"dock": 7})
    )
    story.ask("list_docks", {})
    assert story.blame(USAGE_LIMIT) == "unknown"


def test_polling_in_code():
    def body():
        get_state = scripted_tool("get_state", *["busy"] * 8, "ready")
        while get_state("K-4471") != "ready":
            pass
        return ANSWER

    assert blamed(body) == "ok"


def test_the_same_tool_on_many_items_at_once():
    @faultside.tool(irreversible=True)
    async def send_notice(text):
        await asyncio.sleep(0.001)

    async def body():
        await asyncio.gather(*(send_notice("Dock 7 closes.") for _ in range(4)))
        return "Sent."

    assert blamed(body) == "ok"


@pytest.mark.parametrize("period", [1, 2, 3])
def test_the_loop_is_the_cause_and_not_the_limit_that_ends_it(period):
    assert circling(period).blame(LIMIT) == LOOP


def test_a_timestamp_in_each_result_is_no_progress():
    story = Story()
    for second in range(5):
        story.call("get_crate", CRATE, {"dock": 7, "at": f"2027-03-01T10:00:0{second}Z"})
    assert story.blame(LIMIT) == LOOP


def test_a_change_that_is_asked_for_before_each_round_is_not_held_against_the_model():
    verdict = reminded("move_crate").verdict()
    assert [(found.detector, found.fault_side) for found in verdict.findings] == [
        ("change_repeated_on_request", "unknown")
    ]
    assert standing(reminded("move_crate", rounds=2)) == set()


def test_a_reminder_is_no_reason_to_look_up_again_what_is_known():
    assert standing(reminded("get_crate")) == {"loop"}


@pytest.mark.parametrize(("rounds", "expected"), [(3, "recovered"), (4, LOOP)])
def test_a_closing_answer_clears_only_a_short_loop(rounds, expected):
    assert circling(1, rounds=rounds).say("It is at dock 0.").blame() == expected


def test_a_loop_that_the_model_leaves():
    assert circling(1).call("move_crate", CRATE, {"dock": 9}).say("It is at dock 9.").blame() == "recovered"


@pytest.mark.parametrize(("result", "expected"), [({"hits": []}, LOOP), ({"sent": True}, "ok"), ("None", "ok")])
def test_reworded_calls_that_bring_nothing_new(result, expected):
    story = Story()
    for wording in ("crate", "box", "case", "chest", "trunk"):
        story.call("yard", {"words": wording}, result)
    assert story.say("All is well.").blame() == expected


def test_working_through_a_list_is_progress():
    crates = [f"K-44{number}" for number in range(10, 17)]
    story = Story().call("list_crates", {}, crates)
    for crate in crates:
        story.call("list_holds", {"crate": crate}, [], http="GET 200")
    assert story.say("None is held.").blame() == "ok"


def test_unrecorded_calls_are_no_loop_and_no_progress():
    assert circling(1, content=False).blame(LIMIT) == "unknown"


def test_polling_that_ends():
    story = Story()
    for state in ["warten"] * 6 + ["fertig"]:
        story.call("get_job", CRATE, {"state": state})
    assert story.say("The job is finished.").blame() == "ok"


def test_a_limit_that_stops_progress():
    story = Story()
    for percent in (10, 40, 70):
        story.call("get_job", CRATE, {"percent": percent})
    assert story.blame(LIMIT) == "harness lifecycle.premature_limit"


@pytest.mark.parametrize(
    ("turns", "result"), [(4, []), (30, ["something"])], ids=["finding nothing", "a generous limit"]
)
def test_a_limit_that_stops_wandering_is_not_the_harnesses_fault(turns, result):
    story = Story()
    for number in range(turns):
        story.call("search_yard", {"words": "ab"[number % 2] * (number + 1)}, result)
    assert story.verdict(LIMIT).fault_side != "harness"


def test_the_same_refused_call_again_and_again():
    story = Story()
    for _ in range(3):
        story.call("move_crate", CRATE, error=("DepotError", "crate is sealed"))
    assert story.say("Sorry, I could not move it.").blame() == "model tool.tool_recovery_failure"


def test_a_refused_call_that_goes_through_in_the_end():
    story = Story()
    for _ in range(3):
        story.call("move_crate", CRATE, error=("DepotError", "crane in use"))
    assert story.call("move_crate", CRATE, {"dock": 9}).say("It is at dock 9.").blame() == "ok"


def test_a_service_can_tune_or_switch_off_a_detector():
    patient = Settings(service_tuning={"depot": Tuning(options={"loop": {"rounds": 9}})})
    elsewhere = Settings(service_tuning={"other": Tuning(disabled=frozenset({"loop"}))})
    spans = circling(1).end(LIMIT)
    assert blame(verdict_of(spans, patient)) == "unknown"
    assert blame(verdict_of(spans, Settings(Tuning(disabled=frozenset({"loop"}))))) == "unknown"
    assert blame(verdict_of(spans, elsewhere)) == LOOP


def test_a_recording_that_stops_in_a_long_loop_has_failed():
    story = circling(1, rounds=8)
    story.ask("get_part_0", CRATE)
    assert blame(verdict_of(story.spans[1:])) == LOOP


def test_reworded_lookups_with_one_answer_are_no_progress():
    story = Story()
    for wording in ("crate", "box", "case", "chest"):
        story.call("search_yard", {"words": wording}, {"hits": 0, "note": "Nichts da."})
    assert story.verdict(LIMIT).fault_side != "harness"


@pytest.mark.parametrize(
    ("polling", "expected"),
    [(False, "model context.state_tracking_failure"), (True, "harness lifecycle.premature_limit")],
)
def test_declared_polling_is_no_loop(polling, expected):
    def body():
        for _ in range(6):
            faultside.tool(name="get_job", polling=polling)(lambda: {"state": "wait"})()
        faultside.record(limit_hit=True)

    assert blame(judged(body)) == expected
