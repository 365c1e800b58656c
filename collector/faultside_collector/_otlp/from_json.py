"""Rewrites OTLP/JSON as protobuf messages.

Protobuf's own JSON parser will not do: it reads OTLP's hex ids as base64, and gives up on a whole batch for one fault.
"""

import base64
import binascii
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector._otlp.batch import TRACES, Batch, Origin, Signal, seal
from faultside_collector._otlp.errors import OtlpError
from faultside_collector._otlp.logs import EVENT_NAME, LOGS
from faultside_collector._otlp.repair import MAX_DEPTH, clean_text

Json = Mapping[str, Any]

_INT64 = range(-(2**63), 2**63)
_UINT64 = range(2**64)
_UINT32 = range(2**32)
_ENUM = range(-(2**31), 2**31)
_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,2})?")
_UNDERSCORED = re.compile(r"_([a-z])")


def read_document(document: object) -> Batch:
    """Reads a parsed request of spans or log records, as files hold it: also with base64 ids and in snake_case."""
    request = as_object(document, "an OTLP request")
    if "resource_spans" in request or "resource_logs" in request:
        request = _camel_case(request, 0)
    signal = LOGS if "resourceLogs" in request and "resourceSpans" not in request else TRACES
    batch, (resources, scopes, items) = signal.builder(), signal.keys
    for of_resource in _objects(request, resources):
        resource = resource_header(of_resource)
        for of_scope in _objects(of_resource, scopes):
            origin = Origin(resource, scope_header(of_scope))
            for item in _list(of_scope, items):
                try:
                    batch.add(origin, item_message(item, signal, base64_ids=True))
                except OtlpError as error:
                    batch.reject(error)
    return batch.finish()


def item_message(item: object, signal: Signal, *, base64_ids: bool = False) -> Message:
    return _record_message(item, base64_ids) if signal is LOGS else span_message(item, base64_ids=base64_ids)


def resource_header(source: Json) -> bytes:
    return seal(fill_resource(trace_pb2.ResourceSpans(), source))


def scope_header(source: Json) -> bytes:
    return seal(fill_scope(trace_pb2.ScopeSpans(), source))


def fill_resource(target: trace_pb2.ResourceSpans, source: Json) -> trace_pb2.ResourceSpans:
    target.schema_url = _text(source, "schemaUrl")
    if (resource := source.get("resource")) is not None:
        _attributes(target.resource, as_object(resource, "resource"), 1)
    return target


def fill_scope(target: trace_pb2.ScopeSpans, source: Json) -> trace_pb2.ScopeSpans:
    target.schema_url = _text(source, "schemaUrl")
    if (scope := source.get("scope")) is not None:
        _attributes(target.scope, as_object(scope, "scope"), 1)
        target.scope.name = _text(scope, "name")
        target.scope.version = _text(scope, "version")
    return target


def span_message(item: object, *, base64_ids: bool = False) -> trace_pb2.Span:
    source = as_object(item, "a span")
    span = trace_pb2.Span(
        trace_id=_id(source, "traceId", base64_ids),
        span_id=_id(source, "spanId", base64_ids),
        parent_span_id=_id(source, "parentSpanId", base64_ids),
        trace_state=_text(source, "traceState"),
        flags=_integer(source, "flags", _UINT32),
        name=_text(source, "name"),
        kind=_enum(source, "kind", trace_pb2.Span.SpanKind.Value),
        start_time_unix_nano=_integer(source, "startTimeUnixNano", _UINT64),
        end_time_unix_nano=_integer(source, "endTimeUnixNano", _UINT64),
        dropped_events_count=_integer(source, "droppedEventsCount", _UINT32),
        dropped_links_count=_integer(source, "droppedLinksCount", _UINT32),
    )
    _attributes(span, source, 0)
    for event in _objects(source, "events"):
        time = _integer(event, "timeUnixNano", _UINT64)
        _attributes(span.events.add(time_unix_nano=time, name=_text(event, "name")), event, 1)
    for link in _objects(source, "links"):
        target = span.links.add(
            trace_id=_id(link, "traceId", base64_ids),
            span_id=_id(link, "spanId", base64_ids),
            trace_state=_text(link, "traceState"),
            flags=_integer(link, "flags", _UINT32),
        )
        _attributes(target, link, 1)
    if status := source.get("status"):
        span.status.message = _text(as_object(status, "status"), "message")
        span.status.code = _enum(status, "code", trace_pb2.Status.StatusCode.Value)
    return span


def _record_message(item: object, base64_ids: bool) -> logs_pb2.LogRecord:
    source = as_object(item, "a log record")
    record = logs_pb2.LogRecord(
        trace_id=_id(source, "traceId", base64_ids),
        span_id=_id(source, "spanId", base64_ids),
        time_unix_nano=_integer(source, "timeUnixNano", _UINT64),
        observed_time_unix_nano=_integer(source, "observedTimeUnixNano", _UINT64),
    )
    if name := _text(source, "eventName"):  # older versions of the message have no such field
        record.attributes.add(key=EVENT_NAME).value.string_value = name
    _attributes(record, source, 1)
    if (body := source.get("body")) is not None:
        _value(record.body, as_object(body, "body"), 3)
    return record


