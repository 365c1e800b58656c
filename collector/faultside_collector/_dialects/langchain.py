"""LangChain's serialised objects, which several dialects record in place of plain values."""

from faultside_collector._dialects.common import Attributes, object_in, preview, text_of
from faultside_collector._dialects.errors import mark_returned_error
from faultside_collector._messages import block_text, content, read_messages, read_response
from faultside_collector._steps import UNRECORDED, Content, Message, ToolRequest, ToolStep
from faultside_collector._values import parse_json

# One of these that does not parse was cut by the sender's length limit.
_ENVELOPES = ('{"output": {"lc"', '{"type": "tool", "data"')


def set_result(step: ToolStep, value: object) -> None:
    """Gives a tool its result, out of the ToolMessage that it may be in."""
    may_be_message = not isinstance(value, str) or "tool_call_id" in value
    fields = object_in(value) if may_be_message else {}
    message = object_in(fields.get("kwargs") if "lc" in fields else fields.get("data", fields))
    if "tool_call_id" in message and "content" in message:
        step.output, step.call_id = block_text(message["content"]), step.call_id or text_of(message, "tool_call_id")
        if message.get("status") == "error":
            mark_returned_error(step)
    elif isinstance(value, str) and value.startswith(_ENVELOPES) and isinstance(parse_json(value), str):
        step.output = Content(cut=True)
    elif "update" in fields and "goto" in fields:
        # A Command, which may hold any number of messages for the graph's state.
        step.output = Content(cut=True)
    else:
        step.output = block_text(value)


def is_graph(name: str, metadata: Attributes) -> bool:
    """A graph that runs within another's node inherits the node's metadata, and is known only by its name."""
    is_outermost = metadata.get("ls_integration") == "langgraph" and "langgraph_node" not in metadata
    return is_outermost or name in ("LangGraph", metadata.get("lc_agent_name"))


def state_messages(value: object) -> list[Message]:
    """What the owner said, out of the state that a graph was started with."""
    state = object_in(value)
    messages = read_messages(object_in(state.get("inputs", state)).get("messages"))
    return [message for message in messages or () if message.role in ("system", "user")]


def state_answer(value: object) -> Content:
    """A structured response, or a result that was returned directly. The app may make anything of other state."""
    if not (isinstance(value, str) and ('"structured_response"' in value or '"tool_call_id"' in value)):
        return UNRECORDED
    state = object_in(value)
    state = object_in(state.get("outputs", state))
    if state.get("structured_response") is not None:
        return content(state["structured_response"])
    messages = state.get("messages")
    last = read_messages(messages[-1:]) if isinstance(messages, list) else None
    if not last or last[-1].is_error or last[-1].requests:
        return UNRECORDED
    if last[-1].role == "tool":
        return last[-1].content
    return preview(last[-1].text) if last[-1].role == "assistant" and last[-1].text else UNRECORDED


def invalid_requests(output: object) -> list[ToolRequest]:
    """Calls whose arguments did not parse. LangChain keeps them apart, so the flattened reply lacks them."""
    reply = read_response(output).reply if isinstance(output, str) and '"invalid_tool_call"' in output else None
    return list(reply.requests) if reply else []
