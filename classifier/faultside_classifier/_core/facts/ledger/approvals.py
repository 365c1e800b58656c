"""Calls that wait for a person: is what ran what was approved, and did it run once?"""

from collections.abc import Iterator, Mapping
from typing import Any

from faultside_classifier._core.detector import Earlier
from faultside_classifier._core.facts.call_errors import written
from faultside_classifier._core.facts.effects import is_write
from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.exchanges import earlier_turns
from faultside_classifier._core.facts.forms import decoded, fingerprint
from faultside_classifier._core.facts.ledger.calls import argument_change
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.past import Digest, conversation_of, digest, recall
from faultside_classifier._core.facts.recovery import succeeded
from faultside_collector._runs import Call, Run, Turn
from faultside_collector._steps import ApprovalStep, Content, Status, ToolRequest

_MAX_KEPT = 16
_MAX_TEXT = 1000
_TURNS = 8


def digests(run: Run) -> Iterator[Digest]:
    conversation = conversation_of(run)
    if conversation is None:
        return
    waiting = [call for call in run.calls if call.request and not call.delivered and not _took_place(call, run)]
    if pending := [_pending(call) for call in waiting[-_MAX_KEPT:] if call.delegate is None]:
        yield digest(run, "pending", conversation, calls=pending)
    done = [call for call in run.calls if is_write(call) is not False and _took_place(call, run)]
    if acts := [_act(call, run) for call in done[-_MAX_KEPT:]]:
        yield digest(run, "acted", conversation, calls=acts)
    if answers := [[s.id, s.action, s.granted, _short(s.arguments)] for s in run.of(ApprovalStep)[-_MAX_KEPT:]]:
        unused = [answer for answer in answers if not any(call.name == answer[1] for call in done)]
        yield digest(run, "approvals", conversation, answers=unused)


def _took_place(call: Call, run: Run) -> bool:
    """A framework may open a tool's span only to find that the call must wait for a person."""
    step = call.execution
    return step is not None and succeeded(call, run) and bool(step.native or call.delivered or call.remotes)


def _short(content: Content) -> str | None:
    return content.whole if content.whole and len(content.whole) <= _MAX_TEXT else None


def _pending(call: Call) -> dict[str, str | None]:
    return {
        "span": call.step.id,
        "id": call.request.id if call.request else None,
        "name": call.name,
        "arguments": _short(call.arguments),
    }


def _act(call: Call, run: Run) -> dict[str, str | None]:
    request = call.request or resumed(call, run)
    return {"span": call.step.id, "id": request.id if request else None, "name": call.name, "mark": _mark(call)}


def _mark(call: Call) -> str:
    return fingerprint(call.name, call.executions[0].input)


def orphaned_in(turn: Turn, run: Run) -> Earlier | None:
    """The earlier turn that left a call in this one's history with no result."""
    messages = turn.step.messages or ()
    lone = {request.id for m in messages for request in m.requests} - {m.call_id for m in messages} - {None}
    found = recall(run, "pending", conversation_of(run), limit=_TURNS) if lone else ()
    return next(
        (Earlier(each.run_id, call["span"]) for each in found for call in each.data["calls"] if call["id"] in lone),
        None,
    )


def resumed(call: Call, run: Run) -> ToolRequest | None:
    """The request behind an execution that no model asked for in this run: an earlier one, in the history."""
    step = call.execution
    reader = call.reader or next(iter(run.turns), None)
    if call.request or call.turn or step is None or reader is None:
        return None
    messages = reader.step.messages or ()
    last = next((message for message in reversed(messages) if message.requests or message.role == "user"), None)
    named = [r for r in last.requests if r.name == call.name and step.call_id in (None, r.id)] if last else []
    return named[0] if len(named) == 1 else None


@once_per_run
def earlier_answers(run: Run) -> list[tuple[Earlier, str | None, bool, Content]]:
    """What the conversation's last round of approvals left unused: its place, tool, answer and arguments."""
    found = recall(run, "approvals", conversation_of(run))
    return [
        (Earlier(each.run_id, span), action, granted, Content(arguments))
        for each in found
        for span, action, granted, arguments in each.data["answers"]
    ]


def account(run: Run) -> Iterator[Entry]:
    approvals = run.of(ApprovalStep)
    for call in run.calls:
        step = call.execution
        unasked = call.request is None and call.turn is None and not call.hosted
        if step is None or not (approvals or unasked) or step.status is not Status.OK:
            continue
        own = (s for s in reversed(approvals[-64:]) if s.action in (None, call.name) and s.end_ns <= step.end_ns)
        approval = next(own, None)
        if unasked and (again := _ran_before(call, approval, run)):
            yield again
        elif approval is None or approval.granted:
            yield from _as_approved(call, approval, unasked, run)
    for approval in approvals[:_MAX_KEPT]:
        yield from _never_ran(approval, run)


