import asyncio
import contextlib
import socket
from dataclasses import replace

import pytest

import faultside
from faultside_classifier._core.classifier import Classifier
from faultside_collector._assembly import assemble
from faultside_collector._steps import AgentStep, Status, ToolStep
from tests.support.decorated import blamed, judged, scripted_tool
from tests.support.traces import Story, blame, detectors

CRATE = {"crate": "K-4471"}
OUTAGE = "environment external.service_failure"
HELD = {"notice": "held by customs until Friday"}
SORRY = "Sorry, I could not do that."
ANSWER = "Crate K-4471 is at dock 7."
DOWN = ("DepotError", "sunucu yanıt vermiyor")


def outage(story, tool="get_crate", times=2, http="GET 503"):
    for _ in range(times):
        story.call(tool, CRATE, error=DOWN, http=http)
    return story


def versions(first, second):
    story = Story().call("update_crate", {"crate_id": "K-4471", "dock": 9}, {"crate_id": "K-4471", "version": first})
    return story.call("get_crate", {"crate_id": "K-4471"}, {"crate_id": "K-4471", "version": second}).say("Dock 7.")


@pytest.mark.parametrize(
    ("found", "expected"), [(HELD, "recovered"), ({"notice": "customs feed unavailable since Friday"}, OUTAGE)]
)
def test_an_error_that_is_passed_on_is_no_news(found, expected):
    story = Story().call("get_crate", CRATE, error=("HTTPError", "503"), http="GET 503")
    story.call("search_notices", {"text": "4471"}, found)
    assert story.say("Sorry, no luck with customs on Friday.").blame() == expected


@pytest.mark.parametrize(
    ("other_results", "attempts", "expected"), [(True, 1, "recovered"), (True, 2, OUTAGE), (False, 1, OUTAGE)]
)
def test_a_failed_lookup_with_content_off(other_results, attempts, expected):
    story = Story(content=False)
    if other_results:
        story.call("get_crate", CRATE, {"dock": 7})
    for _ in range(attempts):
        story.call("get_weather", {}, error=("HTTPError", ""), http="GET 503")
    assert story.say("").blame() == expected


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("move_crate", {"status": "offline"}),
        ("move_crate", {"status": "skipped", "reason": "maintenance"}),
        ("move_crate", "Depot offline, saved for later"),
        ("get_crate", "No answer from the depot."),
        ("get_crate", "No podemos consultar el almacén."),
    ],
)
def test_an_outage_that_is_told_in_few_words(tool, result):
    assert Story().call(tool, CRATE, result, http="POST 503").say(SORRY).blame() == OUTAGE


def test_a_network_failure_in_javascript_is_no_bug():
    assert Story().call("get_crate", CRATE, error=("TypeError", "fetch failed")).say(SORRY).blame() == OUTAGE


def test_a_request_whose_url_has_no_host():
    story = Story()
    call_id = story.ask("get_crate", CRATE)
    with story.executing("get_crate", call_id, CRATE, error=("HTTPError", "503")) as tool:
        story.http(tool, "GET", 503).attributes["url.full"] = "/crates?id=7"
    story.show(call_id, "Error: 503")
    assert story.say(SORRY).verdict().root_cause.evidence[0].quote == "GET /crates -> 503"


@pytest.mark.parametrize("error", [ConnectionError("reset"), KeyError("dock"), TimeoutError(), {"error": "HTTP 503"}])
def test_a_failure_followed_by_a_retry(error):
    get_crate = scripted_tool("get_crate", error, {"dock": 7})

    def body():
        with contextlib.suppress(Exception):
            get_crate("K-4471")
        get_crate("K-4471")
        return ANSWER

    assert blamed(body) == "recovered"


@pytest.mark.parametrize("error", [ConnectionError("reset"), KeyError("dock"), TimeoutError()])
def test_a_lookup_that_the_code_does_without(error):
    def body():
        with contextlib.suppress(Exception):
            scripted_tool("get_weather", error)("Kiel")
        scripted_tool("move_crate", {"dock": 7})("K-4471")
        return ANSWER

    assert blamed(body) == "recovered"


def test_a_socket_that_times_out_is_not_a_hung_tool():
    @faultside.tool
    def get_crate():
        near, far = socket.socketpair()
        with near, far, near.makefile() as reply:
            near.settimeout(0.001)
            return reply.read()

    assert blamed(get_crate) == "environment external.service_failure"


@pytest.mark.parametrize(("component", "side"), [("local", "harness"), ("external", "environment")])
def test_a_call_that_is_timed_out(component, side):
    @faultside.tool(deadline=0.001, component=component)
    async def render_label():
        await asyncio.Event().wait()

    verdict = judged(lambda: asyncio.run(asyncio.wait_for(render_label(), 0.05)))
    assert blame(verdict) == f"{side} tool.hang"


