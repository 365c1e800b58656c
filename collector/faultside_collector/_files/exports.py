"""Spans as other tools export them: plain objects, whose ids and times are spelt in many ways."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.problems import BadInput
from faultside_collector._files.values import Json, first
from faultside_collector._otlp import Batch, encode_json
from faultside_collector._otlp.from_json import read_document
from faultside_collector._spans import STATUS_ERROR, Event, Span
from faultside_collector._values import parse_json

TRACE_ID = ("trace_id", "traceId", "traceID", "TraceId")
SPAN_ID = ("span_id", "spanId", "spanID", "SpanId")
START = ("start_time_unix_nano", "startTimeUnixNano", "start_time_ns", "start_time", "startTime")
KINDS = {"INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}

_END = tuple(key.replace("start", "end") for key in START)
_PARENT_ID = ("parent_span_id", "parentSpanId", "parent_id", "parentId")
_HEX = re.compile(r"[0-9a-f]+")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")


def ids_of(record: Json) -> tuple[str | None, str | None]:
    holder = record | values.mapping(record.get("context"))
    return values.name(first(holder, *TRACE_ID)), values.name(first(holder, *SPAN_ID))


def read_span(record: Json, *, service: str | None = None) -> Span:
    """A span with OTLP's fields under any of their usual names. `service` stands in where it names none."""
    trace_id, span_id = ids_of(record)
    if not (trace_id and span_id):
        raise BadInput("a span has no trace id or no span id")
    start_ns = moment(record, *START)
    if start_ns is None:
        raise BadInput(f"span {span_id[:40]} has no start time")
    end_ns = moment(record, *_END) or start_ns
    status = record.get("status")
    status = {"code": status} if isinstance(status, str) else values.mapping(status)
    code = str(first(status, "code", "status_code") or first(record, "status_code", "statusCode")).upper()
    resource = attributes_of(first(record, "resource", "resource_attributes"))
    resource = attributes_of(resource.get("attributes", resource))
    attributes = attributes_of(record.get("attributes"))
    service = values.name(record.get("service_name") or attributes.get("aws.local.service")) or service
    scope = values.mapping(first(record, "scope", "instrumentationScope", "instrumentation_scope"))
    events = values.objects(parse_json(first(record, "events", "span_events") or None), "events")
    kind = str(record.get("kind")).upper().removeprefix("SPANKIND.").removeprefix("SPAN_KIND_")
    return Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_id=values.name(first(record, *_PARENT_ID)),
        name=str(first(record, "name", "span_name") or ""),
        start_ns=start_ns,
        end_ns=end_ns,
        attributes=attributes,
        kind=KINDS.get(kind) or (int(kind) if kind in tuple("2345") else 1),
        status_code=STATUS_ERROR if code.endswith("ERROR") or code == "2" else int(code.endswith("OK") or code == "1"),
        status_message=str(first(status, "message", "description") or record.get("status_message") or ""),
        events=[_event(event, end_ns) for event in events],
        resource=({"service.name": service} if service else {}) | resource,
        scope=values.name(scope.get("name")) or "",
        dropped=values.count(first(record, "dropped_attributes_count", "droppedAttributesCount")),
    )


def _event(event: Json, end_ns: int) -> Event:
    time_ns = moment(event, "time_unix_nano", "timeUnixNano", "timestamp", "time") or end_ns
    return Event(str(first(event, "name", "event_name")), time_ns, attributes_of(event.get("attributes")))


def attributes_of(value: Any) -> Json:
    """Without the empty cells that a table gives each span for the attributes of the others."""
    value = parse_json(value)
    if value and not isinstance(value, dict):
        raise BadInput("attributes must be an object")
    return {key: item for key, item in (value or {}).items() if item is not None and item == item}  # NaN is not itself


def moment(record: Json, *keys: str) -> int | None:
    """The time under the first of the keys that has one."""
    key = next((key for key in keys if record.get(key) not in (None, "", "NaT")), None)
    if key is None:
        return None
    time_ns = values.time_ns(record[key], nanos=key.lower().endswith(("nano", "_ns")))
    if time_ns is None:
        raise BadInput(f"{key} must be an ISO 8601 or a Unix time, not {str(record[key])[:40]!r}")
    return time_ns


def hex_id(text: str, digits: int) -> str:
    """An id as OTLP has it. One of another kind or length is replaced by a hash, which keeps the tree's shape."""
    plain = base64.b64decode(text).hex() if _BASE64.fullmatch(text) else text.lower().removeprefix("0x")
    if len(plain) <= digits and _HEX.fullmatch(plain):
        return plain.zfill(digits)
    return hashlib.blake2b(plain.encode(), digest_size=digits // 2).hexdigest()


def own_trace_ids(spans: Sequence[Span]) -> Iterator[tuple[bytes, str]]:
    """The trace ids that had to be hashed, each with the id by which its owner knows the run."""
    for name in dict.fromkeys(span.trace_id for span in spans):
        plain = name.lower().removeprefix("0x")
        if not (_BASE64.fullmatch(name) or (len(plain) <= 32 and _HEX.fullmatch(plain))):
            yield bytes.fromhex(hex_id(name, 32)), name


def to_batch(spans: Sequence[Span]) -> Batch:
    """By way of OTLP, so that exports are checked and redacted as all other spans are."""
    renamed = (
        replace(
            span,
            trace_id=hex_id(span.trace_id, 32),
            span_id=hex_id(span.span_id, 16),
            parent_id=span.parent_id and hex_id(span.parent_id, 16),
        )
        for span in spans
    )
    return read_document(encode_json(renamed))
