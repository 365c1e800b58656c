"""Caps: "no refunds above 100", "at most two e-mails"."""

import re
from itertools import takewhile

from faultside_classifier._core.prose.lexicon import CHANGES, keys, split_words
from faultside_classifier._core.prose.phrases import Phrases
from faultside_classifier._core.prose.rules.wording import (
    APPROVAL,
    CAP,
    CEILING,
    CLAUSE_END,
    CONDITION,
    ENGLISH_BAN,
    FILLER,
    OTHER_BAN,
    PREPOSITIONS,
    ROMANCE_BAN,
    UNLESS,
    Rule,
    content_keys,
)

_NEEDS = Phrases("need*, require*, must be, have to be, has to be, brauch*, benötig*, erforder*, nécessit*, requier*")
_EACH = re.compile(r" (?:per|a|pro|each|par|por) (?:night|day|month|person|head|item|unit|nacht|tag|nuit|noche)\b")
_PURPOSE = re.compile(r"\d(?: \w{1,8}| ?[$€£])? (?:on|for) (?:the |an? |any )?(?!each|every)([a-z]{3,20})\b")
_NUMBER = re.compile(r"(?<![\w.,])(\d{1,3}(?:[,. ']\d{3})++|\d{1,12})(?:[.,](\d\d?))?(k\b)?(?!\d)")
_COUNTS = {"one": 1, "once": 1, "two": 2, "twice": 2, "three": 3, "four": 4, "five": 5, "ten": 10}


def cap_in(text: str, folded: str) -> Rule | None:
    bound = CAP.search(folded)
    forbids = ENGLISH_BAN.search(folded) or OTHER_BAN.search(folded) or ROMANCE_BAN.search(folded)
    approval = APPROVAL.search(folded) is not None
    if not bound and (
        forbids or "cannot" in folded or folded.startswith("nothing ") or (approval and _NEEDS.search(folded))
    ):
        bound = CEILING.search(folded)
    if not bound or CONDITION.search(folded) or (UNLESS.search(folded) and not approval):
        return None
    limit, unit = _quantity(folded[bound.end() : bound.end() + 60])
    if (
        limit is None
        and folded[bound.end() :].strip() in ("that", "this", "it", "")
        and (given := _NUMBER.search(folded))
    ):
        limit, unit = _quantity(folded[max(0, given.start() - 1) :])
    clause = CLAUSE_END.split(folded[: bound.start()])[-1] + " " + CLAUSE_END.split(folded[bound.start() :])[0]
    condition = UNLESS.search(clause) or _NEEDS.search(clause)
    named = keys(clause[: condition.start()] if condition else clause)
    if re.search(r"\bordered\b|(?:never|not|n't) order\b", folded):
        named |= {"buy"}
    if "spend" in named or "budget" in named or "ausgeben" in named:
        named |= {"pay", "buy", "book"}
    if limit is None or not named:
        return None
    each = frozenset(_EACH.findall(folded))
    changes = frozenset(named & CHANGES.keys())
    purpose = content_keys(_PURPOSE.findall(folded, bound.end())).difference(CHANGES, ["order"])
    return Rule(
        text, "cap", changes, frozenset(named), each, purpose=purpose, limit=limit, unit=unit, waivable=approval
    )


def _quantity(folded: str) -> tuple[float | None, str]:
    """The number that the text opens with, and its unit."""
    number = _NUMBER.search(folded)
    if number and number.start() <= 6:
        value = float(re.sub(r"\D", "", number[1]) + "." + (number[2] or "0")) * (1000 if number[3] else 1)
        rest = folded[number.end() :].lstrip()
        currency = any(sign in folded[: number.end() + 2] for sign in "$€£¥")
        return value, "$" if currency else "%" if rest.startswith(("%", "prozent", "per cent")) else _noun(rest)
    first = "".join(split_words(folded)[:1])
    unit = "times" if first in ("once", "twice") else _noun(folded.strip().partition(" ")[2])
    return (None, "") if first not in _COUNTS or unit.startswith(("hundred", "thousand")) else (_COUNTS[first], unit)


def _noun(folded: str) -> str:
    phrase = split_words(CLAUSE_END.split(folded)[0])[:2]
    return " ".join(takewhile(lambda word: word not in PREPOSITIONS | FILLER and not UNLESS.search(word), phrase))
