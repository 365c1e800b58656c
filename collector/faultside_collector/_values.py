"""Reading recorded values, and telling whether one side of an edge is still present in the other."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import orjson

from faultside_collector._steps import Content

# Scripts written without spaces are compared a character at a time.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_ASCII_WORDS = bytes(ord(char.lower() if char.isalnum() else " ") for char in map(chr, range(128))).ljust(256)
_MAX_NESTING = 3
_OPENERS = ("{", "[")


def parse_json(text: object) -> Any:
    """The value of a JSON object or array held in a string. Anything else comes back as it is."""
    if isinstance(text, str) and (text.startswith(_OPENERS) or text[:64].lstrip().startswith(_OPENERS)):
        try:
            return orjson.loads(text)
        except ValueError:
            return _parse_leniently(text) if "\\ud" in text or "NaN" in text or "Infinity" in text else text
    return text


def _parse_leniently(text: str) -> Any:
    """JavaScript writes half an emoji as a lone surrogate, and Python writes NaN; strict JSON has neither."""
    try:
        value = json.loads(text, parse_constant=str)
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return text


def to_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return orjson.dumps(value, default=str).decode()
    except TypeError:  # a lone surrogate, an integer beyond 64 bits, or deep nesting
        pass
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except RecursionError:
        return "[nested too deeply]"


def leaves(value: Any) -> Iterator[Any]:
    """The scalars in a value, looking inside strings that hold JSON."""
    pending = [(value, 0)]
    while pending:
        value, nesting = pending.pop()
        if isinstance(value, str) and nesting < _MAX_NESTING:
            value, nesting = parse_json(value), nesting + 1
        if isinstance(value, dict):
            pending += [(item, nesting) for item in reversed(value.values())]
        elif isinstance(value, list | tuple):
            pending += [(item, nesting) for item in reversed(value)]
        elif value is not None:
            yield value


def plain(text: str) -> str:
    """What a value says, without JSON's keys, quotes and escapes."""
    return " ".join(map(str, leaves(text)))


def tokens(text: str) -> list[str]:
    return text.encode().translate(_ASCII_WORDS).decode().split() if text.isascii() else _WORD.findall(text.casefold())


def words(text: str) -> set[str]:
    return set(tokens(text))


def coverage(sent: str, arrived: str) -> float | None:
    """The share of the words sent that arrived, or None if none were sent. Long words and numbers count for more."""
    wanted = words(plain(sent))
    if not wanted:
        return None
    if sent in arrived:
        return 1.0
    return 1 - sum(map(_weight, wanted - _words_in(arrived))) / sum(map(_weight, wanted))


@lru_cache(maxsize=4)  # one prompt may be searched for the answers of many sub-agents
def _words_in(text: str) -> set[str]:
    return words(text) | words(unescaped(text)) if "\\" in text else words(text)


def _weight(word: str) -> int:
    return min(len(word), 8) * (1 if word.isalpha() else 2)


def unescaped(text: str) -> str:
    """JSON that was cut, or set in prose, cannot be parsed, yet its escapes still hide words."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text.replace("\\\\", "\\"))
    return re.sub(r"\\[nrt]", " ", text)


def emptied(sent: Content, arrived: Content) -> bool:
    """By sizes alone, for content that is off: something went in, and no more than `null` came out."""
    return sent.text is None and (sent.size or 0) >= 20 and arrived.size is not None and arrived.size <= 4


def identity(content: Content) -> str | None:
    """Equal for equal values, whatever their spacing or key order. None if too little was recorded to tell."""
    if content.fingerprint is not None:
        return content.fingerprint
    if content.whole is None:
        return None
    value = parse_json(content.whole)
    if isinstance(value, str):
        return value.strip()
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except TypeError:  # nested too deeply, or an integer beyond 64 bits
        return content.whole
