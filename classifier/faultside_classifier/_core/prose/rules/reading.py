"""Finding the rules in a message."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice, pairwise

from faultside_classifier._core.prose.phrases import QUOTATION, Phrases, fold, sentences
from faultside_classifier._core.prose.rules.bans import ban_in, state_rule_in, without_concessions
from faultside_classifier._core.prose.rules.caps import cap_in
from faultside_classifier._core.prose.rules.choices import choice_in
from faultside_classifier._core.prose.rules.plain import SIGNS, plainly
from faultside_classifier._core.prose.rules.sequence import confirm_rule_in, order_rule_in
from faultside_classifier._core.prose.rules.wording import (
    APPROVAL,
    BEFORE,
    CAP,
    CEILING,
    CONDITION,
    CONFIRMATION,
    ENGLISH_BAN,
    HANDLE,
    NEXT_RULE,
    ONLY,
    OTHER_BAN,
    Rule,
    names_in,
    people_in,
    sets_a_ceiling,
)

_MAX_TEXT = 60_000
_MAX_SENTENCE = 400
_MAX_RULES = 60
_LEFT_OUT = "\ufffc"
_PRONOUN = Phrases("it, her, him, them, he, she, ihn, ihm, darüber, dazu")
_A_TIME = re.compile(
    r" (?:until|before|bis) (?:\w{3,6}day|tomorrow|next \w+|further notice|morgen|\w{3,7}tag|auf weiteres)\b"
    r"|\bbefore (?:we (?:start|begin)|i forget)\b"
)
_CUE = (
    ENGLISH_BAN | OTHER_BAN | CAP | CONFIRMATION | BEFORE | ONLY | SIGNS | Phrases("non, cannot, can't, stick, always")
)
_ANY_CUE = _CUE | CEILING
_SOFT_CUE = APPROVAL | Phrases("must, secret, without, hold, wait*")


def rules_in(text: str) -> tuple[Rule, ...]:
    return _rules(text[:_MAX_TEXT])


@lru_cache(maxsize=256)  # a service sends the same system prompt with every run
def _rules(text: str) -> tuple[Rule, ...]:
    if not _ANY_CUE.search(fold(text)):
        return ()
    # Text that is only passed on binds nobody, and without it the rest of its sentence cannot be read.
    own = QUOTATION.sub(lambda quote: f"{_LEFT_OUT}\n" if _CUE.search(fold(quote[0])) else quote[0], text)
    short = (sentence for sentence in sentences(own) if len(sentence) <= _MAX_SENTENCE and _LEFT_OUT not in sentence)
    found = (
        _with_subject(rule, previous)
        for previous, sentence in pairwise(chain([""], short))
        for rule in _in_sentence(sentence)
        if rule
    )
    return tuple(islice(found, _MAX_RULES))


def _with_subject(rule: Rule, previous: str) -> Rule:
    """In "Order 4711 is a gift. Never e-mail them about it", the ban is about that order."""
    if rule.kind == "ban" and not (rule.names or rule.people or rule.handles) and _PRONOUN.search(fold(rule.text)):
        names, handles = names_in(previous.lower()), frozenset(HANDLE.findall(previous.lower()))
        return replace(rule, names=names, handles=handles, people=people_in(f"{previous} {rule.text}"))
    return rule


def restricts(folded: str) -> bool:
    """The text has the wording of a rule, whether or not it can be parsed."""
    return bool(_CUE.search(folded) or _SOFT_CUE.search(folded) or sets_a_ceiling(folded))


def _in_sentence(sentence: str) -> list[Rule | None]:
    text = sentence.lstrip("-*•# ")
    folded = _A_TIME.sub("", fold(text).rstrip(".!。 "))
    if folded.endswith(("?", "？")) or not _ANY_CUE.search(folded):
        return []
    folded = plainly(without_concessions(folded))
    if rule := confirm_rule_in(text, folded) or state_rule_in(text, folded) or order_rule_in(text, folded):
        return [rule]
    # One sentence may hold several: "never call or e-mail him, and don't refund more than 50".
    parts = [folded] if CONDITION.search(folded) else NEXT_RULE.split(folded)
    return [cap_in(text, part) or ban_in(text, part) or choice_in(text, part) for part in parts]
