"""How a span ended, wherever its instrumentation wrote that down."""

import re
from collections.abc import Mapping
from typing import Any

from faultside._failures import STATUS_BY_EXCEPTION, names_a_limit
from faultside_collector._messages import content
from faultside_collector._spans import STATUS_ERROR, Event, Span
from faultside_collector._steps import Error, Status, Step

_HTTP_STATUS = re.compile(
    r"(?:\b(?:status|status_code|statusCode|code|error|HTTP(?:/[\d.]{1,3})?)\W{1,4}|^\W{0,2})([45]\d\d)(?![\w.,-]\d|\w)"
    r"|\b([45]\d\d) (?:(?:Client|Server) Error|Bad|Unauthorized|Forbidden|Not Found|Too Many|Internal"
    r"|Service Unavailable|Gateway)",
    re.IGNORECASE,
)
_MAX_ERROR = 4000
# A chain of exceptions starts with the one that set it off.
_FIRST_CAUSE = 1500
_TRACEBACK = "Traceback (most recent call last):"
_NO_TYPE = frozenset({"", "Exception", "Error", "unknown", "_OTHER", "tool_error"})
_LEADING_TYPE = re.compile(r"(?:\w{1,40}\.){0,8}([A-Z]\w{2,60})(?:\((['\"]?)(.*)\2\)\s*$|: (.*))", re.DOTALL)
# What Python and JavaScript themselves say, for the instrumentations that keep the text and lose the type.
_INTERPRETERS = re.compile(
    r"(?P<KeyError>'[^'\n]{1,80}'$)"
    r"|(?P<AttributeError>(?:module )?'[\w.]{1,80}' (?:object )?has no attribute )"
    r"|(?P<IndexError>(?:list|tuple|string) index out of range)"
    r"|(?P<ZeroDivisionError>(?:float |integer )?(?:division|modulo)(?: or modulo)? by zero)"
    r"|(?P<NameError>name '\w{1,80}' is not defined)"
    r"|(?P<UnboundLocalError>cannot access local variable )"
    r"|(?P<ValueError>invalid literal for |could not convert |(?:not enough|too many) values to unpack|time data )"
    r"|(?P<JSONDecodeError>[A-Z][^\n]{1,60}: line \d{1,9} column \d{1,9} \(char )"
    r"|(?P<ReferenceError>[\w$]{1,80} is not defined$)"
    r"|(?P<TypeError>unsupported operand type|'[\w.]{1,80}' object (?:is not|cannot be|does not) |can only concatenate "
    r"|'[<>]=?' not supported between|\w{1,9} indices must be|can't multiply sequence|Object of type \w{1,80} is not "
    r"|object of type '\w{1,80}' has no |Cannot (?:read|set) propert(?:ies|y) |Cannot destructure "
    r"|[\w$.()]{1,120} is not (?:a function|iterable)$)"
)
# An exception that ends a span is recorded as the span ends.
_ENDING_NS = 100_000_000


def http_status_in(text: str) -> int | None:
    """The HTTP error status that an error's text quotes."""
    match = _HTTP_STATUS.search(text, 0, 600)
    return int(match[1] or match[2]) if match else None


def error_of(kind: str, message: str, stack: str = "") -> Error:
    """Restores the type and the traceback, where they were lost or run into the message."""
    kind = kind.rpartition(".")[2]
    if not stack or kind in _NO_TYPE:
        said, heading, frames = message.partition(_TRACEBACK)
        if heading and said.strip():
            message, stack = said.rstrip(), heading + frames
    message = message[:_MAX_ERROR]
    if kind in _NO_TYPE:
        if (named := _LEADING_TYPE.match(message)) and (named[3] is not None or _is_a_type(named[1])):
            kind = named[1]
        elif known := _INTERPRETERS.match(message):
            kind = known.lastgroup or kind
    if len(stack) > _FIRST_CAUSE + _MAX_ERROR:
        stack = f"{stack[:_FIRST_CAUSE]}\n{stack[-_MAX_ERROR:]}"
    limited = names_a_limit(f"{kind} {message[:200]}")
    return Error(kind, message, stack, code=http_status_in(message), cause="limit" if limited else None)


def _is_a_type(name: str) -> bool:
    return name not in _NO_TYPE and (name.endswith(("Error", "Exception", "Timeout")) or name in STATUS_BY_EXCEPTION)


def outcome_of(span: Span, *, failed: bool = False) -> tuple[Status, Error | None]:
    """Frameworks pause and jump by raising, and some instrumentations call that an error."""
    event, attributes = _exception(span), span.attributes
    raised = event.attributes if event else {}
    kind = _text(raised, "exception.type") or _text(attributes, "error.type")
    message = _text(raised, "exception.message") or span.status_message or _text(attributes, "error.message")
    error = error_of(kind, message, _text(raised, "exception.stacktrace"))
    if known := STATUS_BY_EXCEPTION.get(error.type or message[:40].partition("(")[0].partition(":")[0]):
        return Status(known), None
    if span.status_code != STATUS_ERROR and not failed:
        return Status.OK, None
    for code in (attributes.get("http.response.status_code"), attributes.get("error.type")):
        if len(digits := str(code)) == 3 and digits.isdecimal() and digits[0] in "45":
            error.code = error.code or int(digits)
    return (Status.TIMEOUT if "timeout" in error.type.lower() else Status.ERROR), error


def has_unmarked_error(span: Span) -> bool:
    """An error is recorded, the span did not carry on after it, and yet its status does not say so."""
    if event := _exception(span):
        return not span.start_ns < event.time_ns < span.end_ns - _ENDING_NS
    return bool(span.attributes.get("error.type") or span.attributes.get("error.message"))


def mark_returned_error(step: Step) -> None:
    """The instrumentation says, beside the status, that the step's result is an error."""
    if step.status is Status.OK:
        step.status, step.error = Status.ERROR, Error(message=(step.output.text or "")[:_MAX_ERROR], returned=True)


def _exception(span: Span) -> Event | None:
    return next((event for event in reversed(span.events) if event.name.endswith("exception")), None)


def _text(attributes: Mapping[str, Any], name: str) -> str:
    value = attributes.get(name)
    return content(value).text or "" if isinstance(value, str) else ""
