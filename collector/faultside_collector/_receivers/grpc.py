"""OTLP over gRPC.

`Export` is served as if its requests were a stream, which is the same on the wire. The handler then runs before the
message is read, so that a sender with no token, or one for whom there is no room, costs no memory.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc

from faultside_collector._otlp import LOGS, TRACES, Signal, read_protobuf
from faultside_collector._receivers.intake import QUEUE_SECONDS, UPLOAD_SECONDS, Intake
from faultside_collector._receivers.refusal import Reason, RefusedError

_SERVICES = {
    "opentelemetry.proto.collector.trace.v1.TraceService": TRACES,
    "opentelemetry.proto.collector.logs.v1.LogsService": LOGS,
}
_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}

# gRPC's own limit on calls answers RESOURCE_EXHAUSTED, which exporters do not retry. So some threads are kept free
# to answer UNAVAILABLE instead.
_MAX_CALLS = 64
_THREADS = _MAX_CALLS + 8
_MAX_UPLOADS = 4
"""A message's size is known only once all of it is in memory."""

_DEADLINE_SLACK_SECONDS = 0.5


class GrpcReceiver:
    """Binds at once, or raises OSError. `tls` is a certificate chain and its key, in PEM."""

    def __init__(
        self,
        intake: Intake,
        *,
        host: str,
        port: int,
        authorize: Callable[[str | None], bool] = lambda authorization: True,
        tls: tuple[bytes, bytes] | None = None,
        upload_seconds: float = UPLOAD_SECONDS,
    ) -> None:
        self._intake = intake
        self._authorize = authorize
        self._upload_seconds = upload_seconds
        self._calls = threading.Semaphore(_MAX_CALLS)
        self._uploads = threading.Semaphore(_MAX_UPLOADS)
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="faultside-grpc")
        self._server = grpc.server(
            self._threads,
            handlers=[self._handler(service, signal) for service, signal in _SERVICES.items()],
            options=[
                ("grpc.max_receive_message_length", intake.max_request_bytes),
                ("grpc.so_reuseport", 0),  # or a second server would silently get half of the spans
                ("grpc.http2.bdp_probe", 0),  # or a call that waits could buffer many megabytes
                ("grpc.http2.lookahead_bytes", 2**20),
            ],
        )
        self.port = self._bind(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", tls)

    def start(self) -> None:
        self._server.start()

    def stop(self, grace_s: float = 5.0) -> None:
        self._server.stop(grace_s).wait()
        self._threads.shutdown()

    def _bind(self, address: str, tls: tuple[bytes, bytes] | None) -> int:
        try:
            if tls is None:
                return self._server.add_insecure_port(address)
            chain, key = tls
            return self._server.add_secure_port(address, grpc.ssl_server_credentials([(key, chain)]))
        except RuntimeError:
            raise OSError(f"cannot listen on {address}: it is in use, or not an address of this machine") from None

    def _handler(self, service: str, signal: Signal) -> grpc.GenericRpcHandler:
        export: Any = grpc.stream_unary_rpc_method_handler(partial(self._export, signal))
        return grpc.method_handlers_generic_handler(service, {"Export": export})

    def _export(self, signal: Signal, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        has_slot = self._calls.acquire(blocking=False)
        try:
            with self._intake.admit("grpc") as ticket:
                self._check_sender(context)
                if not has_slot:
                    raise RefusedError(Reason.OVERLOADED, "too many requests at once")
                body = self._receive(messages, context)
                ticket.charge(len(body))
                done = self._intake.submit(ticket, signal, lambda: read_protobuf(body, signal))
                return done.result().SerializeToString()
        except RefusedError as refusal:
            context.set_trailing_metadata(_trailers(refusal))
            context.abort(_STATUS_CODES[refusal.grpc_code], str(refusal))
        finally:
            if has_slot:
                self._calls.release()

    def _check_sender(self, context: grpc.ServicerContext) -> None:
        metadata: dict[str, Any] = dict(context.invocation_metadata())
        if "origin" in metadata:
            raise RefusedError(Reason.FORBIDDEN, "web pages may not send spans")
        if not self._authorize(metadata.get("authorization")):
            raise RefusedError(Reason.UNAUTHENTICATED, "this needs the send token, as `authorization: Bearer TOKEN`")

    def _receive(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if not self._uploads.acquire(timeout=QUEUE_SECONDS):
            raise RefusedError(Reason.OVERLOADED, "too much data is being received at once")
        timed_out = threading.Event()

        def give_up() -> None:
            timed_out.set()
            context.cancel()

        watchdog = threading.Timer(self._upload_seconds, give_up)
        try:
            watchdog.start()
            return next(messages)
        except (StopIteration, grpc.RpcError):
            # gRPC has answered already, and does not say what: this only chooses the counter.
            remaining = context.time_remaining()
            if timed_out.is_set() or (remaining is not None and remaining < _DEADLINE_SLACK_SECONDS):
                raise RefusedError(Reason.TIMEOUT, "the message did not arrive in time") from None
            limit = self._intake.max_request_bytes
            raise RefusedError(Reason.TOO_LARGE, f"the message is over {limit:,} bytes, or was withdrawn") from None
        finally:
            watchdog.cancel()
            self._uploads.release()


def _trailers(refusal: RefusedError) -> Any:
    status = refusal.status()
    # The specification's place for RetryInfo is the first. Python's exporter looks in the second.
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        *(("google.rpc.retryinfo-bin", detail.value) for detail in status.details),
    )
