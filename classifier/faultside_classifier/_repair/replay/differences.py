"""Whether a call is the one that was recorded, and how it differs."""

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from faultside import _attributes as attr
from faultside_collector._steps import Content, MemoryStep, Message, ModelStep, Step
from faultside_collector._values import parse_json

Kind = Literal["prompt", "arguments", "extra_call", "missing_call", "ending"]

_MAX_DIFF_LINES = 200
_MAX_LINE = 2_000


@dataclass(slots=True, frozen=True)
class Divergence:
    """The first step of a replay that is not what was recorded."""

    kind: Kind
    step: int
    """Its place among the recording's model, tool, memory and retrieval calls, from 1."""
    span_id: str | None
    """Of the recorded step."""
    summary: str
    diff: str
    """Unified, from the recording to the replay."""

    def __str__(self) -> str:
        return f"Step {self.step}: {self.summary}\n{self.diff}".rstrip()


def sent(step: Step, attributes: Mapping[str, Any], *, exact: bool) -> list[str] | None:
    """What a call was given, as lines; None if it was not recorded. Equal for equal JSON, however it was written.

    Between two instrumentors' records only what both keep can be compared, which is not `exact`.
    """
    if not isinstance(step, ModelStep):
        if step.input.text is None and step.input.fingerprint:
            return None
        key = [f"key: {step.key}"] if isinstance(step, MemoryStep) and step.key else []
        return key + _lines(step.input)
    if step.messages is None or any(message.content.fingerprint for message in step.messages):
        return None
    lines = [f"tool: {name}" for name in sorted(step.tools or ())]
    if exact:
        lines = [f"{name}: {attributes[name]}" for name in (attr.REQUEST_MODEL, attr.MAX_TOKENS) if name in attributes]
        definitions = parse_json(attributes.get(attr.TOOL_DEFINITIONS))
        lines += sorted(f"tool: {_json(tool)}" for tool in definitions) if isinstance(definitions, list) else ()
    for message in step.messages:
        lines += _message(message)
    return lines


def _message(message: Message) -> list[str]:
    label = " ".join(filter(None, (message.role, message.call_id)))
    lines = [f"[{label}]", *(f"  {line}" for line in _lines(message.content))]
    for request in message.requests:
        lines += [f"  calls {request.name} {request.id or ''}".rstrip()]
        lines += [f"    {line}" for line in _lines(request.arguments)]
    return lines


def _lines(content: Content) -> list[str]:
    value = parse_json(content.text or "")
    return (value if isinstance(value, str) else _json(value, 2)).strip().splitlines()


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, indent=indent)


def ending(step: Step) -> list[str]:
    # An error's message is apt to quote ports and ids.
    return [f"raised {step.error.type}"] if step.error else _lines(step.output)


def masked(lines: Sequence[str], ignore: Sequence[re.Pattern[str]]) -> list[str]:
    for pattern in ignore:
        lines = [pattern.sub("[ignored]", line) for line in lines]
    return list(lines)


def diff(recorded: Sequence[str], replayed: Sequence[str]) -> str:
    lines = list(difflib.unified_diff(recorded, replayed, "recorded", "replayed", lineterm=""))
    more = [f"... and {len(lines) - _MAX_DIFF_LINES} more lines"] if len(lines) > _MAX_DIFF_LINES else []
    return "\n".join([*(line[:_MAX_LINE] for line in lines[:_MAX_DIFF_LINES]), *more])
