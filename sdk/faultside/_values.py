"""Turns any Python value into plain JSON data, within bounds and without running the app's code."""

import json
import math
import pickle
from collections import deque
from collections.abc import Iterable, Sequence, Sized
from enum import Enum
from functools import cache
from types import MappingProxyType, SimpleNamespace
from typing import Any, NoReturn, TypeGuard, TypeVar

from faultside._attributes import CUT_MARK
from faultside._redaction import REDACTED, is_secret_name

T = TypeVar("T")

MAX_DEPTH = 16
_BYTES_PER_NODE = 8
_OVERLAP = 512
"""Text kept past a cut until it has been redacted, so that the cut cannot hide a secret from its pattern."""
_TINY = 12
_SCALARS = frozenset({int, float, bool, type(None)})
_BUILT_IN = frozenset({"str", "int", "float", "bool", "NoneType", "list", "dict"})
_PRINTABLE = frozenset({"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"})


@cache
def _orjson() -> Any:
    # Ten times quicker than the standard library's, and imported late to keep `import faultside` short.
    import orjson

    return orjson


def to_json(plain: object, *, sort_keys: bool = False) -> str:
    try:
        data: bytes = _orjson().dumps(plain, option=_orjson().OPT_SORT_KEYS if sort_keys else None)
        return data.decode()
    except TypeError:  # A lone surrogate, or an integer beyond 64 bits.
        text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)
        return text.encode("utf-8", "replace").decode()


class _Budget:
    __slots__ = ("_room",)

    def __init__(self, room: int) -> None:
        self._room = room

    def write(self, data: Sized) -> None:
        self._room -= len(data)
        if self._room < 0:
            raise ValueError


class _PlainOnly(pickle.Pickler):
    def reducer_override(self, value: object) -> NoReturn:
        raise ValueError


def small_json(value: object, max_bytes: int) -> str | None:
    """The JSON of a small value made only of built-in types, which most are; None for any other.

    The encoder has no bound on size, and checking a value in Python costs many times as much as encoding it.
    A pickler checks it in C: it asks `reducer_override` about every other type, and hands over its output in 64 KB
    pieces, so it can be stopped. With no memo, a cycle is an error. Nothing is ever unpickled.
    """
    try:
        # A few scalars need no such check. The encoder itself refuses any key but a string.
        items = value.values() if type(value) is dict and len(value) <= _TINY else (value,)
        for item in items:
            if type(item) in _SCALARS or (type(item) is str and len(item) <= max_bytes):
                continue
            checker = _PlainOnly(_Budget(max_bytes), 4)
            checker.fast = True
            checker.dump(value)
            break
        data: bytes = _orjson().dumps(value)
    except (ValueError, TypeError, RuntimeError):
        return None
    return data.decode() if len(data) <= max_bytes else None


def is_a(value: object, kind: type[T]) -> TypeGuard[T]:
    """`isinstance` asks for `__class__`, and that makes a lazy object load itself."""
    return issubclass(type(value), kind)


def field(value: object, name: str) -> Any:
    """A key of a dict or an attribute of an object, since provider data comes as either."""
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def list_field(value: object, name: str) -> Sequence[Any]:
    found = field(value, name)
    return found if isinstance(found, list | tuple) else ()


def stored_fields(value: object) -> dict[str, Any] | None:
    """The data of a dataclass, pydantic model, attrs class or namespace; None for any other object."""
    cls: Any = type(value)
    if hasattr(cls, "__pydantic_validator__") and hasattr(value, "__pydantic_extra__"):
        hidden = [name for name, info in cls.model_fields.items() if info.exclude or not info.repr]
        fields = {**vars(value), **(value.__pydantic_extra__ or {})}
        return {name: item for name, item in fields.items() if name not in hidden} if hidden else fields
    if hasattr(cls, "__dataclass_fields__"):
        declared = [item for item in cls.__dataclass_fields__.values() if "ClassVar" not in str(item.type)]
    elif hasattr(cls, "__attrs_attrs__"):
        declared = cls.__attrs_attrs__
    else:
        return dict(vars(value)) if cls is SimpleNamespace else None
    return {item.name: getattr(value, item.name, None) for item in declared if item.repr}


def response_body(value: object) -> bytes | None:
    """The body of an httpx or requests response, if the app has read it. Asking for `.text` could use up a stream."""
    if type(value).__name__ != "Response":
        return None
    body = getattr(value, "__dict__", {}).get("_content")
    return body if isinstance(body, bytes) else None


