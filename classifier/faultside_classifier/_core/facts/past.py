"""What runs leave for one another. A digest is small, comes from one run alone, and is filed under a subject.

A verdict depends on its run and on the answers to the queries that it made, and on nothing else. So whoever keeps the
digests can tell when a verdict needs revising, and the order in which runs arrive makes no difference in the end.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from faultside_classifier._core.facts.forms import fingerprint
from faultside_classifier._core.facts.memo import once_per_run
from faultside_collector._runs import Run

NEVER = 1e12


@dataclass(slots=True, frozen=True)
class Digest:
    run_id: str
    subject: str
    at: float
    """Unix seconds, by the agent's clock."""
    data: Mapping[str, Any]


@dataclass(slots=True, frozen=True)
class Query:
    """For the latest `limit` digests of other runs, from `since` and before `until`. Ties go by run id."""

    subject: str
    since: float
    until: float
    limit: int


Recall = Callable[[Query], Sequence[Digest]]


def remember(run: Run, source: Recall) -> None:
    run.memo[Query] = source


def recall(
    run: Run, *about: str | None, limit: int = 1, since: float = 0.0, until: float | None = None
) -> Sequence[Digest]:
    """Latest first; by default, from before the run began. Nothing is known about None."""
    source = cast(Recall | None, run.memo.get(Query))
    if source is None or None in about:
        return ()
    return source(Query(subject(run, *about), since, started_at(run) if until is None else until, limit))


def subject(run: Run, *about: str | None) -> str:
    return fingerprint(run.service, *about)


def digest(run: Run, *about: str | None, at: float | None = None, **data: Any) -> Digest:
    return Digest(run.id, subject(run, *about), started_at(run) if at is None else at, data)


def started_at(run: Run) -> float:
    return (run.root or run.steps[0]).start_ns / 1e9


@once_per_run
def conversation_of(run: Run) -> str | None:
    """A transcript holds its whole conversation, and has no earlier turns."""
    steps = () if run.transcript else [run.root, *run.steps] if run.root else run.steps
    return next((step.conversation_id for step in steps if step.conversation_id), None)


@once_per_run
def user_of(run: Run) -> str | None:
    """A fingerprint of the end user's id."""
    return next((fingerprint(step.user_id) for step in run.steps if step.user_id), None)
