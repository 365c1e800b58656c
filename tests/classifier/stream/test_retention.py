"""Retention goes by arrival, whatever the spans' own clocks say."""

import os

from faultside_classifier._stream.retention import Retention, Sweeper
from tests.support.pipeline import Agent

DAY = 86_400


def sweep(pipeline, **retention):
    pipeline.restart()
    Sweeper(pipeline.store, Retention(**retention), pipeline.metrics, lambda: pipeline.now).sweep()


def closed_run(pipeline, size=0):
    agent = Agent()
    tool = agent.tool("planted", result=os.urandom(size).hex())
    pipeline.send(tool, agent.http("orders.test", 200, parent=tool.span_id), agent.root(span_count=3))
    pipeline.now += 1
    return agent.id


def run_ids(pipeline):
    return [row[0] for row in pipeline.rows("SELECT run_id FROM runs ORDER BY arrived_at")]


def test_old_runs_go_with_all_that_belongs_to_them(pipeline):
    closed_run(pipeline)
    pipeline.now += 10 * DAY
    recent = closed_run(pipeline)
    sweep(pipeline)
    assert pipeline.count("runs") == 2
    pipeline.now += 5 * DAY
    sweep(pipeline)
    assert run_ids(pipeline) == [recent]
    assert [pipeline.count(table) for table in ("traces", "chunks", "findings", "sightings")] == [1, 1, 1, 1]
    assert pipeline.metric("faultside_traces_expired_total", reason="age") == 1


def test_the_oldest_runs_go_when_the_store_is_too_large(pipeline):
    empty = pipeline.store.size()
    going = Agent()
    pipeline.send(going.tool())
    pipeline.now += 1
    ids = [closed_run(pipeline, size=100_000) for _ in range(20)]
    limit = empty + 1_000_000
    sweep(pipeline, bytes=limit)
    assert pipeline.metric("faultside_store_bytes") == pipeline.store.size() <= limit
    first, *kept = run_ids(pipeline)
    assert first == going.id
    assert 7 <= len(kept) <= 9
    assert kept == ids[-len(kept) :]
    assert pipeline.metric("faultside_traces_expired_total", reason="size") == 20 - len(kept)


def test_an_open_run_is_spared(pipeline):
    agent = Agent()
    pipeline.send(agent.tool())
    pipeline.now += DAY
    sweep(pipeline, bytes=1, seconds=1)
    pipeline.send(agent.root(span_count=2))
    assert pipeline.verdict(agent.id).outcome == "ok"


def test_an_open_run_that_no_worker_closes_goes_in_the_end(pipeline):
    pipeline.send(Agent().tool())
    pipeline.now += 15 * DAY
    Sweeper(pipeline.store, Retention(), pipeline.metrics, lambda: pipeline.now).sweep()
    pipeline.wait(301)
    assert pipeline.count("runs") == pipeline.metric("faultside_open_runs") == 0


def test_traces_without_an_agent_go_after_an_hour(pipeline):
    pipeline.send(Agent().http("cdn.test", 200))
    closed_run(pipeline)
    pipeline.now += 3500
    sweep(pipeline)
    assert pipeline.count("traces") == 2
    pipeline.now += 200
    sweep(pipeline)
    assert pipeline.count("traces") == pipeline.count("chunks") == pipeline.count("runs") == 1


def test_the_quarantine_is_bounded(pipeline):
    with pipeline.store.write() as session:
        sql = "INSERT INTO quarantine (set_aside_at, reason, origin, error) VALUES (?, 'record', ?, '')"
        session.many(sql, ((pipeline.now, str(n)) for n in range(10_005)))
    sweep(pipeline)
    assert pipeline.rows("SELECT origin FROM quarantine ORDER BY id LIMIT 1") == [("5",)]
    pipeline.now += 15 * DAY
    sweep(pipeline)
    assert pipeline.count("quarantine") == 0
