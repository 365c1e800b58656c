"""The end of an agent's loop: was the model still owed a turn, and is the output what it said last?"""

import re
from collections.abc import Iterator

from faultside_classifier._core.facts.call_errors import call_errors, runs_traced_tools, written
from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.forms import decoded, is_empty_envelope, is_hollow, is_prose, tokens_of
from faultside_classifier._core.facts.ledger.comparing import REWRITTEN, Change, compare, is_within
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.ledger.history import outline
from faultside_classifier._core.facts.past import conversation_of
from faultside_classifier._core.facts.prompts import is_given, is_self_contained, same_conversation
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.facts.schemas import argument_fault
from faultside_classifier._core.facts.values import swapped_reference
from faultside_collector._runs import Agent, Call, Run, Turn
from faultside_collector._steps import AgentStep, Content, Status, Step, VerifierStep
from faultside_collector._values import identity

_MAX_REPLIES = 8
_OPENING = 24
_VALUE = re.compile(r"\d[\d .,:/-]{1,30}\d")


def account(run: Run) -> Iterator[Entry]:
    senders = {handoff.sender for handoff in run.handoffs if handoff.peer}
    for agent in run.agents:
        step = agent.step
        if step is None or not agent.turns or step.status is not Status.OK or agent.stopped or agent in senders:
            continue
        last = agent.turns[-1]
        if last.step.reply is None or last.step.status is not Status.OK or step.message_index is not None:
            continue
        if not last.calls:
            yield _answer(agent, step, last, run)
        elif (
            not (run.partial or step.ends_on_calls or agent.interleaved or agent.delegated or ending(run).paused)
            and last is run.last_turn
        ):
            yield _owed_a_turn(agent, step, last, run)


def _owed_a_turn(agent: Agent, step: AgentStep, last: Turn, run: Run) -> Entry:
    """The last call may be the answer, or a request for the caller to carry out. Otherwise the model was cut off."""
    output, call = step.output, last.calls[-1]
    entry = Entry("turn", "unseen", "", last.step, agent.name, Content(written(call)), output, explains=[call.step])
    if output.cut or step.dropped or any(each.execution and each.execution.transfer_to for each in last.calls):
        return entry
    if any(_is_the_answer(each, output) for each in last.calls):
        entry.fate = "intact"
        return entry
    read_before = any(
        c.name == call.name and c.reader and c not in call_errors(run) for c in agent.calls[: call.position]
    )
    if call.executions:
        silent = output.text is not None and _says_nothing_new(output, last)
        gave_data = call.result.text is not None and not is_hollow(call.result.text) and not _echoes(call)
        # A function of the user's may have the model pick one action, carry that out and return None.
        ends_so = step.native and output.text != ""
        owed = (silent or output.text is None) if read_before else silent and not ends_so and (gave_data or call.failed)
    else:
        fault = argument_fault(call)
        # A harness may coerce a type, and then has nothing to send back.
        refused = fault is not None and "is not of type" not in fault
        ran_before = any(c.name == call.name and c.executions and c.reader for c in agent.calls[: call.position])
        # A pause for a person needs a conversation to go on in, and says more than the model did.
        taken_as_final = output.whole is not None and output.whole == _said(last).text
        cut_off = taken_as_final and runs_traced_tools(run) and conversation_of(run) is None
        owed = refused or ((ran_before or cut_off) and call.delegate is None)
    if owed:
        entry.fate, entry.arrived = "lost", output if output.text is not None else NOTHING
        entry.summary = f"{agent.name}'s loop ended after a call to {call.name}, with the model still owed a turn"
    return entry


def _echoes(call: Call) -> bool:
    return set(tokens_of(decoded(call.result.text or ""))) <= set(tokens_of(call.arguments.text or ""))


def _says_nothing_new(output: Content, last: Turn) -> bool:
    """Empty, or only what the model had said on its way."""
    said = [last.step.reply, *(m for m in last.step.messages or () if m.role == "assistant")]
    return is_empty(output.text) or any(
        message and message.text.strip() == (output.text or "").strip() for message in said
    )


def _is_the_answer(call: Call, output: Content) -> bool:
    if output.text is None:
        return output.fingerprint is not None and output.fingerprint in (
            call.result.fingerprint,
            call.arguments.fingerprint,
        )
    if output.text and output.text == call.result.text:
        return True
    sides = (call.result.text, call.arguments.text)
    return any(side and tokens_of(decoded(side)) and is_within(side, output.text, enough=0.9) for side in sides)


def _said(turn: Turn) -> Content:
    return turn.step.reply.content if turn.step.reply else NOTHING


