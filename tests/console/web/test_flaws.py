"""A flaw's status through the API and the forms."""

import time

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from faultside_classifier._repair.flaws import flaw_id
from faultside_classifier._store.deletion import delete_runs
from faultside_classifier._store.feedback import FeedbackStore
from faultside_console._web import mount
from tests.support.verdicts import cause, put, verdict

FLAW = flaw_id(verdict(cause()))
STATUS, UNDO = f"/api/flaws/{FLAW}/status", f"/api/flaws/{FLAW}/undo"


@pytest.fixture
def client(store):
    runs = [verdict(cause(), run_id="a"), verdict(cause(), run_id="b", service="yard"), verdict(cause("tool.crash"))]
    put(store, runs, start=time.time() - 60)
    app = FastAPI()
    mount(app, store, FeedbackStore(store))
    with TestClient(app) as opened:
        yield opened


def listed(client, query=""):
    return [(flaw["mode"], flaw["status"]) for flaw in client.get(f"/api/flaws?{query}").json()["flaws"]]


def test_a_muted_flaw_is_still_listed_after_the_open_ones(client):
    client.post(STATUS, json={"status": "muted", "service": "yard"}).raise_for_status()
    assert listed(client) == [("tool.mistranslation", "open"), ("tool.crash", "open")]
    assert listed(client, "service=yard") == [("tool.mistranslation", "muted")]
    first, again = (client.post(STATUS, json={"status": "muted"}).json() for _ in range(2))
    assert first == again
    assert listed(client) == [("tool.crash", "open"), ("tool.mistranslation", "muted")]
    assert listed(client, "status=open") == [("tool.crash", "open")]
    assert client.get("/api/flaws?status=closed").status_code == 400


def test_undo_takes_back_only_the_change_that_was_seen(client):
    muted = client.post(STATUS, json={"status": "muted"}).json()
    client.post(STATUS, json={"status": "resolved", "version": "2"})
    assert client.post(UNDO, json={"change": muted["id"]}).status_code == 409
    assert client.post(f"/flaws/{FLAW}/status", data={"undo": muted["id"]}).status_code == 409
    assert client.post(UNDO).json()["status"] == "resolved"
    assert listed(client, "status=muted") == [("tool.mistranslation", "muted")]


def test_a_mute_outlives_its_runs_and_can_still_be_seen_and_lifted(client, store):
    client.post(STATUS, json={"status": "muted", "reason": "<b>by design"})
    with store.write() as session:
        delete_runs(session, ["a", "b"])
    assert "&lt;b&gt;by design" in client.get("/flaws").text
    lifted = client.post(f"/flaws/{FLAW}/status", data={"status": "open", "service": ""})
    assert (lifted.url.path, "by design" in lifted.text) == ("/flaws", False)


def test_a_change_that_makes_no_sense_is_refused_with_the_cause(client):
    assert client.post("/api/flaws/0123456789/status", json={"status": "muted"}).status_code == 404
    for body, message in [
        ({"status": "ignored"}, "'open', 'muted' or 'resolved'"),
        ({"status": "muted", "services": "yard"}, "services"),
        ({"status": "muted", "service": "yrad"}, "no runs of a service named 'yrad'"),
        ({"status": "muted", "service": " "}, "service"),
        ({"status": "muted", "until": 1}, "in the future"),
        ({"status": "muted", "until": "9999-12-31T23:59:59-12:00"}, "within ten years"),
        ({"status": "muted", "duration": "1h", "until": 4e9}, "not both"),
        ({"status": "muted", "version": "2"}, "only with resolved"),
        ([], "JSON object"),
    ]:
        refusal = client.post(STATUS, json=body)
        assert (refusal.status_code, message in refusal.json()["detail"]) == (422, True), refusal.text
    assert client.get(f"/api/flaws/{FLAW}").json()["changes"] == []
