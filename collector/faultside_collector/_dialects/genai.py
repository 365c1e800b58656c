"""The OTel GenAI conventions, old and new, in attributes, span events or log records."""

from collections.abc import Sequence
from typing import Any

from faultside_collector._dialects.common import (
    Attributes,
    base_fields,
    count_of,
    documents_in,
    number_of,
    object_in,
    preview,
    text_of,
    unflatten,
    usage,
    writes_in,
)
from faultside_collector._dialects.dialect import Dialect, Rank
from faultside_collector._dialects.errors import mark_returned_error
from faultside_collector._dialects.unread import check_messages
from faultside_collector._messages import (
    Request,
    Response,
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
    MemoryStep,
    Message,
    ModelStep,
    RetrievalStep,
    Status,
    Step,
    ToolStep,
)
from faultside_collector._values import parse_json

OPERATION = "gen_ai.operation.name"
INPUT = "gen_ai.input.messages"
OUTPUT = "gen_ai.output.messages"
ARGUMENTS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"
TOOLS = "gen_ai.tool.definitions"

_MODEL_CALLS = frozenset({"chat", "text_completion", "generate_content", "completion"})
_AGENTS = frozenset({"invoke_agent", "invoke_workflow", "invoke_runner", "agent", "workflow"})
_MEMORY_WRITES = frozenset({"create_memory", "update_memory", "upsert_memory", "delete_memory"})
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_DETAILS = "gen_ai.client.inference.operation.details"


def read_genai(span: Span) -> Step:
    attributes = span.attributes
    operation = text_of(attributes, OPERATION, "llm.request.type", "traceloop.span.kind")
    if operation is None:
        is_model = "gen_ai.request.model" in attributes or INPUT in attributes
        operation = "execute_tool" if "gen_ai.tool.name" in attributes else "chat" if is_model else None
    if operation in _MODEL_CALLS:
        return read_model(span)
    if operation in ("execute_tool", "tool"):
        return read_tool(span)
    if operation in _AGENTS:
        return read_agent(span)
    if operation == "retrieval":
        return read_retrieval(span)
    if operation == "search_memory" or operation in _MEMORY_WRITES:
        return _memory(span, operation != "search_memory")
    return Step(**base_fields(span))


def _with_events(span: Span) -> Attributes:
    """Content may sit on the span or on `operation.details` events. The span's own copy wins."""
    if not span.events:
        return span.attributes
    details = [event.attributes for event in reversed(span.events) if event.name == _DETAILS]
    return {key: value for attributes in (*details, span.attributes) for key, value in attributes.items()}


def _fields(attributes: Attributes) -> Attributes:
    """An event's fields: a log record has them in its body, and a span event in its attributes or in one of them."""
    return object_in(attributes.get("body", attributes.get("gen_ai.event.content"))) or attributes


def _choice(span: Span) -> Attributes:
    return next((_fields(event.attributes) for event in span.events if event.name == "gen_ai.choice"), {})


def _event_message(role: str, fields: Attributes, key: str) -> list[Message]:
    raw = fields.get(key)
    value = parse_json(raw)
    # As against a structured answer, which is an object too.
    is_message = isinstance(value, dict) and ("role" in value or value.keys() <= {"content", "tool_calls"})
    if is_message and (key == "message" or {"role", "content"} <= value.keys()):
        fields, raw = value, value.get("content")
        value = parse_json(raw)
    item: dict[str, Any] = {"role": role, "tool_calls": parse_json(fields.get("tool_calls"))}
    if raw is not None:
        blocks = isinstance(value, list) and (bool(value) or role == "assistant") and all(map(_is_block, value))
        item["content"] = value if blocks else raw
    if role == "tool":
        item.update(tool_call_id=fields.get("id"), name=fields.get("name"))
    return read_message(item)


def _is_block(value: object) -> bool:
    """As against a record in a result that happens to be a list."""
    return isinstance(value, dict) and (len(value) == 1 or "type" in value)


