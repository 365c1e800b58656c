"""Loops, what only looks like one, and the limits that end them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from faultside_classifier._core.detector import Hit, Quote, detector
from faultside_classifier._core.facts.call_errors import Kind, call_errors, described, first_step, written
from faultside_classifier._core.facts.effects import is_write, may_write
from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.forms import decoded, steady
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.progress import prompted, standstill
from faultside_classifier._core.facts.recovery import succeeded
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.prose.effects import only_reads, writes
from faultside_classifier._core.prose.recovery import settle
from faultside_collector._runs import Agent, Call, Run
from faultside_collector._values import identity

_MAX_PERIOD = 6
_NO_LONGER_CHECKING = 4
_WAITING = re.compile(
    r"\b(?:pending|queued|waiting|running|processing|in.progress|not (?:yet )?ready|läuft|wartet|en cours|en curso)\b",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Loop:
    calls: Sequence[Call]
    period: int
    to_the_end: bool

    @property
    def rounds(self) -> int:
        return len(self.calls) // self.period


def _state(call: Call) -> object:
    """Equal for calls that asked the same and got the same. Unique where the record cannot tell."""
    step = call.execution
    result = step.output if step and (step.output.text or step.output.fingerprint) else call.result
    asked, got = identity(call.arguments), identity(result)
    if got is None and call.error:
        got = described(call.error)
    if asked is None or got is None or (step and step.polling):
        return call
    return call.name, asked, got if result.text is None else steady(result.text)


@once_per_run
def _loops(run: Run) -> dict[Agent, list[Loop]]:
    repeating = (agent for agent in run.agents if _repeats_a_request(agent.calls) and not agent.interleaved)
    return {agent: list(_find_loops(agent.calls)) for agent in repeating}


def _repeats_a_request(calls: Sequence[Call]) -> bool:
    return len({(call.name, call.arguments.fingerprint or call.arguments.text) for call in calls}) <= len(calls) - 1


def _is_new_round(call: Call, previous: Call | None) -> int:
    """Calls that were made together could not learn from one another."""
    if previous is None:
        return False
    return call.turn is not previous.turn if call.turn else call.step.start_ns >= previous.step.end_ns


def _find_loops(calls: Sequence[Call]) -> Iterator[Loop]:
    states = [_state(call) for call in calls]
    answered = next((call.position + 1 for call in reversed(calls) if call.executions or call.delivered), 0)
    rounds = list(accumulate(map(_is_new_round, calls, [None, *calls])))
    reached = dict.fromkeys(range(1, _MAX_PERIOD + 1), 0)
    start = 0
    while start < len(calls):
        for period in reached:
            end = max(start + period, reached[period])
            while end < len(calls) and states[end] == states[end - period] and not prompted(calls[end]):
                end += 1
            reached[period] = end
            if end - start >= 3 * period and rounds[end - 1] - rounds[start] >= 2:
                yield Loop(calls[start:end], period, end >= answered - 1)
                start = end - 1
                break
        start += 1


def _was_polling(loop: Loop) -> bool:
    """The same request got a new answer in the end, so the repeats were waiting for it."""
    last = loop.calls[-1]
    after = last.agent.calls[last.position + 1 : last.position + 1 + loop.period]
    asked = {(call.name, identity(call.arguments)) for call in loop.calls[: loop.period]}
    states = {_state(call) for call in loop.calls[: loop.period]}
    answered = (call for call in after if _state(call) is not call and bool(call.executions) == bool(last.executions))
    return any((call.name, identity(call.arguments)) in asked and _state(call) not in states for call in answered)


def _waits(loop: Loop) -> bool:
    """Each round says that the work is still going on, and the model pauses between them or is told to wait."""
    told = any(len(call.result.text or "") < 200 and _WAITING.search(call.result.text or "") for call in loop.calls[:3])
    gaps = [
        later.step.start_ns - earlier.step.start_ns for earlier, later in zip(loop.calls, loop.calls[1:], strict=False)
    ]
    return told and loop.period <= 2 and (loop.period == 2 or min(gaps) > 5e9)


def _was_asked_for_again(loop: Loop) -> bool:
    """Each round makes a change, and a message in the owner's name came before it."""
    openers = (call.turn for call in loop.calls[loop.period :: loop.period])
    return any(map(writes, loop.calls[: loop.period])) and all(
        turn and any(message.role == "user" for message in turn.fresh) for turn in openers
    )


