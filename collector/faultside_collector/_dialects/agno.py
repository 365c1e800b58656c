"""Agno's agents and teams under OpenInference."""

import re

from faultside_collector._dialects.common import text_of
from faultside_collector._dialects.dialect import Dialect
from faultside_collector._dialects.openinference import SCOPE, read_openinference
from faultside_collector._spans import Span
from faultside_collector._steps import UNRECORDED, AgentStep, ModelStep, Step, ToolStep

_OVER_THE_LIMIT = "Tool call limit reached."
_MODEL_CALL = re.compile(r"\w+\.a?invoke(?:_stream)?")


def read_agno(span: Span) -> Step:
    step = read_openinference(span)
    if isinstance(step, AgentStep):
        # Its graph nodes are ids, and a node's parent is the team that it works for.
        step.name = (
            text_of(span.attributes, "agent.name", "graph.node.name") or span.name.rpartition(".")[0] or span.name
        )
        step.took_over_from = None
        if step.error and step.output.text:
            step.error.message, step.output = step.output.text[:4000], UNRECORDED
    elif isinstance(step, ToolStep):
        step.schema = None  # `tool.parameters` holds the arguments
    elif isinstance(step, ModelStep) and step.messages and step.messages[-1].text.startswith(_OVER_THE_LIMIT):
        step.limit_hit = step.messages[-1].role == "tool"
    return step


def _resembles(span: Span) -> bool:
    return any(name.startswith("agno.") for name in span.attributes) or bool(_MODEL_CALL.fullmatch(span.name))


DIALECT = Dialect(read_agno, scopes=(SCOPE + "agno",), resembles=_resembles)
