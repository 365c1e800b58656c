"""Word lists in several languages, and the sentences that they are looked for in."""

import re
from collections import defaultdict
from functools import cached_property

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b(?:Dr|Mr|Ms|Nr)\.)(?<!\bMrs\.)"
    r"(?!(?<=\d\.) (?:ge[a-zäöü]{4}|(?:Jan|Febr)uar\b|März|Mai\b|Ju[nl]i|Okt|Dez))\s+"
    r"|(?<=[。！？])|\n+"
)
_MAY_END_SENTENCE = re.compile("[.!?。！？\n]")
QUOTATION = re.compile(
    r"""(?<=[\s(*_])(?<!["']: )(?=.\S)(?:"[^"]{12,600}+"|'(?:[^'\n]|(?<=\w)'(?=\w)){12,600}+')(?!\w)"""
    r"|“[^”]{12,600}+”|„[^“]{12,600}+“|«[^»]{12,600}+»|^>.*",
    re.MULTILINE,
)
"""Someone else's words. A string in JSON is not."""
_FIRST_UNSPACED = "\u2e80"
"""Chinese and Japanese put no spaces between words, and Korean joins its endings to them."""


class Phrases:
    """Comma-separated phrases, matched as whole words in folded text.

    `*` stands for any ending of a word, and `_` for up to three words in between.
    """

    def __init__(self, *lines: str) -> None:
        self._phrases = [phrase.strip() for line in lines for phrase in line.split(",") if phrase.strip()]

    def __or__(self, other: "Phrases") -> "Phrases":
        return Phrases(*self._phrases, *other._phrases)

    def search(self, folded: str) -> re.Match[str] | None:
        found = self._spaced.search(folded)
        if found or folded.isascii() or not self._unspaced:
            return found
        return self._unspaced.search(folded)

    def starts(self, folded: str) -> re.Match[str] | None:
        return self._spaced.match(folded) or (self._unspaced.match(folded) if self._unspaced else None)

    def remove(self, folded: str) -> str:
        folded = self._spaced.sub(" ", folded)
        return self._unspaced.sub(" ", folded) if self._unspaced and not folded.isascii() else folded

    @cached_property
    def _spaced(self) -> re.Pattern[str]:
        # Grouping by first letter spares the engine most of the alternatives at each word.
        endings = defaultdict(list)
        for phrase in sorted(self._phrases, key=len, reverse=True):
            if phrase[0] < _FIRST_UNSPACED:
                endings[phrase[0]].append(_pattern(phrase[1:]))
        groups = "|".join(f"{re.escape(first)}(?:{'|'.join(rest)})" for first, rest in endings.items())
        return re.compile(rf"\b(?:{groups})(?!\w|'t\b)")

    @cached_property
    def _unspaced(self) -> re.Pattern[str] | None:
        phrases = [re.escape(phrase) for phrase in self._phrases if phrase[0] >= _FIRST_UNSPACED]
        return re.compile("|".join(phrases)) if phrases else None


def _pattern(phrase: str) -> str:
    pattern = re.escape(phrase).replace(r"\ _\ ", r"(?: [^\s.!?]{1,40}+){0,3} ")
    return pattern.replace(r"\*", r"\w{0,12}+")


def fold(text: str) -> str:
    """Lower case, with plain apostrophes and no Markdown emphasis."""
    return text.lower().replace("’", "'").replace("*", "")


def sentences(text: str) -> list[str]:
    parts = _SENTENCE_END.split(text) if _MAY_END_SENTENCE.search(text, 0, len(text) - 1) else [text]
    return [stripped for part in parts if (stripped := part.strip())]


def ends(text: str, size: int = 600) -> str:
    """The opening and the close of a long text, which is where a writer says how things went."""
    return text if len(text) <= 2 * size else f"{text[:size]}\n{text[-size:]}"
