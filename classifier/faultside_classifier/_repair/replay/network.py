"""Puts a replay between the app and the network, for as long as it lasts.

Requests through httpx, requests, urllib and MCP's client can be answered. Whatever else connects can only be refused.
"""

import contextlib
import http.client
import importlib
import importlib.util
import io
import socket
import sys
import urllib.request
import urllib.response
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol
from unittest import mock

_unwatched = ContextVar("unwatched", default=False)


@dataclass(slots=True, frozen=True)
class Answer:
    status: int
    content_type: str | None
    body: bytes

    @property
    def headers(self) -> dict[str, str]:
        # A recorded error is what was left after the client's own retries.
        return {"x-should-retry": "false", **({"content-type": self.content_type} if self.content_type else {})}


class Network(Protocol):
    """Each method gives None to let the real thing happen, and raises to refuse it."""

    def http(self, method: str, url: str, body: object) -> Answer | None: ...
    def mcp(self, tool: str, arguments: object) -> object | None: ...
    def connection(self, to: str) -> None: ...


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For the replay's own requests."""
    token = _unwatched.set(True)
    try:
        yield
    finally:
        _unwatched.reset(token)


@contextlib.contextmanager
def watching(network: Network) -> Iterator[None]:
    with contextlib.ExitStack() as patches:

        def intercept(owner: Any, name: str, instead: Callable[..., Any], *, awaited: bool = False) -> None:
            real = getattr(owner, name)

            def plain(*args: Any, **kwargs: Any) -> Any:
                answer = None if _unwatched.get() else instead(*args, **kwargs)
                return real(*args, **kwargs) if answer is None else answer

            async def later(*args: Any, **kwargs: Any) -> Any:
                if hasattr(args[-1], "aread"):
                    await args[-1].aread()
                answer = None if _unwatched.get() else instead(*args, **kwargs)
                return await real(*args, **kwargs) if answer is None else answer

            patches.enter_context(mock.patch.object(owner, name, later if awaited else plain))

        for name in filter(importlib.util.find_spec, ("httpx", "httpx2")):
            library = importlib.import_module(name)
            intercept(library.HTTPTransport, "handle_request", _httpx(library, network))
            intercept(library.AsyncHTTPTransport, "handle_async_request", _httpx(library, network), awaited=True)
        if importlib.util.find_spec("requests"):
            intercept(importlib.import_module("requests.adapters").HTTPAdapter, "send", _requests(network))
        if mcp := sys.modules.get("mcp"):
            for client in filter(None, (getattr(mcp, "Client", None), mcp.ClientSession)):
                intercept(client, "call_tool", _mcp(network), awaited=True)
        intercept(urllib.request.AbstractHTTPHandler, "do_open", _urllib(network))
        # A pool's connection is open already, so requests are refused as well as connections.
        intercept(http.client.HTTPConnection, "putrequest", lambda client, *_, **__: network.connection(client.host))
        for name in ("connect", "connect_ex"):
            intercept(socket.socket, name, lambda _, address: network.connection(str(address)))
        yield


def _httpx(library: Any, network: Network) -> Callable[..., Any]:
    def instead(transport: object, request: Any) -> Any:
        answer = network.http(request.method, str(request.url), vars(request).get("_content"))
        return answer and library.Response(
            answer.status, headers=answer.headers, stream=library.ByteStream(answer.body)
        )

    return instead


def _requests(network: Network) -> Callable[..., Any]:
    def instead(adapter: object, request: Any, *_: object, **__: object) -> Any:
        answer = network.http(request.method, request.url, request.body)
        return answer and requests_response(answer, request)

    return instead


def requests_response(answer: Answer, request: Any) -> Any:
    response = importlib.import_module("requests").Response()
    response.status_code, response.raw, response.encoding = answer.status, io.BytesIO(answer.body), "utf-8"
    response.request, response.url = request, request and request.url
    response.reason = http.client.responses.get(answer.status, "")
    response.headers.update(answer.headers)
    return response


def _urllib(network: Network) -> Callable[..., Any]:
    def instead(handler: object, connection: object, request: Any, **_: object) -> Any:
        if (answer := network.http(request.get_method(), request.full_url, request.data)) is None:
            return None
        headers = http.client.HTTPMessage()
        for name, value in answer.headers.items():
            headers[name] = value
        response: Any = urllib.response.addinfourl(io.BytesIO(answer.body), headers, request.full_url, answer.status)
        response.msg = http.client.responses.get(answer.status, "")
        return response

    return instead


def _mcp(network: Network) -> Callable[..., Any]:
    return lambda client, name, arguments=None, *_, **__: network.mcp(name, arguments)
