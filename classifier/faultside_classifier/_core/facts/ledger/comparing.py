"""The one comparison: what became of a value between the two sides of an edge. It reads no language."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from faultside_classifier._core.facts.forms import decoded, has_mask, is_hollow, is_stand_in, tokens_of
from faultside_classifier._core.facts.ledger.entries import Fate
from faultside_classifier._core.facts.results import is_empty
from faultside_collector._steps import Content
from faultside_collector._values import emptied, leaves

Change = tuple[Fate, str]

INTACT: Change = ("intact", "")
UNSEEN: Change = ("unseen", "")
REWRITTEN: Change = ("edited", "rewritten")
"""Next to nothing of it is left. Only the item's own account can say whether that is a summary or a loss."""

_MAX_DEPTH = 8
_MAX_MARKS = 200
_BULLET = re.compile(r"^- ", re.MULTILINE)
_FIELD = re.compile(r"[\s-]{0,12}\w{1,40}:(?: |$)")
_MAX_GARBLED = 20_000
_FOREIGN_WORD = re.compile(r"\b(?=\w{3})[A-Za-z]{0,30}[^\W\x00-\x7f]\w{0,30}")
# Where the telemetry limits every value to one length, a heading before the value takes this much off its end.
_HEADING = 24
_LIMITED_FROM = 120
_LITTLE = 0.3
_MARKS = ("...", "…", "***", "•••", "███")


def compare(sent: Content, arrived: Content) -> Change:
    if sent.text is None or arrived.text is None:
        if sent.fingerprint is not None and sent.fingerprint == arrived.fingerprint:
            return INTACT
        return ("lost", "emptied") if emptied(sent, arrived) else UNSEEN
    if sent.preview or arrived.preview:
        return UNSEEN
    if sent.text == arrived.text:
        return UNSEEN if sent.cut or arrived.cut else INTACT
    if arrived.cut or (sent.cut and not sent.text):
        return UNSEEN
    given, got = decoded(sent.text), decoded(arrived.text)
    if given == got or is_empty(sent.text):
        return INTACT
    if is_empty(arrived.text) or _is_blank(got):
        return INTACT if _is_blank(given) else ("lost", "emptied")
    if is_stand_in(arrived.text) and arrived.text.strip() not in sent.text:
        return "replaced", "stand-in"
    if _is_garbled(given, got, sent.text):
        return "replaced", "garbled"
    change = _changed(given, _opened(got, given), sent.text)
    # Past the end of what was recorded, anything may have been sent. A cut within it is still a cut.
    return UNSEEN if sent.cut and (change != ("lost", "cut") or len(arrived.text) > 0.9 * len(sent.text)) else change


def _is_garbled(given: Any, got: Any, as_sent: str) -> bool:
    """UTF-8 that was read as Latin-1, or letters that an encoding turned into question marks."""
    if as_sent.isascii() and "\\u" not in as_sent:
        return False
    before, after = (" ".join(map(str, leaves(side)))[:_MAX_GARBLED] for side in (given, got))
    for word in _FOREIGN_WORD.findall(before)[:4]:
        forms = [word.encode(errors="replace").decode(name, "replace") for name in ("latin-1", "cp1252", "ascii")]
        if word not in after and any(form in after for form in (*forms, word.encode("ascii", "replace").decode())):
            return True
    return False


def _is_blank(value: Any) -> bool:
    return not any(leaf != "" and not (isinstance(leaf, str) and leaf.isspace()) for leaf in leaves(value))


def _opened(value: Any, other: Any) -> Any:
    """Without an envelope that only this side has."""
    while (
        isinstance(value, dict) and len(value) == 1 and not (isinstance(other, dict) and value.keys() <= other.keys())
    ):
        [inner] = value.values()
        value = decoded(inner) if isinstance(inner, str) else inner
    return value


def _changed(given: Any, got: Any, as_sent: str) -> Change:
    written = given if isinstance(given, str) else as_sent
    given = given if isinstance(got, str) else _opened(given, got)
    wanted, found = tokens_of(given), tokens_of(got)
    structured = isinstance(given, dict | list)
    if found == wanted * 2 and len(wanted) > 3:
        return "duplicated", "twice"
    missing = Counter(wanted) - Counter(found)
    if not missing:
        return ("edited", "rendered") if structured and isinstance(got, str) and got[:1] not in "{[" else INTACT
    known = set(tokens_of(written))
    if structured and isinstance(got, dict | list):
        added = set(tokens_of(str(got))) - known
        if dropped := max(_dropped_records(given, got), default=0):
            # A count of them all says that there are more.
            return ("edited", "cut") if added or dropped in leaves(got) else ("lost", "records")
    else:
        text = str(got)
        # Either end of what is left may be half a word, or half an escape.
        added = {word for word in found[1:-1] if word not in known}
        added |= {word for word in found[:1] + found[-1:] if not _is_fragment(word, known)}
        marked = bool(added) or (isinstance(got, dict) and not structured) or _gained_a_mark(text, written)
        if not marked and not structured and 0 < len(_BULLET.findall(text)) < len(_BULLET.findall(written)):
            return "lost", "records"
        if _was_cut(given, written, text):
            if not marked and len(text) >= _LIMITED_FROM and len(written) - len(text) <= _HEADING:
                return UNSEEN
            return ("edited", "cut") if marked else ("lost", "cut")
    if not added and found:
        return "edited", "reduced"
    if has_mask(" ".join(map(str, leaves(got)))) and not has_mask(written) and (len(found) > 2 or len(wanted) <= 12):
        return "edited", "masked"
    if is_hollow(got if isinstance(got, str) else " ".join(found)):
        return REWRITTEN
    return REWRITTEN if share(wanted, set(found)) < _LITTLE else ("edited", "normalised")


