"""Joins or creates the global TracerProvider, and puts our span processors on it once."""

import functools
import inspect
import logging
import os
import threading
import time
from dataclasses import dataclass, field

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.sdk import environment_variables as env
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider

from faultside import _attributes as attr
from faultside._content import capture
from faultside._export import exits
from faultside._export.batching import Batcher
from faultside._export.exporters import make_exporter
from faultside._kinds.models import ModelCall
from faultside._recording import CALL
from faultside._runs import Run, runs
from faultside._state import UsageError, in_forked_child, process, settings, switch, warn_once

_TRACES_EXPORTER_VARIABLE = "OTEL_TRACES_EXPORTER"


class Unbuffered(SpanProcessor):
    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        # Older SDKs default to None, and on that a provider stops flushing its other processors.
        return True


class _Watcher(Unbuffered):
    """Notes other libraries' spans in our runs."""

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        scope = span.instrumentation_scope
        if scope is not None and scope.name == attr.SCOPE:
            return
        if run := runs.get(span.get_span_context().trace_id):
            next(run.spans)
            # Such a span passes the trace on to another process, whose spans we cannot count.
            if span.kind in (trace.SpanKind.CLIENT, trace.SpanKind.PRODUCER):
                run.countable = False
        if isinstance(call := context.get_value(CALL, parent_context), ModelCall):
            call.saw(span)


@dataclass(slots=True)
class _Installed:
    lock: threading.RLock = field(default_factory=threading.RLock)
    batcher: Batcher | None = None
    names: dict[str, str] = field(default_factory=dict)
    destination: tuple[str | None, str | None] | None = None


_installed = _Installed()


def join_provider(names: dict[str, str]) -> TracerProvider:
    with _installed.lock:
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(TracerProvider(resource=Resource.create(names)))
            logging.getLogger(trace.__name__).addFilter(_explain_refusal)
        provider = trace.get_tracer_provider()
        if not hasattr(provider, "add_span_processor"):
            raise UsageError(f"the app's {type(provider).__name__} takes no span processors, so it must export itself")
        joined: TracerProvider = provider  # type: ignore[assignment]
        if not process.watched:
            add_processor(joined, _Watcher())
            process.watched = True
        return joined


def add_processor(provider: TracerProvider, processor: SpanProcessor) -> None:
    # Unless it is told not to, Phoenix's provider throws its own exporter away to make room.
    keep = "replace_default_processor"
    options = {keep: False} if keep in inspect.signature(provider.add_span_processor).parameters else {}
    provider.add_span_processor(processor, **options)


def _explain_refusal(record: logging.LogRecord) -> bool:
    """OpenTelemetry takes one global provider. Its warning about a second does not say who loses what."""
    if str(record.msg).startswith("Overriding of current TracerProvider"):
        warn_once(
            "second provider",
            "faultside.configure() has set the global TracerProvider, and another tracing tool now tried to. Neither "
            "will get the other's spans. Call faultside.configure() after that tool's set-up, and both will get all.",
        )
    return True


def install(
    service: str | None, version: str | None, endpoint: str | None, protocol: str | None, *, export: bool
) -> None:
    if switch(env.OTEL_SDK_DISABLED, False):
        return
    capture({"first use": "loads the encoder and compiles the patterns"}, Run(0))
    with _installed.lock:
        names = _installed.names
        names |= {key: value for key, value in ((SERVICE_NAME, service), (SERVICE_VERSION, version)) if value}
        provider = join_provider(names)
        own = getattr(provider, "resource", Resource.get_empty()).attributes
        settings.service = str(names.get(SERVICE_NAME) or own.get(SERVICE_NAME) or settings.service)
        settings.version = str(names.get(SERVICE_VERSION) or own.get(SERVICE_VERSION) or settings.version)

        batcher = _installed.batcher
        if not export or (endpoint is None and os.environ.get(_TRACES_EXPORTER_VARIABLE, "").strip() == "none"):
            if batcher is not None:
                batcher.flush(1.0)
                batcher.send_to(None)
                _installed.destination = None
            return
        if batcher is None:
            batcher = _installed.batcher = Batcher()
            add_processor(provider, batcher)
            in_forked_child(batcher.reset)
            exits.flush_before_exit(batcher)
        earlier = _installed.destination or (None, None)
        destination = (endpoint or earlier[0], protocol or earlier[1])
        overlay = Resource(names) if any(own.get(key) != value for key, value in names.items()) else None
        if destination != _installed.destination or overlay != batcher.resource:
            # What is queued belongs to the earlier name and server.
            batcher.flush(1.0)
            batcher.resource = overlay
            batcher.send_to(functools.partial(make_exporter, *destination))
            _installed.destination = destination


def flush(timeout_s: float) -> bool:
    if _installed.batcher is not None and _installed.destination is not None:
        return _installed.batcher.flush(timeout_s)
    force_flush = getattr(trace.get_tracer_provider(), "force_flush", None)
    if force_flush is None:
        return True
    # The app's own processors may ignore the timeout, so they are waited for from outside.
    results: list[bool] = []
    deadline = time.monotonic() + timeout_s
    thread = threading.Thread(target=lambda: results.append(force_flush(int(timeout_s * 1000))), daemon=True)
    thread.start()
    thread.join(max(0.0, deadline - time.monotonic()))
    return bool(results and results[0])


def _after_fork() -> None:
    _installed.lock = threading.RLock()


in_forked_child(_after_fork)
