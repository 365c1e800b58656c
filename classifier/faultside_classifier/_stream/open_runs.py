"""What a worker holds in memory: its partitions, their open runs, and which of those are due. No I/O."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Literal

from faultside_classifier._store.traces import Trace
from faultside_classifier._stream.cache import StepCache
from faultside_classifier._stream.limits import Limits

Reason = Literal["complete", "grace", "idle", "size", "age", "capacity"]
"""Why a run closes."""


@dataclass(slots=True)
class Partition:
    cursor: int | None
    clock: float = 0.0
    """Log time."""
    elapsed: float = 0.0
    """Log time that counts as quiet, since this worker took the partition."""
    ended: OrderedDict[str, float] = field(default_factory=OrderedDict)
    """Runs that wait out the grace, each with `elapsed` when it was last heard from. Longest quiet first."""
    waiting: OrderedDict[str, float] = field(default_factory=OrderedDict)
    """Likewise, the runs that close only when idle."""


class OpenRuns:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.partitions: dict[int, Partition] = {}
        self.traces: dict[str, Trace] = {}
        self.stale: dict[str, None] = {}
        """Runs with something new for the live detectors, longest waiting first."""
        self.alarming: dict[str, None] = {}
        """Those of them in which something has failed. They go first."""
        self.urgent: dict[str, Reason] = {}
        """Runs that need not wait to close."""
        self.waits: Counter[str] = Counter()
        """How often each run has put off its close for an earlier turn."""
        self.unsettled = False
        """The store may list runs to be checked against the digests again."""
        self.live_credit = 0.0
        """Seconds that may still go to the live detectors."""
        self.by_service: Counter[str] = Counter()
        self.cache = StepCache(limits.cache_bytes)

    def take_partition(self, part: int, cursor: int | None, traces: list[Trace]) -> None:
        self.drop_partition(part)
        clock = max((trace.last_at for trace in traces), default=0.0)
        self.partitions[part] = Partition(cursor, clock)
        self.unsettled = True
        for trace in traces:
            self.forget(trace.id)
            self.hold(trace, heard=trace.last_at - clock)

    def drop_partition(self, part: int) -> None:
        if partition := self.partitions.get(part):
            for trace_id in [*partition.ended, *partition.waiting]:
                self.forget(trace_id)
            del self.partitions[part]

    def advance(self, part: int, clock: float) -> float:
        """Move a partition's log time, which never goes back, and return it."""
        partition = self.partitions[part]
        if clock > partition.clock:
            partition.elapsed += min(clock - partition.clock, self._limits.max_clock_step)
            partition.clock = clock
        return partition.clock

    def hold(self, trace: Trace, heard: float | None = None) -> None:
        """Note that an open run has been heard from, by default just now."""
        partition = self.partitions[trace.part]
        if trace.id in self.traces:
            partition.ended.pop(trace.id, None)
            partition.waiting.pop(trace.id, None)
        else:
            self.traces[trace.id] = trace
            self.by_service[trace.service] += not trace.closes
        queue = partition.ended if trace.has_root and not trace.lacking else partition.waiting
        queue[trace.id] = partition.elapsed if heard is None else heard
        self.urgent.pop(trace.id, None)
        if trace.stale:
            self.stale[trace.id] = None

    def wait_for_idleness(self, trace: Trace) -> None:
        trace.lacking = True
        self.hold(trace, self.partitions[trace.part].ended.get(trace.id))

    def mark_examined(self, trace_id: str) -> None:
        self.stale.pop(trace_id, None)
        self.alarming.pop(trace_id, None)

    def forget(self, trace_id: str) -> None:
        self.cache.drop(trace_id)
        self.waits.pop(trace_id, None)
        self.mark_examined(trace_id)
        self.urgent.pop(trace_id, None)
        if trace := self.traces.pop(trace_id, None):
            partition = self.partitions[trace.part]
            partition.ended.pop(trace_id, None)
            partition.waiting.pop(trace_id, None)
            self.by_service[trace.service] -= not trace.closes
            if not self.by_service[trace.service]:
                del self.by_service[trace.service]

    def due(self, count: int) -> list[tuple[Trace, Reason]]:
        return list(islice(self._due(), count)) or self._surplus(count)

    @property
    def over_capacity(self) -> bool:
        return len(self.traces) > self._limits.open_runs

    def _due(self) -> Iterator[tuple[Trace, Reason]]:
        yield from ((self.traces[trace_id], reason) for trace_id, reason in self.urgent.items())
        for partition in self.partitions.values():
            yield from self._quiet(partition.ended, partition.elapsed - self._limits.grace, "grace")
            yield from self._quiet(partition.waiting, partition.elapsed - self._limits.idle, "idle")

    def _quiet(self, queue: OrderedDict[str, float], since: float, reason: Reason) -> Iterator[tuple[Trace, Reason]]:
        for trace_id, _ in takewhile(lambda entry: entry[1] <= since, queue.items()):
            if trace_id not in self.urgent:
                yield self.traces[trace_id], reason

    def _surplus(self, count: int) -> list[tuple[Trace, Reason]]:
        """Runs that have ended go first, since closing them early is least likely to be wrong."""
        if not self.over_capacity:
            return []
        partitions = self.partitions.values()
        queue = max((p.ended for p in partitions), key=len) or max((p.waiting for p in partitions), key=len)
        count = min(count, len(self.traces) - self._limits.open_runs)
        return [(self.traces[trace_id], "capacity") for trace_id in islice(queue, count)]
