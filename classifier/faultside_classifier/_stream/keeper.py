"""Writes what arrives for a trace to the store, as far as the run's limits allow."""

from faultside_classifier._store import Session, responses, unread
from faultside_classifier._store.payloads import Pieces, compress, request_of
from faultside_classifier._store.spans import PINNED, SpanWrites, held_heartbeats, load_pieces, take_parts
from faultside_classifier._store.traces import Trace
from faultside_classifier._stream.cache import Steps, deserves_pin
from faultside_classifier._stream.limits import Limits
from faultside_classifier._stream.results import Results
from faultside_collector._log import parts
from faultside_collector._otlp import OtlpError, RawSpan
from faultside_collector._otlp.decode import Parsed
from faultside_collector._otlp.logs import RESPONSE_ID
from faultside_collector._spans import Span
from faultside_collector._steps import Step

_LATEST_NS = 2**63 - 1
_SHARED_BYTES = 4096
"""Smaller spans are only compressed: looking for what they resend would cost more than it saves."""
Item = tuple[Step, Parsed]


class Keeper:
    """Lives for one transaction. `save` each trace that has changed, and `flush` at the end."""

    def __init__(self, session: Session, limits: Limits, results: Results) -> None:
        self._session = session
        self._limits = limits
        self._results = results
        self._writes = SpanWrites(session)
        self._responses: list[tuple[str, str]] = []

    def save(self, trace: Trace) -> None:
        self._writes.add(trace)

    def flush(self) -> None:
        self._writes.flush()
        responses.note(self._session, self._responses)
        if self._results.unread:
            unread.count(self._session, self._results.unread, self._results.now)

    def gather(self, trace: Trace, fragments: list[Parsed]) -> list[Parsed]:
        """The large spans whose last parts are among these. Other parts wait in the store."""
        spans: list[Parsed] = []
        try:
            wholes: dict[tuple[str, int], dict[int, bytes]] = {}
            for part in map(parts.part_of, fragments):
                wholes.setdefault((part.whole, part.count), {})[part.place] = part.data
            for (whole, count), new in wholes.items():
                spans += self._whole(trace, f"{whole}/{count}", count, new)
        except OtlpError as error:
            self._results.set_aside(self._session, "span", f"run {trace.id}", str(error))
        return spans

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

    def keep_finished(self, trace: Trace, carriers: list[Parsed], items: list[Item], steps: Steps | None) -> list[Step]:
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

    def keep_heartbeats(self, trace: Trace, beats: list[Item], finished: list[Step]) -> list[Step]:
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
            payload = request_of([parsed.raw()])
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


def _without_resent(parsed: Parsed, step: Step | None, pieces: Pieces) -> tuple[RawSpan, int]:
    """With how much the span adds to its run. A step that holds a whole history as one text pays for all of that."""
    raw, size = pieces.take_texts(parsed)
    return raw, max(size, len(step.input.text or "") + len(step.output.text or "")) if step else size
