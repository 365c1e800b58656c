"""Two agents with nothing of faultside's in them export to a real server, and must get the right verdicts."""

import re
import shutil
import subprocess

import pytest

from tests.support.paths import ROOT
from tests.support.sdk import PATIENCE_S, app_environment
from tests.support.server import ServerProcess, wait_for

pytestmark = pytest.mark.service

EXPECTED = {
    "healthy": ("ok", None, None),
    "hidden_error": ("failed", "harness", "tool.mistranslation"),
    # The rule is only in the prompt. The other examples declare it, and that lets it fail the run.
    "rash_refund": ("ok", None, "owner.instruction_following_failure"),
    "provider_down": ("failed", "environment", "external.service_failure"),
}


def installed(name):
    if not (path := ROOT / ".cache" / name).exists():
        pytest.skip("run .ci/install/stacks.sh")
    return path


def summary(verdict):
    first = verdict["root_cause"] or next(iter(verdict["findings"]), {})
    return verdict["outcome"], verdict["fault_side"], first.get("mode")


def check(tmp_path, *command):
    with ServerProcess(tmp_path / "data", "--grace", 0.5) as server:
        env = app_environment(OTEL_EXPORTER_OTLP_ENDPOINT=server.url, PYTHONPATH="")
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
        assert (done.returncode, done.stderr) == (0, "")
        runs = dict(re.findall(r"^(\w+): ([0-9a-f]{32})$", done.stdout, re.MULTILINE))

        def summaries():
            return {name: summary(server.wait_for_verdict(run_id)) for name, run_id in runs.items()}

        try:
            # Log records that come after their spans may revise a verdict.
            wait_for(lambda: summaries() == EXPECTED, timeout=30)
        except AssertionError:
            assert summaries() == EXPECTED


def test_opentelemetrys_openai_instrumentor_with_content_in_logs(tmp_path):
    check(tmp_path, installed("otel-openai/bin/python"), ROOT / "examples/with_otel_openai.py")


def test_the_vercel_ai_sdk(tmp_path):
    packages = installed("vercel-ai/node_modules")
    # Node looks for packages only in the folders above a script.
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("node_modules"))
    (examples / "node_modules").symlink_to(packages)
    check(tmp_path, installed("node/bin/node"), examples / "vercel_ai/agent.js")
