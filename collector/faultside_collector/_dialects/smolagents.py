"""smolagents under OpenInference."""

from dataclasses import replace

from faultside_collector._dialects.common import count_of, object_in, text_of, unflatten
from faultside_collector._dialects.dialect import Dialect
from faultside_collector._dialects.openinference import INPUT, SCOPE, read_openinference
from faultside_collector._messages import content, read_tools
from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Message, ModelStep, Step


def read_smolagents(span: Span) -> Step:
    given, step = span.attributes, read_openinference(span)
    if isinstance(step, ModelStep) and step.messages:
        step.messages = [_result(message) if message.role == "tool" else message for message in step.messages]
    elif isinstance(step, AgentStep):
        step.input = content(object_in(given.get(INPUT)).get("task"))
        step.max_turns = count_of(given, "smolagents.max_steps")
        if (tools := read_tools(given.get("smolagents.tools_names"))) is not None:
            # Managed agents are offered to the model too, but are in no tool list.
            managed = (text_of(item, "name") or "" for item in unflatten(given, "smolagents.managed_agents"))
            step.tools = {**tools, **dict.fromkeys(managed)}
    return step


def _result(message: Message) -> Message:
    """It shows results as prose under a heading."""
    if (text := message.content.text) is None:
        return message
    failed = text.startswith("Error:") or "\nError:\n" in text[:80]
    return replace(message, content=content(text.removeprefix("Observation:\n")), is_error=failed)


DIALECT = Dialect(
    read_smolagents,
    ("smolagents.max_steps", "smolagents.tools_names"),
    (SCOPE + "smolagents",),
    resembles=lambda span: span.name.endswith(("Model.generate", "Model.generate_stream", "Model.__call__")),
)
