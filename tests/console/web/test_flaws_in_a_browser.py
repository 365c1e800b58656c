"""The flaws' pages in a real Chromium, on a real server."""

import time

import pytest

from faultside_classifier._core.verdict import EdgeCount
from faultside_classifier._store.feedback import FeedbackStore
from tests.console.web.test_browser import HOSTILE, browser, expect, new_page, server  # noqa: F401
from tests.support.flawed import client, swallowed, verdicts
from tests.support.server import wait_for
from tests.support.verdicts import cause, put, verdict

# ruff: noqa: F811

pytestmark = pytest.mark.service


def test_a_flaw_is_muted_resolved_and_reopened_by_its_regression(server, new_page, expect):
    page = new_page(viewport={"width": 375, "height": 800})
    with client(server.url) as http:
        verdicts(http, swallowed())
        page.goto("/flaws?version=1.0")
        page.get_by_role("link", name="move_crate got HTTP 500").click()
        page.get_by_text("Mute", exact=True).click()
        page.get_by_label("Why").fill(HOSTILE)
        page.get_by_role("button", name="Mute this flaw").click()
        expect(page.locator("#status")).to_contain_text("It fails no run")
        assert page.url.endswith("?version=1.0")
        assert page.evaluate("document.documentElement.scrollWidth") == 375

        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#status .undone")).to_contain_text("<img src=x")
        page.get_by_text("Resolve", exact=True).click()
        page.get_by_label("First version with the fix").fill("1.1")
        page.get_by_role("button", name="Resolve this flaw").click()
        expect(page.locator("#status")).to_contain_text("Resolved in 1.1")

        wait_for(lambda: not server.options.classifier.muted, "the mute to end")
        page.goto("/flaws")
        verdicts(http, swallowed(version="1.2"))
        expect(page.locator(".flaws .tag")).to_have_text("Regressed")


def test_a_canary_and_other_services_leave_the_trend_true(server, new_page, expect):
    runs = [
        verdict(cause(), service_version="2.0") if n % 5 == 0 else verdict(service_version="1.9") for n in range(99)
    ]
    put(server.store, runs, start=time.time() - 100)
    put(server.store, [verdict(service="yard")], start=time.time() - 86_400)
    page = new_page()
    page.goto("/flaws")
    expect(page.locator(".flaws .trend")).to_have_text("Steady")
    expect(page.locator(".flaws .facts")).to_contain_text("introduced in 2.0")


def test_corrections_make_flaws_of_their_own_without_their_notes(server, new_page, expect):
    runs = [verdict(edges=[EdgeCount("model-tool", "clerk", tool, 1, 0)]) for tool in ("refund", "quote")]
    for run in put(server.store, runs, start=time.time() - 9):
        FeedbackStore(server.store).correct(run.run_id, failed=True, mode="tool.crash", note="asked Ann")
    page = new_page()
    page.goto("/flaws")
    expect(page.locator(".flaws .title")).to_have_count(2)
    expect(page.locator(".flaws")).not_to_contain_text("asked Ann")
    page.locator(".flaws tr", has_text="refund").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("asked Ann")
    expect(page.locator("#brief")).not_to_contain_text("asked Ann")


def test_the_copied_brief_names_no_library_and_says_what_is_unpriced(server, new_page, expect):
    found = cause(location="/app/.venv/lib/python3.12/site-packages/openai/completions.py:9")
    runs = [verdict(found, cost_usd=0.5), *(verdict(found, unpriced_models=["our-own"]) for _ in range(10))]
    put(server.store, runs, start=time.time() - 60)
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto("/flaws")
    expect(page.locator("[data-label=Wasted]")).to_have_text("At least $0.50 10 runs unpriced")
    page.locator(".flaws .title").click()
    page.get_by_role("button", name="Copy the brief").click()
    copied = wait_for(lambda: page.evaluate("navigator.clipboard.readText()"), "the clipboard")
    assert "no price for 10 of 11 runs" in copied
    assert "site-packages" not in copied + page.content()