def is_opaque(value: object) -> bool:
    """Whether a copy would show only its type's name, as for a client or a connection."""
    cls = type(value)
    return cls.__name__ not in _BUILT_IN and bool(Copier(0).copy(value) == f"<{cls.__name__}>")


class Copier:
    """Copies values out of one budget. `cut` says that the copy lacks something that the original had."""

    __slots__ = ("_hide_secrets", "_nodes", "_path", "_room", "cut")

    def __init__(self, max_bytes: int, *, hide_secrets: bool = True) -> None:
        self._room = max_bytes
        self._nodes = max_bytes // _BYTES_PER_NODE
        self._hide_secrets = hide_secrets
        self._path: list[int] = []
        self.cut = False

    @property
    def spent(self) -> bool:
        return self._room <= 0 or self._nodes <= 0

    def copy(self, value: Any) -> Any:
        self._nodes -= 1
        cls = type(value)
        if cls is str:
            room = self._room
            self._room = room - len(value)
            if len(value) > room:
                return self._lacking(value[: max(room, 0) + _OVERLAP] + CUT_MARK)
            return value
        if cls is int:
            return value if value.bit_length() < 2048 else self._lacking("<int>")
        if value is None or cls is bool:
            return value
        if cls is float:
            return value if math.isfinite(value) else repr(value)
        if id(value) in self._path:
            return self._lacking("<cycle>")
        if len(self._path) >= MAX_DEPTH:
            return self._lacking(CUT_MARK)
        self._path.append(id(value))
        try:
            if cls is dict:
                return self._mapping(value.items())
            return self._sequence(value) if cls is list else self._other(value, cls)
        except Exception:  # Another thread resized it, or one of its attributes raised.
            return self._lacking(f"<{cls.__name__}>")
        finally:
            self._path.pop()

    def _mapping(self, items: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        for key, item in items:
            if self._room <= 0 or self._nodes <= 0:
                copied["…"] = self._lacking(CUT_MARK)
                break
            if type(key) is not str or len(key) > 256:
                key = self.copy(key)
                key = key if type(key) is str else to_json(key)
            elif self._hide_secrets and is_secret_name(key) and item is not None and type(item) is not bool:
                item = REDACTED
            self._room -= len(key)
            copied[key] = self.copy(item)
        return copied

    def _sequence(self, items: Iterable[Any]) -> list[Any]:
        copied = []
        for item in items:
            if self._room <= 0 or self._nodes <= 0:
                copied.append(self._lacking(CUT_MARK))
                break
            copied.append(self.copy(item))
        return copied

    def _other(self, value: Any, cls: type) -> Any:
        # Subclasses are read through the base class's methods: their own might load data or count reads.
        if issubclass(cls, Enum):
            return self.copy(value.value)
        if issubclass(cls, str):
            return self.copy(str.__str__(value))
        if issubclass(cls, int | float):
            return self.copy(int.__int__(value) if issubclass(cls, int) else float.__float__(value))
        if issubclass(cls, dict):
            return self._mapping(dict.items(value))
        if cls is MappingProxyType:
            return self._mapping(value.items())
        for base in (list, tuple, deque, set, frozenset):
            if issubclass(cls, base):
                items = self._sequence(base.__iter__(value))
                return sorted(items, key=to_json) if base in (set, frozenset) else items
        if issubclass(cls, bytes | bytearray):
            return self._bytes(value)
        if cls.__module__.partition(".")[0] in _PRINTABLE:
            return self.copy(value.isoformat() if hasattr(cls, "isoformat") else str(value))
        if issubclass(cls, BaseException):
            return self.copy(f"{cls.__name__}: {value}")
        if (fields := stored_fields(value)) is not None:
            return self._mapping(fields.items())
        if (body := response_body(value)) is not None:
            return self._bytes(body)
        return self._lacking(f"<{cls.__name__}>")

    def _bytes(self, value: bytes | bytearray) -> Any:
        text = value[: 4 * (max(self._room, 0) + _OVERLAP)].decode("utf-8", "replace")
        if "\0" in text or "\ufffd" in text[:-1]:
            return self._lacking(f"<{len(value)} bytes>")
        return self.copy(text)

    def _lacking(self, stand_in: str) -> str:
        self.cut = True
        return stand_in
