"""What a value is by its form, whatever it says: its tokens, a bare status, a mask, a stand-in."""

import re
from hashlib import blake2b
from typing import Any

from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.facts.values import parse
from faultside_collector._steps import Content
from faultside_collector._values import identity, leaves, parse_json, tokens, unescaped, words

_MAX_ENVELOPES = 4
_SPELLED_NULL = frozenset({"none", "null", "nil", "undefined"})
_STATUSES = _SPELLED_NULL | frozenset(
    "ok okay done success successful successfully succeeded accepted complete completed finished executed true no "
    "nothing empty unknown n a data result results output found tool".split()
)
# What a language prints for an object that it cannot show, and a template's slot that nothing filled.
_STAND_IN = re.compile(
    r"<[\w.<> ]{1,120} (?:object |at )[^<>]{0,120}0x[0-9a-fA-F]{2,16}>|(?:\[object \w{1,40}\],?){1,50}|undefined"
    r"|<(?:coroutine|generator|function|bound method|class|Future|Task|\w{0,20}Response)\b.{0,200}>"
    r"|[\w.$]{1,120}@[0-9a-f]{6,8}|[\w.]{1,120}`\d\[[\w.,]{1,200}\]|Promise \{ <pending> \}"
    r"|\$?\{\{? ?[A-Za-z_][\w.]{0,40} ?\}\}?|%s"
)
_MASK = re.compile(r"\[[^\[\]{}\",]{3,80}\]|<[^<>/]{3,80}>|\*{3}|[xX#•█]{4}|REDACTED")
_PLACE = re.compile(r"\w://\w|[\w/]\w\.[a-z]{2,4}(?:$|[\s\"'`)]|\.$)", re.I)
# What differs between two answers that say the same: clock times, request ids and timings.
_VOLATILE = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[\d.]{2,12}|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\b[0-9a-f]{16,64}\b"
    r"|[\"'](?:(?:request|trace|correlation)_?[iI]d|ts|timestamp|(?:took|latency|elapsed)\w{0,8})[\"']: ?[^,}]{1,80}"
)
# Each starts with a character that the engine can skip to, which makes all three far quicker than the whole.
_SIGNS_OF_VOLATILE = (
    re.compile(r"-(?:\d\d-|[0-9a-f-]{27})"),
    re.compile(r"[0-9a-f][0-9a-f]{15}"),
    re.compile(r"[\"'](?:request|trace|correlation|t[sio]|latency|elapsed)"),
)


def decoded(text: str) -> Any:
    """JSON or a Python literal as a value, however often it was encoded. Other text comes back as it is."""
    value: Any = text
    for _ in range(_MAX_ENVELOPES):
        if not isinstance(value, str):
            break
        stripped = value.strip()
        inner = parse_json(f"[{stripped}]") if stripped[:1] == '"' == stripped[-1:] else None
        inner = inner[0] if isinstance(inner, list) and len(inner) == 1 else parse(stripped)
        if inner is None:
            break
        value = inner
    return value


def tokens_of(value: Any) -> list[str]:
    """The words and numbers of a text, or of a value's scalars, the same in any notation."""
    text = value if isinstance(value, str) else " ".join(str(_whole_number(leaf)) for leaf in leaves(value))
    return [token for token in tokens(unescaped(text) if "\\" in text else text) if token not in _SPELLED_NULL]


def _whole_number(leaf: Any) -> Any:
    return int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf


def is_hollow(text: str, echoed: set[str] | None = None) -> bool:
    """Says nothing, or only that all is well: `{}`, `{"ok": true, "data": null}`, `done`."""
    if is_empty(text):
        return True
    if len(text) > 400:
        return False
    said = [leaf for leaf in leaves(decoded(text)) if str(leaf) not in (echoed or ())]
    return all(leaf in (True, 0, 200) if not isinstance(leaf, str) else words(leaf) <= _STATUSES for leaf in said)


def is_empty_envelope(text: str) -> bool:
    """It has a place for a text, and no text: `{"reply": "", "thread": "c-81"}`."""
    value = decoded(text) if len(text) < 400 else None
    texts = [field for field in value.values() if isinstance(field, str)] if isinstance(value, dict) else []
    return "" in texts and len(texts) == len(list(leaves(value))) and not any(map(is_prose, texts))


def is_stand_in(text: str) -> bool:
    return len(text) < 900 and _STAND_IN.fullmatch(text.strip().strip('"')) is not None


def names_a_place(text: str) -> bool:
    """A URL or a file, where something may have been put."""
    return _PLACE.search(text[:400].strip()) is not None


def has_mask(text: str) -> bool:
    return _MASK.search(text) is not None


def is_prose(text: str) -> bool:
    """Several words, as against an id, a label or a flag."""
    head = text[:200]
    return head.count(" ") >= 2 or (not head.isascii() and len(tokens(head)) >= 6)


def steady(text: str) -> str:
    return _VOLATILE.sub("", text) if any(sign.search(text) for sign in _SIGNS_OF_VOLATILE) else text


def fingerprint(*parts: Content | str | None) -> str:
    """Short, and equal for equal values in any run."""
    texts = ((identity(part) if isinstance(part, Content) else part) or "" for part in parts)
    return blake2b("\0".join(texts).encode(errors="replace"), digest_size=8).hexdigest()
