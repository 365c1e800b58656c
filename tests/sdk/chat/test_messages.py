"""One table of messages, which the SDK, a span and a file must all read alike."""

import json
from copy import deepcopy

import pytest

import faultside
from faultside_collector import _messages
from faultside_collector._files import messages as files
from faultside_collector._steps import Usage
from faultside_collector._values import parse_json
from tests.support.sdk import step

CITY = {"city": "Oslo"}
ENCODED = json.dumps(CITY)
HELD = object()


def says(role, text, **more):
    return {"role": role, "text": text, **more}


CALL = [says("assistant", "", calls=[("c1", "weather", CITY)])]
RESULT = [says("tool", "rain", call_id="c1")]
FAILED = [says("tool", "down", call_id="c1", is_error=True)]
THOUGHT = [says("assistant", "Rain.", reasoning="Hm.")]
SEARCHED = [says("assistant", "Rain.", hosted=[("search", CITY, "wet", False)])]


def assistant(*blocks, key="content"):
    return {"role": "assistant", key: list(blocks)}


def user(*blocks, key="content"):
    return {"role": "user", key: list(blocks)}


def text(words):
    return {"type": "text", "text": words}


def constructor(cls, **kwargs):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", cls], "kwargs": kwargs}


# fmt: off
CASES = {
    "openai developer": ({"role": "developer", "content": "Be brief."}, [says("system", "Be brief.")]),
    "openai call": ({"role": "assistant", "content": None, "tool_calls": [
        {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": ENCODED}}]}, CALL),
    "openai older call": ({"role": "assistant", "function_call": {"name": "weather", "arguments": ENCODED}},
                          [says("assistant", "", calls=[(None, "weather", CITY)])]),
    "openai result": ({"role": "tool", "tool_call_id": "c1", "content": [text("rain")]}, RESULT),
    "openai refusal": ({"role": "assistant", "content": None, "refusal": "No."}, [says("assistant", "No.")]),
    "openai reasoning": ({"role": "assistant", "content": "Rain.", "reasoning_content": "Hm."}, THOUGHT),
    "openai image": (user(text("This?"), {"type": "image_url", "image_url": {"url": "u"}}),
                     [says("user", "This?\n[image]", opaque=True)]),
    "openai audio": ({"role": "assistant", "audio": {"id": "a"}}, [says("assistant", None, opaque=True)]),
    "responses call": ({"type": "function_call", "id": "fc", "call_id": "c1", "name": "weather", "arguments": ENCODED},
                       CALL),
    "responses custom call": ({"type": "custom_tool_call", "call_id": "c1", "name": "weather", "input": ENCODED}, CALL),
    "responses shell": ({"type": "local_shell_call", "call_id": "c1", "action": CITY},
                        [says("assistant", "", calls=[("c1", "local_shell", CITY)])]),
    "responses result": ({"type": "function_call_output", "call_id": "c1", "output": "rain"}, RESULT),
    "responses search": ({"type": "web_search_call", "id": "s", "action": CITY},
                         [says("assistant", "", hosted=[("web_search", CITY, HELD, False)])]),
    "responses mcp": ({"type": "mcp_call", "id": "s", "name": "search", "arguments": ENCODED, "error": "down"},
                      [says("assistant", "", hosted=[("search", CITY, "down", True)])]),
    "responses compaction": ({"type": "compaction", "encrypted_content": "x"},
                             [says("summary", HELD, opaque=True)]),
    "anthropic call": (assistant({"type": "tool_use", "id": "c1", "name": "weather", "input": CITY}), CALL),
    "anthropic results": (user({"type": "tool_result", "tool_use_id": "c1", "content": "down", "is_error": True},
                               text("Go on.")), [*FAILED, says("user", "Go on.")]),
    "anthropic thinking": (assistant({"type": "thinking", "thinking": "Hm."}, {"type": "redacted_thinking"},
                                     text("Rain.")), THOUGHT),
    "anthropic connector": (assistant({"type": "mcp_tool_use", "id": "s", "name": "search", "input": CITY},
                                      {"type": "mcp_tool_result", "tool_use_id": "s", "content": [text("wet")]},
                                      text("Rain.")), SEARCHED),
    "anthropic compaction": (assistant({"type": "compaction", "content": "So far."}, text("Rain.")),
                             [says("summary", "So far."), says("assistant", "Rain.")]),
    "gemini call": ({"role": "model", "parts": [{"functionCall": {"id": "c1", "name": "weather", "args": CITY}}]},
                    CALL),
    "gemini result": (user({"function_response": {"id": "c1", "response": CITY}}, key="parts"),
                      [says("tool", CITY, call_id="c1")]),
    "gemini thought": ({"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Rain."}]}, THOUGHT),
    "gemini without a role": ({"parts": [{"text": "Hi."}]}, [says("user", "Hi.")]),
    "gemini picture": ({"role": "model", "parts": [{"inlineData": {"data": "aGk="}}]},
                       [says("assistant", None, opaque=True)]),
    "converse call": (assistant({"toolUse": {"toolUseId": "c1", "name": "weather", "input": CITY}}), CALL),
    "converse result": (user({"toolResult": {"toolUseId": "c1", "content": [{"text": "down"}], "status": "error"}},
                             {"cachePoint": {"type": "default"}}), FAILED),
    "converse json": (user({"toolResult": {"toolUseId": "c1", "content": [{"json": CITY}]}}),
                      [says("tool", CITY, call_id="c1")]),
    "converse reasoning": (assistant({"reasoningContent": {"reasoningText": {"text": "Hm."}}}, {"text": "Rain."}),
                           THOUGHT),
    "otel call": (assistant({"type": "tool_call", "id": "c1", "name": "weather", "arguments": CITY}, key="parts"),
                  CALL),
    "otel result": (user({"type": "tool_call_response", "id": "c1", "response": "rain"}, key="parts"), RESULT),
    "otel null result": (user({"type": "tool_call_response", "id": "c1", "response": None}, key="parts"),
                         [says("tool", "null", call_id="c1")]),
    "otel hosted": (assistant(
        {"type": "server_tool_call", "id": "s", "name": "search", "server_tool_call": {"arguments": CITY}},
        {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": {"output": "wet"}},
        {"type": "text", "content": "Rain."}, key="parts"), SEARCHED),
    "otel blob": (assistant({"type": "blob", "content": "aGk="}, key="parts"), [says("assistant", None, opaque=True)]),
    "ai sdk call": (assistant({"type": "tool-call", "toolCallId": "c1", "toolName": "weather", "input": CITY}), CALL),
    "ai sdk result": ({"role": "tool", "content": [
        {"type": "tool-result", "toolCallId": "c1", "output": {"type": "error-text", "value": "down"}}]}, FAILED),
    "langchain call": (constructor("AIMessage", content="", tool_calls=[{"id": "c1", "name": "weather", "args": CITY}]),
                       CALL),
    "langchain result": (constructor("ToolMessage", content="down", tool_call_id="c1", status="error"), FAILED),
    "langchain dump": ({"type": "human", "data": {"content": "Hi."}}, [says("user", "Hi.")]),
    "haystack call": (assistant({"tool_call": {"id": "c1", "tool_name": "weather", "arguments": CITY}}), CALL),
    "haystack result": ({"role": "tool", "content": [
        {"tool_call_result": {"result": "down", "origin": {"id": "c1"}, "error": True}}]}, FAILED),
    "inspect call": ({"role": "assistant", "tool_calls": [{"id": "c1", "function": "weather", "arguments": CITY}]},
                     CALL),
    "pydantic-ai": ({"kind": "response", "parts": [
        {"part_kind": "tool-call", "tool_call_id": "c1", "tool_name": "weather", "args": CITY}]}, CALL),
    "a tool's own list": ({"role": "tool", "tool_call_id": "c1", "content": [{"type": "file", "name": "a"}]},
                          [says("tool", [{"type": "file", "name": "a"}], call_id="c1")]),
    "empty text": ({"role": "user", "content": ""}, [says("user", "")]),
    "absent text": ({"role": "user"}, [says("user", None)]),
    "absent result": ({"role": "tool", "tool_call_id": "c1"}, [says("tool", None, call_id="c1")]),
    "absent arguments": (assistant({"type": "tool_call", "id": "c1", "name": "weather"}, key="parts"),
                         [says("assistant", "", calls=[("c1", "weather", None)])]),
}
# fmt: on


def value(content):
    return HELD if content.held else parse_json(content.text)


def in_brief(message):
    more = {
        "calls": [(call.id, call.name, value(call.arguments)) for call in message.requests],
        "hosted": [(h.request.name, value(h.request.arguments), value(h.result), h.is_error) for h in message.hosted],
        **{name: getattr(message, name) for name in ("call_id", "is_error", "reasoning", "opaque")},
    }
    role = "summary" if message.summary else message.role
    return says(role, value(message.content), **{name: given for name, given in more.items() if given})


@pytest.mark.parametrize(("item", "expected"), CASES.values(), ids=CASES)
def test_every_reader_sees_the_same_message(captured, item, expected):
    before = deepcopy(item)
    faultside.llm(lambda messages: "ok")([item])
    assert list(map(in_brief, step(captured).messages)) == expected
    assert list(map(in_brief, _messages.read_messages(json.dumps([item])))) == expected
    assert list(map(in_brief, files.read_message(item, 0))) == expected
    assert item == before


def test_the_items_of_one_response_are_one_message():
    items = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "mcp_list_tools", "tools": []},
        {"type": "shell_call", "call_id": "s", "action": CITY, "environment": {"type": "container_reference"}},
        {"type": "shell_call_output", "call_id": "s", "output": "wet"},
        {"type": "message", **assistant({"type": "output_text", "text": "Rain."})},
        CASES["responses call"][0],
        CASES["responses result"][0],
    ]
    reply = CALL[0] | THOUGHT[0] | {"hosted": [("shell", CITY, "wet", False)]}
    assert list(map(in_brief, _messages.read_messages(items))) == [reply, *RESULT]


@pytest.mark.parametrize("item", [{"type": "system", "subtype": "init"}, {"type": "text"}, {"id": 3}, [1, 2], 7, None])
def test_other_data_is_no_message(item):
    assert _messages.read_message(item) == []


@pytest.mark.parametrize("junk", [None, 7, True, "x", [], [[]], {}, {"type": []}, [{"type": {}}], [None]])
def test_no_field_of_any_type_makes_the_reader_raise(junk):
    def spoiled(value):
        if isinstance(value, dict):
            for key in value:
                yield from ({**value, key: inner} for inner in (junk, *spoiled(value[key])))
        elif isinstance(value, list):
            for place, item in enumerate(value):
                yield from ([*value[:place], inner, *value[place + 1 :]] for inner in (junk, *spoiled(item)))

    for item in [spoilt for case, _ in CASES.values() for spoilt in spoiled(case)]:
        assert all(isinstance(message.text, str) for message in _messages.read_messages([item, item]))
    for response in [spoilt for case in RESPONSES.values() for spoilt in spoiled(case)]:
        assert _messages.read_response(response).finish_reason != ""
    for tools in [spoilt for case, _ in TOOLS for spoilt in spoiled(case)]:
        assert all(isinstance(name, str) for name in _messages.read_request({"tools": tools}).tools or ())


SAID = {"role": "assistant", "content": "Rain."}
OPENAI_USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
# fmt: off
RESPONSES = {
    "openai": {"choices": [{"message": SAID, "finish_reason": "length"}], "usage": OPENAI_USAGE},
    "responses": {"object": "response", "output": [SAID], "incomplete_details": {"reason": "max_output_tokens"},
                  "usage": {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}}},
    "anthropic": {**SAID, "stop_reason": "model_context_window_exceeded", "usage": {
        "input_tokens": 10, "cache_read_input_tokens": 60, "output_tokens": 2,
        "iterations": [{"type": "compaction", "input_tokens": 30, "output_tokens": 5}, {"type": "message"}]}},
    "gemini": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Rain."}]},
                               "finishReason": "MAX_TOKENS"}],
               "usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 3,
                                 "thoughtsTokenCount": 4}},
    "converse": {"output": {"message": assistant({"text": "Rain."})}, "stopReason": "max_tokens",
                 "usage": {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 7}},
    "langchain": {"generations": [[{"generation_info": {"finish_reason": "length"},
                                    "message": constructor("AIMessage", content="Rain.")}]],
                  "llm_output": {"token_usage": OPENAI_USAGE}},
    "haystack": {"replies": [assistant({"text": "Rain."}) | {"meta": {"finish_reason": "length",
                                                                      "usage": OPENAI_USAGE}}]},
    "ai sdk": {"text": "Rain.", "finishReason": "length",
               "usage": {"inputTokens": 100, "cachedInputTokens": 60, "outputTokens": "7"}},
}
SCHEMA = {"type": "object"}
TOOLS = [
    ([{"type": "function", "function": {"name": "a", "parameters": SCHEMA}}], {"a": SCHEMA}),
    ([{"name": "a", "input_schema": SCHEMA}, {"type": "web_search"}], {"a": SCHEMA, "web_search": None}),
    ([{"type": "namespace", "name": "crm", "tools": [{"name": "a", "parameters": SCHEMA}]}], {"a": SCHEMA}),
    ([{"functionDeclarations": [{"name": "a", "parameters": {"type": "OBJECT"}}]}], {"a": None}),
    ([{"toolSpec": {"name": "a", "inputSchema": {"json": SCHEMA}}}, {"cachePoint": {}}], {"a": SCHEMA}),
    ([{"type": "haystack.tools.tool.Tool", "data": {"name": "a", "parameters": SCHEMA}}], {"a": SCHEMA}),
    (["a", {"type": "mcp", "server_label": "shop"}], None),
    (["a", {"type": "mcp_toolset"}], None),
    (["a", {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}], None),
]
# fmt: on


