"""The SDK's hook during a replay: finds each call in the recording, or finds that it is not there."""

import contextlib
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import Any

from opentelemetry import trace

from faultside import _attributes as attr
from faultside._recording import Recording
from faultside._state import settings
from faultside_classifier._repair.replay import answers, differences
from faultside_classifier._repair.replay.answers import Cancelled
from faultside_classifier._repair.replay.differences import Divergence, Kind
from faultside_classifier._repair.replay.recorded import ANSWERED, RecordedCall, RecordedRun, ReplayError, title_of
from faultside_collector._assembly.stubs import fill_stubs
from faultside_collector._dialects import read_step
from faultside_collector._spans import Span
from faultside_collector._steps import HandoffStep, ModelStep, Status, Step


class Session:
    def __init__(self, recorded: RecordedRun, named: Collection[str], ignore: Sequence[str]) -> None:
        self.recorded = recorded
        self.named = frozenset([named] if isinstance(named, str) else named)
        try:
            self.ignore = [re.compile(pattern) for pattern in ([ignore] if isinstance(ignore, str) else ignore)]
        except re.error as error:
            raise ReplayError(f"{error.pattern!r} is not a regular expression: {error}") from None
        self.divergence: Divergence | None = None
        self.error: ReplayError | None = None
        self.made: dict[RecordedCall, str] = {}
        """The recorded calls that were made again, with their new span ids."""
        self.ran: dict[Recording, RecordedCall] = {}
        """Those among them whose bodies run."""
        self.trace_ids: set[int] = set()
        self._lock = threading.RLock()
        self._with_originals: list[Step] = []
        """Model calls that carried messages for which later ones have stubs."""
        self._sent: dict[RecordedCall, list[str] | None] = {}

    @property
    def halted(self) -> bool:
        return self.divergence is not None or self.error is not None

    def hook(self, call: Recording, arguments: dict[str, Any] | None) -> None:
        self.trace_ids.add(call.run.trace_id)
        if call.kind in ANSWERED:
            try:
                with self.deciding():
                    self._decide(call, arguments)
            except Cancelled:
                call.answer_with(answers.cancel)

    @contextlib.contextmanager
    def deciding(self) -> Iterator[None]:
        """Whatever goes wrong, even a fault of our own, ends the replay and never lets the real thing happen."""
        with self._lock:
            if self.halted:
                raise Cancelled
            try:
                yield
            except ReplayError as error:
                self.error = error
            except Exception as error:
                self.error = ReplayError(f"the replay failed: {type(error).__name__}: {error}")
                self.error.__cause__ = error
            if self.halted:
                raise Cancelled

    def _decide(self, call: Recording, arguments: dict[str, Any] | None) -> None:
        if not call.span.is_recording() or not settings.capture_content:
            raise ReplayError("replay compares spans, so sampling must be off and content capture on")
        name, target = call.declared[attr.CALLEE_NAME], call.plan.target
        if call.kind == "handoff" and self._is_local_handoff(call):
            return None
        runs = bool(self.named & self.names_of(call))
        if target is None:
            return self._block(call, name, runs, told=arguments is not None)
        if (recorded := self.match(call)) is None:
            return self.unmatched(call, arguments or {})
        if runs:
            self.ran[call] = recorded
        else:
            self.answer(call, recorded, arguments or {})
        return None

    @staticmethod
    def names_of(call: Recording) -> set[str]:
        name = call.declared[attr.CALLEE_NAME]
        return {name, call.plan.target.name if call.plan.target else name}

    def _block(self, call: Recording, name: str, runs: bool, *, told: bool) -> None:
        if not runs:
            raise ReplayError(
                f"{title_of(call.kind, name)} is a `with` block, whose body cannot be skipped; "
                f"decorate a function instead, or name {name} to let it run"
            )
        if not told:
            # Until it says what it was given, it is taken for the next of its name.
            if waiting := self._waiting(call):
                self.ran[call], self.made[waiting[0]] = waiting[0], span_id(call)
            else:
                self.unmatched(call, {})
        elif call in self.ran:
            del self.made[self.ran.pop(call)]
            if recorded := self.match(call):
                self.ran[call] = recorded
            else:
                self.unmatched(call, {})

    def _is_local_handoff(self, call: Recording) -> bool:
        """Only if the recording has handoffs like it, and all of them stayed in the process."""
        left = {each.step.id for each in self.recorded.calls}
        handoffs = [step for step in self.recorded.steps.values() if isinstance(step, HandoffStep) and step.native]
        file = PurePath(call.declared.get(attr.CODE_FILE, "")).name
        alike = [step for step in handoffs if step.name == call.known(attr.CALLEE_NAME)]
        alike = alike or [step for step in handoffs if PurePath((step.location or "").rpartition(":")[0]).name == file]
        return bool(alike) and not any(step.id in left for step in alike)

    def remaining(self) -> list[RecordedCall]:
        """The recorded calls that the code has yet to make."""
        open_to = {None, *self.ran.values()}
        return [each for each in self.recorded.calls if each not in self.made and each.within in open_to]

    def _waiting(self, call: Recording) -> list[RecordedCall]:
        name = call.known(attr.CALLEE_NAME)
        named = call.kind in ("tool", "retrieval")
        return [each for each in self.remaining() if each.kind == call.kind and (not named or each.step.name == name)]

    def same(self, call: Recording, among: Sequence[RecordedCall]) -> RecordedCall | None:
        """By content rather than by order, which differs from run to run where calls are concurrent."""
        given: dict[bool, list[str]] = {}
        for recorded in among:
            if recorded.failed_unseen:
                if recorded is among[0]:
                    return recorded
                continue
            if (expected := self.expected(recorded)) is None:
                raise ReplayError(f"what {recorded} was given was not recorded, or content was off")
            if recorded.step.native not in given:
                given[recorded.step.native] = self.given(call, recorded)
            if expected == given[recorded.step.native]:
                return recorded
        return None

    def match(self, call: Recording) -> RecordedCall | None:
        if recorded := self.same(call, self._waiting(call)):
            self.made[recorded] = span_id(call)
        return recorded

    def expected(self, recorded: RecordedCall) -> list[str] | None:
        if recorded not in self._sent:
            lines = differences.sent(recorded.step, recorded.attributes, exact=recorded.step.native)
            self._sent[recorded] = lines and differences.masked(lines, self.ignore)
        return self._sent[recorded]

    def given(self, call: Recording, like: RecordedCall | None) -> list[str]:
        attributes = {**call.declared, **call.attributes}
        step = read_step(Span("0" * 32, span_id(call), None, call.plan.span_name, 0, 0, attributes))
        if isinstance(step, ModelStep):
            if like and not like.step.native and getattr(like.step, "tools", None) is None:
                step.tools = None
            if any(message.ref for message in step.messages or ()):
                self._with_originals.append(step)
                step = fill_stubs(self._with_originals)[-1]
        lines = differences.sent(step, attributes, exact=like is None or like.step.native)
        return differences.masked(lines or (), self.ignore)

    def unmatched(self, call: Recording, arguments: dict[str, Any]) -> None:
        title, remaining = title_of(call.kind, call.known(attr.CALLEE_NAME)), self.remaining()
        agent = call.declared.get(attr.CALLER_NAME)
        if nearest := min(self._waiting(call), key=lambda each: each.step.caller != agent, default=None):
            changes = differences.diff(self.expected(nearest) or (), self.given(call, nearest))
            if call.kind == "llm":
                self.diverge("prompt", nearest, "the model would be shown something else", changes)
            else:
                self.diverge("arguments", nearest, f"{title} is given something else", changes)
        else:
            following = remaining[0] if remaining else None
            recorded = f"has {following.title}" if following else "ends"
            changes = differences.diff((), self.given(call, None))
            self.diverge("extra_call", following, f"the code comes to {title}, where the recording {recorded}", changes)

    def diverge(self, kind: Kind, at: RecordedCall | None, summary: str, changes: str = "") -> None:
        number = at.number if at else len(self.recorded.calls) + 1
        self.divergence = Divergence(kind, number, at.step.id if at else None, summary, changes)

    def answer(self, call: Recording, recorded: RecordedCall, arguments: dict[str, Any]) -> None:
        answers.answer(call, recorded, arguments)

    def finish(self, agent: Step | None) -> None:
        """The code has ended by itself. `agent` is its outermost."""
        counted = {turn.step.id for turn in self.recorded.run.turns}
        for left in self.remaining():
            if not left.elsewhere and (left.step.native or left.within is None) and self._counts(left, counted):
                changes = differences.diff(self.expected(left) or (), ())
                return self.diverge("missing_call", left, f"the code ends without {left.title}", changes)
        if (recorded := self.recorded.agent) and agent and recorded.status is not Status.OPEN:
            then, now = (differences.masked(differences.ending(step), self.ignore) for step in (recorded, agent))
            if then != now:
                self.diverge("ending", None, f"{agent.name} ends in another way", differences.diff(then, now))
        return None

    def _counts(self, left: RecordedCall, turns: Collection[str]) -> bool:
        """Two instrumentors' records of one model call are one call."""
        return left.step.native or any(step.id in turns for step in (left.step, *self.recorded.beneath(left.step)))


def span_id(call: Recording) -> str:
    return trace.format_span_id(call.span.get_span_context().span_id)
