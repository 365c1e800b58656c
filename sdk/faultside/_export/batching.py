"""A span processor that bounds its queue in bytes, keeps to its timeouts, and counts what it drops.

The stock batch processor does none of the three. `on_end` and `flush` may run inside a signal handler or a finaliser
that interrupted either of them, so they use only reentrant locks and queues.
"""

import contextlib
import itertools
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from opentelemetry import context
from opentelemetry.sdk import environment_variables as env
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import Status, TraceFlags

from faultside._export.exporters import EXPORT_THREAD, last_complaint
from faultside._export.shelf import Shelf
from faultside._heartbeat import leave_signals_to_the_app
from faultside._redaction import redact_text
from faultside._state import counters, process, warn_once

MAX_QUEUE_BYTES = 32 << 20
MAX_BATCH_BYTES = 1 << 20
"""Counted in characters, so that a batch stays under gRPC's usual 4 MiB whatever the script."""
EXIT_TIMEOUT_S = 2.0
_SPAN_OVERHEAD = 1_000
_LONG_TEXT = 1_000
_PATIENCE_S = 60
_ATTEMPTS = 6
"""The exporter spends up to 10 s on each while the server is away, and no time on a refusal."""
_RETRY_PAUSE_S = 0.5


class Batcher(SpanProcessor):
    def __init__(self) -> None:
        self.resource: Resource | None = None
        """Laid over each span's own, since a provider that we joined cannot be renamed."""
        self._make_exporter: Callable[[], SpanExporter] | None = None
        self._delay_s = _positive(env.OTEL_BSP_SCHEDULE_DELAY, 200) / 1000
        self._max_queue = _positive(env.OTEL_BSP_MAX_QUEUE_SIZE, 16_384)
        self._max_batch = _positive(env.OTEL_BSP_MAX_EXPORT_BATCH_SIZE, 512)
        self.reset()

    def reset(self) -> None:
        """Start empty. In a forked child, the parent's spans, thread and connections are not ours."""
        self._exporter: SpanExporter | None = None
        self._spans: deque[tuple[ReadableSpan, int]] = deque()
        self._bytes = 0
        """What the queued spans take up, but for the texts that are on the shelf."""
        self._shelf = Shelf()
        self._accepted = 0
        self._settled = 0
        """Of the spans accepted, how many were delivered or given up."""
        self._lock = threading.RLock()
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._waiting: set[queue.SimpleQueue[None]] = set()
        self._thread: threading.Thread | None = None
        self._exit_wait_s: float | None = None
        self._pid = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """A signal can reach a forked child before `reset` has run there."""
        return self._pid != os.getpid()

    def send_to(self, make_exporter: Callable[[], SpanExporter] | None) -> None:
        self._exporter = make_exporter() if make_exporter else None
        self._make_exporter = make_exporter
        if make_exporter:
            self._start()

    def on_end(self, span: ReadableSpan) -> None:
        if self._make_exporter is None or process.replaying or not span.context.trace_flags & TraceFlags.SAMPLED:
            return
        size = _SPAN_OVERHEAD + _size(span.attributes)
        for event in span.events:
            size += _size(event.attributes)
        with self._lock:
            full = len(self._spans) >= self._max_queue or self._bytes + self._shelf.size + size > MAX_QUEUE_BYTES
            if not full:
                if self._bytes > MAX_QUEUE_BYTES // 4:
                    # The server is away or slow, so room now matters more than time.
                    span = _CleanSpan(span, span.resource)
                    size -= span.shelve(self._shelf)
                self._spans.append((span, size))
                self._bytes += size
                self._accepted += 1
        if full:
            self._drop(1, "the export queue is full")
        elif self._thread is None:
            self._start()
        elif self._bytes - size < MAX_QUEUE_BYTES // 4 <= self._bytes or len(self._spans) == self._max_queue // 4 + 1:
            # Any sooner, and the two threads would spend their time taking the interpreter from each other.
            self._wake.put(None)
        if self._exit_wait_s is not None:
            # A span from an exit handler that runs after ours.
            self.shutdown()

    def flush(self, timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        goal, dropped = self._accepted, counters["dropped"]
        progress: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._waiting.add(progress)
        try:
            while self._settled < goal and (left := deadline - time.monotonic()) > 0:
                self._wake.put(None)
                with contextlib.suppress(queue.Empty):
                    progress.get(timeout=min(left, 60))
        finally:
            self._waiting.discard(progress)
        return self._settled >= goal and counters["dropped"] == dropped

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        """However often it is called, it waits `EXIT_TIMEOUT_S` in all."""
        started = time.monotonic()
        left = EXIT_TIMEOUT_S if self._exit_wait_s is None else self._exit_wait_s
        self.flush(left)
        self._exit_wait_s = max(0.0, left - (time.monotonic() - started))
        with self._lock:
            lost, self._settled = self._accepted - self._settled, self._accepted
        if lost > 0:
            self._drop(lost, "the process ended before the server took them")

    def _start(self) -> None:
        with self._lock:
            if self._thread is not None:
                return
            self._thread = threading.Thread(target=self._work, name=EXPORT_THREAD, daemon=True)
        try:
            self._thread.start()
        except RuntimeError:
            self._thread = None

    def _work(self) -> None:
        leave_signals_to_the_app()
        # Or an instrumented HTTP client would trace each export, and so cause the next.
        if suppress := getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", None):
            context.attach(context.set_value(suppress, True))
        while True:
            with contextlib.suppress(queue.Empty):
                self._wake.get(timeout=self._delay_s)
            while self._spans:
                batch = self._take()
                if self._deliver(batch):
                    counters["exported"] += len(batch)
                else:
                    self._drop(len(batch), "the server did not take them")
                with self._lock:
                    self._settled = min(self._settled + len(batch), self._accepted)
                for progress in self._waiting.copy():
                    progress.put(None)
                del batch

    def _take(self) -> list[ReadableSpan]:
        batch: list[ReadableSpan] = []
        taken = 0
        with self._lock:
            while self._spans and len(batch) < self._max_batch:
                span, size = self._spans[0]
                taken += size + (span.shelved_size if type(span) is _CleanSpan else 0)
                if batch and taken > MAX_BATCH_BYTES:
                    break
                self._spans.popleft()
                self._bytes -= size
                if type(span) is _CleanSpan:
                    span.unshelve(self._shelf)
                batch.append(span)
        return batch

    def _deliver(self, batch: list[ReadableSpan]) -> bool:
        patient_until = time.monotonic() + _PATIENCE_S
        for attempt in itertools.count():
            away = False
            if attempt > 1:
                time.sleep(_RETRY_PAUSE_S)
            try:
                if self._exporter is None and self._make_exporter is not None:
                    self._exporter = self._make_exporter()
                if self._exporter is None:
                    return False
                spans = _prepared(batch, self.resource) if attempt or self.resource else batch
                if self._exporter.export(spans) is SpanExportResult.SUCCESS:
                    last_complaint.text = ""
                    return True
            except Exception as error:
                last_complaint.text = f"{type(error).__name__}: {error}"
                # Older exporters do not retry a failed connection at all.
                away = isinstance(error, OSError) and time.monotonic() < patient_until
            if attempt + 1 >= _ATTEMPTS and not away:
                break
        return False

    def _drop(self, count: int, reason: str) -> None:
        with self._lock:
            counters["dropped"] += count
        cause = f" ({redact_text(last_complaint.text)})" if last_complaint.text else ""
        advice = "faultside.stats().dropped keeps count; this is logged once."
        warn_once("dropped", f"faultside is dropping spans: {reason}{cause}. {advice}")


def _positive(variable: str, default: int) -> int:
    value = os.environ.get(variable, "").strip()
    return int(value) if value.isdecimal() and int(value) > 0 else default


def _size(attributes: Any) -> int:
    size = 0
    # Reading a copy takes a fraction of the time of going through the SDK's mapping.
    for value in (attributes.copy() if hasattr(attributes, "copy") else attributes or {}).values():
        if type(value) is str or type(value) is bytes:
            size += len(value)
        elif type(value) is tuple or type(value) is dict:
            size += len(str(value))
    return size


def _prepared(batch: list[ReadableSpan], overlay: Resource | None) -> list[ReadableSpan]:
    """Copies that bear our service name, and hold no lone surrogate: one would fail the encoding of the whole batch."""
    resources = {id(span.resource): span.resource for span in batch}
    if overlay is not None:
        resources = {key: resource.merge(overlay) for key, resource in resources.items()}
    return [_CleanSpan(span, resources[id(span.resource)]) for span in batch]


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


class _CleanSpan(ReadableSpan):
    def __init__(self, span: ReadableSpan, resource: Resource) -> None:
        description = span.status.description
        self._own = dict(span.attributes or {})
        self._shelved: dict[str, list[str]] = {}
        self.shelved_size = 0
        super().__init__(
            name=_encodable(span.name),
            context=span.context,
            parent=span.parent,
            resource=resource,
            attributes=self._own,
            events=[Event(_encodable(event.name), event.attributes, event.timestamp) for event in span.events],
            links=span.links,
            kind=span.kind,
            status=Status(span.status.status_code, description and _encodable(description)),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )
        self._dropped = span.dropped_attributes, span.dropped_events

    def shelve(self, shelf: Shelf) -> int:
        """Move the long texts to the shelf, and say how long they were."""
        for key, value in self._own.items():
            if type(value) is str and len(value) > _LONG_TEXT:
                self._shelved[key], self._own[key] = shelf.put(value), ""
                self.shelved_size += len(value)
        return self.shelved_size

    def unshelve(self, shelf: Shelf) -> None:
        self._own.update({key: shelf.take(pieces) for key, pieces in self._shelved.items()})

    # The collector reads these as gaps in the evidence, so a copy must keep them.
    @property
    def dropped_attributes(self) -> int:
        return self._dropped[0]

    @property
    def dropped_events(self) -> int:
        return self._dropped[1]
