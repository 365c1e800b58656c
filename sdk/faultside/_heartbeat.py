"""Heartbeats. A span leaves only when it ends, so a call that stays open is announced by short spans beneath it."""

import contextlib
import signal
import threading
import time
from typing import Protocol

from faultside._runs import Run
from faultside._state import counters, in_forked_child, report, settings

_MAX_WATCHED = 100_000
_MAX_BACKOFF = 10
_TICK_S = 0.1
_IDLE_TICK_S = 0.25


class OpenCall(Protocol):
    run: Run
    start_ns: int
    last_beat_ns: int
    suspended: bool
    resumed: bool

    def deadline_ns(self) -> float: ...
    def announce(self, now_ns: int, *, whole: bool) -> None: ...


_open: dict[OpenCall, None] = {}
_started: dict[str, threading.Thread] = {}


def watch(call: OpenCall) -> None:
    if len(_open) < _MAX_WATCHED:
        _open[call] = None
    else:
        counters["errors"] += 1
    if not _started:
        thread = threading.Thread(target=_keep_beating, name="faultside-heartbeat", daemon=True)
        if _started.setdefault("thread", thread) is thread:
            with contextlib.suppress(RuntimeError):  # The interpreter is shutting down, or has no threads.
                thread.start()


def unwatch(call: OpenCall) -> None:
    _open.pop(call, None)


def beat_all() -> None:
    """Announce every open call now, because the process is about to end."""
    for call in _open.copy():
        if not call.suspended:
            _beat(call, time.time_ns(), whole=True)


def beat_due(now_ns: int) -> None:
    for call in _open.copy():
        if _is_due(call, now_ns):
            _beat(call, now_ns)


def leave_signals_to_the_app() -> None:
    """A signal delivered to one of our threads would not wake a main thread that is blocked."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGINT})


def _keep_beating() -> None:
    leave_signals_to_the_app()
    while True:
        time.sleep(_TICK_S if _open else _IDLE_TICK_S)
        beat_due(time.time_ns())


def _is_due(call: OpenCall, now_ns: int) -> bool:
    # A generator that nobody resumes is not at work, and must not hold its run open for ever.
    if not settings.heartbeat or (call.suspended and not call.resumed):
        return False
    last = call.last_beat_ns or call.start_ns
    first = settings.heartbeat * 1e9
    wait = min(max(first, last - call.start_ns), _MAX_BACKOFF * first)
    return now_ns >= last + wait or last <= call.deadline_ns() < now_ns


def _beat(call: OpenCall, now_ns: int, *, whole: bool = False) -> None:
    call.last_beat_ns = now_ns
    call.resumed = False
    try:
        call.announce(now_ns, whole=whole)
    except Exception as error:
        with contextlib.suppress(Exception):  # Even in strict mode there is no caller to raise it to.
            report(error)


def _after_fork() -> None:
    # The parent goes on announcing the calls that were open.
    _open.clear()
    _started.clear()


def _before_fork() -> None:
    # The child inherits the trace, and the parent will not hear of its spans.
    for call in _open.copy():
        call.run.countable = False


in_forked_child(_after_fork, before=_before_fork)
