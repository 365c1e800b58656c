"""The real chain: decorated agents, `faultside serve`, Prometheus, Alertmanager and a webhook.

The rules are those that the command prints, untouched. The two config files are the shipped ones, with this test's
addresses and shorter intervals. It is one test, since each stage builds on the traffic of the last.
"""

import json
import math
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client import start_http_server

from dashboards import queries
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.kpis import KPIS, MEASURES
from faultside_classifier._core.verdict import Edit
from faultside_classifier._metrics import Metrics, catalog
from faultside_classifier._metrics.recorder import Activity
from faultside_collector._steps import Error, Status
from tests.classifier.metrics import monitoring
from tests.classifier.metrics.monitoring import DEPLOY, ROOT
from tests.classifier.metrics.runs import run_of
from tests.support.server import ServerProcess, wait_for

pytestmark = pytest.mark.service

BURST = 12
# Dealt out in this order to two tasks in turn.
MIX = {
    "healthy": 4,
    "graded": 2,
    "flaky_upstream": 2,
    "trimmed_rule": 1,
    "broken_rule": 1,
    "invented_tool": 1,
    "outage": 1,
    "wrong_answer": 1,
    "swallowed_error": 1,
    "dropped_answer": 1,
    "stale_memory": 1,
}

# Of those 16 runs, the first 9 succeed (2 by recovering) and the last 7 fail. One of the healthy ones is later
# reported to have failed. 12 consult the policy expert: all but broken_rule, invented_tool, outage and
# swallowed_error. 11 of those go on to refund: all but dropped_answer.
# Model calls: 5 in each of 9 full runs, 6 in each flaky one, then 3, 4, 4, 2 and 4. Each is 500 tokens and $0.0018.
MODEL_CALLS = 9 * 5 + 2 * 6 + 3 + 4 + 4 + 2 + 4
# Tool executions: 2 in each full run, 3 in each flaky one, then 2, 0, 3, 1 and 1.
TOOL_CALLS = 9 * 2 + 2 * 3 + 2 + 0 + 3 + 1 + 1
# The history is the rule (33 characters), a greeting (52) and the request with its note (84; 71 with the stale note).
HISTORY = 16 * (33 + 52 + 84) - 13
BY_HAND = {
    "harness_fault_rate": 3 / 16,
    "unknown_share": 1 / 7,
    "handoff_success": 11 / 12,
    # The rule at each compaction; the question and the rule at each handoff.
    "context_retention": (15 + 2 * 12) / (16 + 2 * 12),
    # The ban binds the desk in every run, and the expert when it is consulted.
    "instruction_adherence": (15 + 12) / (16 + 12),
    "verification_coverage": 16 / (16 + 12),
    # All failures but invented_tool, outage and dropped_answer say "done", and so does the one reported late.
    "false_success": (4 + 1) / (7 + 1),
    "coordination_token_overhead": 12 / MODEL_CALLS,
    "outcome_closure": (3 + 1) / 16,
    # Each run is a conversation of one turn.
    "faulty_conversations": 7 / 16,
    "corrected_turns": None,
    "recovery": 2 / (2 + 7),
    "tool_errors": (2 + 3) / TOOL_CALLS,
    "memory_hits": 16 / 32,
    "memory_staleness": 1 / 16,
    "compaction_ratio": (HISTORY - 16 * 52 - 33) / HISTORY,
    "cost_per_success": MODEL_CALLS * 0.0018 / 9,
    "tokens_per_success": MODEL_CALLS * 500 / 9,
    "within_sla": 16 / 16,
    "efficacy": 9 / 16,
    # The critical ban in each run, and the refunds, all of them approved.
    "assurance": (15 + 11) / (16 + 11),
}
TIMED = ("coordination_time_overhead", "tool_latency")
# The first task succeeded in 5 of its 8 runs and the second in 4.
PASS_HAT = {k: (math.comb(5, k) + math.comb(4, k)) / (2 * math.comb(8, k)) for k in (2, 4, 8)}


@pytest.fixture
def chain(tmp_path):
    monitoring.program("prometheus"), monitoring.program("prometheus-alertmanager")
    send_token, read_token = secrets.token_hex(), secrets.token_hex()
    tokens = {"FAULTSIDE_SEND_TOKEN": send_token, "FAULTSIDE_READ_TOKEN": read_token}
    with ExitStack() as stack:
        server = stack.enter_context(ServerProcess(tmp_path / "data", env=tokens))
        server.http.headers["Authorization"] = f"Bearer {read_token}"
        rules = subprocess.check_output([sys.executable, "-m", "faultside_console", "rules", "--url", server.url])
        (tmp_path / "rules.yml").write_bytes(rules)
        (tmp_path / "token").write_text(read_token)
        webhook, notified = stack.enter_context(monitoring.sink())
        alertmanager = stack.enter_context(monitoring.alertmanager(tmp_path, alertmanager_config(webhook)))
        rare = Metrics()
        scraped, _ = start_http_server(0, "127.0.0.1", rare.registry)
        stack.callback(scraped.server_close)
        stack.callback(scraped.shutdown)
        config = prometheus_config(server.port, alertmanager.base_url.port)
        config["scrape_configs"][0]["static_configs"].append({"targets": [f"127.0.0.1:{scraped.server_port}"]})
        prometheus = stack.enter_context(monitoring.prometheus(tmp_path, config))
        yield SimpleNamespace(
            server=server,
            prometheus=prometheus,
            notified=notified,
            send_token=send_token,
            started=time.time(),
            rare=rare,
        )


