"""A call on its way out: did what the model asked for run, with the arguments that it gave?"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl

from faultside_classifier._core.detector import Quote
from faultside_classifier._core.facts.call_errors import Kind, call_errors, written
from faultside_classifier._core.facts.effects import changes, is_write
from faultside_classifier._core.facts.endings import died, reported_failure
from faultside_classifier._core.facts.forms import decoded, has_mask, is_prose, is_stand_in, tokens_of
from faultside_classifier._core.facts.ledger.comparing import INTACT, REWRITTEN, UNSEEN, Change, is_within
from faultside_classifier._core.facts.ledger.entries import Entry
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.prompts import is_given
from faultside_classifier._core.facts.recovery import following, later_success, retried
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.facts.schemas import argument_fault, schema_of
from faultside_classifier._core.facts.values import is_another_number, is_identifier, same_form
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Content, ToolStep
from faultside_collector._values import identity, parse_json

_MAX_SIBLINGS = 16
_MAX_DEPTH = 8
_TWO_OBJECTS = re.compile(r'\}\s?\{\s?"')
# As Python, pydantic and JSON Schema validators say it.
_MISSING = re.compile(
    r"missing \d+ required [\w -]{1,30}: '(\w+)'|^(\w+)\n +Field required|'(\w+)' is a required property", re.MULTILINE
)
_SEVERITY = ("intact", "edited", "replaced", "lost")


def account(run: Run) -> Iterator[Entry]:
    for call in run.calls:
        if call.request and call.executions:
            yield _wrong_tool(call, run) or _arguments(call, call.executions[0], run)
        if call.request and call.remotes:
            yield from _requested_otherwise(call, run)
        if call in call_errors(run) and call.request:
            yield from _merged(call, run)
            yield from _said_to_be_missing(call, run)


def _wrong_tool(call: Call, run: Run) -> Entry | None:
    """A function may go by another name than its tool, but not by that of another tool."""
    step = call.executions[0]
    if step.name == call.name or call.through or call.turn is None:
        return None
    offered = call.turn.step.tools or {}
    if not (call.name in offered and step.name in offered) and step.name not in _names_called(run):
        return None
    summary = f"The model called {call.name}, and {step.name} ran"
    evidence: list[Quote] = [(call.turn.step, written(call)), (step, f"{step.name}({step.input.text or ''})")]
    return Entry("arguments", "misrouted", "tool", step, call.name, summary=summary, evidence=evidence)


@once_per_run
def _names_called(run: Run) -> set[str]:
    return {call.name for call in run.calls if call.request}


def _requested_otherwise(call: Call, run: Run) -> Iterator[Entry]:
    """A request has a parameter of the model's, with no value in it. Or a change went out with another number."""
    remote = call.remotes[-1]
    asked = decoded(call.arguments.whole or "") if "?" in remote.url else None
    if not isinstance(asked, dict):
        return
    for name, sent in parse_qsl(remote.url.partition("?")[2]):
        unfilled = (is_stand_in(sent) or is_empty(sent)) and tokens_of(asked.get(name)) and sent != asked.get(name)
        number = float(sent) if re.fullmatch(r"\d{1,12}(?:\.\d{1,6})?", sent) else None
        if unfilled or (changes(remote) and is_another_number(asked.get(name), number)):
            entry = Entry(
                "arguments", "replaced", "requested", call.step, call.name, call.arguments, Content(remote.url)
            )
            entry.summary = (
                f"The model called {call.name} with {name}={asked[name]!r}, and its request had {name}={sent}"
            )
            entry.evidence = [(call.step, written(call)), (remote, remote.url)]
            entry.put_right = not changes(remote) and retried(call, run, closely=True)
            yield entry
            return


def _said_to_be_missing(call: Call, run: Run) -> Iterator[Entry]:
    """The executor says that an argument is missing, and the model had given it."""
    asked, said = decoded(call.arguments.whole or ""), call_errors(run)[call].text
    if not isinstance(asked, dict) or call.through or call.remotes or argument_fault(call) or call.turn is None:
        return
    fields = (schema_of(call) or {}).get("properties")
    names = (name for match in _MISSING.finditer(said, 0, 2000) for name in match.groups() if name)
    if lost := next(
        (name for name in names if name in asked and name in (fields or ()) and asked[name] is not None), None
    ):
        entry = Entry("arguments", "lost", "dropped", call.step, call.name, explains=[call.turn.step])
        entry.summary = f"The model called {call.name} with {lost}={asked[lost]!r}, and was told that it was missing"
        entry.evidence, entry.put_right = [(call.turn.step, written(call)), (call.step, said)], retried(call, run)
        yield entry


