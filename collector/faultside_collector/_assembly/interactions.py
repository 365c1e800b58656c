"""Every crossing of an edge, with the names of its two ends."""

from faultside_collector._runs import Interaction, Run
from faultside_collector._steps import CompactionStep, MemoryStep, ModelStep, Status, Step, ToolStep, VerifierStep


def list_interactions(run: Run) -> list[Interaction]:
    found: list[Interaction] = []

    def add(edge: str, caller: str, callee: str, step: Step, failed: bool = False) -> None:
        found.append(Interaction(edge, caller, callee, step, Status.ERROR if failed else step.status))

    receivers = {handoff.receiver for handoff in run.handoffs}
    wrappers = {agent.parent for agent in run.agents if agent.parent and not (agent.parent.turns or agent.parent.calls)}
    wrappers = {agent for agent in wrappers if agent and agent.step and not agent.step.native}
    for agent in run.agents:
        if agent.step and agent not in receivers and agent not in wrappers:
            if agent.parent is None or agent.parent in wrappers:
                add(agent.step.edge or "model-owner", "owner", agent.name, agent.step)
            else:
                add("model-subagent", agent.parent.name, agent.name, agent.step)
    for step in run.steps:
        if end := _far_end(step):
            add(step.edge or end[0], run.agent_of[step.id].name, end[1], step)
    for handoff in run.handoffs:
        edge = "model-peer" if handoff.peer else "model-subagent"
        lost = handoff.arrived is False or handoff.returned is False
        add(edge, handoff.sender.name, handoff.receiver_name, handoff.step, lost)
    for call in run.calls:
        has_span = call.execution is not None and run.by_id.get(call.execution.id) is call.execution
        if not has_span and call.delegate is None and (call.failed or call.executions or call.delivered):
            add("model-tool", call.agent.name, call.name, call.step, call.failed)
        for remote in call.remotes:
            if remote.protocol != "mcp":
                add("model-external", call.name, remote.host or remote.protocol, remote)
    return found


def _far_end(step: Step) -> tuple[str, str] | None:
    if isinstance(step, ModelStep):
        return ("model-context", step.model or "model") if step.reply or step.message_index is None else None
    if isinstance(step, ToolStep):
        return None if step.transfer_to else ("model-tool", step.name)
    if isinstance(step, MemoryStep):
        return "model-memory", step.store or step.name
    if isinstance(step, CompactionStep):
        return "model-context", step.name
    if isinstance(step, VerifierStep):
        return "model-grader", step.name
    return None
