"""Either half of an MCP call."""

from faultside_collector._dialects.common import base_fields, text_of
from faultside_collector._dialects.dialect import Dialect, Rank
from faultside_collector._spans import KIND_SERVER, Span
from faultside_collector._steps import RemoteStep


def read_mcp(span: Span) -> RemoteStep | None:
    """The server's half also calls itself `execute_tool`; read as a tool, each call would seem to run twice."""
    method = text_of(span.attributes, "mcp.method.name")
    # MCP instrumentation may add its attributes to the agent's own tool span.
    has_call = "gen_ai.tool.call.id" in span.attributes or "gen_ai.tool.call.arguments" in span.attributes
    if method is None or (has_call and span.kind != KIND_SERVER):
        return None
    host = text_of(span.attributes, "server.address") or ""
    return RemoteStep(**base_fields(span), protocol="mcp", method=method, url=span.name, host=host)


DIALECT = Dialect(read_mcp, ("mcp.method.name",), rank=Rank.CONVENTION)
