"""The history of outcomes, labels and judgements, and the step that puts them beside a stored verdict.

The history is the truth. A stored verdict carries what stands of it, so that readers need no join, and `settle` puts
that back whenever the stream or a reclassification has replaced the verdict.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from faultside._redaction import redact_text
from faultside_classifier._core.opinions import HumanLabel
from faultside_classifier._core.stats import Share
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.joining import (
    Decision,
    Entry,
    FeedbackError,
    News,
    Report,
    confirmation,
    correction,
    detector_marks,
    known_to_have_failed,
    label_token,
    with_feedback,
)
from faultside_classifier._feedback.triage import Triage
from faultside_classifier._store import jobs
from faultside_classifier._store.base import Session, Store, batches
from faultside_classifier._store.runs import get_verdict, get_verdicts, update_verdict

MAX_RUN_ID = 256
MAX_NAME = 200
MAX_NOTE = 4000
MAX_HISTORY = 100
"""Entries of one kind on one run. Beyond it the oldest go."""

_VERSION = 1
_KINDS: dict[type, str] = {Report: "outcome", HumanLabel: "label", Decision: "judgement"}
_ADAPTERS: dict[str, TypeAdapter[Any]] = {kind: TypeAdapter(shape) for shape, kind in _KINDS.items()}
_TRACE_ID = re.compile(r"[0-9a-fA-F]{32}")
_CATCH_UP_S = 600
_EXPIRED_AT_ONCE = 20_000
_RUNS_A_TRANSACTION = 100
"""Few enough that a large import never holds up the stream for long."""
_UNEXPLAINED_ONLY = Triage(risk=float("inf"), sample=0)


class UnknownRun(FeedbackError):
    pass


class LabelChanged(FeedbackError):
    """The label is no longer the one that the person was looking at."""


@dataclass(slots=True, frozen=True)
class Recorded:
    id: int
    kind: str
    at: float
    entry: Entry

    def to_dict(self) -> dict[str, Any]:
        body = _ADAPTERS[self.kind].dump_python(self.entry, mode="json", exclude={"run_id", "key", "at"})
        return {"kind": self.kind, "at": self.at, **body}


@dataclass(slots=True, frozen=True)
class DetectorPrecision:
    detector: str
    right: int
    wrong: int

    @property
    def precision(self) -> float:
        return self.right / (self.right + self.wrong)

    @property
    def share(self) -> Share:
        return Share(self.right, self.right + self.wrong)

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "precision": self.precision, "interval": list(self.share.interval)}


def normal_run_id(run_id: str) -> str:
    run_id = run_id.strip()
    if not run_id or len(run_id) > MAX_RUN_ID:
        raise FeedbackError(f"a run id has 1 to {MAX_RUN_ID} characters")
    return run_id.lower() if _TRACE_ID.fullmatch(run_id) else run_id


def add_reports(session: Session, reports: Iterable[Report], now: float) -> list[News]:
    """Safe to replay. A report whose run id cannot be one is passed over, since no run will ever claim it."""
    usable = [report for report in reports if 0 < len(report.run_id.strip()) <= MAX_RUN_ID]
    return add(session, [(normal_run_id(report.run_id), report) for report in usable], now)


def add(session: Session, entries: Sequence[tuple[str, Entry]], now: float) -> list[News]:
    """Record entries, each given with its run id, and apply them to those of the runs that have closed."""
    if not entries:
        return []
    known = histories(session, {run_id for run_id, _ in entries})
    changed = set()
    for run_id, given in entries:
        entry, past = _scrubbed(given, run_id, now), known.setdefault(run_id, [])
        if not _repeats(entry, past):
            past.append(_insert(session, run_id, entry, past, now))
            changed.add(run_id)
    labelled = [run_id for run_id in sorted(changed) if any(each.kind == "label" for each in known[run_id])]
    news = settle(session, changed, now)
    session.execute_in(
        "UPDATE feedback SET kept = 1 WHERE kept = 0 AND kind <> 'judgement' AND run_id IN ({})", labelled
    )
    return news


def settle(session: Session, run_ids: Iterable[str], now: float) -> list[News]:
    """Put each closed run's history beside its verdict. Call it after writing verdicts; count the news after commit."""
    with_history = [
        row[0] for row in session.rows_in("SELECT DISTINCT run_id FROM feedback WHERE run_id IN ({})", run_ids)
    ]
    # The history is read under the runs' locks, so that of two writers the later one sees the other's entry.
    verdicts = get_verdicts(session, sorted(with_history), lock=True)
    closed = {run_id: verdict for run_id, verdict in verdicts.items() if verdict.outcome != "running"}
    news = [_apply(session, closed[run_id], past, now) for run_id, past in histories(session, closed).items()]
    return [item for item in news if item.findings or item.reported or item.known_failed]


def catch_up(session: Session, now: float) -> list[News]:
    """Apply what was recorded while its run was being stored: on PostgreSQL neither transaction sees the other."""
    rows = session.rows(
        "SELECT DISTINCT feedback.run_id FROM feedback JOIN runs ON runs.run_id = feedback.run_id "
        "WHERE applied = 0 AND received_at > ? AND closed_at IS NOT NULL LIMIT ?",
        [now - _CATCH_UP_S, _RUNS_A_TRANSACTION],
    )
    return settle(session, [row[0] for row in rows], now)


