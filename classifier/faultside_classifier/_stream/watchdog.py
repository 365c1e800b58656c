"""Notices a worker that gets nothing done. It has a thread of its own, since the worker's may be blocked."""

import sys
import threading
import time
import traceback
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge

from faultside_classifier._store import StoreUnavailable
from faultside_classifier._store.base import StoreDamaged
from faultside_classifier._stream.health import Notices
from faultside_classifier._stream.results import describe

STUCK_S = 30.0
_LOOK_EVERY_S = 1.0


class Watchdog:
    def __init__(self, registry: CollectorRegistry, watched: threading.Thread, stopping: threading.Event) -> None:
        self._watched = watched
        self._stopping = stopping
        self._worked_at = self._heard_at = time.monotonic()
        self._error: Exception | None = None
        self._notices = Notices()
        gauge = Gauge(
            "faultside_stream_stalled_seconds", "Time since the worker last finished a turn", registry=registry
        )
        gauge.set_function(lambda: self.stalled_s)

    def start(self) -> None:
        self.worked()
        threading.Thread(target=self._run, name="faultside-watchdog", daemon=True).start()

    def worked(self) -> None:
        self._worked_at = self._heard_at = time.monotonic()
        self._error = None

    def failed(self, error: Exception) -> None:
        self._heard_at, self._error = time.monotonic(), error

    @property
    def stalled_s(self) -> float:
        return time.monotonic() - self._worked_at

    @property
    def waiting(self) -> bool:
        """The store is down or full, and the worker keeps trying. A restart would not help."""
        return type(self._error) is StoreUnavailable and time.monotonic() - self._heard_at < STUCK_S

    @property
    def stuck(self) -> bool:
        return isinstance(self._error, StoreDamaged) or (self.stalled_s > STUCK_S and not self.waiting)

    def _run(self) -> None:
        while not self._stopping.wait(_LOOK_EVERY_S):
            if self.stalled_s > STUCK_S:
                why = describe(str(self._error)) if self._error else f"it is at {self._place()}"
                self._notices.warn("stuck", f"Classification has been stuck for {self.stalled_s:.0f} s: {why}")

    def _place(self) -> str:
        frame = sys._current_frames().get(self._watched.ident or 0)
        frames = traceback.extract_stack(frame)[-8:] if frame else []
        return ", in ".join(f"{each.name} ({Path(each.filename).name}:{each.lineno})" for each in reversed(frames))
