"""Adds a batch of log records to the stored traces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from faultside_classifier._feedback.joining import Report, reports_in
from faultside_classifier._metrics.otlp_verdicts import VERDICT_SCOPE
from faultside_classifier._store import Session, feedback
from faultside_classifier._store.spans import PINNED, SpanWrites, held_heartbeats, load_steps
from faultside_classifier._store.traces import Trace, get_traces
from faultside_classifier._stream.cache import Steps, deserves_pin
from faultside_classifier._stream.limits import Limits
from faultside_classifier._stream.open_runs import OpenRuns, Reason
from faultside_classifier._stream.results import Results
from faultside_collector._assembly import is_agent_step
from faultside_collector._assembly.tree import is_news
from faultside_collector._dialects import step_of
from faultside_collector._log import Record
from faultside_collector._otlp import OtlpError, RawSpan, pack
from faultside_collector._otlp.decode import Parsed
from faultside_collector._spans import Span
from faultside_collector._steps import OutcomeStep, Status, Step

_MAX_SERVICE_NAME = 256
_LATEST_NS = 2**63 - 1
_Item = tuple[Step, RawSpan]


@dataclass(slots=True)
class _Parcel:
    """One trace's share of the batch."""

    part: int
    first_at: float
    last_at: float
    items: list[_Item] = field(default_factory=list)


