"""Runs that resend their history: each message is paid for once, and nothing of what was sent is lost."""

import os
from dataclasses import replace

import pytest

from benchmarks.long_runs_workload import FORMS, TURN_BYTES, long_run
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.settings import Price, Settings
from faultside_classifier._store.deletion import delete_runs
from faultside_classifier._store.spans import load_run, stored_requests
from faultside_collector._log import parts
from faultside_collector._otlp import decode_protobuf, encode_protobuf
from faultside_collector._otlp.decode import decode_packed
from faultside_collector._spans import Event, Link
from tests.support.otlp import raw
from tests.support.pipeline import Agent, classified, comparable

TURNS = 20


@pytest.mark.parametrize(("form", "restarts"), [*((form, False) for form in FORMS), ("genai", True)])
def test_a_run_takes_the_room_of_its_new_bytes_and_comes_back_whole(make_pipeline, form, restarts):
    pipeline, spans = make_pipeline(run_bytes=TURNS * TURN_BYTES * 9), list(long_run(TURNS, form))
    for start in range(0, len(spans), 5):
        pipeline.send(*spans[start : start + 5])
        if restarts:
            pipeline.restart()
    pipeline.wait(8)
    run_id = spans[0].trace_id
    verdict = pipeline.verdict(run_id)
    assert (verdict.root_cause.mode, comparable(verdict.to_dict())) == ("tool.crash", classified(spans))
    assert pipeline.rows("SELECT SUM(LENGTH(payload)) FROM chunks")[0][0] < TURNS * TURN_BYTES
    with pipeline.store.read() as session:
        assert decode_packed(b"".join(stored_requests(session, run_id))) == decode_protobuf(encode_protobuf(spans))
        *_, earlier, later = (turn.step.messages for turn in load_run(session, run_id).turns)
    assert all(one is other for one, other in zip(earlier, later, strict=False))
    with pipeline.store.write() as session:
        delete_runs(session, [run_id])
    assert pipeline.count("chunks") == 0


def test_any_text_survives_being_shared(pipeline):
    agent, long = Agent(), "é\0},{ " * 2000
    texts = {"a": "\0", "b": "\x0001,2", "c": f"[{long}", "d": [long, {"e": "\0x"}], "f": "},{" * 3000, "g": long * 2}
    spans = [
        agent.span("odd", texts, events=[Event("note", 1, texts)], links=[Link("ab" * 16, "cd" * 8, {"a": "\0"})]),
        agent.span("small", {"a": "\x000"}),
    ]
    pipeline.send(*spans)
    pipeline.send(plain := agent.span("small, and alone in its chunk", {"a": "\x000"}))
    assert pipeline.stored(agent.id) == [*spans, plain]


def test_chunks_from_before_compression_are_read_beside_new_ones(pipeline):
    spans = list(long_run(4))
    pipeline.send(spans[0])
    with pipeline.store.write() as session:
        session.execute("UPDATE chunks SET payload = ?", [encode_protobuf(spans[:1])])
    pipeline.restart()
    pipeline.send(*spans[1:])
    pipeline.wait(8)
    assert comparable(pipeline.verdict(spans[0].trace_id).to_dict()) == classified(spans)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 0, 1], [0, 0, 1, 2, 0, 1, 2]])
def test_a_span_in_parts_gets_the_verdict_of_the_whole(pipeline, order):
    agent = Agent()
    large = agent.tool("planted", result=os.urandom(5000).hex())
    spans, sent = [large, agent.root()], parts.split(raw(large)[0], 2400)
    assert len(sent) == 3
    for place in order:
        pipeline.log.append([sent[place]])
        pipeline.settle()
        pipeline.restart()
    pipeline.send(spans[1])
    pipeline.wait(8)
    assert comparable(pipeline.verdict(agent.id).to_dict()) == classified(spans, pipeline.classifier)
    assert pipeline.stored(agent.id) == spans
    assert pipeline.count("parts") == 0


def test_a_part_hides_no_secret_and_a_damaged_one_is_set_aside(pipeline):
    agent = Agent()
    [clean] = raw(agent.tool(result="password=aaaaaa1"))
    hidden = replace(clean, data=clean.data.replace(b"[REDACTED]", b"hunter2abc"))
    [damaged] = parts.split(clean, 10_000)
    pipeline.log.append(parts.split(hidden, 10_000))
    pipeline.settle()
    pipeline.log.append([replace(damaged, data=damaged.data.replace(b"\x28\xb5\x2f\xfd", b"junk"))])
    pipeline.settle()
    assert [span.attributes["gen_ai.tool.call.result"] for span in pipeline.stored(agent.id)] == ["password=[REDACTED]"]
    assert pipeline.metric("faultside_quarantined_total", reason="span") == 1


def test_a_running_run_shows_its_cost_so_far(make_pipeline):
    pipeline, agent = make_pipeline(classifier=Classifier(Settings(prices={"m": Price(1e6, 0)}))), Agent()
    call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 2}
    for number in range(1, 31):
        outer = agent.span("chat", call)
        pipeline.send(
            replace(agent.span("chat", call, parent=outer.span_id), start_ns=outer.start_ns, end_ns=outer.end_ns)
        )
        pipeline.send(outer)  # the same call, as a second instrumentation saw it
        verdict = pipeline.verdict(agent.id)
        assert (verdict.outcome, verdict.cost_usd) == ("running", 2 * number)
        if number == 20:
            pipeline.restart()
    pipeline.send(agent.root())
    pipeline.wait(8)
    assert pipeline.verdict(agent.id).cost_usd == 60
