"""Each flaw's history of changes."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields, replace

from faultside._redaction import redact_text
from faultside_classifier._repair.flaws.status import Change, Statuses
from faultside_classifier._store.base import Row, Session, marks

MAX_HISTORY = 200
"""Changes to one flaw. Beyond it, the oldest of those that no longer stand go."""

_MAX_VERSIONS = 500
_LOCK = 0x666C617773
_COLUMNS = "flaw_id, status, source, service, ends_at, version, run_id, reason, made_by, made_at, undone_at"
_SELECT = f"SELECT id, {_COLUMNS} FROM flaw_changes"


class StatusError(ValueError):
    """The change cannot be made as things stand. The message is fit to show."""


class UnknownFlaw(StatusError):
    pass


class StatusConflict(StatusError):
    pass


def take_turn(session: Session) -> None:
    """Statuses and notices have one writer at a time, so that each sees the last and ids commit in order."""
    if session.dialect == "postgres":
        session.execute("SELECT pg_advisory_xact_lock(?)", [_LOCK])


def load_changes(session: Session) -> list[Change]:
    return [_change(row) for row in session.rows(f"{_SELECT} ORDER BY id")]


def load_statuses(session: Session, now: float) -> Statuses:
    return Statuses.of(load_changes(session), now)


def history_of(session: Session, flaw: str) -> list[Change]:
    """Oldest first."""
    return [_change(row) for row in session.rows(f"{_SELECT} WHERE flaw_id = ? ORDER BY id", [flaw])]


def last_made(history: Sequence[Change]) -> Change | None:
    """The one that can be undone."""
    return next((each for each in reversed(history) if each.undone_at is None and each.source != "settings"), None)


def flaw_ids(session: Session) -> list[str]:
    """A mute outlives its flaw's runs, and can still be lifted."""
    sql = "SELECT DISTINCT flaw_id FROM runs WHERE flaw_id IS NOT NULL UNION SELECT flaw_id FROM flaw_changes"
    return [flaw for (flaw,) in session.rows(sql)]


def set_status(session: Session, change: Change) -> Change:
    """Returns the change as it is stored. Making the same one again adds nothing."""
    take_turn(session)
    history = history_of(session, change.flaw)
    if not history and not session.value("SELECT 1 FROM runs WHERE flaw_id = ? LIMIT 1", [change.flaw]):
        raise UnknownFlaw(f"there is no flaw {change.flaw}")
    # A mute for a misspelt service would look as if it had worked.
    is_familiar = change.service in (None, *(earlier.service for earlier in history))
    if not is_familiar and not session.value("SELECT 1 FROM runs WHERE service = ? LIMIT 1", [change.service]):
        raise StatusError(f"there are no runs of a service named {change.service!r}")
    change = replace(change, reason=redact_text(change.reason))
    deciding = Statuses.of(history, change.at).deciding(change.flaw, change.service)
    if deciding and deciding.source == "settings":
        raise StatusConflict("the settings file mutes this flaw; take it out there and restart the server")
    if deciding and deciding == last_made(history) == replace(change, id=deciding.id, at=deciding.at):
        return deciding
    return add_change(session, change)


def add_change(session: Session, change: Change) -> Change:
    earlier = _versions_before(session, change) if change.status == "resolved" and change.version else []
    values = [*astuple(change)[1:], json.dumps(earlier)]
    sql = f"INSERT INTO flaw_changes ({_COLUMNS}, earlier_versions) VALUES ({marks(values)}) RETURNING id"
    stored = replace(change, id=session.value(sql, values))
    history = history_of(session, change.flaw)
    standing = Statuses.of(history, change.at).standing.get(change.flaw, {}).values()
    old = [each.id for each in history[:-MAX_HISTORY] if each not in standing and each.source != "settings"]
    session.execute_in("DELETE FROM flaw_changes WHERE id IN ({})", old)
    return stored


def undo(session: Session, flaw: str, change_id: int | None, now: float) -> Change:
    """Takes back the latest change. `change_id` is the one that the caller believes to be the latest."""
    take_turn(session)
    latest = last_made(history_of(session, flaw))
    if latest is None:
        raise StatusConflict(f"flaw {flaw} has no change to undo")
    if change_id not in (None, latest.id):
        raise StatusConflict("the status has changed since; look at it again")
    session.execute("UPDATE flaw_changes SET undone_at = ? WHERE id = ?", [now, latest.id])
    return replace(latest, undone_at=now)


def copy_settings(session: Session, mutes: Iterable[Change], now: float) -> None:
    """So that pages and commands show the server's mutes without being given its settings file."""
    take_turn(session)
    stored = {replace(each, id=0, at=0.0): each.id for each in load_changes(session) if each.source == "settings"}
    for mute in dict.fromkeys(mutes):
        if stored.pop(mute, None) is None:
            add_change(session, replace(mute, at=now))
    session.execute_in("DELETE FROM flaw_changes WHERE id IN ({})", stored.values())


def earlier_versions(session: Session, resolved: Change) -> list[str]:
    return list(json.loads(session.value("SELECT earlier_versions FROM flaw_changes WHERE id = ?", [resolved.id])))


def _versions_before(session: Session, resolved: Change) -> list[str]:
    """Those of the flaw's services that ran before the fixed one did: all of them, if it has yet to run."""
    sql = """
        SELECT service_version FROM runs WHERE service_version IS NOT NULL
        AND (service = ? OR service IN (SELECT service FROM runs WHERE flaw_id = ?))
        GROUP BY service_version ORDER BY MIN(arrived_at)
    """
    versions = [version for (version,) in session.rows(sql, [resolved.service, resolved.flaw])]
    return versions[: versions.index(resolved.version) if resolved.version in versions else None][-_MAX_VERSIONS:]


def _change(row: Row) -> Change:
    return Change(**dict(zip((field.name for field in fields(Change)), row, strict=True)))
