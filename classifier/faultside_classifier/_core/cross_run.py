"""How a host fared in other runs. What is found depends on the order of arrival, so it only ever becomes a note.

A run leaves *sightings* of the hosts that it called, and asks *questions* about what the others saw of them. Times
are by the agents' clocks.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from faultside_classifier._core.wording import counted
from faultside_collector._runs import Run
from faultside_collector._steps import RemoteStep, Status

MAX_OTHERS = 200
"""How many of the latest sightings answer a question."""

_MAX_SUBJECTS = 20  # for one run
_SAME_TIME_S = 300.0
_MAX_NAME = 120


@dataclass(slots=True, frozen=True)
class Sighting:
    run_id: str
    subject: str
    seen_at: float
    failed: bool = False


@dataclass(slots=True, frozen=True)
class Question:
    subject: str
    since: float
    until: float
    answer: Callable[[Sequence[Sighting]], str | None]
    """Makes the note from other runs' sightings, latest first. There is at least one."""


def survey(run: Run) -> tuple[list[Sighting], list[Question]]:
    found = list(_hosts(run))
    return [each for each in found if isinstance(each, Sighting)], [
        each for each in found if isinstance(each, Question)
    ]


def _subject(kind: str, *names: str) -> str:
    return f"{kind}:{hashlib.blake2b(json.dumps(names).encode(), digest_size=10).hexdigest()}"


def _hosts(run: Run) -> Iterator[Sighting | Question]:
    telling: dict[str, RemoteStep] = {}
    for step in run.of(RemoteStep):
        if step.host and (step.status is Status.OK or step.failed):
            earlier = telling.get(step.host)
            if earlier is None or not _host_failed(earlier):
                telling[step.host] = step
    for step in sorted(telling.values(), key=lambda step: not _host_failed(step))[:_MAX_SUBJECTS]:
        subject, at, failed = _subject("host", step.host), step.end_ns / 1e9, _host_failed(step)
        yield Sighting(run.id, subject, at, failed)
        if failed:
            yield Question(subject, at - _SAME_TIME_S, at + _SAME_TIME_S, partial(_host_note, step.host[:_MAX_NAME]))


def _host_failed(step: RemoteStep) -> bool:
    """Most 4xx answers show a host that is up, and a request that is wrong."""
    if step.code is None:
        return step.failed
    return step.code >= 500 or step.code in (408, 429)


def _host_note(host: str, others: Sequence[Sighting]) -> str:
    failures = sum(other.failed for other in others)
    sample = "the latest " if len(others) >= MAX_OTHERS else ""
    callers = f"{sample}{counted(len(others), 'other run')} that called it within {_SAME_TIME_S / 60:.0f} minutes"
    if failures:
        return f"{host} also failed for {failures} of {callers}."
    return f"{host} worked for {callers}."