def _arguments(call: Call, step: ToolStep, run: Run) -> Entry:
    asked, ran = call.arguments, step.input
    entry = Entry("arguments", "intact", "", step, call.name, asked, ran)
    if asked.text == ran.text and (asked.text is not None or asked.fingerprint == ran.fingerprint is not None):
        return entry
    if asked.whole is not None and ran.whole is not None and parse_json(asked.whole) == parse_json(ran.whole):
        return entry
    siblings = [other for other in call.turn.calls[:_MAX_SIBLINGS] if other is not call] if call.turn else []
    # Without an id, the execution was matched to its request by a guess.
    guessed = not step.call_id and any(other.name == call.name for other in siblings)
    own = identity(asked)
    if (
        step.call_id
        and identity(ran) not in (None, own)
        and any(identity(o.arguments) == identity(ran) for o in siblings)
    ):
        entry.fate, entry.summary = "misrouted", f"{call.name} ran with the arguments of another call"
    elif asked.whole is None or ran.whole is None or guessed:
        entry.fate = "unseen"
        return entry
    else:
        (entry.fate, entry.how), name, before, after = argument_change(decoded(asked.whole), decoded(ran.whole), call)
        if entry.fate in ("intact", "unseen"):
            return entry
        given = "without it" if after is _ABSENT else f"with {name}={after!r}"
        entry.summary = f"The model called {call.name} with {name}={before!r}, and it ran {given}"
        if entry.how == "another" and _is_a_surrogate(str(before), str(after), call, run):
            entry.fate, entry.how = "edited", "masked"
        # A number that is clamped may well come out as one that was asked for before.
        if entry.how == "rewritten" and isinstance(before, str | list) and _ran_before_with(call, ran):
            entry.fate, entry.how = "misrouted", "earlier"
        _weigh(entry, call, after, run)
    # A call that runs in a later invocation of the agent was held for a person, who may edit it.
    if run.agent_of[step.id] is not call.agent and entry.fate != "edited":
        (entry.fate, entry.how), entry.needed = REWRITTEN, False
    if call.turn:
        entry.evidence, entry.explains = [(call.turn.step, asked.text or ""), (step, ran.text or "")], [call.turn.step]
    entry.put_right = entry.is_breach and _ran_as_asked_later(call, run)
    return entry


def _is_a_surrogate(old: str, new: str, call: Call, run: Run) -> bool:
    """The model is only ever shown the one value, and only tools and the owner ever give the other."""
    shown = (message.text for turn in (call.turn, call.reader) if turn for message in turn.step.messages or ())
    return not any(new in text for text in shown) and not is_given(old, run)


def _ran_before_with(call: Call, ran: Content) -> bool:
    earlier = call.agent.calls[max(0, call.position - _MAX_SIBLINGS) : call.position]
    return any(other.name == call.name and identity(other.arguments) == identity(ran) for other in earlier)


def _ran_as_asked_later(call: Call, run: Run) -> bool:
    if call in call_errors(run):
        return retried(call, run)
    later = call.agent.calls[call.position + 1 : call.position + _MAX_SIBLINGS]
    own = identity(call.arguments)
    return is_write(call) is not True and any(
        c.name == call.name and c.execution and identity(c.execution.input) == own for c in later
    )


def _weigh(entry: Entry, call: Call, after: Any, run: Run) -> None:
    """An edit matters if the call is refused for it."""
    if entry.fate != "edited":
        return
    error = call_errors(run).get(call)
    tidied = entry.how == "normalised"
    if error is None:
        entry.needed = not tidied and entry.how != "reduced" and reported_failure(run) and is_write(call) is True
        entry.in_doubt = not tidied and is_empty(call.result.text)
    elif error.kind in (Kind.ARGUMENTS, Kind.CRASH) or (error.kind is Kind.REFUSED and not tidied):
        for_the_value = not tidied or (len(str(after)) > 2 and str(after) in error.text) or died(run)
        entry.needed = for_the_value and not later_success(call, run, same_arguments=False)


_ABSENT: Any = object()
_Difference = tuple[Change, str, Any, Any]


def argument_change(asked: Any, ran: Any, call: Call) -> _Difference:
    """The worst that happened to any one argument: its name, and its value before and after."""
    if not isinstance(asked, dict) or not isinstance(ran, dict):
        # Some instrumentors record a lone argument bare, or all of them by position.
        return (INTACT if set(tokens_of(asked)) <= set(tokens_of(ran)) else UNSEEN), "", None, None
    while len(ran) == 1 and not ran.keys() & asked.keys() and isinstance(inner := next(iter(ran.values())), dict):
        ran = inner
    found = list(_differences(asked, ran, call, set(tokens_of(ran))))
    changed = [each for each in found if each[0][0] != "lost" and str(each[2]) != str(each[3])]
    if len(changed) > 1 and sorted(str(c[2]) for c in changed) == sorted(str(c[3]) for c in changed):
        return ("misrouted", "swapped"), *changed[0][1:]
    return max(found, key=lambda each: _SEVERITY.index(each[0][0]), default=(INTACT, "", None, None))


