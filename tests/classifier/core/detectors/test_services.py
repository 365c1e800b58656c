import pytest

from tests.support.traces import Story, blame, detectors, said

CRATE = {"crate": "K-4471"}
DOWN = ("DepotError", "sunucu yanıt vermiyor")
SORRY = "Sorry, I could not do that."


def outage(story, tool="get_crate", times=2, http="GET 503"):
    for _ in range(times):
        story.call(tool, CRATE, error=DOWN, http=http)
    return story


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


def versions(first, second):
    story = Story().call("update_crate", {"crate_id": "K-4471", "dock": 9}, {"crate_id": "K-4471", "version": first})
    return story.call("get_crate", {"crate_id": "K-4471"}, {"crate_id": "K-4471", "version": second}).say("Dock 7.")


def test_a_version_that_goes_backwards():
    assert "version_went_back" in detectors(versions(5, 4).verdict())
    assert "version_went_back" not in detectors(versions(5, 5).verdict())


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (("RateLimitError", "Error code: 429 - slow down"), "environment external.service_failure"),
        (("APIStatusError", "Error code: 529 - Overloaded"), "environment external.service_failure"),
        (("APIConnectionError", "Connection error."), "environment external.service_failure"),
        (("APITimeoutError", ""), "environment external.service_failure"),
        (("BadRequestError", "Error code: 400 - prompt is too long: 210000 tokens"), "harness context.overflow"),
        (("ContextWindowExceededError", ""), "harness context.overflow"),
        (("AuthenticationError", "Error code: 401 - bad key"), "harness lifecycle.misconfiguration"),
        (("NotFoundError", ""), "harness lifecycle.misconfiguration"),
        (("BadRequestError", "Error code: 400 - blocked by the content filter"), "environment external.content_filter"),
    ],
)
def test_who_is_to_blame_when_the_provider_refuses(error, expected):
    story = Story()
    story.model([], error=error)
    assert story.blame(error) == expected


def test_a_provider_error_that_a_retry_overcomes():
    story = Story()
    story.model([], error=("InternalServerError", "Error code: 500"))
    assert story.say("Dock 7.").blame() == "recovered"


@pytest.mark.parametrize("removed", [2, 3], ids=["the call", "the result"])
def test_half_a_pair_in_the_history_is_not_the_providers_fault(removed):
    story = Story().call("get_crate", CRATE, {"dock": 7})
    del story.history[removed]
    story.history.append(said("user", "And now?"))
    error = ("BadRequestError", "Error code: 400 - geçersiz istek")
    story.model([], error=error)
    assert story.blame(error) == "harness context.broken_history"


@pytest.mark.parametrize(
    "sign", [{"response__finish_reasons": ["max_tokens"]}, {"request__max_tokens": 64, "usage__output_tokens": 64}]
)
def test_an_answer_cut_short(sign):
    assert Story().say("The crate is at", **sign).blame() == "harness context.output_cut"


def test_a_cut_answer_that_is_continued():
    assert Story().say("The crate is", response__finish_reasons=["length"]).say("at dock 7.").blame() == "recovered"


def test_a_one_token_label_is_not_cut():
    assert Story().say("yes", request__max_tokens=1, response__finish_reasons=["length"]).blame() == "ok"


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
