"""AutoGen's AgentChat. Its tool spans have no content, and its model spans come from another instrumentor."""

from faultside_collector._dialects import genai
from faultside_collector._dialects.dialect import Dialect
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Step, ToolStep

_TRANSFER = "transfer_to_"


def read_autogen(span: Span) -> Step:
    step = genai.read_genai(span)
    if isinstance(step, AgentStep):
        # By default, the first result is the answer.
        step.ends_on_calls = True
    elif isinstance(step, ToolStep) and step.name.startswith(_TRANSFER) and not step.failed:
        step.transfer_to = step.name.removeprefix(_TRANSFER)
    return step


DIALECT = Dialect(read_autogen, scopes=("autogen",))