def _answer(agent: Agent, step: AgentStep, last: Turn, run: Run) -> Entry:
    reply = _said(last)
    entry = Entry("answer", "intact", "", step, agent.name, reply, step.output)
    entry.fate, entry.how = compare(reply, step.output)
    if _stutters(reply, step.output, agent):
        entry.fate, entry.how = "duplicated", "twice"
    if entry.fate == "intact" or reply.cut:
        return entry
    own = identity(step.output)
    replies = [turn.step.reply for turn in agent.turns[-_MAX_REPLIES:] if turn.step.reply and not turn.calls]
    others = (each for each in replies if each is not last.step.reply and (each.text or each.content.size))
    if any(compare(each.content, step.output)[0] == "intact" for each in others):
        entry.fate, entry.how = "intact", ""  # a title or a review came after the answer
    elif own and _is_stale(own, agent, last, step.output) and not _was_blocked(agent, run):
        entry.fate, entry.how = "misrouted", "earlier"
        entry.summary = f"{agent.name} returned an earlier message instead of the model's answer"
    elif (
        entry.how == "rewritten" and is_empty_envelope(step.output.whole or "") and _is_for_the_owner(agent, last, run)
    ):
        entry.fate, entry.how = "lost", "emptied"
        entry.summary = f"The model answered, but {agent.name} returned {(step.output.text or '')[:80]}"
    elif entry.fate == "edited" and (wrong := _stands_for(entry, agent, last, run)):
        entry.fate, entry.how = wrong
        entry.summary = f"The model answered, but {agent.name} returned " + (
            "something from outside this run" if entry.fate == "foreign" else "its request or a tool's result"
        )
    elif entry.is_breach:
        if _is_by_design(entry, step, last) or _was_blocked(agent, run):
            entry.fate, entry.how = "edited", "reduced"
        elif agent.delegated:
            entry.fate, entry.how = "unseen", ""  # what its parent got is the item that counts
        else:
            returned = "only a part of it" if entry.how in ("cut", "records") else (step.output.text or "nothing")[:80]
            returned = "it twice" if entry.fate == "duplicated" else returned
            entry.summary = f"The model answered, but {agent.name} returned {returned}"
    entry.evidence = [(last.step, reply.text or ""), (step, step.output.text or "(nothing)")]
    return entry


def _is_for_the_owner(agent: Agent, last: Turn, run: Run) -> bool:
    reply = decoded(_said(last).text or "")
    return isinstance(reply, str) and is_prose(reply) and not (agent.delegated or _was_blocked(agent, run))


def _stutters(reply: Content, output: Content, agent: Agent) -> bool:
    """Pieces of a stream were added again, so the answer begins more than once."""
    sent, returned = reply.whole or "", output.whole or ""
    opening = sent[:_OPENING]
    if len(opening) < _OPENING or not returned.startswith(opening) or returned.count(opening) <= sent.count(opening):
        return False
    said_before = (turn.step.reply.text for turn in agent.turns[-_MAX_REPLIES:-1] if turn.step.reply)
    return isinstance(decoded(returned), str) and not any(opening in text for text in said_before)


def _stands_for(entry: Entry, agent: Agent, last: Turn, run: Run) -> Change | None:
    """What took the answer's place, where that is nothing that a harness would put there."""
    step, output, messages = entry.step, entry.arrived.whole or "", last.step.messages or ()
    if agent.delegated or last is not run.turns[-1] or run.partial or _was_blocked(agent, run):
        return None
    # A plain function may return the record that it made, and let the model only comment on it.
    roles = ("user", "system") if step.native else ("user", "system", "tool")
    if len(output) >= 12 and any(m.role in roles and identity(m.content) == identity(step.output) for m in messages):
        return "misrouted", "another"
    if (swap := swapped_reference(entry.sent.text or "", output)) and not is_given(swap[1], run):
        return "foreign", "another"
    if (entry.fate, entry.how) != REWRITTEN or not isinstance(decoded(output), str) or not is_self_contained(last):
        return None
    sources = [outline(messages), _said(last), *(each.output for each in run.steps if each is not step)]
    known = " ".join(content.text or "" for content in sources).casefold()
    strange = {value for value in _VALUE.findall(output.casefold()) if value not in known}
    reworked = any(each.start_ns >= last.step.end_ns for each in run.steps if type(each) is not Step)
    # A refusal or a notice is short, and has at most a number to ring.
    return ("foreign", "another") if not reworked and (len(strange) >= 2 or len(output) > 400) else None


def _is_by_design(entry: Entry, step: AgentStep, last: Turn) -> bool:
    """A function may send its answer elsewhere and return None or an object, or pick what it needs from a reply."""
    sent, arrived = entry.sent.text or "", entry.arrived.text or ""
    if not isinstance(decoded(sent), str) or (
        last.previous and not (last.step.tools or same_conversation(last.previous, last) or last.previous.calls)
    ):
        return True
    if entry.how == "cut":
        return sent[len(arrived.rstrip()) :][:1] == "\n"
    if entry.sent.text is None:
        return step.native and entry.arrived.size != 0
    return step.native and arrived != "" and entry.fate != "duplicated" and "coroutine" not in arrived


def _is_stale(returned: str, agent: Agent, last: Turn, output: Content) -> bool:
    """It is a reply from before this run, or a remark that the model made on its way to a longer answer."""
    if is_empty(output.text) or (output.size or len(output.text or "")) < 12:
        return False
    if any(m.role == "assistant" and identity(m.content) == returned for m in agent.turns[0].step.messages or ()):
        return True
    longer = last.step.reply is not None and len(last.step.reply.text) > len(output.text or "")
    remarks = (turn.step.reply for turn in agent.turns[-_MAX_REPLIES:] if turn.calls)
    return longer and any(remark and identity(remark.content) == returned for remark in remarks)


def _was_blocked(agent: Agent, run: Run) -> bool:
    return any(check.passed is False and run.agent_of[check.id] is agent for check in run.of(VerifierStep))
