"""What a scrape sees."""

import itertools
import math
import threading
from dataclasses import replace

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.kpis import MEASURES
from faultside_classifier._core.verdict import Edit
from faultside_classifier._feedback.joining import News
from faultside_classifier._metrics import Metrics, catalog, recorder
from faultside_classifier._metrics.recorder import Activity
from faultside_classifier._metrics.series import IDLE_S, LAST_SCRAPE_S, MAX_ROTATIONS
from faultside_classifier._metrics.trials import BATCH, Trials
from faultside_classifier._repair.flaws import flaw_id
from faultside_collector._steps import Error, Status, ToolStep
from tests.classifier.metrics import monitoring
from tests.classifier.metrics.runs import RUN_ID, at, model, run_of

OPENMETRICS = "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5"
CRASH = {"status": Status.ERROR, "error": Error("AttributeError", "'NoneType' object has no attribute 'plan'")}
CLASSIFIER = Classifier()


def close(metrics, *steps, **root):
    run = run_of(*steps, **root)
    verdict = CLASSIFIER.verdict(run)
    metrics.findings(verdict.service, verdict.run_id, verdict.findings)
    metrics.closed(Activity.of(run), verdict)
    return verdict


def scrape(metrics, name, **labels):
    """Through the strict parser, which refuses a repeated series or a bad exemplar."""
    families = parse_openmetrics(metrics.render(OPENMETRICS)[0].decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return [sample for sample in samples if labels.items() <= sample.labels.items()]


def total(metrics, name, **labels):
    return sum(sample.value for sample in scrape(metrics, name, **labels))


def values_of(metrics, name, label):
    return {sample.labels[label] for sample in scrape(metrics, name)}


@pytest.fixture
def metrics():
    return Metrics()


def test_the_three_metrics_of_the_contract(metrics):
    close(metrics, at(ToolStep, "lookup", 1, 2))
    close(metrics, **CRASH)
    value = metrics.registry.get_sample_value
    ok, failed = {"outcome": "ok", "fault_side": "none"}, {"outcome": "failed", "fault_side": "harness"}
    assert value("faultside_runs_total", {"service": "shop", **ok, "basis": "none"}) == 1
    assert value("faultside_runs_total", {"service": "shop", **failed, "basis": "structure"}) == 1
    finding = {"mode": "lifecycle.crash", "edge": "model-lifecycle", "fault_side": "harness", "basis": "structure"}
    assert (
        value("faultside_findings_total", {"service": "shop", **finding, "source": "rule", "stability": "stable"}) == 1
    )
    edge = {"edge": "model-tool", "caller": "desk", "callee": "lookup", "status": "ok"}
    assert value("faultside_interactions_total", {"service": "shop", **edge}) == 1


def test_a_services_fault_series_exist_at_zero_from_its_first_open_run(metrics):
    metrics.open_runs({"shop": 3})
    assert [sample.value for sample in scrape(metrics, "faultside_runs_total", fault_side="harness")] == [0, 0]
    assert total(metrics, "faultside_open_runs") == 3
    metrics.open_runs({})
    assert total(metrics, "faultside_open_runs") == 0


def test_a_failed_run_is_counted_under_its_release_and_cause(metrics):
    close(metrics, model("say", 1, 2, model="small", cost=0.25), version="1.1", **CRASH)
    (failed,) = scrape(metrics, "faultside_failed_runs_total", version="1.1", model="small", fault_side="harness")
    assert (failed.labels["mode"], failed.labels["layer"]) == ("lifecycle.crash", "observability")
    assert total(metrics, "faultside_cost_usd_total", fault_side="harness") == 0.25
    assert total(metrics, "faultside_tokens_total", fault_side="harness", direction="input") == 80
    buckets = {sample.labels["le"]: sample.value for sample in scrape(metrics, "faultside_run_duration_seconds_bucket")}
    assert (buckets["5.0"], buckets["10.0"], buckets["+Inf"]) == (0, 1, 1)


def test_exemplars_carry_the_run_id_and_only_in_openmetrics(metrics):
    close(metrics, **CRASH)
    (sample,) = scrape(metrics, "faultside_runs_total", fault_side="harness", basis="structure")
    assert sample.exemplar.labels == {"run_id": RUN_ID}
    assert metrics.render(OPENMETRICS)[1].startswith("application/openmetrics-text")
    for accept in ("", "*/*", "text/html", "application/openmetrics-text;version=x.y;;="):
        body, content_type = metrics.render(accept)
        assert b"faultside_runs_total{" in body
        assert (RUN_ID.encode() in body) == content_type.startswith("application/openmetrics-text")
        assert b"_created" not in body


def test_feedback_is_counted_beside_the_runs_and_never_moves_them(metrics):
    verdict = close(metrics, model("say", 1, 2, says="Done, I have booked it successfully."))
    before = scrape(metrics, "faultside_runs_total")
    judged = replace(CLASSIFIER.verdict(run_of(**CRASH)).root_cause, source="judge", stability="preview")
    metrics.feedback(
        News(verdict=verdict, findings=[judged], reported="failure", known_failed=True, false_success=True)
    )
    assert scrape(metrics, "faultside_runs_total") == before
    assert total(metrics, "faultside_findings_total", source="judge") == 1
    assert total(metrics, "faultside_late_outcomes_total", outcome="ok", reported="failure") == 1
    for name in ("outcomes_reported", "known_failures", "false_successes"):
        assert total(metrics, f"faultside_{name}_total") == 1


def test_mistyped_model_names_fold_into_other_and_none_is_lost(metrics):
    for number in range(recorder.MAX_RELEASES + 30):
        close(metrics, model("say", 1, 2, model=f"gtp-{number}"))
    models = values_of(metrics, "faultside_release_runs_total", "model")
    assert len(models) == recorder.MAX_RELEASES + 1
    assert total(metrics, "faultside_release_runs_total", model="other") == 30
    assert total(metrics, "faultside_label_overflows_total", label="release") == 30


def test_invented_tools_take_no_room_from_real_ones(metrics):
    for number in range(recorder.MAX_EDGES + 1):
        name = f"magic_{number}"
        refused = at(ToolStep, name, 2, 3, status=Status.ERROR, error=Error(cause="unknown_tool"))
        close(metrics, model("ask", 1, 2, asks=name, tools={"lookup": None}, model="small"), refused)
    close(metrics, at(ToolStep, "lookup", 1, 2))
    assert values_of(metrics, "faultside_interactions_total", "callee") == {"desk", "small", "lookup", "other"}
    assert values_of(metrics, "faultside_tool_calls_total", "tool") == {"lookup", "other"}


def test_a_flood_of_new_names_in_every_label_stops_adding_series(metrics, monkeypatch):
    for cap in ("MAX_SERVICES", "MAX_RELEASES", "MAX_EDGES", "MAX_TOOLS"):
        monkeypatch.setattr(recorder, cap, 3)
    metrics = Metrics()

    def flood(numbers):
        for n in numbers:
            steps = [model("say", 1, 2, model=f"m{n}"), at(ToolStep, f"t{n}", 2, 3, edge=f"e{n}")]
            close(metrics, *steps, name=f"a{n}", service=f"s{n}", version=f"v{n}")
        return sum(len(family.samples) for family in metrics.snapshot())

    assert flood(range(40)) == flood(range(40, 200))
    assert total(metrics, "faultside_runs_total") == 200


def test_a_retired_version_makes_room_for_a_new_one():
    now = [0.0]
    metrics = Metrics(lambda: now[0])
    for number in range(recorder.MAX_RELEASES):
        close(metrics, version=f"1.{number}")
    now[0] += IDLE_S + 1
    close(metrics, version="1.0")
    close(metrics, version="2.0")
    versions = values_of(metrics, "faultside_release_runs_total", "version")
    assert {"1.0", "2.0"} <= versions
    assert not {"1.1", "other"} & versions


def test_past_the_cap_the_newest_versions_keep_their_series_and_old_ones_fold_into_other():
    now = [0.0]
    metrics = Metrics(lambda: now[0])
    versions = [f"1.{number}" for number in range(recorder.MAX_RELEASES + 5)]
    for version in versions:
        close(metrics, version=version)
    assert values_of(metrics, "faultside_release_runs_total", "version") == set(versions), "for one more scrape"
    now[0] += LAST_SCRAPE_S
    for version in versions:
        close(metrics, version=version)
    assert values_of(metrics, "faultside_release_runs_total", "version") == {*versions[5:], "other"}
    assert total(metrics, "faultside_release_runs_total", version="other") == 5


def test_a_quiet_canary_outlasts_busy_old_versions():
    metrics = Metrics(itertools.count(0, 10).__next__)
    old = [f"1.{number}" for number in range(recorder.MAX_RELEASES - 1)]
    for version in (*old, "canary", *old, "2.0", "canary"):
        close(metrics, version=version)
    assert total(metrics, "faultside_release_runs_total", version="canary") == 2


def test_a_version_that_is_new_in_every_run_stops_making_series(metrics):
    for number in range(recorder.MAX_RELEASES + MAX_ROTATIONS + 30):
        close(metrics, version=f"{number:x}")
    assert total(metrics, "faultside_release_runs_total", version="other") == 30
    assert len(values_of(metrics, "faultside_release_runs_total", "version")) == 3 * recorder.MAX_RELEASES + 1


def count(metrics, verdict):
    metrics.findings(verdict.service, verdict.run_id, verdict.findings)
    metrics.closed(Activity(), verdict)


def test_a_run_has_the_basis_of_its_root_cause_and_none_without_one(metrics):
    crashed = CLASSIFIER.verdict(run_of(**CRASH))
    crashed.root_cause.basis = "wording"
    count(metrics, crashed)
    count(metrics, replace(crashed, root_cause=None, findings=[], fault_side="unknown"))
    counted = {(s.labels["fault_side"], s.labels["basis"]) for s in scrape(metrics, "faultside_runs_total") if s.value}
    assert counted == {("harness", "wording"), ("unknown", "none")}
    assert total(metrics, "faultside_findings_total", basis="wording") == 1
    assert total(metrics, "faultside_flaw_runs_total", flaw=flaw_id(crashed), basis="wording") == 1
    assert total(metrics, "faultside_flaw_runs_total") == 2


def test_a_muted_flaw_is_counted_apart(metrics):
    crashed = CLASSIFIER.verdict(run_of(**CRASH))
    crashed.root_cause.muted = True
    count(metrics, replace(crashed, root_cause=None, muted_cause=crashed.root_cause, fault_side="unknown"))
    assert total(metrics, "faultside_muted_runs_total", mode="lifecycle.crash", fault_side="harness") == 1
    assert total(metrics, "faultside_muted_findings_total", mode="lifecycle.crash") == 1
    assert total(metrics, "faultside_findings_total") == total(metrics, "faultside_flaw_runs_total") == 0
    metrics.muted([("shop", "abc"), ("x" * 200, "abc"), ("x" * 300, "abc")])
    assert values_of(metrics, "faultside_flaw_muted", "service") == {"shop", "x" * 128}
    metrics.muted([])
    assert not scrape(metrics, "faultside_flaw_muted")


def test_a_run_counts_once_for_each_kind_of_edit(metrics):
    cuts = [Edit("result", "cut", tool, None, None) for tool in "abc"]
    edits = [*cuts, Edit("request", "masked", None, None, None, declared=True)]
    count(metrics, replace(CLASSIFIER.verdict(run_of(version="2")), edits=edits))
    assert total(metrics, "faultside_edits_total", version="2", item="result", how="cut", declared="false") == 1
    assert total(metrics, "faultside_edits_total", declared="true") == 1


def stopped(id, start):
    return at(ToolStep, id, start, start + 0.1, name="refund", stopped_by="rule")


@pytest.mark.parametrize(
    ("steps", "side"),
    [
        ([model("ask", 1, 2, asks="refund"), stopped("a", 3)], "model"),
        ([model("ask", 1, 2, asks="refund"), at(ToolStep, "refund", 2, 3), stopped("again", 4)], "harness"),
        ([model("say", 1, 2, says="Hello"), stopped("unasked", 3)], "harness"),
        ([model("over_budget", 1, 2, stopped_by="budget")], "harness"),
        ([stopped("no_model_was_traced", 3)], "unknown"),
    ],
)
def test_a_guard_stop_has_the_side_of_whoever_made_the_call(metrics, steps, side):
    close(metrics, *steps)
    assert [(each.labels["fault_side"], each.value) for each in scrape(metrics, "faultside_guard_stops_total")] == [
        (side, 1)
    ]


AWKWARD = ['a"b\\c\nd', "\ud800", "\ud801", "x" * 5000, "x" * 6000, "} 1 # {", "other", "", "unknown", "日本語"]


@pytest.fixture
def awkward(metrics):
    for text in AWKWARD:
        tool = at(ToolStep, "tool", 1, 2, name=text)
        close(metrics, tool, model("say", 2, 3, model=text), name=text, service=text, version=text, run_id=text)
        close(metrics, tool, version=text)
    return metrics


def test_any_text_is_a_safe_label(awkward):
    assert total(awkward, "faultside_runs_total") == total(awkward, "faultside_tool_calls_total") == 2 * len(AWKWARD)
    assert max(map(len, values_of(awkward, "faultside_runs_total", "service"))) == 128


@pytest.mark.service
def test_promtool_accepts_the_names_and_the_text(awkward):
    monitoring.run("promtool", "check", "metrics", input=awkward.render()[0].decode())


@pytest.mark.parametrize("cost", [math.nan, math.inf, -1.0])
def test_a_senseless_amount_does_not_spoil_a_counter(metrics, cost):
    close(metrics, model("say", 1, 2, cost=cost), at(ToolStep, "backwards", 5, 3))
    close(metrics, model("say", 1, 2, cost=0.5))
    assert total(metrics, "faultside_cost_usd_total") == 0.5
    assert total(metrics, "faultside_tool_duration_seconds_sum") == 0


def test_no_scrape_sees_half_a_run(metrics):
    writers = [threading.Thread(target=lambda: [close(metrics) for _ in range(200)]) for _ in range(2)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        sums = {family.name: sum(sample.value for sample in family.samples) for family in metrics.snapshot()}
        assert sums["faultside_runs"] == sums["faultside_timed_runs"]
    assert total(metrics, "faultside_runs_total") == 400


def test_every_measure_can_be_read_from_some_metric():
    names = {family.name for family in catalog.FAMILIES}
    assert {catalog.source(measure)[0].removesuffix("_sum") for measure in MEASURES} <= names


@pytest.mark.parametrize("results", sorted(set(itertools.permutations([True] * 4 + [False]))))
def test_trial_sets_give_pass_hat_k_in_any_order(results):
    trials = Trials()
    added = [each for success in results for each in trials.add("task", success)]
    for size in (2, 4):
        sets, passed = (sum(each[place] for each in added if each[0] == size) for place in (1, 2))
        assert (sets, passed) == (math.comb(5, size), math.comb(4, size))


def test_a_busy_task_weighs_in_proportion_to_its_runs():
    trials = Trials()
    pairs = sum(sets for _ in range(10 * BATCH) for k, sets, _ in trials.add("task", True) if k == 2)
    assert pairs == 10 * math.comb(BATCH, 2)
