"""Writes messages and tool definitions as bounded JSON, one attribute each however long the history."""

from typing import Any, cast

from faultside._chat.messages import Message
from faultside._chat.parts import Part
from faultside._chat.tools import Tool, read_tools
from faultside._content import capture, label, safe_text
from faultside._runs import Run
from faultside._state import settings
from faultside._values import Copier, to_json

_VALUES_PER_HISTORY = 8
_OPENING_MESSAGES = 2
_VALUE_KEYS = {"tool_call": "arguments", "tool_call_response": "response"}
_HOSTED_KEYS = {"server_tool_call": "arguments", "server_tool_call_response": "output"}


def encode_messages(messages: list[Message], run: Run, *, cut: bool = False) -> tuple[str, bool]:
    """The JSON, and whether messages were left out. The opening and the latest messages are the ones kept."""
    room = _VALUES_PER_HISTORY * settings.max_value_bytes
    order = [*range(len(messages))[:_OPENING_MESSAGES], *reversed(range(_OPENING_MESSAGES, len(messages)))]
    encoded = {}
    for index in order:
        text = _message(messages[index], run, cut)
        room -= 1 + (len(text) if text.isascii() else len(text.encode()))
        if room < 0:
            break
        encoded[index] = text
    return f"[{','.join(encoded[index] for index in sorted(encoded))}]", len(encoded) < len(messages)


def _message(message: Message, run: Run, cut: bool) -> str:
    data: dict[str, Any] = {"role": label(message.role), "parts": [_part(part, run, cut) for part in message.parts]}
    if isinstance(message.name, str) and settings.capture_content:
        data["name"] = label(message.name)
    return to_json(data)


def _part(part: Part, run: Run, cut: bool) -> dict[str, Any]:
    if part.type == "other":
        return {"type": label(part.value or "unknown")}
    text, size, cut, fingerprint = (None,) * 4 if part.value is None else capture(part.value, run, cut=cut)
    key, value = _VALUE_KEYS.get(part.type, "content"), cast(Any, text)
    if inner := _HOSTED_KEYS.get(part.type):
        key, value = part.type, None if text is None else {"type": label(part.name or "hosted"), inner: text}
    data = {
        "type": part.type,
        "id": part.id and label(part.id),
        "name": part.name and label(part.name),
        key: value,
        "is_error": part.is_error or None,
        "faultside.size": size,
        "faultside.cut": cut or None,
        "faultside.fingerprint": fingerprint,
    }
    return {name: value for name, value in data.items() if value is not None}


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
