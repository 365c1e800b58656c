"""DSPy under OpenInference. Its model spans hold the request and the response as Python reprs."""

from dataclasses import replace

from faultside_collector._dialects import genai
from faultside_collector._dialects.common import base_fields, object_in, preview
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.openinference import INPUT, OUTPUT, SCOPE, kind_of, read_openinference
from faultside_collector._dialects.reprs import read_repr
from faultside_collector._messages import content
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Content, ModelStep, Step, ToolStep
from faultside_collector._values import parse_json, plain

_ANSWER_TOOLS = ("submit", "finish")


def read_dspy(span: Span) -> Step:
    kind, given = kind_of(span), span.attributes
    if kind == "CHAIN" and span.name in ("ReAct.forward", "ReAct.aforward"):
        return _agent(span)
    if kind == "LLM" and str(prompt := object_in(given.get(INPUT)).get("prompt")).startswith("Request("):
        return _model(span, prompt)
    step = read_openinference(span)
    if isinstance(step, ToolStep):
        step.name = step.name.removesuffix(".__call__").removesuffix(".acall")
        if step.name in _ANSWER_TOOLS:
            return Step(**base_fields(span))
        step.output = content(_unquoted(step.output.text))
    return step


def _agent(span: Span) -> AgentStep:
    inputs = list(object_in(object_in(span.attributes.get(INPUT)).get("input_args")).values())
    result = object_in(span.attributes.get(OUTPUT))
    outputs = [value for key, value in result.items() if key not in ("history", "trajectory", "termination_reason")]
    return AgentStep(
        **base_fields(span, "ReAct"),
        input=content(inputs[0]) if len(inputs) == 1 else preview(inputs or None),
        output=content(outputs[0]) if len(outputs) == 1 else preview(outputs or None),
        limit_hit=result.get("termination_reason") in ("forced_submit", "max_iters"),
    )


def _model(span: Span, prompt: object) -> ModelStep:
    request, response = read_repr(prompt), read_repr(_unquoted(span.attributes.get(OUTPUT)))
    standard = {
        genai.INPUT: request or prompt,
        genai.OUTPUT: response or span.attributes.get(OUTPUT),
        "gen_ai.provider.name": span.attributes.get("llm.provider"),
    }
    step = genai.read_model(with_attributes(span, standard))
    requests = step.reply.requests if step.reply else ()
    if step.reply and (answer := next((each for each in requests if each.name == "submit"), None)):
        others = [each for each in requests if each is not answer]
        step.reply = replace(step.reply, content=Content(plain(answer.arguments.text or "")), requests=others)
    return step


def _unquoted(value: object) -> object:
    """It writes even a text as JSON."""
    items = parse_json(f"[{value}]") if isinstance(value, str) and value.startswith('"') else None
    return items[0] if isinstance(items, list) else value


def _resembles(span: Span) -> bool:
    is_tool = kind_of(span) == "TOOL" and "tool.name" not in span.attributes
    return span.name.endswith((".__call__", ".acall")) if is_tool else span.name.startswith(("ReAct.", "LM."))


DIALECT = Dialect(read_dspy, scopes=(SCOPE + "dspy",), resembles=_resembles)
