"""Checks a call's arguments against the schema that the model was offered."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from faultside_collector._runs import Call

_MAX_CHECKED = 100_000


def argument_fault(call: Call) -> str | None:
    """What is wrong with the arguments as the model wrote them, if the record shows anything."""
    text = call.request.arguments.whole if call.request else None
    if not text or len(text) > _MAX_CHECKED or "[REDACTED" in text:
        return None
    schema = schema_of(call)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        # Some tools take free text.
        return f"The arguments are not valid JSON: {error}" if text.lstrip().startswith("{") else None
    if schema is None:
        return None
    try:
        fault = next(_validator()(schema).iter_errors(value), None)
    except Exception:  # the schema came with the trace, and may be anything
        return None
    if fault is None:
        return None
    place = ".".join(map(str, fault.absolute_path))
    return f"{place}: {fault.message}" if place else str(fault.message)


def schema_of(call: Call) -> Mapping[str, Any] | None:
    lists = (call.turn and call.turn.step.tools, call.agent.step and call.agent.step.tools)
    known = (*(tools.get(call.name) for tools in lists if tools), *(step.schema for step in call.executions))
    return next((schema for schema in known if isinstance(schema, dict)), None)


@cache
def _validator() -> Any:
    """Imported on first need, since only failed calls are checked.

    A schema from a trace must not fetch a reference, run a pattern of its own or make the work multiply.
    """
    from jsonschema import Draft202012Validator, validators

    skipped = ("pattern", "patternProperties", "$ref", "$dynamicRef", "unevaluatedProperties", "uniqueItems")
    keywords = {name: check for name, check in Draft202012Validator.VALIDATORS.items() if name not in skipped}
    checker = validators.create(meta_schema={}, validators=keywords, type_checker=Draft202012Validator.TYPE_CHECKER)
    return lambda schema: checker(_without_dialects(schema))


def _without_dialects(schema: Any) -> Any:
    """`$schema` would bring back the stock validator, and `additionalProperties` reads the patterns beside it."""
    if isinstance(schema, list):
        return [_without_dialects(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    dropped = (
        ("$schema", "patternProperties", "additionalProperties") if "patternProperties" in schema else ("$schema",)
    )
    return {key: _without_dialects(value) for key, value in schema.items() if key not in dropped}
