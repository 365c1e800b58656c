"""Haystack's agents, and the generators and retrievers of its pipelines."""

from dataclasses import replace

from faultside_collector._dialects import genai
from faultside_collector._dialects.common import base_fields, count_of, object_in, preview, text_of
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.errors import error_of
from faultside_collector._dialects.functions import read_function
from faultside_collector._dialects.reprs import read_repr
from faultside_collector._messages import content, read_message, read_messages, read_request, read_tools
from faultside_collector._spans import Span
from faultside_collector._steps import UNRECORDED, AgentStep, Status, Step, ToolStep

_STEP = "haystack.agent.step."
_PARTS = {"ToolCall": "tool_call", "ToolCallResult": "tool_call_result", "ReasoningContent": "reasoning"}


def read_haystack(span: Span) -> Step:
    given = span.attributes
    if "haystack.agent.max_steps" in given:
        return _agent(span)
    if "haystack.tool.name" in given:
        return _tool(span)
    component = text_of(given, "haystack.component.type") or ""
    span = replace(span, name=text_of(given, "haystack.component.name") or span.name)
    prefix = "haystack.component." if component else _STEP + "llm."
    sides = given.get(prefix + "input"), given.get(prefix + "output")
    if span.name == _STEP + "llm" or component.endswith("ChatGenerator"):
        return genai.read_model(with_attributes(span, {genai.INPUT: _request(sides[0]), genai.OUTPUT: sides[1]}))
    if component.endswith("Retriever"):
        return read_function(span, "retriever", object_in(sides[0]).get("query"), sides[1])
    return Step(**base_fields(span))


def _request(value: object) -> object:
    """One tool that it cannot serialise, such as one with a lambda, turns the whole input into a repr."""
    fields = read_repr(value) if isinstance(value, str) and value.startswith("{'") else None
    if not (isinstance(fields, dict) and isinstance(fields.get("messages"), list)):
        return value
    for message in map(object_in, fields["messages"]):
        if isinstance(parts := message.get("content"), list):
            kinds = (_PARTS.get(object_in(part).get("__class__", "")) for part in parts)
            parts[:] = [{kind: part} if kind else part for kind, part in zip(kinds, parts, strict=True)]
    return fields


def _agent(span: Span) -> AgentStep:
    given = span.attributes
    history = read_request(_request(given.get("haystack.agent.input"))).messages or ()
    state = object_in(given.get("haystack.agent.output"))
    # Before version 3, `last_message` was added only after the span had ended.
    last = read_message(state["last_message"]) if "last_message" in state else read_messages(state.get("messages"))
    answer = (
        last[-1].content if last and last[-1].role == "assistant" else preview(last[-1].text) if last else UNRECORDED
    )
    return AgentStep(
        **base_fields(span),
        input=genai.asked_in(history),
        output=answer,
        history=history,
        tools=read_tools(given.get("haystack.agent.tools")),
        max_turns=count_of(given, "haystack.agent.max_steps"),
        limit_hit=state.get("exit_reason") == "max_agent_steps",
        ends_on_calls=True,
    )


def _tool(span: Span) -> ToolStep:
    given = span.attributes
    fields = base_fields(span, text_of(given, "haystack.tool.name"))
    result = given.get(_STEP + "tool.output")
    step = ToolStep(**fields, input=content(given.get(_STEP + "tool.input")), output=content(result))
    step.call_id = text_of(given, "haystack.tool.call.id")
    if given.get("haystack.tool.error") is True and not step.failed:
        said = text_of(object_in(result), "error") or ""
        # "Failed to invoke Tool `x` with parameters {...}. Error: " comes before the exception's own text.
        step.status, step.error = Status.ERROR, error_of("", said.partition("}. Error: ")[2] or said)
        step.output = content(said or result)
    return step


_MARKS = ("agent.max_steps", "agent.step.llm.input", "tool.name", "component.type", "pipeline.input_data")
DIALECT = Dialect(read_haystack, tuple(f"haystack.{mark}" for mark in _MARKS))
