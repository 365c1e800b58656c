"""CrewAI under OpenInference. Its model spans come from the client's own instrumentor."""

from faultside_collector._dialects.common import object_in, preview, text_of
from faultside_collector._dialects.dialect import Dialect
from faultside_collector._dialects.openinference import OUTPUT, SCOPE, read_openinference
from faultside_collector._messages import content
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Step, ToolStep

# What it tells the model once `max_iter` is spent.
_LAST_CHANCE = "MUST give your absolute best final answer"


def read_crewai(span: Span) -> Step:
    step = read_openinference(span)
    if isinstance(step, AgentStep):
        result = object_in(span.attributes.get(OUTPUT))
        # The task's description is wrapped in a prompt, and the agent before it only came first.
        step.input, step.took_over_from = preview(result.get("description")), None
        step.output = content(result.get("raw")) if "raw" in result else step.output
        messages = result.get("messages")
        closing = messages[-3:] if isinstance(messages, list) else ()
        step.limit_hit = any(_LAST_CHANCE in (text_of(object_in(each), "content") or "") for each in closing)
    elif isinstance(step, ToolStep):
        step.name = step.name.removesuffix(".run")
    return step


DIALECT = Dialect(read_crewai, ("crew_key", "tool.result_as_answer"), (SCOPE + "crewai",))
