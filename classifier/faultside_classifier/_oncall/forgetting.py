"""Erases runs with all that was derived from them, and keeps them erased.

Marks are committed first and say what is left to do, so whichever process has the store next finishes the job.
"""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass

from faultside_classifier._core.findings import clip
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._repair.flaws.status import MAX_NAME
from faultside_classifier._store import Session, Store, batches, forgotten, search
from faultside_classifier._store.deletion import delete_runs
from faultside_classifier._store.forgotten import Residue, subject_of
from faultside_classifier._store.runs import get_verdicts, update_verdict
from faultside_collector._log import SqliteLog
from faultside_collector._scrub import masked

ERASED = "[erased]"

_AT_ONCE = 200
_JUDGING_S = 3600.0
"""A judge that was at work on a run has answered within this time."""
_SWEEP_EVERY_S = 30.0
_REWRITE_EVERY_S = 600.0
"""For what arrives late. Rewriting a large store holds up the stream."""
_REMEMBER_S = 90 * 86_400.0
_LARGEST_BACKLOG = 64 * 2**20
"""Rewriting the span log holds up its receivers, so it waits until there is less than this to copy."""
_TRIM_S = 0.2
"""The stream trims records from the span log just after the commit that turned them away."""


@dataclass(slots=True, frozen=True)
class Subjects:
    runs: tuple[str, ...] = ()
    conversations: tuple[str, ...] = ()
    users: tuple[str, ...] = ()


def runs_of(session: Session, subjects: Subjects) -> set[str]:
    """A user's include the turns of their conversations that name no user."""
    users, conversations = _as_stored(subjects.users), _as_stored(subjects.conversations)
    theirs = "SELECT service, conversation_id FROM runs WHERE user_id IN ({})"
    queries = {
        "SELECT run_id FROM runs WHERE run_id IN ({})": subjects.runs,
        "SELECT trace_id FROM traces WHERE trace_id IN ({})": subjects.runs,
        "SELECT run_id FROM feedback WHERE run_id IN ({})": subjects.runs,  # labels outlive their runs
        "SELECT run_id FROM runs WHERE conversation_id IN ({})": conversations,
        "SELECT run_id FROM runs WHERE user_id IN ({})": users,
        f"SELECT run_id FROM runs WHERE user_id IS NULL AND (service, conversation_id) IN ({theirs})": users,
    }
    return {run_id for sql, keys in queries.items() for (run_id,) in session.rows_in(sql, keys)}


def erase_late(session: Session, closed: Sequence[Verdict], now: float) -> None:
    """A run may not say whose it is until its last span. One that began before its user was forgotten goes now."""
    subjects = {
        verdict.run_id: _names([verdict.user_id or ""], [verdict.conversation_id or ""])
        for verdict in closed
        if verdict.user_id or verdict.conversation_id
    }
    if marked := forgotten.marked(session, {name for names in subjects.values() for name in names}):
        late = [
            verdict.run_id
            for verdict in closed
            if any((verdict.started_at or 0) < marked.get(name, 0) for name in subjects.get(verdict.run_id, ()))
        ]
        forgotten.mark(session, late, now)
        _delete(session, late, now)


