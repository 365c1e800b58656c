"""Decides what is news: a flaw that a service has not had, one that came back, and one that rose sharply."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import percent
from faultside_classifier._repair.compare.inference import chance_of_so_few
from faultside_classifier._repair.flaws.identity import flaw_cause, harm, id_of
from faultside_classifier._repair.flaws.records import DECIDED
from faultside_classifier._repair.flaws.status import Change, Statuses, is_regression
from faultside_classifier._store import Session, Store, marks, statuses
from faultside_classifier._store.flaws import INCIDENTS
from faultside_classifier._store.notices import add_notice
from faultside_classifier._store.runs import get_verdicts

_AT_ONCE = 100  # runs in one transaction, which the stream has to wait for on SQLite
_DAY_S = 86_400.0
_REMEMBER_S = 90 * _DAY_S
"""A flaw that has been away for longer is new again."""
_KEEP_NOTICES_S = 7 * _DAY_S
_UNSURE_RUNS = 3
"""A flaw that no stable rule names is news only once it has so many."""

# A rise compares the latest window with the day before it. It is looked for often, hence the small chance.
_WINDOW_S = 900.0
_FEWEST_INCIDENTS = 5
_FACTOR = 3
_CHANCE = 0.0001
_CHECK_EVERY_S = 30.0
_QUIET_S = 6 * 3600.0


@dataclass(slots=True, frozen=True)
class _Flawed:
    verdict: Verdict
    flaw: str
    is_sure: bool
    arrived_at: float
    closed_at: float


class Noticer:
    """Any number may share a store: each run is taken off the queue by the transaction that notices it."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self._store = store
        self._clock = clock
        self._active: dict[tuple[str, str], str] = {}
        """The latest run of each flaw and service that has failed one since the last look for rises."""
        self._checked_at = 0.0
        self._expired_at = 0.0

    def look(self) -> None:
        self._take_runs()
        now = self._clock()
        if self._active and now - self._checked_at >= _CHECK_EVERY_S:
            self._checked_at = now
            while self._active:
                (flaw, service), run_id = self._active.popitem()
                self._look_for_rise(flaw, service, run_id, now)
        if now - self._expired_at >= _QUIET_S:
            self._expired_at = now
            with self._store.write() as session:
                statuses.take_turn(session)
                session.execute("DELETE FROM notices WHERE noticed_at < ?", [now - _KEEP_NOTICES_S])
                session.execute("DELETE FROM flaws_seen WHERE last_at < ?", [now - _REMEMBER_S])

    def _take_runs(self) -> None:
        with self._store.read() as session:
            waiting = session.value("SELECT COUNT(*) FROM (SELECT 1 FROM unnoticed_runs LIMIT 5000) AS some_runs")
        for _ in range(0, waiting, _AT_ONCE):
            with self._store.write() as session:
                statuses.take_turn(session)
                queued = session.rows("SELECT id, run_id FROM unnoticed_runs ORDER BY id LIMIT ?", [_AT_ONCE])
                session.execute_in("DELETE FROM unnoticed_runs WHERE id IN ({})", [row[0] for row in queued])
                self._notice(session, _flawed(session, {row[1] for row in queued}), self._clock())

    def _notice(self, session: Session, runs: list[_Flawed], now: float) -> None:
        standing = statuses.load_statuses(session, now)
        pairs = {(run.flaw, run.verdict.service) for run in runs}
        session.many(
            "INSERT INTO flaws_seen (flaw_id, service, last_at) VALUES (?, ?, ?)"
            " ON CONFLICT (flaw_id, service) DO UPDATE SET last_at = excluded.last_at",
            ((*pair, now) for pair in pairs),
        )
        sql = "SELECT flaw_id, service FROM flaws_seen WHERE known_since IS NOT NULL AND flaw_id IN ({})"
        known = set(session.rows_in(sql, {flaw for flaw, _ in pairs}))
        for run in runs:
            pair = run.flaw, run.verdict.service
            status = standing.status(run.flaw, [run.verdict.service])
            if not harm(run.verdict):
                continue
            if status == "resolved" and _regress(session, run, standing, now):
                standing = statuses.load_statuses(session, now)
                add_notice(session, "regression", *pair, run.verdict.run_id, now)
            elif status != "open" or run.closed_at < now - _DAY_S:  # an old run, labelled or classified again
                continue
            elif pair in known:
                self._active[pair] = run.verdict.run_id
                continue
            elif run.is_sure or _incidents(session, *pair, 0, now) >= _UNSURE_RUNS:
                add_notice(session, "new_flaw", *pair, run.verdict.run_id, now)
            else:
                continue
            known.add(pair)
            session.execute("UPDATE flaws_seen SET known_since = ? WHERE flaw_id = ? AND service = ?", [now, *pair])

    def _look_for_rise(self, flaw: str, service: str, run_id: str, now: float) -> None:
        rested = "flaw_id = ? AND service = ? AND COALESCE(rose_at, 0) < ?"
        which = [flaw, service, now - _QUIET_S]
        with self._store.read() as session:
            known_since = session.value(f"SELECT known_since FROM flaws_seen WHERE {rested}", which)
            rise = known_since and _rise(session, flaw, service, max(known_since, now - _DAY_S), now)
        if rise:
            with self._store.write() as session:
                statuses.take_turn(session)
                if session.execute(f"UPDATE flaws_seen SET rose_at = ? WHERE {rested}", [now, *which]):
                    add_notice(session, "rise", flaw, service, run_id, now, rise)


