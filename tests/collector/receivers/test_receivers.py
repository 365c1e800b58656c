"""The OTLP specification's cases, on real sockets, once for each way of sending."""

import gzip
import http.client
import json
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
import pytest
from google.protobuf import json_format
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from faultside_collector._log import LogUnavailableError
from faultside_collector._otlp import OtlpError, encode_json, encode_protobuf
from faultside_collector._receivers import grpc as grpc_receiver
from faultside_collector._receivers.grpc import GrpcReceiver
from faultside_collector._receivers.inflate import inflate
from tests.support.otlp import eventually, span

PROTOBUF, JSON = "application/x-protobuf", "application/json"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
LIMIT = 2**20

HTTP_STATUSES = {200: "ok", 400: "invalid", 413: "too large", 500: "internal", 503: "retry"}
GRPC_STATUSES = {"INVALID_ARGUMENT": "invalid", "RESOURCE_EXHAUSTED": "too large", "UNAVAILABLE": "retry"}


@dataclass
class Answer:
    status: str
    message: str = ""
    rejected: int | None = None
    retry_after: int | None = None


def accepted(response):
    partial = response.partial_success
    return Answer("ok", partial.error_message, partial.rejected_spans if response.HasField("partial_success") else None)


def post(server, body, headers, method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    try:
        connection.request(method, "/v1/traces", body, headers)
        response = connection.getresponse()
        return response, response.read()
    finally:
        connection.close()


@dataclass
class Http:
    media_type: str
    transport = "http"

    def encode(self, *spans):
        return encode_protobuf(spans) if self.media_type == PROTOBUF else json.dumps(encode_json(spans)).encode()

    def send(self, server, body, *, compressed=False):
        headers = {"Content-Type": self.media_type} | ({"Content-Encoding": "gzip"} if compressed else {})
        response, content = post(server, gzip.compress(body, 1) if compressed else body, headers)
        assert response.headers["Content-Type"] == self.media_type
        message = ExportTraceServiceResponse() if response.status == 200 else status_pb2.Status()
        message.ParseFromString(content) if self.media_type == PROTOBUF else json_format.Parse(content, message)
        if response.status == 200:
            return accepted(message)
        retry_after = response.headers["Retry-After"]
        return Answer(HTTP_STATUSES[response.status], message.message, None, retry_after and int(retry_after))


class Grpc:
    transport = "grpc"

    def encode(self, *spans):
        return encode_protobuf(spans)

    def send(self, server, body, *, compressed=False):
        with grpc.insecure_channel(server.grpc_address, compression=compressed and grpc.Compression.Gzip) as channel:
            try:
                return accepted(ExportTraceServiceResponse.FromString(channel.unary_unary(EXPORT)(body, timeout=120)))
            except grpc.RpcError as error:
                details = dict(error.trailing_metadata()).get("grpc-status-details-bin", b"")
                retry = [
                    error_details_pb2.RetryInfo.FromString(d.value)
                    for d in status_pb2.Status.FromString(details).details
                ]
                status = GRPC_STATUSES.get(error.code().name, error.code().name.lower())
                return Answer(status, error.details(), None, retry[0].retry_delay.seconds if retry else None)


@pytest.fixture(params=[Http(PROTOBUF), Http(JSON), Grpc()], ids=["protobuf", "json", "grpc"])
def client(request):
    return request.param


def of_size(client, size):
    body = client.encode(span(text=" " * (size - 1000)))
    return client.encode(span(text=" " * (size - 1000 + size - len(body))))


class Gate:
    """Holds up appends, as a slow disk or broker would."""

    def __init__(self, server):
        self.open, self.reached = threading.Event(), threading.Event()
        self._append, server.log.append = server.log.append, self

    def __call__(self, spans):
        self.reached.set()
        assert self.open.wait(120)
        return self._append(spans)


def test_spans_are_in_the_log_when_they_are_acknowledged_plain_or_gzipped(receivers, client):
    server = receivers()
    assert client.send(server, client.encode()) == Answer("ok")
    assert client.send(server, client.encode(span(1), span(2, password="hunter2"))) == Answer("ok")
    assert client.send(server, client.encode(span(3, text="é " * 500)), compressed=True) == Answer("ok")
    server.intake.close()
    assert server.spans() == [span(1), span(2, password="[REDACTED]"), span(3, text="é " * 500)]
    assert server.metric("spans_accepted_total", transport=client.transport) == 3
    assert (server.metric("spans_redacted_total"), server.metric("in_flight_bytes")) == (1, 0)


def test_a_bad_span_is_a_partial_success_and_only_bad_spans_are_a_bad_request(receivers, client, caplog):
    server = receivers()
    answer = client.send(server, client.encode(span(1), span(0), span(3)))
    assert (answer.status, answer.rejected) == ("ok", 1)
    assert answer.message.startswith("span 2: the trace id must be")
    assert answer.message in caplog.text
    assert client.send(server, client.encode(span(0))).status == "invalid"
    assert server.spans() == [span(1), span(3)]
    assert server.metric("spans_rejected_total", transport=client.transport) == 2


def test_a_cut_span_is_a_warning(receivers, client, monkeypatch):
    monkeypatch.setattr("faultside_collector._otlp.batch.MAX_SPAN_BYTES", 20_000)
    server = receivers()
    answer = client.send(server, client.encode(span(result="long " * 5000)))
    assert (answer.status, answer.rejected, server.metric("spans_cut_total")) == ("ok", 0, 1)
    assert "cut" in answer.message


def test_what_cannot_be_decoded_is_refused_for_good_and_logged_once(receivers, client, caplog):
    server = receivers()
    for body in (b"hello", client.encode(span(1), span(2))[:-9]):
        answer = client.send(server, body)
        assert (answer.status, answer.retry_after) == ("invalid", None)
        assert "JSON" in answer.message or "protobuf" in answer.message
    assert (server.refused(client.transport, "malformed"), server.spans()) == (2, [])
    assert caplog.text.count("Refused an OTLP request") == 1


@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "gzip"])
def test_the_size_limit_is_exact_and_holds_after_decompression(receivers, client, compressed):
    server = receivers(max_request_bytes=LIMIT)
    assert client.send(server, of_size(client, LIMIT), compressed=compressed) == Answer("ok")
    for size in (LIMIT + 1, 8 * LIMIT):
        answer = client.send(server, of_size(client, size), compressed=compressed)
        assert (answer.status, answer.retry_after) == ("too large", None)
    if client.transport == "http":  # gRPC may answer before our handler has started
        assert server.refused("http", "too_large") == 2
    assert len(server.spans()) == 1


