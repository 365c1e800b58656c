"""The shape of a judge's replies, and the check that a verdict rests on the record."""

import json
import re
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from faultside._redaction import redact_text
from faultside_classifier._core.opinions import Answer, Vote
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import Evidence, Finding
from faultside_classifier._feedback.joining import stated_finding
from faultside_classifier._judge.dossier import Dossier
from faultside_classifier._judge.outline import Item

_SHORTEST_QUOTE = 8
"""Anything shorter is found by chance, unless it is a whole value such as `{}`."""
_LONGEST_TEXT = 400
_MOST_EVIDENCE = 5
_WRAPPING = re.compile(r"\A\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?)?", re.DOTALL)


class Unusable(Exception):
    """A reply that breaks the protocol. The message is in our words alone, so it can be put to the judge."""


class Uncited(Unusable):
    """A verdict that does not rest on the record."""


class Reply(BaseModel):
    model_config = ConfigDict(extra="ignore")


class Event(Reply):
    step: int
    event: str


class Timeline(Reply):
    timeline: list[Event]


class Citation(Reply):
    step: int
    quote: str


class Ruling(Reply):
    reasoning: str
    answer: Answer
    mode: str
    other_side: bool
    step: int
    evidence: list[Citation]
    summary: str


R = TypeVar("R", bound=Reply)


def _object(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


# Spelled out in the subset that every provider enforces: no references, no bounds, no optional keys.
_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
SCHEMAS: dict[type[Reply], dict[str, Any]] = {
    Timeline: _object(timeline={"type": "array", "items": _object(step=_NUMBER, event=_TEXT)}),
    Ruling: _object(
        reasoning=_TEXT,
        answer={"type": "string", "enum": ["failure", "no_failure", "cannot_tell"]},
        mode={"type": "string", "enum": [*MODES, "none"]},
        other_side={"type": "boolean"},
        step=_NUMBER,
        evidence={"type": "array", "items": _object(step=_NUMBER, quote=_TEXT)},
        summary=_TEXT,
    ),
}


@dataclass(slots=True)
class Ballot:
    """A vote, with the finding behind it if it names a failure."""

    vote: Vote
    finding: Finding | None = None


def parse(text: str, shape: type[R]) -> R:
    """A server that does not enforce the schema may add a code fence or a reasoning block. Nothing else is let by."""
    body = _WRAPPING.sub("", text).rstrip().removesuffix("```")
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        where = error.errors()[0]["loc"]
        raise Unusable(
            f'"{where[0]}" is missing or has a wrong value' if where else "it is not a JSON object"
        ) from None


def ballot(judge: str, ruling: Ruling, dossier: Dossier) -> Ballot:
    """Raises `Uncited` if a failure cites a step or a quote that does not exist. The side is looked up, not asked."""
    summary = _tidy(ruling.summary)
    if ruling.answer != "failure":
        return Ballot(Vote(judge=judge, answer=ruling.answer, detail=summary))
    if ruling.mode not in MODES:
        raise Unusable('a failure needs a "mode" from the list')
    item = _shown(ruling.step, dossier)
    if not ruling.evidence:
        raise Uncited("a failure needs evidence")
    evidence = [_evidence(citation, dossier) for citation in ruling.evidence]
    mode = MODES[ruling.mode]
    side = (ruling.other_side and mode.other_side) or mode.fault_side
    finding = stated_finding(
        "judge",
        mode.id,
        side,
        summary=summary or mode.meaning,
        span_id=item.span_id,
        message_index=item.message_index,
        evidence=evidence[:_MOST_EVIDENCE],
        agent=item.agent,
        subject=item.subject,
    )
    return Ballot(Vote(judge=judge, answer="failure", mode=mode.id, fault_side=side, detail=summary), finding)


def _shown(number: int, dossier: Dossier) -> Item:
    if number not in dossier.shown:
        raise Uncited(f"the record has no step {number}")
    return dossier.shown[number]


def _evidence(citation: Citation, dossier: Dossier) -> Evidence:
    item = _shown(citation.step, dossier)
    values = [_squeeze(text) for text in (*item.fields.values(), *item.quotes)]
    for quote in map(_squeeze, (citation.quote, _unescape(citation.quote))):
        if quote and any(quote == value or (len(quote) >= _SHORTEST_QUOTE and quote in value) for value in values):
            return Evidence(item.span_id, item.message_index, quote[:_LONGEST_TEXT])
    raise Uncited(f"a quote is too short, or is not in step {citation.step} letter for letter")


def _unescape(quote: str) -> str:
    """The record is JSON, so a faithful copy may still have its escapes."""
    try:
        return str(json.loads(f'"{quote}"'))
    except ValueError:
        return quote


def _squeeze(text: str) -> str:
    return " ".join(text.split())


def _tidy(text: str) -> str:
    return _squeeze(redact_text(text))[:_LONGEST_TEXT]
