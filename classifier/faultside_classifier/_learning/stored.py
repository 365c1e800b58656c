"""Runs with known outcomes, from a server's store."""

from collections.abc import Iterator, Sequence

from faultside_classifier._feedback.joining import known_to_have_failed
from faultside_classifier._feedback.label import Label
from faultside_classifier._store import Store
from faultside_classifier._store.runs import get_verdict
from faultside_classifier._store.spans import load_run
from faultside_collector._runs import Run

_PAGE = 1000


def stored_runs(store: Store, labels: Sequence[Label] | None, service: str | None) -> Iterator[tuple[Run, Label]]:
    """The closed runs that `labels` names, or without it those that have a person's label or a reported outcome.

    What the rules or a judge said is never an outcome here: a model taught by them could only repeat them.
    """
    given = {label.run_id.lower(): label for label in labels or ()}
    for run_id in _run_ids(store, service, with_outcome=labels is None):
        if labels is not None and run_id.lower() not in given:
            continue
        with store.read() as session:
            verdict, run = get_verdict(session, run_id), load_run(session, run_id)
        if verdict and run:
            yield run, given.get(run_id.lower()) or Label(run_id, known_to_have_failed(verdict))


def _run_ids(store: Store, service: str | None, *, with_outcome: bool) -> Iterator[str]:
    where = "closed_at IS NOT NULL" + ("" if service is None else " AND service = ?")
    if with_outcome:
        labelled = "EXISTS (SELECT 1 FROM feedback WHERE feedback.run_id = runs.run_id AND kind = 'label')"
        where += f" AND (reported_outcome IS NOT NULL OR {labelled})"
    sql = f"SELECT run_id FROM runs WHERE {where} AND run_id > ? ORDER BY run_id LIMIT ?"
    last = ""
    while True:
        with store.read() as session:
            page = [row[0] for row in session.rows(sql, [*([] if service is None else [service]), last, _PAGE])]
        if not page:
            return
        yield from page
        last = page[-1]
