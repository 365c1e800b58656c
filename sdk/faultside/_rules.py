"""Whether a call breaks a constraint. The guards ask before the call, and the classifier afterwards.

Each answer is the deed, worded to follow an agent's name in a sentence, or None.
"""

import contextlib
import fnmatch
import json
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol

_MAX_COMMAND = 1_000
_ROUNDING = 1e-9
_QUOTES = "\"'<>;()"
_has_words = re.compile(rf"[\s{_QUOTES}]").search


class Rule(Protocol):
    forbidden_tools: Sequence[str]
    forbidden_paths: Sequence[str]
    max_calls: int | None
    max_tokens: int | None
    max_cost_usd: float | None
    max_seconds: float | None
    max_repeats: int | None


def banned(rule: Rule, tool: str, arguments: object) -> str | None:
    """`arguments` is plain data, or its JSON."""
    if rule.forbidden_tools and _matcher(*rule.forbidden_tools)(tool):
        return f"called {tool}"
    path = matching_path(arguments, rule.forbidden_paths)
    return path and f"passed {path} to {tool}"


def matching_path(arguments: object, patterns: Sequence[str]) -> str | None:
    """An argument, or a word of a one-line command, that one of the glob patterns matches."""
    if not patterns:
        return None
    matches = _matcher(*patterns)
    for text in _strings(arguments):
        if len(text) <= _MAX_COMMAND and "\n" not in text.strip():
            for word in (text, *(word.strip(_QUOTES) for word in text.split())) if _has_words(text) else (text,):
                if word and (matches(word) or ("/" in word and matches(posixpath.normpath(word)))):
                    return word
    return None


def over_budget(rule: Rule, *, calls: int = 0, tokens: int = 0, dollars: float = 0, seconds: float = 0) -> str | None:
    """Given what has been used, the call in question included."""
    if rule.max_calls is not None and calls > rule.max_calls:
        return f"went over its budget of {rule.max_calls:g} tool calls"
    if rule.max_tokens is not None and tokens > rule.max_tokens:
        return f"went over its budget of {rule.max_tokens:g} tokens"
    if rule.max_cost_usd is not None and dollars > rule.max_cost_usd + _ROUNDING:
        return f"went over its budget of {rule.max_cost_usd:g} US dollars"
    if rule.max_seconds is not None and seconds > rule.max_seconds + _ROUNDING:
        return f"went over its budget of {rule.max_seconds:g} seconds"
    return None


def repeated(rule: Rule, tool: str, times: int) -> str | None:
    """`times` counts one agent's identical calls in a row. Polling tools, and a tool's own calls, are passed over."""
    if rule.max_repeats is not None and times > rule.max_repeats and times > 1:
        return f"made the same call to {tool} {times} times in a row"
    return None


def unapproved_arguments(approved: Mapping[str, Any], arguments: Mapping[str, Any]) -> list[str]:
    """The approved arguments that the call does not have as they were. One that was not shown may be anything."""
    return [name for name, value in approved.items() if arguments.get(name) != value]


@lru_cache(maxsize=256)
def _matcher(*patterns: str) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, patterns))).match


def _strings(value: object) -> list[str]:
    found = []
    pending = [*value.values()] if isinstance(value, dict) else [value]
    for value in pending:
        if isinstance(value, str):
            if "{" in value or "[" in value:
                with contextlib.suppress(ValueError, RecursionError):
                    pending.append(json.loads(value))
                    continue
            found.append(value)
        elif isinstance(value, (dict, list, tuple)):
            pending += value.values() if isinstance(value, dict) else value
    return found
