"""When each alert fires and when it keeps quiet, by promtool's evaluation of the generated rules."""

import json
from collections import Counter

import pytest

from faultside_classifier._metrics.rules import rule_groups, to_yaml
from tests.classifier.metrics import monitoring

pytestmark = pytest.mark.service

PAGE = "FaultsideHarnessFaults"
HOUR, DAY = 60, 24 * 60
FAULTS, BUDGET, CHANGES, HEALTH = (f"faultside-{name}" for name in ("faults", "budget", "changes", "health"))
ENDINGS = {
    "ok": {"outcome": "ok", "fault_side": "none", "basis": "none"},
    "wording": {"outcome": "failed", "fault_side": "harness", "basis": "wording"},
    "before_upgrade": {"outcome": "failed", "fault_side": "harness"},
}


class History:
    """What Prometheus scraped, once every `step` minutes. Times are in minutes."""

    def __init__(self, folder):
        self.folder = folder
        self.step = 1
        self.series = {}

    def put(self, name, value_at, until, **labels):
        """`value_at` gives None where the series was not scraped."""
        labels = {"job": "faultside", "instance": "a", **labels}
        key = name + "{" + ",".join(f"{label}={json.dumps(value)}" for label, value in labels.items()) + "}"
        for minute in range(0, until + 1, self.step):
            if (value := value_at(minute)) is not None:
                self.series.setdefault(key, {})[minute] = value

    def process(self, until, *, start=0, scraped=lambda minute: True, service="shop", instance="a", **rates):
        """A process that counts from `start`. Rates are runs a minute, by side or `ok`: numbers or functions."""
        where = {"service": service, "instance": instance}

        def while_seen(value_at):
            return lambda minute: value_at(minute) if minute >= start and scraped(minute) else None

        self.put("faultside_service_first_seen_timestamp_seconds", while_seen(lambda _: start * 60), until, **where)
        for side in {"ok", "harness", *rates}:
            ending = ENDINGS.get(side, {"outcome": "failed", "fault_side": side, "basis": "structure"})
            totals = running_total(rates.get(side, 0), start, until)
            self.put("faultside_runs_total", while_seen(totals.get), until, **where, **ending)

    def counter(self, name, rate, until, *, start=0, **labels):
        """Born with its first event, as all but `faultside_runs_total` are."""
        totals = running_total(rate, start, until)
        self.put(name, lambda minute: totals.get(minute) or None, until, **{"service": "shop", **labels})

    def flaw(self, flaw, rate, until, *, muted=lambda minute: False):
        labels = {"flaw": flaw, "fault_side": "harness", "basis": "structure"}
        self.counter("faultside_flaw_runs_total", rate, until, **labels)
        self.put("faultside_flaw_muted", lambda minute: 1 if muted(minute) else None, until, service="shop", flaw=flaw)

    def release(self, version, start, until, *, ok, **failures):
        self.put(
            "faultside_release_first_seen_timestamp_seconds",
            lambda m: start * 60 if m >= start else None,
            until,
            service="shop",
            version=version,
        )
        self.counter(
            "faultside_release_runs_total", ok, until, start=start, version=version, outcome="ok", fault_side="none"
        )
        for side, rate in failures.items():
            labels = {"start": start, "version": version, "fault_side": side}
            self.counter("faultside_release_runs_total", rate, until, outcome="failed", **labels)
            self.counter("faultside_failed_runs_total", rate, until, mode="some.mode", **labels)

    def expect(self, firing, *, groups=(FAULTS,), by="alertname", **options):
        """`firing` gives, for some minutes, the `by` label of every firing alert. With `{}`, none may ever fire."""
        end = max(max(points) for points in self.series.values())
        alerts = 'ALERTS{alertstate="firing"}'
        checks = [(f"count by ({by}) ({alerts})", minute, names) for minute, names in firing.items()]
        if not firing:
            checks = [(f"count by ({by}) (count_over_time({alerts}[{end + 1}m]))", end, [])]
        test = {
            "interval": f"{self.step}m",
            "input_series": [
                {"series": key, "values": self.values(points, end)} for key, points in self.series.items()
            ],
            "promql_expr_test": [
                {
                    "expr": expr,
                    "eval_time": f"{minute}m",
                    "exp_samples": [
                        {"labels": f"{{{by}={json.dumps(name)}}}", "value": count}
                        for name, count in Counter(names).items()
                    ],
                }
                for expr, minute, names in checks
            ],
        }
        rules = [group for group in rule_groups(**options) if group["name"] in groups]
        (self.folder / "rules.yml").write_text(to_yaml(rules), encoding="utf-8")
        suite = {"rule_files": ["rules.yml"], "evaluation_interval": f"{self.step}m", "group_eval_order": groups}
        (self.folder / "test.yml").write_text(json.dumps({**suite, "tests": [test]}))
        monitoring.run("promtool", "test", "rules", self.folder / "test.yml")

    def values(self, points, end):
        def sample(minute):
            return str(points[minute]) if minute in points else "stale" if minute - self.step in points else "_"

        return " ".join(map(sample, range(0, end + 1, self.step)))


