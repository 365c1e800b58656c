"""Whose result a model was shown, where it was not the one that its call gave."""

from urllib.parse import unquote

from faultside_classifier._core.facts.call_errors import (
    written,
)
from faultside_classifier._core.facts.effects import is_write
from faultside_classifier._core.facts.forms import (
    decoded,
    has_mask,
    is_hollow,
    names_a_place,
    steady,
    tokens_of,
)
from faultside_classifier._core.facts.ledger.comparing import figures, share
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.recovery import succeeded, values
from faultside_classifier._core.facts.values import is_another_number, is_identifier, same_form, shape_of
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Content, ToolRequest
from faultside_collector._values import identity, leaves

LARGE = 1000
"""From this size on, a short note in a result's place is a summary or a handle."""
MAX_BETWEEN = 16
_MAX_RECALLED = 64
_NO_NOTE = 60
"""No notice in a result's place has this many words."""


def answers_another(call: Call, run: Run) -> str | None:
    """The result is the very one that an earlier call had, and it or its request names only what that one asked for."""
    shown, asked = call.result.whole or "", call.arguments.text or ""
    if call.remotes:
        other = _by_result(run).get(identity(call.result))
        urls = [[unquote(remote.url) for remote in each.remotes] for each in (call, other or call)]
        if other is None or other.name != call.name or urls[0] != urls[1] or is_hollow(shown):
            return None
        own, theirs = (set(tokens_of(" ".join(values(a) - values(b)))) for a, b in ((call, other), (other, call)))
        named = set(tokens_of(urls[0][-1]))
        return written(other) if own and theirs and theirs <= named and own.isdisjoint(named) else None
    for request in _requests_answered_so(call):
        own, theirs = (set(map(str, leaves(text))) for text in (asked, request.arguments.text))
        swaps = ((a, b) for a in own - theirs for b in theirs - own if len(a) > 3 and not a.isdigit())
        if request.name == call.name and any(same_form(a, b) and b in shown and a not in shown for a, b in swaps):
            return None if _left_its_record_alone(call, own - theirs) else f"{request.name}({request.arguments.text})"
    return None


def _left_its_record_alone(call: Call, changed: set[str]) -> bool:
    """A change with nothing left to do returns the right record, with no word of the other ids that it was given."""
    asked, record = decoded(call.arguments.text or ""), decoded(call.result.text or "")
    if not (call.execution and isinstance(asked, dict) and isinstance(record, dict)) or is_write(call) is False:
        return False
    echoed = [name for name, value in asked.items() if name in record and isinstance(value, str)]
    return bool(echoed) and all(asked[name] == record[name] for name in echoed) and all(map(is_identifier, changed))


def _requests_answered_so(call: Call) -> list[ToolRequest]:
    """Those in the history that had the very result that this call was shown."""
    messages = ((call.turn.step.messages if call.turn else None) or ())[-_MAX_RECALLED:]
    shown = call.result.text
    same = {m.call_id for m in messages if m.role == "tool" and m.call_id and m.text == shown}
    return [request for message in messages for request in message.requests if request.id in same] if same else []


def is_from_the_history(call: Call, given: Content) -> bool:
    """A note in a result's place is the same each time too, but has no values of its own."""
    shown = call.result.whole or ""
    strange = figures(tokens_of(steady(shown))) - set(tokens_of(given.text or "")) if given.whole else set()
    foreign = len(strange) >= 3 or (strange and _has_another_number(given.text or "", shown))
    return bool(foreign and not has_mask(shown) and _requests_answered_so(call))


def _has_another_number(given: str, shown: str) -> bool:
    first, second = decoded(given), decoded(shown)
    shared = first.keys() & second.keys() if isinstance(first, dict) and isinstance(second, dict) else ()
    return any(is_another_number(first[name], second[name]) for name in shared)


def holds_a_siblings(call: Call, given: Content) -> Call | None:
    """A message for one call that holds another's result too."""
    if not (call.turn and call.delivered and call.delivered.call_id) or given.whole is None:
        return None
    for other in (*call.turn.calls[:MAX_BETWEEN], *call.agent.calls[call.position - 1 : call.position]):
        theirs = (other.execution.output.whole if other.execution else None) or ""
        if (
            len(theirs) >= 16
            and theirs in call.delivered.text
            and theirs not in given.whole
            and given.whole not in theirs
        ):
            return None if is_hollow(theirs) else other
    return None


