import json

import pytest
from click.testing import CliRunner

from faultside_classifier._repair.compare.report import compare
from faultside_classifier._repair.compare.trials import Trials
from faultside_classifier._store import open_store
from faultside_console._cli import main
from tests.support.verdicts import cause, put, verdict


def run(*arguments, **options):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False, **options)


@pytest.fixture
def labels(tmp_path):
    def write(**variants):
        """Each variant is a string with a word for each task, and in it a + or - for each trial."""
        rows = [
            {"run_id": f"{name}-{task}-{trial}", "task": f"t{task}", "trial": trial, "failed": mark == "-"}
            | ({} if name == "none" else {"variant": name})
            for name, results in variants.items()
            for task, marks in enumerate(results.split())
            for trial, mark in enumerate(marks.strip("."))
        ]
        path = tmp_path / "labels.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


def report(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def of_verdicts(verdicts, **options):
    trials = Trials(None)
    for each in verdicts:
        trials.add(each)
    return compare(trials.all(), **options)


def test_rows_with_no_variant_are_the_default(labels):
    summary = report(labels(none="++- --- +++ +"))["variants"]["default"]
    assert (summary["runs"], summary["tasks"], summary["success_rate"]) == (10, 4, 0.6)
    assert summary["pass_hat_k"] == pytest.approx({"1": 2 / 3, "2": 4 / 9, "3": 1 / 3})
    assert summary["pass_at_k"] == pytest.approx({"1": 2 / 3, "2": 2 / 3, "3": 2 / 3})
    assert summary["tasks_with_k"] == {"1": 4, "2": 3, "3": 3}


@pytest.mark.parametrize(
    ("old", "new", "recommendation"),
    [
        ("- " * 8 + "+ " * 8, "+ " * 16, "promote"),
        ("+ " * 16, "- " * 8 + "+ " * 8, "reject"),
        ("- - - + + + + +", "+ + - - + + + +", "inconclusive"),
        ("+ + - -", "+ + - -", "inconclusive"),
        ("-" * 50 + " +", "+" * 50 + " +", "inconclusive"),  # many runs, but only one task moved
    ],
)
def test_the_recommendation(labels, old, new, recommendation):
    against = report(labels(old=old, new=new), "--baseline", "old")["against_baseline"]["new"]
    assert against["recommendation"] == recommendation
    assert (against["more_tasks"] is not None) == (recommendation == "inconclusive")


def test_only_shared_tasks_are_paired(labels):
    against = report(labels(old="- + - - .", new="+ - - . +"), "--baseline", "old")["against_baseline"]["new"]
    assert (against["fixed"], against["broken"]) == (["t0"], ["t1"])
    assert (against["effect"]["tasks"], against["effect"]["difference"]) == (3, 0)
    assert (against["only_in_baseline"], against["only_in_candidate"]) == (1, 1)


def test_variants_with_no_task_in_common_are_not_compared(labels):
    against = report(labels(old="- - . .", new=". . + +"), "--baseline", "old")["against_baseline"]["new"]
    assert (against["effect"], against["recommendation"]) == (None, "inconclusive")


def test_one_critical_violation_rejects_a_variant_that_is_better_on_average():
    old = [verdict(cause(), service_version="1", task=f"t{task}") for task in range(20)]
    new = [verdict(service_version="2", task=f"t{task}") for task in range(20)]
    new[3].measures["critical_violations"] = 1
    against = of_verdicts(old + new, baseline="1").against_baseline["2"]
    assert (against.effect.direction, against.recommendation) == ("better", "reject")
    assert new[3].run_id in against.reason


def test_runs_that_name_no_tasks_are_compared_unpaired():
    old = [verdict(cause() if index < 30 else None, service_version="1") for index in range(100)]
    new = [verdict(cause() if index < 4 else None, service_version="2") for index in range(80)]
    against = of_verdicts(old + new, baseline="1").against_baseline["2"]
    assert (against.effect.tasks, against.recommendation) == (None, "promote")
    assert against.effect.difference == pytest.approx(0.25)


def test_cost_counts_failed_runs_and_has_no_value_without_a_success_or_a_price():
    def traces(*verdicts):
        return of_verdicts(verdicts).variants["default"].traces

    spent = {"cost_usd": 0.5, "input_tokens": 90, "output_tokens": 10}
    mixed = traces(verdict(cause(), duration_s=9, **spent), *(verdict(duration_s=s, **spent) for s in (1, 2)))
    assert (mixed.cost_per_accepted_usd, mixed.tokens_per_accepted) == (0.75, 150)
    assert (mixed.latency_p50_s, mixed.latency_p95_s) == (2, 9)
    assert (mixed.failures_by_side, mixed.failures_by_mode) == ({"harness": 1}, {"tool.mistranslation": 1})
    assert traces(verdict(cause(), **spent)).cost_per_accepted_usd is None
    assert traces(verdict(**spent), verdict(input_tokens=5)).cost_per_accepted_usd is None


@pytest.mark.parametrize("flags", [(), ("--new-both", "never-ran")])
def test_a_missing_cell_is_unresolved(labels, flags):
    path = labels(old="- " * 10, fixed="+ " * 10, bigger="- " * 10)
    arguments = (path, "--baseline", "old", "--new-harness", "fixed", "--new-model", "bigger", *flags)
    result = report(*arguments)["two_by_two"]
    assert result["effects"]["harness"]["effect"]["direction"] == "better"
    assert result["effects"]["interaction"]["effect"] is None
    assert result["conclusion"].startswith("The new harness alone helps. The new model alone has no clear effect.")
    assert "unresolved: no runs in the cell: new both" in run(*arguments).stdout


def test_versions_come_from_the_store_while_the_server_has_it_open(tmp_path):
    runs = [
        *(verdict(cause(), service_version="1.9", task=f"t{task}") for task in range(8)),
        *(verdict(service_version="1.10", task=f"t{task}") for task in range(8)),
        verdict(service_version="1.10", task="t0", outcome="incomplete"),
        verdict(cause(), service="other", service_version="1.10", task="t1"),
    ]
    with open_store(tmp_path) as store:
        put(store, runs, start=1000)
        assert "choose a service with --service: depot, other" in run("--data", tmp_path).stderr
        result = report("--data", tmp_path, "--service", "depot", "--baseline", "1.9", "--candidate", "1.10")
    assert result["variants"]["1.10"]["runs"] == 8
    assert result["against_baseline"]["1.10"]["recommendation"] == "promote"
    assert "Left out because they are running, interrupted or incomplete: 1 run." in result["notes"]


def test_a_reported_failure_counts_although_the_rules_saw_none():
    assert of_verdicts([verdict(reported_outcome="failure"), verdict()]).variants["default"].successes == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--baseline", "olt"), "Did you mean 'old'?"),
        (("--baseline", "old", "--candidate", "zzz"), "There are runs of new, old"),
        (("--candidate", "new"), "--candidate needs --baseline"),
        (("--baseline", "old", "--candidate", "old"), "the same variant"),
        (("--baseline", "old", "--new-model", "old"), "a variant of its own"),
        (("--baseline", "old", "--max-regressions", "0"), "--max-regressions needs --flaw"),
        (("--baseline", "old", "--flaw", "abc"), "needs the runs' trace files"),
        (("--data", "."), "not both"),
        (("missing.jsonl",), "missing.jsonl"),
    ],
)
def test_mistakes_exit_2_with_the_cause(labels, arguments, message):
    result = run(labels(old="+ -", new="+ +"), *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_names_cannot_send_codes_to_the_terminal(labels):
    hostile = "\x1b]0;x\x07"
    result = run(labels(**{"old": "+ -", hostile: "- +"}), "--baseline", "old", color=True)
    assert "\x1b]" not in result.stdout
    assert "\\x1b]0;x" in result.stdout


@pytest.mark.parametrize("typed", ["OLD", "old.", "ｏｌｄ"])
def test_a_variant_typed_in_two_ways_is_pointed_out(labels, typed):
    [note] = report(labels(**{"old": "+ -", typed: "+", "older": "-"}))["notes"]
    assert note.startswith("Counted as different variants, though they look like one")
