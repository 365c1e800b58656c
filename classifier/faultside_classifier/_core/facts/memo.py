"""Analyses that several detectors share are made once for each run."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, cast

from faultside_collector._runs import Run

T = TypeVar("T")


def once_per_run(analyse: Callable[[Run], T]) -> Callable[[Run], T]:
    @wraps(analyse)
    def remembered(run: Run) -> T:
        if analyse not in run.memo:
            run.memo[analyse] = analyse(run)
        return cast(T, run.memo[analyse])

    return remembered
