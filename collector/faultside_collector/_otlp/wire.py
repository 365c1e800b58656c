"""Just enough of protobuf's wire format to take a request apart, and put one together, without parsing its spans.

The protobuf library can only parse a whole message, all or nothing, and may need a hundred times its size to do so.
"""

from collections.abc import Iterator
from functools import lru_cache

from faultside_collector._otlp.errors import OtlpError

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5

SCALAR = -1
"""Stands in for the start of the payload of a field that is not length-delimited."""


def fields(data: bytes, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Yields each field of a message as (number, start of the field, start of its payload or SCALAR, end)."""
    try:
        while position < end:
            start = position
            tag = data[position]
            position += 1
            if tag > 0x7F:
                tag, position = read_varint(data, start)
            wire_type = tag & 7
            payload = SCALAR
            if wire_type == _DELIMITED:
                length, payload = read_varint(data, position)
                position = payload + length
            elif wire_type == _VARINT:
                position = read_varint(data, position)[1]
            elif wire_type == _FIXED64:
                position += 8
            elif wire_type == _FIXED32:
                position += 4
            else:
                raise OtlpError(f"not OTLP protobuf: unknown wire type at byte {start}")
            if tag < 8:
                raise OtlpError(f"not OTLP protobuf: no field number at byte {start}")
            if position > end:
                raise OtlpError(f"not OTLP protobuf, or cut short: the field at byte {start} runs past the end")
            yield tag >> 3, start, payload, position
    except IndexError:
        raise OtlpError("not OTLP protobuf, or cut short: it ends inside a field") from None


@lru_cache(maxsize=8192)
def head(number: int, length: int) -> bytes:
    """What precedes a string, bytes or message. OTLP numbers all such fields below 16, so a tag is one byte."""
    parts = [number << 3 | _DELIMITED]
    while length > 0x7F:
        parts.append(length & 0x7F | 0x80)
        length >>= 7
    parts.append(length)
    return bytes(parts)


def delimited(number: int, payload: bytes) -> bytes:
    return head(number, len(payload)) + payload


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number and where it ends. Raises IndexError if the data ends first."""
    value = shift = 0
    while shift < 70:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    raise OtlpError(f"not OTLP protobuf: overlong number before byte {position}")
