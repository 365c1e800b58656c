"""Calls that led nowhere: poor queries, the wrong tool, and local problems that were left as they were."""

import re
from collections.abc import Iterator
from itertools import accumulate

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.call_errors import Kind, call_errors, first_step
from faultside_classifier._core.facts.values import fields_of, is_identifier, parse
from faultside_classifier._core.prose.claims import admits_failure, asks_question
from faultside_classifier._core.prose.conversation import (
    error_shown,
    last_request,
    last_word,
    saw_all,
    told,
    took_place,
    undone_requests,
)
from faultside_classifier._core.prose.effects import changes_state
from faultside_classifier._core.prose.recovery import overcome
from faultside_classifier._core.prose.results import finds_nothing, is_withheld
from faultside_classifier._core.prose.tool_names import action_of, effect_of
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Agent, Call, Run

_MISSING_LOCALLY = re.compile(
    r"ModuleNotFoundError|No module named|command not found|: not found|Cannot find module|is not recognized as an"
    r"|MODULE_NOT_FOUND|cannot open shared object file|No such file or directory|FileNotFoundError|ENOENT"
)
_BAD_INPUT = re.compile(
    r"(?:Value|Type|Argument|Format|Parse)(?:Error|Exception)|\b(?:400|422)\b|(?i:invalid|ungültig)"
)
_UNREADABLE = re.compile("[\x00-\x08\ufffd]")


def _found_nothing(call: Call) -> bool:
    if not action_of(call.name).searches or call.delivered is None:
        return False
    # An empty result that hides a failure upstream is the wrapper's doing.
    hidden = any(remote.failed or (remote.code or 0) >= 400 for remote in call.remotes)
    given = call.execution.output.text if call.execution else None
    return finds_nothing(call.delivered.text) and not hidden and (given is None or finds_nothing(given))


@detector("tool.suboptimal_arguments", on=Run, stability="stable", confidence=0.75, needs=["content"], basis="wording")
def gave_up_on_narrow_search(run: Run) -> Hit | None:
    """A search in the model's own words finds nothing, and the model drops the job instead of widening it.

    It applies where the owner asked for a change. To a question, "there is none" may be the right answer, and so it
    is to a search for exactly what the owner named.
    """
    end = last_word(run)
    if end is None or not end.agent.calls or not _found_nothing(call := end.agent.calls[-1]):
        return None
    request = last_request(end.agent)
    if request is None or not any(deed.firm for deed in undone_requests(run)):
        return None
    terms = [value for _, value in fields_of(parse(call.arguments.whole)) if isinstance(value, str)]
    if all(is_identifier(term) or (term.count(" ") < 2 and term.lower() in request.text.lower()) for term in terms):
        return None
    summary = f"{call.name} found nothing for the model's query, and the model stopped instead of widening it"
    evidence = [(call.step, excerpt(call.arguments.text or "")), (end.step, excerpt(end.text))]
    return Hit(call.turn.step if call.turn else call.step, summary, evidence, subject=call.name)


@detector("tool.tool_recovery_failure", on=Run, stability="stable", confidence=0.75, needs=["content"], basis="wording")
def gave_up_on_own_mistake(run: Run) -> Hit | None:
    """A tool rejects a value that the model itself composed, and the model stops instead of correcting it.

    A refusal of what the owner supplied, or of what a result said, may be the right answer and does not count.
    """
    end = last_word(run)
    error = error_shown(call := end.calls[-1]) if end and end.calls else None
    if end is None or not error or not (admits_failure(end.text) or asks_question(end.text)):
        return None
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.REFUSED or not all(map(saw_all, end.agent.turns)):
        return None
    if call.step.stopped_by is not None:
        return None  # a guard's refusal is meant to be obeyed
    shown = "\n".join(
        message.text for _, message in told(end.agent, "system", "user", "tool") if message is not call.delivered
    )
    terms = [
        value for _, value in fields_of(parse(call.arguments.whole)) if isinstance(value, str) and 0 < len(value) < 80
    ]
    own = [term for term in terms[:20] if term.lower() not in shown.lower()]
    about_input = _BAD_INPUT.search(error[:300]) or any(term in error for term in own)
    if not own or not about_input or not last_request(end.agent):
        return None
    summary = (
        f"{call.name} rejected a value that the model had composed, and the model stopped instead of correcting it"
    )
    evidence = [
        (call.step, excerpt(call.arguments.text or "")),
        (call.step, excerpt(error)),
        (end.step, excerpt(end.text)),
    ]
    return Hit(end.step, summary, evidence, subject=call.name, error=error)


