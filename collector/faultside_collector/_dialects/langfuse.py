"""Langfuse's SDKs. Its exports come this way too, with the content of other dialects moved into its own attributes."""

from dataclasses import replace

from faultside_collector._dialects import genai
from faultside_collector._dialects.common import count_of, number_of, object_in, text_of
from faultside_collector._dialects.cut import distrust_content
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.functions import as_message, read_function
from faultside_collector._messages import read_usage
from faultside_collector._spans import STATUS_ERROR, Span
from faultside_collector._steps import AgentStep, ModelStep, Step, ToolStep
from faultside_collector._values import parse_json

_OWN = "langfuse.observation."
_CUT_MARKS = ("<truncated due to size exceeding limit>", "...[truncated]")
_KINDS = {"invoke_agent": "agent", "execute_tool": "tool", "ai.toolCall": "tool", "AGENT": "agent", "TOOL": "tool"}


def read_langfuse(span: Span) -> Step | None:
    given = span.attributes
    sides = given.get(_OWN + "input"), given.get(_OWN + "output")
    declared = text_of(given, genai.OPERATION, "openinference.span.kind", "ai.operationId")
    if declared and sides == (None, None):
        return None
    if given.get(_OWN + "level") == "ERROR":
        message = text_of(given, _OWN + "status_message") or span.status_message
        span = replace(span, status_code=STATUS_ERROR, status_message=message)
    span = with_attributes(
        span, {"session.id": given.get("langfuse.session.id"), "user.id": given.get("langfuse.user.id")}
    )
    kind = _KINDS.get(declared or "") or (text_of(given, _OWN + "type") or "").lower()
    step = _model(span, *sides) if kind == "generation" else read_function(span, kind, *sides)
    if isinstance(step, ToolStep):
        step.name = text_of(given, "gen_ai.tool.name", "tool.name", "ai.toolCall.name") or step.name
        step.call_id = text_of(given, "gen_ai.tool.call.id", "tool.id", "ai.toolCall.id")
    elif isinstance(step, AgentStep):
        step.name = text_of(given, "gen_ai.agent.name") or step.name
    is_cut = any(isinstance(side, str) and mark in side for side in sides for mark in _CUT_MARKS)
    return distrust_content(step) if is_cut else step


def _model(span: Span, prompt: object, reply: object) -> ModelStep:
    given = span.attributes
    parameters = object_in(given.get(_OWN + "model.parameters"))
    standard = {
        genai.INPUT: prompt,
        genai.OUTPUT: as_message("assistant", reply),
        "gen_ai.request.model": given.get(_OWN + "model.name"),
        "gen_ai.request.max_tokens": count_of(parameters, "max_tokens", "max_completion_tokens", "max_output_tokens"),
    }
    if isinstance(prompt, str) and not prompt.startswith(("{", "[")):
        standard[genai.INPUT] = as_message("user", prompt)
    elif isinstance(prompt, str) and '"role": "tool", "content": {"type": "function"' in prompt:
        # Its LangChain handler lists the tools as if they were messages.
        items = listed if isinstance(listed := parse_json(prompt), list) else []
        tools = [item for item in items if object_in(object_in(item).get("content")).get("type") == "function"]
        standard[genai.INPUT] = [item for item in items if item not in tools]
        standard[genai.TOOLS] = [item["content"] for item in tools]
    step = genai.read_model(with_attributes(span, standard))
    step.usage = read_usage(given.get(_OWN + "usage_details")) or step.usage
    if step.usage and (cost := number_of(object_in(given.get(_OWN + "cost_details")), "total")) and cost > 0:
        step.usage.cost_usd = cost
    return step


DIALECT = Dialect(read_langfuse, (_OWN + "type", _OWN + "input"))
