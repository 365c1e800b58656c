"""Stored spans, read back as steps and runs. They are kept as OTLP, so a better dialect reader applies to old runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from faultside_classifier._store.base import Row, Session, batches
from faultside_classifier._store.payloads import Pieces, read_plain, request_of
from faultside_classifier._store.traces import Trace, get_traces, save_traces
from faultside_collector._assembly import assemble
from faultside_collector._assembly.tree import is_news
from faultside_collector._otlp.decode import Parsed, decode_packed, parse_packed
from faultside_collector._otlp.logs import LOG_SCOPE
from faultside_collector._runs import Gap, Run
from faultside_collector._spans import Span
from faultside_collector._step_reader import StepReader
from faultside_collector._steps import AgentStep, ConstraintStep, Step

PINNED = (AgentStep, ConstraintStep)
"""Steps that the live detectors need however long ago they came."""

_TOO_LARGE = Gap("run_too_large", "The run passed the server's size limit, and its later spans were left out.")
_CHUNKS_AT_ONCE = 64
_FLUSH_BYTES = 8 * 2**20


class SpanWrites:
    """Gathers the rows of many traces into a few statements. `add` a trace after its spans, and `flush` at the end."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._traces: list[Trace] = []
        self._chunks: list[Row] = []
        self._heartbeats: list[Row] = []
        self._finished: list[Row] = []
        self._parts: list[Row] = []
        self._bytes = 0

    def chunk(self, trace: Trace, payload: bytes, *, pinned: bool, shared: bool) -> None:
        self._chunks.append((trace.id, trace.spans, int(pinned), int(shared), payload))
        self._bytes += len(payload)

    def heartbeat(self, trace: Trace, step_id: str, seen_ns: int, payload: bytes) -> None:
        self._heartbeats.append((trace.id, step_id, seen_ns, payload))
        self._bytes += len(payload)

    def part(self, trace: Trace, whole: str, place: int, payload: bytes) -> None:
        self._parts.append((trace.id, whole, place, payload))
        self._bytes += len(payload)

    def finish_call(self, trace: Trace, step_id: str) -> None:
        self._finished.append((trace.id, step_id))

    def add(self, trace: Trace) -> None:
        self._traces.append(trace)
        if self._bytes > _FLUSH_BYTES:  # a small request can grow large, since each trace gets a copy of its resource
            self.flush()

    def flush(self) -> None:
        session = self._session
        save_traces(session, self._traces)
        session.many(
            "INSERT INTO chunks (trace_id, upto, pinned, shared, payload) VALUES (?, ?, ?, ?, ?)", self._chunks
        )
        session.many("DELETE FROM heartbeats WHERE trace_id = ? AND step_id = ?", self._finished)
        session.many(
            "INSERT INTO heartbeats (trace_id, step_id, seen_ns, payload) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (trace_id, step_id) DO UPDATE SET seen_ns = excluded.seen_ns, payload = excluded.payload",
            self._heartbeats,
        )
        session.many("INSERT INTO parts (trace_id, whole, place, payload) VALUES (?, ?, ?, ?)", self._parts)
        self._traces, self._chunks, self._heartbeats, self._finished, self._parts = [], [], [], [], []
        self._bytes = 0


def take_parts(session: Session, trace_id: str, whole: str, wanted: set[int]) -> tuple[set[int], dict[int, bytes]]:
    """Which parts of a large span are stored and, if all the wanted ones are, those parts, which are then deleted."""
    where, keys = "FROM parts WHERE trace_id = ? AND whole = ?", [trace_id, whole]
    held = {place for (place,) in session.rows(f"SELECT place {where}", keys)}
    return held, dict(session.rows(f"DELETE {where} RETURNING place, payload", keys)) if held and wanted <= held else {}


def held_heartbeats(session: Session, trace_id: str) -> dict[str, tuple[int, int]]:
    """For each running call: when it was last seen, and the size of that heartbeat."""
    sql = "SELECT step_id, seen_ns, LENGTH(payload) FROM heartbeats WHERE trace_id = ?"
    return {step_id: (seen_ns, size) for step_id, seen_ns, size in session.rows(sql, [trace_id])}


