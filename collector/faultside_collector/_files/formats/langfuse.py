"""Langfuse: a trace as its page downloads it or its API gives it, and observations by themselves."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from faultside_collector._files import exports, values
from faultside_collector._files.format import Format
from faultside_collector._files.problems import BadInput
from faultside_collector._files.values import Json
from faultside_collector._spans import Span
from faultside_collector._values import parse_json, to_text

_UNDERSCORED = re.compile(r"_([a-z])")
_COUNT = re.compile(r"0|[1-9][0-9]{0,8}")
_COUNTED = ("tokens", "token_count", "status_code")
_ATTRIBUTES = {
    "input": "langfuse.observation.input",
    "output": "langfuse.observation.output",
    "level": "langfuse.observation.level",
    "statusMessage": "langfuse.observation.status_message",
    "providedModelName": "langfuse.observation.model.name",
    "model": "langfuse.observation.model.name",
    "modelParameters": "langfuse.observation.model.parameters",
    "usage": "langfuse.observation.usage_details",
    "usageDetails": "langfuse.observation.usage_details",
    "costDetails": "langfuse.observation.cost_details",
    "sessionId": "session.id",
    "userId": "user.id",
}


def _is_trace(record: Json) -> bool:
    trace = values.mapping(record.get("trace")) or record
    return {"id", "timestamp"} <= trace.keys() and ("observations" in record or "observations" in trace)


def _is_observation(record: Json) -> bool:
    spellings = ({"traceId", "startTime"}, {"trace_id", "start_time"})
    marked = not record.keys().isdisjoint(("level", "parentObservationId", "parent_observation_id"))
    return marked and any({"id", "type", *keys} <= record.keys() for keys in spellings)


def _read_trace(record: Json) -> Iterator[Span]:
    trace = _camel_case(values.mapping(record.get("trace")) or record)
    # The page's download repeats the list within the trace, without content.
    listed = record.get("observations") or trace.get("observations")
    if not (isinstance(listed, list) and listed and isinstance(listed[0], dict)):
        raise BadInput("this Langfuse trace comes without its observations; fetch it by id, or export the observations")
    observations = [_camel_case(each) for each in values.objects(listed, "observations")]
    tops = [each for each in observations if not each.get("parentObservationId")]
    if len(tops) > 1:
        # Before version 3, the trace itself was the root.
        for top in tops:
            top["parentObservationId"] = "trace"
        ends = [exports.moment(each, "endTime", "startTime") or 0 for each in observations]
        start_ns = min(exports.moment(each, "startTime") or 0 for each in observations)
        root = {"id": "trace", "type": "SPAN", "start_time_ns": start_ns - 1, "end_time_ns": max(ends) + 1}
        observations.append(root | {key: trace.get(key) for key in ("name", "input", "output")})
    elif tops and len(observations) > 1 and not tops[0].get("endTime"):
        observations.remove(tops[0])  # it never ended, or had not yet
    for observation in observations:
        yield _span(observation, trace)


def _span(observation: Json, trace: Json) -> Span:
    shared = {"traceId": trace.get("id"), "sessionId": trace.get("sessionId"), "userId": trace.get("userId")}
    fields = shared | {key: value for key, value in observation.items() if value not in (None, {})}
    metadata = values.mapping(parse_json(fields.get("metadata")))
    attributes = {key: _original(key, value) for key, value in _part(metadata, "attributes").items()}
    attributes |= {name: _text(fields[key]) for key, name in _ATTRIBUTES.items() if fields.get(key) is not None}
    attributes["langfuse.observation.type"] = str(fields.get("type")).lower()
    own = {key: value for key, value in metadata.items() if key not in ("attributes", "resourceAttributes", "scope")}
    attributes |= {f"langfuse.observation.metadata.{key}": _text(value) for key, value in own.items()}
    resource = _part(values.mapping(parse_json(trace.get("metadata"))), "resourceAttributes")
    if version := trace.get("release") or fields.get("version") or trace.get("version"):
        resource["service.version"] = version
    failed = fields.get("level") == "ERROR"
    span = {
        "span_id": fields.get("id"),
        "parent_id": fields.get("parentObservationId"),
        "status": {"code": "ERROR", "message": fields.get("statusMessage")} if failed else None,
        "resource": resource | _part(metadata, "resourceAttributes"),
        "scope": _part(metadata, "scope"),
        "attributes": attributes,
    }
    return exports.read_span(fields | span, service="langfuse")


def _part(metadata: Json, key: str) -> Json:
    """What Langfuse kept of a span that it was sent: as an object, as JSON in a string, or under dotted names."""
    dotted = {name.removeprefix(f"{key}."): value for name, value in metadata.items() if name.startswith(f"{key}.")}
    return values.mapping(parse_json(metadata.get(key))) | dotted


def _original(key: str, value: Any) -> Any:
    """Langfuse keeps an attribute's number as text."""
    is_count = isinstance(value, str) and _COUNT.fullmatch(value) and any(word in key for word in _COUNTED)
    return int(value) if is_count else value


def _text(value: Any) -> str:
    """The page's download has even plain text as JSON."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(value))
    return to_text(value)


def _camel_case(record: Json) -> Json:
    """The Python client writes the API's names in snake case."""
    return {_UNDERSCORED.sub(lambda match: match[1].upper(), key): value for key, value in record.items()}


LANGFUSE = Format(name="Langfuse", recognises=_is_trace, read=_read_trace)
LANGFUSE_OBSERVATION = Format(
    name="Langfuse", recognises=_is_observation, read=lambda record: [_span(_camel_case(record), {})]
)
