"""The Vercel AI SDK: its own `ai.*` attributes up to version 6, and the GenAI conventions from version 7."""

from faultside_collector._dialects import genai
from faultside_collector._dialects.common import Attributes, base_fields, identities, text_of
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._messages import content, read_request
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, ModelStep, Step
from faultside_collector._values import parse_json

_AGENTS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def read_vercel(span: Span) -> Step | None:
    operation = text_of(span.attributes, "ai.operationId")
    if operation is None and genai.OPERATION not in span.attributes:
        return None
    span = with_attributes(span, identities(span.attributes, "ai.telemetry.metadata."))
    step = genai.read_genai(span) if operation is None else _legacy(span, operation)
    if isinstance(step, AgentStep):
        step.ends_on_calls = True
    return step


def _legacy(span: Span, operation: str) -> Step:
    given = span.attributes
    if operation == "ai.toolCall":
        standard = {
            "gen_ai.tool.name": given.get("ai.toolCall.name"),
            "gen_ai.tool.call.id": given.get("ai.toolCall.id"),
            genai.ARGUMENTS: given.get("ai.toolCall.args"),
            genai.RESULT: given.get("ai.toolCall.result"),
        }
        return genai.read_tool(with_attributes(span, standard))
    if operation in _AGENTS:
        history = read_request(given.get("ai.prompt")).messages or ()
        fields = base_fields(span, text_of(given, "ai.telemetry.functionId"))
        return AgentStep(**fields, input=genai.asked_in(history), output=content(_said(given)), history=history)
    return _model(span) if operation.startswith(_AGENTS) else Step(**base_fields(span))


def _said(given: Attributes) -> object:
    return given.get("ai.response.text", given.get("ai.response.object", given.get("ai.result.text")))


def _model(span: Span) -> ModelStep:
    given = span.attributes
    said, calls = _said(given), parse_json(given.get("ai.response.toolCalls"))
    reply = {"role": "assistant", "content": said, "tool_calls": calls, "reasoning": given.get("ai.response.reasoning")}
    standard = {
        genai.INPUT: given.get("ai.prompt.messages"),
        # Calls that do not parse were cut, and the reply without them would seem to be an answer.
        genai.OUTPUT: calls if isinstance(calls, str) else None if said is None and not calls else [reply],
        genai.TOOLS: given.get("ai.prompt.tools"),
        "gen_ai.request.model": given.get("ai.model.id"),
        "gen_ai.response.finish_reasons": given.get("ai.response.finishReason"),
        "gen_ai.usage.cache_read.input_tokens": given.get("ai.usage.cachedInputTokens"),
    }
    return genai.read_model(with_attributes(span, standard))


DIALECT = Dialect(read_vercel, ("ai.operationId",), ("gen_ai",))
