"""What we cut from a span must not be taken for something that the harness lost."""

import dataclasses
import json

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_collector._assembly import assemble
from faultside_collector._dialects import read_step
from faultside_collector._otlp import Batch, batch, encode_protobuf, read_protobuf
from faultside_collector._otlp.decode import decode_batch
from tests.support.otlp import cut_to, raw, span

RESULT = json.dumps({"orders": [{"id": n, "state": f"shipped to customer {n}"} for n in range(1000)]})
ARGUMENTS = {"ids": list(range(5000))}


def run_spans(shown=RESULT):
    def step(number, operation, **attributes):
        named = {f"gen_ai.{name.replace('__', '.')}": value for name, value in attributes.items()}
        made = span(1, number, **{"gen_ai.operation.name": operation}, **named)
        times = (0, 100) if number == 1 else (10 * number, 10 * number + 5)
        return dataclasses.replace(
            made, parent_id=None if number == 1 else span().span_id, start_ns=times[0], end_ns=times[1]
        )

    ask = {"role": "user", "parts": [{"type": "text", "content": "Where are the orders?"}]}
    call = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "orders", "arguments": ARGUMENTS}]}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": shown}]}
    answer = {"role": "assistant", "parts": [{"type": "text", "content": "They are on their way."}]}
    arguments = json.dumps(ARGUMENTS)
    return raw(
        step(1, "invoke_agent", agent__name="support"),
        step(2, "chat", input__messages=json.dumps([ask]), output__messages=json.dumps([call])),
        step(
            3,
            "execute_tool",
            tool__name="orders",
            tool__call__id="c1",
            tool__call__arguments=arguments,
            tool__call__result=RESULT,
        ),
        step(4, "chat", input__messages=json.dumps([ask, call, result]), output__messages=json.dumps([answer])),
    )


def verdict(spans):
    return Classifier().verdict(assemble(span().trace_id, [read_step(each) for each in decode_batch(Batch(spans))]))


def test_a_real_loss_in_this_run_is_the_harnesss_fault():
    assert any(finding.fault_side == "harness" for finding in verdict(run_spans(shown="{}")).findings)


@pytest.mark.parametrize("which", [1, 2, 3], ids=["request", "execution", "next call"])
def test_our_cut_is_a_gap_and_nobodys_fault(which):
    spans = run_spans()
    spans[which] = cut_to(spans[which], 5000)
    result = verdict(spans)
    assert (result.outcome, list(result.findings)) == ("ok", [])
    assert {"content_cut", "dropped_attributes"} <= {gap.kind for gap in result.gaps}


def test_a_span_past_the_limit_is_cut_as_it_is_read_and_keeps_its_first_size(monkeypatch):
    monkeypatch.setattr(batch, "MAX_SPAN_BYTES", 10_000)
    read = read_protobuf(encode_protobuf([span(1, 1, text=RESULT), span(1, 2)]))
    assert (read.cut, len(read.spans)) == (1, 2)
    assert len(read.spans[0].data) <= 10_000
    [twice] = decode_batch(Batch([cut_to(read.spans[0], 5000)]))
    assert twice.attributes["faultside.cut_from_bytes"] > len(RESULT)
