"""Adds a batch of log records to the stored traces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from faultside_classifier._feedback.joining import Report, reports_in
from faultside_classifier._metrics.otlp_verdicts import VERDICT_SCOPE
from faultside_classifier._store import Session, feedback, forgotten, responses
from faultside_classifier._store.traces import Trace, get_traces
from faultside_classifier._stream.cache import Steps
from faultside_classifier._stream.evaluations import reports_carried
from faultside_classifier._stream.keeper import Item, Keeper
from faultside_classifier._stream.limits import Limits
from faultside_classifier._stream.open_runs import OpenRuns, Reason
from faultside_classifier._stream.results import Results
from faultside_collector._assembly import is_agent_step
from faultside_collector._assembly.tree import is_news
from faultside_collector._log import Record, parts
from faultside_collector._otlp import OtlpError
from faultside_collector._otlp.decode import Parsed
from faultside_collector._otlp.logs import LOG_SCOPE
from faultside_collector._spans import Span
from faultside_collector._step_reader import StepReader
from faultside_collector._steps import OutcomeStep, Status, Step

_MAX_SERVICE_NAME = 256


@dataclass(slots=True)
class _Parcel:
    """One trace's share of the batch."""

    part: int
    first_at: float
    last_at: float
    spans: list[Parsed] = field(default_factory=list)
    carriers: list[Parsed] = field(default_factory=list)
    """Of log records."""
    fragments: list[Parsed] = field(default_factory=list)
    """Parts of spans that were too large for a record."""

    def add(self, parsed: Parsed) -> None:
        if parsed.span.scope == LOG_SCOPE:
            self.carriers.append(parsed)
        elif parsed.span.scope == parts.PART_SCOPE:
            self.fragments.append(parsed)
        else:
            self.spans.append(parsed)


class Intake:
    """Lives for one transaction."""

    def __init__(self, session: Session, runs: OpenRuns, limits: Limits, results: Results) -> None:
        self._session = session
        self._runs = runs
        self._limits = limits
        self._results = results
        self._keeper = Keeper(session, limits, results)
        self._reports: list[Report] = []

    def add(self, records: Sequence[Record]) -> list[Trace]:
        """Returns the traces that have changed."""
        parcels = self._sort(records)
        stored = get_traces(self._session, parcels, lock=True)
        for trace_id in forgotten.turn_away(self._session, parcels.keys() - stored.keys()):
            parcel = parcels.pop(trace_id)
            self._runs.forget(trace_id)
            self._results.spans["forgotten"] += len(parcel.spans) + len(parcel.carriers)
        changed = []
        for trace_id, parcel in parcels.items():
            trace = self._current(trace_id, stored.get(trace_id), parcel)
            if self._add(trace, parcel):
                changed.append(trace)
                self._keeper.save(trace)
        self._keeper.flush()
        if reports := responses.placed(self._session, self._reports):
            self._results.feedback += feedback.add_reports(self._session, reports, self._results.now)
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
                if span.scope == LOG_SCOPE and span.parent_id is None:
                    self._reports += reports_carried(span)
                    continue
                parcel = parcels.get(span.trace_id)
                if parcel is None:
                    parcel = parcels[span.trace_id] = _Parcel(record.partition, arrived, arrived)
                parcel.last_at = arrived
                parcel.add(parsed)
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
        before = trace.spans, trace.bytes, trace.cut
        for parsed in self._keeper.gather(trace, parcel.fragments):
            parcel.add(parsed)
        steps = self._known_steps(trace, parcel)
        reader = steps.reading.reader if steps else StepReader()
        carriers = [each for each in parcel.carriers if reader.add_records(each.span)]
        self._results.spans["duplicate"] += len(parcel.carriers) - len(carriers)
        news = self._sift(trace, [(reader.read(each.span, self._unreadable), each) for each in parcel.spans], steps)
        finished = self._keeper.keep_finished(
            trace, carriers, [item for item in news if item[0].status is not Status.OPEN], steps
        )
        beats = self._keeper.keep_heartbeats(trace, [item for item in news if item[0].status is Status.OPEN], finished)
        is_same = not beats and before == (trace.spans, trace.bytes, trace.cut)
        if is_same and (not trace.is_open or trace.id in self._runs.traces):
            if steps and trace.is_open and not self._runs.cache.draft(trace):
                self._runs.cache.put(trace, steps)
            return False
        added = [*finished, *beats]
        trace.last_at = max(trace.last_at, parcel.last_at)
        agent_steps = list(filter(is_agent_step, added))
        trace.agent_steps += sum(step.status is not Status.OPEN for step in agent_steps) if beats else len(agent_steps)
        if agent_steps and not trace.is_run:
            trace.is_run, trace.service = True, agent_steps[0].service[:_MAX_SERVICE_NAME]
        if trace.is_run:
            if steps and carriers:
                _join_late(carriers, steps)
            # Glue alone shows the live detectors nothing, and waits for the next step that does.
            trace.stale |= bool(agent_steps or carriers) or any(step.failed or not step.parent_id for step in added)
            self._open(trace, added, steps)
        return True

    def _known_steps(self, trace: Trace, parcel: _Parcel) -> Steps | None:
        """None where reading them would cost too much. Duplicates are then stored, and dropped when read."""
        if not trace.changes:
            return Steps()
        if steps := self._runs.cache.get(trace):
            return steps
        is_closed = trace.is_run and not trace.is_open  # a mere duplicate must not revise it
        if trace.cut and is_closed and all(each.span.parent_id for each in parcel.spans):
            return None
        if is_closed or (trace.is_open and self._runs.cache.has_room_for(trace)):
            return Steps.load(self._session, trace.id)
        return None

    def _sift(self, trace: Trace, items: Iterable[Item], steps: Steps | None) -> Iterable[Item]:
        """Leaves out duplicates, and notes the outcomes that were reported afterwards."""
        news: dict[str, Item] = {}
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


def _join_late(carriers: list[Parsed], steps: Steps) -> None:
    for span_id in steps.finished.keys() & {each.span.parent_id or "" for each in carriers}:
        if step := steps.reading.reader.read_again(span_id):
            steps.finished[span_id] = step
        else:
            steps.outdated = True


def _is_alarming(step: Step) -> bool:
    """Failed, or still running past its deadline."""
    if step.status is Status.OPEN:
        return step.deadline_s is not None and step.end_ns - step.start_ns > step.deadline_s * 1e9
    return step.failed
