"""Reads chat messages. `tests/sdk/chat/test_messages.py` has one of each format."""

from dataclasses import dataclass
from typing import Any

from faultside._chat.parts import (
    MISSING,
    Getter,
    Part,
    first,
    getter,
    read_call,
    read_conventional,
    read_parts,
    read_result,
)
from faultside._values import field, list_field

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}
_USUAL_ROLES = {"text": ("system", "user", "assistant"), "tool_call": ("assistant",), "tool_call_response": ("tool",)}
_TYPES_THAT_ARE_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}
_RUN_BY_THE_APP = frozenset({"function", "custom_tool", "computer", "local_shell", "shell", "apply_patch"})
"""The Responses API's calls that the app must answer. The provider runs every other kind."""
_OTHER_NAMES = {
    "program": "program_call",
    "program_output": "program_call_output",
    "tool_search_output": "tool_search_call_output",
}
_NOTICES = frozenset(
    "mcp_list_tools mcp_approval_response configuration_update reasoning_deadline current_time_reminder".split()
)


@dataclass(slots=True)
class Message:
    role: str
    """One of the four in `ROLES`, or else the word that the record has."""
    parts: list[Part]
    name: Any = None
    fragment: bool = False
    """The Responses API lists the reasoning, the text and each call of one reply as items of their own."""


