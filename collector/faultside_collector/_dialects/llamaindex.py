"""LlamaIndex under OpenInference, which gives a span to every method and calls none of them an agent."""

import re

from faultside_collector._dialects.common import base_fields, object_in, text_of
from faultside_collector._dialects.dialect import Dialect
from faultside_collector._dialects.errors import mark_returned_error
from faultside_collector._dialects.openinference import OUTPUT, SCOPE, kind_of, read_openinference
from faultside_collector._messages import content
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Step, ToolStep

_AGENT = re.compile(r"(\w*Agent(?:Workflow)?)\.run$")
_MODEL_CALL = re.compile(r"\.a?(?:stream_)?(?:chat|complete)$")
_METHOD = re.compile(r"Agent(?:Workflow)?\.run$|Tool\.(?:a?call|__call__)$|\._prepare_chat|\._a?retrieve$|\.a?predict$")


def read_llamaindex(span: Span) -> Step:
    kind = kind_of(span)
    if kind == "CHAIN" and (agent := _AGENT.match(span.name)):
        return AgentStep(**base_fields(span, agent[1]))
    if (kind == "LLM" and not _MODEL_CALL.search(span.name)) or (kind == "RETRIEVER" and "._" in span.name):
        return Step(**base_fields(span))  # a method around the call, or inside it
    step = read_openinference(span)
    if isinstance(step, ToolStep) and "raw_output" in (result := object_in(span.attributes.get(OUTPUT))):
        blocks = result.get("blocks")
        texts = [text_of(object_in(block), "text") or "" for block in blocks] if isinstance(blocks, list) else None
        # What it made of the function's value for the model to read. The value may be any object.
        step.output = content(result.get("content") if texts is None else "\n".join(texts))
        if result.get("is_error") is True:
            mark_returned_error(step)
    return step


DIALECT = Dialect(read_llamaindex, scopes=(SCOPE + "llama_index",), resembles=lambda span: _METHOD.search(span.name))
