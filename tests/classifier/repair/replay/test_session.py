import asyncio
import contextlib
import json
import socket
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import requests

import faultside
from faultside._export.batching import Batcher
from faultside._state import process
from faultside.testing import capture
from faultside_classifier._repair.replay import ReplayError, replay
from faultside_classifier._repair.replay.answers import Cancelled
from tests.support.replay import BROKEN, REQUEST, App, record


def replayed_by(app, path, **options):
    with replay(path, **options) as replayed:
        replayed.call(app.support)
    return replayed


def test_unchanged_code_is_answered_and_nothing_runs(tmp_path, server):
    path = record(tmp_path, lambda: App(server.url, model="rash").support(REQUEST))
    app, server.asked = App(server.url), []
    with replay(path) as replayed:
        answer = app.support(REQUEST)
    assert (answer, replayed.divergence, app.ran, server.asked) == ("Order 1001 has shipped.", None, [], [])
    assert replayed.verdict.root_cause.mode == replayed.recorded_verdict.root_cause.mode
    assert app.support(REQUEST)
    assert app.ran == ["ask", "get_order", "ask"]


def test_a_changed_prompt_ends_the_block_quietly_with_a_diff(tmp_path, server):
    path = record(tmp_path, lambda: App(server.url).support(REQUEST))
    with replay(path) as replayed:
        with contextlib.suppress(Exception):
            App(server.url, rule="Be brief.").support(REQUEST)
        pytest.fail("the block went on")
    assert (replayed.divergence.kind, replayed.divergence.step) == ("prompt", 1)
    assert "-  Help. Never refund an order.\n+  Help. Be brief." in str(replayed.divergence)
    assert replayed_by(App(server.url, rule="Be brief."), path, ignore=[r"Help\..*"]).divergence is None


@pytest.mark.parametrize(("fixed", "named"), [(True, True), (True, False), (False, True), (False, False)])
def test_a_fix_within_a_tool_is_proved_only_by_running_it(tmp_path, server, fixed, named):
    path = record(tmp_path, lambda: App(server.url, hides_errors=True).support(BROKEN))
    app, server.asked = App(server.url, hides_errors=not fixed), []
    replayed = replayed_by(app, path, run=["get_order"] * named)
    assert (app.ran, server.asked) == (["get_order"] * named, [])
    if fixed and named:
        assert (replayed.divergence.step, replayed.why_not_fixed()) == (3, None)
        assert '+    "error": "the database is down"' in replayed.divergence.diff
        ledgers = replayed.recorded_ledger, replayed.ledger
        assert [sum(entry.is_breach for entry in entries) for entries in ledgers] == [1, 0]
    else:
        assert replayed.divergence is None
        assert replayed.why_not_fixed().startswith("tool.mistranslation")
        assert (replayed.call_to_name is None) == named


def test_a_change_before_the_fault_proves_nothing(tmp_path, server):
    path = record(tmp_path, lambda: App(server.url, hides_errors=True).support(BROKEN))
    replayed = replayed_by(App(server.url, hides_errors=True, rule="Be brief."), path, run=["get_order"])
    assert "did not come as far as the recorded fault" in replayed.why_not_fixed()


def test_a_call_that_is_no_longer_made_and_one_that_was_not(tmp_path, server):
    once, twice = (App(server.url, model="rash", rule="", runs_twice=bug) for bug in (False, True))
    flawed, good = (record(tmp_path, lambda app=app: app.support(REQUEST)) for app in (twice, once))
    assert replayed_by(twice, flawed).why_not_fixed()
    fixed, broken = replayed_by(once, flawed), replayed_by(twice, good)
    assert (fixed.divergence.kind, fixed.divergence.step, fixed.why_not_fixed()) == ("missing_call", 5, None)
    assert (broken.divergence.kind, broken.divergence.step) == ("extra_call", 5)
    assert twice.ran.count("refund") == 2


