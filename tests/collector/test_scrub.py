import json
import random

import pytest
from opentelemetry.proto.trace.v1 import trace_pb2

from faultside._redaction import redact_text
from faultside_collector._otlp import decode_json, decode_protobuf, encode_json, encode_protobuf, pack, read_protobuf
from faultside_collector._otlp.wire import delimited
from tests.support.otlp import span

KEY = "sk-" + "Ab3" * 16
HIDDEN = "[REDACTED]"


def read_back(**attributes):
    sent = [span(**attributes)]
    [from_protobuf] = decode_protobuf(encode_protobuf(sent))
    assert decode_json(encode_json(sent)) == [from_protobuf]
    return from_protobuf.attributes


def places(descriptor, path=(), depth=0):
    """Every text field that OTLP has, found from its schema, so that one it gains is tested too."""
    for field in descriptor.fields:
        if field.message_type is not None and depth < 8:
            yield from places(field.message_type, (*path, field), depth + 1)
        elif field.type == field.TYPE_STRING or field.name == "bytes_value":
            yield (*path, field)


@pytest.mark.parametrize("path", [*places(trace_pb2.TracesData.DESCRIPTOR)], ids=lambda p: ".".join(f.name for f in p))
def test_a_key_is_redacted_wherever_text_can_be(path):
    ids = delimited(1, b"t" * 16) + delimited(2, b"s" * 8)
    required = {"Span": ids, "ScopeSpans": delimited(2, ids), "ResourceSpans": delimited(2, delimited(2, ids))}
    data = KEY.encode()
    for field in reversed(path):
        data = required.get(field.containing_type.name, b"") + delimited(field.number, data)
    [record] = pack(read_protobuf(data).spans, 2**20)
    assert KEY.encode() not in record
    assert HIDDEN.encode() in record


def test_a_field_that_we_do_not_know_is_not_kept():
    [raw] = read_protobuf(encode_protobuf([span()])).spans
    from_the_future = raw.data + b"\xfa\x07" + bytes([len(KEY)]) + KEY.encode()
    assert read_protobuf(delimited(1, delimited(2, delimited(2, from_the_future)))).spans[0].data == raw.data


def test_secrets_are_found_by_name():
    sent = {"http.request.header.authorization": ["a", "b"], "passcode": 1234, "db": {"user": "u", "password": "p"}}
    assert read_back(**sent) == {
        "http.request.header.authorization": [HIDDEN, HIDDEN],
        "passcode": HIDDEN,
        "db": {"user": "u", "password": HIDDEN},
    }


def test_counts_ids_and_plain_text_are_left_alone():
    sent = {
        "gen_ai.usage.input_tokens": 12,
        "llm.usage.output_token": 7,
        "time_per_output_token": 0.02,
        "has_password": True,
        "api_key": "",
        "gen_ai.tool.call.id": "call_Ab3dEf6hIj9kLm2nOp5qRs8t",
        "output.value": "Invalid token: expired. Ask the user to reset their password.",
    }
    assert read_back(**sent) == sent
    assert read_protobuf(encode_protobuf([span(**sent)])).redacted == 0


@pytest.mark.parametrize("secret", ["hunter2", 'a"b\\', "line\nbreak", "é😀", 123456])
def test_embedded_json_stays_valid_even_inside_json(secret):
    arguments = json.dumps({"user": "ada", "password": secret, "n": 1})
    found = read_back(arguments=arguments, messages=json.dumps([{"arguments": arguments}]))
    expected = {"user": "ada", "password": HIDDEN, "n": 1}
    assert json.loads(found["arguments"]) == json.loads(json.loads(found["messages"])[0]["arguments"]) == expected


def test_only_the_span_with_the_secret_changes_and_a_second_pass_changes_nothing():
    sent = [span(1, number, text=KEY if number == 70 else "fine") for number in range(1, 200)]
    first = read_protobuf(encode_protobuf(sent))
    [record] = pack(first.spans, 2**20)
    assert (first.redacted, read_protobuf(record).redacted) == (1, 0)
    assert decode_protobuf(record) == [*sent[:69], span(1, 70, text=HIDDEN), *sent[70:]]


def test_testing_many_texts_at_once_finds_what_testing_each_would():
    pieces = [KEY, "Bearer ", "password", "api_key", "cookie", '"', "'", "\\", ":", "=", " ", ",", "}", "12", "abc"]
    pieces += ["https://u:p", "@host", "\n", "-----BEGIN PRIVATE KEY-----", "x" * 25, HIDDEN, '"token": ']
    chance, with_secrets = random.Random(3), 0
    for _ in range(3000):
        texts = {name: "".join(chance.choices(pieces, k=chance.randrange(6))) for name in "ab"}
        expected = {name: redact_text(text) for name, text in texts.items()}
        assert decode_protobuf(encode_protobuf([span(**texts)]))[0].attributes == expected
        with_secrets += expected != texts
    assert with_secrets > 500
