"""The checks that the harness is meant to run."""

from bisect import bisect_left
from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.adherence import adherence, was_offered_skipped_step
from faultside_classifier._core.facts.call_errors import (
    described,
    raised_at,
)
from faultside_classifier._core.facts.endings import ending, outcomes
from faultside_classifier._core.facts.memo import once_per_run
from faultside_collector._runs import Agent, Run
from faultside_collector._steps import (
    Status,
    VerifierStep,
)
from faultside_collector._values import coverage


def _returned(agent: Agent) -> bool:
    return agent.step is not None and agent.step.status is Status.OK


@detector("lifecycle.unverified_completion", on=Run, stability="stable", confidence=0.85, needs=["verifiers"])
def failed_check_ignored(run: Run) -> Iterator[Hit]:
    """A required check fails, and the agent returns the output that it checked, with no further attempt."""
    last = {(run.agent_of[step.id], step.name): step for step in run.of(VerifierStep)}
    for (agent, name), check in last.items():
        inside = agent.step is not None and agent.step.start_ns <= check.start_ns <= agent.step.end_ns
        if check.passed is not False or not check.required or not inside or not _returned(agent):
            continue
        if agent.turns and agent.turns[-1].step.start_ns > check.end_ns:
            continue
        output = agent.step.output.text if agent.step else None
        # An agent that returns a refusal or hands over instead has heeded the check.
        if output is not None and check.input.text is not None and not _contains(check.input.text, output):
            continue
        yield Hit(
            check,
            f"{name} failed, and {agent.name} returned its output anyway",
            [(check, check.output.text or "The check did not pass."), (agent.step or check, output or "")],
            subject=name,
            location=agent.step.location if agent.step else None,
        )


def _contains(checked: str, output: str) -> bool:
    return (coverage(output, checked) or 0) > 0.7 or (coverage(checked, output) or 0) > 0.9


@detector("lifecycle.unverified_completion", on=Run, stability="stable", confidence=0.8, needs=["constraints"])
def required_step_skipped(run: Run) -> Iterator[Hit]:
    """A step that a constraint requires never runs, and it was not a tool that the model could have called."""
    for check in adherence(run):
        breach, constraint = check.breach, check.constraint
        if breach and breach.kind == "skipped_step" and not was_offered_skipped_step(constraint, run):
            said = constraint.input.text or "A declared constraint."
            yield Hit(
                breach.step,
                f"{check.agent} {breach.deed}, which is required",
                [(constraint, said)],
                subject=check.agent,
            )


@detector("grader.crash", on=VerifierStep, stability="stable", confidence=0.9, needs=["verifiers"])
def grader_crash(check: VerifierStep, run: Run) -> Hit | None:
    """A verifier raises instead of giving a result, and an outcome is recorded all the same."""
    if not check.failed or check.passed is not None or check.error is None or check.error.type == "AssertionError":
        return None
    reports, last = outcomes(run), _last_checks(run)[check.name]
    place = bisect_left(reports, check.end_ns, key=lambda step: step.start_ns)
    scored = reports[place] if place < len(reports) else None
    rerun = last.start_ns > check.end_ns and not last.failed
    said = described(check.error)
    return Hit(
        check,
        f"{check.name} crashed" + (", yet an outcome was recorded" if scored else ""),
        [
            (check, said),
            *([(scored, f"Reported as a {'success' if scored.success else 'failure'}.")] if scored else []),
        ],
        recovered=rerun or (scored is None and ending(run).failure is None),
        subject=check.name,
        error=said,
        location=raised_at(check.error.stack),
    )


@once_per_run
def _last_checks(run: Run) -> dict[str, VerifierStep]:
    return {step.name: step for step in run.of(VerifierStep)}
