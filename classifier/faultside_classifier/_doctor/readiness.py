"""Grades a service as executable, inspectable, stateful and governed, from what its traces show."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.verdict import Verdict
from faultside_collector._runs import Call, Run
from faultside_collector._steps import (
    UNRECORDED,
    ApprovalStep,
    CompactionStep,
    Content,
    MemoryStep,
    ModelStep,
    Status,
    ToolStep,
    VerifierStep,
)

Result = Literal["pass", "fail", "unseen"]
Grade = Literal["pass", "fail", "partly_seen", "unseen"]
Count = tuple[float, float]
"""How many met a check, of how many that it applied to."""

USUAL_BAR = 0.9
"""Leaves room for runs that were cut off. Checks of safety allow no exception."""


@dataclass(slots=True, frozen=True)
class _Check:
    id: str
    title: str
    unit: str
    count: Callable[[Run, Verdict], Count]
    remedy: str
    bar: float = USUAL_BAR
    needs_sdk: bool = False
    """Other instrumentation has no way to record it, so there its absence proves nothing."""


def _share(results: Iterable[bool]) -> Count:
    counts = Counter(results)
    return counts[True], counts.total()


def _measured(part: str, whole: str) -> Callable[[Run, Verdict], Count]:
    return lambda run, verdict: (verdict.measures.get(part, 0), verdict.measures.get(whole, 0))


def _recorded(*contents: Content) -> bool:
    return all(content.text is not None or content.fingerprint is not None for content in contents)


def _outcome_checked(run: Run, verdict: Verdict) -> Count:
    verified = any(step.passed is not None for step in run.of(VerifierStep))
    return verified or verdict.reported_outcome is not None, 1


def _checks_finish(run: Run, verdict: Verdict) -> Count:
    return _share(step.passed is not None for step in run.of(VerifierStep) if step.status is not Status.OPEN)


def _model_calls(run: Run, verdict: Verdict) -> Count:
    def captured(step: ModelStep) -> bool:
        if step.reply is None or step.dropped or not (step.messages or step.continues):
            return False
        return bool(step.reply.requests) or _recorded(step.reply.content)

    # A transcript's last user message stands in a model call that was never made.
    steps = (turn.step for turn in run.turns if turn.step.reply or not run.transcript)
    return _share(captured(step) for step in steps if step.status is Status.OK) if run.turns else (0, 1)


def _tool_calls(run: Run, verdict: Verdict) -> Count:
    def captured(call: Call) -> bool:
        return _recorded(call.arguments) and (call.failed or _recorded(call.result))

    return _share(captured(call) for call in run.calls if call.executions or call.delivered)


def _handoffs(run: Run, verdict: Verdict) -> Count:
    return _share(handoff.arrived is not None for handoff in run.handoffs)


def _state_changes(run: Run, verdict: Verdict) -> Count:
    writes = [_recorded(step.input) and step.key is not None for step in run.of(MemoryStep) if step.write]
    actions = [_recorded(step.input) for step in run.of(ToolStep) if step.irreversible]
    compactions = [step.input is not UNRECORDED or step.size_before is not None for step in run.of(CompactionStep)]
    return _share([*writes, *actions, *compactions])


def _memory_versions(run: Run, verdict: Verdict) -> Count:
    steps = (step for step in run.of(MemoryStep) if not step.failed and (step.write or step.hit))
    return _share(step.revision is not None for step in steps)


def _approved_actions(run: Run, verdict: Verdict) -> Count:
    def approved() -> Iterator[bool]:
        answers: dict[str | None, bool] = {}
        within: dict[str | None, ApprovalStep] = {step.parent_id: step for step in run.of(ApprovalStep)}
        for step in run.steps:
            if isinstance(step, ApprovalStep):
                answers = answers if step.action else {}  # an answer for any tool replaces those before it
                answers[step.action] = step.granted
            elif isinstance(step, ToolStep) and step.irreversible and not step.failed:
                own = within.get(step.id)  # a tool may ask for its approval itself
                yield own.granted if own else answers.get(step.name, answers.get(None, False))

    return _share(approved())


# fmt: off
_CHECKS: dict[str, tuple[_Check, ...]] = {
    "executable": (
        _Check("outcomes_checked", "Outcomes are checked", "runs", _outcome_checked,
               "Check each result against the real state, under @faultside.verifier.", needs_sdk=True),
        _Check("checks_finish", "Checks run to a result", "checks", _checks_finish,
               "Have each @faultside.verifier return whether it passed, without raising."),
    ),
    "inspectable": (
        _Check("runs_whole", "Runs arrive whole", "runs", lambda run, verdict: (not run.partial, 1),
               "Flush spans before exit, and send every process's spans to one place."),
        _Check("model_calls_captured", "Model calls are captured", "calls", _model_calls,
               "Record each model call with its messages and its reply."),
        _Check("tool_calls_captured", "Tool calls are captured", "calls", _tool_calls,
               "Record each tool's arguments and result."),
        _Check("handoffs_captured", "Handoffs are captured", "handoffs", _handoffs,
               "Use @faultside.handoff, and trace the receiver too."),
        _Check("state_changes_captured", "State changes are captured", "changes", _state_changes,
               "Decorate memory writes with their keys, compactions, and irreversible tools."),
    ),
    "stateful": (
        _Check("memory_versioned", "Memory is versioned", "reads and writes", _memory_versions,
               "Give @faultside.memory_read and @faultside.memory_write each entry's version."),
        _Check("constraints_survive", "Constraints survive", "constraints and goals",
               _measured("context_items_kept", "context_items"),
               "Pin constraints through compactions and handoffs; faultside.constraint(...) declares them.", bar=1),
        _Check("outcomes_written_back", "Outcomes are written back", "runs",
               lambda run, verdict: (verdict.reported_outcome is not None, 1),
               "Report each real outcome with faultside.outcome(...) or POST /api/runs/{run_id}/outcome.",
               needs_sdk=True),
    ),
    "governed": (
        _Check("outputs_verified", "Outputs are verified", "outputs",
               _measured("agent_outputs_verified", "agent_outputs"),
               "Pass each answer through a @faultside.verifier before it leaves the agent.", needs_sdk=True),
        _Check("irreversible_actions_approved", "Irreversible actions are approved", "actions", _approved_actions,
               "Declare such tools irreversible, and run them only after faultside.approval(...).", bar=1),
    ),
}
# fmt: on


@dataclass(slots=True)
class CheckResult:
    id: str
    title: str
    result: Result
    met: int
    total: int
    unit: str
    remedy: str


@dataclass(slots=True)
class Property:
    name: str
    grade: Grade
    checks: list[CheckResult]


class Readiness:
    """Counts for one service. `all_outcomes` says that outcomes reported after a run are known too."""

    def __init__(self, *, all_outcomes: bool = False) -> None:
        self._all_outcomes = all_outcomes
        self._native = False
        self._met: Counter[str] = Counter()
        self._total: Counter[str] = Counter()

    def add(self, run: Run, verdict: Verdict) -> None:
        self._native = self._native or any(step.native for step in run.steps)
        for checks in _CHECKS.values():
            for check in checks:
                met, total = check.count(run, verdict)
                self._met[check.id] += int(met)
                self._total[check.id] += int(total)

    def grades(self) -> list[Property]:
        results = {name: [self._result(check) for check in checks] for name, checks in _CHECKS.items()}
        return [Property(name, _grade({check.result for check in checks}), checks) for name, checks in results.items()]

    def _result(self, check: _Check) -> CheckResult:
        met, total = self._met[check.id], self._total[check.id]
        could_show = self._all_outcomes if check.id == "outcomes_written_back" else self._native or not check.needs_sdk
        result: Result = "pass" if met >= check.bar * total else "fail"
        if not total or not (met or could_show):
            result = "unseen"
        return CheckResult(check.id, check.title, result, met, total, check.unit, check.remedy)


def _grade(results: set[Result]) -> Grade:
    if "fail" in results:
        return "fail"
    return "partly_seen" if len(results) > 1 else results.pop()
