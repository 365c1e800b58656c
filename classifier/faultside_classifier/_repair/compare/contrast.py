"""A candidate against the baseline, and the rules that turn the difference into a recommendation."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.wording import counted
from faultside_classifier._repair.compare import inference
from faultside_classifier._repair.compare.inference import ALPHA, Interval
from faultside_classifier._repair.compare.variants import Variant

RULES = (
    "Reject if any run of the candidate has a critical violation, whatever its success rate.",
    "Reject if it is clearly worse than the baseline, and promote if it is clearly better.",
    "Clearly means that the 95% interval of the difference excludes zero and that an exact test gives p <= 0.05.",
    "Anything else is inconclusive.",
)
_SMALLEST_DIFFERENCE = 0.05
"""No amount of data settles a difference of zero, so sample sizes aim for at least this one."""

Direction = Literal["better", "worse", "unclear"]


@dataclass(slots=True, frozen=True, kw_only=True)
class Effect:
    """A change in success rate."""

    difference: float
    interval: Interval | None
    p_value: float
    tasks: int | None
    """How many tasks it is paired on. None where the runs name no tasks."""
    direction: Direction


@dataclass(slots=True, frozen=True, kw_only=True)
class Contrast:
    effect: Effect | None
    """None if the two variants have no task in common."""
    fixed: list[str]
    broken: list[str]
    """Tasks whose success rate rose, and fell."""
    only_in_baseline: int
    only_in_candidate: int
    recommendation: Literal["promote", "reject", "inconclusive"]
    reason: str
    more_tasks: int | None
    """Roughly how many more tasks would settle an inconclusive result. Without tasks: runs of each variant."""


def paired_effect(changes: Sequence[float]) -> Effect:
    """From one change per task."""
    changes = [round(change, 12) for change in changes]  # or 0.3 - 0.1 - 0.2 would count as a change
    p_value = inference.sign_test(sum(change > 0 for change in changes), sum(change < 0 for change in changes))
    return _effect(statistics.fmean(changes), inference.mean_interval(changes), p_value, len(changes))


def _unpaired_effect(baseline: Variant, candidate: Variant) -> Effect:
    old, new = ((sum(trial.success for trial in side.trials), len(side.trials)) for side in (baseline, candidate))
    p_value = min(1.0, 2 * min(inference.chance_of_so_few(new, old), inference.chance_of_so_few(old, new)))
    interval = inference.unpaired_interval(baseline.scores, candidate.scores)
    return _effect(candidate.success_rate - baseline.success_rate, interval, p_value, None)


def _effect(difference: float, interval: Interval | None, p_value: float, tasks: int | None) -> Effect:
    # The exact test is there because a bootstrap of a few tasks that all moved one way has no width at all.
    direction: Direction = "unclear"
    if interval and p_value <= ALPHA:
        direction = "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "unclear"
    return Effect(difference=difference, interval=interval, p_value=p_value, tasks=tasks, direction=direction)


def shared_tasks(*variants: Variant) -> list[str]:
    return sorted(task for task in variants[0].by_task if all(task in other.by_task for other in variants[1:]))


def contrast(baseline: Variant, candidate: Variant) -> Contrast:
    changes = {task: candidate.rate_on(task) - baseline.rate_on(task) for task in shared_tasks(baseline, candidate)}
    effect = None
    if changes:
        effect = paired_effect(list(changes.values()))
    elif not baseline.by_task and not candidate.by_task:
        effect = _unpaired_effect(baseline, candidate)

    recommendation: Literal["promote", "reject", "inconclusive"] = "inconclusive"
    more = None
    if critical := candidate.critical_runs:
        recommendation = "reject"
        reason = (
            f"{counted(len(critical), 'run')} broke a critical constraint, such as {critical[0]} "
            f"(baseline: {len(baseline.critical_runs)})."
        )
    elif effect is None:
        reason = "It has no task in common with the baseline. Run both on the same tasks."
    elif effect.direction == "unclear":
        more, reason = _what_would_settle(effect, list(changes.values()), baseline, candidate)
    else:
        recommendation = "promote" if effect.direction == "better" else "reject"
        reason = f"It is clearly {effect.direction} than the baseline."
        if recommendation == "promote" and (unseen := sum(trial.traced is None for trial in candidate.trials)):
            reason += f" Critical constraints were not checked in {counted(unseen, 'run')} without a trace."
    return Contrast(
        effect=effect,
        fixed=[task for task, change in changes.items() if change > 0],
        broken=[task for task, change in changes.items() if change < 0],
        only_in_baseline=len(baseline.by_task) - len(changes),
        only_in_candidate=len(candidate.by_task) - len(changes),
        recommendation=recommendation,
        reason=reason,
        more_tasks=more,
    )


def _what_would_settle(
    effect: Effect, changes: Sequence[float], baseline: Variant, candidate: Variant
) -> tuple[int, str]:
    difference = max(abs(effect.difference), _SMALLEST_DIFFERENCE)
    if changes:
        have, needed = len(changes), inference.tasks_needed(changes, difference)
    else:
        have = min(len(baseline.trials), len(candidate.trials))
        needed = inference.runs_needed((baseline.success_rate + candidate.success_rate) / 2, difference)
    # The estimate can fall short of what was already run without a result; a quarter more is then the next step.
    more = int(float(f"{max(needed - have, have // 4, 1):.2g}"))
    what = counted(more, "more task") if changes else f"{counted(more, 'more run')} of each"
    return more, f"Roughly {what} would settle a difference of {difference * 100:.0f} points."
