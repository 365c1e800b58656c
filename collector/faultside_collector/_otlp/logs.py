"""Log records, rewritten as they arrive into spans that *carry* them.

A carrier is a child of the span that its records are about, and has them as its events. So redaction, both span logs
and the store treat them as they do any span, and `_step_reader` hands them to their span at the end.
"""

import hashlib
import re
from contextlib import suppress
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector._otlp import repair, wire
from faultside_collector._otlp.batch import NO_SPAN, NO_TRACE, TRACES, Batch, BatchBuilder, Origin, Signal
from faultside_collector._otlp.errors import OtlpError

LOG_SCOPE = "faultside.log_records"
"""The scope of every carrier."""
EVALUATION = "gen_ai.evaluation.result"
RESPONSE_ID = "gen_ai.response.id"
"""An attribute of a carrier whose evaluations name no trace, but only this reply of a model."""
EVENT_NAME = "event.name"
"""The attribute that named an event before records had a field for it."""

_EVIDENCE = re.compile(
    r"gen_ai\.(?:(?:system|user|assistant|tool)\.message|choice|client\.inference\.operation\.details|[\w.]*exception)"
)
_SCOPE = trace_pb2.ScopeSpans(scope=InstrumentationScope(name=LOG_SCOPE)).SerializeToString()


class LogBuilder(BatchBuilder):
    noun = "log record"

    def __init__(self) -> None:
        super().__init__()
        self._carriers: dict[tuple[Origin, bytes, bytes, str], trace_pb2.Span] = {}
        self._records = 0
        self._ignored = 0

    def add(self, origin: Origin, record: Any, /) -> None:
        name = getattr(record, "event_name", "") or _text(record, EVENT_NAME)
        trace_id, span_id = _id(record.trace_id, NO_TRACE), _id(record.span_id, NO_SPAN)
        if name == EVALUATION and trace_id:
            carrier = self._carrier(origin, trace_id, b"", "")
        elif name == EVALUATION and (response := _text(record, RESPONSE_ID)):
            carrier = self._carrier(origin, hashlib.sha256(response.encode()).digest()[:16], b"", response)
        elif trace_id and span_id and _EVIDENCE.fullmatch(name):
            carrier = self._carrier(origin, trace_id, span_id, "")
        else:
            self._ignored += 1
            return
        event = carrier.events.add(
            name=name,
            time_unix_nano=record.time_unix_nano or record.observed_time_unix_nano,
            attributes=[pair for pair in record.attributes[:] if pair.key != EVENT_NAME],
            dropped_attributes_count=record.dropped_attributes_count,
        )
        if record.body.WhichOneof("value"):
            event.attributes.add(key="body").value.CopyFrom(record.body)
        self._records += 1

    def finish(self) -> Batch:
        for (origin, *_), carrier in self._carriers.items():
            data = carrier.SerializeToString()
            carrier.span_id = hashlib.sha256(data).digest()[:8]  # the same when an exporter sends them again
            try:
                repair.parse(trace_pb2.Span, data)  # a body lies deeper here than it did in its record
                super().add(Origin(origin.resource, _SCOPE), carrier)
            except OtlpError as error:
                for _ in carrier.events:
                    self._records -= 1
                    self.reject(error)
        batch = super().finish()
        batch.records, batch.ignored = self._records, self._ignored
        return batch

    def _taken(self) -> int:
        return self._records + self._ignored

    def _carrier(self, origin: Origin, trace_id: bytes, span_id: bytes, response: str) -> trace_pb2.Span:
        key = origin, trace_id, span_id, response
        if key not in self._carriers:
            self._carriers[key] = trace_pb2.Span(trace_id=trace_id, parent_span_id=span_id, name="log records")
            if response:
                self._carriers[key].attributes.add(key=RESPONSE_ID).value.string_value = response
        return self._carriers[key]


LOGS = Signal(("resourceLogs", "scopeLogs", "logRecords"), logs_pb2.LogRecord, LogBuilder)


def signal_of(data: bytes) -> Signal:
    """Whether a serialized request that came with no label, in a file or on Kafka, holds spans or log records."""
    with suppress(OtlpError):
        for resource in _children(data, (0, len(data)), 1):
            for scope in _children(data, resource, 2):
                for item in _children(data, scope, 2):
                    # These are ids and events in a span, but times and a severity in a record.
                    for number, _, payload, _ in wire.fields(data, *item):
                        if number in (1, 2, 11):
                            return LOGS if payload == wire.SCALAR else TRACES
    return TRACES


def _children(data: bytes, within: tuple[int, int], child: int) -> list[tuple[int, int]]:
    fields = wire.fields(data, *within)
    return [(payload, end) for number, _, payload, end in fields if number == child and payload != wire.SCALAR]


def _text(record: Any, key: str) -> str:
    return next((pair.value.string_value for pair in record.attributes[:] if pair.key == key), "")


def _id(given: bytes, absent: bytes) -> bytes:
    """OTLP says that a record whose id is invalid belongs to no trace."""
    return given if len(given) == len(absent) and given != absent else b""
