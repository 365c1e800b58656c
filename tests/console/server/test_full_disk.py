"""A server on a disk that really fills: a small tmpfs."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from faultside_collector._otlp import encode_protobuf
from tests.support.pipeline import Agent
from tests.support.server import ServerProcess, wait_for

pytestmark = pytest.mark.service

DISK = 48 * 2**20


@pytest.fixture
def disk(tmp_path):
    mounted = shutil.which("mount") and subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={DISK}", "tmpfs", tmp_path]
    )
    if not mounted or mounted.returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def send(server, size=100_000, *, ends=True):
    """As an exporter does, until it is accepted. The run takes about `size` bytes of the store."""
    agent = Agent()
    spans = [agent.tool(result=os.urandom(size).hex()), *([agent.root(span_count=2)] if ends else [])]
    body = encode_protobuf(spans)
    wait_for(lambda: server.post(body).status_code == 200, "the spans to be accepted", 60)
    return agent.id


def fill_up(path):
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    assert shutil.disk_usage(path).free == 0


def test_a_server_that_fills_its_own_disk_deletes_the_oldest_runs_and_goes_on(disk):
    with ServerProcess(disk / "data", "--no-grpc") as server:
        runs = [send(server) for _ in range(2 * DISK // 100_000)]
        assert server.wait_for_verdict(runs[-1])["outcome"] == "ok"
        assert server.metric("faultside_runs_total") == len(runs)
        assert server.verdict(runs[0]) is None
        assert server.metric("faultside_traces_expired_total", reason="disk") > 0
        assert sum(server.verdict(run) is not None for run in runs[-100:]) == 100
        assert "The disk is nearly full" in server.output

        server.kill()
        server.start()
        assert server.wait_for_verdict(send(server))["outcome"] == "ok"


def test_runs_that_never_end_cannot_hold_the_disk(disk):
    with ServerProcess(disk / "data", "--no-grpc") as server:
        ended = []
        for _ in range(DISK // 400_000):
            send(server, 400_000, ends=False)
            ended.append(send(server, 1000))
        assert server.wait_for_verdict(ended[-1])["outcome"] == "ok"
        assert all(map(server.verdict, ended[-30:])), "those that end are not deleted in their place"


def test_a_disk_that_something_else_fills_costs_few_runs_and_needs_no_restart(disk):
    with ServerProcess(disk / "data", "--no-grpc") as server:
        runs = [send(server) for _ in range(100)]
        server.wait_for_verdict(runs[-1])
        fill_up(disk / "neighbour")
        server.kill()
        server.start()
        for _ in range(20):
            server.post(encode_protobuf([Agent().tool(result=os.urandom(100_000).hex())]))
        assert server.http.get("/healthz").status_code == 200

        (disk / "neighbour").unlink()
        assert server.wait_for_verdict(send(server))["outcome"] == "ok"
        assert all(server.verdict(run) for run in runs[-60:])
