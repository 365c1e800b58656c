"""Reads a span from any instrumentation into a typed step. Framework names stop here."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib import import_module
from pkgutil import iter_modules

from faultside_collector._dialects.common import base_fields
from faultside_collector._dialects.cut import distrust_content, hit_a_length_limit
from faultside_collector._dialects.dialect import Dialect, Translation
from faultside_collector._dialects.errors import has_unmarked_error, outcome_of
from faultside_collector._dialects.unread import reader_failed, unknown_dialect
from faultside_collector._otlp.shrink import CUT_ATTRIBUTE
from faultside_collector._spans import Span
from faultside_collector._steps import ModelStep, RemoteStep, Status, Step

BUILT_IN: dict[str, Dialect] = {
    module.name: value
    for module in iter_modules(__path__)
    for value in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(value, Dialect)
}
"""By the name of the module."""

_IN_ORDER = sorted(BUILT_IN.values(), key=lambda dialect: dialect.rank)
_translations: list[Translation] = []


def use_translations(translations: Iterable[Translation]) -> None:
    """Sets the user's own dialects for this process, so that files, the stream and stored runs are read alike."""
    _translations[:] = translations


def read_step(span: Span) -> Step:
    for translation in _translations:
        span = translation.applied(span)
    step = _read(span)
    if step.status is Status.OK and has_unmarked_error(span) and not (step.native or _gave_a_result(step)):
        step.status, step.error = outcome_of(span, failed=True)
        if isinstance(step, ModelStep) and step.messages:
            step.unread = None  # There was no reply to read.
    # Our SDK marks its own cuts, and only a model call's JSON is sure to have been whole when it was recorded.
    is_cut = CUT_ATTRIBUTE in span.attributes or (
        type(step) is ModelStep and not step.native and hit_a_length_limit(span)
    )
    return distrust_content(step) if is_cut else step


def _gave_a_result(step: Step) -> bool:
    if isinstance(step, ModelStep):
        return step.reply is not None and bool(step.reply.text or step.reply.requests)
    return step.code is not None if isinstance(step, RemoteStep) else bool(step.output.text)


def _read(span: Span) -> Step:
    attributes, declined = span.attributes, None
    for mark, read in _readers(span.scope or _lost_scope(span)):
        if (mark is None or mark in attributes) and read is not declined:
            if step := read(span):
                return step
            declined = read
    return Step(**base_fields(span), unread=unknown_dialect(span))


def _lost_scope(span: Span) -> str:
    if "openinference.span.kind" not in span.attributes:
        return ""
    return next((each.scopes[0] for each in _IN_ORDER if each.resembles and each.resembles(span)), "")


@lru_cache(maxsize=256)
def _readers(scope: str) -> list[tuple[str | None, Callable[[Span], Step | None]]]:
    """Each reader in turn, with an attribute that calls for it, or with None where the scope does."""
    return [
        (mark, dialect.read)
        for dialect in _IN_ORDER
        for mark in ((None,) if scope.startswith(dialect.scopes) else dialect.attributes)
    ]


def step_of(span: Span, on_error: Callable[[Span, Exception], None] | None = None) -> Step:
    """A span that cannot be read still holds its place in the tree, marked as having lost its attributes."""
    try:
        return read_step(span)
    except Exception as error:
        if on_error:
            on_error(span, error)
        return Step(
            id=span.span_id,
            parent_id=span.parent_id,
            name=span.name,
            start_ns=span.start_ns,
            end_ns=span.end_ns,
            dropped=True,
            unread=reader_failed(span, error),
        )
