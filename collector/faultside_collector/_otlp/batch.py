"""A request as a list of checked, redacted spans that are still in protobuf: what receivers hand to the span log."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector import _scrub
from faultside_collector._otlp import repair, wire
from faultside_collector._otlp.errors import OtlpError, TooLargeError
from faultside_collector._otlp.shrink import cut_span, shrink

MAX_REQUEST_ENTRIES = 1_000_000
"""Spans, scopes and resources in one request."""

MAX_SPAN_BYTES = 16 * 2**20
"""A span is cut to this. Classifying one takes about ten times its size in memory."""

MAX_HEADER_BYTES = 32 * 2**10
"""A resource or a scope is cut to this."""

NO_TRACE = bytes(16)
NO_SPAN = bytes(8)

_FRAMING = 6  # a tag and the longest length
_KEPT_REASONS = 10
_SCRUB_SPANS = 64
_LARGE_SPAN_BYTES = 2**14
_CACHED_HEADER_BYTES = 4096

_Header = trace_pb2.ResourceSpans | trace_pb2.ScopeSpans


@dataclass(slots=True, eq=False)
class Origin:
    """A `ResourceSpans` without its scopes and a `ScopeSpans` without its spans, serialized.

    Readers fill it in last, since either encoding may put these parts after the spans.
    """

    resource: bytes = b""
    scope: bytes = b""

    @property
    def size(self) -> int:
        return len(self.resource) + len(self.scope) + 2 * _FRAMING


@dataclass(slots=True)
class RawSpan:
    trace_id: bytes
    origin: Origin
    data: bytes

    @property
    def size(self) -> int:
        """No less than the size of a request that holds this span alone."""
        return len(self.data) + _FRAMING + self.origin.size


@dataclass(slots=True)
class Batch:
    spans: list[RawSpan]
    rejected: int = 0
    reasons: Sequence[str] = ()
    """Why the first few of the rejected spans were."""
    redacted: int = 0
    """Spans in which a secret or personal data was replaced."""
    cut: int = 0
    records: int = 0
    """Log records that `spans` carry."""
    ignored: int = 0
    """Log records that are of no use to us."""


class BatchBuilder:
    """Every reader goes through this, so that none can leave out a check or the redaction."""

    noun = "span"

    def __init__(self) -> None:
        self._spans: list[RawSpan] = []
        self._unchecked: list[RawSpan] = []
        self._redacted = 0
        self._rejected = 0
        self._cut = 0
        self._reasons: list[str] = []

    def add(self, origin: Origin, span: Any, /) -> None:
        """Takes a span, or raises OtlpError."""
        trace_id = span.trace_id
        check_ids(trace_id, span.span_id, span.parent_span_id)
        span.DiscardUnknownFields()  # they could not be redacted
        raw = RawSpan(trace_id, origin, span.SerializeToString())
        self._spans.append(raw)
        if len(raw.data) < _LARGE_SPAN_BYTES and not _scrub.masks_in_use():
            self._unchecked.append(raw)
            return
        if _scrub.scrub(span):  # before any cut, which could leave a part of a secret that is not known for one
            raw.data = span.SerializeToString()
            self._redacted += 1
        if len(raw.data) > MAX_SPAN_BYTES:
            raw.data = cut_span(span, MAX_SPAN_BYTES)
            self._cut += 1

    def reject(self, error: OtlpError) -> None:
        self._rejected += 1
        if len(self._reasons) < _KEPT_REASONS:
            self._reasons.append(f"{self.noun} {self._taken() + self._rejected}: {error}")

    def _taken(self) -> int:
        return len(self._spans)

    def finish(self) -> Batch:
        groups = (self._unchecked[at : at + _SCRUB_SPANS] for at in range(0, len(self._unchecked), _SCRUB_SPANS))
        return Batch(self._spans, self._rejected, self._reasons, self._redacted + sum(map(_redact, groups)), self._cut)


@dataclass(slots=True, frozen=True)
class Signal:
    """Requests of spans and of log records are laid out alike, and differ in what lies at the bottom."""

    keys: tuple[str, str, str]
    """What OTLP/JSON calls the three lists."""
    item: type[Message]
    builder: type[BatchBuilder]


TRACES = Signal(("resourceSpans", "scopeSpans", "spans"), trace_pb2.Span, BatchBuilder)


def _redact(spans: list[RawSpan]) -> int:
    """Tests the spans together, and one by one only if that finds something."""
    if not _scrub.may_hold_secret([span.data for span in spans]):
        return 0
    if len(spans) > 1:
        return sum(_redact([span]) for span in spans)
    message = trace_pb2.Span.FromString(spans[0].data)
    if changed := _scrub.scrub(message):
        spans[0].data = message.SerializeToString()
    return changed


def check_ids(trace_id: bytes, span_id: bytes, parent_id: bytes) -> None:
    if len(trace_id) != 16 or trace_id == NO_TRACE:
        raise OtlpError("the trace id must be 16 bytes (32 hex digits), not all zero")
    if len(span_id) != 8 or span_id == NO_SPAN:
        raise OtlpError("the span id must be 8 bytes (16 hex digits), not all zero")
    if parent_id and len(parent_id) != 8:
        raise OtlpError("the parent span id must be 8 bytes (16 hex digits), or empty")


def seal(header: _Header) -> bytes:
    """One half of an `Origin`: redacted, and small enough to be repeated in every record."""
    header.DiscardUnknownFields()
    data = header.SerializeToString()
    if len(data) > _CACHED_HEADER_BYTES:
        return _seal(header)
    return _seal_small(isinstance(header, trace_pb2.ResourceSpans), data, _scrub.masks_in_use())


@functools.lru_cache(maxsize=512)
def _seal_small(is_resource: bool, data: bytes, masks: object) -> bytes:
    """A sender repeats its resource in every request."""
    return _seal((trace_pb2.ResourceSpans if is_resource else trace_pb2.ScopeSpans).FromString(data))


def _seal(header: _Header) -> bytes:
    _scrub.scrub(header)
    data = header.SerializeToString()
    if len(data) > MAX_HEADER_BYTES:
        header.ClearField("schema_url")
        shrink(header.resource if isinstance(header, trace_pb2.ResourceSpans) else header.scope, MAX_HEADER_BYTES - 8)
        data = header.SerializeToString()
    return data


class EntryBudget:
    """Ends the reading of a request that is made of countless tiny parts."""

    def __init__(self) -> None:
        self._left = MAX_REQUEST_ENTRIES

    def spend(self, entries: int = 1) -> None:
        self._left -= entries
        if self._left < 0:
            raise TooLargeError(f"more than {MAX_REQUEST_ENTRIES:,} spans, scopes and resources; send smaller batches")


def read_protobuf(data: bytes, signal: Signal = TRACES) -> Batch:
    """Reads an export request, or a `TracesData` or `LogsData`, which is the same on the wire."""
    reader = _Reader(data, signal)
    for start, end in reader.children(0, len(data), 1, []):
        reader.resource_spans(start, end)
    return reader.batch.finish()


class _Reader:
    def __init__(self, data: bytes, signal: Signal) -> None:
        self.batch = signal.builder()
        self._item = signal.item
        self._data = data
        self._budget = EntryBudget()

    def children(self, start: int, end: int, child: int, others: list[bytes]) -> Iterator[tuple[int, int]]:
        """Where a message's children lie. Its other fields are added to `others`."""
        for number, field_start, payload, field_end in wire.fields(self._data, start, end):
            self._budget.spend()
            if number != child:
                others.append(self._data[field_start:field_end])
            elif payload == wire.SCALAR:
                raise OtlpError(f"not OTLP protobuf: expected a message at byte {field_start}")
            else:
                yield payload, field_end

    def resource_spans(self, start: int, end: int) -> None:
        header: list[bytes] = []
        origins = [self._scope_spans(*child) for child in self.children(start, end, 2, header)]
        resource = seal(repair.parse(trace_pb2.ResourceSpans, b"".join(header)))
        for origin in origins:
            origin.resource = resource

    def _scope_spans(self, start: int, end: int) -> Origin:
        origin = Origin()
        header: list[bytes] = []
        for span_start, span_end in self.children(start, end, 2, header):
            try:
                self.batch.add(origin, repair.parse(self._item, self._data[span_start:span_end]))
            except OtlpError as error:
                self.batch.reject(error)
        origin.scope = seal(repair.parse(trace_pb2.ScopeSpans, b"".join(header)))
        return origin


