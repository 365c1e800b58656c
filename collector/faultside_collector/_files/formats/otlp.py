"""OTLP/JSON export requests, also under the older names that Grafana Tempo keeps."""

from collections.abc import Iterator

from faultside_collector._files.format import Format
from faultside_collector._files.records import LongList
from faultside_collector._files.values import Json
from faultside_collector._otlp import Batch
from faultside_collector._otlp.from_json import read_document

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans")
_OTHER_SIGNALS = frozenset({"resourceLogs", "resourceMetrics", "resource_logs", "resource_metrics"})


def _read(request: Json) -> Iterator[Batch]:
    yield read_document({"resourceSpans": request["batches"]} if "batches" in request else request)


OTLP = Format(
    name="OTLP",
    recognises=lambda record: not record.keys().isdisjoint(_RESOURCES),
    read=_read,
    lists=[LongList(_RESOURCES, within=(LongList(_SCOPES, after="resource", within=(LongList(("spans",)),)),))],
)
OTHER_SIGNALS = Format(name="OTLP", recognises=lambda record: bool(_OTHER_SIGNALS & record.keys()), read=lambda _: ())