class Eraser:
    """`log` is the span log, where it is a file and this process has it open."""

    def __init__(self, store: Store, log: SqliteLog | None = None, clock: Callable[[], float] = time.time) -> None:
        self._store = store
        self._log = log
        self._clock = clock
        self._lock = threading.Lock()
        self._swept_at = self._rewritten_at = 0.0

    def forget(self, subjects: Subjects) -> int:
        """Returns how many runs there were."""
        with self._lock:
            with self._store.write() as session:
                found = runs_of(session, subjects)
                names = _names(subjects.users, subjects.conversations)
                forgotten.mark(session, {*found, *subjects.runs, *names}, self._clock())
            self._clear_store()
            self._clear_log()
        return len(found)

    def tidy(self) -> None:
        """Deals with what has arrived since, and with an erasure that was cut short."""
        now = self._clock()
        with self._lock:
            if now - self._swept_at >= _SWEEP_EVERY_S:
                self._swept_at = now
                self._sweep(now)
            with self._store.read() as session:
                residue = forgotten.residue(session)
            if residue is Residue.STORE and now - self._rewritten_at >= _REWRITE_EVERY_S:
                self._rewritten_at = now
                self._clear_store()
            elif residue is Residue.LOG:
                self._clear_log()

    def _sweep(self, now: float) -> None:
        """Finds outcomes and judgements that came afterwards, and what another classifier was just storing."""
        with self._store.read() as session:
            sql = (
                "SELECT subject FROM forgotten WHERE EXISTS (SELECT 1 FROM feedback WHERE run_id = subject)"
                " OR EXISTS (SELECT 1 FROM traces WHERE trace_id = subject) LIMIT ?"
            )
            back = [run_id for (run_id,) in session.rows(sql, [_AT_ONCE])]
            oldest = session.value("SELECT MIN(forgotten_at) FROM forgotten")
            sql = "SELECT subject FROM forgotten WHERE forgotten_at > ?"
            lately = {subject for (subject,) in session.rows(sql, [now - 2 * _SWEEP_EVERY_S])}
        if lately and self._store.dialect == "postgres":  # where a turn can close while the one it quotes is deleted
            self._unquote_all(lately)
        if back or (oldest or now) < now - _REMEMBER_S:
            with self._store.write() as session:
                forgotten.mark(session, back, now)
                _delete(session, back, now)
                sql = "DELETE FROM forgotten WHERE residue < ? AND forgotten_at < ?"
                session.execute(sql, [int(Residue.STORE), now - _REMEMBER_S])

    def _clear_store(self) -> None:
        with self._store.read() as session:
            marks = session.rows("SELECT subject, forgotten_at FROM forgotten WHERE residue = ?", [int(Residue.STORE)])
        gone = {subject for subject, _ in marks}
        for some in batches(sorted(gone), _AT_ONCE):
            with self._store.write() as session:
                _delete(session, some, self._clock())
        self._unquote_all(gone)
        with self._store.write() as session:
            search.shed_deleted_words(session)
        self._store.scrub()
        with self._store.write() as session:
            sql = f"UPDATE forgotten SET residue = {int(Residue.LOG)} WHERE subject = ? AND forgotten_at = ?"
            session.many(sql, marks)

    def _unquote_all(self, gone: Collection[str]) -> None:
        sql = """
            SELECT run_id FROM runs WHERE verdict LIKE '%"origin_run_id":"%' OR verdict LIKE '%,"run_id":"%'
            OR verdict LIKE '%"notes":["%'
        """
        with self._store.read() as session:
            candidates = batches([run_id for (run_id,) in session.rows(sql)])
            verdicts = (verdict for some in candidates for verdict in get_verdicts(session, some).values())
            quoting = [verdict.run_id for verdict in verdicts if _unquote(verdict, gone)]
        for some in batches(quoting, _AT_ONCE):
            with self._store.write() as session:
                for verdict in get_verdicts(session, some, lock=True).values():
                    _unquote(verdict, gone)
                    update_verdict(session, verdict)

    def _clear_log(self) -> None:
        if self._log is None or self._log.backlog_bytes > _LARGEST_BACKLOG:
            return
        with self._store.write() as session:
            session.execute("UPDATE forgotten SET residue = 0 WHERE residue = ?", [int(Residue.LOG)])
        if self._log.backlog_bytes:
            time.sleep(_TRIM_S)
        self._log.scrub()


def _names(users: Sequence[str], conversations: Sequence[str]) -> list[str]:
    return [
        *(subject_of("user", name) for name in _as_stored(users)),
        *(subject_of("conversation", name) for name in _as_stored(conversations)),
    ]


def _as_stored(names: Sequence[str]) -> set[str]:
    """Masked and not, as runs may be older than the masks."""
    return {clip(form, MAX_NAME) for name in names if name for form in (name, masked(name))}


def _delete(session: Session, run_ids: Sequence[str], now: float) -> None:
    if not run_ids:
        return
    # The cache does not say which run a reply was about, so all that might have been go.
    arrivals = [at for (at,) in session.rows_in("SELECT arrived_at FROM runs WHERE run_id IN ({})", run_ids)]
    session.execute("DELETE FROM judge_replies WHERE received_at >= ?", [min([now - _JUDGING_S, *arrivals])])
    delete_runs(session, run_ids)
    session.execute_in("DELETE FROM feedback WHERE run_id IN ({})", run_ids)
    session.execute_in("DELETE FROM detector_marks WHERE run_id IN ({})", run_ids)
    origins = {f"run {run_id}" for run_id in run_ids}
    set_aside = session.rows("SELECT id, origin FROM quarantine")
    doomed = [entry for entry, origin in set_aside if origin.partition(",")[0] in origins]
    session.execute_in("DELETE FROM quarantine WHERE id IN ({})", doomed)


def _unquote(verdict: Verdict, gone: Collection[str]) -> bool:
    """Takes out what the verdict says of those runs, and returns whether there was anything. Its outcome stands."""
    notes = [note for note in verdict.notes if not any(word.strip(".,()") in gone for word in note.split())]
    changed, verdict.notes = notes != verdict.notes, notes
    for finding in filter(None, (verdict.root_cause, verdict.muted_cause, *verdict.findings)):
        if any(run_id in gone for run_id in (finding.origin_run_id, *(each.run_id for each in finding.evidence))):
            before = deepcopy(finding)
            mode = MODES.get(finding.mode)
            finding.summary, finding.repair = (mode.meaning, mode.repair) if mode else (ERASED, ERASED)
            finding.sent = finding.arrived = None
            for each in finding.evidence:  # its own may be the other run's words, where they leaked into it
                each.quote = ERASED
            changed |= finding != before
    return changed
