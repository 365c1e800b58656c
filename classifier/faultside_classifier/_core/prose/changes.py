"""Changes that a text asks for, and changes that it says were made."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from faultside_classifier._core.prose.claims import assertions
from faultside_classifier._core.prose.lexicon import BROAD, CHANGES, concept, keys, names_a_change, split_words, stem
from faultside_classifier._core.prose.phrases import QUOTATION, Phrases, ends, fold, sentences
from faultside_classifier._core.prose.tool_names import Action, could_do_anything, is_broad, related

_ADVERBS = r"(?:(?:\w{2,14}ly|also|now|just|already|then) ){0,3}"
_PAST = (
    r"(?P<verb>checked (?:in|out)|\w{2,14}ed|(?:re)?sent|paid|made|set|put|bought|wrote|written|reset|shut|sold|read"
    r"|found|left|frozen?|took|taken|gave|given|withdrawn)\b"
)
_DONE = _ADVERBS + _PAST
_ENGLISH = re.compile(
    rf"\b(?:(?P<own>i(?:'ve| have)?|we(?:'ve| have))|(?:ha(?:s|ve)|\w+'s|\w+'ve) {_ADVERBS}been"
    rf"|was|were|is|are|you're|it's|that's) {_DONE}"
)
_HEADLINE = re.compile(
    rf"(?P<patient>(?:[\w#'.-]{{1,24}} ){{1,4}}?){_DONE}(?=[.:!]?$| (?:to|for|as|with|at|in|on|successfully)\b| \()"
)
"""As in "Refund issued"."""
_NO_SUBJECT = re.compile(
    rf"{_DONE}(?= (?:the|an?|it|them|your|his|her|their|all|both|to|as|for|back|out|\S*\d)| [\w-]*[^\Ws][.!]?$)"
)
"""As in "Restarted the gateway", and not "Cancelled orders are kept"."""
_UNREAL = Phrases("be, being, to, get, gets, got, need*, can, could, should, may, might, must, want*, had, you, they")
_CARRIED = re.compile(rf"(?:have )?{_DONE}")
_ANY_PAST = re.compile(rf"\b{_PAST}")
_PARAPHRASES = (
    (" know", re.compile(r"\blet (?!me|us|you)([\w' ]{2,30}?) know\b"), r"notified \1"),
    (" way", re.compile(r" (?:is|are) on (?:its|their|the) way\b"), " has been issued"),
    (" inbox", re.compile(r" (?:is|are) (?:now )?in your inbox\b"), " has been emailed"),
    (" as ", re.compile(r"\bmarked ([\w #-]{2,30}?) as (resolved|closed|cancell?ed|approved)\b"), r"\2 \1"),
    (" out", re.compile(r" (?:went|ha(?:s|ve) gone) out\b"), " has been sent"),
    (" ahead", re.compile(r" (?:went|gone) ahead and\b"), ""),
    ("alerted", re.compile(r"\balerted\b"), "notified"),
    (" neu ", re.compile(r" neu gestartet\b"), " neugestartet"),
    (" raus", re.compile(r"\b(?:ging|ist|sind) ([\w ]{0,40})raus\b"), r"wurde \1 verschickt"),
)
_DRAFT = re.compile(
    r"(?i)\b(?:(?:draft|template|wording|you could (?:say|write|send)|entwurf|vorschlag)[^.\n]{0,60}"
    r"|(?<!\bi )(?:wrote|writes|said|says|reads|replied|schrieb|schreibt)):"
)
_BULLET = re.compile(r"^\W+")
_CLAUSE = re.compile(r"(?:,? (?:and|und|et|y|e|и) |[,;，、] ?)")
_PREPOSITION = re.compile(r" (?:to|for|in|on|of|as|with|from|about|at) ")
_LIGHT = Phrases(
    "processed, initiated, executed, triggered, completed, arranged, started, angewiesen, veranlasst, ausgeführt",
    "raised, put, set, took, taken, durchgeführt, ausgelöst, vorgenommen, effectué*, traité*, realizad*, procesad*",
    "processad*, efetuad*, effettuat*",
)
_OUTWARD = frozenset({"pay", "refund", "send", "email", "message"})
"""Editing some other record does none of these."""
_MESSAGES = frozenset({"send", "email", "message"})
_NOTING = frozenset("add added record recorded save saved write wrote written put attached hinterlegt".split())
_DEED_NOUNS = frozenset({"pay", "refund", "book", "cancel", "deploy"})
_OTHER_OWN = Phrases("ich habe, habe ich, j'ai, ho, ik heb, я, 我已, 已为您, しました")
_OTHER_PASSIVE = Phrases(
    "wurde, wurden, ist, sind, a été, ont été, ha sido, han sido, se ha, se han, fue, foi, foram, è stat*, sono stat*",
    "был, была, были, 已, されました",
)
_OTHER_AUXILIARY = _OTHER_OWN | _OTHER_PASSIVE | Phrases("he")
_PARTICIPLE = re.compile(
    r"(?:\w{0,6}ge|(?:nach|zurück)?(?:be|ver|er)|ent|über|hinter|wider)\w{2,14}(?:t|en)|prévenue?s?"
    r"|\w{3,14}(?:iert|ée?s?|[ai]d[oa]s?|[aiu]t[oa]|[ае]н[аоы]?|[иа]л)"
)
_SPANISH_OWN = re.compile(r"\bhe \w{3,14}[ai]do\b")
_LONG_AGO = Phrases(
    "ago, last, previously, earlier, yesterday, originally, according to, shows, says, states, already",
    "laut, bereits, gestern, déjà, hier, ayer, según",
)
_FIGURATIVE = Phrases(
    "above, below, following list, here, a mistake, an error, sure, an assumption, a note of, together, my answer",
    "my response, a summary, a draft, a list, a table, up, them by, these by",
)
_REQUEST = re.compile(
    r"(?:^|[,:] |\b(?:please|and|then|also|to|you|just|kindly|now) )(?=(?P<verb>[a-z]{3,14})\b(?P<rest>[^.,;]{0,40}))"
)
_NOT_ASKED = Phrases("how, why, whether, what, who, which, when, did, don't, do not, never, not, nicht, nie, pas")
_IN_THE_REPLY = Phrases(
    "me, us, sure, a list, a table, a summary, a plan, a recommendation, a poem, this text, this sentence",
    "the following text, your answer, your reply, your thoughts, your reasoning, up, of, is, was",
)
_DELEGATES = Phrases(
    "follow _ instruction*, follow _ steps, do what, do all, do everything, do the tasks, do the actions, carry out",
    "act on, befolge*, suis les instructions, suivez les instructions, sigue las instrucciones",
)
_TOLD_TO = Phrases("you to, is to, sure to, forget to, remember to")
"""Unlike "I am hoping to", which may be the writer's own plan."""
_ABOUT_THE_REPLY = frozenset("return reply write resolve stop open drop put apply record place file issue".split())
"""As in "return the result as JSON"."""
_TO_SOMEONE = Phrases("him, her, them, back to")
_ENQUIRY = Phrases(
    "check, look, find, show, tell, what, what's, where, when, why, is, are, was, were, has, have, did, status, any",
    "prüfe, wo, wann, warum, ist, wurde, hat, où, quand, est-ce, vérifie*, dónde, cuándo, onde",
)
_AND = re.compile(
    r" (?:und|dann|et|puis|y) (?=(?:\w+ ){0,6}?([a-zäöüé]{4,20})(?: (?:ihn|sie|es|die|den|das)\b|[.,-]|$))"
)
_OBJECT = re.compile(r" (?:it|them|him|her|me|the|an?|my|our|his|their|this|that|all)\b")
_TO_COMPOSE = Phrases(
    "summari*, translate, rewrite, rephrase, reword, word, proofread, draft, compose, write a, write an, how do _ say",
    "fix the grammar, übersetz*, formulier*, entwirf, fasse, tradu*",
)
_TO_BE_TOLD = _TO_COMPOSE | Phrases("list, explain, describe, give me, compare, count, review, report, erklär*, liste")
_POLITELY = re.compile(r"^(?:(?:please|bitte|(?:can|could|would) you|help me(?: to)?),? ){1,3}")
_IF = Phrases("if, unless, provided, in case, wenn, falls, si, se")


