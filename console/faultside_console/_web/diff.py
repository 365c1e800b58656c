"""What was sent beside what arrived, with the difference marked."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Literal

_TOKEN = re.compile(r"\w+|\s+|[^\w\s]")
_LONGEST = 20_000
_MOST_PAIRS = 250_000
"""Matching takes time in proportion to the product of the two lengths."""
_CONTEXT = 200
_CONTEXT_LINES = 4
_CHANGE = 1500
_CHANGE_LINES = 12

Kind = Literal["same", "lost", "added", "folded"]


@dataclass(slots=True, frozen=True)
class Piece:
    kind: Kind
    text: str
    hidden: "Piece | None" = None
    """What a fold holds, where that is a change. Text that is the same on both sides is left out."""


@dataclass(slots=True, frozen=True, kw_only=True)
class Diff:
    title: str
    sent_by: str
    arrived_at: str
    same: bool
    at_fault: bool
    """A finding rests on the difference. Otherwise it is a rewording, or nobody judged it."""
    sent: list[Piece]
    arrived: list[Piece]


def diff(title: str, ends: tuple[str, str], sent: str, arrived: str, *, at_fault: bool = False) -> Diff:
    sent, arrived = readable(sent), readable(arrived)
    left: list[Piece] = []
    right: list[Piece] = []
    for same, old, new in _compare(_TOKEN.findall(sent), _TOKEN.findall(arrived)):
        _append(left, "same" if same else "lost", old)
        _append(right, "same" if same else "added", new)
    return Diff(
        title=title,
        sent_by=ends[0],
        arrived_at=ends[1],
        same=sent == arrived,
        at_fault=at_fault,
        sent=list(_folded(left)),
        arrived=list(_folded(right)),
    )


def readable(text: str) -> str:
    """JSON is laid out in one way, so that spacing and the order of keys never show as a difference."""
    if len(text) <= _LONGEST and text.lstrip().startswith(("{", "[")):
        try:
            value = json.loads(text, parse_float=_exact, object_pairs_hook=_distinct)
            laid_out = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
        except (ValueError, ArithmeticError, RecursionError):
            return text
        return laid_out if len(laid_out) <= 4 * _LONGEST else text
    return text


def _exact(number: str) -> float:
    """Evidence must not be rounded on its way to the page."""
    if Decimal(repr(float(number))) != Decimal(number):
        raise ValueError(number)
    return float(number)


def _distinct(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _compare(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, str, str]]:
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[-1 - i] != new[-1 - i]), shorter - head)
    yield True, "".join(old[:head]), "".join(new[:head])
    yield from _match(old[head : len(old) - tail], new[head : len(new) - tail])
    yield True, "".join(old[len(old) - tail :]), "".join(new[len(new) - tail :])


def _match(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, str, str]]:
    if len(old) * len(new) > _MOST_PAIRS:
        old, new = "".join(old).splitlines(keepends=True), "".join(new).splitlines(keepends=True)
    if len(old) * len(new) > _MOST_PAIRS:
        yield False, "".join(old), "".join(new)
        return
    for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        before, after = "".join(old[old_from:old_to]), "".join(new[new_from:new_to])
        # A space or a short word that both texts happen to share would break one change into many.
        yield tag == "equal" and len(before.strip()) > (3 if "\n" in before else 15), before, after


def _append(pieces: list[Piece], kind: Kind, text: str) -> None:
    if text and pieces and pieces[-1].kind == kind:
        pieces[-1] = Piece(kind, pieces[-1].text + text)
    elif text:
        pieces.append(Piece(kind, text))


def _folded(pieces: Sequence[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        same = piece.kind == "same"
        head, tail = _ends(piece.text, *((_CONTEXT, _CONTEXT_LINES) if same else (_CHANGE // 2, _CHANGE_LINES // 2)))
        middle = piece.text[len(head) : len(piece.text) - len(tail)]
        if len(middle) < _CONTEXT and middle.count("\n") < _CONTEXT_LINES:
            yield piece
            continue
        # Laid-out JSON has more characters than the value that the finding measured.
        lines = middle.strip("\n").count("\n") + 1
        amount = f"{lines:,} more lines" if lines >= _CONTEXT_LINES else f"{len(middle):,} more characters"
        note = f"{amount}, {'the same' if same else piece.kind}"
        yield Piece(piece.kind, head)
        yield Piece("folded", note, None if same else Piece(piece.kind, middle))
        yield Piece(piece.kind, tail)


def _ends(text: str, characters: int, lines: int) -> tuple[str, str]:
    """Laid-out JSON has short lines, and by characters alone it would push the change out of sight."""
    return "\n".join(text[:characters].split("\n")[:lines]), "\n".join(text[-characters:].split("\n")[-lines:])
