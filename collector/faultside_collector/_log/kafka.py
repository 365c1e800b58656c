"""The span log on an Apache Kafka topic.

A record is a plain OTLP request with spans of one trace, keyed by the trace id in hex and placed by murmur2, just as
the OpenTelemetry Collector's Kafka exporter can write it.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource, ConfigResourceType

from faultside_collector._log import kafka_config, parts
from faultside_collector._log.kafka_reader import FORMAT_HEADER, KafkaReader
from faultside_collector._log.kafka_settings import KafkaSettings
from faultside_collector._log.protocol import LogError, LogUnavailableError
from faultside_collector._otlp import RawSpan, TooLargeError, pack
from faultside_collector._otlp.batch import MAX_SPAN_BYTES

MAX_IN_FLIGHT_BYTES = 32 * 2**20
"""kafka-python has no limit of its own on what it buffers."""

_STALL_SECONDS = 5.0
_USUAL_RECORD_BYTES = 512 * 2**10
_BROKER_DEFAULT_BYTES = 1_000_000
_RECORD_OVERHEAD = 1024  # on the wire: key, header and batch framing; in memory: the client's objects
_SMALLEST_RECORD_LIMIT = 128 * 2**10
_MAX_APPEND_BYTES = 512 * 2**20


class KafkaLog:
    def __init__(self, settings: KafkaSettings, *, stall_seconds: float = _STALL_SECONDS) -> None:
        kafka_config.quieten_library()
        kafka_config.check(settings)
        self._settings = settings
        with _explained(settings), KafkaAdminClient(**kafka_config.admin_config(settings)) as admin:
            self.identity = f"kafka:{settings.topic}:{_ensure_topic(admin, settings)}"
            limit = _record_limit(admin, settings)
        self._max_record_bytes = min(limit, _BROKER_DEFAULT_BYTES) - _RECORD_OVERHEAD  # parts are compressed
        self._window = _Window(stall_seconds)
        with _explained(settings):
            self._producer = KafkaProducer(**kafka_config.producer_config(settings, limit))

    def append(self, spans: Sequence[RawSpan]) -> None:
        traces = _by_trace(spans, self._max_record_bytes)
        delivery = _Delivery()
        for trace_id, of_trace in traces.items():
            key = trace_id.hex().encode()
            for value in pack(of_trace, min(self._max_record_bytes, _USUAL_RECORD_BYTES)):
                self._send(key, value, delivery)
        self._window.wait_for(delivery)

    def reader(self) -> KafkaReader:
        """Joins the consumer group. Raises LogError."""
        with _explained(self._settings):
            return KafkaReader(self._settings)

    def close(self) -> None:
        with contextlib.suppress(kafka_errors.KafkaError):  # what is still buffered was never acknowledged
            self._producer.close(timeout=0)

    def _send(self, key: bytes, value: bytes, delivery: "_Delivery") -> None:
        size = len(value) + _RECORD_OVERHEAD
        self._window.take(size, delivery)
        try:
            sent = self._producer.send(self._settings.topic, value, key, [FORMAT_HEADER])
        except Exception as error:
            self._window.give_back(size, delivery, error)
        else:
            sent.add_both(self._window.give_back, size, delivery)


@dataclass(slots=True)
class _Delivery:
    """The records of one append."""

    waiting: int = 0
    settled: int = 0
    error: Exception | None = None


class _Window:
    """Limits the bytes that Kafka has yet to acknowledge. Waiting ends when an append stops making progress."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._bytes = 0
        self._changed = threading.Condition()

    def take(self, size: int, delivery: _Delivery) -> None:
        with self._changed:
            while self._bytes and self._bytes + size > MAX_IN_FLIGHT_BYTES:
                self._wait(delivery, lambda: not self._bytes or self._bytes + size <= MAX_IN_FLIGHT_BYTES)
            _raise_if_failed(delivery)
            self._bytes += size
            delivery.waiting += 1

    def give_back(self, size: int, delivery: _Delivery, result: object) -> None:
        with self._changed:
            self._bytes -= size
            delivery.waiting -= 1
            delivery.settled += 1
            if isinstance(result, Exception):
                delivery.error = result
            if not delivery.waiting or delivery.error or self._bytes > MAX_IN_FLIGHT_BYTES // 4:
                self._changed.notify_all()

    def wait_for(self, delivery: _Delivery) -> None:
        with self._changed:
            while delivery.waiting:
                self._wait(delivery, lambda: not delivery.waiting)
            _raise_if_failed(delivery)

    def _wait(self, delivery: _Delivery, is_ready: Callable[[], bool]) -> None:
        settled = delivery.settled
        ready = self._changed.wait_for(lambda: delivery.error or is_ready(), self._stall_seconds)
        _raise_if_failed(delivery)
        if not ready and delivery.settled == settled:
            raise LogUnavailableError("log_unavailable", "Kafka did not acknowledge the spans in time")


