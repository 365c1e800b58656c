"""Tools whose only job is to call another, such as `call_tool(server, tool_name, arguments)`."""

from faultside_collector._steps import Content, ToolRequest
from faultside_collector._values import parse_json, to_text

_NAMES = frozenset({"tool_name", "toolName", "tool"})
_ARGUMENTS = frozenset({"arguments", "args", "params", "parameters", "input", "tool_input", "tool_args"})
_SERVERS = frozenset({"server", "server_name", "serverName", "server_id", "server_label"})


def unproxied(request: ToolRequest) -> ToolRequest | None:
    """The call that this one passes on, if it has only a tool's name, that tool's arguments and perhaps a server."""
    about_tools, text = "tool" in request.name.lower(), request.arguments.whole
    if text is None or not (about_tools or '"tool' in text):
        return None
    fields = parse_json(text)
    if not isinstance(fields, dict):
        return None
    names = fields.keys() & (_NAMES | {"name"} if about_tools else _NAMES)
    arguments = fields.keys() & _ARGUMENTS
    if len(names) != 1 or len(arguments) != 1 or fields.keys() - names - arguments - _SERVERS:
        return None
    name, passed = fields[names.pop()], parse_json(fields[arguments.pop()])
    if not (name and isinstance(name, str) and isinstance(passed, dict)):
        return None
    return ToolRequest(name, Content(to_text(passed)), request.id)
