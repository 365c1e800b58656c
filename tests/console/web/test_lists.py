"""The overview, the runs, the flaws and the taxonomy, over both databases."""

import html
import re
import time
from datetime import UTC, datetime

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from faultside_classifier._core.findings import clip
from faultside_classifier._core.opinions import Judgement, Vote
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._feedback.joining import Decision, Report
from faultside_classifier._metrics.runbook import RUNBOOK
from faultside_classifier._repair.flaws import flaw_id
from faultside_classifier._store import unread
from faultside_classifier._store.feedback import FeedbackStore
from faultside_collector import _scrub
from faultside_collector._masks import Masks
from faultside_collector._otlp import encode_protobuf
from faultside_collector._runs import Gap
from faultside_collector._steps import Unread
from faultside_console._server import Server, ServerOptions
from faultside_console._web import mount, views
from tests.support.server import wait_for
from tests.support.traces import TRACE_ID, Story
from tests.support.verdicts import cause, put, verdict

HOUR = 3600


@pytest.fixture
def client(store):
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    mount(app, store, FeedbackStore(store))
    with TestClient(app) as opened:
        opened.store = store
        yield opened


@pytest.fixture
def seeded(client):
    """Six runs, an hour apart; the last arrived half an hour ago."""
    recovered = cause("external.service_failure", recovered=True, role=None)
    runs = [
        verdict(cause(), run_id="a0", service_version="1", risk=0.9),
        verdict(cause("tool.tool_hallucination"), run_id="a1", service_version="2", risk=0.8),
        verdict(cause(), run_id="b2", service="yard"),
        verdict(run_id="b3", outcome="failed", fault_side="unknown", risk=1.0),
        verdict(run_id="b4", outcome="recovered", findings=[recovered], service_version="2"),
        verdict(run_id="b5", outcome="running"),
    ]
    return put(client.store, runs, start=time.time() - 5.5 * HOUR, step=HOUR)


def ids(client, query=""):
    return [run["run_id"] for run in client.get(f"/api/runs?{query}").raise_for_status().json()["runs"]]


def links(response):
    return [html.unescape(href) for href in re.findall(r'(?:href|src)="([^"]*)"', response.text)]


def test_filters(client, seeded):
    moment = time.time() - 2 * HOUR
    iso = datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")
    cases = {
        "": "b5 b4 b3 b2 a1 a0",
        "service=&side=&mode=&version=": "b5 b4 b3 b2 a1 a0",
        "service=.*&side=none&version=$__all&since=all&until=now": "b5 b4 b3 b2 a1 a0",
        "service=yard": "b2",
        "side=harness": "b2 a0",
        "service=depot&side=harness&mode=tool.mistranslation&version=1": "a0",
        "mode=unknown": "b3",
        "version=unknown": "b5 b3 b2",
        "outcome=recovered": "b4",
        "finding=external.service_failure": "b4",
        f"flaw={flaw_id(seeded[0])}": "b2 a0",
        "id=a": "a1 a0",
        "id=%25": "",
        "service=' OR 1=1 --": "",
        "service=%00": "",
        "since=2h": "b5 b4",
        "since=now-3h&until=60m": "b4 b3",
        f"since={moment:.0f}": "b5 b4",
        f"since={moment * 1000:.0f}": "b5 b4",
        f"since={iso}": "b5 b4",  # its + is not escaped
        "outcome=failed&sort=risk": "b3 a0 a1 b2",
    }
    for query, expected in cases.items():
        assert ids(client, query) == expected.split(), query
        shown = [link[6:] for link in links(client.get(f"/runs?{query}")) if link.startswith("/runs/")]
        assert shown == expected.split(), query


