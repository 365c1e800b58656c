"""Sends each record to the reader of its format, and gathers the parts of each run."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from faultside._attributes import OUTCOME
from faultside_collector._assembly import assemble, is_agent_step
from faultside_collector._dialects import read_step
from faultside_collector._files import protobuf
from faultside_collector._files.format import Format, LineFormat, SessionPart
from faultside_collector._files.formats import FORMATS
from faultside_collector._files.problems import BadInput, Problem
from faultside_collector._files.records import Record, Unreadable, read_records
from faultside_collector._files.sources import Bytes, Source, find_sources, open_source, text_chunks
from faultside_collector._files.spool import Key, Spool, SpoolError
from faultside_collector._files.transcript import Transcript, to_run
from faultside_collector._otlp import Batch, OtlpError, RawSpan, encode_json, read_protobuf
from faultside_collector._otlp.decode import decode_batch
from faultside_collector._otlp.from_json import read_document
from faultside_collector._runs import Run
from faultside_collector._spans import Span
from faultside_collector._steps import OutcomeStep
from faultside_collector._values import to_text

_LONG_LISTS = [long for each in FORMATS if isinstance(each, Format) for long in each.lists]
_LATE_OUTCOME = f"{OUTCOME}run_id".encode()
_PATIENCE = 100
"""Unreadable records held back while it is still unknown whether a file holds traces at all."""


@dataclass(slots=True)
class Tally:
    """How far the reading has got, and what it passed over."""

    total_bytes: int | None = None
    """None where a pipe is read."""
    read_bytes: int = 0
    gathered: int = 0
    """Traces and sessions, which become runs once all input is read."""
    finished: int = 0
    """How many of those have."""
    skipped_files: list[str] = field(default_factory=list)
    """Found in a folder, and not traces."""
    empty_files: list[str] = field(default_factory=list)
    other_traces: int = 0
    """Traces with no agent, model or tool span."""
    other_records: int = 0
    """Logs, metrics, and Claude Code's notices and partial messages."""
    repeats: int = 0
    """Transcripts that had been read already."""
    late_outcomes: dict[str, OutcomeStep] = field(default_factory=dict)
    """The latest outcome that was reported for a run from outside it, by run id."""


Again = Callable[[], Run | None]


