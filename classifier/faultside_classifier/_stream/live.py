"""Findings on runs that are still going, from a window of their latest steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_classifier._store import Session, StoreError, findings, runs
from faultside_classifier._store.base import Row
from faultside_classifier._store.spans import assemble_stored, load_steps
from faultside_classifier._store.traces import Trace
from faultside_classifier._stream.cache import StepCache, Steps
from faultside_classifier._stream.conclusion import conclude, release
from faultside_classifier._stream.final import share_draft
from faultside_classifier._stream.limits import Limits
from faultside_classifier._stream.results import Results
from faultside_collector._steps import Step

_MAX_SPANS_A_STEP = 4
"""Some frameworks wrap each step in several glue spans, so the window is that much wider for them."""
_IDENTITY = ("service_version", "model", "conversation_id", "task", "variant", "started_at", "user_id", "request")


@dataclass(slots=True)
class Update:
    trace: Trace
    service: str
    new: list[Finding]
    row: Row | None


def can_draft(trace: Trace, steps: Steps | None) -> bool:
    """A run that seems whole gets its final verdict now, to be kept for the close: one pass then serves both.

    It must have doubled since the last draft, or a trickle of spans after the root would each cost a whole pass.
    """
    if steps is None or steps.outdated or not (trace.is_open and trace.has_root) or trace.spans < 2 * trace.drafted_at:
        return False
    return not steps.lack_something(trace.expected)


def examine(
    session: Session,
    classifier: Classifier,
    limits: Limits,
    trace: Trace,
    cache: StepCache,
    results: Results,
    *,
    behind: bool,
) -> Update | None:
    """What is to be stored, if anything. With a backlog, a run that has ended well shows only at its close."""
    steps = cache.get(trace)
    spans_a_step = min(trace.spans / max(trace.agent_steps, 1), _MAX_SPANS_A_STEP)
    count = trace.spans - trace.examined + round(limits.window * spans_a_step)
    trace.examined, trace.stale = trace.spans, False
    seen: Verdict | None
    try:
        if steps and can_draft(trace, steps):
            seen = _from_draft(session, classifier, trace, steps, cache)
            new = _new_findings(session, trace, seen, limits)
            if not new and (trace.listed or behind):
                return None
            return _update(session, trace, replace(seen, findings=new), results.now)
        before, spent = (steps.cost_usd, steps.cost_so_far(classifier.settings.prices)) if steps else (None, None)
        if trace.findings >= limits.live_findings:
            seen = None
        elif steps:
            seen = _from_window(classifier, trace, steps.latest(count))
        else:
            after = max(0, trace.spans - count)
            seen = _from_window(classifier, trace, load_steps(session, trace.id, after=after).values())
        new = _new_findings(session, trace, seen, limits) if seen else []
        if trace.listed and not new and spent == before:
            return None
        seen = seen or Verdict(run_id=trace.id, service=trace.service, outcome="running")
        return _update(session, trace, replace(seen, findings=new, cost_usd=spent), results.now)
    except StoreError:
        raise
    except Exception:
        return None  # if it fails at the close as well, it is set aside then


def _from_draft(session: Session, classifier: Classifier, trace: Trace, steps: Steps, cache: StepCache) -> Verdict:
    trace.drafted_at = trace.spans
    draft = conclude(classifier, trace, steps.all(), session)
    share_draft(session, trace, draft)
    cache.put(trace, draft)
    verdict = draft.verdict
    if not verdict.findings:
        return verdict
    live = {detector.name for detector in classifier.detectors if detector.live}
    # What rests on other runs waits for the close, since more of them may come first.
    own = (each for each in verdict.findings if each.detector in live and each.origin_run_id is None)
    return replace(verdict, findings=[replace(each, role=None) for each in own])


def _from_window(classifier: Classifier, trace: Trace, window: Iterable[Step]) -> Verdict | None:
    run = assemble_stored(trace.id, window, cut=False, partial=True)
    found = classifier.live_findings(run)
    seen = classifier.running(run, found) if found or not trace.listed else None
    release(run)
    return seen


def _new_findings(session: Session, trace: Trace, seen: Verdict, limits: Limits) -> list[Finding]:
    known = findings.finding_ids(session, trace.id) if seen.findings and trace.findings else ()
    return [each for each in seen.findings if each.id not in known][: limits.live_findings - trace.findings]


def _update(session: Session, trace: Trace, news: Verdict, now: float) -> Update:
    if trace.closes:  # its verdict stands until the revision
        return Update(trace, news.service, news.findings, None)
    earlier = runs.get_verdict(session, trace.id, lock=True) if trace.listed else None
    # Other totals wait for the close: those of a window would be wrong.
    running = Verdict(
        run_id=trace.id,
        service=earlier.service if earlier and not news.findings else news.service,
        outcome="running",
        findings=[*earlier.findings, *news.findings] if earlier else news.findings,
        cost_usd=earlier.cost_usd if earlier and news.cost_usd is None else news.cost_usd,
        **{name: (earlier and getattr(earlier, name)) or getattr(news, name) for name in _IDENTITY},
    )
    return Update(trace, running.service, news.findings, runs.row_of(running, trace.first_at, now))


def store_updates(session: Session, updates: Sequence[Update], results: Results) -> None:
    """Updates the traces, which the caller then saves."""
    runs.put_rows(session, (update.row for update in updates if update.row))
    findings.put_findings(
        session, ((update.trace.id, found) for update in updates for found in update.new), results.now
    )
    for update in updates:
        update.trace.listed = True
        update.trace.findings += len(update.new)
        if update.new:
            results.findings.append((update.service, update.trace.id, update.new))
