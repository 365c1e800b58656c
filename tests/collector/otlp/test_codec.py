import base64
import dataclasses
import json
import random
import tracemalloc

import pytest
from google.protobuf import json_format
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector._otlp import (
    OtlpError,
    TooLargeError,
    batch,
    decode_json,
    decode_protobuf,
    encode_json,
    encode_protobuf,
    json_stream,
    pack,
    read_json,
    read_protobuf,
    repair,
    wire,
)
from faultside_collector._otlp.decode import decode_batch, decode_packed
from faultside_collector._spans import Event, Link, Span
from tests.support.otlp import cut_to, raw, span

seeded = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))

TRACE, SPAN, PARENT = "5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174", "eee19b7ec3c1b173"
RICH = Span(
    TRACE,
    SPAN,
    PARENT,
    "chat é😀",
    1_700_000_000_000_000_001,
    2**64 - 1,
    {"s": "x", "empty": "", "zero": 0, "i": -(2**63), "no": False, "f": 0.5, "a": [1, "b", []], "m": {"k": None}},
    kind=3,
    status_code=2,
    status_message="boom",
    events=[Event("exception", 5, {"exception.type": "ValueError"})],
    resource={"service.name": "bot"},
    scope="library",
    dropped=2,
    remote_parent=True,
)

texts = st.text('ab"\\{}[], \né😀', max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
spans = st.lists(
    st.builds(
        dataclasses.replace,
        st.just(RICH),
        name=texts,
        start_ns=st.integers(0, 2**64 - 1),
        attributes=st.dictionaries(texts, values, max_size=3),
        resource=st.sampled_from([{}, {"service.name": "a"}, {"service.name": "b" * 200}]),
        links=st.sampled_from([(), [Link(TRACE, "cd" * 8, {"why": "retry"})]]),
        scope=st.sampled_from(["", "s" * 150]),
    ),
    max_size=6,
)


def request(*items):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(items)}]}]}


def item(number=1, **fields):
    return {"traceId": TRACE, "spanId": f"{number:016x}"} | fields


def attribute(value):
    return item(attributes=[{"key": "k", "value": value}])


def framed(*serialized_spans):
    return wire.delimited(1, wire.delimited(2, b"".join(wire.delimited(2, each) for each in serialized_spans)))


def message(number=1, **fields):
    ids = {"trace_id": bytes.fromhex(TRACE), "span_id": number.to_bytes(8)}
    return trace_pb2.Span(**ids | fields).SerializeToString()


def from_body(document, on_reject=None):
    return decode_batch(read_json(json.dumps(document).encode()), on_reject)


@pytest.fixture(params=[decode_json, from_body], ids=["parsed", "streamed"])
def decode(request):
    return request.param


@seeded
@given(spans)
def test_every_route_gives_back_the_same_spans(sent):
    document, data = encode_json(sent), encode_protobuf(sent)
    for decoded in (decode_json(document), from_body(document), decode_protobuf(data), decode_packed(data)):
        assert repr(decoded) == repr(sent)  # unlike ==, tells 0 from False


@seeded
@given(spans, st.integers(1, 2000))
def test_packing_keeps_order_and_the_size_limit(sent, limit):
    records = list(pack(raw(*sent), limit))
    assert [each for record in records for each in decode_packed(record)] == sent
    assert all(len(record) <= limit or len(decode_packed(record)) == 1 for record in records)


@pytest.mark.parametrize("window", [1, 7, 50, 400])
@pytest.mark.parametrize("indent", [None, 2])
def test_the_json_window_can_end_anywhere(monkeypatch, window, indent):
    monkeypatch.setattr(json_stream, "_WINDOW", window)
    document = {"n": 1.5e300, "t": True} | encode_json([RICH, span(text='😀"]}\\' * 40), RICH]) | {"last": 12345}
    body = json.dumps(document, indent=indent, ensure_ascii=False, sort_keys=True).encode()
    assert decode_batch(read_json(body)) == decode_json(document)


