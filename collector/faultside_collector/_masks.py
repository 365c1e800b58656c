"""Replaces personal data by masks, so that the same value has the same mask however it is written.

A harness carries a value through JSON, JSON in JSON, reprs and URLs, and the ledger must find it at the other end.
So values are looked for in a view of the text with all escapes undone, and a mask is made from the value's plain form.
Masks keep their value's shape where that matters: JSON stays valid, and a number stays a number.
"""

import hmac
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from string import ascii_lowercase, digits
from urllib.parse import quote, unquote

_ESCAPE = re.compile(
    r"""(?x)\\++(?: u(?P<pair>[dD][89abAB][0-9a-fA-F]{2}\\++u[dD][c-fC-F][0-9a-fA-F]{2})
                | [ux](?P<code>(?<=u)[0-9a-fA-F]{4}|(?<=x)[0-9a-fA-F]{2})
                | (?P<letter>[nrtbf/"']) | )
    | (?P<percent>%(?:25)*(?:[2-7][0-9a-fA-F]|0[9aAdD]|[c-fC-F][0-9a-fA-F](?:%(?:25)*[89abAB][0-9a-fA-F]){1,3}))
    | &\#(?P<entity>[0-9]{1,5}|x[0-9a-fA-F]{1,4});"""
)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "b": " ", "f": " "}
_NUMBER_PREFIX = "9990"
_MASK = re.compile(
    rf"[a-z]{{14}}@masked\.invalid|\+999[0-9]{{11}}|XX00[0-9]{{16}}|{_NUMBER_PREFIX}[0-9]{{11}}|masked_\w+"
)
_SYNTAX = re.compile(r'["\\\n]')
"""No value runs past these, or its mask could take the end of a JSON string with it."""
_LETTER = "a-zA-Z0-9\u00c0-\u052f"  # not the scripts without spaces, where a sentence runs into an address
_SPACE = "[ +\u00a0\u202f]"  # a form in a URL has + for a space


def _digits(value: str) -> str:
    return re.sub(r"\D", "", value)


def _card(value: str) -> str | None:
    number = _digits(value)
    luhn = sum(sum(divmod(int(digit) << (place & 1), 10)) for place, digit in enumerate(reversed(number)))
    return None if luhn % 10 else number


def _iban(value: str) -> str | None:
    code = re.sub(_SPACE, "", value)
    return code if int("".join(str(int(char, 36)) for char in code[4:] + code[:4])) % 97 == 1 else None


@dataclass(slots=True, frozen=True)
class _Kind:
    pattern: re.Pattern[str]
    plain: Callable[[str], str | None]
    """The form that all spellings of a value share, or None if it only looks like one."""
    mask: str
    alphabet: str = digits
    length: int = 11


KINDS = {
    "email": _Kind(
        re.compile(rf"(?<![{_LETTER}_.+-])[{_LETTER}_.+-]++@(?:[{_LETTER}-]{{1,63}}+\.){{1,8}}[a-zA-Z]{{2,24}}"),
        str.casefold,
        "{}@masked.invalid",
        ascii_lowercase,
        14,
    ),
    "iban": _Kind(
        re.compile(rf"\b[A-Z]{{2}}[0-9]{{2}}(?:{_SPACE}?[A-Z0-9]{{4}}){{2,7}}(?:{_SPACE}?[A-Z0-9]{{1,3}})?\b"),
        _iban,
        "XX00{}",
        length=16,
    ),
    "card": _Kind(
        re.compile(
            rf"(?a)(?<![\w.-])[2-6]\d{{3}}(?:\d{{9,15}}|({_SPACE}|-)(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{4,5}}))(?!\w|[.-]\d)"
        ),
        _card,
        _NUMBER_PREFIX + "{}",
    ),
    "phone": _Kind(
        re.compile(
            rf"(?a)(?<![\w.-])(?:\+[1-9](?:(?:{_SPACE}|[().-]){{0,2}}\d){{8,14}}"
            rf"|(?:1[.-])?(?:\([2-9]\d\d\){_SPACE}?|[2-9]\d\d[.-])\d{{3}}[.-]\d{{4}})(?!\w|[.-]\d)"
        ),
        lambda value: _digits(value)[-9:],  # with or without its country's code
        "+999{}",
    ),
}


class Masks:
    """`patterns` are regular expressions, by name. Without the key, a mask cannot be traced by trying values."""

    def __init__(self, kinds: Iterable[str], patterns: Mapping[str, re.Pattern[str]], key: bytes) -> None:
        chosen = set(kinds)
        self._kinds = [kind for name, kind in KINDS.items() if name in chosen] + [
            _Kind(pattern, str, f"masked_{name}_{{}}", length=14) for name, pattern in patterns.items()
        ]
        self._key = key

    def apply(self, text: str) -> str:
        """Applying it again changes nothing more."""
        view = _ESCAPE.sub(_unescaped, text)
        found = self._find(view)
        if not found:
            return text
        parts: list[str] = []
        place, done = _places(text), 0
        for start, end, kind in found:
            written = text[place(start) : place(end)]
            is_url = "%" in written and "%" not in view[start:end]
            if is_url and "%40" in written and "+" in written:  # a space, since a plus would have been escaped too
                start += len(_ESCAPE.sub(_unescaped, written[: written.rindex("+") + 1]))
            mask = self._mask(kind, view[start:end])
            parts += text[done : place(start)], quote(mask) if is_url else mask
            done = place(end)
        return "".join(parts) + text[done:]

    def _find(self, view: str) -> list[tuple[int, int, _Kind]]:
        """Where kinds overlap, the earlier one has it."""
        found = []
        taken = bytearray(len(view))
        for mask in _MASK.finditer(view):
            taken[mask.start() : mask.end()] = b"\1" * len(mask[0])
        for kind in self._kinds:
            for match in kind.pattern.finditer(view):
                start, end = match.span()
                if syntax := _SYNTAX.search(view, start, end):
                    end = syntax.start()
                if start < end and taken.find(1, start, end) < 0 and kind.plain(view[start:end]):
                    taken[start:end] = b"\1" * (end - start)
                    found.append((start, end, kind))
        return sorted(found, key=lambda each: each[0])

    def _mask(self, kind: _Kind, value: str) -> str:
        plain = kind.plain(value) or value
        if kind.plain is str and plain.isdecimal():  # it may be a number in JSON
            kind = KINDS["card"]
        number = int.from_bytes(hmac.digest(self._key, plain.encode(errors="replace"), "sha256"))
        base = len(kind.alphabet)
        return kind.mask.format("".join(kind.alphabet[number // base**place % base] for place in range(kind.length)))


def _unescaped(escape: re.Match[str]) -> str:
    """One character, however many times it was escaped."""
    found = escape[escape.lastgroup or 0]
    match escape.lastgroup:
        case "letter":
            return _LETTERS.get(found, found)
        case "code":
            return chr(int(found, 16))
        case "pair":
            return bytes.fromhex(found[:4] + found[-4:]).decode("utf-16-be")
        case "percent":
            return unquote(re.sub("%(?:25)+(?=..)", "%", found))[0]
        case "entity":
            return chr(int(found[1:], 16) if found[0] == "x" else int(found))
        case _:
            return "\\"


def _places(text: str) -> Callable[[int], int]:
    """From a place in the view to that in the text."""
    starts, shifts = [0], [0]
    for escape in _ESCAPE.finditer(text):
        starts.append(escape.start() - shifts[-1] + 1)
        shifts.append(escape.end() - starts[-1])
    return lambda place: place + shifts[bisect_right(starts, place) - 1]
