"""The rules, dashboards and docs: that they match their source, and what each must have."""

import json
import re

import pytest
import yaml
from click.testing import CliRunner

from dashboards.panels import SIDE_COLOURS
from faultside_classifier._core.kpis import KPIS
from faultside_classifier._metrics.rules import rule_groups
from faultside_classifier._metrics.rules.objective import objective
from faultside_classifier._metrics.runbook import RUNBOOK
from faultside_console._commands.rules import command
from tests.classifier.metrics import generated, monitoring
from tests.classifier.metrics.monitoring import DEPLOY, ROOT

FILES = generated.files()
BOARDS = {path: json.loads(text) for path, text in FILES.items() if path.endswith(".json")}
ALERTS = [rule for group in rule_groups() for rule in group["rules"] if "alert" in rule]


def rules(*args):
    return CliRunner().invoke(command, args)


@pytest.mark.parametrize("path", FILES)
def test_the_committed_file_is_current(path):
    current = (ROOT / path).read_text(encoding="utf-8") == FILES[path]
    assert current, "run `python -m tests.classifier.metrics.generated`"


def test_the_command_prints_the_committed_rules():
    assert rules().stdout == rules("--slo", "0.99").stdout == FILES["deploy/prometheus/rules.yml"]


def test_the_operators_resource_holds_the_same_rules():
    resource = yaml.safe_load(rules("--operator").stdout)
    assert (resource["kind"], resource["spec"]) == ("PrometheusRule", yaml.safe_load(rules().stdout))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--slo", "99"], "write 0.99"),
        (["--slo", "1"], "from 0.5 to 0.99999"),
        (["--slo", "0.01"], "from 0.5"),
        (["--slo", "nan"], "not nan"),
        (["--service-slo", "shop"], "support-bot=0.95"),
        (["--service-slo", "=0.9"], "support-bot=0.95"),
        (["--service-slo", "shop=2"], "not 2"),
        (["--service-slo", "a=0.9", "--service-slo", "a=0.8"], "twice"),
        (["--min-faults", "0"], "range"),
        (["--url", "faultside:4318"], "address"),
        (["--url", "http://x/{{.}}"], "address"),
    ],
)
def test_bad_options_are_refused_with_the_reason(args, message):
    result = rules(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("slo", [0.5, 0.8, 0.83, 0.9, 0.93, 0.95, 0.99, 0.99999])
def test_every_threshold_can_be_reached(slo):
    target = objective(slo)
    assert pytest.approx(1 - slo) == target.creeping.threshold < target.slow.threshold < target.fast.threshold <= 0.75


def test_a_high_slo_gets_the_usual_burn_rates():
    assert (objective(0.999).fast.threshold, objective(0.999).slow.threshold) == (0.0144, 0.006)


@pytest.mark.service
@pytest.mark.parametrize(
    "args", [[], ["--slo", "0.99999", "--service-slo", 'a="{{ 店\\\n\ufffd=0.5', "--url", "https://[::1]/f/"]]
)
def test_promtool_accepts_the_rules(tmp_path, args):
    (tmp_path / "rules.yml").write_bytes(rules(*args).stdout_bytes)
    monitoring.run("promtool", "check", "rules", "--lint-fatal", tmp_path / "rules.yml")


@pytest.mark.service
def test_the_text_of_the_alerts():
    monitoring.run("promtool", "test", "rules", DEPLOY / "prometheus/rules_test.yml")


def test_only_harness_faults_page_and_each_alert_has_an_owner_and_a_runbook():
    assert [each["alert"] for each in ALERTS if each["labels"]["severity"] == "page"] == ["FaultsideHarnessFaults"]
    assert {each["alert"] for each in ALERTS} == {entry.alert for entry in RUNBOOK}
    for each in ALERTS:
        assert each["alert"] in FILES["docs/alerts.md"]
        if each["labels"].get("owner") != "faultside":
            assert "$labels.service" in each["annotations"]["summary"]
            assert "/runs?service=" in each["annotations"]["runs_url"]


@pytest.mark.parametrize("path", BOARDS)
def test_each_panel_has_a_reading_a_unit_a_link_and_a_place_of_its_own(path):
    board = BOARDS[path]
    assert [each["name"] for each in board["templating"]["list"]] == ["datasource", "service", "faultside"]
    cells = []
    for panel in board["panels"]:
        x, y, w, h = (panel["gridPos"][name] for name in "xywh")
        assert x + w <= 24, panel["title"]
        cells += [(column, row) for column in range(x, x + w) for row in range(y, y + h)]
        if panel["type"] != "row":
            assert panel["description"].endswith("."), panel["title"]
            assert ('"unit"' in json.dumps(panel)) == (panel["type"] != "nodeGraph"), panel["title"]
            assert "/runs?service=" in panel["links"][0]["url"], panel["title"]
            assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}
    assert len(cells) == len(set(cells))


def test_each_side_has_one_colour_which_is_the_pages_own():
    graphs = [p for board in BOARDS.values() for p in board["panels"] if "{{fault_side}}" in json.dumps(p)]
    assert graphs
    for panel in graphs:
        overrides = panel["fieldConfig"]["overrides"]
        colours = {each["matcher"]["options"]: each["properties"][0]["value"]["fixedColor"] for each in overrides}
        assert colours == SIDE_COLOURS
    styles = "".join(path.read_text() for path in (ROOT / "console/faultside_console/_web/static").glob("*.css"))
    assert all(colour.lower() in styles.lower() for colour in SIDE_COLOURS.values())


def test_every_kpi_is_on_a_dashboard():
    titles = {panel["title"] for board in BOARDS.values() for panel in board["panels"]}
    assert {kpi.title for kpi in KPIS.values()} <= titles


def test_a_query_on_a_services_metric_obeys_the_service_variable():
    queries = [t["expr"] for board in BOARDS.values() for p in board["panels"] for t in p.get("targets", ())]
    counted = [found for expr in queries for found in re.findall(r"(?:increase|last_over_time)\((\S.*)\[", expr)]
    assert counted
    assert all('service=~"$service"' in selector for selector in counted)


def test_the_node_graph_gets_a_field_that_is_really_named_mainstat():
    (graph,) = (panel for board in BOARDS.values() for panel in board["panels"] if panel["type"] == "nodeGraph")
    assert [(each["id"], each["options"]["alias"]) for each in graph["transformations"]] == [
        ("calculateField", "mainstat")
    ]