class Reading:
    """Every run in the files and folders; `-` is standard input. Bad input is reported and the rest is still read.

    A transcript comes as soon as it is whole. Traces and sessions come last, in order of first appearance, each with
    a way to build it again that works until the reading is closed.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        on_error: Callable[[Problem], None],
        tally: Tally | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._paths, self._on_error, self._on_progress = paths, on_error, on_progress
        self._tally = tally or Tally()
        self._spool = Spool()

    def __iter__(self) -> Iterator[tuple[Run, Again | None]]:
        tally = self._tally
        try:
            for transcript in self.transcripts():
                if run := self._guarded(str(transcript.id), partial(to_run, transcript)):
                    yield run, None
            tally.gathered = len(self._spool)
            for key in self._spool:
                tally.finished += 1
                self._on_progress()
                if run := self._gathered(key, tally):
                    yield run, partial(self._gathered, key, None)
        except SpoolError as error:
            self._on_error(Problem("temporary file", None, f"{error}; set TMPDIR to a folder with more room"))

    def transcripts(self) -> Iterator[Transcript]:
        """The first half of the reading: all else is left in the spool."""
        sources = find_sources(self._paths, self._on_error)
        sizes = [source.size for source in sources if source.size is not None]
        self._tally.total_bytes = sum(sizes) if len(sizes) == len(sources) else None
        for source in sources:
            yield from _File(source, self._spool, self._tally, self._on_error).read(self._on_progress)

    def close(self) -> None:
        self._spool.close()

    def _gathered(self, key: Key, tally: Tally | None) -> Run | None:
        parts = self._spool.parts(key)
        if isinstance(key, str):
            return self._guarded(key, lambda: to_run(parts[0].finish(key, [part.data for part in parts])))
        return self._guarded(key.hex(), partial(_trace_run, key.hex(), parts, tally or Tally()))

    def _guarded(self, run_id: str, build: Again) -> Run | None:
        try:
            return build()
        except Exception as error:  # one run that trips up a reader must not cost the others
            self._on_error(Problem.of_crash(run_id, error))
            return None


def read_runs(paths: Iterable[str | os.PathLike[str]], on_error: Callable[[Problem], None]) -> Iterator[Run]:
    with closing(Reading(paths, on_error)) as reading:
        yield from (run for run, _ in reading)


def _trace_run(trace_id: str, parts: list[list[RawSpan]], tally: Tally) -> Run | None:
    steps = [read_step(span) for part in parts for span in decode_batch(Batch(part))]
    if any(map(is_agent_step, steps)):
        return assemble(trace_id, steps)
    tally.other_traces += 1
    return None


class _File:
    def __init__(self, source: Source, spool: Spool, tally: Tally, on_error: Callable[[Problem], None]) -> None:
        self._source = source
        self._spool = spool
        self._tally = tally
        self._on_error = on_error
        self._recognised = False
        self._held: list[Problem] = []
        self._problems = 0
        self._damaged = False
        self._unnamed = (0, 0)
        """The last line on which a transcript was found, and how many were found on it."""

    def read(self, on_progress: Callable[[], None]) -> Iterator[Transcript]:
        def advance(size: int) -> None:
            self._tally.read_bytes += size
            on_progress()

        stream = None
        try:
            with open_source(self._source, advance) as stream:
                if not stream.head and not stream.failure:
                    self._tally.empty_files.append(self._source.name)
                elif protobuf.is_protobuf(stream.head):
                    self._read_protobuf(stream)
                else:
                    yield from self._read_json(stream)
        except BadInput as error:
            self._report(None, str(error))
        self._close(stream.failure if stream else None)

    def _read_protobuf(self, stream: Bytes) -> None:
        for request in protobuf.read_requests(stream):
            try:
                self._gather(read_protobuf(request), None)
            except OtlpError as error:
                self._report(None, str(error))

    def _read_json(self, stream: Bytes) -> Iterator[Transcript]:
        for record, found in _with_lines_joined(read_records(text_chunks(stream), _LONG_LISTS)):
            if isinstance(record, Unreadable):
                self._report(record.line, record.cause)
            else:
                spans: list[Span] = []
                yield from self._read_record(record.value, record.line, spans, found)
                if spans:
                    self._gather(read_document(encode_json(spans)), record.line)
            if self._problems > _PATIENCE and not (self._recognised or self._expected):
                return

    def _read_record(
        self, value: Any, line: int, spans: list[Span], known: Format | LineFormat | None
    ) -> Iterator[Transcript]:
        found = known or _format_of(value)
        if found is None:
            if value != {}:
                self._report(line, _not_traces(value), damaged=False)
            return
        part = None
        try:
            for part in found.read(value):
                if isinstance(part, dict):
                    yield from self._read_record(part, line, spans, None)
                    continue
                self._recognise()
                if isinstance(part, Span):
                    spans.append(part)
                elif isinstance(part, Batch):
                    self._gather(part, line)
                elif isinstance(part, SessionPart):
                    self._spool.add(part.session_id, part)
                elif self._is_new(part, line):
                    yield part
            self._tally.other_records += part is None
        except (BadInput, OtlpError, RecursionError) as error:
            self._recognise()
            self._report(line, "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error))

    def _gather(self, batch: Batch, line: int | None) -> None:
        self._recognise()
        for reason in batch.reasons:
            self._report(line, reason)
        if more := batch.rejected - len(batch.reasons):
            self._report(line, f"{more} more spans are invalid")
        traces: dict[bytes, list[RawSpan]] = defaultdict(list)
        for span in batch.spans:
            traces[span.trace_id].append(span)
            if _LATE_OUTCOME in span.data:
                self._note_outcome(span)
        for trace_id, spans in traces.items():
            self._spool.add(trace_id, spans)

    def _note_outcome(self, span: RawSpan) -> None:
        step = read_step(decode_batch(Batch([span]))[0])
        if isinstance(step, OutcomeStep) and step.run_id:
            known = self._tally.late_outcomes.get(step.run_id, step)
            self._tally.late_outcomes[step.run_id] = max(known, step, key=lambda each: (each.end_ns, each.id))

    def _place(self, line: int) -> str:
        """The id of a transcript that has none."""
        place = self._unnamed[1] + 1 if self._unnamed[0] == line else 1
        self._unnamed = (line, place)
        return f"{self._source.name}:{line}" + (f".{place}" if place > 1 else "")

    def _is_new(self, transcript: Transcript, line: int) -> bool:
        transcript.id = transcript.id or self._place(line)
        new = self._spool.is_new(to_text(transcript))
        self._tally.repeats += not new
        return new

    @property
    def _expected(self) -> bool:
        return self._source.named or self._source.named_like_traces

    def _recognise(self) -> None:
        self._recognised = True
        while self._held:
            self._on_error(self._held.pop(0))

    def _report(self, line: int | None, cause: str, *, damaged: bool = True) -> None:
        problem = Problem(self._source.name, line, cause)
        self._problems += 1
        self._damaged |= damaged
        if self._recognised:
            self._on_error(problem)
        elif len(self._held) < _PATIENCE:
            self._held.append(problem)

    def _close(self, failure: str | None) -> None:
        """A file with nothing readable in it gets one message, not one a line."""
        if self._held and not (self._source.named or (self._source.named_like_traces and self._damaged)):
            self._tally.skipped_files.append(self._source.name)
        elif self._held:
            first, more = self._held[0], self._problems - 1
            rest = f" (and {more:,} more; nothing in the file could be read)" if more else ""
            self._on_error(Problem(first.file, first.line, first.cause + rest))
        if failure:
            self._on_error(Problem(self._source.name, None, failure))


def _format_of(value: Any) -> Format | LineFormat | None:
    return next((each for each in FORMATS if each.recognises(value)), None) if isinstance(value, dict) else None


def _not_traces(value: Any) -> str:
    if not isinstance(value, dict):
        return f"expected a JSON object, not {json.dumps(value)[:40]}"
    return f"not a trace or a transcript of any known format (its keys: {', '.join(key[:30] for key in [*value][:5])})"


def _with_lines_joined(
    records: Iterator[Record | Unreadable],
) -> Iterator[tuple[Record | Unreadable, Format | LineFormat | None]]:
    """Each record with its format. Those of a `LineFormat` that belong together become one, which holds their list."""
    joined: tuple[Record, LineFormat] | None = None
    for record in records:
        if isinstance(record, Unreadable):
            yield record, None
            continue
        value = record.value
        if joined:
            first, lines = joined
            if record.array == first.array and isinstance(value, dict) and lines.continues(value, first.value):
                first.value.append(value)
                continue
            yield joined
            joined = None
        listed = isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
        found = _format_of(value[0] if listed else value)
        if not isinstance(found, LineFormat):
            yield from ((Record(record.line, item), None) for item in value) if listed and found else [(record, found)]
        elif listed:
            yield record, found
        else:
            joined = Record(record.line, [value], record.array), found
    if joined:
        yield joined
