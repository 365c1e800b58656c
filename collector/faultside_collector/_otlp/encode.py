"""From `Span` to OTLP."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector._otlp.decode import REMOTE_PARENT_FLAGS
from faultside_collector._otlp.from_json import fill_resource, fill_scope, span_message
from faultside_collector._spans import Span


def encode_json(spans: Iterable[Span]) -> dict[str, Any]:
    """An OTLP/JSON request, ready for `json.dumps`. Spans keep their order."""
    return {
        "resourceSpans": [
            {
                "resource": {"attributes": key_values(resource)},
                "scopeSpans": [
                    {"scope": {"name": scope}, "spans": [_span(span) for span in of_scope]}
                    for scope, of_scope in itertools.groupby(of_resource, lambda span: span.scope)
                ],
            }
            for resource, of_resource in itertools.groupby(spans, lambda span: span.resource)
        ]
    }


def encode_protobuf(spans: Iterable[Span]) -> bytes:
    """A serialized `ExportTraceServiceRequest`. Spans keep their order."""
    request = trace_pb2.TracesData()
    for source in encode_json(spans)["resourceSpans"]:
        resource_spans = fill_resource(request.resource_spans.add(), source)
        for scope in source["scopeSpans"]:
            fill_scope(resource_spans.scope_spans.add(), scope).spans.extend(map(span_message, scope["spans"]))
    return request.SerializeToString()


def _span(span: Span) -> dict[str, Any]:
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id or "",
        "flags": REMOTE_PARENT_FLAGS if span.remote_parent else 0,
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "attributes": key_values(span.attributes),
        "droppedAttributesCount": span.dropped,
        "events": [
            {"name": event.name, "timeUnixNano": str(event.time_ns), "attributes": key_values(event.attributes)}
            for event in span.events
        ],
        "links": [
            {"traceId": link.trace_id, "spanId": link.span_id, "attributes": key_values(link.attributes)}
            for link in span.links
        ],
        "status": {"code": span.status_code, "message": span.status_message},
    }


def key_values(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def any_value(value: object) -> dict[str, Any]:
    match value:
        case None:
            return {}
        case bool():
            return {"boolValue": value}
        case int() if -(2**63) <= value < 2**63:
            return {"intValue": str(value)}
        case float() if math.isfinite(value):
            return {"doubleValue": value}
        case float():
            return {"doubleValue": "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"}
        case list() | tuple():
            return {"arrayValue": {"values": [any_value(item) for item in value]}}
        case Mapping():
            return {"kvlistValue": {"values": key_values(value)}}
        case _:
            return {"stringValue": str(value)}
