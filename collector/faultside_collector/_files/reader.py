"""From files to runs: transcripts as they come, then the traces and sessions that were gathered."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial

from faultside_collector._assembly import assemble, is_agent_step
from faultside_collector._dialects.common import evaluations_of
from faultside_collector._files.exports import hex_id
from faultside_collector._files.one_file import FileReader
from faultside_collector._files.problems import Problem
from faultside_collector._files.sources import find_sources
from faultside_collector._files.spool import Key, Spool, SpoolError
from faultside_collector._files.tally import Tally
from faultside_collector._files.transcript import Transcript, to_run
from faultside_collector._otlp import Batch, RawSpan
from faultside_collector._otlp.decode import decode_batch
from faultside_collector._otlp.logs import LOG_SCOPE
from faultside_collector._runs import Run
from faultside_collector._spans import Span
from faultside_collector._step_reader import read_steps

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
            yield from FileReader(source, self._spool, self._tally, self._on_error).read(self._on_progress)

    def spans(self, run_id: str) -> list[Span]:
        """Those of a run that came as a trace, with the carriers of its log records. A transcript has none."""
        return _decoded(self._spool.parts(bytes.fromhex(hex_id(run_id, 32))))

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


def _decoded(parts: list[list[RawSpan] | str]) -> list[Span]:
    return [span for part in parts if isinstance(part, list) for span in decode_batch(Batch(part))]


def _trace_run(trace_id: str, parts: list[list[RawSpan] | str], tally: Tally) -> Run | None:
    """A part that is text is the id by which the tool that exported the trace knows it."""
    run_id = next((part for part in parts if isinstance(part, str)), trace_id)
    spans = _decoded(parts)
    steps = read_steps(spans)
    run = assemble(run_id, steps) if any(map(is_agent_step, steps)) else None
    for unread in {step.id: step.unread for step in (run.steps if run else steps) if step.unread}.values():
        tally.note_unread(unread)
    for carrier in (span for span in spans if span.scope == LOG_SCOPE and span.parent_id is None):
        if graded := [each.success for each in evaluations_of(carrier) if each.success is not None]:
            tally.note_outcome(run_id, carrier.events[-1].time_ns, all(graded))
    if run:
        return run
    tally.logs_alone += not steps
    tally.other_traces += bool(steps) and not any(step.unread for step in steps)
    return None