def test_runs_are_found_by_conversation_user_and_text_and_show_their_request(client):
    long_id = "c" * 300
    runs = [
        verdict(run_id="a", conversation_id="c/1", user_id="All", request="Refund order 4471"),
        verdict(cause(), run_id="b", conversation_id="c/1", user_id="bo", answer="All of it is refunded."),
        verdict(run_id="c", conversation_id=clip(long_id, 200), user_id="bo", request="Thanks"),
    ]
    put(client.store, runs, start=time.time() - 9)
    cases = {
        "conversation_id=c/1": "ba",
        f"conversation_id={long_id}": "c",
        "user_id=bo": "cb",
        "user_id=All": "a",
        "user_id=b": "",
        "q=All": "b",
        "q=refund": "ba",
        "q=refund&user_id=bo": "b",
        "q=HTTP 500&outcome=ok": "",
        "q=&user_id=&conversation_id=": "cba",
    }
    assert {query: "".join(ids(client, query)) for query in cases} == cases
    page = client.get("/runs?q=4471")
    assert "Refund order 4471" in page.text
    assert any(link.startswith("/conversations/c%2F1#run-") for link in links(page))
    for query in ("q=%3F%3F", "q=" + "a" * 501):
        assert client.get(f"/api/runs?{query}").status_code == 400


def test_masked_runs_are_found_by_the_real_value_and_by_its_mask(client, monkeypatch):
    monkeypatch.setattr(_scrub, "_cleaner", _scrub._Cleaner(Masks(["email"], {}, b"key")))
    mask = _scrub.masked("ana@example.com")
    put(client.store, [verdict(run_id="a", user_id=mask, request=f"Write to {mask}"), verdict()], start=0)
    for value in ("ana@example.com", mask):
        assert ids(client, f"user_id={value}") == ids(client, f"q=write {value}") == ["a"]


def test_a_search_is_paged_and_counted(client):
    put(client.store, [verdict(request=f"crate {n}" if n % 2 else "hello") for n in range(110)], start=0)
    first = client.get("/api/runs?q=crate").json()
    second = client.get("/api/runs", params={"q": "crate", "after": first["next"]}).json()
    assert [(page["total"], len(page["runs"])) for page in (first, second)] == [(55, 50), (55, 5)]


def test_an_unknown_parameter_is_named(client, seeded):
    found = client.get("/api/runs?user=bo&service=yard").json()
    assert found["total"] == 1
    assert found["warnings"] == ["The parameter 'user' is not known, and was ignored. Did you mean user_id?"]
    assert client.get("/api/runs?service=yard").json()["warnings"] == []
    for path in ("/", "/runs", "/flaws", "/taxonomy", "/api/overview", "/api/taxonomy"):
        assert "The parameter 'zzz' is not known" in html.unescape(client.get(f"{path}?zzz=1").text), path


def test_the_start_of_an_id_opens_its_run(client):
    put(client.store, [verdict(run_id=f"abcdef{n}".ljust(32, "0")) for n in (1, 2)], start=0)
    whole = "abcdef1".ljust(32, "0")
    assert client.get("/api/runs/ABCDEF100000").json()["run_id"] == whole
    assert client.get("/runs/abcdef1").url.path == f"/runs/{whole}"
    assert "several runs" in client.get("/api/runs/abcdef").json()["detail"]
    assert [client.get(f"/api/runs/{start}").status_code for start in ("abc", "abcdef", "abcdef3")] == [404] * 3


def test_spans_that_could_not_be_read_are_told_on_the_first_page_with_or_without_runs(client):
    kind = Unread("unknown_dialect", "spans from <acme>", "Map their attributes.")
    with client.store.write() as session:
        unread.count(session, {("yard", kind): 3}, time.time())
    for _ in range(2):
        assert "spans from &lt;acme&gt;. Map their attributes." in client.get("/").text
        put(client.store, [verdict()], start=time.time())
    assert [each["spans"] for each in client.get("/api/overview").json()["unread"]] == [3]
    assert client.get("/api/overview?service=depot").json()["unread"] == []


def test_a_muted_cause_is_shown_as_such(client):
    muted = cause(muted=True)
    put(client.store, [verdict(run_id="a", outcome="recovered", muted_cause=muted, findings=[muted])], start=0)
    assert ">Muted<" in client.get("/runs").text
    page = client.get("/runs/a")
    assert "This run would have failed, and its cause is muted: move_crate got HTTP 500" in page.text
    assert f"/flaws/{flaw_id(verdict(cause()))}" in links(page)


