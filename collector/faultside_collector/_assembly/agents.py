"""Which agent each step ran in, and how each agent ended."""

from math import inf

from faultside_collector._assembly.merged_spans import is_same_agent
from faultside_collector._assembly.tree import Tree
from faultside_collector._model_errors import broke_off
from faultside_collector._runs import Agent, Run, Turn
from faultside_collector._steps import (
    UNRECORDED,
    AgentStep,
    CompactionStep,
    Content,
    HandoffStep,
    ModelStep,
    Status,
    Step,
    ToolStep,
    VerifierStep,
)
from faultside_collector._values import coverage


def find_agents(run: Run, tree: Tree) -> None:
    agent_of = run.agent_of
    inside: dict[str, Agent] = {}
    unrecorded: dict[tuple[Agent | None, str], Agent] = {}

    def add(agent: Agent) -> Agent:
        run.agents.append(agent)
        return agent

    def named(name: str, parent: Agent | None, delegated: bool = False) -> Agent:
        """An agent with no span of its own: still running, never instrumented, or a speaker in a transcript."""
        if (parent, name) not in unrecorded:
            unrecorded[parent, name] = add(Agent(name, parent=parent, delegated=delegated))
        return unrecorded[parent, name]

    for step in tree.downward:
        agent = inside.get(step.parent_id or "")
        holder = tree.within.get(step.id)
        if isinstance(step, AgentStep):
            if not (agent and holder and is_same_agent(holder, step)):
                agent = add(Agent(step.name, step, agent, delegated=_is_delegated(agent, holder)))
        elif isinstance(step, ModelStep | ToolStep):
            speaker = step.agent if isinstance(step, ModelStep) else None
            if isinstance(holder, HandoffStep):
                agent = named(holder.receiver or holder.name, agent, delegated=not holder.peer)
            elif agent is None:
                agent = named(speaker or step.caller or run.service, None)
            elif run.transcript and speaker and speaker != agent.name:
                agent = named(speaker, agent, agent.delegated)
        if agent is not None:
            agent_of[step.id] = inside[step.id] = agent
    if len(agent_of) < len(tree.steps):
        # Whatever lies outside every agent, such as the app's own request span, goes with the first.
        first = run.agents[0] if run.agents else named(run.service, None)
        for step in tree.steps:
            agent_of.setdefault(step.id, first)


def _is_delegated(parent: Agent | None, holder: Step | None) -> bool:
    if parent is None:
        return False
    if isinstance(holder, HandoffStep):
        return parent.delegated or not holder.peer
    return parent.delegated or isinstance(holder, ToolStep | ModelStep | CompactionStep | VerifierStep)


def settle_agents(run: Run, tree: Tree) -> None:
    """Fill in each agent's answer and the limit that stopped it, then the run's last word."""
    for agent in run.agents:
        parent, step = agent.parent, agent.step
        # An agent whose parent carries on talking after it has ended was working for that parent.
        if parent and step and (parent.delegated or (parent.turns and parent.turns[-1].step.end_ns > step.end_ns)):
            agent.delegated = True
        if step and (len(agent.turns) > (step.max_turns or inf) or _ran_out_of_steps(agent, step)):
            agent.stopped = step
    for found in tree.downward:
        if found.limit_hit or (found.error and found.error.cause == "limit" and type(found) in (Step, AgentStep)):
            run.agent_of[found.id].stopped = found
    for agent in run.agents:
        agent.answer = _answer(agent)
    speakers = [agent for agent in run.agents if not agent.delegated]
    talking = [agent for agent in speakers if agent.turns]
    if talking:
        last = max(talking, key=lambda agent: agent.turns[-1].step.start_ns)
        run.last_turn, run.answer = last.turns[-1], last.answer
        if answered := _answered_before(run.last_turn, run):
            run.last_turn, run.answer = answered, answered.step.reply.content if answered.step.reply else UNRECORDED
    elif speakers:
        run.answer = speakers[0].answer


def _ran_out_of_steps(agent: Agent, step: AgentStep) -> bool:
    """It ended without a word on results that it never read, and that cannot have been the signal to stop.

    A rule to stop at some tool would have fired at that tool's first call.
    """
    if not step.ends_on_calls or step.status is not Status.OK or len(agent.turns) < 2:
        return False
    last, said = agent.turns[-1].calls, step.output.whole
    if said and not any(turn.step.reply and turn.step.reply.text == said for turn in agent.turns):
        return False  # It has an answer, so the span of the model call that gave it was lost.
    earlier = {call.name for call in agent.calls if call.reader and not call.failed}
    return bool(last) and all(call.executions and call.name in earlier for call in last)


def _answered_before(last: Turn, run: Run) -> Turn | None:
    """The turn that had answered the owner, if what broke off afterwards was an extra such as a title or a guard."""
    if not broke_off(last.step) or last.step.tools or run.root is None or run.root.status is not Status.OK:
        return None
    spoken = (turn for turn in reversed(run.turns) if not (turn.aside or turn.agent.delegated or broke_off(turn.step)))
    turn = next(spoken, None)
    agent = turn.agent.step if turn else None
    if turn is None or turn.calls or agent is None or agent.status is not Status.OK:
        return None
    returned = run.root.output.text or (agent.output.text if agent.end_ns >= last.step.end_ns else None)
    if returned and turn.step.reply:
        return turn if (coverage(turn.step.reply.text, returned) or 0) > 0.9 else None
    # Nothing shows what was returned, so the extra must stand apart from the agent's own conversation.
    return turn if last.agent.parent is turn.agent or (last.agent.step is None and not last.agent.calls) else None


def _answer(agent: Agent) -> Content:
    last = agent.turns[-1].step if agent.turns else None
    if last and last.reply and not last.reply.requests and not last.failed:
        return last.reply.content
    return agent.step.output if agent.step and not agent.step.failed and not agent.stopped else UNRECORDED
