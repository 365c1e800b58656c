"""Reads the list of tools that a model is offered."""

from typing import Any, NamedTuple

from faultside._chat.parts import first, getter

_OPEN_ENDED = ("mcp", "mcp_toolset", "mcp_servers", "tool_search")


class Tool(NamedTuple):
    name: str
    description: Any = None
    schema: Any = None
    open_ended: bool = False
    """It offers further tools, which the list does not name."""


def read_tools(definitions: object) -> list[Tool] | None:
    """None unless every tool has a name: with one missing from the list, a call to it would look invented."""
    if isinstance(definitions, dict):
        definitions = list(definitions)
    if not isinstance(definitions, list | tuple):
        return None
    tools: list[Tool] = []
    for definition in definitions:
        if (found := _read(definition)) is None:
            return None
        tools += found
    return tools


def _read(definition: object) -> list[Tool] | None:
    if isinstance(definition, str):
        # JSON here was cut by the sender's length limit.
        return None if definition.startswith("{") else [Tool(definition)]
    get = getter(definition)
    kind = get("type")
    if members := get("tools") if kind == "namespace" else first(get, "function_declarations", "functionDeclarations"):
        return read_tools(members)
    if get("name") is None:
        get = getter(first(get, "function", "custom", "toolSpec", "systemTool", "data") or definition)
    name = first(get, "name", "__name__") or kind
    if name is None:
        # Gemini names the tools that it runs itself by their fields, and Bedrock lists cache points among the tools.
        fields = definition if isinstance(definition, dict) else getattr(definition, "__dict__", {})
        named = [key for key, value in fields.items() if isinstance(key, str) and value is not None]
        return [Tool(key, open_ended=key in _OPEN_ENDED) for key in named if key != "cachePoint"] if named else None
    if not isinstance(name, str):
        return None
    schema = first(get, "parameters_json_schema", "parametersJsonSchema", "parameters", "input_schema", "inputSchema")
    schema = schema.get("json", schema) if isinstance(schema, dict) else None
    # Gemini's own schemas write types in capitals, and are not JSON Schema.
    if not isinstance(schema, dict) or not schema or str(schema.get("type")).isupper():
        schema = None
    open_ended = str(kind).startswith(_OPEN_ENDED) or (schema is None and name in _OPEN_ENDED)
    return [Tool("computer" if name == "computer_use_preview" else name, get("description"), schema, open_ended)]
