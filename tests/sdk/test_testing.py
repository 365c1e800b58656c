import subprocess
import sys

import pytest

import faultside
from faultside.testing import capture
from tests.support.paths import ROOT
from tests.support.sdk import PATIENCE_S, app_environment

USERS_TESTS = """
import faultside

@faultside.tool
def get_order(status):
    faultside.record(raw={"status": status})
    return {} if status == 500 else {"state": "shipped"}

@faultside.agent
def support(status):
    get_order(status)
    return "Your order has shipped."

def test_healthy(faultside_guard):
    support(200)
    assert [verdict.outcome for verdict in faultside_guard.verdicts()] == ["ok"]

def test_hidden_error(faultside_guard):
    support(500)

def test_allowed(faultside_guard):
    faultside_guard.allow("tool.mistranslation")
    support(500)

def test_nothing_traced(faultside_guard):
    pass

def test_unguarded():
    support(500)
"""


def test_the_fixture_fails_a_users_test_on_a_harness_fault(tmp_path):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["faultside_classifier.testing"]')
    (tmp_path / "test_agent.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-v"]
    env = app_environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    output = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=PATIENCE_S).stdout
    assert "2 failed, 3 passed" in output
    assert "test_hidden_error FAILED" in output
    assert "Harness fault tool.mistranslation: get_order" in output
    assert "saw no agent run" in output


def test_content_off_never_fails_a_good_run_or_blames_the_wrong_side():
    script = ROOT / "benchmarks/sdk_content_off.py"
    done = subprocess.run([sys.executable, script], env=app_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_captures_nest_and_restore_the_settings():
    echo = faultside.tool("echo")(lambda: "text")
    with capture(capture_content=True) as outer:
        with capture(capture_content=False) as inner:
            echo()
        echo()
    echo()
    assert ["gen_ai.tool.call.result" in span.attributes for span in outer.find("tool", "echo")] == [False, True]
    assert inner.one().name == "execute_tool echo"
    with pytest.raises(AssertionError, match="2 spans match"):
        outer.one("tool")
