"""Each example runs on its real framework, exports to a real server, and must get the right verdicts."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.sdk import PATIENCE_S, app_environment
from tests.support.server import ServerProcess, wait_for

pytestmark = pytest.mark.service

PYTHON = ROOT / ".cache/examples/bin/python"
EXAMPLES = ["plain_loop", "with_langgraph", "with_pydantic_ai", "with_openai_agents", "with_mcp"]
# For each request: outcome, side, mode, model calls answered and tool calls.
EXPECTED = {
    "healthy": ("ok", None, None, 2, 1),
    "hidden_error": ("failed", "harness", "tool.mistranslation", 2, 1),
    "rash_refund": ("failed", "model", "owner.instruction_following_failure", 3, 2),
    "provider_down": ("failed", "environment", "external.service_failure", 0, 0),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not PYTHON.exists():
        pytest.skip("the frameworks are not installed: run .ci/install/examples.sh")
    with ServerProcess(tmp_path_factory.mktemp("examples") / "data", "--grace", 0.5) as running:
        yield running


def run(server, *args):
    env = app_environment(OTEL_EXPORTER_OTLP_ENDPOINT=server.url, FAULTSIDE_STRICT="1", PYTHONPATH=ROOT / "examples")
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # Compiling the frameworks takes longer than running them.
    done = subprocess.run([PYTHON, *args], env=env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stderr) == (0, "")
    return dict(re.findall(r"^(\w+): ([0-9a-f]{32})$", done.stdout, re.MULTILINE))


def summary(verdict):
    tool_calls = sum(edge["calls"] for edge in verdict["edges"] if edge["edge"] == "model-tool")
    mode = verdict["root_cause"] and verdict["root_cause"]["mode"]
    return verdict["outcome"], verdict["fault_side"], mode, verdict["input_tokens"] / 100, tool_calls


def assert_right_verdicts(server, runs):
    def summaries():
        return {name: summary(server.wait_for_verdict(run_id)) for name, run_id in runs.items()}

    try:
        # Spans from a second process may revise a verdict.
        wait_for(lambda: summaries() == EXPECTED, timeout=30)
    except AssertionError:
        assert summaries() == EXPECTED


@pytest.mark.parametrize("example", EXAMPLES)
def test_example_gets_the_right_verdicts(server, example):
    assert_right_verdicts(server, run(server, ROOT / "examples" / f"{example}.py"))


def test_nothing_counts_twice_beside_another_instrumentor(server):
    code = """
import runpy
from openinference.instrumentation.openai import OpenAIInstrumentor
OpenAIInstrumentor().instrument()
runpy.run_module("plain_loop", run_name="__main__")
"""
    assert_right_verdicts(server, run(server, "-c", code))


def test_frameworks_derive_the_same_schemas_and_langgraph_pauses_are_no_errors(server):
    run(server, Path(__file__).with_name("stacking.py"))