def test_a_running_run_shows_its_cost_so_far(client):
    put(client.store, [verdict(run_id="a", outcome="running", cost_usd=1.5)], start=0)
    assert "$1.50 so far" in client.get("/runs").text
    assert "<dt>Cost so far</dt><dd>$1.50</dd>" in client.get("/runs/a").text


def test_behind_a_proxy_the_first_steps_name_the_public_url(store):
    app = FastAPI()
    mount(app, store, FeedbackStore(store), "https://ops.example/faultside")
    assert "ENDPOINT=https://ops.example/faultside\n" in TestClient(app).get("/").text


def test_a_bad_filter_is_a_400_that_names_it(client):
    for query in ("side=modle", "since=yesterday", "until=99999999999999999999", "sort=size", "after=nan~x"):
        value = query.partition("=")[2]
        api, page = client.get(f"/api/runs?{query}"), client.get(f"/runs?{query}")
        assert (api.status_code, page.status_code) == (400, 400)
        assert value in api.json()["detail"]
        assert value in page.text


@pytest.mark.parametrize("sort", ["newest", "risk"])
def test_paging_holds_still_through_ties_and_new_arrivals(client, sort):
    stored = put(client.store, [verdict(risk=0.1) for _ in range(120)], start=1e9 + 0.1, step=0)
    pages = [client.get("/api/runs", params={"sort": sort}).json()]
    put(client.store, [verdict(risk=0.5)], start=2e9)
    while pages[-1]["next"]:
        pages.append(client.get("/api/runs", params={"sort": sort, "after": pages[-1]["next"]}).json())
    assert [len(page["runs"]) for page in pages] == [50, 50, 20]
    assert [run["run_id"] for page in pages for run in page["runs"]] == [each.run_id for each in reversed(stored)]
    assert pages[0]["previous"] is None
    back = client.get("/api/runs", params={"sort": sort, "before": pages[2]["previous"]}).json()
    assert back == pages[1]


def test_the_verdict_is_the_one_that_was_stored(client):
    [stored] = put(client.store, [verdict(cause(), run_id="ab" * 16)], start=1e9)
    assert client.get(f"/api/runs/{stored.run_id}").json() == stored.to_dict()
    assert client.get(f"/api/runs/{stored.run_id.upper()}").json() == stored.to_dict()
    for path in ("/api/runs/none", "/api/runs/none/detail", "/runs/none", "/api/flaws/none", "/flaws/none"):
        assert client.get(path).status_code == 404


def test_the_overview_counts_each_run_once_in_its_bar(client, seeded):
    put(client.store, [verdict(cause())], start=time.time() - 48 * HOUR)
    view = client.get("/api/overview").json()
    series = view["series"]
    assert view["outcomes"] == {"failed": 4, "recovered": 1, "running": 1}
    assert {side: count for side, count in view["sides"].items() if count} == {"harness": 2, "model": 1, "unknown": 1}
    assert sum(series["runs"]) == 6
    since = series["start"] + series["failed"]["model"].index(1) * series["step_s"]
    assert ids(client, f"since={since}&until={since + series['step_s']}") == ["a1"]
    assert [flaw["count"] for flaw in view["flaws"]] == [2, 1, 1]
    assert client.get("/api/overview?since=all").json()["runs"] == 7


def test_kpis_add_up_measures_and_late_outcomes(client):
    ran = {"runs": 1, "decided_runs": 1}
    failed = verdict(cause(summary="nul \0"), measures=ran | {"harness_failures": 1, "known_failures": 1})
    runs = put(client.store, [failed, *(verdict(measures=ran, claimed_success=True) for _ in range(3))], start=1e9)
    FeedbackStore(client.store).record([(runs[1].run_id, Report(run_id=runs[1].run_id, success=False, source="api"))])
    kpis = {kpi["name"]: kpi["value"] for kpi in client.get("/api/overview?since=all").json()["kpis"]}
    assert (kpis["harness_fault_rate"], kpis["outcome_closure"], kpis["false_success"]) == (0.25, 0.25, 0.5)
    assert kpis["handoff_success"] is None


