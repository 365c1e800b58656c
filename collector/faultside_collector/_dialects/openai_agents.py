"""The OpenAI Agents SDK under OpenInference."""

from faultside_collector._dialects.common import base_fields
from faultside_collector._dialects.dialect import Dialect
from faultside_collector._dialects.openinference import OUTPUT, SCOPE, kind_of, read_openinference
from faultside_collector._spans import Span
from faultside_collector._steps import UNRECORDED, Status, Step, ToolStep

_HANDOFF = "handoff to "
_UNRUN = "FunctionToolResult("


def read_openai_agents(span: Span) -> Step:
    if kind_of(span) == "TOOL" and "tool.name" not in span.attributes and span.name.startswith(_HANDOFF):
        return ToolStep(**base_fields(span), transfer_to=span.name.removeprefix(_HANDOFF))
    step = read_openinference(span)
    said = step.output.text or ""
    if isinstance(step, ToolStep) and said.startswith(_UNRUN) and "run_item=ToolApprovalItem(" in said:
        # A call that waits for approval gets a span, though the tool has not run.
        step.status, step.output = Status.INTERRUPTED, UNRECORDED
    return step


def _resembles(span: Span) -> bool:
    return span.name.startswith(_HANDOFF) or str(span.attributes.get(OUTPUT))[:40].startswith(_UNRUN)


DIALECT = Dialect(read_openai_agents, scopes=(SCOPE + "openai_agents",), resembles=_resembles)
