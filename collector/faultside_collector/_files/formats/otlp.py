"""OTLP/JSON export requests, also under the older names that Grafana Tempo keeps."""

from collections.abc import Iterator
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.format import Format
from faultside_collector._files.records import LongList
from faultside_collector._files.values import Json
from faultside_collector._otlp import Batch
from faultside_collector._otlp.from_json import read_document

_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_OLD_NAMES = {
    "batches": "resourceSpans",
    "instrumentationLibrarySpans": "scopeSpans",
    "instrumentationLibrary": "scope",
    "instrumentation_library_spans": "scope_spans",
    "instrumentation_library": "scope",
}
_METRICS = frozenset({"resourceMetrics", "resource_metrics"})


def _is_request(record: Json) -> bool:
    return not record.keys().isdisjoint(_RESOURCES)


def _read(request: Json) -> Iterator[Batch]:
    yield read_document(_renamed(request, 3))


def _renamed(value: Any, depth: int) -> Any:
    if isinstance(value, list) and depth:
        return [_renamed(item, depth) for item in value]
    if isinstance(value, dict) and depth:
        return {_OLD_NAMES.get(key, key): _renamed(item, depth - 1) for key, item in value.items()}
    return value


OTLP = Format(
    name="OTLP",
    recognises=_is_request,
    read=_read,
    lists=[
        LongList(
            _RESOURCES,
            within=(LongList(_SCOPES, after="resource", within=(LongList(("spans", "logRecords", "log_records")),)),),
        )
    ],
)
WRAPPED = Format(  # as Tempo's second API and Jaeger's third give it
    name="OTLP",
    recognises=lambda record: _is_request(values.mapping(values.first(record, "trace", "result"))),
    read=lambda record: [values.first(record, "trace", "result")],
)
BARE_SPAN = Format(
    name="OTLP",
    recognises=lambda record: "startTimeUnixNano" in record and isinstance(record.get("attributes"), list),
    read=lambda span: [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}],
)
METRICS = Format(name="OTLP", recognises=lambda record: bool(_METRICS & record.keys()), read=lambda _: ())
