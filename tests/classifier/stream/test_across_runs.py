"""Notes from other runs, and outcomes that come after the close."""

from dataclasses import replace

import pytest

from faultside_classifier._core.cross_run import survey
from faultside_collector._assembly import assemble
from faultside_collector._dialects import read_step
from faultside_collector._spans import Event
from tests.support.pipeline import LONG_AGO, SECOND, Agent, classified, comparable


def finish(pipeline, agent, *spans, error=None):
    spans = [*spans, agent.root(error=error, span_count=len(spans) + 1)]
    pipeline.send(*spans)
    verdict = pipeline.verdict(agent.id)
    assert comparable(verdict.to_dict()) == classified(spans, pipeline.classifier)
    return verdict


def at(seconds, **options):
    return Agent(start_ns=LONG_AGO + seconds * SECOND, **options)


def call(pipeline, code, *, host="orders.test", seconds=0):
    agent, error = at(seconds), f"HTTPError: {code}" if code >= 400 else None
    tool = agent.tool("fetch", error=error)
    return finish(pipeline, agent, agent.http(host, code, parent=tool.span_id), tool, error=error).notes


def test_a_host_that_works_for_others_or_fails_for_them_too(pipeline):
    assert call(pipeline, 200) == call(pipeline, 404) == []
    assert call(pipeline, 503) == ["orders.test worked for 2 other runs that called it within 5 minutes."]
    assert call(pipeline, 503) == ["orders.test also failed for 1 of 3 other runs that called it within 5 minutes."]
    assert call(pipeline, 503, host="billing.test") == []
    assert call(pipeline, 503, seconds=3600) == []


def test_a_run_leaves_a_bounded_number_of_sightings_and_failures_first():
    agent = Agent()
    spans = [*(agent.http(f"{n}.test", 200) for n in range(50)), agent.http("down.test", 503), agent.root()]
    run = assemble(agent.id, map(read_step, spans))
    sightings, questions = survey(run)
    assert (len(sightings), sum(each.failed for each in sightings), len(questions)) == (20, 1, 1)


def outcome_for(run_id, success):
    reporter = Agent()
    attributes = {"faultside.outcome.success": success, "faultside.outcome.run_id": run_id}
    return replace(reporter.native("outcome", "outcome", attributes), parent_id=None)


def evaluation(agent, label):
    attributes = {"gen_ai.evaluation.name": "resolved", "gen_ai.evaluation.score.label": label}
    return agent.span("grade", events=[Event("gen_ai.evaluation.result", LONG_AGO, attributes)])


@pytest.mark.parametrize(
    "report", [lambda agent: outcome_for(agent.id, False), lambda agent: evaluation(agent, "fail")]
)
def test_an_outcome_after_the_close_stands_beside_the_verdict(pipeline, report):
    agent = Agent()
    finish(pipeline, agent, agent.tool())
    span = report(agent)
    for _ in range(2):
        pipeline.send(span)
        pipeline.wait(8)
    verdict = pipeline.verdict(agent.id)
    assert (verdict.outcome, verdict.reported_outcome) == ("ok", "failure")
    revision = verdict.revision
    assert pipeline.count("feedback") == pipeline.count("runs") == pipeline.metric("faultside_runs_total") == 1
    pipeline.send(agent.tool())
    pipeline.wait(8)
    verdict = pipeline.verdict(agent.id)
    assert (verdict.outcome, verdict.reported_outcome, verdict.revision) == ("ok", "failure", revision + 1)
    assert pipeline.metric("faultside_late_outcomes_total") == 1


def test_an_outcome_that_overtakes_its_run_waits_for_it(pipeline):
    agent = Agent()
    pipeline.send(outcome_for(agent.id, False))
    pipeline.send(agent.tool(), agent.root(span_count=2))
    assert (pipeline.verdict(agent.id).outcome, pipeline.verdict(agent.id).reported_outcome) == ("ok", "failure")


def test_an_evaluation_before_the_close_is_part_of_the_run(pipeline):
    agent = Agent()
    verdict = finish(pipeline, agent, agent.tool(), evaluation(agent, "fail"))
    assert (verdict.outcome, verdict.reported_outcome) == ("ok", "failure")
    assert pipeline.count("feedback") == pipeline.metric("faultside_late_outcomes_total") == 0
