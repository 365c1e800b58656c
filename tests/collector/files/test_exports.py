"""Spans that another tool exported give the verdicts of the spans themselves."""

import json
from datetime import UTC, datetime

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from faultside_collector._otlp import decode_json
from tests.support.samples import FILES, RECORDED, cli, one_run, read, recorded_lines, sample, verdicts, write

SECRET = "sk-" + "A1b2" * 8


def gist(path):
    return {
        run_id: (
            each["outcome"],
            each["fault_side"],
            [found["mode"] for found in each["findings"]],
            each["input_tokens"],
        )
        for run_id, each in verdicts(path).items()
    }


def iso(time_ns):
    return datetime.fromtimestamp(time_ns // 10**9, UTC).strftime("%Y-%m-%dT%H:%M:%S.") + f"{time_ns % 10**9:09}Z"


def tags(attributes):
    return [{"key": key, "value": value} for key, value in attributes.items()]


def as_jaeger(span):
    status = {"error": True, "otel.status_description": span.status_message} if span.status_code == 2 else {}
    return {
        "traceID": span.trace_id.lstrip("0"),
        "spanID": span.span_id,
        "operationName": span.name,
        "references": [{"refType": "CHILD_OF", "spanID": span.parent_id}] if span.parent_id else None,
        "startTime": span.start_ns // 1000,
        "duration": (span.end_ns - span.start_ns) // 1000,
        "tags": tags({**span.attributes, **status, "otel.scope.name": span.scope}),
        "logs": [
            {"timestamp": event.time_ns // 1000, "fields": tags({"event": event.name, **event.attributes})}
            for event in span.events
        ],
        "processID": "p1",
    }


def nested(attributes):
    """As Phoenix stores them: an object for each dot, and a list where the names are numbers."""

    def listed(node):
        if not isinstance(node, dict):
            return node
        if all(key.isdigit() for key in node):
            return [listed(node[key]) for key in sorted(node, key=int)]
        return {key: listed(item) for key, item in node.items()}

    tree = {}
    for key, value in attributes.items():
        *path, last = key.split(".")
        node = tree
        for part in path:
            node = node.setdefault(part, {})
        node[last] = float(value) if type(value) is int else value
    return listed(tree) if tree else {}


def as_phoenix(span):
    return {
        "name": span.name,
        "context.trace_id": span.trace_id,
        "context.span_id": span.span_id,
        "parent_id": span.parent_id or float("nan"),
        "start_time": iso(span.start_ns),
        "end_time": iso(span.end_ns),
        "status_code": ("UNSET", "OK", "ERROR")[span.status_code],
        "status_message": span.status_message,
        "events": [{"name": e.name, "timestamp": iso(e.time_ns), "attributes": e.attributes} for e in span.events],
        "attributes.unused": None,
    } | {f"attributes.{key}": value for key, value in nested(span.attributes).items()}


def by_column(rows):
    columns = {key for row in rows for key in row}
    return [{key: {row["context.span_id"]: row.get(key) for row in rows} for key in columns}]


def as_cloudwatch(span):
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": span.name,
        "startTimeUnixNano": span.start_ns,
        "endTimeUnixNano": span.end_ns,
        "attributes": span.attributes,
        "scope": {"name": span.scope},
        "status": {"code": ("UNSET", "OK", "ERROR")[span.status_code], "message": span.status_message},
        "events": [{"name": e.name, "timeUnixNano": e.time_ns, "attributes": e.attributes} for e in span.events],
    }


def in_a_tree(spans):
    def node(span):
        return as_cloudwatch(span) | {"children": [node(each) for each in spans if each.parent_id == span.span_id]}

    traces = {span.trace_id: {"root_spans": [node(span)]} for span in spans if span.parent_id is None}
    return [{"total_span_count": len(spans), "traces": traces}]


EXPORTS = {
    "Jaeger": lambda spans: [{"data": [{"traceID": "1", "spans": list(map(as_jaeger, spans)), "processes": {}}]}],
    "Phoenix": lambda spans: list(map(as_phoenix, spans)),
    "Phoenix by column": lambda spans: by_column(list(map(as_phoenix, spans))),
    "CloudWatch": lambda spans: list(map(as_cloudwatch, spans)),
    "AgentCore's toolkit": in_a_tree,
}


@pytest.fixture(scope="module")
def original():
    path = RECORDED / "stacks" / "dspy.otlp.jsonl.gz"
    expected = gist(path)
    assert {"ok", "failed"} <= {outcome for outcome, *_ in expected.values()}
    return [span for request in recorded_lines(path) for span in decode_json(request)], expected


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_gives_the_verdicts_of_its_spans(tmp_path, original, tool):
    spans, expected = original
    assert gist(write(tmp_path / "export", EXPORTS[tool](spans))) == expected


def test_the_attributes_that_phoenix_adds_do_not_replace_those_that_it_was_sent(tmp_path):
    path = RECORDED / "shapes" / "maf.otlp.jsonl.gz"
    spans = [span for request in recorded_lines(path) for span in decode_json(request)]
    kinds = {"chat": "LLM", "execute_tool": "TOOL", "invoke_agent": "AGENT"}
    rows = [as_phoenix(span) | {"span_kind": kinds.get(span.attributes.get("gen_ai.operation.name"))} for span in spans]
    assert gist(write(tmp_path / "export", rows)) == gist(path)


@pytest.mark.parametrize("start", [1767261600, 1767261600.0, 1767261600000, "1767261600000000", "2026-01-01 11:00+01"])
def test_times_in_any_unit(tmp_path, start):
    span = sample("halo_flat/healthy.jsonl")[0] | {"start_time": start}
    assert one_run(tmp_path, [span]).root.start_ns == 1767261600 * 10**9


def test_an_id_of_another_kind_stays_the_runs_id(tmp_path):
    (trace,) = sample("langfuse_ui/healthy.json")
    run = one_run(tmp_path, json.dumps(trace).replace(trace["trace"]["id"], "Order-17"))
    assert (run.id, len(run.steps)) == ("Order-17", 4)


def test_exports_are_redacted(tmp_path):
    run = one_run(tmp_path, (FILES / "halo_flat/healthy.jsonl").read_text().replace("When does", SECRET))
    assert run.root.input.text.startswith("[REDACTED]")


def test_langfuse_before_traces_had_a_root_observation(tmp_path):
    (trace,) = sample("langfuse_ui/healthy.json")
    trace["observations"] = [each | {"parentObservationId": None} for each in trace["observations"][1:]]
    run = one_run(tmp_path, [trace])
    assert (len(run.children[run.root.id]), run.partial) == (3, False)


def test_a_langfuse_trace_that_has_not_ended_is_incomplete(tmp_path):
    (trace,) = sample("langfuse_ui/healthy.json")
    trace["observations"][0]["endTime"] = None
    assert one_run(tmp_path, [trace]).root is None


def test_a_page_of_langfuse_observations(tmp_path):
    (trace,) = sample("langfuse_ui/failing.json")
    page = write(tmp_path / "page", [{"data": trace["observations"], "meta": {}}])
    assert gist(page) == gist(FILES / "langfuse_ui/failing.json")


def test_tempos_second_api(tmp_path):
    (trace,) = sample("tempo/failing.json")
    wrapped = write(tmp_path / "trace", [{"trace": {"resourceSpans": trace["batches"]}}])
    assert gist(wrapped) == gist(FILES / "tempo/failing.json")
    bare = write(tmp_path / "spans", trace["batches"][0]["instrumentationLibrarySpans"][0]["spans"])
    assert gist(bare) == gist(wrapped)


SPANS, LOGS = (RECORDED / "stacks" / f"otelv2.{kind}.jsonl.gz" for kind in ("otlp", "logs"))


def said(*paths):
    runs, problems = read(*paths)
    assert problems == []
    return {run.id: [[message.text for message in turn.step.messages or ()] for turn in run.turns] for run in runs}


def test_log_records_join_their_spans_across_files_in_either_order(tmp_path):
    joined = said(SPANS, LOGS)
    assert joined != said(SPANS)
    assert said(LOGS, SPANS) == joined
    assert said(LOGS, SPANS, write(tmp_path / "again", LOGS.read_bytes())) == joined


def test_log_records_as_protobuf(tmp_path):
    data = b""
    for request in recorded_lines(LOGS):
        records = [
            each for one in request["resourceLogs"] for scope in one["scopeLogs"] for each in scope["logRecords"]
        ]
        ids = [(record.pop("traceId"), record.pop("spanId")) for record in records]
        message = ParseDict(request, ExportLogsServiceRequest())
        parsed = [each for one in message.resource_logs for scope in one.scope_logs for each in scope.log_records]
        for record, (trace_id, span_id) in zip(parsed, ids, strict=True):
            record.trace_id, record.span_id = bytes.fromhex(trace_id), bytes.fromhex(span_id)
        data += message.SerializeToString()
    assert said(SPANS, write(tmp_path / "logs.pb", data)) == said(SPANS, LOGS)


def test_log_records_without_their_spans():
    result = cli("classify", LOGS)
    assert (result.exit_code, "give their spans' file too" in result.stderr) == (2, True)