def test_other_arguments_and_another_ending(tmp_path):
    look_up = faultside.tool("look_up")(lambda order: "shipped")
    path = record(tmp_path, faultside.agent("bot")(lambda: look_up(1)))
    for action, kind, line in [
        (lambda: look_up(2), "arguments", '+  "order": 2'),
        (lambda: look_up(1)[:4], "ending", "+ship"),
    ]:
        with replay(path) as replayed:
            faultside.agent("bot")(action)()
        assert (replayed.divergence.kind, line in replayed.divergence.diff) == (kind, True)


def test_concurrent_calls_are_matched_by_content_even_in_threads_without_the_run(tmp_path):
    ran = []
    square = faultside.tool("square")(lambda number: ran.append(number) or number**2)
    path = record(tmp_path, faultside.agent("bot")(lambda: sum(map(square, range(8)))))
    ran.clear()
    with replay(path) as replayed, ThreadPoolExecutor(4) as pool:
        squares = faultside.agent("bot")(lambda: sum(pool.map(square, reversed(range(8)))))()
    assert (squares, replayed.divergence, ran) == (140, None, [])


def test_a_divergence_in_a_task_group_ends_the_block(tmp_path):
    fetch = faultside.tool("fetch")(asyncio.sleep)

    @faultside.agent
    async def bot(delays):
        async with asyncio.TaskGroup() as tasks:
            for delay in delays:
                tasks.create_task(fetch(delay))

    with replay(record(tmp_path, lambda: asyncio.run(bot([0, 0.001])))) as replayed:
        asyncio.run(bot([999, 0]))
    assert replayed.divergence.kind == "arguments"


def test_work_that_outlives_the_block_does_not_go_on_for_real(tmp_path, server):
    app = App(server.url)
    with replay(record(tmp_path, lambda: App(server.url).support(REQUEST))), faultside.agent():
        later = faultside.carry(app.refund)
    with pytest.raises(Cancelled):
        later("1001")
    assert app.ran == []


def test_memory_retrieval_and_jobs_are_answered_and_sub_agents_run(tmp_path):
    ran = []
    read = faultside.memory_read(lambda key: ran.append("read") or {"plan": "gold", "version": 3})
    write = faultside.memory_write(lambda key, value: ran.append("write"))
    search = faultside.retrieval(lambda query: ran.append("search") or ["a document"])
    enqueue = faultside.handoff(to="mailer")(lambda job: ran.append("enqueue") or "queued")
    worker = faultside.agent("worker")(lambda brief: ran.append("worker") or search(brief))
    delegate = faultside.handoff(to="worker")(lambda brief: worker(brief))
    bot = faultside.agent("bot")(lambda: [write("k", read("k")), enqueue("mail"), delegate("find")])
    path = record(tmp_path, bot)
    ran.clear()
    with replay(path) as replayed:
        assert bot() == [None, "queued", ["a document"]]
    assert (replayed.divergence, ran) == (None, ["worker"])


def test_a_long_history_is_compared_through_its_stubs(tmp_path):
    ask = faultside.llm(lambda messages: "Go on.")

    @faultside.agent
    def bot(spoil=False):
        messages = []
        for turn in range(14):
            messages.append({"role": "user", "content": f"{turn:02} " * 10_000})
            if spoil and turn == 13:
                messages[2] = {"role": "user", "content": "xx " * 10_000}
            ask(messages)

    path = record(tmp_path, bot)
    assert b"faultside.stub" in path.read_bytes()
    for spoil in (False, True):
        with replay(path) as replayed:
            bot(spoil)
        assert (replayed.divergence and replayed.divergence.step) == (14 if spoil else None)


