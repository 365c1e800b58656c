"""News of flaws, and how far each webhook has got with it. Any number of classifiers may share both."""

from dataclasses import dataclass
from typing import Literal

from faultside_classifier._store.base import Session

Kind = Literal["new_flaw", "regression", "rise"]


@dataclass(slots=True, frozen=True)
class Notice:
    id: int
    kind: Kind
    flaw: str
    service: str
    run_id: str
    at: float
    detail: str
    """A sentence of figures, with nothing from a trace in it."""


@dataclass(slots=True, frozen=True)
class Progress:
    position: int
    """The last notice that is done with."""
    due_at: float
    failures: int
    rested_at: float
    """When the allowance of messages will be whole again."""


def add_notice(
    session: Session, kind: Kind, flaw: str, service: str, run_id: str, now: float, detail: str = ""
) -> None:
    sql = "INSERT INTO notices (kind, flaw_id, service, run_id, noticed_at, detail) VALUES (?, ?, ?, ?, ?, ?)"
    session.execute(sql, [kind, flaw, service, run_id, now, detail])


def notices_after(session: Session, position: int, limit: int) -> list[Notice]:
    sql = "SELECT id, kind, flaw_id, service, run_id, noticed_at, detail FROM notices WHERE id > ? ORDER BY id LIMIT ?"
    return [Notice(*row) for row in session.rows(sql, [position, limit])]


def subscribe(session: Session, webhook: str) -> None:
    """A webhook that is new hears only of what happens from now on."""
    session.execute(
        "INSERT INTO webhooks (name, position, due_at, failures, rested_at)"
        " VALUES (?, (SELECT COALESCE(MAX(id), 0) FROM notices), 0, 0, 0) ON CONFLICT (name) DO NOTHING",
        [webhook],
    )


def progress_of(session: Session, webhook: str) -> Progress:
    sql = "SELECT position, due_at, failures, rested_at FROM webhooks WHERE name = ?"
    return Progress(*session.rows(sql, [webhook])[0])


def advance(session: Session, webhook: str, old: Progress, new: Progress) -> bool:
    """Compare and set. False if another classifier was quicker."""
    sql = (
        "UPDATE webhooks SET position = ?, due_at = ?, failures = ?, rested_at = ?"
        " WHERE name = ? AND position = ? AND due_at = ?"
    )
    values = [new.position, new.due_at, new.failures, new.rested_at, webhook, old.position, old.due_at]
    return session.execute(sql, values) == 1
