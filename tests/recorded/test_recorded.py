"""Runs recorded from real instrumentation keep their verdicts. `benchmarks/findings_diff.py` shows what changed."""

import json
from dataclasses import replace
from functools import cache

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_collector import _dialects
from faultside_collector._assembly import assemble
from faultside_collector._otlp import decode_json
from faultside_collector._step_reader import read_steps
from faultside_collector._steps import ModelStep
from tests.support.samples import RECORDED, recorded_lines, verdicts

SETS = sorted(str(path.parent.relative_to(RECORDED)) for path in RECORDED.rglob("labels.jsonl"))
MISSES = {line for line in (RECORDED / "misses.txt").read_text().splitlines() if not line.startswith("#")}


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def is_right(verdict, label):
    if not label["failed"]:
        return verdict["outcome"] in ("ok", "recovered", "interrupted")
    return verdict["fault_side"] == label["fault_side"]


@pytest.mark.parametrize("name", SETS)
def test_each_run_gets_the_side_of_its_label(name):
    found = verdicts(RECORDED / name)
    labels = [label for label in rows(RECORDED / name / "labels.jsonl") if label.get("visible") is not False]
    wrong = {
        f"{name}/{each['file']} {each['scenario']}" for each in labels if not is_right(found[each["run_id"]], each)
    }
    assert wrong - MISSES == set()
    assert [each["run_id"] for each in found.values() if "unread_spans" in {gap["kind"] for gap in each["gaps"]}] == []


@pytest.mark.parametrize("name", ["files", "providers"])
def test_each_file_gets_the_verdict_expected(name):
    wrong = set()
    for row in rows(RECORDED / name / "expected.jsonl"):
        *_, last = found = verdicts(RECORDED / name / row["file"]).values()
        got = last | {"runs": len(found), "mode": last["root_cause"] and last["root_cause"]["mode"]}
        for key in row.keys() & {"runs", "outcome", "fault_side", "mode"}:
            if got[key] not in (row[key] if isinstance(row[key], list) else [row[key]]):
                wrong.add(f"{name}/{row['file']}")
    assert wrong - MISSES == set()


@cache
def traces(path):
    found = {}
    for request in recorded_lines(path):
        for span in decode_json(request):
            found.setdefault(span.trace_id, []).append(span)
    return found


def test_every_dialect_reads_some_recorded_span():
    paths = [*RECORDED.rglob("*.otlp.jsonl.gz"), *(RECORDED / "providers").glob("*.json")]
    spans = [span for path in paths for trace in traces(path).values() for span in trace]

    def reads(dialect, span):
        marked = span.scope.startswith(dialect.scopes) or not span.attributes.keys().isdisjoint(dialect.attributes)
        return marked and dialect.read(span)

    assert [name for name, each in _dialects.BUILT_IN.items() if not any(reads(each, span) for span in spans)] == []


def cut_at(limit):
    def cut(attributes):
        return {name: value[:limit] if isinstance(value, str) else value for name, value in attributes.items()}

    return lambda spans: [replace(span, attributes=cut(span.attributes)) for span in spans]


def in_milliseconds(spans):
    return [replace(s, start_ns=s.start_ns // 10**6 * 10**6, end_ns=s.end_ns // 10**6 * 10**6) for s in spans]


@pytest.mark.parametrize("damage", [cut_at(256), cut_at(2048), in_milliseconds], ids=["256", "2048", "ms"])
@pytest.mark.parametrize("name", ["shapes", "stacks"])
def test_no_healthy_run_fails_for_what_a_backend_did_to_its_spans(name, damage):
    classifier, failed = Classifier(), []
    for label in rows(RECORDED / name / "labels.jsonl"):
        if not label["failed"]:
            spans = damage(traces(RECORDED / name / label["file"])[label["run_id"]])
            if classifier.verdict(assemble("run", read_steps(spans))).outcome == "failed":
                failed.append(f"{label['file']} {label['scenario']}")
    assert failed == []


OPENINFERENCE = ["stacks/agno", "stacks/crewai", "stacks/dspy", "stacks/llamaindex", "frameworks/basic/smolagents"]


@pytest.mark.parametrize("name", [*OPENINFERENCE, "frameworks/basic/openai_agents", "real-bugs/oa_approval_ignored"])
def test_spans_that_an_export_left_without_their_scope_get_the_same_verdicts(name):
    classifier = Classifier()

    def gist(spans):
        verdict = classifier.verdict(assemble("run", read_steps(spans)))
        return verdict.outcome, verdict.fault_side, verdict.input_tokens, [found.mode for found in verdict.findings]

    for spans in traces(RECORDED / f"{name}.otlp.jsonl.gz").values():
        assert gist([replace(span, scope="") for span in spans]) == gist(spans)


@pytest.mark.parametrize("name", ["frameworks/hard", "shapes", "stacks"])
def test_no_healthy_run_pages_for_one_lost_model_span(name):
    classifier, paged = Classifier(), []
    for label in rows(RECORDED / name / "labels.jsonl"):
        steps = [] if label["failed"] else list(read_steps(traces(RECORDED / name / label["file"])[label["run_id"]]))
        for lost in [step for step in steps if isinstance(step, ModelStep)][:3]:
            verdict = classifier.verdict(assemble("run", [step for step in steps if step is not lost]))
            if verdict.fault_side == "harness" and verdict.root_cause.basis == "structure":
                paged.append(f"{label['file']} {label['scenario']}: {verdict.root_cause.summary}")
    assert paged == []
