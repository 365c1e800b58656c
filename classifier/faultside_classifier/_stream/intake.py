"""Adds a batch of log records to the stored traces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from faultside_classifier._feedback.joining import Report, reports_in
from faultside_classifier._metrics.otlp_verdicts import VERDICT_SCOPE
from faultside_classifier._store import Session, feedback, forgotten, responses, unread
from faultside_classifier._store.payloads import Pieces, compress, request_of
from faultside_classifier._store.spans import PINNED, SpanWrites, held_heartbeats, load_pieces, take_parts
from faultside_classifier._store.traces import Trace, get_traces
from faultside_classifier._stream.cache import Steps, deserves_pin
from faultside_classifier._stream.evaluations import reports_carried
from faultside_classifier._stream.limits import Limits
from faultside_classifier._stream.open_runs import OpenRuns, Reason
from faultside_classifier._stream.results import Results
from faultside_collector._assembly import is_agent_step
from faultside_collector._assembly.tree import is_news
from faultside_collector._log import Record, parts
from faultside_collector._otlp import OtlpError, RawSpan
from faultside_collector._otlp.decode import Parsed
from faultside_collector._otlp.logs import LOG_SCOPE, RESPONSE_ID
from faultside_collector._spans import Span
from faultside_collector._step_reader import StepReader
from faultside_collector._steps import OutcomeStep, Status, Step

_MAX_SERVICE_NAME = 256
_LATEST_NS = 2**63 - 1
_SHARED_BYTES = 4096
"""Smaller spans are only compressed: looking for what they resend would cost more than it saves."""
_Item = tuple[Step, Parsed]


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
        scope = parsed.span.scope
        (self.carriers if scope == LOG_SCOPE else self.fragments if scope == parts.PART_SCOPE else self.spans).append(
            parsed
        )


class Intake:
    """Lives for one transaction."""

    def __init__(self, session: Session, runs: OpenRuns, limits: Limits, results: Results) -> None:
        self._session = session
        self._runs = runs
        self._limits = limits
        self._results = results
        self._writes = SpanWrites(session)
        self._reports: list[Report] = []
        self._responses: list[tuple[str, str]] = []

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
                self._writes.add(trace)
        self._writes.flush()
        responses.note(self._session, self._responses)
        if reports := responses.placed(self._session, self._reports):
            self._results.feedback += feedback.add_reports(self._session, reports, self._results.now)
        if self._results.unread:
            unread.count(self._session, self._results.unread, self._results.now)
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
        if parcel.fragments:
            self._gather(trace, parcel)
        steps = self._known_steps(trace, parcel)
        reader = steps.reading.reader if steps else StepReader()
        carriers = [each for each in parcel.carriers if reader.add_records(each.span)]
        self._results.spans["duplicate"] += len(parcel.carriers) - len(carriers)
        news = self._sift(trace, [(reader.read(each.span, self._unreadable), each) for each in parcel.spans], steps)
        finished = self._keep_finished(
            trace, carriers, [item for item in news if item[0].status is not Status.OPEN], steps
        )
        beats = self._keep_heartbeats(trace, [item for item in news if item[0].status is Status.OPEN], finished)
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

    def _gather(self, trace: Trace, parcel: _Parcel) -> None:
        """Adds to the parcel the large spans whose last parts are in it. Other parts wait in the store."""
        try:
            wholes: dict[tuple[str, int], dict[int, bytes]] = {}
            for part in map(parts.part_of, parcel.fragments):
                wholes.setdefault((part.whole, part.count), {})[part.place] = part.data
            for (whole, count), new in wholes.items():
                for parsed in self._whole(trace, f"{whole}/{count}", count, new):
                    parcel.add(parsed)
        except OtlpError as error:
            self._results.set_aside(self._session, "span", f"run {trace.id}", str(error))

    def _whole(self, trace: Trace, whole: str, count: int, new: dict[int, bytes]) -> list[Parsed]:
        held, earlier = take_parts(self._session, trace.id, whole, set(range(count)) - new.keys())
        trace.bytes -= sum(map(len, earlier.values()))
        if len(found := earlier | new) == count:
            return parts.join([found[place] for place in range(count)])
        for place in new.keys() - held:
            if self._has_room(trace, len(new[place]), is_root=False):
                trace.bytes += len(new[place])
                self._writes.part(trace, whole, place, new[place])
        return []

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

    def _keep_finished(
        self, trace: Trace, carriers: list[Parsed], items: list[_Item], steps: Steps | None
    ) -> list[Step]:
        """Stores as one chunk what is within the run's limits, and returns the steps among that."""
        entries = [*((None, each) for each in carriers), *items]
        raws = [parsed.raw() for _, parsed in entries]
        pieces = None
        if carriers or any(len(raw.data) >= _SHARED_BYTES for raw in raws):
            pieces = steps.reading.pieces if steps else load_pieces(self._session, trace.id)
        kept: list[RawSpan] = []
        finished, pins, saved = [], trace.pins, trace.saved
        for (step, parsed), raw in zip(entries, raws, strict=True):
            size = len(raw.data)
            if not self._has_room(trace, size, is_root=step is not None and step.parent_id is None):
                self._results.spans["over_limit"] += 1
                continue
            if pieces:
                raw, size = _without_resent(parsed, step, pieces)
            kept.append(raw)
            trace.spans += 1
            trace.saved += size
            if step:
                finished.append(step)
                self._note(trace, step, parsed.span)
        if kept:
            payload = pieces.write(kept) if pieces else compress(request_of(kept))
            trace.bytes += len(payload)
            trace.saved = max(saved, trace.saved - len(payload))
            self._writes.chunk(trace, payload, pinned=trace.pins > pins, shared=pieces is not None)
            self._results.spans["stored"] += len(finished)
            self._results.spans["log_records"] += len(kept) - len(finished)
        return finished

    def _has_room(self, trace: Trace, size: int, *, is_root: bool) -> bool:
        # The root comes last and tells how the run ended, so there is always room for one.
        if is_root and not trace.has_root:
            return True
        trace.cut = trace.cut or trace.spans >= self._limits.run_spans or trace.size + size > self._limits.run_bytes
        return not trace.cut

    def _note(self, trace: Trace, step: Step, span: Span) -> None:
        if step.parent_id is None:
            trace.has_root, trace.expected = True, step.span_count
        if isinstance(step, PINNED) and deserves_pin(step, trace.pins):
            trace.pins += 1
        if step.unread:
            self._results.unread[step.service, step.unread] += 1
        if response_id := span.attributes.get(RESPONSE_ID):
            trace.responses = True
            self._responses.append((trace.id, str(response_id)))

    def _keep_heartbeats(self, trace: Trace, beats: list[_Item], finished: list[Step]) -> list[Step]:
        """Each call keeps its latest heartbeat alone, until it finishes."""
        if not beats and not trace.heartbeats:
            return []
        held = held_heartbeats(self._session, trace.id) if trace.heartbeats else {}
        for step in finished:
            if superseded := held.pop(step.id, None):
                trace.bytes -= superseded[1]
                self._writes.finish_call(trace, step.id)
        kept = []
        for step, parsed in beats:
            payload = compress(request_of([parsed.raw()]))
            seen_ns = min(step.end_ns, _LATEST_NS)
            earlier_ns, earlier_size = held.get(step.id, (-1, 0))
            is_full = step.id not in held and len(held) >= self._limits.running_calls
            if seen_ns <= earlier_ns:
                self._results.spans["duplicate"] += 1
            elif trace.cut or is_full or trace.size + len(payload) - earlier_size > self._limits.run_bytes:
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


def _without_resent(parsed: Parsed, step: Step | None, pieces: Pieces) -> tuple[RawSpan, int]:
    """With how much the span adds to its run. A step that holds a whole history as one text pays for all of that."""
    raw, size = pieces.take_texts(parsed)
    return raw, max(size, len(step.input.text or "") + len(step.output.text or "")) if step else size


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