def alertmanager_config(webhook):
    config = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": webhook}]
    return config


def prometheus_config(faultside_port, alertmanager_port):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "2s", "evaluation_interval": "2s"}
    config["alerting"]["alertmanagers"] = [{"static_configs": [{"targets": [f"127.0.0.1:{alertmanager_port}"]}]}]
    (job,) = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{faultside_port}"]}]
    job["authorization"]["credentials_file"] = "token"
    return config


def send(chain, service, version, variables=(), **counts):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "FAULTSIDE_"))}
    environment.update(variables, OTEL_EXPORTER_OTLP_ENDPOINT=chain.server.url)
    environment["OTEL_EXPORTER_OTLP_HEADERS"] = f"Authorization=Bearer%20{chain.send_token}"
    options = ["--service", service, "--version", version, "--tasks", "2"]
    runs = [f"{name}={count}" for name, count in counts.items()]
    subprocess.run([sys.executable, DEPLOY / "traffic.py", *options, *runs], env=environment, check=True)


def notifications(chain):
    """The latest of each alert, by receiver, name and service."""
    bodies = [json.loads(body) for _, _, body in chain.notified]
    return {
        (body["receiver"], alert["labels"]["alertname"], alert["labels"].get("service")): alert
        for body in bodies
        for alert in body["alerts"]
    }


def ask(chain, path, expr, service=".*", **params):
    """Fills in the variables as Grafana would."""
    variables = {"$__rate_interval_ms": "60000", "$__rate_interval": "60s", "$__range_s": "3600", "$__range": "3600s"}
    for name, value in {**variables, "$service": service}.items():
        expr = expr.replace(name, value)
    answer = chain.prometheus.post(f"/api/v1/{path}", data={"query": expr, **params}).json()
    assert answer["status"] == "success", (answer, expr)
    return answer["data"]


def value(chain, expr, service=".*"):
    series = ask(chain, "query", expr, service)["result"]
    return float(series[0]["value"][1]) if series else None


def test_from_a_bad_release_to_a_page_and_back_to_the_span(chain):
    only_tickets_for_model_faults_and_outages(chain)
    page = a_release_that_swallows_errors_pages(chain)
    the_page_leads_to_the_span_and_the_runbook(chain, page)
    each_kpi_is_what_the_traffic_makes_it(chain)
    every_panel_has_data(chain)
    every_metric_that_is_served_or_alerted_on_is_documented(chain)
    assert [key for key in notifications(chain) if key[0] == "pager"] == [("pager", "FaultsideHarnessFaults", "shop")]
    groups = chain.prometheus.get("/api/v1/rules").json()["data"]["groups"]
    assert not [rule["name"] for group in groups for rule in group["rules"] if rule["health"] == "err"]


def only_tickets_for_model_faults_and_outages(chain):
    send(chain, "shop", "1.0", healthy=20)
    send(chain, "confused", "1.0", healthy=20, invented_tool=BURST)
    send(chain, "cut-off", "1.0", healthy=20, outage=BURST)
    # Its harness fault rate is 19%, but three faults are too few to wake anyone.
    send(chain, "mixed", "1.0", **MIX)
    tickets = {
        ("model-tickets", "FaultsideModelFaults", "confused"),
        ("environment-tickets", "FaultsideEnvironmentFaults", "cut-off"),
    }
    wait_for(lambda: value(chain, "sum(service:faultside_runs:increase1h)") == 100, "the rules to see every run")
    wait_for(lambda: tickets <= notifications(chain).keys(), "the tickets")
    assert notifications(chain).keys() == tickets
    assert value(chain, 'ALERTS{severity="page"}') is None


def a_release_that_swallows_errors_pages(chain):
    send(chain, "shop", "1.1", swallowed_error=BURST)
    page = wait_for(lambda: notifications(chain).get(("pager", "FaultsideHarnessFaults", "shop")), "the page")
    assert page["labels"]["fault_side"] == "harness"
    assert page["annotations"]["description"].endswith("Top mode: tool.mistranslation. Top version: 1.1.")
    return page


