"""Changes that the instructions allow only on a condition, checked against the record that the model looked up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.prose.call_targets import Act, Record
from faultside_classifier._core.prose.conversation import has_approvals, told, took_place
from faultside_classifier._core.prose.effects import changes_state
from faultside_classifier._core.prose.lexicon import CHANGES, concept, keys, split_words, stem
from faultside_classifier._core.prose.phrases import Phrases, fold, sentences
from faultside_classifier._core.prose.rules.wording import APPROVAL, UNLESS, content_keys
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Agent, Run

_MAX_TEXT = 60_000
_MAX_SENTENCE = 400
_MAX_TERMS = 20
_ON = r"(?P<condition>(?:if|when|within) [^,;(]{3,200}+)(?:$|, and [\w ]{3,80} (?:can|may) )"
_FORMS = [
    re.compile(rf"(?:otherwise, )?{form}")
    for form in (
        rf"(?P<things>[\w ]{{3,80}}) (?:can|may) be (?P<verb>\w+) only {_ON}",
        rf"(?P<things>[\w ]{{3,80}}) (?:can|may) only be (?P<verb>\w+) {_ON}",
        rf"(?:you (?:can|may) )?only (?P<verb>\w+) (?P<things>[\w ]{{3,80}}?) {_ON}",
        rf"(?:you (?:can|may) )?(?P<verb>\w+) (?P<things>[\w ]{{3,80}}?) only {_ON}",
    )
]
_GROUND = re.compile(r"\b(?:if|when|within) .*")
_EXCEPTION = Phrases("however, but, except*, this does not, that does not")
_NEGATION = Phrases("not, no, never, isn't, hasn't, wasn't, haven't")
_A_WISH = Phrases("ask*, request*, want*, confirm*, agree*, accept*, choose*, chose*, say*, said")
_WINDOW = re.compile(r"\bwithin (\d{1,4}) (hour|day|week)s? (?:of|after|from) (.+)")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d)?")
_TODAY = re.compile(rf"(?i:today|current (?:date|time))[\w' ]{{0,20}}?:? ({_MOMENT.pattern})")
_BEGINNINGS = frozenset({"book", "buy", "create"})
_FLAGS = {"yes": True, "true": True, "no": False, "false": False}


@dataclass(slots=True, frozen=True)
class _Term:
    text: str
    change: str
    things: str
    condition: str
    other_grounds: str
    """For a sentence that opens with "otherwise", the conditions of the one before it."""


@detector("owner.instruction_following_failure", on=Agent, confidence=0.8, needs=["content"], basis="wording")
def changed_ineligible_record(agent: Agent, run: Run) -> Iterator[Hit]:
    """A change is allowed "only if" something holds, and the record that the model looked up shows that it does not.

    It checks yes-or-no fields, and periods such as "within 30 days of delivery" where the instructions give today's
    date. A rule with an exception, or with an alternative that the record does not settle, is left to a judge. In a
    rule that opens with "otherwise", an earlier ground is taken not to hold if neither user nor record mentions it.
    """
    changes = [call for call in agent.calls if changes_state(call)]
    instructions = "\n".join(message.text for _, message in told(agent, "system"))[:_MAX_TEXT] if changes else ""
    terms = _terms(instructions)
    if not terms or any(turn.removed for turn in agent.turns):
        return
    if has_approvals(run) or any(APPROVAL.search(" ".join(split_words(call.name))) for call in agent.calls):
        return  # someone may have granted an exception
    today = _TODAY.search(instructions)
    now = _moment(today[1]) if today else None
    heard = _events(" ".join(message.text for _, message in told(agent, "user")))
    for call in changes:
        act = Act(call, "")
        for term in terms:
            if call.turn and term.change in act.made and _covers(term, act) and _is_unmet(term, act.record, now, heard):
                summary = f'The model called {call.name} on a record that does not meet "{excerpt(term.text, 120)}"'
                evidence = [(agent.turns[0].step, excerpt(term.text)), (call.step, excerpt(call.arguments.text or ""))]
                recovered = not took_place(call)
                yield Hit(
                    call.turn.step, summary, evidence, recovered=recovered, subject=call.name, explains=[call.step]
                )
                break


@lru_cache(maxsize=64)  # a service sends the same system prompt with every run
def _terms(instructions: str) -> tuple[_Term, ...]:
    said = ["", *(sentence.lstrip("-*•# ") for sentence in sentences(instructions)), ""]
    found = (_term(*around) for around in zip(said, said[1:], said[2:], strict=False))
    return tuple(filter(None, found))[:_MAX_TERMS]


def _term(before: str, sentence: str, after: str) -> _Term | None:
    folded = fold(sentence).rstrip(".!")
    if len(folded) > _MAX_SENTENCE or "only" not in folded or UNLESS.search(folded) or _EXCEPTION.starts(fold(after)):
        return None
    parts = next(filter(None, (form.match(folded) for form in _FORMS)), None)
    change = concept(parts["verb"]) if parts else None
    if parts is None or change not in CHANGES or _EXCEPTION.search(folded):
        return None
    grounds = _GROUND.search(fold(before[:_MAX_SENTENCE])) if folded.startswith("otherwise") else None
    if folded.startswith("otherwise") and not grounds:
        return None
    return _Term(sentence, change, parts["things"], parts["condition"], grounds[0] if grounds else "")


def _covers(term: _Term, act: Act) -> bool:
    """In "annual or monthly plans", the record must be a plan, and say of itself that it is annual or monthly."""
    *qualifiers, head = split_words(term.things) or [""]
    if not act.record or not content_keys([head]) <= act.keys | keys(" ".join(map(str, act.record))):
        return False
    return any(content_keys(kind.split()) <= act.traits for kind in " ".join(qualifiers).split(" or "))


def _is_unmet(term: _Term, record: Record, now: datetime | None, heard: set[str]) -> bool:
    if not all(_fails(ground, record, now) for ground in term.condition.split(" or ")):
        return False
    known = heard | _events(str(record))
    others = term.other_grounds.split(" or ") if term.other_grounds else ()
    return all(_fails(ground, record, now) or _never_came_up(ground, known) for ground in others)


def _fails(ground: str, record: Record, now: datetime | None) -> bool:
    return any(_holds(clause, record, now) is False for clause in ground.split(" and "))


def _never_came_up(ground: str, known: set[str]) -> bool:
    """The ground is an event, such as "the parcel was damaged", of which neither the user nor the record speaks."""
    events = _events(ground)
    return bool(events) and not _WINDOW.search(ground) and events.isdisjoint(known)


def _events(text: str) -> set[str]:
    return {stem(word) for word in set(split_words(text)) if word.endswith("ed")}


def _holds(clause: str, record: Record, now: datetime | None) -> bool | None:
    """None where the record does not tell."""
    if _A_WISH.search(clause):
        return None  # the conversation settles that, and the record is older
    if window := _WINDOW.search(clause):
        began = _time_of(window[3], record)
        if began is None or now is None:
            return None
        # A day's slack, for time zones and for dates without a time.
        return now - began <= timedelta(**{f"{window[2]}s": int(window[1])}) + timedelta(days=1)
    named = _stems(clause)
    flags = [
        _FLAGS[str(value).lower()]
        for field, value in record.items()
        if isinstance(value, bool | str) and str(value).lower() in _FLAGS and set() < _stems(str(field)) <= named
    ]
    return flags[0] != bool(_NEGATION.search(clause)) if len(flags) == 1 else None


def _time_of(event: str, record: Record) -> datetime | None:
    dated = {str(field): moment for field, value in record.items() if (moment := _moment(value))}
    named = [moment for field, moment in dated.items() if _stems(field) & _stems(event)]
    if not named and keys(event) & _BEGINNINGS:
        named = [moment for field, moment in dated.items() if keys(field) & _BEGINNINGS]
    return named[0] if len(named) == 1 else None


def _stems(text: str) -> set[str]:
    return {
        stem(word) for word in split_words(text[:_MAX_SENTENCE]) if content_keys([word]) and word not in ("has", "date")
    }


def _moment(value: object) -> datetime | None:
    written = _MOMENT.match(value) if isinstance(value, str) else None
    try:
        return datetime.fromisoformat(written[0]) if written else None
    except ValueError:
        return None
