"""Tries interventions on a failed run, several times over, and says what they show about whose fault it was."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import FaultSide, Verdict
from faultside_classifier._judge.panel import Endpoint
from faultside_classifier._repair.compare.factorial import Cell
from faultside_classifier._repair.replay.block import replay, replaying
from faultside_classifier._repair.replay.live import Edits, LiveSession
from faultside_classifier._repair.replay.recorded import RecordedRun, ReplayError
from faultside_collector._spans import Span

Bearing = Literal["supports", "refutes", "open"]

_ENOUGH = 2
"""Decided trials, for a cell to count."""
_RECORDED = "the recorded run"
_SIDES_OF_INPUT = ("harness", "environment", "owner")


@dataclass(slots=True, frozen=True)
class Trial:
    cell: Cell
    number: int
    run_id: str
    took_effect: bool
    """A live model was asked, and was shown something else if that was the intervention."""
    failed: bool | None
    """None if the trial could not be taken to its end."""
    note: str
    fault_side: FaultSide | None = None
    spans: Sequence[Span] = ()


@dataclass(slots=True, frozen=True)
class Experiment:
    verdict: Verdict
    """On the recorded run."""
    start: int
    trials: list[Trial]
    bearing: Bearing
    """On the verdict's side."""
    reason: str


def experiment(
    recorded: RecordedRun,
    entry: str | Callable[..., Any] | None,
    classifier: Classifier,
    *,
    model: Endpoint | None,
    new_model: Endpoint | None,
    edits: Edits,
    start: int | None = None,
    times: int = 3,
    run: Collection[str] = (),
    ignore: Sequence[str] = (),
    offline: bool = False,
) -> Experiment:
    """`model` stands for the recorded one. Edits, and code that has changed since the recording, are a new harness."""
    _check(recorded, edits, start)
    with replay(recorded, run=run, ignore=ignore, offline=offline, classifier=classifier) as plain:
        plain.call(entry)
    verdict, divergence = plain.recorded_verdict, plain.divergence
    start = start or min(edits.results, default=divergence.step if divergence else _step_at_fault(recorded, verdict))
    cells: dict[Cell, tuple[Endpoint | None, Edits]] = {}
    if divergence is None:
        cells |= {"baseline": (model, Edits()), "new_model": (new_model, Edits())}
    if divergence or edits:
        cells |= {"new_harness": (model, edits), "new_both": (new_model, edits)}
    trials = []
    if divergence:
        # The old code is gone, so the recording is the only run of it.
        trials.append(
            Trial("baseline", 0, recorded.id, True, _failed(verdict), _RECORDED, verdict.fault_side, recorded.spans)
        )
    for cell, (endpoint, changes) in cells.items():
        for number in range(times) if endpoint else ():
            assert endpoint is not None
            session = LiveSession(recorded, run, ignore, endpoint, start, changes)
            trials.append(_trial(cell, number, session, entry, classifier, offline))
    return Experiment(verdict, start, trials, *bearing_on(verdict.fault_side, trials))


def _check(recorded: RecordedRun, edits: Edits, start: int | None) -> None:
    for number in (*edits.results, start or 1):
        if not 1 <= number <= len(recorded.calls):
            raise ReplayError(f"there is no step {number}; the recording has {len(recorded.calls)}")
    for number in edits.results:
        if recorded.calls[number - 1].kind == "llm":
            raise ReplayError(f"step {number} is a model call, which has no result to edit; edit a message instead")


def _step_at_fault(recorded: RecordedRun, verdict: Verdict) -> int:
    """The model call that made the fault or, if it was not a model's, the first to see it."""
    models = [call for call in recorded.calls if call.kind == "llm"]
    step = recorded.steps.get(verdict.root_cause.span_id or "") if verdict.root_cause else None
    if step is None or not models:
        return 1
    before = [call.number for call in models if call.step.start_ns <= step.start_ns]
    after = [call.number for call in models if call.step.start_ns >= step.start_ns]
    return (before[-1:] or after)[0] if verdict.fault_side == "model" else (after or before[-1:])[0]


def _trial(cell: Cell, number: int, session: LiveSession, entry: Any, classifier: Classifier, offline: bool) -> Trial:
    stopped = None
    try:
        with replaying(session, classifier, offline) as replayed:
            replayed.call(entry)
    except ReplayError as error:
        stopped = str(error)
    verdict = replayed.verdict
    took_effect = session.live_calls > 0 and (session.shown_something_else or cell in ("baseline", "new_model"))
    # A fault that was made before a trial had to stop is a fault all the same.
    failed = _failed(verdict) if stopped is None else (verdict.outcome == "failed" or None)
    cause = verdict.root_cause
    note = f"{cause.mode}: {cause.summary}" if failed and cause else stopped or verdict.outcome
    return Trial(cell, number, verdict.run_id, took_effect, failed, note, verdict.fault_side, replayed.spans)


def _failed(verdict: Verdict) -> bool | None:
    return {"failed": True, "ok": False, "recovered": False}.get(verdict.outcome)


def bearing_on(side: FaultSide | None, trials: Sequence[Trial]) -> tuple[Bearing, str]:
    """An intervention cures a run if two thirds of its decided trials succeed."""

    def success(cell: Cell) -> float | None:
        ends = [
            trial.failed for trial in trials if trial.cell == cell and trial.took_effect and trial.failed is not None
        ]
        is_recording = cell == "baseline" and any(trial.note == _RECORDED for trial in trials)
        return ends.count(False) / len(ends) if len(ends) >= (1 if is_recording else _ENOUGH) else None

    baseline, harness, model = success("baseline"), success("new_harness"), success("new_model")
    input_cures, model_cures = (rate is not None and rate >= 2 / 3 for rate in (harness, model))
    if side not in ("model", *_SIDES_OF_INPUT):
        return "open", "The verdict names no side that an intervention could test."
    if harness is None and model is None:
        return "open", f"No intervention took effect in {_ENOUGH} trials that reached an end."
    if baseline is not None and baseline > 1 / 3:
        return "open", "The run often succeeds with no intervention, so a success shows nothing."
    if input_cures and model_cures:
        return "open", "Another model cures the run, and so does a change to what the model is given."
    if input_cures:
        return "supports" if side != "model" else "refutes", "A change to what the model is given cures the run."
    if model_cures:
        return "supports" if side == "model" else "refutes", "Another model, given the same, cures the run."
    sides_since = {trial.fault_side for trial in trials if trial.cell == "new_harness" and trial.failed}
    if side != "model" and harness == 0 and sides_since == {"model"}:
        return "refutes", "With that fault gone, the run failed every time through the model."
    if harness == 0 and sides_since and side not in sides_since:
        others = ", ".join(sorted(map(str, sides_since)))
        return "open", f"That fault is gone, but the run still fails, now on the side: {others}."
    return "open", "No intervention cured the run. Two models may share a weakness, and an edit may miss the fault."
