"""What the run did after a call went wrong."""

from collections.abc import Sequence

from faultside_classifier._core.facts.call_errors import call_errors, runs_models_code
from faultside_classifier._core.facts.effects import is_write, may_write
from faultside_classifier._core.facts.memo import once_per_run
from faultside_collector._runs import Agent, Call, Run
from faultside_collector._steps import Status
from faultside_collector._values import identity, leaves, words

# A replacement follows soon after what it replaces. Looking no further also keeps the work linear.
_LOOKAHEAD = 12


def succeeded(call: Call, run: Run) -> bool:
    if call in call_errors(run):
        return False
    step = call.execution
    return step.status is Status.OK if step else call.reader is not None or call.delegate is not None


def values(call: Call) -> set[str]:
    return {str(value) for value in leaves((call.arguments.text or "")[:4000]) if value != ""}


def following(call: Call) -> Sequence[Call]:
    """The agent's next calls, from the first that it made after seeing this one's result."""
    calls = call.agent.calls[call.position + 1 : call.position + 1 + _LOOKAHEAD]
    return [later for later in calls if later.turn is None or later.turn is not call.turn]


@once_per_run
def _last_successes(run: Run) -> dict[tuple[str, str | None], Call]:
    """By tool, and by tool and arguments, across all agents: one may finish what another could not."""
    last: dict[tuple[str, str | None], Call] = {}
    for call in run.calls:
        if succeeded(call, run):
            last[call.name, None] = last[call.name, identity(call.arguments)] = call
    return last


def later_success(call: Call, run: Run, *, same_arguments: bool) -> bool:
    last = _last_successes(run).get((call.name, identity(call.arguments) if same_arguments else None))
    return last is not None and last is not call and last.step.start_ns > call.step.start_ns


def retried(call: Call, run: Run, *, closely: bool = False) -> bool:
    """The same request went through in the end, perhaps reworded."""
    if later_success(call, run, same_arguments=True):
        return True
    again = (later for later in following(call) if later.name == call.name and succeeded(later, run))
    return any(_mostly(call, later, 0.75 if runs_models_code(call) else 0.5 if closely else 0) for later in again)


def _mostly(call: Call, later: Call, least: float) -> bool:
    """It has most of the same values, or at least this share of the same query's words. Commands share many."""
    asked, given = values(call), values(later)
    if 2 * len(asked & given) > len(asked) or not asked:
        return True
    query = words(" ".join(value for value in asked if " " in value))
    shared = len(query & words(" ".join(given)))
    return not is_write(call) and shared > 0 and shared >= least * len(query)


def stood_in_for(call: Call, run: Run, *, exactly: bool = False) -> bool:
    """The model's next move was another tool of the same kind, about the same things, and it worked."""
    others = [later for later in following(call) if later.name != call.name]
    asked = words(" ".join(values(call)))
    for later in others:
        if later.turn is not others[0].turn or not succeeded(later, run):
            continue
        given = words(" ".join(values(later)))
        kinds = {may_write(each) for each in (call, later) if each.remotes or is_write(each) is not None}
        near = bool(asked & given) and 2 * len(asked & given) >= len(asked) and len(given - asked) <= max(2, len(asked))
        if len(kinds) < 2 and (bool(asked) and asked == given if exactly else near or not (asked or given)):
            return True
    return False


def made_good(call: Call, run: Run) -> bool:
    """For a failure that the model never heard of, and so could not work round: the very same job was done later."""
    return retried(call, run, closely=True) or (not may_write(call) and stood_in_for(call, run, exactly=True))


def was_needed(call: Call) -> bool:
    """A model that sends the same request twice needs its result."""
    near = call.agent.calls[max(0, call.position - 3) : call.position + 4]
    asked = identity(call.arguments)
    return any(other is not call and other.name == call.name and identity(other.arguments) == asked for other in near)


@once_per_run
def _agents_with_a_success(run: Run) -> set[Agent]:
    return {call.agent for call in run.calls if succeeded(call, run)}


def has_a_success(agent: Agent, run: Run) -> bool:
    return agent in _agents_with_a_success(run)
