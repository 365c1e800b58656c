"""A result on its way back: from the upstream to the tool, and from the tool to the next model call."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from faultside_classifier._core.facts.call_errors import (
    Kind,
    call_errors,
    described,
    exchange,
    is_outage,
    path_of,
    runs_models_code,
    written,
)
from faultside_classifier._core.facts.effects import READ_METHODS, WRITE_METHODS, changes, is_write
from faultside_classifier._core.facts.endings import reported_failure
from faultside_classifier._core.facts.forms import decoded, is_hollow, is_stand_in, tokens_of
from faultside_classifier._core.facts.ledger.comparing import REWRITTEN, compare, is_within, share
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.prompts import is_whole, same_conversation
from faultside_classifier._core.facts.recovery import following, made_good, succeeded, values
from faultside_classifier._core.facts.results import is_empty, reports_error
from faultside_collector._runs import Call, Run, Turn
from faultside_collector._steps import Content, RemoteStep, Status, ToolStep
from faultside_collector._values import identity, leaves

_LARGE = 1000
"""From this size on, a short note in a result's place is a summary or a handle."""
_ABSENT = (404, 410)
_ALREADY_SO = (409, 412)
_SIGNING_IN = re.compile(r"/(?:oauth2?|auth|login|token)/?$")
_OPENS_RECORDS = re.compile(r"""\[?\{["']\w""")
_CUT_MARK = re.compile(r"\.\.\.|…|[\[(<][A-Za-z\d ]{5,60}|(?i:truncat)")
_ALL_CLEAR = re.compile(r"""["']\w{0,20}(?:err|fail|warn|more|next|truncated|dry)\w{0,9}["']: ?(?:false|False)""", re.I)


def account(run: Run) -> Iterator[Entry]:
    errors = call_errors(run)
    for call in run.calls:
        step = call.execution
        if step and call in errors and errors[call].kind is Kind.HIDDEN:
            yield from _swallowed(call, step, run)
        elif step and step.raw.text and step.status is Status.OK and step.raw.text != step.output.text:
            yield _from_upstream(call, step, run)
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
    if entry.fate == "intact":
        return entry
    if step is None:
        return _without_execution(entry, call, run)
    if other := _owner_of(shown, call, run):
        entry.fate, entry.how = "misrouted", "another"
        entry.summary = f"For its call to {call.name}, the model was shown the result of {written(other)}"
    elif given.whole is not None and shown.whole is not None:
        _settle(entry, call, given.whole, shown.whole, run)
    if entry.is_fault:
        entry.summary = entry.summary or _says(entry, call.name)
        entry.put_right = entry.fate != "duplicated" and shown_later(call, run)
        entry.explains = [step]
    return entry


