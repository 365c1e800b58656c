"""Progress is new values. A call that brings none leaves its agent where it was, however it is worded."""

import re
from collections.abc import Sequence

from faultside_classifier._core.facts.call_errors import call_errors
from faultside_classifier._core.facts.effects import is_write
from faultside_classifier._core.facts.forms import steady
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.values import is_identifier
from faultside_collector._runs import Agent, Call, Run
from faultside_collector._values import identity, leaves, plain, words

_MAX_READ = 4000
_MAX_CALLS = 200


def standstill(agent: Agent, run: Run) -> Sequence[Call]:
    """The agent's last calls, from the first of an unbroken row that brought nothing new."""
    known = _standstills(run)
    if agent not in known:
        known[agent] = _standstill(agent, run)
    return known[agent]


@once_per_run
def _standstills(run: Run) -> dict[Agent, Sequence[Call]]:
    return {}


def _standstill(agent: Agent, run: Run) -> Sequence[Call]:
    calls = [call for call in agent.calls[-_MAX_CALLS:] if call.executions or call.delivered]
    if not calls or _is_plainly_new(calls):
        return ()
    seen: set[object] = set()
    # The ids that the owner listed are as good a list to work through as one that a tool gave.
    requests = (
        message.text[:_MAX_READ] for turn in agent.turns[:1] for message in turn.fresh if message.role == "user"
    )
    given = {word for text in requests for word in re.findall(r"[\w#@.-]*\w", text) if is_identifier(word)}
    start = 0
    for place, call in enumerate(calls):
        if _brings_news(call, seen, given, run) or prompted(call):
            start = place + 1
    return calls[start:]


def _is_plainly_new(calls: Sequence[Call]) -> bool:
    """The usual case, cheaply: the last result has a word that this tool has never given."""
    *earlier, last = calls
    texts = [call.result.text or "" for call in earlier if call.name == last.name]
    if not texts or len(last.result.text or "") > _MAX_READ:
        return not texts or last.result.text not in texts
    known = " ".join([last.arguments.text or "", *texts]).casefold()
    return not is_write(last) and any(word not in known for word in words(steady(last.result.text or "")))


def _brings_news(call: Call, seen: set[object], given: set[str], run: Run) -> bool:
    """Adds what it brought to `seen`. `given` holds the values from earlier results that no call has used."""
    step = call.execution
    result = step.output if step and identity(step.output) is not None else call.result
    if identity(result) is None or (step and step.polling) or call.delegate or result.cut:
        return True  # the record cannot tell
    asked = {str(leaf) for leaf in leaves((call.arguments.text or "")[:_MAX_READ])}
    if result.text is None or len(result.text) > _MAX_READ:
        found: set[object] = {identity(result)}
    else:
        # What the result only repeats of the call is the model's own, and a new receipt for the same change is no news.
        found = {(call.name, word) for word in words(plain(steady(result.text))) - words(" ".join(asked))} or {
            call.name
        }
    change = (call.name, identity(call.arguments)) if is_write(call) and call not in call_errors(run) else None
    # Working through a list is progress, even if each item gets the same reply.
    news = (change not in seen if change else not found <= seen) or not asked.isdisjoint(given)
    seen |= found | {change} | asked
    given -= asked
    if result.text and len(result.text) <= _MAX_READ * 8:
        given |= {str(leaf) for leaf in leaves(result.text)} - seen
    return news


def prompted(call: Call) -> bool:
    """The owner spoke just before the call, so doing the same again is an answer to them."""
    turn = call.turn
    if turn is None or turn.previous is None or turn.previous.calls or call.hosted:
        return False
    return turn.calls[0] is call and any(message.role == "user" for message in turn.fresh)
