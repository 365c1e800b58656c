"""A history that was read before gives what it would give if it were read afresh."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultside_collector import _resent
from faultside_collector._messages import read_messages, read_request
from faultside_collector._resent import Resent, parse_history, read_flattened
from faultside_collector._splitter import Splitter
from faultside_collector._steps import ModelStep
from faultside_collector._values import parse_json

ITEMS = [
    {"role": "user", "content": "Ends like a separator: }, {"},
    {"role": "user", "content": "é" * 30},
    {"role": "assistant", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
    {"role": "tool", "tool_call_id": "c1", "content": "found"},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c1", "output": "found"},
    {"no": "message"},
    "a bare string",
]
FORMATS = [{}, {"separators": (",", ":")}, {"indent": 1}]


@pytest.fixture(autouse=True, scope="module")
def _even_short_histories():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_resent, "_SHORTEST_HISTORY", 0)
        patch.setattr(_resent, "_NEW_BEFORE_KEPT", 50)
        yield


def shown(resent, read, text):
    return resent.read(lambda: ModelStep(id="1", messages=read(text))).messages


@settings(deadline=None, max_examples=60, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(ITEMS), max_size=8), max_size=4), st.sampled_from(FORMATS))
def test_any_series_of_histories_reads_as_it_would_afresh(histories, options):
    resent = Resent()
    for history in [*histories, *(earlier + later for earlier in histories for later in histories)]:
        text = json.dumps(history, **options)
        assert shown(resent, read_messages, text) == read_messages(text)
        text = json.dumps({"system": "Be brief.", "input": history, "n": 1.5}, **options)
        assert shown(resent, lambda text: read_request(text).messages, text) == read_request(text).messages


@pytest.mark.parametrize(
    "text", ['[{"a": 1}, {"a"', '[{"a": 1}] x', '[{"a": NaN}]', '[{"a": "\\ud800"}]', "{}", "[", "x"]
)
def test_odd_json_is_parsed_as_anywhere_else(text):
    parsed = []
    Resent().read(lambda: parsed.append(parse_history(text)) or ModelStep(id="1"))
    assert parsed == [parse_json(text)]


def test_a_message_changed_in_place_is_seen_as_changed():
    resent, history = Resent(), [{"role": "user", "content": f"order {number}"} for number in range(3)]
    before = shown(resent, read_messages, json.dumps(history))
    after = shown(resent, read_messages, json.dumps(history).replace("order 1", "order 7"))
    assert [one is other for one, other in zip(before, after, strict=True)] == [True, False, True]
    assert after[1].text == "order 7"


@settings(deadline=None, max_examples=100, derandomize=True)
@given(st.lists(st.text("ab,", max_size=12)))
def test_a_splitter_splits_as_str_does(texts):
    splitter = Splitter()
    assert [splitter.split(text, ",") for text in texts] == [text.split(",") for text in texts]


def test_a_flattened_message_is_read_once():
    resent, read = Resent(), []

    def reader(item):
        read.append(item)
        return read_messages([item])

    items = [{"role": "user", "content": content} for content in ("a", "b", "a", ["a"])]
    messages = shown(resent, lambda items: [each for item in items for each in read_flattened(item, reader)], items)
    assert ([message.text for message in messages], len(read)) == (["a", "b", "a", "a"], 3)
