"""Deletes the oldest runs, by their time of arrival, to keep the store within an age and a size."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from prometheus_client import Gauge

from faultside_classifier._metrics import Metrics
from faultside_classifier._store import Store, StoreError, feedback
from faultside_classifier._store.deletion import delete_runs
from faultside_classifier._stream.health import labelled_counter

logger = logging.getLogger(__name__)

_AT_ONCE = 200  # traces in one transaction, which the stream has to wait for on SQLite
_MAX_QUARANTINE = 10_000
_EVERY_S = 30.0
_ABANDONED_S = 7 * 86_400.0
"""A run that is still open after so much silence came on a partition that nobody reads any more."""


@dataclass(slots=True, frozen=True)
class Retention:
    seconds: float = 14 * 86_400.0
    bytes: int = 10**10
    agentless_seconds: float = 3_600.0
    """For traces that show no agent. They are kept only in case an agent's span is still to come."""


class Sweeper:
    def __init__(
        self, store: Store, retention: Retention, metrics: Metrics, clock: Callable[[], float] = time.time
    ) -> None:
        registry = metrics.registry
        self._metrics = metrics
        self._store = store
        self._retention = retention
        self._clock = clock
        self._size = Gauge("faultside_store_bytes", "Data in the store, as retention measures it", registry=registry)
        self._expired = labelled_counter(
            registry, "faultside_traces_expired", "Traces that retention deleted", "reason", ("age", "size")
        )
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="faultside-retention", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self.sweep()
            except Exception as error:
                logger.warning("Retention will try again: %s", error, exc_info=not isinstance(error, StoreError))
            self._stopping.wait(_EVERY_S)

    def sweep(self) -> None:
        now, retention = self._clock(), self._retention
        while self._delete("age", is_run=False, before=now - min(retention.agentless_seconds, retention.seconds)):
            pass
        while self._delete("age", is_run=True, before=now - retention.seconds):
            pass
        while self._delete("age", is_run=True, is_open=True, before=now - max(retention.seconds, _ABANDONED_S)):
            pass
        with self._store.write() as session:
            news = feedback.catch_up(session, now)
            feedback.expire(session, now - retention.seconds)
            session.execute(
                "DELETE FROM quarantine WHERE set_aside_at < ? OR id <= (SELECT MAX(id) FROM quarantine) - ?",
                [now - retention.seconds, _MAX_QUARANTINE],
            )
        for item in news:
            self._metrics.feedback(item)
        self._shrink(now)

    def _shrink(self, now: float) -> None:
        """Open runs stay. The newest agentless traces go last, since they may be runs that have just begun."""
        size = self._store.size()
        for is_run, before in ((False, now - 300), (True, now), (False, now)):
            while size > self._retention.bytes:
                # Measuring can be slow, so delete about as much as is needed first. Other workers delete too, and
                # taking half at a time keeps them from each removing the whole excess.
                goal, freed = (size - self._retention.bytes) // 2 + 1, 0
                while freed < goal and (more := self._delete("size", is_run=is_run, before=before, goal=goal - freed)):
                    freed += more
                if not freed:
                    break
                size = self._store.size()
        self._size.set(size)

    def _delete(
        self, reason: str, *, is_run: bool, before: float, is_open: bool = False, goal: float = float("inf")
    ) -> int:
        """Deletes one batch of traces, oldest first, and returns their bytes."""
        if self._stopping.is_set():
            return 0
        with self._store.write() as session:
            rows = session.rows(
                "SELECT trace_id, bytes FROM traces WHERE is_open = ? AND is_run = ? AND last_at < ?"
                " ORDER BY last_at LIMIT ?" + (session.for_update and " FOR UPDATE SKIP LOCKED"),
                [int(is_open), int(is_run), before, _AT_ONCE],
            )
            doomed, freed = [], 0
            for trace_id, size in rows:
                if freed < goal:
                    doomed.append(trace_id)
                    freed += max(size, 1)
            delete_runs(session, doomed)
        self._expired.labels(reason).inc(len(doomed))
        self._stopping.wait(0.005 if doomed else 0)  # lets the stream have the writer
        return freed
