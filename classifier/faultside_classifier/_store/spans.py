"""Stored spans, read back as steps and runs. They are kept as OTLP, so a better dialect reader applies to old runs."""

from collections.abc import Iterable, Iterator

from faultside_classifier._store.base import Row, Session, batches
from faultside_classifier._store.traces import Trace, get_traces, save_traces
from faultside_collector._assembly import assemble
from faultside_collector._assembly.tree import is_news
from faultside_collector._dialects import step_of
from faultside_collector._otlp.decode import decode_packed
from faultside_collector._runs import Gap, Run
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
        self._bytes = 0

    def chunk(self, trace: Trace, payload: bytes, *, pinned: bool) -> None:
        self._chunks.append((trace.id, trace.spans, int(pinned), payload))
        self._bytes += len(payload)

    def heartbeat(self, trace: Trace, step_id: str, seen_ns: int, payload: bytes) -> None:
        self._heartbeats.append((trace.id, step_id, seen_ns, payload))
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
        session.many("INSERT INTO chunks (trace_id, upto, pinned, payload) VALUES (?, ?, ?, ?)", self._chunks)
        session.many("DELETE FROM heartbeats WHERE trace_id = ? AND step_id = ?", self._finished)
        session.many(
            "INSERT INTO heartbeats (trace_id, step_id, seen_ns, payload) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (trace_id, step_id) DO UPDATE SET seen_ns = excluded.seen_ns, payload = excluded.payload",
            self._heartbeats,
        )
        self._traces, self._chunks, self._heartbeats, self._finished, self._bytes = [], [], [], [], 0


def held_heartbeats(session: Session, trace_id: str) -> dict[str, tuple[int, int]]:
    """For each running call: when it was last seen, and the size of that heartbeat."""
    sql = "SELECT step_id, seen_ns, LENGTH(payload) FROM heartbeats WHERE trace_id = ?"
    return {step_id: (seen_ns, size) for step_id, seen_ns, size in session.rows(sql, [trace_id])}


def load_steps(session: Session, trace_id: str, *, after: int = 0) -> dict[str, Step]:
    """Steps by id, in order of arrival. With `after`: those past that many spans, the pinned and the unfinished."""
    steps: dict[str, Step] = {}
    for step in _read(session, trace_id, after):
        if is_news(step, steps.get(step.id)):
            steps[step.id] = step
    return steps


def _read(session: Session, trace_id: str, after: int) -> Iterator[Step]:
    sql = "SELECT upto FROM chunks WHERE trace_id = ? AND (upto > ? OR pinned = 1) ORDER BY upto"
    # A few at a time, so that a large run's payloads are not all in memory beside its steps.
    for some in batches([upto for (upto,) in session.rows(sql, [trace_id, after])], _CHUNKS_AT_ONCE):
        sql = "SELECT upto, pinned, payload FROM chunks WHERE trace_id = ? AND upto IN ({}) ORDER BY upto"
        for upto, pinned, payload in session.rows_in(sql, some, [trace_id]):
            spans = decode_packed(payload)
            earlier = max(0, after - (upto - len(spans)))
            if pinned:
                yield from (step for step in map(step_of, spans[:earlier]) if isinstance(step, PINNED))
            yield from map(step_of, spans[earlier:])
    for (payload,) in session.rows("SELECT payload FROM heartbeats WHERE trace_id = ? ORDER BY seen_ns", [trace_id]):
        yield from map(step_of, decode_packed(payload))


def assemble_stored(run_id: str, steps: Iterable[Step], *, cut: bool, partial: bool = False) -> Run:
    return assemble(run_id, list(steps), gaps=[_TOO_LARGE] if cut else [], partial=partial or cut)


def load_run(session: Session, run_id: str) -> Run | None:
    """The run as far as it has arrived, or None if its spans are not stored."""
    trace = get_traces(session, [run_id]).get(run_id)
    if trace is None or not trace.is_run:
        return None
    return assemble_stored(run_id, load_steps(session, run_id).values(), cut=trace.cut, partial=not trace.closes)
