"""A trace as Jaeger's page downloads it, and its query API gives it."""

from collections.abc import Iterator
from typing import Any

from faultside_collector._files import exports, values
from faultside_collector._files.format import Format
from faultside_collector._files.values import Json, first
from faultside_collector._spans import Span


def _read(trace: Json) -> Iterator[Span]:
    for span in values.objects(trace["spans"], "spans"):
        process = values.mapping(
            span.get("process") or values.mapping(trace.get("processes")).get(str(span.get("processID")))
        )
        tags = _tags(span.get("tags"))
        start_ns = values.count(span.get("startTime")) * 1000
        failed = str(tags.pop("error", None)).lower() == "true"
        status = tags.pop("otel.status_code", None)
        yield exports.read_span(
            {
                "trace_id": span.get("traceID"),
                "span_id": span.get("spanID"),
                "parent_id": _parent(span),
                "name": span.get("operationName"),
                "kind": tags.pop("span.kind", None),
                "start_time_ns": start_ns or None,
                "end_time_ns": start_ns + values.count(span.get("duration")) * 1000,
                "status_code": "ERROR" if failed else status,
                "status_message": tags.pop("otel.status_description", None),
                "scope": {"name": first(tags, "otel.scope.name", "otel.library.name")},
                "events": [_event(log) for log in values.objects(span.get("logs"), "logs")],
                "resource": _tags(process.get("tags")),
                "service_name": process.get("serviceName"),
                "attributes": tags,
            }
        )


def _parent(span: Json) -> Any:
    """OTLP's links are stored as FOLLOWS_FROM, so only CHILD_OF is a parent."""
    for reference in values.objects(span.get("references"), "references"):
        if reference.get("refType") == "CHILD_OF" and reference.get("traceID") in (None, span.get("traceID")):
            return reference.get("spanID")
    return span.get("parentSpanID")


def _event(log: Json) -> Json:
    fields = _tags(log.get("fields"))
    time_ns = values.count(log.get("timestamp")) * 1000
    return {"name": fields.pop("event", "log"), "time_unix_nano": time_ns, "attributes": fields}


def _tags(tags: Any) -> Json:
    return {str(tag.get("key")): tag.get("value") for tag in values.objects(tags, "tags")}


JAEGER = Format(name="Jaeger", recognises=lambda record: {"traceID", "spans"} <= record.keys(), read=_read)
