"""Finds secrets by their name and by their shape.

Redacting is deterministic and idempotent, so the two sides of an edge still compare equal afterwards, and it keeps
JSON valid, even JSON inside a JSON string. Most text holds no secret, so each slow pattern sits behind a quick test.
Patterns are compiled on first use, to keep the import short.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

REDACTED = "[REDACTED]"

_NAME = (
    r"(?:pass[-_. ]?(?:words?|wd|phrase|code)|secrets?|token|authorization|cookies?|credentials?"
    r"|(?:api|access|secret|private|account|signing|encryption|subscription|master)[-_. ]?keys?|\bauth)"
)
"""How a secret's name ends."""
_NOT_SECRET = (
    r"(?:page|next|continuation|pagination|cursor|sync|resume|progress|idempotency|eos|bos|pad|stop|first|per|max)"
    r"[-_. ]?token$"
)
"""Hiding a cursor would make every page of a listing look like the same call."""

_KEY = r"""(?ax)(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:
    sk-(?=[\w-]{0,200}[A-Z0-9])[\w-]{20,}                  # OpenAI, Anthropic
  | [sr]k_(?:live|test)_\w{16,} | whsec_\w{20,}            # Stripe
  | gh[pousr]_\w{30,} | github_pat_\w{30,} | glpat-[\w-]{20,}
  | xox[abeprs]-[\w-]{15,} | xapp-[\w-]{15,}               # Slack
  | (?:AKIA|ASIA)[A-Z0-9]{16}\b                            # AWS
  | AIza[\w-]{35} | ya29\.[\w-]{20,}                       # Google
  | (?:hf|gsk|npm)_[A-Za-z0-9]{30,} | xai-[A-Za-z0-9]{30,} | pypi-[\w-]{50,}
  | eyJ[\w-]{8,2000}+\.[\w-]{8,}+\.[\w-]*                  # JSON Web Token
  | (?<=[Bb]earer\ )[\w.~+/-]{20,}=*
)"""
# A key that lost its last line to a cut is still a key.
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:[\w+/=\s:,]|-(?!-)|\\++[nr/])*+(?:-----END [A-Z ]+-----)?"
)
_URL_PASSWORD = r"""(://[^\s:/@"'\\]{0,200}:)[^\s/@"'\\]{1,500}@"""
_ASSIGNMENT = (
    r"""(?a)(?<![\w.-])(?P<name>[\w.-]{4,100}+)(?P<quote>\\*+["']|)(?P<sign>[ \t]{0,8}(?::|=(?!=))[ \t]{0,8})"""
)
_OPENING_QUOTE = r"""b?(\\*)(["'])"""
_CLOSING_QUOTE = r"""(?<!\\)(\\*+)(["'\n]|\Z)"""
_BARE_VALUE = r"""(?i)(?:(?:Bearer|Basic|Token|Digest) )?[^\s"'\\,;&(){}\[\]<>]+"""
_HEADER_VALUE = r"""[^\s"'\\=]+=[^\r\n"'\\]*"""
_NUMBER = r"-?\d+(?:\.\d+)?(?=\s*(?:[,}]|$))"
_NO_VALUE = frozenset({"null", "none", "true", "false", "nil", "undefined", "str", "string"})

# The quick tests. Each finds all that its slow pattern does, and little more.
_SIGN = r"""[\\"' \t]*[:=]"""
_NAME_TEST = "(?i:" + _NAME.replace(r"\b", "") + ")" + _SIGN
_SHAPE_TEST = (
    r"(?:sk-|k_live|k_test|whsec_|gh[pousr]_|github_pat_|glpat-|xox|xapp-|AKIA|ASIA|AIza|ya29|hf_|gsk_|npm_|xai-|pypi-"
    r"""|eyJ|earer )[A-Za-z0-9_.~+/-]{15}|PRIVATE KEY|://[^ :/@"]*:[^ /@"]+@"""
)
_ANY_TEST = f"{_SHAPE_TEST}|{_NAME_TEST}"
_NAME_STEMS = "word|sswd|s_wd|hrase|sscode|s_code|ecret|oken|orization|ookie|edential|key|auth"
_LONG_TEXT_TEST = f"(?:{_NAME_STEMS}|{_NAME_STEMS.upper()}|Word|sCode|Key|Auth)[sS]?{_SIGN}"
"""Plain words are found several times quicker than a pattern that ignores case. It misses only the likes of `tOkEn`."""
_LONG_TEXT = 1024
_WINDOWS = (8192, _LONG_TEXT, 128)
"""The quick tests say only whether, so they are asked about ever smaller parts to learn where."""
_MARGIN = 112
"""More than a name, or than what a quick test matches of a key or an assignment."""

_Test = Callable[[str | bytes], bool]
_regex = cache(re.compile)


