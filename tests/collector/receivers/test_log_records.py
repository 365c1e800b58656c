"""Log records on real sockets, and the path that Langfuse's SDK posts to."""

import json

import grpc
import httpx
import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from faultside_collector._otlp import LOGS, TRACES, encode_protobuf, signal_of
from faultside_collector._spans import Event
from faultside_console._access import Access
from tests.support.log_records import document, evaluation, protobuf, record
from tests.support.otlp import span

PROTOBUF, JSON = "application/x-protobuf", "application/json"


def post(server, body, media_type):
    return httpx.post(f"{server.base}/v1/logs", content=body, headers={"Content-Type": media_type}, timeout=120)


def as_json(server, records):
    return json_format.Parse(post(server, json.dumps(document(*records)), JSON).text, ExportLogsServiceResponse())


def as_protobuf(server, records):
    return ExportLogsServiceResponse.FromString(post(server, protobuf(*records), PROTOBUF).content)


def by_grpc(server, records):
    with grpc.insecure_channel(server.grpc_address) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
        return ExportLogsServiceResponse.FromString(export(protobuf(*records), timeout=120))


@pytest.mark.parametrize("send", [as_json, as_protobuf, by_grpc])
def test_genai_events_reach_the_log_redacted_and_no_other_record_does(receivers, send):
    server, chat = receivers(), span(7, 3)
    records = [
        record("gen_ai.user.message", chat, {"content": "password=hunter2", "api_key": "abc"}),
        record("app.started", chat, "a private line"),
        record("", chat, {"index": 0}, at=2, event__name="gen_ai.choice"),
        record("gen_ai.user.message", None, "about no span"),
    ]
    assert send(server, records).partial_success.rejected_log_records == 2
    assert not send(server, []).HasField("partial_success")
    [carrier] = server.spans()
    assert (carrier.trace_id, carrier.parent_id) == (chat.trace_id, chat.span_id)
    assert carrier.events == [
        Event("gen_ai.user.message", 1, {"body": {"content": "password=[REDACTED]", "api_key": "[REDACTED]"}}),
        Event("gen_ai.choice", 2, {"body": {"index": 0}}),
    ]
    assert [server.metric("log_records_total", result=result) for result in ("kept", "ignored")] == [2, 2]
    assert server.metric("spans_accepted_total", transport="http") == 0


def test_bad_requests_are_refused(receivers):
    server = receivers()
    bad_id = json.dumps(document({"traceId": "xyz"}))
    cases = [("text/plain", b""), (JSON, b"{"), (JSON, b"7"), (JSON, b"\xff"), (PROTOBUF, b"\xff\xff"), (JSON, bad_id)]
    assert [post(server, body, media_type).status_code for media_type, body in cases] == [415, *[400] * 5]
    assert "log record 1: traceId must be hex" in post(server, bad_id, JSON).text


def test_a_request_without_a_label_is_known_by_its_shape():
    assert signal_of(protobuf(evaluation("pass"))) is signal_of(protobuf({"observedTimeUnixNano": "5"})) is LOGS
    assert signal_of(encode_protobuf([span()])) is signal_of(b"") is signal_of(b"\xff") is TRACES


def test_langfuses_sdk_gives_the_send_token_as_its_secret_key(receivers):
    server = receivers(Access(send_token="send-0123456789abcdef", read_token="read-0123456789abcdef"))

    def status(secret_key):
        url, headers = f"{server.base}/api/public/otel/v1/traces", {"Content-Type": PROTOBUF}
        return httpx.post(url, content=encode_protobuf([span()]), headers=headers, auth=("pk", secret_key)).status_code

    assert [status("read-0123456789abcdef"), status("send-0123456789abcdef")] == [401, 200]
    assert server.spans() == [span()]
