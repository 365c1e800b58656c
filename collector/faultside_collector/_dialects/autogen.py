"""AutoGen's AgentChat. Its tool spans have no content, and its model spans come from another instrumentor."""

from faultside_collector._dialects import genai
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Step, ToolStep

_TRANSFER = "transfer_to_"
_EARLY_TOOLS = "base_tool"
"""The scope of its tool spans up to version 0.5, which has none for agents."""


def read_autogen(span: Span) -> Step | None:
    given = span.attributes
    if span.scope == _EARLY_TOOLS:
        standard = {"gen_ai.tool.name": given.get("tool_name"), genai.ARGUMENTS: given.get("tool_args")}
        return genai.read_tool(with_attributes(span, standard)) if "tool_name" in given else None
    step = genai.read_genai(span)
    if isinstance(step, AgentStep):
        # By default, the first result is the answer.
        step.ends_on_calls = True
    elif isinstance(step, ToolStep) and step.name.startswith(_TRANSFER) and not step.failed:
        step.transfer_to = step.name.removeprefix(_TRANSFER)
    return step


DIALECT = Dialect(read_autogen, scopes=("autogen", _EARLY_TOOLS))
