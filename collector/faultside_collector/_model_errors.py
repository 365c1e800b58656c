"""What providers, and the clients around them, call the ways in which a model call goes wrong."""

import re
from typing import Literal

from faultside_collector._dialects.common import http_status_in
from faultside_collector._steps import Error, ModelStep

Complaint = Literal["too_long", "unpaired", "filtered", "malformed_call", "output_limit", "account"]

_NAMES = {
    400: "BadRequestError InvalidRequestError invalid_request_error invalid_request ValidationException "
    "INVALID_ARGUMENT InvalidArgument FAILED_PRECONDITION ParamValidationError UnsupportedParamsError",
    401: "AuthenticationError authentication_error authentication_failed invalid_api_key UNAUTHENTICATED "
    "UnrecognizedClientException ExpiredTokenException NoCredentialsError cloud_credential_error AI_LoadAPIKeyError",
    402: "insufficient_quota billing_error billing_hard_limit_reached billing_not_active account_on_hold "
    "account_deactivated ServiceQuotaExceededException",
    403: "PermissionDeniedError PermissionDenied permission_error PERMISSION_DENIED AccessDeniedException "
    "oauth_org_not_allowed verification_required data_residency_mismatch",
    404: "NotFoundError not_found_error model_not_found NOT_FOUND ResourceNotFoundException DeploymentNotFound",
    408: "timeout timeout_error vector_store_timeout ModelTimeoutException DEADLINE_EXCEEDED",
    413: "request_too_large RequestTooLargeError",
    422: "UnprocessableEntityError",
    429: "RateLimitError rate_limit rate_limit_error rate_limit_exceeded RESOURCE_EXHAUSTED ResourceExhausted "
    "ThrottlingException ModelNotReadyException",
    500: "api_error server_error ServerError InternalServerError InternalServerException ModelErrorException "
    "ModelStreamErrorException",
    503: "ServiceUnavailableError ServiceUnavailableException service_unavailable_error server_is_overloaded",
    529: "overloaded overloaded_error OverloadedError",
}
"""The HTTP status that each name for an error stands for."""
_STATUSES = {name.lower(): status for status, names in _NAMES.items() for name in names.split()}
_NAME = re.compile(r"\b(?:[A-Za-z]++(?:_[A-Za-z]++)++|[A-Za-z]{1,40}(?:Error|Exception))\b")
# Frameworks wrap a client's exception in a class of their own, and some keep only the provider's text.
_WORDINGS = {
    401: r"Auth(?:entication)?Error\b|(?i:(?:incorrect|invalid|missing) (?:x-)?api.key|api.key (?:is )?(?:not valid"
    r"|invalid|missing|expired)|^\w*: unauthorized)",
    404: r"(?i:\bmodel\W{1,3}[\w./:-]{1,100}\W{1,3}(?:does not exist|(?:is |was )?not found))",
    429: r"RateLimit\w{0,12}\b|(?i:rate limit (?:reached|exceeded)|too many requests|exceed .{1,50}rate limit)",
    503: r"(?i:service (?:temporarily )?unavailable|bad gateway|gateway time-?out)",
    400: r"(?:InvalidRequest|BadRequest)Error\b",
}
_STATUS_BY_WORDS = {status: re.compile(words) for status, words in _WORDINGS.items()}
_NO_ANSWER = re.compile(
    r"ServerError|ReadError|Connection error|timed out|overloaded|server had an error|Internal server error"
    r"|error occurred while processing|stream disconnected|Quota exceeded"
    r"|RemoteProtocolError|peer closed connection|Failed to process successful response|Cannot connect to API"
    r"|experiencing high demand|model is at capacity"
)
_OUTPUT_LIMIT = re.compile(
    r"MaxTokensReached|LengthFinishReason|incomplete_details.{0,40}max_output_tokens|^max_output_tokens:"
)
_COMPLAINTS: dict[Complaint, re.Pattern[str]] = {
    "too_long": re.compile(
        r"context.?(?:length|window|size|limit)|(?:prompt|input|request)s? (?:is |are )?too (?:long|large)"
        r"|too many (?:input )?tokens|(?:input|prompt) token count|maximum (?:prompt|model) length"
        r"|exceeds? the (?:token|maximum) |reduce the length of the messages|exceeded (?:the )?model token limit"
        r"|range of input length",
        re.IGNORECASE,
    ),
    "unpaired": re.compile(
        r"tool_call_id|tool_use_id|`?tool_(?:use|result)`? (?:ids|block)|role 'tool'|No tool (?:output|call found)"
        r"|tool(?:Use|Result) blocks|function (?:response|call) (?:parts|turn)"
    ),
    # A request's own fields, such as `safety_settings`, are no sign of a filter.
    "filtered": re.compile(
        r"content.?(?:filter|policy|management)|\b(?:bio|cyber)_policy|policy_violation|invalid_prompt"
        r"|(?:blocked|rejected|refused|violat\w+)\b[^.]{0,60}\b(?:safety|polic(?:y|ies)|moderation)\b|\bflagged\b"
        r"|\bsafety (?:system|filter|reason|polic)|data_inspection_failed|PROHIBITED_CONTENT",
        re.IGNORECASE,
    ),
    # Some providers answer 400 when the model's own call does not parse.
    "malformed_call": re.compile(r"tool_use_failed|failed_generation|invalid sequence as part of ToolUse"),
}
# Gemini's passing limits are worded as OpenAI's empty balance is, but come with Google's status or address.
_NO_CREDIT = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance is too low|insufficient (?:balance|credits)"
    r"|spend(?:ing)?[ _]limit|\A(?!.*(?:RESOURCE_EXHAUSTED|google)).*check your plan and billing",
    re.IGNORECASE | re.DOTALL,
)
_ALLOWANCE = re.compile(r"\bLimit:? (\d{1,12}),(?: Used:? \d{1,12},)? Requested:? (\d{1,12})")
_BROKEN_OFF = ("content_filter", "error", "unfinished", "malformed_call")


