"""Stores the verdicts of whole runs: at the close, in a revision, or again after an upgrade."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._metrics.recorder import Activity
from faultside_classifier._store import Session, digests, feedback, findings, runs
from faultside_classifier._store.base import Row
from faultside_classifier._store.traces import Trace
from faultside_classifier._stream.conclusion import Conclusion
from faultside_classifier._stream.results import Results
from faultside_collector._runs import Gap

_NOT_CLASSIFIED = Gap("not_classified", "faultside failed on this run. `faultside reclassify` tries again.")


@dataclass(slots=True)
class Final:
    trace: Trace
    conclusion: Conclusion
    row: Row
    crashed: bool = False
    part: int | None = None
    """The partition whose worker looks at it again, if that is not the run's own."""

    @property
    def home(self) -> int:
        return self.trace.part if self.part is None else self.part

    @property
    def verdict(self) -> Verdict:
        return self.conclusion.verdict


def attempt(session: Session, trace: Trace, work: Callable[[], Conclusion], revision: int, results: Results) -> Final:
    """A run that crashes the classifier is set aside as `incomplete`, with its spans kept."""
    try:
        conclusion = work()
        conclusion.verdict.revision = revision
        return Final(trace, conclusion, runs.row_of(conclusion.verdict, trace.first_at, results.now))
    except Exception as error:
        return give_up(session, trace, revision, results, error)


def give_up(session: Session, trace: Trace, revision: int, results: Results, error: Exception | str) -> Final:
    results.set_aside(session, "run", f"run {trace.id}", error)
    service = trace.service.encode(errors="replace").decode() or "unknown"
    verdict = Verdict(run_id=trace.id, service=service, outcome="incomplete", gaps=[_NOT_CLASSIFIED], revision=revision)
    return Final(
        trace, Conclusion(verdict, Activity()), runs.row_of(verdict, trace.first_at, results.now), crashed=True
    )


def store_finals(session: Session, finals: Sequence[Final], results: Results) -> None:
    """Updates the traces, which the caller then saves."""
    runs.put_rows(session, (final.row for final in finals))
    _store_findings(session, finals, results)
    sightings = [sighting for final in finals for sighting in final.conclusion.sightings]
    findings.put_sightings(session, sightings, replacing=[final.trace.id for final in finals if final.trace.closes])
    for final in finals:
        final.trace.listed = True
        _add_notes(session, final)
        _keep_recalls(session, final)
    results.feedback += feedback.settle(session, [final.trace.id for final in finals], results.now)


def store_digests(session: Session, final: Final) -> None:
    """At once, so that a turn which closes in the same transaction finds them."""
    conclusion = final.conclusion
    if not conclusion.shared or conclusion.failure:
        digests.put_digests(session, final.trace, [*conclusion.digests, *conclusion.failure], final.home)


def share_draft(session: Session, trace: Trace, draft: Conclusion) -> None:
    """Lets the next turns see a run ahead of its close. One that has closed before keeps its digests until then."""
    if not (draft.shared or trace.closes):
        digests.put_digests(session, trace, draft.digests, trace.part)
        draft.shared = True


def _keep_recalls(session: Session, final: Final) -> None:
    trace, conclusion = final.trace, final.conclusion
    if conclusion.recalls is not None:
        digests.put_recalls(session, trace.id, conclusion.recalls, replacing=bool(trace.closes))
    if conclusion.recalls or conclusion.digests:
        digests.mark_unsettled(session, [trace.id], final.home)


def _store_findings(session: Session, finals: Sequence[Final], results: Results) -> None:
    findings.withdraw_findings(session, [final.trace.id for final in finals if final.trace.findings])
    for final in finals:
        trace, verdict = final.trace, final.verdict
        known = findings.finding_ids(session, trace.id) if trace.findings and verdict.findings else ()
        if new := {found.id: found for found in verdict.findings if found.id not in known}:
            trace.findings += len(new)
            results.findings.append((verdict.service, trace.id, list(new.values())))
    rows = [(final.trace.id, found) for final in finals for found in final.verdict.findings]
    findings.put_findings(session, rows, results.now)


def _add_notes(session: Session, final: Final) -> None:
    verdict = final.verdict
    notes = [
        note
        for question in final.conclusion.questions
        if (others := findings.others_sightings(session, verdict.run_id, question))
        and (note := question.answer(others))
    ]
    if notes:
        verdict.notes += [note.encode(errors="replace").decode() for note in notes]
        runs.update_verdict(session, verdict)
