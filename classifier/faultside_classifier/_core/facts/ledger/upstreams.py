"""What a service gave a tool, against what the tool made of it."""

import re
from collections.abc import Iterator, Sequence

from faultside_classifier._core.facts.call_errors import (
    Kind,
    call_errors,
    described,
    exchange,
    is_outage,
    path_of,
)
from faultside_classifier._core.facts.effects import READ_METHODS, WRITE_METHODS, changes, is_write
from faultside_classifier._core.facts.forms import (
    decoded,
    is_hollow,
    tokens_of,
)
from faultside_classifier._core.facts.ledger.comparing import REWRITTEN, compare, figures
from faultside_classifier._core.facts.ledger.entries import Entry
from faultside_classifier._core.facts.ledger.results import holds_nothing, reads_as_success, shown_later, what_became
from faultside_classifier._core.facts.recovery import made_good, values
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Content, MemoryStep, RemoteStep, RetrievalStep, Status, ToolStep
from faultside_collector._values import leaves

_ABSENT = (404, 410)
_ALREADY_SO = (409, 412)
_SIGNING_IN = re.compile(r"/(?:oauth2?|auth|login|token)/?$")


def account(run: Run) -> Iterator[Entry]:
    errors = call_errors(run)
    for call in run.calls:
        step = call.execution
        if step and call in errors and errors[call].kind is Kind.HIDDEN:
            yield from _swallowed(call, step, run)
        elif step and step.raw.text and step.status is Status.OK and step.raw.text != step.output.text:
            yield _from_upstream(call, step, run)
        elif step and step.id in run.children and call not in errors:
            yield from _hid_a_store(call, step, run)


def _hid_a_store(call: Call, step: ToolStep, run: Run) -> Iterator[Entry]:
    """The tool's last act was a write or a search that failed, and it reports that all is well."""
    last, told = run.children[step.id][-1], call.result.whole
    if not (isinstance(last, MemoryStep | RetrievalStep) and last.failed) or told is None:
        return
    # Beside a request that went through, a store may be only a cache.
    if not call.remotes and (reads_as_success(told, call) or (len(told) < 100 and list(leaves(told)) == [True])):
        entry = Entry("result", "replaced", "success", step, call.name, Content(described(last.error)), call.result)
        entry.summary = f"{last.name} failed inside {call.name}, but the model was shown {told[:80] or 'nothing'}"
        entry.evidence = [(last, described(last.error)), (step, told or "(empty result)")]
        entry.put_right, entry.explains = made_good(call, run), [last]
        yield entry


def _from_upstream(call: Call, step: ToolStep, run: Run) -> Entry:
    """A tool is there to pick and reshape. It is not there to empty an answer, or to cut one in mid-record."""
    entry = Entry("upstream", "intact", "", step, call.name, step.raw, step.output)
    entry.fate, entry.how = compare(step.raw, step.output)
    raw, shown = step.raw.text or "", step.output.text or ""
    broken = entry.how == "cut" and shown[:1] in "{[" and not isinstance(decoded(raw), str)
    blank = shown == "" and not is_write(call) and not is_hollow(raw, values(call))
    if entry.is_breach and not (broken or blank or entry.how in ("stand-in", "garbled")):
        entry.fate, entry.how = "edited", "reduced"
    elif entry.is_breach:
        entry.summary, entry.put_right = what_became(entry, call.name), shown_later(call, run)
        entry.reader = call.reader.step if call.reader else None
    return entry


def _hidden_failure(call: Call, step: ToolStep, run: Run) -> Entry | None:
    """The tool's real work failed upstream, and the tool did not. The fate is `unseen` until its result is weighed."""
    error = call_errors(run)[call]
    remote, raw = error.remote, step.raw_error
    code = (remote.code if remote else None) or (raw.code if raw else None)
    told = call.result.text or ""
    if remote and _is_beside_the_point(call, remote, told):
        return None
    # "Nothing there" is a fair reading of a 404 on a lookup or on a deletion, and "done" of a change already made.
    lookup = remote.method in (*READ_METHODS, "DELETE") if remote else not is_write(call)
    if code in _ABSENT and (lookup or (not is_write(call) and holds_nothing(decoded(told)))):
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
    entry, result = _hidden_failure(call, step, run), call.result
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
        return bool(done) or remote.method not in ("SELECT", "UPDATE") or not _failed_to_answer(remote)
    if remote.method not in READ_METHODS:
        return _any_write(done)
    posted = _any_write(done) and is_hollow(told) and not holds_nothing(decoded(told))
    return posted or any(map(changes, done)) or (bool(is_write(call)) and not _is_about(call, remote))


def _failed_to_answer(remote: RemoteStep) -> bool:
    return remote.status is Status.TIMEOUT or is_outage(remote.code) or "Operational" in described(remote.error)


def _any_write(remotes: Sequence[RemoteStep]) -> bool:
    return any(remote.method in WRITE_METHODS for remote in remotes)


def _is_about(call: Call, remote: RemoteStep) -> bool:
    """The request's path holds one of the call's values."""
    return not figures(tokens_of(path_of(remote))).isdisjoint(tokens_of(call.arguments.text or ""))
