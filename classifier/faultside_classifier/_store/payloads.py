"""How spans are written to the store: compressed, and with what a run resends written only once.

A *plain* payload is an OTLP request, compressed or, as the first release wrote it, not. In a *shared* payload the long
texts are cut into pieces, about one for each message, and replaced by the numbers of those pieces. It holds only the
pieces that its run had not sent before, and is compressed against the run's earlier shared payloads, so those must be
read first. Nothing is shared between runs: deleting a run deletes all of its bytes.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from operator import sub
from typing import Any, NamedTuple

import zstandard
from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector._otlp import RawSpan, pack, wire
from faultside_collector._otlp.decode import Parsed, parse_packed
from faultside_collector._spans import Event, Span
from faultside_collector._splitter import Splitter

# These are part of the stored format.
_REFERENCE = "\0"
"""Starts a text that stands for pieces: then the number of their separator, and each piece's number less the last's."""
_SEPARATORS = ("},{", "}, {", "},\n", "\n\n", "), ")
_PIECE_FIELD = 2
_DICTIONARY_BYTES = 2**15

_SHORTEST_SHARED = 128
_SHORTEST_PROSE_CUT = 2**14
_NEW_PIECES_BEFORE_KEPT = 16
_threads = threading.local()


def request_of(spans: Sequence[RawSpan]) -> bytes:
    return b"".join(pack(spans, sys.maxsize))


def compress(request: bytes) -> bytes:
    if not hasattr(_threads, "compressor"):
        _threads.compressor = zstandard.ZstdCompressor(level=1)
    payload: bytes = _threads.compressor.compress(request)
    return payload


def read_plain(payload: bytes) -> list[Parsed]:
    return parse_packed(zstandard.decompress(payload) if payload.startswith(zstandard.FRAME_HEADER) else payload)


class _Head(NamedTuple):
    """The start of a reference, the number of the last piece in that, and the text that it stands for."""

    reference: str
    number: int
    text: str


class Pieces:
    """The long texts of one run. Its shared payloads must all pass through, in order, to be written or to be read."""

    __slots__ = ("_head", "_numbers", "_splitter", "_tail", "_texts", "_unwritten")

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._numbers: dict[str, int] = {}
        self._unwritten: list[bytes] = []
        self._tail = b""
        self._splitter = Splitter()
        self._head = _Head("", 0, "")

    def take_texts(self, parsed: Parsed) -> tuple[RawSpan, int]:
        """Takes the long texts out of the message. Returns what is left, and its size with the new pieces."""
        written = len(self._unwritten)
        for value in _string_values(parsed.message):
            text = value.string_value
            if len(text) >= _SHORTEST_SHARED or text.startswith(_REFERENCE):
                value.string_value = self._reference(text)
        raw = parsed.raw()
        return raw, len(raw.data) + sum(map(len, self._unwritten[written:]))

    def write(self, spans: Sequence[RawSpan]) -> bytes:
        """For spans from `take_texts`."""
        data = b"".join([*self._unwritten, request_of(spans)])
        payload = zstandard.ZstdCompressor(level=1, dict_data=self._dictionary()).compress(data)
        self._unwritten, self._tail = [], (self._tail + data)[-_DICTIONARY_BYTES:]
        return payload

    def read(self, payload: bytes) -> bytes:
        """The payload's OTLP request, whose spans need `restore` or `restore_raw`."""
        data = zstandard.ZstdDecompressor(dict_data=self._dictionary()).decompress(payload)
        self._tail = (self._tail + data)[-_DICTIONARY_BYTES:]
        for number, start, text_start, end in wire.fields(data, 0, len(data)):
            if number != _PIECE_FIELD:
                return data[start:]
            self._texts.append(data[text_start:end].decode())
        return b""

    def restore(self, span: Span) -> Span:
        events = [Event(event.name, event.time_ns, self._restored(event.attributes)) for event in span.events]
        return replace(span, attributes=self._restored(span.attributes), events=events or ())

    def restore_raw(self, span: RawSpan) -> RawSpan:
        message = trace_pb2.Span.FromString(span.data)
        for value in _string_values(message):
            value.string_value = self._restored(value.string_value)
        return replace(span, data=message.SerializeToString())

    def _restored(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text_of(value) if value.startswith(_REFERENCE) else value
        if isinstance(value, dict):
            return {key: self._restored(item) for key, item in value.items()}
        return list(map(self._restored, value)) if isinstance(value, list) else value

    def _text_of(self, reference: str) -> str:
        """A history mostly begins as the last one did, and copying that is far quicker than joining it again."""
        separator, head = _SEPARATORS[int(reference[1])], self._head
        if not (head.reference and reference.startswith(head.reference)):
            head = _Head(reference[:2], 0, "")
        steps = map(int, reference[len(head.reference) :].split(","))
        _, *numbers = accumulate(steps, initial=head.number)
        text = head.text + separator.join(map(self._texts.__getitem__, numbers))
        if len(numbers) > _NEW_PIECES_BEFORE_KEPT and 2 * len(text) >= len(self._head.text):
            end = len(text) - len(self._texts[numbers[-1]])
            self._head = _Head(reference[: reference.rindex(",") + 1], numbers[-2], text[:end])
        return text

    def _reference(self, text: str) -> str:
        known = self._numbers
        for number in range(len(known), len(self._texts)):  # a mere reader never needs these
            known[self._texts[number]] = number
        separator = _separator(text)
        is_whole = separator > 2 and len(text) < _SHORTEST_PROSE_CUT
        pieces = [text] if is_whole else self._splitter.split(text, _SEPARATORS[separator])
        numbers = [known[piece] if piece in known else self._add(piece) for piece in pieces]
        return f"{_REFERENCE}{separator}{','.join(map(str, map(sub, numbers, [0, *numbers])))}"

    def _add(self, piece: str) -> int:
        self._numbers[piece] = number = len(self._texts)
        self._texts.append(piece)
        self._unwritten.append(wire.delimited(_PIECE_FIELD, piece.encode()))
        return number

    def _dictionary(self) -> Any:
        return zstandard.ZstdCompressionDict(self._tail, zstandard.DICT_TYPE_RAWCONTENT) if self._tail else None


def _separator(text: str) -> int:
    """What stands between the messages of a history that is written like this. A wrong guess only costs room."""
    if not text.startswith(("[", "{")):
        return 3 if "\n\n" in text else 4
    head = text[:80]
    return 2 if "\n" in head else 1 if head.partition(":")[2].startswith(" ") else 0


def _string_values(span: trace_pb2.Span) -> Iterator[Any]:
    holders: list[Any] = [span, *span.events[:]]
    values = [pair.value for holder in holders for pair in holder.attributes[:]]
    for value in values:
        match value.WhichOneof("value"):
            case "string_value":
                yield value
            case "array_value":
                values += value.array_value.values[:]
            case "kvlist_value":
                values += [pair.value for pair in value.kvlist_value.values[:]]
