"""Sends each record of a file to the reader of its format, and says what could not be read."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from faultside._attributes import OUTCOME
from faultside_collector._dialects import read_step
from faultside_collector._files import exports, protobuf
from faultside_collector._files.archive import open_archive
from faultside_collector._files.format import Format, LineFormat, SessionPart
from faultside_collector._files.formats import FORMATS
from faultside_collector._files.lookalikes import lookalike_record, lookalike_text
from faultside_collector._files.problems import BadInput, Problem
from faultside_collector._files.records import Record, Unreadable, read_records
from faultside_collector._files.sources import Bytes, Source, ZipArchive, open_source, text_chunks
from faultside_collector._files.spool import Spool, SpoolError
from faultside_collector._files.tally import Tally
from faultside_collector._files.transcript import Transcript
from faultside_collector._otlp import Batch, OtlpError, RawSpan, read_protobuf, signal_of
from faultside_collector._otlp.decode import decode_batch
from faultside_collector._spans import Span
from faultside_collector._steps import OutcomeStep
from faultside_collector._values import to_text

_WHOLE_RECORDS = [each for each in FORMATS if isinstance(each, Format)]
_LONG_LISTS = [long for each in _WHOLE_RECORDS for long in each.lists]
_LATE_OUTCOME = f"{OUTCOME}run_id".encode()
_PATIENCE = 100
"""Unreadable records held back while it is still unknown whether a file holds traces at all."""


class FileReader:
    """Gives the file's transcripts, and leaves its spans and the parts of its sessions in the spool."""

    def __init__(self, source: Source, spool: Spool, tally: Tally, on_error: Callable[[Problem], None]) -> None:
        self._source = source
        self._spool = spool
        self._tally = tally
        self._on_error = on_error
        self._recognised = False
        self._held: list[Unreadable] = []
        self._problems = 0
        self._damaged = False
        self._lookalike: Problem | None = None
        self._among_prose = False
        self._member = ""
        self._spans: list[Span] = []
        self._unnamed = (0, 0)
        """The last line on which a transcript was found, and how many were found on it."""

    def read(self, on_progress: Callable[[], None]) -> Iterator[Transcript]:
        def advance(size: int) -> None:
            self._tally.read_bytes += size
            on_progress()

        stream = None
        try:
            try:
                with open_source(self._source, advance) as stream:
                    yield from self._read_stream(stream)
            except ZipArchive:
                yield from self._read_archive()
        except BadInput as error:
            self._report(0, str(error))
        self._close(stream.failure if stream else None)

    def _read_stream(self, stream: Bytes) -> Iterator[Transcript]:
        if not stream.head and not stream.failure:
            self._tally.empty_files.append(self._source.name)
        elif seems := lookalike_text(stream.head):
            self._unknown(0, seems, lookalike=True)
        elif protobuf.is_protobuf(stream.head):
            for request in protobuf.read_requests(stream):
                try:
                    self._gather(read_protobuf(request, signal_of(request)), 0)
                except OtlpError as error:
                    self._report(0, str(error))
        else:
            yield from self._read_json(stream)

    def _read_archive(self) -> Iterator[Transcript]:
        with open_archive(self._source) as archive:
            members = [member for each in _WHOLE_RECORDS if each.members for member in each.members(archive)]
            if not members:
                raise ZipArchive
            for name, shared in members:
                self._member = f"{name}: "
                try:
                    yield from self._read_record(archive.load(name) | shared, 0)
                except BadInput as error:
                    self._report(0, str(error))

    def _read_json(self, stream: Bytes) -> Iterator[Transcript]:
        for record, found in _with_lines_joined(read_records(text_chunks(stream), _LONG_LISTS)):
            if isinstance(found, LineFormat) and found.among_prose:
                self._allow_prose()
            if isinstance(record, Record):
                yield from self._read_record(record.value, record.line, found)
                self._gather_exported(record.line)
            else:
                self._pass_on(record)
            if self._problems > _PATIENCE and not (self._recognised or self._expected or found):
                return

    def _read_record(self, value: Any, line: int, found: Format | LineFormat | None = None) -> Iterator[Transcript]:
        found = found or _format_of(value, _WHOLE_RECORDS)
        if found is None:
            if value != {}:
                seems = lookalike_record(value) if isinstance(value, dict) else None
                self._unknown(line, seems or _not_traces(value), lookalike=bool(seems))
            return
        part = None
        try:
            for part in found.read(value):
                if isinstance(part, dict):
                    yield from self._read_record(part, line)
                    continue
                self._recognise()
                if isinstance(part, Span):
                    self._spans.append(part)
                elif isinstance(part, Batch):
                    self._gather(part, line)
                elif isinstance(part, SessionPart):
                    self._spool.add(part.session_id, part)
                elif self._is_new(part, line):
                    yield part
            self._tally.other_records += part is None
        except SpoolError:
            raise
        except Exception as error:  # a record that trips up its reader must not cost the others
            self._recognise()
            self._report(line, _cause(found.name, error))

    def _gather_exported(self, line: int) -> None:
        spans, self._spans = self._spans, []
        if not spans:
            return
        try:
            self._gather(exports.to_batch(spans), line)
        except (OtlpError, RecursionError) as error:
            self._report(line, _cause("spans", error))
            return
        for trace_id, name in exports.own_trace_ids(spans):
            self._spool.add(trace_id, name)

    def _gather(self, batch: Batch, line: int) -> None:
        self._recognise()
        self._tally.other_records += batch.ignored
        for reason in batch.reasons:
            self._report(line, reason)
        if more := batch.rejected - len(batch.reasons):
            self._report(line, f"{more} more spans are invalid")
        traces: dict[bytes, list[RawSpan]] = defaultdict(list)
        for span in batch.spans:
            traces[span.trace_id].append(span)
            if _LATE_OUTCOME in span.data:
                step = read_step(decode_batch(Batch([span]))[0])
                if isinstance(step, OutcomeStep) and step.run_id:
                    self._tally.note_outcome(step.run_id, step.end_ns, step.success)
        for trace_id, spans in traces.items():
            self._spool.add(trace_id, spans)

    def _is_new(self, transcript: Transcript, line: int) -> bool:
        """Also settles its id."""
        if transcript.id is None:
            place = self._unnamed[1] + 1 if self._unnamed[0] == line else 1
            self._unnamed = (line, place)
            transcript.id = f"{self._source.name}:{line}" + (f".{place}" if place > 1 else "")
        if self._spool.count(to_text(transcript)) > 1:
            self._tally.repeats += 1
            return False
        if transcript.shared_id and (number := self._spool.count(transcript.id)) > 1:
            transcript.id += f"#{number}"
        transcript.file = self._source.name
        return True

    @property
    def _expected(self) -> bool:
        return self._source.named or self._source.named_like_traces

    def _allow_prose(self) -> None:
        self._among_prose = True
        held, self._held = self._held, []
        self._problems = 0
        for each in held:
            self._pass_on(each)

    def _recognise(self) -> None:
        self._recognised = True
        while self._held:
            self._on_error(self._problem(self._held.pop(0)))

    def _unknown(self, line: int, cause: str, *, lookalike: bool) -> None:
        if lookalike and self._lookalike is None:
            self._lookalike = Problem(self._source.name, line or None, cause)
        self._pass_on(Unreadable(line, cause), damaged=False)

    def _report(self, line: int, cause: str) -> None:
        self._pass_on(Unreadable(line, self._member + cause))

    def _pass_on(self, bad: Unreadable, *, damaged: bool = True) -> None:
        if bad.prose and self._among_prose:
            self._tally.other_records += 1
            return
        self._problems += 1
        self._damaged |= damaged
        if self._recognised:
            self._on_error(self._problem(bad))
        elif len(self._held) < _PATIENCE:
            self._held.append(bad)

    def _problem(self, bad: Unreadable) -> Problem:
        return Problem(self._source.name, bad.line or None, bad.cause)

    def _close(self, failure: str | None) -> None:
        """A file with nothing readable in it gets one message, not one a line."""
        if self._held and (self._source.named or (self._source.named_like_traces and self._damaged)):
            first, more = self._lookalike or self._problem(self._held[0]), self._problems - 1
            rest = f" (and {more:,} more; nothing in the file could be read)" if more else ""
            self._on_error(Problem(first.file, first.line, first.cause + rest))
        elif self._held and self._lookalike:
            self._tally.lookalikes.append(self._lookalike)
        elif self._held:
            self._tally.skipped_files.append(self._source.name)
        if failure:
            self._on_error(Problem(self._source.name, None, failure))


