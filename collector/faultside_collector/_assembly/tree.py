"""The shape of a trace: order, parents and the root."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from faultside_collector._steps import AgentStep, RemoteStep, Status, Step

# JavaScript starts spans on whole milliseconds, so one may seem to begin before the last has ended.
CLOCK_SLACK_NS = 1_000_000


def ordered(steps: Iterable[Step]) -> list[Step]:
    """One step for each id, in an order that does not depend on the order of arrival."""
    unique: dict[str, Step] = {}
    for step in steps:
        known = unique.get(step.id)
        if known is None or _standing(step) > _standing(known):
            unique[step.id] = step
    return sorted(unique.values(), key=lambda step: (step.start_ns, -step.end_ns, step.id))


def _standing(step: Step) -> tuple[bool, int, bool]:
    """A finished step supersedes its heartbeats, and a later beat an earlier one."""
    return step.status is not Status.OPEN, step.end_ns, step.failed


@dataclass(slots=True)
class Tree:
    steps: list[Step]
    by_id: dict[str, Step]
    children: dict[str, list[Step]]
    tops: list[Step]
    """Steps whose parent is not here."""
    downward: list[Step]
    """Every step, each after its parent."""
    within: dict[str, Step]
    """For each step, the nearest ancestor that is more than glue or a remote call."""

    @classmethod
    def of(cls, steps: list[Step]) -> "Tree":
        tree = cls._build(steps)
        adopted = tree._adopted()
        return cls._build([adopted.get(step.id, step) for step in steps]) if adopted else tree

    @classmethod
    def _build(cls, steps: list[Step]) -> "Tree":
        by_id = {step.id: step for step in steps}
        children: dict[str, list[Step]] = {}
        tops = []
        for step in steps:
            if step.parent_id in by_id:
                children.setdefault(step.parent_id or "", []).append(step)
            else:
                tops.append(step)
        downward = list(tops)
        within: dict[str, Step] = {}
        for step in downward:
            below = children.get(step.id)
            if below:
                downward += below
                holder = within.get(step.id) if type(step) in (Step, RemoteStep) else step
                if holder is not None:
                    for child in below:
                        within[child.id] = holder
        if len(downward) < len(steps):
            # Parent ids that form a cycle: keep the steps, as orphans.
            reached = {step.id for step in downward}
            return cls._build([step if step.id in reached else replace(step, parent_id="?") for step in steps])
        return cls(steps, by_id, children, tops, downward, within)

    def _adopted(self) -> dict[str, Step]:
        """Some instrumentors leave a sub-agent's span empty and put its work under the next sibling."""
        adopted: dict[str, Step] = {}
        for siblings in self.children.values():
            empty: Step | None = None
            for step in siblings:
                if isinstance(step, AgentStep):
                    empty = None if step.native or step.id in self.children else step
                elif empty and type(step) is Step and step.end_ns <= empty.end_ns:
                    adopted[step.id] = replace(step, parent_id=empty.id)
        return adopted

    def root(self) -> Step | None:
        root = next((step for step in self.tops if step.parent_id is None), None)
        if root is None and len(self.tops) == 1:
            # The trace began in a caller whose spans are not sent to us.
            only = self.tops[0]
            root = only if only.remote_parent or isinstance(only, AgentStep) else None
        return root if root and root.status is not Status.OPEN else None


def is_news(step: Step, known: Step | None) -> bool:
    """False for a duplicate, and for a heartbeat that is older than what is known of its call."""
    return known is None or _standing(step) > _standing(known)
