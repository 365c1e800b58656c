"""The pages in a real Chromium, on a real server."""

import shutil
import socket
import time
from itertools import count
from urllib.parse import quote

import httpx
import pytest
from click.testing import CliRunner

from faultside_classifier._core.taxonomy import MODES
from faultside_collector._otlp import encode_protobuf
from faultside_console._access import Access
from faultside_console._cli import main
from faultside_console._server import Server, ServerOptions
from tests.support.sdk import start_app
from tests.support.server import wait_for
from tests.support.traces import Story
from tests.support.verdicts import cause, put, verdict

pytestmark = pytest.mark.service

PATIENCE_MS = 90_000
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}</pre></title>\u202e" + "w" * 120
WRONG_PASSWORD = {"username": "", "password": "not-the-token"}
_trace_ids = count(1)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed (.ci/install/chromium.sh)")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        opened = driver.chromium.launch(executable_path=program, args=OFFLINE, timeout=PATIENCE_MS)
        yield opened
        opened.close()


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


def serving(folder, port=0, **access):
    return Server(ServerOptions(data=folder, port=port, grpc_port=None, grace=0.1, access=Access(**access)))


@pytest.fixture
def server(tmp_path, request):
    """A parameter is the path prefix under which it is served."""
    options = {}
    if prefix := getattr(request, "param", None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = {"port": port, "public_url": f"http://127.0.0.1:{port}{prefix}"}
    with serving(tmp_path / "data", **options) as running:
        yield running


@pytest.fixture
def new_page(browser, server):
    """Fails the test on a script error, a dialog, a breach of the content policy or a request to anywhere else."""
    trouble = []

    def make(**options):
        page = browser.new_page(base_url=server.url, **options)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith((server.url, "file:")) or trouble.append(request.url))
        return page

    yield make
    for context in browser.contexts:
        context.close()
    assert trouble == []


def swallowed(tool="move_crate", service="depot", request="Move crate K-4471 to bay 9."):
    spans = Story(request).call(tool, {"crate": request}, {}, http="PUT 500").say("I have moved it.").end()
    trace_id = f"{next(_trace_ids):032x}"
    spans[0].attributes |= {"gen_ai.conversation.id": request[:100], "user.id": request}
    for span in spans:
        span.trace_id, span.resource = trace_id, {"service.name": service, "service.version": service}
    return spans


def send(server, spans):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=PATIENCE_MS / 1000) as client:
        headers = {"Content-Type": "application/x-protobuf"}
        client.post("/v1/traces", content=encode_protobuf(spans), headers=headers).raise_for_status()
        path = f"/api/runs/{spans[0].trace_id}"
        wait_for(lambda: client.get(path).json().get("outcome") == "failed", "the verdict")
    return spans[0].trace_id


def test_from_the_overview_to_the_root_cause_and_a_corrected_label(server, new_page, expect):
    run_id, page = send(server, swallowed()), new_page()
    page.goto("/")
    page.get_by_role("link", name="Harness 1").click()
    expect(page).to_have_url(f"{server.url}/runs?side=harness&since=24h")
    page.get_by_role("link", name="move_crate got HTTP 500").click()

    expect(page.get_by_role("heading", level=1)).to_contain_text("The harness failed this run: move_crate")
    expect(page.locator(".diffs .diff del")).to_contain_text("500")
    expect(page.locator(".graph .broken")).to_contain_text("move_crate")
    expect(page.locator(".timeline .blamed .role")).to_contain_text(["Root cause"])
    page.get_by_role("link", name="Tool: move_crate").first.click()
    expect(page.locator(".blamed .texts")).to_be_visible()

    page.get_by_text("Correct it").click()
    page.get_by_label("What happened").select_option("environment:external.service_failure")
    page.get_by_label("Why").fill("The depot was down all morning")
    page.get_by_role("button", name="Save the label").click()
    expect(page.get_by_role("status")).to_have_text("Corrected.")
    expect(page.get_by_role("heading", level=1)).to_contain_text("The environment failed this run")
    assert page.request.get(f"/api/runs/{run_id}").json()["label"]["mode"] == "external.service_failure"

    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("link", name="Environment 1")).to_be_visible()


def test_the_keyboard_alone_reaches_a_run_and_confirms_it(server, new_page, expect):
    send(server, swallowed())
    page = new_page()

    def press(text):
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.innerText").startswith(text):
                with page.expect_navigation():
                    page.keyboard.press("Enter")
                return
        pytest.fail(f"Tab never reached {text}")

    page.goto("/")
    for text in ("Runs", "Move crate K-4471", "Confirm"):
        press(text)
    expect(page.get_by_role("status")).to_have_text("Confirmed.")
    expect(page.locator(".finding.cause")).to_have_count(1)
    expect(page.locator(".timeline")).not_to_contain_text("The rules' root cause")


