"""What a dialect is. The built-in ones are found by discovery: any `Dialect` in a module of this package."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from faultside_collector._spans import Span
from faultside_collector._steps import Step

Translate = Callable[[Span], Mapping[str, Any] | None]


class Rank(IntEnum):
    """Who gets the first look at a span that bears the marks of several dialects."""

    NATIVE = 0
    FRAMEWORK = 1
    CONVENTION = 2
    FALLBACK = 3
    REMOTE = 4


@dataclass(slots=True, frozen=True)
class Dialect:
    """Reads the spans that have one of `attributes`, or whose scope starts with one of `scopes`.

    `read` may return None, to leave a span to the next dialect.
    """

    read: Callable[[Span], Step | None]
    attributes: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    rank: Rank = Rank.FRAMEWORK
    resembles: Callable[[Span], object] | None = None
    """Knows its OpenInference spans where an export, such as Phoenix's, has dropped their scope."""


@dataclass(slots=True, frozen=True)
class Translation:
    """A user's dialect. It gives a span the standard attributes, and leaves the reading to the built-in ones."""

    translate: Translate
    attributes: tuple[str, ...] = ()
    scope: str = ""

    def __call__(self, span: Span) -> Mapping[str, Any] | None:
        return self.translate(span)

    def applied(self, span: Span) -> Span:
        marked = not self.attributes or any(name in span.attributes for name in self.attributes)
        return with_attributes(span, self(span) or {}) if marked and span.scope.startswith(self.scope) else span


def dialect(*, attributes: Sequence[str] = (), scope: str = "") -> Callable[[Translate], Translation]:
    """Declares a function that gives the OTel GenAI attributes for a span of your own instrumentation.

    It is called for the spans that have one of `attributes`, and whose instrumentation scope starts with `scope`.
    """
    if isinstance(attributes, str) or not (attributes or scope):
        raise ValueError("@dialect needs a list of attributes, or a scope, to know its spans by")
    return lambda translate: Translation(translate, tuple(attributes), scope)


def with_attributes(span: Span, attributes: Mapping[str, Any]) -> Span:
    """A copy that also has these. None adds nothing."""
    given = {name: value for name, value in attributes.items() if value is not None}
    return replace(span, attributes={**span.attributes, **given}) if given else span
