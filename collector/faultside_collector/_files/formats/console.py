"""Spans as the OpenTelemetry Python SDK's `ConsoleSpanExporter` prints them."""

import re
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.format import Format
from faultside_collector._files.problems import BadInput
from faultside_collector._spans import Event, Span

_KINDS = {"INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
_STATUS_CODES = {"UNSET": 0, "OK": 1, "ERROR": 2}


def read_console_span(record: dict[str, Any]) -> Span:
    context, status = record["context"], values.mapping(record.get("status"))
    resource = values.mapping(record.get("resource"))
    start_ns = _time(record, "start_time")
    return Span(
        trace_id=_id(context["trace_id"], "trace_id", 32),
        span_id=_id(context.get("span_id"), "span_id", 16),
        parent_id=_id(record["parent_id"], "parent_id", 16) if record.get("parent_id") else None,
        name=str(record.get("name") or ""),
        start_ns=start_ns,
        end_ns=_time(record, "end_time") if record.get("end_time") else start_ns,
        attributes=values.mapping(record.get("attributes")),
        kind=_KINDS.get(str(record.get("kind")).removeprefix("SpanKind."), 1),
        status_code=_STATUS_CODES.get(str(status.get("status_code")), 0),
        status_message=str(status.get("description") or ""),
        events=[
            Event(str(event.get("name")), _time(event, "timestamp"), values.mapping(event.get("attributes")))
            for event in values.objects(record.get("events"), "events")
        ],
        resource=values.mapping(resource.get("attributes", resource)),
    )


def _id(value: Any, field: str, digits: int) -> str:
    text = str(value).lower().removeprefix("0x")
    if not re.fullmatch(f"[0-9a-f]{{{digits}}}", text):
        raise BadInput(f"{field} must be {digits} hex digits, not {str(value)[:40]!r}")
    return text


def _time(record: dict[str, Any], field: str) -> int:
    time_ns = values.time_ns(record.get(field))
    if time_ns is None:
        raise BadInput(f"{field} must be an ISO 8601 time, not {str(record.get(field))[:40]!r}")
    return time_ns


SPANS = Format(
    name="OpenTelemetry's console exporter",
    recognises=lambda record: "start_time" in record and "trace_id" in values.mapping(record.get("context")),
    read=lambda record: [read_console_span(record)],
)
LOGS = Format(name=SPANS.name, recognises=lambda each: {"severity_number", "body"} <= each.keys(), read=lambda _: ())
