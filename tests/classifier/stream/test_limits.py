"""Past each limit comes a marked cut, and the work for a span does not grow with its run."""

import gc

import pytest

from benchmarks.pipeline_workload import agent_run
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._stream import Limits
from faultside_collector import _dialects
from faultside_collector._runs import Run
from faultside_collector._steps import ConstraintStep, Step
from tests.support.pipeline import Agent, classified, comparable, planted_fault


def test_the_defaults_lie_above_real_use():
    limits = Limits()
    assert min(limits.run_spans, limits.open_runs) >= 10_000
    assert limits.run_bytes >= 64 * 2**20
    assert limits.grace > 5


@pytest.mark.parametrize("limit", [{"run_spans": 5}, {"run_bytes": 1000}])
def test_a_run_past_its_size_is_cut_marked_and_still_told_by_its_root(make_pipeline, limit):
    pipeline, agent = make_pipeline(**limit), Agent()
    pipeline.send(*(agent.tool() for _ in range(20)))
    assert "run_too_large" in [gap.kind for gap in pipeline.verdict(agent.id).gaps]
    assert pipeline.metric("faultside_runs_closed_total", reason="size") == 1
    held = pipeline.rows("SELECT bytes, changes FROM traces")
    pipeline.send(*(agent.tool() for _ in range(20)))
    assert pipeline.rows("SELECT bytes, changes FROM traces") == held
    fates = [pipeline.metric("faultside_stream_spans_total", result=fate) for fate in ("stored", "over_limit")]
    assert 0 < fates[0] <= 6
    assert sum(fates) == 40
    pipeline.send(agent.root(error="RuntimeError: gave up"))
    assert pipeline.verdict(agent.id).outcome == "failed"
    assert pipeline.metric("faultside_runs_total") == 1


def test_a_run_of_exactly_the_limit_is_whole(make_pipeline):
    pipeline, agent = make_pipeline(run_spans=5), Agent()
    spans = [*(agent.tool() for _ in range(4)), agent.root()]
    pipeline.send(*spans)
    pipeline.wait(8)
    assert comparable(pipeline.verdict(agent.id).to_dict()) == classified(spans)


def test_too_many_open_runs_close_the_ended_and_then_the_quietest(make_pipeline):
    pipeline = make_pipeline(open_runs=3)
    oldest, second, ended, *later = (Agent() for _ in range(5))
    for spans in ([oldest.tool()], [second.tool()], [ended.tool(), ended.root()], *([each.tool()] for each in later)):
        pipeline.send(*spans)
    outcomes = [pipeline.verdict(each.id).outcome for each in (oldest, second, ended, *later)]
    assert outcomes == ["incomplete", "running", "ok", "running", "running"]
    assert pipeline.metric("faultside_runs_closed_total", reason="capacity") == 2


def test_other_traffic_takes_no_room_from_open_runs(make_pipeline):
    pipeline, agent = make_pipeline(open_runs=1), Agent()
    pipeline.send(agent.tool(), *(Agent().http("cdn.test", 200) for _ in range(20)))
    assert pipeline.verdict(agent.id).outcome == "running"


def test_heartbeats_of_countless_calls_are_bounded(make_pipeline):
    pipeline, agent = make_pipeline(running_calls=4), Agent()
    for _ in range(3):
        pipeline.send(*(agent.heartbeat(agent.native("tool", "export")) for _ in range(3)))
    assert pipeline.count("heartbeats") == 4
    assert pipeline.metric("faultside_stream_spans_total", result="over_limit") == 5


def test_live_findings_past_the_limit_wait_for_the_close(make_pipeline):
    pipeline, agent = make_pipeline(live_findings=3), Agent()
    for _ in range(5):
        pipeline.send(agent.tool("planted"))
    assert len(pipeline.verdict(agent.id).findings) == 3
    pipeline.send(agent.root())
    pipeline.wait(8)
    assert pipeline.metric("faultside_findings_total", mode="tool.crash") == 5


def test_each_span_is_normalised_once(pipeline, monkeypatch):
    read, real = [], _dialects.read_step
    monkeypatch.setattr(_dialects, "read_step", lambda span: read.append(span.span_id) or real(span))
    agent = Agent()
    for number in range(40):
        pipeline.send(agent.tool(result=f"found item{number}"))
    pipeline.send(agent.root())
    pipeline.wait(8)
    assert pipeline.verdict(agent.id).outcome == "ok"
    assert len(read) == 41


