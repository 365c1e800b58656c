"""A model's reply as the object that the app's function returned.

OpenAI's and Anthropic's objects and streams are made by the clients themselves, from a transport that never connects.
"""

import importlib
import json
import sys
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Any

import httpx

from faultside import _attributes as attr
from faultside._shapes import UNKNOWN, YIELDED
from faultside_classifier._repair.replay import wire
from faultside_classifier._repair.replay.network import Answer, requests_response, unwatched
from faultside_classifier._repair.replay.recorded import RecordedCall, ReplayError
from faultside_classifier._repair.replay.values import find_class, recorded_value, whole_text
from faultside_classifier._repair.replay.wire import Api, Said
from faultside_collector._steps import Content

_DICT_CHUNKS: dict[str, Api] = {"choices": "chat", "response.created": "responses", "message_start": "messages"}
_CLIENT_METHODS = {
    "openai.resources.chat": "openai.types.chat:ChatCompletion",
    "openai.resources.responses": "openai.types.responses:Response",
    "anthropic.resources.messages": "anthropic.types:Message",
}


@dataclass(slots=True, frozen=True)
class Form:
    """What a model call gave the app."""

    name: str
    """The class of the reply, or of its chunks."""
    stream: str | None = None
    sample: Content | None = None
    """The reply as it was returned, where it was kept."""

    @classmethod
    def of(cls, call: RecordedCall, function: object, arguments: dict[str, Any]) -> "Form":
        """A span from an older SDK or another instrumentor does not say, but a client's own method does."""
        attributes = call.attributes
        if name := attributes.get(attr.OUTPUT + attr.TYPE):
            text, cut = attributes.get(attr.RAW), bool(attributes.get(attr.RAW + attr.CUT))
            return cls(str(name), attributes.get(attr.STREAM), Content(text, cut=cut) if text or cut else None)
        module = str(getattr(function, "__module__", ""))
        for prefix, name in _CLIENT_METHODS.items():
            if module.startswith(prefix) and getattr(function, "__name__", "") == "create":
                kind = "AsyncStream" if "Async" in getattr(function, "__qualname__", "") else "Stream"
                return cls(name, f"{module.partition('.')[0]}:{kind}" if arguments.get("stream") is True else None)
        if getattr(function, "__annotations__", {}).get("return") in (str, "str"):
            return cls("builtins:str")
        raise ReplayError(f"the recording does not say what type of reply {call} gave; name it to let its body run")

    @property
    def api(self) -> Api | None:
        module = self.name.partition(":")[0]
        if module.startswith("anthropic."):
            return "messages"
        if module.startswith("openai."):
            return "responses" if ".responses" in module else "chat"
        return _DICT_CHUNKS.get(self.name.removeprefix("builtins:dict[").removesuffix("]"))


def recorded_reply(call: RecordedCall, form: Form) -> Any:
    what = f"the reply of {call}"
    if form.sample is None or form.name == UNKNOWN:
        return written_reply(Said.in_call(call), form, what)
    if _is_http(form):
        return _http_response(form, call.step.error.code if call.step.error else 200, whole_text(form.sample, what))
    return recorded_value(form.sample, call.attributes.get(attr.RAW + attr.TYPE), what)


def written_reply(said: Said, form: Form, what: str) -> Any:
    module, _, cls = form.name.partition(":")
    library = module.partition(".")[0]
    if form.name == UNKNOWN:
        raise ReplayError(f"{what} is not on record: the function returned something other than the output it recorded")
    if form.stream and form.api and form.stream.startswith(f"{library}") and library != "builtins":
        return _from_client(said, form, form.stream)
    if form.stream:
        chunks = _chunks(said, form, what)
        return _later(chunks) if "async" in form.stream.lower() else chunks if form.stream == YIELDED else iter(chunks)
    if form.name == "builtins:str":
        return said.text
    if form.api and form.sample is None:
        reply = _from_client(said, form, "")
        return reply.choices[0].message if cls == "ChatCompletionMessage" else reply
    if library == "langchain_core":
        return _langchain_message(said, form, what)
    if (form.name == "builtins:dict" or _is_http(form)) and (written := _like(form.sample, said)) is not None:
        return _http_response(form, 200, json.dumps(written)) if _is_http(form) else written
    raise ReplayError(f"{what} would have to be a {cls}, which replay cannot write")


