"""A conversation's turns, as JSON and as a page."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._store.feedback import FeedbackStore
from faultside_console._web import conversation, mount
from faultside_console._web.query import ConversationQuery
from tests.classifier.stream.test_conversations import turns_of
from tests.support.pipeline import Agent
from tests.support.verdicts import cause, put, verdict


@pytest.fixture
def client(store):
    app = FastAPI()
    mount(app, store, FeedbackStore(store))
    return TestClient(app)


def talk(store, count, caused=None, conversation_id="c/1"):
    """`caused` gives the turn in which each failing turn's fault was made. The last turn arrives first."""
    turns = [
        verdict(
            cause(origin_run_id=f"t{caused[number]}") if number in (caused or ()) else None,
            run_id=f"t{number}",
            conversation_id=conversation_id,
            started_at=1000 + number,
            request=f"question {number}",
            answer=f"<answer {number}>",
        )
        for number in range(count, 0, -1)
    ]
    put(store, turns, start=2000)


def test_turns_come_in_the_order_in_which_they_began_with_their_causes(store, client):
    talk(store, 4, {3: 1, 4: 0})
    put(store, [verdict(conversation_id="c")], start=0)
    found = client.get("/api/conversations/c/1").json()
    assert (found["total"], found["outcomes"]) == (4, {"ok": 2, "failed": 2})
    assert [(turn["number"], turn["request"], turn["verdict"]["outcome"]) for turn in found["turns"]] == [
        (number, f"question {number}", "failed" if number > 2 else "ok") for number in (1, 2, 3, 4)
    ]
    assert found["turns"][0]["harmed"] == [{"run_id": "t3", "number": 3}]
    causes = [turn["caused_by"] for turn in found["turns"]]
    assert causes == [None, None, {"run_id": "t1", "number": 1}, {"run_id": "t0", "number": None}]
    page = client.get("/conversations/c%2F1").text
    assert all(text in page for text in ("&lt;answer 2&gt;", 'Caused in <a href="#turn-1">', 'href="/runs/t0"'))


def test_a_line_runs_from_each_cause_to_all_that_it_harmed(store):
    talk(store, 7, {3: 1, 4: 2, 5: 1, 7: 6})
    with store.read() as session:
        turns = conversation.conversation(session, "c/1", ConversationQuery()).turns
    assert [" ".join(lane) for lane in zip(*conversation.lines(turns), strict=True)] == [
        "start through branch through end start end",
        "none start through end none none none",
    ]


def test_a_long_conversation_opens_at_its_end(store, client, monkeypatch):
    monkeypatch.setattr(conversation, "TURNS_A_PAGE", 2)
    talk(store, 5, {5: 1})
    pages = [client.get(f"/api/conversations/c/1?start={start}").json() for start in ("", 2, 1)]
    assert [([turn["number"] for turn in page["turns"]], page["previous"], page["next"]) for page in pages] == [
        ([4, 5], 2, None),
        ([2, 3], 1, 4),
        ([1, 2], None, 3),
    ]
    assert 'href="/conversations/c%2F1?start=1">turn 1<' in client.get("/conversations/c/1").text


def test_what_cannot_be_given_is_explained(store, client):
    talk(store, 1)
    cases = {"c/1?start=2": 400, "c/1?start=x": 400, "c/1?service=yard": 404, "c/1?service=depot": 200, "": 404}
    assert {path: client.get(f"/api/conversations/{path}").status_code for path in cases} == cases
    assert "Did you mean start?" in client.get("/conversations/c/1?strat=1").text


def test_compactions_and_memory_operations_stand_where_they_happened(pipeline, client):
    agent, memory = Agent(), {"gen_ai.conversation.id": "c", "gen_ai.memory.record.id": "diet"}
    sizes = {"faultside.compaction.size_before": 9000, "faultside.compaction.size_after": 700}
    spans = [agent.native("compaction", "shorten", sizes), agent.native("llm", "model")]
    spans += [agent.native("memory_read", "notes", memory), agent.native("llm", "model")]
    pipeline.send(*spans, agent.native("memory_write", "notes", memory), agent.root(span_count=6))
    [turn] = client.get("/api/conversations/c").json()["turns"]
    assert [(event["when"], event["kind"], event["name"], event["key"]) for event in turn["events"]] == [
        ("before", "compaction", "shorten", None),
        ("during", "memory", "read notes", "diet"),
        ("after", "memory", "write notes", "diet"),
    ]
    assert "from 9,000 to 700 characters" in client.get("/conversations/c").text


def test_a_turns_ledger_is_drawn_up_with_the_turns_before_it(make_pipeline, client):
    pipeline, turns = make_pipeline(classifier=Classifier()), turns_of("approval_replayed")
    pipeline.send(*(span for turn in turns for span in turn))
    pipeline.wait(10)
    listed = client.get(f"/api/runs/{turns[-1][0].trace_id}/detail").json()["ledger"]["listed"]
    assert [(each["item"], each["fate"]) for each in listed] == [("approval", "duplicated")]
