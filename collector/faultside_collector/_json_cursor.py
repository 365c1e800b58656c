"""Walks JSON of any size through a window of its text. The standard decoder parses each value that is asked for."""

import json
import re
from collections.abc import Iterator
from typing import Any

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+("?)|[][{},]', re.DOTALL)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_LONGEST_TOKEN = len("-Infinity")
_DECODER = json.JSONDecoder()


class Broken(Exception):
    """The text is not valid JSON. `found` is the character at fault, or nothing at the end."""

    def __init__(self, cause: str, line: int, column: int, found: str = "") -> None:
        self.cause, self.line, self.column, self.found = cause, line, column, found


class Unparsable(Broken):
    """The value may be valid, and Python's decoder cannot take it."""


class TooLarge(Exception):
    pass


class Cursor:
    """A place in the text, with as much after it as the value being read needs."""

    blank = re.compile(r"[ \t\r\n]*")

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._text = ""
        self._at = 0
        self.line = 1
        self.column = 0

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            if (blank := self.blank.match(self._text, self._at)) and blank.end() > self._at:
                self._move(blank.end())
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def ahead(self, size: int) -> str:
        while len(self._text) - self._at < size and self._extend():
            pass
        return self._text[self._at : self._at + size]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        self.column += found
        return found

    def fields(self) -> Iterator[str]:
        """The keys of the object that starts here. The caller reads each key's value."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise self.expected("a key")
            key = self.value()
            if not self.take(":"):
                raise self.expected("':'")
            yield key

    def items(self) -> Iterator[None]:
        """Of the array that starts here. The caller reads each."""
        return self._members("[", "]")

    def value(self, limit: float = float("inf")) -> Any:
        """Read one value, of about `limit` characters at most. If that fails, the cursor stays at its start."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if _SURROGATE_ESCAPE.search(self._text, self._at, end):
                    value = _without_lone_surrogates(value)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN >= len(self._text)
                if unfinished and len(self._text) - self._at > limit:
                    raise TooLarge from None
                if unfinished and self._extend():
                    continue
                raise self._explain(error) from None
            except RecursionError:
                raise Unparsable("the JSON is nested too deeply", self.line, self.column) from None
            except ValueError:
                raise Unparsable("a number has too many digits", self.line, self.column) from None
            if isinstance(value, int | float) and end + _LONGEST_TOKEN >= len(self._text) and self._extend():
                continue
            self._move(end)
            return value

    def measure(self, most: int) -> tuple[int, int]:
        """The length of the value that starts here, and how many strings and marks it holds, without parsing it."""
        depth = count = length = 0
        while count <= most:
            token = _TOKEN.search(self._text, self._at + length)
            if token is None or token[1] == "":
                if not self._extend():
                    raise Broken("the record is cut off", self.line, self.column)
                continue
            mark = self._text[token.start()]
            if mark in "]}," and depth == 0:
                return token.start() - self._at, count
            depth += (mark in "[{") - (mark in "]}")
            count, length = count + 1, token.end() - self._at
            if depth == 0:
                return length, count
        raise TooLarge

    def skip(self, length: int) -> None:
        self._move(self._at + length)

    def skip_line(self) -> None:
        while (end := self._text.find("\n", self._at)) < 0:
            self._move(len(self._text))
            if not self._extend():
                return
        self._move(end + 1)

    def expected(self, what: str) -> Broken:
        found = self.peek()
        return Broken(f"expected {what}" if found else "the record is cut off", self.line, self.column, found)

    def _members(self, opener: str, closer: str) -> Iterator[None]:
        if not self.take(opener):
            raise self.expected(repr(opener))
        more = not self.take(closer)
        while more:
            yield
            more = not self.take(closer)
            if more and not self.take(","):
                raise self.expected(f"',' or '{closer}'")

    def _extend(self) -> bool:
        # Growing by a factor keeps the time linear although a long value is parsed again after each extension.
        parts = [self._text[self._at :]]
        added = 0
        for chunk in self._chunks:
            parts.append(chunk)
            added += len(chunk)
            if added > 3 * len(parts[0]):
                break
        if added:
            self._text, self._at = "".join(parts), 0
        return bool(added)

    def _move(self, to: int) -> None:
        last_break = self._text.rfind("\n", self._at, to)
        if last_break < 0:
            self.column += to - self._at
        else:
            self.line += self._text.count("\n", self._at, to)
            self.column = to - last_break - 1
        self._at = to

    def _explain(self, error: json.JSONDecodeError) -> Broken:
        breaks = self._text.count("\n", self._at, error.pos)
        column = error.colno - 1 if breaks else self.column + error.pos - self._at
        found = self._text[error.pos : error.pos + 1]
        cut = found in ("", "\n") or error.msg.startswith("Unterminated")
        cause = "the record is cut off" if cut else f"{error.msg.removesuffix(' at').lower()} at column {column + 1}"
        return Broken(cause, self.line + breaks, column, found)


def _without_lone_surrogates(value: Any) -> Any:
    """Half of a surrogate pair, left where a recorder cut a string, cannot be written out again."""
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
