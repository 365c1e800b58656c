"""What all dialects share. Attributes come from other people's code, so any of them may have any type."""

import math
from collections.abc import Mapping
from typing import Any

from faultside_collector._dialects.errors import http_status_in as http_status_in
from faultside_collector._dialects.errors import outcome_of
from faultside_collector._messages import content
from faultside_collector._spans import STATUS_ERROR, Span
from faultside_collector._steps import UNRECORDED, Content, Evaluation, Usage
from faultside_collector._values import parse_json

Attributes = Mapping[str, Any]

_MAX_COUNT = 2**48
_DOCUMENT_TEXT = ("content", "page_content", "pageContent", "text", "document.content")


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


def usage(
    input_tokens: int | None,
    output_tokens: int | None,
    cached: int | None,
    cost: float | None,
    written: int | None = None,
) -> Usage | None:
    if input_tokens is None and output_tokens is None and cost is None:
        return None
    return Usage(
        input_tokens or 0, output_tokens or 0, cached or 0, cost if cost is None or cost >= 0 else None, written or 0
    )


def object_in(value: object) -> Attributes:
    """An object, or its JSON text, as a mapping. Anything else is an empty one."""
    parsed = parse_json(value)
    return parsed if isinstance(parsed, dict) else {}


def preview(value: object) -> Content:
    """Something that was recorded in place of a value, and may be shown but never compared."""
    text = content(value).text
    return UNRECORDED if text is None else Content(text[:2000], cut=True, preview=True)


def identities(attributes: Attributes, prefix: str) -> dict[str, str | None]:
    """The conversation and the user, as standard attributes, out of metadata whose keys the app chose."""

    def first(*keys: str) -> str | None:
        values = (attributes.get(prefix + key) for key in keys)
        return next((str(value) for value in values if value and type(value) in (str, int)), None)

    return {
        "session.id": first("session_id", "sessionId", "thread_id", "threadId", "conversation_id", "conversationId"),
        "user.id": first("user_id", "userId"),
    }


def documents_in(value: object) -> list[Content] | None:
    """The text of each document that a search found. One that is given only by id or score is unrecorded."""
    found = parse_json(value)
    if isinstance(found, dict):
        found = found.get("documents")
    if not isinstance(found, list | tuple):
        return None
    fields = (each.get("kwargs", each) if isinstance(each, dict) else {"text": each} for each in found)
    return [content(text_of(object_in(each), *_DOCUMENT_TEXT)) for each in fields]


def writes_in(annotations: object) -> bool | None:
    """Whether a tool changes anything, by its MCP annotations."""
    hints = object_in(annotations)
    read_only = hints.get("readOnlyHint", hints.get("read_only_hint"))
    return not read_only if isinstance(read_only, bool) else (hints.get("destructiveHint") is True or None)


def base_fields(span: Span, name: str | None = None) -> dict[str, Any]:
    """The fields that every step has. Without `name`, the step has the span's."""
    attributes, resource = span.attributes, span.resource
    fields: dict[str, Any] = {
        "id": span.span_id,
        "parent_id": span.parent_id,
        "name": name or span.name,
        "start_ns": span.start_ns,
        "end_ns": max(span.start_ns, span.end_ns),
        "service": text_of(resource, "service.name") or "",
        "version": text_of(resource, "service.version"),
        "conversation_id": text_of(attributes, "gen_ai.conversation.id", "session.id"),
        "user_id": text_of(attributes, "user.id", "enduser.id"),
        "dropped": span.dropped > 0,
        "remote_parent": span.remote_parent,
    }
    if span.status_code == STATUS_ERROR or span.events:
        fields["status"], fields["error"] = outcome_of(span)
        fields["evaluations"] = evaluations_of(span)
    return fields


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
