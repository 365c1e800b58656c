"""The judges' queue, their daily spend and their cached replies. Any number of processes may share them."""

from collections.abc import Iterable
from dataclasses import dataclass

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.triage import Reason, Triage
from faultside_classifier._store.base import Session

DAY_S = 86_400

_ENQUEUE = """
    INSERT INTO judge_jobs (run_id, reason, queued_at, due_at, attempts) VALUES (?, ?, ?, ?, 0)
    ON CONFLICT (run_id) DO UPDATE SET reason = excluded.reason WHERE excluded.reason < judge_jobs.reason
"""


@dataclass(slots=True, frozen=True)
class Job:
    run_id: str
    reason: Reason
    attempts: int


def enqueue(session: Session, verdicts: Iterable[Verdict], triage: Triage, now: float) -> None:
    """Queue those of the runs that deserve it. Call it in the transaction that stores their verdicts."""
    reasons = ((verdict.run_id, triage.reason(verdict)) for verdict in verdicts)
    session.many(_ENQUEUE, ((run_id, int(reason), now, now) for run_id, reason in reasons if reason is not None))


def next_job(session: Session, up_to: Reason, now: float) -> Job | None:
    """The most pressing job that is due. Among equals the newest comes first: it is the one that someone may act on."""
    row = session.row(
        "SELECT run_id, reason, attempts FROM judge_jobs WHERE reason <= ? AND due_at <= ? "
        "ORDER BY reason, queued_at DESC LIMIT 1",
        [int(up_to), now],
    )
    return Job(row[0], Reason(row[1]), row[2]) if row else None


def claim(session: Session, job: Job, now: float, until: float) -> bool:
    """False if another worker was quicker."""
    sql = "UPDATE judge_jobs SET due_at = ? WHERE run_id = ? AND due_at <= ?"
    return session.execute(sql, [until, job.run_id, now]) == 1


def postpone(session: Session, job: Job, until: float, *, failed: bool = False) -> None:
    sql = "UPDATE judge_jobs SET due_at = ?, attempts = attempts + ? WHERE run_id = ?"
    session.execute(sql, [until, int(failed), job.run_id])


def finish(session: Session, job: Job, now: float) -> None:
    """A job that became more pressing meanwhile stays: something was learned that the judges were not told."""
    if not session.execute("DELETE FROM judge_jobs WHERE run_id = ? AND reason = ?", [job.run_id, int(job.reason)]):
        postpone(session, job, now)


def backlog(session: Session) -> dict[Reason, tuple[int, float]]:
    """How many jobs wait for each reason, and when the oldest was queued."""
    rows = session.rows("SELECT reason, COUNT(*), MIN(queued_at) FROM judge_jobs GROUP BY reason")
    return {Reason(reason): (count, oldest) for reason, count, oldest in rows}


def day_of(now: float) -> int:
    return int(now // DAY_S)


def spent(session: Session, day: int) -> int:
    return int(session.value("SELECT tokens FROM judge_spend WHERE day = ?", [day]) or 0)


def reserve(session: Session, day: int, tokens: int, ceiling: int) -> bool:
    """Book the tokens, unless that would take the day's total past `ceiling`."""
    session.execute("INSERT INTO judge_spend (day, tokens) VALUES (?, 0) ON CONFLICT (day) DO NOTHING", [day])
    sql = "UPDATE judge_spend SET tokens = tokens + ? WHERE day = ? AND tokens + ? <= ?"
    return session.execute(sql, [tokens, day, tokens, ceiling]) == 1


def correct_spend(session: Session, day: int, difference: int) -> None:
    session.execute("UPDATE judge_spend SET tokens = tokens + ? WHERE day = ?", [difference, day])


def cached_reply(session: Session, request: str) -> str | None:
    reply: str | None = session.value("SELECT reply FROM judge_replies WHERE request = ?", [request])
    return reply


def cache_reply(session: Session, request: str, reply: str, now: float) -> None:
    session.execute(
        "INSERT INTO judge_replies (request, received_at, reply) VALUES (?, ?, ?) "
        "ON CONFLICT (request) DO UPDATE SET reply = excluded.reply",
        [request, now, reply],
    )


def expire(session: Session, before: float) -> None:
    """Replies quote traces, so they go when the traces do. Jobs go with their runs."""
    session.execute("DELETE FROM judge_replies WHERE received_at < ?", [before])
    session.execute("DELETE FROM judge_spend WHERE day < ?", [day_of(before) - 1])
