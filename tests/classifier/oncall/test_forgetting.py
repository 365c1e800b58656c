"""Erasure, on both databases. The command, and the bytes beside a running server, are in tests/console."""

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import Evidence
from faultside_classifier._feedback.joining import Report
from faultside_classifier._oncall.forgetting import ERASED, Eraser, Subjects
from faultside_classifier._repair.flaws import flaw_id
from faultside_classifier._store import forgotten, jobs, traces
from faultside_classifier._store.feedback import FeedbackStore
from faultside_collector import _scrub
from faultside_collector._masks import Masks
from tests.classifier.stream.test_conversations import turns_of
from tests.support.flawed import healthy, swallowed
from tests.support.verdicts import cause, put, verdict

SECRET = "xylophonist"


@pytest.fixture
def eraser(pipeline):
    return Eraser(pipeline.store, pipeline.log, lambda: pipeline.now)


def close(pipeline, *runs):
    pipeline.send(*(span for run in runs for span in run))
    pipeline.wait(30)
    return [run[0].trace_id for run in runs]


def tables_with(store, text):
    listing = {
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
        "postgres": "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()",
    }
    with store.read() as session:
        tables = [name for (name,) in session.rows(listing[store.dialect])]
        return {name for name in tables if text in str(session.rows(f"SELECT * FROM {name}"))}


def test_all_that_was_derived_from_a_run_goes_with_it(pipeline, eraser):
    run_id, kept = close(pipeline, swallowed(SECRET, conversation="c"), swallowed())
    FeedbackStore(pipeline.store).confirm(run_id, note=SECRET)
    quoting = cause(origin_run_id=run_id, summary=SECRET, sent=SECRET, evidence=[Evidence("01", None, SECRET, run_id)])
    later = verdict(quoting, notes=[f"It wrote {SECRET} (run {run_id}).", "The host was down."])
    put(pipeline.store, [later], start=pipeline.now)
    with pipeline.store.write() as session:
        jobs.cache_reply(session, "request", SECRET, pipeline.now)
        traces.set_aside(session, "span", f"run {run_id}, span 01", SECRET, pipeline.now)
    assert tables_with(pipeline.store, SECRET) >= {"runs", "feedback", "judge_replies", "quarantine"}

    assert eraser.forget(Subjects(runs=(run_id,))) == 1
    assert tables_with(pipeline.store, SECRET) == set()
    assert tables_with(pipeline.store, run_id) <= {"forgotten", "unnoticed_runs", "runs"}
    assert (pipeline.verdict(run_id), pipeline.verdict(kept).outcome) == (None, "failed")
    after = pipeline.verdict(later.run_id)
    assert (flaw_id(after), after.root_cause.evidence[0].quote) == (flaw_id(later), ERASED)
    assert after.notes == ["The host was down."]


def test_a_rule_that_only_erased_turns_held_leaves_the_digests_and_the_turn_that_broke_it(make_pipeline):
    pipeline, rule = make_pipeline(classifier=Classifier()), "can read that inbox"
    *earlier, harmed = close(pipeline, *turns_of("rule_lost_in_earlier_compaction"))
    labels = FeedbackStore(pipeline.store)
    labels.confirm(harmed)
    assert tables_with(pipeline.store, rule) >= {"digests", "runs"}
    flaw = flaw_id(pipeline.verdict(harmed))

    Eraser(pipeline.store, pipeline.log, lambda: pipeline.now).forget(Subjects(runs=tuple(earlier)))
    assert tables_with(pipeline.store, rule) == set()
    assert pipeline.rows("SELECT DISTINCT run_id FROM digests") == [(harmed,)]
    labels.undo(harmed)
    pipeline.wait(400)
    assert (flaw_id(pipeline.verdict(harmed)), tables_with(pipeline.store, rule)) == (flaw, set())


@pytest.mark.parametrize("store", [pytest.param("postgres", marks=pytest.mark.service)], indirect=True)
def test_a_turn_that_closed_during_the_erasure_loses_its_quote_too(pipeline, eraser):
    [run_id] = close(pipeline, healthy())
    eraser.forget(Subjects(runs=(run_id,)))
    put(pipeline.store, [verdict(cause(evidence=[Evidence("01", None, SECRET, run_id)]))], start=pipeline.now)
    eraser.tidy()
    assert tables_with(pipeline.store, SECRET) == set()


def test_a_user_takes_their_conversations_unnamed_turns_and_nobody_elses(pipeline, eraser):
    theirs = close(pipeline, healthy(user="ann", conversation="c"), healthy(conversation="c"), healthy(user="ann"))
    others = close(pipeline, healthy(user="bo", conversation="c"), healthy(conversation="c", service="yard"), healthy())
    assert eraser.forget(Subjects(users=("ann",))) == len(theirs)
    assert {run_id for (run_id,) in pipeline.rows("SELECT run_id FROM runs")} == set(others)
    assert eraser.forget(Subjects(conversations=("c",))) == 2


@pytest.mark.parametrize("sent_before", [0, 2, None], ids=["not yet seen", "open", "closed"])
def test_late_spans_and_outcomes_do_not_bring_a_run_back(pipeline, eraser, sent_before):
    spans = swallowed(SECRET)[::-1]
    run_id = spans[0].trace_id
    pipeline.send(*spans[:sent_before], *healthy())
    pipeline.wait(30)
    eraser.forget(Subjects(runs=(run_id,)))
    pipeline.send(*spans)
    FeedbackStore(pipeline.store).record([(run_id, Report(run_id=run_id, success=False, source="api", note=SECRET))])
    pipeline.wait(400)
    eraser.tidy()
    assert (pipeline.verdict(run_id), pipeline.count("traces"), tables_with(pipeline.store, SECRET)) == (None, 1, set())


def test_an_erasure_that_was_cut_short_is_finished_by_the_next_server(pipeline, eraser):
    [run_id] = close(pipeline, swallowed(SECRET))
    with pipeline.store.write() as session:
        forgotten.mark(session, [run_id], pipeline.now)
    eraser.tidy()
    eraser.tidy()
    assert tables_with(pipeline.store, SECRET) == set()
    assert pipeline.rows("SELECT residue FROM forgotten") == [(0,)]


def test_a_user_is_found_under_their_mask(pipeline, eraser, monkeypatch):
    masks = Masks(["email"], {}, b"key")
    runs = [verdict(user_id=masks.apply("ann@example.com")), verdict(user_id="ann@example.com"), verdict(user_id="bo")]
    put(pipeline.store, runs, start=pipeline.now)
    monkeypatch.setattr(_scrub._cleaner, "masks", masks)
    assert eraser.forget(Subjects(users=("ann@example.com",))) == 2
