"""What all dialects share. Attributes come from other people's code, so any of them may have any type."""

import math
import re
from collections.abc import Mapping
from typing import Any

from faultside._failures import STATUS_BY_EXCEPTION, names_a_limit
from faultside_collector._messages import content
from faultside_collector._spans import STATUS_ERROR, Span
from faultside_collector._steps import Error, Evaluation, Status, Usage

Attributes = Mapping[str, Any]

_HTTP_STATUS = re.compile(
    r"(?:\b(?:status|status_code|statusCode|code|error|HTTP(?:/[\d.]{1,3})?)\W{1,4}|^\W{0,2})([45]\d\d)(?![\w.,-]\d|\w)"
    r"|\b([45]\d\d) (?:(?:Client|Server) Error|Bad|Unauthorized|Forbidden|Not Found|Too Many|Internal"
    r"|Service Unavailable|Gateway)",
    re.IGNORECASE,
)
_MAX_ERROR = 4000
# A chain of exceptions starts with the one that set it off.
_FIRST_CAUSE = 1500
_MAX_COUNT = 2**48


def text_of(attributes: Attributes, *names: str) -> str | None:
    for name in names:
        value = attributes.get(name)
        if value and isinstance(value, str):
            return value
    return None


def number_of(attributes: Attributes, *names: str) -> float | None:
    for name in names:
        value = attributes.get(name)
        if value is not None:
            try:
                number = float(value)
            except (TypeError, ValueError, OverflowError):
                continue
            if math.isfinite(number):
                return number
    return None


def count_of(attributes: Attributes, *names: str) -> int | None:
    number = attributes.get(names[0])
    if type(number) is not int:
        number = number_of(attributes, *names)
    return int(number) if number is not None and 0 <= number < _MAX_COUNT else None


def usage(input_tokens: int | None, output_tokens: int | None, cached: int | None, cost: float | None) -> Usage | None:
    if input_tokens is None and output_tokens is None and cost is None:
        return None
    return Usage(input_tokens or 0, output_tokens or 0, cached or 0, cost if cost is None or cost >= 0 else None)


def http_status_in(text: str) -> int | None:
    """The HTTP error status that an error's text quotes."""
    match = _HTTP_STATUS.search(text, 0, 600)
    return int(match[1] or match[2]) if match else None


def base_fields(span: Span) -> dict[str, Any]:
    """The fields that every step has."""
    attributes, resource = span.attributes, span.resource
    fields: dict[str, Any] = {
        "id": span.span_id,
        "parent_id": span.parent_id,
        "name": span.name,
        "start_ns": span.start_ns,
        "end_ns": max(span.start_ns, span.end_ns),
        "service": text_of(resource, "service.name") or "",
        "version": text_of(resource, "service.version"),
        "conversation_id": text_of(attributes, "gen_ai.conversation.id", "session.id"),
        "dropped": span.dropped > 0,
        "remote_parent": span.remote_parent,
    }
    if span.status_code == STATUS_ERROR or span.events:
        fields["status"], fields["error"] = outcome_of(span)
        fields["evaluations"] = evaluations_of(span)
    return fields


def outcome_of(span: Span) -> tuple[Status, Error | None]:
    """How the span ended. Frameworks pause and jump by raising, and some instrumentations call that an error."""
    raised = next((event.attributes for event in reversed(span.events) if event.name.endswith("exception")), {})
    kind = (text_of(raised, "exception.type") or text_of(span.attributes, "error.type") or "").rpartition(".")[2]
    control = kind or span.status_message[:40].partition("(")[0].partition(":")[0]
    if known := STATUS_BY_EXCEPTION.get(control):
        return Status(known), None
    if span.status_code != STATUS_ERROR:
        return Status.OK, None
    message = (content(raised.get("exception.message")).text or span.status_message)[:_MAX_ERROR]
    stack = text_of(raised, "exception.stacktrace") or ""
    if len(stack) > _FIRST_CAUSE + _MAX_ERROR:
        stack = f"{stack[:_FIRST_CAUSE]}\n{stack[-_MAX_ERROR:]}"
    error = Error(kind, message, stack, code=http_status_in(message))
    if names_a_limit(f"{kind} {message[:200]}"):
        error.cause = "limit"
    return (Status.TIMEOUT if "Timeout" in kind else Status.ERROR), error


def evaluations_of(span: Span) -> tuple[Evaluation, ...]:
    return tuple(_evaluation(event.attributes) for event in span.events if event.name == "gen_ai.evaluation.result")


def _evaluation(attributes: Attributes) -> Evaluation:
    label = (text_of(attributes, "gen_ai.evaluation.score.label") or "").casefold()
    success = None
    # A bare score has no known scale or direction, so only a label decides.
    if label in ("pass", "passed", "success", "correct"):
        success = True
    elif label in ("fail", "failed", "failure", "incorrect"):
        success = False
    return Evaluation(
        text_of(attributes, "gen_ai.evaluation.name") or "",
        success,
        number_of(attributes, "gen_ai.evaluation.score.value"),
        text_of(attributes, "gen_ai.evaluation.explanation") or "",
    )


def unflatten(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """Turns `prefix.0.a`, `prefix.0.b`, `prefix.1.a` into `[{"a": ..., "b": ...}, {"a": ...}]`."""
    items: dict[int, dict[str, Any]] = {}
    start = len(prefix) + 1
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[start:].partition(".")
            if index.isdecimal() and len(index) < 8:
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]
