"""The marks that `faultside forget` leaves, by which what arrives late is known for what it is."""

import hashlib
from collections.abc import Iterable
from enum import IntEnum
from typing import Literal

from faultside_classifier._store.base import Session


class Residue(IntEnum):
    """Where bytes of what was deleted may still lie. The numbers are stored."""

    NONE = 0
    LOG = 1
    STORE = 2


def subject_of(kind: Literal["user", "conversation"], name: str) -> str:
    """A hash, since the name is one of the things to be forgotten."""
    return f"{kind}:{hashlib.sha256(name.encode(errors='replace')).hexdigest()}"


def mark(session: Session, subjects: Iterable[str], now: float) -> None:
    session.many(
        "INSERT INTO forgotten (subject, forgotten_at, residue) VALUES (?, ?, ?)"
        " ON CONFLICT (subject) DO UPDATE SET forgotten_at = excluded.forgotten_at, residue = excluded.residue",
        ((subject, now, int(Residue.STORE)) for subject in sorted(subjects)),
    )


def marked(session: Session, subjects: Iterable[str]) -> dict[str, float]:
    """Those that have been forgotten, and when."""
    return dict(session.rows_in("SELECT subject, forgotten_at FROM forgotten WHERE subject IN ({})", subjects))


def turn_away(session: Session, trace_ids: Iterable[str]) -> set[str]:
    """Those of the traces that have been forgotten. Their late spans have been through the span log."""
    late = set(marked(session, trace_ids))
    session.execute_in(
        "UPDATE forgotten SET residue = ? WHERE residue = 0 AND subject IN ({})", late, [int(Residue.LOG)]
    )
    return late


def residue(session: Session) -> Residue:
    return Residue(session.value("SELECT MAX(residue) FROM forgotten WHERE residue > 0") or 0)
