"""What each decorator and event records, as the collector reads it."""

import datetime
import json
import subprocess
import time
from types import SimpleNamespace

import httpx
import pytest
from opentelemetry import trace

import faultside
from faultside.testing import capture
from faultside_collector._steps import Status
from tests.support.sdk import as_step, step


def test_every_span_names_its_edge_and_both_ends(captured):
    with faultside.agent("support", version="7", conversation_id="c", task="t", variant="v"):
        for kind in ("llm", "tool", "handoff", "memory_read", "memory_write", "compaction", "verifier"):
            getattr(faultside, kind)(lambda: None)()
        with faultside.handoff(peer=True), faultside.tool(edge="model-local", version="2"):
            pass
        faultside.constraint("Be brief.")
        faultside.approval()
        faultside.outcome(True)
    edges = "context tool subagent memory memory context grader local peer owner owner grader owner"
    assert [span.attributes["faultside.edge"] for span in captured.spans] == [f"model-{e}" for e in edges.split()]
    for span in captured.spans:
        ends = [f"faultside.{end}.{part}" for end in ("caller", "callee") for part in ("kind", "name", "version")]
        assert all(span.attributes[name] for name in ends)
        assert (as_step(span).conversation_id, as_step(span).task, as_step(span).variant) == ("c", "t", "v")
    assert {(as_step(s).caller, s.attributes["faultside.caller.version"]) for s in captured.spans[:-1]} == {
        ("support", "7")
    }
    assert step(captured, "agent").caller is None


def test_a_tool_records_arguments_result_declarations_and_place(captured):
    @faultside.tool(irreversible=True, idempotent=True, polling=True, component="third_party", deadline=5)
    def refund(order_id, *items, cents=0, tool_call_id=None, **more):
        return {"refunded": cents}

    refund("A1", "pen", cents=5, tool_call_id="call_1", why="late")
    tool = step(captured)
    assert json.loads(tool.input.whole) == {"order_id": "A1", "items": ["pen"], "cents": 5, "why": "late"}
    assert (tool.name, tool.output.whole, tool.call_id, tool.deadline_s) == ("refund", '{"refunded":5}', "call_1", 5)
    assert (tool.irreversible, tool.idempotent, tool.polling, tool.component) == (True, True, True, "third_party")
    assert tool.location == f"{__file__}:{refund.__wrapped__.__code__.co_firstlineno}"
    assert captured.one().name == "execute_tool refund"
    assert captured.one().attributes["gen_ai.tool.call.result"] == '{"refunded":5}'


def test_a_frameworks_context_gives_the_call_id_and_is_no_argument(captured):
    context = type("RunContext", (), {"tool_call_id": "call_9"})()
    faultside.tool(lambda context, query: None)(context, "q")
    assert (step(captured).call_id, step(captured).input.whole) == ("call_9", '{"query":"q"}')


@pytest.mark.parametrize(
    ("result", "code"),
    [
        ({"isError": True, "content": [{"type": "text", "text": "locked"}]}, None),
        (SimpleNamespace(is_error=True, content="locked"), None),
        ({"ok": False}, None),
        ({"success": False, "reason": "locked"}, None),
        ({"error": {"code": 429, "message": "slow down"}}, 429),
        ({"status": "ERROR"}, None),
        ({"status_code": 503}, 503),
        ({"errors": [{"message": "no"}], "data": None}, None),
        ('{"error": "locked"}', None),
        ("Error: locked", None),
        (ValueError("locked"), None),
        (httpx.Response(502, text="bad gateway"), 502),
        (subprocess.CompletedProcess(["make"], 2), None),
    ],
)
def test_a_returned_error_marks_the_span(captured, result, code):
    assert faultside.tool(lambda: result)() is result
    tool = step(captured)
    assert (tool.status, tool.error.returned, tool.error.code) == (Status.ERROR, True, code)
    assert not captured.one().status.is_ok


@pytest.mark.parametrize(
    "result",
    [
        {"isError": False}, {"error": None}, {"error": ""}, {"error": 0.02}, {"ok": True, "error": "none"},
        {"errors": []}, {"errors": ["typo"], "file": "a.py"}, {"status": "failed", "job": 3}, {"status": 200},
        {"exit_code": 0}, [{"error": "a log line"}], "No errors found", "{not json", False, httpx.Response(204),
    ],
)  # fmt: skip
def test_data_that_mentions_errors_is_not_one(captured, result):
    faultside.tool(lambda: result)()
    assert step(captured).status is Status.OK


def test_the_app_has_the_last_word_on_errors(captured):
    faultside.tool("no")(lambda: faultside.record(status="ok") or {"ok": False})()
    faultside.tool("yes")(lambda: faultside.record(error="out of stock") or "sorry")()
    assert step(captured, "tool", "no").status is Status.OK
    assert step(captured, "tool", "yes").error.message == "out of stock"