@pytest.mark.parametrize("cache_bytes", [0, 10**8])
def test_live_detectors_see_a_bounded_window_and_the_runs_constraints(make_pipeline, cache_bytes):
    seen = []

    @detector("tool.crash", on=Run, live=True)
    def watcher(run) -> Hit | None:
        """Records what it is shown."""
        seen.append((len(run.steps), len(run.of(ConstraintStep))))

    pipeline = make_pipeline(classifier=Classifier(plugins=[watcher]), cache_bytes=cache_bytes, window=8)
    agent = Agent()
    pipeline.send(agent.tool(), agent.native("constraint", "no refunds"), agent.tool())
    for _ in range(20):
        pipeline.send(agent.tool(), agent.tool(), agent.tool())
    assert len(seen) == 21
    assert set(seen[5:]) == {(8 + 3 + 1, 1)}


def test_the_cache_keeps_to_its_budget(make_pipeline):
    pipeline = make_pipeline(cache_bytes=50_000)
    runs = {agent: [] for agent in (Agent() for _ in range(10))}
    for _ in range(6):
        for agent, spans in runs.items():
            spans.append(agent.tool(result="x " * 1000))
        pipeline.send(*(spans[-1] for spans in runs.values()))
        assert 0 < pipeline.worker._runs.cache.size <= 50_000
    for agent, spans in runs.items():
        spans.append(agent.root())
        pipeline.send(spans[-1])
    pipeline.wait(8)
    for agent, spans in runs.items():
        assert comparable(pipeline.verdict(agent.id).to_dict()) == classified(spans)
    assert pipeline.worker._runs.cache.size == 0


def test_a_run_that_arrives_whole_is_classified_once_and_shows_its_findings_before_the_grace_ends(make_pipeline):
    passes = []

    @detector("tool.crash", on=Run, live=True)
    def watcher(run) -> Hit | None:
        """Counts the passes."""
        passes.append(len(run.steps))

    pipeline, agent = make_pipeline(classifier=Classifier(plugins=[watcher, planted_fault])), Agent()
    pipeline.send(agent.tool("planted"), agent.root(error="RuntimeError: gave up"))
    verdict = pipeline.verdict(agent.id)
    assert (verdict.outcome, verdict.root_cause, verdict.fault_side) == ("running", None, None)
    assert [(finding.detector, finding.role) for finding in verdict.findings] == [("planted_fault", None)]
    pipeline.wait(8)
    assert pipeline.verdict(agent.id).outcome == "failed"
    assert passes == [2]


def test_a_classified_run_is_freed_without_the_garbage_collector(pipeline):
    def steps_alive():
        return sum(isinstance(each, Step) for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = steps_alive()
        spans = agent_run(20, crash=True)
        pipeline.send(*spans[:10])
        assert steps_alive() == before + 10
        pipeline.send(*spans[10:])
        assert steps_alive() == before
    finally:
        gc.enable()


def test_in_a_crowd_a_run_with_a_failed_step_is_examined_first(make_pipeline):
    order = []

    @detector("tool.crash", on=Run, live=True)
    def watcher(run) -> Hit | None:
        """Records the order."""
        order.append(run.id)

    pipeline, failing = make_pipeline(classifier=Classifier(plugins=[watcher])), Agent()
    pipeline.send(*(Agent().tool() for _ in range(50)), failing.tool(error="KeyError: 'price'"))
    assert (order[0], len(order)) == (failing.id, 51)
    pipeline.send(failing.span("graph node"))
    assert len(order) == 51


def test_a_detector_that_raises_is_counted_live_and_at_close_and_logged_once(pipeline, caplog):
    agent, errors = Agent(), {"detector": planted_fault.name}
    pipeline.send(agent.tool("choke"))
    live = pipeline.metric("faultside_detector_errors_total", **errors)
    pipeline.send(agent.root())
    pipeline.wait(10)
    assert 0 < live < pipeline.metric("faultside_detector_errors_total", **errors)
    assert pipeline.verdict(agent.id).outcome == "ok"
    assert caplog.text.count("the detector choked") == 1
