"""A learned risk model: a weighted sum of a run's features, kept as JSON and scored in plain Python."""

import heapq
import json
import math
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._learning.features import Features, features_of
from faultside_collector._runs import Run

FORMAT = "faultside-risk-model"
VERSION = 1

_DRIVERS = 5
_PLAIN_FAILURE = 0.95
_Weight = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False, strict=True)]


class RiskModelError(ValueError):
    """The message says why the data is not a usable model."""


class Training(BaseModel):
    """What the model was fitted to and how it did on tasks held out. Scoring does not use it."""

    runs: int
    failed_runs: int
    tasks: int
    auroc: float | None = None


class RiskModel(BaseModel):
    """The log-odds of failure are `bias`, plus a term for each number, plus a term for each word or name."""

    model_config = ConfigDict(frozen=True)

    format: Literal["faultside-risk-model"] = "faultside-risk-model"
    version: Literal[1] = 1
    training: Training | None = None
    bias: _Weight
    numbers: dict[str, tuple[_Weight, _Weight]]
    """The weight of each, and the usual value from which it is measured."""
    terms: dict[str, dict[str, _Weight]]
    """Weights by place. Each is divided by the root of how many terms the run has in that place."""

    def __call__(self, run: Run, verdict: Verdict) -> tuple[float, list[tuple[str, float]]]:
        """The risk, and the features that moved its log-odds most."""
        risk, drivers = self.score(features_of(run, verdict))
        if verdict.failure is not None and risk < _PLAIN_FAILURE:
            lift = _log_odds(_PLAIN_FAILURE) - _log_odds(risk)
            return _PLAIN_FAILURE, [("the trace shows the failure", round(lift, 2)), *drivers[:-1]]
        return risk, drivers

    def score(self, features: Features) -> tuple[float, list[tuple[str, float]]]:
        parts = [
            (weight * (features.numbers.get(name, 0.0) - usual), "", name)
            for name, (weight, usual) in self.numbers.items()
        ]
        for place, terms in features.terms.items():
            if terms and (weights := self.terms.get(place)):
                share = 1 / math.sqrt(len(terms))
                parts += [(weights[term] * share, place, term) for term in terms if term in weights]
        log_odds = self.bias + math.fsum(part[0] for part in parts)
        strongest = heapq.nlargest(_DRIVERS, ((abs(effect), place, name, effect) for effect, place, name in parts))
        drivers = [
            (f"{place}: {name}" if place else name, round(effect, 2))
            for size, place, name, effect in strongest
            if size >= 0.005
        ]
        return round(0.5 + math.tanh(log_odds / 2) / 2, 6), drivers

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json"), indent=1, allow_nan=False) + "\n"


def _log_odds(risk: float) -> float:
    risk = max(risk, 1e-6)
    return math.log(risk / (1 - risk))


def parse_risk_model(data: bytes) -> RiskModel:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RiskModelError(f"not a risk model, which is JSON written by `faultside learn` ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise RiskModelError("not a risk model; `faultside learn` writes one")
    if document.get("version") != VERSION:
        raise RiskModelError(
            f"this risk model has format version {document.get('version')!r:.20}, and this faultside reads version "
            f"{VERSION}; upgrade faultside, or run `faultside learn` again"
        )
    try:
        return RiskModel.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:100]
        raise RiskModelError(f"the risk model is damaged at {where}: {first['msg'].lower()}") from None
