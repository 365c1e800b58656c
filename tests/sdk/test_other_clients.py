"""`llm` around the real Gemini and Bedrock clients, which talk to a server on loopback."""

import asyncio
import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import botocore.session
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai
from google.genai import errors, types

import faultside
from faultside_classifier._core.classifier import Classifier
from faultside_collector._assembly import assemble
from faultside_collector._steps import Usage
from tests.support.sdk import as_step, step
from tests.support.traces import blame

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CITY = {"city": "Oslo"}
GEMINI_CALL = {"functionCall": {"id": "c2", "name": "weather", "args": CITY}}
GEMINI_USAGE = {
    "promptTokenCount": 100,
    "cachedContentTokenCount": 60,
    "candidatesTokenCount": 3,
    "thoughtsTokenCount": 4,
}
CONVERSE_CALL = {"toolUseId": "c2", "name": "weather"}
CONVERSE_USAGE = {"inputTokens": 30, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 10, "outputTokens": 7}


def candidate(*parts, **more):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "usageMetadata": GEMINI_USAGE}


def delta(index, **fields):
    return "contentBlockDelta", {"contentBlockIndex": index, "delta": fields}


GEMINI_WHOLE = candidate({"text": "Let me see."}, GEMINI_CALL, finishReason="MAX_TOKENS")
GEMINI_CHUNKS = [
    candidate({"text": "Let me "}),
    candidate({"text": "see."}),
    candidate(GEMINI_CALL, finishReason="MAX_TOKENS"),
]
CONVERSE_SAID = {
    "role": "assistant",
    "content": [{"text": "Let me see."}, {"toolUse": CONVERSE_CALL | {"input": CITY}}],
}
CONVERSE_WHOLE = {"output": {"message": CONVERSE_SAID}, "stopReason": "max_tokens", "usage": CONVERSE_USAGE}
CONVERSE_EVENTS = [
    ("messageStart", {"role": "assistant"}),
    delta(0, text="Let me "),
    delta(0, text="see."),
    ("contentBlockStop", {"contentBlockIndex": 0}),
    ("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": CONVERSE_CALL}}),
    delta(1, toolUse={"input": '{"city":'}),
    delta(1, toolUse={"input": '"Oslo"}'}),
    ("messageStop", {"stopReason": "max_tokens"}),
    ("metadata", {"usage": CONVERSE_USAGE}),
]
GEMINI_REQUEST = {
    "config": types.GenerateContentConfig(
        system_instruction="Be brief.",
        max_output_tokens=7,
        tools=[types.Tool(function_declarations=[{"name": "weather", "parameters_json_schema": SCHEMA}])],
    ),
    "contents": [
        types.UserContent("Weather?"),
        types.ModelContent(types.Part(function_call={"id": "c1", "name": "weather", "args": CITY})),
        types.UserContent(types.Part(function_response={"id": "c1", "name": "weather", "response": CITY})),
    ],
}
CONVERSE_REQUEST = {
    "system": [{"text": "Be brief."}],
    "inferenceConfig": {"maxTokens": 7},
    "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]},
    "messages": [
        {"role": "user", "content": [{"text": "Weather?"}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "weather", "input": CITY}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"json": CITY}]}}]},
    ],
}


