"""What JSON loses of a value: its types. Replay hands a recorded value back as the types that it had.

A shape is None for plain data. Otherwise it is a class's name, `module:qualname`, or a list of that name and the shapes
of the members by key or index, where `*` stands for all of them.
"""

from collections import deque
from collections.abc import Mapping
from enum import Enum
from typing import Any

from faultside._content import safe_text
from faultside._values import MAX_DEPTH, is_a, stored_fields, to_json

UNKNOWN = "?"
"""The record does not show what the function returned."""
YIELDED = "yield"
"""The stream of a model call that is itself a generator."""
INTEGER_KEYS = "builtins:dict[int]"

_MAX_CHARACTERS = 8_000
_MAX_REQUEST_BYTES = 2_000
_PLAIN = frozenset({str, int, bool, type(None)})
_REPLY_CLASSES = ("ChatCompletion", "ChatCompletionMessage", "Response", "Message", "BetaMessage")
_JSON_STARTS = frozenset('{["-0123456789')


def class_name(value: object) -> str:
    return f"{type(value).__module__}:{type(value).__qualname__}"


def chunk_name(chunk: object) -> str:
    """A dict's name also says which API's it is."""
    if type(chunk) is not dict:
        return class_name(chunk)
    kind = "choices" if "choices" in chunk else chunk.get("type")
    return f"builtins:dict[{kind if kind in ('choices', 'message_start', 'response.created') else UNKNOWN}]"


def is_written_from_parts(name: str) -> bool:
    """Whether replay can make a model's reply of this class from its text and calls, with no copy of the object."""
    module, _, cls = name.partition(":")
    from_client = module.startswith(("openai.types.", "anthropic.types."))
    return name == "builtins:str" or (from_client and cls in _REPLY_CLASSES)


def shape_text(value: object) -> str | None:
    """None where the value's text says it all. The value must have been captured whole, which bounds the work."""
    if type(value) is str:
        start = value[:64].lstrip()
        return "builtins:str" if start[:1] in _JSON_STARTS or start.rstrip() in ("true", "false", "null") else None
    shape = _shape(value, 0)
    text = shape if shape is None or isinstance(shape, str) else to_json(shape)
    return UNKNOWN if text and len(text) > _MAX_CHARACTERS else text


def _shape(value: Any, depth: int) -> Any:
    cls = type(value)
    if cls in _PLAIN or (cls is float and value - value == 0):
        return None
    if depth > MAX_DEPTH:
        return UNKNOWN
    name = class_name(value)
    members: Mapping[Any, Any] | None
    if is_a(value, dict):
        members = dict(dict.items(value))
        if not all(type(key) is str for key in members):
            name = INTEGER_KEYS if cls is dict and all(type(key) is int for key in members) else UNKNOWN
    elif base := next((base for base in (list, tuple, deque, set, frozenset) if is_a(value, base)), None):
        members = dict(enumerate(base.__iter__(value)))
    else:
        members = None if is_a(value, Enum) else stored_fields(value)
    # Keys may be personal data, which the app's `redact` must see here as it does in the value.
    shapes = {_key(key): shape for key, member in (members or {}).items() if (shape := _shape(member, depth + 1))}
    if not shapes:
        return None if name in ("builtins:dict", "builtins:list") else name
    first = next(iter(shapes.values()))
    alike = members is not None and len(shapes) == len(members) and all(shape == first for shape in shapes.values())
    return [name, {"*": first} if alike else shapes]


def _key(key: object) -> str:
    return safe_text(key, _MAX_CHARACTERS)[0] if type(key) is str else str(key) if type(key) is int else UNKNOWN


def request_line(method: object, url: object, body: object) -> str:
    """An HTTP request as it is recorded and matched. The host is left out: it differs from one place to the next."""
    from urllib.parse import urlsplit  # Whoever has made a request has loaded it.

    parts = urlsplit(str(url))
    text = body[: 2 * _MAX_REQUEST_BYTES] if isinstance(body, str | bytes) else ""
    text = text.decode("utf-8", "replace") if isinstance(text, bytes) else text
    line = f"{method} {parts.path}{'?' if parts.query else ''}{parts.query} {text}"
    return safe_text(line.rstrip(), _MAX_REQUEST_BYTES)[0]


def exchange(response: Any) -> dict[str, Any] | None:
    """The request behind an httpx or requests response, and the response but for its body."""
    fields = vars(response)
    request = fields.get("_request") or fields.get("request")
    if request is None:
        return None
    body = vars(request).get("_content") or vars(request).get("body")
    line = request_line(request.method, request.url, body)
    return {"request": line, "status": response.status_code, "type": response.headers.get("content-type")}
