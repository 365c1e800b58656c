"""Each example is recorded on its real framework, and replayed with the model and the shop out of reach."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from faultside_collector._otlp import encode_protobuf
from tests.support.paths import ROOT
from tests.support.sdk import PATIENCE_S, Sink, app_environment

pytestmark = pytest.mark.service

PYTHON = ROOT / ".cache/examples/bin/python"


@pytest.mark.parametrize(
    "example", ["plain_loop", "with_langgraph", "with_pydantic_ai", "with_openai_agents", "with_mcp"]
)
def test_every_run_is_reproduced_and_the_flawed_one_diverges_once_fixed(tmp_path, example):
    if not PYTHON.exists():
        pytest.skip("the frameworks are not installed: run .ci/install/examples.sh")
    for name in (example, "shop", "mcp_server"):
        shutil.copy(ROOT / "examples" / f"{name}.py", tmp_path)
    hides = r' if response.is_success else \{\}|"\{\}" if result.is_error else '
    fixed, bugs = re.subn(hides, "", (tmp_path / f"{example}.py").read_text())
    assert bugs == 1
    (tmp_path / "fixed.py").write_text(fixed)

    def run(sink, *args):
        path = os.pathsep.join(map(str, (tmp_path, *(ROOT / part for part in ("sdk", "collector", "classifier")))))
        env = app_environment(OTEL_EXPORTER_OTLP_ENDPOINT=sink.url, FAULTSIDE_STRICT="1", PYTHONPATH=path)
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(
            [PYTHON, *args], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert done.returncode == 0, done.stderr
        return done

    with Sink() as recording, Sink() as replaying:
        run(recording, f"{example}.py")
        (tmp_path / "trace.pb").write_bytes(encode_protobuf(recording.spans))
        done = run(replaying, Path(__file__).with_name("on_examples.py"), "trace.pb", example)
    results = json.loads(done.stdout)
    divergence, side = results.pop("fixed")
    assert (divergence, side != "harness") == (["prompt", 3 + (example == "with_mcp")], True), done.stderr
    assert results == {
        "healthy": [None, None],
        "hidden_error": [None, "harness"],
        "rash_refund": [None, "model"],
        "provider_down": [None, "environment"],
        "named": [None, "harness"],
        "fixed, healthy": [None, None],
        "asked": [],
    }, done.stderr
    # The MCP server, in a process of its own, would report any tool that ran.
    assert not [name for name in replaying.names() if name.startswith(("execute_tool", "invoke_agent", "chat"))]
