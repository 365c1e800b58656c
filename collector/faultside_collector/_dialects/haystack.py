"""Haystack's agents, and the generators and retrievers of its pipelines."""

from faultside_collector._dialects import genai
from faultside_collector._dialects.common import base_fields, count_of, object_in, preview, text_of
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.errors import error_of
from faultside_collector._dialects.functions import read_function
from faultside_collector._messages import content, read_message, read_request, read_tools
from faultside_collector._spans import Span
from faultside_collector._steps import UNRECORDED, AgentStep, Status, Step, ToolStep

_STEP = "haystack.agent.step."


def read_haystack(span: Span) -> Step | None:
    given = span.attributes
    if "haystack.agent.max_steps" in given:
        return _agent(span)
    if "haystack.tool.name" in given:
        return _tool(span)
    component = text_of(given, "haystack.component.type") or ""
    prefix = "haystack.component." if component else _STEP + "llm."
    sides = given.get(prefix + "input"), given.get(prefix + "output")
    if span.name == _STEP + "llm" or component.endswith("ChatGenerator"):
        return genai.read_model(with_attributes(span, {genai.INPUT: sides[0], genai.OUTPUT: sides[1]}))
    if component.endswith("Retriever"):
        return read_function(span, "retriever", object_in(sides[0]).get("query"), sides[1])
    return Step(**base_fields(span)) if component else None


def _agent(span: Span) -> AgentStep:
    given = span.attributes
    history = read_request(given.get("haystack.agent.input")).messages or ()
    state = object_in(given.get("haystack.agent.output"))
    last = read_message(state.get("last_message"))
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
    fields = base_fields(span) | {"name": text_of(given, "haystack.tool.name") or span.name}
    result = given.get(_STEP + "tool.output")
    step = ToolStep(**fields, input=content(given.get(_STEP + "tool.input")), output=content(result))
    step.call_id = text_of(given, "haystack.tool.call.id")
    if given.get("haystack.tool.error") is True and not step.failed:
        said = text_of(object_in(result), "error") or ""
        # "Failed to invoke Tool `x` with parameters {...}. Error: " comes before the exception's own text.
        step.status, step.error = Status.ERROR, error_of("", said.partition("}. Error: ")[2] or said)
        step.output = content(said or result)
    return step


DIALECT = Dialect(
    read_haystack, ("haystack.agent.max_steps", "haystack.tool.name", _STEP + "llm.input", "haystack.component.type")
)