def as_object(value: object, what: str) -> Json:
    if not isinstance(value, dict):
        raise OtlpError(f"{what} must be a JSON object")
    return value


def _attributes(target: Any, source: Json, depth: int) -> None:
    _pairs(target.attributes, _objects(source, "attributes"), depth + 1)
    if "droppedAttributesCount" in source:
        target.dropped_attributes_count = _integer(source, "droppedAttributesCount", _UINT32)


def _pairs(target: Any, pairs: list[Json], depth: int) -> None:
    for pair in pairs:
        added = target.add()
        try:
            # The usual attribute, without a check: protobuf raises on any other type and on a lone surrogate.
            added.key = pair["key"]
            if (text := pair["value"].get("stringValue")) is not None:
                added.value.string_value = text
                continue
        except (KeyError, AttributeError, TypeError, ValueError):
            added.key = _text(pair, "key")
        if (value := pair.get("value")) is not None:
            _value(added.value, as_object(value, "an attribute's value"), depth + 1)


def _value(target: common_pb2.AnyValue, source: Json, depth: int) -> None:
    if depth + 2 > MAX_DEPTH:
        raise OtlpError("values are nested too deeply")
    if source.get("stringValue") is not None:
        target.string_value = _text(source, "stringValue")
    elif (number := source.get("intValue")) is not None:
        # JavaScript sends every whole number as an integer, however large.
        if isinstance(number, int | float) and not _INT64.start <= number < _INT64.stop:
            target.double_value = _double(number)
        else:
            target.int_value = _integer(source, "intValue", _INT64)
    elif (flag := source.get("boolValue")) is not None:
        if not isinstance(flag, bool):
            raise OtlpError("boolValue must be true or false")
        target.bool_value = flag
    elif (number := source.get("doubleValue")) is not None:
        target.double_value = _double(number)
    elif (array := source.get("arrayValue")) is not None:
        target.array_value.SetInParent()
        for item in _objects(as_object(array, "arrayValue"), "values"):
            _value(target.array_value.values.add(), item, depth + 2)
    elif (pairs := source.get("kvlistValue")) is not None:
        target.kvlist_value.SetInParent()
        _pairs(target.kvlist_value.values, _objects(as_object(pairs, "kvlistValue"), "values"), depth + 2)
    elif source.get("bytesValue") is not None:
        target.bytes_value = _base64(_text(source, "bytesValue"), "bytesValue")


def _list(source: Json, key: str) -> list[Any]:
    value = source.get(key)
    if value is None:
        return []
    if not isinstance(value, list):
        raise OtlpError(f"{key} must be a JSON array")
    return value


def _objects(source: Json, key: str) -> list[Json]:
    items = _list(source, key)
    for item in items:
        if not isinstance(item, dict):
            raise OtlpError(f"each item of {key} must be a JSON object")
    return items


def _text(source: Json, key: str) -> str:
    value = source.get(key)
    if isinstance(value, str):
        return value if value.isascii() else clean_text(value)
    if value is None:
        return ""
    raise OtlpError(f"{key} must be a string")


def _id(source: Json, key: str, base64_ids: bool) -> bytes:
    text = _text(source, key)
    if base64_ids and text.endswith("="):
        return _base64(text, key)
    try:
        return binascii.unhexlify(text)
    except ValueError:
        raise OtlpError(f"{key} must be hex" + (", not base64" if text.endswith("=") else "")) from None


def _base64(text: str, key: str) -> bytes:
    try:
        return base64.b64decode(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise OtlpError(f"{key} must be base64") from None


def _integer(source: Json, key: str, bounds: range) -> int:
    value = source.get(key)
    if value is None:
        return 0
    if isinstance(value, str) and len(value) <= 20 and value.isascii() and value.isdigit():
        value = int(value)
    if type(value) is int and value in bounds:
        return value
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = Decimal(value)
    if isinstance(value, float | Decimal) and bounds.start <= value < bounds.stop and value == int(value):
        return int(value)
    raise OtlpError(f"{key} must be a whole number from {bounds.start} to {bounds.stop - 1}")


def _double(value: Any) -> float:
    try:
        if not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise OtlpError("doubleValue must be a number")


def _enum(source: Json, key: str, by_name: Callable[[str], int]) -> Any:
    """OTLP asks for numbers. Names are taken too, as the OpenTelemetry Collector takes them."""
    value = source.get(key)
    if isinstance(value, str) and value.isascii() and value.isidentifier():
        try:
            return by_name(value)
        except ValueError:
            raise OtlpError(f"{key} must be a number") from None
    return _integer(source, key, _ENUM)


def _camel_case(value: Any, depth: int) -> Any:
    if depth > 2 * MAX_DEPTH:
        return value
    if isinstance(value, list):
        return [_camel_case(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {_UNDERSCORED.sub(lambda m: m[1].upper(), k): _camel_case(v, depth + 1) for k, v in value.items()}
    return value
