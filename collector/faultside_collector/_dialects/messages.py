"""The dialects' names for `_messages`."""

from faultside_collector._messages import (
    ANSWER_TOOL,
    as_reply,
    block_text,
    read_message,
    read_messages,
    read_system,
    read_tools,
    role_of,
)

__all__ = [
    "ANSWER_TOOL",
    "as_reply",
    "block_text",
    "read_message",
    "read_messages",
    "read_system",
    "read_tools",
    "role_of",
]
