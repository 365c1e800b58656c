"""Counts of the spans that look like an agent's and could not be read, for the first page."""

from collections.abc import Mapping
from dataclasses import dataclass

from faultside_classifier._store.base import Session
from faultside_collector._steps import Unread

_MAX_KINDS = 100
_MAX_TEXT = 250  # PostgreSQL cannot index an entry of more than about 2,700 bytes


@dataclass(slots=True, frozen=True)
class UnreadSpans:
    """`service` and `seems` are trace text."""

    service: str
    seems: str
    advice: str
    spans: int
    last_at: float


def count(session: Session, counts: Mapping[tuple[str, Unread], int], now: float) -> None:
    """The counts are by service and kind. Only the kinds that were seen most lately are kept."""
    rows = [(service[:_MAX_TEXT], kind.seems[:_MAX_TEXT], kind.advice, n, now) for (service, kind), n in counts.items()]
    session.many(
        "INSERT INTO unread (service, seems, advice, spans, last_at) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (service, seems) DO UPDATE"
        " SET advice = excluded.advice, spans = unread.spans + excluded.spans, last_at = excluded.last_at",
        sorted(rows[:_MAX_KINDS]),  # so that two workers lock them in the same order
    )
    session.execute(
        "DELETE FROM unread WHERE (service, seems) NOT IN"
        " (SELECT service, seems FROM unread ORDER BY last_at DESC LIMIT ?)",
        [_MAX_KINDS],
    )


def seen_since(session: Session, since: float) -> list[UnreadSpans]:
    """The kinds that have come since then, commonest first. `spans` counts all that ever came of the kind."""
    sql = "SELECT service, seems, advice, spans, last_at FROM unread WHERE last_at >= ? ORDER BY 4 DESC, 1, 2"
    return [UnreadSpans(*row) for row in session.rows(sql, [since])]