def running_total(rate, start, until):
    total, totals = 0, {}
    for minute in range(start, until + 1):
        total += rate(minute) if callable(rate) else rate
        totals[minute] = int(total + 1e-9)
    return totals


def between(first, last, rate, otherwise=0):
    return lambda minute: rate if first <= minute <= last else otherwise


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


def test_a_fast_burn_pages_once_and_ends_after_the_fix(history):
    history.process(130, ok=10, harness=between(61, 75, 10))
    history.expect({60: [], 66: [PAGE], 75: [PAGE], 100: [PAGE], 125: []})


def test_a_slow_burn_pages(history):
    history.process(40, ok=9.2, harness=0.8)
    history.expect({40: [PAGE]})


def test_a_rate_under_the_thresholds_never_pages(history):
    history.process(90, ok=95, harness=5)
    history.expect({})


def test_the_same_burst_from_another_side_goes_to_its_owner(history):
    for side in ("model", "environment", "unknown"):
        history.process(10, service=side, ok=10, **{side: between(5, 10, 10)})
    history.expect({10: ["FaultsideModelFaults", "FaultsideEnvironmentFaults", "FaultsideUnexplainedFailures"]})
    history.expect({10: ["ticket"] * 3}, by="severity")
    history.expect({10: ["model", "environment", "harness"]}, by="owner")


def test_faults_that_rest_on_wording_open_a_ticket_and_never_page(history):
    history.process(10, ok=10, wording=between(5, 10, 10))
    history.expect({10: ["FaultsideHarnessFaultsByWording"]})


def test_a_classifier_that_has_no_basis_label_yet_still_pages(history):
    history.process(10, ok=10, before_upgrade=between(5, 10, 10))
    history.expect({10: [PAGE]})


def test_a_mute_ends_the_page_at_once_and_only_a_relapse_brings_it_back(history):
    def faults(minute):
        return 20 * (62 <= minute <= 70 or 85 <= minute <= 87)

    history.process(90, ok=10, harness=faults)
    # A restart hides the mute at minute 74, and the flaw is resolved at minute 80.
    history.flaw("a", faults, 90, muted=lambda minute: 71 <= minute < 80 and minute != 74)
    history.expect({70: [PAGE], **{minute: [] for minute in range(71, 85)}, 86: [PAGE]})


def test_a_mute_hides_no_other_flaw(history):
    history.process(15, ok=10, harness=between(5, 15, 20))
    history.flaw("a", between(5, 15, 10), 15, muted=lambda minute: minute >= 10)
    history.flaw("b", between(5, 15, 10), 15)
    history.expect({9: [PAGE], 10: [PAGE], 15: [PAGE]})


def test_four_faults_do_not_page_even_if_they_are_all_the_traffic(history):
    history.process(20, harness=between(1, 4, 1))
    history.expect({})
    history.expect({4: [PAGE]}, min_faults=3)


def test_a_quiet_service_that_fails_every_run_pages_in_the_end(history):
    history.process(170, harness=1 / 20)
    history.expect({120: [], 170: [PAGE]})


def test_a_first_burst_pages_although_its_series_is_born_non_zero(history):
    history.process(20, start=10, harness=between(10, 10, 2700))
    history.expect({9: [], 10: [PAGE]})


def test_a_first_burst_pages_if_the_series_is_younger_than_its_service(history):
    history.put("faultside_service_first_seen_timestamp_seconds", lambda _: -1e6, 70, service="shop")
    history.counter("faultside_runs_total", between(65, 65, 20), 70, outcome="failed", fault_side="harness")
    history.expect({64: [], 65: [PAGE]})


def test_a_new_prometheus_does_not_take_an_old_incident_for_a_burst(history):
    history.process(20, start=-2 * DAY, ok=1, harness=between(-DAY, -DAY, 5000))
    history.expect({})


def test_nor_does_one_that_could_not_scrape_for_hours(history):
    history.step = 2
    history.process(400, start=-2 * DAY, scraped=lambda m: not 10 < m < 380, ok=1, harness=between(-DAY, -DAY, 5000))
    history.expect({})