def test_json_ids_are_hex_in_either_case_and_in_links_too():
    links = [{"traceId": TRACE.upper(), "spanId": PARENT.upper()}]
    body = json.dumps(request(item(traceId=TRACE.upper(), parentSpanId=PARENT.upper(), links=links)))
    link = {"trace_id": bytes.fromhex(TRACE), "span_id": bytes.fromhex(PARENT)}
    assert read_json(body.encode()).spans[0].data == message(parent_span_id=link["span_id"], links=[link])


@pytest.mark.parametrize("snake_case", [False, True])
def test_files_may_hold_what_protobufs_own_json_printer_writes(snake_case):
    parsed = trace_pb2.TracesData.FromString(encode_protobuf([RICH]))
    assert decode_json(json_format.MessageToDict(parsed, preserving_proto_field_name=snake_case)) == [RICH]


def test_a_request_in_protobufs_own_json_is_told_what_is_wrong():
    with pytest.raises(OtlpError, match="traceId must be hex, not base64"):
        from_body(request(item(traceId=base64.b64encode(bytes.fromhex(TRACE)).decode())))
    with pytest.raises(OtlpError, match="not resource_spans"):
        from_body({"resource_spans": []})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"intValue": "12"}, 12),
        ({"intValue": -12}, -12),
        ({"intValue": "-1.2e2"}, -120),
        ({"intValue": 1e21}, 1e21),
        ({"doubleValue": "-Infinity"}, float("-inf")),
        ({"doubleValue": 3}, 3.0),
        ({"bytesValue": "-_8"}, "+/8="),
        ({"arrayValue": {}}, []),
        ({"stringValue": None}, None),
        ({"fromTheFuture": 1}, None),
        (None, None),
        ({"stringValue": "a\ud83db"}, "a\ufffdb"),
    ],
)
def test_json_values(decode, value, expected):
    assert repr(decode(request(attribute(value)))[0].attributes) == repr({"k": expected})


def test_unknown_fields_and_nulls_are_ignored(decode):
    known = item(status=None, events=None, parentSpanId="0" * 16, startTimeUnixNano=17, new={"a": [1]})
    document = {"x": [{}], "resourceSpans": [{"resource": None, "y": 1, "scopeSpans": [{"z": "", "spans": [known]}]}]}
    assert decode(document) == [Span(TRACE, f"{1:016x}", None, "", 17, 0, kind=0)]
    assert decode({}) == decode({"resourceSpans": None}) == decode_protobuf(b"") == []


def nested(depth):
    return {"arrayValue": {"values": [nested(depth - 1)]}} if depth else {}


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (item(traceId=TRACE[:24]), "trace id must be 16 bytes"),
        (item(traceId="0" * 32), "not all zero"),
        (item(traceId="é" * 32), "traceId must be hex"),
        (item(spanId=None), "span id must be 8 bytes"),
        (item(parentSpanId="ab"), "parent span id"),
        (item(name=7), "name must be a string"),
        (item(kind="SIDEWAYS"), "kind must be a number"),
        (item(startTimeUnixNano="-1"), "startTimeUnixNano must be a whole number"),
        (item(endTimeUnixNano=float("nan")), "endTimeUnixNano must be a whole number"),
        (item(flags=True), "flags must be a whole number"),
        (item(attributes={"k": "v"}), "attributes must be a JSON array"),
        (item(status="ERROR"), "status must be a JSON object"),
        (attribute("bare"), "value must be a JSON object"),
        (attribute({"stringValue": 5}), "stringValue must be a string"),
        (attribute(nested(60)), "nested too deeply"),
        ("a span", "a span must be a JSON object"),
    ],
)
def test_a_bad_json_span_costs_only_itself(decode, bad, reason):
    reasons = []
    assert len(decode(request(item(1), bad, item(3)), reasons.append)) == 2
    [given_reason] = reasons
    assert given_reason.startswith("span 2: ")
    assert reason in given_reason
    with pytest.raises(OtlpError, match=reason):
        decode(request(bad))


