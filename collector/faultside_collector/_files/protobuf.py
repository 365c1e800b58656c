"""OTLP protobuf files, cut into requests that are small enough to decode.

A file holds either export requests end to end, which protobuf reads as one, or requests that each follow their length:
in four bytes, as the OpenTelemetry Collector's file exporter writes it, or as a varint, as `writeDelimitedTo` does.
"""

import re
from collections.abc import Iterator

from faultside_collector._files.problems import BadInput
from faultside_collector._files.sources import Bytes
from faultside_collector._otlp import wire

SPLIT_ABOVE = 1 << 23
_LARGEST_FIELD = 1 << 28
_LENGTH_DELIMITED = 2
_RESOURCE_SPANS = 0x0A
_SECOND_FIELD = 0x12
_LIST_TAGS = (_RESOURCE_SPANS, _SECOND_FIELD, _SECOND_FIELD)
"""The tags of resource_spans, of scope_spans within it, and of spans within that."""
_START = re.compile(rb"(?:|(?P<fixed>[\0-\x08]...)|(?P<varint>[\x80-\xff]{0,4}[\x01-\x7f]))\n[^\0]", re.DOTALL)


def is_protobuf(head: bytes) -> bool:
    # The first tag is also a line feed. The tag of a second field follows soon, and is no character of any text.
    return bool(_START.match(head)) and _SECOND_FIELD in head[:512]


def read_requests(stream: Bytes) -> Iterator[bytes]:
    reader, start = _Reader(stream), _START.match(stream.head)
    if not (start and start.lastgroup):
        yield from reader.pieces(None, 0)
        return
    while first := stream.read(1):
        size = int.from_bytes(first + reader.take(3), "big") if start["fixed"] else reader.varint(first)
        yield from reader.pieces(size, 0)


class _Reader:
    def __init__(self, stream: Bytes) -> None:
        self._stream = stream
        self._offset = 0

    def pieces(self, size: int | None, depth: int) -> Iterator[bytes]:
        """A message of `size` bytes (None: all that is left) as several that share out the items of its list."""
        end = None if size is None else self._offset + size
        header = b""
        while end is None or self._offset < end:
            first = self._stream.read(1)
            if not first and end is None:
                return
            self._offset += 1
            if not first or first[0] & 0x87 != _LENGTH_DELIMITED:
                raise BadInput("not valid OTLP protobuf: " + ("a field is damaged" if first else "the file is cut off"))
            tag, length = first[0], self.varint()
            if tag != _LIST_TAGS[depth]:
                header += wire.delimited(tag >> 3, self.take(length))
            elif length <= SPLIT_ABOVE or depth + 1 == len(_LIST_TAGS):
                yield header + wire.delimited(tag >> 3, self.take(length))
            else:
                yield from (header + wire.delimited(tag >> 3, piece) for piece in self.pieces(length, depth + 1))

    def take(self, size: int) -> bytes:
        if size > _LARGEST_FIELD:
            raise BadInput(f"not valid OTLP protobuf: one field is larger than {_LARGEST_FIELD >> 20} MB")
        data = self._stream.read(size)
        if len(data) < size:
            raise BadInput("not valid OTLP protobuf: the file is cut off")
        self._offset += size
        return data

    def varint(self, first: bytes = b"") -> int:
        data = first or self.take(1)
        while data[-1] > 0x7F and len(data) < 10:
            data += self.take(1)
        return wire.read_varint(data, 0)[0]
