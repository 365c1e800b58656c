"""The SDK beside the real Phoenix, Langfuse and Logfire clients, each sending to a sink of its own on loopback."""

import subprocess

import pytest

from tests.support.paths import ROOT
from tests.support.sdk import PATIENCE_S, Sink, app_environment

pytestmark = pytest.mark.service

PYTHON = ROOT / ".cache/beside/bin/python"
OURS = "faultside.configure(service='app', endpoint=OUR_URL, strict=True, heartbeat=0)"
THEIRS = {
    "phoenix": """
from phoenix.otel import register
provider = register(endpoint=THEIR_URL + "/v1/traces", protocol="http/protobuf", verbose=False)
their_span, their_flush = provider.get_tracer("app").start_as_current_span, provider.force_flush
""",
    "langfuse": """
from langfuse import Langfuse
client = Langfuse(public_key="pk", secret_key="sk", base_url=THEIR_URL)
their_span, their_flush = lambda name: client.start_as_current_observation(name=name), client.flush
""",
    "logfire": """
import logfire
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor
export = BatchSpanProcessor(OTLPSpanExporter(THEIR_URL + "/v1/traces"))
logfire.configure(send_to_logfire=False, console=False, inspect_arguments=False, additional_span_processors=[export])
their_span, their_flush = logfire.span, logfire.force_flush
""",
}
WORK = """
with faultside.agent("support"), their_span("theirs"):
    faultside.tool("get_order")(lambda: "shipped")()
their_flush()
assert faultside.flush(100)
"""
EVERY_SPAN = ["execute_tool get_order", "invoke_agent support", "theirs"]


@pytest.mark.parametrize("first", ["theirs", "ours"])
@pytest.mark.parametrize("tool", THEIRS)
def test_both_get_every_span_or_a_warning_says_why_not(tmp_path, sink, tool, first):
    if not PYTHON.exists():
        pytest.skip("run .ci/install/beside.sh")
    with Sink() as their_sink:
        set_up = [THEIRS[tool], OURS] if first == "theirs" else [OURS, THEIRS[tool]]
        source = "\n".join([f"import faultside; OUR_URL, THEIR_URL = {sink.url!r}, {their_sink.url!r}", *set_up, WORK])
        env = app_environment(PYTHONPATH=ROOT / "sdk", DO_NOT_TRACK="1", PHOENIX_TELEMETRY_ENABLED="false")
        command = [PYTHON, "-c", source]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr
    if first == "ours" and tool != "langfuse":
        assert "Call faultside.configure() after that tool's set-up" in done.stderr
        assert sink.names() == EVERY_SPAN[:2]
    else:
        assert (sink.names(), their_sink.names(), done.stderr) == (EVERY_SPAN, EVERY_SPAN, "")