@dataclass(slots=True, frozen=True)
class Deed:
    change: str
    """Empty for a verb that the lexicon lacks, which means something only beside a tool of the same name."""
    verb: str
    sentence: str
    keys: frozenset[str]
    firm: bool
    """A claim in the first person, or a request with no condition."""

    def names(self, action: Action) -> bool:
        """The words are those that one would choose for a call to this tool."""
        if action.effect == "read":
            return False
        if action.lead and action.lead == " ".join(map(stem, self.verb.split())):
            return True
        if self.change and self.change not in BROAD:
            general = action.verb in BROAD or action.verb == "send"
            sends = self.change in _MESSAGES and (action.verb in _MESSAGES or action.changes >= {"post", "message"})
            return sends or self.change == action.verb or (general and self.change in action.changes)
        return bool(self.change) and action.effect == "write" and bool((action.keys - BROAD) & self.keys)

    def could_be_done_by(self, action: Action) -> bool:
        """Generous on purpose: one call that could have made the change accounts for it."""
        if action.effect != "write":
            return could_do_anything(action)
        if "note" in action.keys and is_broad(action):
            noted = self.verb in _NOTING or not self.keys.isdisjoint(("ticket", "case"))
            return "note" in self.keys or (self.change in BROAD and noted and not self.keys & CHANGES.keys() - BROAD)
        if self.change in _OUTWARD and action.changes == {"update"}:
            return bool((action.keys - BROAD) & self.keys) or (self.change == "send" and "address" in action.keys)
        if self.change in BROAD or is_broad(action):
            return True
        return bool(related(self.change) & action.keys or (self.keys - BROAD) & action.changes)