def test_filters_are_kept_in_the_url(server, new_page, expect):
    send(server, swallowed())
    send(server, swallowed(service="yard"))
    for scripts in (False, True):
        page = new_page(java_script_enabled=scripts)
        page.goto("/runs")
        page.get_by_role("combobox", name="Service", exact=True).select_option("yard")
        with page.expect_navigation():
            page.get_by_role("button", name="Apply").click()
        page.reload()
        expect(page.locator("#total")).to_have_text("1 run")
        expect(page.get_by_role("combobox", name="Service", exact=True)).to_have_value("yard")
    assert page.url == f"{server.url}/runs?service=yard"


def test_the_overview_fills_in_live_and_keeps_the_readers_place(server, new_page, expect):
    page = new_page()
    page.goto("/")
    expect(page.get_by_text("Waiting for the first run")).to_be_visible()
    send(server, swallowed())
    expect(page.get_by_role("link", name="Harness 1")).to_be_visible()
    page.get_by_text("How to read these").click()
    page.get_by_role("link", name="All flaws").focus()
    send(server, swallowed())
    expect(page.get_by_role("link", name="Harness 2")).to_be_visible()
    expect(page.locator("#reading")).to_have_attribute("open", "")
    expect(page.get_by_role("link", name="All flaws")).to_be_focused()


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_trace_text_stays_text_and_no_page_overflows(server, new_page, tmp_path, width, scheme):
    spans = swallowed(tool=HOSTILE, service=HOSTILE, request=HOSTILE)
    run_id = send(server, spans)
    (tmp_path / "run.pb").write_bytes(encode_protobuf(spans))
    report = tmp_path / "report.html"
    assert CliRunner().invoke(main, ["classify", str(tmp_path / "run.pb"), "--html", str(report)]).exit_code == 0

    page = new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    flaw = page.request.get("/api/flaws").json()["flaws"][0]["id"]
    chat = f"/conversations/{quote(HOSTILE[:100], safe='')}"
    for path in ("/", "/runs", f"/runs/{run_id}", chat, "/flaws", f"/flaws/{flaw}", "/taxonomy", report.as_uri()):
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        text = page.locator("main").text_content()
        assert "<img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}" in text, path
        assert "\u202e" not in text, path
        assert page.locator("img, body script").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert background == {"light": "rgb(247, 247, 245)", "dark": "rgb(17, 19, 21)"}[scheme], path


def test_the_report_stands_alone(new_page, expect, tmp_path):
    (tmp_path / "runs.pb").write_bytes(encode_protobuf(swallowed() + swallowed()))
    report = tmp_path / "report.html"
    CliRunner().invoke(main, ["classify", str(tmp_path / "runs.pb"), "--html", str(report)], catch_exceptions=False)
    page, requests = new_page(java_script_enabled=False), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text("2 of 2 runs failed")
    page.get_by_role("link", name="move_crate got HTTP 500").click()
    expect(page.locator(".diff del").locator("visible=true")).to_contain_text("500")
    assert requests == [report.as_uri()]


def correct(page, choice):
    page.get_by_text("Correct it").click()
    page.get_by_label("What happened").select_option(choice)
    page.get_by_role("button", name="Save the label").click()


def test_a_label_is_undone_and_a_stale_page_can_neither_confirm_nor_undo(server, new_page, expect):
    path, mine, theirs = f"/runs/{send(server, swallowed())}", new_page(), new_page()
    mine.goto(path)
    theirs.goto(path)
    correct(theirs, "ok")
    expect(theirs.get_by_role("status")).to_have_text("Corrected.")
    mine.get_by_role("button", name="Confirm").click()
    expect(mine.get_by_role("alert")).to_contain_text("Nothing was saved")
    expect(mine.get_by_role("heading", level=1)).to_have_text("This run is known to have succeeded.")

    correct(theirs, "model")
    expect(theirs.get_by_role("heading", level=1)).to_contain_text("The model failed")
    mine.get_by_role("button", name="Undo").click()
    expect(mine.get_by_role("heading", level=1)).to_contain_text("The model failed")
    for heading in ("known to have succeeded", "The harness failed"):
        mine.get_by_role("button", name="Undo").click()
        expect(mine.get_by_role("heading", level=1)).to_contain_text(heading)
    expect(mine.locator(".history li")).to_contain_text(["Undone", "Undone"])


def test_the_correction_menu_speaks_in_words_and_offers_the_runs_own_findings_first(server, new_page, expect):
    page = new_page()
    page.goto(f"/runs/{send(server, swallowed())}")
    page.get_by_text("Correct it").click()
    assert [text for text in page.locator(".correct option").all_text_contents()[1:] if len(text.split()) < 4] == []
    assert page.locator(".correct optgroup option").first.get_attribute("value") == "harness:tool.mistranslation"
    page.get_by_label("What happened").select_option("harness:tool.crash")
    expect(page.locator(".meaning")).to_contain_text(MODES["tool.crash"].meaning.replace("`", ""))


