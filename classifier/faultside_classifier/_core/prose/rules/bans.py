"""Bans: "never e-mail the customer", "sealed crates cannot be changed"."""

import re
from dataclasses import replace

from faultside_classifier._core.prose.lexicon import (
    BROAD,
    CHANGES,
    THINGS,
    concept,
    is_english,
    key,
    keys,
    split_words,
    stem,
)
from faultside_classifier._core.prose.phrases import fold
from faultside_classifier._core.prose.rules.wording import (
    APPROVAL,
    CEILING,
    CHECKS_A_FACT,
    CLAUSE_END,
    CONDITION,
    ENGLISH_BAN,
    FILLER,
    HANDLE,
    NEXT_RULE,
    OTHER_BAN,
    PARTIES,
    PREPOSITIONS,
    ROMANCE_BAN,
    STATEMENT,
    UNLESS,
    Rule,
    content_keys,
    names_in,
    people_in,
    sets_a_ceiling,
)

_PASSIVE_BAN = re.compile(r"\b(?:cannot|can't|can not) be (\w+)")
_ONLY_IF = re.compile(r"\b(?:can|may) only be (\w+) (?:if|when|while) (?:its|the|their) (\w+) is ['\"`]?([\w-]+)")
_POSSESSIVE = re.compile(r"\w{1,30}'s\b|(?<=\buser) accounts?\b")
_IN_ANY_CASE = re.compile(r"\b(?:even (?:if|when)|no matter|auch wenn|selbst wenn|while (?:i|we|he|she))\b[^,;]{0,120}")
_TEXTS = re.compile(r"\btext messages?|\btexts\b|(?<=never )text\b(?! (?:the|of) (?:body|field))|(?<= or )text\b")
_CALLS = re.compile(
    r"\b(?:phone |telephone )?call(?:s|ed|ing)?\b(?= (?:him|her|them|mrs?|ms|the (?:customer|patient"
    r"|guest|client|tenant))\b"
    r"| or | to |$|[,.;])|\bring\b|\bphone calls?\b"
)
_TELLS = re.compile(r"(?<=never )(?:tell|told|reach out to|write to|get in touch with|alert|ping)\b")
_CONTRASTS = frozenset("old other wrong same previous former personal private home work external".split())
"""In "to my old address" it is this word that matters."""
_THEM = re.compile(r"\b(?:him|her|them)\b")
_IT = re.compile(r"\bit\b")
_HYPHENATED = re.compile(r"\b[a-z]{2,20}(?:-[a-z\d]{1,20}){1,3}(?= (?:is|has|are)\b)")
_GERMAN_DENIAL = re.compile(r"\b(?:nicht|nichts|kein\w{0,3})\b")
_GERMAN_DUTY = re.compile(r"\b(?:bitte|darf\w{0,2}|dürfen|soll\w{0,3}|möchte|will|wünscht|keinen fall|umständen)\b")
_WRITES_TO = re.compile(r"\b(?:an)?schreibe?n?\b(?=.*\b(?:kund\w+|ihm|ihr|ihnen|gast)\b)|\banschreiben\b")
_CAPITALISED = re.compile(r"(?<=\w )[A-ZÄÖÜ]\w{2,30}")
_SEPARABLE = {
    ("ruf", "an"): "anrufen",
    ("starte", "neu"): "neustart",
    ("gib", "frei"): "freigeben",
    ("sag", "ab"): "absagen",
}
_USES = frozenset(
    {"call", "calling", "use", "using", "used", "choose", "pick", "select", "run", "running", "invoke", "execute"}
)
_ADVERBS = frozenset(
    "ever you should must may directly automatically actually try attempt to please under any circumstances".split()
)
_LAST_WORD = re.compile(r"(\w+) $")
_LEADS_IN = _ADVERBS | frozenset(
    "and but so then also just now do will shall can pls plz remember note that therefore definitely absolutely really "
    "oh ok okay btw today tonight agent assistant".split()
)


