"""Strands Agents."""

from faultside_collector._dialects import genai
from faultside_collector._dialects.dialect import Dialect
from faultside_collector._spans import Span
from faultside_collector._steps import Step


def read_cycle(span: Span) -> Step | None:
    """Only the first cycle of the loop shows the history before any trimming."""
    if span.attributes.get(genai.OPERATION) != "execute_event_loop_cycle":
        return None
    step = genai.read_genai(span)
    if "event_loop.parent_cycle_id" not in span.attributes:
        step.history = genai.request_of(span).messages or ()
    return step


DIALECT = Dialect(read_cycle, ("event_loop.cycle_id",), ("strands",))
