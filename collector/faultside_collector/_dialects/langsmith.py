"""LangSmith's OpenTelemetry export, which puts every run's input and output in `gen_ai.prompt` and `.completion`."""

from faultside_collector._dialects import genai, langchain
from faultside_collector._dialects.common import base_fields, identities, object_in, text_of
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.functions import read_function
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Step, ToolStep

_METADATA = "langsmith.metadata."


def read_langsmith(span: Span) -> Step | None:
    given = span.attributes
    span = with_attributes(span, identities(given, _METADATA))
    kind = (text_of(given, "langsmith.span.kind") or "").lower()
    prompt, completion = given.get("gen_ai.prompt"), given.get("gen_ai.completion")
    if kind == "llm":
        return genai.read_model(span)
    if kind == "tool" and genai.ARGUMENTS in given:
        return None
    if kind in ("tool", "retriever"):
        outputs = object_in(completion)
        step = read_function(span, kind, prompt, outputs["output"] if outputs.keys() == {"output"} else completion)
        if isinstance(step, ToolStep):
            step.name = text_of(given, "gen_ai.tool.name") or step.name
            step.call_id = text_of(given, "gen_ai.tool.call.id", _METADATA + "lc_tool_call_id")
        return step
    metadata = {key.removeprefix(_METADATA): value for key, value in given.items() if key.startswith(_METADATA)}
    if langchain.is_graph(span.name, metadata):
        history = langchain.state_messages(prompt)
        answer = langchain.state_answer(completion)
        return AgentStep(**base_fields(span), input=genai.asked_in(history), output=answer, history=history)
    return Step(**base_fields(span))


DIALECT = Dialect(read_langsmith, ("langsmith.span.kind",))
