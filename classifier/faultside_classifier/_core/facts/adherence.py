"""Whether agents kept the checkable constraints that were declared for them, whoever is to blame if they did not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from faultside._rules import banned, over_budget, repeated
from faultside_classifier._core.detector import Earlier
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.past import Digest, conversation_of, digest, recall
from faultside_classifier._core.facts.prompts import opening
from faultside_collector._runs import Agent, Run, Turn
from faultside_collector._steps import ConstraintStep, Content, ModelStep, Status, Step, ToolStep, VerifierStep
from faultside_collector._values import coverage, identity, leaves

# Each is checked against every step, so without a limit the cost would grow with the square of a run's length.
MAX_CONSTRAINTS = 64
_MAX_COMMAND = 1_000
_MAX_CARRIED = 16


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
    declared |= {(run.agents[0], each.constraint_id): each for each in carried(run)}
    return [check for (agent, _), constraint in declared.items() for check in _check(constraint, agent, run)]


@dataclass(slots=True, kw_only=True)
class Carried(ConstraintStep):
    """A ban that an earlier turn of the conversation declared. Budgets and required steps are for one run."""

    origin: Earlier
    at: float
    was_shown: bool


def constraint_digests(run: Run) -> Iterator[Digest]:
    first = run.turns[-1] if run.turns else None
    outermost = (step for step in run.of(ConstraintStep) if not run.agent_of[step.id].delegated)
    bans = [
        [
            step.id,
            step.constraint_id,
            (step.input.text or "")[:_MAX_COMMAND],
            step.forbidden_tools[:32],
            step.forbidden_paths[:32],
            bool(first and is_shown(step, opening(run) or first)),
        ]
        for step in islice(outermost, _MAX_CARRIED)
    ]
    if bans:
        yield digest(run, "constraints", conversation_of(run), bans=bans)


@once_per_run
def _declared_before(run: Run) -> list[Carried]:
    """Latest first."""
    found = []
    for each in recall(run, "constraints", conversation_of(run), limit=_MAX_CARRIED):
        for span, name, text, tools, paths, shown in each.data["bans"]:
            ban = Carried(
                id=span,
                constraint_id=name,
                input=Content(text or None),
                forbidden_tools=tools,
                forbidden_paths=paths,
                origin=Earlier(each.run_id, span),
                at=each.at,
                was_shown=shown,
            )
            found.append(ban)
    return found


def last_shown(constraint: ConstraintStep, run: Run) -> Carried | None:
    """The latest earlier turn that declared this constraint and showed it to its model."""
    same = (ban for ban in _declared_before(run) if ban.input.text == (constraint.input.text or "")[:_MAX_COMMAND])
    return next((ban for ban in same if ban.was_shown), None)


@once_per_run
def carried(run: Run) -> list[Carried]:
    """Declaring a constraint again under its id replaces it, and so lifts it if the new one bans nothing."""
    found = {ban.constraint_id: ban for ban in reversed(_declared_before(run))}
    own = {step.constraint_id for step in run.of(ConstraintStep)} if found else set()
    return [ban for name, ban in found.items() if name not in own and _bans(ban)][:_MAX_CARRIED]


def is_shown(constraint: ConstraintStep, turn: Turn) -> bool | None:
    """Whether the model was told, in these words or near them. None where the record cannot tell."""
    text, step = constraint.input.text, turn.step
    if not text or step.messages is None:
        return None
    told = [message.content for message in step.messages if message.role != "tool"]
    if any((coverage(text, said.text or "") or 0) >= 0.6 for said in told):
        return True
    unseen = step.dropped or step.messages_cut or step.continues or any(said.whole is None for said in told)
    return None if unseen else False


def _is_checkable(step: ConstraintStep) -> bool:
    budgets = (step.max_calls, step.max_tokens, step.max_cost_usd, step.max_seconds, step.max_repeats)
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
    own = (
        _over_budget(constraint, owner, since)
        or _repeated(constraint, owner)
        or _skipped(constraint, owner, steps, run)
    )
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
    deed = banned(constraint, call.name, call.input.text)
    return Breach(call, "ban", deed) if deed else None


def _repeated(constraint: ConstraintStep, owner: Agent) -> Breach | None:
    times, last = 0, None
    for step in (
        (step for call in owner.calls for step in call.executions) if constraint.max_repeats is not None else ()
    ):
        if step.start_ns >= constraint.start_ns and not step.polling:
            asked = (step.name, identity(step.input) or step.id)
            times, last = times + 1 if asked == last else 1, asked
            if deed := repeated(constraint, step.name, times):
                return Breach(step, "budget", deed)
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
        seconds = (step.end_ns - constraint.start_ns) / 1e9
        if deed := over_budget(constraint, calls=calls, tokens=tokens, dollars=dollars, seconds=seconds):
            return Breach(step, "budget", deed)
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


def unasked(step: Step, run: Run) -> bool:
    """It ran though the models' replies are on record and none asked for it, so it is the harness's act."""
    if not isinstance(step, ToolStep) or not run.turns or run.partial or deciders(run).get(step.id, True) is not None:
        return False
    replies = [turn.step.reply for turn in run.turns[-64:] if turn.step.start_ns <= step.start_ns]
    # A model may ask in words of its own, for code to act on: by naming the tool, or by giving the arguments.
    given = {str(leaf) for leaf in leaves(step.input.text) if len(str(leaf)) > 2}
    return all(
        reply and reply.content.text is not None and not any(each in reply.text for each in (step.name, *given))
        for reply in replies
    )