def through_urllib(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return json.load(response)


async def through_async_httpx(url):
    async with httpx.AsyncClient(trust_env=False) as client:
        return (await client.get(url)).json()


def in_a_thread(url):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(through_urllib, url).result()


CLIENTS = {
    "requests": lambda url: requests.get(url, proxies={"http": ""}).json(),
    "urllib": through_urllib,
    "async httpx": lambda url: asyncio.run(through_async_httpx(url)),
    "a thread": in_a_thread,
}


@pytest.fixture
def two_requests(tmp_path, server):
    def get_both():
        for order in (1, 2):
            faultside.record(raw=requests.get(f"{server.url}/orders/{order}?key=k", proxies={"http": ""}))

    path = record(tmp_path, faultside.agent(faultside.tool("fetch")(get_both)))
    server.asked.clear()
    return path


@pytest.mark.parametrize("client", CLIENTS)
def test_a_named_tools_requests_are_answered_once_or_refused(two_requests, server, client):
    answers = []

    @faultside.tool
    def fetch():
        for order in (1, 2, 2):
            with contextlib.suppress(Exception):
                answers.append(CLIENTS[client](f"{server.url}/orders/{order}?key=k"))

    with (
        pytest.raises(ReplayError, match=r"refused GET /orders/2\?key=k in step 1"),
        replay(two_requests, run=["fetch"]),
    ):
        fetch()
    assert (answers, server.asked) == ([{"state": "shipped"}] * 2, [])


def test_a_named_tool_opens_no_connection_and_other_code_does(two_requests, server):
    with pytest.raises(ReplayError, match="refused a connection"), replay(two_requests, run="fetch"):  # noqa: PT012
        assert through_urllib(f"{server.url}/undecorated") == {"state": "shipped"}
        faultside.tool("fetch")(lambda: socket.create_connection(server.server_address))()
    assert server.asked == ["/undecorated"]


def test_a_block_runs_only_if_it_is_named(tmp_path):
    ran = []

    @faultside.agent
    def bot(order=1):
        with faultside.tool("pay") as call:
            call.record(input={"order": order})
            ran.append(order)

    path = record(tmp_path, bot)
    with pytest.raises(ReplayError, match="`with` block"), replay(path):
        bot()
    for order, kind in ((1, None), (2, "arguments")):
        with replay(path, run=["pay"]) as replayed:
            bot(order)
        assert (replayed.divergence and replayed.divergence.kind) == kind
    assert ran == [1, 1]


def test_an_error_hidden_in_another_librarys_span_is_not_taken_for_gone(tmp_path, server):
    from opentelemetry import trace

    class Instrumented(App):
        @faultside.tool
        def get_order(self, order):
            facts = {"http.request.method": "GET", "url.full": "http://shop/1", "http.response.status_code": 500}
            trace.get_tracer("http").start_span("GET", kind=trace.SpanKind.CLIENT, attributes=facts).end()
            return {}

    app = Instrumented(server.url)
    assert replayed_by(app, record(tmp_path, lambda: app.support(BROKEN))).why_not_fixed().startswith("tool.mis")


def test_a_fault_in_the_replay_itself_lets_no_body_run(tmp_path, server, monkeypatch):
    app, path = App(server.url), record(tmp_path, lambda: App(server.url).support(REQUEST))
    monkeypatch.setattr("faultside_classifier._repair.replay.answers.answer", None)
    with pytest.raises(ReplayError, match="the replay failed: TypeError"):
        replayed_by(app, path)
    assert app.ran == []


def test_a_replay_is_not_sent_to_the_server(tmp_path, server):
    batcher = Batcher()
    batcher._make_exporter, batcher._thread = object, threading.current_thread()
    with capture() as captured:
        App(server.url).refund("1")
    with replay(record(tmp_path, lambda: App(server.url).support(REQUEST))):
        batcher.on_end(captured.one())
    batcher.on_end(captured.one())
    assert (batcher._accepted, process.replaying) == (1, False)


def test_files_that_cannot_be_replayed(tmp_path, server):
    app = App(server.url)
    (chat := tmp_path / "chat.json").write_text(
        json.dumps({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]})
    )
    cases = {
        "has 2 runs; choose one of": record(tmp_path, lambda: [app.support(REQUEST), app.support(BROKEN)]),
        "content was off": record(tmp_path, lambda: app.support(REQUEST), capture_content=False),
        "only transcripts": chat,
        "(?i)no such file": tmp_path / "absent",
    }
    for reason, path in cases.items():
        with pytest.raises(ReplayError, match=reason):
            replayed_by(app, path)
