"""Content and evaluations that come as log records, in any order."""

import gzip
import json
from dataclasses import replace

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.detector import detector
from faultside_classifier._store.spans import load_run
from faultside_classifier._store.unread import seen_since
from faultside_classifier._stream.evaluations import EvaluationsOnly
from faultside_collector import _dialects
from faultside_collector._otlp import OtlpError, decode_json, encode_json
from faultside_collector._otlp.decode import decode_batch
from faultside_collector._otlp.from_json import read_document
from faultside_collector._runs import Run
from faultside_collector._spans import Event
from faultside_collector._step_reader import read_steps
from faultside_collector._steps import ModelStep, Step, Unread
from tests.support.log_records import document, evaluation, record
from tests.support.paths import ROOT
from tests.support.pipeline import Agent, classified, comparable

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["stop"]}


def log(pipeline, *records):
    pipeline.log.append(read_document(document(*records)).spans)
    pipeline.settle()


def records_of(chat):
    """The user says the same twice, within one tick of the clock."""
    asked = record("gen_ai.user.message", chat, content="again")
    return [asked, asked, record("gen_ai.choice", chat, at=2, message=json.dumps({"content": "Done."}))]


def said(steps):
    calls = [step for step in steps if isinstance(step, ModelStep)]
    return [([message.text for message in call.messages or ()], call.reply and call.reply.text) for call in calls]


@pytest.mark.parametrize(("calls", "cache_bytes"), [(1, 10**8), (1, 0), (20, 10**8)])
@pytest.mark.parametrize("order", ["asked reply span root", "span asked reply root", "reply span root close asked"])
def test_records_join_their_span_in_any_order_and_only_once(make_pipeline, order, calls, cache_bytes):
    judged = []

    @detector("tool.crash", on=Run)
    def watcher(run):
        """Records what the verdict is given."""
        judged.append(said(run.steps))

    pipeline, agent = make_pipeline(classifier=Classifier(plugins=[watcher]), cache_bytes=cache_bytes), Agent()
    chats, root = [agent.span("chat", CHAT) for _ in range(calls)], agent.root()
    actions = {
        "asked": lambda: log(pipeline, *(each for chat in chats for each in records_of(chat)[:2])),
        "reply": lambda: log(pipeline, *(records_of(chat)[2] for chat in chats)),
        "span": lambda: pipeline.send(*chats),
        "root": lambda: pipeline.send(root),
        "close": lambda: pipeline.wait(8),
    }
    for action in order.split():
        actions[action]()
    log(pipeline, *records_of(chats[0]))  # sent again, in another batch
    pipeline.wait(8)
    assert judged[-1] == [(["again", "again"], "Done.")] * calls
    with pipeline.store.read() as session:
        assert said(load_run(session, agent.id).steps) == judged[-1]
    assert said(read_steps(decode_json(encode_json(pipeline.stored(agent.id))))) == judged[-1]
    revision = pipeline.verdict(agent.id).revision
    actions["reply"]()
    pipeline.wait(8)
    assert (pipeline.verdict(agent.id).revision, pipeline.metric("faultside_runs_total")) == (revision, 1)


def test_a_message_that_is_both_an_event_and_a_record_counts_once():
    chat = Agent().span("chat", CHAT, events=[Event("gen_ai.user.message", 0, {"content": "again"})])
    assert said(read_steps([*decode_json(document(*records_of(chat))), chat])) == [(["again"], "Done.")]


def test_a_history_without_the_record_of_its_reply_may_be_incomplete():
    chat = Agent().span("chat", CHAT)
    steps = [read_steps([chat, *decode_json(document(*records_of(chat)[:count]))])[0] for count in (1, 3)]
    assert [step.dropped for step in steps] == [True, False]


def test_records_alone_make_no_run(pipeline):
    log(pipeline, *records_of(Agent().span("chat", CHAT)))
    pipeline.wait(301)
    assert pipeline.count("runs") == 0


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("by_response", [True, False])
def test_an_evaluation_names_its_run_or_only_a_reply_in_it(pipeline, early, by_response):
    agent = Agent()
    chat = agent.span("chat", {**CHAT, "gen_ai.response.id": "resp_1"})
    graded = evaluation("fail", gen_ai__response__id="resp_1") if by_response else evaluation("fail", chat)
    others = [evaluation("relevant", chat), evaluation("pass", gen_ai__response__id="resp_2")]
    if early:
        log(pipeline, graded)
    pipeline.send(chat, agent.root())
    pipeline.wait(8)
    assert pipeline.verdict(agent.id).reported_outcome == ("failure" if early else None)
    log(pipeline, graded, *others)
    verdict = pipeline.verdict(agent.id)
    assert (verdict.outcome, verdict.reported_outcome, verdict.revision) == ("ok", "failure", 0)
    assert pipeline.rows("SELECT COUNT(*) FROM feedback WHERE run_id = ?", agent.id) == [(1,)]


def test_the_console_role_takes_evaluations_and_says_where_content_goes(pipeline):
    agent, console = Agent(), EvaluationsOnly(pipeline.store, lambda news: None)
    pipeline.send(chat := agent.span("chat", CHAT), agent.root(span_count=2))
    console.append(read_document(document(evaluation("pass", chat))).spans)
    assert pipeline.verdict(agent.id).reported_outcome == "success"
    with pytest.raises(OtlpError, match="--role collector"):
        console.append(read_document(document(*records_of(chat))).spans)


def test_unread_spans_are_counted_by_kind_within_a_limit(pipeline, monkeypatch):
    def unread(span):
        return Step(id=span.span_id, service="shop", unread=Unread("unknown_dialect", span.name, "Map it."))

    monkeypatch.setattr(_dialects, "read_step", unread)
    agent = Agent()
    pipeline.send(*(agent.span(f"kind {number}") for number in range(150)))
    pipeline.wait(1)
    pipeline.send(acme := agent.span("acme"), replace(acme, span_id="ab" * 8))
    pipeline.send(agent.span("acme"))
    with pipeline.store.read() as session:
        [latest] = seen_since(session, pipeline.now)
        assert len(seen_since(session, 0)) == 100
    assert (latest.service, latest.seems, latest.advice, latest.spans) == ("shop", "acme", "Map it.", 3)


@pytest.mark.parametrize("logs_first", [True, False])
def test_a_real_instrumentors_runs_get_the_verdicts_of_classify(make_pipeline, logs_first):
    def batches(name):
        lines = gzip.decompress((ROOT / f"tests/recorded/stacks/otelv2.{name}.jsonl.gz").read_bytes()).splitlines()
        return [read_document(json.loads(line)) for line in lines]

    pipeline, traces = make_pipeline(classifier=Classifier()), {}
    for batch in batches("logs") + batches("otlp") if logs_first else batches("otlp") + batches("logs"):
        pipeline.log.append(batch.spans)
        pipeline.settle()
        for span in decode_batch(batch):
            traces.setdefault(span.trace_id, []).append(span)
    pipeline.wait(301)
    run_ids = [run_id for (run_id,) in pipeline.rows("SELECT run_id FROM runs")]
    verdicts = [comparable(pipeline.verdict(run_id).to_dict()) for run_id in run_ids]
    assert verdicts == [classified(traces[run_id]) for run_id in run_ids]
    with pipeline.store.read() as session:
        assert [load_run(session, run_id).turns[0].step.messages[0].role for run_id in run_ids] == ["system"] * 15
