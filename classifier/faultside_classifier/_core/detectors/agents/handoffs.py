"""What passes between agents."""

import re
from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.call_errors import written
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.model_errors import was_cut
from faultside_classifier._core.facts.recovery import succeeded
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.facts.values import parse
from faultside_classifier._core.prose.answers import gave_up
from faultside_classifier._core.prose.effects import writes
from faultside_classifier._core.prose.recovery import is_at_a_loss, may_have_hurt
from faultside_classifier._core.prose.results import is_hollow
from faultside_collector._runs import Agent, Call, Handoff, Run
from faultside_collector._steps import Status
from faultside_collector._values import coverage, identity, parse_json, words

_RESOURCE_FIELDS = ("path", "file", "file_path", "filename")
# What was delivered may be a whole prompt, and the same one for many sub-agents.
_MAX_READ = 4000
# Where the answer was put.
_PLACE = re.compile(r"\w://\w|[\w/]\w\.[a-z]{2,4}(?:$|[\s\"'`)]|\.$)", re.I)
# These say that the work is over, and nothing of what came of it.
_BOOKKEEPING = frozenset(
    "status state output answer reply response message content text summary task agent no ok done success "
    "successfully complete completed finished ended delegated".split()
)


@once_per_run
def _last_good(run: Run) -> dict[str, int]:
    """When each receiver last got a request and answered it."""
    return {
        handoff.receiver_name: handoff.step.start_ns
        for handoff in run.handoffs
        if handoff.arrived is not False and handoff.returned and not handoff.step.failed
    }


def _asked_again(handoff: Handoff, run: Run) -> bool:
    return _last_good(run).get(handoff.receiver_name, -1) > handoff.step.start_ns


@detector("peer.handoff_loss", on=Handoff, stability="stable", confidence=0.85, live=True, needs=["handoffs"])
def request_lost(handoff: Handoff, run: Run) -> Hit | None:
    """What the sender passed on is missing from the receiver's first input."""
    receiver = handoff.receiver
    if handoff.arrived is not False or receiver is None:
        return None
    answer = receiver.answer.text or ""
    # A harness may brief the receiver in words of its own. If that then gets on with the job, nothing was lost.
    worked = (
        any(succeeded(call, run) for call in receiver.calls) or (coverage(handoff.sent.text or "", answer) or 0) > 0.3
    )
    at_a_loss = is_at_a_loss(answer, handoff.sent.text or "") or gave_up(receiver)
    at_a_loss = at_a_loss or may_have_hurt(handoff.step, run)
    first = receiver.turns[0].step if receiver.turns else receiver.step or handoff.step
    return Hit(
        handoff.step,
        f"What {handoff.sender.name} passed on never reached {handoff.receiver_name}",
        [(handoff.step, handoff.sent.text or ""), (first, handoff.received.text or "(nothing)")],
        recovered=_asked_again(handoff, run) or (worked and not at_a_loss),
        subject=handoff.receiver_name,
        sent=handoff.sent.text,
        arrived=handoff.received.text or "",
        explains=[turn.step for turn in receiver.turns],
    )


def _is_a_label(text: str) -> bool:
    short = len(text.split()) <= 4 and not text.startswith(("<", "[", "("))
    return short and not is_hollow(text) and words(text).isdisjoint(_BOOKKEEPING)


def _is_a_verdict(delivered: str) -> bool:
    """A label, a figure or a few filled fields: what code draws from an answer."""
    value = parse(delivered)
    if isinstance(value, list):
        return any(_is_a_label(str(item)) for item in value)
    if not isinstance(value, dict):
        return delivered.lower() in ("true", "false") or _is_a_label(delivered)
    general = [item for name, item in value.items() if not _is_a_label(str(name))]
    if any(item in (None, "") for item in general):
        return False  # the place for the answer
    return len(general) < len(value) or any(isinstance(item, str) and _is_a_label(item) for item in general)


def _carries_something(delivered: str, handoff: Handoff) -> bool:
    """The wrapper put the answer in other words, drew something from it, or passed on what a tool had found."""
    if _is_a_verdict(delivered.strip()) or (not delivered.startswith("<") and _PLACE.search(delivered[:400].strip())):
        return True
    if is_hollow(delivered):
        return False
    found = [call.result.text or "" for call in (handoff.receiver.calls[-8:] if handoff.receiver else ())]
    known = words(f"{handoff.sent.text} {handoff.receiver_name}")
    news = " ".join(words(delivered) - known - _BOOKKEEPING)
    return len(delivered) > 120 or any((coverage(news, s) or 0) > 0.4 for s in (handoff.answer.text or "", *found))


@detector("subagent.result_dropped", on=Handoff, stability="stable", confidence=0.9, live=True, needs=["handoffs"])
def answer_dropped(handoff: Handoff, run: Run) -> Hit | None:
    """A sub-agent answers, and nothing of the answer is in its parent's next input."""
    answer, delivered = handoff.answer.text, (handoff.delivered.text or "")[:_MAX_READ]
    if handoff.returned is not False or is_empty(answer) or handoff.step.status is not Status.OK:
        return None
    if not is_hollow(delivered) and (coverage(delivered, answer or "") or 0) > 0.6:
        return None  # the wrapper picked out the part that mattered
    receiver = handoff.receiver
    acted = receiver is not None and any(writes(call) and succeeded(call, run) for call in receiver.calls)
    # Code may use the answer without showing it, unless all that the code got was an empty string.
    for_code = handoff.call is None and handoff.step.output.text != "" and handoff.step.output.size != 0
    by_design = for_code or acted or _carries_something(delivered, handoff)
    source = receiver.turns[-1].step if receiver and receiver.turns else handoff.step
    return Hit(
        handoff.step,
        f"{handoff.receiver_name} answered, but {handoff.sender.name} was never shown the answer",
        [
            (source, answer or f"An answer of {handoff.answer.size} characters."),
            (handoff.step, delivered or "(nothing)"),
        ],
        recovered=_asked_again(handoff, run) or (by_design and not may_have_hurt(handoff.step, run)),
        subject=handoff.receiver_name,
        sent=answer,
        arrived=delivered,
    )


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
    acted = any(writes(call) and succeeded(call, run) for call in receiver.calls)
    return Hit(
        last,
        f"{receiver.name} ended its work for {handoff.sender.name} with an empty answer",
        [(handoff.step, handoff.sent.text or ""), (last, "(empty reply)")],
        recovered=_asked_again(handoff, run) or (acted and not may_have_hurt(handoff.step, run)),
        subject=receiver.name,
    )


def _overlap(first: Agent, second: Agent) -> bool:
    if first.step is None or second.step is None or first is second.parent or second is first.parent:
        return False
    return first.step.start_ns < second.step.end_ns and second.step.start_ns < first.step.end_ns


@detector("peer.delegation_failure", on=Run, confidence=0.6, needs=["handoffs", "content"])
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
