"""Logistic regression on a run's features, weighted so as to carry over to tasks that it has not seen."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from faultside_classifier._learning.examples import Example
from faultside_classifier._learning.features import CHECKS, HEDGES, RULE_FIRED
from faultside_classifier._learning.risk_model import RiskModel

Array = np.ndarray[Any, Any]

_MAX_TERMS = 20_000
_INNER_FOLDS = 4
_TOLERANCE = 0.03
"""A recipe whose AUROC is lower by this much gets about a third of the best one's weight."""


# These scale features, and a larger scale is a weaker penalty on the weight.
_NUMBERS = 0.4
_TRUSTED = {RULE_FIRED: 3.0, HEDGES: 2.0, CHECKS: 2.0}
# What was asked and which tools ran tell much where tasks resemble each other, and mislead where they do not.
_WORDING = {"answer": 1.5, "replies": 0.7, "errors": 0.5, "follow-ups": 1.0, "model": 0.5}
_RECIPES = (
    _WORDING,
    {**_WORDING, "tools": 0.6, "request": 0.5, "arguments": 0.6},
    dict.fromkeys((*_WORDING, "tools", "request", "arguments"), 1.0),
)


def fit(examples: Sequence[Example]) -> RiskModel:
    """Blend the recipes by how well each does on tasks held out, and calibrate the blend on those same scores."""
    table = _Table(examples)
    failed = np.array([example.failed for example in examples])
    held_out = np.zeros((len(_RECIPES), len(examples)))
    weights, biases = [], []
    for row, recipe in enumerate(_RECIPES):
        scale = table.scale(recipe)
        scaled = (table.values @ sparse.diags(scale)).tocsr()
        for train, test in folds(examples, _INNER_FOLDS):
            if len(set(failed[train])) == 2:
                held_out[row, test] = _regress(scaled[train], failed[train]).decision_function(scaled[test])
        fitted = _regress(scaled, failed)
        weights.append(fitted.coef_[0] * scale)
        biases.append(fitted.intercept_[0])
    skill = np.array([roc_auc_score(failed, scores) for scores in held_out])
    blend = np.exp((skill - skill.max()) / _TOLERANCE)
    blend /= blend.sum()
    slope, shift = _calibration(blend @ held_out, failed)
    return table.model(slope * (blend @ np.array(weights)), slope * float(blend @ np.array(biases)) + shift)


def folds(examples: Sequence[Example], count: int, seed: int = 0) -> Iterator[tuple[list[int], list[int]]]:
    """Rows to train on and rows to test on. No task is in both, and both outcomes are spread over the folds."""
    runs = Counter((example.task, example.failed) for example in examples)
    totals = Counter(example.failed for example in examples)
    shares = {task: [runs[task, failed] / totals[failed] for failed in (False, True)] for task, _ in runs}
    loads = [[0.0, 0.0] for _ in range(count)]
    fold_of = {}
    draw = random.Random(seed)
    # Large tasks first, so that the small ones can even the folds out.
    for task, (good, bad) in sorted(shares.items(), key=lambda item: -sum(item[1]) * draw.uniform(0.5, 1.5)):
        fold = min(range(count), key=lambda fold: loads[fold][0] * good + loads[fold][1] * bad)
        fold_of[task] = fold
        loads[fold] = [loads[fold][0] + good, loads[fold][1] + bad]
    for fold in sorted(set(fold_of.values())):
        held = [fold_of[example.task] == fold for example in examples]
        yield [row for row, out in enumerate(held) if not out], [row for row, out in enumerate(held) if out]


def _regress(values: Any, failed: Array) -> Any:
    return LogisticRegression(solver="liblinear", intercept_scaling=5, random_state=0).fit(values, failed)


def _calibration(scores: Array, failed: Array) -> tuple[float, float]:
    """Platt's slope and shift. Where the scores tell nothing, the risk stays near the failure rate."""
    fitted = LogisticRegression().fit(scores[:, None], failed)
    slope = float(fitted.coef_[0, 0])
    if slope >= 0.05:
        return slope, float(fitted.intercept_[0])
    rate = float(failed.mean())
    return 0.05, float(np.log(rate / (1 - rate)) - 0.05 * scores.mean())


class _Table:
    """One row a run; a column for each number, then one for each term."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._names = sorted({name for example in examples for name in example.features.numbers})
        self._terms = _shared_terms(examples)
        numbers = np.array([[example.features.numbers.get(name, 0.0) for name in self._names] for example in examples])
        flags = np.isin(numbers, (0, 1)).all(axis=0)
        self._usual = np.where(flags, 0.0, numbers.mean(axis=0))
        # Two standard deviations put a count on the same footing as a flag. The floor reins in one that hardly varies.
        self._unit = np.where(flags, 1.0, 1 / np.maximum(2 * numbers.std(axis=0), 0.2))
        self._unit *= [_TRUSTED.get(name, 1.0) for name in self._names]
        terms = self._term_values(examples)
        self._rarity = np.sqrt((1 + np.log((1 + len(examples)) / (1 + terms.getnnz(axis=0)))) / 3)
        self.values = sparse.hstack([sparse.csr_matrix(numbers - self._usual), terms]).tocsr()

    def _term_values(self, examples: Sequence[Example]) -> Any:
        column_of = {term: column for column, term in enumerate(self._terms)}
        starts, columns, values = [0], [], []
        for example in examples:
            for place, terms in example.features.terms.items():
                known = [column_of[place, term] for term in terms if (place, term) in column_of]
                columns += known
                values += [len(terms) ** -0.5] * len(known) if known else []
            starts.append(len(columns))
        return sparse.csr_matrix((values, columns, starts), shape=(len(examples), len(self._terms)))

    def scale(self, recipe: Mapping[str, float]) -> Array:
        places = np.array([recipe.get(place, 0.0) for place, _ in self._terms])
        return np.concatenate([self._unit * _NUMBERS, self._rarity * places])

    def model(self, weights: Array, bias: float) -> RiskModel:
        rounded = [round(float(weight), 5) for weight in weights]
        terms: dict[str, dict[str, float]] = defaultdict(dict)
        for (place, term), weight in zip(self._terms, rounded[len(self._names) :], strict=True):
            if weight:
                terms[place][term] = weight
        numbers = {
            name: (weight, round(float(usual), 5))
            for name, weight, usual in zip(self._names, rounded, self._usual, strict=False)
        }
        return RiskModel(bias=round(bias, 5), numbers=numbers, terms=terms)


def _shared_terms(examples: Sequence[Example]) -> list[tuple[str, str]]:
    """A term that only one task uses says nothing of the next task, and is the likeliest to be private."""
    by_task: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        by_task[example.task].append(example)
    tasks: Counter[tuple[str, str]] = Counter()
    for alike in by_task.values():
        tasks.update(
            {(place, term) for each in alike for place, terms in each.features.terms.items() for term in terms}
        )
    shared = sorted((term for term, count in tasks.items() if count >= 2), key=lambda term: (-tasks[term], term))
    return sorted(shared[:_MAX_TERMS])
