"""Reads a span from any instrumentation into a typed step. Framework names stop here."""

from collections.abc import Callable

from faultside_collector._dialects.common import base_fields
from faultside_collector._dialects.cut import distrust_content
from faultside_collector._dialects.genai import read_genai
from faultside_collector._dialects.native import read_native
from faultside_collector._dialects.openinference import read_openinference
from faultside_collector._dialects.remote import read_mcp, read_remote
from faultside_collector._otlp.shrink import CUT_ATTRIBUTE
from faultside_collector._spans import Span
from faultside_collector._steps import Step


def read_step(span: Span) -> Step:
    attributes = span.attributes
    if "faultside.kind" in attributes:
        step = read_native(span)
    elif "openinference.span.kind" in attributes:
        step = read_openinference(span)
    elif "mcp.method.name" in attributes and (call := read_mcp(span)):
        step = call
    else:
        step = read_genai(span) or read_remote(span) or Step(**base_fields(span))
    return distrust_content(step) if CUT_ATTRIBUTE in attributes else step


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
        )