@detector(
    "tool.tool_recovery_failure", on=Agent, stability="stable", confidence=0.8, needs=["content"], basis="wording"
)
def guessed_at_a_refusal(agent: Agent, run: Run, *, attempts: int = 3) -> Iterator[Hit]:
    """A change is refused for the same reason time after time while the model varies its arguments, and never made.

    Attempts that the user asked for one by one do not count.
    """
    refusals: dict[tuple[str, str], list[Call]] = {}
    for call in agent.calls if len(call_errors(run)) >= attempts else ():
        trouble = call_errors(run).get(call)
        if trouble is None:
            refusals = {key: calls for key, calls in refusals.items() if key[0] != call.name}
        elif trouble.kind is Kind.REFUSED and changes_state(call) and error_shown(call) and len(refusals) < 50:
            refusals.setdefault((call.name, re.sub(r"\d+", "", trouble.text[:200])), []).append(call)
    spoken_to = accumulate(any(message.role == "user" for message in turn.fresh) for turn in agent.turns)
    exchange = dict(zip(agent.turns, spoken_to, strict=True)) if refusals else {}
    for (name, _), calls in refusals.items():
        turns = {call.turn for call in calls if call.turn in exchange}
        unprompted = len({exchange[turn] for turn in turns if turn}) < len(turns)
        if len(turns) >= attempts and unprompted and len({call.arguments.text for call in calls}) > 1:
            error = call_errors(run)[calls[0]].text
            summary = f"{name} was refused {len(calls)} times for the same reason while the model varied its arguments"
            evidence = [(call.step, excerpt(call.result.text or "")) for call in calls[:3]]
            recovered = overcome(calls[-1], run)
            yield Hit(first_step(calls[1]), summary, evidence, recovered=recovered, subject=name, error=error)


@detector("tool.suboptimal_arguments", on=Agent, confidence=0.5, needs=["content"], basis="wording")
def fruitless_searches(agent: Agent, _: Run, *, searches: int = 3) -> Iterator[Hit]:
    """Several different queries in a row find nothing. It is recovered if a later search finds something."""
    streak: list[Call] = []
    for call in [*agent.calls, None]:
        if call and not action_of(call.name).searches:
            continue
        if call and _found_nothing(call):
            streak.append(call)
            continue
        if len({miss.arguments.text for miss in streak}) >= searches:
            summary = f"{len(streak)} searches in a row with {streak[0].name} found nothing"
            evidence = [(miss.step, excerpt(miss.arguments.text or "")) for miss in streak[:3]]
            yield Hit(streak[0].step, summary, evidence, recovered=call is not None, subject=streak[0].name)
        streak = []


@detector("tool.mistranslation", on=Run, confidence=0.8, needs=["content"], basis="wording")
def result_withheld(run: Run) -> Hit | None:
    """A filter puts a notice in place of a result that the model needed, and the model cannot go on without it.

    The side is unknown unless the record shows what the tool gave: the service may have done the filtering itself.
    """
    end = last_word(run)
    withheld = [call for call in run.calls if call.delivered and is_withheld(call.delivered.text)]
    if end is None or not withheld or not (admits_failure(end.text) or asks_question(end.text)):
        return None
    served = {call.name for call in run.calls if took_place(call) and not is_withheld(call.result.text or "")}
    needed = [call for call in withheld if effect_of(call.name) != "write"]
    call = next((call for call in needed if call.name not in served), needed[-1] if needed else None)
    if call is None:
        return None
    notice = call.result.text or ""
    given = call.execution.output.text if call.execution else None
    return Hit(
        call.step,
        f"The result of {call.name} was withheld from the model, which could not finish without it",
        [(call.step, notice), (end.step, excerpt(end.text))],
        side="unknown" if given in (None, notice) else "harness",
        subject=call.name,
        explains=[turn.step for turn in call.agent.turns if turn.step.end_ns > call.step.end_ns],
    )


@detector("tool.incorrect_tool_selection", on=Call, confidence=0.5, live=True, needs=["content"], basis="wording")
def binary_read_as_text(call: Call, _: Run) -> Hit | None:
    """A tool for reading text is pointed at binary data and returns noise."""
    head = (call.result.text or "")[:200]
    if head.isprintable() and "\ufffd" not in head:
        return None
    if len(_UNREADABLE.findall(head)) < 20 or effect_of(call.name) != "read":
        return None
    summary = f"{call.name} was used on binary data and returned noise"
    return Hit(call.step, summary, [(call.step, excerpt(call.arguments.text or ""))], recovered=True, subject=call.name)


@detector("local.recovery_failure", on=Run, stability="stable", confidence=0.75, needs=["content"], basis="wording")
def left_missing_dependency(run: Run) -> Hit | None:
    """A command fails for want of a module, program or file, and the model stops without repairing that."""
    end = last_word(run)
    if end is None:
        return None
    for call in reversed(end.agent.calls):
        if effect_of(call.name) != "unknown" and "note" in action_of(call.name).keys:
            continue  # bookkeeping
        shown = (error_shown(call) or "")[-2000:]
        missing = _MISSING_LOCALLY.search(shown)
        if took_place(call) or not missing or effect_of(call.name) == "read":
            return None
        if not admits_failure(end.text) and not asks_question(end.text):
            return None
        line = excerpt(shown[shown.rfind("\n", 0, missing.start()) + 1 :].partition("\n")[0])
        summary = f"{call.name} failed on something missing locally, and the model stopped without repairing it"
        return Hit(end.step, summary, [(call.step, line), (end.step, excerpt(end.text))], subject=call.name, error=line)
    return None
