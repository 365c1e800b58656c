"""The OTel GenAI conventions, old and new, as pydantic-ai, Strands, Traceloop and others emit them."""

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
    as_reply,
    block_text,
    content,
    finish_reason,
    read_message,
    read_messages,
    read_request,
    read_response,
    read_system,
    read_tools,
)
from faultside_collector._spans import Span
from faultside_collector._steps import (
    UNRECORDED,
    AgentStep,
    Content,
    Error,
    MemoryStep,
    Message,
    ModelStep,
    Status,
    Step,
    ToolStep,
)
from faultside_collector._values import parse_json

_MODEL_CALLS = frozenset({"chat", "text_completion", "generate_content", "completion"})
_AGENTS = frozenset({"invoke_agent", "invoke_workflow", "invoke_runner", "agent", "workflow"})
_MEMORY_WRITES = frozenset({"create_memory", "update_memory", "upsert_memory", "delete_memory"})
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def read_genai(span: Span) -> Step | None:
    operation = text_of(span.attributes, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
    if operation is None:
        return _model(span) if "gen_ai.request.model" in span.attributes else None
    if operation in _MODEL_CALLS:
        return _model(span)
    if operation in ("execute_tool", "tool"):
        return _tool(span)
    if operation in _AGENTS:
        return _agent(span)
    if operation == "search_memory" or operation in _MEMORY_WRITES:
        return _memory(span, operation)
    if operation == "execute_event_loop_cycle" and "event_loop.parent_cycle_id" not in span.attributes:
        # Strands shows the untrimmed history only here.
        return Step(**base_fields(span), history=_input_messages(span, _with_events(span)) or ())
    return Step(**base_fields(span))


def _with_events(span: Span) -> Attributes:
    """Content may sit on the span or on `operation.details` events."""
    if not span.events:
        return span.attributes
    details = [event.attributes for event in span.events if event.name == "gen_ai.client.inference.operation.details"]
    return {key: value for attributes in (*reversed(details), span.attributes) for key, value in attributes.items()}


def _choice(span: Span) -> Attributes:
    return next((event.attributes for event in span.events if event.name == "gen_ai.choice"), {})


def _event_message(role: str, attributes: Attributes, key: str) -> list[Message]:
    raw = attributes.get(key)
    value = parse_json(raw)
    if isinstance(value, dict) and ("content" in value or "tool_calls" in value):
        return read_message({"role": role, **value})
    blocks = isinstance(value, list) and all(isinstance(block, dict) for block in value)
    item = {"role": role, "content": value if blocks else raw, "tool_calls": parse_json(attributes.get("tool_calls"))}
    if role == "tool" and "id" in attributes:
        item["tool_call_id"] = attributes["id"]
    return read_message(item) if raw is not None or item["tool_calls"] else read_message({"role": role})


def _flattened(attributes: Attributes, prefix: str) -> list[Message]:
    messages: list[Message] = []
    for item in unflatten(attributes, prefix):
        messages += read_message({**item, "tool_calls": unflatten(item, "tool_calls")})
    return messages


def _input_messages(span: Span, attributes: Attributes) -> list[Message] | None:
    if "gen_ai.input.messages" in attributes:
        messages = read_request(attributes["gen_ai.input.messages"]).messages
    elif "gen_ai.prompt.0.role" in attributes:
        messages = _flattened(attributes, "gen_ai.prompt")
    else:
        messages = read_messages(attributes.get("gen_ai.prompt")) or [
            message
            for event in span.events
            if event.name in _MESSAGE_EVENTS
            for message in _event_message(_MESSAGE_EVENTS[event.name], event.attributes, "content")
        ]
    return [*read_system(attributes.get("gen_ai.system_instructions")), *messages] if messages else None


def _reply(span: Span, attributes: Attributes) -> Message | None:
    if "gen_ai.output.messages" in attributes:
        return read_response(attributes["gen_ai.output.messages"]).reply
    if "gen_ai.completion.0.role" in attributes:
        return as_reply(_flattened(attributes, "gen_ai.completion"))
    if choice := _choice(span):
        return as_reply(_event_message("assistant", choice, "message"))
    return as_reply(read_messages(attributes.get("gen_ai.completion")))


def _finish_reason(span: Span, attributes: Attributes) -> str | None:
    reason = (
        attributes.get("gen_ai.response.finish_reasons")
        or attributes.get("gen_ai.completion.0.finish_reason")
        or _choice(span).get("finish_reason")
    )
    if reason is None:
        output = parse_json(attributes.get("gen_ai.output.messages"))
        if isinstance(output, list) and output and isinstance(output[0], dict):
            reason = output[0].get("finish_reason")
    return finish_reason(parse_json(reason))


def _model(span: Span) -> ModelStep:
    attributes = _with_events(span)
    tools = read_tools(attributes.get("gen_ai.tool.definitions"))
    if "llm.request.functions.0.name" in attributes:
        functions = unflatten(attributes, "llm.request.functions")
        tools = read_tools([{**item, "parameters": parse_json(item.get("parameters"))} for item in functions])
    return ModelStep(
        **base_fields(span),
        model=text_of(attributes, "gen_ai.response.model", "gen_ai.request.model"),
        agent=text_of(attributes, "gen_ai.agent.name"),
        messages=_input_messages(span, attributes),
        continues="gen_ai.request.previous_response.id" in attributes,
        reply=_reply(span, attributes),
        tools=tools,
        finish_reason=_finish_reason(span, attributes),
        max_tokens=count_of(attributes, "gen_ai.request.max_tokens"),
        usage=usage(
            count_of(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
            count_of(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
            count_of(attributes, "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
            number_of(attributes, "operation.cost", "gen_ai.usage.cost"),
        ),
    )


def _tool_sides(span: Span, attributes: Attributes) -> tuple[Content, Content, bool]:
    """Arguments, result, and whether the result is marked as an error."""
    arguments = attributes.get("gen_ai.tool.call.arguments", attributes.get("tool_arguments"))
    result = attributes.get("gen_ai.tool.call.result", attributes.get("tool_response"))
    if "traceloop.span.kind" in attributes:
        return _traceloop_sides(
            arguments or attributes.get("traceloop.entity.input"), result or attributes.get("traceloop.entity.output")
        )
    if arguments is None:
        arguments = next((e.attributes.get("content") for e in span.events if e.name == "gen_ai.tool.message"), None)
    if result is None:
        messages = read_messages(attributes.get("gen_ai.output.messages"))
        result = messages[0].content.text if messages else _choice(span).get("message")
    return content(arguments), block_text(result), attributes.get("gen_ai.tool.status") == "error"


def _traceloop_sides(arguments: Any, result: Any) -> tuple[Content, Content, bool]:
    """Traceloop wraps both in envelopes whose step numbers and ids make identical calls look different."""
    envelope = parse_json(arguments)
    if isinstance(envelope, str) and envelope.startswith('{"input_str"'):
        arguments = None  # cut by the sender's length limit
    elif isinstance(envelope, dict):
        if "input_str" in envelope:
            arguments = envelope.get("inputs", envelope["input_str"])
        elif envelope.keys() == {"args", "kwargs"} and not envelope["args"]:
            arguments = envelope["kwargs"]
    envelope = parse_json(result)
    if isinstance(envelope, dict) and envelope.keys() == {"output", "kwargs"}:
        result = envelope["output"]
    return content(arguments), *langchain.tool_output(result)


def _tool(span: Span) -> ToolStep:
    attributes = _with_events(span)
    fields = base_fields(span)
    fields["name"] = text_of(attributes, "gen_ai.tool.name", "traceloop.entity.name") or span.name.split(" ")[-1]
    arguments, result, marked = _tool_sides(span, attributes)
    if marked and fields.get("status", Status.OK) is Status.OK:
        fields.update(status=Status.ERROR, error=Error(message=(result.text or "")[:4000], returned=True))
    if fields.get("error") and attributes.get("pydantic_ai.tool.failure_stage") == "validation":
        fields["error"].cause = "arguments"
    schema = parse_json(attributes.get("gen_ai.tool.json_schema"))
    return ToolStep(
        **fields,
        input=arguments,
        output=result,
        caller=text_of(attributes, "gen_ai.agent.name"),
        call_id=text_of(attributes, "gen_ai.tool.call.id", "traceloop.association.properties.lc_tool_call_id"),
        schema=schema if isinstance(schema, dict) else None,
        transfer_to=text_of(attributes, "gen_ai.transfer.target.name")
        if attributes.get("gen_ai.transfer.mode") != "return_to_caller"
        else None,
    )


def _agent(span: Span) -> AgentStep:
    attributes = _with_events(span)
    fields = base_fields(span)
    fields["name"] = (
        text_of(attributes, "gen_ai.agent.name", "gen_ai.workflow.name", "traceloop.entity.name") or span.name
    )
    reason = _finish_reason(span, attributes) or ""
    if reason in ("interrupt", "cancelled") and fields.get("status", Status.OK) is Status.OK:
        fields["status"] = Status.INTERRUPTED if reason == "interrupt" else Status.CANCELLED
    history = _input_messages(span, attributes) or langchain.state_messages(attributes.get("traceloop.entity.input"))
    asked = [message for message in history if message.role == "user"]
    reply = _reply(span, attributes)
    return AgentStep(
        **fields,
        input=asked[-1].content if asked else UNRECORDED,
        output=reply.content if reply else content(attributes.get("final_result")),
        tools=read_tools(attributes.get("gen_ai.tool.definitions", attributes.get("gen_ai.agent.tools"))),
        history=history,
        limit_hit=reason.startswith("limit_"),
    )


def _memory(span: Span, operation: str) -> MemoryStep:
    attributes = span.attributes
    write = operation in _MEMORY_WRITES
    records = content(attributes.get("gen_ai.memory.records"))
    count = count_of(attributes, "gen_ai.memory.record.count")
    return MemoryStep(
        **base_fields(span),
        write=write,
        store=text_of(attributes, "gen_ai.memory.store.id") or "memory",
        key=text_of(attributes, "gen_ai.memory.record.id"),
        input=records if write else content(attributes.get("gen_ai.memory.query.text")),
        output=UNRECORDED if write else records,
        hit=None if write or count is None else count > 0,
    )


DIALECT = Dialect(
    read_genai,
    ("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind", "gen_ai.request.model"),
    rank=Rank.FALLBACK,
)