def is_history(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and bool(read_message(value[0]))


def read_history(history: object) -> tuple[list[Message], bool]:
    """The messages, and whether every item was understood."""
    messages: list[Message] = []
    understood = True
    for item in history if isinstance(history, list | tuple) else (history,):
        read = [Message("user", [Part("text", item)])] if isinstance(item, str) else read_message(item)
        understood = understood and bool(read)
        for message in read:
            if not (messages and (message.fragment or messages[-1].fragment) and _join(messages[-1], message)):
                messages.append(message)
    return messages, understood


def _join(reply: Message, more: Message) -> bool:
    if reply.role != "assistant":
        return False
    if more.role == "tool":
        # A shell may run on either side, and only its call says which.
        result = more.parts[0]
        if not any(part.type == "server_tool_call" and part.id == result.id for part in reply.parts):
            return False
        result.type = "server_tool_call_response"
    elif more.role != "assistant":
        return False
    reply.parts += more.parts
    reply.fragment = more.fragment
    return True


def read_message(item: Any) -> list[Message]:
    """Nothing if `item` is no message, and several if it carries tool results, since each of those stands alone."""
    if type(item) is dict:
        blocks = item.get("parts")
        if type(blocks) is list and len(blocks) == 1 and (part := read_conventional(blocks[0])):
            role = item.get("role")
            if role in _USUAL_ROLES[part.type]:
                return [Message(item["role"], [part], item.get("name"))]
    elif type(item) in (tuple, list):
        is_pair = len(item) == 2 and isinstance(item[0], str) and (type(item) is tuple or item[0] in ROLES)
        return read_message({"role": item[0], "content": item[1]}) if is_pair else []
    get = getter(item)
    if isinstance(role := get("role"), str):
        return _with_role(ROLES.get(role) or ROLES.get(role.strip().lower(), role), get)
    if isinstance(kind := get("type"), str):
        return _langchain(kind, get) or _responses_item(_OTHER_NAMES.get(kind, kind), get)
    if get("kind") in ("request", "response"):
        return _pydantic_ai(item)
    return _with_role("user", get) if isinstance(get("parts"), list) else []


def _with_role(role: str, get: Getter) -> list[Message]:
    content, name = get("parts"), get("name")
    if not isinstance(content, list | tuple):
        content = get("content", MISSING)
    if role == "tool":
        return _tool_message(content, get)
    parts = [Part("text", content)] if type(content) is str else read_parts(None if content is MISSING else content)
    if role == "assistant":
        parts = _with_fields_of_a_reply(parts, get)
    if content is MISSING and not parts:
        return [Message(role, [Part("text", None)], name)]
    if type(content) is str:
        return [Message(role, parts, name)]
    # Anthropic, Gemini and Bedrock send results in a user message.
    apart = [part for part in parts if part.type in ("tool_call_response", "compaction")]
    if not apart:
        return [Message(role, parts, name)]
    messages = [Message(role if part.type == "compaction" else "tool", [part]) for part in apart]
    rest = [part for part in parts if part.type not in ("tool_call_response", "compaction")]
    return [*messages, Message(role, rest, name)] if rest else messages


def _with_fields_of_a_reply(parts: list[Part], get: Getter) -> list[Part]:
    if isinstance(thought := get("reasoning_content") or get("reasoning"), str):
        parts.insert(0, Part("reasoning", thought))
    if refusal := get("refusal"):
        parts.append(Part("text", refusal))
    if audio := get("audio"):
        spoken = field(audio, "transcript")
        parts.append(Part("text", spoken) if spoken else Part("other", "audio"))
    # LangChain repeats the calls that are among the blocks.
    if all(part.type != "tool_call" for part in parts):
        for calls in (get("tool_calls") or get("toolCalls"), get("invalid_tool_calls")):
            if calls and isinstance(calls, list | tuple):
                parts += [read_call(getter(call)) for call in calls]
        if call := get("function_call"):
            parts.append(read_call(getter(call)))
    return parts


def _tool_message(content: Any, get: Getter) -> list[Message]:
    call_id = get("tool_call_id")
    parts = read_parts(content) if call_id is None and isinstance(content, list | tuple) else ()
    if results := [Message("tool", [part]) for part in parts if part.type == "tool_call_response"]:
        return results
    value = None if content is MISSING else "" if content is None else read_result(content)
    failed = get("is_error") is True or get("status") == "error"
    return [Message("tool", [Part("tool_call_response", value, call_id, get("name"), failed)])]


def _langchain(kind: str, get: Getter) -> list[Message]:
    """A message object, its fields, or either of the envelopes that it is serialised in."""
    if kind == "constructor":
        path, fields = get("id"), get("kwargs")
        kind = str(path[-1]) if isinstance(path, list) and path else ""
    else:
        fields = get("data")
    if isinstance(fields, dict):
        get = fields.get
    role = _TYPES_THAT_ARE_ROLES.get(kind.removesuffix("Chunk").removesuffix("Message").lower())
    if role is None and kind in ("chat", "ChatMessage") and isinstance(fields, dict):
        return read_message(fields) if "role" in fields else []
    return _with_role(role, get) if role and get("content") is not None else []


def _responses_item(kind: str, get: Getter) -> list[Message]:
    role, parts = "assistant", []
    tool, _, output = kind.rpartition("_call")
    if tool and output in ("", "_output"):
        hosted = tool not in _RUN_BY_THE_APP or field(get("environment"), "type") == "container_reference"
        hosted = hosted and get("execution") != "client"
        call_id = first(get, "call_id", "id")
        if output:
            role, result = "assistant" if hosted else "tool", read_result(first(get, "output", "result", "tools"))
            parts = [Part("server_tool_call_response" if hosted else "tool_call_response", result, call_id)]
        else:
            arguments = first(get, "arguments", "input", "action", "actions", "operation", "queries", "code")
            parts = [Part("server_tool_call" if hosted else "tool_call", arguments, call_id, get("name") or tool)]
            failed = bool(get("error")) or get("status") == "failed"
            if hosted and ((result := first(get, "error", "output", "outputs", "results")) is not None or failed):
                parts.append(Part("server_tool_call_response", result, call_id, is_error=failed))
    elif kind == "reasoning":
        parts = [Part("reasoning", part.value) for part in read_parts(get("summary") or get("content"))]
    elif kind in ("compaction", "item_reference"):
        # Either stands for messages that only the provider can read.
        return [Message(role, [Part("compaction", get("content"))])]
    elif kind == "mcp_approval_request":
        parts = [Part("other", kind)]
    elif kind not in _NOTICES:
        return []
    return [Message(role, parts, fragment=True)]


def _pydantic_ai(item: Any) -> list[Message]:
    messages, reply = [], []
    for part in list_field(item, "parts"):
        kind, content = field(part, "part_kind"), field(part, "content")
        call_id, tool = field(part, "tool_call_id"), field(part, "tool_name")
        if kind in ("tool-call", "builtin-tool-call"):
            arguments = field(part, "args") or {}
            reply.append(Part("tool_call" if kind == "tool-call" else "server_tool_call", arguments, call_id, tool))
        elif kind == "builtin-tool-return":
            reply.append(Part("server_tool_call_response", content, call_id, tool))
        elif kind in ("text", "thinking"):
            reply.append(Part("text" if kind == "text" else "reasoning", content))
        elif kind in ("tool-return", "retry-prompt") and tool:
            result = "null" if content is None else content
            messages.append(Message("tool", [Part("tool_call_response", result, call_id, tool, kind != "tool-return")]))
        else:
            messages.append(Message("system" if kind == "system-prompt" else "user", read_parts(content)))
    return [*messages, Message("assistant", reply)] if reply else messages


def unpaired(messages: list[Message]) -> set[str]:
    """Ids of calls without a result, and of results without a call."""
    parts = [part for message in messages for part in message.parts if isinstance(part.id, str)]
    calls = {part.id for part in parts if part.type == "tool_call"}
    return calls ^ {part.id for part in parts if part.type == "tool_call_response"}
