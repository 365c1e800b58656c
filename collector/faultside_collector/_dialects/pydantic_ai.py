"""pydantic-ai, with the `events` attribute of its first format."""

from dataclasses import replace

from faultside_collector._dialects import genai
from faultside_collector._dialects.common import object_in, text_of
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._messages import content
from faultside_collector._spans import Event, Span
from faultside_collector._steps import UNRECORDED, AgentStep, ModelStep, Step, ToolStep
from faultside_collector._values import parse_json


def read_pydantic_ai(span: Span) -> Step | None:
    given = span.attributes
    if "openinference.span.kind" in given:
        return None
    standard = {"gen_ai.conversation.id": given.get("pydantic_ai.root_conversation_id")}
    if "agent_name" in given and genai.OPERATION not in given:
        standard |= {genai.OPERATION: "invoke_agent", "gen_ai.agent.name": given["agent_name"]}
    if genai.TOOLS not in given and (parameters := object_in(given.get("model_request_parameters"))):
        lists = (parameters.get(key) for key in ("function_tools", "output_tools"))
        standard[genai.TOOLS] = [tool for tools in lists if isinstance(tools, list) for tool in tools]
    if isinstance(logged := parse_json(given.get("events")), list):
        events = [Event(text_of(each, "event.name") or "", span.start_ns, each) for each in map(object_in, logged)]
        span = replace(span, events=[*events, *span.events])
    step = genai.read_genai(with_attributes(span, standard))
    if isinstance(step, AgentStep) and step.output is UNRECORDED:
        # It writes `null` for a run that has no answer.
        step.output = content("" if (result := given.get("final_result")) == "null" else result)
    elif isinstance(step, ToolStep) and step.error and given.get("pydantic_ai.tool.failure_stage") == "validation":
        step.error.cause = "arguments"
    elif isinstance(step, ModelStep) and isinstance(logged, str):
        step.messages_cut = True
    return step


DIALECT = Dialect(read_pydantic_ai, ("pydantic_ai.tool.failure_stage", "final_result"), ("pydantic-ai",))
