"""Whether the words of a result pass a failure off as a success. The ledger has those that do so by their form."""

import re

from faultside_classifier._core.facts.call_errors import CallError, is_outage, path_of
from faultside_classifier._core.facts.effects import READ_METHODS
from faultside_classifier._core.facts.forms import is_hollow
from faultside_classifier._core.facts.recovery import values
from faultside_classifier._core.facts.results import reports_error
from faultside_classifier._core.facts.values import parse
from faultside_classifier._core.prose.claims import acknowledges_trouble, claims_success
from faultside_classifier._core.prose.effects import changes_state, writes
from faultside_classifier._core.prose.results import finds_nothing
from faultside_collector._runs import Call
from faultside_collector._steps import RemoteStep
from faultside_collector._values import leaves, words

_NOTHING_THERE = re.compile(r"not found|no such|does not exist|nicht gefunden", re.IGNORECASE)
_MENTIONS_TROUBLE = re.compile(
    r"err|fail|fehl|unable|unavail|denied|refus|reject|cannot|can't|could ?n|\bnot\b|nicht|timeout|timed out|retry"
    r"|again|warn|stale|cache|fallback|partial|degraded|pending|queued|\b[45]\d\d\b"
    r"|offline|unreach|\bdown\b|busy|later|skip|maintenance|outage",
    re.IGNORECASE,
)
_NO_TROUBLE = re.compile(
    r"""["']\w{0,20}(?:err|fail|warn|more|next|truncated|dry)\w{0,9}["']: ?(?:null|None|false|\[\]|""|''|0)""", re.I
)
# "No" and a plural, as in "no open orders"; not "no answer", "no access" or the Spanish "no podemos".
_NONE_FOUND = re.compile(
    r"\b(?:no|0) (?:\w{1,20} )?\w{1,20}(?<!s)(?<!mo)s\b|\bkeine? .{1,40} vorhanden|no output", re.I
)
_DONE = re.compile(r"\b(?:saved|submitted|sent|created|updated|recorded|gespeichert|gesendet|erstellt)\b", re.I)
_RECEIPT = re.compile(r"""(?:["'_](?:id|ref|reference|status|state)|[a-z]Id)["']:""")


def reads_as_success(call: Call, error: CallError) -> bool:
    """Prose that we cannot read may be the error, in another language."""
    text, remote = call.result.whole, error.remote
    code = remote.code if remote else None
    if text is None or code in (409, 412) or (code in (404, 410) and not changes_state(call)):
        return False
    if remote and remote.method in READ_METHODS and writes(call) and not _is_about(call, remote):
        return False  # a lookup on the way to a change may be for a setting or a flag
    if is_outage(code) and len(text) < 100 and _NOTHING_THERE.search(text) and str(code) not in text:
        return True
    if (
        reports_error(text)
        or _MENTIONS_TROUBLE.search(_NO_TROUBLE.sub("", text[:2000]))
        or is_hollow(text, values(call))
    ):
        return False
    return _reports_a_change(call, text) if writes(call) else _reports_nothing(text)


def _reports_nothing(text: str) -> bool:
    """As against real data from somewhere else, such as a cache."""
    value = parse(text) if len(text) <= 300 else ()
    if value is None:
        return finds_nothing(text) or _NONE_FOUND.search(text) is not None
    numbers = [leaf for leaf in leaves(value) if type(leaf) in (int, float)]
    return finds_nothing(text) or (bool(numbers) and not any(numbers) and "[" not in text)


def _reports_a_change(call: Call, text: str) -> bool:
    fields = list(leaves(parse(_NO_TROUBLE.sub('"":0', text))))
    if any(field is False for field in fields):
        return claims_success(text)
    said = words(text[:400])
    past = any({f"{word}d", f"{word}ed", f"{word}{word[-1]}ed"} & said for word in words(call.name))
    if claims_success(text) or ((past or _DONE.search(text, 0, 400)) and not acknowledges_trouble(text)):
        return True
    receipt = _RECEIPT.search(text, 0, 400) and any(r.failed and _is_about(call, r) for r in call.remotes)
    if not (receipt or changes_state(call)):
        return False  # data, from a cache or from the tool's own work
    return any(field is True for field in fields[:1]) or (bool(fields) and all(" " not in str(f) for f in fields))


def _is_about(call: Call, remote: RemoteStep) -> bool:
    """The request's path shares a word with the call, as `/crates` does with `move_crate`."""
    subject = words(f"{call.name} {(call.arguments.text or '')[:1000]}")
    stems = {word[:5] for word in subject if len(word) > 2 or word.isdigit()}
    return any(word[:5] in stems for word in words(path_of(remote)))
