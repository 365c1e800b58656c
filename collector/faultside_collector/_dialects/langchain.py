"""LangChain's serialised objects, which OpenInference and Traceloop both record in place of plain values."""

from typing import Any

from faultside_collector._dialects.common import text_of
from faultside_collector._messages import block_text, content, read_message
from faultside_collector._steps import Content, Message, ToolRequest
from faultside_collector._values import parse_json

# One of these that does not parse was cut by the sender's length limit.
_ENVELOPES = ('{"output": {"lc"', '{"type": "tool", "data"')


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    fields = value.get("kwargs") if "lc" in value else value.get("data", value)
    return fields if isinstance(fields, dict) else {}


def tool_output(value: Any) -> tuple[Content, bool]:
    """A tool's result, out of its ToolMessage if it is in one, and whether that reports an error."""
    fields = _fields(parse_json(value)) if not isinstance(value, str) or "tool_call_id" in value else {}
    if "tool_call_id" in fields and "content" in fields:
        return block_text(fields["content"]), fields.get("status") == "error"
    if isinstance(value, str) and value.startswith(_ENVELOPES) and isinstance(parse_json(value), str):
        return Content(cut=True), False
    return block_text(value), False


def state_messages(value: object) -> list[Message]:
    """What the owner said, out of the state that a graph was started with."""
    state = parse_json(value)
    state = state.get("inputs", state) if isinstance(state, dict) else None
    items = state.get("messages") if isinstance(state, dict) else None
    messages = []
    for item in items if isinstance(items, list) else ():
        fields = {"role": item[0], "content": item[1]} if isinstance(item, list) and len(item) == 2 else _fields(item)
        role = text_of(fields, "role", "type")
        if role in ("system", "user", "human"):
            messages += read_message({"role": role, "content": fields.get("content")})
    return messages


def invalid_requests(output: object) -> list[ToolRequest]:
    """Calls whose arguments did not parse. LangChain keeps them apart, so the flattened reply lacks them."""
    if not isinstance(output, str) or '"invalid_tool_call"' not in output:
        return []
    try:
        calls = _fields(parse_json(output)["generations"][0][0]["message"])["invalid_tool_calls"]
        return [ToolRequest(text_of(c, "name") or "", content(c.get("args")), text_of(c, "id")) for c in calls]
    except (LookupError, TypeError, AttributeError):
        return []