def test_the_runs_list_updates_while_a_search_is_typed_and_its_short_ids_open(server, new_page, expect):
    page, spans = new_page(), swallowed()
    page.goto("/runs")
    put(server.store, [verdict(run_id=(run_id := "c0ffee".ljust(32, "1")), outcome="running")], start=time.time())
    expect(page.locator(".runs .lead")).to_have_text(["Running"])
    page.get_by_label("Search").fill("k-4471")
    put(server.store, [verdict(run_id=run_id)], start=time.time())
    send(server, spans)
    expect(page.locator(".runs .lead")).to_have_text(["Harness fault", "OK"])
    short = page.locator(".runs .facts .mode").last.text_content()
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{server.url}/runs?q=k-4471")
    expect(page.locator(".runs .asked")).to_have_text(["Move crate K-4471 to bay 9."])
    page.goto(f"/runs/{short}")
    expect(page).to_have_url(f"{server.url}/runs/{run_id}")


def test_filters_go_along_to_a_flaw_and_its_brief_is_copied(server, new_page, expect):
    send(server, swallowed())
    page, filters = new_page(permissions=["clipboard-read", "clipboard-write"]), "?version=depot&since=1h"
    flaw = page.request.get("/api/flaws").json()["flaws"][0]["id"]
    page.goto(f"/runs{filters}")
    for name in ("Overview", "Flaws"):
        page.get_by_role("navigation").get_by_role("link", name=name).click()
        page.get_by_role("link", name="move_crate got HTTP 500").click()
        expect(page).to_have_url(f"{server.url}/flaws/{flaw}{filters}")
    brief = page.request.get(f"/api/flaws/{flaw}/brief{filters}").text()
    for has_clipboard_api in (True, False):
        page.reload()
        page.evaluate("window.clipboard = navigator.clipboard; clipboard.writeText('')")
        if not has_clipboard_api:
            page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined})")
        page.get_by_role("button", name="Copy the brief").click()
        wait_for(lambda: page.evaluate("clipboard.readText()"), "the copy")
        assert page.evaluate("clipboard.readText()") == brief


@pytest.mark.parametrize("server", ["/team/faultside"], indirect=True)
def test_the_welcome_snippet_sends_a_run_and_the_page_shows_it_under_a_prefix(server, new_page, expect, tmp_path):
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto("/team/faultside/")
    paths = []
    page.on("request", lambda request: paths.append(request.url.removeprefix(server.url)))
    page.get_by_role("button", name="Copy").first.click()
    snippet = wait_for(lambda: page.evaluate("navigator.clipboard.readText()"), "the copy")
    assert f'endpoint="{server.url}/team/faultside"' in snippet
    assert start_app(tmp_path / "pasted.py", snippet).communicate() == ("Order A-1042 is refunded.\n", "")
    page.get_by_role("link", name="1 ok").click()
    page.get_by_role("link", name="Please refund order A-1042.").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("status")).to_have_text("Confirmed.")
    assert [path for path in paths if not path.startswith("/team/faultside/")] == []


def test_a_refused_sign_in_and_a_changed_token_say_what_to_do(browser, expect, tmp_path):
    token = "the-first-token-0123"
    page = browser.new_page(extra_http_headers={"Authorization": f"Bearer {token}"}, http_credentials=WRONG_PASSWORD)
    page.set_default_timeout(PATIENCE_MS)
    with serving(tmp_path, read_token=token) as server:
        page.goto(server.url)
        expect(page.locator("#live")).to_have_text("Live")
    expect(page.locator("#live")).to_have_text("Offline")
    with serving(tmp_path, int(server.url.rpartition(":")[2]), read_token="the-second-token-0123"):
        with page.expect_response(lambda response: response.status == 401) as refused:
            pass
        assert refused.value.header_value("www-authenticate") is None
        page.get_by_role("button", name="Sign in again").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to faultside")
    page.context.close()


def test_a_line_joins_the_turn_that_made_a_fault_to_the_turn_that_suffered_it(server, new_page, expect):
    causes = (None, None, cause(origin_run_id="t0"))
    turns = [verdict(each, run_id=f"t{n}", conversation_id="c", request=f"ask {n}") for n, each in enumerate(causes)]
    put(server.store, turns, start=time.time() - 9)
    page = new_page()
    page.goto("/runs")
    page.get_by_role("link", name="Conversation c").first.click()
    expect(page.locator(".request")).to_contain_text(["ask 0", "ask 1", "ask 2"])
    drawn = "spans => spans.map(span => [span.className, getComputedStyle(span, '::before').width])"
    assert page.locator(".lines span").evaluate_all(drawn) == [["start", "2px"], ["through", "2px"], ["end", "2px"]]
    page.get_by_role("link", name="turn 1", exact=True).click()
    expect(page.locator(".turn:target .request")).to_contain_text("ask 0")


def test_an_alerts_link_opens_on_a_phone_with_its_runs_in_sight(server, new_page, expect):
    send(server, swallowed())
    page = new_page(viewport={"width": 360, "height": 640})
    page.goto("/runs?service=depot&side=harness")
    expect(page.locator(".runs .title")).to_be_in_viewport(ratio=1)
    page.get_by_text("Search and filter: depot, harness").click()
    page.get_by_label("Side").select_option("model")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("heading", name="No runs match")).to_be_visible()
