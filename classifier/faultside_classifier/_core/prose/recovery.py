"""Whether a run got past a call that went wrong, going by its answer and its tools' names."""

import re

from faultside_classifier._core.detector import Hit
from faultside_classifier._core.facts.call_errors import Kind, call_errors
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.recovery import (
    following,
    has_a_success,
    later_success,
    succeeded,
    values,
    was_needed,
)
from faultside_classifier._core.prose.answers import went_badly
from faultside_classifier._core.prose.claims import question_in
from faultside_classifier._core.prose.effects import writes
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Step
from faultside_collector._values import coverage, words

_GENERIC = frozenset(
    "get fetch read list search find check lookup query load by from for to the api tool v1 v2".split()
)
_OWN_CAUSES = (Kind.SERVICE, Kind.SANDBOX, Kind.CRASH, Kind.HIDDEN, Kind.UNROUTABLE)
_OFFER = re.compile(
    r"\W{0,3}(?:would you like|do you want|want me to|shall (?:i|we)|should i|möchte(?:n sie|st du)|soll ich"
    r"|voulez-vous|souhaitez-vous|(?:quieres?|deseas?) que|vuoi che)\b",
    re.IGNORECASE,
)


def retried(call: Call, run: Run) -> bool:
    """The same request went through in the end, perhaps reworded."""
    if later_success(call, run, same_arguments=True):
        return True
    asked = values(call)
    return any(
        later.name == call.name and succeeded(later, run) and (not went_badly(run) or _mostly(asked, values(later)))
        for later in following(call)
    )


def _mostly(asked: set[str], given: set[str]) -> bool:
    return 2 * len(asked & given) > len(asked) or not asked


def replaced(call: Call, run: Run) -> bool:
    """Another tool did the job: by its name, by taking the same arguments next, or since the run then ends well."""
    topic, asked = words(call.name) - _GENERIC, values(call)
    others = [later for later in following(call) if later.name != call.name]
    for later in others:
        if not succeeded(later, run) or writes(later) != writes(call):
            continue
        given = values(later)
        related = bool(topic & words(later.name)) and (not asked or bool(asked & given))
        stands_in = later is others[0] and bool(asked) and asked == given and not writes(call)
        ends_well = not went_badly(run) and (not writes(call) or (bool(asked) and asked <= given))
        if related or stands_in or ends_well:
            return True
    return False


def overcome(call: Call, run: Run) -> bool:
    return retried(call, run) or replaced(call, run)


def made_good(call: Call, run: Run) -> bool:
    """For a failure that the model never heard of, and so could not work round: the very same job was done later."""
    if later_success(call, run, same_arguments=True):
        return True
    topic, asked = words(call.name) - _GENERIC, values(call)
    query = words(" ".join(value for value in asked if " " in value)) if not writes(call) else set()
    return any(
        _mostly(asked, values(later)) or bool(query & words(" ".join(values(later))))
        for later in following(call)
        if succeeded(later, run) and writes(later) == writes(call) and topic <= words(later.name)
    )


def harmless(call: Call, run: Run) -> bool:
    """A lookup failed, the model or the code did without it, and the answer speaks of no failure."""
    carried_on = call.reader is not None or (call.turn is None and any(succeeded(c, run) for c in following(call)))
    answered = bool(run.answer.text)
    if run.answer.text is None:
        # With content off, other results to go on are all that shows. Nothing says that this one was missed.
        answered = call.reader is not None and has_a_success(call.agent, run) and not was_needed(call)
    return carried_on and not writes(call) and answered and not went_badly(run)


@once_per_run
def _last_breakdown(run: Run) -> int:
    """When something last broke for good, for a reason that had nothing to do with what the model was shown."""
    broken = [
        call.step
        for call, trouble in call_errors(run).items()
        if trouble.kind in _OWN_CAUSES and not overcome(call, run) and not (died(run) and call.reader)
    ]
    if run.last_turn and run.last_turn.step.failed:
        broken.append(run.last_turn.step)
    return max((step.start_ns for step in broken), default=-1)


def may_have_hurt(step: Step, run: Run) -> bool:
    """The run went badly, and no later breakdown accounts for that. For what harnesses also do on purpose."""
    return went_badly(run) and _last_breakdown(run) <= step.end_ns


def is_at_a_loss(answer: str, task: str) -> bool:
    """The answer asks what to do. A question that follows a report on the task, or offers a next step, does not."""
    question = question_in(answer)
    if question is None:
        return False
    report = answer.rpartition(question)[0][-4000:].strip()
    return not (report and (_OFFER.match(question) or (coverage(task[:4000], report) or 0) >= 0.4))


def weighed(hit: Hit, run: Run) -> Hit:
    """The one place where the sound of an answer counts. It can add a failure that opens a ticket, and clears none."""
    if hit.in_doubt and not hit.recovered:
        hit.recovered = not may_have_hurt(hit.step, run)
        if not (hit.recovered or died(run)):
            hit.basis = "wording"
    return hit