@dataclass(slots=True)
class Reading:
    """How far a run has been read. Whoever goes on with it shares messages with what came before."""

    reader: StepReader = field(default_factory=StepReader)
    pieces: Pieces = field(default_factory=Pieces)


def load_steps(session: Session, trace_id: str, reading: Reading | None = None, *, after: int = 0) -> dict[str, Step]:
    """Steps by id, in order of arrival. With `after`: those past that many spans, the pinned and the unfinished."""
    reading = reading or Reading()
    spans: list[Span] = []
    in_pieces: set[int] = set()
    early: set[str] = set()
    for upto, pinned, shared, parsed in _chunks(session, trace_id, reading.pieces, after):
        for place, each in enumerate(parsed, upto - len(parsed)):
            span = each.span
            if place < after and span.scope != LOG_SCOPE:
                if not pinned:
                    continue
                early.add(span.span_id)
            spans.append(span)
            if shared:
                in_pieces.add(id(span))
    spans += [each.span for each in _heartbeats(session, trace_id)]

    def restore(span: Span) -> Span:
        return reading.pieces.restore(span) if id(span) in in_pieces else span

    steps: dict[str, Step] = {}
    for step in reading.reader.read_all(spans, restore=restore):
        if is_news(step, steps.get(step.id)) and (step.id not in early or isinstance(step, PINNED)):
            steps[step.id] = step
    return steps


def load_pieces(session: Session, trace_id: str) -> Pieces:
    pieces = Pieces()
    sql = "SELECT payload FROM chunks WHERE trace_id = ? AND shared = 1 ORDER BY upto"
    for (payload,) in session.rows(sql, [trace_id]):
        pieces.read(payload)
    return pieces


def stored_requests(session: Session, trace_id: str) -> Iterator[bytes]:
    """The run's spans as they arrived, redacted, in plain OTLP requests of one span each. Joined, they are one request.

    Log records are in the spans that carry them, and a call that is still running is in its latest heartbeat.
    """
    pieces = Pieces()
    for _, _, shared, parsed in _chunks(session, trace_id, pieces, 0):
        yield from (request_of([pieces.restore_raw(each.raw()) if shared else each.raw()]) for each in parsed)
    yield from (request_of([each.raw()]) for each in _heartbeats(session, trace_id))


def stored_spans(session: Session, trace_id: str) -> list[Span]:
    """All in memory at once, resent messages included. For a long run, prefer `stored_requests`."""
    return [span for request in stored_requests(session, trace_id) for span in decode_packed(request)]


def _chunks(
    session: Session, trace_id: str, pieces: Pieces, after: int
) -> Iterator[tuple[int, int, int, list[Parsed]]]:
    sql = "SELECT upto FROM chunks WHERE trace_id = ? AND (upto > ? OR pinned = 1 OR shared = 1) ORDER BY upto"
    # A few at a time, so that a large run's payloads are not all in memory beside its spans.
    for some in batches([upto for (upto,) in session.rows(sql, [trace_id, after])], _CHUNKS_AT_ONCE):
        sql = "SELECT upto, pinned, shared, payload FROM chunks WHERE trace_id = ? AND upto IN ({}) ORDER BY upto"
        for upto, pinned, shared, payload in session.rows_in(sql, some, [trace_id]):
            yield upto, pinned, shared, parse_packed(pieces.read(payload)) if shared else read_plain(payload)


def _heartbeats(session: Session, trace_id: str) -> list[Parsed]:
    rows = session.rows("SELECT payload FROM heartbeats WHERE trace_id = ? ORDER BY seen_ns", [trace_id])
    return [each for (payload,) in rows for each in read_plain(payload)]


def assemble_stored(run_id: str, steps: Iterable[Step], *, cut: bool, partial: bool = False) -> Run:
    return assemble(run_id, list(steps), gaps=[_TOO_LARGE] if cut else [], partial=partial or cut)


def load_run(session: Session, run_id: str) -> Run | None:
    """The run as far as it has arrived, or None if its spans are not stored."""
    trace = get_traces(session, [run_id]).get(run_id)
    if trace is None or not trace.is_run:
        return None
    return assemble_stored(run_id, load_steps(session, run_id).values(), cut=trace.cut, partial=not trace.closes)