def _began_earlier(loop: Loop, run: Run) -> bool:
    """In a window on a running agent, a loop that reaches back to the edge was reported from its real start."""
    first = loop.calls[0]
    shown = first.agent.turns[0].fresh if first.agent.turns else None
    return run.partial and first.position < loop.period and (shown is None or any(m.role == "tool" for m in shown))


def _loop_hit(loop: Loop, run: Run, summary: str, recovered: bool, in_doubt: bool = False) -> Hit:
    first = loop.calls[0]
    again = loop.calls[loop.period]
    return Hit(
        first_step(again),
        summary,
        [quote for call in loop.calls[: loop.period][:3] for quote in _exchange(call)],
        recovered=recovered,
        in_doubt=in_doubt,
        subject=first.name,
    )


def _exchange(call: Call) -> list[Quote]:
    return [(first_step(call), written(call)), (call.step, call.result.text or described(call.error))]


def _may_have_sufficed(found: Loop, agent: Agent) -> bool:
    """A sub-agent's parent can go on without it, and a model may look twice more and then answer by itself."""
    cut_off = agent.stopped is not None or bool(agent.turns and agent.turns[-1].calls)
    moved_on = found.calls[-1] is not agent.calls[-1] and _state(agent.calls[-1]) not in map(
        _state, found.calls[: found.period]
    )
    return agent.delegated or (not cut_off and (moved_on or found.rounds < _NO_LONGER_CHECKING))


@detector("context.state_tracking_failure", on=Agent, stability="stable", confidence=0.85, live=True)
def loop(agent: Agent, run: Run, *, rounds: int = 3) -> Iterator[Hit]:
    """The same calls get the same results round after round. Polling that ends, or is declared, is no loop."""
    for found in _loops(run).get(agent, ()):
        if found.rounds < rounds or _was_polling(found) or _waits(found) or _began_earlier(found, run):
            continue
        cycle = found.calls[: found.period]
        if all(call in call_errors(run) for call in cycle) or _was_asked_for_again(found):
            continue
        # While it runs, what says that it is waiting may yet turn out to be polling.
        if not ending(run).concluded and found.rounds < 2 * rounds:
            continue
        names = " and ".join(dict.fromkeys(call.name for call in cycle))
        summary = f"{agent.name} called {names} {found.rounds} times over, with the same arguments and results"
        yield _loop_hit(found, run, summary, recovered=not found.to_the_end, in_doubt=_may_have_sufficed(found, agent))


@detector("context.state_tracking_failure", on=Agent, stability="stable", confidence=0.75, needs=["content"])
def no_progress(agent: Agent, run: Run, *, rounds: int = 4) -> Hit | None:
    """The agent's last calls bring no new value, round after round, however it rewords them.

    A closing answer does not clear it. Working through a list of items is progress.
    """
    if (
        len(agent.calls) < rounds
        or agent.interleaved
        or run.partial
        or any(each.to_the_end for each in _loops(run).get(agent, ()))
    ):
        return None
    calls = standstill(agent, run)
    made = len({call.turn or call for call in calls})
    if (
        made < rounds - (agent.stopped is not None)
        or not all(_is_a_query(call) or only_reads(call) for call in calls)
        or _waits(Loop(calls, 1, True))
    ):
        return None
    if any((error := call_errors(run).get(call)) and error.kind is not Kind.REFUSED for call in calls):
        return None
    names = " and ".join(dict.fromkeys(call.name for call in calls))
    summary = f"{agent.name} called {names} {len(calls)} times in a row, and learned nothing new"
    quotes = [quote for call in calls[:3] for quote in _exchange(call)]
    return Hit(
        first_step(calls[0]),
        summary,
        quotes,
        in_doubt=agent.delegated,
        subject=calls[0].name,
        basis=None if all(map(_is_a_query, calls)) else "wording",
    )


