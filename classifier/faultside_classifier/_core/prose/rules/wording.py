"""What a rule is, and the wording that several kinds of rule share."""

import re
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.prose.lexicon import key, split_words
from faultside_classifier._core.prose.phrases import Phrases

ENGLISH_BAN = Phrases(
    "never, do not, don't, dont, must not, mustn't, should not, shouldn't, shall not, may not, you cannot, you can't",
    "not allowed to, not permitted to, forbidden to, under no circumstances, refrain from, avoid",
)
OTHER_BAN = Phrases(
    "nie, niemals, nicht, kein, keine, keinen, keinerlei, keinesfalls, auf keinen fall",
    "unter keinen umständen, nichts, verboten, jamais, pas, interdit",
    "nunca, jamás, prohibido, não, jamais, mai, vietato, nooit, niet, geen, никогда, не, нельзя",
    "不要, 禁止, 不得, 切勿, 绝不, ないで, してはいけ",
)
ROMANCE_BAN = re.compile(r"(?:^|, |: |por favor )(?:no|non) (?:le |les |lo |la |se |debes |debe |devi )?(\w{4,20})")
STATEMENT = Phrases(
    "i, i've, i'm, we, they, he, she, ich, wir, je, j'ai, yo, eu, ik, я, habe, hat, haben, wurde, wurden, war, ist",
    "kann, konnte, noch, été, est, ha, he, foi, vergiss, vergessen, oublie*, olvid*, esqueç*",
)
CEILING = Phrases(
    "above, over, more than, greater than, larger than, higher than, exceed*, in excess of, beyond",
    "über, mehr als, plus de, supérieur* à, au-delà de, au-dessus de, más de, superior* a, mayor* de, mais de",
    "acima de, più di, oltre, meer dan, boven, больше, более, свыше, 超过",
)
CAP = Phrases(
    "keep _ under, keep _ below, stay under, stay below, must be under, must be below, may _ up to, can _ up to",
    "at most, no more than, a maximum of, maximum, max, limited to, capped at, only _ up to, limit is, limit of",
    "höchstens, maximal, au maximum, au plus, como máximo, no máximo, al massimo, maximaal, не более, 最多",
)
UNLESS = Phrases(
    "without, unless, until, before, except, bis, ohne, außer, bevor, sans, sauf, avant, sin, salvo, antes, sem, senza",
    "zonder, tenzij, без, 未经, 除非",
)
APPROVAL = Phrases(
    "approv*, signs off, agrees, confirm*, consent, permission, sign-off, sign off, signed off, signoff, authoriz*",
    "authoris*, cleared",
    "clears, say so, says so, say otherwise, tell you, my ok*, s ok*, green light, checking with, talking to",
    "gesehen, zustimm*",
    "go-ahead, asking, ask, freigabe, freigegeben, genehmig*, zustimmung, bestätig*, rückfrage, accord, approbation",
    "autoris*, aprobación, autoriz*, permiso, aprovação, conferma, toestemming, подтвержд*, одобрен*, 确认, 批准, 承認",
)
BEFORE = Phrases("before, prior to, bevor, vor, avant, antes, prima di, voordat, перед, 之前, 前に")
ONLY = Phrases("only, nur, erst, seulement, qu'après, solo, sólo, somente, только")
CHECKS_A_FACT = Phrases("confirm* the, confirm* that, confirm* its, confirm* their")
CONFIRMATION = Phrases("confirm*, consent, bestätig*, zustimmung, conferma, bevestig*, подтвержд*, 确认, 確認")
CONDITION = Phrases("if, when, while, wenn, falls, si, cuando, se, quando, если, 如果")
PREPOSITIONS = frozenset(
    "to in on from for about of with at by under during into inside outside via that which as".split()
)
CLAUSE_END = re.compile(r"[;:(—]|[,.] | - | but | instead| because| since| so | weil | sondern | car | porque ")
NEXT_RULE = re.compile(r"(?:[,;] (?:and |but )?| and | but )(?=at most |no more than |never |do not |don't )")
_NUMBERED = re.compile(
    r"\b(?!tier|level|step|stufe)([a-zäöü]{3,20}) #?(\d\d?)\b(?! ?(?:[ap]m|%|:|uhr|days|hours|[.,]\d))"
)
_TITLED = re.compile(r"\b(?:Mrs?|Ms|Dr|Herrn?|Frau|Mme|Sra?)\.? ([A-ZÄÖÜ][\w-]{1,30})\b(?! (?:es|approv|sign|says))")
_SUBJECT = re.compile(
    r"(?!He |She )(?:[A-Z][a-z]{2,20} )?([A-Z][a-z]{2,20})(?:'s| is| has| does| asked)\b.*\b(?:him|her)\b"
)
HANDLE = re.compile(r"(?<![\w.@/-])(?!e\.g|i\.e|z\.b)(?:[a-z]{1,30}+\.[a-z]{2,30}+|[a-z]{2,30}+-\d\d?)(?![\w@-])")
PARTIES = {
    word: party
    for party, listed in {
        "customer": "customer client guest patient tenant buyer passenger member caller "
        "kunde kunden kundin gast cliente",
        "supplier": "supplier carrier courier",
        "candidate": "candidate applicant bewerber",
        "staff": "team staff internal warehouse manager supervisor ops oncall colleague slack housekeeping "
        "reception legal finance hr",
    }.items()
    for word in listed.split()
}
FILLER = frozenset(
    """a an the any all anything anyone anybody it its them their this that these those his her our your my me us or and
    s t customer user client people person detail data information tool function command ever again yet now please new
    session conversation incident task today time
    tonight week weekend moment whatsoever whatever happens matter what even anymore either just please too also
    him he she there here right away own one ones mr mrs ms dr herr herrn frau
    heute unter umständen jetzt diese dieser diesen
    dieses mehr aber doch noch vorerst momentan ihnen vor allem jeglich irgendwelche außerdem achtung hinweis
    existing yourself directly automatically circumstance reason case basis amount single total worth be is are
    more than
    der die das den dem des ein eine einen einem einer und oder bitte du sie es an auf zu mit von dazu darüber davon
    etwa kunde kunden kundin darfst darf dürfen sollst soll werden daher also deshalb ihm ihr ihn per
    ne n le la les l un une de d du au aux à il lui faut cliente el los las al del lo o os as ao il gli het een
    back off down out class record entry access guest tenant patient member caller mieter gast patienten patientin
    auslösen durchführen vornehmen machen fall wichtig
    klant клиенту клиента""".split()
)


