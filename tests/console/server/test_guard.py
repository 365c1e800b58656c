"""The guard and the receivers as they are deployed: in `faultside serve`, and facing a real browser."""

import resource
import shutil

import httpx
import pytest

from faultside_collector._otlp import encode_protobuf
from faultside_console._access import Access
from tests.support.otlp import eventually, span
from tests.support.server import ServerProcess

SEND, READ = "send-0123456789abcdef", "read-0123456789abcdef"
KEY = "sk-" + "Zq7" * 12


def agent(trace, **attributes):
    return span(trace, **{"gen_ai.operation.name": "invoke_agent"}, **attributes)


def test_tokens_guard_the_server_and_no_secret_reaches_its_disk_or_its_output(tmp_path):
    tokens = {"FAULTSIDE_SEND_TOKEN": SEND, "FAULTSIDE_READ_TOKEN": READ}
    body = encode_protobuf([agent(1, note=f"a findable note about {KEY}"), agent(0, note=KEY)])
    with ServerProcess(tmp_path, "--grace", 0, env=tokens) as server:
        assert (server.post(body).status_code, server.http.get("/healthz").status_code) == (401, 200)
        server.http.headers["Authorization"] = f"Bearer {SEND}"
        assert server.post(body).status_code == 200
        assert {server.http.get(path).status_code for path in ("/", "/metrics", "/api/runs")} == {401}
        server.http.headers["Authorization"] = f"Bearer {READ}"
        server.wait_for_verdict(agent(1).trace_id)
        assert server.metric("faultside_receiver_requests_refused_total", reason="unauthenticated") == 1
        server.kill()
        written = b"".join(path.read_bytes() for path in tmp_path.iterdir()) + server.output.encode()
    assert b"a findable note about [REDACTED]" in written
    assert not any(secret.encode() in written for secret in (KEY, SEND, READ))


@pytest.mark.service
def test_when_writes_fail_spans_are_refused_retryably_and_none_that_was_acknowledged_is_lost(tmp_path):
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux, to limit another process's file size")
    with ServerProcess(tmp_path, "--grace", 0) as server:
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**21, before[1]))
        for trace in range(1, 200):
            response = server.post(body := encode_protobuf([agent(trace, text="x " * 100_000)]))
            if response.status_code != 200:
                break
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        assert server.post(body).status_code == 200
        eventually(lambda: server.metric("faultside_runs_total") == trace)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium: run .ci/install/chromium.sh")
    names = "MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
    arguments = [
        "--disable-background-networking",
        "--disable-gpu",
        "--no-proxy-server",
        f"--host-resolver-rules={names}",
    ]
    with playwright.sync_playwright() as driver:
        opened = driver.chromium.launch(executable_path=program, args=arguments)
        yield opened
        opened.close()


POST = "([url, mode]) => fetch(url, {method: 'POST', mode, body: '{}'}).then(response => response.status)"


@pytest.mark.service
def test_another_sites_page_can_link_to_us_and_do_nothing_else(receivers, browser):
    server, page = receivers(), browser.new_page()
    assert page.goto(f"http://other.test:{server.port}/").status == 403
    page.goto(f"http://localhost:{server.port}/")
    page.evaluate(POST, [server.url, "no-cors"])
    assert server.refused("http", "forbidden") == 1
    with page.expect_navigation() as followed:
        page.evaluate("url => location = url", f"{server.base}/runs/1")
    assert followed.value.status == 200


@pytest.mark.service
def test_a_person_signs_in_with_the_read_token_and_can_then_post(receivers, browser):
    server = receivers(Access(send_token=SEND, read_token=READ))
    assert httpx.get(server.base).status_code == 401
    page = browser.new_page(http_credentials={"username": "ada", "password": READ})
    assert page.goto(server.base).status == 200
    assert page.evaluate(POST, ["/api/runs/1/label", "same-origin"]) == 200
