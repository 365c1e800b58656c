"""A flaw's whole life, with a real server, Prometheus and Alertmanager, and the rules that the command prints."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.classifier.metrics import monitoring
from tests.classifier.metrics.test_chain import alertmanager_config, prometheus_config
from tests.support.flawed import healthy, swallowed, verdicts
from tests.support.server import ServerProcess, wait_for
from tests.support.slack import Slack

pytestmark = pytest.mark.service

BURST = 12


class Night:
    def __init__(self, stack, folder, *store):
        self.slack = stack.enter_context(Slack())
        arguments = ("--grace", 0.2, "--no-grpc", "--notify", self.slack.url, *store)
        self.server = stack.enter_context(ServerProcess(folder / "data", *arguments))
        self.http = self.server.http
        rules = subprocess.check_output([sys.executable, "-m", "faultside_console", "rules", "--url", self.server.url])
        (folder / "rules.yml").write_bytes(rules)
        (folder / "token").write_text("unused")
        pager, self._alerts = stack.enter_context(monitoring.sink())
        routing = alertmanager_config(pager)
        for receiver in routing["receivers"]:
            receiver["webhook_configs"][0]["send_resolved"] = True
        alertmanager = stack.enter_context(monitoring.alertmanager(folder, routing))
        config = prometheus_config(self.server.port, alertmanager.base_url.port)
        config["scrape_configs"] = config["scrape_configs"][:1]
        self._prometheus = stack.enter_context(monitoring.prometheus(folder, config))

    def fail(self, version):
        return [each["outcome"] for each in verdicts(self.http, *(swallowed(version=version) for _ in range(BURST)))]

    def paged(self):
        bodies = [json.loads(body) for _, _, body in self._alerts]
        return [alert for body in bodies if body["receiver"] == "pager" for alert in body["alerts"]]

    def pages(self):
        """All that the pager has been told: `firing` and `resolved`, in order."""
        return [alert["status"] for alert in self.paged()]

    def announced(self):
        return [message["text"].partition(":")[0] for message in self.slack.messages]

    def value(self, query):
        series = self._prometheus.get("/api/v1/query", params={"query": query}).json()["data"]["result"]
        return float(series[0]["value"][1]) if series else 0

    def let_the_rules_see(self, condition):
        """Waits until it holds of the scrapes, and then for two whole rounds of the rules."""
        wait_for(lambda: self.value(condition), condition)
        seen_at = self.value("vector(time())")
        evaluated = f"max(timestamp(service:faultside_runs:increase5m)) > {seen_at + 4}"
        wait_for(lambda: self.value(evaluated), "the rules")

    def set(self, flaw, **change):
        self.http.post(f"/api/flaws/{flaw}/status", json=change).raise_for_status()

    def restart(self):
        assert self.server.stop() == 0
        self.server.start()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_flaw_pages_is_muted_is_resolved_and_comes_back(tmp_path, request, database):
    store = ("--database", request.getfixturevalue("postgres_url")) if database == "postgres" else ()
    with ExitStack() as stack:
        night = Night(stack, tmp_path, *store)
        verdicts(night.http, *(healthy() for _ in range(20)))
        assert night.fail("1.1") == ["failed"] * BURST
        wait_for(lambda: night.pages() == ["firing"] and night.announced(), "the page and the news")
        [flaw] = [each["id"] for each in night.http.get("/api/flaws").json()["flaws"]]
        assert f"{night.server.url}/flaws/{flaw}" in json.dumps(night.slack.messages)
        assert f"/flaws/{flaw}" in night.http.get(night.paged()[0]["annotations"]["flaws_url"]).text

        night.set(flaw, status="muted", reason="a fix is on its way")
        wait_for(lambda: night.pages() == ["firing", "resolved"], "the page to clear")
        night.restart()
        assert night.fail("1.1") == ["recovered"] * BURST
        night.let_the_rules_see(f"sum(faultside_muted_runs_total) == {BURST}")
        assert night.value('count(ALERTS{alertname=~"Faultside(Harness|Unexplained).*"})') == 0

        night.set(flaw, status="resolved", version="1.2")
        night.restart()
        assert verdicts(night.http, swallowed(version="1.1"), healthy(version="1.2"))[0]["outcome"] == "failed"
        night.let_the_rules_see('sum(faultside_runs_total{fault_side="harness"}) == 1')
        assert night.http.get(f"/api/flaws/{flaw}").json()["flaw"]["status"] == "resolved"
        assert night.pages() == ["firing", "resolved"]

        assert night.fail("1.3") == ["failed"] * BURST
        wait_for(lambda: len(night.pages()) == 3 and len(night.announced()) == 2, "the page and the regression")
        night.restart()
        night.fail("1.3")
        night.let_the_rules_see(f'sum(faultside_runs_total{{fault_side="harness"}}) == {BURST}')
        brief = night.http.get(f"/api/flaws/{flaw}").json()
        assert [brief["flaw"][name] for name in ("status", "regressed", "muted_runs")] == ["open", True, BURST]
        assert [change["status"] for change in brief["changes"]] == ["muted", "resolved", "open"]
        assert night.announced() == ["New flaw in depot 1.1", "Regression in depot 1.3"]
        assert night.pages() == ["firing", "resolved", "firing"]
