"""Setting up, flushing, and the SDK's own counters. The OpenTelemetry SDK is imported only when it is needed."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal

from faultside._content import label
from faultside._state import CAPTURE_CONTENT_VARIABLE, STRICT_VARIABLE, counters, report, settings, switch

_MIN_VALUE_BYTES = 256


def configure(
    service: str | None = None,
    *,
    version: str | None = None,
    endpoint: str | None = None,
    protocol: Literal["http/protobuf", "grpc"] | None = None,
    export: bool = True,
    capture_content: bool | None = None,
    redact: Callable[[str], str] | None = None,
    max_value_bytes: int | None = None,
    heartbeat: float | None = None,
    strict: bool | None = None,
) -> None:
    """Send spans to a faultside server, joining the app's TracerProvider if it has set one.

    A keyword that is left out comes from its `OTEL_*` variable, or keeps its value from an earlier call.
    Unlike the rest of the SDK, this raises ValueError on a bad argument.

    Args:
        service: The name that runs are grouped under.
        version: The service's version, and the default version of its components.
        endpoint: The server's base URL. By default `http://localhost:4318`, or port 4317 for gRPC.
        protocol: How spans are sent.
        export: False if the app's provider already sends spans to the server.
        capture_content: False records fingerprints and sizes instead of text.
        redact: Called on each captured text, after the built-in redaction.
        max_value_bytes: Longer values are cut, and marked as cut. 32,768 by default.
        heartbeat: Seconds before an open call is first announced. 3 by default; 0 turns heartbeats off.
        strict: Raise errors in telemetry, where by default they are logged. For tests.
    """
    if max_value_bytes is not None and not (isinstance(max_value_bytes, int) and max_value_bytes >= _MIN_VALUE_BYTES):
        raise ValueError(f"max_value_bytes must be a whole number, {_MIN_VALUE_BYTES} or more")
    if heartbeat is not None and not (isinstance(heartbeat, int | float) and 0 <= heartbeat < math.inf):
        raise ValueError("heartbeat must be a number of seconds, or 0 for none")
    if redact is not None and not callable(redact):
        raise ValueError("redact must be a function from text to text")

    from faultside._export import pipeline
    from faultside._export.exporters import check_destination

    check_destination(endpoint, protocol)
    if capture_content is None:
        capture_content = settings.capture_content and switch(CAPTURE_CONTENT_VARIABLE, True)
    settings.capture_content = capture_content
    settings.strict = switch(STRICT_VARIABLE, settings.strict) if strict is None else strict
    settings.redact = redact or settings.redact
    settings.max_value_bytes = max_value_bytes or settings.max_value_bytes
    settings.heartbeat = settings.heartbeat if heartbeat is None else heartbeat
    try:
        pipeline.install(service and label(service), version and label(version), endpoint, protocol, export=export)
    except Exception as error:
        report(error)


def flush(timeout: float = 3.0) -> bool:
    """Send the spans that have ended, waiting at most `timeout` seconds. False if some were not delivered."""
    if "opentelemetry.sdk.trace" not in sys.modules:
        return True
    from faultside._export import pipeline

    try:
        return pipeline.flush(timeout)
    except Exception as error:
        report(error)
        return False


@dataclass(frozen=True, slots=True)
class Stats:
    """Counts since this process started."""

    exported: int
    """Spans that the server accepted."""
    dropped: int
    """Spans that were lost: the queue was full, or the server could not be reached or refused them."""
    parentless_tools: int
    """Tool calls outside any run, which mostly means a thread pool without `faultside.carry`."""
    errors: int
    """Errors in telemetry that were kept from the app."""
    stopped: int = 0
    """Calls that a guard kept from running."""


def stats() -> Stats:
    """The SDK's own counters."""
    return Stats(*(counters[count.name] for count in fields(Stats)))
