"""The whole loop, through `faultside serve` as a real process."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from faultside_collector._spans import Event
from tests.classifier.judge.runs import ROOT, run_id, spans_of
from tests.classifier.judge.test_commands import faultside
from tests.support.judges import HANG, blames
from tests.support.server import ServerProcess, wait_for

GRADER = """
import sys

import faultside
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor

by_sdk, by_event = sys.argv[1:]
faultside.configure(service="grader")
faultside.outcome(False, run_id=by_sdk)
faultside.flush()

provider = LoggerProvider()
provider.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
judged = trace.NonRecordingSpan(trace.SpanContext(int(by_event, 16), 1, is_remote=True))
provider.get_logger("grader").emit(
    event_name="gen_ai.evaluation.result",
    context=trace.set_span_in_context(judged),
    attributes={"gen_ai.evaluation.name": "accuracy", "gen_ai.evaluation.score.label": "fail"},
)
"""


@pytest.fixture
def server(tmp_path):
    with ServerProcess(tmp_path / "data", "--grace", 0.1) as running:
        yield running


def close(server, *numbers, **options):
    for number in numbers:
        server.send(spans_of(number, ask=f"Request {number}.", **options))
    return [server.wait_for_verdict(run_id(number)) for number in numbers]


def test_outcomes_arrive_by_every_route_and_never_move_the_run_counter(server, tmp_path):
    assert server.http.post(f"/api/runs/{run_id(1)}/outcome", json={"success": False}).status_code == 202
    close(server, 1, 2, 3, 4, 5, 6)
    server.http.post(f"/api/runs/{run_id(2)}/outcome", json={"success": False}).raise_for_status()
    environ = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "FAULTSIDE_"))}
    environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = server.url
    subprocess.run([sys.executable, "-c", GRADER, run_id(3), run_id(4)], env=environ, check=True)
    root = spans_of(5)[-1]
    event = Event("gen_ai.evaluation.result", root.end_ns + 10**9, {"gen_ai.evaluation.score.label": "fail"})
    times = {"start_ns": event.time_ns, "end_ns": event.time_ns}
    server.send([replace(root, span_id="e" * 16, parent_id=ROOT, name="grade", attributes={}, events=[event], **times)])
    (tmp_path / "graded.csv").write_text(f"run_id,failed\n{run_id(6)},TRUE\n")
    imported = faultside("outcomes", "import", tmp_path / "graded.csv", "--url", server.url)
    assert imported.stdout == "Imported the outcomes of 1 run.\n"

    wait_for(lambda: server.metric("faultside_late_outcomes_total", reported="failure") == 6, "six late outcomes")
    for number, source in enumerate(("api", "api", "sdk", "evaluation", "evaluation", "file"), 1):
        verdict = server.verdict(run_id(number))
        assert (verdict["outcome"], verdict["fault_side"], verdict["reported_outcome"]) == ("ok", None, "failure")
        assert [
            each["source"] for each in server.http.get(f"/api/runs/{run_id(number)}/history").json()["history"]
        ] == [source]
    assert server.metric("faultside_runs_total") == server.metric("faultside_runs_total", outcome="ok") == 6
    assert server.metric("faultside_false_successes_total") == 6
    assert "faultside_judge_" not in server.http.get("/metrics").text


def test_corrections_go_from_a_server_to_eval(server, tmp_path):
    hidden = {"calls": [("pay", {}, '{"error": "The card was declined."}')], "shown": "{}"}
    first, _ = close(server, 1, 2, **hidden)
    server.http.post(f"/api/runs/{run_id(1)}/label", json={"confirm": True}).raise_for_status()
    server.http.post(f"/api/runs/{run_id(2)}/label", json={"failed": False}).raise_for_status()
    assert server.metric("faultside_findings_total", source="human") == 1

    rows = json.loads(faultside("outcomes", "precision", "--json", "--data", server.data).stdout)["detectors"]
    assert {row["detector"]: row["precision"] for row in rows}[first["root_cause"]["detector"]] == 0.5
    assert "50%" in faultside("outcomes", "precision", "--data", server.data).stdout
    traces, labels = tmp_path / "traces.jsonl", tmp_path / "labels.csv"
    labels.write_bytes(faultside("outcomes", "export", "--csv", "--traces", traces, "--data", server.data).stdout_bytes)
    again = [json.loads(line) for line in faultside("classify", traces, "--json").stdout.splitlines()]
    assert again[0]["root_cause"] == first["root_cause"]
    evaluation = faultside("eval", traces, "--labels", labels)
    assert (evaluation.exit_code, first["root_cause"]["detector"] in evaluation.stdout) == (0, True)

    server.stop()
    refused = faultside("outcomes", "import", labels, "--url", server.url)
    assert (refused.exit_code, "is `faultside serve` running there?" in refused.stderr) == (2, True)


def test_a_hung_judge_holds_up_no_run_and_a_restart_loses_no_job(judges, tmp_path):
    judges.always["m"] = HANG
    judges.opinions["m"] = blames("tool.crash", "the total is 110 euros")
    with ServerProcess(tmp_path / "data", "--grace", 0.1, "--judge", judges.spec(), "--judge-sample", 0) as server:
        close(server, 1, dies=True)
        wait_for(lambda: judges.asked, "the judge to be asked")
        close(server, 2, 3)
        server.http.post(f"/api/runs/{run_id(2)}/outcome", json={"success": False}).raise_for_status()
        assert server.stop() == 0

        judges.always.clear()
        server.start()
        wait_for(lambda: server.metric("faultside_judge_jobs_total", result="failure") == 2, "both judgements")
        verdicts = [server.verdict(run_id(number)) for number in (1, 2, 3)]
        assert [(each["outcome"], each["fault_side"]) for each in verdicts[:2]] == [("failed", "unknown"), ("ok", None)]
        assert [each["judgement"] and each["judgement"]["answer"] for each in verdicts] == ["failure", "failure", None]
        assert verdicts[0]["findings"][-1].items() >= {"source": "judge", "mode": "tool.crash"}.items()
        assert server.metric("faultside_findings_total", source="judge", fault_side="harness") == 2
        assert server.metric("faultside_runs_total") == 0
        assert {asked.record[0]["reported_outcome"] for asked in judges.asked} == {None, "failure"}