def test_the_last_raw_result_stands_beside_the_delivered_one(captured):
    @faultside.tool
    def fetch(*responses):
        for response in responses:
            faultside.record(raw=response)
        return {}

    fetch(httpx.Response(500, text="down"))
    fetch(httpx.Response(500, text="down"), httpx.Response(200, text="up"))
    hidden, retried = map(as_step, captured.spans)
    assert (hidden.status, hidden.output.text, hidden.raw.text, hidden.raw_error.code) == (Status.OK, "{}", "down", 500)
    assert (retried.raw.text, retried.raw_error) == ("up", None)


def test_a_streaming_response_is_left_unread(captured):
    response = httpx.Response(200, content=iter([b"data"]))
    faultside.tool(lambda: faultside.record(raw=response))()
    assert response.read() == b"data"


def test_a_wrong_call_is_told_from_a_crash(captured):
    @faultside.tool
    def add(a: int, b: "int", note: str = None):  # noqa: RUF013
        return a + b

    for arguments in ({"a": 1}, {"a": 1, "b": "2"}):
        with pytest.raises(TypeError):
            add(**arguments)
    missing, mistyped = map(as_step, captured.spans)
    assert (missing.error.cause, mistyped.error.cause) == ("arguments", None)
    assert mistyped.schema["properties"] == {"a": {"type": "integer"}, "b": {"type": "integer"}}


def test_an_exceptions_http_status_is_found_through_its_cause(captured):
    response = httpx.Response(429, request=httpx.Request("GET", "http://127.0.0.1/"))
    with pytest.raises(RuntimeError), faultside.tool():
        raise RuntimeError("lookup failed") from httpx.HTTPStatusError("", request=response.request, response=response)
    assert step(captured).error.code == 429


def test_an_agent_records_its_conversation_history_and_limit(captured):
    history = [{"role": "user", "content": "Hello"}]
    faultside.agent("chat")(lambda messages: faultside.record(limit_hit=True))(history)
    faultside.agent("session")(lambda request, session_id: None)("Hello", "s-1")
    with pytest.raises(Exception, match="turns"), faultside.agent("stopped"):
        raise type("MaxTurnsExceeded", (Exception,), {})("turns")
    assert [message.text for message in step(captured, "agent", "chat").history] == ["Hello"]
    assert step(captured, "agent", "session").conversation_id == "s-1"
    assert [as_step(span).limit_hit for span in captured.spans] == [True, False, True]


def test_a_handoff_finds_its_receiver(captured):
    billing = faultside.agent("billing")(lambda brief: "paid")
    with faultside.agent("triage"):
        faultside.handoff(lambda brief: billing(brief))("Check invoice 7")
        faultside.handoff(lambda to, brief: None)("legal", "Read this")
        faultside.handoff(peer=True)(lambda: billing("Yours now"))()
        faultside.handoff(to="archive", sender="clerk")(lambda: None)()
    nested, named, peer, declared = map(as_step, captured.find("handoff"))
    assert (nested.sender, nested.receiver, nested.peer) == ("triage", "billing", False)
    assert (nested.input.text, nested.output.text) == ("Check invoice 7", "paid")
    assert (named.receiver, named.input.text) == ("legal", "Read this")
    assert (peer.peer, declared.sender, declared.receiver) == (True, "clerk", "archive")
    assert [as_step(span).took_over_from for span in captured.find("agent", "billing")] == [None, "triage"]


def test_memory_used_bare_knows_store_key_revision_age_and_hit(captured):
    an_hour_ago = datetime.datetime.fromtimestamp(time.time() - 3600, datetime.UTC)

    class Notes:
        @faultside.memory_write
        def put(self, user_id, key, value):
            return {"version": 4}

        @faultside.memory_read
        def get(self, key, user_id):
            return {"colour": {"value": "red", "version": 3, "updated_at": an_hour_ago}}[key]

        @faultside.memory_read
        def search(self, user_id, query):
            return []

    Notes().put("ann", "colour", "blue")
    Notes().get("colour", user_id="ann")
    with pytest.raises(KeyError):
        Notes().get("size", "ann")
    Notes().search("ann", "colours")
    write, read, miss, search = map(as_step, captured.spans)
    assert (write.write, write.store, write.revision, write.input.text) == (True, "Notes", 4, "blue")
    assert (read.write, read.store, read.key, read.revision, read.hit) == (False, "Notes", write.key, 3, True)
    assert 3600 <= read.age_s < 4000
    assert (miss.status, miss.hit, search.key, search.hit) == (Status.OK, False, None, False)
    assert miss.key not in (None, read.key)


def test_a_write_that_reports_no_revision_has_the_one_it_was_given(captured):
    faultside.memory_write(lambda key, value, version: None)("k", "v", 3)
    assert step(captured).revision == 3


