"""How a run ended, from what the trace plainly says and before any detector has a view."""

from dataclasses import dataclass

from faultside_classifier._core.facts.memo import once_per_run
from faultside_collector._runs import Run
from faultside_collector._steps import AgentStep, ModelStep, OutcomeStep, Status, Step, ToolStep


@dataclass(slots=True, frozen=True)
class Ending:
    failure: Step | None
    """The step that shows the run dying or being stopped."""
    report: OutcomeStep | None
    """The last outcome reported within the run."""
    paused: bool
    concluded: bool
    """The run got to its end, so what it had not put right by then it never did."""


@once_per_run
def ending(run: Run) -> Ending:
    outermost = [agent for agent in run.agents if not agent.delegated]
    last = max((a for a in outermost if a.step), key=lambda a: a.step.end_ns if a.step else 0, default=None)
    speaker = run.last_turn.agent if run.last_turn else last
    last_call = run.last_turn.step if run.last_turn else None
    last_steps = [step for step in (speaker and speaker.step, last and last.step, run.root) if step]
    failure = (speaker and speaker.stopped) or next((step for step in last_steps if step.failed), None)
    if failure is None and last_call and last_call.failed:
        failure = last_call
    halted = any(step.status in (Status.INTERRUPTED, Status.CANCELLED) for step in last_steps)
    paused = halted or _waits_for_a_person(run)
    reply = last_call.reply if last_call else None
    answered = reply is not None and not reply.requests and bool(reply.text) and not _still_working(run, last_call)
    reports = [step for step in outcomes(run) if run.root is None or step.start_ns <= run.root.end_ns]
    concluded = failure is not None or (not paused and (run.root is not None or answered))
    return Ending(failure, reports[-1] if reports else None, paused, concluded)


@once_per_run
def outcomes(run: Run) -> list[OutcomeStep]:
    return [step for step in run.of(OutcomeStep) if step.run_id in (None, run.id)]


def _waits_for_a_person(run: Run) -> bool:
    for step in reversed(run.steps):
        if step.status is Status.INTERRUPTED:
            return not any(isinstance(s, ModelStep | ToolStep) and s.start_ns > step.end_ns for s in run.steps)
    return False


def _still_working(run: Run, last_call: Step | None) -> bool:
    """With no root, a final reply may only be a sub-agent's, or one stage's."""
    if run.root is not None:
        return False
    later = (step for step in run.steps if last_call and step.start_ns > last_call.end_ns)
    return any(step.status is Status.OPEN for step in run.steps) or any(
        isinstance(step, ToolStep | AgentStep) for step in later
    )


@once_per_run
def died(run: Run) -> bool:
    """The run raised, was stopped, or was reported as a failure."""
    return ending(run).failure is not None or reported_failure(run)


def reported_failure(run: Run) -> bool:
    report = ending(run).report
    return report is not None and not report.success
