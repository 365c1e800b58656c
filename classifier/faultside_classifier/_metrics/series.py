"""Series whose labels come from traces, and so must be capped.

The series that share such labels form a block, and blocks are what is capped. A ratio is therefore never split
between a name and the overflow value, and a retired version gives up all its series at once.
"""

import re
from bisect import bisect_left
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, TypeVar

from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Exemplar, Sample
from prometheus_client.utils import floatToGoString

from faultside_classifier._metrics.catalog import FAMILIES, Family

OVERFLOW = "other"
MAX_LABEL_LENGTH = 128
IDLE_S = 6 * 3600.0
"""How long a block must have gone unused before any new one may take its place."""
LAST_SCRAPE_S = 300.0
MAX_ROTATIONS = 200
"""In `IDLE_S`. A label that changes faster holds ids, not versions, and would swamp Prometheus with series."""
_MAX_VARIANTS = 5
_MAX_REMEMBERED = 1000

Labels = tuple[str, ...]
# PromQL cannot name a value that holds U+FFFD, so that is replaced too.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffd]")
# OpenMetrics allows 128 characters in all of an exemplar's labels.
_MAX_RUN_ID_LENGTH = 128 - len("run_id")


def label_value(text: str) -> str:
    return _UNPRINTABLE.sub("?", text[:MAX_LABEL_LENGTH]) or "unknown"


@dataclass(slots=True, frozen=True)
class Example:
    """The run behind the latest increment."""

    run_id: str
    time: float

    def exemplar(self, value: float) -> Exemplar:
        return Exemplar({"run_id": label_value(self.run_id)[:_MAX_RUN_ID_LENGTH]}, value, self.time)


class Block:
    __slots__ = ("examples", "histograms", "labels", "used", "values")

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.used = 0.0
        self.values: dict[tuple[Family, Labels], float] = {}
        self.histograms: dict[Family, list[float]] = {}
        """A count for each bucket, one for +Inf, and the sum."""
        self.examples: dict[tuple[Family, Labels | int], tuple[Example, float]] = {}

    def add(self, family: Family, labels: Labels = (), amount: float = 1, example: Example | None = None) -> None:
        # One NaN or negative amount from a trace would spoil the counter for the life of the process.
        if not 0 <= amount < 1e15:
            return
        key = (family, labels)
        self.values[key] = self.values.get(key, 0.0) + amount
        if example:
            self.examples[key] = (example, amount)

    def set(self, family: Family, value: float) -> None:
        self.values[family, ()] = value

    def observe(self, family: Family, value: float, example: Example) -> None:
        value = value if 0 <= value < 1e15 else 0.0
        counts = self.histograms.get(family)
        if counts is None:
            counts = self.histograms[family] = [0.0] * (len(family.buckets) + 2)
        bucket = bisect_left(family.buckets, value)
        counts[bucket] += 1
        counts[-1] += value
        self.examples[family, bucket] = (example, value)

    def copy(self) -> "Block":
        twin = Block(self.labels)
        twin.values, twin.examples = self.values.copy(), self.examples.copy()
        twin.histograms = {family: counts.copy() for family, counts in self.histograms.items()}
        return twin

    def samples(self) -> Iterator[tuple[Family, Sample]]:
        for (family, fixed), value in self.values.items():
            labels = dict(zip(family.labels, self.labels + fixed, strict=True))
            yield family, Sample(family.name, labels, value, None, self._exemplar(family, fixed))
        for family, counts in self.histograms.items():
            labels = dict(zip(family.labels, self.labels, strict=True))
            running = list(accumulate(counts[:-1]))
            for bucket, bound in enumerate((*family.buckets, float("inf"))):
                bounded = {**labels, "le": floatToGoString(bound)}  # type: ignore[no-untyped-call]
                exemplar = self._exemplar(family, bucket)
                yield family, Sample(f"{family.name}_bucket", bounded, running[bucket], None, exemplar)
            yield family, Sample(f"{family.name}_count", labels, running[-1])
            yield family, Sample(f"{family.name}_sum", labels, counts[-1])

    def _exemplar(self, family: Family, key: Labels | int) -> Exemplar | None:
        found = self.examples.get((family, key))
        return found[0].exemplar(found[1]) if found else None


