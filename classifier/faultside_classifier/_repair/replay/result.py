"""What a replay showed."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan

from faultside_classifier._core.batch import verdicts_on
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.facts.ledger import Entry, ledger
from faultside_classifier._core.facts.past import conversation_of
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_classifier._core.wording import listed
from faultside_classifier._repair.replay.differences import Divergence
from faultside_classifier._repair.replay.entry import find_entry, load_entry, prepare
from faultside_classifier._repair.replay.naming import call_at_fault
from faultside_classifier._repair.replay.reach import compaction_behind, why_still_dropped, why_unproven
from faultside_classifier._repair.replay.recorded import RecordedCall, RecordedRun
from faultside_classifier._repair.replay.session import Session, span_id
from faultside_collector._assembly import assemble
from faultside_collector._otlp import decode_protobuf
from faultside_collector._runs import Run
from faultside_collector._spans import Span
from faultside_collector._step_reader import read_steps
from faultside_collector._steps import AgentStep, CompactionStep, ModelStep, Step, ToolStep


class Replayed:
    """Read it after the block has ended."""

    def __init__(self, session: Session, spans: Sequence[ReadableSpan], classifier: Classifier) -> None:
        self._session = session
        self._spans = spans
        self._classifier = classifier
        self.recorded = session.recorded

    def call(self, entry: str | Callable[..., Any] | None = None) -> None:
        """Start the run again, with the recorded arguments. An exception is the run's ending, and is not raised.

        `entry` is a function, `FILE.py:FUNCTION` or `MODULE:FUNCTION`. By default it is the recorded agent, looked
        for under the working directory.
        """
        function = entry if callable(entry) else load_entry(entry or find_entry(self.recorded, Path.cwd()))
        start = prepare(function, self.recorded)
        try:
            start()
        except Exception:
            if not self._session.trace_ids:
                raise

    @property
    def divergence(self) -> Divergence | None:
        """The first step that differs from the recording, or None if none does."""
        return self._session.divergence

    @property
    def verdict(self) -> Verdict:
        """On the replay, as far as it went."""
        return self._now[0]

    @property
    def ledger(self) -> list[Entry]:
        """What became of each thing that was sent in the replay."""
        return self._now[1]

    @property
    def recorded_verdict(self) -> Verdict:
        return self._then[0]

    @property
    def recorded_ledger(self) -> list[Entry]:
        return self._then[1]

    @cached_property
    def _now(self) -> tuple[Verdict, list[Entry]]:
        return judge(self.recorded, self.run, self._classifier)

    @cached_property
    def _then(self) -> tuple[Verdict, list[Entry]]:
        return judge(self.recorded, self.recorded.run, self._classifier)

    @cached_property
    def later_cause(self) -> Finding | None:
        """The root cause of a later turn in the file, if this one made it."""
        return later_cause(self.recorded, self._classifier)

    @property
    def harness_faults(self) -> list[Finding]:
        """Those of the replay that would fail a run, and any like the recorded root cause."""
        cause = self.recorded_verdict.root_cause
        return [
            finding
            for finding in self.verdict.findings
            if finding.fault_side == "harness" and not finding.recovered
            if finding.stability == "stable" or (cause and finding.mode == cause.mode)
        ]

    def why_not_fixed(self) -> str | None:
        """None if the replay came as far as the recorded root cause, and the harness made no fault up to there."""
        if faults := self.harness_faults:
            return f"{faults[0].mode}: {faults[0].summary}"
        if not self._session.made and self.divergence is None:
            return "the replay made no recorded call"
        if self.later_cause:
            return why_still_dropped(self.later_cause, self.run)
        if (cause := self.recorded_verdict.root_cause) is None:
            return str(self.divergence) if self.divergence else None
        # A prompt that differs ends the replay before an edit can do its harm again.
        needed = [(entry.item, entry.sent.text) for entry in self.recorded_ledger if entry.needed]
        for entry in self.ledger:
            if entry.fate == "edited" and (entry.item, entry.sent.text) in needed:
                return f"{cause.mode}: the {entry.item} that the run needed is still {entry.how}"
        return why_unproven(self._session, cause, self.run, call_at_fault(self.recorded, self.recorded_verdict))

    @property
    def ran(self) -> dict[str, RecordedCall]:
        """The calls whose bodies ran, by their new span ids."""
        return {span_id(call): recorded for call, recorded in self._session.ran.items()}

    @property
    def call_to_name(self) -> RecordedCall | None:
        """The call that the recorded fault lies within, if its body did not run."""
        call = call_at_fault(self.recorded, self.recorded_verdict)
        return None if call in self._session.ran.values() else call

    @property
    def notes(self) -> list[str]:
        """What a reader of the result must know."""
        recorded, session = self.recorded, self._session
        answered = {call.step.id for call in recorded.calls}
        undecorated = {
            step.name
            for step in recorded.steps.values()
            if isinstance(step, ToolStep) and not step.native
            if not any(near.id in answered for near in (*recorded.above(step), *recorded.beneath(step)))
        }
        unused = session.named - {name for call in session.ran for name in session.names_of(call)}
        partial = [str(call.number) for call in session.made if call.failed_unseen or _was_given_more(call.step)]
        notes = {
            "Tools that are not decorated run for real": undecorated,
            "Named, but never called": unused,
            "What these steps were given was recorded, and so compared, only in part": partial,
        }
        return [f"{text}: {listed(sorted(names))}." for text, names in notes.items() if names]

    @cached_property
    def spans(self) -> list[Span]:
        ours = [span for span in self._spans if span.context.trace_id in self._session.trace_ids]
        return decode_protobuf(encode_spans(ours).SerializeToString())

    @cached_property
    def run(self) -> Run:
        steps = {step.id: replace(step, service=self.recorded.run.service) for step in read_steps(self.spans)}
        # What went on inside a call that did not run is evidence still: without it, a hidden error would seem gone.
        ran = set(self._session.ran.values())
        for call, new_id in self._session.made.items():
            if call not in ran and (again := steps.get(new_id)):
                for step in self.recorded.beneath(call.step):
                    steps[step.id] = _moved(step, call.step, again)
        return assemble(self.spans[0].trace_id if self.spans else self.recorded.id, list(steps.values()))

    @property
    def agent(self) -> Step | None:
        return next((step for step in self.run.steps if isinstance(step, AgentStep) and step.native), None)


def judge(recorded: RecordedRun, run: Run, classifier: Classifier) -> tuple[Verdict, list[Entry]]:
    """`run` is the recorded one or its replay. Either is judged with the runs before it in the file."""
    judged = _judged([*(earlier.run for earlier in recorded.earlier), run], classifier)
    return next((verdict, ledger(each)) for each, verdict in judged if each.id == run.id)


def later_cause(recorded: RecordedRun, classifier: Classifier) -> Finding | None:
    conversation = conversation_of(recorded.run)
    later = {each.id for each in recorded.later if conversation and conversation_of(each.run) == conversation}
    if not later or not recorded.run.of(CompactionStep):
        return None
    runs = [each.run for each in (*recorded.earlier, recorded, *recorded.later)]
    causes = (verdict.root_cause for _, verdict in _judged(runs, classifier) if verdict.run_id in later)
    return next((cause for cause in causes if cause and compaction_behind(cause, recorded.run)), None)


def _judged(runs: Sequence[Run], classifier: Classifier) -> Iterator[tuple[Run, Verdict]]:
    """A flaw that is muted is still there to be fixed."""
    classifier = copy.copy(classifier)
    classifier.muted = None
    builders = [partial(replace, each, memo={}) for each in runs]
    return verdicts_on(((build(), build) for build in builders), classifier)


def _was_given_more(step: Step) -> bool:
    if isinstance(step, ModelStep):
        return step.messages_cut or any(message.content.cut for message in step.messages or ())
    return step.input.cut


def _moved(step: Step, then: Step, now: Step) -> Step:
    """To the same place within the call's new span."""
    scale = (now.end_ns - now.start_ns) / max(then.end_ns - then.start_ns, 1)
    start_ns, end_ns = (now.start_ns + int((time - then.start_ns) * scale) for time in (step.start_ns, step.end_ns))
    return replace(
        step, parent_id=now.id if step.parent_id == then.id else step.parent_id, start_ns=start_ns, end_ns=end_ns
    )
