"""Microsoft Agent Framework."""

from faultside_collector._dialects import genai
from faultside_collector._dialects.dialect import Dialect
from faultside_collector._spans import Span
from faultside_collector._steps import UNRECORDED, Step, ToolStep


def read_agent_framework(span: Span) -> Step | None:
    if genai.OPERATION not in span.attributes or "mcp.method.name" in span.attributes:
        return None
    step = genai.read_genai(span)
    # For a result with no text, such as None or an image, it records the repr of its own wrapper.
    if isinstance(step, ToolStep) and (step.output.text or "").startswith("[<agent_framework."):
        step.output = UNRECORDED
    return step


DIALECT = Dialect(read_agent_framework, ("agent_framework.function.invocation.duration",), ("agent_framework",))
