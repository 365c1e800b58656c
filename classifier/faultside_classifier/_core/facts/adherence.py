"""Whether agents kept the checkable constraints that were declared for them, whoever is to blame if they did not."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from faultside_classifier._core.facts.memo import once_per_run
from faultside_collector._runs import Agent, Run, Turn
from faultside_collector._steps import ConstraintStep, ModelStep, Status, Step, ToolStep, VerifierStep
from faultside_collector._values import leaves

# Each is checked against every step, so without a limit the cost would grow with the square of a run's length.
MAX_CONSTRAINTS = 64
_MAX_COMMAND = 1_000


@dataclass(slots=True, frozen=True)
class Breach:
    step: Step
    kind: Literal["ban", "budget", "skipped_step"]
    deed: str
    """What was done, to follow the agent's name in a sentence."""


@dataclass(slots=True, frozen=True)
class Adherence:
    """One constraint, and one agent that it applied to."""

    constraint: ConstraintStep
    subject: Agent
    breach: Breach | None
    """The first."""

    @property
    def kept(self) -> bool:
        return self.breach is None

    @property
    def agent(self) -> str:
        return self.subject.name

    @property
    def caller(self) -> str:
        return self.subject.parent.name if self.subject.parent else "owner"


@once_per_run
def adherence(run: Run) -> list[Adherence]:
    """A ban binds the agent that declared it and each agent under it. A budget or a required step binds the first
    alone, and what the others do counts towards it. A constraint that the trace can no longer check is left out."""
    declared: dict[tuple[Agent, str], ConstraintStep] = {}
    for step in run.steps:
        if isinstance(step, ConstraintStep) and _is_checkable(step) and len(declared) < MAX_CONSTRAINTS:
            declared.setdefault((run.agent_of[step.id], step.constraint_id or step.id), step)
    return [check for (agent, _), constraint in declared.items() for check in _check(constraint, agent, run)]


def _is_checkable(step: ConstraintStep) -> bool:
    budgets = (step.max_calls, step.max_tokens, step.max_cost_usd, step.max_seconds)
    return _bans(step) or bool(step.required_steps) or any(budget is not None for budget in budgets)


def _bans(step: ConstraintStep) -> bool:
    return bool(step.forbidden_tools or step.forbidden_paths)


def _check(constraint: ConstraintStep, owner: Agent, run: Run) -> Iterator[Adherence]:
    under = {owner}
    for agent in run.agents:  # parents come first
        if agent.parent in under:
            under.add(agent)
    steps = [step for step in run.steps if run.agent_of[step.id] in under]
    since = [step for step in steps if step.start_ns >= constraint.start_ns]
    own = _over_budget(constraint, owner, since) or _skipped(constraint, owner, steps, run)
    bound: dict[Agent, list[ToolStep]] = {owner: []}
    for step in since if _bans(constraint) else ():
        calls = bound.setdefault(run.agent_of[step.id], [])
        if isinstance(step, ToolStep):
            calls.append(step)
    for agent, calls in bound.items():
        breach = next(filter(None, (_banned(constraint, call) for call in calls)), own if agent is owner else None)
        unreadable = constraint.forbidden_paths and any(call.input.text is None for call in calls)
        if breach or not unreadable:
            yield Adherence(constraint, agent, breach)


def _banned(constraint: ConstraintStep, call: ToolStep) -> Breach | None:
    if any(fnmatchcase(call.name, pattern) for pattern in constraint.forbidden_tools):
        return Breach(call, "ban", f"called {call.name}")
    if path := matching_path(call, constraint.forbidden_paths):
        return Breach(call, "ban", f"passed {path} to {call.name}")
    return None


def matching_path(call: ToolStep, patterns: Sequence[str]) -> str | None:
    """An argument, or a word of a one-line command, that one of the glob patterns matches."""
    for value in leaves(call.input.text) if patterns else ():
        if isinstance(value, str) and len(value) <= _MAX_COMMAND and "\n" not in value.strip():
            for word in filter(None, (value, *(word.strip("\"'<>;()") for word in value.split()))):
                forms = (word, posixpath.normpath(word))
                if any(fnmatchcase(form, pattern) for pattern in patterns for form in forms):
                    return word
    return None


def _over_budget(constraint: ConstraintStep, owner: Agent, steps: Sequence[Step]) -> Breach | None:
    calls, tokens, dollars = 0, 0, 0.0
    for step in steps:
        if isinstance(step, ToolStep):
            calls += 1
        elif isinstance(step, ModelStep) and step.usage:
            tokens += step.usage.input_tokens + step.usage.output_tokens
            dollars += step.usage.cost_usd or 0
        else:
            continue
        budgets = (
            (calls, constraint.max_calls, "tool calls"),
            (tokens, constraint.max_tokens, "tokens"),
            (dollars, constraint.max_cost_usd, "US dollars"),
            ((step.end_ns - constraint.start_ns) / 1e9, constraint.max_seconds, "seconds"),
        )
        for used, limit, unit in budgets:
            if limit is not None and used > limit:
                return Breach(step, "budget", f"went over its budget of {limit:g} {unit}")
    limit = constraint.max_seconds
    if limit is not None and owner.step and owner.step.end_ns - constraint.start_ns > limit * 1e9:
        return Breach(owner.step, "budget", f"went over its budget of {limit:g} seconds")
    return None


def _skipped(constraint: ConstraintStep, owner: Agent, steps: Sequence[Step], run: Run) -> Breach | None:
    """An agent that died never got the chance, and a run with spans missing may have taken the step unseen."""
    if not constraint.required_steps or run.partial or owner.step is None or owner.step.status is not Status.OK:
        return None
    taken = {step.name for step in steps if isinstance(step, ToolStep | VerifierStep)}
    missing = next((name for name in constraint.required_steps if name not in taken), None)
    return Breach(owner.step, "skipped_step", f"finished without {missing}") if missing else None


@once_per_run
def deciders(run: Run) -> dict[str, Turn | None]:
    """For each model call and each tool call that a model could have made, the model call behind it."""
    found: dict[str, Turn | None] = {turn.step.id: turn for turn in run.turns}
    for call in run.calls:
        found.update({step.id: call.turn for step in call.executions})
    return found


def was_offered_skipped_step(constraint: ConstraintStep, run: Run) -> bool:
    ran = {step.name for step in run.steps}
    skipped = [name for name in constraint.required_steps if name not in ran]
    return any(name in (turn.step.tools or ()) for turn in run.turns for name in skipped)
