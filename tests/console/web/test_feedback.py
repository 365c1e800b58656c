"""Outcomes and labels over HTTP."""

import csv
import gzip
import io
import json

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from faultside_classifier._feedback.joining import label_token
from faultside_classifier._feedback.labels_file import parse_labels
from faultside_classifier._store import open_store
from faultside_classifier._store.feedback import FeedbackStore
from faultside_classifier._store.runs import put_verdicts
from faultside_console._web.feedback import router
from tests.classifier.feedback.test_joining import CRASH, LOGIC, verdict
from tests.classifier.judge.runs import run_id

GOOD, BAD, OPEN, UNSEEN = (run_id(number) for number in (0xA, 0xB, 0xC, 0xD))
JSON = {"content-type": "application/json"}


@pytest.fixture
def http(tmp_path):
    with open_store(tmp_path / "data") as store:
        runs = [
            verdict(run_id=GOOD, task="=1+1"),
            verdict("failed", CRASH, run_id=BAD),
            verdict("running", run_id=OPEN),
        ]
        with store.write() as session:
            put_verdicts(session, [(run, 0) for run in runs], 0)
        app = FastAPI()
        app.include_router(router(FeedbackStore(store, clock=lambda: 5.0)))
        yield TestClient(app)


def history(http, run):
    return http.get(f"/api/runs/{run}/history").json()["history"]


def exported(http):
    return {row.pop("run_id"): row for row in map(json.loads, http.get("/api/labels").text.splitlines())}


@pytest.mark.parametrize(("run", "status"), [(GOOD.upper(), 200), (OPEN, 202), (UNSEEN, 202), ("logs/a.jsonl:3", 202)])
def test_an_outcome_is_kept_whether_or_not_its_run_has_closed(http, run, status):
    said = {"success": False, "score": 0, "by": "helpdesk", "note": "Reopened."}
    for _ in range(2):
        response = http.post(f"/api/runs/{run}/outcome", json=said)
        assert (response.status_code, response.json()) == (status, {"runs": 1, "waiting": int(status == 202)})
    assert history(http, run) == [{"kind": "outcome", "at": 5.0, "source": "api", **said}]