def _chunks(said: Said, form: Form, what: str) -> list[Any]:
    if form.name == "builtins:str":
        return [said.text]
    if form.name.startswith("langchain_core"):
        return [_langchain_message(said, form, what)]
    if form.api is None:
        raise ReplayError(f"{what} was a stream of {form.name.partition(':')[2]}, which replay cannot write")
    if form.name.startswith("builtins:"):
        return wire.events(said, form.api)
    return list(_from_client(said, form, "Stream"))


async def _later(chunks: Iterable[Any]) -> AsyncIterator[Any]:
    for chunk in chunks:
        yield chunk


def _from_client(said: Said, form: Form, stream: str) -> Any:
    """For an async stream that the app would await, the coroutine that gives it."""
    api = form.api
    assert api is not None
    name = "anthropic" if api == "messages" else "openai"
    library = importlib.import_module(name)
    http = sys.modules[library.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]
    content = wire.event_stream(said, api) if stream else json.dumps(wire.body(said, api)).encode()
    headers = {"content-type": "text/event-stream" if stream else "application/json"}
    transport = http.MockTransport(lambda request: http.Response(200, headers=headers, content=content))
    prefix = "Async" if "Async" in stream else ""
    client = getattr(library, prefix + ("Anthropic" if api == "messages" else "OpenAI"))(
        api_key="replay", base_url="http://localhost", http_client=getattr(http, f"{prefix}Client")(transport=transport)
    )
    request: dict[str, Any] = {"model": "replay", "input" if api == "responses" else "messages": []}
    if api == "messages":
        request["max_tokens"] = 1
    resource = client.beta if ".beta" in form.name else client
    resource = resource.chat.completions if api == "chat" else getattr(resource, api)
    with unwatched():
        return (
            resource.stream(**request)
            if stream.endswith("Manager")
            else resource.create(**request, stream=bool(stream))
        )


def _langchain_message(said: Said, form: Form, what: str) -> Any:
    cls: Any = find_class(form.name, what)
    if not cls.__name__.startswith("AIMessage"):
        raise ReplayError(f"{what} would have to be a {cls.__name__}, which replay cannot write")
    whole = wire.body(said, "messages")
    calls = [{"id": b["id"], "name": b["name"], "args": b["input"]} for b in whole["content"] if "input" in b]
    facts = {"finish_reason": wire.body(said, "chat")["choices"][0]["finish_reason"], "model_name": said.model}
    sent, written = (said.usage.input_tokens, said.usage.output_tokens) if said.usage else (0, 0)
    usage = {"input_tokens": sent, "output_tokens": written, "total_tokens": sent + written}
    return cls(content=said.text, tool_calls=calls, response_metadata=facts, usage_metadata=usage)


def _like(sample: Content | None, said: Said) -> wire.Json | None:
    """A new reply in the format of a recorded dict."""
    keys = json.loads(sample.whole) if sample and sample.whole and sample.whole.startswith("{") else {}
    if "choices" in keys:
        return wire.body(said, "chat")
    if isinstance(keys.get("output"), list):
        return wire.body(said, "responses")
    if isinstance(keys.get("content"), list):
        return wire.body(said, "messages")
    return wire.body(said, "chat")["choices"][0]["message"] if "role" in keys else None


def _is_http(form: Form) -> bool:
    return form.name in ("httpx:Response", "httpx2:Response", "requests.models:Response")


def _http_response(form: Form, status: int | None, text: str) -> Any:
    answer = Answer(status or 200, "application/json", text.encode())
    if form.name.startswith("requests"):
        return requests_response(answer, None)
    http: Any = sys.modules.get(form.name.partition(":")[0], httpx)
    request = http.Request("POST", "http://localhost")
    return http.Response(answer.status, headers=answer.headers, content=answer.body, request=request)