def frame(name, payload):
    """One message of AWS's event stream encoding."""
    kind = "exception" if name.endswith("Exception") else "event"
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for key, value in {":message-type": kind, f":{kind}-type": name}.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack("!II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack("!I", zlib.crc32(message)) + headers + body
    return message + struct.pack("!I", zlib.crc32(message))


class Provider(BaseHTTPRequestHandler):
    """The model's name says how the call goes."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status, body = 200, json.dumps(CONVERSE_WHOLE if "converse" in self.path else GEMINI_WHOLE).encode()
        if "busy" in self.path:
            status, body = 503, b'{"error": {"code": 503, "message": "Later."}, "message": "Later."}'
        elif "blocked" in self.path:
            body = b'{"promptFeedback": {"blockReason": "SAFETY"}}'
        elif "converse-stream" in self.path:
            events = CONVERSE_EVENTS[:2] if "stops" in self.path or "breaks" in self.path else CONVERSE_EVENTS
            thrown = [("throttlingException", {"message": "Later."})] if "breaks" in self.path else []
            body = b"".join(frame(*event) for event in events + thrown)
        elif "stream" in self.path:
            chunks = GEMINI_CHUNKS[:1] if "stops" in self.path else GEMINI_CHUNKS
            body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def gemini(url):
    with genai.Client(vertexai=False, api_key="unused", http_options={"base_url": url}) as client:
        yield client


@pytest.fixture(scope="module")
def bedrock(url):
    # With keys, a region and a defaults mode given, botocore looks nowhere else for them.
    config = Config(region_name="us-east-1", defaults_mode="legacy", retries={"total_max_attempts": 1}, proxies={})
    keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
    client = botocore.session.Session().create_client("bedrock-runtime", endpoint_url=url, config=config, **keys)
    yield client
    client.close()


llm = faultside.llm(prices=(2, 10, 0.5, 3))


def assert_everything_was_read(captured, written=0):
    call = step(captured, "llm")
    assert [(m.role, m.text, m.call_id, [r.id for r in m.requests]) for m in call.messages] == [
        ("system", "Be brief.", None, []),
        ("user", "Weather?", None, []),
        ("assistant", "", None, ["c1"]),
        ("tool", '{"city":"Oslo"}', "c1", []),
    ]
    assert (call.error, call.model, call.max_tokens, call.tools) == (None, "m", 7, {"weather": SCHEMA})
    assert (call.reply.content.whole, call.finish_reason, call.messages_cut) == ("Let me see.", "length", False)
    assert [(r.id, r.name, r.arguments.whole) for r in call.reply.requests] == [("c2", "weather", '{"city":"Oslo"}')]
    cost = ((40 - written) * 2 + 7 * 10 + 60 * 0.5 + written * 3) / 1e6
    assert call.usage == Usage(100, 7, 60, pytest.approx(cost), call.usage.cache_write_tokens)
    assert captured.one("llm").attributes.get("gen_ai.usage.cache_creation.input_tokens", 0) == written


def blame_for(captured):
    return blame(Classifier().verdict(assemble("run", map(as_step, captured.find()))))


def test_gemini(captured, gemini):
    llm(gemini.models.generate_content)(model="m", **GEMINI_REQUEST)
    assert_everything_was_read(captured)


def test_geminis_stream(captured, gemini):
    assert len(list(llm(gemini.models.generate_content_stream)(model="m", **GEMINI_REQUEST))) == 3
    assert_everything_was_read(captured)


def test_geminis_async_stream(captured, gemini):
    async def main():
        stream = await llm(gemini.aio.models.generate_content_stream)(model="m", **GEMINI_REQUEST)
        assert len([chunk async for chunk in stream]) == 3
        await gemini.aio.aclose()

    asyncio.run(main())
    assert_everything_was_read(captured)


def test_geminis_contents_may_be_bare_parts(captured, gemini):
    picture = types.Part.from_bytes(data=b"x", mime_type="image/png")
    llm(gemini.models.generate_content)(model="m", contents=["What is this?", picture])
    call = step(captured)
    assert ([(m.text[:13], m.opaque) for m in call.messages], call.messages_cut) == ([("What is this?", True)], False)


def test_converse(captured, bedrock):
    llm(bedrock.converse)(modelId="m", **CONVERSE_REQUEST)
    assert_everything_was_read(captured, written=10)


def test_converses_stream(captured, bedrock):
    response = llm(bedrock.converse_stream)(modelId="m", **CONVERSE_REQUEST)
    assert (response["ResponseMetadata"]["HTTPStatusCode"], captured.find("llm")) == (200, [])
    assert len(list(response["stream"])) == len(CONVERSE_EVENTS)
    assert_everything_was_read(captured, written=10)


def test_a_converse_stream_that_the_app_closes_is_no_failure(captured, bedrock):
    stream = llm(bedrock.converse_stream)(modelId="m", **CONVERSE_REQUEST)["stream"]
    next(iter(stream))
    stream.close()
    assert (step(captured).error, step(captured).finish_reason) == (None, None)


def test_a_blocked_prompt(captured, gemini):
    llm(gemini.models.generate_content)(model="blocked", contents="Hello")
    assert blame_for(captured) == "environment external.content_filter"


@pytest.mark.parametrize(
    ("api", "model"), [("gemini", "busy"), ("gemini", "stops"), *(("converse", m) for m in ("busy", "stops", "breaks"))]
)
def test_a_stream_that_fails_or_just_stops_is_the_providers_fault(captured, gemini, bedrock, api, model):
    try:
        if api == "gemini":
            list(llm(gemini.models.generate_content_stream)(model=model, contents="Hello"))
        else:
            list(llm(bedrock.converse_stream)(modelId=model, **CONVERSE_REQUEST)["stream"])
    except (errors.ServerError, ClientError):
        assert model != "stops"
    assert blame_for(captured) == "environment external.service_failure"
