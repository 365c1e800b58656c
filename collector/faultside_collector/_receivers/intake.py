"""What both receivers do with a request: admit it, read it, append it to the log, and count what happened."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, Protocol, get_args

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from prometheus_client import CollectorRegistry, Counter, Gauge

from faultside_collector._log import LogUnavailableError
from faultside_collector._otlp import LOGS, Batch, OtlpError, RawSpan, Signal, TooLargeError
from faultside_collector._receivers.refusal import Reason, RefusedError

logger = logging.getLogger(__name__)

Transport = Literal["http", "grpc"]

MAX_REQUEST_BYTES = 64 * 2**20
"""As sent, and again after decompression."""

UPLOAD_SECONDS = 60.0
QUEUE_SECONDS = 3.0
"""With the log's own time limit, this leaves an exporter time to try again."""

_REQUEST_OVERHEAD = 64 * 2**10  # so that the limit on bytes also limits the number of requests
_WORKERS = 16  # they mostly wait for Kafka
_DRAIN_SECONDS = 15.0
_WARN_EVERY_SECONDS = 60.0
_IGNORED = "faultside keeps only GenAI events: content and exceptions that name their span, and evaluations"


class Destination(Protocol):
    def append(self, spans: Sequence[RawSpan]) -> None:
        """As `SpanLog.append`."""


class Ticket:
    """One admitted request's share of the memory that requests may use."""

    def __init__(self, intake: "Intake", transport: Transport) -> None:
        self.transport = transport
        self.size = 0
        self._intake = intake

    def charge(self, size: int) -> None:
        """Raises RefusedError if there is no room."""
        self._intake._reserve(size)
        self.size += size


class Intake:
    def __init__(
        self,
        log: Destination,
        registry: CollectorRegistry,
        *,
        max_request_bytes: int = MAX_REQUEST_BYTES,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.max_request_bytes = max_request_bytes
        self._log = log
        self._clock = clock
        # Room for the largest request both before and after decompression, so that any request fits by itself.
        self._capacity = 2 * max_request_bytes + 16 * _REQUEST_OVERHEAD
        self._in_flight = 0
        self._closed = False
        self._room = threading.Condition()
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="faultside-intake")
        self._warned: dict[str, float] = {}
        self._metrics = _Metrics(registry, lambda: self._in_flight)

    @contextlib.contextmanager
    def admit(self, transport: Transport) -> Iterator[Ticket]:
        """Wraps all work on a request. Whatever goes wrong in the body comes out as a counted RefusedError."""
        ticket = Ticket(self, transport)
        try:
            if self._closed:
                raise RefusedError(Reason.SHUTTING_DOWN, "the server is shutting down")
            ticket.charge(_REQUEST_OVERHEAD)
            yield ticket
        except Exception as error:
            refusal = _as_refusal(error)
            self.count_refusal(refusal.reason, transport)
            cause = error if refusal.reason is Reason.INTERNAL else None
            self._warn(refusal.reason, f"Refused an OTLP request ({refusal.reason}): {refusal}", cause)
            raise refusal from None
        finally:
            with self._room:
                self._in_flight -= ticket.size
                self._room.notify_all()

    def submit(self, ticket: Ticket, signal: Signal, read: Callable[[], Batch]) -> Future[Message]:
        """Reads and appends on another thread. The result is ready once the spans are in the log."""
        try:
            return self._workers.submit(self._accept, ticket.transport, signal, read, self._clock())
        except RuntimeError:  # the upload outlasted the drain
            raise RefusedError(Reason.SHUTTING_DOWN, "the server is shutting down") from None

    def count_refusal(self, reason: str, transport: Transport = "http") -> None:
        self._metrics.refused.labels(transport, Reason(reason)).inc()

    def close(self) -> None:
        """Refuses new requests, retryably, and waits for those that were admitted."""
        with self._room:
            self._closed = True
            self._room.wait_for(lambda: self._in_flight == 0, _DRAIN_SECONDS)
        self._workers.shutdown()

    def _reserve(self, size: int) -> None:
        with self._room:
            if self._in_flight + size > self._capacity:
                raise RefusedError(Reason.OVERLOADED, "too much data is being received at once")
            self._in_flight += size

    def _accept(self, transport: Transport, signal: Signal, read: Callable[[], Batch], queued_at: float) -> Message:
        if self._clock() - queued_at > QUEUE_SECONDS:
            raise RefusedError(Reason.OVERLOADED, "too many requests are waiting")
        batch = read()
        self._log.append(batch.spans)
        # Counted only now: a request that the log refuses will come again.
        self._metrics.count(transport, signal, batch)
        problems = list(batch.reasons)
        if batch.rejected and not batch.spans and not batch.ignored:
            raise OtlpError(f"no {signal.builder.noun} is valid: " + "; ".join(problems))
        if batch.cut:
            problems.append(f"spans that were too large, and were cut: {batch.cut}")
        if problems:  # Python's exporters never show a partial success, so it is logged here too
            self._warn("partial", f"Accepted part of an OTLP request: {problems[0]}")
        return _response(signal, batch.rejected + batch.ignored, problems + [_IGNORED] * bool(batch.ignored))

    def _warn(self, kind: str, message: str, cause: Exception | None = None) -> None:
        now = self._clock()
        if kind not in self._warned or now - self._warned[kind] >= _WARN_EVERY_SECONDS:
            self._warned[kind] = now
            logger.warning("%s", message, exc_info=cause)