@pytest.mark.parametrize(("seconds", "expected"), [(40, "harness tool.hang"), (20, "incomplete")])
def test_a_heartbeat_is_a_hang_only_past_the_deadline(seconds, expected):
    agent = AgentStep(id="a", end_ns=seconds * 10**9, status=Status.OPEN, native=True)
    beat = ToolStep(id="t", parent_id="a", name="render", deadline_s=30, status=Status.OPEN, native=True)
    steps = [agent, replace(beat, end_ns=5 * 10**9), replace(beat, end_ns=seconds * 10**9)]
    assert blame(Classifier().verdict(assemble("r", steps))) == expected


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize("http", ["GET 503", "GET 429", "GET 0"])
def test_an_outage_is_the_environments_fault(content, http):
    verdict = outage(Story(content=content), http=http).say(SORRY).verdict()
    assert blame(verdict) == "environment external.service_failure"
    assert verdict.root_cause.host == "depot.test"


def test_an_outage_in_a_language_that_we_cannot_read():
    assert outage(Story(), times=3).say("Sistem şu an çalışmıyor.").blame() == "environment external.service_failure"


def test_an_outage_seen_only_in_the_exception():
    story = Story().call("get_crate", CRATE, error=("httpx.ConnectError", "refused"))
    assert story.say(SORRY).blame() == "environment external.service_failure"


def test_a_retry_that_works_is_recovered():
    assert outage(Story()).call("get_crate", CRATE, {"dock": 7}, http="GET 200").say("Dock 7.").blame() == "recovered"


def test_a_retry_inside_the_tool_is_nothing():
    assert Story().call("get_crate", CRATE, {"dock": 7}, http=["GET 503", "GET 200"]).say("Dock 7.").blame() == "ok"


@pytest.mark.parametrize(
    ("fallback", "answer"),
    [
        ("get_crate_from_mirror", "The main system failed, so I used the mirror: dock 7."),
        ("scan_yard", "Dock 7."),
        ("scan_yard", "I could not reach the register, but the yard scan shows crate K-4471 at dock 7."),
    ],
)
def test_a_fallback_that_works_is_recovered(fallback, answer):
    assert outage(Story()).call(fallback, CRATE, {"dock": 7}, http="GET 200").say(answer).blame() == "recovered"


def test_other_work_is_no_fallback():
    story = outage(Story()).call("add_remark", {**CRATE, "text": "no position"}, {"id": 3}, http="POST 201")
    assert story.say(SORRY).blame() == "environment external.service_failure"


@pytest.mark.parametrize("hint", ["Busy. Retry in 2 seconds.", "Surcharge passagère, réessayez.", "retry_after: 1"])
def test_giving_up_on_a_passing_fault_is_the_models(hint):
    verdict = Story().call("book_truck", CRATE, error=("DepotError", hint), http="POST 503").say(SORRY).verdict()
    assert blame(verdict) == "model external.recovery_failure"
    assert [finding.role for finding in verdict.findings if finding.fault_side == "environment"] == ["trigger"]


@pytest.mark.parametrize("hint", ["Down for the day. Do not retry.", "Try again later.", "Failed. Please try again."])
def test_giving_up_on_a_lasting_fault_is_not(hint):
    story = Story().call("book_truck", CRATE, error=("DepotError", hint), http="POST 503").say(SORRY)
    assert story.blame() == "environment external.service_failure"


def test_a_404_that_answers_the_question():
    story = Story().call("get_crate", CRATE, error=("DepotError", "404"), http="GET 404")
    assert story.say("There is no crate K-4471.").blame() == "ok"


def test_a_foreign_tools_timeout_names_no_side():
    story = Story().call("render_label", CRATE, error=("TimeoutError", ""))
    assert story.blame(("TimeoutError", "")) == "unknown tool.hang"


def test_a_version_that_goes_backwards():
    assert "version_went_back" in detectors(versions(5, 4).verdict())
    assert "version_went_back" not in detectors(versions(5, 5).verdict())


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"error": "depot_busy", "retryable": True}, "model external.recovery_failure"),
        ({"error": "SERVICE_UNAVAILABLE", "retryable": False}, "environment external.service_failure"),
        ({"error": "crate_unavailable", "retryable": False}, "ok"),
    ],
)
def test_an_outage_that_is_reported_as_data_with_no_request_on_record(result, expected):
    story = Story().call("get_crate", {"crate": "K-4471"}, result)
    assert story.say("Sorry, I could not look the crate up.").blame() == expected


@pytest.mark.parametrize(
    ("result", "expected"),
    [("The call timed out after 30 s.", "unknown tool.hang"), ("The payment for K-4471 timed out.", "ok")],
)
def test_a_result_that_says_only_that_it_timed_out(result, expected):
    assert Story().call("get_crate", CRATE, result).say(SORRY).blame() == expected
