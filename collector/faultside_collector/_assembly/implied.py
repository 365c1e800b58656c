"""What no span says alone, and the spans around it imply."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from faultside_collector._assembly.tree import CLOCK_SLACK_NS, Tree, ordered
from faultside_collector._dialects.common import preview
from faultside_collector._model_errors import complaint_in, status_of
from faultside_collector._steps import UNRECORDED, AgentStep, ModelStep, Step, ToolStep
from faultside_collector._values import words


def fill_in(tree: Tree) -> Tree:
    for infer in (_borrowed, _wrappers, _functions, _members, _delegates, _continued):
        if changed := {step.id: step for step in infer(tree)}:
            tree = Tree.of(ordered((tree.by_id | changed).values()))
    return tree


def _borrowed(tree: Tree) -> Iterator[Step]:
    """A model call's prompt, from the span before it, and its reply, from the span around it."""
    for parent_id in {step.id if step.lends.reply else step.parent_id for step in tree.steps if step.lends}:
        siblings, parent = tree.children.get(parent_id or "", []), tree.by_id.get(parent_id or "")
        models = [step for step in siblings if isinstance(step, ModelStep)]
        prompts = [step for step in siblings if step.lends and step.lends.messages]
        for model in models:
            known = replace(model)
            before = [step for step in prompts if step.start_ns <= model.start_ns]
            if before and (lent := before[-1].lends):
                known.messages, known.messages_cut = lent.messages, lent.messages_cut
            if model is models[-1] and not (model.reply or model.failed) and parent and parent.lends:
                known.reply = parent.lends.reply
            yield known


def _wrappers(tree: Tree) -> Iterator[Step]:
    """An app's own span may quote a chat, as a request's body. Around model calls that were read, it hides nothing."""
    if not any(step.unread for step in tree.steps):
        return
    around: set[str | None] = set()
    for step in reversed(tree.downward):
        if step.id in around or (isinstance(step, ModelStep) and not step.unread):
            around.add(step.parent_id)
        if step.id in around and step.unread and step.unread.reason == "unknown_dialect":
            yield replace(step, unread=None)


def _as_step(step: Step) -> dict[str, Any]:
    return {field.name: getattr(step, field.name) for field in fields(Step)}


def _functions(tree: Tree) -> Iterator[Step]:
    """A function of no declared kind is a tool if a model calls it by name, or else the agent if it is the root."""
    functions = [step for step in tree.steps if type(step) is Step and step.input is not UNRECORDED and not step.native]
    if not functions:
        return
    models = [step for step in tree.steps if isinstance(step, ModelStep)]
    wanted = {request.name for model in models if model.reply for request in model.reply.requests}
    wanted -= {step.name for step in tree.steps if isinstance(step, ToolStep | AgentStep)}
    needs_agent = bool(models) and not any(isinstance(step, AgentStep) for step in tree.steps)
    for step in functions:
        if step.name in wanted:
            yield ToolStep(**_as_step(step))
        elif needs_agent and step.parent_id is None:
            yield AgentStep(**_as_step(replace(step, input=preview(step.input.text), output=preview(step.output.text))))


def _members(tree: Tree) -> Iterator[Step]:
    """A team may record a member's run beside the tool call that started it."""
    for siblings in tree.children.values():
        tools: list[ToolStep] = []
        for step in siblings:
            if isinstance(step, ToolStep) and step.id not in tree.children and not step.transfer_to:
                tools = [*tools[-15:], step]
            elif tools and isinstance(step, AgentStep) and not step.native:
                around = [tool for tool in tools if step.end_ns <= tool.end_ns + CLOCK_SLACK_NS]
                asked = words(step.input.text or step.name)
                around = [tool for tool in around if len(around) == 1 or asked <= words(tool.input.text or "")]
                if len(around) == 1:
                    yield replace(step, parent_id=around[0].id)


def _delegates(tree: Tree) -> Iterator[Step]:
    """A tool within which a model calls tools of its own has run an agent, though that has no span."""
    hosts: dict[str, ToolStep] = {}
    for step in tree.steps:
        if isinstance(step, ModelStep) and step.reply and step.reply.requests and step.message_index is None:
            holder = tree.within.get(step.id)
            if isinstance(holder, ToolStep) and not holder.native:
                hosts[holder.id] = holder
    for tool in hosts.values():
        agent_id = f"{tool.id}/agent"
        yield AgentStep(id=agent_id, parent_id=tool.id, name=tool.name, start_ns=tool.start_ns + 1, end_ns=tool.end_ns)
        yield from (replace(child, parent_id=agent_id) for child in tree.children[tool.id])


def _continued(tree: Tree) -> Iterator[Step]:
    """Input that opens with the results of an earlier reply's calls goes on from history that the provider holds."""
    asked: set[str | None] = set()
    for step in tree.steps:
        if not isinstance(step, ModelStep):
            continue
        messages = step.messages or ()
        first = next((message for message in messages if message.role != "system"), None)
        answers = first is not None and first.call_id is not None and first.call_id in asked and not step.continues
        if answers and all(message.role != "assistant" for message in messages) and not _refused_as_unpaired(step):
            yield replace(step, continues=True)
        if step.reply:
            asked.update(request.id for request in step.reply.requests)


def _refused_as_unpaired(step: ModelStep) -> bool:
    return step.error is not None and complaint_in(step.error, status_of(step.error)) == "unpaired"