def _differences(
    asked: Mapping[str, Any], ran: Mapping[str, Any], call: Call, present: set[str], depth: int = 0
) -> Iterator[_Difference]:
    for name, before in asked.items():
        after = ran.get(name, _ABSENT)
        if before == after or before in (None, "", [], {}):
            continue
        if isinstance(before, dict) and isinstance(after, dict) and depth < _MAX_DEPTH:
            yield from _differences(before, after, call, present, depth + 1)
        elif after is not _ABSENT:
            yield _value_change(before, after, call), name, before, after
        elif not (ran.keys() - asked.keys() and set(tokens_of(before)) <= present):  # else it was only renamed
            meant = depth > 0 or _is_for_the_tool(name, before, call)
            yield ("lost", "dropped") if meant else ("edited", "reduced"), name, before, after


def _is_for_the_tool(name: str, value: Any, call: Call) -> bool:
    """As against one that the tool does not take, or a remark that the harness asks for with every call."""
    fields = (schema_of(call) or {}).get("properties")
    if isinstance(fields, dict) and fields and name not in fields:
        return False
    if isinstance(fields, dict) and isinstance(fields.get(name), dict) and fields[name].get("default") == value:
        return False
    offered = list((call.turn.step.tools or {}).values()) if call.turn else []
    everywhere = len(offered) > 2 and all(isinstance(s, dict) and name in (s.get("properties") or ()) for s in offered)
    return not (everywhere and (isinstance(value, bool) or is_prose(str(value))))


def _value_change(before: Any, after: Any, call: Call) -> Change:
    old, new = str(before), str(after)
    if "REDACTED" in old + new or (new[:1] == "<" and not is_stand_in(new)):
        return INTACT  # the telemetry's doing
    if after in (None, "", [], {}):
        return INTACT if not tokens_of(before) and not old.isspace() else ("lost", "emptied")
    if isinstance(after, str) and after == "[object Object]":
        return "replaced", "stand-in"
    wanted, found = tokens_of(before), tokens_of(decoded(after) if isinstance(after, str) else after)
    if isinstance(before, list) and isinstance(after, list) and len(after) < len(set(map(str, before))):
        return "lost", "records"
    if isinstance(before, str) and isinstance(after, str) and old.startswith(new) and wanted != found:
        mid_word = old[len(new) - 1 : len(new) + 1].isalnum() and old[len(new)] != "T"
        return ("lost", "cut") if mid_word or is_prose(old) else ("edited", "normalised")
    if wanted == found and isinstance(before, str) != isinstance(after, str):
        return INTACT
    if (
        wanted != found
        and isinstance(before, str)
        and re.sub(r"\d", "0", old) == re.sub(r"\d", "0", new)
        and not is_identifier(old)
    ):
        return REWRITTEN  # other figures in the same form, as when day and month change places
    if set(wanted) <= set(found) or "".join(wanted).lstrip("0") in "".join(found) or is_stand_in(new):
        return REWRITTEN if type(before) in (int, float) and type(after) in (int, float) else ("edited", "normalised")
    if has_mask(new) != has_mask(old):
        return "edited", "masked"
    if isinstance(before, str) and is_identifier(old) and same_form(old, new) and _was_shown(old, call):
        return "replaced", "another"
    return REWRITTEN


def _was_shown(value: str, call: Call) -> bool:
    """A harness may overrule an id that the model made up, but has no reason to swap one that it was given."""
    messages = call.turn.step.messages if call.turn else None
    return "@" not in value and any(value in message.text for message in messages or () if message.role != "assistant")


def _merged(call: Call, run: Run) -> Iterator[Entry]:
    """Streamed calls that the harness joined: two names end to end, or two objects as one call's arguments."""
    offered = (
        (call.turn.step.tools if call.turn else None) or (call.agent.step.tools if call.agent.step else None) or {}
    )
    text = call.arguments.whole or ""
    names = call.name not in offered and _is_joined(call.name, list(offered))
    joints = (
        [m.start() + 1 for m in _TWO_OBJECTS.finditer(text, 0, 20_000)][:8] if isinstance(decoded(text), str) else []
    )
    if names or (not run.transcript and any(isinstance(decoded(text[:joint]), dict) for joint in joints)):
        step = call.turn.step if call.turn else call.step
        entry = Entry("call", "misrouted", "merged", step, call.agent.name, evidence=[(step, written(call))])
        entry.summary, entry.explains = f"Several calls by {call.agent.name} were run together as one", [call.step]
        parts = [name for name in offered if name in call.name] or [call.name]
        later = [each for each in following(call) if each.name in parts and each not in call_errors(run)]
        repeated = " ".join(each.arguments.text or "" for each in later)
        entry.put_right = {each.name for each in later} == set(parts) and is_within(text, repeated, enough=0.8)
        yield entry


def _is_joined(name: str, offered: Sequence[str]) -> bool:
    reached = {0}
    for end in range(1, min(len(name), 400) + 1):
        if any(name[start:end] in offered for start in reached):
            reached.add(end)
    return bool(name) and len(name) in reached
