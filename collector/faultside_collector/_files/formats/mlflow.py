"""MLflow's `Trace.to_json()`, versions 2 and 3, and its spans by themselves."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from faultside_collector._files import exports, values
from faultside_collector._files.format import Format
from faultside_collector._files.values import Json, first
from faultside_collector._spans import Span

_FROM_TRACE = {"mlflow.trace.session": "session.id", "mlflow.trace.user": "user.id"}


def _is_trace(record: Json) -> bool:
    return "info" in record and "spans" in values.mapping(record.get("data"))


def _read_trace(trace: Json) -> Iterator[Span]:
    info = values.mapping(trace["info"])
    about = values.mapping(first(info, "trace_metadata", "request_metadata"))
    shared = {name: about[key] for key, name in _FROM_TRACE.items() if key in about}
    for record in values.objects(trace["data"]["spans"], "data.spans"):
        span = _read_span(record)
        span.attributes = {**shared, **span.attributes}
        yield span


def _read_span(record: Json) -> Span:
    span = exports.read_span(record, service="mlflow")
    span.attributes = {key: _decoded(key, value) for key, value in span.attributes.items()}
    return span


def _decoded(key: str, value: Any) -> Any:
    """Each attribute is JSON in a string. MLflow's dialect expects that of its own, and other dialects do not."""
    if isinstance(value, str) and not key.startswith("mlflow.") and not value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(value)
    return value


MLFLOW = Format(name="MLflow", recognises=_is_trace, read=_read_trace)
MLFLOW_SPAN = Format(
    name="MLflow",
    recognises=lambda record: "mlflow.traceRequestId" in values.mapping(record.get("attributes")),
    read=lambda record: [_read_span(record)],
)