def _flattened(attributes: Attributes, prefix: str) -> list[Message]:
    messages: list[Message] = []
    for item in unflatten(attributes, prefix):
        messages += read_message({**item, "tool_calls": unflatten(item, "tool_calls")})
    return messages


def request_of(span: Span) -> Request:
    attributes = _with_events(span)
    if "gen_ai.prompt.0.role" in attributes and INPUT not in attributes:
        request = Request(_flattened(attributes, "gen_ai.prompt"))
    else:
        request = read_request(attributes.get(INPUT, attributes.get("gen_ai.prompt")))
    if not request.messages and INPUT not in attributes:
        request.messages = [
            message
            for event in span.events
            if event.name in _MESSAGE_EVENTS
            for message in _event_message(_MESSAGE_EVENTS[event.name], _fields(event.attributes), "content")
        ]
    if not request.messages:
        request.messages = None
    elif request.messages[0].role != "system":
        request.messages = [*read_system(attributes.get("gen_ai.system_instructions")), *request.messages]
    return request


def _response(span: Span, attributes: Attributes) -> Response:
    choices = count_of(attributes, "gen_ai.request.choice.count") or 1
    output = parse_json(attributes.get(OUTPUT, attributes.get("gen_ai.completion")))
    if isinstance(output, list | tuple):
        last = object_in(output[0 if choices > 1 else -1]) if output else {}
        return Response(as_reply(read_messages(output), choices=choices), finish_reason(last.get("finish_reason")))
    if "gen_ai.completion.0.role" in attributes:
        reply = as_reply(_flattened(attributes, "gen_ai.completion"), choices=2)
        return Response(reply, finish_reason(attributes.get("gen_ai.completion.0.finish_reason")))
    if output is None and (choice := _choice(span)):
        reply = as_reply(_event_message("assistant", choice, "message"))
        return Response(reply, finish_reason(choice.get("finish_reason")))
    return read_response(output)


def _finish_reason(attributes: Attributes, response: Response) -> str | None:
    return finish_reason(parse_json(attributes.get("gen_ai.response.finish_reasons"))) or response.finish_reason


