import json

import pytest

import faultside
from faultside._state import settings
from faultside.testing import capture
from faultside_collector._assembly import assemble
from tests.support.sdk import as_step, step

ask = faultside.llm(lambda messages: "ok")


@pytest.fixture(autouse=True)
def small_budget(captured):
    settings.max_value_bytes = 1000


def turns(numbers):
    return [
        message
        for number in numbers
        for message in (
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "name": "read", "args": {"page": number}}]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": f"page {number}: " + "x" * 800},
        )
    ]


def calls_in_the_run(captured):
    return [turn.step for turn in assemble("run", map(as_step, captured.find())).turns]


def test_a_history_over_the_budget_keeps_every_message_and_the_text_of_its_ends(captured):
    history = [{"role": "user", "content": "Read on. " * 50}, *turns(range(40))]
    ask(history)
    written = json.loads(captured.one().attributes["gen_ai.input.messages"])
    assert all(part["response"] for message in written[2::2] for part in message["parts"])
    [call] = calls_in_the_run(captured)
    assert [message.call_id for message in call.messages] == [message.get("tool_call_id") for message in history]
    assert (call.messages[0].text, call.messages[-1].text) == (history[0]["content"], history[-1]["content"])
    middle = call.messages[40].content
    assert (middle.text, middle.size, call.messages_cut) == (None, len(history[40]["content"]), True)


def test_a_growing_history_is_whole_again_in_the_run_though_no_span_holds_it(captured):
    with faultside.agent():
        for length in range(1, 31):
            ask(turns(range(length)))
    assert max(len(span.attributes["gen_ai.input.messages"]) for span in captured.find("llm")) < 18_000
    for length, call in enumerate(calls_in_the_run(captured), 1):
        assert [message.text for message in call.messages] == [m.get("content", "") for m in turns(range(length))]
        assert not call.messages_cut


def test_each_run_gets_the_text_for_itself(captured):
    for _ in range(2):
        captured.spans.clear()
        with faultside.agent():
            for _ in range(5):
                ask(turns(range(30)))
        assert not any(call.messages_cut for call in calls_in_the_run(captured))


def test_a_message_changed_in_place_is_seen_as_changed(captured):
    history = turns(range(20))
    with faultside.agent():
        for _ in range(3):
            ask(history)
        history[11]["content"] = history[11]["content"].replace("page", "PAGE")
        history[12]["tool_calls"][0]["args"]["page"] = 99
        ask(history)
    *_, before, after = calls_in_the_run(captured)
    assert [call.messages[11].text[:6] for call in (before, after)] == ["page 5", "PAGE 5"]
    assert [call.messages[12].requests[0].arguments.text for call in (before, after)] == ['{"page":6}', '{"page":99}']


def test_a_resent_message_is_redacted_once_and_again_under_new_settings(captured):
    seen = []
    settings.redact = lambda text: seen.append(text) or text
    for _ in range(3):
        ask(turns(range(5)))
    assert sum(text.startswith("page 2") for text in seen) == 1
    captured.spans.clear()
    settings.redact = str.upper
    ask(turns(range(5)))
    assert step(captured).messages[5].text.startswith("PAGE 2")


def test_beyond_all_budgets_the_middle_is_left_out_and_that_is_said(captured):
    ask([{"role": "user", "content": str(number)} for number in range(2000)])
    call = step(captured)
    assert ([message.text for message in call.messages[:2]], call.messages[-1].text) == (["0", "1"], "1999")
    assert (len(call.messages) < 2000, call.messages_cut) == (True, True)


@pytest.mark.parametrize("length", [0, 20])
@pytest.mark.parametrize(
    "shown",
    [
        lambda result: {"role": "tool", "tool_call_id": "c", "content": json.dumps(result)},
        lambda result: {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": str(result)}]},
        lambda result: {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": result}]}}]},
        lambda result: {"role": "user", "parts": [{"function_response": {"id": "c", "response": result}}]},
    ],
)
def test_with_content_off_a_result_can_be_compared_with_what_was_shown(length, shown):
    result = {"bay": 9, "crate": "K-4471"}
    ask(turns(range(length)))  # What was encoded with content on must not be used again.
    with capture(capture_content=False) as captured, faultside.agent():
        faultside.tool(lambda: result)()
        ask([*turns(range(length)), shown(result), shown({"bay": 8})])
    *earlier, same, other = step(captured, "llm").messages
    given = step(captured, "tool").output
    assert given.fingerprint == same.content.fingerprint != other.content.fingerprint
    assert all(message.content.fingerprint and not message.text for message in earlier[1::2])