class Intake:
    """Lives for one transaction."""

    def __init__(self, session: Session, runs: OpenRuns, limits: Limits, results: Results) -> None:
        self._session = session
        self._runs = runs
        self._limits = limits
        self._results = results
        self._writes = SpanWrites(session)
        self._reports: list[Report] = []

    def add(self, records: Sequence[Record]) -> list[Trace]:
        """Returns the traces that have changed."""
        parcels = self._sort(records)
        stored = get_traces(self._session, parcels, lock=True)
        changed = []
        for trace_id, parcel in parcels.items():
            trace = self._current(trace_id, stored.get(trace_id), parcel)
            if self._add(trace, parcel):
                changed.append(trace)
                self._writes.add(trace)
        self._writes.flush()
        if self._reports:
            self._results.feedback += feedback.add_reports(self._session, self._reports, self._results.now)
        return changed

    def _sort(self, records: Sequence[Record]) -> dict[str, _Parcel]:
        parcels: dict[str, _Parcel] = {}
        for record in records:
            # Another producer's clock may be ahead of ours.
            arrived = self._runs.advance(record.partition, min(record.arrived, self._results.now))
            for parsed in self._unpack(record):
                span = parsed.span
                if span.scope == VERDICT_SCOPE:  # our own export, sent back by a collector that fans out
                    continue
                parcel = parcels.get(span.trace_id)
                if parcel is None:
                    parcel = parcels[span.trace_id] = _Parcel(record.partition, arrived, arrived)
                parcel.last_at = arrived
                parcel.items.append((step_of(span, self._unreadable), parsed.raw()))
        return parcels

    def _unpack(self, record: Record) -> list[Parsed]:
        origin = f"partition {record.partition}, offset {record.offset}"
        problems: list[Exception | str] = []
        try:
            spans = record.parse(problems.append)
        except Exception as error:
            spans, problems = [], [str(error) if isinstance(error, OtlpError) else error]
        if problems:
            self._results.set_aside(self._session, "record", origin, problems[0])
        return spans

    def _unreadable(self, span: Span, error: Exception) -> None:
        self._results.set_aside(self._session, "span", f"run {span.trace_id}, span {span.span_id}", error)

    def _current(self, trace_id: str, stored: Trace | None, parcel: _Parcel) -> Trace:
        held = self._runs.traces.get(trace_id)
        if held and stored and held.changes == stored.changes and held.part == parcel.part:
            return held
        self._runs.forget(trace_id)
        if stored is None:
            return Trace(trace_id, parcel.part, first_at=parcel.first_at)
        if stored.is_open and stored.part != parcel.part:
            self._results.split_traces += 1
        stored.part = parcel.part
        return stored

    def _add(self, trace: Trace, parcel: _Parcel) -> bool:
        """Returns whether the trace has changed."""
        steps = self._known_steps(trace, parcel)
        news = self._sift(trace, parcel.items, steps)
        was_cut = trace.cut
        finished = self._within_limits(trace, [item for item in news if item[0].status is not Status.OPEN])
        beats = self._keep_heartbeats(trace, [item for item in news if item[0].status is Status.OPEN], finished)
        if not finished and not beats and trace.cut == was_cut and (not trace.is_open or trace.id in self._runs.traces):
            if steps and trace.is_open and not self._runs.cache.draft(trace):
                self._runs.cache.put(trace, steps)
            return False
        self._keep_finished(trace, finished)
        added = [*(step for step, _ in finished), *beats]
        trace.last_at = max(trace.last_at, parcel.last_at)
        agent_steps = list(filter(is_agent_step, added))
        trace.agent_steps += sum(step.status is not Status.OPEN for step in agent_steps) if beats else len(agent_steps)
        if agent_steps and not trace.is_run:
            trace.is_run, trace.service = True, agent_steps[0].service[:_MAX_SERVICE_NAME]
        if trace.is_run:
            # Glue alone shows the live detectors nothing, and waits for the next step that does.
            trace.stale = trace.stale or bool(agent_steps) or any(step.failed or not step.parent_id for step in added)
            self._open(trace, added, steps)
        return True

    def _known_steps(self, trace: Trace, parcel: _Parcel) -> Steps | None:
        """None where reading them would cost too much. Duplicates are then stored, and dropped when read."""
        if not trace.changes:
            return Steps()
        if steps := self._runs.cache.get(trace):
            return steps
        is_closed = trace.is_run and not trace.is_open  # a mere duplicate must not revise it
        if trace.cut and is_closed and all(step.parent_id for step, _ in parcel.items):
            return None
        if is_closed or (trace.is_open and self._runs.cache.has_room_for(trace)):
            return Steps.of(load_steps(self._session, trace.id))
        return None

    def _sift(self, trace: Trace, items: Iterable[_Item], steps: Steps | None) -> Iterable[_Item]:
        """Leaves out duplicates, and notes the outcomes that were reported afterwards."""
        news: dict[str, _Item] = {}
        for item in items:
            step = item[0]
            earlier = news.get(step.id)
            known = earlier[0] if earlier else steps.get(step.id) if steps else None
            if known and not is_news(step, known):
                self._results.spans["duplicate"] += 1
                continue
            if earlier:
                self._results.spans["heartbeat"] += 1
            if (step.evaluations and trace.closes) or (isinstance(step, OutcomeStep) and step.run_id):
                self._reports += reports_in(trace.id, step)
            news[step.id] = item
        return news.values()

    def _within_limits(self, trace: Trace, items: list[_Item]) -> list[_Item]:
        kept = []
        for item in items:
            step, size = item[0], len(item[1].data)
            if trace.spans >= self._limits.run_spans or trace.bytes + size > self._limits.run_bytes:
                # The root comes last and tells how the run ended, so there is always room for one.
                trace.cut = trace.cut or trace.has_root or step.parent_id is not None
            if trace.cut and (trace.has_root or step.parent_id is not None):
                self._results.spans["over_limit"] += 1
                continue
            if step.parent_id is None:
                trace.has_root, trace.expected = True, step.span_count
            trace.spans += 1
            trace.bytes += size
            kept.append(item)
        return kept

    def _keep_finished(self, trace: Trace, items: list[_Item]) -> None:
        if not items:
            return
        pins = trace.pins
        for step, _ in items:
            if isinstance(step, PINNED) and deserves_pin(step, trace.pins):
                trace.pins += 1
        payload = b"".join(pack((raw for _, raw in items), self._limits.run_bytes))
        trace.bytes += len(payload) - sum([len(raw.data) for _, raw in items])
        self._writes.chunk(trace, payload, pinned=trace.pins > pins)
        self._results.spans["stored"] += len(items)

    def _keep_heartbeats(self, trace: Trace, beats: list[_Item], finished: list[_Item]) -> list[Step]:
        """Each call keeps its latest heartbeat alone, until it finishes."""
        if not beats and not trace.heartbeats:
            return []
        held = held_heartbeats(self._session, trace.id) if trace.heartbeats else {}
        for step, _ in finished:
            if superseded := held.pop(step.id, None):
                trace.bytes -= superseded[1]
                self._writes.finish_call(trace, step.id)
        kept = []
        for step, raw in beats:
            payload = next(pack([raw], raw.size))
            seen_ns = min(step.end_ns, _LATEST_NS)
            earlier_ns, earlier_size = held.get(step.id, (-1, 0))
            is_full = step.id not in held and len(held) >= self._limits.running_calls
            if seen_ns <= earlier_ns:
                self._results.spans["duplicate"] += 1
            elif trace.cut or is_full or trace.bytes + len(payload) - earlier_size > self._limits.run_bytes:
                self._results.spans["over_limit"] += 1
            else:
                self._results.spans["heartbeat"] += 1
                trace.bytes += len(payload) - earlier_size
                held[step.id] = (seen_ns, len(payload))
                self._writes.heartbeat(trace, step.id, seen_ns, payload)
                kept.append(step)
        trace.heartbeats = len(held)
        return kept

    def _open(self, trace: Trace, added: list[Step], steps: Steps | None) -> None:
        if not trace.is_open:
            trace.is_open, trace.opened_at = True, trace.last_at
        trace.lacking = False
        self._runs.hold(trace)
        if any(map(_is_alarming, added)):
            self._runs.alarming[trace.id] = None
        if steps:
            for step in added:
                steps.add(step)
            self._runs.cache.put(trace, steps)
        else:
            self._runs.cache.drop(trace.id)
        if reason := self._urgency(trace):
            self._runs.urgent[trace.id] = reason

    def _urgency(self, trace: Trace) -> Reason | None:
        if trace.cut:
            return "size"
        if trace.last_at - trace.opened_at >= self._limits.max_age:
            return "age"
        if trace.expected:
            steps = self._runs.cache.get(trace)
            if (len(steps.finished) if steps else trace.spans) == trace.expected:
                return "complete"
        return None


def _is_alarming(step: Step) -> bool:
    """Failed, or still running past its deadline."""
    if step.status is Status.OPEN:
        return step.deadline_s is not None and step.end_ns - step.start_ns > step.deadline_s * 1e9
    return step.failed
