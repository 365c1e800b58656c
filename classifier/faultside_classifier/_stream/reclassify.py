"""Classifies stored runs again, from their spans. No metric moves: each run was counted when it first closed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._store import Session, Store, batches, runs
from faultside_classifier._store.spans import load_steps
from faultside_classifier._store.traces import get_traces, save_traces
from faultside_classifier._stream import final
from faultside_classifier._stream.conclusion import conclude
from faultside_classifier._stream.results import Results

_PAGE = 1000
_GROUP = 16


@dataclass(slots=True, frozen=True)
class Selection:
    service: str | None = None
    since: float = 0.0
    """By time of arrival."""

    def where(self) -> tuple[str, list[object]]:
        sql = "closed_at IS NOT NULL AND arrived_at >= ?"
        return (sql, [self.since]) if self.service is None else (f"{sql} AND service = ?", [self.since, self.service])


@dataclass(slots=True)
class Reclassified:
    before: Verdict
    after: Verdict | None
    """None if the classifier crashed. The stored verdict then stays."""


def count_runs(store: Store, selection: Selection) -> int:
    where, params = selection.where()
    with store.read() as session:
        return int(session.value(f"SELECT COUNT(*) FROM runs WHERE {where}", params))


def reclassify(
    store: Store, classifier: Classifier, selection: Selection, now: float, *, dry_run: bool = False
) -> Iterator[Reclassified]:
    """Commits a few runs at a time, so it can be stopped at any point and is safe beside live workers.

    It goes in order of arrival, so that each turn finds the digests of those before it.
    """
    where, params = selection.where()
    last: Sequence[object] = (-1.0, "")
    while True:
        with store.read() as session:
            after = "(arrived_at, run_id) > (?, ?) ORDER BY arrived_at, run_id"
            sql = f"SELECT arrived_at, run_id FROM runs WHERE {where} AND {after} LIMIT ?"
            rows = session.rows(sql, [*params, *last, _PAGE])
        if not rows:
            return
        last, run_ids = rows[-1], [run_id for _, run_id in rows]
        for group in batches(run_ids, _GROUP):
            with store.read() if dry_run else store.write() as session:
                done = _reclassify(session, classifier, list(group), Results(now, noting=not dry_run), dry_run)
            yield from done


def _reclassify(
    session: Session, classifier: Classifier, run_ids: list[str], results: Results, dry_run: bool
) -> list[Reclassified]:
    traces = get_traces(session, run_ids, lock=not dry_run)
    before = runs.get_verdicts(session, run_ids, lock=not dry_run)
    finals = []
    for run_id in run_ids:
        trace = traces.get(run_id)
        if (
            trace and not trace.is_open and run_id in before
        ):  # the stream is about to revise a run that has opened again
            work = partial(conclude, classifier, trace, list(load_steps(session, run_id).values()), session)
            finals.append(final.attempt(session, trace, work, trace.closes - 1, results))
            if not (dry_run or finals[-1].crashed):
                final.store_digests(session, finals[-1])
    if not dry_run:
        sound = [each for each in finals if not each.crashed]
        final.store_finals(session, sound, results)
        save_traces(session, (each.trace for each in sound))
    return [Reclassified(before[each.trace.id], None if each.crashed else each.verdict) for each in finals]
