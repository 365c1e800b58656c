"""A run's reads and writes, by key."""

from collections.abc import Iterator
from itertools import islice

from faultside_classifier._core.facts.forms import is_prose
from faultside_classifier._core.facts.memo import once_per_run
from faultside_collector._runs import Run
from faultside_collector._steps import Content, MemoryStep, RetrievalStep, Status, ToolStep
from faultside_collector._values import identity, leaves, parse_json, to_text

_Entry = tuple[str, str | None]
SMALL_VALUE = 16
"""Locks, counters and flags come and go."""


@once_per_run
def entries(run: Run) -> dict[_Entry, list[MemoryStep]]:
    """The reads and writes of each key, in order."""
    entries: dict[_Entry, list[MemoryStep]] = {}
    for step in run.of(MemoryStep):
        entries.setdefault((step.store, step.key), []).append(step)
    return entries


def with_memory(run: Run) -> list[Run]:
    return [run] if run.of(MemoryStep) else []


def keyed(run: Run) -> Iterator[list[MemoryStep]]:
    for (_, key), steps in entries(run).items():
        if key is not None:
            yield [step for step in steps if step.status is Status.OK]


def name_of(step: MemoryStep) -> str:
    return f"{step.key} in {step.store}" if step.key else step.store


def is_cache_write(write: MemoryStep, run: Run) -> bool:
    """It only keeps a copy of what a tool, a search or the model has just given."""
    value = value_of(write)
    parts = (Content(leaf) for leaf in islice(leaves(value.whole), 16) if isinstance(leaf, str) and is_prose(leaf))
    return any(key is not None and key in _products(run) for key in map(identity, (value, *parts)))


def value_of(write: MemoryStep) -> Content:
    """Without its key, where the write's arguments were recorded together."""
    given = parse_json(write.input.whole)
    if not isinstance(given, dict) or len(given) != 2 or "value" not in given or write.key not in given.values():
        return write.input
    return Content(to_text(given["value"]))


@once_per_run
def _products(run: Run) -> set[str | None]:
    results = [step.output for step in (*run.of(ToolStep), *run.of(RetrievalStep))]
    return set(map(identity, [*results, run.answer]))
