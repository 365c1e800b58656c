"""The shipped Collector files, in a real Collector, in front of a real server. Run it with `make test-otelcol`."""

import json
import os
import random
import re
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import grpc
import httpx
import pytest

from faultside_collector._otlp import encode_protobuf
from tests.support import log_records
from tests.support.kafka import Broker, free_ports
from tests.support.paths import ROOT
from tests.support.pipeline import Agent, classified, comparable, interleaved, sample_run
from tests.support.server import ServerProcess, wait_for

pytestmark = [pytest.mark.otelcol, pytest.mark.timeout(900)]

OTELCOL = ROOT / ".cache/otelcol/otelcol"
SEND_TOKEN = secrets.token_hex()
OPTIONS = ("--grace", 2, "--idle", 8)


@contextmanager
def collector(name, folder, **variables):
    """The file as it is shipped, but for its ports."""
    if not OTELCOL.exists():
        pytest.skip("needs a Collector: run .ci/otelcol.sh")
    grpc_port, http_port = free_ports(2)
    protocols = {"grpc": {"endpoint": f"127.0.0.1:{grpc_port}"}, "http": {"endpoint": f"127.0.0.1:{http_port}"}}
    own = {"receivers": {"otlp": {"protocols": protocols}}, "service": {"telemetry": {"metrics": {"level": "none"}}}}
    (folder / "ports.yaml").write_text(json.dumps(own))
    log = folder / "otelcol.log"
    command = [OTELCOL, "--config", ROOT / f"deploy/otelcol/{name}.yaml", "--config", folder / "ports.yaml"]
    with log.open("w") as output:
        process = subprocess.Popen(command, env=os.environ | variables, stdout=output, stderr=output)

    def is_ready():
        assert process.poll() is None, log.read_text()
        return "Everything is ready" in log.read_text()

    try:
        wait_for(is_ready, "the Collector to start")
        headers = {"Content-Type": "application/x-protobuf"}
        with httpx.Client(
            base_url=f"http://127.0.0.1:{http_port}", headers=headers, trust_env=False, timeout=60
        ) as http:
            yield SimpleNamespace(http=http, grpc=f"127.0.0.1:{grpc_port}", log=log)
    finally:
        process.kill()
        process.wait()


def to_faultside(stack, folder):
    server = stack.enter_context(ServerProcess(folder / "data", *OPTIONS, env={"FAULTSIDE_SEND_TOKEN": SEND_TOKEN}))
    otelcol = stack.enter_context(
        collector("to-faultside", folder, FAULTSIDE_URL=server.url, FAULTSIDE_SEND_TOKEN=SEND_TOKEN)
    )
    return otelcol, server, server.kill, server.start


def to_kafka(stack, folder):
    broker = stack.enter_context(Broker(folder / "kafka"))
    server = stack.enter_context(ServerProcess(folder / "data", *OPTIONS, "--kafka", broker.address))
    otelcol = stack.enter_context(collector("to-kafka", folder, KAFKA_BROKER=broker.address))
    return otelcol, server, lambda: broker.stop(kill=True), broker.start


@pytest.mark.parametrize("route", [to_faultside, to_kafka])
def test_nothing_is_lost_on_the_way(route, tmp_path):
    with ExitStack() as stack:
        otelcol, server, fail, mend = route(stack, tmp_path)
        a_5_mb_trace_arrives_whole(otelcol, server)
        gen_ai_log_records_join_their_run_and_no_others_are_passed_on(otelcol, server)
        an_outage_loses_no_span(otelcol, server, fail, mend)
        assert server.metric("faultside_quarantined_total") == server.metric("faultside_split_traces_total") == 0
        for complaint in ("Dropping data", "deprecated"):
            assert complaint not in otelcol.log.read_text()


def a_5_mb_trace_arrives_whole(otelcol, server):
    agent = Agent()
    results = [os.urandom(size // 2).hex() for size in (3_000_000, 1_000_000, 1_000_000)]
    spans = [
        *(agent.tool(result=each) for each in results),
        agent.tool("total", error="KeyError: 'price'"),
        agent.root(),
    ]
    with grpc.insecure_channel(otelcol.grpc) as channel:
        channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")(encode_protobuf(spans), 60)
    assert comparable(server.wait_for_verdict(agent.id)) == classified(spans)


def gen_ai_log_records_join_their_run_and_no_others_are_passed_on(otelcol, server):
    by_field, by_attribute = Agent(), Agent()
    roots = [by_field.root(), by_attribute.root()]
    older = log_records.evaluation("fail", roots[1], event__name="gen_ai.evaluation.result") | {"eventName": ""}
    otelcol.http.post("/v1/traces", content=encode_protobuf(roots)).raise_for_status()
    stray = log_records.record("", Agent().root(), "an ordinary line of the application's log")
    for records in ([stray], [log_records.evaluation("fail", roots[0]), older]):
        otelcol.http.post("/v1/logs", content=log_records.protobuf(*records)).raise_for_status()
    for agent in (by_field, by_attribute):
        wait_for(
            lambda run=agent.id: (server.verdict(run) or {}).get("reported_outcome") == "failure", "the evaluation"
        )
    assert server.metric("faultside_receiver_log_records_total", result="ignored") == 0


def an_outage_loses_no_span(otelcol, server, fail, mend):
    rng = random.Random(1)
    runs = [sample_run(rng) for _ in range(150)]
    batches = interleaved(runs, rng)
    for number, batch in enumerate(batches):
        if number == len(batches) // 4:
            fail()
        otelcol.http.post("/v1/traces", content=encode_protobuf(batch)).raise_for_status()
    # The Kafka client tries again by itself, below the exporter.
    wait_for(lambda: re.search("Will retry|produce request failed", otelcol.log.read_text()), "a failed attempt")
    mend()
    for run in runs:
        expected = classified(run)
        wait_for(lambda run=run, expected=expected: comparable(server.verdict(run[0].trace_id) or {}) == expected)
