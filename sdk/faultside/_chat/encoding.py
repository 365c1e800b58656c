"""Writes messages and tool definitions as the GenAI conventions have them, redacted and bounded."""

from typing import Any

from faultside._attributes import CUT_MARK
from faultside._chat.messages import Message
from faultside._chat.parts import Part
from faultside._chat.tools import Tool, read_tools
from faultside._content import Captured, capture, label, safe_text
from faultside._runs import Run
from faultside._state import settings
from faultside._values import Copier, to_json

_VALUE_KEYS = {"tool_call": "arguments", "tool_call_response": "response"}
_HOSTED_KEYS = {"server_tool_call": "arguments", "server_tool_call_response": "output"}


def encode_message(message: Message, run: Run, *, cut: bool = False) -> str:
    parts = [_part(part, capture(part.value, run, cut=cut) if _has_value(part) else None) for part in message.parts]
    return _message(message, parts)


def encode_stub(message: Message) -> str:
    """The message's role, ids and sizes, without what it says."""
    parts = []
    for part in message.parts:
        size = len(part.value) if type(part.value) is str else None
        parts.append(_part(part, (CUT_MARK, size, True, None) if _has_value(part) else None))
    return _message(message, parts)


def _has_value(part: Part) -> bool:
    return part.value is not None and part.type != "other"


def _message(message: Message, parts: list[dict[str, Any]]) -> str:
    data = {"role": label(message.role), "parts": parts}
    if isinstance(message.name, str) and settings.capture_content:
        data["name"] = label(message.name)
    return to_json(data)


def _part(part: Part, captured: Captured | None) -> dict[str, Any]:
    data: dict[str, Any] = {"type": label(part.value or "unknown") if part.type == "other" else part.type}
    if part.id:
        data["id"] = label(part.id)
    if part.name:
        data["name"] = label(part.name)
    text, size, cut, fingerprint = captured or (None, None, False, None)
    if text is not None and part.type in _HOSTED_KEYS:
        data[part.type] = {"type": data.get("name", "hosted"), _HOSTED_KEYS[part.type]: text}
    elif text is not None:
        data[_VALUE_KEYS.get(part.type, "content")] = text
    if part.is_error:
        data["is_error"] = True
    if size is not None:
        data["faultside.size"] = size
    if cut:
        data["faultside.cut"] = True
    if fingerprint:
        data["faultside.fingerprint"] = fingerprint
    return data


def encode_tools(definitions: object) -> str | None:
    if (tools := read_tools(definitions)) is None:
        return None
    room = 4 * settings.max_value_bytes
    encoded = []
    for tool in tools:
        definition = to_json({"type": "mcp" if tool.open_ended else "function", "name": label(tool.name)})
        if settings.capture_content and room > 0 and (details := _details(tool)):
            definition = f"{definition[:-1]},{details[1:]}"
            room -= len(details)
        encoded.append(definition)
    return f"[{','.join(encoded)}]"


def _details(tool: Tool) -> str | None:
    details = {"description": tool.description, "parameters": tool.schema}
    details = {name: value for name, value in details.items() if isinstance(value, str | dict)}
    # A parameter called `password` is no secret, and a schema that was cut would reject good calls.
    copier = Copier(settings.max_value_bytes, hide_secrets=False)
    text, shortened = safe_text(to_json(copier.copy(details)), settings.max_value_bytes)
    return text if details and not (copier.cut or shortened) and text.startswith("{") else None