def _raise_if_failed(delivery: _Delivery) -> None:
    if isinstance(delivery.error, kafka_errors.MessageSizeTooLargeError):
        raise LogUnavailableError(
            "log_unavailable", "Kafka refused a record as too large: set max_request_size to its max.message.bytes"
        )
    if delivery.error:
        raise LogUnavailableError("log_unavailable", f"Kafka did not take the spans: {type(delivery.error).__name__}")


def _by_trace(spans: Sequence[RawSpan], max_record_bytes: int) -> dict[bytes, list[RawSpan]]:
    traces: dict[bytes, list[RawSpan]] = {}
    repeated = 0
    for span in spans:
        of_trace = traces.setdefault(span.trace_id, [])
        if not of_trace:
            repeated += span.origin.size
        of_trace += parts.split(span, max_record_bytes) if span.size > max_record_bytes else [span]
    if repeated > _MAX_APPEND_BYTES:
        raise TooLargeError("too many traces share too large a resource; send smaller batches")
    return traces


def _ensure_topic(admin: Any, settings: KafkaSettings) -> str:
    """Returns the topic's id."""
    [topic] = admin.describe_topics([settings.topic])
    if topic["error_code"] == kafka_errors.UnknownTopicOrPartitionError.errno:
        # Runs close by arrival time, so that should come from one clock, not from each producer's.
        configs = {"message.timestamp.type": "LogAppendTime"}
        try:  # an OpenTelemetry Collector that writes here cannot split a large trace
            _create_topic(admin, settings, configs | {"max.message.bytes": str(MAX_SPAN_BYTES)})
        except (kafka_errors.PolicyViolationError, kafka_errors.InvalidConfigurationError):
            _create_topic(admin, settings, configs)  # managed brokers have a lower ceiling
        admin.wait_for_topics([settings.topic], timeout_ms=30_000)
        [topic] = admin.describe_topics([settings.topic])
    if topic["error_code"] not in (0, kafka_errors.LeaderNotAvailableError.errno):
        raise kafka_errors.for_code(topic["error_code"])()
    return str(topic.get("topic_id") or "")


def _create_topic(admin: Any, settings: KafkaSettings, configs: dict[str, str]) -> None:
    with contextlib.suppress(kafka_errors.TopicAlreadyExistsError):
        admin.create_topics({settings.topic: {"num_partitions": settings.partitions, "configs": configs}})


def _record_limit(admin: Any, settings: KafkaSettings) -> int:
    resource = ConfigResource(ConfigResourceType.TOPIC, settings.topic, {"max.message.bytes": None})
    try:
        described = admin.describe_configs([resource], config_filter="all")
        limit = int(described["topic"][settings.topic]["max.message.bytes"]["value"])
    except (kafka_errors.KafkaError, KeyError):  # describing takes a right that writing does not
        limit = settings.client.get("max_request_size", _BROKER_DEFAULT_BYTES)
    limit = min(limit, kafka_config.producer_config(settings, limit)["max_request_size"])
    if limit < _SMALLEST_RECORD_LIMIT:
        raise LogError(
            f"records of the topic {settings.topic} may be only {limit:,} bytes; "
            f"max.message.bytes and max_request_size must be at least {_SMALLEST_RECORD_LIMIT:,}"
        )
    return limit


class _Failures(logging.Handler):
    """kafka-python raises the same timeout whatever kept it from connecting, and tells the cause only to its log."""

    def __init__(self) -> None:
        super().__init__()
        self.causes: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception) and not isinstance(argument, kafka_errors.KafkaTimeoutError):
                self.causes.add(str(argument))


@contextlib.contextmanager
def _explained(settings: KafkaSettings) -> Iterator[None]:
    connections, failures = logging.getLogger("kafka.net.manager"), _Failures()
    level, propagate = connections.level, connections.propagate
    connections.addHandler(failures)
    connections.setLevel(logging.WARNING)
    connections.propagate = False
    try:
        yield
    except (kafka_errors.KafkaError, OSError, ValueError, TypeError, RuntimeError) as error:
        cause = (isinstance(error, kafka_errors.KafkaTimeoutError) and "; ".join(sorted(failures.causes)[-3:])) or error
        hint = "; does security_protocol match the broker's?" if str(cause).endswith("disconnected") else ""
        raise LogError(f"cannot use the Kafka topic {settings.topic} at {settings.servers}: {cause}{hint}") from None
    finally:
        connections.removeHandler(failures)
        connections.setLevel(level)
        connections.propagate = propagate
