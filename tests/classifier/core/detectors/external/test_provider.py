import contextlib

import pytest

from faultside_collector._model_errors import status_of
from faultside_collector._steps import Error
from tests.support.decorated import blamed, scripted_model
from tests.support.traces import Story, said

CRATE = {"crate": "K-4471"}
ANSWER = "Crate K-4471 is at dock 7."
DOWN = ("InternalServerError", "Error code: 500")
OUTAGE = "environment external.service_failure"
WEIGH = {"type": "object", "properties": {"kilos": {"type": "integer"}}, "required": ["kilos"]}
TOOLS = {"get_crate": {"type": "object"}, "set_weight": WEIGH, "list_docks": {"type": "object"}}
SORRY = "Sorry, I could not do that."
FILTERED = "environment external.content_filter"
REFUSED = "harness lifecycle.misconfiguration"
OVERFLOW = "harness context.overflow"
UNPAIRED = "harness context.broken_history"
CUT = "harness context.output_cut"
MALFORMED = "model tool.malformed_arguments"
QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize("breaks", [{"error": DOWN}, {"response__finish_reasons": ["length"]}])
@pytest.mark.parametrize("content", [True, False])
def test_a_guard_that_breaks_after_the_answer(breaks, content):
    story = Story(tools=["get_crate"], content=content).call("get_crate", CRATE, {"dock": 7}).say(ANSWER)
    Story(ANSWER, name="guard", content=content, within=(story, story.root)).say("This is", **breaks).end(
        breaks.get("error")
    )
    assert story.blame() == "recovered"


@pytest.mark.parametrize(("tools", "expected"), [(None, "ok"), (["get_crate"], "harness context.output_cut")])
def test_a_tiny_output_limit_is_a_choice_only_without_tools(tools, expected):
    story = Story(tools=tools).say("The crate is", request__max_tokens=8, response__finish_reasons=["length"])
    assert story.blame() == expected


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (("APIError", "The server had an error while processing your request"), OUTAGE),
        (("ReadError", ""), OUTAGE),
        (("TypeError", "fetch failed"), OUTAGE),
        (
            ("ModelBehaviorError", "incomplete_details=Details(reason='max_output_tokens')"),
            "harness context.output_cut",
        ),
    ],
)
def test_a_model_call_that_fails_with_no_status(error, expected):
    story = Story()
    story.model([], error=error)
    assert story.blame(error) == expected


def test_a_title_that_fails_after_the_answer():
    def body():
        answer = scripted_model(ANSWER)("Where is K-4471?")
        with contextlib.suppress(ConnectionError):
            scripted_model(ConnectionError("reset"))("Write a title for this chat.", answer)
        return answer

    assert blamed(body) == "recovered"


def test_a_title_that_is_cut_after_the_answer():
    def body():
        answer = scripted_model(ANSWER)("Where is K-4471?")
        scripted_model("Finding a crate at", finish="length")("Write a title for this chat.", answer)
        return answer

    assert blamed(body) == "recovered"


def test_a_last_stage_that_fails_behind_an_apology():
    def body():
        notes = scripted_model("Dock 7, since Monday.")("Collect notes on K-4471.")
        try:
            return scripted_model(ConnectionError("reset"))("Write the reply.", notes)
        except ConnectionError:
            return "Bitte später."

    assert blamed(body) == "environment external.service_failure"


