"""Work that passes between agents: the brief on its way out, and the reply on its way back."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Earlier
from faultside_classifier._core.facts.effects import is_write
from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.forms import (
    decoded,
    is_empty_envelope,
    is_hollow,
    is_prose,
    is_stand_in,
    names_a_place,
    tokens_of,
)
from faultside_classifier._core.facts.ledger.comparing import REWRITTEN, compare, is_within, share
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.past import recall, started_at
from faultside_classifier._core.facts.prompts import is_self_contained, readable
from faultside_classifier._core.facts.recovery import succeeded
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.facts.values import swapped_reference
from faultside_collector._runs import Agent, Call, Handoff, Run
from faultside_collector._steps import AgentStep, Content, HandoffStep, Status
from faultside_collector._values import identity, leaves, words

# What was delivered may be a whole prompt, and the same one for many sub-agents.
_MAX_READ = 4000
_OWN_BRIEF = 200
_SOON_S = 3600
"""A worker that has spans this soon afterwards is taken to have had them already."""
# These say that the work is over, and nothing of what came of it.
_BOOKKEEPING = frozenset(
    "status state output answer reply response message content text summary task agent no ok done success "
    "successfully complete completed finished ended delegated".split()
)


def account(run: Run) -> Iterator[Entry]:
    for handoff in run.handoffs:
        if handoff.receiver is None:
            yield from _never_started(handoff, run)
            continue
        yield _brief(handoff, run)
        yield from _started_twice(handoff, run)
        if not handoff.peer and handoff.step.status is Status.OK:
            yield _reply(handoff, run)


@once_per_run
def _last_good(run: Run) -> dict[str, int]:
    """When each receiver last got a request and answered it."""
    return {
        handoff.receiver_name: handoff.step.start_ns
        for handoff in run.handoffs
        if handoff.arrived is not False and handoff.returned and not handoff.step.failed
    }


def asked_again(handoff: Handoff, run: Run) -> bool:
    return _last_good(run).get(handoff.receiver_name, -1) > handoff.step.start_ns


def acted(handoff: Handoff, run: Run) -> bool:
    """The receiver's job was a change, and it made it."""
    return handoff.receiver is not None and any(is_write(c) and succeeded(c, run) for c in handoff.receiver.calls)


def is_unstarted_job(handoff: Handoff) -> bool:
    """Our SDK saw work handed to a named agent, and the call come back with no sign of that agent."""
    step = handoff.step
    return isinstance(step, HandoffStep) and handoff.receiver is None and not step.peer and step.status is Status.OK


def came_back_answered(handoff: Handoff) -> bool:
    """With prose, as against a receipt. Then the receiver did run, in code that has no spans."""
    output = handoff.step.output
    if output.text is None:
        return output.size is None or output.size > 80
    value = decoded(output.text)
    return is_prose(value) if isinstance(value, str) else any(len(str(leaf)) > 80 for leaf in leaves(value))


def _never_started(handoff: Handoff, run: Run) -> Iterator[Entry]:
    """The receiver may be code with no spans, so this rests on its being seen to start for other jobs."""
    name = handoff.receiver_name
    entry = Entry("job", "unseen", "", handoff.step, name, handoff.sent, NOTHING)
    if is_unstarted_job(handoff) and not (run.partial or came_back_answered(handoff)) and ending(run).concluded:
        soon = started_at(run) + _SOON_S
        for seen in recall(run, "worker", name) or recall(run, "worker", name, until=soon):
            entry.fate, entry.put_right = "lost", asked_again(handoff, run)
            entry.summary = f"{handoff.sender.name} handed a job to {name}, which never started"
            usual = Earlier(seen.run_id, seen.data["span"])
            entry.evidence = [
                (handoff.step, handoff.sent.text or "A job."),
                (usual, f"{name} starts in the same trace."),
            ]
    yield entry