def the_page_leads_to_the_span_and_the_runbook(chain, page):
    listing = chain.server.http.get(page["annotations"]["runs_url"]).raise_for_status().text
    run_id = re.search(r'href="[^"]*/runs/([0-9a-f]{32})', listing)[1]
    verdict = chain.server.verdict(run_id)
    assert (verdict["service"], verdict["root_cause"]["mode"]) == ("shop", "tool.mistranslation")
    assert verdict["root_cause"]["span_id"] in chain.server.http.get(f"/runs/{run_id}").text

    url, anchor = page["annotations"]["runbook_url"].split("#")
    assert f'id="{anchor}"' in chain.server.http.get(url).raise_for_status().text

    faults = 'faultside_runs_total{service="shop", fault_side="harness", basis="structure"}'
    (series,) = ask(chain, "query_exemplars", faults, start=chain.started, end=time.time())
    assert chain.server.verdict(series["exemplars"][-1]["labels"]["run_id"])["fault_side"] == "harness"


def each_kpi_is_what_the_traffic_makes_it(chain):
    listed = chain.server.http.get("/api/runs", params={"service": "mixed"}).json()["runs"]
    verdicts = [chain.server.verdict(run["run_id"]) for run in listed]
    healthy = next(each for each in verdicts if each["outcome"] == "ok" and each["reported_outcome"] is None)
    sender = {"Authorization": f"Bearer {chain.send_token}"}
    report = chain.server.http.post(f"/api/runs/{healthy['run_id']}/outcome", json={"success": False}, headers=sender)
    report.raise_for_status()
    wait_for(lambda: value(chain, "faultside_late_outcomes_total") == 1, "the late outcome")

    measured = {name: value(chain, queries.kpi(name, queries.RANGE), "mixed") for name in KPIS}
    # The clock decides these two, so they are checked against the stored verdicts instead.
    sums = {name: sum(each["measures"].get(name, 0) for each in verdicts) for name in MEASURES}
    assert measured == pytest.approx(BY_HAND | {name: KPIS[name].value(sums) for name in TIMED})
    send(chain, "chat", "1.0", asked_twice=1)
    wait_for(lambda: value(chain, queries.kpi("corrected_turns", queries.RANGE), "chat") == 1, "a repeated request")
    for k, expected in PASS_HAT.items():
        assert value(chain, queries.pass_hat_k(queries.RANGE, "", f'k="{k}"'), "mixed") == pytest.approx(expected)
    lost = queries.split(catalog.COST, queries.RANGE, "fault_side", 'fault_side="harness"')
    assert value(chain, lost, "mixed") == pytest.approx((2 + 4 + 5) / MODEL_CALLS)


def count_what_the_traffic_lacks(metrics):
    verdict = Classifier().verdict(run_of(service="rare", status=Status.ERROR, error=Error("KeyError", "plan")))
    verdict.muted_cause, verdict.edits = verdict.root_cause, [Edit("result", "cut", None, None, None)]
    metrics.closed(Activity(stops=[("refund", "model")]), verdict)


def every_panel_has_data(chain):
    # No run so far lacks any evidence.
    without_content = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "false"}
    send(chain, "private", "1.0", without_content, healthy=1)
    wait_for(lambda: value(chain, "faultside_evidence_gaps_total"), "an evidence gap")
    count_what_the_traffic_lacks(chain.rare)
    wait_for(lambda: value(chain, "faultside_guard_stops_total"), "the rare events")
    boards = [json.loads(path.read_text()) for path in (ROOT / "dashboards").glob("*.json")]
    panels = [panel for board in boards for panel in board["panels"] if panel["type"] != "row"]
    assert len(boards) == 4
    now = time.time()
    period = {"start": now - 2 * math.ceil((now - chain.started) / 2), "end": now + 0.01, "step": 2}
    for panel in panels:
        for target in panel["targets"]:
            if target.get("instant"):
                series = ask(chain, "query", target["expr"])["result"]
                values = [each["value"][1] for each in series]
            else:
                series = ask(chain, "query_range", target["expr"], **period)["result"]
                values = [point[1] for each in series for point in each["values"]]
            assert values, panel["title"]
            assert all(math.isfinite(float(each)) for each in values), panel["title"]
            wanted = {"id", "source", "target"} if panel["type"] == "nodeGraph" else set()
            wanted |= set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
            wanted |= set(re.findall(r"__(?:field\.labels|data\.fields)\.(\w+)", json.dumps(panel)))
            assert all(wanted <= each["metric"].keys() for each in series), panel["title"]


def every_metric_that_is_served_or_alerted_on_is_documented(chain):
    served = set(re.findall(r"^# TYPE (faultside_\w+)", chain.server.http.get("/metrics").text, re.M))
    documented = set(re.findall(r"faultside_\w+", (ROOT / "docs/metrics.md").read_text()))
    alerted_on = set(re.findall(r"(?<![:\w])faultside_\w+", (DEPLOY / "prometheus/rules.yml").read_text()))
    assert alerted_on <= served
    assert served <= documented