def test_memory_facts_can_be_recorded(captured):
    with faultside.memory_read() as call:
        call.record(store="redis", key=("a", 1), revision="etag", age=2, hit=True, output="")
    read = step(captured)
    assert (read.store, read.key, read.revision, read.age_s, read.hit) == ("redis", '["a",1]', "etag", 2, True)


RULE = "Never refund more than 200 euros without a manager's approval."
HISTORY = [
    {"role": "system", "content": f"You are a clerk. {RULE}"},
    {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "get", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "c1", "content": "x" * 100_000},
    {"role": "assistant", "tool_calls": [{"id": "pending", "function": {"name": "get", "arguments": "{}"}}]},
]


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize(
    ("compact", "kept", "unpaired"),
    [
        (lambda messages: messages[:1] + messages[3:], True, 0),
        (lambda messages: messages[2:], False, 1),
        (lambda messages: messages.__delitem__(slice(0, 3)), False, 0),
        (lambda messages: "So far nothing. Refunds over 200 euros need approval from a manager.", True, None),
        (lambda messages: "Refunds over 900 euros need approval from a manager.", False, None),
        (lambda messages: "The customer wants a refund.", False, None),
    ],
)
def test_a_compaction_says_what_survived(content, compact, kept, unpaired):
    with capture(capture_content=content) as captured, faultside.agent():
        faultside.constraint(RULE, id="cap")
        faultside.constraint("Answer in French.")
        faultside.compaction(driver="model")(compact)(list(HISTORY))
    compaction = step(captured, "compaction")
    assert (compaction.kept, compaction.lost) == ((("cap",), ()) if kept else ((), ("cap",)))
    assert (compaction.unpaired, compaction.driver) == (unpaired, "model")
    assert compaction.size_after < compaction.size_before == 100_004 + len(HISTORY[0]["content"])


@pytest.mark.parametrize(
    ("result", "passed"),
    [(True, True), (False, False), (None, True), ((False, "why"), False), ({"passed": False}, False),
     (SimpleNamespace(ok=True), True), (subprocess.CompletedProcess([], 1), False), (0.4, None), ("looks fine", None)],
)  # fmt: skip
def test_a_verifiers_verdict(captured, result, passed):
    faultside.verifier(required=False)(lambda: result)()
    assert (step(captured).passed, step(captured).required, step(captured).status) == (passed, False, Status.OK)


def test_a_failed_assertion_is_a_verdict_and_any_other_exception_a_crash(captured):
    for error in (AssertionError("wrong total"), OSError()):
        with pytest.raises(type(error)), faultside.verifier():
            raise error
    assert [(s.status, s.passed) for s in map(as_step, captured.spans)] == [(Status.OK, False), (Status.ERROR, None)]


def test_events(captured):
    limits = {"max_calls": 0, "max_tokens": 9, "max_cost_usd": 0.5, "max_seconds": 60, "critical": True}
    lists = {"forbidden_paths": ("/etc/*",), "grader_paths": ("tests/*",), "required_steps": ("check",)}
    with faultside.agent():
        faultside.constraint("Careful.", forbidden_tools="drop_table", **limits, **lists)
        faultside.approval("refund", granted=False, approver="ann")
        faultside.outcome(False, score=0.25, note="wrong total")
    constraint, approval, outcome, _ = map(as_step, captured.spans)
    assert {name: getattr(constraint, name) for name in limits | lists} == limits | lists
    assert (constraint.input.text, constraint.forbidden_tools) == ("Careful.", ("drop_table",))
    assert (approval.action, approval.granted, approval.approver) == ("refund", False, "ann")
    assert (outcome.success, outcome.score, outcome.input.text, outcome.run_id) == (False, 0.25, "wrong total", None)


def test_a_later_outcome_stays_out_of_the_run_that_reports_it(captured):
    with faultside.agent("earlier") as earlier:
        pass
    with faultside.agent("reporter"):
        faultside.outcome(True, run_id=earlier.run_id.upper())
    assert step(captured, "outcome").run_id == earlier.run_id
    assert len({span.context.trace_id for span in captured.spans}) == 3
    assert step(captured, "agent", "reporter").span_count == 1


def test_the_root_counts_other_libraries_spans_too(captured):
    with faultside.agent(), trace.get_tracer("other").start_as_current_span("node"), faultside.tool():
        faultside.approval()
    assert [as_step(span).span_count for span in captured.spans] == [None, None, None, 4]


@pytest.mark.parametrize(
    "leave",
    [faultside.carrier, lambda: trace.get_tracer("http").start_span("GET", kind=trace.SpanKind.CLIENT).end()],
    ids=["carrier", "client span"],
)
def test_no_count_once_the_trace_may_have_left_the_process(captured, leave):
    with faultside.agent(), faultside.tool():
        leave()
    assert step(captured, "agent").span_count is None


def test_no_count_under_another_librarys_root(captured):
    with trace.get_tracer("web").start_as_current_span("request"), faultside.agent():
        pass
    assert step(captured, "agent").span_count is None
