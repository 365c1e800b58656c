"""The steps of open runs, kept within a budget so that each span is normalised once. The store has them all anyway."""

from collections import OrderedDict
from collections.abc import Mapping
from itertools import islice

from faultside_classifier._core.prices import cost
from faultside_classifier._core.settings import Price
from faultside_classifier._store import Session
from faultside_classifier._store.spans import PINNED, Reading, load_steps
from faultside_classifier._store.traces import Trace
from faultside_classifier._stream.conclusion import Conclusion
from faultside_collector._steps import ConstraintStep, ModelStep, Status, Step

_MAX_PINNED_AGENTS = 16
_MAX_PINNED = 64
# Python objects take more room than the protobuf that they were read from.
_BYTES_PER_BYTE = 2
_BYTES_PER_STEP = 1000
_BYTES_PER_FINDING = 8000


def deserves_pin(step: Step, pins: int) -> bool:
    return pins < (_MAX_PINNED if isinstance(step, ConstraintStep) else _MAX_PINNED_AGENTS)


class Steps:
    """All the steps of one run."""

    __slots__ = (
        "_paid_within",
        "_unpriced",
        "awaited",
        "cost_usd",
        "finished",
        "outdated",
        "pinned",
        "reading",
        "running",
    )

    def __init__(self) -> None:
        self.finished: dict[str, Step] = {}
        self.running: dict[str, Step] = {}
        self.awaited: set[str] = set()
        """Parents that have not arrived."""
        self.pinned: list[Step] = []
        self.reading = Reading()
        self.outdated = False
        """Log records came too late to be joined to their step. That will do for a live look, but not for a verdict."""
        self.cost_usd: float | None = None
        self._unpriced: list[ModelStep] = []
        self._paid_within: set[str | None] = set()

    @classmethod
    def load(cls, session: Session, trace_id: str) -> "Steps":
        held = cls()
        for step in load_steps(session, trace_id, held.reading).values():
            held.add(step)
        return held

    def get(self, step_id: str) -> Step | None:
        return self.finished.get(step_id) or self.running.get(step_id)

    def add(self, step: Step) -> None:
        if step.status is Status.OPEN:
            self.running[step.id] = step
            return
        self.running.pop(step.id, None)
        self.finished[step.id] = step
        self.awaited.discard(step.id)
        if step.parent_id is not None and step.parent_id not in self.finished:
            self.awaited.add(step.parent_id)
        if step.id in self._paid_within:
            if type(step) in (Step, ModelStep):  # one call may be recorded by several spans, the inner ones first
                self._paid_within.add(step.parent_id)
        elif isinstance(step, ModelStep) and step.usage:
            self._paid_within.add(step.parent_id)
            self._unpriced.append(step)
        if isinstance(step, PINNED) and deserves_pin(step, len(self.pinned)):
            self.pinned.append(step)

    def cost_so_far(self, prices: Mapping[str, Price]) -> float | None:
        """Each call is priced once, however often this is asked."""
        for step in self._unpriced:
            if (spent := cost(step, prices)) is not None:
                self.cost_usd = (self.cost_usd or 0) + spent
        self._unpriced.clear()
        return self.cost_usd

    def all(self) -> list[Step]:
        return [*self.finished.values(), *self.running.values()]

    def latest(self, count: int) -> list[Step]:
        """With the pinned and the unfinished. The cost does not depend on the length of the run."""
        if count >= len(self.finished):
            return self.all()
        steps = {step.id: step for step in (*self.pinned, *islice(reversed(self.finished.values()), count))}
        return [*steps.values(), *self.running.values()]

    def lack_something(self, expected: int | None) -> bool:
        return bool(self.running or self.awaited) or len(self.finished) < (expected or 0)


class StepCache:
    """Holds a run's steps or, once it seems whole, its *draft*: the conclusion that stands if nothing more arrives."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._held: OrderedDict[str, tuple[Steps | Conclusion, int]] = OrderedDict()
        self.size = 0

    def get(self, trace: Trace) -> Steps | None:
        held = self._held.get(trace.id)
        return held[0] if held and isinstance(held[0], Steps) else None

    def draft(self, trace: Trace) -> Conclusion | None:
        held = self._held.get(trace.id)
        return held[0] if held and isinstance(held[0], Conclusion) else None

    def has_room_for(self, trace: Trace) -> bool:
        """With a margin, or runs that do not all fit would be read back and evicted in turn."""
        return self.size + _size(trace) <= self._budget // 2

    def put(self, trace: Trace, held: Steps | Conclusion) -> None:
        """Call again whenever the run has grown."""
        self.drop(trace.id)
        size = _size(trace) if isinstance(held, Steps) else _draft_size(trace, held)
        if size > self._budget:
            return
        self._held[trace.id] = held, size
        self.size += size
        while self.size > self._budget:
            self.size -= self._held.popitem(last=False)[1][1]

    def drop(self, trace_id: str) -> None:
        if held := self._held.pop(trace_id, None):
            self.size -= held[1]


def _draft_size(trace: Trace, draft: Conclusion) -> int:
    return (
        _BYTES_PER_FINDING * (1 + len(draft.verdict.findings) + len(draft.digests)) + _BYTES_PER_STEP // 4 * trace.spans
    )


def _size(trace: Trace) -> int:
    return trace.size * _BYTES_PER_BYTE + (trace.spans + trace.heartbeats) * _BYTES_PER_STEP
