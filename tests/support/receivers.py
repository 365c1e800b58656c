"""Both OTLP receivers on loopback, over a real span log."""

import contextlib
import socket
import threading

import pytest
import uvicorn
from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from faultside_collector._log import SqliteLog
from faultside_collector._receivers import HttpReceiver, Intake
from faultside_collector._receivers.grpc import GrpcReceiver
from faultside_collector._receivers.http import PATHS
from faultside_console._access import Access
from tests.support.otlp import Follower, eventually


class Receivers:
    """Both receivers on loopback, behind the guard, over a real log. Every other path answers "page"."""

    def __init__(self, stack, folder, *, access, upload_seconds=60, log_bytes=2**30, **limits):
        self.log = stack.enter_context(contextlib.closing(SqliteLog(folder / "log.sqlite", max_bytes=log_bytes)))
        self.follower = Follower(self.log)
        self.registry = CollectorRegistry()
        self.intake = Intake(self.log, self.registry, **limits)
        grpc = GrpcReceiver(
            self.intake,
            host="127.0.0.1",
            port=0,
            authorize=access.may_send,
            tls=access.tls_pair(),
            upload_seconds=upload_seconds,
        )
        grpc.start()
        stack.callback(grpc.stop, 0)
        self.grpc_port, self.grpc_address = grpc.port, f"127.0.0.1:{grpc.port}"
        routes = [
            *(
                Route(path, HttpReceiver(self.intake, signal, upload_seconds=upload_seconds))
                for path, signal in PATHS.items()
            ),
            Route("/{path:path}", PlainTextResponse("page")),
        ]
        self.port = _serve(stack, access.guard(Starlette(routes=routes), self.intake.count_refusal), access)
        self.base = access.url(self.port)
        self.url = f"{self.base}/v1/traces"
        stack.callback(self.intake.close)

    def spans(self):
        return self.follower.catch_up()

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"faultside_receiver_{name}", labels)

    def refused(self, transport, reason):
        return self.metric("requests_refused_total", transport=transport, reason=reason)


class _PromptServer(uvicorn.Server):
    """Stops without uvicorn's pauses, which would be most of each test's time."""

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def _serve(stack, app, access):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    server = _PromptServer(uvicorn.Config(app, log_config=None, lifespan="off", **access.uvicorn_options()))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    stack.callback(thread.join)
    stack.callback(setattr, server, "should_exit", True)
    eventually(lambda: server.started)
    return listener.getsockname()[1]


@pytest.fixture
def receivers(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda access=None, **options: Receivers(stack, tmp_path, access=access or Access(), **options)
