"""Traceloop's OpenLLMetry, which wraps arguments and results in envelopes."""

from dataclasses import replace

from faultside_collector._dialects import genai, langchain
from faultside_collector._dialects.common import identities, text_of
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.functions import arguments_in
from faultside_collector._spans import Span
from faultside_collector._steps import UNRECORDED, AgentStep, Content, Message, ModelStep, Step, ToolStep
from faultside_collector._values import parse_json

_PROPERTIES = "traceloop.association.properties."


def read_traceloop(span: Span) -> Step:
    given = span.attributes
    step = genai.read_genai(with_attributes(span, identities(given, _PROPERTIES)))
    name = text_of(given, "traceloop.entity.name")
    if isinstance(step, ToolStep):
        step.name = text_of(given, "gen_ai.tool.name") or name or step.name
        step.call_id = step.call_id or text_of(given, _PROPERTIES + "lc_tool_call_id")
        step.input = _arguments(given.get(genai.ARGUMENTS) or given.get("traceloop.entity.input"))
        result = given.get(genai.RESULT) or given.get("traceloop.entity.output")
        envelope = parse_json(result)
        is_wrapped = isinstance(envelope, dict) and envelope.keys() == {"output", "kwargs"}
        langchain.set_result(step, envelope["output"] if is_wrapped else result)
    elif isinstance(step, ModelStep) and span.name == "openai.response":
        _drop_item_ids(step)
    elif isinstance(step, AgentStep):
        step.name = text_of(given, "gen_ai.agent.name", "gen_ai.workflow.name") or name or step.name
        if not step.history:
            step.history = langchain.state_messages(given.get("traceloop.entity.input"))
            step.input = genai.asked_in(step.history)
        if step.output is UNRECORDED:
            step.output = langchain.state_answer(given.get("traceloop.entity.output"))
    return step


def _drop_item_ids(step: ModelStep) -> None:
    """A call of the Responses API has two ids. It records the item's on the call, and the other on the result."""

    def without_ids(message: Message) -> Message:
        return replace(message, call_id=None, requests=[replace(request, id=None) for request in message.requests])

    said = [*(step.messages or ()), *filter(None, [step.reply])]
    if any((request.id or "").startswith("fc_") for message in said for request in message.requests):
        step.messages = step.messages and list(map(without_ids, step.messages))
        step.reply = step.reply and without_ids(step.reply)


def _arguments(value: object) -> Content:
    """The envelope's step numbers and ids would make identical calls look different."""
    envelope = parse_json(value)
    if isinstance(envelope, str) and envelope.startswith('{"input_str"'):
        return UNRECORDED  # cut by the sender's length limit
    if isinstance(envelope, dict) and "input_str" in envelope:
        value = envelope.get("inputs", envelope["input_str"])
    return arguments_in(value)


DIALECT = Dialect(read_traceloop, ("traceloop.span.kind",), ("opentelemetry.instrumentation.openai.v1",))