def is_another_record(given: str, shown: str) -> bool:
    """Of the same make, with other values: no way of showing a result leads to that."""
    first, second = decoded(given), decoded(shown)
    while isinstance(first, list) and isinstance(second, list) and first and second:
        first, second = first[0], second[0]
    if not (isinstance(first, dict) and isinstance(second, dict)) or len(first) < 2 or first.keys() != second.keys():
        return False
    own, other = (figures(tokens_of(side)) for side in (first, second))
    return bool(own and other) and share(list(own), other) < 0.5 and share(list(other), own) < 0.5


def is_other_data(call: Call, given: str, shown: str) -> bool:
    """A summary or a rendering draws on the result, and a note in its place holds no records."""
    if names_a_place(shown) and 2 * len(shown) < len(given):
        return False
    strange = figures(tokens_of(steady(shown))) - set(tokens_of(f"{given} {call.arguments.text}"))
    value = decoded(shown)
    listing = len(value) > 1 if isinstance(value, list) else shown.count("\n") > 1
    words = tokens_of(value)
    if len(words) >= _NO_NOTE and share(words, set(tokens_of(given))) < 0.3:
        return True
    return (listing or sum(len(word) > 1 for word in strange) >= 3) and 4 * len(shown) >= min(len(given), 2 * LARGE)


def _has_another(value: str, given: str, shown: str) -> bool:
    return any(other not in given for other in shape_of(value).findall(shown)[:8])


def is_about_another(call: Call, given: str, shown: str) -> bool:
    """Most values on each side are not on the other, or the one that was asked for has given way to another."""
    own, other = (figures(tokens_of(steady(side))) for side in (given, shown))
    halves = {word for word in other - own if word in given.casefold()}  # of values that a cut went through
    if not other - own - halves or has_mask(shown) > has_mask(given):
        return False
    asked = [value for value in values(call) if is_identifier(value) and value in given]
    lacks_own = any(v not in shown and figures(tokens_of(v)) - other and _has_another(v, given, shown) for v in asked)
    lasting = [{word for word in side if len(word) > 3} for side in (own, other)]
    apart = all(len(side) >= 4 and 4 * len(lasting[0] & lasting[1]) < len(side) for side in lasting)
    return lacks_own or apart


@once_per_run
def _by_result(run: Run) -> dict[str | None, Call]:
    return {identity(call.execution.output): call for call in reversed(run.calls) if call.execution}


def owner_of(shown: Content, call: Call, run: Run) -> Call | None:
    """Another call that gave exactly this. An empty result or a bare status could be anyone's."""
    key = identity(shown)
    if key is None or (is_hollow(shown.text) if shown.text is not None else (shown.size or 0) < 16):
        return None
    other = _by_result(run).get(key)
    step = call.execution
    if other is None or other is call or (step and identity(step.output) is None):
        return None
    if is_same_request(call, other):
        moved_on = step is not None and steady(step.output.text or "") != steady(shown.text or "")
        return other if moved_on and other.turn is not call.turn else None
    # Without an id on its span, an execution was matched to its request by a guess.
    guessed = step is not None and not step.call_id and other.turn is call.turn and other.name == call.name
    return None if guessed and identity(call.arguments) != identity(step.input if step else shown) else other


def is_same_request(call: Call, other: Call) -> bool:
    return call.name == other.name and identity(call.arguments) == identity(other.arguments)


def changed_since_cached(call: Call, run: Run) -> Call | None:
    """A call about the same thing, made between this one and the earlier one whose result it was given."""
    source = _by_result(run).get(identity(call.result))
    if source is None or source.agent is not call.agent or not is_same_request(call, source) or is_write(source):
        return None
    between = call.agent.calls[source.position + 1 : call.position][-MAX_BETWEEN:]
    changing = (c for c in between if c.name != call.name and is_write(c) is not False and succeeded(c, run))
    return next((each for each in changing if values(call) and values(call) <= values(each)), None)
