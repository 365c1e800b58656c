"""The code that drives the agent: its crashes, and the checks that it is meant to run."""

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.call_errors import (
    described,
    is_exhausted,
    is_programming_error,
    is_unreachable,
    raised_at,
)
from faultside_classifier._core.facts.endings import ending
from faultside_collector._runs import Run
from faultside_collector._steps import (
    AgentStep,
    MemoryStep,
    ModelStep,
    RemoteStep,
    Step,
    ToolStep,
    VerifierStep,
)

# These are raised on a model's bad output as often as on a bug.
_PARSING_ERRORS = frozenset({"JSONDecodeError"})


def _origin(run: Run) -> Step | None:
    """The innermost step that ended with the error that ended the run."""
    step = ending(run).failure
    while step and step.error:
        same = [c for c in run.children.get(step.id, ()) if c.error and _same_error(c, step)]
        if not same:
            return step
        step = same[-1]
    return None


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


@detector("lifecycle.crash", on=Run, stability="stable", confidence=0.85)
def orchestration_crash(run: Run) -> Hit | None:
    """The run dies of a programming error that started outside any tool, memory store or verifier."""
    step = _origin(run)
    if step is None or step.error is None or isinstance(step, ToolStep | MemoryStep | VerifierStep | RemoteStep):
        return None
    if not is_programming_error(step.error) or step.error.type in _PARSING_ERRORS or _follows_a_bad_reply(run, step):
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


@detector("local.sandbox_failure", on=Run, stability="stable", confidence=0.8)
def host_exhausted(run: Run) -> Hit | None:
    """The run dies outside any tool because its machine is out of memory or disk."""
    step = _origin(run)
    if step is None or isinstance(step, ToolStep | ModelStep) or not is_exhausted(described(step.error)):
        return None
    said = described(step.error)
    return Hit(step, f"{step.name} ran out of memory or disk", [(step, said)], subject=step.name, error=said)


@detector("external.service_failure", on=Run, stability="stable", confidence=0.75)
def untraced_service_failure(run: Run) -> Hit | None:
    """The run dies of a client library's error for an outage, from a call that has no span of its own."""
    step = _origin(run)
    if step is None or step.error is None or type(step) not in (Step, AgentStep) or not is_unreachable(step.error.type):
        return None
    if any(child.failed and not isinstance(child, RemoteStep) for child in run.children.get(step.id, ())):
        return None
    said = described(step.error)
    return Hit(step, f"A service that {step.name} called failed", [(step, said)], subject=step.name, error=said)
