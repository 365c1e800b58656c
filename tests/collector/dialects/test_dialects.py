import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from faultside_collector._assembly import is_agent_step
from faultside_collector._dialects import read_step
from faultside_collector._dialects.reprs import read_repr
from faultside_collector._model_errors import status_of
from faultside_collector._spans import Event
from faultside_collector._steps import AgentStep, Error, MemoryStep, ModelStep, RemoteStep, Status, Step, ToolStep
from tests.support.traces import span, verdict_of

CHAT = {"gen_ai.operation.name": "chat"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_crate"}
ARGUMENTS, RESULT = '{"crate":"K-4471"}', '{"dock": 7}'
SEMCONV_IN = [
    {"role": "user", "parts": [{"type": "text", "content": "Where?"}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "get_crate", "arguments": ARGUMENTS}]},
    {"role": "user", "parts": [{"type": "tool_call_response", "id": "c1", "result": RESULT}]},
]
SEMCONV_OUT = [{"role": "assistant", "parts": [{"type": "text", "content": "Dock 7."}]}]
SEMCONV = {"gen_ai.input.messages": json.dumps(SEMCONV_IN), "gen_ai.output.messages": json.dumps(SEMCONV_OUT)}
USE = {"toolUse": {"toolUseId": "c1", "name": "get_crate", "input": {"crate": "K-4471"}}}
BEDROCK_EVENTS = [
    Event("gen_ai.user.message", 0, {"content": '[{"text": "Where?"}]'}),
    Event("gen_ai.assistant.message", 0, {"content": json.dumps([USE])}),
    Event(
        "gen_ai.tool.message",
        0,
        {"content": json.dumps([{"toolResult": {"toolUseId": "c1", "content": [{"text": RESULT}]}}])},
    ),
    Event("gen_ai.choice", 0, {"message": '[{"text": "Dock 7."}]'}),
]
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.contents.0.message_content.text": "Where?",
    "llm.input_messages.10.message.role": "tool",
    "llm.input_messages.10.message.tool_call_id": "c1",
    "llm.input_messages.10.message.content": RESULT,
    "llm.input_messages.2.message.role": "assistant",
    "llm.input_messages.2.message.tool_calls.0.tool_call.id": "c1",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "get_crate",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS,
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "Dock 7.",
}
FLATTENED = {
    "llm.request.type": "chat",
    "gen_ai.prompt.0.role": "user",
    "gen_ai.prompt.0.content": "Where?",
    "gen_ai.prompt.1.role": "assistant",
    "gen_ai.prompt.1.tool_calls.0.id": "c1",
    "gen_ai.prompt.1.tool_calls.0.name": "get_crate",
    "gen_ai.prompt.1.tool_calls.0.arguments": ARGUMENTS,
    "gen_ai.prompt.2.role": "tool",
    "gen_ai.prompt.2.tool_call_id": "c1",
    "gen_ai.prompt.2.content": RESULT,
    "gen_ai.completion.0.role": "assistant",
    "gen_ai.completion.0.content": "Dock 7.",
}
MODEL_CALLS = {
    "JSON strings": {"attributes": CHAT | SEMCONV},
    "structured values": {
        "attributes": CHAT | {"gen_ai.input.messages": SEMCONV_IN, "gen_ai.output.messages": SEMCONV_OUT}
    },
    "details event": {"attributes": CHAT, "events": [Event("gen_ai.client.inference.operation.details", 0, SEMCONV)]},
    "message events": {"attributes": CHAT, "events": BEDROCK_EVENTS},
    "OpenInference": {"attributes": OPENINFERENCE},
    "old Traceloop": {"attributes": FLATTENED},
}


@pytest.mark.parametrize("form", MODEL_CALLS)
def test_every_dialect_gives_the_same_model_call(form):
    step = read_step(span("1", **MODEL_CALLS[form]))
    user, assistant, result = step.messages
    [request] = assistant.requests
    assert (user.role, user.text) == ("user", "Where?")
    assert (request.id, request.name, request.arguments.text) == ("c1", "get_crate", ARGUMENTS)
    assert (result.role, result.call_id, result.text) == ("tool", "c1", RESULT)
    assert step.reply.text == "Dock 7."