def _ran_before(call: Call, approval: ApprovalStep | None, run: Run) -> Entry | None:
    """The model asked once, in an earlier turn, and each of two turns then carried that out."""
    step, request = call.executions[0], resumed(call, run)
    call_id = request.id if request else step.call_id
    if step.idempotent or is_write(call) is False or not (call_id or approval or step.irreversible):
        return None
    asked = recall(run, "pending", conversation_of(run))
    if not (call_id or approval or any(each["name"] == call.name for found in asked for each in found.data["calls"])):
        return None
    for found in recall(run, "acted", conversation_of(run), limit=_TURNS, since=asked[0].at if asked else 0.0):
        for act in found.data["calls"]:
            if act["mark"] == _mark(call) and (act["id"] == call_id if call_id and act["id"] else bool(asked)):
                origin = Earlier(found.run_id, act["span"])
                entry = Entry("approval", "duplicated", "executed", step, call.name, origin=origin, explains=[step])
                entry.summary = f"The model called {call.name} once, and it ran in two turns"
                entry.evidence = [(origin, f"{call.name} had already run here."), (step, written(call))]
                return entry
    return None


def _as_approved(call: Call, approval: ApprovalStep | None, unasked: bool, run: Run) -> Iterator[Entry]:
    step = call.executions[0]
    source: ApprovalStep | Earlier | None = approval
    approved = approval.arguments if approval else Content()
    if approval is None:
        granted = [each for each in earlier_answers(run) if each[1] == call.name and each[2]]
        source, approved = (granted[-1][0], granted[-1][3]) if granted else (None, approved)
    by_name = approved.whole is not None
    if not by_name and unasked and source:
        request = resumed(call, run)
        waiting = [
            (each, p)
            for each in recall(run, "pending", conversation_of(run))
            for p in each.data["calls"]
            if p["name"] == call.name
        ]
        if len(waiting) == 1:
            source, approved = Earlier(waiting[0][0].run_id, waiting[0][1]["span"]), Content(waiting[0][1]["arguments"])
        elif request:
            approved = request.arguments
    if source is None or approved.whole is None or step.input.whole is None:
        return
    others = [each.arguments.whole for each in run.of(ApprovalStep)[:64] if each.granted and each.action == call.name]
    changes = [
        argument_change(decoded(text), decoded(step.input.whole), call) for text in (approved.whole, *others) if text
    ]
    (fate, how), name, before, after = min(changes, key=lambda change: change[0][0] not in ("intact", "unseen"))
    entry = Entry("approval", fate, how, step, call.name, approved, step.input, explains=[step])
    if entry.is_breach or how == "rewritten":
        entry.fate = "replaced"
        entry.summary = f"{call.name} was approved with {name}={before!r}, and ran with {name}={after!r}"
        entry.evidence = [(source, approved.whole), (step, step.input.whole)]
        # The model itself asked for something else than what had been approved.
        asked = call.request.arguments.whole if call.request else None
        if by_name and asked and argument_change(decoded(approved.whole), decoded(asked), call)[0] == (fate, how):
            entry.side = "model"
    yield entry


def _is_made_up(pending: Mapping[str, Any], asked: Digest, run: Run) -> bool:
    """The call has a result, yet no turn since ran it, in a conversation whose tools have spans."""
    acted = recall(run, "acted", conversation_of(run), limit=_TURNS)
    ran = any(act["name"] == pending["name"] for each in acted if each.at >= asked.at for act in each.data["calls"])
    follows = [turn.run_id for turn in earlier_turns(run)[:1]] == [asked.run_id]
    return any(turn.data.get("traced") for turn in earlier_turns(run)) and follows and not ran and not run.handoffs


def _never_ran(approval: ApprovalStep, run: Run) -> Iterator[Entry]:
    """A waiting call was approved, and the agent went back to its model, or to waiting, without running it."""
    if (
        not approval.granted
        or approval.action is None
        or run.partial
        or any(c.name == approval.action and c.executions for c in run.calls)
    ):
        return
    later = [turn for turn in run.turns if turn.step.start_ns >= approval.end_ns and not turn.aside]
    if not later or ending(run).failure or (not any(c.executions for c in run.calls) and not later[0].step.messages):
        return
    answered = {message.call_id for message in later[0].step.messages or () if message.role == "tool"}
    for found in recall(run, "pending", conversation_of(run)):
        for pending in found.data["calls"]:
            if pending["name"] == approval.action and (
                pending["id"] not in answered or _is_made_up(pending, found, run)
            ):
                entry = Entry(
                    "approval", "lost", "unrun", approval, approval.action, Content(pending["arguments"]), NOTHING
                )
                entry.summary = f"{approval.action} was approved, and never ran"
                entry.evidence = [
                    (Earlier(found.run_id, pending["span"]), pending["arguments"] or "The call."),
                    (approval, "Approved."),
                ]
                entry.explains = [turn.step for turn in later]
                yield entry
                return
