"""Messages in files. Unlike those in spans, they are redacted as they are read, and bad ones are refused."""

from typing import Any

from faultside._chat.messages import ROLES
from faultside._chat.messages import read_message as read_parts
from faultside_collector import _messages
from faultside_collector._files import values
from faultside_collector._files.problems import BadInput
from faultside_collector._messages import read_tools, read_usage
from faultside_collector._steps import Content, Message

__all__ = ["read_tools", "read_usage"]


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or bool(_messages.read_message(value)))


def read_message(raw: dict[str, Any], index: int) -> list[Message]:
    """One message as several, where it carries tool results."""
    if "role" in raw and str(raw["role"]).strip().lower() not in ROLES:
        raise BadInput(f"message {index} has the role {raw['role']!r}; expected system, user, assistant or tool")
    values.objects(raw.get("tool_calls"), f"tool_calls of message {index}")
    messages = _messages.read_message(raw, index=index, record=values.content)
    if not messages:
        raise BadInput(f"message {index} has no role")
    for message in messages:
        if not all(request.name for request in message.requests) and _lacks_a_name(raw):
            raise BadInput(f"a tool call in message {index} has no name")
        if message.summary:
            message.role = "system"  # As the assistant's, it would count as a turn.
    return messages


def _lacks_a_name(raw: dict[str, Any]) -> bool:
    """An empty name is the model's mistake, and a missing one the file's."""
    return any(part.type == "tool_call" and part.name is None for each in read_parts(raw) for part in each.parts)


def text_of(body: Any) -> Content:
    """What a message says, whether its content is text or a list of parts."""
    return _messages.read_message({"role": "user", "content": body}, record=values.content)[-1].content


def result_of(body: Any) -> Content:
    """Like `text_of`, but a tool may also return a list of its own."""
    return _messages.block_text("" if body is None else body, values.content)


def merge(reply: Message, more: Message) -> None:
    """Add a further part of the same reply."""
    whole = _messages.joined(reply, more)
    reply.content, reply.requests, reply.reasoning = whole.content, whole.requests, whole.reasoning
    reply.hosted, reply.opaque = whole.hosted, whole.opaque


def read_finish_reason(raw: dict[str, Any]) -> str | None:
    return _messages.finish_reason(raw.get("finish_reason") or raw.get("stop_reason"))
