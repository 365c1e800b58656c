"""Recorded values and errors, made again as the types that they had. `faultside._shapes` is the other half.

A trace is untrusted. It can choose among the classes that the app has loaded, and only data classes, containers and
errors are made. Nothing is imported on its word.
"""

import contextlib
import dataclasses
import json
import sys
from collections import OrderedDict, deque
from enum import Enum
from types import SimpleNamespace
from typing import Any

import httpx
from pydantic import BaseModel

from faultside import _attributes as attr
from faultside._chat.results import literal
from faultside._redaction import REDACTED
from faultside._shapes import INTEGER_KEYS, UNKNOWN
from faultside._values import stored_fields
from faultside_classifier._repair.replay.recorded import RecordedCall, ReplayError
from faultside_collector._steps import Content
from faultside_collector._values import parse_json

_FROM_TEXT = ("decimal", "fractions", "ipaddress", "pathlib", "uuid")
_CONTAINERS = (list, tuple, set, frozenset, deque, dict, OrderedDict)


def whole_text(content: Content, what: str) -> str:
    """Raises ReplayError for a value that the recording does not have as it was."""
    if content.text is None:
        raise ReplayError(f"{what} was not recorded" + (": content was off" if content.fingerprint else ""))
    if content.cut or attr.CUT_MARK in content.text:
        raise ReplayError(f"{what} was recorded only in part: it was too long, or is of a type that is not recorded")
    if REDACTED in content.text:
        raise ReplayError(f"{what} was redacted")
    return content.text


def recorded_value(content: Content, shape_text: object, what: str) -> Any:
    text = whole_text(content, what)
    shape: Any = shape_text
    if shape == UNKNOWN:
        raise ReplayError(f"{what} is not on record: the function returned something other than the output it recorded")
    try:
        if isinstance(shape, str) and shape.startswith("["):
            shape = json.loads(shape)
        if isinstance(shape, str) and shape != INTEGER_KEYS and _is_text(cls := find_class(shape, what), text):
            return _from_text(cls, text)
        try:
            data = json.loads(text, parse_constant=str)
        except ValueError:
            data = text
        return _shaped(data, shape, what)
    except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ReplayError(f"{what} does not fit the type that it had: {error}") from None


def _is_text(cls: type, text: str) -> bool:
    """Whether a value of this class was recorded as it prints, rather than as JSON."""
    if issubclass(cls, Enum):
        return any(member.value == text for member in cls)
    return cls in (str, bytes, bytearray) or cls.__module__.partition(".")[0] in (*_FROM_TEXT, "datetime")


def _from_text(cls: Any, text: str) -> Any:
    if cls in (bytes, bytearray):
        return cls(text.encode())
    return cls.fromisoformat(text) if cls.__module__ == "datetime" else cls(text)


def _shaped(data: Any, shape: Any, what: str) -> Any:
    if shape is None:
        return data
    name, members = (shape, dict[str, Any]()) if isinstance(shape, str) else shape
    if isinstance(data, dict):
        data = {key: _shaped(item, members.get(key, members.get("*")), what) for key, item in data.items()}
    elif isinstance(data, list):
        data = [_shaped(item, members.get(str(place), members.get("*")), what) for place, item in enumerate(data)]
    if name == INTEGER_KEYS:
        return {int(key): item for key, item in data.items()}
    cls: Any = find_class(name, what)
    if isinstance(data, str) and _is_text(cls, data):
        return _from_text(cls, data)
    if cls in _CONTAINERS or cls is float or issubclass(cls, Enum):
        return cls(data)
    if issubclass(cls, tuple) and hasattr(cls, "_make"):
        return cls._make(data)
    if isinstance(data, dict) and (made := _with_fields(cls, data, what)) is not None:
        return made
    raise ReplayError(f"{what} holds a {cls.__name__}, which cannot be made again from its record")


def _with_fields(cls: Any, data: dict[str, Any], what: str) -> Any:
    """No validator or `__post_init__` runs: the recorded fields are what they left."""
    if cls is SimpleNamespace:
        return cls(**data)
    if issubclass(cls, BaseModel):
        declared = list(cls.model_fields)
    elif dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__"):
        declared = [field.name for field in getattr(cls, "__attrs_attrs__", None) or dataclasses.fields(cls)]
    else:
        return None
    if hidden := [name for name in declared if name not in data]:
        raise ReplayError(f"{what} holds a {cls.__name__}, whose field {hidden[0]} was not recorded")
    if issubclass(cls, BaseModel):
        return cls.model_construct(**data)
    made = object.__new__(cls)
    for name in declared:
        object.__setattr__(made, name, data[name])
    return made if stored_fields(made) is not None else None


def find_class(name: str, what: str) -> type:
    module, _, qualname = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    # A class within a function, or one of a script that was `__main__` then or is now.
    pending, seen, matches = [object], set(), []
    for cls in pending:
        if cls.__qualname__ == qualname and (cls.__module__ == module or "__main__" in (module, cls.__module__)):
            matches.append(cls)
        pending += [below for below in type.__subclasses__(cls) if id(below) not in seen and not seen.add(id(below))]  # type: ignore[func-returns-value]
    if not matches:
        raise ReplayError(f"{what} is of the type {qualname or name}, which the code has not loaded")
    return matches[-1]


def recorded_error(call: RecordedCall) -> BaseException:
    what, error = f"the error of {call}", call.step.error
    assert error is not None
    message = whole_text(Content(error.message), what)
    cls = _error_class(str(call.attributes.get(attr.ERROR_TYPE) or error.type), what)
    facts = _http_facts(call, error.code, cls) if error.code else {}
    # The SDK adds the provider's code to a message that lacks it.
    message = message.removesuffix(f" ({facts.get('code')})")
    made = cls.__new__(cls)
    made.args = (literal(message) or message if issubclass(cls, KeyError) else message,) if message else ()
    if cls.__module__ != "builtins":
        vars(made).update(message=message, **facts)
    with contextlib.suppress(Exception):
        if str(made) == message:
            return made
    raise ReplayError(f"{what}, a {cls.__name__}, cannot be made again from its message")


def _http_facts(call: RecordedCall, status: int, cls: type) -> dict[str, Any]:
    """What handlers ask of an HTTP client's error. A body that was not recorded is left unread, not made empty."""
    raw = call.attributes.get(attr.RAW)
    if not isinstance(raw, str) or call.attributes.get(attr.RAW + attr.CUT) or REDACTED in raw:
        return {"status_code": status, "response": httpx.Response(status, stream=httpx.ByteStream(b""))}
    facts = {"status_code": status, "response": httpx.Response(status, text=raw), "body": (body := parse_json(raw))}
    if cls.__module__.startswith("openai") and isinstance(body, dict) and isinstance(body.get("error"), dict):
        facts |= {"body": body["error"], **{name: body["error"].get(name) for name in ("code", "param", "type")}}
    return facts


def _error_class(dotted: str, what: str) -> type[Exception]:
    parts = dotted.split(".")
    names = [f"{'.'.join(parts[:cut])}:{'.'.join(parts[cut:])}" for cut in reversed(range(1, len(parts)))]
    for name in (*names, f"builtins:{dotted}", f"__main__:{dotted}"):
        with contextlib.suppress(ReplayError):
            if issubclass(cls := find_class(name, what), Exception):
                return cls
    raise ReplayError(f"{what} is a {dotted}, which is no exception that the code has loaded")
