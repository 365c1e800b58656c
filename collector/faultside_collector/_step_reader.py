"""Reads the spans of one run into steps: each joined by its log records, and with a resent message made only once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

from faultside_collector._dialects import step_of
from faultside_collector._otlp.logs import LOG_SCOPE
from faultside_collector._otlp.shrink import CUT_ATTRIBUTE
from faultside_collector._resent import Resent
from faultside_collector._spans import Event, Span
from faultside_collector._steps import ModelStep, Step
from faultside_collector._values import to_text

OnError = Callable[[Span, Exception], None]

_RECENT_SPANS = 16


def read_steps(spans: Iterable[Span], on_error: OnError | None = None) -> list[Step]:
    """The steps of one trace, from its spans and the carriers of its log records, in any order."""
    return list(StepReader().read_all(spans, on_error))


class StepReader:
    """For a run that arrives bit by bit."""

    __slots__ = ("_carriers", "_recent", "_resent", "_seen")

    def __init__(self) -> None:
        self._resent = Resent()
        self._carriers: dict[str, list[Span]] = {}
        """By the span that they are about, while that is awaited or recent."""
        self._seen: set[str] = set()
        self._recent: dict[str, Span] = {}
        """Model calls whose content may still be on its way."""

    def read_all(
        self,
        spans: Iterable[Span],
        on_error: OnError | None = None,
        restore: Callable[[Span], Span] = lambda span: span,
    ) -> Iterator[Step]:
        """`restore` makes a span whole just before it is read, so that a long run is never whole in memory."""
        carriers: dict[str | None, list[Span]] = {}
        others: list[Span] = []
        for span in spans:
            (carriers.setdefault(span.parent_id, []) if span.scope == LOG_SCOPE else others).append(span)
        joined: set[str] = set()
        for span in others:
            if span.span_id in joined:  # a repeat, which must not seem to lack the records
                continue
            for carrier in carriers.pop(span.span_id, ()):
                self.add_records(restore(carrier))
                joined.add(span.span_id)
            yield self.read(restore(span), on_error)
        for carrier in chain.from_iterable(carriers.values()):
            self.add_records(restore(carrier))

    def add_records(self, carrier: Span) -> bool:
        """False if they are known already, or are about no span."""
        if carrier.parent_id is None or carrier.span_id in self._seen:
            return False
        self._seen.add(carrier.span_id)
        self._carriers.setdefault(carrier.parent_id, []).append(carrier)
        return True

    def read(self, span: Span, on_error: OnError | None = None) -> Step:
        carriers = self._carriers.pop(span.span_id, None)
        step = self._resent.read(step_of, _joined(span, carriers) if carriers else span, on_error)
        if isinstance(step, ModelStep) and (carriers or step.messages is None) and not _has_history(span):
            self._recent[span.span_id], self._carriers[span.span_id] = span, carriers or []
            if len(self._recent) > _RECENT_SPANS:
                del self._recent[oldest := next(iter(self._recent))], self._carriers[oldest]
        return step

    def read_again(self, span_id: str) -> Step | None:
        """With the records that came after the span. None if the span is no longer at hand."""
        if span := self._recent.get(span_id):
            return self.read(span)
        self._carriers.pop(span_id, None)
        return None


def _has_history(span: Span) -> bool:
    return "gen_ai.input.messages" in span.attributes


def _joined(span: Span, carriers: list[Span]) -> Span:
    # Some instrumentations record each message both ways.
    own = {event.name for event in span.events}
    events = [event for event in _once_each(carriers) if event.name not in own]
    events.sort(key=lambda event: event.time_ns)
    cut_from = next(filter(None, (carrier.attributes.get(CUT_ATTRIBUTE) for carrier in carriers)), None)
    return replace(
        span,
        attributes={**span.attributes, CUT_ATTRIBUTE: cut_from} if cut_from else span.attributes,
        events=[*span.events, *events],
        dropped=span.dropped + any(carrier.dropped for carrier in carriers) + _lacks_records(span, events),
    )


def _once_each(carriers: list[Span]) -> Iterable[Event]:
    """A sender that tries again may batch its records differently. Twins within one batch are two messages, though."""
    if len(carriers) == 1:
        yield from carriers[0].events
        return
    taken: Counter[tuple[str, int, str]] = Counter()
    for carrier in sorted(carriers, key=_place):
        here: Counter[tuple[str, int, str]] = Counter()
        for event in carrier.events:
            key = event.name, event.time_ns, to_text(event.attributes)
            here[key] += 1
            if here[key] > taken[key]:
                yield event
        taken |= here


def _place(carrier: Span) -> tuple[int, int]:
    """Only for records of the very same time does the order of arrival decide."""
    times = [event.time_ns for event in carrier.events]
    return min(times, default=0), max(times, default=0)


def _lacks_records(span: Span, events: list[Event]) -> bool:
    """The reply is logged last. If there was one and its record is missing, so may the end of the history be."""
    names = {event.name for event in events}
    return (
        "gen_ai.response.finish_reasons" in span.attributes
        and not _has_history(span)
        and "gen_ai.user.message" in names
        and "gen_ai.choice" not in names.union(event.name for event in span.events)
    )
