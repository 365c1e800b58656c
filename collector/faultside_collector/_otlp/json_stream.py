"""Reads an OTLP/JSON request one span or log record at a time.

Parsed whole, JSON takes ten to thirty times its size in memory, and one span that is nested too deeply fails them all.
"""

import codecs
from collections.abc import Iterator
from typing import Any

from faultside_collector._json_cursor import Broken, Cursor, TooLarge, Unparsable
from faultside_collector._otlp.batch import TRACES, Batch, EntryBudget, Origin, Signal
from faultside_collector._otlp.errors import OtlpError, TooLargeError
from faultside_collector._otlp.from_json import item_message, resource_header, scope_header
from faultside_collector._otlp.repair import MAX_SPAN_FIELDS, valid_utf8

_WINDOW = 2**17
"""Bytes decoded at a time. A value of more than a few of these has its fields counted before it is parsed."""


class _UnreadableError(OtlpError):
    """A value was too much to parse, and has been stepped over."""


def read_json(data: bytes, signal: Signal = TRACES) -> Batch:
    reader = _Reader(_Scanner(data), signal)
    reader.request()
    return reader.batch.finish()


class _Reader:
    def __init__(self, scanner: "_Scanner", signal: Signal) -> None:
        self.batch = signal.builder()
        self._signal = signal
        self._resources, self._scopes, self._items = signal.keys
        self._scanner = scanner

    def request(self) -> None:
        for key in self._scanner.keys("an OTLP request"):
            if key == self._resources:
                for _ in self._scanner.items(key):
                    self._resource_spans()
            elif key.replace("_", "") == self._resources.lower():
                # Ignoring this as an unknown field would acknowledge the spans and lose them.
                raise OtlpError(f"OTLP/JSON keys are lowerCamelCase: send {self._resources}, not {key[:20]}")
            else:
                self._scanner.value()
        self._scanner.finish()

    def _resource_spans(self) -> None:
        header: dict[str, Any] = {}
        origins = []
        for key in self._scanner.keys(f"each item of {self._resources}"):
            if key == self._scopes:
                origins += [self._scope_spans() for _ in self._scanner.items(key)]
            else:
                self._keep(key, header)
        resource = resource_header(header)
        for origin in origins:
            origin.resource = resource

    def _scope_spans(self) -> Origin:
        header: dict[str, Any] = {}
        origin = Origin()
        for key in self._scanner.keys(f"each item of {self._scopes}"):
            if key == self._items:
                for _ in self._scanner.items(key):
                    self._span(origin)
            else:
                self._keep(key, header)
        origin.scope = scope_header(header)
        return origin

    def _keep(self, key: str, header: dict[str, Any]) -> None:
        value = self._scanner.value()
        if key in ("resource", "scope", "schemaUrl"):
            header[key] = value

    def _span(self, origin: Origin) -> None:
        try:
            item = self._scanner.value()
        except _UnreadableError as error:
            self.batch.reject(error)
            return
        try:
            self.batch.add(origin, item_message(item, self._signal))
        except OtlpError as error:
            self.batch.reject(error)


class _Scanner:
    """The cursor, with the limits that a request from anyone needs, and OTLP's errors."""

    def __init__(self, data: bytes) -> None:
        data = valid_utf8(data)
        pieces = (data[at : at + _WINDOW] for at in range(0, len(data), _WINDOW))
        self._cursor = Cursor(codecs.iterdecode(pieces, "utf-8-sig"))
        self._budget = EntryBudget()

    def keys(self, what: str) -> Iterator[str]:
        """The caller reads each key's value."""
        if self._cursor.peek() != "{":
            raise OtlpError(f"{what} must be a JSON object")
        return self._counted(self._cursor.fields())

    def items(self, what: str) -> Iterator[None]:
        """The caller reads each item."""
        if self._cursor.peek() == "[":
            yield from self._counted(self._cursor.items())
        elif self.value() is not None:
            raise OtlpError(f"{what} must be a JSON array")

    def value(self) -> Any:
        try:
            try:
                return self._cursor.value(_WINDOW)
            except (TooLarge, Unparsable):
                return self._measured_value()
        except Broken as broken:
            raise _invalid(broken) from None
        except TooLarge:
            raise TooLargeError(f"a value has more than {MAX_SPAN_FIELDS:,} fields") from None

    def finish(self) -> None:
        if self._cursor.peek():
            raise _invalid(self._cursor.expected("nothing after the request"))

    def _measured_value(self) -> Any:
        length, tokens = self._cursor.measure(8 * MAX_SPAN_FIELDS)
        cause = f"more than {MAX_SPAN_FIELDS:,} fields"
        if tokens <= 6 * MAX_SPAN_FIELDS:
            try:
                return self._cursor.value()
            except Unparsable as error:
                self._budget.spend(1000)
                cause = error.cause
        self._cursor.skip(length)
        raise _UnreadableError(cause)

    def _counted(self, members: Iterator[Any]) -> Iterator[Any]:
        try:
            for member in members:
                self._budget.spend()
                yield member
        except Broken as broken:
            raise _invalid(broken) from None


def _invalid(broken: Broken) -> OtlpError:
    return OtlpError(f"not valid JSON on line {broken.line}: {broken.cause}")