def test_the_taxonomy_has_every_mode_with_its_counts(client, seeded):
    def counts(query=""):
        modes = client.get(f"/api/taxonomy?{query}").json()["modes"]
        assert [mode["id"] for mode in modes] == list(MODES)
        return {mode["id"]: (mode["failed_runs"], mode["seen_in_runs"]) for mode in modes if mode["seen_in_runs"]}

    assert counts() == {
        "tool.mistranslation": (2, 2),
        "tool.tool_hallucination": (1, 1),
        "external.service_failure": (0, 1),
    }
    assert counts("service=yard") == {"tool.mistranslation": (1, 1)}
    assert "arXiv:2607.28802" in client.get("/taxonomy").text


def test_a_correction_shows_everywhere_and_leaves_the_verdict(client, seeded):
    page = client.post("/runs/a0/label", data={"label": "environment:tool.hang", "by": "Ops", "note": "It hung"})
    assert "The environment failed this run: it hung." in page.text
    assert "The rules said failed, harness side, tool.mistranslation" in page.text
    assert ids(client, "side=environment&mode=tool.hang") == ["a0"]
    assert client.get("/api/runs/a0").json()["fault_side"] == "harness"
    [score] = client.get("/api/taxonomy").json()["detectors"]
    assert (score["detector"], score["wrong"]) == ("swallowed_error", 1)


def test_a_label_that_makes_no_sense_is_refused(client, seeded):
    for run_id, label, status in (
        ("a0", "", 400),
        ("a0", "model:tool.crash", 400),
        ("b5", "ok", 400),
        ("z", "ok", 404),
    ):
        assert client.post(f"/runs/{run_id}/label", data={"label": label}).status_code == status
    assert client.post("/runs/a0/label", data={"label": "ok", "note": "x" * 100_000}).status_code == 413
    assert client.get("/api/runs/a0").json()["label"] is None


def test_with_no_data_the_pages_say_how_to_send_some(client):
    for path in ("/", "/runs"):
        assert "OTEL_EXPORTER_OTLP_ENDPOINT=http://testserver" in client.get(path).text
    assert "No flaws" in client.get("/flaws").text
    assert client.get("/api/overview").json()["runs"] == 0


def test_every_link_leads_somewhere_here_and_every_page_has_a_described_twin(client, seeded):
    root = "/team/faultside"
    put(client.store, [verdict(conversation_id="c 1", user_id="ana")], start=time.time())
    client = TestClient(client.app, root_path=root)
    paths = client.get(f"{root}/api/openapi.json").json()["paths"]
    described = [root + re.sub(r"\{\w+}", "[^/]+", path) for path in paths]
    waiting, seen = [f"{root}/"], {f"{root}/", f"{root}/metrics"}
    while waiting:
        path = waiting.pop()
        response = client.get(path)
        assert response.status_code == 200, path
        if not response.headers["content-type"].startswith("text/html"):
            continue
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "is not known, and was ignored" not in response.text, path
        [twin] = re.findall(r'href="([^"?]+)[^"]*">This page as JSON', response.text)
        assert any(re.fullmatch(pattern, twin) for pattern in described), twin
        assert all(action.startswith(f"{root}/") for action in re.findall(r'action="([^"]*)"', response.text)), path
        for link in links(response):
            assert re.match(rf"#|{root}/(?!/)", link), link
            link = link.partition("#")[0]
            # Filters combine without end, so one link to each page with each name will do.
            target = link.partition("?")[0]
            if link and (new := {target, *(f"{target}?{name}" for name in re.findall(r"(\w+)=", link))} - seen):
                seen |= new
                waiting.append(link)
    expected = ("/runs/a0", "/runbook", "/conversations/c%201", f"/api/flaws/{flaw_id(seeded[0])}/brief")
    assert {root + path for path in expected} <= seen
    labelled = client.post(f"{root}/runs/a0/label", data={"label": "confirm"}, follow_redirects=False)
    assert labelled.headers["location"] == f"{root}/runs/a0#label"


