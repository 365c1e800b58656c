"""How one variant did on its own."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.joining import best_known
from faultside_classifier._repair.compare import inference
from faultside_classifier._repair.compare.inference import Interval, Score
from faultside_classifier._repair.flaws.identity import cause_of, critical_violations, flaw_id, particulars

DEFAULT_VARIANT = "default"
_LARGEST_K = 100


@dataclass(slots=True, frozen=True)
class Traced:
    """The little that a comparison needs of a run's verdict."""

    side: str
    mode: str | None
    subject: str | None
    flaw: str | None
    location: str | None
    critical_violations: int
    duration_s: float | None
    tokens: int
    cost_usd: float | None

    @staticmethod
    def of(verdict: Verdict) -> "Traced":
        cause = cause_of(verdict)
        return Traced(
            best_known(verdict).fault_side or "unknown",
            cause.mode if cause else None,
            particulars(cause)[0] if cause else None,
            flaw_id(verdict),
            cause.location if cause else None,
            critical_violations(verdict),
            verdict.duration_s,
            verdict.input_tokens + verdict.output_tokens,
            verdict.cost_usd,
        )


@dataclass(slots=True, frozen=True)
class Trial:
    run_id: str
    variant: str
    task: str | None
    success: bool
    traced: Traced | None = None


@dataclass(frozen=True)
class Variant:
    name: str
    trials: Sequence[Trial]

    @cached_property
    def by_task(self) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for trial in self.trials:
            if trial.task is not None:
                wins, count = scores.get(trial.task, (0, 0))
                scores[trial.task] = (wins + trial.success, count + 1)
        return scores

    @cached_property
    def scores(self) -> list[Score]:
        """Of every task. A run that names no task is a task of its own."""
        return [*self.by_task.values(), *((int(trial.success), 1) for trial in self.trials if trial.task is None)]

    @property
    def success_rate(self) -> float:
        return sum(trial.success for trial in self.trials) / len(self.trials)

    @property
    def critical_runs(self) -> list[str]:
        return [trial.run_id for trial in self.trials if trial.traced and trial.traced.critical_violations]

    def rate_on(self, task: str) -> float:
        wins, count = self.by_task[task]
        return wins / count


def group_variants(trials: Iterable[Trial]) -> dict[str, Variant]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.variant, []).append(trial)
    return {name: Variant(name, groups[name]) for name in sorted(groups)}


@dataclass(slots=True, frozen=True, kw_only=True)
class TraceSummary:
    """Over the runs whose trace was given."""

    runs: int
    failures_by_side: dict[str, int]
    failures_by_mode: dict[str, int]
    critical_violations: int
    latency_p50_s: float | None
    latency_p95_s: float | None
    cost_per_accepted_usd: float | None
    tokens_per_accepted: float | None


@dataclass(slots=True, frozen=True, kw_only=True)
class Summary:
    runs: int
    tasks: int
    successes: int
    success_rate: float
    success_interval: Interval
    pass_hat_k: dict[str, float]
    pass_at_k: dict[str, float]
    tasks_with_k: dict[str, int]
    """How many tasks have at least k trials, and so count towards that k."""
    traces: TraceSummary | None


def summarise(variant: Variant) -> Summary:
    scores = variant.scores
    ks = range(1, min(max(count for _, count in scores), _LARGEST_K) + 1)
    return Summary(
        runs=len(variant.trials),
        tasks=len(scores),
        successes=sum(wins for wins, _ in scores),
        success_rate=variant.success_rate,
        success_interval=inference.rate_interval(scores),
        pass_hat_k={str(k): inference.pass_hat_k(scores, k) for k in ks},
        pass_at_k={str(k): inference.pass_at_k(scores, k) for k in ks},
        tasks_with_k={str(k): sum(count >= k for _, count in scores) for k in ks},
        traces=_summarise_traces(variant.trials),
    )


def _summarise_traces(trials: Sequence[Trial]) -> TraceSummary | None:
    runs = [trial.traced for trial in trials if trial.traced]
    if not runs:
        return None
    failures = [trial.traced for trial in trials if trial.traced and not trial.success]
    accepted = len(runs) - len(failures)
    durations = sorted(run.duration_s for run in runs if run.duration_s is not None)
    tokens = sum(run.tokens for run in runs)
    # One unpriced run would make the variant look cheaper than it is.
    priced = any(run.cost_usd is not None for run in runs) and all(
        run.cost_usd is not None for run in runs if run.tokens
    )
    return TraceSummary(
        runs=len(runs),
        failures_by_side=dict(Counter(run.side for run in failures).most_common()),
        failures_by_mode=dict(Counter(run.mode or "unknown" for run in failures).most_common()),
        critical_violations=sum(run.critical_violations for run in runs),
        latency_p50_s=_percentile(durations, 0.5),
        latency_p95_s=_percentile(durations, 0.95),
        cost_per_accepted_usd=sum(run.cost_usd or 0 for run in runs) / accepted if accepted and priced else None,
        tokens_per_accepted=tokens / accepted if accepted and tokens else None,
    )


def _percentile(ordered: Sequence[float], share: float) -> float | None:
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None
