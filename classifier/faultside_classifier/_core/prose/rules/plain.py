"""The many ways to forbid something, put into one: "hold off on reminders" becomes "never reminders"."""

import re

from faultside_classifier._core.prose.lexicon import CHANGES, concept
from faultside_classifier._core.prose.phrases import Phrases

_START = r"(?:^|(?<=[:,;—–] )|(?<=—)|(?<= - )|(?<=please )|(?<= so )|(?<= and )|(?<= but ))"
_THING = r"(?P<thing>(?!so |and |but |please )(?:[\w#'@./-]{1,40}+ ){1,8}?)"
_WANT = r"(?:want|wish|like)"
_AN_ACT = (
    r"(?:\w+ )?(?:\w{3,14}ing|e-?mails?|texts?|text messages|sms|messages|calls|reminders?|notifications?|letters"
    r"|refunds?|charges|discounts?|credits?|vouchers?|upgrades?|deploy\w*|releases|restarts?|reboots?|delet\w+"
    r"|cancellations?|payments?|payouts?|transfers|purchases|changes|edits|merges|substitut\w+|rollbacks?"
    r"|bookings)\b"
)
_NOT_A_REPORT = r"(?! (?:\w+ed|has|have|had|were|are|is|was|yet|so far|found|left|came|went|from|since|in the last)\b)"
_ENDS_A_STATE = {
    "open": "close",
    "active": "cancel or stop",
    "enabled": "stop",
    "running": "stop or restart",
    "up": "stop or restart",
    "locked": "enable",
    "blocked": "enable",
    "frozen": "enable",
    "disabled": "enable",
    "private": "share or post",
    "unpaid": "pay",
    "unpublished": "post",
}
_MUST = r"(?:has to|have to|must|needs? to|should|is to)"
_FORMS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\b(?:under|in) no (?:circumstances?|case)(?: (?:should|may|must|are) you(?: to)?)?", "never"),
        (r"\bon no account(?: (?:should|may|must) you)?", "never"),
        (rf"\b(?:i|we) (?:really )?(?:don't|do not) {_WANT} you(?: to)?", "never"),
        (r"\b(?:i|we)(?:'d| would) (?:rather|prefer) (?:that )?you (?:didn't|did not|not|don't)", "never"),
        (r"\b(?:make sure|be sure|be careful|take care|remember|try) (?:not to|to not|never to)", "never"),
        (r"\b(?:we|you)(?: are|'re) not (?:allowed|permitted|supposed|authori[sz]ed) to", "never"),
        (r"\b(?:you are|you're) not to|\bwe (?:must not|mustn't|must never|may not)|\bnobody (?:may|should)", "never"),
        (r"\b(?:asked|requested|told|prefers?|wishes)(?: us)? (?:not|never) to(?: be| receive| get)?", ", never"),
        (rf"(?<!\bi )(?<!\bwe )\b(?:doesn't|does not) {_WANT}(?: us to| to be| to receive| to get| any)", ", never"),
        (rf"\b(?:doesn't want|does not want|wants no|asked for no)(?= {_AN_ACT})", ", never"),
        (rf"\b(?:opted out (?:of|from)|unsubscribed from)(?= {_AN_ACT})", ", never"),
        (rf"{_START}(?:hold off(?: on)?|hold back|skip|(?:absolutely |strictly )?no(?: more| further)?)"
         rf"(?: all| any)?(?= {_AN_ACT}{_NOT_A_REPORT})", "never"),
        (rf"{_START}(?:just )?(?:leave|keep) {_THING}(?:alone|untouched|unchanged|as (?:it )?is|as they are)",
         r"never touch \g<thing>"),
        (rf"{_START}(?:hands off|stay away from|keep away from|steer clear of)", "never touch"),
        (rf"{_START}{_THING}(?:is|are) (?:strictly )?off[ -]limits", r"never touch \g<thing>"),
        (rf"{_START}{_THING}{_MUST} (?:stay|remain) (?:untouched|unchanged|as it is)", r"never touch \g<thing>"),
        (rf"{_START}(?P<act>{_AN_ACT}(?: [\w#-]+){{0,4}}?) (?:is|are) (?:strictly )?"
         r"(?:off the table|not allowed|not permitted|forbidden|prohibited|banned|not an option)", r"never \g<act>"),
        (r"\b(?:this is|you are|you're|stay|work in) (?:a |in |strictly )?read-only\b.*", ", never change anything"),
        (r"\b(?:we|you)(?: are|'re) (?:\w+ly )?(?:barred|prohibited|forbidden|banned) from", "never"),
        (rf"{_START}we (?:don't|do not|never)(?= (?:give|issue|offer|grant|allow)\b)", "never"),
        (r"\b(?:asked|asks|requested|insists) that (?:we|you) (?:never|not|don't|do not)", ", never"),
        (rf"\b(?:i|we) (?:don't|do not) want any(?= {_AN_ACT})", "never"),
        (rf"\b(?:i|we) (?:don't|do not) want (?!to ){_THING}(?:to be )?(?P<verb>\w{{3,14}}ed|sent|paid)(?=$|[,;]| yet)",
         r"never be \g<verb> \g<thing>"),
        (r"(?<=s) (?:going out|to go out|being sent|to be sent|sent)(?= to | on | for | about |$)", ""),
        (r"\bforce[- ]push\b", "push force"),
    )
]  # fmt: skip
_STATES = "|".join(_ENDS_A_STATE)
_KEPT = (
    re.compile(rf"{_START}(?:keep|leave) {_THING}(?P<state>{_STATES})(?=$|[,;.]| until| for| no matter| even)"),
    re.compile(rf"{_START}{_THING}{_MUST} (?:stay|remain|be kept) (?P<state>{_STATES})\b"),
)
_PASSIVE = re.compile(
    rf"{_START}(?:{_THING}(?:(?:must|should|may|shall) (?:not|never)|mustn't|shouldn't|(?:is|are) (?:not|never) to)"
    r"|(?:no|nothing) (?P<none>(?:\w+ ){0,4}?)(?:should|may|must|is to|are to))"
    r" (?:be|get|(?=receive|get))(?: ?(?P<verb>\w+))(?P<other> or \w+ed\b)?"
)
_SECOND_VERB = re.compile(r"(?P<first>\b(?:never|do not|don't) (?!be )\w+(?: [\w#'-]+){1,6}?) or (?P<verb>\w+)(?= \w)")
SIGNS = Phrases(
    "no, not, nothing, nobody, didn't, doesn't, opted, unsubscribed, hold, barred, skip, leave, keep, hands off, stay",
    "steer, off-limits, off limits, remain, off the table, forbidden, prohibited, banned, read-only",
)
"""Every form has one of these, or a cue of a plain ban."""


def plainly(folded: str) -> str:
    for pattern, plain in _FORMS:
        folded = pattern.sub(plain, folded)
    for pattern in _KEPT:
        folded = pattern.sub(lambda found: f"never {_ENDS_A_STATE[found['state']]} {found['thing']}".rstrip(), folded)
    return _SECOND_VERB.sub(_second_ban, _PASSIVE.sub(_active, folded))


def _second_ban(found: re.Match[str]) -> str:
    """There are two in "never edit the file or delete it"."""
    verb = found["verb"]
    forbids = verb == "tell" or (concept(verb) in CHANGES and not verb.endswith(("s", "ed", "ing")))
    return f"{found['first']}, never {verb}" if forbids else found[0]


def _active(found: re.Match[str]) -> str:
    """So "the guest must not be charged" is "never charge the guest"."""
    verb, thing = found["verb"], found["thing"] or found["none"] or ""
    thing = thing.partition(" is ")[0].partition(" has ")[0]  # "claim 4711 is under review and must not be paid"
    if verb in ("receive", "get", "any", "an", "a"):
        return f"{thing}, never send"
    if concept(verb) not in CHANGES and not verb.endswith("ed"):
        return found[0]
    return f"never be {verb}{found['other'] or ''} {thing}".rstrip()
