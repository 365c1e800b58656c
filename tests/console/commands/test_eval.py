import json
import random

import pytest
from scipy.stats import binomtest, mannwhitneyu

from faultside_classifier._core.stats import Share, auroc, kappa, wilson
from tests.support.samples import chat, cli, verdicts, write


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (0, 43), (7, 20), (95, 95), (999, 1000)])
def test_wilson_against_scipy(hits, total):
    assert wilson(hits, total) == pytest.approx(tuple(binomtest(hits, total).proportion_ci(method="wilson")))


def test_auroc_against_scipy():
    chance = random.Random(3)
    bad, good = [chance.randint(2, 9) for _ in range(40)], [chance.randint(0, 7) for _ in range(55)]
    assert auroc(bad, good) == pytest.approx(mannwhitneyu(bad, good).statistic / (40 * 55))


def test_kappa():
    # They agree on 0.7, and would on 0.5 * 0.6 + 0.5 * 0.4 by chance.
    assert kappa([("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15) == pytest.approx(0.4)
    assert kappa([("y", "n"), ("n", "y")]) == -1


def test_nothing_to_go_on_is_not_zero():
    assert (kappa([]), kappa([("y", "y")]), auroc([1], []), Share(0, 0).value) == (None,) * 4


# Whether the rules fail the run (on the model's side), its label, and how many such runs there are.
CASES = [(True, "model", 4), (True, "harness", 1), (True, None, 1), (False, "harness", 2), (False, None, 8)]


@pytest.fixture
def inputs(tmp_path):
    runs, rows = [chat("unlabelled"), chat("hidden")], ["run_id,failed,fault_side,visible", "absent,1", "hidden,1,,no"]
    for declined, side, count in CASES:
        for number in range(count):
            runs.append(chat(run_id := f"{declined}-{side}-{number}", declined=declined))
            rows.append(f"{run_id.upper()},{side is not None},{side or ''}")
    return write(tmp_path / "runs", runs), "--labels", write(tmp_path / "labels.csv", "\n".join(rows))


def counts(score):
    return [(score[name]["hits"], score[name]["total"]) for name in ("precision", "recall", "false_alarms")]


def test_the_figures(inputs):
    report = json.loads(cli("eval", "--json", *inputs).stdout)
    assert counts(report["failure"]) == [(5, 6), (5, 7), (1, 9)]
    assert report["failure"]["recall"]["interval"] == pytest.approx(wilson(5, 7))
    assert counts(report["sides"]["model"]) == [(4, 6), (4, 4), (1, 9)]
    assert counts(report["sides"]["harness"]) == [(0, 0), (0, 3), (0, 9)]
    assert report["sides"]["harness"]["precision"]["value"] is None
    assert report["confusion"] == {
        "not_failed": {"not_failed": 8, "model": 1, "harness": 0},
        "model": {"not_failed": 0, "model": 4, "harness": 0},
        "harness": {"not_failed": 2, "model": 1, "harness": 0},
    }
    assert report["kappa"] == pytest.approx((13 * 16 - (7 * 6 + 9 * 10)) / (16 * 16 - (7 * 6 + 9 * 10)))
    assert report["side_kappa"] == pytest.approx((12 * 16 - (4 * 6 + 9 * 10)) / (16 * 16 - (4 * 6 + 9 * 10)))
    assert [report[key] for key in ("runs", "invisible_runs", "runs_without_label", "labels_without_run")] == [
        16,
        1,
        1,
        1,
    ]

    name = verdicts(inputs[0])["True-model-0"]["root_cause"]["detector"]
    detector = next(score for score in report["detectors"] if score["detector"] == name)
    assert counts(detector) == [(5, 6), (5, 7), (1, 9)]
    assert detector["right_side"]["value"] == 4 / 5


def test_the_report_in_a_terminal(inputs):
    shown = " ".join(cli("eval", *inputs).stdout.split())
    assert shown.startswith("16 labelled runs: 7 failed, 9 good Left out: 1 run with no label; 1 label with no run")
    assert "any failure 83.3% 44-97 5/6 71.4% 36-92 5/7 11.1% 2-43 1/9" in shown
    assert "label \\ verdict not failed model harness not failed 8 1 0" in shown


def test_labels_without_sides_give_no_precision_by_side(tmp_path):
    runs = write(tmp_path / "runs", [chat("a", declined=True), chat("b", declined=True)])
    report = json.loads(cli("eval", "--json", runs, "--labels", "-", stdin="run_id,failed\na,1\nb,0").stdout)
    assert counts(report["sides"]["model"]) == [(0, 0), (0, 0), (1, 1)]
    assert report["side_kappa"] is None


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("run_id,failed\nz,1", "the runs have ids like 'a', and the labels like 'z'"),
        ("run_id,failed\na,?", "labels:2:"),
    ],
)
def test_labels_that_cannot_be_used(tmp_path, labels, message):
    result = cli("eval", write(tmp_path / "runs", [chat("a")]), "--labels", write(tmp_path / "labels", labels))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_bad_line_still_leaves_a_report(inputs):
    write(inputs[0], inputs[0].read_text() + "noise\n")
    result = cli("eval", *inputs)
    assert result.exit_code == 2
    assert "16 labelled runs" in result.stdout
