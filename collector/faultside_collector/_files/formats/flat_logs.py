"""A log record as a plain object, from OpenTelemetry's console exporter or CloudWatch. It may hold a span's content."""

from collections.abc import Iterator

from faultside_collector._files import exports, values
from faultside_collector._files.format import Format, Rank
from faultside_collector._files.values import Json, first
from faultside_collector._otlp import Batch
from faultside_collector._otlp.encode import any_value, key_values
from faultside_collector._otlp.from_json import read_document

_TIMES = ("timeUnixNano", "time_unix_nano", "timestamp", "observedTimeUnixNano", "observed_timestamp")


def _is_log(record: Json) -> bool:
    return "body" in record and not record.keys().isdisjoint(("severity_number", "severityNumber", "severityText"))


def _read(record: Json) -> Iterator[Batch]:
    trace_id, span_id = exports.ids_of(record)
    if not (trace_id and span_id):
        return
    log = {
        "traceId": exports.hex_id(trace_id, 32),
        "spanId": exports.hex_id(span_id, 16),
        "timeUnixNano": exports.moment(record, *_TIMES),
        "eventName": first(record, "event_name", "eventName"),
        "body": any_value(record["body"]),
        "attributes": key_values(values.mapping(record.get("attributes"))),
    }
    yield read_document({"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]})


FLAT_LOGS = Format(name="log records", recognises=_is_log, read=_read, rank=Rank.GENERAL)
