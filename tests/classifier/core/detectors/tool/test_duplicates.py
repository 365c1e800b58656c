import contextlib

import pytest

import faultside
from tests.support.decorated import judged
from tests.support.traces import Story, blame

CRATE = {"crate": "K-4471"}


def test_code_that_spreads_one_request_over_several_targets():
    story = Story()
    call_id = story.ask("send_notice", {"text": "Dock 7 closes."})
    for crew in ("day", "night"):
        with story.executing("send_notice", None, {"text": "Dock 7 closes.", "crew": crew}, f"Sent to {crew}."):
            pass
    story.show(call_id, "Sent.")
    assert story.say("Both crews know.").blame() == "ok"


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
    ],
    ids=["a read", "a search by POST", "an idempotent method"],
)
def test_repeats_that_do_no_harm(tool, results, http):
    assert Story().call(tool, CRATE, results, http=http, runs=2).say("There.").verdict().outcome != "failed"


@pytest.mark.parametrize(("first", "expected"), [(("ReadTimeout", "slow"), "recovered"), (None, "failed")])
def test_the_same_receipt_twice_is_an_idempotency_key_only_after_a_failure(first, expected):
    story = Story()
    call_id = story.ask("book_truck", CRATE)
    for error in (first, None):
        with story.executing("book_truck", call_id, CRATE, {"booking": 1}, error) as opened:
            story.http(opened, "POST", 200)
    story.show(call_id, '{"booking": 1}')
    assert story.say("Booked.").verdict().outcome == expected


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


@pytest.mark.parametrize(("crates", "suspect"), [("K-4471", True), (["K-4471", "K-4472"], False)])
def test_a_retry_inside_the_tool_that_creates_twice(crates, suspect):
    story = Story("Book trucks for K-4471 and K-4472.")
    story.call("book_truck", {"crate": crates}, {"id": 7}, http=["POST 201"] * 2)
    assert story.say("Booked.").blame() == ("harness tool.duplicate_execution" if suspect else "ok")


@pytest.mark.parametrize(("idempotent", "expected"), [(False, "harness tool.duplicate_execution"), (True, "ok")])
def test_a_restarted_agent_repeats_a_side_effect(idempotent, expected):
    bookings = iter(range(9))

    @faultside.tool(idempotent=idempotent)
    def book_truck(crate):
        return {"booking": next(bookings)}

    @faultside.agent
    def attempt(fails):
        book_truck("K-4471")
        if fails:
            raise ConnectionError("lost")

    def body():
        with contextlib.suppress(ConnectionError):
            attempt(True)
        attempt(False)

    assert blame(judged(body)) == expected