@pytest.mark.parametrize("response", RESPONSES.values(), ids=RESPONSES)
def test_every_reader_sees_the_same_response(captured, response):
    faultside.llm(lambda: response)()
    for read in (step(captured), _messages.read_response(json.dumps(response))):
        assert (read.reply.text, read.finish_reason, read.usage) == ("Rain.", "length", Usage(100, 7, 60))


@pytest.mark.parametrize("data", [{"candidates": [{"name": "Ada"}], "model": "T"}, {"choices": ["a", "b"], "id": "7"}])
def test_structured_output_is_not_taken_for_a_providers_response(captured, data):
    faultside.llm(lambda: data)()
    assert (json.loads(step(captured).reply.text), step(captured).model) == (data, None)


def test_a_queued_reply_is_unrecorded(captured):
    faultside.llm(lambda: {"object": "response", "status": "queued", "output": []})()
    assert (step(captured).reply, step(captured).finish_reason) == (None, "queued")


@pytest.mark.parametrize(("tools", "expected"), TOOLS)
def test_every_reader_sees_the_same_tools(captured, tools, expected):
    faultside.llm(lambda tools: "ok")(tools)
    assert step(captured).tools == _messages.read_tools(json.dumps(tools)) == expected


@pytest.mark.parametrize(
    ("request_", "continues"),
    [
        ({"input": "More?", "conversation": "conv_1"}, True),
        ({"input": "More?", "conversation": {"id": "conv_1"}}, True),
        ({"messages": [SAID], "thread": {"type": "continue", "previous_message_id": "m1"}}, True),
        ({"messages": [SAID], "thread": {"type": "create"}}, False),
        ({"conversation": [SAID]}, False),
    ],
)
def test_history_that_the_provider_holds(captured, request_, continues):
    faultside.llm(lambda **request: "ok")(**request_)
    assert (step(captured).continues, len(step(captured).messages)) == (continues, 1)
