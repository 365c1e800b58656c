"""Agents send their whole history with every model call. Within a run, each message in it is read only once.

Nothing is taken on trust: a message is known by its whole text, so one that was changed in place is a new message.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import orjson

from faultside_collector._steps import Message, ModelStep, Step
from faultside_collector._values import parse_json

Read = Callable[[Sequence[Any]], list[Message]]

_SHORTEST_HISTORY = 4096
_SMALL_GROUP = 8
_NEW_BEFORE_KEPT = 2**15
_scan = json.JSONDecoder().raw_decode
_OPENING = re.compile(r"[ \t\r\n]*")
_AFTER_ITEM = re.compile(r"[ \t\r\n]*(?:,[ \t\r\n]*|(\]))")
_KEY = re.compile(r"""[ \t\r\n]*("[^"\\]*")[ \t\r\n]*:[ \t\r\n]*""")
_AFTER_VALUE = re.compile(r"[ \t\r\n]*(?:,|(\}))")
_run: ContextVar["Resent | None"] = ContextVar("resent", default=None)


class History(list[dict[str, Any]]):
    """Parsed JSON objects, which other spans of the run share. Do not change them."""


def parse_history(value: object) -> Any:
    """`parse_json` for a history or a request. Its lists of objects may come as a `History`."""
    resent = _run.get()
    if resent and isinstance(value, str) and len(value) >= _SHORTEST_HISTORY:
        try:
            return resent.parse(value)
        except (ValueError, RecursionError):
            pass
    return parse_json(value)


def read_history(items: Sequence[Any], read: Read) -> list[Message]:
    """`read(items)`, for a reader that joins a message only to an assistant's message just before it."""
    resent = _run.get()
    return resent.messages(items, read) if resent and isinstance(items, History) else read(items)


def read_flattened(item: Mapping[str, Any], read: Callable[[Mapping[str, Any]], list[Message]]) -> list[Message]:
    """`read(item)`, for a message that comes as several attributes. Do not change what it returns."""
    resent = _run.get()
    if resent is None or set(map(type, item.values())) != {str}:
        return read(item)
    key = read, *item, *item.values()
    if (messages := resent.flattened.get(key)) is None:
        messages = resent.flattened[key] = read(item)
    return messages


@dataclass(slots=True)
class _Item:
    text: str
    value: dict[str, Any]
    gap: str = ""
    next: "_Item | None" = None
    """What followed it last time, after the gap."""


class Resent:
    """What one run has sent so far."""

    __slots__ = ("_by_id", "_groups", "_items", "_last_parsed", "_last_read", "_messages", "flattened")

    def __init__(self) -> None:
        self._items: dict[str, _Item] = {}
        self._groups: dict[int, tuple[list[Any], list[Message]]] = {}
        """Items that are read together, and their messages, by the identity of the first."""
        self._messages: dict[tuple[object, ...], Message] = {}
        self._by_id: dict[int, Message] = {}
        self.flattened: dict[tuple[object, ...], list[Message]] = {}
        # Most histories begin with the whole of the last, which one comparison then settles.
        self._last_parsed: tuple[str, list[dict[str, Any]], _Item] | None = None
        """The text and values of a history, up to its last item, and that item."""
        self._last_read: tuple[list[Any], list[Message]] = [], []

    def read(self, read_step: Callable[..., Step], *args: Any) -> Step:
        """In whatever way the step is read, a message that is equal to an earlier one is the very same object."""
        token = _run.set(self)
        try:
            step = read_step(*args)
        finally:
            _run.reset(token)
        if isinstance(step, ModelStep) and step.messages and not step.continues:
            step.messages = self._shared(step.messages)
        if step.history:
            step.history = self._shared(step.history)
        return step

    def parse(self, text: str) -> Any:
        """Raises ValueError for anything but the usual shapes."""
        value, end = self._object(text) if text.startswith("{") else self._array(text, 0)
        if text[end:].strip(" \t\r\n"):
            raise ValueError("more than one value")
        return value

    def messages(self, items: History, read: Read) -> list[Message]:
        known, read_before = self._last_read
        start, messages = (len(known), read_before[:]) if items[: len(known)] == known else (0, [])
        while start < len(items):
            group = self._groups.get(id(items[start]))
            if group is None or items[start : start + len(group[0])] != group[0]:
                group = self._group(items, start, read)
            messages += group[1]
            start += len(group[0])
        # An assistant's message may yet have another joined to it.
        if messages and messages[-1].role != "assistant" and 2 * len(items) >= len(known):
            self._last_read = items, messages[:]
        return messages

    def _group(self, items: History, start: int, read: Read) -> tuple[list[Any], list[Message]]:
        """The fewest items from `start` to which no later one can be joined, or else all that are left."""
        size = 1
        while True:
            some = items[start : start + size]
            messages = read(some)
            if not messages or messages[-1].role != "assistant":
                self._groups[id(some[0])] = group = some, self._shared(messages)
                return group
            if start + size >= len(items):
                return some, messages
            size += 1 if size < _SMALL_GROUP else size

    def _shared(self, messages: Sequence[Message]) -> list[Message]:
        known = self._by_id
        return [message if id(message) in known else self._first(message) for message in messages]

    def _first(self, message: Message) -> Message:
        calls = [(request.id, request.arguments.text) for request in message.requests]
        key = message.role, message.content.text, message.call_id, message.reasoning, *calls
        if (known := self._messages.get(key)) == message:
            return known or message
        self._messages[key] = self._by_id[id(message)] = message
        return message

    def _object(self, text: str) -> tuple[dict[str, Any], int]:
        fields: dict[str, Any] = {}
        at = 1
        while True:
            key = _expect(_KEY, text, at)
            at, name = key.end(), orjson.loads(key[1])
            if text.startswith("[{", at):
                fields[name], at = self._array(text, at)
            else:
                end = _scan(text, at)[1]
                fields[name], at = orjson.loads(text[at:end]), end
            after = _expect(_AFTER_VALUE, text, at)
            at = after.end()
            if after[1]:
                return fields, at

    def _array(self, text: str, at: int) -> tuple[History, int]:
        if not text.startswith("[", at):
            raise ValueError("not a list")
        at = _expect(_OPENING, text, at + 1).end()
        start, last = at, self._last_parsed
        # It is replaced only now and then, since that takes a copy, and never by a short list such as the tools.
        worth_keeping = len(last[0]) // 2 if last else 0
        if last and text.startswith(last[0], at) and text.startswith(last[2].text, at + len(last[0])):
            at, values, item = at + len(last[0]), History(last[1]), last[2]
            worth_keeping = len(last[0]) + len(item.text) + _NEW_BEFORE_KEPT
        else:
            values, item = History(), self._item(text, at)
        while True:
            values.append(item.value)
            at += len(item.text)
            following = item.next
            if following and text.startswith(item.gap, at) and text.startswith(following.text, at + len(item.gap)):
                at += len(item.gap)
            else:
                after = _expect(_AFTER_ITEM, text, at)
                if after[1]:
                    if at - start > worth_keeping:
                        self._last_parsed = text[start : at - len(item.text)], values[:-1], item
                    return values, after.end()
                at = after.end()
                item.gap, item.next = after[0], (following := self._item(text, at))
            item = following

    def _item(self, text: str, at: int) -> _Item:
        if not text.startswith("{", at):
            raise ValueError("not an object")
        written = text[at : _scan(text, at)[1]]
        if written not in self._items:
            self._items[written] = _Item(written, orjson.loads(written))
        return self._items[written]


def _expect(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    if found := pattern.match(text, at):
        return found
    raise ValueError("not JSON")
