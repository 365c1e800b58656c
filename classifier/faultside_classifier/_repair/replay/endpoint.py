"""Asks a model endpoint what the app's model call would have asked."""

import functools
import json
from typing import Any

import httpx

from faultside._chat.finish_reasons import finish_reason
from faultside._chat.messages import Message
from faultside._chat.parts import Part
from faultside._chat.replies import read_reply
from faultside._chat.requests import Request
from faultside._chat.tools import read_tools
from faultside._redaction import redact_text
from faultside._values import Copier, to_json
from faultside_classifier._judge.client import is_loopback
from faultside_classifier._judge.panel import Endpoint
from faultside_classifier._judge.wire import headers
from faultside_classifier._repair.replay.network import unwatched
from faultside_classifier._repair.replay.recorded import ReplayError
from faultside_classifier._repair.replay.wire import Json, Said
from faultside_collector._steps import Usage

_MAX_VALUE_BYTES = 16 << 20
_SENT = ("text", "tool_call", "tool_call_response")
_ANY_ARGUMENTS = {"type": "object"}

_tls = functools.cache(httpx.create_ssl_context)


def ask(endpoint: Endpoint, request: Request) -> Said:
    if request.messages is None or not request.whole or request.continues:
        raise ReplayError(
            "the model call's arguments do not hold its whole history, so no other model can go on from it"
        )
    if odd := [
        part for message in request.messages for part in message.parts if part.type not in (*_SENT, "reasoning")
    ]:
        raise ReplayError(f"the history has a part that replay cannot send: {odd[0].type}")
    write = _messages_body if endpoint.api == "anthropic" else _chat_body
    body = {"model": endpoint.model, "max_tokens": request.max_tokens or endpoint.max_tokens, **write(request)}
    if endpoint.temperature is not None:
        body["temperature"] = endpoint.temperature
    response = _post(endpoint, body)
    if response.status_code == 400 and "max_completion_tokens" in response.text:
        body["max_completion_tokens"] = body.pop("max_tokens")
        response = _post(endpoint, body)
    try:
        reply = read_reply(response.json()) if response.is_success else None
    except ValueError:
        reply = None
    if reply is None or reply.parts is None:
        said = redact_text(response.text[:300].replace(endpoint.key or "\0", "[REDACTED]"))
        raise ReplayError(f"{endpoint.name} gave no reply: HTTP {response.status_code} {said}")
    usage = reply.usage
    return Said(
        text=_joined(reply.parts, "text"),
        calls=[(str(part.id), str(part.name), _text(part)) for part in reply.parts if part.type == "tool_call"],
        reasoning=_joined(reply.parts, "reasoning"),
        finish_reason=finish_reason(reply.finish_reason),
        usage=Usage(usage.input_tokens or 0, usage.output_tokens or 0, usage.cached_tokens or 0),
        model=str(reply.model or endpoint.model),
        id=str(reply.id or ""),
    )


def _post(endpoint: Endpoint, body: Json) -> httpx.Response:
    # A proxy would look for a loopback address on its own machine.
    direct = is_loopback(endpoint.url)
    try:
        with unwatched(), httpx.Client(timeout=endpoint.timeout_s, trust_env=not direct, verify=_tls()) as client:
            return client.post(endpoint.url, json=body, headers=headers(endpoint))
    except httpx.HTTPError as error:
        raise ReplayError(f"{endpoint.name} could not be reached: {type(error).__name__}: {error}") from None


def _text(part: Part) -> str:
    value = Copier(_MAX_VALUE_BYTES, hide_secrets=False).copy(part.value)
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def _joined(parts: list[Part], kind: str) -> str:
    return "\n".join(_text(part) for part in parts if part.type == kind)


def _tools(request: Request, schema_key: str) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description or "", schema_key: tool.schema or _ANY_ARGUMENTS}
        for tool in read_tools(request.tools) or ()
    ]


def _chat_body(request: Request) -> Json:
    body: Json = {"messages": [_chat_message(message) for message in request.messages or ()]}
    if tools := _tools(request, "parameters"):
        body["tools"] = [{"type": "function", "function": tool} for tool in tools]
    return body


def _chat_message(message: Message) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.parts[0].id, "content": _text(message.parts[0])}
    written: Json = {"role": message.role, "content": _joined(message.parts, "text")}
    if calls := [part for part in message.parts if part.type == "tool_call"]:
        written["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _text(call)}}
            for call in calls
        ]
    return written


def _messages_body(request: Request) -> Json:
    system: list[str] = []
    messages: list[Json] = []
    for message in request.messages or ():
        if message.role == "system":
            system.append(_joined(message.parts, "text"))
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += filter(None, map(_block, message.parts))
    body: Json = {"messages": messages, "system": "\n".join(system), "tools": _tools(request, "input_schema")}
    return {name: value for name, value in body.items() if value}


def _block(part: Part) -> Json | None:
    text = _text(part)
    if part.type == "tool_call":
        arguments: Any = json.loads(text or "{}")
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    if part.type == "tool_call_response":
        return {"type": "tool_result", "tool_use_id": part.id, "content": text, "is_error": part.is_error}
    return {"type": "text", "text": text} if part.type == "text" and text else None
