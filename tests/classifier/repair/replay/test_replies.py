"""Replies come back as the real clients' own types. What is recorded here is written by hand, not by `wire`."""

import asyncio
import json

import anthropic
import httpx2
import openai
import pytest

import faultside
from faultside_classifier._repair.replay import replay
from tests.support.replay import record

ASKED = [{"role": "user", "content": "Hi"}]
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}
USE = {"type": "tool_use", "id": "c1", "name": "find", "input": {"q": 1}}
USAGE = {"input_tokens": 7, "output_tokens": 3}
CHAT = {"id": "r", "model": "m", "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
MESSAGE = {"id": "r", "model": "m", "type": "message", "role": "assistant", "usage": USAGE}
RESPONSE = {"id": "r", "model": "m", "object": "response", "status": "completed", "usage": USAGE} | {
    "output": [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hello"}]},
        {"type": "function_call", "call_id": "c1", **CALL["function"]},
    ]
}
WHOLE = {
    "completions": CHAT
    | {
        "choices": [
            {"message": {"role": "assistant", "content": "Hello", "tool_calls": [CALL]}, "finish_reason": "tool_calls"}
        ]
    },
    "responses": RESPONSE,
    "messages": MESSAGE | {"content": [{"type": "text", "text": "Hello"}, USE], "stop_reason": "tool_use"},
}
CHUNK = CHAT | {"object": "chat.completion.chunk"}
STREAMS = {
    "completions": [
        CHUNK | {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Hel"}}]},
        CHUNK
        | {
            "choices": [
                {
                    "index": 0,
                    "delta": {"content": "lo", "tool_calls": [{"index": 0, **CALL}]},
                    "finish_reason": "tool_calls",
                }
            ]
        },
    ],
    "responses": [
        {"type": "response.created", "response": RESPONSE | {"output": [], "status": "in_progress"}},
        {"type": "response.completed", "response": RESPONSE},
    ],
    "messages": [
        {"type": "message_start", "message": MESSAGE | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": USE | {"input": {}}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": '{"q": 1}'}},
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": USAGE},
        {"type": "message_stop"},
    ],
}


def provider(request):
    api = request.url.path.rpartition("/")[2]
    if not json.loads(request.content).get("stream"):
        return httpx2.Response(200, json=WHOLE[api])
    lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in STREAMS[api]]
    return httpx2.Response(200, text="".join(lines), headers={"content-type": "text/event-stream"})


def resource(api, handler, prefix=""):
    """The client's resource, and a request to it."""
    http = getattr(httpx2, f"{prefix}Client")(transport=httpx2.MockTransport(handler))
    make = getattr(anthropic, f"{prefix}Anthropic") if api == "messages" else getattr(openai, f"{prefix}OpenAI")
    client = make(api_key="k", base_url="http://localhost", http_client=http, max_retries=0)
    request = {"model": "m", "input" if api == "responses" else "messages": ASKED}
    return getattr(client.chat if api == "completions" else client, api), request | (
        {"max_tokens": 9} if api == "messages" else {}
    )


def gist(reply):
    if hasattr(reply, "choices"):
        message = reply.choices[0].message
        call = message.tool_calls[0]
        return (
            message.content,
            call.id,
            call.function.arguments,
            reply.choices[0].finish_reason,
            reply.usage.prompt_tokens,
        )
    if hasattr(reply, "output"):
        return (
            reply.output_text,
            reply.output[1].call_id,
            reply.output[1].arguments,
            reply.status,
            reply.usage.input_tokens,
        )
    return (
        reply.content[0].text,
        reply.content[1].id,
        reply.content[1].input,
        reply.stop_reason,
        reply.usage.input_tokens,
    )


def plain(api, handler):
    methods, request = resource(api, handler)
    reply = faultside.llm(methods.create)(**request)
    return type(reply), gist(reply)


def awaited(api, handler):
    methods, request = resource(api, handler, "Async")
    reply = asyncio.run(faultside.llm(methods.create)(**request))
    return type(reply), gist(reply)


def streamed(api, handler):
    methods, request = resource(api, handler)
    with faultside.llm(methods.create)(**request, stream=True) as stream:
        return stream.__class__, type([*stream][-1])


def streamed_later(api, handler):
    methods, request = resource(api, handler, "Async")

    async def read():
        stream = await faultside.llm(methods.create)(**request, stream=True)
        return stream.__class__, type([chunk async for chunk in stream][-1])

    return asyncio.run(read())


def yielded(api, handler):
    methods, request = resource(api, handler)
    chunks = faultside.llm(lambda **request: (yield from methods.create(**request, stream=True)))
    return type([*chunks(**request)][-1])


def managed(api, handler):
    methods, request = resource(api, handler)
    with faultside.llm(methods.stream)(**request) as stream:
        assert [*stream]
        final = {"completions": "completion", "responses": "response", "messages": "message"}[api]
        return type(stream), gist(getattr(stream, f"get_final_{final}")())


def refused(api, handler):
    failing = lambda request: handler(request) and httpx2.Response(429, json={"error": {"code": "slow_down"}})  # noqa: E731
    methods, request = resource(api, failing)
    try:
        faultside.llm(methods.create)(**request)
    except (openai.RateLimitError, anthropic.RateLimitError) as error:
        return (
            type(error),
            str(error),
            error.status_code,
            error.body,
            error.response.status_code,
            getattr(error, "code", 0),
        )


@pytest.mark.parametrize("use", [plain, awaited, streamed, streamed_later, yielded, managed, refused])
@pytest.mark.parametrize("api", WHOLE)
def test_the_app_gets_what_it_got(tmp_path, api, use):
    got = []

    def app(handler):
        with faultside.agent():
            got.append(use(api, handler))

    with replay(record(tmp_path, lambda: app(provider))) as replayed:
        app(pytest.fail)
    then, now = got
    assert (now, replayed.divergence) == (then, None)
    said = [(turn.step.reply, turn.step.usage) for run in (replayed.recorded.run, replayed.run) for turn in run.turns]
    assert said[0] == said[1]


def test_text_in_pieces_and_a_bedrock_dict(tmp_path):
    converse = {"output": {"message": {"role": "assistant", "content": [{"text": "Hi"}]}}, "stopReason": "end_turn"}
    pieces, bedrock = faultside.llm(lambda prompt: (yield from "Hello")), faultside.llm(lambda messages: converse)
    app = faultside.agent(lambda: ("".join(pieces("Hi")), bedrock(ASKED)))
    with replay(record(tmp_path, app)) as replayed:
        assert app() == ("Hello", converse)
    assert replayed.divergence is None


def test_a_named_model_call_runs_on_the_recorded_reply(tmp_path, server):
    client = openai.OpenAI(api_key="k", base_url=server.url, http_client=httpx2.Client(trust_env=False))

    @faultside.llm
    def ask(messages):
        faultside.record(output=(reply := client.chat.completions.create(model="careful", messages=messages)))
        return reply.choices[0].message.tool_calls[0].id

    path = record(tmp_path, faultside.agent("bot")(lambda: ask(ASKED)))
    with replay(path, run=["ask"]) as replayed:
        assert faultside.agent("bot")(lambda: ask(ASKED))() == "c0"
    assert (replayed.divergence, len(server.asked)) == (None, 1)
