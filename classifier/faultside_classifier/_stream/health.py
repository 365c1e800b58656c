"""The stream's metrics about itself."""

import logging
import time
from collections.abc import Iterable
from typing import get_args, get_type_hints

from prometheus_client import CollectorRegistry, Counter, Gauge

from faultside_classifier._core.detector import Detector
from faultside_classifier._stream.open_runs import Reason
from faultside_classifier._stream.results import Results, SpanFate, Trouble, describe
from faultside_collector._steps import Unread

logger = logging.getLogger(__name__)

_LOG_EVERY_S = 30.0


def labelled_counter(registry: CollectorRegistry, name: str, text: str, label: str, values: tuple[str, ...]) -> Counter:
    """Every series exists from the start, so that its first increase can be seen."""
    counter = Counter(name, text, [label], registry=registry)
    for value in values:
        counter.labels(value)
    return counter


class Notices:
    """Warnings that may repeat without end. Each topic is logged now and then."""

    def __init__(self) -> None:
        self._logged_at: dict[str, float] = {}

    def warn(self, topic: str, message: str, *, exc_info: bool = False) -> None:
        now = time.monotonic()
        if topic not in self._logged_at or now - self._logged_at[topic] >= _LOG_EVERY_S:
            self._logged_at[topic] = now
            logger.warning("%s", message, exc_info=exc_info)


class DetectorErrors:
    """For `Classifier.on_error`. A broken detector raises in every run, so each way that it breaks is logged once."""

    def __init__(self, registry: CollectorRegistry, detectors: Iterable[Detector]) -> None:
        names = tuple(detector.name for detector in detectors)
        self._counter = labelled_counter(
            registry, "faultside_detector_errors", "Times that a detector raised, live or at a close", "detector", names
        )
        self._logged: set[tuple[str, type]] = set()

    def __call__(self, detector: Detector, error: Exception) -> None:
        self._counter.labels(detector.name).inc()
        if (detector.name, type(error)) not in self._logged:
            self._logged.add((detector.name, type(error)))
            logger.warning(
                "The detector %s raised, and runs go without its findings: %r", detector.name, describe(error)
            )


class Health:
    def __init__(self, registry: CollectorRegistry, started_at: float) -> None:
        self.lag = Gauge("faultside_stream_lag_records", "Records in the log that are still unread", registry=registry)
        self.partitions = Gauge("faultside_stream_partitions", "Partitions that this worker reads", registry=registry)
        self.position = Gauge(
            "faultside_stream_position_timestamp_seconds",
            "Every span that arrived before this time has been processed",
            registry=registry,
        )
        self.position.set(started_at)
        self.errors = labelled_counter(
            registry,
            "faultside_stream_errors",
            "Transactions that failed and were tried again",
            "cause",
            ("store", "conflict", "internal"),
        )
        self.skipped = Counter(
            "faultside_stream_skipped_records", "Records that the log dropped before they were read", registry=registry
        )
        self._spans = labelled_counter(
            registry, "faultside_stream_spans", "Spans read from the log", "result", get_args(SpanFate)
        )
        self._unread = labelled_counter(
            registry,
            "faultside_unread_spans",
            "Spans that look like an agent's, whose evidence no dialect could read",
            "reason",
            get_args(get_type_hints(Unread)["reason"]),
        )
        self._closings = labelled_counter(
            registry, "faultside_runs_closed", "Closings of runs, revisions included", "reason", get_args(Reason)
        )
        self._revisions = Counter("faultside_run_revisions", "Verdicts that late spans revised", registry=registry)
        self._quarantined = labelled_counter(
            registry, "faultside_quarantined", "Input that was set aside", "reason", get_args(Trouble)
        )
        self._split = Counter(
            "faultside_split_traces", "Times that an open run's spans came on another partition", registry=registry
        )

    def count(self, results: Results) -> None:
        for fate, count in results.spans.items():
            self._spans.labels(fate).inc(count)
        for (_, kind), count in results.unread.items():
            self._unread.labels(kind.reason).inc(count)
        for reason, count in results.closings.items():
            self._closings.labels(reason).inc(count)
        for trouble, count in results.troubles.items():
            self._quarantined.labels(trouble).inc(count)
        self._revisions.inc(sum(not first for _, first in results.closed))
        self._split.inc(results.split_traces)
