"""When a run closes, and what a span that comes afterwards does."""

from dataclasses import replace

import pytest

from faultside_classifier._metrics.otlp_verdicts import VERDICT_SCOPE
from tests.support.pipeline import Agent, classified, comparable


def closings(pipeline, reason):
    return pipeline.metric("faultside_runs_closed_total", reason=reason)


def test_a_run_closes_a_grace_after_its_root(pipeline):
    agent = Agent()
    pipeline.send(agent.tool(), agent.root())
    pipeline.wait(6.9)
    assert pipeline.verdict(agent.id).outcome == "running"
    assert pipeline.metric("faultside_open_runs", service="shop") == 1
    assert pipeline.metric("faultside_runs_total") == 0
    pipeline.wait(0.2)
    assert pipeline.verdict(agent.id).outcome == "ok"
    assert pipeline.metric("faultside_open_runs") == 0
    assert pipeline.metric("faultside_runs_total", service="shop", outcome="ok", fault_side="none") == 1
    assert closings(pipeline, "grace") == 1


def test_retries_with_backoff_keep_a_run_open_while_its_findings_show(pipeline):
    agent = Agent()
    pipeline.send(agent.tool("planted"))
    for pause in (30, 120, 290):
        pipeline.wait(pause)
        verdict = pipeline.verdict(agent.id)
        assert verdict.outcome == "running"
        assert "planted_fault" in [finding.detector for finding in verdict.findings]
        assert pipeline.metric("faultside_findings_total", mode="tool.crash") == 1
        pipeline.send(agent.tool())
    pipeline.send(agent.root())
    pipeline.wait(8)
    assert pipeline.verdict(agent.id).revision == 0
    assert pipeline.metric("faultside_findings_total", mode="tool.crash") == 1
    assert pipeline.metric("faultside_runs_total") == 1


def test_spans_whose_parent_never_comes_are_kept_and_classified(pipeline):
    agent = Agent()
    pipeline.send(agent.tool(), agent.tool())
    pipeline.wait(299)
    assert pipeline.verdict(agent.id).outcome == "running"
    pipeline.wait(2)
    verdict = pipeline.verdict(agent.id)
    assert verdict.outcome == "incomplete"
    assert "no_root" in [gap.kind for gap in verdict.gaps]
    assert sum(edge.calls for edge in verdict.edges if edge.edge == "model-tool") == 2
    assert closings(pipeline, "idle") == 1


def test_a_run_with_an_orphan_waits_past_the_grace_for_its_parent(pipeline):
    agent = Agent()
    node = agent.span("node")
    pipeline.send(agent.tool(parent=node.span_id), agent.root())
    pipeline.wait(100)
    assert pipeline.verdict(agent.id).outcome == "running"
    pipeline.send(node)
    pipeline.wait(8)
    assert (pipeline.verdict(agent.id).outcome, pipeline.verdict(agent.id).revision) == ("ok", 0)


@pytest.mark.parametrize("cache_bytes", [0, 10**8])
def test_a_confirmed_span_count_closes_a_run_at_once(make_pipeline, cache_bytes):
    pipeline, agent = make_pipeline(cache_bytes=cache_bytes), Agent()
    first, second = agent.tool(), agent.tool()
    pipeline.send(first, agent.root(span_count=3))
    pipeline.wait(60)
    assert pipeline.verdict(agent.id).outcome == "running"
    pipeline.send(second)
    assert pipeline.verdict(agent.id).outcome == "ok"
    assert closings(pipeline, "complete") == 1


@pytest.mark.parametrize("cache_bytes", [0, 10**8])
def test_a_duplicate_does_not_make_up_a_span_count(make_pipeline, cache_bytes):
    pipeline, agent = make_pipeline(cache_bytes=cache_bytes), Agent()
    tool = agent.tool()
    pipeline.send(tool, agent.root(span_count=3))
    pipeline.send(tool)
    pipeline.wait(60)
    assert pipeline.verdict(agent.id).outcome == "running"


def test_a_late_span_revises_its_run_and_does_not_count_it_again(pipeline):
    agent = Agent()
    spans = [agent.tool(), agent.tool("planted"), agent.root()]
    pipeline.send(spans[0], spans[2])
    pipeline.wait(8)
    pipeline.restart()
    pipeline.send(spans[1])
    assert pipeline.verdict(agent.id).outcome == "ok"
    assert pipeline.metric("faultside_open_runs") == 0
    pipeline.wait(8)
    verdict = pipeline.verdict(agent.id)
    assert verdict.revision == 1
    assert comparable(verdict.to_dict()) == classified(spans, pipeline.classifier)
    assert pipeline.metric("faultside_runs_total") == pipeline.metric("faultside_runs_total", outcome="ok") == 1
    assert pipeline.metric("faultside_run_revisions_total") == 1
    assert pipeline.metric("faultside_findings_total", mode="tool.crash") == 1


@pytest.mark.parametrize("cache_bytes", [0, 10**8])
def test_a_batch_sent_again_after_the_close_changes_nothing(make_pipeline, cache_bytes):
    pipeline, agent = make_pipeline(cache_bytes=cache_bytes), Agent()
    spans = [agent.tool("planted"), agent.root()]
    pipeline.send(*spans)
    pipeline.wait(8)
    before = pipeline.verdict(agent.id)
    pipeline.send(*spans, *spans)
    pipeline.wait(8)
    assert pipeline.verdict(agent.id) == before
    assert pipeline.metric("faultside_stream_spans_total", result="duplicate") == 4
    assert pipeline.count("chunks") == 1


