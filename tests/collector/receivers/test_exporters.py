"""The stock OpenTelemetry exporters for Python and JavaScript, against the receivers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter as GrpcLogExporter
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter as HttpLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from faultside_collector._log import LogUnavailableError
from faultside_console._access import Access
from tests.support.certificates import self_signed

TOKEN = "send-0123456789abcdef"
ATTRIBUTES = {"text": "é😀", "count": 3, "ratio": 0.5, "no": False, "list": ["a", "b"]}


@pytest.fixture(params=["http", "grpc"])
def transport(request):
    return request.param


def export(server, transport, certificate=None):
    """Sends one span, and returns it if the exporter reports success."""
    if transport == "http":
        exporter = HttpExporter(server.url, certificate_file=certificate and str(certificate), timeout=60)
    else:
        credentials = certificate and grpc.ssl_channel_credentials(certificate.read_bytes())
        exporter = GrpcExporter(server.grpc_address, insecure=not certificate, credentials=credentials, timeout=60)
    span = TracerProvider().get_tracer("python-test").start_span("chat", attributes=ATTRIBUTES)
    span.end()
    try:
        return span if exporter.export([span]) is SpanExportResult.SUCCESS else None
    finally:
        exporter.shutdown()


def refuse_at_first(server, times):
    append, refusals = server.log.append, [LogUnavailableError("log_unavailable", "not yet") for _ in range(times)]

    def flaky(spans):
        if refusals:
            raise refusals.pop()
        return append(spans)

    server.log.append = flaky


@pytest.mark.parametrize(
    ("transport", "compression"), [("http", ""), ("http", "gzip"), ("http", "deflate"), ("grpc", ""), ("grpc", "gzip")]
)
def test_python_exports(receivers, transport, compression, monkeypatch):
    if compression:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    server = receivers()
    sent = export(server, transport)
    [arrived] = server.spans()
    assert (arrived.trace_id, arrived.start_ns) == (f"{sent.context.trace_id:032x}", sent.start_time)
    assert (arrived.attributes, arrived.scope) == (ATTRIBUTES, "python-test")


def test_python_retries_a_refusal(receivers, transport):
    server = receivers()
    refuse_at_first(server, 1)
    assert export(server, transport)
    assert (len(server.spans()), server.refused(transport, "log_unavailable")) == (1, 1)


@pytest.mark.service
def test_python_exports_over_tls_with_the_send_token_only(receivers, transport, tmp_path, monkeypatch):
    made = self_signed(tmp_path)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(made.cert))  # where it is set, it wins over the exporter's own file
    access = Access(send_token=TOKEN, read_token=TOKEN[::-1], tls_cert=made.cert, tls_key=made.key)
    access.check()
    server = receivers(access)
    assert not export(server, transport, made.cert)
    for token, is_accepted in ((TOKEN[::-1], False), (TOKEN, True)):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"authorization=Bearer%20{token}")
        assert bool(export(server, transport, made.cert)) is is_accepted
    assert (len(server.spans()), server.refused(transport, "unauthenticated")) == (1, 2)


@pytest.fixture
def send_from_node(request):
    modules = request.config.rootpath / ".cache" / "otel-js" / "node_modules"
    if not shutil.which("node") or not modules.is_dir():
        pytest.skip("needs Node and the OpenTelemetry JavaScript SDK: run .ci/install/otel-js.sh")

    def send(exporters):
        command = ["node", Path(__file__).with_name("send_spans.js"), json.dumps(exporters)]
        environment = {"PATH": os.environ["PATH"], "NODE_PATH": str(modules)}
        return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)

    return send


@pytest.mark.service
def test_javascript_gives_the_same_spans_by_every_route(receivers, send_from_node):
    server = receivers()
    urls = {"http": server.url, "proto": server.url, "grpc": f"http://{server.grpc_address}"}
    root = send_from_node(
        [[kind, {"url": url, "compression": c}] for kind, url in urls.items() for c in ("none", "gzip")]
    )
    child, parent = server.spans()[:2]
    assert server.spans() == [child, parent] * 6
    assert (child.trace_id, child.parent_id, parent.parent_id) == (root["traceId"], root["spanId"], None)
    assert child.attributes == ATTRIBUTES | {"halved": "\ufffd"}
    assert (child.status_code, child.events[0].attributes["exception.type"]) == (2, "TypeError")


@pytest.mark.service
def test_javascript_retries_a_refusal_over_http(receivers, send_from_node):
    server = receivers()
    refuse_at_first(server, 2)
    send_from_node([["http", {"url": server.url}], ["proto", {"url": server.url}]])
    assert (len(server.spans()), server.refused("http", "log_unavailable")) == (4, 2)


def test_pythons_log_exporters(receivers, transport):
    server, provider = receivers(), LoggerProvider()
    if transport == "http":
        exporter = HttpLogExporter(f"{server.base}/v1/logs", timeout=60)
    else:
        exporter = GrpcLogExporter(server.grpc_address, insecure=True, timeout=60)
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    with TracerProvider().get_tracer("python-test").start_as_current_span("chat") as span:
        provider.get_logger("python-test").emit(event_name="gen_ai.user.message", body={"content": "é😀"})
    provider.shutdown()
    [carrier] = server.spans()
    assert carrier.parent_id == f"{span.context.span_id:016x}"
    assert [(event.name, event.attributes) for event in carrier.events] == [
        ("gen_ai.user.message", {"body": {"content": "é😀"}})
    ]
