"""What passes between agents."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import written
from faultside_classifier._core.facts.ledger import faults, with_faults
from faultside_classifier._core.facts.ledger.handoffs import asked_again
from faultside_classifier._core.facts.model_errors import was_cut
from faultside_classifier._core.facts.recovery import succeeded
from faultside_classifier._core.prose.effects import writes
from faultside_collector._runs import Agent, Call, Handoff, Run
from faultside_collector._values import identity, parse_json

_RESOURCE_FIELDS = ("path", "file", "file_path", "filename")


@only(with_faults)
@detector("peer.handoff_loss", on=Run, stability="stable", confidence=0.85, live=True, needs=["handoffs"])
def request_lost(run: Run) -> Iterator[Hit]:
    """What the sender passed on is missing from the receiver's first input, is cut, or is another's brief."""
    return (entry.hit() for entry in faults(run, "handoff"))


@only(with_faults)
@detector("peer.handoff_loss", on=Run, stability="stable", confidence=0.8, needs=["handoffs"])
def job_never_started(run: Run) -> Iterator[Hit]:
    """A job is handed to an agent that usually starts in its sender's trace, and this time never starts."""
    return (
        entry.hit("Check the queue and its workers, and report a job that expires.") for entry in faults(run, "job")
    )


@only(with_faults)
@detector("subagent.result_dropped", on=Run, stability="stable", confidence=0.9, live=True, needs=["handoffs"])
def answer_dropped(run: Run) -> Iterator[Hit]:
    """A sub-agent answers, and its parent is shown nothing of that, an unmarked part, or another's answer."""
    return (entry.hit() for entry in faults(run, "reply"))


@detector(
    "subagent.communication_failure", on=Handoff, stability="stable", confidence=0.85, live=True, needs=["handoffs"]
)
def empty_report(handoff: Handoff, run: Run) -> Hit | None:
    """A sub-agent's last reply is empty, so there was nothing for the harness to pass on."""
    receiver = handoff.receiver
    last = receiver.turns[-1].step if receiver and receiver.turns else None
    if handoff.peer or receiver is None or last is None or last.reply is None or last.failed or was_cut(last):
        return None
    said = last.reply.content
    if last.reply.requests or last.dropped or not (said.size == 0 or (said.text is not None and not said.text.strip())):
        return None
    changed = any(writes(call) and succeeded(call, run) for call in receiver.calls)
    return Hit(
        last,
        f"{receiver.name} ended its work for {handoff.sender.name} with an empty answer",
        [(handoff.step, handoff.sent.text or ""), (last, "(empty reply)")],
        recovered=asked_again(handoff, run),
        in_doubt=changed,
        subject=receiver.name,
    )


def _overlap(first: Agent, second: Agent) -> bool:
    if first.step is None or second.step is None or first is second.parent or second is first.parent:
        return False
    return first.step.start_ns < second.step.end_ns and second.step.start_ns < first.step.end_ns


@detector("peer.delegation_failure", on=Run, confidence=0.6, needs=["handoffs", "content"], basis="wording")
def peers_clash(run: Run) -> Iterator[Hit]:
    """Two agents that run side by side write different things to one file, or both make the same change."""
    written_by: dict[object, Call] = {}
    for call in run.calls if len(run.agents) > 1 else ():
        if not writes(call) or not succeeded(call, run) or identity(call.arguments) is None:
            continue
        arguments = parse_json(call.arguments.text)
        named = (
            [arguments[name] for name in _RESOURCE_FIELDS if name in arguments] if isinstance(arguments, dict) else []
        )
        resource = str(named[0]) if named else (call.name, identity(call.arguments))
        other, written_by[resource] = written_by.get(resource), call
        if other and other.agent is not call.agent and _overlap(other.agent, call.agent):
            yield Hit(
                call.step,
                f"{other.agent.name} and {call.agent.name} both "
                + (f"wrote {named[0]}" if named else f"ran {call.name}"),
                [(other.step, written(other)), (call.step, written(call))],
                subject=other.agent.name,
            )