MESSAGE = {"content": RESULT, "tool_call_id": "c1", "status": "success"}
TOOL_CALLS = {
    "GenAI": {"attributes": TOOL | {"gen_ai.tool.call.arguments": ARGUMENTS, "gen_ai.tool.call.result": RESULT}},
    "Strands": {
        "attributes": TOOL,
        "events": [
            Event("gen_ai.tool.message", 0, {"content": ARGUMENTS}),
            Event("gen_ai.choice", 0, {"message": json.dumps([{"text": RESULT}])}),
        ],
    },
    "Traceloop": {
        "attributes": TOOL
        | {
            "traceloop.span.kind": "tool",
            "gen_ai.tool.call.arguments": json.dumps(
                {"input_str": "", "tags": ["step:8"], "inputs": json.loads(ARGUMENTS)}
            ),
            "gen_ai.tool.call.result": json.dumps({"output": {"lc": 1, "kwargs": MESSAGE}, "kwargs": {}}),
        }
    },
    "OpenInference": {
        "attributes": {
            "openinference.span.kind": "TOOL",
            "tool.name": "get_crate",
            "input.value": json.dumps({"args": [], "sanitize_inputs_outputs": True, "kwargs": json.loads(ARGUMENTS)}),
            "output.value": json.dumps({"type": "tool", "data": MESSAGE}),
        }
    },
}


@pytest.mark.parametrize("form", TOOL_CALLS)
def test_every_dialect_gives_the_same_tool_call(form):
    step = read_step(span("1", **TOOL_CALLS[form]))
    assert (type(step), step.name, step.input.text, step.output.text) == (ToolStep, "get_crate", ARGUMENTS, RESULT)


@pytest.mark.parametrize("placeholder", ["__REDACTED__", "[REDACTED]"])
def test_a_placeholder_is_not_content(placeholder):
    assert read_step(span("1", attributes=TOOL | {"gen_ai.tool.call.arguments": placeholder})).input.text is None


@pytest.mark.parametrize(
    "attributes",
    [
        {"http.method": "GET", "http.url": "https://user:pw@depot.test/a", "http.status_code": 503},
        {"http.request.method": "GET", "url.full": "https://depot.test/a", "http.response.status_code": "503"},
    ],
)
def test_both_http_conventions(attributes):
    step = read_step(span("1", attributes=attributes))
    assert (type(step), step.host, step.code, step.failed) == (RemoteStep, "depot.test", 503, True)
    assert not is_agent_step(step)


@pytest.mark.parametrize(
    ("attributes", "name", "kind"),
    [
        (TOOL | {"mcp.method.name": "tools/call"}, "tools/call get_crate", RemoteStep),
        ({"gen_ai.operation.name": "search_memory"}, "search", MemoryStep),
        ({"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "e5"}, "embed", Step),
        ({"gen_ai.request.model": "m"}, "chat", ModelStep),
        ({"openinference.span.kind": "CHAIN", "metadata": '{"lc_agent_name": "clerk"}'}, "clerk", AgentStep),
        ({"openinference.span.kind": "CHAIN", "metadata": '{"lc_agent_name": "clerk"}'}, "tools", Step),
    ],
)
def test_kinds(attributes, name, kind):
    assert type(read_step(span("1", name=name, attributes=attributes))) is kind


@pytest.mark.parametrize(
    ("raised", "status"),
    [
        ("langgraph.errors.GraphInterrupt", Status.INTERRUPTED),
        ("asyncio.exceptions.CancelledError", Status.CANCELLED),
        ("langgraph.errors.ParentCommand", Status.OK),
        ("httpx.ReadTimeout", Status.TIMEOUT),
        ("ValueError", Status.ERROR),
    ],
)
def test_control_flow_that_an_instrumentor_calls_an_error(raised, status):
    assert read_step(span("1", error=(raised, "x"))).status is status


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("Error code: 429 - slow down", 429),
        ("Server error '503 Service Unavailable' for url", 503),
        ("status_code: 400, model_name: m", 400),
        ("Limit 500, Used 500", None),
        ("order 5031 has status 4000", None),
    ],
)
def test_the_status_in_an_errors_text(message, code):
    assert read_step(span("1", error=("E", message))).error.code == code


