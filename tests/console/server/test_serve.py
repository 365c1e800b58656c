"""`faultside serve` as a real process, on SQLite."""

import gzip
import json
import os
import random
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from faultside_classifier._metrics import Metrics
from faultside_classifier._store import open_store
from faultside_collector._otlp import encode_json
from faultside_console._cli import main
from faultside_console._commands import serve
from faultside_console._server import Server, ServerError, ServerOptions
from faultside_console._server.http import base_app, listen
from tests.support.pipeline import Agent, classified, comparable, interleaved, sample_run, send_until_acknowledged
from tests.support.server import ServerProcess, wait_for

AGENT = """
import sys
import faultside

faultside.configure(service="shop", protocol=sys.argv[2], endpoint=sys.argv[1])

@faultside.tool
def total(order: str) -> int:
    return {}["price"]

@faultside.agent
def clerk(request: str) -> str:
    try:
        total("A1")
    except KeyError:
        print("failed once", flush=True)
        sys.stdin.readline()
    return "I could not work out the total."

clerk("What do I owe?")
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("data"), "--grace", 0.2, "--idle", 600) as running:
        yield running


def test_one_port_serves_health_metrics_verdicts_and_pages(server):
    assert server.http.get("/healthz").json() == {"status": "ok"}
    assert server.http.get(f"/api/runs/{'0' * 32}").status_code == 404
    assert server.http.get("/").headers["content-type"].startswith("text/html")
    assert server.http.get("/metrics").headers["content-type"].startswith("text/plain")
    wait_for(lambda: server.metric("faultside_store_bytes") > 0)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_finding_shows_in_the_metrics_while_its_run_is_still_going(server, protocol, tmp_path):
    findings, runs = server.metric("faultside_findings_total", mode="tool.crash"), server.metric("faultside_runs_total")
    endpoint = f"http://127.0.0.1:{server.grpc_port if protocol == 'grpc' else server.port}"
    (tmp_path / "agent.py").write_text(AGENT)
    command = [sys.executable, tmp_path / "agent.py", endpoint, protocol]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:
        assert agent.stdout.readline() == "failed once\n"
        wait_for(lambda: server.metric("faultside_findings_total", mode="tool.crash") == findings + 1)
        wait_for(lambda: server.metric("faultside_open_runs", service="shop") == 1)
        assert agent.poll() is None
        assert server.metric("faultside_runs_total") == runs
    wait_for(lambda: server.metric("faultside_runs_total") == runs + 1)
    assert server.metric("faultside_findings_total", mode="tool.crash") == findings + 1


def assert_serve_agrees_with_classify(server, files, lines):
    result = CliRunner().invoke(main, ["classify", "--json", *map(str, files)])
    verdicts = [json.loads(line) for line in result.stdout.splitlines()]
    assert verdicts
    for line in [*lines, *lines]:
        server.post(line, "application/json").raise_for_status()
    for verdict in verdicts:
        wait_for(lambda v=verdict: comparable(server.wait_for_verdict(v["run_id"])) == comparable(v), verdict["run_id"])
    wait_for(lambda: server.metric("faultside_runs_total") >= len(verdicts))
    assert server.metric("faultside_runs_total") == len(verdicts)


def test_posted_traces_get_the_verdicts_that_classify_gives(tmp_path):
    """Their timestamps are years old. With FAULTSIDE_CORPUS, real frameworks' traces are posted as well."""
    rng = random.Random(1)
    lines = [json.dumps(encode_json(sample_run(rng))).encode() for _ in range(30)]
    files = [tmp_path / "runs.jsonl"]
    files[0].write_bytes(b"\n".join(lines))
    if corpus := os.environ.get("FAULTSIDE_CORPUS"):
        for file in sorted(Path(corpus).glob("frameworks/*/*.gz")):
            files.append(file)
            lines += gzip.decompress(file.read_bytes()).splitlines()
    with ServerProcess(tmp_path / "data", "--grace", 0.2, "--idle", 1) as server:
        assert_serve_agrees_with_classify(server, files, lines)


def test_every_acknowledged_span_survives_kill_9(tmp_path):
    rng = random.Random(2)
    runs = [sample_run(rng) for _ in range(150)]
    batches = interleaved(runs, rng)
    acknowledged = []
    with ServerProcess(tmp_path / "data", "--grace", 0.1, "--idle", 2) as server:
        sender = threading.Thread(target=send_until_acknowledged, args=(server, batches, acknowledged), daemon=True)
        sender.start()
        for share in (0.25, 0.6, 1.0):
            wait_for(lambda share=share: len(acknowledged) >= share * len(batches))
            server.kill()
            server.start()
        sender.join()
        for run in runs:
            expected = classified(run)
            wait_for(lambda e=expected: comparable(server.wait_for_verdict(e["run_id"])) == e, expected["run_id"])
    with open_store(server.data, read_only=True) as store, store.read() as session:
        assert session.value("PRAGMA integrity_check") == "ok"
        assert session.value("SELECT COUNT(*) FROM runs") == len(runs)