def expire(session: Session, before: float) -> None:
    """Drop old outcomes and judgements whose runs are gone or never came. Labels are people's work, and stay."""
    session.execute(
        "DELETE FROM feedback WHERE id IN (SELECT id FROM feedback WHERE kept = 0 AND received_at < ? "
        "AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.run_id = feedback.run_id) LIMIT ?)",
        [before, _EXPIRED_AT_ONCE],
    )
    jobs.expire(session, before)


def histories(session: Session, run_ids: Iterable[str]) -> dict[str, list[Recorded]]:
    found: dict[str, list[Recorded]] = {}
    sql = "SELECT run_id, id, kind, received_at, body FROM feedback WHERE run_id IN ({}) ORDER BY id"
    for run_id, entry_id, kind, at, body in session.rows_in(sql, run_ids):
        found.setdefault(run_id, []).append(Recorded(entry_id, kind, at, _ADAPTERS[kind].validate_json(body)))
    return found


def detector_precision(session: Session) -> list[DetectorPrecision]:
    rows = session.rows("SELECT detector, SUM(was_right), COUNT(*) FROM detector_marks GROUP BY detector ORDER BY 1")
    return [DetectorPrecision(detector, int(right), int(count - right)) for detector, right, count in rows]


def _clean(text: str, limit: int) -> str:
    return redact_text(text)[:limit].encode(errors="replace").decode()


def _scrubbed(entry: Entry, run_id: str, now: float) -> Entry:
    if isinstance(entry, Decision):
        return entry
    by, note = _clean(entry.by, MAX_NAME) if entry.by else None, _clean(entry.note, MAX_NOTE)
    if isinstance(entry, HumanLabel):
        return replace(entry, by=by, note=note, at=now)
    score = entry.score if entry.score is not None and abs(entry.score) < float("inf") else None
    return replace(entry, run_id=run_id, by=by, note=note, score=score, key=entry.key and _clean(entry.key, MAX_NAME))


def _repeats(entry: Entry, past: Sequence[Recorded]) -> bool:
    """Whether the entry is a second delivery, or says again what was said last."""
    said = [recorded.entry for recorded in past if recorded.kind != "judgement"]
    if isinstance(entry, Report):
        reports = [earlier for earlier in said if isinstance(earlier, Report)]
        return any(entry.key == earlier.key for earlier in reports) if entry.key else reports[-1:] == [entry]
    if isinstance(entry, HumanLabel):
        return bool(said) and isinstance(said[-1], HumanLabel) and replace(said[-1], at=entry.at) == entry
    return False


def _insert(session: Session, run_id: str, entry: Entry, past: list[Recorded], now: float) -> Recorded:
    kind = _KINDS[type(entry)]
    alike = [recorded for recorded in past if recorded.kind == kind]
    if len(alike) >= MAX_HISTORY:
        session.execute("DELETE FROM feedback WHERE id = ?", [alike[0].id])
        past.remove(alike[0])
    entry_id = session.value(
        "INSERT INTO feedback (run_id, kind, delivery, received_at, applied, version, body) "
        "VALUES (?, ?, ?, ?, 0, ?, ?) ON CONFLICT (run_id, delivery) DO NOTHING RETURNING id",
        [run_id, kind, getattr(entry, "key", None), now, _VERSION, _ADAPTERS[kind].dump_json(entry).decode()],
    )
    return Recorded(entry_id or 0, kind, now, entry)


def _undo_label(session: Session, verdict: Verdict, now: float) -> list[News]:
    past = histories(session, [verdict.run_id]).get(verdict.run_id, [])
    standing = next((each for each in reversed(past) if each.entry == verdict.label), None)
    if standing is None or verdict.label is None:
        raise FeedbackError("this run has no label to undo")
    body = _ADAPTERS["label"].dump_json(replace(verdict.label, undone_at=now)).decode()
    session.execute("UPDATE feedback SET body = ? WHERE id = ?", [body, standing.id])
    return settle(session, [verdict.run_id], now)


def _apply(session: Session, before: Verdict, past: Sequence[Recorded], now: float) -> News:
    verdict = with_feedback(before, [recorded.entry for recorded in past])
    update_verdict(session, verdict)
    session.execute_in("UPDATE feedback SET applied = 1 WHERE applied = 0 AND id IN ({})", [each.id for each in past])
    if any(recorded.kind == "label" for recorded in past):
        session.execute("DELETE FROM detector_marks WHERE run_id = ?", [verdict.run_id])
        session.many(
            "INSERT INTO detector_marks (run_id, detector, was_right) VALUES (?, ?, ?)",
            ((verdict.run_id, detector, int(right)) for detector, right in detector_marks(verdict).items()),
        )
    news = _news(session, before, verdict)
    if news.known_failed:
        jobs.enqueue(session, [verdict], _UNEXPLAINED_ONLY, now)
    return news