@pytest.mark.parametrize("value", ["[" * 5000 + "]" * 5000, "9" * 5000], ids=["deep", "long"])
def test_a_span_that_pythons_json_parser_cannot_take_costs_only_itself(value):
    body = json.dumps(request(item(1), item(2, extra="HERE"), item(3))).replace('"HERE"', value)
    read = read_json(body.encode())
    assert (len(read.spans), read.rejected) == (2, 1)


def deep_protobuf(depth):
    value = b""
    for _ in range(depth):
        value = wire.delimited(5, wire.delimited(1, value))
    return message(2) + wire.delimited(9, wire.delimited(2, value))


@pytest.mark.parametrize(
    "bad", [message(2, trace_id=b"short"), message(0), message(2) + b"\x4a\x7f", deep_protobuf(500), b""], ids=range(5)
)
def test_a_bad_protobuf_span_costs_only_itself(bad):
    for decoder in (decode_protobuf, decode_packed):
        reasons = []
        assert len(decoder(framed(message(1), bad, message(3)), reasons.append)) == 2
        assert len(reasons) == 1


def test_whatever_depth_is_accepted_can_be_read_back_from_the_log():
    accepted = read_protobuf(framed(*map(deep_protobuf, range(40, 60)))).spans
    assert 0 < len(accepted) < 20
    assert len(decode_packed(next(pack(accepted, 2**20)))) == len(accepted)


@pytest.mark.parametrize("broken", [b"\xed\xa0\xbd", b"\xff"], ids=["surrogate", "latin-1"])
def test_broken_text_is_mended_alike_in_both_encodings(broken):
    def named(text):
        events = [Event(text, 1, {})]
        return dataclasses.replace(span(**{text: [text]}), name=text, events=events, resource={"r": text}, scope=text)

    mark = "?" * len(broken)
    expected = [named("a\ufffdb"), span(1, 2)]
    sent, old, new = [named(f"a{mark}b"), span(1, 2)], f"a{mark}b".encode(), b"a" + broken + b"b"
    assert decode_protobuf(encode_protobuf(sent).replace(old, new)) == expected
    assert decode_batch(read_json(json.dumps(encode_json(sent)).encode().replace(old, new))) == expected
    assert decode_json(encode_json([named("a\ud83db"), span(1, 2)])) == expected


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"null", b"{", b'{"a":1,}', b'{"a":}', b"{} {}", b'{"resourceSpans":{}}', b'{"a":"x', b"<p>"]
)
def test_what_is_not_a_json_request_is_an_error(body):
    with pytest.raises(OtlpError):
        read_json(body)


@pytest.mark.parametrize("body", [b"hello", b"\0\0", b"\x08\x01", b"\x0a\xff", b'{"resourceSpans":[]}', b"\xff" * 30])
def test_what_is_not_a_protobuf_request_is_an_error(body):
    with pytest.raises(OtlpError, match="not OTLP protobuf"):
        read_protobuf(body)


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice((1, 1, 2, 5))):
        at, other = chance.randrange(len(data)), chance.randrange(len(data))
        width = chance.choice((1, 1, 1, 0, 4))
        data[at : at + width] = chance.choice((chance.randbytes(width), data[other : other + width], b"", b'"'))
    return bytes(data)


def test_fuzzed_protobuf_is_read_or_refused_and_what_is_read_can_be_replayed():
    chance, original, kept = random.Random(1), encode_protobuf([RICH, span(), RICH]), set()
    for _ in range(3000):
        try:
            read = read_protobuf(mutated(original, chance))
        except OtlpError:
            continue
        kept.add(len(read.spans))
        replayed = [each for record in pack(read.spans, 2**20) for each in decode_packed(record)]
        assert repr(replayed) == repr(decode_batch(read, lambda reason: None))
    assert {2, 3} <= kept


