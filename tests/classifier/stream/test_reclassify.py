"""`faultside reclassify`, after the detectors have changed."""

import pytest
from click.testing import CliRunner

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._feedback.joining import Report
from faultside_classifier._store import open_store
from faultside_classifier._store.feedback import FeedbackStore
from faultside_classifier._stream.reclassify import Selection, reclassify
from faultside_console._cli import main
from tests.support.pipeline import Agent, Fragile, Pipeline, classified, comparable, planted_fault

UPGRADED = Fragile(plugins=[planted_fault])


def counters(pipeline):
    return [line for line in pipeline.metrics.render()[0].splitlines() if b"_total" in line]


def closed_run(pipeline, tool="planted", service="shop"):
    agent = Agent(service=service)
    spans = [agent.tool(tool), agent.root(error="RuntimeError: gave up", span_count=2)]
    pipeline.send(*spans)
    return spans


def test_stored_runs_get_the_new_verdict_and_keep_their_feedback(make_pipeline):
    pipeline, going = make_pipeline(classifier=Classifier()), Agent()
    spans, other = closed_run(pipeline), closed_run(pipeline, service="bank")
    pipeline.send(going.tool("planted"))
    run_id = spans[0].trace_id
    FeedbackStore(pipeline.store).record([(run_id, Report(run_id=run_id, success=False, source="api"))])
    times, scrape = (
        pipeline.rows("SELECT run_id, arrived_at, closed_at FROM runs ORDER BY 1"),
        counters(pipeline),
    )

    [done] = reclassify(pipeline.store, UPGRADED, Selection(service="shop"), pipeline.now + 100)

    assert comparable(done.before.to_dict()) == {**classified(spans), "reported_outcome": "failure"}
    expected = {**classified(spans, UPGRADED), "reported_outcome": "failure"}
    assert comparable(pipeline.verdict(run_id).to_dict()) == expected != comparable(done.before.to_dict())
    assert comparable(pipeline.verdict(other[0].trace_id).to_dict()) == classified(other)
    assert pipeline.verdict(going.id).outcome == "running"
    assert pipeline.rows("SELECT run_id, arrived_at, closed_at FROM runs ORDER BY 1") == times
    assert counters(pipeline) == scrape


def test_a_later_revision_does_not_count_what_reclassifying_found(make_pipeline):
    pipeline = make_pipeline(classifier=Classifier())
    spans = closed_run(pipeline)
    list(reclassify(pipeline.store, UPGRADED, Selection(), pipeline.now))
    counted = pipeline.metric("faultside_findings_total")
    pipeline.classifier = UPGRADED
    pipeline.restart()
    late = Agent(spans[0].trace_id)
    pipeline.send([late.span("node") for _ in range(9)][-1])
    pipeline.wait(8)
    assert pipeline.verdict(late.id).revision == 1
    assert pipeline.metric("faultside_findings_total") == counted


def test_a_run_that_crashes_the_new_classifier_keeps_its_verdict(make_pipeline):
    pipeline = make_pipeline(classifier=Classifier())
    run_id = closed_run(pipeline, "poison")[0].trace_id
    [done] = reclassify(pipeline.store, UPGRADED, Selection(), pipeline.now)
    assert done.after is None
    assert pipeline.verdict(run_id) == done.before


@pytest.fixture
def data(tmp_path):
    """A folder with one run that was set aside, and one that was not."""
    with open_store(tmp_path) as store:
        pipeline = Pipeline(store, tmp_path)
        closed_run(pipeline, "poison")
        closed_run(pipeline, "lookup")
        pipeline.log.close()
    return tmp_path


def run(*args):
    return CliRunner().invoke(main, ["reclassify", *map(str, args)])


def test_the_command_says_what_changes(data):
    dry = run("--data", data, "--dry-run")
    assert "Classified 2 runs again: 1 would change" in dry.stdout
    assert dry.stdout.splitlines()[-1].split()[:3] == ["1", "incomplete", "failed"]
    assert "Classified 2 runs again: 1 changed" in run("--data", data).stdout
    assert run("--data", data).stdout == "Classified 2 runs again: 0 changed in outcome, side or mode.\n"


def test_the_command_refuses_a_folder_that_is_missing_or_in_use(data):
    missing = run("--data", data / "typo")
    assert (missing.exit_code, "no data folder" in missing.stderr) == (2, True)
    assert not (data / "typo").exists()
    with open_store(data):
        busy = run("--data", data)
        assert (busy.exit_code, "in use" in busy.stderr) == (2, True)
        assert run("--data", data, "--dry-run").exit_code == 0