def read_model(span: Span) -> ModelStep:
    attributes = _with_events(span)
    request, response = request_of(span), _response(span, attributes)
    tools = read_tools(attributes[TOOLS]) if TOOLS in attributes else request.tools
    if "llm.request.functions.0.name" in attributes:
        functions = unflatten(attributes, "llm.request.functions")
        tools = read_tools([{**item, "parameters": parse_json(item.get("parameters"))} for item in functions])
    reason = _finish_reason(attributes, response)
    spent = usage(
        count_of(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        count_of(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        count_of(attributes, "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        number_of(attributes, "operation.cost", "gen_ai.usage.cost"),
        count_of(attributes, "gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
    )
    step = ModelStep(
        **base_fields(span),
        model=text_of(attributes, "gen_ai.response.model", "gen_ai.request.model") or response.model or request.model,
        provider=text_of(attributes, "gen_ai.provider.name", "gen_ai.system"),
        agent=text_of(attributes, "gen_ai.agent.name"),
        messages=request.messages,
        continues=request.continues or "gen_ai.request.previous_response.id" in attributes,
        reply=None if reason == "queued" else response.reply,
        tools=tools,
        finish_reason=reason,
        max_tokens=count_of(attributes, "gen_ai.request.max_tokens") or request.max_tokens,
        usage=spent or response.usage,
    )
    if step.reply and step.reply.content is UNRECORDED and not step.reply.opaque and _omits_empty_text(span, step):
        step.reply.content = Content("")
    if response.error and step.status is Status.OK:
        step.status, step.error = Status.ERROR, response.error
    check_messages(step, span, attributes, (INPUT, "gen_ai.prompt"), (OUTPUT, "gen_ai.completion"))
    return step


def _omits_empty_text(span: Span, step: ModelStep) -> bool:
    """One switch turns content on in all the log records, so a prompt with text means that the reply had none."""
    message = object_in(_choice(span).get("message"))
    return message.keys() == {"role"} and any(each.text for each in step.messages or ())


def read_tool(span: Span) -> ToolStep:
    attributes = _with_events(span)
    fields = base_fields(span, text_of(attributes, "gen_ai.tool.name") or span.name.split(" ")[-1])
    arguments = attributes.get(ARGUMENTS, attributes.get("tool_arguments"))
    result = attributes.get(RESULT, attributes.get("tool_response"))
    if arguments is None:
        arguments = next((e.attributes.get("content") for e in span.events if e.name == "gen_ai.tool.message"), None)
    if result is None:
        messages = read_messages(attributes.get(OUTPUT))
        result = messages[0].content.text if messages else _choice(span).get("message")
    step = ToolStep(
        **fields,
        input=content(arguments),
        output=block_text(result),
        caller=text_of(attributes, "gen_ai.agent.name"),
        call_id=text_of(attributes, "gen_ai.tool.call.id"),
        schema=object_in(attributes.get("gen_ai.tool.json_schema")) or None,
        writes=writes_in(attributes.get("gen_ai.tool.annotations")),
    )
    if attributes.get("gen_ai.transfer.mode") != "return_to_caller":
        step.transfer_to = text_of(attributes, "gen_ai.transfer.target.name")
    if attributes.get("gen_ai.tool.status") == "error":
        mark_returned_error(step)
    return step


def read_agent(span: Span) -> AgentStep:
    attributes = _with_events(span)
    fields = base_fields(span, text_of(attributes, "gen_ai.agent.name", "gen_ai.workflow.name"))
    response = _response(span, attributes)
    reason = _finish_reason(attributes, response) or ""
    if reason in ("interrupt", "cancelled") and fields.get("status", Status.OK) is Status.OK:
        fields["status"] = Status.INTERRUPTED if reason == "interrupt" else Status.CANCELLED
    history = request_of(span).messages or ()
    return AgentStep(
        **fields,
        input=asked_in(history),
        output=_answer(attributes, response),
        tools=read_tools(attributes.get(TOOLS, attributes.get("gen_ai.agent.tools"))),
        history=history,
        limit_hit=reason.startswith("limit_"),
    )


def asked_in(history: Sequence[Message]) -> Content:
    """The request is the last message. One further back was answered before, or is being resumed."""
    return history[-1].content if history and history[-1].role == "user" else UNRECORDED


def _answer(attributes: Attributes, response: Response) -> Content:
    """Some frameworks list all that the agent said and did, and only the end of that is its answer."""
    output = parse_json(attributes.get(OUTPUT))
    said = read_messages([_last_words(output[-1])] if output and isinstance(output, list | tuple) else None)
    reply = as_reply(said[-1:]) if said else response.reply
    if reply is None or reply.content.text is None:
        return preview(output) if output and reply is None else UNRECORDED
    return preview(reply.text) if reply.requests else reply.content


def _last_words(message: object) -> object:
    """What follows the last result, where one message holds the parts of all the turns."""
    parts = message.get("parts") if isinstance(message, dict) else None
    if not (isinstance(message, dict) and isinstance(parts, list)):
        return message
    results = [at for at, part in enumerate(parts) if object_in(part).get("type") == "tool_call_response"]
    return message | {"parts": parts[results[-1] + 1 :] or parts} if results else message


def read_retrieval(span: Span) -> RetrievalStep:
    attributes = _with_events(span)
    found = attributes.get("gen_ai.retrieval.documents")
    query = content(attributes.get("gen_ai.retrieval.query.text"))
    return RetrievalStep(**base_fields(span), input=query, output=content(found), documents=documents_in(found))


def _memory(span: Span, write: bool) -> MemoryStep:
    attributes = span.attributes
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
    read_genai, (OPERATION, "llm.request.type", "gen_ai.request.model", "gen_ai.tool.name", INPUT), rank=Rank.FALLBACK
)