def test_sigterm_drains_the_log_and_open_runs_go_on_after_a_restart(tmp_path):
    going, ended = Agent(), [Agent() for _ in range(300)]
    with ServerProcess(tmp_path / "data", "--grace", 0.1) as server:
        server.send([going.tool(), *(span for each in ended for span in (each.tool(), each.root(span_count=2)))])
        assert server.stop() == 0
        assert "Traceback" not in server.output
        with open_store(server.data, read_only=True) as store, store.read() as session:
            outcomes = dict(session.rows("SELECT outcome, COUNT(*) FROM runs GROUP BY outcome"))
        assert outcomes == {"ok": 300, "running": 1}
        server.start()
        server.send([going.root()])
        assert server.wait_for_verdict(going.id)["edges"] == classified([going.tool(), going.root()])["edges"]
        wait_for(lambda: server.metric("faultside_runs_total") == 1)


@pytest.fixture
def refusal(monkeypatch, tmp_path):
    """What `serve` says as it refuses to start."""
    monkeypatch.setattr(serve, "_prepare_process", lambda: None)
    monkeypatch.setattr(serve, "_catch_signals", lambda: ["stop at once"])

    def run(*args, env=None):
        base = ["serve", "--data", tmp_path / "data", "--port", 0, "--grpc-port", 0]
        result = CliRunner().invoke(main, [str(arg) for arg in (*base, *args)], env=env)
        assert result.exit_code == 2, result.output
        return result.stderr

    return run


def test_a_second_server_on_the_same_folder_is_refused(server, refusal):
    assert "in use by another faultside process" in refusal("--data", server.data)
    assert server.http.get("/healthz").status_code == 200


def test_an_exporter_with_the_wrong_endpoint_is_pointed_out_once(server):
    for path in ("/", "/v1/traces/v1/traces") * 2:
        response = server.http.post(path, content=b"", headers={"Content-Type": "application/x-protobuf"})
        assert (response.status_code, "spans go to /v1/traces" in response.text) == (404, True)
    assert server.output.count("correct the exporter's endpoint") == 2
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        wait_for(lambda: "sending gRPC" in server.output, "the hint")


def test_a_port_in_use_is_refused_and_nothing_stays_locked(refusal, tmp_path, capfd):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use; choose another with --port" in refusal("--port", port)
        assert f"port {port} is in use; choose another with --grpc-port" in refusal("--grpc-port", port)
    assert capfd.readouterr().err == ""
    open_store(tmp_path / "data").close()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--role", "collector"], "needs --kafka"),
        (["--role", "classifier", "--kafka", "127.0.0.1:1"], "needs --database"),
        (["--role", "console"], "needs --database"),
        (["--database", "mysql://localhost/x"], "postgresql://"),
        (["--grace", "nan"], "finite"),
        (["--idle", "0"], "--idle"),
        (["--retain-gb", "1e308"], "--retain-gb"),
        (["--push-metrics", "localhost:4318"], "--push-metrics"),
        (["--export-verdicts", "ftp://localhost"], "--export-verdicts"),
        (["--host", "0.0.0.0"], "FAULTSIDE_SEND_TOKEN"),
    ],
)
def test_bad_options_are_refused_with_the_cause(refusal, args, message):
    assert message in refusal(*args)


def test_options_come_from_the_environment_too(refusal):
    assert "needs --kafka" in refusal(env={"FAULTSIDE_ROLE": "collector"})


def test_the_port_variable_that_kubernetes_sets_for_a_service_is_ignored(monkeypatch):
    monkeypatch.setenv("FAULTSIDE_PORT", "tcp://10.0.0.1:80")
    monkeypatch.setenv("FAULTSIDE_GRPC_PORT", "5317")
    params = serve.command.make_context("serve", []).params
    assert (params["port"], params["grpc_port"]) == (4318, 5317)


def test_a_damaged_or_newer_store_is_refused_and_left_alone(refusal, tmp_path):
    open_store(tmp_path / "data").close()
    file = tmp_path / "data" / "store.sqlite"
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("INSERT INTO faultside_schema VALUES (999)")
    assert "schema version 999" in refusal()
    file.write_bytes(b"not a database " * 100)
    assert "store.sqlite is damaged (file is not a database)" in refusal()
    assert file.read_bytes() == b"not a database " * 100


def test_an_embedded_server_leaves_no_thread_behind(tmp_path):
    before, agent = set(threading.enumerate()), Agent()
    options = ServerOptions(data=tmp_path, port=0, grpc_port=None, grace=0)
    with Server(options) as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        http.post("/v1/traces", json=encode_json([agent.tool(), agent.root()])).raise_for_status()
        wait_for(lambda: http.get(f"/api/runs/{agent.id}").json().get("outcome") == "ok")
        with pytest.raises(ServerError, match="in use"), Server(options):
            pass
    wait_for(lambda: set(threading.enumerate()) <= before)


def test_the_server_does_not_trace_its_own_requests(monkeypatch):
    provider, exported = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exported))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    assert TestClient(base_app(Metrics(), lambda: "ok")).get("/healthz").status_code == 200
    assert exported.get_finished_spans() == ()


def test_replies_are_not_held_back_for_an_acknowledgement():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
