"""OpenInference, with the habits of its LangChain, OpenAI Agents and smolagents instrumentors."""

import json
from collections.abc import Mapping
from typing import Any

from faultside_collector._dialects import langchain
from faultside_collector._dialects.common import (
    Attributes,
    base_fields,
    count_of,
    number_of,
    text_of,
    unflatten,
    usage,
)
from faultside_collector._dialects.dialect import Dialect, Rank
from faultside_collector._messages import (
    ANSWER_TOOL,
    as_reply,
    content,
    finish_reason,
    read_message,
    read_messages,
    read_tools,
    role_of,
)
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Content, Error, Message, ModelStep, Status, Step, ToolStep
from faultside_collector._values import parse_json

_HANDOFF = "handoff to "
_NOT_SAID = ("reasoning", "thinking", "tool_use")


def read_openinference(span: Span) -> Step:
    kind = (text_of(span.attributes, "openinference.span.kind") or "").upper()
    if kind == "LLM":
        return _model(span)
    if kind == "TOOL" and not ANSWER_TOOL.match(text_of(span.attributes, "tool.name") or ""):
        return _tool(span)
    if kind == "AGENT" or (kind == "CHAIN" and _is_graph(span)):
        return _agent(span)
    return Step(**base_fields(span))


def _is_graph(span: Span) -> bool:
    """The LangChain instrumentor calls a graph an agent only if that word is in its name."""
    metadata = text_of(span.attributes, "metadata") or ""
    return span.name == "LangGraph" or f'"lc_agent_name": {json.dumps(span.name)}' in metadata


def _object(value: object) -> Mapping[str, Any]:
    parsed = parse_json(value)
    return parsed if isinstance(parsed, dict) else {}


def _message(item: Attributes) -> list[Message]:
    role, text = item.get("message.role"), item.get("message.content")
    if text is None:
        blocks = [b for b in unflatten(item, "message.contents") if b.get("message_content.type") not in _NOT_SAID]
        texts = [text_of(block, "message_content.text") or "[attachment]" for block in blocks]
        text = "\n".join(texts) if texts else ""
    if role_of(role) == "tool":
        # smolagents shows results as prose under a heading.
        prose = role == "tool-response" and isinstance(text, str)
        return [
            Message(
                "tool",
                content(text.removeprefix("Observation:\n") if prose else text),
                call_id=text_of(item, "message.tool_call_id"),
                name=text_of(item, "message.name"),
                is_error=prose and (text.startswith("Error:") or "\nError:\n" in text[:80]),
            )
        ]
    calls = [
        {
            "id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": call.get("tool_call.function.arguments", "{}"),
        }
        for call in unflatten(item, "message.tool_calls")
    ]
    return read_message({"role": role, "content": text, "tool_calls": calls})


def _messages(attributes: Attributes, prefix: str) -> list[Message] | None:
    return [message for item in unflatten(attributes, prefix) for message in _message(item)] or None


def _as_one(items: list[Message] | None) -> list[Message] | None:
    """The Responses API gives reasoning, text and each call as an item of its own, and they are flattened so."""
    if items is None or len(items) < 2:
        return items
    spoken = [item for item in items if item.role != "tool"] or items
    said = next((item for item in reversed(spoken) if item.text), spoken[-1])
    return [Message("assistant", said.content, [request for item in spoken for request in item.requests])]


def _model(span: Span) -> ModelStep:
    attributes = span.attributes
    messages = _messages(attributes, "llm.input_messages")
    reply = as_reply(_as_one(_messages(attributes, "llm.output_messages")))
    if span.dropped:
        # The flattened history is what overflows the attribute limit; the raw copies may have survived.
        messages = read_messages(attributes.get("input.value")) or messages
        reply = as_reply(read_messages(attributes.get("output.value"))) or reply
    if reply and (invalid := langchain.invalid_requests(attributes.get("output.value"))):
        reply.requests = [*reply.requests, *invalid]
    parameters = _object(attributes.get("llm.invocation_parameters"))
    schemas = [item.get("tool.json_schema") for item in unflatten(attributes, "llm.tools")]
    return ModelStep(
        **base_fields(span),
        model=text_of(attributes, "llm.model_name"),
        messages=messages,
        continues=bool(parameters.get("previous_response_id") or parameters.get("conversation")),
        reply=reply,
        tools=None if span.dropped else read_tools(parameters.get("tools") or schemas or None),
        finish_reason=finish_reason(attributes.get("llm.finish_reason")),
        max_tokens=count_of(parameters, "max_tokens", "max_completion_tokens", "max_output_tokens"),
        usage=usage(
            count_of(attributes, "llm.token_count.prompt"),
            count_of(attributes, "llm.token_count.completion"),
            count_of(attributes, "llm.token_count.prompt_details.cache_read"),
            number_of(attributes, "llm.cost.total"),
        ),
    )


def _arguments(value: object) -> Content:
    if isinstance(value, str) and "sanitize_inputs_outputs" in value:
        call = _object(value)
        return content(call.get("kwargs") or call.get("args") or {})
    return content(value)


def _tool(span: Span) -> ToolStep:
    attributes = span.attributes
    fields = base_fields(span)
    name = text_of(attributes, "tool.name")
    if name is None and span.name.startswith(_HANDOFF):
        return ToolStep(**fields, transfer_to=span.name.removeprefix(_HANDOFF))
    fields["name"] = name or span.name
    result, marked = langchain.tool_output(attributes.get("output.value"))
    if marked and fields.get("status", Status.OK) is Status.OK:
        fields.update(status=Status.ERROR, error=Error(message=(result.text or "")[:4000], returned=True))
    schema = _object(attributes.get("tool.parameters"))
    return ToolStep(
        **fields,
        input=_arguments(attributes.get("input.value")),
        output=result,
        call_id=text_of(attributes, "tool.id", "tool_call.id")
        or text_of(_object(attributes.get("metadata")), "lc_tool_call_id"),
        schema=schema if "properties" in schema else None,
    )


def _agent(span: Span) -> AgentStep:
    attributes = span.attributes
    fields = base_fields(span)
    fields["name"] = text_of(attributes, "agent.name", "graph.node.id") or span.name.removesuffix(".run")
    tools = read_tools(attributes.get("smolagents.tools_names"))
    if tools is not None:
        # Managed agents are offered to the model too, but are in no tool list.
        managed = (text_of(item, "name") or "" for item in unflatten(attributes, "smolagents.managed_agents"))
        tools = {**tools, **dict.fromkeys(managed)}
    return AgentStep(
        **fields,
        input=_prose(attributes, "input"),
        output=_prose(attributes, "output"),
        tools=tools,
        history=langchain.state_messages(attributes.get("input.value")),
        max_turns=count_of(attributes, "smolagents.max_steps"),
        took_over_from=text_of(attributes, "graph.node.parent_id"),
    )


def _prose(attributes: Attributes, side: str) -> Content:
    """An agent's request or answer, unless what was recorded is the graph's whole state."""
    value = attributes.get(f"{side}.value")
    if isinstance(value, str) and value.startswith('{"task"'):
        return content(_object(value).get("task"))
    return content(None if isinstance(value, str) and value.startswith('{"messages"') else value)


DIALECT = Dialect(read_openinference, ("openinference.span.kind",), rank=Rank.CONVENTION)