@cache
def _test(pattern: str) -> _Test:
    # pydantic-core exposes Rust's regex engine, which scans for many words at once, far quicker than `re` can.
    from pydantic_core import SchemaValidator

    return SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether an argument, key, header or attribute of this name holds a secret."""
    name = name[-64:].lower()
    return bool(_regex(_NAME + "$").search(name)) and not _regex(_NOT_SECRET).search(name)


def may_hold_secret(text: str) -> bool:
    """False if `redact_text` would find nothing and no JSON key in it names a secret. It must be encodable."""
    return _test(_ANY_TEST)(text) if len(text) < _LONG_TEXT else _has_shape(text) or _has_name(text)


def redact_text(text: str) -> str:
    """The text with each secret replaced by `[REDACTED]`."""
    data = _testable(text)
    if _has_shape(data):
        text = _regex(_PRIVATE_KEY).sub(REDACTED, text)
        text = _replace(text, [(*key.span(), REDACTED) for key in _find(_KEY, text, _has_shape)])
        text = _regex(_URL_PASSWORD).sub(rf"\1{REDACTED}@", text)
    return _redact_assignments(text) if _has_name(data) else text


def _testable(text: str) -> str | bytes:
    """The quick tests cannot read a lone surrogate, and look for nothing but ASCII. Each character keeps its place."""
    return text if text.isascii() else text.encode("ascii", "replace")


def _has_shape(text: str | bytes) -> bool:
    return _test(_SHAPE_TEST)(text)


def _has_name(text: str | bytes) -> bool:
    return (len(text) < _LONG_TEXT or _test(_LONG_TEXT_TEST)(text)) and _test(_NAME_TEST)(text)


def _find(pattern: str, text: str, test: _Test) -> Iterator[re.Match[str]]:
    """The matches of a slow pattern, which is tried only near where its quick test finds something."""
    slow, done = _regex(pattern), 0
    for start, end in _suspect_parts(_testable(text), 0, len(text), test, _WINDOWS):
        if end <= done:
            continue
        # No key runs past white space or a quote.
        stop = mark.end() if (mark := _regex(r'[\s"]').search(text, end + _MARGIN)) else len(text)
        for found in slow.finditer(text, max(done, start - _MARGIN), stop):
            if whole := slow.match(text, found.start()):
                done = whole.end()
                yield whole
        done = max(done, stop - 2 * _MARGIN)


def _suspect_parts(
    data: str | bytes, start: int, end: int, test: _Test, sizes: tuple[int, ...]
) -> Iterator[tuple[int, int]]:
    if not sizes or end - start <= 2 * sizes[-1]:
        yield start, end
        return
    for at in range(start, end, sizes[0]):
        if test(data[at : (stop := min(at + sizes[0], end)) + _MARGIN]):
            yield from _suspect_parts(data, at, stop, test, sizes[1:])


def _redact_assignments(text: str) -> str:
    spans = []
    done = 0
    for assignment in _find(_ASSIGNMENT, text, _has_name):
        if assignment.start() >= done and is_secret_name(assignment["name"]):
            span = _quoted_value(text, assignment.end()) or _bare_value(text, assignment)
            if span:
                spans.append(span)
                done = span[1]
    return _replace(text, spans)


def _quoted_value(text: str, position: int) -> tuple[int, int, str] | None:
    opening = _regex(_OPENING_QUOTE).match(text, position)
    if not opening:
        return None
    escapes, quote = len(opening[1]), opening[2]
    start = opening.end()
    # In JSON, a string that ends with "password:" is followed by a quote that opens nothing.
    if quote == '"' and text[start : start + 1] in ",}]:":
        return None
    for mark in _regex(_CLOSING_QUOTE).finditer(text, start):
        slashes = len(mark[1])
        if mark[2] == quote and slashes % (2 * escapes + 2) == escapes:
            end = mark.end(1) - escapes
        elif mark[2] in ("", "\n") or (mark[2] == '"' and slashes < escapes):
            end = mark.start()
        elif quote == "'" and mark[2] == '"' and text[mark.end() : mark.end() + 1] in ",}]:":
            end = mark.start()  # The JSON string around it ends first.
        else:
            continue
        return (start, end, REDACTED) if end > start else None
    return None


def _bare_value(text: str, assignment: re.Match[str]) -> tuple[int, int, str] | None:
    start, quote = assignment.end(), assignment["quote"]
    if quote:
        number = _regex(_NUMBER).match(text, start)
        return (start, number.end(), quote + REDACTED + quote) if number else None
    name = assignment["name"].lower()
    value = (name.endswith("cookie") and _regex(_HEADER_VALUE).match(text, start)) or _regex(_BARE_VALUE).match(
        text, start
    )
    if not value or value[0].lower() in _NO_VALUE or text[value.end() : value.end() + 1] in ("(", "["):
        return None
    if value[0].lower() in ("bearer", "basic", "token", "digest"):
        return None
    # "Invalid token: expired" is a sentence, and evidence.
    if assignment["sign"] != "=" and value[0].rstrip(".!?").isalpha() and len(value[0]) < 16:
        ends_line = text[value.end() : value.end() + 1] in ("", "\n", "\r", "\\", '"')
        if not (ends_line and "pass" in name):
            return None
    return start, value.end(), REDACTED


def _replace(text: str, spans: list[tuple[int, int, str]]) -> str:
    if not spans:
        return text
    pieces: list[str] = []
    done = 0
    for start, end, replacement in spans:
        pieces += (text[done:start], replacement)
        done = end
    return "".join(pieces) + text[done:]
