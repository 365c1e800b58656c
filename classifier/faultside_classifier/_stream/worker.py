"""The consume loop. Spans, run state, findings and the cursor commit together, so every failure has one cure: forget
what is in memory, and go on from what the store holds."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._metrics import Metrics
from faultside_classifier._metrics.otlp_verdicts import Placed
from faultside_classifier._store import Session, Store, StoreError
from faultside_classifier._store.traces import Conflict, get_cursor, move_cursors, open_traces
from faultside_classifier._stream.conclusion import Conclusion
from faultside_classifier._stream.failing_runs import FailingRuns
from faultside_classifier._stream.health import DetectorErrors, Health, Notices
from faultside_classifier._stream.limits import Limits
from faultside_classifier._stream.open_runs import OpenRuns
from faultside_classifier._stream.results import Results, describe
from faultside_classifier._stream.transaction import Transaction
from faultside_classifier._stream.watchdog import Watchdog
from faultside_collector._log import Polled, SpanLog

logger = logging.getLogger(__name__)

_POLL_S = 0.1
_MIN_TURN_S = 0.05  # a trickle of requests shares transactions instead of costing one each
_MAX_BACKOFF_S = 5.0


class Worker:
    """`on_first_close` runs inside the closing transaction. `on_verdict` runs after it, for revisions too."""

    def __init__(
        self,
        log: SpanLog,
        store: Store,
        classifier: Classifier,
        metrics: Metrics,
        limits: Limits,
        *,
        on_first_close: Callable[[Session, Sequence[Verdict], float], object] | None = None,
        on_verdict: Callable[[Placed], object] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._log_id = log.identity
        self._reader = log.reader()
        self._store = store
        self._classifier = classifier
        self._metrics = metrics
        self._health = Health(metrics.registry, clock())
        classifier.on_error = DetectorErrors(metrics.registry, classifier.detectors)
        self._limits = limits
        self._on_first_close = on_first_close
        self._on_verdict = on_verdict
        self._clock = clock
        self._runs = OpenRuns(limits)
        self._unloaded: set[int] = set()
        """Partitions that are ours, but whose state has yet to be read from the store."""
        self._failing = FailingRuns()
        self._behind = False
        self._reloaded = False
        self._starved = False
        self._failures = 0
        self._notices = Notices()
        self._stopping = threading.Event()
        self._drain_until = 0.0
        self._thread = threading.Thread(target=self._run, name="faultside-stream", daemon=True)
        self.watchdog = Watchdog(metrics.registry, self._thread, self._stopping)

    def start(self) -> None:
        self.watchdog.start()
        self._thread.start()

    def stop(self, drain_s: float = 0.0) -> None:
        """Go on for up to `drain_s` while there is work. Open runs stay open, in the store, for the next worker."""
        self._drain_until = time.monotonic() + drain_s
        self._stopping.set()
        if self._thread.ident is None:
            self._reader.close()
        else:
            self._thread.join()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                started = time.monotonic()
                if self._try_turn(_POLL_S) and not self._has_work():
                    self._stopping.wait(started + _MIN_TURN_S - time.monotonic())
            while time.monotonic() < self._drain_until and self._try_turn(0):
                pass
        finally:
            self._reader.close()

    def _try_turn(self, timeout: float) -> bool:
        try:
            busy = self.turn(timeout)
        except Exception as error:
            self._note_failure(error)
            self._stopping.wait(min(0.05 * 2 ** min(self._failures, 10), _MAX_BACKOFF_S))
            return False
        # After a failure, reading the state back proves nothing, and nor does a poll that has yet to bring the backlog.
        if not self._failures or not (self._reloaded or self._starved):
            if self._failures > 1:
                logger.warning("Classification has resumed")
            self._failures = 0
            self.watchdog.worked()
        return busy

    def turn(self, timeout: float = 0.0) -> bool:
        """Poll once and commit the outcome. Returns whether there was anything to do."""
        try:
            polled = self._reader.poll(0 if self._has_work() else timeout)
            self._reassign(polled)
            records = [record for record in polled.records if record.partition in self._runs.partitions]
            clocks = {part: clock for part, clock in polled.clocks.items() if part in self._runs.partitions}
            lag = sum(self._reader.lag().values())
            self._health.lag.set(lag)
            self._health.skipped.inc(polled.skipped)
            self._behind, self._starved = bool(records and lag), bool(lag and not records)
            busy = self._commit(Polled(records=records, clocks=clocks))
            self._reloaded = self._load_partitions()
        except BaseException:
            self._unloaded.update(self._runs.partitions)
            self._runs, self._behind = OpenRuns(self._limits), False
            raise
        self._report_progress()
        return busy or self._reloaded

    def _has_work(self) -> bool:
        return bool(self._behind or self._runs.stale or self._runs.unsettled or self._runs.due(1))

    def _reassign(self, polled: Polled) -> None:
        for part in (*polled.revoked, *polled.assigned):
            self._runs.drop_partition(part)
            self._unloaded.discard(part)
        self._unloaded.update(polled.assigned)

    def _load_partitions(self) -> bool:
        if not self._unloaded:
            return False
        with self._store.read() as session:
            for part in sorted(self._unloaded):
                cursor = get_cursor(session, self._log_id, part)
                self._runs.take_partition(part, cursor, open_traces(session, part))
                self._reader.seek(part, cursor)
                self._unloaded.remove(part)
        return True

    def _commit(self, polled: Polled) -> bool:
        now = self._clock()
        if not polled.records:
            for part, clock in polled.clocks.items():
                self._runs.advance(part, min(clock, now))
            if not self._has_work():
                return False
        results, partitions = Results(now), self._runs.partitions
        cursors = {record.partition: record.offset + 1 for record in polled.records}
        with self._store.write() as session:
            move_cursors(session, self._log_id, {part: (partitions[part].cursor, to) for part, to in cursors.items()})
            turn = Transaction(session, self._runs, self._classifier, self._limits, self._failing, results)
            turn.take(polled.records, polled.clocks, behind=self._behind)
            if self._on_first_close and (verdicts := [each.verdict for each, first in results.closed if first]):
                self._on_first_close(session, verdicts, now)
        for part, cursor in cursors.items():
            partitions[part].cursor = cursor
        self._publish(results)
        self._reader.trim(cursors)
        return True

    def _publish(self, results: Results) -> None:
        self._health.count(results)
        if results.first_trouble:
            self._notices.warn("quarantine", f"Set aside {results.first_trouble}")
        for service, run_id, findings in results.findings:
            self._metrics.findings(service, run_id, findings)
        for conclusion, first in results.closed:
            self._announce(conclusion, first)
        for news in results.feedback:
            self._metrics.feedback(news)

    def _announce(self, conclusion: Conclusion, first: bool) -> None:
        verdict = conclusion.verdict
        self._failing.clear(verdict.run_id)
        try:
            if first:
                self._metrics.closed(conclusion.activity, verdict)
            if self._on_verdict and conclusion.placed:
                self._on_verdict(conclusion.placed)
        except Exception as error:  # the transaction stands, and the other runs must still be counted
            self._health.errors.labels("internal").inc()
            self._notices.warn("announce", f"Could not report run {verdict.run_id}: {describe(error)}")

    def _report_progress(self) -> None:
        clocks = [partition.clock for partition in self._runs.partitions.values()]
        if all(clocks):  # otherwise a partition's log time is not known yet
            self._health.position.set(min(clocks, default=self._clock()))
        self._health.partitions.set(len(clocks))
        self._metrics.open_runs(self._runs.by_service)

    def _note_failure(self, error: Exception) -> None:
        self._failures += 1
        self.watchdog.failed(error)
        cause = "conflict" if isinstance(error, Conflict) else "store" if isinstance(error, StoreError) else "internal"
        self._health.errors.labels(cause).inc()
        reason = describe(error) if cause == "internal" else str(error)
        self._notices.warn(cause, f"Classification will go on from its last commit: {reason}")
