import pytest

from faultside_collector._model_errors import status_of
from faultside_collector._steps import Error
from tests.support.traces import Story

OUTAGE = "environment external.service_failure"
FILTERED = "environment external.content_filter"
REFUSED = "harness lifecycle.misconfiguration"
OVERFLOW = "harness context.overflow"
UNPAIRED = "harness context.broken_history"
CUT = "harness context.output_cut"
MALFORMED = "model tool.malformed_arguments"
QUOTA = "You exceeded your current quota, please check your plan and billing details."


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
