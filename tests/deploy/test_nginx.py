"""The pages behind real nginx, over plain HTTP and under a path prefix, in a real browser."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from html import unescape
from urllib.parse import urljoin, urlsplit

import httpx
import pytest

from tests.support.kafka import free_ports
from tests.support.pipeline import Agent
from tests.support.server import ServerProcess, wait_for

pytestmark = pytest.mark.service

# To a browser, localhost is secure, and gets the Sec-Fetch headers that a real name over plain HTTP does not.
NAME = "tools.test"


@contextmanager
def nginx(folder, port, location):
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(
        "run .ci/install/monitoring.sh"
    )
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; location {location} }} }}"
    )
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])

    def answers():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}", trust_env=False)

    try:
        wait_for(answers, "nginx to start")
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("run .ci/install/chromium.sh")
    flags = [f"--host-resolver-rules=MAP {NAME} 127.0.0.1, MAP * ~NOTFOUND", "--no-proxy-server"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


def crawl(port, prefix):
    """Follows one link of each shape from every page, and gives the paths."""
    waiting, seen = [f"http://127.0.0.1:{port}{prefix}/"], set()
    with httpx.Client(trust_env=False, headers={"Host": f"{NAME}:{port}"}) as http:
        for url in waiting:
            response = http.get(url)
            assert response.status_code == 200, url
            links = (
                re.findall(r'(href|src|action)="([^"#]+)', response.text)
                if "html" in response.headers["Content-Type"]
                else ()
            )
            for kind, link in links:
                target = urlsplit(urljoin(url, unescape(link)))
                if target.port == port:
                    assert target.path.startswith(f"{prefix}/"), f"{link} on {url}"
                    if kind != "action" and target.path not in seen:
                        seen.add(target.path)
                        waiting.append(target.geturl())
    return {path.removeprefix(prefix) for path in seen}


@pytest.mark.parametrize(
    ("prefix", "passing", "options"),
    [
        ("/ops/agents", "; ", "--public-url http://{name}:{port}/ops/agents"),
        ("/ops/agents", "/; proxy_set_header Host $host;", "--public-url http://{name}:{port}/ops/agents/"),
        ("", "; proxy_set_header Host $host;", "--allow-host {name}"),
    ],
    ids=["prefix passed on", "prefix stripped", "a name alone"],
)
def test_every_link_works_and_a_run_can_be_labelled(tmp_path, browser, prefix, passing, options):
    (port,), agent = free_ports(1), Agent()
    with (
        ServerProcess(tmp_path / "data", *options.format(name=NAME, port=port).split()) as server,
        nginx(tmp_path, port, f"{prefix}/ {{ proxy_pass {server.url}{passing} }}"),
    ):
        crash = "KeyError: 'price'"
        spans = [agent.tool("total", error=crash), agent.root(error=crash, span_count=2)]
        spans[-1].attributes["gen_ai.conversation.id"] = "talk"
        server.send(spans)
        server.wait_for_verdict(agent.id)
        assert {"/runs", "/flaws", f"/runs/{agent.id}", "/conversations/talk"} <= crawl(port, prefix)

        page, refused = browser.new_page(), []
        page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
        page.goto(f"http://{NAME}:{port}{prefix}/runs/{agent.id}")
        page.get_by_role("button", name="Confirm").click()
        wait_for(lambda: page.wait_for_timeout(20) or refused or server.verdict(agent.id)["label"], "the label")
        page.wait_for_load_state()
        assert not refused
        assert page.url.startswith(f"http://{NAME}:{port}{prefix}/runs/{agent.id}")
        page.close()
