"""Parses one protobuf message within a memory bound, mending text that is not UTF-8."""

import codecs
import re
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from faultside_collector._otlp import wire
from faultside_collector._otlp.errors import OtlpError

MAX_SPAN_FIELDS = 500_000
"""Fields in one span, nested ones included. An attribute is four."""

MAX_DEPTH = 96
"""Levels of messages within a span. With the request's own, that is the 100 that protobuf parsers accept."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODED_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")
_REPLACEMENT = "\ufffd"
_PIECE = 2**20
_LISTS = (1, 2, 3, 4, 5, 6, 9, 11, 13, 15)
"""Every field number at which OTLP has a message or a list."""
_NO_LIST_TAG = bytes(byte for byte in range(256) if byte & 7 != 2 or (byte & 0x7F) >> 3 not in _LISTS)

M = TypeVar("M", bound=Message)


def clean_text(text: str) -> str:
    """Replaces lone surrogates, which Python strings can hold and UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub(_REPLACEMENT, text)


def parse(kind: type[M], data: bytes) -> M:
    # A field takes two bytes or more. Those that take room beyond their bytes start with one of a few tags.
    if len(data) <= 2 * MAX_SPAN_FIELDS or len(data.translate(None, _NO_LIST_TAG)) <= MAX_SPAN_FIELDS // 2:
        try:
            return kind.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            pass
    try:
        return kind.FromString(_Rewriter(data).message(kind.DESCRIPTOR, 0, len(data), 0))
    except DecodeError:
        raise OtlpError("not valid protobuf") from None


class _Rewriter:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._fields = 0

    def message(self, descriptor: Any, start: int, end: int, depth: int) -> bytes:
        if depth > MAX_DEPTH:
            raise OtlpError("values are nested too deeply")
        parts = []
        for number, field_start, payload, field_end in wire.fields(self._data, start, end):
            self._fields += 1
            if self._fields > MAX_SPAN_FIELDS:
                raise OtlpError(f"more than {MAX_SPAN_FIELDS:,} fields")
            field = descriptor.fields_by_number.get(number) if payload != wire.SCALAR else None
            if field is not None and field.type == FieldDescriptor.TYPE_MESSAGE:
                parts.append(wire.delimited(number, self.message(field.message_type, payload, field_end, depth + 1)))
            elif field is not None and field.type == FieldDescriptor.TYPE_STRING:
                parts.append(wire.delimited(number, valid_utf8(self._data[payload:field_end])))
            else:
                parts.append(self._data[field_start:field_end])
        return b"".join(parts)


def valid_utf8(text: bytes) -> bytes:
    if text.isascii():
        return text
    # In pieces, because one emoji makes a Python string four bytes a character.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    # One replacement for a surrogate, as in `clean_text`, where the codec alone would give three.
    text = _ENCODED_SURROGATE.sub(_REPLACEMENT.encode(), text)
    starts = range(0, len(text), _PIECE)
    return b"".join(decoder.decode(text[at : at + _PIECE], at == starts[-1]).encode() for at in starts)
