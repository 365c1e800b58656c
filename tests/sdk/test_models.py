"""`llm` around the real OpenAI and Anthropic clients, which talk to a server on loopback."""

import asyncio
import gc
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import httpx
import openai
import pytest
from opentelemetry import trace

import faultside
from faultside.testing import capture
from faultside_collector._steps import Status, Usage
from tests.support.sdk import step

SCHEMA = {"type": "object", "properties": {"password": {"type": "string"}}}
ARGUMENTS = '{"city":"Oslo"}'
CALL = {"id": "c2", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
CHAT = {"id": "r1", "model": "m-1", "created": 1}
CHAT_USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
RESPONSE = {
    **CHAT,
    "object": "response",
    "usage": {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}},
    "incomplete_details": {"reason": "max_output_tokens"},
    "output": [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Let me see."}]},
        {"type": "function_call", "call_id": "c2", "name": "weather", "arguments": ARGUMENTS},
    ],
}
USE = {"type": "tool_use", "id": "c2", "name": "weather"}
MESSAGE = {**CHAT, "type": "message", "role": "assistant"}
MESSAGE_USAGE = {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}


def chunk(finish_reason=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {**CHAT, "object": "chat.completion.chunk", "choices": [choice]}


def delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


WHOLE = {
    "completions": {
        **CHAT,
        "usage": CHAT_USAGE,
        "choices": [
            {
                "finish_reason": "length",
                "message": {"role": "assistant", "content": "Let me see.", "tool_calls": [CALL]},
            }
        ],
    },
    "responses": RESPONSE,
    "messages": {
        **MESSAGE,
        "stop_reason": "max_tokens",
        "usage": {**MESSAGE_USAGE, "output_tokens": 7},
        "content": [{"type": "text", "text": "Let me see."}, {**USE, "input": {"city": "Oslo"}}],
    },
}
STREAMED = {
    "completions": [
        chunk(role="assistant", content="Let me "),
        chunk(content="see."),
        chunk(tool_calls=[{**CALL, "index": 0, "function": {"name": "weather", "arguments": ARGUMENTS[:5]}}]),
        chunk("length", tool_calls=[{"index": 0, "function": {"arguments": ARGUMENTS[5:]}}]),
        {**chunk(), "choices": [], "usage": CHAT_USAGE},
    ],
    "responses": [
        {"type": "response.created", "response": {**RESPONSE, "output": []}},
        {"type": "response.incomplete", "response": RESPONSE},
    ],
    "messages": [
        {
            "type": "message_start",
            "message": {**MESSAGE, "content": [], "usage": {**MESSAGE_USAGE, "output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        delta(0, type="text_delta", text="Let me "),
        delta(0, type="text_delta", text="see."),
        {"type": "content_block_start", "index": 1, "content_block": {**USE, "input": {}}},
        delta(1, type="input_json_delta", partial_json=ARGUMENTS[:5]),
        delta(1, type="input_json_delta", partial_json=ARGUMENTS[5:]),
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ],
}
ASKED = {"role": "user", "content": "Weather?"}
REQUESTS = {
    "completions": {
        "max_tokens": 7,
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": True}}],
        "messages": [
            {"role": "developer", "content": "Be brief."},
            ASKED,
            {"role": "assistant", "tool_calls": [{**CALL, "id": "c1"}]},
            {"role": "tool", "tool_call_id": "c1", "content": "busy"},
        ],
    },
    "responses": {
        "max_output_tokens": 7,
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
        "instructions": "Be brief.",
        "input": [
            ASKED,
            {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": ARGUMENTS},
            {"type": "function_call_output", "call_id": "c1", "output": "busy"},
        ],
    },
    "messages": {
        "max_tokens": 7,
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            ASKED,
            {"role": "assistant", "content": [{**USE, "id": "c1", "input": {"city": "Oslo"}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "busy"}]},
        ],
    },
}
each_api = pytest.mark.parametrize("api", list(REQUESTS))


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api, status = self.path.rpartition("/")[2], 429 if request["model"] == "busy" else 200
        body = json.dumps(WHOLE[api])
        if request.get("stream"):
            events = STREAMED[api]
            if request["model"] == "breaks":
                events = [events[0], {"type": "error", "error": {"type": "api_error", "message": "overloaded"}}]
            elif request["model"] == "stops":
                events = events[:1]
            body = "".join(f"event: {event.get('type', '')}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def resource():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def connect(api, prefix=""):
        cls = getattr(anthropic, f"{prefix}Anthropic") if api == "messages" else getattr(openai, f"{prefix}OpenAI")
        client = cls(base_url=f"http://127.0.0.1:{server.server_port}", api_key="unused", max_retries=0)
        return client.chat.completions if api == "completions" else getattr(client, api)

    yield connect
    server.shutdown()
    server.server_close()


def assert_everything_was_read(captured, api="completions"):
    call = step(captured, "llm")
    assert [(m.role, m.text, m.call_id, [r.id for r in m.requests]) for m in call.messages] == [
        ("system", "Be brief.", None, []),
        ("user", "Weather?", None, []),
        ("assistant", "", None, ["c1"]),
        ("tool", "busy", "c1", []),
    ]
    assert (call.status, call.model, call.max_tokens, call.tools) == (Status.OK, "m", 7, {"weather": SCHEMA})
    assert (call.reply.content.whole, call.finish_reason, call.messages_cut) == ("Let me see.", "length", False)
    assert [(r.id, r.name, r.arguments.whole) for r in call.reply.requests] == [("c2", "weather", ARGUMENTS)]
    cost = pytest.approx((40 * 2 + 7 * 10 + 60 * 0.5) / 1e6)
    assert call.usage == Usage(100, 7, 60, cost, cache_write_tokens=10 * (api == "messages"))
    assert captured.one("llm").name == "chat m"


llm = faultside.llm(prices=(2, 10, 0.5))


@each_api
def test_a_whole_reply(captured, resource, api):
    llm(resource(api).create)(model="m", **REQUESTS[api])
    assert_everything_was_read(captured, api)


@each_api
def test_a_reply_as_a_dict(captured, api):
    llm(lambda request: WHOLE[api])({"model": "m", **REQUESTS[api]})
    assert_everything_was_read(captured, api)


def test_a_reply_as_an_http_response(captured):
    llm(lambda **request: httpx.Response(200, json=WHOLE["messages"]))(model="m", **REQUESTS["messages"])
    assert_everything_was_read(captured, "messages")
    captured.spans.clear()
    llm(lambda: httpx.Response(529, text="overloaded"))()
    assert (step(captured).error.code, step(captured).reply) == (529, None)


def test_a_stream_in_an_unknown_format_is_not_taken_for_an_empty_reply(captured):
    list(llm(lambda: iter([{"type": "piece", "says": "Hello"}]))())
    assert step(captured).reply is None


@each_api
def test_a_stream_is_read_as_the_app_reads_it(captured, resource, api):
    stream = llm(resource(api).create)(model="m", stream=True, **REQUESTS[api])
    assert isinstance(stream, openai.Stream | anthropic.Stream)
    assert (stream.response.status_code, captured.spans) == (200, [])
    with stream as entered:
        assert len(list(entered)) == len(STREAMED[api])
    assert_everything_was_read(captured, api)


@each_api
@pytest.mark.parametrize("stream", [False, True])
def test_the_async_clients(captured, resource, api, stream):
    async def main():
        reply = await llm(resource(api, "Async").create)(model="m", stream=stream, **REQUESTS[api])
        if stream:
            async with reply:
                assert len([event async for event in reply]) == len(STREAMED[api])

    asyncio.run(main())
    assert_everything_was_read(captured, api)


def test_anthropics_streaming_helper(captured, resource):
    with llm(resource("messages").stream)(model="m", **REQUESTS["messages"]) as stream:
        assert "".join(stream.text_stream) == "Let me see."
    assert_everything_was_read(captured, "messages")


def test_anthropics_async_streaming_helper(captured, resource):
    async def main():
        async with llm(resource("messages", "Async").stream)(model="m", **REQUESTS["messages"]) as stream:
            await stream.get_final_message()

    asyncio.run(main())
    assert_everything_was_read(captured, "messages")


def test_openais_streaming_helpers(captured, resource):
    with llm(resource("responses").stream)(model="m", **REQUESTS["responses"]) as stream:
        list(stream)
    assert_everything_was_read(captured)
    captured.spans.clear()
    # This helper refuses a reply that was cut short.
    with (
        pytest.raises(openai.LengthFinishReasonError),
        llm(resource("completions").stream)(model="m", **REQUESTS["completions"]) as stream,
    ):
        stream.until_done()
    assert (step(captured).reply.text, step(captured).finish_reason) == ("Let me see.", "length")


def test_a_helper_that_reads_the_stream_for_the_app(captured, resource):
    async def main():
        async with llm(resource("responses", "Async").stream)(model="m", **REQUESTS["responses"]) as stream:
            await stream.until_done()

    asyncio.run(main())
    assert_everything_was_read(captured)
    captured.spans.clear()
    with llm(resource("responses").stream)(model="m", **REQUESTS["responses"]) as stream:
        stream.until_done()
    assert_everything_was_read(captured)


def test_a_generator_that_passes_chunks_on(captured, resource):
    @llm
    def ask(**request):
        yield from resource("completions").create(stream=True, **request)

    list(ask(model="m", **REQUESTS["completions"]))
    assert_everything_was_read(captured)


@pytest.mark.parametrize("ending", ["close", "drop", "error in the consumer"])
def test_a_stream_that_is_left_early_is_no_failure_and_its_reply_is_partial(captured, resource, ending):
    stream = llm(resource("completions").create)(model="m", stream=True, **REQUESTS["completions"])
    next(stream)
    if ending == "close":
        stream.close()
    elif ending == "drop":
        del stream
        gc.collect()
    else:
        with pytest.raises(KeyError), stream:
            raise KeyError
    call = step(captured)
    assert (call.status, call.reply.text, call.reply.content.cut) == (Status.OK, "Let me ", True)


@pytest.mark.parametrize("api", ["completions", "messages"])
def test_provider_errors_before_and_during_a_stream(captured, resource, api):
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)):
        llm(resource(api).create)(model="busy", **REQUESTS[api])
    assert (step(captured).error.code, len(step(captured).messages)) == (429, 4)
    captured.spans.clear()
    with pytest.raises((openai.APIError, anthropic.APIError)):
        list(llm(resource(api).create)(model="breaks", stream=True, **REQUESTS[api]))
    assert all(word in step(captured).error.message for word in ("overloaded", "api_error"))


@each_api
def test_a_stream_that_runs_out_with_no_finish_reason_is_unfinished(captured, resource, api):
    list(llm(resource(api).create)(model="stops", stream=True, **REQUESTS[api]))
    assert step(captured).finish_reason == "unfinished"


def test_a_generator_that_passes_on_only_the_chunks_with_text_is_not_unfinished(captured):
    list(llm(lambda: (piece for piece in STREAMED["completions"][:2]))())
    assert (step(captured).finish_reason, step(captured).reply.content.whole) == (None, "Let me see.")


def test_a_long_history_takes_a_fixed_number_of_attributes(captured):
    ask = faultside.llm(lambda messages: "ok")
    ask([ASKED])
    ask([ASKED] * 500)
    assert len(captured.spans[0].attributes) == len(captured.spans[1].attributes)
    del captured.spans[0]
    assert (len(step(captured).messages), step(captured).messages_cut, step(captured).dropped) == (500, False, False)


def test_a_bare_prompt_does_not_claim_to_be_all_that_the_model_saw(captured):
    faultside.llm(lambda prompt: "Oslo")("Capital of Norway?")
    call = step(captured)
    assert (call.messages[0].text, call.messages_cut, call.tools, call.reply.text) == (
        "Capital of Norway?", True, None, "Oslo",
    )  # fmt: skip


def test_a_block_takes_the_request_the_reply_and_the_cost(captured):
    with faultside.llm() as call:
        call.record(input={"input": "More?", "previous_response_id": "r0"}, tools=["weather"], model="m")
        call.record(output="No.", input_tokens=3, output_tokens=1, cost_usd=0.5)
    call = step(captured)
    assert (call.continues, call.tools, call.usage) == (True, {"weather": None}, Usage(3, 1, 0, 0.5))


def test_with_content_off_requests_and_results_can_still_be_paired():
    with capture(capture_content=False) as captured, faultside.agent():
        faultside.tool(lambda city: "busy")("Oslo")
        faultside.llm(lambda **request: WHOLE["completions"])(**REQUESTS["completions"])
    call, tool = step(captured, "llm"), step(captured, "tool")
    assert tool.input.fingerprint
    assert (call.reply.requests[0].arguments, call.messages[3].content) == (tool.input, tool.output)
    assert call.tools == {"weather": None}


def test_usage_is_left_to_another_instrumentor_that_covers_the_call(captured):
    @faultside.llm
    def ask(messages):
        with trace.get_tracer("other").start_as_current_span("chat") as span:
            span.set_attribute("gen_ai.usage.input_tokens", 100)
        return WHOLE["completions"]

    ask([ASKED])
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in captured.spans) == 100
    assert step(captured, "llm").usage == Usage(100, 7, 60)