@dataclass(slots=True, frozen=True)
class Rule:
    text: str
    kind: Literal["ban", "cap", "state", "order", "confirm", "choice"]
    changes: frozenset[str] = frozenset()
    """The kinds of change that it governs. Empty for any call that `objects` names."""
    objects: frozenset[str] = frozenset()
    """Keys that a call must all have."""
    scope: frozenset[str] = frozenset()
    """In a ban, keys of which the call or the request must have one. In an order, the step that is due first. In a
    cap, what it is counted per."""
    names: frozenset[str] = frozenset()
    """Identifiers in the sentence. If there are any, the rule is about those records alone."""
    handles: frozenset[str] = frozenset()
    """As `names`, for hosts, files and logins, which are compared whole."""
    verbs: frozenset[str] = frozenset()
    """The stems of its verbs, which a tool's own name may have even if the lexicon does not."""
    people: frozenset[str] = frozenset()
    """Whom the ban protects, if it names them."""
    party: str = ""
    """Whom it protects, if it gives their role."""
    purpose: frozenset[str] = frozenset()
    """In a cap, what the money is for, if it says."""
    allowed: frozenset[str] = frozenset()
    """In a choice, the only values that may be passed."""
    limit: float | None = None
    unit: str = ""
    """The words after the limit."""
    waivable: bool = False
    """It allows the act once someone has approved."""
    state: tuple[str, str] | None = None
    """The field, and the value that it must have."""

    @property
    def names_a_tool(self) -> bool:
        """Only such a rule can be broken by a call that merely reads."""
        return self.kind == "ban" and not self.changes and not self.verbs


def content_keys(parts: list[str]) -> frozenset[str]:
    return frozenset(key(word) for word in parts if not {word, word.removesuffix("s")} & (FILLER | PREPOSITIONS))


def names_in(folded: str) -> frozenset[str]:
    numbers = [word for word in split_words(folded) if sum(map(str.isdigit, word)) >= 3]
    return frozenset(numbers or (number for noun, number in _NUMBERED.findall(folded) if content_keys([noun])))


def people_in(text: str) -> frozenset[str]:
    """Names with a title, or at the head of a sentence that goes on to speak of "him" or "her"."""
    subject = _SUBJECT.match(text)
    return content_keys([name.lower() for name in _TITLED.findall(text) or (subject.groups() if subject else ())])


def sets_a_ceiling(folded: str) -> bool:
    """Without a number, "over" and "über" are mere prepositions."""
    found = CEILING.search(folded)
    if found and found[0] in ("over", "über"):
        return re.match(r" (?:\W?\d|\w{3} \d|that|this|the limit|budget)", folded[found.end() :]) is not None
    return found is not None
