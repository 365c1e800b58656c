"""A data folder with a zeroed page: what the server says, what `recover` saves, and `backup`."""

import os
import sqlite3
from contextlib import closing, contextmanager

import httpx
import pytest
from click.testing import CliRunner

from faultside_classifier._store import open_store
from faultside_classifier._store.salvage import copy_table
from faultside_collector._log import LogError, SqliteLog
from faultside_collector._otlp import encode_protobuf
from faultside_console._cli import main
from faultside_console._server import Server, ServerOptions
from tests.support.pipeline import Agent, Pipeline
from tests.support.server import metric_sum, wait_for


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@contextmanager
def running(data):
    with open_store(data) as store, closing((pipeline := Pipeline(store, data)).log):
        yield pipeline


def spans_of(agent):
    return [agent.tool("planted", result=os.urandom(200).hex()), agent.root(span_count=2)]


def close_runs(pipeline, count):
    agents = [Agent() for _ in range(count)]
    pipeline.send(*(span for agent in agents for span in spans_of(agent)))
    return [agent.id for agent in agents]


def zero(path, page):
    with path.open("r+b") as file:
        size = int.from_bytes(file.read(18)[16:])
        file.seek((page - 1) * size)
        file.write(bytes(size))


def zero_root(path, name):
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()
    zero(path, page)


def run(*args, code=0):
    result = CliRunner().invoke(main, [str(arg) for arg in args])
    assert result.exit_code == code, result.output or result.exception
    return result.output


def test_the_server_says_what_is_damaged_and_after_recover_no_acknowledged_span_is_lost(data, caplog):
    with running(data) as pipeline:
        close_runs(pipeline, 1)
    zero_root(data / "store.sqlite", "chunks")
    agent = Agent()
    with Server(ServerOptions(data=data, port=0, grpc_port=None)) as server, httpx.Client(base_url=server.url) as http:
        headers = {"Content-Type": "application/x-protobuf"}
        http.post("/v1/traces", content=encode_protobuf(spans_of(agent)), headers=headers).raise_for_status()
        wait_for(lambda: http.get("/healthz").status_code == 503)
        assert http.get("/healthz").json()["status"] == "damaged"
        assert metric_sum(http.get("/metrics").text, "faultside_data_damaged") == 1
        assert "in use" in run("recover", "--data", data, code=2)
    assert "store.sqlite is damaged" in caplog.text
    assert f"faultside recover --data {data}" in caplog.text

    assert "chunks: kept 0 rows; some could not be read" in run("recover", "--data", data)
    with running(data) as pipeline:
        pipeline.settle()
        assert pipeline.verdict(agent.id).outcome == "failed"
    assert "Nothing" in run("recover", "--data", data)
    assert len(list(data.glob("store.sqlite.damaged-*[0-9]"))) == 1


@pytest.mark.parametrize("name", ["runs", "traces", "cursors", "findings", "runs_by_arrival", "run_index_data"])
def test_every_verdict_outlives_the_loss_of_any_one_table_or_index(data, name):
    with running(data) as pipeline:
        verdicts = {run_id: pipeline.verdict(run_id).outcome for run_id in close_runs(pipeline, 5)}
    zero_root(data / "store.sqlite", name)
    assert "Rebuilt store.sqlite" in run("recover", "--data", data)
    with running(data) as pipeline:
        pipeline.wait(10)
        assert {run_id: pipeline.verdict(run_id).outcome for run_id in verdicts} == verdicts
        assert pipeline.metric("faultside_runs_total") == 0, "none is counted again"
        assert pipeline.count("traces") == pipeline.count("run_words") == 5, "retention and search find them"
        assert pipeline.verdict(close_runs(pipeline, 1)[0])


def test_a_zeroed_page_costs_its_own_rows_and_no_others(tmp_path):
    schema, path = "CREATE TABLE t (id INTEGER PRIMARY KEY, text TEXT)", tmp_path / "t.sqlite"
    texts = {f"<{n:0900}>" for n in range(40)}
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(schema)
        db.executemany("INSERT INTO t VALUES (?, ?)", ((10**6 + n**3, text) for n, text in enumerate(texts)))
    whole = path.read_bytes()
    for page in range(3, len(whole) // 4096 + 1):
        path.write_bytes(whole)
        zero(path, page)
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(":memory:")) as target:
            target.execute(schema)
            assert not copy_table(source, target, "t").whole
            kept = {text for (text,) in target.execute("SELECT text FROM t")}
        assert kept == {text for text in texts if text.encode() not in whole[(page - 1) * 4096 : page * 4096]}, page


def test_a_damaged_span_log_is_named_and_recovered_too(data):
    agents = [Agent() for _ in range(60)]
    with running(data) as pipeline:
        for agent in agents:
            pipeline.append(*spans_of(agent))
    zero(data / "log.sqlite", (data / "log.sqlite").stat().st_size // 2**14)
    with pytest.raises(LogError, match=r"log\.sqlite is damaged.*faultside recover"):
        SqliteLog(data / "log.sqlite")
    assert "Rebuilt log.sqlite" in run("recover", "--data", data)
    with running(data) as pipeline:
        pipeline.settle()
        assert 40 <= pipeline.count("runs") < 60


def test_a_store_with_no_first_page_is_left_as_it_is(data):
    open_store(data).close()
    zero(data / "store.sqlite", 1)
    before = (data / "store.sqlite").read_bytes()
    assert "Restore a backup" in run("recover", "--data", data, code=2)
    assert (data / "store.sqlite").read_bytes() == before


def test_a_backup_beside_a_running_server_has_what_was_committed_and_can_be_served(data, tmp_path):
    with running(data) as pipeline:
        runs, going = close_runs(pipeline, 3), Agent()
        pipeline.send(going.tool())
        with pipeline.store.write() as session:
            session.execute("DELETE FROM runs")
            assert "still waiting" in run("backup", tmp_path / "copy", "--data", data)
    assert (tmp_path / "copy").stat().st_mode & 0o77 == 0
    with running(tmp_path / "copy") as restored:
        restored.send(going.root(span_count=2))
        assert [restored.verdict(run_id).outcome for run_id in (*runs, going.id)] == ["failed"] * 3 + ["ok"]


def test_a_stopped_servers_backup_has_its_backlog(data, tmp_path):
    with running(data) as pipeline:
        pipeline.append(*spans_of(Agent()))
    assert "still waiting" not in run("backup", tmp_path / "copy", "--data", data)
    with running(tmp_path / "copy") as restored:
        restored.settle()
        assert restored.count("runs") == 1


def test_a_backup_overwrites_nothing_and_a_failed_one_leaves_nothing(data, tmp_path):
    assert "holds no faultside data" in run("backup", tmp_path / "copy", "--data", data, code=2)
    open_store(data).close()
    assert "exists" in run("backup", data, "--data", data, code=2)
    zero_root(data / "store.sqlite", "runs")
    assert "faultside recover" in run("backup", tmp_path / "copy", "--data", data, code=2)
    assert list(tmp_path.iterdir()) == [data]
