"""`faultside-sdk`, as `.ci/install/sdk-alone.sh` installs it."""

import json
import subprocess
import tomllib

import pytest

from faultside_collector._dialects import read_step
from tests.support.paths import ROOT
from tests.support.sdk import PATIENCE_S, app_environment

APP = """
import faultside
faultside.configure(service="alone", strict=True)

@faultside.llm
def ask(messages):
    return {"choices": [{"message": {"role": "assistant", "content": "Shipped."}, "finish_reason": "stop"}]}

@faultside.agent
def support(request):
    faultside.tool("get_order")(lambda order_id: {"state": "shipped"})(1001)
    return ask([{"role": "user", "content": request}])["choices"][0]["message"]["content"]

support("Where is order 1001?")
assert faultside.flush(100) and "site-packages" in faultside.__file__
"""


def run_in(venv, source, **variables):
    python = ROOT / ".cache" / venv / "bin/python"
    if not python.exists():
        pytest.skip("run .ci/install/sdk-alone.sh")
    env = app_environment(**variables)
    done = subprocess.run([python, "-I", "-c", source], env=env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_both_distributions_have_one_version():
    whole, alone = (tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "sdk"))
    assert whole["project"]["version"] == alone["project"]["version"]


@pytest.mark.service
def test_it_brings_few_packages_and_none_of_the_servers():
    listing = "import importlib.metadata as m, json; print(json.dumps([d.name.lower() for d in m.distributions()]))"
    names = set(json.loads(run_in("sdk-alone", listing))) - {"pip", "setuptools"}
    assert "faultside-sdk" in names
    assert len(names) <= 20
    assert not names & {"fastapi", "pydantic", "grpcio", "faultside"}


@pytest.mark.service
@pytest.mark.parametrize("venv", ["sdk-alone", "sdk-old-pins"])
def test_a_run_arrives(venv, sink):
    assert run_in(venv, APP, OTEL_EXPORTER_OTLP_ENDPOINT=sink.url) == ""
    tool, model, agent = (read_step(span) for span in sink.spans if not span.name.startswith("heartbeat"))
    assert (tool.output.text, model.reply.text, agent.span_count) == ('{"state":"shipped"}', "Shipped.", 3)


@pytest.mark.service
def test_grpc_without_its_extra_says_so():
    assert "`grpc` extra" in run_in("sdk-alone", "import faultside; faultside.configure(protocol='grpc')")
