"""Turns that are judged with those before them, in whatever order and on whichever worker they close."""

import random

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._store.deletion import delete_runs
from tests.support.pipeline import Pipeline, comparable
from tests.support.recorded_turns import recorded


def turns_of(*scenarios):
    labels, spans, _ = recorded()
    return [spans[run_id] for run_id, label in labels.items() if label["scenario"] in scenarios]


def stored(pipeline, turn):
    return pipeline.verdict(turn[0].trace_id)


@pytest.fixture
def pipeline(make_pipeline):
    return make_pipeline(classifier=Classifier())


def test_a_turn_is_failed_and_counted_for_what_an_earlier_one_did(pipeline):
    *earlier, harmed = turns_of("approval_replayed")
    for turn in (*earlier, harmed):
        pipeline.send(*turn)
    pipeline.wait(10)
    cause = stored(pipeline, harmed).root_cause
    assert (cause.mode, cause.origin_run_id) == ("tool.duplicate_execution", earlier[1][0].trace_id)
    assert stored(pipeline, harmed).revision == 0
    assert pipeline.metric("faultside_runs_total", fault_side="harness") == 1


def test_an_earlier_turn_that_comes_late_revises_the_next_and_nothing_counts_twice(pipeline):
    first, late, harmed = turns_of("approval_replayed")
    for turn in (first, harmed):
        pipeline.send(*turn)
    pipeline.wait(10)
    assert stored(pipeline, harmed).outcome == "ok"
    pipeline.send(*late)
    pipeline.wait(10)
    assert (stored(pipeline, harmed).fault_side, stored(pipeline, harmed).revision) == ("harness", 1)
    assert pipeline.metric("faultside_runs_total") == 3


def test_a_turn_waits_for_an_earlier_one_that_is_still_open(pipeline):
    first, slow, harmed = turns_of("approval_replayed")
    ends = [span for span in slow if span.attributes.get("faultside.kind") == "agent" or span.parent_id is None]
    pipeline.send(*first, *(span for span in slow if span not in ends))
    pipeline.send(*harmed)
    pipeline.wait(12)
    pipeline.send(*ends)
    pipeline.wait(20)
    assert (stored(pipeline, harmed).fault_side, stored(pipeline, harmed).revision) == ("harness", 0)


def test_a_turn_that_waits_is_not_classified_again_while_nothing_changes(pipeline, monkeypatch):
    first, slow, last = turns_of("approval_replayed")
    pipeline.send(*first, *(span for span in slow if span.parent_id))
    judged, verdict = [], pipeline.classifier.verdict
    monkeypatch.setattr(
        pipeline.classifier, "verdict", lambda run, recall: judged.append(run.id) or verdict(run, recall)
    )
    pipeline.send(*last)
    pipeline.wait(12)
    assert stored(pipeline, last).outcome == "running"
    pipeline.wait(30)
    assert stored(pipeline, last).outcome != "running"
    assert judged.count(last[0].trace_id) == 1


def test_a_job_is_given_until_the_run_is_idle_to_start(pipeline):
    [started, _], [never, _] = turns_of("background_job"), turns_of("job_never_runs")
    pipeline.send(*started)
    pipeline.wait(10)
    pipeline.send(*never)
    pipeline.wait(60)
    assert stored(pipeline, never).outcome == "running"
    pipeline.wait(300)
    assert stored(pipeline, never).root_cause.detector == "job_never_started"


def test_turns_that_inherit_a_broken_history_point_at_one_run(pipeline):
    _, cancelled, *refused = turns = turns_of("orphan_call_persisted")
    for turn in turns:
        pipeline.send(*turn)
    pipeline.wait(10)
    assert [stored(pipeline, turn).root_cause.origin_run_id for turn in refused] == [cancelled[0].trace_id] * 2


def test_digests_go_with_their_runs(pipeline):
    for turn in turns_of("memory_updated"):
        pipeline.send(*turn)
    pipeline.wait(10)
    assert pipeline.count("digests") > 0
    with pipeline.store.write() as session:
        delete_runs(session, [run_id for (run_id,) in session.rows("SELECT run_id FROM runs")])
    assert [pipeline.count(table) for table in ("digests", "recalls", "unsettled")] == [0, 0, 0]


def test_shuffled_turns_restarts_and_two_classifiers_end_with_the_verdicts_of_classify(store, tmp_path):
    rng = random.Random(7)
    _, spans, expected = recorded()
    (tmp_path / "second").mkdir()
    workers = [Pipeline(store, folder, classifier=Classifier()) for folder in (tmp_path, tmp_path / "second")]
    for turn in rng.sample(list(spans.values()), len(spans)):
        worker = rng.choice(workers)
        worker.append(*turn)
        worker.now += rng.choice([0, 1, 4])
        worker.worker.turn()
        if rng.random() < 0.05:
            worker.restart()
    for worker in workers * 2:
        worker.wait(330)
    for run_id, verdict in expected.items():
        assert comparable(workers[0].verdict(run_id).to_dict()) == comparable(verdict)
    assert sum(worker.metric("faultside_runs_total") for worker in workers) == len(expected)
    for worker in workers:
        worker.log.close()