def test_arguments_cut_by_the_token_limit_are_not_malformed():
    story = Story(tools=TOOLS)
    story.call("set_weight", '{"kilos": 4', error=("ValueError", "Invalid JSON"), response__finish_reasons=["length"])
    assert story.say(SORRY).blame() == "harness context.output_cut"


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
    ("kind", "message", "expected"),
    [
        ("rate_limit_error", "", OUTAGE),
        ("503", "", OUTAGE),
        ("timeout", "", OUTAGE),
        ("ModelNotReadyException", "Model is not ready", OUTAGE),
        ("EventStreamError", "An error occurred (modelStreamErrorException) when calling ConverseStream", OUTAGE),
        ("provider_error", '{"code": "server_error"}', OUTAGE),
        ("ClientError", f"429 RESOURCE_EXHAUSTED. {QUOTA}", OUTAGE),
        ("RateLimitError", "Error code: 429 - tokens per min: Limit 30000, Used 29000, Requested 2000.", OUTAGE),
        ("RateLimitError", "Error code: 429 - Too many tokens, please wait before trying again.", OUTAGE),
        ("RateLimitError", "Error code: 429 - tokens per min: Limit 30000, Requested 61000.", OVERFLOW),
        ("RateLimitError", f"Error code: 429 - {QUOTA}", REFUSED),
        ("RateLimitError", "insufficient_quota", REFUSED),
        ("BadRequestError", "Error code: 400 - Your credit balance is too low", REFUSED),
        ("authentication_error", "", REFUSED),
        ("billing_error", "", REFUSED),
        ("ValidationException", "The provided model identifier is invalid.", REFUSED),
        ("BadRequestError", "Error code: 400 - Unknown parameter: 'safety_identifier'", REFUSED),
        ("BadRequestError", "Error code: 400 - Unknown parameter: 'cache_policy'", REFUSED),
        ("BadRequestError", "Error code: 400 - Invalid value for 'moderation'", REFUSED),
        ("AccessDeniedException", "User is not authorized: blocked by a service control policy", REFUSED),
        ("BadRequestError", "Error code: 400 - {'code': 'bio_policy'}", FILTERED),
        ("BadRequestError", "Error code: 400 - Your request was rejected by our safety system.", FILTERED),
        ("ContextWindowExceededError", "", OVERFLOW),
        ("BadRequestError", "Error code: 400 - prompt token count of 9000 exceeds the limit of 8192", OVERFLOW),
        ("BadRequestError", "Error code: 400 - Range of input length should be [1, 30720]", OVERFLOW),
        ("ValidationException", "Expected toolResult blocks at messages.2.content", UNPAIRED),
        ("BadRequestError", "Error code: 400 - {'code': 'tool_use_failed'}", MALFORMED),
        ("max_output_tokens", "The reply was too long.", CUT),
        ("ValidationError", "1 validation error for Answer", "unknown"),
    ],
)
def test_what_a_provider_says_when_a_call_fails(kind, message, expected):
    story = Story()
    story.model([], error=(kind, message))
    assert story.blame() == expected


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        *((reason, "ok") for reason in ("stop", "end_turn", "STOP", "some_new_word")),
        *((reason, CUT) for reason in ("MAX_TOKENS", "model_context_window_exceeded")),
        *((reason, FILTERED) for reason in ("content-filter", "refusal", "SAFETY", "guardrail_intervened")),
        *((reason, OUTAGE) for reason in ("error", "server_timeout", "unfinished")),
        *((reason, MALFORMED) for reason in ("MALFORMED_FUNCTION_CALL", "malformed_tool_use")),
        *((reason, "harness lifecycle.dropped_turn") for reason in ("pause_turn", "compaction")),
    ],
)
def test_why_the_last_reply_ended(reason, expected):
    assert Story().say("It is in bay 9.", response__finish_reasons=[reason]).blame() == expected


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("SAFETY", "recovered"), ("error", "recovered"), ("malformed_tool_use", "recovered"), ("pause_turn", "ok")],
)
def test_a_reply_that_broke_off_and_was_asked_for_again(reason, expected):
    assert Story().say("It is", response__finish_reasons=[reason]).say("It is in bay 9.").blame() == expected


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("unexpected status 503 Service Unavailable: later", 503),
        ("exceeded retry limit, last status: 429", 429),
        ('[API Error: {"error":{"code":503,"message":"Later."}}]', 503),
        ("the reply had 503 tokens", None),
    ],
)
def test_a_status_that_a_transcript_only_quotes(message, status):
    assert status_of(Error(message=message)) == status


def test_a_second_filtered_reply_is_no_recovery():
    story = Story().say("It", response__finish_reasons=["SAFETY"]).say("It", response__finish_reasons=["SAFETY"])
    assert story.blame() == FILTERED


def test_an_outage_is_not_blamed_on_a_history_that_looks_unpaired():
    story = Story()
    story.show("held-by-the-provider", "bay 9")
    story.model([], error=("api_error", ""))
    assert story.blame() == OUTAGE
