"""Writes the history that a model is shown. An agent resends nearly all of it, so each message is encoded once.

A history that is too long for one attribute keeps every message in its place. The opening, the latest and those that
the run has not yet sent have their text. The others are stubs, each marked with the reference of its full copy.
"""

import itertools
import os
from collections.abc import Iterable

from faultside._chat.encoding import encode_message, encode_stub
from faultside._chat.messages import Message
from faultside._runs import Run
from faultside._state import settings
from faultside._values import Copier, small_json, to_json

REF, STUB = "faultside.ref", "faultside.stub"
_VALUES_OF_TEXT = 8
_VALUES_OF_STUBS = 32
"""Budgets, as multiples of `max_value_bytes`."""
_OPENING_MESSAGES = 2
_SHORT_HISTORY = 8
_SHORT_MESSAGE = 200
"""A stub would be no shorter."""
_GENERATION_CHARACTERS = 8 << 20


class _Known:
    """What has been made of one message. It holds only text, so no later change by the app can reach it."""

    __slots__ = ("number", "sent_in", "size", "stub", "whole")

    def __init__(self, size: int) -> None:
        self.number = next(_memory.numbers)
        self.size = size
        self.whole = self.stub = ""
        self.sent_in = 0


class _Memory:
    """Messages by their content, in two generations: those that outlive one without being used are dropped."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.numbers = itertools.count()
        self.prefix = os.urandom(4).hex()
        self.recent: dict[object, _Known] = {}
        self._older: dict[object, _Known] = {}
        self._room = _GENERATION_CHARACTERS

    def add(self, key: tuple[object, ...]) -> _Known:
        size = sum([len(item) for item in key if type(item) is str])
        known = self._older.get(key) or _Known(size)
        self._room -= size + _SHORT_MESSAGE
        if self._room < 0:
            self._older, self.recent, self._room = self.recent, {}, _GENERATION_CHARACTERS
        self.recent[key] = known
        return known


_memory = _Memory()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_memory.forget)  # Or two processes would give out the same references.


def encode_history(messages: list[Message], run: Run) -> tuple[str, bool]:
    """The JSON, and whether messages were left out even as stubs."""
    room = _VALUES_OF_TEXT * settings.max_value_bytes
    if len(messages) <= _SHORT_HISTORY and _size(text := _array(encode_message(m, run) for m in messages)) <= room:
        return text, False
    known = _recall(messages, run)

    def whole(place: int) -> str:
        each = known[place]
        each.whole = each.whole or encode_message(messages[place], run)
        return each.whole

    places = range(len(known))
    by_importance = [*places[:_OPENING_MESSAGES], *reversed(places[_OPENING_MESSAGES:])]
    texts = [""] * len(known)
    if settings.capture_content:
        if sum([each.size for each in known]) <= room and _size(text := _array(map(whole, places))) <= room:
            return text, False
        long = [place for place in by_importance if known[place].size > _SHORT_MESSAGE]
        unsent = [place for place in long if known[place].sent_in != run.trace_id]
        # The newest first, as a message that has just been changed in place is.
        unsent.sort(key=lambda place: -known[place].number)
        for wanted in (long, unsent):
            left = room
            for place in wanted:
                if (left := left - _size(whole(place))) < 0:
                    break
                texts[place] = _marked(whole(place), REF, known[place])
                known[place].sent_in = run.trace_id
    left = _VALUES_OF_STUBS * settings.max_value_bytes
    for place in by_importance:
        if not texts[place]:
            each = known[place]
            if not each.stub:
                is_short = each.size <= _SHORT_MESSAGE or not settings.capture_content
                each.stub = whole(place) if is_short else _marked(encode_stub(messages[place]), STUB, each)
            if (left := left - len(each.stub)) < 0:
                break
            texts[place] = each.stub
    return _array(filter(None, texts)), left < 0


def _recall(messages: list[Message], run: Run) -> list[_Known]:
    """Strings keep their hashes, so an unchanged message is found without being read."""
    limit = settings.max_value_bytes
    # Whatever else the encoding depends on.
    recipe = (limit, id(settings.redact), settings.capture_content or run.key)
    found = []
    for message in messages:
        key: tuple[object, ...] = (recipe, message.role, _hashable(message.name, limit))
        for part in message.parts:
            value, call_id, name = part.value, part.id, part.name
            key += (
                part.type,
                part.is_error,
                call_id if call_id is None or type(call_id) is str else _hashable(call_id, limit),
                name if name is None or type(name) is str else _hashable(name, limit),
                type(value) is str,
                value if type(value) is str else _hashable(value, limit),
            )
        found.append(_memory.recent.get(key) or _memory.add(key))
    return found


def _hashable(value: object, limit: int) -> str | None:
    if value is None or type(value) is str:
        return value
    return small_json(value, limit) or to_json(Copier(_VALUES_OF_TEXT * limit, hide_secrets=False).copy(value))


def _marked(message: str, key: str, known: _Known) -> str:
    return f'{message[:-1]},"{key}":"{_memory.prefix}.{known.number:x}"}}'


def _array(messages: Iterable[str]) -> str:
    return f"[{','.join(messages)}]"


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
