"""Choices: "only book economy", "staging only", "contact her by post only"."""

import re

from faultside_classifier._core.prose.lexicon import CHANGES, keys
from faultside_classifier._core.prose.rules.wording import (
    CLAUSE_END,
    CONDITION,
    ENGLISH_BAN,
    ONLY,
    OTHER_BAN,
    UNLESS,
    Rule,
    names_in,
    people_in,
)

ALTERNATIVES = (
    keys("economy business first premium"),
    keys("production staging sandbox dev development"),
    keys("standard ground express overnight priority"),
)
"""Values of which a call takes one. A tool's schema may list others."""
_CHANNELS = {"phone": "phone", "telefon": "phone", "email": "email", "message": "message", "text": "message"}
_BY_CHANNEL = re.compile(r"\b(?:by|via|per|over|through) (?:the )?(phone|telefon|e-?mail|sms|text|post|letter|brief)\b")
_CONTACT = frozenset({"send", "reach", "reached", "erreichen", "erreichbar"})
_LIMITS = re.compile(r"\b(?:stick (?:to|with)|always (?:use|book|ship|choose|deploy))\b")
_REPORT = re.compile(
    r"\b(?:i|we|it|there|they) (?:\w+ )?(?:only|is only|are only)\b|\bnot only\b|\b(?:was|were|had|has)\b"
)


def choice_in(text: str, folded: str) -> Rule | None:
    clause = next((part for part in CLAUSE_END.split(folded) if ONLY.search(part) or _LIMITS.search(part)), None)
    if clause is None or CONDITION.search(folded) or UNLESS.search(folded) or _REPORT.search(clause):
        return None
    if ENGLISH_BAN.search(clause) or OTHER_BAN.search(clause):
        return None
    named = frozenset(keys(clause))
    if _BY_CHANNEL.search(clause) and named & _CONTACT:
        others = frozenset(_CHANNELS.values()) - {_CHANNELS.get(word) for word in named}
        return Rule(text, "ban", others, names=names_in(folded), people=people_in(text))
    return Rule(text, "choice", frozenset(named & CHANGES.keys()), allowed=named, names=names_in(folded))