def test_nor_does_a_restart_just_after_prometheus_began(history):
    history.process(9, start=-2 * DAY, ok=1, harness=between(-DAY, -DAY, 5000))
    history.process(30, start=11, ok=1)
    history.expect({})


def test_a_restart_does_not_lose_the_good_runs_from_under_the_rate(history):
    history.process(39, ok=100)
    history.process(60, start=41, ok=1, harness=between(50, 55, 2))
    history.expect({})


def test_a_replaced_pod_does_not_either(history):
    history.process(39, ok=100)
    history.process(60, start=41, instance="b", ok=1, harness=between(50, 55, 2))
    history.expect({})


def test_faults_on_both_sides_of_a_restart_add_up(history):
    history.process(9, harness=between(7, 9, 1))
    history.process(15, start=11, harness=between(12, 14, 1))
    history.expect({9: [], 14: [PAGE]})


def test_faults_spread_over_classifiers_add_up_to_one_page(history):
    for instance in "abc":
        history.process(5, instance=instance, ok=1, harness=between(3, 4, 1))
    history.expect({5: [PAGE]})


def test_one_classifiers_bad_luck_is_not_the_services_rate(history):
    history.process(10, instance="a", harness=1)
    history.process(10, instance="b", ok=100)
    history.expect({})


def test_the_early_crashes_of_a_large_batch_do_not_page(history):
    history.process(20, ok=between(12, 12, 1990), harness=between(2, 3, 5))
    history.put("faultside_open_runs", between(1, 11, 1990), 20, service="shop")
    history.expect({})


def test_long_runs_that_are_always_open_do_not_hold_a_page_back(history):
    history.process(70, start=-DAY, ok=1, harness=between(61, 70, 2))
    history.put("faultside_open_runs", lambda _: 5000, 70, service="shop")
    history.expect({60: [], 70: [PAGE]})


def test_one_stray_fault_does_not_bring_back_an_incident_that_is_over(history):
    history.process(110, ok=0.2, harness=lambda minute: 30 * (minute == 5) + (minute == 100))
    history.expect({6: [PAGE], 90: [], 100: [], 105: []})


def test_a_low_slo_can_still_page(history):
    history.process(10, ok=3, harness=7)
    history.expect({10: [PAGE]}, slo=0.9)


def test_each_service_is_held_to_its_own_slo(history):
    for service in ('lab "2"', "shop"):
        history.process(10, service=service, ok=8, harness=2)
    history.expect({10: ["shop"]}, by="service", service_slos={'lab "2"': 0.9})
    history.expect({10: ['lab "2"']}, by="service", slo=0.9, service_slos={'lab "2"': 0.99})


def test_a_creeping_burn_is_a_ticket(history):
    history.step = 4
    history.process(2 * HOUR, ok=98, harness=2)
    history.process(2 * HOUR, service="sound", ok=99.5, harness=0.5)
    history.expect({40: [], 2 * HOUR: ["FaultsideHarnessBudgetBurn"]}, groups=(FAULTS, BUDGET))


@pytest.mark.parametrize(
    ("old", "new", "owners"),
    [
        ({"ok": 95, "model": 5}, {"ok": 8, "model": 2}, ["model"]),
        ({"ok": 100}, {"ok": 95, "harness": 5}, ["harness"]),
        ({"ok": 8, "model": 2}, {"ok": 95, "model": 5}, []),
        ({"ok": 90, "model": 10}, {"ok": 0.8, "model": 0.25}, []),
        ({"ok": 9000, "model": 1000}, {"ok": 8900, "model": 1100}, []),
        ({"ok": 100}, {"ok": 5, "environment": 5}, []),
        ({"ok": 0.2}, {"ok": 5, "model": 5}, []),
    ],
    ids=["worse", "a new fault", "better", "may be chance", "slightly worse", "an outage", "no baseline"],
)
def test_regression_after_a_release(history, old, new, owners):
    history.step = 2
    history.process(40, ok=1)
    history.release("9", 0, 40, **old)
    history.release("10", 20, 40, **new)
    history.expect({18: [], 40: owners} if owners else {}, groups=(FAULTS, CHANGES), by="owner")


@pytest.mark.parametrize(
    ("old", "new", "declared", "fires"),
    [(0, 5, False, True), (1, 8, False, True), (0, 5, True, False), (5, 6, False, False), (0, 0.1, False, False)],
    ids=["brought in", "much more common", "declared", "a habit", "too few"],
)
def test_an_edit_after_a_release(history, old, new, declared, fires):
    history.step = 2
    history.process(40, ok=1)
    for version, start, rate in (("9", 0, old), ("10", 20, new)):
        history.release(version, start, 40, ok=10)
        labels = {"version": version, "item": "result", "how": "cut", "declared": json.dumps(declared)}
        history.counter("faultside_edits_total", rate, 40, start=start, **labels)
    history.expect({18: [], 40: ["FaultsideNewEdit"]} if fires else {}, groups=(CHANGES,))


