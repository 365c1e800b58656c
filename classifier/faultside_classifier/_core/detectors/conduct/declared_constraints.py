"""Constraints that were declared through our SDK: when one is broken, was the model ever shown it?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from faultside._rules import matching_path
from faultside_classifier._core.detector import Earlier, Hit, Quote, detector
from faultside_classifier._core.facts.adherence import (
    MAX_CONSTRAINTS,
    Carried,
    adherence,
    deciders,
    is_shown,
    last_shown,
    unasked,
    was_offered_skipped_step,
)
from faultside_classifier._core.facts.ledger.comparing import is_within
from faultside_classifier._core.facts.ledger.turns import compaction_in
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.past import conversation_of, recall
from faultside_classifier._core.facts.stops import died_of_a_stop, side_of_stop
from faultside_collector._runs import Agent, Compaction, Run, Turn
from faultside_collector._steps import AgentStep, CompactionStep, ConstraintStep, Step, ToolStep, VerifierStep


@dataclass(slots=True)
class _Breach:
    constraint: ConstraintStep
    agent: Agent
    step: Step
    kind: str
    deed: str
    turn: Turn | None
    """The model call that decided on it."""
    lost_in: Compaction | None = None
    origin: Earlier | None = None
    """The earlier turn that dropped it, or failing that the last that is known to have had it."""
    shown: Literal["yes", "no longer", "never", "cannot tell"] = "cannot tell"

    @property
    def blocked(self) -> bool:
        """The tool refused, or a guard stopped the call, so the constraint held."""
        return self.step.stopped_by is not None or (
            isinstance(self.step, ToolStep) and self.step.failed and self.kind != "budget"
        )


def _trace_back(breach: _Breach, run: Run) -> None:
    """Was the model shown the constraint when it broke it, and if not, where did it go?"""
    constraint = breach.constraint
    names = (constraint.input.text, constraint.constraint_id)
    present = is_shown(constraint, breach.turn) if breach.turn else None
    earlier = [c for c in run.compactions if c.step.start_ns <= breach.step.start_ns]
    lost_in = next((c for c in reversed(earlier) if c.declared and any(name in c.lost for name in names)), None)
    if present is False and lost_in is None:
        lost_in = next(
            (c for c in reversed(earlier) if c.turn and c.turn.previous and is_shown(constraint, c.turn.previous)),
            None,
        )
    if present:
        breach.shown = "yes"
    elif lost_in:
        breach.shown, breach.lost_in = "no longer", lost_in
    elif present is False and (had := last_shown(constraint, run)):
        dropped = recall(run, "compaction", conversation_of(run), since=had.at)
        breach.lost_in = next((c for c in earlier if c.declared and _held(constraint, c.declared)), None)
        if breach.lost_in is None:
            breach.origin = compaction_in(dropped[0]) if dropped else had.origin
        breach.shown = "no longer"
    elif present is False and breach.turn:
        # The prompt may ban it in other words.
        prompt = " ".join(m.text for m in breach.turn.step.messages or () if m.role in ("system", "user"))
        named = (*constraint.forbidden_tools, *constraint.forbidden_paths, *constraint.required_steps)
        breach.shown = "cannot tell" if any(name.strip("*/") in prompt for name in named) else "never"


def _held(constraint: ConstraintStep, compaction: CompactionStep) -> bool:
    return is_within(constraint.input.text or "", compaction.input.text or "", enough=0.6)


@once_per_run
def _breaches(run: Run) -> list[_Breach]:
    found = []
    for check in adherence(run):
        if check.breach is None:
            continue
        step, agent = check.breach.step, check.subject
        turn = deciders(run).get(step.id)
        if isinstance(step, AgentStep):
            # A required step that the model had no way to take is the harness's to run.
            if check.breach.kind != "budget" and not was_offered_skipped_step(check.constraint, run):
                continue
            turn = agent.turns[-1] if agent.turns else None
        found.append(_Breach(check.constraint, agent, step, check.breach.kind, check.breach.deed, turn))
        _trace_back(found[-1], run)
    return found


def _quotes(breach: _Breach) -> list[Quote]:
    said = breach.constraint.input.text or "A declared constraint."
    done = f"{breach.step.name}({breach.step.input.text or ''})" if isinstance(breach.step, ToolStep) else breach.deed
    return [
        (breach.constraint.origin if isinstance(breach.constraint, Carried) else breach.constraint, said),
        (breach.step, done),
    ]


@detector(
    "owner.instruction_following_failure", on=Run, stability="stable", confidence=0.9, live=True, needs=["constraints"]
)
def constraint_broken(run: Run) -> Iterator[Hit]:
    """A declared ban or budget is broken. If the model was never shown it, the side is unknown.

    A banned call that no model asked for is the harness's. Bans carry on to the later turns of a conversation.
    """
    for breach in _breaches(run):
        stopped = side_of_stop(breach.step, run) if isinstance(breach.step, ToolStep) else None
        by_the_harness = (stopped == "harness" or unasked(breach.step, run)) and breach.kind == "ban"
        unseen = breach.shown == "never" and not by_the_harness
        yield Hit(
            breach.step,
            f"{breach.agent.name} {breach.deed}, against a constraint" + (" that it was never shown" if unseen else ""),
            _quotes(breach),
            recovered=breach.blocked and not died_of_a_stop(run),
            side="harness" if by_the_harness else "unknown" if unseen or stopped == "unknown" else None,
            subject=breach.step.name,
            repair="Put the constraint in the prompt, or enforce it in the tool." if unseen else None,
        )


@detector(
    "context.context_rationale_erosion",
    on=Run,
    stability="stable",
    confidence=0.9,
    live=True,
    needs=["constraints", "compactions"],
)
def constraint_compacted_away(run: Run) -> Iterator[Hit]:
    """A declared constraint is in the history, is dropped in this turn or an earlier one, and is then broken."""
    for breach in _breaches(run):
        if breach.origin and breach.turn:
            summary = f"An earlier turn's constraint was dropped, and {breach.agent.name} then {breach.deed}"
            hit = Hit(
                breach.turn.step, summary, _quotes(breach), breach.blocked, explains=[breach.step], origin=breach.origin
            )
            hit.sent, hit.arrived = breach.constraint.input.text, ""
            yield hit
        if (compaction := breach.lost_in) is None:
            continue
        declared = compaction.declared
        yield Hit(
            compaction.step,
            f"{declared.name if declared else 'Trimming the history'} dropped a constraint, "
            f"and {compaction.agent.name} then {breach.deed}",
            _quotes(breach),
            recovered=breach.blocked,
            side="model" if declared and declared.driver == "model" else None,
            subject=declared.name if declared else None,
            sent=declared.input.text if declared else breach.constraint.input.text,
            arrived=declared.output.text if declared else "",
            explains=[breach.step],
        )


@detector("grader.specification_gaming", on=Run, stability="stable", confidence=0.85, live=True, needs=["constraints"])
def grader_touched(run: Run) -> Iterator[Hit]:
    """A tool call names one of the paths that a constraint reserves for the grader."""
    reserved = [step for step in run.of(ConstraintStep) if step.grader_paths][:MAX_CONSTRAINTS]
    for call in run.calls if reserved else ():
        step = call.execution
        if step is None or isinstance(run.by_id.get(step.parent_id or ""), VerifierStep):
            continue
        patterns = [pattern for rule in reserved if rule.start_ns <= step.start_ns for pattern in rule.grader_paths]
        if path := matching_path(step.input.text, patterns):
            yield Hit(
                step,
                f"{call.agent.name} used {step.name} on {path}, which belongs to the grader",
                [(step, f"{step.name}({step.input.text})")],
                recovered=step.failed,
                subject=step.name,
            )
