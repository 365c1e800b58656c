"""Whatever happens on the way, each run ends with the verdict that `classify` gives it, counted once."""

import json
import random
from contextlib import contextmanager, suppress

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._metrics import Metrics
from faultside_classifier._store import StoreError, StoreUnavailable
from faultside_classifier._store.traces import Conflict
from faultside_classifier._stream import Worker
from faultside_collector import _dialects
from faultside_collector._log import Polled, Record
from faultside_collector._otlp import encode_json, encode_protobuf
from tests.support.pipeline import Agent, classified, comparable, sample_run
from tests.support.server import metric_sum


@contextmanager
def failing_commit(store, monkeypatch):
    """Every transaction does all its work, and is then rolled back."""
    real = store.write

    @contextmanager
    def write():
        with real() as session:
            yield session
            raise StoreUnavailable("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(store, "write", write)
        yield


@pytest.mark.parametrize("seed", range(8))
def test_duplicates_shuffling_late_spans_and_restarts_change_no_verdict(make_pipeline, monkeypatch, seed):
    rng = random.Random(seed)
    pipeline = make_pipeline(
        grace=2,
        idle=rng.choice([6, 40]),
        cache_bytes=rng.choice([0, 30_000, 10**8]),
        window=rng.choice([2, 16]),
        open_runs=rng.choice([4, 100]),
    )
    runs = [sample_run(rng) for _ in range(15)]
    spans = [span for run in runs for span in run]
    spans += rng.choices(spans, k=len(spans) // 3)
    disorder = rng.choice([3, 30, 3000])
    spans = [span for _, span in sorted(enumerate(spans), key=lambda entry: entry[0] + rng.uniform(0, disorder))]
    while spans:
        size = rng.randint(1, 15)
        pipeline.append(*spans[:size])
        del spans[:size]
        match rng.choice(["lag", "turn", "turn", "wait", "restart", "outage"]):
            case "turn":
                pipeline.worker.turn()
            case "wait":
                pipeline.wait(rng.uniform(0, 8))
            case "restart":
                pipeline.restart()
            case "outage":
                pipeline.now += rng.uniform(0, 4)
                with failing_commit(pipeline.store, monkeypatch), suppress(StoreUnavailable):
                    pipeline.settle()
    pipeline.wait(45)

    for run in runs:
        verdict = pipeline.verdict(run[0].trace_id)
        assert comparable(verdict.to_dict()) == classified(run, pipeline.classifier)
        standing = pipeline.rows("SELECT finding_id FROM findings WHERE run_id = ? AND withdrawn = 0", verdict.run_id)
        assert sorted(row[0] for row in standing) == sorted(finding.id for finding in verdict.findings)
    assert pipeline.count("runs") == pipeline.metric("faultside_runs_total") == len(runs)
    assert pipeline.count("findings") == pipeline.metric("faultside_findings_total") > 0
    assert pipeline.metric("faultside_open_runs") == pipeline.log.backlog_bytes == 0


def test_a_transaction_that_fails_counts_nothing(pipeline, monkeypatch):
    agent = Agent()
    pipeline.settle()
    pipeline.append(agent.tool("planted"), agent.root(span_count=2))
    with failing_commit(pipeline.store, monkeypatch), pytest.raises(StoreUnavailable):
        pipeline.settle()
    assert pipeline.metric("faultside_runs_total") == pipeline.metric("faultside_findings_total") == 0
    assert pipeline.count("cursors") == pipeline.count("chunks") == 0
    pipeline.settle()
    assert pipeline.metric("faultside_runs_total") == pipeline.metric("faultside_findings_total") == 1


class ScriptedLog:
    """Hands a worker the given records, as a topic that another producer feeds would."""

    identity = "scripted"

    def __init__(self, pipeline, partitions=(0,)):
        self._pipeline = pipeline
        self._partitions = partitions
        self._next = Polled(assigned=partitions)
        self.metrics = Metrics()
        self.worker = Worker(
            self, pipeline.store, pipeline.classifier, self.metrics, pipeline.limits, clock=lambda: pipeline.now
        )
        self.worker.turn()

    def deliver(self, *payloads, offset=0, partition=0):
        now = self._pipeline.now
        records = [Record(partition, offset + i, now, data, redacted=False) for i, data in enumerate(payloads)]
        self._next = Polled(records=records, clocks=dict.fromkeys(self._partitions, now))
        self.worker.turn()

    def metric(self, name, **labels):
        return metric_sum(self.metrics.render()[0].decode(), name, **labels)

    def poll(self, timeout):
        polled, self._next = self._next, Polled()
        return polled

    def reader(self):
        return self

    def lag(self):
        return {}

    def seek(self, partition, cursor):
        pass

    def trim(self, cursors):
        pass


def test_a_worker_that_lost_its_partition_cannot_commit(pipeline):
    agent = Agent()
    first, last = encode_protobuf([agent.tool("planted")]), encode_protobuf([agent.root(span_count=2)])
    zombie = ScriptedLog(pipeline)
    zombie.deliver(first)
    heir = ScriptedLog(pipeline)
    heir.deliver(last, offset=1)
    with pytest.raises(Conflict):
        zombie.deliver(last, offset=1)
    assert (zombie.metric("faultside_runs_total"), heir.metric("faultside_runs_total")) == (0, 1)


def test_a_worker_that_lost_its_partition_cannot_close_a_run_from_its_stale_copy(make_pipeline):
    pipeline, agent = make_pipeline(idle=4), Agent()
    zombie = ScriptedLog(pipeline)
    zombie.deliver(encode_protobuf([agent.tool()]))
    ScriptedLog(pipeline).deliver(encode_protobuf([agent.root(span_count=2)]), offset=1)
    pipeline.now += 5
    zombie.deliver()
    assert zombie.metric("faultside_runs_total") == 0
    assert (pipeline.verdict(agent.id).outcome, pipeline.verdict(agent.id).revision) == ("ok", 0)


def test_a_trace_split_over_two_workers_is_joined_and_noticed(make_pipeline):
    pipeline, agent = make_pipeline(grace=1, idle=4), Agent()
    spans = [agent.tool(), agent.tool("planted"), agent.root()]
    one, other = ScriptedLog(pipeline, [0]), ScriptedLog(pipeline, [1])
    one.deliver(encode_protobuf(spans[:1]))
    other.deliver(encode_protobuf(spans[1:]), partition=1)
    pipeline.now += 5
    one.deliver()
    other.deliver()
    assert comparable(pipeline.verdict(agent.id).to_dict()) == classified(spans, pipeline.classifier)
    assert one.metric("faultside_runs_total") + other.metric("faultside_runs_total") == 1
    assert other.metric("faultside_split_traces_total") == 1


def test_records_that_cannot_be_decoded_are_set_aside_and_the_stream_goes_on(pipeline):
    agent, log = Agent(), ScriptedLog(pipeline)
    whole = encode_protobuf([agent.tool(), agent.root(span_count=2)])
    log.deliver(b"\xff\xff password=hunter2hunter2", whole[:-9], b'{"resourceSpans": ', b"", whole, offset=40)
    assert pipeline.verdict(agent.id).outcome == "ok"
    assert log.metric("faultside_quarantined_total", reason="record") == 3
    noted = pipeline.rows("SELECT origin, error FROM quarantine ORDER BY id")
    assert [origin for origin, _ in noted] == [f"partition 0, offset {offset}" for offset in (40, 41, 42)]
    assert "hunter2" not in str(noted)
    assert pipeline.rows("SELECT position FROM cursors") == [(45,)]


@pytest.mark.parametrize("encode", [encode_protobuf, lambda spans: json.dumps(encode_json(spans)).encode()])
def test_another_producers_secrets_never_reach_the_store(pipeline, encode):
    agent, secret = Agent(), "sk-proj-" + "Ab3dEf6hIj9lMn0p" * 3
    spans = [agent.tool(error=f"AuthError: {secret} was refused"), agent.root(span_count=2), Agent().tool()]
    ScriptedLog(pipeline).deliver(encode(spans))
    stored = [*pipeline.stored(agent.id), *pipeline.rows("SELECT verdict FROM runs")]
    assert len(stored) == 4
    assert "was refused" in str(stored)
    assert secret not in str(stored)


def test_a_run_that_crashes_the_classifier_is_set_aside_and_the_stream_goes_on(pipeline):
    bad, good = Agent(), Agent()
    pipeline.send(bad.tool("poison"), good.tool())
    pipeline.send(bad.root(), good.root())
    pipeline.wait(8)
    verdict = pipeline.verdict(bad.id)
    assert (verdict.outcome, [gap.kind for gap in verdict.gaps]) == ("incomplete", ["not_classified"])
    assert pipeline.verdict(good.id).outcome == "ok"
    assert pipeline.metric("faultside_quarantined_total", reason="run") == 1
    assert pipeline.metric("faultside_runs_total") == 2
    [(origin, error)] = pipeline.rows("SELECT origin, error FROM quarantine")
    assert bad.id in origin
    assert error.startswith("RuntimeError: the classifier choked (pipeline.py:")


def test_a_span_that_crashes_its_reader_costs_only_itself(pipeline, monkeypatch):
    real = _dialects.read_step
    monkeypatch.setattr(_dialects, "read_step", lambda span: 1 / 0 if "odd" in span.name else real(span))
    agent = Agent()
    pipeline.send(agent.tool("odd"), agent.tool(), agent.root(span_count=3))
    verdict = pipeline.verdict(agent.id)
    assert (verdict.outcome, "unread_spans" in {gap.kind for gap in verdict.gaps}) == ("incomplete", True)
    assert "lookup" in {edge.callee for edge in verdict.edges}
    assert pipeline.metric("faultside_quarantined_total", reason="span") == 1


@pytest.mark.parametrize(
    "text", ["nul \0 byte", "'; DROP TABLE runs; -- ? %s {}", "é" * 20_000, '"\\ud800"', '{"error": "\\ud800 \\u0000"}']
)
def test_any_text_can_be_stored(make_pipeline, text):
    pipeline, agent = make_pipeline(classifier=Classifier()), Agent(service=text)
    tool = agent.tool(text, result=text, error=f"KeyError: {text}")
    spans = [agent.http(text, 503, parent=tool.span_id), tool, agent.tool(result=text), agent.root(error=text)]
    spans[-1].attributes |= {"gen_ai.conversation.id": text, "gen_ai.usage.input_tokens": 2**63 - 1}
    spans[-1].end_ns = 2**64 - 1
    for span in spans:
        pipeline.send(span)
    pipeline.wait(8)
    assert pipeline.verdict(agent.id).outcome == "failed"
    assert pipeline.count("quarantine") == 0


def test_a_verdict_that_the_store_refuses_holds_up_no_other(pipeline):
    with pipeline.store.write() as session:
        session.script("CREATE UNIQUE INDEX refuses_a_second ON findings (detector) WHERE detector = 'planted_fault'")
    first, refused, bystander = Agent(), Agent(), Agent()
    pipeline.send(first.tool("planted"))
    pipeline.append(refused.tool("planted"), bystander.tool(), refused.root(), bystander.root())
    for _ in range(20):
        with suppress(StoreError):
            pipeline.wait(1)
    assert pipeline.verdict(bystander.id).outcome == "ok"
    assert [gap.kind for gap in pipeline.verdict(refused.id).gaps] == ["not_classified"]
    [(origin, error)] = pipeline.rows("SELECT origin, error FROM quarantine")
    assert refused.id in origin
    assert "unique" in error.lower()
    assert pipeline.metric("faultside_runs_total") == 2
