"""Mastra. Its `chat` span has only a preview of the prompt and no reply; the spans around it have both."""

import re
from dataclasses import replace

from faultside_collector._dialects import genai
from faultside_collector._dialects.common import identities, object_in, preview, text_of
from faultside_collector._dialects.cut import distrust_content
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.functions import as_message
from faultside_collector._messages import content, read_request, read_response
from faultside_collector._spans import Span
from faultside_collector._steps import UNRECORDED, AgentStep, Message, ModelStep, Step

# What its serialiser leaves where it shortened a value.
_SHORTENED = re.compile(r"…\[truncated\]|\[…\d+ more items\]|\[MaxDepth\]|__truncated")


def read_mastra(span: Span) -> Step:
    given = span.attributes
    kind = text_of(given, "mastra.span.type")
    step = genai.read_genai(with_attributes(span, identities(given, "mastra.metadata.")))
    step.user_id = step.user_id or text_of(given, "mastra.metadata.resourceId")
    sides = given.get(f"mastra.{kind}.input"), given.get(f"mastra.{kind}.output")
    if isinstance(step, AgentStep) and kind == "agent_run":
        step.history = read_request(as_message("user", sides[0])).messages or ()
        step.input, step.output = genai.asked_in(step.history), content(object_in(sides[1]).get("text"))
        step.ends_on_calls = True
    elif isinstance(step, ModelStep) and kind == "model_inference":
        step.messages, step.messages_cut = step.messages and list(map(_previewed, step.messages)), True
    elif kind == "model_step" and (reply := object_in(sides[1])):
        message = {"role": "assistant", "content": reply.get("text"), "tool_calls": reply.get("toolCalls")}
        step.lends = ModelStep(id=step.id, reply=read_response(message).reply)
    elif kind == "processor_run" and isinstance(sides[0], str) and sides[0].startswith('{"prompt"'):
        prompt = sides[1] if "prompt" in object_in(sides[1]) else sides[0]
        step.lends = ModelStep(id=step.id, messages=read_request(prompt).messages)
    values = (*sides, given.get(genai.ARGUMENTS), given.get(genai.RESULT))
    if any(isinstance(value, str) and _SHORTENED.search(value) for value in values):
        distrust_content(step.lends or step)
    return step


def _previewed(message: Message) -> Message:
    is_outline = message.role in ("assistant", "tool")
    return replace(message, content=UNRECORDED if is_outline else preview(message.content.text))


DIALECT = Dialect(read_mastra, ("mastra.span.type",))