def _response(signal: Signal, left_out: int, problems: list[str]) -> Message:
    kind: Any = ExportLogsServiceResponse if signal is LOGS else ExportTraceServiceResponse
    count = "rejected_log_records" if signal is LOGS else "rejected_spans"
    partial = {count: left_out, "error_message": "; ".join(problems)}
    response: Message = kind(partial_success=partial if problems else None)
    return response


def _as_refusal(error: Exception) -> RefusedError:
    match error:
        case RefusedError():
            return error
        case TooLargeError():
            return RefusedError(Reason.TOO_LARGE, str(error))
        case OtlpError():
            return RefusedError(Reason.MALFORMED, str(error))
        case LogUnavailableError():
            return RefusedError(Reason(error.reason), str(error))
        case MemoryError():
            return RefusedError(Reason.OVERLOADED, "the server is out of memory")
        case _:
            return RefusedError(Reason.INTERNAL, "a fault in faultside; the server's log has the details")


class _Metrics:
    def __init__(self, registry: CollectorRegistry, in_flight: Callable[[], float]) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"faultside_receiver_{name}_total", meaning, labels, registry=registry)

        self.accepted = counter("spans_accepted", "Spans appended to the log.", "transport")
        self.rejected = counter("spans_rejected", "Invalid spans, which are lost.", "transport")
        self.refused = counter("requests_refused", "Requests turned down whole.", "transport", "reason")
        self.records = counter("log_records", "Log records: kept, ignored as not GenAI events, or invalid.", "result")
        for result in ("kept", "ignored", "invalid"):
            self.records.labels(result)
        self.redacted = counter("spans_redacted", "Accepted spans in which a secret was replaced.")
        self.cut = counter("spans_cut", "Accepted spans that were too large, and were shortened.")
        gauge = Gauge("faultside_receiver_in_flight_bytes", "Size of the requests being received.", registry=registry)
        gauge.set_function(in_flight)
        for transport in get_args(Transport):
            self.accepted.labels(transport)
            self.rejected.labels(transport)
            for reason in Reason:
                self.refused.labels(transport, reason)

    def count(self, transport: Transport, signal: Signal, batch: Batch) -> None:
        self.redacted.inc(batch.redacted)
        self.cut.inc(batch.cut)
        if signal is LOGS:
            for result, count in (("kept", batch.records), ("ignored", batch.ignored), ("invalid", batch.rejected)):
                self.records.labels(result).inc(count)
        else:
            self.accepted.labels(transport).inc(len(batch.spans))
            self.rejected.labels(transport).inc(batch.rejected)
