import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from tests.support.server import wait_for


def test_the_demo_tells_the_whole_story_then_serves_and_cleans_up(tmp_path):
    """With its port taken, and with settings in the environment that are meant for the user's own agents."""
    log = tmp_path / "output"
    with socket.create_server(("127.0.0.1", 0)) as taken, log.open("w") as output:
        port = taken.getsockname()[1]
        theirs = {
            "OTEL_SDK_DISABLED": "true",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{port}",
            "HTTP_PROXY": f"http://127.0.0.1:{port}",
            "FAULTSIDE_DATA": str(tmp_path / "their-data"),
        }
        command = [sys.executable, "-m", "faultside_console", "demo", "--port", str(port)]
        demo = subprocess.Popen(command, cwd=tmp_path, env=os.environ | theirs, stdout=output, stderr=output)
        try:
            wait_for(lambda: demo.poll() is not None or "The pages are at" in log.read_text(), "the story", 240)
            text = log.read_text()
            assert demo.poll() is None, text
            url = re.search(r"The pages are at (\S+)", text)[1]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                wait_for(lambda: client.get("/api/runs").json()["total"] > 94, "more runs")
                worst = client.get("/api/flaws").json()["flaws"][0]
            [bot] = psutil.Process(demo.pid).children()
            demo.terminate()
            assert demo.wait(60) == 0
        finally:
            demo.kill()

    assert "model is scripted" in " ".join(text.split())
    first, chat, second, _, exported, repair, third = re.split(r"(?m)^\d\. ", text)[1:]
    usual = {
        ("harness", "tool.crash"),
        ("environment", "external.service_failure"),
        ("model", "tool.tool_hallucination"),
        ("model", "context.state_tracking_failure"),
    }
    failures = [set(re.findall(r"(?m)^  \S+ +(\w+) +(\w+\.\w+)", part)) for part in (first, second, third)]
    assert failures == [usual, usual | {("harness", "tool.mistranslation")}, usual]
    assert re.search(r"(?m)^> +\d+ +return \{}$", text)
    assert re.findall(r"(?m)^  \d +(\w+)", chat) == ["ok", "ok", "ok", "failed"]
    assert "harness (context.context_rationale_erosion)" in chat
    assert "made in turn 3" in " ".join(chat.split())
    assert "The exported test fails. AssertionError: tool.mistranslation" in exported
    assert re.findall(r"(?m)^Try \d: (\w+)", repair) == ["rejected", "accepted"]
    for said in ("The patcher is scripted", "Validated, on the branch repair.\n", "The exported test passes."):
        assert said in repair
    assert "PROMOTE 1.5.1 against 1.5.0" in text
    assert f"PASSED the gate for flaw {worst['id']}" in text
    assert (worst["count"], worst["introduced_in"], worst["gone_in"]) == (8, "1.5.0", "1.5.1")

    assert not bot.is_running()
    assert not Path(re.search(r"the data are in (.+) \(try", text)[1]).exists()
    assert list(tmp_path.iterdir()) == [log]
