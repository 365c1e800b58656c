"""Reads and writes of an agent's memory."""

import time
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from faultside import _attributes as attr
from faultside._content import Captured, capture, describe, fingerprint, label
from faultside._recording import Recording
from faultside._redaction import REDACTED, is_secret_name
from faultside._runs import key_for
from faultside._state import settings
from faultside._target import Target
from faultside._values import is_a, stored_fields

_KEY_ARGUMENTS = frozenset({"key", "k", "id", "name", "path", "namespace", "topic"})
_VALUE_ARGUMENTS = ("value", "content", "text", "data")
_REVISION_FIELDS = ("revision", "version")


class _MemoryCall(Recording):
    edge = "model-memory"
    callee_kind = "memory"
    facts = frozenset({"store", "key", "revision"})

    _secret = False
    """The entry is one such as `password`."""
    _value_slot: ClassVar[str]
    _value_print: str | None = None

    @classmethod
    def declare(cls, name: str, target: Target | None, options: dict[str, Any]) -> dict[str, Any]:
        # The default must be the same for a store's reads and its writes.
        options["store"] = options["store"] or (target and target.owner) or "memory"
        return {attr.CALLEE_NAME: label(options["store"])}

    def record_store(self, store: object) -> None:
        if store is not None:
            self.attributes[attr.MEMORY_STORE] = self.attributes[attr.CALLEE_NAME] = label(store)

    def record_key(self, key: object) -> None:
        if key is not None:
            self._secret = is_a(key, str) and is_secret_name(key)
            text, _, cut, named = capture(key, self.run) if settings.capture_content else _across_runs(key)
            if not cut:
                self.attributes[attr.MEMORY_KEY] = text or named or ""

    def _take_key(self, arguments: dict[str, Any]) -> None:
        """Every argument that helps to name the entry is part of its key: `get(user_id, key)` has one for each user."""
        names = [name for name in arguments if name in _KEY_ARGUMENTS or name.endswith(("_id", "_key"))]
        names = [name for name in names if not is_secret_name(name)]
        if names:
            parts = [label(arguments.pop(name)) for name in sorted(names)]
            self.record_key("/".join(parts))
            self._secret = any(map(is_secret_name, parts))

    def put(self, slot: str, value: object, *, cut: bool = False) -> None:
        hidden = self._secret and settings.capture_content and value is not None
        super().put(slot, REDACTED if hidden else value, cut=cut)
        if slot == self._value_slot and not settings.capture_content and not cut:
            self._value_print = _across_runs(value)[3]

    def finish(self) -> None:
        if self._value_print and (entry := self.attributes.get(attr.MEMORY_KEY)):
            # Bound to the entry, so that nobody can see that two entries hold the same value.
            self.attributes[attr.MEMORY_FINGERPRINT] = fingerprint(entry + self._value_print, key_for(b"memory"))

    def _note_revision(self, fields: Mapping[Any, Any]) -> None:
        for name in _REVISION_FIELDS:
            if attr.MEMORY_REVISION not in self.attributes and type(fields.get(name)) is int:
                self.record({"revision": fields[name]})


class MemoryRead(_MemoryCall):
    kind = "memory_read"
    operation = "search_memory"
    facts = _MemoryCall.facts | {"age", "hit", "raw"}
    _value_slot = attr.OUTPUT

    def begin(self, arguments: dict[str, Any]) -> None:
        super().begin(arguments)
        # A search within one user's notes does not read the entry that the user's id names.
        if not arguments.keys() & {"query", "q", "question", "text"}:
            self._take_key(arguments)

    def record_output(self, value: object, *, cut: bool = False) -> None:
        super().record_output(value, cut=cut)
        missed = value is None or (type(value) in (list, tuple, dict, set, str) and not value)
        self.attributes.setdefault(attr.MEMORY_HIT, not missed)
        fields = _fields(value)
        self._note_revision(fields)
        written = fields.get("updated_at")
        written = written.timestamp() if written is not None and type(written).__name__ == "datetime" else written
        if isinstance(written, int | float) and 1e9 < written <= time.time():
            self.attributes.setdefault(attr.MEMORY_AGE, time.time() - written)

    def raised(self, error: BaseException) -> None:
        if isinstance(error, KeyError | FileNotFoundError):
            self.attributes.setdefault(attr.MEMORY_HIT, False)
        else:
            super().raised(error)


class MemoryWrite(_MemoryCall):
    kind = "memory_write"
    operation = "upsert_memory"
    reads_returned_errors = True
    _value_slot = attr.INPUT

    _given: Mapping[str, Any] = MappingProxyType({})

    def begin(self, arguments: dict[str, Any]) -> None:
        self._take_key(arguments)
        value = next((name for name in _VALUE_ARGUMENTS if name in arguments), None)
        super().begin({value: arguments[value]} if value else arguments)
        self._given = {name: arguments.get(name) for name in _REVISION_FIELDS}

    def record_output(self, value: object, *, cut: bool = False) -> None:
        super().record_output(value, cut=cut)
        # What the store answers outranks what it was asked for.
        self._note_revision(_fields(value))
        self._note_revision(self._given)


def _across_runs(value: object) -> Captured:
    """Any run may read what another wrote, so memory has a key of its own, which no carrier takes along."""
    return describe(value, key_for(b"memory"), False)


def _fields(value: object) -> dict[Any, Any]:
    return value if is_a(value, dict) else stored_fields(value) or {}
