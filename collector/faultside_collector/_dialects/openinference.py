"""OpenInference. The frameworks with habits of their own have dialects that build on this one."""

import re
from dataclasses import replace
from itertools import chain

from faultside_collector._dialects import genai, langchain
from faultside_collector._dialects.common import (
    Attributes,
    base_fields,
    count_of,
    number_of,
    object_in,
    preview,
    text_of,
    unflatten,
    usage,
    writes_in,
)
from faultside_collector._dialects.dialect import Dialect, Rank
from faultside_collector._dialects.functions import arguments_in
from faultside_collector._dialects.unread import check_messages
from faultside_collector._messages import (
    ANSWER_TOOL,
    as_reply,
    content,
    finish_reason,
    read_message,
    read_request,
    read_response,
    read_tools,
    role_of,
)
from faultside_collector._resent import read_flattened
from faultside_collector._spans import Span
from faultside_collector._steps import (
    UNRECORDED,
    AgentStep,
    Content,
    HostedCall,
    Message,
    ModelStep,
    RetrievalStep,
    Step,
    ToolStep,
)
from faultside_collector._values import parse_json

INPUT = "input.value"
OUTPUT = "output.value"
SCOPE = "openinference.instrumentation."

_STATE = re.compile(r"[{\[]|[A-Z]\w{0,60}\(")
_TEXT_FIELD = re.compile(r'"(\w{1,40})": "([^"]*)"')
_HOSTED = frozenset(f"{tool}_call" for tool in ("web_search", "file_search", "code_interpreter", "image_generation"))
_NOT_SAID = ("reasoning", "thinking", "tool_use")
# These record the provider's own request and response, and lose some of it in flattening them.
_CLIENTS = tuple(SCOPE + name for name in ("anthropic", "bedrock", "google_genai"))


def kind_of(span: Span) -> str:
    return (text_of(span.attributes, "openinference.span.kind") or "").upper()


def read_openinference(span: Span) -> Step:
    kind = kind_of(span)
    if kind == "LLM":
        return read_model(span)
    if kind == "TOOL" and not ANSWER_TOOL.match(text_of(span.attributes, "tool.name") or ""):
        return read_tool(span)
    if kind in ("AGENT", "CHAIN") and _is_agent(span, kind):
        return read_agent(span)
    return _retrieval(span) if kind == "RETRIEVER" else Step(**base_fields(span))


def _is_agent(span: Span, kind: str) -> bool:
    """The LangChain instrumentor gives the kind AGENT to all with that word in its name, and to no other graph."""
    metadata = text_of(span.attributes, "metadata") or ""
    if '"langgraph' not in metadata and '"lc_agent_name"' not in metadata:
        return (kind == "AGENT" and not span.name.endswith("OutputParser")) or span.name == "LangGraph"
    about = object_in(metadata) or dict(_TEXT_FIELD.findall(metadata))  # It is long, and may have been cut.
    if langchain.is_graph(span.name, about):
        return True
    # A node is one turn of its graph's loop, and what returns no state only picks the next node.
    is_within_node = about.get("checkpoint_ns", "") == about.get("langgraph_checkpoint_ns")
    is_node = about.get("langgraph_node") == span.name and not is_within_node
    return kind == "AGENT" and not is_node and (text_of(span.attributes, OUTPUT) or "{").startswith(("{", "__"))


def _message(item: Attributes, dropped: bool = False) -> list[Message]:
    role, text = item.get("message.role"), item.get("message.content")
    call_id, opaque = text_of(item, "message.tool_call_id"), False
    if text is None:
        blocks = [b for b in unflatten(item, "message.contents") if b.get("message_content.type") not in _NOT_SAID]
        texts = [text_of(block, "message_content.text") for block in blocks]
        opaque = any(block.get("message_content.type") not in ("text", None) for block in blocks)
        # An empty text is left out, and so is one that the attribute limit dropped.
        text = "\n".join(each or "[attachment]" * opaque for each in texts) if texts or not dropped else None
    if role_of(role) == "tool" or (call_id and role == "user"):
        return [Message("tool", content(text), call_id=call_id, name=text_of(item, "message.name"), opaque=opaque)]
    calls = [
        {
            "id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": _once_encoded(call.get("tool_call.function.arguments", None if dropped else "{}")),
        }
        for call in unflatten(item, "message.tool_calls")
    ]
    messages = read_message({"role": role or "user", "tool_calls": calls} | ({} if text is None else {"content": text}))
    return [replace(message, opaque=True) for message in messages] if opaque else messages


def _once_encoded(arguments: object) -> object:
    """Some instrumentors encode arguments that were JSON text already."""
    inner = parse_json(f"[{arguments}]") if isinstance(arguments, str) and arguments.startswith('"{') else None
    return inner[0] if isinstance(inner, list) else arguments


def _messages(span: Span, prefix: str) -> list[Message] | None:
    items = unflatten(span.attributes, prefix)
    read = (_message(item, dropped=True) if span.dropped else read_flattened(item, _message) for item in items)
    return list(chain.from_iterable(read)) or None


