"""Findings, each stored once, and the sightings that runs leave for one another."""

from collections.abc import Iterable, Sequence

from faultside_classifier._core.cross_run import MAX_OTHERS, Question, Sighting
from faultside_classifier._core.verdict import Finding
from faultside_classifier._store.base import Session


def finding_ids(session: Session, run_id: str) -> set[str]:
    return {row[0] for row in session.rows("SELECT finding_id FROM findings WHERE run_id = ?", [run_id])}


def put_findings(session: Session, findings: Iterable[tuple[str, Finding]], now: float) -> None:
    """Each is given with its run's id."""
    session.many(
        """
        INSERT INTO findings (run_id, finding_id, mode, fault_side, detector, stability, recovered, withdrawn, found_at)
        VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?)
        ON CONFLICT (run_id, finding_id) DO UPDATE SET mode = excluded.mode, fault_side = excluded.fault_side,
            stability = excluded.stability, recovered = excluded.recovered, withdrawn = 0
        """,
        (
            (run_id, found.id, found.mode, found.fault_side, found.detector, found.stability, int(found.recovered), now)
            for run_id, found in findings
        ),
    )


def withdraw_findings(session: Session, run_ids: Iterable[str]) -> None:
    session.execute_in("UPDATE findings SET withdrawn = 1 WHERE run_id IN ({})", run_ids)


def put_sightings(session: Session, sightings: Sequence[Sighting], *, replacing: Iterable[str]) -> None:
    session.execute_in("DELETE FROM sightings WHERE run_id IN ({})", replacing)
    session.many(
        "INSERT INTO sightings (run_id, subject, seen_at, failed) VALUES (?, ?, ?, ?)",
        ((each.run_id, each.subject, each.seen_at, int(each.failed)) for each in sightings),
    )


def others_sightings(session: Session, run_id: str, question: Question) -> list[Sighting]:
    rows = session.rows(
        "SELECT run_id, seen_at, failed FROM sightings"
        " WHERE subject = ? AND seen_at >= ? AND seen_at <= ? AND run_id <> ? ORDER BY seen_at DESC LIMIT ?",
        [question.subject, question.since, question.until, run_id, MAX_OTHERS],
    )
    return [Sighting(other, question.subject, at, bool(failed)) for other, at, failed in rows]