def pack(spans: Iterable[RawSpan], max_bytes: int) -> Iterator[bytes]:
    """Serializes spans, in order, as requests of at most `max_bytes`. A span that is larger gets one to itself."""
    request = _Request()
    for span in spans:
        if request.size + span.size > max_bytes and request.size:
            yield request.serialize()
            request = _Request()
        request.add(span)
    if request.size:
        yield request.serialize()


class _Request:
    def __init__(self) -> None:
        self.size = 0
        self._resources: list[tuple[bytes, list[list[bytes]]]] = []
        self._origin: Origin | None = None
        self._parts: list[bytes] = []

    def add(self, span: RawSpan) -> None:
        if span.origin is not self._origin:
            self._origin = origin = span.origin
            if not self._resources or self._resources[-1][0] != origin.resource:
                self._resources.append((origin.resource, []))
                self.size += len(origin.resource) + _FRAMING
            self._parts = [origin.scope]
            self._resources[-1][1].append(self._parts)
            self.size += len(origin.scope) + _FRAMING
        self._parts += (wire.head(2, len(span.data)), span.data)
        self.size += len(span.data) + _FRAMING

    def serialize(self) -> bytes:
        pieces: list[bytes] = []
        for resource, scopes in self._resources:
            inner = [resource]
            for parts in scopes:
                inner += (wire.head(2, sum(map(len, parts))), *parts)
            pieces += (wire.head(1, sum(map(len, inner))), *inner)
        return b"".join(pieces)