def read_model(span: Span) -> ModelStep:
    attributes = span.attributes
    parameters = object_in(attributes.get("llm.invocation_parameters"))
    schemas = [item.get("tool.json_schema") for item in unflatten(attributes, "llm.tools")]
    step = ModelStep(
        **base_fields(span),
        model=text_of(attributes, "llm.model_name"),
        provider=text_of(attributes, "llm.provider", "llm.system"),
        messages=_messages(span, "llm.input_messages"),
        continues=bool(parameters.get("previous_response_id") or parameters.get("conversation")),
        reply=as_reply(_messages(span, "llm.output_messages"), choices=count_of(parameters, "n") or 1),
        tools=None if span.dropped else read_tools(parameters.get("tools") or schemas or None),
        finish_reason=finish_reason(attributes.get("llm.finish_reason")),
        max_tokens=count_of(parameters, "max_tokens", "max_completion_tokens", "max_output_tokens"),
        usage=usage(
            count_of(attributes, "llm.token_count.prompt"),
            count_of(attributes, "llm.token_count.completion"),
            count_of(attributes, "llm.token_count.prompt_details.cache_read"),
            number_of(attributes, "llm.cost.total"),
            count_of(attributes, "llm.token_count.prompt_details.cache_write"),
        ),
    )
    _prefer_originals(step, span)
    check_messages(step, span, attributes, (INPUT,), ())
    return step


def _prefer_originals(step: ModelStep, span: Span) -> None:
    """Flattening can overflow the attribute limit, keep one result of several, and hide who ran a call."""
    given, returned = span.attributes.get(INPUT), span.attributes.get(OUTPUT)
    lossy = span.dropped > 0 or span.scope.startswith(_CLIENTS)
    is_response = isinstance(returned, str) and (
        '"object":"response"' in returned or '"object": "response"' in returned
    )
    if lossy or step.messages is None:
        request = read_request(given)
        step.messages, step.continues = request.messages or step.messages, step.continues or request.continues
    if step.finish_reason == "incomplete":
        step.finish_reason = read_response(returned).finish_reason
    if lossy or is_response or step.reply is None:
        response = read_response(returned)
        step.finish_reason = (is_response and response.finish_reason) or step.finish_reason or response.finish_reason
        step.reply = None if step.finish_reason == "queued" else response.reply or step.reply
    elif requests := langchain.invalid_requests(returned):
        known = {request.id for request in step.reply.requests}
        step.reply.requests = [*step.reply.requests, *(request for request in requests if request.id not in known)]
    if step.reply and (hosted := [each for each in step.reply.requests if _is_hosted(each.name, step)]):
        step.reply.hosted = [*step.reply.hosted, *(HostedCall(request, Content(held=True)) for request in hosted)]
        step.reply.requests = [request for request in step.reply.requests if request not in hosted]


def _is_hosted(name: str, step: ModelStep) -> bool:
    """A call of the Responses API's own tools is flattened under its item's type."""
    return name in _HOSTED and name not in (step.tools or ())


def read_tool(span: Span) -> ToolStep:
    attributes = span.attributes
    schema, metadata = object_in(attributes.get("tool.parameters")), object_in(attributes.get("metadata"))
    step = ToolStep(
        **base_fields(span, text_of(attributes, "tool.name")),
        input=arguments_in(attributes.get(INPUT)),
        call_id=text_of(attributes, "tool.id", "tool_call.id") or text_of(metadata, "lc_tool_call_id"),
        schema=schema if "properties" in schema else None,
        writes=writes_in(metadata),
    )
    langchain.set_result(step, attributes.get(OUTPUT))
    return step


def read_agent(span: Span) -> AgentStep:
    attributes = span.attributes
    history = langchain.state_messages(attributes.get(INPUT))
    answer = langchain.state_answer(attributes.get(OUTPUT))
    return AgentStep(
        **base_fields(span, text_of(attributes, "agent.name", "graph.node.id") or span.name.removesuffix(".run")),
        input=genai.asked_in(history) if history else _prose(attributes.get(INPUT)),
        output=_prose(attributes.get(OUTPUT)) if answer is UNRECORDED else answer,
        history=history,
        took_over_from=text_of(attributes, "graph.node.parent_id"),
    )


def _prose(value: object) -> Content:
    """An agent's request or answer, unless what was recorded is the state of a graph or of an object."""
    if not isinstance(value, str) or value.startswith('{"messages"'):
        return UNRECORDED
    return preview(value) if _STATE.match(value) else content(value)


def _retrieval(span: Span) -> RetrievalStep:
    attributes = span.attributes
    found = [content(item.get("document.content")) for item in unflatten(attributes, "retrieval.documents")]
    none_found = object_in(attributes.get(OUTPUT)).get("documents") == [] or attributes.get(OUTPUT) == "[]"
    return RetrievalStep(
        **base_fields(span),
        input=_prose(attributes.get(INPUT)),
        output=preview(attributes.get(OUTPUT)),
        documents=found if (found or none_found) and not span.dropped else None,
    )


DIALECT = Dialect(read_openinference, ("openinference.span.kind",), rank=Rank.CONVENTION)
