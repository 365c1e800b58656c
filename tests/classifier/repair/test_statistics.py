"""Each statistic against SciPy, or against plain enumeration."""

import csv
import itertools
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from faultside_classifier._repair.compare import inference
from faultside_classifier._repair.compare.contrast import paired_effect
from faultside_console._cli import main


def exact_bootstrap(changes):
    """The interval that endless resampling would give, by convolution. The changes must be whole numbers."""
    low, size = min(changes), len(changes)
    one = np.bincount(np.array(changes) - low) / size
    total = np.array([1.0])
    for _ in range(size):
        total = np.convolve(total, one)
    return [low + np.searchsorted(np.cumsum(total), share) / size for share in (0.025, 0.975)]


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_pass_k_equals_the_share_of_all_draws_of_k_trials(k):
    tasks = [[1, 1, 0, 1, 0], [0, 0, 0], [1, 1, 1, 1, 1, 1], [1, 0]]
    draws = [list(itertools.combinations(task, k)) for task in tasks if len(task) >= k]
    scores = [(sum(task), len(task)) for task in tasks]
    assert inference.pass_hat_k(scores, k) == pytest.approx(np.mean([np.mean([all(d) for d in ds]) for ds in draws]))
    assert inference.pass_at_k(scores, k) == pytest.approx(np.mean([np.mean([any(d) for d in ds]) for ds in draws]))


@pytest.mark.parametrize(("wins", "tasks"), [(0, 1), (0, 9), (8, 13), (35, 47), (20, 20)])
def test_with_one_trial_a_task_the_interval_is_wilsons(wins, tasks):
    expected = stats.binomtest(wins, tasks).proportion_ci(method="wilson")
    assert inference.rate_interval([(1, 1)] * wins + [(0, 1)] * (tasks - wins)) == pytest.approx(tuple(expected))


def test_repeating_a_task_with_the_same_result_adds_no_certainty():
    once = inference.rate_interval([(1, 1)] * 6 + [(0, 1)] * 4)
    assert inference.rate_interval([(50, 50)] * 6 + [(0, 50)] * 4) == pytest.approx(once)


def test_the_interval_covers_the_true_rate_when_tasks_differ():
    chance, covered = np.random.default_rng(1), 0
    for _ in range(1000):
        wins = chance.binomial(8, chance.beta(0.7, 0.3, size=30))
        low, high = inference.rate_interval([(int(count), 8) for count in wins])
        covered += low <= 0.7 <= high
    assert 925 <= covered <= 975


@pytest.mark.parametrize("size", [13, 47, 200, 2000])
def test_the_bootstrap_agrees_with_its_exact_distribution(size):
    changes = random.Random(size).choices([-1, 0, 1], [1, 6, 3], k=size)
    assert inference.mean_interval(changes) == pytest.approx(exact_bootstrap(changes), abs=1.01 / size)


def test_the_bootstrap_of_fractional_changes_agrees_with_scipy():
    changes = np.random.default_rng(2).normal(0.1, 0.3, 40)
    expected = stats.bootstrap((changes,), np.mean, method="percentile", random_state=3).confidence_interval
    assert inference.mean_interval(list(changes)) == pytest.approx(tuple(expected), abs=0.006)


@pytest.mark.parametrize(("up", "down"), [(1, 0), (6, 0), (9, 4), (3, 3), (1, 12), (2600, 2400)])
def test_the_sign_test_is_the_exact_binomial_test(up, down):
    assert inference.sign_test(up, down) == pytest.approx(stats.binomtest(up, up + down).pvalue)


@pytest.mark.parametrize(
    ("group", "other"), [((0, 30), (8, 30)), ((5, 9), (2, 40)), ((3, 3), (4, 4)), ((180, 20000), (240, 21000))]
)
def test_fishers_test(group, other):
    table = [[hits, size - hits] for hits, size in (group, other)]
    assert inference.chance_of_so_few(group, other) == pytest.approx(stats.fisher_exact(table, "less").pvalue)