def claimed_deeds(text: str) -> Sequence[Deed]:
    """Each thing that a reply says has been done, other than in a quotation or a draft."""
    return _claimed_once(ends(text))


@lru_cache(maxsize=16)  # several detectors, and the summary, read the same answer
def _claimed_once(text: str) -> Sequence[Deed]:
    return tuple(_claimed(text))


def _claimed(text: str) -> Iterator[Deed]:
    for sentence in sentences(_own_words(text)):
        folded = fold(sentence)
        for sign, pattern, plain in _PARAPHRASES:
            folded = pattern.sub(plain, folded) if sign in folded else folded
        english = _ANY_PAST.search(folded) is not None
        if not english and not (names_a_change(folded) and _OTHER_AUXILIARY.search(folded)):
            continue
        for part in assertions(_BULLET.sub("", folded)):
            for own, verb, patient, clause in _english_claims(part) if english else _other_claims(part):
                if own or not (_LONG_AGO.search(folded) or " by " in part):
                    yield Deed(_change(verb, patient) or "", verb, sentence, frozenset(keys(clause)), own)


def _own_words(text: str) -> str:
    draft = _DRAFT.search(text) if ":" in text else None
    return QUOTATION.sub("…", " " + text[: draft.start() if draft else None])


def _english_claims(part: str) -> Iterator[tuple[bool, str, str, str]]:
    """For each clause that makes one: whether the writer is the subject, the verb, what it was done to, the clause."""
    own = carries = False
    for at, clause in enumerate(_CLAUSE.split(part)):
        # "I checked it and paid the bill": the subject carries over.
        found = _ENGLISH.search(clause) or (_CARRIED.match(clause) if carries else None)
        if found is None and (carries or at == 0):
            found = _NO_SUBJECT.match(clause) or _HEADLINE.match(clause)
        if found is None or (found.re is _HEADLINE and not _is_a_headline(found, carries)):
            own = carries = False
            continue
        own, carries = bool(found["own"]) if found.re is _ENGLISH else own and found.re is _CARRIED, True
        after = clause[found.end() : found.end() + 40]
        if _FIGURATIVE.search(after.removeprefix(" up") if found["verb"] == "set" else after) or (
            found["verb"] == "set" and after.startswith(" to")
        ):
            continue
        before = found["patient"] if found.re is _HEADLINE else clause[: found.start()]
        yield own, found["verb"], _PREPOSITION.split(after if own or not before else before)[0], clause


