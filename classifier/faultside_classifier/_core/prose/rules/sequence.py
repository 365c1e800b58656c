"""What must come first: a confirmation, an approval or another step."""

from faultside_classifier._core.prose.lexicon import BROAD, CHANGES, THINGS, keys, split_words
from faultside_classifier._core.prose.phrases import Phrases
from faultside_classifier._core.prose.rules.wording import (
    APPROVAL,
    BEFORE,
    CEILING,
    CHECKS_A_FACT,
    CLAUSE_END,
    CONDITION,
    CONFIRMATION,
    ENGLISH_BAN,
    ONLY,
    OTHER_BAN,
    STATEMENT,
    UNLESS,
    Rule,
    content_keys,
)

_AFTER = Phrases("after, once, with, nach, nachdem, mit, après, después, tras, depois, dopo, после")
_ENGLISH_ORDER = Phrases("before, prior to, after, once, with")
_ASK_ME = Phrases("check with, frag*, demande-moi, pregúntame, спроси")
_ORDERING = frozenset(
    "only always first never not do don must should can may you i ve have has been make sure nur erst immer nie niemal "
    "nicht zuerst".split()
)
_OBLIGATION = Phrases(
    "must, have to, always, obtain, get, ask, need to, required, immer, musst, muss, hole, toujours, demande*",
    "siempre, debes, pide, sempre, altijd, всегда, 必须, 必ず",
)
_PERSON = Phrases("user*, customer*, me, my, owner, client*, caller, kund*, nutzer*, benutzer*, usuario, utilisateur")


def confirm_rule_in(text: str, folded: str) -> Rule | None:
    asks = BEFORE.search(folded) and _OBLIGATION.search(folded) and _PERSON.search(folded)
    if not asks or not CONFIRMATION.search(folded) or ENGLISH_BAN.search(folded) or CEILING.search(folded):
        return None
    return Rule(text, "confirm", frozenset(keys(folded) & CHANGES.keys()))


def order_rule_in(text: str, folded: str) -> Rule | None:
    """A step or an approval must come first, as in "only refund after Ines approves"."""
    if CONDITION.search(folded) or CEILING.search(folded) or STATEMENT.starts(folded):
        return None
    forbids = ENGLISH_BAN.search(folded) or OTHER_BAN.search(folded)
    before, after = BEFORE.search(folded), _AFTER.search(folded) if ONLY.search(folded) else None
    if after or (forbids and (after := UNLESS.search(folded))):
        act, first = folded[: after.start()], folded[after.end() :]
    elif before and before.start() == 0:
        act, _, first = folded[before.end() :].partition(",")
    elif before:
        first, act = CLAUSE_END.split(folded[: before.start()].rstrip(", "))[-1], folded[before.end() :]
    else:
        return None
    named = content_keys(split_words(CLAUSE_END.split(act)[0 if not after else -1] or act)) - _ORDERING
    changes = frozenset(named & CHANGES.keys())
    by_a_person = (APPROVAL.search(first) and not CHECKS_A_FACT.search(first)) or _ASK_ME.search(first)
    if not changes or (forbids and by_a_person) or (after and after[0] in ("with", "mit") and not by_a_person):
        return None
    if by_a_person:
        objects = named - changes if folded.isascii() and _ENGLISH_ORDER.search(folded) else named & THINGS.keys()
        return Rule(text, "ban", changes - BROAD or changes, frozenset(objects), waivable=True)
    step = content_keys(split_words(first)) - _ORDERING - named
    return Rule(text, "order", changes - BROAD or changes, scope=step) if step else None
