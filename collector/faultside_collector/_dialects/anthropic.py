"""The spans that Anthropic's client makes by itself."""

from faultside_collector._dialects import genai
from faultside_collector._dialects.cut import distrust_content
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.errors import error_of
from faultside_collector._spans import Span
from faultside_collector._steps import Step, ToolStep


def read_anthropic(span: Span) -> Step | None:
    given = span.attributes
    if genai.OPERATION not in given:
        return None
    standard = {
        "gen_ai.response.finish_reasons": given.get("anthropic.message.stop_reason"),
        genai.RESULT: given.get("anthropic.tool_result.content"),
    }
    step = genai.read_genai(with_attributes(span, standard))
    if isinstance(step, ToolStep) and step.error and not step.error.message and step.output.text:
        # The tool runner shows the model the exception's repr, and records nothing else of it.
        step.error = error_of(step.error.type, step.output.text)
    return distrust_content(step) if given.get("anthropic.content.truncated") is True else step


DIALECT = Dialect(read_anthropic, scopes=("com.anthropic.sdk",))