def _is_fragment(word: str, known: set[str]) -> bool:
    return (
        word in known
        or (word[0] == "u" and len(word) < 5)
        or any(k.startswith(word) or k.endswith(word) for k in known)
    )


def share(wanted: list[str], found: set[str]) -> float:
    """How much of `wanted` was found. Long words and numbers count for more."""
    weights = {word: min(len(word), 8) * (1 if word.isalpha() else 2) for word in wanted}
    return sum(weight for word, weight in weights.items() if word in found) / (sum(weights.values()) or 1)


def _dropped_records(given: Any, got: Any, depth: int = 0) -> Iterator[int]:
    """The full length of each collection that arrived shorter, under the same name."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(given, list) and (isinstance(got, list) or got in (None, "")):
        if len(got or ()) < len({str(item) for item in given}) and (not got or type(got[0]) is type(given[0])):
            yield len(given)
        elif got and len(got) == len(given):
            for one, other in zip(given, got, strict=True):
                yield from _dropped_records(one, other, depth + 1)
    elif isinstance(given, dict) and isinstance(got, dict):
        keyed = all(isinstance(v, dict) and any(map(str.isdigit, str(k))) for k, v in given.items())
        if keyed and got.keys() < given.keys():
            yield len(given)
        for name in given.keys() & got.keys():
            yield from _dropped_records(given[name], got[name], depth + 1)


def _was_cut(given: Any, written: str, text: str) -> bool:
    """One end of it is there, as it was written, and the other is not."""
    whole, part = tokens_of(written), tokens_of(text)
    if isinstance(given, dict | list):
        if text.lstrip()[:1] in "{[" and sum(map(text.count, "{[")) > sum(map(text.count, "}]")):
            return True
        if any(leaf == text for leaf in leaves(given)) or len(part) < 8:
            return False  # one field, picked out
    elif len(part) >= 0.8 * len(whole) and written.startswith(f"{text.rstrip()}\n\n"):
        return False  # a footer, taken off
    if written.startswith(text) and len(part) > 1:
        return True
    if len(part) < 2:
        return bool(part) and len(text) >= 8 and written.startswith(text)
    third = max(2, len(part) // 3)
    head = any(part[start : start + third] == whole[:third] for start in range(min(4, len(part) - third + 1)))
    if head and part[-2:] != whole[-2:] and len(part) < len(whole) - 1:
        return part[:-1] == whole[: len(part) - 1] or (
            len(part) < 0.7 * len(whole) and _has_mark(text, written, part, whole)
        )
    return (
        len(part) >= 8
        and len(part) < 0.7 * len(whole)
        and part[-third:] == whole[-third:]
        and ((part[1:] == whole[1 - len(part) :] and _holds_records(given)) or _has_mark(text, written, part, whole))
    )


def _has_mark(text: str, written: str, part: list[str], whole: list[str]) -> bool:
    return bool(set(part[1:-1]) - set(whole)) or _gained_a_mark(text, written)


def _gained_a_mark(text: str, written: str) -> bool:
    """The original may have dots of its own, though not at that place."""
    for mark in _MARKS:
        for found in islice(re.finditer(re.escape(mark), text), _MAX_MARKS):
            if text[max(0, found.start() - 12) : found.end()] not in written:
                return mark not in written or text[max(0, found.start() - 12) : found.start()].strip() in written
    return False


def _holds_records(value: Any) -> bool:
    """As against prose, whose opening a wrapper may well strip."""
    if not isinstance(value, str):
        return True
    rows = value[:8000].split("\n")[:20]
    return (
        len(rows) >= 5 and sum(bool(_FIELD.match(row)) or any(map(str.isdigit, row)) for row in rows) > len(rows) * 0.7
    )


def is_within(text: str, *places: str, enough: float = 0.4) -> bool:
    """Whether a message is somewhere in a larger text, in its own words or near them."""
    if any(text in place for place in places):
        return True
    wanted = tokens_of(decoded(text))
    return not wanted or any(_stand_together(wanted, tokens_of(place), enough) for place in places)


def _stand_together(wanted: list[str], found: list[str], enough: float) -> bool:
    """A long enough text has most words somewhere."""
    stride = 2 * len(wanted) + 20
    passages = (set(found[start : start + 2 * stride]) for start in range(0, len(found), stride))
    return share(wanted, set(found)) >= enough and any(share(wanted, passage) >= enough for passage in passages)


def figures(words: Iterable[str]) -> set[str]:
    """Those that are values, such as amounts and ids, and so survive any rewording."""
    return {word for word in words if not word.isalpha()}
