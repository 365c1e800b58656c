import pytest

from faultside_classifier._core.settings import Settings, Tuning
from tests.support.chats import Chat, standing
from tests.support.traces import Story, blame, verdict_of

CRATE = {"crate": "K-4471"}
LIMIT = ("MaxTurnsExceeded", "Max turns (8) exceeded")
LOOP = "model context.state_tracking_failure"


def circling(period, rounds=4, **options):
    story = Story(**options)
    for _ in range(rounds):
        for place in range(period):
            story.call(f"get_part_{place}", CRATE, {"dock": place})
    return story


@pytest.mark.parametrize("period", [1, 2, 3])
def test_the_loop_is_the_cause_and_not_the_limit_that_ends_it(period):
    assert circling(period).blame(LIMIT) == LOOP


def test_a_timestamp_in_each_result_is_no_progress():
    story = Story()
    for second in range(5):
        story.call("get_crate", CRATE, {"dock": 7, "at": f"2027-03-01T10:00:0{second}Z"})
    assert story.blame(LIMIT) == LOOP


def reminded(tool, rounds=4):
    chat = Chat(None)
    for _ in range(rounds):
        chat.user("See to crate K-4471.").call(tool, CRATE, {"dock": 7})
    return chat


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


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize("http", ["POST 201", "POST 200"])
def test_one_request_and_two_effects(content, http):
    story = Story(content=content).call("book_truck", CRATE, ({"booking": 1}, {"booking": 2}), http=http, runs=2)
    assert story.say("Truck booked.").blame() == "harness tool.duplicate_execution"


@pytest.mark.parametrize(
    ("tool", "results", "http"),
    [
        ("get_crate", ({"dock": 7}, {"dock": 8}), "GET 200"),
        ("search_crates", ([1], [2]), "POST 200"),
        ("set_dock", ({"v": 1}, {"v": 2}), "PUT 200"),
        ("book_truck", ({"booking": 1}, {"booking": 1}), "POST 200"),
    ],
    ids=["a read", "a search by POST", "an idempotent method", "an idempotency key"],
)
def test_repeats_that_do_no_harm(tool, results, http):
    assert Story().call(tool, CRATE, results, http=http, runs=2).say("There.").verdict().outcome != "failed"


def test_a_retry_after_a_refused_first_attempt_is_one_effect():
    story = Story()
    call_id = story.ask("book_truck", CRATE)
    with story.executing("book_truck", call_id, CRATE, error=("DepotError", "503")) as first:
        story.http(first, "POST", 503)
    with story.executing("book_truck", call_id, CRATE, {"booking": 1}) as second:
        story.http(second, "POST", 201)
    story.show(call_id, '{"booking": 1}')
    assert story.say("Truck booked.").blame() == "ok"


def test_a_failing_tool_run_twice_for_one_request_is_recorded():
    story = Story().call("book_truck", CRATE, error=("ValueError", "no driver"), runs=2)
    [finding] = [f for f in story.say("No driver is free.").verdict().findings if f.stability == "stable"]
    assert (finding.mode, finding.fault_side) == ("tool.duplicate_execution", "harness")


def test_a_recording_that_stops_in_a_long_loop_has_failed():
    story = circling(1, rounds=8)
    story.ask("get_part_0", CRATE)
    assert blame(verdict_of(story.spans[1:])) == LOOP


def test_reworded_lookups_with_one_answer_are_no_progress():
    story = Story()
    for wording in ("crate", "box", "case", "chest"):
        story.call("search_yard", {"words": wording}, {"hits": 0, "note": "Nichts da."})
    assert story.verdict(LIMIT).fault_side != "harness"


@pytest.mark.parametrize(("crates", "suspect"), [("K-4471", True), (["K-4471", "K-4472"], False)])
def test_a_retry_inside_the_tool_that_creates_twice(crates, suspect):
    story = Story("Book trucks for K-4471 and K-4472.")
    story.call("book_truck", {"crate": crates}, {"id": 7}, http=["POST 201"] * 2)
    assert story.say("Booked.").blame() == ("harness tool.duplicate_execution" if suspect else "ok")
