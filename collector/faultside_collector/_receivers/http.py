"""OTLP over HTTP."""

import asyncio
import io
from collections.abc import Mapping

from google.protobuf import json_format
from google.protobuf.message import Message
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from faultside_collector._otlp import LOGS, TRACES, Batch, OtlpError, Signal, TooLargeError, read_json, read_protobuf
from faultside_collector._receivers.inflate import ENCODINGS, inflate
from faultside_collector._receivers.intake import UPLOAD_SECONDS, Intake, Ticket
from faultside_collector._receivers.refusal import RETRY_AFTER_SECONDS, Reason, RefusedError

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
PATHS = {"/v1/traces": TRACES, "/v1/logs": LOGS, "/api/public/otel/v1/traces": TRACES}
"""The last is where Langfuse's SDK posts."""


class HttpReceiver:
    """The ASGI application for one of `PATHS`."""

    def __init__(self, intake: Intake, signal: Signal = TRACES, *, upload_seconds: float = UPLOAD_SECONDS) -> None:
        self._signal = signal
        self._intake = intake
        self._upload_seconds = upload_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            if request.method != "POST":  # not counted: a probe, or a person with a browser, loses no spans
                raise RefusedError(Reason.UNSUPPORTED, "OTLP is sent with POST", http_status=405)
            with self._intake.admit("http") as ticket:
                is_json, encoding = _negotiate(request)
                body = await self._receive(request, ticket)
                done = self._intake.submit(ticket, self._signal, lambda: self._read(body, is_json, encoding, ticket))
                response = _respond(request.headers, await asyncio.wrap_future(done), 200)
        except RefusedError as refusal:
            response = refusal_response(request.headers, refusal)
        await response(scope, receive, send)

    async def _receive(self, request: Request, ticket: Ticket) -> bytes:
        declared = request.headers.get("content-length", "")
        self._check_size(int(declared) if declared.isdecimal() else 0, "")
        body = io.BytesIO()
        try:
            async with asyncio.timeout(self._upload_seconds):
                async for chunk in request.stream():
                    self._check_size(body.tell() + len(chunk), "")
                    ticket.charge(body.write(chunk))
        except (TimeoutError, ClientDisconnect):
            raise RefusedError(Reason.TIMEOUT, "the body did not arrive in time") from None
        return body.getvalue()

    def _read(self, body: bytes, is_json: bool, encoding: str | None, ticket: Ticket) -> Batch:
        if encoding:
            inflated = io.BytesIO()
            for piece in inflate(body, encoding):
                self._check_size(inflated.tell() + len(piece), " after decompression")
                ticket.charge(inflated.write(piece))
            body = inflated.getvalue()
        elif body.startswith(b"\x1f\x8b"):
            raise OtlpError("the body is gzip, but the header `Content-Encoding: gzip` is missing")
        return (read_json if is_json else read_protobuf)(body, self._signal)

    def _check_size(self, size: int, when: str) -> None:
        if size > (limit := self._intake.max_request_bytes):
            raise TooLargeError(f"the request is over {limit:,} bytes{when}; send smaller batches")


def refusal_response(request_headers: Mapping[str, str], refusal: RefusedError) -> Response:
    response = _respond(request_headers, refusal.status(), refusal.http_status)
    if refusal.retryable:
        response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    if refusal.http_status == 405:
        response.headers["Allow"] = "POST"
    return response


def _negotiate(request: Request) -> tuple[bool, str | None]:
    """Whether the body is JSON, and how it is compressed."""
    media_type = _media_type(request.headers)
    if media_type not in (PROTOBUF, JSON):
        raise RefusedError(Reason.UNSUPPORTED, f"Content-Type must be {PROTOBUF} or {JSON}")
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", *ENCODINGS):
        raise RefusedError(Reason.UNSUPPORTED, "Content-Encoding must be gzip or deflate, or be left out")
    return media_type == JSON, encoding if encoding in ENCODINGS else None


def _media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _respond(request_headers: Mapping[str, str], message: Message, status: int) -> Response:
    """Answers in the request's own encoding. Who sent neither is likely a person, and gets JSON."""
    if _media_type(request_headers) == PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=PROTOBUF)
    return Response(json_format.MessageToJson(message, indent=None), status, media_type=JSON)