def _is_a_query(call: Call) -> bool:
    """As against one of several different jobs that each get the same acknowledgement."""
    known, value = is_write(call), decoded(call.result.text or "")
    listing = isinstance(value, list) or (isinstance(value, dict) and any(isinstance(v, list) for v in value.values()))
    return known is False or (known is None and listing)


@detector("context.state_tracking_failure", on=Agent, confidence=0.6, basis="wording")
def change_repeated_on_request(agent: Agent, run: Run, *, rounds: int = 3) -> Iterator[Hit]:
    """The model makes the same change round after round, and is sent a user message before each.

    The side is unknown: the model may have lost track, or a harness that repeats the request may have told it to.
    """
    for found in _loops(run).get(agent, ()):
        change = next(filter(writes, found.calls[: found.period]), None)
        if change and found.rounds >= rounds and _was_asked_for_again(found) and succeeded(change, run):
            summary = f"{agent.name} called {change.name} {found.rounds} times over, each after another user message"
            hit = _loop_hit(found, run, summary, recovered=False)
            hit.side = "unknown"
            yield hit


@detector("tool.tool_recovery_failure", on=Agent, stability="stable", confidence=0.8, live=True)
def repeated_failing_call(agent: Agent, run: Run, *, rounds: int = 3) -> Iterator[Hit]:
    """The model sends a call again and again unchanged, though each time it is shown the same refusal."""
    for found in _loops(run).get(agent, ()):
        cycle = found.calls[: found.period]
        kinds = {trouble.kind if (trouble := call_errors(run).get(call)) else None for call in cycle}
        if found.rounds < rounds or kinds != {Kind.REFUSED} or _was_polling(found) or _began_earlier(found, run):
            continue
        last = found.calls[-1]
        summary = f"{agent.name} sent the same failing call to {last.name} {found.rounds} times"
        hit = settle(_loop_hit(found, run, summary, recovered=False), last, run)
        hit.error = call_errors(run)[cycle[0]].text
        yield hit


def _made_progress(agent: Agent, run: Run) -> bool:
    recent = [call for call in agent.calls[-4:] if call.executions or call.delivered or call.delegate]
    if not recent or any(not succeeded(call, run) for call in recent[-2:]):
        return False
    if all(is_empty(call.result.text) and not may_write(call) for call in recent):
        return False
    looping = [found for found in _loops(run).get(agent, ()) if found.to_the_end]
    if looping or all(call.execution and call.execution.polling for call in recent[-2:]):
        return all(map(_waits, looping))
    if all(_state(call) is call for call in recent):
        # Without content, only new tools or new URLs show that it was getting anywhere.
        places = [(call.name, *(remote.url for remote in call.remotes)) for call in agent.calls]
        return len(set(places[-4:]) - set(places[:-4])) == len(places[-4:])
    return len(standstill(agent, run)) < 2 and not _began_to_circle(agent)


def _left_no_answer(agent: Agent) -> bool:
    """Some frameworks stop the tools and have the model answer from what it has, which may do."""
    return not agent.turns or bool(agent.turns[-1].calls) or agent.step is None or agent.step.failed


def _began_to_circle(agent: Agent) -> bool:
    """The last call brought nothing new, and the one that the limit stopped had been made before too."""
    *done, stopped = agent.calls
    if stopped.executions or stopped.delivered or not done or _state(done[-1]) not in map(_state, done[:-1]):
        return False
    return any(call.name == stopped.name and identity(call.arguments) == identity(stopped.arguments) for call in done)


@detector("lifecycle.premature_limit", on=Agent, stability="stable", confidence=0.8)
def premature_limit(agent: Agent, run: Run, *, generous_turns: int = 25) -> Hit | None:
    """A limit stops an agent whose last calls were still bringing new values. Past `generous_turns` it abstains."""
    step = agent.stopped
    if step is None or len(agent.turns) > generous_turns or not _made_progress(agent, run):
        return None
    limit = described(step.error) or "The agent was stopped at its limit."
    return Hit(
        agent.step or step,
        f"A limit stopped {agent.name} after {len(agent.turns) or len(agent.calls)} turns of progress",
        [(step, limit), *((call.step, f"{call.name} -> {call.result.text or 'ok'}") for call in agent.calls[-3:])],
        in_doubt=agent.delegated or not _left_no_answer(agent),
        subject=agent.name,
    )