def _news(session: Session, before: Verdict, verdict: Verdict) -> News:
    def is_new(fact: str) -> bool:
        sql = "INSERT INTO feedback_counted (run_id, fact) VALUES (?, ?) ON CONFLICT (run_id, fact) DO NOTHING"
        return session.execute(sql, [verdict.run_id, fact]) == 1

    stated = [finding for finding in verdict.findings if finding.source in ("judge", "human")]
    # A run that closed with an outcome of its own, or as failed, was counted as such then.
    reported = verdict.reported_outcome is not None and is_new("reported") and before.reported_outcome is None
    failed = known_to_have_failed(verdict) and is_new("failed") and verdict.outcome != "failed"
    return News(
        verdict=verdict,
        findings=[finding for finding in stated if is_new(finding.id)],
        reported=verdict.reported_outcome if reported else None,
        known_failed=failed,
        false_success=failed and verdict.claimed_success,
    )


class FeedbackStore:
    """Feedback from outside the stream, one transaction a call. `count` is given the news after each commit."""

    def __init__(
        self,
        store: Store,
        count: Callable[[News], None] = lambda news: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store = store
        self._count = count
        self._clock = clock

    def record(self, entries: Sequence[tuple[str, Entry]]) -> int:
        """Returns how many of the runs have closed. The entries of the others are kept until they do."""
        by_run: dict[str, list[Entry]] = {}
        for run_id, entry in entries:
            by_run.setdefault(normal_run_id(run_id), []).append(entry)
        closed, held = 0, 0.0
        for run_ids in batches(sorted(by_run), _RUNS_A_TRANSACTION):
            # SQLite has one writer and its lock is not fair, so a large import must stand back for the stream.
            time.sleep(held)
            started = time.monotonic()
            with self._store.write() as session:
                news = add(session, [(run_id, entry) for run_id in run_ids for entry in by_run[run_id]], self._clock())
                closed += len(
                    session.rows_in("SELECT 1 FROM runs WHERE closed_at IS NOT NULL AND run_id IN ({})", run_ids)
                )
            held = time.monotonic() - started
            for item in news:
                self._count(item)
        return closed

    def confirm(self, run_id: str, *, by: str | None = None, note: str = "", seen: str | None = None) -> Verdict:
        """`seen` is the `label_token` of what the person was shown."""

        def agree(session: Session, verdict: Verdict, now: float) -> list[News]:
            return add(session, [(verdict.run_id, replace(confirmation(verdict), by=by, note=note))], now)

        return self._change(run_id, agree, seen)

    def undo(self, run_id: str, *, seen: str | None = None) -> Verdict:
        """Take back the label that stands. The one before it, if there is one, stands again."""
        return self._change(run_id, _undo_label, seen)

    def correct(
        self,
        run_id: str,
        *,
        failed: bool,
        mode: str | None = None,
        fault_side: str | None = None,
        span_id: str | None = None,
        by: str | None = None,
        note: str = "",
    ) -> Verdict:
        label = replace(correction(failed, fault_side, mode), span_id=span_id and span_id.lower(), by=by, note=note)
        return self._change(run_id, lambda session, verdict, now: add(session, [(verdict.run_id, label)], now), None)

    def history(self, run_id: str) -> list[Recorded]:
        run_id = normal_run_id(run_id)
        with self._store.read() as session:
            return histories(session, [run_id]).get(run_id, [])

    def precision(self) -> list[DetectorPrecision]:
        with self._store.read() as session:
            return detector_precision(session)

    def reviewed(self) -> Iterator[Verdict]:
        """Every run with a label or a reported outcome, by id. One that is not stored comes as a bare verdict."""
        after = ""
        while True:
            with self._store.read() as session:
                sql = (
                    "SELECT DISTINCT run_id FROM feedback WHERE run_id > ? AND kind <> 'judgement' ORDER BY 1 LIMIT 500"
                )
                run_ids = [row[0] for row in session.rows(sql, [after])]
                verdicts, pasts = get_verdicts(session, run_ids), histories(session, run_ids)
            if not run_ids:
                return
            for run_id in run_ids:
                verdict = verdicts.get(run_id) or Verdict(run_id=run_id, service="", outcome="incomplete")
                verdict = with_feedback(verdict, [recorded.entry for recorded in pasts[run_id]])
                if verdict.label or verdict.reported_outcome:
                    yield verdict
            after = run_ids[-1]

    def _change(
        self, run_id: str, change: Callable[[Session, Verdict, float], list[News]], seen: str | None
    ) -> Verdict:
        run_id = normal_run_id(run_id)
        with self._store.write() as session:
            verdict = get_verdict(session, run_id, lock=True)
            if verdict is None:
                raise UnknownRun("there is no such run")
            if verdict.outcome == "running":
                raise FeedbackError("this run is still going; label it once it has closed")
            if seen not in (None, label_token(verdict)):
                raise LabelChanged("this run's label has changed since it was read; look at it again")
            news = change(session, verdict, self._clock())
            verdict = get_verdict(session, run_id) or verdict
        for item in news:
            self._count(item)
        return verdict
