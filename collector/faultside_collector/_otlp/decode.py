"""From OTLP to `Span`."""

import base64
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector._otlp.batch import NO_SPAN, Batch, Origin, RawSpan, check_ids, read_protobuf
from faultside_collector._otlp.errors import OtlpError
from faultside_collector._otlp.from_json import read_document
from faultside_collector._spans import Event, Link, Span

OnReject = Callable[[str], object]
"""Told why, once for each span that is left out. Without one, a bad span raises OtlpError."""

REMOTE_PARENT_FLAGS = 0x300  # "it is known whether the parent is remote", and "it is"


@dataclass(slots=True)
class Parsed:
    """A span, with the OTLP that it was read from."""

    span: Span
    origin: Origin
    message: trace_pb2.Span

    def raw(self) -> RawSpan:
        return RawSpan(self.message.trace_id, self.origin, self.message.SerializeToString())


def decode_protobuf(data: bytes, on_reject: OnReject | None = None) -> list[Span]:
    """The spans of a serialized request, with secrets redacted. Raises OtlpError if it is not one."""
    return decode_batch(read_protobuf(data), on_reject)


def decode_json(document: object, on_reject: OnReject | None = None) -> list[Span]:
    """The spans of a parsed OTLP/JSON request, with secrets redacted. Raises OtlpError if it is not one."""
    return decode_batch(read_document(document), on_reject)


def decode_batch(batch: Batch, on_reject: OnReject | None = None) -> list[Span]:
    return [each.span for each in parse_batch(batch, on_reject)]


def decode_packed(data: bytes, on_reject: OnReject | None = None) -> list[Span]:
    """`decode_protobuf` for what `pack` wrote, which needs no second redaction."""
    return [each.span for each in parse_packed(data, on_reject)]


def parse_batch(batch: Batch, on_reject: OnReject | None = None) -> list[Parsed]:
    for index in range(batch.rejected):
        reason = batch.reasons[index] if index < len(batch.reasons) else "another span is invalid"
        if on_reject is None:
            raise OtlpError(reason)
        on_reject(reason)
    spans = []
    for origin, group in groupby(batch.spans, lambda raw: raw.origin):
        resource = _attributes(trace_pb2.ResourceSpans.FromString(origin.resource).resource.attributes)
        scope = trace_pb2.ScopeSpans.FromString(origin.scope).scope.name
        messages = (trace_pb2.Span.FromString(raw.data) for raw in group)
        spans += [Parsed(_span(message, resource, scope), origin, message) for message in messages]
    return spans


def parse_packed(data: bytes, on_reject: OnReject | None = None) -> list[Parsed]:
    try:
        spans = []
        for of_resource in trace_pb2.TracesData.FromString(data).resource_spans[:]:
            resource, header = _attributes(of_resource.resource.attributes), _header(of_resource, "resource")
            for of_scope in of_resource.scope_spans[:]:
                scope, origin = of_scope.scope.name, Origin(header, _header(of_scope, "scope"))
                spans += [Parsed(_span(message, resource, scope), origin, message) for message in of_scope.spans[:]]
    except (DecodeError, UnicodeDecodeError, OtlpError):
        return parse_batch(read_protobuf(data), on_reject)
    return spans


def _header(group: Any, name: str) -> bytes:
    own = {name: getattr(group, name)} if group.HasField(name) else {}
    header: bytes = type(group)(schema_url=group.schema_url, **own).SerializeToString()
    return header


def _span(span: trace_pb2.Span, resource: dict[str, Any], scope: str) -> Span:
    trace_id, span_id, parent_id, status = span.trace_id, span.span_id, span.parent_span_id, span.status
    check_ids(trace_id, span_id, parent_id)
    dropped = span.dropped_attributes_count + span.dropped_events_count
    events: list[Event] | tuple[()] = ()
    if raw_events := span.events:
        events = [Event(event.name, event.time_unix_nano, _attributes(event.attributes)) for event in raw_events]
        dropped += sum(event.dropped_attributes_count for event in raw_events)
    return Span(
        trace_id.hex(),
        span_id.hex(),
        parent_id.hex() if parent_id and parent_id != NO_SPAN else None,
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        _attributes(span.attributes),
        span.kind,
        status.code,
        status.message,
        events,
        resource,
        scope,
        dropped,
        span.flags & REMOTE_PARENT_FLAGS == REMOTE_PARENT_FLAGS,
        [_link(link) for link in links] if (links := span.links) else (),
    )


def _link(link: trace_pb2.Span.Link) -> Link:
    return Link(link.trace_id.hex(), link.span_id.hex(), _attributes(link.attributes))


def _attributes(pairs: Any) -> dict[str, Any]:
    # Most values are non-empty strings and non-zero integers, which need no question about their type. Slicing is
    # faster than iterating, which protobuf ends with an IndexError.
    return {pair.key: (value := pair.value).string_value or value.int_value or _value(value) for pair in pairs[:]}


def _values(values: Iterable[common_pb2.AnyValue]) -> list[Any]:
    return [value.string_value or _value(value) for value in values]


def _value(value: common_pb2.AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return _values(value.array_value.values[:])
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "string_value" | "int_value" | "double_value" | "bool_value" as kind:
            return getattr(value, kind)
        case _:
            return None