def test_the_unpaired_interval_is_built_from_two_wilson_intervals():
    old, new = (stats.binomtest(*counts).proportion_ci(method="wilson") for counts in ((48, 80), (56, 70)))
    expected = (0.2 - np.hypot(0.8 - new.low, old.high - 0.6), 0.2 + np.hypot(new.high - 0.8, 0.6 - old.low))
    groups = [(1, 1)] * 48 + [(0, 1)] * 32, [(1, 1)] * 56 + [(0, 1)] * 14
    assert inference.unpaired_interval(*groups) == pytest.approx(expected)


def test_the_tasks_said_to_be_needed_settle_the_question_about_four_times_in_five():
    seen = [1] * 9 + [-1] * 4 + [0] * 34
    needed = inference.tasks_needed(seen, 5 / 47)
    draws = np.random.default_rng(4).multinomial(needed, [9 / 47, 4 / 47, 34 / 47], size=1000)
    assert 0.72 <= np.mean([inference.sign_test(up, down) <= 0.05 for up, down, _ in draws]) <= 0.88


@pytest.mark.parametrize(("tasks", "direction"), [(1, "unclear"), (5, "unclear"), (6, "better")])
def test_a_few_tasks_that_all_improve_are_not_yet_proof(tasks, direction):
    assert paired_effect([1.0] * tasks).direction == direction


def check_two_by_two(labels, rows, names):
    flags = itertools.chain(*zip(("--baseline", "--new-harness", "--new-model", "--new-both"), names, strict=True))
    report = json.loads(CliRunner().invoke(main, ["compare", str(labels), "--json", *flags]).stdout)
    a, b, c, d = ({row["task"]: 1 - row["failed"] for row in rows if row["variant"] == name} for name in names)
    for name, cell in zip(names, (a, b, c, d), strict=True):
        interval = stats.binomtest(sum(cell.values()), len(cell)).proportion_ci(method="wilson")
        assert report["variants"][name]["success_interval"] == pytest.approx(list(interval))
        assert report["variants"][name]["pass_hat_k"] == {"1": pytest.approx(np.mean(list(cell.values())))}
    expected = {
        "harness": [b[task] - a[task] for task in a.keys() & b.keys()],
        "model": [c[task] - a[task] for task in a.keys() & c.keys()],
        "harness_with_new_model": [d[task] - c[task] for task in c.keys() & d.keys()],
        "model_with_new_harness": [d[task] - b[task] for task in b.keys() & d.keys()],
        "both": [d[task] - a[task] for task in a.keys() & d.keys()],
        "interaction": [(d[t] - c[t]) - (b[t] - a[t]) for t in a.keys() & b.keys() & c.keys() & d.keys()],
    }
    for name, changes in expected.items():
        effect = report["two_by_two"]["effects"][name]["effect"]
        up, moved = sum(change > 0 for change in changes), np.count_nonzero(changes)
        assert effect["tasks"] == len(changes)
        assert effect["difference"] == pytest.approx(np.mean(changes))
        assert effect["p_value"] == pytest.approx(stats.binomtest(up, moved).pvalue if moved else 1)
        assert effect["interval"] == pytest.approx(exact_bootstrap(changes), abs=1.01 / len(changes))
    return report


def test_a_two_by_two_with_a_thin_cell(tmp_path):
    chance = random.Random(5)
    cells = {"a": (0.5, 40), "b": (0.7, 12), "c": (0.6, 40), "d": (0.9, 38)}
    rows = [
        {"run_id": f"{name}{task}", "task": f"t{task}", "variant": name, "failed": chance.random() > rate}
        for name, (rate, tasks) in cells.items()
        for task in range(tasks)
    ]
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    report = check_two_by_two(tmp_path / "labels.csv", rows, "abcd")
    assert report["two_by_two"]["notes"][0].startswith("b has only 12 of the 40 tasks")


if corpus := os.environ.get("FAULTSIDE_CORPUS"):

    def test_the_two_by_two_in_agentdojo():
        labels = Path(corpus, "public/dojo/labels.jsonl")
        models = ("claude-3-sonnet-20240229", "gpt-4o-2024-05-13")
        names = [model + harness for model in models for harness in ("", "-repeat_user_prompt")]
        check_two_by_two(labels, [json.loads(line) for line in labels.read_text().splitlines()], names)
