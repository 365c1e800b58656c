"""The one way that a run leaves the store. Retention and `faultside forget` both come through here."""

from collections.abc import Sequence

from faultside_classifier._store.base import Session

OVERHEADS = {True: 3000, False: 500}
"""Rough bytes that go with a trace beside its spans: for a run with its verdict, and for any other trace."""


def delete_runs(session: Session, run_ids: Sequence[str]) -> None:
    """Delete these traces and all that was derived from them, except people's labels, which outlive retention.

    A table that holds something of a run either references `traces` or `runs` with ON DELETE CASCADE, or gets a line
    here.
    """
    session.execute_in("DELETE FROM traces WHERE trace_id IN ({})", run_ids)
    session.execute_in("DELETE FROM runs WHERE run_id IN ({})", run_ids)