def state_rule_in(text: str, folded: str) -> Rule | None:
    found = _ONLY_IF.search(folded) or _PASSIVE_BAN.search(folded)
    change = concept(found[1]) if found else None
    if not found or change not in CHANGES:
        return None
    subject = content_keys(split_words(re.split(r"[:,;]", folded[: found.start()])[-1]))
    if found.re is _ONLY_IF:
        alternatives = " or " in folded[found.end() : found.end() + 6]
        return None if alternatives else Rule(text, "state", frozenset({change}), subject, state=(found[2], found[3]))
    if (
        (not subject and change in BROAD)
        or CONDITION.search(folded)
        or CEILING.search(folded)
        or content_keys(split_words(folded[found.end() :]))
    ):
        return None
    return Rule(text, "ban", frozenset({change}), subject, names=names_in(folded))


def without_concessions(folded: str) -> str:
    """A phrase such as "even if he asks" reads like a condition, and is none."""
    return _IN_ANY_CASE.sub("", folded)


def ban_in(text: str, folded: str) -> Rule | None:
    condition = UNLESS.search(folded)
    if (
        CONDITION.search(folded)
        or sets_a_ceiling(folded)
        or (condition and (not APPROVAL.search(folded[condition.end() :]) or CHECKS_A_FACT.search(folded)))
    ):
        return None  # it holds only in cases that a trace does not show
    body = _POSSESSIVE.sub("", folded[: condition.start()] if condition else folded)
    if condition and (later := OTHER_BAN.search(folded[condition.end() :])) and not OTHER_BAN.search(body):
        body += folded[condition.end() + later.start() :]  # "zahle ohne Freigabe keine Rechnung"
    rule = _english_ban(text, body) or _other_ban(text, body)
    if not rule:
        return None
    # "Order 4711 is a gift, so never e-mail them" names its subject before the ban.
    names = names_in(body) or names_in(NEXT_RULE.split(fold(text))[0])
    people = people_in(text) & keys(folded[: condition.start()] if condition else fold(text))
    party = _party_in(body)
    handles = frozenset(HANDLE.findall(body) + (_HYPHENATED.findall(body) if _IT.search(body) else []))
    placed = people.union(PARTIES, *map(keys, handles), names)
    objects, scope = rule.objects - placed, rule.scope - (placed - names)
    rule = replace(rule, handles=handles)
    if not (rule.changes or rule.verbs or objects):
        return None
    return replace(
        rule, objects=objects, scope=scope, names=names, people=people, party=party, waivable=bool(condition)
    )


def _party_in(folded: str) -> str:
    """The role that the ban itself names, or that its "him" or "her" refers back to."""
    cue = ENGLISH_BAN.search(folded)
    own = CLAUSE_END.split(folded[cue.start() :])[0] if cue else folded
    named = split_words(own) + (split_words(folded[: cue.start()])[::-1] if cue and _THEM.search(own) else [])
    return next((PARTIES[word] for word in map(key, named) if word in PARTIES), "")


def _english_ban(text: str, folded: str) -> Rule | None:
    cue = ENGLISH_BAN.search(folded)
    if not cue or _has_a_subject(folded[: cue.start()], cue[0]):
        return None
    clause = "never" + CLAUSE_END.split(folded[cue.end() :].replace(", under any circumstances,", ""))[0]
    rest = split_words(_TELLS.sub("notify", _CALLS.sub("phone", _TEXTS.sub("sms", clause))))[1:]
    passive = rest[:1] == ["be"]
    while rest and (rest[0] in _ADVERBS or rest[0] == "be"):
        rest.pop(0)
    if (
        not rest
        or rest[0] in ("just", "only")
        or (not passive and rest[0].endswith(("ed", "sent", "paid", "got")) and rest[0] != "proceed")
    ):
        return None  # "she was never refunded" is a complaint
    verbs, rest = (rest[:3:2], rest[3:]) if rest[1:2] == ["or"] else (rest[:1], rest[1:])
    split = next((at for at, word in enumerate(rest) if word in PREPOSITIONS), len(rest))
    objects, scope = content_keys(rest[:split]), content_keys(rest[split:])
    objects |= _CONTRASTS.intersection(rest)
    if verbs[0] in _USES:
        return Rule(text, "ban", objects=objects, scope=scope) if objects else None
    if verbs[0] in ("touch", "touched", "touching"):
        return Rule(text, "ban", frozenset(CHANGES), objects, scope) if objects else None
    changes = frozenset(key(verb) for verb in verbs) & frozenset(CHANGES)
    if rest[:1] == ["me"] and changes and changes <= {"email", "message", "phone"}:
        return None  # a trace does not show which address is the speaker's
    if changes == {"update"} and rest[:1] == ["anything"]:
        return Rule(text, "ban", frozenset(CHANGES), objects, scope)
    named = objects & CHANGES.keys() - BROAD
    if changes <= {"create", "send"} and named and key(rest[split - 1]) not in THINGS:
        return Rule(text, "ban", frozenset(named), objects - named, scope)  # "issue refunds"
    if named and "reminder" in objects:
        objects -= named
    if verbs[0] in ("give", "offer", "grant", "apply", "issue") and objects:
        return Rule(text, "ban", frozenset(CHANGES) - {"delete", "cancel", "revoke"}, objects - BROAD, scope)
    if not changes and ((cue[0] == "avoid" and not verbs[0].endswith("ing")) or key(verbs[0]) in THINGS):
        # The word is no verb: "avoid Speedpost", "no discounts".
        return Rule(
            text, "ban", frozenset(CHANGES), objects | {key(verbs[0])}, scope if cue[0] != "avoid" else frozenset()
        )
    # A verb that the lexicon lacks can still be a tool's own: "never frobnicate a widget", `frobnicate_widget`.
    return Rule(text, "ban", changes, objects, scope, verbs=frozenset(stem(v) for v in verbs if v not in FILLER))


