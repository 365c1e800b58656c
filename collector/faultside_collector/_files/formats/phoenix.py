"""Spans from Phoenix: the rows of `get_spans_dataframe()` as pandas writes them, or what its REST API gives."""

from collections.abc import Iterator
from typing import Any

from faultside_collector._files import exports, values
from faultside_collector._files.format import Format, Part
from faultside_collector._files.values import Json
from faultside_collector._values import parse_json, to_text

_ITEMS = frozenset({"message", "message_content", "tool_call", "tool", "document", "embedding"})
"""What the items of OpenInference's numbered lists are called."""
_LISTS = ("llm.input_messages", "llm.output_messages", "llm.tools", "retrieval.documents")
_JSON_VALUES = ("metadata", "value", "parameters", "json_schema", "arguments", "result", "variables", "content")


def _is_span(record: Json) -> bool:
    return "context.trace_id" in record or ("span_kind" in record and "context" in record)


def _read(record: Json) -> Iterator[Part]:
    if isinstance(rows := record.get("context.trace_id"), dict):  # to_json()'s default: an object for each column
        for row in rows:
            yield {"context.span_id": row} | {key: values.mapping(cells).get(row) for key, cells in record.items()}
        return
    fields = exports.attributes_of(record)
    nested = exports.attributes_of(fields.get("attributes"))
    nested |= {key.removeprefix("attributes."): cell for key, cell in fields.items() if key.startswith("attributes.")}
    attributes = dict(pair for key, value in nested.items() for pair in _flattened(key, value))
    if "gen_ai.operation.name" in attributes and "input.value" not in attributes:
        # Phoenix added OpenInference's attributes itself, and they say less than those that it was sent.
        attributes.pop("openinference.span.kind", None)
    elif (kind := fields.get("span_kind")) not in (None, "UNKNOWN"):
        attributes.setdefault("openinference.span.kind", kind)
    ids = {key.removeprefix("context."): cell for key, cell in fields.items() if key.startswith("context.")}
    yield exports.read_span(fields | ids | {"attributes": attributes}, service="phoenix")


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Phoenix nests the dotted and numbered names that it was sent. This undoes that."""
    value = parse_json(value) if key in _LISTS else value
    if isinstance(value, dict) and key.endswith(_JSON_VALUES) and not key.endswith("message_content"):
        yield key, to_text(value)
    elif isinstance(value, dict):
        for inner, item in value.items():
            yield from _flattened(f"{key}.{inner}", item)
    elif isinstance(value, list) and value and all(map(_is_item, value)):
        for place, item in enumerate(value):
            yield from _flattened(f"{key}.{place}", item)
    elif isinstance(value, float) and value.is_integer():  # a column with gaps holds its counts as floats
        yield key, int(value)
    elif value is not None:
        yield key, value


def _is_item(item: Any) -> bool:
    return isinstance(item, dict) and all(key.partition(".")[0] in _ITEMS for key in item)


PHOENIX = Format(name="Phoenix", recognises=_is_span, read=_read)
