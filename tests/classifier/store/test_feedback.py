"""Feedback in the store, on both databases."""

from dataclasses import replace

import pytest

from faultside_classifier._feedback.joining import Report
from faultside_classifier._feedback.triage import Reason
from faultside_classifier._store import feedback, jobs
from faultside_classifier._store.feedback import MAX_HISTORY, FeedbackStore
from faultside_classifier._store.runs import get_verdict, put_verdicts
from tests.classifier.feedback.test_joining import CRASH, LOGIC, verdict

NOW = 1_000_000.0


@pytest.fixture
def news():
    return []


@pytest.fixture
def book(store, news):
    return FeedbackStore(store, news.append, lambda: NOW)


@pytest.fixture
def close(store, news):
    def close(ours):
        with store.write() as session:
            put_verdicts(session, [(ours, NOW)], NOW)
            news.extend(feedback.settle(session, [ours.run_id], NOW))

    return close


def report(book, success, run_id="r", **fields):
    return book.record([(run_id, Report(run_id=run_id, success=success, source="api", **fields))])


def stored(store, run_id="r"):
    with store.read() as session:
        columns = session.row("SELECT outcome, known_outcome, known_mode FROM runs WHERE run_id = ?", [run_id])
        return get_verdict(session, run_id), columns


def counted(news):
    return [(item.reported, item.known_failed, item.false_success, len(item.findings)) for item in news]


@pytest.mark.parametrize("order", ["run first", "outcome first", "outcome while running"])
def test_an_outcome_is_counted_once_whenever_it_arrives(store, book, close, news, order):
    ours = verdict(claimed_success=True)
    if order != "outcome first":
        close(ours if order == "run first" else verdict("running"))
    assert report(book, False) == (order == "run first")
    close(ours)
    close(replace(ours, revision=1))
    assert stored(store)[0].reported_outcome == "failure"
    assert stored(store)[1] == ("ok", "failed", None)
    assert counted(news) == [("failure", True, True, 0)]


def test_changes_of_mind_are_kept_and_not_counted_again(store, book, close, news):
    close(verdict())
    for success in (True, False, False, True, False):
        report(book, success)
    assert [each.entry.success for each in book.history("r")] == [True, False, True, False]
    assert counted(news) == [("success", False, False, 0), (None, True, False, 0)]


def test_what_was_counted_at_the_close_is_not_counted_again(book, close, news):
    close(verdict("failed", CRASH, reported_outcome="failure", claimed_success=True))
    report(book, False)
    assert news == []


def test_a_replayed_report_does_not_undo_a_later_one(store, book, close):
    close(verdict())
    first, second = (Report(run_id="r", success=bool(n), source="sdk", key=f"span{n}") for n in (0, 1))
    for reports in ([first, first], [second], [first]):
        with store.write() as session:
            feedback.add_reports(session, [*reports, replace(first, run_id="x" * 5000)], NOW)
    assert (stored(store)[0].reported_outcome, len(book.history("r"))) == ("success", 2)


def test_a_label_survives_a_revision_and_is_counted_once(store, book, close, news):
    close(verdict("failed", CRASH))
    book.correct("r", failed=True, mode=LOGIC, by="on-call")
    close(verdict("failed", CRASH, revision=1))
    assert stored(store)[1] == ("failed", "failed", LOGIC)
    assert [each.source for each in stored(store)[0].findings] == ["rule", "human"]
    assert counted(news) == [(None, False, False, 1)]


def test_precision_follows_each_runs_latest_label(book, close):
    for run_id in "abcd":
        close(verdict("failed", CRASH, run_id=run_id))
        book.confirm(run_id)
    book.correct("d", failed=False)
    assert [(each.detector, each.right, each.wrong, each.precision) for each in book.precision()] == [
        ("rule", 3, 1, 0.75)
    ]


def test_a_reported_failure_with_no_cause_waits_for_the_judges(store, book, close):
    close(verdict())
    close(verdict("failed", CRASH, run_id="explained"))
    report(book, False)
    report(book, False, "explained")
    with store.read() as session:
        assert jobs.backlog(session) == {Reason.UNEXPLAINED: (1, NOW)}


def test_an_outcome_that_slipped_past_the_close_is_caught_up(store, book):
    report(book, False)
    with store.write() as session:
        put_verdicts(session, [(verdict(), NOW)], NOW)
        assert counted(feedback.catch_up(session, NOW + 5)) == [("failure", True, False, 0)]
        assert session.value("SELECT COUNT(*) FROM feedback WHERE applied = 0") == 0
    assert stored(store)[0].reported_outcome == "failure"


def test_notes_are_redacted_bounded_and_storable(book):
    report(book, False, "AB" * 16, note="password=hunter2 \0\ud83d" + "x" * 9000, score=float("nan"))
    (entry,) = (each.entry for each in book.history("ab" * 16))
    assert (entry.note[:22], len(entry.note), entry.score) == ("password=[REDACTED] \0?", 4000, None)


def test_a_history_is_bounded(book):
    book.record([("r", Report(run_id="r", success=True, source="api", score=n)) for n in range(MAX_HISTORY + 5)])
    assert [each.entry.score for each in book.history("r")] == list(range(5, MAX_HISTORY + 5))


def test_retention_keeps_what_people_said_and_what_stored_runs_need(store, book, close):
    for run_id in ("stored", "labelled", "gone"):
        close(verdict("failed", CRASH, run_id=run_id))
    for run_id in ("stored", "labelled", "gone", "never came"):
        report(book, False, run_id)
    book.confirm("labelled")
    with store.write() as session:
        session.execute("DELETE FROM runs WHERE run_id <> 'stored'")
        feedback.expire(session, NOW)
    assert len(list(book.reviewed())) == 4
    with store.write() as session:
        feedback.expire(session, NOW + 1)
    assert [(each.run_id, each.label and each.label.mode) for each in book.reviewed()] == [
        ("labelled", CRASH),
        ("stored", None),
    ]
    assert book.precision()[0].right == 1


def test_the_first_stored_layout_still_reads(store, book, close):
    bodies = {
        "outcome": '{"run_id":"r","success":false,"source":"sdk","by":"shop","note":"","score":null,"key":"k"}',
        "judgement": '{"judgement":{"answer":"abstained","agreed":0,"quorum":1,"votes":[{"judge":"m","answer":null,'
        '"mode":null,"fault_side":null,"problem":"cut","detail":""}]},"finding":null}',
        "label": '{"failed":true,"fault_side":"harness","mode":"tool.crash","span_id":null,"message_index":null,'
        '"confirmed":false,"by":null,"note":"","at":1.0}',
    }
    with store.write() as session:
        sql = "INSERT INTO feedback (run_id, kind, received_at, applied, version, body) VALUES ('r', ?, 1, 0, 1, ?)"
        session.many(sql, bodies.items())
    close(verdict())
    ours = stored(store)[0]
    assert (ours.reported_outcome, ours.judgement.votes[0].problem, ours.label.mode) == ("failure", "cut", CRASH)
