"""A result on its way back: from the tool to the next model call."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from faultside_classifier._core.facts.call_errors import (
    call_errors,
    described,
    runs_models_code,
    runs_traced_tools,
    written,
)
from faultside_classifier._core.facts.effects import is_write, may_write
from faultside_classifier._core.facts.endings import reported_failure
from faultside_classifier._core.facts.forms import (
    decoded,
    is_hollow,
    is_stand_in,
    steady,
    tokens_of,
)
from faultside_classifier._core.facts.ledger.comparing import REWRITTEN, compare, figures, is_within, share
from faultside_classifier._core.facts.ledger.edits import weigh_edit
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.ledger.mixups import (
    LARGE,
    MAX_BETWEEN,
    answers_another,
    changed_since_cached,
    holds_a_siblings,
    is_about_another,
    is_another_record,
    is_from_the_history,
    is_other_data,
    is_same_request,
    owner_of,
)
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.prompts import is_whole, same_conversation
from faultside_classifier._core.facts.recovery import following, made_good, succeeded, values
from faultside_classifier._core.facts.results import is_empty, reports_error
from faultside_classifier._core.facts.values import is_identifier, swapped_reference
from faultside_collector._runs import Call, Run, Turn
from faultside_collector._steps import Content, Message, Status, ToolStep
from faultside_collector._values import leaves

_OPENS_RECORDS = re.compile(r"""\[?\{["']\w""")
_CUT_MARK = re.compile(r"\.\.\.|…|[\[(<][A-Za-z\d ]{5,60}|(?i:truncat)")
_ALL_CLEAR = re.compile(r"""["']\w{0,20}(?:err|fail|warn|more|next|truncated|dry)\w{0,9}["']: ?(?:false|False)""", re.I)


def account(run: Run) -> Iterator[Entry]:
    for call in run.calls:
        step = call.execution
        if (
            call.delegate
            or call.hosted
            or (step and (step.transfer_to or step.status not in (Status.OK, Status.ERROR)))
        ):
            continue
        if call.delivered:
            yield _delivered(call, run)
        elif call.reader and call.request:
            yield _undelivered(call, call.reader, run)


def _delivered(call: Call, run: Run) -> Entry:
    step, shown = call.execution, call.result
    given = step.output if step else Content()
    entry = Entry(
        "result", "intact", "", call.step, call.name, given, shown, reader=call.reader.step if call.reader else None
    )
    if step and (step.failed or (shown.text != given.text and reports_error(given.text))):
        return _error_delivered(entry, call, step, run)
    entry.fate, entry.how = compare(given, shown)
    if entry.fate in ("intact", "unseen") and _breaks_off(call, run):
        entry.fate, entry.how, entry.put_right = "lost", "cut", shown_later(call, run)
        entry.summary = f"The result of {call.name} breaks off in mid-record, with nothing to mark the cut"
        entry.sent, entry.evidence = Content(), [(entry.reader or call.step, f"…{(shown.text or '')[-200:]}")]
        return entry
    if entry.fate in ("intact", "unseen") and (earlier := answers_another(call, run)):
        entry.fate, entry.how, entry.put_right = "misrouted", "another", shown_later(call, run)
        entry.summary = f"For {written(call)[:100]}, the model was shown the result of {earlier[:100]}"
        entry.evidence = [(call.step, written(call)), (entry.reader or call.step, shown.text or "")]
        return entry
    if entry.fate == "intact" and _is_an_unread_object(call):
        entry.fate, entry.how, entry.put_right = "replaced", "stand-in", shown_later(call, run)
        entry.summary = f"{call.name} returned an object, and the model was shown only {(shown.text or '')[:80]}"
        return entry
    if given.text != shown.text and (sibling := holds_a_siblings(call, given)):
        entry.fate, entry.how = "misrouted", "merged"
        entry.summary = f"The results of {call.name} and {sibling.name} reached the model run together"
        return entry
    if entry.fate == "intact":
        return entry
    if step is None:
        return _without_execution(entry, call, run)
    if _may_answer_a_lost_request(call):
        entry.fate, entry.how = "unseen", ""
        return entry
    if other := owner_of(shown, call, run):
        entry.fate, entry.how = "misrouted", "another"
        entry.summary = f"For its call to {call.name}, the model was shown the result of {written(other)}"
    elif is_from_the_history(call, given):
        entry.fate, entry.how = "misrouted", "another"
        entry.summary = f"For its call to {call.name}, the model was shown a result from earlier in its history"
    elif given.whole is not None and shown.whole is not None:
        _settle(entry, call, given.whole, shown.whole, run)
    if entry.how in ("masked", "normalised", "rewritten") and weigh_edit(
        entry, call.agent.calls[call.position + 1 :], run
    ):
        return entry
    if entry.is_fault:
        entry.summary = entry.summary or what_became(entry, call.name)
        entry.put_right = entry.fate != "duplicated" and shown_later(call, run)
        # A failure that this call would have made good now stands because of it.
        tries = call.agent.calls[max(0, call.position - MAX_BETWEEN) : call.position]
        entry.explains = [step, *(each.step for each in tries if is_same_request(call, each))]
    return entry


def _may_answer_a_lost_request(call: Call) -> bool:
    """The model was shown the first try's failure, and asked again in a model call whose span never arrived."""
    if len(call.executions) < 2 or call.executions[-1].call_id or call.reader is None:
        return False
    asked_again = (
        request for message in call.reader.fresh for request in message.requests if request.name == call.name
    )
    return any(request.id != call.request.id for request in asked_again if call.request)


def _is_an_unread_object(call: Call) -> bool:
    """A change may be acknowledged with anything, and an interpreter prints what the model's code made."""
    shown = call.result.whole or ""
    return " at 0x" in shown[-40:] and is_stand_in(shown) and not (may_write(call) or runs_models_code(call))


def _breaks_off(call: Call, run: Run) -> bool:
    """No record has the whole result, yet its form shows a cut. A longer value elsewhere clears the telemetry."""
    shown = call.result.whole or ""
    if len(shown) < 100 or shown[-1] in "}]\n" or not _OPENS_RECORDS.match(shown) or runs_models_code(call):
        return False
    brackets = sum(map(shown.count, "{[")) - sum(map(shown.count, "}]"))
    marked = "\n" in shown[-80:] or _CUT_MARK.search(shown[-80:])
    asked_for = any(type(value) is int and value >= len(shown) // 8 for value in leaves(call.arguments.text))
    return brackets > 0 and not (marked or asked_for) and _longest_value(run) > len(shown) + 100


@once_per_run
def _longest_value(run: Run) -> int:
    messages = (message.content for turn in run.turns for message in turn.fresh)
    others = (content for step in run.steps for content in (step.input, step.output))
    return max(len(content.text or "") for content in chain(messages, others))


def _settle(entry: Entry, call: Call, given: str, shown: str, run: Run) -> None:
    """What only the call can tell of a change to its result."""
    change = entry.fate, entry.how
    data = set(tokens_of(decoded(given))) - set(tokens_of(decoded(call.arguments.text or "")))
    acknowledged = is_hollow(given, values(call)) and given.strip() not in ("0", "0.0")
    as_error = bool(reports_error(shown)) or (call.delivered is not None and call.delivered.is_error)
    if as_error and change[1] in ("rewritten", "normalised", "masked") and not is_within(given, shown):
        entry.fate, entry.how = ("edited", "offloaded") if len(given) >= 8 * LARGE else ("replaced", "error")
    elif change == ("lost", "emptied") and acknowledged:
        entry.fate, entry.how = "edited", "reduced"
    elif change == REWRITTEN:
        if _is_a_summary(shown, call, run):
            entry.how = "summarised"
        elif acknowledged or not data:
            entry.how = "rendered"
        elif is_hollow(shown) and not is_write(call):
            entry.fate, entry.how = "replaced", "status"
        elif is_another_record(given, shown) or is_other_data(call, given, shown):
            entry.fate, entry.how = "foreign", "another"
        elif len(given) >= LARGE or len(shown) < len(given) / 2:
            entry.how = "offloaded"
    elif change[1] in ("normalised", "cut", "records", "reduced") and is_about_another(call, given, shown):
        entry.fate, entry.how = "foreign", "another"
    elif change == ("edited", "cut") or (change == ("lost", "cut") and _is_running_prose(given)):
        entry.fate, entry.needed = "edited", reported_failure(run) and call.reader is run.last_turn


def _is_running_prose(text: str) -> bool:
    """A long page, of which the opening is of use by itself. In a listing each record counts."""
    head = text[:8000]
    figures = sum(map(str.isdigit, head)) + head.count("\n") * 2
    return len(text) >= 2 * LARGE and text[0] not in "{[" and figures < len(head) / 50


def _is_a_summary(shown: str, call: Call, run: Run) -> bool:
    until = call.reader.step.start_ns if call.reader else 0
    between = (turn for turn in _side_calls(run) if call.step.start_ns <= turn.step.start_ns <= until)
    return any(turn.step.reply and turn.step.reply.text and is_within(turn.step.reply.text, shown) for turn in between)


@once_per_run
def _side_calls(run: Run) -> list[Turn]:
    return [turn for turn in run.turns if turn.aside or turn.agent.delegated or not turn.step.tools][-64:]


def _without_execution(entry: Entry, call: Call, run: Run) -> Entry:
    """A cache or a tool with no span answers too, so only an answer that cannot be this call's tells anything."""
    traced = _traced_tools(run)
    expected = call.name in traced or _is_the_only_one_unrun(call, run)
    if expected and not run.partial and call not in call_errors(run) and call.result.whole == "":
        entry.item, entry.fate, entry.how = "call", "lost", "unrun"
        entry.summary = f"The model called {call.name}, nothing ran, and it was shown an empty result"
        entry.evidence, entry.put_right = [(call.step, written(call))], made_good(call, run)
    elif call.result.whole is not None and is_stand_in(call.result.whole):
        entry.fate, entry.how, entry.put_right = "replaced", "stand-in", shown_later(call, run)
        entry.summary = what_became(entry, call.name)
    elif call.name in traced and not run.partial and (change := changed_since_cached(call, run)):
        known = is_write(change) and any(map(is_identifier, values(call)))
        entry.fate, entry.how, entry.in_doubt = "replaced" if known else "edited", "stale", not known
        entry.summary = f"{call.name} never ran again after {change.name}, and the model was shown its old result"
        entry.evidence = [(change.step, written(change)), (entry.reader or call.step, call.result.text or "")]
    return entry


def _is_the_only_one_unrun(call: Call, run: Run) -> bool:
    """A framework's instrumentation gives every tool a span, where our decorators cover only some."""
    return runs_traced_tools(run) and all(other.executions or other is call for other in call.agent.calls)


@once_per_run
def _traced_tools(run: Run) -> set[str]:
    return {call.name for call in run.calls if call.executions}


def what_became(entry: Entry, name: str) -> str:
    size, left = entry.sent.size or len(entry.sent.text or ""), entry.arrived.size or len(entry.arrived.text or "")
    if entry.how in ("cut", "records"):
        mark = "with the cut marked" if entry.fate == "edited" else "with nothing to mark the cut"
        return f"The model was shown {left} of the {size} characters that {name} returned, {mark}"
    if entry.fate == "duplicated":
        return f"The model was shown the result of {name} twice"
    if entry.fate == "foreign":
        return f"{name} returned one record, and the model was shown another"
    if entry.how == "garbled":
        return f"The text that {name} returned reached the model in the wrong encoding"
    if entry.sent.text is None and entry.how == "emptied":
        return f"{name} returned {size} characters, but the model was shown {left}"
    return f"{name} returned data, but the model was shown {(entry.arrived.text or 'nothing')[:80]}"


def _error_delivered(entry: Entry, call: Call, step: ToolStep, run: Run) -> Entry:
    shown = call.result.whole
    said = step.output.text or described(step.error)
    entry.sent = Content(said) if said else step.output
    if shown is None:
        entry.fate = "unseen"
    elif not (call.delivered and call.delivered.is_error) and not reports_error(shown) and not (said and said in shown):
        if reads_as_success(shown, call) or owner_of(call.result, call, run):
            entry.fate, entry.how, entry.explains = "replaced", "success", [step]
            entry.summary = f"{call.name} failed, but the model was shown {shown[:80] or 'nothing'}"
            entry.put_right = made_good(call, run)
        elif step.error and not is_within(step.error.message, shown):
            entry.fate, entry.how = REWRITTEN
    return entry


def reads_as_success(text: str, call: Call) -> bool:
    """By its form: nothing at all, a bare status, or empty collections and zeros. A false flag tells of the failure."""
    if len(text) > 400 or reports_error(text):
        return False
    value = decoded(_ALL_CLEAR.sub('"": 0', text))
    if any(leaf is False for leaf in leaves(value)):
        return False
    return is_hollow(text, values(call)) or holds_nothing(value)


def holds_nothing(value: object) -> bool:
    if not isinstance(value, dict):
        return value == []
    collections = [item for item in value.values() if isinstance(item, list | dict)]
    numbers = [leaf for leaf in leaves(value) if type(leaf) in (int, float)]
    plain = not any(isinstance(leaf, str) and " " in leaf for leaf in leaves(value))
    return plain and (not any(collections) if collections else bool(numbers) and not any(numbers))


def _undelivered(call: Call, reader: Turn, run: Run) -> Entry:
    """The next model call has no message for this call."""
    step = call.execution
    given = step.output if step else Content()
    entry = Entry("result", "unseen", "", call.step, call.name, given, NOTHING, reader=reader.step)
    if call.turn is None or not is_whole(reader) or reader.step.failed or reader.previous is not call.turn:
        return entry
    asked = call.request.id if call.request else None
    fresh = [message for message in reader.fresh if message.role != "assistant"]
    answered = {other.delivered and id(other.delivered) for other in call.turn.calls}
    loose = [message for message in fresh if id(message) not in answered]
    if step and not step.failed and any(other.failed for other in call.turn.calls):
        loose = [message for message in loose if not (message.is_error and message.call_id is None)]
    echoed = asked is not None and any(r.id == asked for message in reader.fresh for r in message.requests)
    if carrier := _carrier(call, [m for m in reader.fresh if id(m) not in answered]):
        entry.fate, entry.how = "edited", "rendered"
        if echoed and carrier.call_id and _is_unpaired(carrier, reader) and _pairs_by_id(run):
            entry.fate, entry.how, entry.arrived = "misrouted", "id", carrier.content
            entry.summary = f"The result of {call.name} came back under the id {carrier.call_id}, which no call has"
        return entry
    compacted = any(each.turn is reader and (each.declared or each.summarisers) for each in run.compactions[:64])
    if compacted and (reader.removed or not echoed):
        entry.fate, entry.how = "edited", "summarised"
        return entry
    if any(message.role == "tool" or message.content.text is None or message.opaque for message in loose):
        return entry
    if loose and not (echoed and any(message.role == "tool" for message in reader.step.messages or ())):
        # Some harnesses give results as a user's message, and a summary may have taken this one in.
        entry.fate, entry.how = ("edited", "summarised") if reader.removed else ("unseen", "")
        return entry
    started_again = not reader.fresh and (step is None or step.failed or call in call_errors(run))
    if started_again or not (echoed or same_conversation(call.turn, reader)) or (step is None and run.partial):
        return entry
    if reader.step.continues and not any(other.delivered for other in call.turn.calls) and not reader.fresh:
        return entry
    ran = step is not None
    entry.item, entry.fate, entry.how = ("result", "lost", "dropped") if ran else ("call", "lost", "unrun")
    entry.summary = (
        f"The model was never shown the result of {call.name}"
        if ran
        else f"The model called {call.name}, and got no result"
    )
    entry.evidence = [(call.step, given.text or written(call)), (reader.step, "(no message for this call)")]
    entry.put_right = shown_later(call, run)
    return entry


def _carrier(call: Call, messages: Sequence[Message]) -> Message | None:
    """The message that holds what the result added. What the model wrote itself is in the prompt either way."""
    given, reply = (call.execution.output.text if call.execution else None) or "", call.turn and call.turn.step.reply
    said = reply.text if reply else ""
    news = set(tokens_of(decoded(given))) - set(tokens_of(f"{call.arguments.text or ''} {said}"))
    for message in messages if given else ():
        text = message.text.replace(said, "", 1) if message.role == "assistant" else message.text
        if given in text or (news and share(list(figures(news) or news), set(tokens_of(text))) >= 0.4):
            return message
    return None


def _is_unpaired(result: Message, reader: Turn) -> bool:
    return all(request.id != result.call_id for message in reader.step.messages or () for request in message.requests)


@once_per_run
def _pairs_by_id(run: Run) -> bool:
    """Some instrumentors record one of a call's two ids in the request, and the other in the result."""
    return any(c.request and c.delivered and c.request.id == c.delivered.call_id is not None for c in run.calls)


def shown_later(call: Call, run: Run) -> bool:
    """The model asked again, and this time saw what came back. A change that is made again is no repair."""
    for later in following(call):
        if later.name == call.name and values(call) <= values(later) and later.delivered and succeeded(later, run):
            given = later.execution.output if later.execution else later.result
            if not is_empty(later.result.text) and compare(given, later.result)[0] in ("intact", "edited"):
                return not is_stand_in(later.result.text or "") and not _acted_again(call, later)
    return False


def _acted_again(call: Call, later: Call) -> bool:
    """The very same request was answered with another receipt of the same series."""
    if not (call.execution and later.execution and is_same_request(call, later)) or call.execution.idempotent:
        return False
    if (known := is_write(call)) is not None:
        return known
    old, new = (steady(step.output.text or "") for step in (call.execution, later.execution))
    return len(old) < 400 and not isinstance(decoded(old), list) and swapped_reference(old, new) is not None
