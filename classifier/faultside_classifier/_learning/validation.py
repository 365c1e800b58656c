"""How well a model fitted to these runs would do on other tasks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from faultside_classifier._learning.examples import Example, NotEnoughData, check_enough
from faultside_classifier._learning.fitting import Array, fit, folds
from faultside_classifier._learning.risk_model import RiskModel, Training

FOLDS = 5
_MAX_DEALS = 5
_BANDS = 5
_RESAMPLES = 200


@dataclass(slots=True, frozen=True)
class Band:
    """The runs whose risk fell in one range."""

    low: float
    high: float
    runs: int
    mean_risk: float
    share_failed: float


@dataclass(slots=True, frozen=True)
class Report:
    runs: int
    failed_runs: int
    tasks: int
    auroc: float
    auroc_interval: tuple[float, float]
    """95%, from resampling whole tasks."""
    rules_auroc: float
    """Of the risk that the rules give with no model."""
    brier: float
    constant_brier: float
    """Of always answering the failure rate."""
    calibration_error: float
    """The gap between risk and share failed, averaged over the bands by their runs."""
    calibration: list[Band]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def learn(examples: Sequence[Example]) -> tuple[RiskModel, Report]:
    """A model fitted to all the examples, and its cross-validation. Raises NotEnoughData."""
    check_enough(examples)
    # With few runs, much hangs on which tasks share a fold, so the figures are averaged over several deals.
    deals = min(_MAX_DEALS, max(1, 1000 // len(examples)))
    report = _report(examples, np.array([held_out_risks(examples, seed) for seed in range(deals)]))
    training = Training(runs=report.runs, failed_runs=report.failed_runs, tasks=report.tasks, auroc=report.auroc)
    return fit(examples).model_copy(update={"training": training}), report


def held_out_risks(examples: Sequence[Example], seed: int) -> Array:
    """Each run's risk from a model that saw no run of its task, not even to choose words or to calibrate."""
    risks = np.zeros(len(examples))
    for train, test in folds(examples, FOLDS, seed):
        seen = [examples[row] for row in train]
        if len({example.failed for example in seen}) < 2:
            raise NotEnoughData("nearly all runs with one outcome come from a few tasks; add runs of other tasks")
        model = fit(seen)
        risks[test] = [model.score(examples[row].features)[0] for row in test]
    return risks


def _report(examples: Sequence[Example], risks: Array) -> Report:
    """`risks` has a row for each deal of the tasks into folds."""
    failed = np.array([example.failed for example in examples])
    names, tasks = np.unique([example.task for example in examples], return_inverse=True)
    bands = _bands(risks, failed)
    return Report(
        runs=len(examples),
        failed_runs=int(failed.sum()),
        tasks=len(names),
        auroc=_figure(np.mean([roc_auc_score(failed, row) for row in risks])),
        auroc_interval=_interval(risks, failed, tasks),
        rules_auroc=_figure(roc_auc_score(failed, [example.rule_risk for example in examples])),
        brier=_figure(np.mean((risks - failed) ** 2)),
        constant_brier=_figure(failed.var()),
        calibration_error=_figure(sum(abs(b.mean_risk - b.share_failed) * b.runs for b in bands) / len(examples)),
        calibration=bands,
    )


def _bands(risks: Array, failed: Array) -> list[Band]:
    places = np.minimum((risks * _BANDS).astype(int), _BANDS - 1)
    failed, deals = np.broadcast_to(failed, risks.shape), len(risks)
    return [
        Band(
            n / _BANDS,
            (n + 1) / _BANDS,
            max(1, round(rows.sum() / deals)),
            _figure(risks[rows].mean()),
            _figure(failed[rows].mean()),
        )
        for n in range(_BANDS)
        if (rows := places == n).any()
    ]


def _interval(risks: Array, failed: Array, tasks: Array) -> tuple[float, float]:
    draw, count = np.random.default_rng(0), int(tasks.max()) + 1
    figures = []
    for resample in range(_RESAMPLES):
        weights = np.bincount(draw.integers(count, size=count), minlength=count)[tasks]
        if weights[failed].any() and weights[~failed].any():
            figures.append(roc_auc_score(failed, risks[resample % len(risks)], sample_weight=weights))
    low, high = np.percentile(figures, (2.5, 97.5))
    return _figure(low), _figure(high)


def _figure(value: Any) -> float:
    return round(float(value), 4)
