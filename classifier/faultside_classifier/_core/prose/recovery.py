"""Whether a run got past a call that went wrong, going by its answer and its tools' names."""

import re

from faultside_classifier._core.detector import Hit
from faultside_classifier._core.facts.call_errors import Kind, call_errors
from faultside_classifier._core.facts.effects import may_write
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.recovery import (
    following,
    has_a_success,
    retried,
    stood_in_for,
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


def overcome(call: Call, run: Run) -> bool:
    """The job was done after all: by the same tool, by a stand-in, or by one with a like name."""
    if retried(call, run) or stood_in_for(call, run):
        return True
    topic, asked = words(call.name) - _GENERIC, values(call)
    for later in following(call):
        if succeeded(later, run) and writes(later) == writes(call):
            related = (
                bool(topic & words(later.name))
                and later.name != call.name
                and (not asked or bool(asked & values(later)))
            )
            if related or (
                not went_badly(run)
                and (later.name == call.name or not writes(call) or (bool(asked) and asked <= values(later)))
            ):
                return True
    return False


def settle(hit: Hit, call: Call, run: Run) -> Hit:
    """Says whether the run got past a call that failed in plain sight. Structure decides wherever it can."""
    if retried(call, run) or stood_in_for(call, run, exactly=True):
        hit.recovered = True
    elif stood_in_for(call, run) or any(c.name == call.name and succeeded(c, run) for c in following(call)):
        hit.in_doubt = True
    elif not was_needed(call) and not may_write(call) and _carried_on(call, run):
        # The model had other results to go on. Only a name can say that this call was a change, and so was missed.
        hit.in_doubt = not writes(call) or overcome(call, run)
        hit.basis = hit.basis if hit.in_doubt else "wording"
    elif overcome(call, run) or (not writes(call) and not was_needed(call) and _carried_on(call, run)):
        hit.in_doubt = True
    return hit


def _carried_on(call: Call, run: Run) -> bool:
    went_on = call.reader is not None or (call.turn is None and any(succeeded(c, run) for c in following(call)))
    return went_on and has_a_success(call.agent, run) and run.answer.text != ""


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
