"""Deletes the oldest runs, by their time of arrival, to keep the store within an age, a size and its disk."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from prometheus_client import Gauge

from faultside_classifier._metrics import Metrics
from faultside_classifier._store import Store, StoreError, feedback, search
from faultside_classifier._store.deletion import OVERHEADS, delete_runs
from faultside_classifier._stream.health import Notices, labelled_counter

_AT_ONCE = 200  # traces in one transaction, which the stream has to wait for on SQLite
_BYTES_AT_ONCE = 16 * 2**20
_MAX_QUARANTINE = 10_000
_EVERY_S = 30.0
_DISK_EVERY_S = 0.25
_SHED_EVERY_S = 3600.0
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
            registry, "faultside_traces_expired", "Traces that retention deleted", "reason", ("age", "size", "disk")
        )
        self._notices = Notices()
        self._at_once = _AT_ONCE
        self._shed_due: float | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="faultside-retention", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        due = 0.0
        while not self._stopping.is_set():
            try:
                self.make_room()
                if time.monotonic() >= due:
                    due = time.monotonic() + _EVERY_S
                    self.sweep()
            except Exception as error:
                trace = not isinstance(error, StoreError)
                self._notices.warn("failure", f"Retention will try again: {error}", exc_info=trace)
            self._stopping.wait(_DISK_EVERY_S)

    def make_room(self) -> None:
        """The disk is a limit too, whatever `Retention.bytes` says."""
        if not self._store.shortfall():
            return
        self._notices.warn(
            "disk",
            "The disk is nearly full, so the oldest runs are being deleted early. Add disk, or lower --retain-gb",
        )
        now = self._clock()
        # Open runs go last, but for those that hold over half of the store. Or each run would be deleted as it closed.
        while (excess := min(self._store.shortfall(), self._open_bytes() - self._store.size() // 2)) > 0:
            if not self._delete("disk", is_run=True, is_open=True, before=now, goal=excess):
                break
        self._shrink("disk", self._store.shortfall, now)
        # They cannot close while nothing can be written.
        if self._store.full and (excess := self._store.shortfall()):
            self._delete("disk", is_run=True, is_open=True, before=now, goal=excess)

    def _open_bytes(self) -> int:
        with self._store.read() as session:
            return int(session.value("SELECT COALESCE(SUM(bytes), 0) FROM traces WHERE is_open = 1"))

    def sweep(self) -> None:
        now, retention = self._clock(), self._retention
        while self._delete("age", is_run=False, before=now - min(retention.agentless_seconds, retention.seconds)):
            pass
        while self._delete("age", is_run=True, before=now - retention.seconds):
            pass
        while self._delete("age", is_run=True, is_open=True, before=now - max(retention.seconds, _ABANDONED_S)):
            pass
        self._shrink("size", lambda: self._store.size() - retention.bytes, now)
        self._size.set(self._store.size())
        with self._store.write_in_reserve() as session:
            news = feedback.catch_up(session, now)
            feedback.expire(session, now - retention.seconds)
            session.execute(
                "DELETE FROM quarantine WHERE set_aside_at < ? OR id <= (SELECT MAX(id) FROM quarantine) - ?",
                [now - retention.seconds, _MAX_QUARANTINE],
            )
        for item in news:
            self._metrics.feedback(item)
        if self._shed_due is not None and now >= self._shed_due:
            self._shed_due = None
            with self._store.write() as session:
                search.shed_deleted_words(session)

    def _shrink(self, reason: str, measure: Callable[[], int], now: float) -> None:
        """Open runs stay. The newest agentless traces go last, since they may be runs that have just begun."""
        excess = measure()
        for is_run, before in ((False, now - 300), (True, now), (False, now)):
            while excess > 0:
                # Measuring can be slow, so delete about as much as is needed first. Other workers delete too, and
                # taking half at a time keeps them from each removing the whole excess.
                goal, freed = excess // 2 + 1, 0
                while freed < goal and (more := self._delete(reason, is_run=is_run, before=before, goal=goal - freed)):
                    freed += more
                if not freed:
                    break
                excess = measure()

    def _delete(
        self, reason: str, *, is_run: bool, before: float, is_open: bool = False, goal: int = _BYTES_AT_ONCE
    ) -> int:
        """Deletes one batch of traces, oldest first, and returns about how many bytes that freed."""
        if self._stopping.is_set():
            return 0
        try:
            with self._store.write_in_reserve() as session:
                rows = session.rows(
                    "SELECT trace_id, bytes FROM traces WHERE is_open = ? AND is_run = ? AND last_at < ?"
                    " ORDER BY last_at LIMIT ?" + (session.for_update and " FOR UPDATE SKIP LOCKED"),
                    [int(is_open), int(is_run), before, self._at_once],
                )
                doomed, freed = [], 0
                for trace_id, size in rows:
                    if freed < min(goal, _BYTES_AT_ONCE):
                        doomed.append(trace_id)
                        freed += size + OVERHEADS[is_run]
                delete_runs(session, doomed)
        except StoreError:
            if self._store.full:  # deleting takes disk too, in proportion to the number of rows
                self._at_once = max(1, self._at_once // 4)
            raise
        if doomed:
            self._at_once = min(self._at_once + 1, _AT_ONCE)
            self._expired.labels(reason).inc(len(doomed))
            self._shed_due = self._shed_due or self._clock() + _SHED_EVERY_S
            self._stopping.wait(0.005)  # lets the stream have the writer
        return freed