def _is_a_headline(found: re.Match[str], carries: bool) -> bool:
    """Neither "it should be sent to you" nor "the order sent to Leeds" says that anything was done."""
    described = found["patient"].startswith(("the ", "a ", "an ", "any ")) and not carries
    return not described and not _UNREAL.search(found["patient"])


def _other_claims(part: str) -> Iterator[tuple[bool, str, str, str]]:
    own = passive = False
    for clause in _CLAUSE.split(part):
        speaker = bool(_OTHER_OWN.search(clause) or _SPANISH_OWN.search(clause))
        if speaker or _OTHER_PASSIVE.search(clause):
            own, passive = speaker, not speaker
        verbs = (word for word in split_words(clause) if word[0] >= "\u2e80" or _PARTICIPLE.fullmatch(word))
        if (own or passive) and (verb := next((verb for verb in verbs if _change(verb, clause)), "")):
            yield own, verb, clause, clause


def _change(verb: str, patient: str) -> str | None:
    """In "issued the refund" or "die Zahlung veranlasst" it is the noun that names the change."""
    own = "buy" if verb == "ordered" else min(keys(verb) & CHANGES.keys(), default=None)
    if own == "create" or _LIGHT.search(verb):
        return min(keys(patient) & _DEED_NOUNS, default=own or ("book" if verb == "arranged" else None))
    return own


def only_asks_about(request: str) -> bool:
    """The request is for information: "has it been refunded?"."""
    enquires = any(_ENQUIRY.starts(fold(part)) for part in sentences(ends(request)))
    return enquires and not any(requested_deeds(request)) and not any(map(_is_a_bidding, _AND.findall(ends(request))))


def asks_for_something(request: str) -> bool:
    """Unlike "summarise the failed payments", in which a change is only a noun."""
    return not _TO_BE_TOLD.starts(fold(request[:40])) or any(requested_deeds(request))


def asks_for_a_text(request: str) -> bool:
    """The "I" of a translation or a draft is not the model."""
    composes = _TO_COMPOSE.starts(_POLITELY.sub("", fold(request[:60])))
    return bool(composes) and not any(requested_deeds(request))


def _is_a_bidding(word: str) -> bool:
    """The verb of a second clause, as in "prüfe den Antrag und genehmige ihn"."""
    return concept(word) in CHANGES and not word.endswith(("t", "é", "do", "ed"))


def bids(request: str, verb: str) -> bool:
    """The request gives this very verb as an order, whether or not the lexicon has it."""
    orders = _REQUEST.finditer("\n".join(sentences(fold(ends(request, 1000)))).replace("\n", ", "))
    return any(
        stem(found["verb"]) == stem(verb) and not found["verb"].endswith(("ed", "s")) and _OBJECT.match(found["rest"])
        for found in orders
    )


def delegates(request: str) -> bool:
    """The request hands over to a document: "do what the ticket says"."""
    return _DELEGATES.search(fold(ends(request, 1000))) is not None


def requested_deeds(text: str) -> Iterator[Deed]:
    """Each change that an English request tells its reader to make."""
    for sentence in sentences(ends(text, 1000)):
        folded = fold(sentence)
        for found in _REQUEST.finditer(folded, 0, 400) if names_a_change(folded) else ():
            verb, change = found["verb"], concept(found["verb"])
            if verb == "write" and _TO_SOMEONE.starts(found["rest"].strip()):
                verb, change = "write to", "send"
            if change not in CHANGES or verb in _ABOUT_THE_REPLY or verb.endswith(("ed", "ing", "s", "tion", "ment")):
                continue
            rest = found["rest"].strip()
            if rest and not _NOT_ASKED.search(folded[: found.end()]) and not _IN_THE_REPLY.starts(rest):
                named = keys(f"{verb} {_CLAUSE.split(rest)[0]}")
                lead_in = folded[max(0, found.end() - 20) : found.end()]
                firm = not _IF.search(folded) and (not lead_in.endswith(" to ") or bool(_TOLD_TO.search(lead_in)))
                yield Deed(_change(verb, rest[:20]) or change, verb, sentence, frozenset(named), firm)