def _flawed(session: Session, run_ids: set[str]) -> list[_Flawed]:
    sql = "SELECT run_id, flaw_id, arrived_at, closed_at FROM runs WHERE closed_at IS NOT NULL AND run_id IN ({})"
    verdicts, found = get_verdicts(session, run_ids), []
    for run_id, stored_flaw, arrived_at, closed_at in sorted(session.rows_in(sql, verdicts), key=lambda row: row[2]):
        if cause := flaw_cause(verdicts[run_id]):
            found.append(_Flawed(verdicts[run_id], id_of(cause), cause.stability == "stable", arrived_at, closed_at))
            if stored_flaw is None:  # from a release that grouped only named causes
                sql = "UPDATE runs SET flaw_id = ?, harm = ? WHERE run_id = ? AND flaw_id IS NULL"
                session.execute(f"{sql} AND known_outcome = 'failed'", [id_of(cause), harm(verdicts[run_id]), run_id])
    return found


def _regress(session: Session, run: _Flawed, standing: Statuses, now: float) -> bool:
    """Opens the flaw again, if the run shows that it has come back."""
    service, version = run.verdict.service, run.verdict.service_version
    resolved = standing.deciding(run.flaw, service)
    assert resolved
    if not is_regression(resolved, statuses.earlier_versions(session, resolved), version, run.arrived_at):
        return False
    regression = Change(
        flaw=run.flaw,
        status="open",
        source="regression",
        service=service,
        version=version,
        run_id=run.verdict.run_id,
        at=now,
    )
    statuses.add_change(session, regression)
    return True


def _incidents(session: Session, flaw: str, service: str, since: float, until: float) -> int:
    sql = f"SELECT {INCIDENTS} FROM runs WHERE flaw_id = ? AND service = ? AND arrived_at > ? AND arrived_at <= ?"
    return int(session.value(sql, [flaw, service, since, until]))


def _rise(session: Session, flaw: str, service: str, since: float, now: float) -> str | None:
    """The time before `since` is no baseline: people have already been told how the flaw differs from then."""
    split = now - _WINDOW_S
    if since >= split or (lately := _incidents(session, flaw, service, split, now)) < _FEWEST_INCIDENTS:
        return None
    sql = "SELECT COUNT(*) FROM runs WHERE service = ? AND arrived_at > ? AND arrived_at <= ? AND known_outcome IN ({})"
    sql = sql.format(marks(DECIDED))
    runs, earlier_runs = (session.value(sql, [service, *span, *DECIDED]) for span in ((split, now), (since, split)))
    earlier = _incidents(session, flaw, service, since, split)
    if not (runs and earlier_runs) or lately / runs < _FACTOR * earlier / earlier_runs:
        return None
    if chance_of_so_few((earlier, earlier_runs), (lately, runs)) > _CHANCE:
        return None
    return (
        f"{percent(lately / runs)} of runs in the last {_WINDOW_S / 60:.0f} minutes ({lately:,} of {runs:,}), "
        f"up from {percent(earlier / earlier_runs)}."
    )
