"""What the whole process shares: settings, counters, the tracer, and the guard that keeps our errors from the app."""

import contextlib
import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace

from faultside import _attributes as attr

CAPTURE_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
STRICT_VARIABLE = "FAULTSIDE_STRICT"
FINGERPRINT_KEY_VARIABLE = "FAULTSIDE_FINGERPRINT_KEY"

logger = logging.getLogger("faultside")


def switch(variable: str, default: bool) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    # `event_only` asks for content in log records alone, and we write only spans.
    return value not in ("false", "0", "no", "off", "no_content", "event_only") if value else default


@dataclass(slots=True)
class Settings:
    capture_content: bool = field(default_factory=lambda: switch(CAPTURE_CONTENT_VARIABLE, True))
    strict: bool = field(default_factory=lambda: switch(STRICT_VARIABLE, False))
    redact: Callable[[str], str] | None = None
    max_value_bytes: int = 32_768
    heartbeat: float = 3.0
    service: str = "app"
    version: str = "unknown"


@dataclass(slots=True)
class Process:
    forked: bool = False
    terminating: bool = False
    replaying: bool = False
    """A replay is no new run, and is not sent to the server."""
    watched: bool = False
    """One of our span processors sees every span of the provider, so spans can be counted."""
    longest_kept: int = 0
    """The longest attribute that the provider has been seen to keep whole."""
    provider: object = None
    tracer: trace.Tracer | None = None
    hooks: tuple[Callable[[Any, dict[str, Any] | None], None], ...] = ()
    """Guards and replay. Each sees a call and its arguments before its body runs, and may `answer_with` something else.

    A `with` block is seen twice: with None as it is entered, and again when it is told its input.
    """


settings = Settings()
process = Process()
counters: Counter[str] = Counter()
_logged: set[str] = set()
_MAX_LOGGED = 100


def tracer() -> trace.Tracer | None:
    """The global provider's tracer, or None while nobody has set a provider."""
    provider = trace.get_tracer_provider()
    if provider is not process.provider:
        idle = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
        process.tracer = None if idle else provider.get_tracer(attr.SCOPE, attr.FORMAT_VERSION)
        process.provider, process.longest_kept = provider, 0
    return process.tracer


class Stopped(Exception):
    """Raised in place of a call that would break an enforced constraint. `constraint` is that constraint's id."""

    __module__ = "faultside"

    def __init__(self, message: str, constraint: str = "") -> None:
        super().__init__(message)
        self.constraint = constraint


class UsageError(ValueError):
    """The SDK was called wrongly. Like any error of ours, it reaches the app only in strict mode."""


def report(error: Exception) -> None:
    """Count an error in telemetry and log its first occurrence, or raise it in strict mode."""
    counters["errors"] += 1
    if settings.strict:
        raise error
    # Logging can fail as well, close to the recursion limit for one.
    with contextlib.suppress(Exception):
        if isinstance(error, UsageError):
            warn_once(str(error), f"faultside: {error}")
        else:
            name = type(error).__name__
            warn_once(name, f"faultside could not record part of a call ({name}). Your code is not affected.", error)


def warn_once(key: str, message: str, error: Exception | None = None) -> None:
    if key not in _logged and len(_logged) < _MAX_LOGGED:
        _logged.add(key)
        logger.warning("%s", message, exc_info=error)


def _after_fork() -> None:
    process.forked = True
    counters.clear()


def in_forked_child(action: Callable[[], None], *, before: Callable[[], None] = lambda: None) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_child=action)


in_forked_child(_after_fork)
