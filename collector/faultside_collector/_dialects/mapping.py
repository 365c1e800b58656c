"""A dialect that is only a table of attribute names, as the settings file gives it."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from faultside_collector._dialects.dialect import Translation
from faultside_collector._spans import Span
from faultside_collector._values import parse_json

SPAN_NAME = "span.name"
OPERATION = "gen_ai.operation.name"
OPERATIONS = ("invoke_agent", "chat", "execute_tool", "retrieval", "none")
TARGETS = (
    OPERATION,
    *"gen_ai.agent.name gen_ai.conversation.id user.id gen_ai.provider.name gen_ai.request.model "
    "gen_ai.request.max_tokens gen_ai.system_instructions gen_ai.input.messages gen_ai.output.messages "
    "gen_ai.response.finish_reasons gen_ai.usage.input_tokens gen_ai.usage.output_tokens gen_ai.usage.cost "
    "gen_ai.usage.cache_read.input_tokens gen_ai.tool.definitions gen_ai.tool.name gen_ai.tool.call.id "
    "gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.retrieval.query.text gen_ai.retrieval.documents "
    "error.type error.message".split(),
)


def mapped(attributes: Mapping[str, str], operations: Mapping[str, str], scope: str = "") -> Translation:
    """`attributes` gives the source of each standard name. `operations` gives a meaning to the operation's values."""

    def translate(span: Span) -> dict[str, Any]:
        found = {name: _value(span, source) for name, source in attributes.items()}
        if operations and (kind := found.get(OPERATION)) is not None:
            meanings = (meaning for pattern, meaning in operations.items() if fnmatchcase(str(kind), pattern))
            found[OPERATION] = next(meanings, None)
        return found

    marks = tuple(source.partition("#")[0] for source in attributes.values())
    return Translation(translate, () if SPAN_NAME in marks else marks, scope)


def _value(span: Span, source: str) -> Any:
    """`name#a/0/b` is a place within the attribute's JSON."""
    name, _, path = source.partition("#")
    value = span.name if name == SPAN_NAME else span.attributes.get(name)
    for key in filter(None, path.split("/")):
        value = parse_json(value)
        items = dict(zip(map(str, range(len(value))), value, strict=True)) if isinstance(value, list) else value
        value = items.get(key) if isinstance(items, dict) else None
    return value