@pytest.mark.parametrize("client", [Http(PROTOBUF), Grpc()], ids=["http", "grpc"])
def test_a_request_of_64_mib_is_accepted(receivers, client):
    server = receivers()
    body = client.encode(span(text=" " * (2**20 - 200))) * 64
    assert 63.9 * 2**20 < len(body) <= 64 * 2**20
    assert client.send(server, body) == Answer("ok")
    assert server.metric("spans_accepted_total", transport=client.transport) == 64


def test_a_full_log_is_a_retryable_refusal_with_a_lag_and_a_retry_then_succeeds(receivers, client):
    server = receivers(log_bytes=1)
    assert client.send(server, client.encode(span(1))) == Answer("ok")
    answer = client.send(server, client.encode(span(2)))
    assert (answer.status, answer.retry_after, server.refused(client.transport, "log_full")) == ("retry", 1, 1)
    server.follower.poll()
    assert server.follower.reader.lag() == {0: 1}
    server.spans()
    server.follower.reader.trim(server.follower.cursors)
    assert client.send(server, client.encode(span(2))) == Answer("ok")
    assert server.spans() == [span(1), span(2)]


def test_memory_is_bounded_under_load_and_every_request_is_kept_or_told_to_retry(receivers, client):
    server = receivers(max_request_bytes=LIMIT)
    gate, body = Gate(server), of_size(client, LIMIT // 2)
    with ThreadPoolExecutor(12) as senders:
        sent = [senders.submit(client.send, server, body) for _ in range(12)]
        eventually(lambda: sum(each.done() for each in sent) >= 7)
        assert server.metric("in_flight_bytes") <= 3 * LIMIT
        gate.open.set()
    answers = [each.result() for each in sent]
    assert {(answer.status, answer.retry_after) for answer in answers} == {("ok", None), ("retry", 1)}
    assert len(server.spans()) == answers.count(Answer("ok")) == 12 - server.refused(client.transport, "overloaded")


def test_a_request_that_waited_too_long_is_told_to_retry(receivers):
    ticks = iter(range(0, 1000, 4))
    server, client = receivers(clock=lambda: next(ticks)), Http(PROTOBUF)
    assert client.send(server, client.encode(span())).status == "retry"


def test_too_many_grpc_calls_are_told_to_retry(receivers, monkeypatch):
    monkeypatch.setattr(grpc_receiver, "_MAX_CALLS", 1)
    server, client = receivers(), Grpc()
    gate = Gate(server)
    with ThreadPoolExecutor() as senders:
        first = senders.submit(client.send, server, client.encode(span(1)))
        assert gate.reached.wait(120)
        assert client.send(server, client.encode(span(2))).status == "retry"
        gate.open.set()
    assert first.result() == Answer("ok")


def test_closing_finishes_what_was_admitted_and_turns_the_rest_away(receivers, client):
    server = receivers()
    gate = Gate(server)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(client.send, server, client.encode(span(1)))
        assert gate.reached.wait(120)
        closing = threads.submit(server.intake.close)
        eventually(lambda: client.send(server, b"hello").status == "retry")
        assert not closing.done()
        gate.open.set()
    assert (first.result(), server.spans()) == (Answer("ok"), [span(1)])
    assert server.refused(client.transport, "shutting_down") == 1


@pytest.mark.parametrize(
    ("error", "status"), [(LogUnavailableError("log_unavailable", "no broker"), "retry"), (KeyError("bug"), "internal")]
)
def test_nothing_is_acknowledged_or_counted_when_the_log_fails(receivers, client, error, status):
    def fail(spans):
        raise error

    server = receivers()
    server.log.append = fail
    assert client.send(server, client.encode(span(1), span(0))).status == status
    assert server.metric("spans_accepted_total", transport=client.transport) == 0
    assert server.metric("spans_rejected_total", transport=client.transport) == 0


def test_http_methods_types_and_encodings(receivers):
    server, body = receivers(max_request_bytes=LIMIT), json.dumps(encode_json([span()])).encode()
    plain = {"Content-Type": JSON}
    halves = gzip.compress(body[:50]) + gzip.compress(body[50:])
    cases = [
        (body, {"Content-Type": "Application/JSON; charset=utf-8", "Content-Encoding": "identity"}, 200, "{}"),
        (b"\xef\xbb\xbf" + body, plain, 200, "{}"),
        (iter([body[:50], body[50:]]), plain, 200, "{}"),
        (zlib.compress(body), plain | {"Content-Encoding": "deflate"}, 200, "{}"),
        (halves, plain | {"Content-Encoding": "GZIP"}, 200, "{}"),
        (body, {}, 415, "Content-Type must be"),
        (body, {"Content-Type": "text/plain"}, 415, "Content-Type must be"),
        (body, plain | {"Content-Encoding": "br"}, 415, "Content-Encoding must be"),
        (body, plain | {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        (gzip.compress(body)[:-4], plain | {"Content-Encoding": "gzip"}, 400, "cut short"),
        (gzip.compress(body), plain, 400, "`Content-Encoding: gzip` is missing"),
        (iter([b" " * LIMIT, body]), plain, 413, "smaller batches"),
    ]
    for sent, headers, status, message in cases:
        response, content = post(server, sent, headers)
        assert (response.status, response.headers["Content-Type"]) == (status, JSON)
        assert message in content.decode()
    response, _ = post(server, None, {}, method="GET")
    assert (response.status, response.headers["Allow"]) == (405, "POST")
    assert (server.spans(), server.refused("http", "unsupported")) == ([span()] * 5, 3)


def test_inflating_gives_bounded_pieces():
    assert [len(piece) for piece in inflate(gzip.compress(bytes(5 * 2**20)), "gzip") if piece] == [2**20] * 5
    with pytest.raises(OtlpError, match="members"):
        list(inflate(gzip.compress(b"") * 10_001, "gzip"))


def started_upload(server, length):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=120)
    head = f"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: {JSON}\r\nContent-Length: {length}\r\n\r\n{{"
    connection.sendall(head.encode())
    return connection


def test_an_upload_that_is_too_large_stalls_or_is_dropped_holds_no_memory(receivers):
    server = receivers(upload_seconds=0.2)
    for length, status in ((10**12, b"413"), (100, b"503")):
        with started_upload(server, length) as connection:
            assert connection.recv(100).split()[1] == status
    started_upload(server, 100).close()
    eventually(lambda: server.refused("http", "timeout") == 2 and server.metric("in_flight_bytes") == 0)


def test_an_upload_that_outlasts_the_drain_is_told_to_retry(receivers, monkeypatch):
    monkeypatch.setattr("faultside_collector._receivers.intake._DRAIN_SECONDS", 0)
    server = receivers()
    with started_upload(server, 2) as connection:
        eventually(lambda: server.metric("in_flight_bytes"))
        server.intake.close()
        connection.sendall(b"}")
        assert connection.recv(100).split()[1] == b"503"


def test_a_grpc_call_that_sends_nothing_is_ended_retryably(receivers):
    server, done = receivers(upload_seconds=0.2), threading.Event()
    with grpc.insecure_channel(server.grpc_address) as channel:
        call = channel.stream_unary(EXPORT).future(iter(done.wait, True), timeout=120)
        assert call.code() is grpc.StatusCode.CANCELLED
        done.set()
    eventually(lambda: server.refused("grpc", "timeout") == 1 and server.metric("in_flight_bytes") == 0)


def test_a_grpc_port_in_use_is_an_error(receivers):
    server = receivers()
    with pytest.raises(OSError, match="in use"):
        GrpcReceiver(server.intake, host="127.0.0.1", port=server.grpc_port)