def status_of(error: Error) -> int | None:
    """The HTTP status that an error has or quotes, or that its name stands for."""
    if error.code:
        return error.code
    if len(error.type) == 3 and error.type.isdecimal():
        return int(error.type)
    if quoted := http_status_in(error.message):
        return quoted
    names = (error.type, *_NAME.findall(error.message, 0, 600))
    named = next((_STATUSES[name] for name in map(str.lower, names) if name in _STATUSES), None)
    said = _said(error)
    return named or next((status for status, words in _STATUS_BY_WORDS.items() if words.search(said, 0, 600)), None)


def got_no_answer(error: Error) -> bool:
    return _NO_ANSWER.search(_said(error), 0, 200) is not None


def complaint_in(error: Error, status: int | None) -> Complaint | None:
    """What the provider found wrong, where its status alone does not say."""
    said = _said(error)
    if _OUTPUT_LIMIT.search(said):
        return "output_limit"
    if status == 402 or _NO_CREDIT.search(said):
        return "account"
    # No wait lets a request through that is larger than a whole minute's allowance.
    if status == 413 or ((allowance := _ALLOWANCE.search(said)) and int(allowance[2]) > int(allowance[1])):
        return "too_long"
    if status is not None and (status in (401, 404, 408, 429) or status >= 500):
        return None
    if status == 403:
        return "filtered" if "flagged" in said else None  # Any other policy here is one about access.
    return next((complaint for complaint, words in _COMPLAINTS.items() if words.search(said)), None)


def was_cut(step: ModelStep) -> bool:
    """The output limit, or a full window, ended the reply."""
    if step.finish_reason == "length" or (step.error and _OUTPUT_LIMIT.search(_said(step.error))):
        return True
    reached = step.max_tokens and step.usage and step.usage.output_tokens >= step.max_tokens
    return bool(reached) and step.finish_reason != "stop"


def broke_off(step: ModelStep) -> bool:
    """The call gave no whole reply."""
    return step.failed or step.finish_reason in _BROKEN_OFF or was_cut(step)


def _said(error: Error) -> str:
    return f"{error.type}: {error.message[:1000]}"
