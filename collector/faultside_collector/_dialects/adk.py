"""Google's Agent Development Kit, in its earlier schema and its current one."""

from faultside_collector._dialects import genai
from faultside_collector._dialects.common import base_fields, object_in, text_of
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._spans import Span
from faultside_collector._steps import Step, ToolStep

_OWN = "gcp.vertex.agent."
_NOT_GIVEN = ("{}", "N/A", "<not specified>", "<not serializable>")


def read_adk(span: Span) -> Step | None:
    given = span.attributes
    if "openinference.span.kind" in given:
        return None
    if given.get("gen_ai.tool.name") == "(merged tools)":
        return Step(**base_fields(span))

    def own(name: str) -> object:
        # With content off, every one of these is an empty object.
        value = given.get(_OWN + name)
        return None if value in _NOT_GIVEN else value

    standard = {
        "session.id": own("session_id"),
        genai.ARGUMENTS: own("tool_call_args"),
        genai.RESULT: own("tool_response"),
    }
    if "gen_ai.tool.name" not in given:
        standard |= {genai.INPUT: own("llm_request"), genai.OUTPUT: own("llm_response")}
    step = genai.read_genai(with_attributes(span, {key: value for key, value in standard.items() if key not in given}))
    if isinstance(step, ToolStep):
        step.call_id = None if step.call_id in _NOT_GIVEN else step.call_id
        if step.error and given.get("gen_ai.tool.description") == "Tool not found":
            step.error.cause = "unknown_tool"
        elif step.error and step.error.type == "TOOL_ERROR":
            step.error.type, step.error.message, step.error.returned = "", (step.output.text or "")[:4000], True
        elif step.name == "transfer_to_agent" and not step.failed:
            step.transfer_to = text_of(object_in(step.input.text), "agent_name")
    return step


DIALECT = Dialect(read_adk, (_OWN + "event_id", _OWN + "llm_request"), ("gcp.vertex.agent",))
