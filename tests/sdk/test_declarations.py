"""What a harness can tell us beyond its calls: documents, users, approved arguments, and what it means to change."""

import dataclasses
import json
import uuid
from types import SimpleNamespace

import pytest

import faultside
from faultside._state import CAPTURE_CONTENT_VARIABLE, UsageError, switch
from faultside.testing import capture
from faultside_collector._steps import RetrievalStep
from tests.support.sdk import as_step, step


@dataclasses.dataclass
class Page:
    page_content: str
    metadata: dict


@pytest.mark.parametrize(
    ("result", "texts"),
    [
        (["one", "two"], ["one", "two"]),
        ([Page("one", {"source": "a"})], ["one"]),
        ([(Page("one", {}), 0.9)], ["one"]),
        ([SimpleNamespace(score=1.0, node=SimpleNamespace(text="one"))], ["one"]),
        ({"ids": [["a", "b"]], "documents": [["one", "two"]]}, ["one", "two"]),
        ({"hits": {"hits": [{"_id": "a", "_source": {"body": "one"}}]}}, ["one"]),
        ([{"sku": 7}], ['{"sku":7}']),
        ("one", ["one"]),
        ([], []),
        (None, []),
        ({"answer": "one"}, None),
        ({"error": "index is down", "results": []}, None),
    ],
)
def test_a_retrievals_documents(captured, result, texts):
    assert faultside.retrieval(lambda query, k: result)("refunds", 3) is result
    search = step(captured)
    assert isinstance(search, RetrievalStep)
    assert search.input.text == "refunds"
    assert (search.documents and [document.whole for document in search.documents]) == texts


def test_documents_beyond_the_limit_are_marked_and_the_apps_own_list_wins(captured):
    faultside.retrieval("many")(lambda: ["text"] * 300)()
    faultside.retrieval("told")(lambda: faultside.record(documents=["mine"]) or ["theirs"])()
    *kept, rest = step(captured, name="many").documents
    assert (len(kept), rest.text, rest.cut) == (256, None, True)
    assert [document.text for document in step(captured, name="told").documents] == ["mine"]


@pytest.mark.parametrize("decorator", [faultside.retrieval, faultside.memory_read])
def test_an_outage_behind_an_empty_result_is_on_record(captured, decorator):
    decorator(lambda query: faultside.record(raw={"status": 503}) or [])("refunds")
    read = step(captured)
    assert (read.failed, read.raw.text, read.raw_error.code) == (False, '{"status":503}', 503)


@pytest.mark.parametrize("user", ["u-7", 7, uuid.UUID(int=7)])
def test_the_user_comes_from_an_argument_and_reaches_each_call(captured, user):
    @faultside.agent
    def chat(text, user_id):
        with faultside.resume(faultside.carrier()), faultside.tool():
            pass

    chat("hello", user)
    assert [as_step(span).user_id for span in captured.spans] == [str(user)] * 2


def test_the_user_may_be_declared_or_recorded(captured):
    with faultside.agent("declared", user_id="a"), faultside.agent("recorded"):
        faultside.record(user_id="b")
    assert [step(captured, name=name).user_id for name in ("declared", "recorded")] == ["a", "b"]


@pytest.mark.parametrize("arguments", [{"cents": 249}, '{"cents": 249}'])
def test_an_approval_carries_its_arguments(captured, arguments):
    with faultside.agent():
        faultside.approval("refund", arguments=arguments)
    assert json.loads(step(captured, "approval").arguments.whole) == {"cents": 249}


@pytest.mark.parametrize("writes", [True, False, None])
def test_a_tool_says_whether_it_writes(captured, writes):
    faultside.tool(writes=writes)(lambda: None)()
    assert step(captured).writes is writes


@pytest.mark.parametrize("kind", ["agent", "tool", "handoff", "retrieval", "memory_read"])
def test_a_harness_says_what_it_alters(captured, kind):
    decorator = getattr(faultside, kind)
    with decorator(alters=["result", "history"]), decorator(alters="answer"):
        pass
    assert [as_step(span).alters for span in captured.spans] == [("answer",), ("result", "history")]
    with pytest.raises(UsageError, match="alters must be one of request, "):
        decorator(alters=["everything"])(lambda: None)


def test_a_librarys_function_is_placed_where_it_was_decorated(captured):
    faultside.tool(json.dumps)(1)
    assert step(captured).location.startswith(__file__)


@pytest.mark.parametrize(
    ("value", "on"), [("NO_CONTENT", False), ("EVENT_ONLY", False), ("SPAN_ONLY", True), ("SPAN_AND_EVENT", True)]
)
def test_the_standard_capture_modes(monkeypatch, value, on):
    monkeypatch.setenv(CAPTURE_CONTENT_VARIABLE, value)
    assert switch(CAPTURE_CONTENT_VARIABLE, not on) is on


def turn(conversation_id, key="plan"):
    """The fingerprints of one turn: of its request, of a memory key, and of the value written and read."""

    @faultside.agent
    def chat(conversation_id):
        faultside.tool(lambda: "yes")()
        faultside.memory_write(lambda key, value: None)(key, "gold")
        faultside.memory_read(lambda key: "gold")(key)

    with capture(capture_content=False) as captured:
        chat(conversation_id)
    write, read = step(captured, "memory_write"), step(captured, "memory_read")
    assert (write.key, write.fingerprint) == (read.key, read.fingerprint)
    return step(captured, "tool").output.fingerprint, read.key, read.fingerprint


def same(first, second):
    return [one is not None and one == other for one, other in zip(first, second, strict=True)]


def test_fingerprints_compare_within_a_conversation_and_a_memory_key_and_no_further():
    assert same(turn("a"), turn("a")) == [True, True, True]
    assert same(turn("a"), turn("b")) == [False, True, True]
    assert same(turn(None), turn(None, "other")) == [False, False, False]


@pytest.mark.parametrize("secret", ["shared", ""])
def test_across_processes_that_takes_a_shared_secret(monkeypatch, secret):
    monkeypatch.setenv("FAULTSIDE_FINGERPRINT_KEY", secret)
    here = turn("a")
    monkeypatch.setattr("faultside._runs._process_key", b"another process")
    assert same(here, turn("a")) == [bool(secret)] * 3