def test_fuzzed_json_is_valid_for_us_only_if_it_is_for_pythons_parser(monkeypatch):
    chance, original, compared = random.Random(2), json.dumps(encode_json([RICH, span()])).encode(), 0
    for _ in range(2000):
        monkeypatch.setattr(json_stream, "_WINDOW", chance.choice((30, 2**19)))
        body = mutated(original, chance)
        try:
            streamed = decode_batch(read_json(body), lambda reason: None)
        except OtlpError:
            continue
        assert repr(streamed) == repr(decode_json(json.loads(body.decode(errors="replace")), lambda reason: None))
        compared += 1
    assert compared > 300


def test_json_with_any_value_in_any_place_is_read_or_refused(decode):
    def variants(node):
        yield from (None, True, -1, 1.5, 10**400, float("inf"), "", "\udc00", "1e99", [], [None], {}, {"values": 1})
        for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            for variant in variants(node[key]):
                changed = node.copy()
                changed[key] = variant
                yield changed

    outcomes = set()
    for document in variants(encode_json([RICH])):
        try:
            outcomes.add(len(decode(document, lambda reason: None)))
        except OtlpError:
            outcomes.add("refused")
    assert outcomes == {0, 1, "refused"}


def test_countless_tiny_parts_are_refused(monkeypatch):
    monkeypatch.setattr(batch, "MAX_REQUEST_ENTRIES", 1000)
    with pytest.raises(TooLargeError):
        read_protobuf(framed(*[b""] * 1001))
    with pytest.raises(TooLargeError):
        read_json(json.dumps(request(*[{}] * 1001)).encode())


def test_a_span_of_countless_fields_is_rejected_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(repair, "MAX_SPAN_FIELDS", 1000)
    monkeypatch.setattr(json_stream, "MAX_SPAN_FIELDS", 1000)
    monkeypatch.setattr(json_stream, "_WINDOW", 1000)
    reads = (
        read_protobuf(framed(message(1) + b"\x4a\x00" * 2000, message(2))),
        read_json(json.dumps(request(item(1, attributes=[{}] * 2200), item(2))).encode()),
    )
    for read in reads:
        assert (len(read.spans), read.reasons) == (1, ["span 1: more than 1,000 fields"])


def test_json_is_not_parsed_whole(monkeypatch):
    monkeypatch.setattr(json_stream, "_WINDOW", 2**14)
    body = json.dumps(encode_json([RICH] * 500)).encode()
    tracemalloc.start()
    try:
        assert len(read_json(body).spans) == 500
        assert tracemalloc.get_traced_memory()[1] < 2 * len(body)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "changes",
    [
        {"attributes": {"tool": "search", "a": "😀" * 30_000, "b": "x " * 20_000}},
        {"attributes": {"tool": "search", "list": list(range(20_000))}},
        {"attributes": {"tool": "search"} | {f"message.{n}": "word " * 100 for n in range(300)}},
        {"attributes": {"tool": "search"}, "events": [Event("chunk", 1, {"n": n}) for n in range(5000)]},
        {"attributes": {"tool": "search", "k " * 30_000: 1}, "name": "n " * 30_000, "status_message": "m " * 30_000},
    ],
    ids=["texts", "list", "attributes", "events", "names"],
)
def test_any_span_can_be_cut_to_fit_and_is_marked(changes):
    [record] = pack([cut_to(raw(dataclasses.replace(span(), **changes))[0], 20_000)], 20_000)
    [cut] = decode_packed(record)
    assert len(record) <= 20_000
    assert cut.dropped > 0
    assert (cut.span_id, cut.end_ns, cut.attributes["tool"]) == (span().span_id, 2, "search")


def test_a_huge_resource_is_cut_and_keeps_its_service():
    [read] = raw(dataclasses.replace(span(), resource={"service.name": "bot", "environment": "x " * 100_000}))
    assert len(read.origin.resource) <= batch.MAX_HEADER_BYTES
    assert decode_packed(next(pack([read], 2**20)))[0].resource["service.name"] == "bot"
