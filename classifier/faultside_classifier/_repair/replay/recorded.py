"""A recorded run, as the calls that a replay answers."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from faultside import _attributes as attr
from faultside_classifier._core.wording import listed
from faultside_collector._assembly import assemble
from faultside_collector._assembly.stubs import fill_stubs
from faultside_collector._files import Problem, Reading
from faultside_collector._runs import Run
from faultside_collector._spans import Span
from faultside_collector._step_reader import read_steps
from faultside_collector._steps import UNRECORDED, AgentStep, HandoffStep, ModelStep, Status, Step
from faultside_collector._values import parse_json

ANSWERED = ("llm", "tool", "memory_read", "memory_write", "retrieval", "handoff")
"""The kinds of call that reach out of the harness. Agents, compactions and verifiers are its own code, and run."""


class ReplayError(Exception):
    """The recording cannot answer what the code asks. The message says what is lacking."""


@dataclass(slots=True, eq=False)
class RecordedCall:
    number: int
    """Its place among the run's answered calls, from 1."""
    kind: str
    step: Step
    attributes: Mapping[str, Any]
    within: "RecordedCall | None"
    """The answered call that it was made by. It is made again only if that one's body runs."""
    elsewhere: bool
    """It was made in another process."""

    @property
    def title(self) -> str:
        return title_of(self.kind, self.step.name)

    @property
    def failed_unseen(self) -> bool:
        """Some instrumentors record a model call's prompt only with its reply. Such a call is known by its place."""
        step = self.step
        return isinstance(step, ModelStep) and step.failed and step.messages is None and not step.native

    def exchanges(self) -> list[dict[str, Any]]:
        """Its HTTP requests, each with its response. A `body` is None unless it was recorded whole."""
        listed, raw = parse_json(self.attributes.get(attr.EXCHANGES)), getattr(self.step, "raw", UNRECORDED)
        return [{"body": raw.whole, **each} for each in listed] if isinstance(listed, list) else []

    def __str__(self) -> str:
        return f"step {self.number} ({self.title})"


def title_of(kind: str, name: str) -> str:
    return "model call" if kind == "llm" else f"{kind.replace('_', ' ')} {name}"


@dataclass(slots=True, eq=False)
class RecordedRun:
    id: str
    spans: list[Span]
    run: Run
    steps: dict[str, Step]
    """One for each span, in order of start. In `run`, two records of one call are merged."""
    attributes: Mapping[str | None, Mapping[str, Any]]
    calls: list[RecordedCall] = field(default_factory=list)
    earlier: list["RecordedRun"] = field(default_factory=list)
    """The runs before it in its file, such as its conversation's earlier turns."""
    later: list["RecordedRun"] = field(default_factory=list)

    @classmethod
    def of(cls, run_id: str, spans: Iterable[Span]) -> "RecordedRun":
        spans = list(spans)
        steps = read_steps(spans)
        # Heartbeats come first, so that a call's own span replaces them.
        latest = {step.id: step for step in sorted(steps, key=lambda step: step.status is not Status.OPEN)}
        ordered = fill_stubs(sorted(latest.values(), key=lambda step: (step.start_ns, -step.end_ns)))
        attributes = {span.parent_id: span.attributes for span in spans if attr.HEARTBEAT_START in span.attributes}
        attributes |= {span.span_id: span.attributes for span in spans}
        recorded = cls(run_id, spans, assemble(run_id, steps), {step.id: step for step in ordered}, attributes)
        recorded._find_calls()
        return recorded

    @property
    def agent(self) -> AgentStep | None:
        """The outermost decorated agent."""
        return next((step for step in self.steps.values() if isinstance(step, AgentStep) and step.native), None)

    def above(self, step: Step) -> Iterator[Step]:
        for _ in self.steps:  # The bound ends the walk on ids that form a cycle.
            if (parent := self.steps.get(step.parent_id or "")) is None:
                return
            yield (step := parent)

    def beneath(self, top: Step) -> list[Step]:
        return [step for step in self.steps.values() if any(above is top for above in self.above(step))]

    def _find_calls(self) -> None:
        found: dict[str, RecordedCall] = {}
        for step in self.steps.values():
            attributes = self.attributes.get(step.id, {})
            kind = "llm" if isinstance(step, ModelStep) else attributes.get(attr.KIND)
            # A guard will stop again what it stopped then.
            if kind not in ANSWERED or step.stopped_by or (isinstance(step, HandoffStep) and self._is_local(step)):
                continue
            path = [step, *self.above(step)]
            within = next((found[above.id] for above in path[1:] if above.id in found), None)
            elsewhere = any(below.remote_parent for below in path[:-1])
            found[step.id] = RecordedCall(len(found) + 1, kind, step, attributes, within, elsewhere)
        self.calls = list(found.values())

    def _is_local(self, handoff: HandoffStep) -> bool:
        """Its body is the harness's own if it starts work in this process. Else it sends a job, and must not again."""
        return any(
            step.parent_id == handoff.id and step.native and not step.remote_parent for step in self.steps.values()
        )


def load_runs(path: str | os.PathLike[str]) -> list[RecordedRun]:
    """Every traced run in a file, in order of start."""
    problems: list[Problem] = []
    with closing(Reading([path], problems.append)) as reading:
        found = {run.id: reading.spans(run.id) for run, _ in reading}
    if problems:
        raise ReplayError(str(problems[0]))
    runs = [RecordedRun.of(run_id, spans) for run_id, spans in found.items() if spans]
    if not runs:
        held = "only transcripts, which do not record the code's calls" if found else "no runs"
        raise ReplayError(f"{path} has {held}; replay needs a trace, such as `faultside export` writes")
    runs.sort(key=lambda recorded: recorded.run.steps[0].start_ns)
    for place, recorded in enumerate(runs):
        recorded.earlier, recorded.later = runs[:place], runs[place + 1 :]
    return runs


def load_run(path: str | os.PathLike[str], run_id: str | None = None) -> RecordedRun:
    """The one run in a file, or the one whose id starts with `run_id`."""
    runs = load_runs(path)
    chosen = [run for run in runs if run.id.startswith((run_id or "").lower())]
    if len(chosen) != 1:
        wrong = f"no run {run_id}" if not chosen else f"{len(chosen)} runs"
        raise ReplayError(f"{path} has {wrong}; choose one of {listed([run.id for run in chosen or runs])}")
    return chosen[0]