@pytest.mark.parametrize(
    ("kind", "message", "status"),
    [
        ("AI_APICallError", "Incorrect API key provided.", 401),
        ("Error", "invalid x-api-key", 401),
        ("LMAuthError", "", 401),
        ("Error", "The model `gpt-9` does not exist or you do not have access to it.", 404),
        ("AI_APICallError", "Rate limit reached for gpt-4o", 429),
        ("OpenAIRateLimitError", "", 429),
        ("AI_APICallError", "Service Unavailable", 503),
        ("KeyError", "'api_key'", None),
    ],
)
def test_the_status_of_a_providers_error_that_a_framework_wrapped(kind, message, status):
    assert status_of(Error(kind, message)) == status


def test_a_repr_is_parsed_and_never_run():
    text = "Call(_role=<Role.TOOL: 'tool'>, text='a <b> c', f=<function f.<locals>.g at 0x7f>, n=-1, x=exit(1))"
    fields = {"role": "tool", "text": "a <b> c", "f": None, "n": -1, "x": {"__class__": "exit"}, "__class__": "Call"}
    assert (read_repr(text), read_repr(text[:-9]), read_repr("[" * 9000)) == (fields, None, None)


KEYS = sorted({key for form in (*MODEL_CALLS.values(), *TOOL_CALLS.values()) for key in form["attributes"]}) + (
    "gen_ai.tool.definitions gen_ai.system_instructions gen_ai.usage.input_tokens gen_ai.response.finish_reasons "
    "llm.invocation_parameters traceloop.entity.input gen_ai.tool.json_schema metadata http.method http.url".split()
)
WORDS = st.sampled_from(
    "role parts type content text tool_call tool_calls tool_call_response toolUse toolResult function name id "
    "arguments messages inputs kwargs lc data tool_call_id user tool assistant parameters \ud800 http://[".split()
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
KINDS = st.sampled_from(
    [{"gen_ai.operation.name": name} for name in ("chat", "execute_tool", "invoke_agent")]
    + [{"openinference.span.kind": name} for name in ("LLM", "TOOL", "AGENT")]
)
ATTRIBUTES = st.dictionaries(st.sampled_from(KEYS), VALUES | VALUES.map(json.dumps), max_size=8)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.tuples(ATTRIBUTES, KINDS, st.sampled_from([None, *"0123"]), st.booleans()), min_size=1, max_size=4))
def test_any_attributes_in_any_tree_give_a_verdict_that_can_be_stored(drawn):
    spans = [
        span(str(number), parent, start=number, attributes=attributes | kind, status_code=2 * failed)
        for number, (attributes, kind, parent, failed) in enumerate(drawn)
    ]
    verdict = verdict_of(spans)
    assert type(verdict).from_json(verdict.to_json()).outcome == verdict.outcome


@pytest.mark.parametrize("odd", [r'"half an emoji \ud83d"', "NaN", "[" * 900 + "]" * 900])
def test_json_that_a_strict_parser_refuses_is_still_read(odd):
    messages = '[{"role": "user", "parts": [{"type": "text", "content": "Where?"}, {"text": ODD}]}]'.replace("ODD", odd)
    assert read_step(span("1", attributes=CHAT | {"gen_ai.input.messages": messages})).messages[0].text[:6] == "Where?"


def test_an_envelope_cut_by_a_length_limit_is_not_content():
    attributes = {key: value[:30] for key, value in TOOL_CALLS["Traceloop"]["attributes"].items()}
    step = read_step(span("1", attributes=attributes))
    assert (step.input.text, step.output.text, step.output.cut) == (None, None, True)


def test_a_reply_that_is_flattened_item_by_item():
    items = {
        "0.message.contents.0.message_content.type": "reasoning",
        "1.message.content": "Looking.",
        "2.message.tool_calls.0.tool_call.function.name": "get_crate",
        "3.message.tool_calls.0.tool_call.function.name": "get_dock",
        **{f"{place}.message.role": "assistant" for place in range(4)},
    }
    attributes = {f"llm.output_messages.{key}": value for key, value in items.items()}
    reply = read_step(span("1", attributes={"openinference.span.kind": "LLM", **attributes})).reply
    assert (reply.text, [request.name for request in reply.requests]) == ("Looking.", ["get_crate", "get_dock"])