def _breaks_off(call: Call, run: Run) -> bool:
    """No record has the whole result, yet its form shows a cut. A longer value elsewhere clears the telemetry."""
    shown = call.result.whole or ""
    if len(shown) < 100 or shown[-1] in "}]\n" or not _OPENS_RECORDS.match(shown) or runs_models_code(call):
        return False
    brackets = sum(map(shown.count, "{[")) - sum(map(shown.count, "}]"))
    marked = "\n" in shown[-80:] or _CUT_MARK.search(shown[-80:])
    asked_for = any(type(value) is int and value >= len(shown) // 8 for value in leaves(call.arguments.text))
    return brackets > 0 and not (marked or asked_for) and _longest_value(run) > len(shown)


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
        entry.fate, entry.how = ("edited", "offloaded") if len(given) >= 8 * _LARGE else ("replaced", "error")
    elif change == ("lost", "emptied") and acknowledged:
        entry.fate, entry.how = "edited", "reduced"
    elif change == REWRITTEN:
        if _is_a_summary(shown, call, run):
            entry.how = "summarised"
        elif acknowledged or not data:
            entry.how = "rendered"
        elif is_hollow(shown) and not is_write(call):
            entry.fate, entry.how = "replaced", "status"
        elif _is_another_record(given, shown):
            entry.fate, entry.how = "foreign", "another"
        elif len(given) >= _LARGE or len(shown) < len(given) / 2:
            entry.how = "offloaded"
    elif change == ("edited", "normalised") and _is_another_record(given, shown) and _lacks_own_id(call, given, shown):
        entry.fate, entry.how = "foreign", "another"
    elif change == ("edited", "cut") or (change == ("lost", "cut") and _is_running_prose(given)):
        entry.fate, entry.needed = "edited", reported_failure(run) and call.reader is run.last_turn


def _is_running_prose(text: str) -> bool:
    """A long page, of which the opening is of use by itself. In a listing each record counts."""
    head = text[:8000]
    figures = sum(map(str.isdigit, head)) + head.count("\n") * 2
    return len(text) >= 2 * _LARGE and text[0] not in "{[" and figures < len(head) / 50


def _is_a_summary(shown: str, call: Call, run: Run) -> bool:
    until = call.reader.step.start_ns if call.reader else 0
    between = (turn for turn in _side_calls(run) if call.step.start_ns <= turn.step.start_ns <= until)
    return any(turn.step.reply and turn.step.reply.text and is_within(turn.step.reply.text, shown) for turn in between)


@once_per_run
def _side_calls(run: Run) -> list[Turn]:
    return [turn for turn in run.turns if turn.aside or turn.agent.delegated or not turn.step.tools][-64:]


def _is_another_record(given: str, shown: str) -> bool:
    """Of the same make, with other values: no way of showing a result leads to that."""
    first, second = decoded(given), decoded(shown)
    while isinstance(first, list) and isinstance(second, list) and first and second:
        first, second = first[0], second[0]
    if not (isinstance(first, dict) and isinstance(second, dict)) or len(first) < 2 or first.keys() != second.keys():
        return False
    own, other = ({word for word in tokens_of(side) if not word.isalpha()} for side in (first, second))
    return bool(own and other) and share(list(own), other) < 0.5 and share(list(other), own) < 0.5


def _lacks_own_id(call: Call, given: str, shown: str) -> bool:
    return any(len(value) > 3 and value in given and value not in shown for value in values(call))


@once_per_run
def _by_result(run: Run) -> dict[str | None, Call]:
    return {identity(call.execution.output): call for call in reversed(run.calls) if call.execution}


def _owner_of(shown: Content, call: Call, run: Run) -> Call | None:
    """Another call that gave exactly this. An empty result or a bare status could be anyone's."""
    key = identity(shown)
    if key is None or (is_hollow(shown.text) if shown.text is not None else (shown.size or 0) < 16):
        return None
    other = _by_result(run).get(key)
    step = call.execution
    if other is None or other is call or (step and identity(step.output) is None) or _is_same_request(call, other):
        return None
    # Without an id on its span, an execution was matched to its request by a guess.
    guessed = step is not None and not step.call_id and other.turn is call.turn and other.name == call.name
    return None if guessed and identity(call.arguments) != identity(step.input if step else shown) else other


def _is_same_request(call: Call, other: Call) -> bool:
    return call.name == other.name and identity(call.arguments) == identity(other.arguments)


def _without_execution(entry: Entry, call: Call, run: Run) -> Entry:
    """A cache or a tool with no span answers too, so only an answer that cannot be this call's tells anything."""
    traced = _traced_tools(run)
    if call.name in traced and not run.partial and call not in call_errors(run) and call.result.whole == "":
        entry.item, entry.fate, entry.how = "call", "lost", "unrun"
        entry.summary = f"The model called {call.name}, nothing ran, and it was shown an empty result"
        entry.evidence, entry.put_right = [(call.step, written(call))], made_good(call, run)
    elif call.result.whole is not None and is_stand_in(call.result.whole):
        entry.fate, entry.how, entry.put_right = "replaced", "stand-in", shown_later(call, run)
        entry.summary = _says(entry, call.name)
    return entry


@once_per_run
def _traced_tools(run: Run) -> set[str]:
    return {call.name for call in run.calls if call.executions}


def _says(entry: Entry, name: str) -> str:
    size, left = entry.sent.size or len(entry.sent.text or ""), entry.arrived.size or len(entry.arrived.text or "")
    if entry.how in ("cut", "records"):
        mark = "with the cut marked" if entry.fate == "edited" else "with nothing to mark the cut"
        return f"The model was shown {left} of the {size} characters that {name} returned, {mark}"
    if entry.fate == "duplicated":
        return f"The model was shown the result of {name} twice"
    if entry.fate == "foreign":
        return f"{name} returned one record, and the model was shown another"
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
        if reads_as_success(shown, call) or _owner_of(call.result, call, run):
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
    return is_hollow(text, values(call)) or _holds_nothing(value)


def _holds_nothing(value: object) -> bool:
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
    if given.text and any(
        is_within(given.text, message.text) for message in reader.fresh if id(message) not in answered
    ):
        entry.fate, entry.how = "edited", "rendered"
        return entry
    echoed = asked is not None and any(r.id == asked for message in reader.fresh for r in message.requests)
    if any(each.turn is reader and (each.declared or each.summarisers) for each in run.compactions[:64]):
        entry.fate, entry.how = "edited", "summarised"
        return entry
    if any(message.role == "tool" or message.content.text is None or message.opaque for message in loose):
        return entry
    if loose and not (echoed and any(message.role == "tool" for message in reader.step.messages or ())):
        # Some harnesses give results as a user's message, and a summary may have taken this one in.
        entry.fate, entry.how = ("edited", "summarised") if reader.removed else ("unseen", "")
        return entry
    started_again = not reader.fresh and (step is None or step.failed or call in call_errors(run))
    if started_again or not same_conversation(call.turn, reader) or (step is None and run.partial):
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


def shown_later(call: Call, run: Run) -> bool:
    """The model asked again, and this time saw what came back."""
    for later in following(call):
        if later.name == call.name and values(call) <= values(later) and later.delivered and succeeded(later, run):
            given = later.execution.output if later.execution else later.result
            if not is_empty(later.result.text) and compare(given, later.result)[0] in ("intact", "edited"):
                return not is_stand_in(later.result.text or "")
    return False


def _from_upstream(call: Call, step: ToolStep, run: Run) -> Entry:
    """A tool is there to pick and reshape. It is not there to empty an answer, or to cut one in mid-record."""
    entry = Entry("upstream", "intact", "", step, call.name, step.raw, step.output)
    entry.fate, entry.how = compare(step.raw, step.output)
    raw, shown = step.raw.text or "", step.output.text or ""
    broken = entry.how == "cut" and shown[:1] in "{[" and not isinstance(decoded(raw), str)
    blank = shown == "" and not is_write(call) and not is_hollow(raw, values(call))
    if entry.is_breach and not (broken or blank or entry.how == "stand-in"):
        entry.fate, entry.how = "edited", "reduced"
    elif entry.is_breach:
        entry.summary, entry.put_right = _says(entry, call.name), shown_later(call, run)
        entry.reader = call.reader.step if call.reader else None
    return entry


def hidden_failure(call: Call, step: ToolStep, run: Run) -> Entry | None:
    """The tool's real work failed upstream, and the tool did not. The fate is `unseen` until its result is weighed."""
    error = call_errors(run)[call]
    remote, raw = error.remote, step.raw_error
    code = (remote.code if remote else None) or (raw.code if raw else None)
    told = call.result.text or ""
    if remote and _is_beside_the_point(call, remote, told):
        return None
    # "Nothing there" is a fair reading of a 404 on a lookup or on a deletion, and "done" of a change already made.
    lookup = remote.method in (*READ_METHODS, "DELETE") if remote else not is_write(call)
    if code in _ABSENT and (lookup or (not is_write(call) and _holds_nothing(decoded(told)))):
        return None
    upstream = exchange(remote) if remote else step.raw.text or error.text
    returned = "nothing" if not told else told if len(told) <= 40 else "a success"
    return Entry(
        "upstream",
        "unseen",
        "success",
        step,
        call.name,
        Content(step.raw.text or upstream),
        Content(told),
        summary=f"{call.name} got {f'HTTP {code}' if code else 'an error'} but returned {returned} to the model",
        evidence=[(remote or step, upstream), (step, told or "(empty result)")],
        put_right=made_good(call, run),
        in_doubt=code in _ALREADY_SO,
        explains=[step],
    )


def _swallowed(call: Call, step: ToolStep, run: Run) -> Iterator[Entry]:
    entry, result = hidden_failure(call, step, run), call.result
    if entry is None:
        return
    if result.whole is None:
        hides = result.text is None and result.size is not None and result.size <= 4
    else:
        hides = reads_as_success(result.whole, call) or _is_a_receipt(result.whole, call)
    remote = call_errors(run)[call].remote
    if hides and remote and remote.method in READ_METHODS and not _is_about(call, remote):
        # A lookup on the way to a change may be for a setting, and then the change's own flag is no lie.
        hides = list(leaves(result.text)) != [True] or any(
            mark in (result.text or "") for mark in ("null", "None", "[]")
        )
    if hides and entry.in_doubt:
        entry.fate, entry.how = REWRITTEN
    elif hides:
        entry.fate = "replaced"
    else:
        entry.how, entry.in_doubt = "", False
    yield entry


def _is_a_receipt(text: str, call: Call) -> bool:
    """A change failed, and the tool's answer opens with a true flag and has no false one."""
    value = decoded(text)
    fields = list(leaves(value)) if isinstance(value, dict) and len(text) < 400 else []
    changing = is_write(call) or (len(fields) <= 2 and any(remote.method in WRITE_METHODS for remote in call.remotes))
    first = next(iter(value)) if fields else ""
    unhappy = any(field is False for field in fields) or re.search("retry|queue|pend|cache|stale|fallback", first, re.I)
    return bool(changing and fields and fields[0] is True and not unhappy)


def _is_beside_the_point(call: Call, remote: RemoteStep, told: str) -> bool:
    """The tool's real work went through, and what failed was something on the side."""
    done = [
        r for r in call.remotes if r.protocol in ("http", "db") and not r.failed and not _SIGNING_IN.search(path_of(r))
    ]
    if remote.protocol == "db":
        # A statement may be meant to fail, as on a unique key, and a cache may be down with no harm done.
        return bool(done) or remote.method not in ("SELECT", "UPDATE") or not remote_failed_to_answer(remote)
    if remote.method not in READ_METHODS:
        return _any_write(done)
    posted = _any_write(done) and is_hollow(told) and not _holds_nothing(decoded(told))
    return posted or any(map(changes, done)) or (bool(is_write(call)) and not _is_about(call, remote))


def remote_failed_to_answer(remote: RemoteStep) -> bool:
    return remote.status is Status.TIMEOUT or is_outage(remote.code) or "Operational" in described(remote.error)


def _any_write(remotes: Sequence[RemoteStep]) -> bool:
    return any(remote.method in WRITE_METHODS for remote in remotes)


def _is_about(call: Call, remote: RemoteStep) -> bool:
    """The request's path holds one of the call's values."""
    return not {word for word in tokens_of(path_of(remote)) if not word.isalpha()}.isdisjoint(
        tokens_of(call.arguments.text or "")
    )
