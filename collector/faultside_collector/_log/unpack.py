"""A log record as spans, each both decoded and still in the redacted protobuf that the store keeps."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from faultside_collector._log import Record
from faultside_collector._otlp import encode_protobuf, pack, read_protobuf, wire
from faultside_collector._otlp.decode import OnReject, decode_packed
from faultside_collector._spans import Span

Encoded = tuple[tuple[bytes, bytes], bytes]
"""A span's resource and scope, and the span as a field of that scope."""

_PIECE_BYTES = 2**19


def unpack(record: Record, on_reject: OnReject) -> list[tuple[Span, Encoded]]:
    """Raises OtlpError if the record is not OTLP."""
    if record.redacted:
        rejected: list[str] = []
        spans = decode_packed(record.data, rejected.append)
        if not rejected:
            return list(zip(spans, _slices(record.data), strict=True))
    batch = read_protobuf(encode_protobuf(record.spans(on_reject)) if record.data.startswith(b"{") else record.data)
    for reason in batch.reasons:
        on_reject(reason)
    pieces = pack(batch.spans, _PIECE_BYTES)
    return [pair for piece in pieces for pair in zip(decode_packed(piece), _slices(piece), strict=True)]


def repack(spans: Iterable[Encoded]) -> bytes:
    """An OTLP request of just these spans."""
    pieces = []
    for (resource, scope), group in groupby(spans, itemgetter(0)):
        fields = [scope, *(field for _, field in group)]
        size = sum(map(len, fields))
        scope_head = wire.head(2, size)
        pieces += [wire.head(1, len(resource) + len(scope_head) + size), resource, scope_head, *fields]
    return b"".join(pieces)


def _slices(data: bytes) -> Iterator[Encoded]:
    """The spans of a request that has been checked already, cut out without being parsed."""
    for _, resource_start, resource_end in _children(data, 0, len(data), 1)[1]:
        resource, scopes = _children(data, resource_start, resource_end, 2)
        for _, scope_start, scope_end in scopes:
            scope, spans = _children(data, scope_start, scope_end, 2)
            origin = resource, scope
            yield from [(origin, data[start:end]) for start, _, end in spans]


def _children(data: bytes, start: int, end: int, child: int) -> tuple[bytes, list[tuple[int, int, int]]]:
    """A message's own fields, and for each child the start of its field, the start of its payload and its end."""
    own, children = [], []
    for number, field_start, payload, field_end in wire.fields(data, start, end):
        if number == child:
            children.append((field_start, payload, field_end))
        else:
            own.append(data[field_start:field_end])
    return b"".join(own), children
