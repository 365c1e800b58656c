"""A span that is too large for one record of Kafka's travels compressed, in parts that are spans themselves.

So each record is still plain OTLP of one trace, and goes to that trace's partition.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import zstandard
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector._otlp import Origin, OtlpError, RawSpan, pack, read_protobuf
from faultside_collector._otlp.batch import MAX_HEADER_BYTES, MAX_SPAN_BYTES
from faultside_collector._otlp.decode import Parsed, parse_batch

PART_SCOPE = "faultside.parts"

_ORIGIN = Origin(b"", trace_pb2.ScopeSpans(scope=InstrumentationScope(name=PART_SCOPE)).SerializeToString())
_OVERHEAD = 256
_MAX_REQUEST_BYTES = MAX_SPAN_BYTES + 4 * MAX_HEADER_BYTES


@dataclass(slots=True, frozen=True)
class Part:
    whole: str
    """The same for all parts of a span, and when they are sent again."""
    place: int
    count: int
    data: bytes


def split(span: RawSpan, max_bytes: int) -> list[RawSpan]:
    data, step = zstandard.compress(next(pack([span], span.size)), 1), max_bytes - _OVERHEAD
    whole = hashlib.sha256(step.to_bytes(8) + data).digest()[:8]
    starts, parts = range(0, len(data), step), []
    for place, start in enumerate(starts):
        part = trace_pb2.Span(trace_id=span.trace_id, span_id=whole, name="part of a large span")
        part.attributes.add(key="place").value.int_value = place
        part.attributes.add(key="count").value.int_value = len(starts)
        part.attributes.add(key="zstd").value.bytes_value = data[start : start + step]
        parts.append(RawSpan(span.trace_id, _ORIGIN, part.SerializeToString()))
    return parts


def part_of(parsed: Parsed) -> Part:
    """For a span whose scope is PART_SCOPE. Raises OtlpError."""
    values = [pair.value for pair in parsed.message.attributes]
    if len(values) != 3 or not 0 <= values[0].int_value < values[1].int_value < 2**16:
        raise OtlpError(f"a span in the scope {PART_SCOPE} is no part of a large span")
    return Part(parsed.span.span_id, values[0].int_value, values[1].int_value, values[2].bytes_value)


def join(parts: Sequence[bytes]) -> list[Parsed]:
    """The span, from all its parts in order. Anyone can write a part, so it is checked and redacted again."""
    data = b"".join(parts)
    try:
        if not 0 <= zstandard.frame_content_size(data) <= _MAX_REQUEST_BYTES:
            raise OtlpError("the parts of a span hold more than a span may")
        return parse_batch(read_protobuf(zstandard.decompress(data)))
    except zstandard.ZstdError:
        raise OtlpError("the parts of a large span are damaged") from None
