"""The code that drives the agent: its crashes, and the checks that it is meant to run."""

import re

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import (
    call_errors,
    described,
    is_exhausted,
    is_programming_error,
    is_unreachable,
    raised_at,
    raised_in_own_code,
)
from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.ledger.handoffs import asked_again
from faultside_collector._runs import Run
from faultside_collector._steps import (
    AgentStep,
    ApprovalStep,
    Error,
    MemoryStep,
    ModelStep,
    RemoteStep,
    RetrievalStep,
    Status,
    Step,
    ToolStep,
    VerifierStep,
)

# These are raised on a model's bad output as often as on a bug.
_PARSING = re.compile(r"JSONDecodeError|ValidationError|Pars(?:e|er|ing)(?:Error|Exception)")


def _origin(step: Step | None, run: Run) -> Step | None:
    """The innermost step that ended with this one's error."""
    while step and step.error:
        same = [c for c in run.children.get(step.id, ()) if c.error and _same_error(c, step)]
        if not same:
            return step
        step = same[-1]
    return None


def _deaths(run: Run) -> list[Step]:
    """Where the run died, and where each sub-agent did that nobody was waiting for, or that had a bug."""
    jobs = []
    for handoff in run.handoffs:
        step = handoff.receiver.step if handoff.receiver and not handoff.peer else None
        buggy = step and step.error and is_programming_error(step.error) and not asked_again(handoff, run)
        if step and (buggy or step.end_ns > handoff.step.end_ns):
            jobs.append(step)
    ends = [ending(run).failure, *(step for step in jobs if step.failed and not _was_redone(step, run))]
    return list({step.id: step for step in (_origin(end, run) for end in ends) if step}.values())


def _was_redone(job: Step, run: Run) -> bool:
    later = (step for step in run.children.get(job.parent_id or "", ()) if step.start_ns > job.start_ns)
    return any(step.name == job.name and step.input == job.input and step.status is Status.OK for step in later)


def _same_error(inner: Step, outer: Step) -> bool:
    if inner.error is None or outer.error is None:
        return False
    said = inner.error.message[:80]
    return inner.error.type == outer.error.type or (len(said) > 10 and said in outer.error.message)


def _follows_a_bad_reply(run: Run, origin: Step) -> bool:
    """The model named a tool, or left out a field that it was asked for, and the code then tripped over that."""
    turns = run.agent_of[origin.id].turns
    said = origin.error.message if origin.error else ""
    if not turns:
        return False
    if any(not call.executions and call.name in said for call in turns[-1].calls):
        return True
    step, key = turns[-1].step, said.strip("'")
    if not (origin.error and origin.error.type == "KeyError" and step.reply and step.reply.text.startswith("{")):
        return False
    return f'"{key}"' not in step.reply.text and any(f'"{key}"' in message.text for message in step.messages or ())


def _is_its_own(step: Step, error: Error, run: Run) -> bool:
    """The agent's own code raised it, whatever its type, and was not passing on another's failure or a verdict."""
    if step.status is Status.TIMEOUT or error.code or error.cause or error.returned or step.stopped_by:
        return False
    said = described(error)
    if (
        not (step.native or error.stack)
        or not raised_in_own_code(error.stack)
        or is_unreachable(said)
        or is_exhausted(said)
    ):
        return False
    agent = run.agent_of[step.id]
    if agent.stopped or (agent.calls and agent.calls[-1] in call_errors(run)) or any(s.stopped_by for s in run.steps):
        return False
    if any(check.passed is False for check in run.of(VerifierStep)) or any(not s.granted for s in run.of(ApprovalStep)):
        return False
    last = agent.turns[-1].step if agent.turns else None
    if last is None:
        return True
    if last.failed or (last.reply and last.reply.requests and all(call.executions for call in agent.turns[-1].calls)):
        return False  # it gave up on the provider, or its own limit on turns ran out
    reply = last.reply.text.strip()[:60] if last.reply else ""
    return not (reply and reply in error.message) and not _PARSING.search(f"{error.type} {error.stack}")


@only(_deaths)
@detector("lifecycle.crash", on=Step, stability="stable", confidence=0.85)
def orchestration_crash(step: Step, run: Run) -> Hit | None:
    """The run, or a sub-agent that nobody waits for, dies of an error in the agent's own code, of whatever type.

    An error on a model's bad reply does not count, nor one that only passes on a failed call, a check or a limit.
    """
    if step.error is None or isinstance(step, ToolStep | MemoryStep | RetrievalStep | VerifierStep | RemoteStep):
        return None
    if (step.error.type == "JSONDecodeError" and run.agent_of[step.id].turns) or _follows_a_bad_reply(run, step):
        return None
    if not is_programming_error(step.error) and (isinstance(step, ModelStep) or not _is_its_own(step, step.error, run)):
        return None
    where = "around the model call" if isinstance(step, ModelStep) else f"in {step.name}"
    return Hit(
        step,
        f"The orchestration code raised {step.error.type} {where}",
        [(step, described(step.error))],
        subject=step.name,
        error=described(step.error),
        location=raised_at(step.error.stack),
    )


@only(_deaths)
@detector("local.sandbox_failure", on=Step, stability="stable", confidence=0.8)
def host_exhausted(step: Step, run: Run) -> Hit | None:
    """The run dies outside any tool because its machine is out of memory or disk."""
    if isinstance(step, ToolStep | ModelStep) or not is_exhausted(described(step.error)):
        return None
    said = described(step.error)
    return Hit(step, f"{step.name} ran out of memory or disk", [(step, said)], subject=step.name, error=said)


@only(_deaths)
@detector("external.service_failure", on=Step, stability="stable", confidence=0.75)
def untraced_service_failure(step: Step, run: Run) -> Hit | None:
    """The run dies of a client library's error for an outage, from a call that has no span of its own."""
    if step.error is None or type(step) not in (Step, AgentStep) or not is_unreachable(step.error.type):
        return None
    if any(child.failed and not isinstance(child, RemoteStep) for child in run.children.get(step.id, ())):
        return None
    said = described(step.error)
    return Hit(step, f"A service that {step.name} called failed", [(step, said)], subject=step.name, error=said)
