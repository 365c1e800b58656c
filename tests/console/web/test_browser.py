"""The pages in a real Chromium, on a real server."""

import shutil
from itertools import count

import httpx
import pytest
from click.testing import CliRunner

from faultside_collector._otlp import encode_protobuf
from faultside_console._cli import main
from faultside_console._server import Server, ServerOptions
from tests.support.server import wait_for
from tests.support.traces import Story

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


@pytest.fixture
def server(tmp_path):
    with Server(ServerOptions(data=tmp_path / "data", port=0, grpc_port=None, grace=0.1)) as running:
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
    expect(page.locator(".diff del")).to_contain_text("500")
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
    for text in ("Runs", "move_crate got HTTP 500", "Confirm"):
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
    for path in ("/", "/runs", f"/runs/{run_id}", "/flaws", f"/flaws/{flaw}", "/taxonomy", report.as_uri()):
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
