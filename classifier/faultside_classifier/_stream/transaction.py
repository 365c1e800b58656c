"""One transaction of the worker: store the new spans, close the runs that are due, and examine the others."""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._store import Session, digests, responses
from faultside_classifier._store.traces import Trace, get_traces, save_traces
from faultside_classifier._stream import final, live
from faultside_classifier._stream.cache import Steps
from faultside_classifier._stream.conclusion import conclude
from faultside_classifier._stream.failing_runs import FailingRuns
from faultside_classifier._stream.intake import Intake
from faultside_classifier._stream.limits import Limits
from faultside_classifier._stream.open_runs import OpenRuns, Reason
from faultside_classifier._stream.results import Results
from faultside_collector._log import Record

_GROUP_RUNS = 32
_GROUP_BYTES = 2**20
# Findings are counted at the commit, so turns are short: other work gets a slice, and the rest of it a later turn.
# Closing gets more as the input grows, since it must not fall behind.
_SLICE_S = 0.025
_SHARE_OF_INTAKE = 4
_LIVE_SHARE_WHEN_BEHIND = 0.05
_MAX_WAITS = 3
"""How many more graces a turn waits for an earlier one."""
_UNSTARTED_JOB = "job_never_started"


class Transaction:
    """Changes `runs` as it goes. If the transaction fails, they must be read from the store again."""

    def __init__(
        self,
        session: Session,
        runs: OpenRuns,
        classifier: Classifier,
        limits: Limits,
        failing: FailingRuns,
        results: Results,
    ) -> None:
        self._session = session
        self._runs = runs
        self._classifier = classifier
        self._limits = limits
        self._failing = failing
        self._results = results
        self._locked: set[str] = set()
        self._behind = False

    def take(self, records: Sequence[Record], clocks: Mapping[int, float], *, behind: bool) -> None:
        runs, started, self._behind = self._runs, time.monotonic(), behind
        changed = Intake(self._session, runs, self._limits, self._results).add(records)
        self._locked.update(trace.id for trace in changed)
        for part, clock in clocks.items():
            runs.advance(part, min(clock, self._results.now))
        intake = time.monotonic() - started
        self._settle()
        self._close_for(max(_SLICE_S, _SHARE_OF_INTAKE * intake))
        self._examine([trace for trace in changed if trace.stale and live.can_draft(trace, runs.cache.get(trace))])
        self._examine_alarming(_SLICE_S)
        # A look at a run's latest steps is work that its close repeats, so a backlog leaves little time for it.
        self._examine_for(intake * _LIVE_SHARE_WHEN_BEHIND if behind else _SLICE_S)

    def _close_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or self._runs.over_capacity:
            due = dict(self._runs.due(_GROUP_RUNS))
            if not (group := self._group(due)):
                return
            with self._failing.watching(group):
                self._close([(trace, due[trace]) for trace in self._still_ours(group)])

    def _examine_alarming(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._runs.alarming and time.monotonic() < deadline:
            self._examine_first(self._runs.alarming)

    def _examine_first(self, queue: Iterable[str]) -> None:
        self._examine(self._group(self._runs.traces[trace_id] for trace_id in islice(queue, _GROUP_RUNS)))

    def _examine_for(self, seconds: float) -> None:
        """One long run may overdraw the time, and later turns then pay it back."""
        runs = self._runs
        runs.live_credit = min(runs.live_credit, 0) + seconds
        while runs.live_credit > 0 and runs.stale:
            started = time.monotonic()
            self._examine_first(runs.stale)
            runs.live_credit -= time.monotonic() - started

    def _group(self, candidates: Iterable[Trace]) -> list[Trace]:
        """The first few, to share their statements. One that has failed goes alone."""
        group: list[Trace] = []
        size = 0
        for trace in candidates:
            if group and (size >= _GROUP_BYTES or trace in self._failing or group[0] in self._failing):
                break
            group.append(trace)
            size += trace.size
        return group

    def _still_ours(self, traces: Sequence[Trace]) -> list[Trace]:
        """Locks their rows. A run that another worker has written to is read again, or left to that worker."""
        stored = get_traces(self._session, [trace.id for trace in traces if trace.id not in self._locked], lock=True)
        ours = []
        for trace in traces:
            current = trace if trace.id in self._locked else stored.get(trace.id)
            if current and current.changes == trace.changes:
                ours.append(trace)
                continue
            self._runs.forget(trace.id)
            if current and current.is_open and current.part in self._runs.partitions:
                self._runs.hold(current)
        return ours

    def _close(self, due: Sequence[tuple[Trace, Reason]]) -> None:
        self._store([closed for trace, reason in due if (closed := self._finalise(trace, reason))])
        save_traces(self._session, (trace for trace, _ in due))

    def _store(self, finals: Sequence[final.Final]) -> None:
        responses.claim(self._session, [closed.trace.id for closed in finals if closed.trace.responses])
        final.store_finals(self._session, finals, self._results)
        for closed in finals:
            trace = closed.trace
            self._results.closed.append((closed.conclusion, not trace.closes))
            trace.is_open, trace.stale, trace.examined = False, False, trace.spans
            trace.closes += 1
            self._runs.unsettled |= bool(closed.conclusion.recalls or closed.conclusion.digests or trace.closes > 1)

    def _settle(self) -> None:
        """Revise the verdicts that a turn which closed late, or on another classifier, has made out of date.

        This comes a transaction after each close. Of two turns that commit side by side, unseen by each other, the
        later to commit then sees both.
        """
        session, runs = self._session, self._runs
        if not runs.unsettled:
            return
        taken = digests.take_unsettled(session, runs.partitions, _GROUP_RUNS)
        runs.unsettled = bool(taken)
        for run_id, part in taken:
            digests.mark_unsettled(session, digests.outdated_by(session, run_id), part)
        outdated = sorted({run_id for run_id, _ in taken if digests.is_outdated(session, run_id)})
        parts = dict(taken)
        for trace in get_traces(session, outdated, lock=True).values():
            # One that has opened again is about to be revised anyway.
            if not (trace.is_open or self._failing.lasting_error(trace)):
                with self._failing.watching([trace]):
                    self._revise(trace, parts[trace.id])

    def _revise(self, trace: Trace, part: int) -> None:
        session = self._session
        work = partial(conclude, self._classifier, trace, Steps.load(session, trace.id).all(), session)
        revised = final.attempt(session, trace, work, trace.closes, self._results)
        if not revised.crashed:
            revised.part = part
            final.store_digests(session, revised)
            self._store([revised])
            save_traces(session, [trace])

    def _finalise(self, trace: Trace, reason: Reason) -> final.Final | None:
        """None if the run turns out to lack spans, and must wait for them, or waits for another run."""
        session, results = self._session, self._results
        if error := self._failing.lasting_error(trace):
            closed = final.give_up(session, trace, trace.closes, results, error)
        elif (draft := self._runs.cache.draft(trace)) and draft.stands(self._classifier, session):
            closed = final.attempt(session, trace, lambda: draft, trace.closes, results)
        else:
            steps = self._runs.cache.get(trace)
            if steps is None or steps.outdated:
                steps = Steps.load(session, trace.id)
            if reason in ("grace", "complete") and steps.lack_something(trace.expected):
                self._runs.wait_for_idleness(trace)
                return None
            work = partial(conclude, self._classifier, trace, steps.all(), session)
            closed = final.attempt(session, trace, work, trace.closes, results)
        if reason in ("grace", "complete") and self._waits_for_others(closed, reason):
            final.share_draft(session, trace, closed.conclusion)
            self._runs.cache.put(trace, closed.conclusion)
            return None
        final.store_digests(session, closed)
        self._runs.forget(trace.id)
        results.closings[reason] += 1
        return closed

    def _waits_for_others(self, closed: final.Final, reason: Reason) -> bool:
        """A run is counted as it first closes, so it gives the runs that bear on it a moment to get there first."""
        trace, runs = closed.trace, self._runs
        if closed.conclusion.recalls is None or trace.closes:
            return False
        if any(found.detector == _UNSTARTED_JOB for found in closed.verdict.findings):
            runs.wait_for_idleness(trace)
            return True
        # With several partitions, an earlier turn may be on its way through another.
        hasty = reason == "complete" and (len(runs.partitions) > 1 or self._session.dialect == "postgres")
        if runs.waits[trace.id] >= _MAX_WAITS or not (
            hasty or digests.awaits_earlier_turn(self._session, closed.verdict)
        ):
            return False
        runs.waits[trace.id] += 1
        runs.hold(trace)
        return True

    def _examine(self, traces: Sequence[Trace]) -> None:
        for trace in traces:
            self._runs.mark_examined(trace.id)
        traces = self._still_ours([trace for trace in traces if trace not in self._failing])
        with self._failing.watching(traces):
            updates = [update for trace in traces if (update := self._look_at(trace))]
            live.store_updates(self._session, updates, self._results)
            save_traces(self._session, traces)

    def _look_at(self, trace: Trace) -> live.Update | None:
        cache, results = self._runs.cache, self._results
        return live.examine(self._session, self._classifier, self._limits, trace, cache, results, behind=self._behind)