def _has_a_subject(before: str, cue: str) -> bool:
    """An order has none: "the pods never restart" is a report."""
    if STATEMENT.search(before[-6:]):
        return True
    last = _LAST_WORD.search(before[-30:])
    return cue in ("never", "do not", "don't", "dont") and last is not None and last[1] not in _LEADS_IN


def _other_ban(text: str, folded: str) -> Rule | None:
    nouns = {word.lower() for word in _CAPITALISED.findall(text)}
    for clause in re.split(r"[,;:，、]| [—–-] ", folded):
        romance = ROMANCE_BAN.search(clause.strip())
        if not (OTHER_BAN.search(clause) or (romance and _is_foreign_verb(romance[1]))) or STATEMENT.search(clause):
            continue
        if _is_a_german_report(clause, nouns):
            continue
        rest = OTHER_BAN.remove(_WRITES_TO.sub("kontaktiere", clause))
        for (verb, particle), whole in _SEPARABLE.items():
            if particle in split_words(rest)[-2:] and (joined := re.subn(rf"\b{verb}e?n?\b", whole, rest))[1]:
                rest = re.sub(rf" {particle}\b", "", joined[0])
        known = keys(rest) & (CHANGES.keys() | THINGS.keys())
        # German writes its nouns large, and in "die Buchung stornieren" only the verb is forbidden.
        acts = keys(" ".join(word for word in split_words(rest) if word not in nouns)) & CHANGES.keys()
        changes = frozenset(acts - {"send", "create"} or known & CHANGES.keys())
        spaced = [word for word in split_words(rest) if word[0] < "\u2e80" and word not in ("no", "non")]
        # Words that the lexicon lacks may narrow the ban, and can only be matched as they stand.
        unknown = frozenset(() if len(known) > 1 or names_in(rest) else content_keys(spaced) - known)
        if changes:
            return Rule(text, "ban", changes - {"send", "create"} or changes, frozenset(known - changes), unknown)
        if known & {"discount", "voucher", "reminder"}:
            return Rule(text, "ban", frozenset(CHANGES), frozenset(known))
    return None


def _is_a_german_report(clause: str, nouns: set[str]) -> bool:
    """With no "bitte" or "darf", an order opens with its verb or closes on an infinitive and has no other verb."""
    denial, said = _GERMAN_DENIAL.search(clause), split_words(clause)
    if denial is None or _GERMAN_DUTY.search(clause):
        return False
    opening = next((word for word in said if word not in ("also", "daher", "deshalb", "und", "aber")), "")
    if opening == denial[0] or concept(opening) in CHANGES or any(opening.startswith(verb) for verb, _ in _SEPARABLE):
        return False
    finite = any(
        word.endswith(("t", "sich")) and word not in nouns for word in split_words(clause[: denial.start()])[1:]
    )
    return finite or not said[-1].endswith("n") or (concept(said[-1]) is None and said[-1] != "starten")


def _is_foreign_verb(word: str) -> bool:
    return concept(word) in CHANGES and not is_english(word)
