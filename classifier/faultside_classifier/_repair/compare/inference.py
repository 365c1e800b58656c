"""The statistics behind comparisons and trends. Every interval is 95%, and the same input gives the same answer."""

import math
import random
import statistics
from collections.abc import Sequence

from faultside_classifier._core.stats import Z_95, wilson

Interval = tuple[float, float]
Score = tuple[int, int]
"""Successes and trials, of one task or of one group of runs."""

ALPHA = 0.05
_Z_POWER = statistics.NormalDist().inv_cdf(0.8)
_RESAMPLES = 10_000
_MOST_TASKS_RESAMPLED = 500
_FEWEST_CHANGES = 6
"""With fewer changed tasks, a sign test cannot reach ALPHA even if they all changed the same way."""


def pass_hat_k(tasks: Sequence[Score], k: int) -> float:
    """The chance that all of k trials succeed, over the tasks that have at least k."""
    return statistics.fmean(math.comb(wins, k) / math.comb(trials, k) for wins, trials in tasks if trials >= k)


def pass_at_k(tasks: Sequence[Score], k: int) -> float:
    """The chance that any of k trials succeeds, over the tasks that have at least k."""
    return 1 - pass_hat_k([(trials - wins, trials) for wins, trials in tasks], k)


def rate_interval(tasks: Sequence[Score]) -> Interval:
    """Wilson's interval for the share of runs that succeed.

    Trials of one task tend to agree, so the sample size is what the runs are worth given the spread between tasks:
    at least the number of tasks, and at most the number of runs.
    """
    runs = sum(trials for _, trials in tasks)
    rate = sum(wins for wins, _ in tasks) / runs
    variance = sum((wins - rate * trials) ** 2 for wins, trials in tasks) / runs**2
    worth = rate * (1 - rate) / variance if variance else len(tasks)
    size = min(runs, max(len(tasks), worth))
    return wilson(rate * size, size)


def mean_interval(values: Sequence[float]) -> Interval | None:
    """A percentile bootstrap of the mean of one value per task. One task alone gives no interval."""
    count = len(values)
    if count < 2:
        return None
    if count > _MOST_TASKS_RESAMPLED:
        # Here the bootstrap has converged on this, and would take many seconds to say so.
        mean, half = statistics.fmean(values), Z_95 * statistics.pstdev(values) / math.sqrt(count)
        return (mean - half, mean + half)
    draw, ordered = random.Random(0).choices, sorted(values)
    means = sorted(sum(draw(ordered, k=count)) / count for _ in range(_RESAMPLES))
    tail = round(_RESAMPLES * ALPHA / 2)
    return (round(means[tail], 12), round(means[-tail - 1], 12))


def unpaired_interval(before: Sequence[Score], after: Sequence[Score]) -> Interval:
    """Newcombe's interval for the difference between the rates of two independent groups."""
    old, new = (sum(w for w, _ in tasks) / sum(n for _, n in tasks) for tasks in (before, after))
    (old_low, old_high), (new_low, new_high) = rate_interval(before), rate_interval(after)
    return (
        new - old - math.hypot(new - new_low, old_high - old),
        new - old + math.hypot(new_high - new, old - old_low),
    )


def sign_test(up: int, down: int) -> float:
    """The two-sided p-value for a split this uneven, if either direction were as likely."""
    total = up + down
    tail = sum(math.exp(_log_comb(total, k) - total * math.log(2)) for k in range(min(up, down) + 1))
    return min(1.0, 2 * tail)


def chance_of_so_few(group: Score, other: Score) -> float:
    """Fisher's exact test, one-sided: the chance of so few hits in `group` if both groups had one rate."""
    (hits, size), (other_hits, other_size) = group, other
    total = hits + other_hits
    ways = _log_comb(size + other_size, total)
    possible = range(max(0, total - other_size), hits + 1)
    return min(1.0, sum(math.exp(_log_comb(size, k) + _log_comb(other_size, total - k) - ways) for k in possible))


def tasks_needed(values: Sequence[float], difference: float) -> int:
    """Tasks that give an 80% chance of showing a paired `difference`, at the spread seen so far."""
    # The floor is the spread when the tasks that change all go from failure to success.
    variance = max(statistics.pvariance(values), difference * (1 - difference))
    changed = max(sum(value != 0 for value in values) / len(values), difference)
    return math.ceil(max((Z_95 + _Z_POWER) ** 2 * variance / difference**2, _FEWEST_CHANGES / changed))


def runs_needed(rate: float, difference: float) -> int:
    """Runs in each of two independent groups that give an 80% chance of showing `difference` around `rate`."""
    rate = min(max(rate, difference / 2), 1 - difference / 2)
    return math.ceil((Z_95 + _Z_POWER) ** 2 * 2 * rate * (1 - rate) / difference**2)


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