def _brief(handoff: Handoff, run: Run) -> Entry:
    entry = Entry("handoff", "intact", "", handoff.step, handoff.receiver_name, handoff.sent, handoff.received)
    receiver, received = handoff.receiver, handoff.received.text or ""
    brief = max((leaf for leaf in leaves(handoff.sent.whole) if isinstance(leaf, str)), key=len, default="")
    if receiver and receiver.step and not handoff.peer and (swap := _swapped(handoff, receiver.step.input)):
        entry.fate, entry.how, entry.reader = "replaced", "another", receiver.step
        entry.summary = f"{handoff.sender.name} passed on {swap[0]}, and {receiver.name} was given {swap[1]}"
        entry.put_right, entry.explains = asked_again(handoff, run), [turn.step for turn in receiver.turns]
        return entry
    if handoff.arrived is None or receiver is None:
        entry.fate = "unseen"
        return entry
    if not handoff.peer and compare(Content(brief), handoff.received) == ("lost", "cut"):
        entry.fate, entry.how = "lost", "cut"
    elif handoff.arrived and not _is_only_echoed(brief, handoff):
        return entry
    elif handoff.peer and any(is_prose(text) and text in (handoff.sent.text or "") for text in _requests(receiver)):
        entry.fate, entry.how = "edited", "reduced"  # the sender had the request inside a template of its own
        return entry
    elif not handoff.peer and any(is_within(text, received, enough=0.9) for text in _other_briefs(handoff, run)):
        entry.fate, entry.how = "misrouted", "another"
    elif _is_own_brief(received, handoff):
        (entry.fate, entry.how), entry.in_doubt = REWRITTEN, True
    else:
        entry.fate, entry.how = "lost", "dropped"
    entry.summary = f"What {handoff.sender.name} passed on never reached {handoff.receiver_name}" + (
        " whole" if entry.how == "cut" else ""
    )
    entry.reader = receiver.turns[0].step if receiver.turns else receiver.step
    entry.put_right, entry.explains = asked_again(handoff, run), [turn.step for turn in receiver.turns]
    return entry


def _is_only_echoed(brief: str, handoff: Handoff) -> bool:
    """Long instructions have most of any brief's words somewhere."""
    first = handoff.receiver.turns[0] if handoff.receiver and handoff.receiver.turns else None
    shown = readable(first.step.messages or ()) if first and is_self_contained(first) and not handoff.peer else None
    return shown is not None and len(brief) > 40 and not is_within(brief, *shown, enough=0.6)


def _swapped(handoff: Handoff, given: Content) -> tuple[str, str] | None:
    """The receiver may be given more than was sent, but not another record in place of the one named."""
    swap = swapped_reference(handoff.sent.whole or "", given.whole or handoff.received.whole or "")
    return swap if swap and swap[0] not in (handoff.received.text or "") else None


def _started_twice(handoff: Handoff, run: Run) -> Iterator[Entry]:
    """A queue delivered one job twice, and both workers made the same change."""
    starts = [step for step in run.children.get(handoff.step.id, ())[:8] if isinstance(step, AgentStep)]
    made: dict[tuple[str, str | None], Call] = {}
    for step in starts if len({identity(step.input) for step in starts}) == 1 < len(starts) else ():
        for call in run.agent_of[step.id].calls:
            effect = call.execution and not call.execution.idempotent and is_write(call) is not False
            queued = step.end_ns > handoff.step.end_ns
            if not (effect and (queued or is_write(call)) and identity(call.arguments) and succeeded(call, run)):
                continue
            first = made.setdefault((call.name, identity(call.arguments)), call)
            if first.agent is not call.agent and (is_write(call) or identity(first.result) != identity(call.result)):
                entry = Entry("call", "duplicated", "executed", call.step, call.name, explains=[step])
                entry.summary = f"One job for {handoff.receiver_name} started twice, and each ran {call.name}"
                entry.evidence = [(each.step, each.result.text or each.name) for each in (first, call)]
                yield entry
                return


def _requests(receiver: Agent) -> list[str]:
    return [message.text for turn in receiver.turns[:1] for message in turn.fresh if message.role == "user"]


def _other_briefs(handoff: Handoff, run: Run) -> Iterator[str]:
    for other in run.handoffs[:64]:
        if other is not handoff and not other.peer and len(text := other.sent.whole or "") > 30:
            yield text


def _is_own_brief(received: str, handoff: Handoff) -> bool:
    """A harness may brief the receiver in its own words. It then says a good deal, or names what the work is about."""
    if len(received) > _OWN_BRIEF and not handoff.peer:
        return True
    asked = (m.text for turn in handoff.sender.turns[:1] for m in turn.fresh if m.role == "user")
    known = set(tokens_of(" ".join([handoff.sent.text or "", *asked])[-_MAX_READ:]))
    return not handoff.peer and any(
        len(word) > 2 and not word.isalpha() and word in known for word in tokens_of(received)
    )