@pytest.mark.parametrize(
    ("path", "body", "status", "complaint"),
    [
        (f"{GOOD}/outcome", "{}", 422, "success: Field required"),
        (f"{GOOD}/outcome", "", 422, "must be a JSON object"),
        (f"{GOOD}/outcome", "success=true", 422, "must be a JSON object"),
        (f"{GOOD}/outcome", '{"success": "false"}', 422, "success: Input should be a valid boolean"),
        (f"{GOOD}/outcome", '{"success": true, "failed": true}', 422, "failed: Extra inputs"),
        (f"{GOOD}/outcome", '{"success": true, "score": NaN}', 422, "score: Input should be a finite number"),
        (f"{GOOD}/outcome", '{"success": true, "\\ud83d": 1}', 422, ""),
        (f"{GOOD}/outcome", " " * 70_000, 413, "over 65,536 bytes"),
        (f"{'x' * 300}/outcome", '{"success": true}', 422, "a run id has 1 to 256 characters"),
        (f"{BAD}/label", "{}", 422, "give either confirm"),
        (f"{BAD}/label", '{"confirm": true, "failed": false}', 422, "leave confirm out"),
        (f"{BAD}/label", '{"failed": true, "mode": "tool.oops"}', 422, "not a failure mode"),
        (f"{BAD}/label", '{"failed": false, "fault_side": "model"}', 422, "did not fail"),
        (f"{OPEN}/label", '{"failed": true}', 422, "still going"),
        (f"{UNSEEN}/label", '{"confirm": true}', 404, "no such run"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_request_is_explained_and_leaves_nothing(http, path, body, status, complaint):
    response = http.post(f"/api/runs/{path}", content=body, headers=JSON)
    assert (response.status_code, exported(http)) == (status, {})
    assert complaint in response.json()["detail"]


def test_confirming_and_correcting(http):
    confirmed = http.post(f"/api/runs/{BAD}/label", json={"confirm": True, "by": "on-call"}).json()
    assert confirmed["label"].items() >= {"failed": True, "mode": CRASH, "confirmed": True, "by": "on-call"}.items()
    assert http.get("/api/detectors").json()["detectors"][0]["precision"] == 1
    corrected = http.post(f"/api/runs/{BAD}/label", json={"failed": True, "mode": LOGIC}).json()
    assert (corrected["fault_side"], corrected["label"]["fault_side"]) == ("harness", "model")
    assert [entry["mode"] for entry in history(http, BAD)] == [CRASH, LOGIC]
    assert http.get("/api/detectors").json()["detectors"][0]["precision"] == 0


def test_a_spreadsheet_is_imported_once_however_often_it_is_sent(http):
    rows = ["Run ID;Failed;Fault side", f"{GOOD.upper()};TRUE;model", f"{BAD};FALSE;", f"{UNSEEN};yes;", ";;"]
    sheet = "\r\n".join(rows).encode("utf-16")
    for body, headers in ((sheet, {}), (gzip.compress(sheet), {"content-encoding": "gzip"})):
        assert http.post("/api/outcomes?by=qa", content=body, headers=headers).json() == {"runs": 3, "waiting": 1}
    assert [(entry["kind"], entry["by"]) for entry in history(http, GOOD)] == [("outcome", "qa"), ("label", "qa")]
    assert {run: (row["failed"], row.get("fault_side")) for run, row in exported(http).items()} == {
        GOOD: (True, "model"),
        BAD: (False, None),
        UNSEEN: (True, None),
    }


@pytest.mark.parametrize("row", ["b,perhaps,,", "b,true,model,tool.crash", f"{'x' * 300},true,,"])
def test_one_bad_row_stops_the_whole_import(http, row):
    response = http.post("/api/outcomes", content=f"run_id,failed,fault_side,mode\na,true,,\n{row}\n")
    assert (response.status_code, exported(http)) == (422, {})
    assert "3: " in response.json()["detail"]


def test_an_upload_is_bounded_after_decompression(http):
    bomb = gzip.compress(b" " * 17 * 2**20, 1)
    assert http.post("/api/outcomes", content=bomb, headers={"content-encoding": "gzip"}).status_code == 413


def test_the_export_holds_no_guess_of_ours(http):
    http.post(f"/api/runs/{BAD}/outcome", json={"success": False})
    assert exported(http) == {BAD: {"failed": True, "service": "s", "source": "reported"}}


@pytest.mark.parametrize("note", ["=2+2", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1", "a;=1", 'a\r\n"=1', "a\t@b"])
def test_no_cell_of_the_csv_can_start_a_formula(http, note):
    http.post(f"/api/runs/{GOOD}/label", json={"failed": True, "note": note, "by": note})
    text = http.get("/api/labels?format=csv").content.decode("utf-8-sig")
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@＝"))]


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_an_export_reads_back_as_labels(http, form):
    change = {"failed": True, "mode": LOGIC, "span_id": "AB" * 8, "note": "'Größe', she said,\n\"twice\""}
    http.post(f"/api/runs/{GOOD}/label", json=change)
    (label,) = parse_labels(http.get(f"/api/labels?format={form}").content)
    assert (label.run_id, label.failed, label.fault_side, label.mode) == (GOOD, True, "model", LOGIC)
    assert (label.task, label.span_ids, label.note) == ("=1+1", ("ab" * 8,), change["note"])


def test_undoing_a_label_brings_back_what_stood_before_it(http):
    path = f"/api/runs/{BAD}/label"
    http.post(path, json={"confirm": True})
    http.post(path, json={"failed": True, "mode": LOGIC})
    assert http.delete(path).json()["label"]["mode"] == CRASH
    assert http.get("/api/detectors").json()["detectors"][0]["precision"] == 1
    bare = http.delete(path).json()
    assert (bare["label"], [finding["source"] for finding in bare["findings"]]) == (None, ["rule"])
    assert (exported(http), http.get("/api/detectors").json()["detectors"]) == ({}, [])
    assert [entry["undone_at"] for entry in history(http, BAD)] == [5.0, 5.0]
    assert http.delete(path).status_code == 422
    assert http.post(path, json={"failed": True, "mode": LOGIC}).json()["label"]["mode"] == LOGIC


def test_a_label_that_changed_since_it_was_read_is_neither_confirmed_nor_undone(http):
    path, seen = f"/api/runs/{BAD}/label", label_token(verdict("failed", CRASH, run_id=BAD))
    assert http.post(path, json={"confirm": True, "seen": seen}).status_code == 200
    http.post(path, json={"failed": False})
    assert http.post(path, json={"confirm": True, "seen": seen}).status_code == 409
    assert http.delete(path, params={"seen": seen}).status_code == 409
    assert [(entry["failed"], entry["undone_at"]) for entry in history(http, BAD)] == [(True, None), (False, None)]
