"""Either half of an MCP call."""

from faultside_collector._dialects.common import base_fields, text_of
from faultside_collector._dialects.dialect import Dialect, Rank
from faultside_collector._spans import Span
from faultside_collector._steps import RemoteStep


def read_mcp(span: Span) -> RemoteStep | None:
    """The server's half also calls itself `execute_tool`; read as a tool, each call would seem to run twice."""
    method = text_of(span.attributes, "mcp.method.name")
    if method is None or "gen_ai.tool.call.arguments" in span.attributes:
        return None
    host = text_of(span.attributes, "server.address") or ""
    return RemoteStep(**base_fields(span), protocol="mcp", method=method, url=span.name, host=host)


DIALECT = Dialect(read_mcp, ("mcp.method.name",), rank=Rank.CONVENTION)
