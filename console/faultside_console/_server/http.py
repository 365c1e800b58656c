"""The one HTTP port."""

import asyncio
import errno
import logging
import socket
import threading
from collections.abc import Callable
from typing import Literal

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from starlette.types import ASGIApp

from faultside_classifier._metrics import Metrics
from faultside_classifier._store import StoreError, StoreUnavailable
from faultside_classifier._store.base import StoreDamaged
from faultside_console._access import Access
from faultside_console._server.options import ServerError

_FINISH_REQUESTS_S = 5
_logger = logging.getLogger(__name__)

Condition = Literal["ok", "waiting", "degraded", "damaged", "stuck", "stopping"]
_DAMAGED = "the data is damaged; the server's log names the file, and `faultside recover` mends a data folder"
# An outage of Kafka or the database does not fail the probe: restarting this process would not end it.
_CONDITIONS: dict[Condition, tuple[int, str]] = {
    "ok": (200, ""),
    "waiting": (200, "the store is down or full, and spans wait in the log"),
    "degraded": (200, _DAMAGED),
    "damaged": (503, _DAMAGED),
    "stuck": (503, "no run is being classified; the server's log says why"),
    "stopping": (503, ""),
}


def base_app(metrics: Metrics, condition: Callable[[], Condition]) -> FastAPI:
    """What every role serves."""
    app = FastAPI(
        title="faultside",
        docs_url=None,
        redoc_url=None,
        openapi_url="/api/openapi.json",
        # In a process that exports to this server, each export would be traced, and so cause the next.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @app.api_route("/healthz", methods=["GET", "HEAD"], include_in_schema=False)
    async def healthz() -> Response:
        status = condition()
        code, detail = _CONDITIONS[status]
        return JSONResponse({"status": status, **({"detail": detail} if detail else {})}, code)

    @app.get("/metrics", include_in_schema=False)
    async def scrape(request: Request) -> Response:
        # Not in the framework's threads: pages that wait for the database can use them all up.
        body, content_type = await asyncio.to_thread(metrics.render, request.headers.get("accept", ""))
        return Response(body, headers={"Content-Type": content_type})

    @app.exception_handler(StoreUnavailable)
    async def unavailable(request: Request, error: StoreError) -> Response:
        detail = _DAMAGED if isinstance(error, StoreDamaged) else "the store cannot be reached; try again"
        return JSONResponse({"detail": detail}, 503, {"Retry-After": "2"})

    return app


def point_exporters_to_the_receiver(app: FastAPI) -> None:
    """Some exporters add /v1/traces to their endpoint and some do not. Most show only the status of a refusal."""
    told: set[str] = set()

    async def misdirected(request: Request) -> Response:
        path = request.scope["path"]
        advice = f"spans go to /v1/traces, not to {path}; correct the exporter's endpoint"
        if path not in told:
            told.add(path)
            _logger.warning("Refused a POST: %s", advice)
        return JSONResponse({"detail": advice}, 404)

    for path in ("/", "/v1/traces/v1/traces"):
        app.add_route(path, misdirected, methods=["POST"], include_in_schema=False)


def refer_to_role(app: FastAPI, role: str, *paths: str) -> None:
    """For routes that this process leaves to another role."""

    async def elsewhere(request: Request) -> Response:
        return JSONResponse({"detail": f"this is served by the processes that run with --role {role}"}, 404)

    for path in paths:
        app.add_route(path, elsewhere, methods=["GET", "POST"], include_in_schema=False)


def _explain_bad_http(record: logging.LogRecord) -> bool:
    if record.msg == "Invalid HTTP request received.":
        record.msg = "A request to the HTTP port was not HTTP. Is an exporter sending gRPC to it, or using https://?"
    return True


def listen(host: str, port: int, remedy: str = "choose another with --port") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ServerError(f"port {port} is in use; {remedy}") from None
        raise ServerError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    # Connections inherit this. asyncio skips it for such a socket, and each reply's body would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class HttpServer:
    """uvicorn on a thread of its own, which leaves signals to the caller."""

    def __init__(self, app: ASGIApp, listener: socket.socket, access: Access) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            # Longer than the pause between an exporter's batches, or the close would race with its next request.
            timeout_keep_alive=95,
            timeout_graceful_shutdown=_FINISH_REQUESTS_S,
            **access.uvicorn_options(),
        )
        logging.getLogger("uvicorn.error").addFilter(_explain_bad_http)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="faultside-http", daemon=True)

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()
        while not self._server.started:
            self._thread.join(0.01)
            if not self.alive:
                raise ServerError("the HTTP server did not start")

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()