def test_the_runbook_has_the_anchor_that_each_alert_links_to(client):
    page = client.get("/runbook").text
    assert all(f'id="{entry.anchor}"' in page for entry in RUNBOOK)


def test_an_unknown_address_gets_a_page_in_a_browser(client):
    assert "There is no page at this address" in client.get("/nope", headers={"accept": "text/html"}).text
    assert client.get("/nope").json() == {"detail": "Not Found"}


def test_half_a_character_in_a_span_breaks_neither_the_page_nor_its_twin(tmp_path):
    spans = Story().call("move_crate", '{"crate": "\\ud83d"}', '{"bay": "\\ud83d"}', shown='{"bay": 1}').say("Ok").end()
    with (
        Server(ServerOptions(data=tmp_path, port=0, grpc_port=None, grace=0.1)) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
    ):
        client.post("/v1/traces", content=encode_protobuf(spans), headers={"Content-Type": "application/x-protobuf"})
        wait_for(lambda: client.get(f"/api/runs/{TRACE_ID}").status_code == 200)
        assert client.get(f"/api/runs/{TRACE_ID}/detail").json()["timeline"][2]["name"] == "move_crate"
        assert "\ufffd" in client.get(f"/runs/{TRACE_ID}").text


def test_a_dashboards_time_range_is_shown_and_can_be_removed(client, seeded):
    page = client.get("/runs?service=depot&since=1700000000000&until=1700003600000")
    assert "From Nov 14, 22:13:20 UTC until Nov 14, 23:13:20 UTC" in page.text
    assert re.findall(r'class="chip" href="([^"]*)"', page.text) == ["/runs?service=depot"]


def test_a_runs_page_shows_gaps_judges_risk_and_history(client):
    gap = Gap("content_off", "Messages were not recorded.")
    [run] = put(client.store, [verdict(gaps=[gap], risk_drivers=[("calls: move_crate", 0.4)])], start=1e9)
    found = cause("owner.reasoning_failure", source="judge", stability="preview", role=None, summary="It added wrongly")
    votes = [Vote(judge="first", answer="failure", mode=found.mode), Vote(judge="second", problem="too_long")]
    decision = Decision(judgement=Judgement(answer="failure", agreed=1, quorum=1, votes=votes), finding=found)
    report = Report(run_id=run.run_id, success=False, source="api", by="helpdesk", note="Ticket reopened")
    FeedbackStore(client.store).record([(run.run_id, report), (run.run_id, decision)])
    page = client.get(f"/runs/{run.run_id}").text
    for text in (
        "The model failed this run: it added wrongly.",
        "Judged by a model",
        "The rules said ok",
        gap.detail,
        "<b>second:</b> too long",
        "calls: move_crate",
        "Reported as a failure by helpdesk: Ticket reopened",
        "Judged: failure",
    ):
        assert text in page


@pytest.mark.parametrize("outcome", ["recovered", "interrupted", "incomplete"])
def test_a_fault_along_the_way_is_not_given_as_why_a_run_stopped(client, outcome):
    passing = cause("external.service_failure", recovered=True, role=None, summary="The depot answered 503")
    put(client.store, [verdict(outcome=outcome, findings=[passing])], start=time.time())
    assert ("The depot answered 503" in client.get("/runs").text) == (outcome == "recovered")


def test_a_search_stops_counting_and_says_so(store, client, monkeypatch):
    monkeypatch.setattr(views, "MOST_COUNTED", 60)
    put(store, [verdict(request="crate late" if n < 60 else "crate") for n in range(70)], start=0)
    found = [client.get("/api/runs", params={"q": q}).json() for q in ("crate", "late", "")]
    assert [(each["total"], each["more_than_total"]) for each in found] == [(60, True), (60, False), (70, False)]
    assert "More than 60 runs" in client.get("/runs?q=crate").text