def _format_of(value: Any, formats: Sequence[Format | LineFormat] = FORMATS) -> Format | LineFormat | None:
    return next((each for each in formats if each.recognises(value)), None) if isinstance(value, dict) else None


def _not_traces(value: Any) -> str:
    if not isinstance(value, dict):
        return f"expected a JSON object, not {json.dumps(value)[:40]}"
    return f"not a trace or a transcript of any known format (its keys: {', '.join(key[:30] for key in [*value][:5])})"


def _cause(format_name: str, error: Exception) -> str:
    if isinstance(error, BadInput | OtlpError):
        return str(error)
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    return f"this seems to be {format_name}, but its reader raised {type(error).__name__}: {error}"


def _with_lines_joined(
    records: Iterator[Record | Unreadable],
) -> Iterator[tuple[Record | Unreadable, Format | LineFormat | None]]:
    """Each record with its format. Those of a `LineFormat` that belong together become one, which holds their list."""
    joined: tuple[Record, LineFormat] | None = None
    for record in records:
        if isinstance(record, Unreadable):
            yield record, joined and joined[1]
            continue
        value = record.value
        if joined:
            first, lines = joined
            if record.array == first.array and isinstance(value, dict) and lines.continues(value, first.value):
                first.value.append(value)
                continue
            yield joined
            joined = None
        if isinstance(value, list) and value and _format_of(value[0]):
            yield from _with_lines_joined(Record(record.line, item) for item in value)
        elif isinstance(found := _format_of(value), LineFormat):
            joined = Record(record.line, [value], record.array), found
        else:
            yield record, found
    if joined:
        yield joined
