"""Metrics and verdicts over OTLP, as an endpoint receives them."""

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._metrics import Metrics, otlp, otlp_metrics
from faultside_classifier._metrics.otlp import MetricsPusher, VerdictExporter
from faultside_classifier._metrics.otlp_verdicts import place
from faultside_classifier._metrics.recorder import Activity
from faultside_collector._otlp import decode_protobuf
from faultside_collector._spans import Span
from faultside_collector._steps import Error, Status, ToolStep
from tests.classifier.metrics.monitoring import sink
from tests.classifier.metrics.runs import RUN_ID, START_NS, at, model, run_of
from tests.support.server import ServerProcess, wait_for

CRASH = {"status": Status.ERROR, "error": Error("AttributeError", "'Order' object has no attribute 'total' \ud800")}


def crashed():
    steps = [model("0b", 1, 2, asks="price"), at(ToolStep, "0c", 2, 3, name="price", **CRASH)]
    run = run_of(*steps, **CRASH)
    return run, Classifier().verdict(run)


def once(sender):
    sender.start()
    sender.stop()


def pushed(received):
    """Each data point, with its metric."""
    requests = [ExportMetricsServiceRequest.FromString(body) for path, _, body in received if path.endswith("metrics")]
    scopes = [scope for request in requests for each in request.resource_metrics for scope in each.scope_metrics]
    metrics = [metric for scope in scopes for metric in scope.metrics]
    return [(metric, point) for metric in metrics for point in getattr(metric, metric.WhichOneof("data")).data_points]


def labels(pairs):
    return {pair.key: pair.value.string_value for pair in pairs}


def test_a_push_holds_what_a_scrape_does(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20abc")
    monkeypatch.setattr(otlp_metrics, "MAX_POINTS_PER_REQUEST", 7)
    metrics = Metrics()
    run, verdict = crashed()
    metrics.closed(Activity.of(run), verdict)
    with sink() as (url, received):
        pusher = MetricsPusher(metrics, f"{url}/otlp/")
        families = metrics.snapshot()
        once(pusher)
    assert {(path, headers["Authorization"]) for path, headers, _ in received} == {("/otlp/v1/metrics", "Basic abc")}
    assert max(len(pushed([request])) for request in received) <= 7
    points = pushed(received)
    numbers = [(m.name, labels(p.attributes), p.as_double) for m, p in points if not m.HasField("histogram")]
    assert numbers == [tuple(s[:3]) for family in families if family.type != "histogram" for s in family.samples]
    assert all(m.sum.is_monotonic == m.name.endswith("_total") for m, _ in points)
    (duration,) = (point for metric, point in points if metric.name == "faultside_run_duration_seconds")
    assert (duration.count, duration.sum, sum(duration.bucket_counts)) == (1, 10, 1)
    assert duration.explicit_bounds[list(duration.bucket_counts).index(1)] == 10
    assert labels(duration.exemplars[0].filtered_attributes) == {"run_id": RUN_ID}
    assert metrics.registry.get_sample_value("faultside_metric_pushes_total", {"result": "sent"}) == 1


def test_each_process_pushes_as_its_own_instance():
    with sink() as (url, received):
        once(MetricsPusher(Metrics(), url))
        once(MetricsPusher(Metrics(), url))
    resources = [ExportMetricsServiceRequest.FromString(body).resource_metrics[0].resource for _, _, body in received]
    assert len({labels(resource.attributes)["service.instance.id"] for resource in resources}) == 2


def test_a_verdict_joins_its_trace_under_the_span_at_fault():
    with sink() as (url, received):
        exporter = VerdictExporter(Metrics(), url)
        exporter.export(place(*crashed()))
        exporter.export(place(*crashed()))
        once(exporter)
    ((path, _, body),) = received
    span, again = decode_protobuf(body)
    assert (path, span.trace_id, span.parent_id) == ("/v1/traces", RUN_ID, "0c".zfill(16))
    assert (span.name, span.status_code, span.end_ns) == ("verdict failed harness", 2, START_NS + 3 * 10**9)
    assert (
        span.attributes["faultside.verdict.mode"] == span.events[0].attributes["faultside.finding.mode"] == "tool.crash"
    )
    assert span.span_id == again.span_id
    (link,) = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans[0].links
    assert link.span_id.hex() == "0a".zfill(16)


def test_what_is_refused_or_does_not_fit_is_counted(monkeypatch):
    monkeypatch.setattr(otlp, "MAX_QUEUED_VERDICTS", 2)
    metrics = Metrics()
    with sink(status=401) as (url, _):
        exporter = VerdictExporter(metrics, url)
        for _ in range(5):
            exporter.export(place(*crashed()))
        once(exporter)
        once(MetricsPusher(metrics, url))
    value = metrics.registry.get_sample_value
    assert [value("faultside_verdict_exports_total", {"result": each}) for each in ("sent", "failed", "dropped")] == [
        0,
        2,
        3,
    ]
    assert value("faultside_metric_pushes_total", {"result": "failed"}) == 1


@pytest.mark.parametrize(
    "url",
    [
        "localhost:4318",
        "",
        "ftp://localhost",
        "http://",
        "http://localhost:port",
        "http://[::1",
        "http://me:hunter2@localhost",
    ],
)
@pytest.mark.parametrize("kind", [MetricsPusher, VerdictExporter])
def test_a_bad_url_is_refused_at_once_and_not_repeated(kind, url):
    with pytest.raises(ValueError, match="OTLP endpoint") as refusal:
        kind(Metrics(), url)
    assert "hunter2" not in str(refusal.value)


def test_serve_sends_both_and_ignores_a_verdict_that_comes_back(tmp_path):
    def agent_span(trace_id):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "desk"}
        return Span(trace_id, "0a" * 8, None, "invoke_agent desk", 1, 2, attributes, resource={"service.name": "shop"})

    with sink() as (url, received):
        options = ("--grace", 0, "--push-metrics", url, "--export-verdicts", url)
        with ServerProcess(tmp_path, *options) as server:
            server.send([agent_span(RUN_ID)])
            (body,) = wait_for(lambda: [body for path, _, body in received if path == "/v1/traces"], "the verdict")
            server.post(body).raise_for_status()
            server.send([agent_span("cd" * 16)])
            server.wait_for_verdict("cd" * 16)
            assert server.verdict(RUN_ID)["revision"] == 0
            assert server.stop() == 0
    exported = [span.trace_id for path, _, body in received if path == "/v1/traces" for span in decode_protobuf(body)]
    assert exported == [RUN_ID, "cd" * 16]
    runs = [point.as_double for metric, point in pushed(received[-1:]) if metric.name == "faultside_runs_total"]
    assert sum(runs) == 2
