"""JSON values from a stream of text, however they are laid out: one a line, indented, or in an array.

This module finds where records start, so that a file of any size is read in pieces and a bad record costs nothing but
itself.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from faultside_collector._files.sources import UNDECODABLE
from faultside_collector._json_cursor import Broken, Cursor, TooLarge, Unparsable

SPLIT_ABOVE = 1 << 23
"""Characters beyond which an object's long lists are read item by item."""
LARGEST_RECORD = 1 << 28

_OPENS_BLOCK = re.compile(r"[\[{][ \t]*\n")
_OPENS_ARRAY = re.compile(r"\[[ \t]*[\[\]{\n]")


@dataclass(slots=True, frozen=True)
class LongList:
    """A list whose items can be read one by one, each in a copy of the object around it."""

    keys: tuple[str, ...]
    after: str | None = None
    """The key that must have been read first."""
    within: tuple["LongList", ...] = ()


@dataclass(slots=True)
class Record:
    line: int
    value: Any
    array: int | None = None
    """Which of the file's outermost arrays holds it."""


@dataclass(slots=True)
class Unreadable:
    line: int
    cause: str
    prose: bool = False
    """The line does not even start as JSON does."""


class _Cursor(Cursor):
    blank = re.compile(r"[\s\ufeff\x1a\x1e]*")  # also marks left by joining files, by DOS, and by JSON text sequences


def read_records(chunks: Iterator[str], lists: Sequence[LongList] = ()) -> Iterator[Record | Unreadable]:
    cursor = _Cursor(chunks)
    arrays = 0
    while first := cursor.peek():
        if first == "{":
            yield from _record(cursor, None, lists)
        elif _OPENS_ARRAY.match(cursor.ahead(256)):
            arrays += 1
            yield from _array(cursor, arrays, lists)
        else:
            start = cursor.ahead(40).partition("\n")[0]
            cause = "neither text nor OTLP protobuf" if UNDECODABLE in start else f"not a JSON object: {start!r}"
            yield Unreadable(cursor.line, cause, prose=True)
            cursor.skip_line()
        cursor.take(",")  # lines copied out of an array


def _array(cursor: Cursor, number: int, lists: Sequence[LongList]) -> Iterator[Record | Unreadable]:
    opened = cursor.line
    cursor.take("[")
    while not cursor.take("]"):
        if not cursor.peek():
            yield Unreadable(opened, "not valid JSON: the array that opens here is cut off")
            return
        on_first_line = cursor.line == opened
        for item in _record(cursor, number, lists):
            # After a bad first line: was that one item of an indented array, or the whole of it?
            if isinstance(item, Unreadable) and on_first_line and not (cursor.peek() and cursor.column):
                yield Unreadable(item.line, f"{item.cause}; the rest of the line was not read")
                return
            yield item
        cursor.take(",")


def _record(cursor: Cursor, array: int | None, lists: Sequence[LongList]) -> Iterator[Record | Unreadable]:
    line, column = cursor.line, cursor.column
    indented = bool(_OPENS_BLOCK.match(cursor.ahead(256)))
    try:
        for value in _pieces(cursor, lists):
            yield Record(line, value, array)
        return
    except Broken as broken:
        # A line that is cut off swallows the next, so the decoder's complaint is about the wrong line.
        if indented or broken.line == line:
            problem = Unreadable(broken.line, _cause(broken))
        else:
            problem = Unreadable(line, "not valid JSON: the record is cut off")
    except TooLarge:
        problem = Unreadable(line, f"one record is larger than {LARGEST_RECORD >> 20} MB")
    _skip_record(cursor, column, indented)
    yield problem


def _cause(broken: Broken) -> str:
    if broken.found == UNDECODABLE:
        return f"column {broken.column + 1} is not text; save the file as UTF-8 or UTF-16"
    return broken.cause if isinstance(broken, Unparsable) else f"not valid JSON: {broken.cause}"


def _skip_record(cursor: Cursor, column: int, indented: bool) -> None:
    """Move to the next line that can start a record: any line, or in indented text one that opens as far left."""
    cursor.skip_line()
    while indented and (first := cursor.peek()):
        if cursor.column < column or (cursor.column == column and first in "{["):
            return
        cursor.skip_line()


def _pieces(cursor: Cursor, lists: Sequence[LongList]) -> Iterator[Any]:
    """A value: whole if it is small, else as several of the same shape that share out the items of its long list."""
    divisible = bool(lists) and cursor.peek() == "{"
    try:
        yield cursor.value(min(SPLIT_ABOVE, LARGEST_RECORD) if divisible else LARGEST_RECORD)
        return
    except TooLarge:
        if not divisible:
            raise
    header: dict[str, Any] = {}
    divided = False
    for key in cursor.fields():
        long = next((each for each in lists if key in each.keys and each.after in (None, *header)), None)
        if long and cursor.peek() == "[":
            divided = True
            for _ in cursor.items():
                yield from ({**header, key: [piece]} for piece in _pieces(cursor, long.within))
        else:
            header[key] = cursor.value(LARGEST_RECORD)
    if not divided:
        yield header