def test_double_instrumentation_is_not_double_execution(pipeline):
    agent = Agent()
    tool = agent.tool("charge")
    spans = [tool, replace(tool, span_id="f" * 16), agent.root()]
    for span in spans:
        pipeline.send(span)
    pipeline.wait(8)
    verdict = pipeline.verdict(agent.id)
    assert (verdict.outcome, verdict.findings) == ("ok", [])
    assert [edge.calls for edge in verdict.edges if edge.callee == "charge"] == [1]
    assert pipeline.metric("faultside_findings_total") == 0


@pytest.mark.parametrize("cache_bytes", [0, 10**8])
def test_heartbeats_hold_a_run_open_and_do_not_pile_up(make_pipeline, cache_bytes):
    pipeline, agent = make_pipeline(cache_bytes=cache_bytes, idle=30), Agent()
    call = agent.native("tool", "export")
    pipeline.send(agent.heartbeat(call), agent.root())
    sizes = set()
    for _ in range(10):
        pipeline.wait(20)
        pipeline.send(agent.heartbeat(call))
        sizes.add(pipeline.rows("SELECT bytes FROM traces")[0])
    assert pipeline.verdict(agent.id).outcome == "running"
    assert (pipeline.count("heartbeats"), pipeline.count("chunks"), len(sizes)) == (1, 1, 1)
    pipeline.send(call)
    assert pipeline.count("heartbeats") == 0
    pipeline.send(agent.heartbeat(call))  # overtaken on the way
    pipeline.wait(8)
    assert pipeline.verdict(agent.id).outcome == "ok"


def test_heartbeats_that_stop_leave_the_run_incomplete(pipeline):
    agent = Agent()
    pipeline.send(agent.heartbeat(agent.native("tool", "export")))
    pipeline.wait(301)
    assert pipeline.verdict(agent.id).outcome == "incomplete"


def test_heartbeats_cannot_hold_a_run_open_for_ever(make_pipeline):
    pipeline, agent = make_pipeline(max_age=100), Agent()
    call = agent.native("tool", "export")
    for _ in range(3):
        pipeline.send(agent.heartbeat(call))
        pipeline.wait(60)
    assert closings(pipeline, "age") == pipeline.metric("faultside_runs_total") == 1


def test_catching_up_on_a_backlog_closes_no_run_early(pipeline):
    """The worker is away for an hour, while a run goes on sending a megabyte every two minutes."""
    agent = Agent()
    pipeline.send(agent.tool())
    for _ in range(5):
        pipeline.now += 120
        pipeline.append(agent.tool(result=f"{pipeline.now} " + "x " * 600_000))
    pipeline.append(agent.root())
    pipeline.now += 3000
    pipeline.restart()
    pipeline.wait(8)
    assert (pipeline.verdict(agent.id).outcome, pipeline.verdict(agent.id).revision) == ("ok", 0)


def test_a_backlog_closes_runs_by_log_time(make_pipeline):
    pipeline, silent, busy = make_pipeline(idle=10), Agent(), Agent()
    pipeline.append(silent.tool())
    for _ in range(8):
        pipeline.now += 4
        pipeline.append(busy.tool(result="x " * 600_000))
    while not pipeline.metric("faultside_runs_total"):
        assert pipeline.worker.turn()
    assert pipeline.metric("faultside_stream_lag_records") > 0
    assert pipeline.metric("faultside_stream_position_timestamp_seconds") < pipeline.now
    assert (pipeline.verdict(silent.id).outcome, pipeline.verdict(busy.id).outcome) == ("incomplete", "running")


def test_an_outage_of_the_whole_server_is_not_the_agents_silence(pipeline):
    going, gone = Agent(), Agent()
    pipeline.send(going.tool(), gone.tool())
    pipeline.now += 3600
    pipeline.restart()
    pipeline.wait(60)
    assert pipeline.metric("faultside_runs_total") == 0
    pipeline.send(going.root())
    pipeline.wait(250)
    assert (pipeline.verdict(going.id).outcome, pipeline.verdict(gone.id).outcome) == ("ok", "incomplete")


def test_traffic_without_an_agent_makes_no_run(pipeline):
    web = Agent()
    pipeline.send(web.http("cdn.test", 200), replace(web.span("GET /"), span_id=web.root_id, parent_id=None))
    pipeline.wait(301)
    assert pipeline.count("runs") == pipeline.metric("faultside_runs_total") == 0


def test_spans_that_came_before_the_first_agent_step_belong_to_the_run(pipeline):
    agent = Agent()
    tool = agent.tool("fetch", error="HTTPError: 503")
    spans = [agent.http("orders.test", 503, parent=tool.span_id), tool, agent.root(error="HTTPError: 503")]
    pipeline.send(spans[0])
    pipeline.wait(400)
    pipeline.send(*spans[1:])
    pipeline.wait(8)
    assert comparable(pipeline.verdict(agent.id).to_dict()) == classified(spans)
    assert classified(spans) != classified(spans[1:])


def test_an_exported_verdict_that_comes_back_revises_nothing(pipeline):
    agent = Agent()
    pipeline.send(agent.tool(), agent.root(span_count=2))
    pipeline.send(agent.span("verdict failed", scope=VERDICT_SCOPE, error="failed with no clear cause"))
    pipeline.wait(8)
    assert pipeline.verdict(agent.id).revision == 0
