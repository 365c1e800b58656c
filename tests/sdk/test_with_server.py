"""What a real server learns from the SDK before and as a run ends: its cost, heartbeats and its span count."""

import pytest

from tests.support.sdk import start_app
from tests.support.server import ServerProcess, wait_for

APP = """
import faultside

faultside.configure(service="waits")
with faultside.agent("support") as run:
    print(run.run_id, flush=True)
    faultside.llm(lambda messages: faultside.record(cost_usd=0.25))([])
    faultside.tool("ask", deadline={deadline})(lambda: input())()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # No run could close by waiting this grace out.
    with ServerProcess(tmp_path_factory.mktemp("sdk") / "data", "--grace", 250) as running:
        yield running


def test_a_counted_run_closes_without_waiting_for_the_grace(server, tmp_path):
    app = start_app(tmp_path / "app.py", APP.format(deadline=None), OTEL_EXPORTER_OTLP_ENDPOINT=server.url)
    run_id = app.communicate("yes\n")[0].strip()
    assert server.wait_for_verdict(run_id)["outcome"] == "ok"


def test_a_tool_past_its_deadline_is_reported_while_it_hangs(server, tmp_path):
    with start_app(tmp_path / "app.py", APP.format(deadline=0.1), OTEL_EXPORTER_OTLP_ENDPOINT=server.url) as app:
        try:
            run_id = app.stdout.readline().strip()
            wait_for(lambda: server.metric("faultside_findings_total", service="waits", mode="tool.hang"))
            verdict = server.verdict(run_id)
            assert (verdict["outcome"], verdict["cost_usd"]) == ("running", 0.25)
        finally:
            app.kill()