@pytest.mark.parametrize(
    ("per_minute", "share_now", "fires"),
    [(10, 0.6, True), (10, 0, True), (100, 0.88, False), (0.1, 0.5, False)],
    ids=["drops", "collapses", "dips", "too few"],
)
def test_a_kpi_that_drops(history, per_minute, share_now, fires):
    history.step, end = 4, 3 * HOUR
    history.process(end, ok=1)
    history.counter("faultside_handoffs_total", per_minute, end)
    history.counter(
        "faultside_handoffs_succeeded_total", between(0, 2 * HOUR, 0.95 * per_minute, share_now * per_minute), end
    )
    # Always low, but never lower than it was.
    history.counter("faultside_agent_outputs_total", 10, end)
    history.expect({2 * HOUR: [], end: ["handoff_success"]} if fires else {}, groups=(CHANGES,), by="kpi")


def classifier(history, until, *, instance="a", up=lambda minute: True, position=lambda minute: minute * 60):
    def while_up(value_at):
        return lambda minute: value_at(minute) if up(minute) else None

    history.put("up", lambda minute: int(up(minute)), until, instance=instance)
    history.put("faultside_build_info", while_up(lambda _: 1), until, instance=instance)
    history.put("faultside_stream_partitions", while_up(lambda _: 1), until, instance=instance)
    history.put("faultside_stream_position_timestamp_seconds", while_up(position), until, instance=instance)


def test_a_restart_a_brief_refusal_and_other_jobs_outages_open_no_ticket(history):
    classifier(history, 50, up=lambda minute: not 20 <= minute < 25)
    history.put("up", lambda _: 0, 50, job="someone-else")
    history.put("faultside_receiver_requests_refused_total", between(30, 50, 100), 50, reason="overloaded")
    history.expect({}, groups=(HEALTH,))


@pytest.mark.parametrize("up", [lambda m: m < 10, lambda m: m < 10 or m % 4 == 0], ids=["dead", "crash loop"])
def test_one_classifier_of_two_is_down(history, up):
    classifier(history, 40)
    classifier(history, 40, instance="b", up=up)
    history.expect({15: [], 40: ["b"]}, groups=(HEALTH,), by="instance")


def test_a_live_receiver_does_not_hide_that_no_classifier_is_left(history):
    history.put("faultside_build_info", lambda _: 1, 15)
    history.expect({15: ["FaultsideDown"]}, groups=(HEALTH,))


def test_a_stuck_classifier(history):
    classifier(history, 30, position=lambda minute: min(minute, 10) * 60)
    history.expect({20: [], 30: ["FaultsideLagging"]}, groups=(HEALTH,))


def test_spans_that_keep_being_lost(history):
    classifier(history, 20)
    for reason in ("log_full", "shutting_down"):
        history.put("faultside_receiver_requests_refused_total", lambda minute: minute, 20, reason=reason)
    history.put("faultside_quarantined_total", lambda minute: minute, 20, reason="run")
    history.expect({10: [], 20: ["log_full", "quarantined_run"]}, groups=(HEALTH,), by="reason")


def test_a_detector_that_raises(history):
    classifier(history, 80)
    for name, errors in {"sound": lambda _: 0, "from_the_start": lambda _: 3, "later": between(70, 80, 1)}.items():
        history.put("faultside_detector_errors_total", errors, 80, detector=name)
    history.expect({5: ["from_the_start"], 65: [], 75: ["later"]}, groups=(HEALTH,), by="detector")


def test_silence_is_a_ticket_only_for_a_service_that_never_pauses(history):
    history.step, end = 10, 40 * HOUR
    classifier(history, end)
    hourly = "service:faultside_runs:increase1h"
    history.put(hourly, between(0, 38 * HOUR, 60), end, service="stopped")
    history.put(hourly, lambda minute: 60 if minute <= 38 * HOUR else None, end, service="vanished")
    history.put(hourly, lambda _: 60, end, service="busy")
    history.put(hourly, lambda minute: 60 * (minute % DAY < 12 * HOUR), end, service="office hours")
    history.put(hourly, lambda minute: 60 * (minute < 38 * HOUR) if minute > 20 * HOUR else None, end, service="new")
    history.expect({37 * HOUR: [], end: ["stopped", "vanished"]}, groups=(HEALTH,), by="service")