def _reply(handoff: Handoff, run: Run) -> Entry:
    answer, receiver = handoff.answer, handoff.receiver
    last = receiver.turns[-1] if receiver and receiver.turns else None
    if answer.text is None and last and last.calls and receiver and not receiver.stopped and not last.calls[-1].failed:
        answer = last.calls[-1].execution.output if last.calls[-1].execution else answer  # it stops on a tool's result
    entry = Entry("reply", "intact", "", handoff.step, handoff.receiver_name, answer, handoff.delivered)
    delivered = (handoff.delivered.text or "")[:_MAX_READ]
    change = compare(answer, handoff.delivered)
    waited = receiver is None or receiver.step is None or receiver.step.end_ns <= handoff.step.end_ns
    if is_empty(answer.text) or not waited:
        entry.fate = "intact" if waited else "unseen"
        return entry
    if (
        change in (("lost", "cut"), ("lost", "records"), ("replaced", "garbled"))
        and handoff.call
        and len(delivered) > 30
    ):
        entry.fate, entry.how = change
    elif change[0] == "edited" and _is_anothers(handoff, run):
        entry.fate, entry.how = "misrouted", "another"
    elif handoff.returned or (handoff.returned is None and change[0] != "lost"):
        entry.fate, entry.how = change if change[0] in ("intact", "edited", "unseen") else ("edited", "reduced")
        return entry
    elif _is_anothers(handoff, run):
        entry.fate, entry.how = "misrouted", "another"
    elif (
        not is_hollow(delivered) and is_within(delivered, answer.text or "", enough=0.6) and not is_stand_in(delivered)
    ):
        entry.fate, entry.how = "edited", "reduced"
        return entry
    # Code may use the answer without showing it, unless all that the code got was an empty string.
    elif (handoff.call is None and handoff.step.output.text != "" and handoff.step.output.size != 0) or (
        (acted(handoff, run) and not is_stand_in(delivered)) or _carries_something(delivered, handoff)
    ):
        entry.fate, entry.how = "edited", "summarised"
        return entry
    else:
        entry.fate, entry.how = ("lost", "emptied") if is_empty(delivered) else ("replaced", "status")
    source = last.step if last else handoff.step
    part = "all of " if entry.how in ("cut", "records") else ""
    entry.summary = f"{handoff.receiver_name} answered, but {handoff.sender.name} was never shown {part}the answer"
    entry.evidence = [
        (source, answer.text or f"An answer of {answer.size} characters."),
        (handoff.step, delivered or "(nothing)"),
    ]
    entry.put_right = asked_again(handoff, run)
    entry.reader = handoff.call.reader.step if handoff.call and handoff.call.reader else None
    return entry


def _is_anothers(handoff: Handoff, run: Run) -> bool:
    """Another sub-agent's answer, the brief itself, or a remark that this one made on its way."""
    texts = [leaf for leaf in leaves(handoff.delivered.whole) if isinstance(leaf, str)]
    got = identity(Content(max(texts, key=len)) if texts else handoff.delivered)
    if got is None or len(got) < 16:
        return False
    others = [other.answer for other in run.handoffs[:64] if other is not handoff]
    others += [
        t.step.reply.content for t in (handoff.receiver.turns[-9:-1] if handoff.receiver else ()) if t.step.reply
    ]
    others += [Content(leaf) for leaf in leaves(handoff.sent.whole) if isinstance(leaf, str)]
    return not {got, identity(handoff.delivered)}.isdisjoint(set(map(identity, others)) - {identity(handoff.answer)})


def _is_a_label(text: str) -> bool:
    short = len(text.split()) <= 4 and not text.startswith(("<", "[", "("))
    return short and not is_hollow(text) and words(text).isdisjoint(_BOOKKEEPING)


def _is_a_verdict(delivered: str) -> bool:
    """A label, a figure or a few filled fields: what code draws from an answer."""
    value = decoded(delivered)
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
    if is_stand_in(delivered) or is_empty_envelope(delivered):
        return False
    if _is_a_verdict(delivered.strip()) or names_a_place(delivered):
        return True
    if is_hollow(delivered):
        return False
    found = [call.result.text or "" for call in (handoff.receiver.calls[-8:] if handoff.receiver else ())]
    news = list(words(delivered) - words(f"{handoff.sent.text} {handoff.receiver_name}") - _BOOKKEEPING)
    return len(delivered) > 120 or any(share(news, words(text)) > 0.4 for text in (handoff.answer.text or "", *found))
