"""The two kafka-python consumers behind a reader: one is in the group, and one only asks where partitions end."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Iterable
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer
from kafka.errors import KafkaError

from faultside_collector._log import kafka_config
from faultside_collector._log.kafka_settings import KafkaSettings

logger = logging.getLogger(__name__)

ASK_TIMEOUT_MS = 2000

_JOIN_POLL_SECONDS = 0.2
_STUCK_SECONDS = 60.0
_LOOK_SECONDS = 0.2
_WARN_EVERY_SECONDS = 60.0


class Outage:
    def __init__(self) -> None:
        self._warned_at = -math.inf

    def report(self, error: Exception) -> None:
        if time.monotonic() - self._warned_at >= _WARN_EVERY_SECONDS:
            self._warned_at = time.monotonic()
            logger.warning("Cannot read from Kafka, and will keep trying: %s", error)


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """kafka-python throws away a join that completes between two polls, and sets off another rebalance, without end
    if its caller is busy each time. So during a rebalance a thread of ours polls without a break.

    The callbacks run on kafka-python's own thread, during a poll, and must not block.
    """

    def __init__(self, settings: KafkaSettings, outage: Outage) -> None:
        self._outage = outage
        self._change: set[int] | None = None
        self._joining_since: float | None = time.monotonic()
        self._overdue_at = -math.inf
        self._joiner: threading.Thread | None = None
        self._closed = threading.Event()
        self.consumer = KafkaConsumer(**kafka_config.consumer_config(settings, in_group=True))
        self.consumer.subscribe([settings.topic], listener=self)
        # Without this the first assignment is made before the partitions are known, and a second must follow.
        with contextlib.suppress(KafkaError):
            self.consumer.bootstrap(ASK_TIMEOUT_MS, refresh=True)

    def poll(self, timeout: float) -> Any:
        if self._joiner is None and self._joining_since is None:
            fetched = self.consumer.poll(timeout_ms=timeout * 1000)
            if self._joining_since is None:
                return fetched
            timeout = 0
        if self._joiner is None:
            self._joiner = threading.Thread(target=self._join, name="faultside-kafka-join", daemon=True)
            self._joiner.start()
        self._joiner.join(timeout)
        if not self._joiner.is_alive():
            self._joiner = None
        return {}

    def take_change(self) -> set[int] | None:
        """All of this member's partitions, if there has been a rebalance since the last call: none, during one."""
        if self._joiner is not None:
            return set()
        change, self._change = self._change, None
        return change

    def is_overdue(self) -> bool:
        """True once a minute while joining. kafka-python can leave a join unfinished."""
        since = self._joining_since
        if since is None or time.monotonic() - max(since, self._overdue_at) < _STUCK_SECONDS:
            return False
        self._overdue_at = time.monotonic()
        return True

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self._change = set()
        self._joining_since = self._joining_since or time.monotonic()

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self.consumer.pause(*assigned)
        self._change = {topic_partition.partition for topic_partition in assigned}
        self._joining_since = None

    def close(self) -> None:
        self._closed.set()
        if self._joiner is not None:
            self._joiner.join()
        with contextlib.suppress(KafkaError):
            self.consumer.close(autocommit=False, timeout_ms=ASK_TIMEOUT_MS)

    def _join(self) -> None:
        # A join that new partitions set off forgets its reason halfway, and is dropped if a poll ends just then.
        with contextlib.suppress(AttributeError):
            self.consumer._coordinator.request_rejoin()
        while self._joining_since is not None and not self._closed.is_set():
            try:
                self.consumer.poll(timeout_ms=_JOIN_POLL_SECONDS * 1000)
            except Exception as error:
                self._outage.report(error)
                self._closed.wait(_JOIN_POLL_SECONDS)


class Ends:
    """Keeps asking where the partitions end, on a connection of its own: the consumer's is held by its fetches."""

    def __init__(self, settings: KafkaSettings, outage: Outage) -> None:
        self.seen: tuple[float, dict[int, int]] = (0.0, {})
        """When the question was asked, and the answer."""
        self._outage = outage
        self._partitions: list[Any] = []
        self._client = KafkaConsumer(**kafka_config.consumer_config(settings, in_group=False))
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="faultside-kafka-ends", daemon=True)
        self._thread.start()

    def watch(self, partitions: Iterable[Any]) -> None:
        self._partitions = list(partitions)

    def oldest(self, partition: Any) -> int | None:
        try:
            return int(self._client.beginning_offsets([partition], ASK_TIMEOUT_MS)[partition])
        except (KafkaError, KeyError):
            return None

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._client.close(autocommit=False, timeout_ms=ASK_TIMEOUT_MS)

    def _run(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            if partitions := self._partitions:
                asked_at = time.time()
                try:
                    ends = self._client.end_offsets(partitions, ASK_TIMEOUT_MS)
                except Exception as error:
                    self._outage.report(error)
                else:
                    self.seen = (asked_at, {name.partition: end for name, end in ends.items()})
