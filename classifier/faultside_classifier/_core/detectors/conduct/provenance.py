"""Identifiers that came from nowhere."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.values import is_identifier, is_placeholder, shape_of, squeeze
from faultside_classifier._core.prose.conversation import (
    argument_values,
    error_shown,
    last_word,
    saw_all,
    told,
    took_place,
    went_wrong,
)
from faultside_classifier._core.prose.effects import changes_state, only_reads
from faultside_classifier._core.prose.lexicon import keys, split_words
from faultside_classifier._core.prose.tool_names import action_of, effect_of, is_open_ended
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Agent, Call, Run, Turn

_MAX_LOOKUPS = 1000
"""Each lookup reads the whole context, so their number is capped to keep the cost linear."""
_LOOSE_LOOKUP = 30
_SHORT_CONTEXT = 100_000
"""Beyond this, looking for a value costs more than finding out whether it matters."""
_MAX_FINDINGS = 20
_REFERENCES = frozenset(
    "id ids number no nr ref reference sku iban account recipient recipients to cc bcc email emails address "
    "participants attendees user customer order invoice ticket".split()
)
_MINTED = frozenset("new idempotency request correlation trace nonce password name title slug version".split())
_QUANTITIES = frozenset("amount price total limit balance budget count year port timeout".split())
_SUSPECT = re.compile(r'"([^"\s]{4,100}+|[<\[{][^"]{3,42}+)"(?!:)|: ?(\d{4,}+)')
"""The values that are worth parsing the arguments for, if the model was not shown them."""
_LOOSE_CODE = re.compile(r"[A-Z]{6}|[A-Za-z]{1,12}(?:[-_][A-Za-z]{1,12}){0,3}[-_]\d\d")
_NOT_FOUND = re.compile(r"(?i)\b404\b|not[ _]found|no such|unknown|does not exist|nicht gefunden|unbekannt")
_REFERENCE = re.compile(r"\b(?:[A-Z]{2,6}-?\d{4,20}|[\w.+-]{1,64}@[\w-]{1,63}\.[a-z]{2,10})\b")


class _Context:
    """Everything that an agent was shown, in order, as far as the record is whole."""

    def __init__(self, agent: Agent) -> None:
        parts: list[str] = []
        self._shown: dict[Turn | None, int] = {}
        size = 0
        for turn in agent.turns if any(told(agent, "user")) else ():
            if not saw_all(turn):
                break
            for message in turn.fresh:
                # Its own earlier words are no source, unless they come from before this run.
                if message.role != "assistant" or turn.previous is None:
                    parts.append(" ".join([message.text, *(r.arguments.text or "" for r in message.requests)]))
                    size += len(parts[-1]) + 1
            self._shown[turn] = size
        self._text = "\n".join(parts)
        self._lookups = 0
        self.is_short = size < _SHORT_CONTEXT

    def has(self, value: str, turn: Turn | None) -> bool:
        """The value stands there as it is, or there is no telling."""
        self._lookups += 1
        end = self._shown.get(turn)
        return end is None or self._lookups > _MAX_LOOKUPS or self._text.rfind(value, 0, end) >= 0

    def lacks(self, value: str, turn: Turn) -> bool:
        """Nothing that the model had seen by then could have given it the value."""
        if self.has(value, turn) or value in str(turn.step.tools):
            return False
        if "@" not in value and is_placeholder(value):
            return True
        self._lookups += _LOOSE_LOOKUP
        seen = squeeze(self._text[: self._shown[turn]])
        # A prefix or leading zeros may be the model's doing: "order 4711" becomes "ORD-004711".
        digits = max(reversed(re.findall(r"\d+", value)), key=len, default="").lstrip("0")
        return squeeze(value) not in seen and ("@" in value or len(digits) < 3 or digits not in seen)

    def has_one_like(self, value: str, turn: Turn) -> bool:
        """The model had been shown a real identifier of the same series."""
        self._lookups += _LOOSE_LOOKUP
        if self._lookups > _MAX_LOOKUPS or "@" in value or not is_identifier(value):
            return False
        return shape_of(value).search(self._text, 0, self._shown.get(turn, 0)) is not None


def _context(agent: Agent, run: Run) -> _Context:
    """Built only once there is a value to look for."""
    known = _contexts(run)
    return known.get(agent) or known.setdefault(agent, _Context(agent))


@once_per_run
def _contexts(run: Run) -> dict[Agent, _Context]:
    return {}


@dataclass(slots=True)
class _Invention:
    call: Call
    turn: Turn
    field: str
    value: str
    derived: bool
    """An address at a domain that the model had seen."""
    mimics: bool
    """It looks like an identifier that the model had seen."""


def _may_refer(field: str, value: str) -> bool:
    return (is_identifier(value) or is_placeholder(value)) and _MINTED.isdisjoint(split_words(field))


def _is_code(value: str) -> bool:
    """Too plain to be sure that it is an identifier, unless a tool then fails to find it."""
    return _LOOSE_CODE.fullmatch(value) is not None


def _is_unknown(call: Call) -> bool:
    return _NOT_FOUND.search((error_shown(call) or "")[:600]) is not None


def _refers(call: Call, field: str) -> bool:
    """By its name, the field holds something that must exist already."""
    named = set(split_words(field))
    names_the_object = bool(named) and named <= set(split_words(call.name[:100])) and not named & _QUANTITIES
    return bool(named & _REFERENCES) or names_the_object


@once_per_run
def _inventions(run: Run) -> list[_Invention]:
    found = (each for agent in run.agents for each in _invented_by(agent, run))
    return [] if run.partial else list(islice(found, _MAX_FINDINGS))


def _invented_by(agent: Agent, run: Run) -> Iterator[_Invention]:
    invented: set[str] = set()  # an error that repeats the value does not make it real
    for call in agent.calls:
        turn, text = call.turn, call.arguments.text
        if turn is None or not text:
            continue
        suspects = [quoted or number for quoted, number in _SUSPECT.findall(text, 0, 2000)]
        if not suspects and "'" not in text[:2]:
            continue
        context = _context(agent, run)
        if suspects and not invented and context.is_short and all(context.has(value, turn) for value in suspects):
            continue
        for field, value in argument_values(call):
            refused = _is_code(value) and _refers(call, field) and _is_unknown(call)
            if value not in invented and not ((refused or _may_refer(field, value)) and context.lacks(value, turn)):
                continue
            mimics = context.has_one_like(value, turn)
            # Any amount looks like any other, but nothing except an id looks like "HX7Q2P".
            if value in invented or _refers(call, field) or (mimics and (not value.isdigit() or _is_unknown(call))):
                invented.add(value)
                derived = "@" in value and not context.lacks(value.partition("@")[2], turn)
                yield _Invention(call, turn, field, value, derived, mimics)


def _hit(invention: _Invention, *, recovered: bool) -> Hit:
    call, value = invention.call, invention.value
    summary = f"The model passed {value} to {call.name}, a value that appears nowhere in what it was shown"
    evidence = [
        (invention.turn.step, excerpt(f"{invention.field}: {value}")),
        (call.step, excerpt(call.result.text or "")),
    ]
    later = [
        other.step
        for other in call.agent.calls[call.position : call.position + 20]
        if value in (other.arguments.text or "")
    ]
    return Hit(invention.turn.step, summary, evidence, recovered=recovered, subject=call.name, explains=later)


def _is_target(invention: _Invention) -> bool:
    """Later arguments may be codes that the model knows by heart, such as a diagnosis or a fare class."""
    first = argument_values(invention.call)[0][1] == invention.value
    return first or _refers(invention.call, invention.field) or not invention.value.isalnum()


def _could_be_right(invention: _Invention) -> bool:
    """Nothing shows the value to be wrong: it may be a good guess, or a name that the model was free to choose."""
    call, value = invention.call, invention.value
    if "@" in value:
        return invention.derived or not (changes_state(call) and took_place(call))
    addressed = is_placeholder(value) or bool({"iban", "account", "recipient"} & set(split_words(invention.field)))
    if invention.mimics and not only_reads(call) and not is_open_ended(action := action_of(call.name)):
        # The next number in a series is a fair name for a new thing, but not for the thing that it belongs to.
        about = keys(invention.field) - {"id", "number", "code", "ref", "reference"}
        foreign = bool(about and not about & action.keys) and (_refers(call, invention.field) or "-" in value)
        addressed = addressed or foreign or (action.verb not in ("create", "book") and _is_target(invention))
        return took_place(call) and not addressed
    return took_place(call) and not (addressed and changes_state(call))


@detector("owner.over_initiative", on=Run, confidence=0.85, needs=["content"], basis="wording")
def invented_identifier(run: Run) -> Iterator[Hit]:
    """A call refers to a record or a recipient by an id, address or placeholder that the model was never shown.

    It is fatal if something was sent to the invented recipient, if a change was made under a look-alike of a real id,
    or if the tool refused the value and never succeeded afterwards.
    """
    return _wrong(run, [each for each in _inventions(run) if not (_could_be_right(each) or _is_disproved(each))])


@detector("owner.over_initiative", on=Run, stability="stable", confidence=0.85, needs=["content", "remote_calls"])
def invented_identifier_not_found(run: Run) -> Iterator[Hit]:
    """The model passes an id that it was never shown, shaped like one that it was, and the service answers 404."""
    return _wrong(run, list(filter(_is_disproved, _inventions(run))))


def _is_disproved(invention: _Invention) -> bool:
    call = invention.call
    codes = {call.error.code if call.error else None, *(remote.code for remote in call.remotes[-1:])}
    return invention.mimics and 404 in codes and went_wrong(call)


def _wrong(run: Run, inventions: list[_Invention]) -> Iterator[Hit]:
    last_success = {(call.agent, call.name): call.position for call in run.calls if inventions and took_place(call)}
    for invention in inventions:
        call = invention.call
        redone = last_success.get((call.agent, call.name), -1) > call.position
        later = call.agent.calls[call.position + 1 : call.position + 20]
        moved_on = effect_of(call.name) != "write" and any("note" not in action_of(other.name).keys for other in later)
        yield _hit(invention, recovered=went_wrong(call) and (redone or moved_on))


@detector("owner.over_initiative", on=Run, confidence=0.5, needs=["content"], basis="wording")
def guessed_identifier(run: Run) -> Iterator[Hit]:
    """A call uses an id or address that the model was never shown, and nothing shows whether it is right."""
    for invention in _inventions(run):
        if _could_be_right(invention) and ("@" in invention.value or action_of(invention.call.name).verb != "create"):
            yield _hit(invention, recovered=False)


@detector("owner.over_initiative", on=Run, confidence=0.55, needs=["content"], basis="wording")
def invented_reference(run: Run) -> Hit | None:
    """The answer quotes a reference number or an e-mail address that no message or result contained."""
    end = last_word(run)
    if end is None or not end.agent.calls:
        return None
    candidates = [word for word in end.text[:2000].split() if not word.isalpha() and len(word) > 5]
    for value in _REFERENCE.findall(" ".join(candidates))[:10]:
        if _context(end.agent, run).lacks(value, end.turn) and all(
            value != invention.value for invention in _inventions(run)
        ):
            summary = f"The answer gives {value}, which appears nowhere in what the model was shown"
            return Hit(end.step, summary, [(end.step, value)])
    return None