B = TypeVar("B", bound=Block)


class Capped(Generic[B]):
    """At most `limit` blocks, and one more for the overflow."""

    def __init__(self, limit: int, create: Callable[[Labels], B], on_overflow: Callable[[], None]) -> None:
        self._limit, self._create, self._on_overflow = limit, create, on_overflow
        self._blocks: OrderedDict[Labels, B] = OrderedDict()
        self._overflow: B | None = None

    def __iter__(self) -> Iterator[B]:
        yield from self._blocks.values()
        if self._overflow:
            yield self._overflow

    def get(self, names: Labels, now: float) -> B:
        block = self._blocks.get(names)
        if block is None:
            # Cleaning can make two names one, and a scrape with the same series twice is refused.
            names = tuple(map(label_value, names))
            block = self._blocks.get(names) or self._admit(names, now)
        if block is not self._overflow:
            self._blocks.move_to_end(names)
        block.used = now
        return block

    def _admit(self, names: Labels, now: float) -> B:
        overflow = (OVERFLOW,) * len(names)
        if names != overflow:
            if len(self._blocks) >= self._limit:
                self._make_room(names, now)
            if len(self._blocks) < self._limit:
                block = self._blocks[names] = self._create(names)
                return block
            self._on_overflow()
        if self._overflow is None:
            self._overflow = self._create(overflow)
        return self._overflow

    def _make_room(self, names: Labels, now: float) -> None:
        if now - next(iter(self._blocks.values())).used > IDLE_S:
            self._blocks.popitem(last=False)


class Rotating(Capped[Block]):
    """For versions and flaws, of which the newest matter most: at the cap, an old one gives way to a new one.

    What gave way is counted in the overflow from then on, so that more names than places do not take turns.
    """

    def __init__(self, limit: int, create: Callable[[Labels], Block], on_overflow: Callable[[], None]) -> None:
        super().__init__(limit, self._born, on_overflow)
        self._new_block = create
        self._births: deque[Labels] = deque(maxlen=limit // 2)
        self._displaced: OrderedDict[Labels, None] = OrderedDict()
        self._leaving: OrderedDict[Labels, Block] = OrderedDict()
        """Displaced, and shown until their last counts have been scraped."""
        self._rotated_at: deque[float] = deque(maxlen=MAX_ROTATIONS)

    def shown(self, now: float) -> list[Block]:
        return [*self, *(block for block in self._leaving.values() if now - block.used < LAST_SCRAPE_S)]

    def _born(self, names: Labels) -> Block:
        self._births.append(names)
        return self._leaving.pop(names, None) or self._new_block(names)

    def _make_room(self, names: Labels, now: float) -> None:
        super()._make_room(names, now)
        if len(self._blocks) < self._limit or names in self._displaced:
            return
        if len(self._rotated_at) == MAX_ROTATIONS and now - self._rotated_at[0] < IDLE_S:
            return
        # One version with ever more models is not news.
        if sum(held[0] == names[0] for held in self._blocks) >= _MAX_VARIANTS:
            return
        # A canary has few runs, so the youngest stay however long they have gone unused.
        old = next(held for held in self._blocks if held not in self._births)
        self._leaving[old], self._displaced[old] = self._blocks.pop(old), None
        self._rotated_at.append(now)
        if len(self._leaving) > 2 * self._limit:
            self._leaving.popitem(last=False)
        if len(self._displaced) > _MAX_REMEMBERED:
            self._displaced.popitem(last=False)


def to_metrics(blocks: Iterable[Block]) -> list[Metric]:
    metrics = {family: Metric(family.name.removesuffix("_total"), family.help, family.kind) for family in FAMILIES}
    for block in blocks:
        for family, sample in block.samples():
            metrics[family].samples.append(sample)
    return list(metrics.values())
