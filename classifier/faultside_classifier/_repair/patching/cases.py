"""The recorded runs that a patch is tried on."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._repair.flaws.records import Flaw
from faultside_classifier._repair.flaws.scope import is_test, split_location
from faultside_collector._otlp import encode_json
from faultside_collector._spans import Span

POOL = 500
"""Runs are sampled from this many of the latest."""
_MAX_TURNS = 50


@dataclass(slots=True, frozen=True)
class History:
    """A flaw among the runs of a store or of files. Both lists have the latest first."""

    flaw: Flaw
    failed: Sequence[Verdict]
    good: Sequence[Verdict]
    turns: Callable[[Verdict], Sequence[str]]
    """The ids of the runs in its conversation, in order."""
    spans: Callable[[str], Sequence[Span]]


@dataclass(slots=True, frozen=True, eq=False)
class Case:
    verdict: Verdict
    file: Path
    """The run, after the earlier turns of its conversation."""

    @property
    def id(self) -> str:
        return self.verdict.run_id


def draw(history: History, folder: Path, *, failed: int, good: int) -> tuple[list[Case], list[Case]]:
    """One run from a conversation at most, or a run that is held out could be in the file of one that is shown."""
    seen: set[str] = set()

    def cases(verdicts: Iterable[Verdict]) -> Iterator[Case]:
        for verdict in verdicts:
            key = verdict.conversation_id or verdict.run_id
            if key not in seen and (spans := history.spans(verdict.run_id)):
                seen.add(key)
                turns = history.turns(verdict) if verdict.conversation_id else ()
                earlier = list(itertools.takewhile(verdict.run_id.__ne__, turns))[-_MAX_TURNS:]
                path = folder / f"{len(seen)}.jsonl"
                with path.open("w", encoding="utf-8") as file:
                    for turn in filter(None, (*map(history.spans, earlier), spans)):
                        file.write(json.dumps(encode_json(turn)) + "\n")
                yield Case(verdict, path)

    flawed = list(itertools.islice(cases(history.failed), failed))
    return flawed, list(itertools.islice(cases(_sample(history)), good))


def _sample(history: History) -> Iterator[Verdict]:
    """Every other one calls what the flaw is in. Ids are random, so their order is a fair draw that can be repeated."""
    version = history.failed[0].service_version
    ordered = sorted(history.good, key=lambda verdict: (verdict.service_version != version, verdict.run_id))
    near = [verdict for verdict in ordered if any(edge.callee == history.flaw.subject for edge in verdict.edges)]
    ids = {verdict.run_id for verdict in near}
    pairs = itertools.zip_longest(near, (verdict for verdict in ordered if verdict.run_id not in ids))
    return filter(None, itertools.chain.from_iterable(pairs))


def in_repository(location: str, files: Iterable[str]) -> str | None:
    """The same place in a committed Python file. Code moves on its way to production, so paths match by their ends."""
    name, line = split_location(location)
    parts = PurePosixPath(name.replace("\\", "/")).parts[::-1]

    def shared(path: str) -> tuple[int, bool]:
        ours = path.split("/")[::-1]
        count = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(ours, parts, strict=False))))
        return count, count == len(ours)

    ranked = sorted(
        ((shared(path), path) for path in files if path.endswith(".py") and not is_test(path)), reverse=True
    )
    if not ranked or not ranked[0][0][0] or (ranked[1:] and ranked[1][0] == ranked[0][0]):
        return None
    return ranked[0][1] + (f":{line}" if line else "")
