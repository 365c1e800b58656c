"""Personal data is gone, and what was equal before masking is equal after it."""

import json
import re
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import pytest

from faultside_classifier._config import ConfigError, load_classifier, parse_settings
from faultside_classifier._store import open_store
from faultside_collector import _scrub
from faultside_collector._masks import KINDS, Masks
from faultside_collector._otlp import decode_json, decode_protobuf, encode_protobuf
from tests.support.log_records import document, record
from tests.support.otlp import span
from tests.support.pipeline import Agent, Pipeline

PATTERNS = {"member": re.compile(r"M-\d{6}"), "pin": re.compile(r"\b\d{7}\b"), "handle": re.compile(r"~[^\s'+]+")}
MASKS = Masks(KINDS, PATTERNS, b"a key of sixteen")
VALUES = [
    *("ann.lee@example.com", "josé+shop@correo.example.es", "+44 20 7946 0958", "(415) 555-0132"),
    *("4111 1111 1111 1111", "378282246310005", "GB82 WEST 1234 5698 7654 32", "M-204817", "1234567", "~😀ann"),
]
ENCODINGS = {
    "json": (json.dumps, json.loads),
    "json in json": (lambda text: json.dumps(json.dumps(text)), lambda text: json.loads(json.loads(text))),
    "go's json": (lambda text: json.dumps(text).replace("+", "\\u002b").replace("@", "\\u0040"), json.loads),
    "repr": (repr, eval),
    "url": (quote, unquote),
    "form": (quote_plus, unquote_plus),
    "url in url": (lambda text: quote(quote(text)), lambda text: unquote(unquote(text))),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_value_has_one_mask_in_every_encoding(encoding):
    encode, decode = ENCODINGS[encoding]
    for value in VALUES:
        mask = MASKS.apply(value)
        assert value not in mask
        for template in ("%s", "To:\n%s\tnow", 'she said "%s", é', "write to " * 20 + "%s today"):
            masked = MASKS.apply(encode(template % value))
            assert decode(masked) == template % mask
            assert MASKS.apply(masked) == masked


@pytest.mark.parametrize(
    "spellings",
    [
        ["ann@example.com", "Ann@Example.COM", "ann&#64;example.com"],
        ["+14155550132", "+1 (415) 555-0132", "415-555-0132", "415.555.0132", "1-415-555-0132"],
        ["4111111111111111", "4111-1111-1111-1111", "4111 1111 1111 1111"],
        ["DE89370400440532013000", "DE89 3704 0044 0532 0130 00"],
    ],
)
def test_spellings_of_one_value_share_their_mask(spellings):
    assert len({MASKS.apply(each) for each in spellings}) == 1


def test_other_values_and_other_keys_give_other_masks():
    assert len({MASKS.apply(value) for value in VALUES}) == len(VALUES)
    assert Masks(KINDS, {}, b"another key, too").apply(VALUES[0]) != MASKS.apply(VALUES[0])


def test_an_address_in_a_script_without_spaces():
    assert MASKS.apply("请联系ann@example.com谢谢") == f"请联系{MASKS.apply('ann@example.com')}谢谢"


def test_a_number_stays_a_number():
    masked = json.loads(MASKS.apply(json.dumps({"card": 4111111111111111, "pin": 1234567})))
    assert masked == {"card": int(MASKS.apply("4111 1111 1111 1111")), "pin": int(MASKS.apply("1234567"))}


@pytest.mark.parametrize(
    "text",
    [
        *("2026-12-27T07:30:00+01:00", "1700000000123456789", "4111111111111112", "0.4111111111111111", "v1.2.3+456"),
        *("@decorator.name", "lodash@4.17.21", "GB82 WEST 1234 5698 7654 33", "100% of 50%", "C:\\new\\table"),
        "123e4567-e89b-12d3-a456-426614174000",
    ],
)
def test_what_only_looks_like_personal_data_stays(text):
    assert MASKS.apply(text) == text


@pytest.mark.parametrize("unit", ["\\", "a", "a@", "a.", "%25", "4 ", "+1", "AB12 "])
def test_repetitive_text_does_not_stall_a_pattern(unit):
    assert MASKS.apply("ann@example.com " + unit * 20_000).startswith(MASKS.apply("ann@example.com"))


@pytest.fixture
def _masking():
    _scrub.use_masks(MASKS)
    yield
    _scrub.use_masks(None)


@pytest.mark.usefixtures("_masking")
def test_every_part_of_a_span_or_a_log_record_is_masked():
    email, history = VALUES[0], json.dumps([{"role": "user", "content": f"I am {VALUES[0]}. " * 200}] * 2)
    sent = span(history=history, nested={email: [email]}, card=4111111111111111, password="hunter2")
    sent.name = sent.status_message = email
    sent.resource = {"owner": email}
    read = [*decode_protobuf(encode_protobuf([sent])), *decode_json(document(record("gen_ai.choice", sent, email)))]
    assert not re.search("ann|4111|hunter2", repr(read).replace(_scrub.masked(email), ""))
    assert repr(read).count(_scrub.masked(email)) == 406


SETTINGS = """
[mask]
kinds = ["email", "phone"]
patterns = { member = 'M-\\d{6}' }
"""


@pytest.mark.usefixtures("_masking")
def test_with_the_settings_file_no_byte_of_a_value_reaches_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTSIDE_MASK_KEY", "a key of sixteen")
    (tmp_path / "settings.toml").write_text(SETTINGS)
    classifier, agent = load_classifier(tmp_path / "settings.toml"), Agent()
    with open_store(tmp_path / "data") as store:
        pipeline = Pipeline(store, tmp_path / "data", classifier=classifier)
        pipeline.send(agent.tool(result="ann.lee@example.com is member M-204817"), agent.root(span_count=2))
        written = b"".join(file.read_bytes() for file in (tmp_path / "data").iterdir()).decode("latin-1")
        written += repr(pipeline.stored(agent.id))
        pipeline.log.close()
    assert written.count(MASKS.apply("ann.lee@example.com is member M-204817")) >= 2  # in the log, and in the store
    assert not re.search("ann.lee|204817", written)


@pytest.mark.parametrize(
    ("table", "key", "complaint"),
    [
        ('kinds = ["email"]', "short", "FAULTSIDE_MASK_KEY"),
        ('kinds = ["emails"]', "k" * 16, "did you mean email"),
        ('kind = ["email"]', "k" * 16, "did you mean kinds"),
        ("patterns = { a = '(' }", "k" * 16, "not a regular expression"),
        ('patterns = { a = "\\bx" }', "k" * 16, "single quotes"),
        ("patterns = { a1 = 'x' }", "k" * 16, "only letters"),
    ],
)
def test_a_mistake_in_the_settings_is_named(table, key, complaint, monkeypatch):
    monkeypatch.setenv("FAULTSIDE_MASK_KEY", key)
    with pytest.raises(ConfigError, match=complaint):
        parse_settings(f"[mask]\n{table}", [])
