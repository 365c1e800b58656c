import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultside._redaction import is_secret_name, redact_text

TAIL = "aB3x" * 10
# Built from pieces, so that no scanner takes this file for a leak.
KEYS = [
    *(prefix + TAIL for prefix in ("sk-", "sk-ant-api03-", "sk_" + "live_", "whsec_", "ghp_", "github_pat_", "glpat-")),
    *(prefix + TAIL for prefix in ("xox" + "b-", "xapp-", "ya29.", "hf_", "gsk_", "npm_", "xai-", "pypi-" + TAIL)),
    "AKIA" + "A1" * 8,
    "AIza" + TAIL[:35],
    f"eyJ{TAIL}.{TAIL}.{TAIL}",
    f"-----BEGIN RSA PRIVATE{' '}KEY-----\n{TAIL}\n{TAIL}==\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:8])
@pytest.mark.parametrize("padding", ["", "é\ud800" * 2000], ids=["short", "long"])
def test_keys_are_found_by_shape(key, padding):
    assert redact_text(f"{padding} use {key}, then") == f"{padding} use [REDACTED], then"
    assert redact_text(json.dumps(f"line\n{key}")) == json.dumps("line\n[REDACTED]")


@pytest.mark.parametrize(
    "template",
    [
        "password=%s", "DB_PASSWORD=%s next", "/path?api_key=%s&page=2", "--token=%s", "password: %s",
        "password = '%s'", "{'client_secret': '%s'}", '{"apiKey":"%s","n":1}', '{\\"token\\": \\"%s\\"}',
        "Authorization: %s", "X-Api-Key: %s\nAccept: */*", "postgres://ann:%s@db/shop", "redis://:%s@cache",
        "AccountKey=%s;Endpoint=x", '{"password": "%s',
    ],
)  # fmt: skip
@pytest.mark.parametrize("padding", ["", "x " * 2000], ids=["short", "long"])
def test_values_are_found_by_name(template, padding):
    assert redact_text(padding + template % "hunter2") == padding + template % "[REDACTED]"


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("Authorization: Basic YW5uOnB3", "Authorization: [REDACTED]"),
        (f"with Bearer {TAIL} in it", "with Bearer [REDACTED] in it"),
        ("Cookie: a=1; b=2\nHost: x", "Cookie: [REDACTED]\nHost: x"),
        ('{"passcode": 1234}', '{"passcode": "[REDACTED]"}'),
    ],
)
def test_headers_and_numbers(text, redacted):
    assert redact_text(text) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "Invalid token: expired", "password: must be 8 characters", "max_tokens=100", "next_page_token=abc123",
        '{"password": {"type": "string"}}', '{"token": null}', '{"a":"Enter password:","b":"c"}',
        "token = get_token()", "if token == other", "def login(password: str):", "task-queue-for-nightly-reports-2026",
        "https://example.com:8080/a@b", "123e4567-e89b-12d3-a456-426614174000", '{"key": "colour", "author": "Ann"}',
        "password:\nnext line", "sk-learn-is-a-library-for-python",
    ],
)  # fmt: skip
def test_ordinary_text_is_left_alone(text):
    assert redact_text(text) == text


def test_names():
    secret = ["api_key", "OPENAI_API_KEY", "refreshToken", "http.request.header.authorization", "auth", "set-cookie"]
    plain = ["key", "sort_key", "max_tokens", "page_token", "author", "token_count", "secretary", "idempotency_key"]
    assert [name for name in secret + plain if is_secret_name(name)] == secret


_PIECES = ["password", "token", "Cookie", "=", ":", " ", '"', "'", "\\", "\n", "a1", ",", "}", "://", "@", KEYS[0]]
_TEXT = st.lists(st.sampled_from(_PIECES), max_size=10).map("".join)
_DOCUMENTS = st.recursive(
    _TEXT | st.integers(0, 9),
    lambda inner: (
        st.dictionaries(st.sampled_from(["password", "note"]), inner) | inner.map(json.dumps) | st.lists(inner)
    ),
    max_leaves=4,
)


@settings(deadline=None, max_examples=200)
@given(_DOCUMENTS)
def test_json_stays_json(document):
    json.loads(redact_text(json.dumps(document)))


@settings(deadline=None, max_examples=200)
@given(_TEXT)
def test_redacting_twice_changes_nothing_more(text):
    assert redact_text(redact_text(text)) == redact_text(text)


@pytest.mark.parametrize("filler", ["word ", "é", "a=b,"])
def test_a_secret_is_found_wherever_it_lies_in_a_long_text(filler):
    secrets = [*KEYS[-3:], f"eyJ{TAIL * 20}.{TAIL * 20}.{TAIL}", f"{'a' * 90}_password  =  hunter2", f"Bearer {TAIL}"]
    padding = filler * 9000
    for secret in secrets:
        for place in [*range(8192 - 130, 8192 + 130, 7), 0]:
            text = f"{padding[:place]} {secret} {padding[:400]} api_key = None {secret}"
            assert redact_text(text) == text.replace(secret, redact_text(secret)) != text


@pytest.mark.parametrize("unit", ["\\", "eyJ-", "sk-", "password=", 'token:"', "://a:", "a", " ", "token: '\\\""])
def test_repetitive_text_does_not_stall_a_pattern(unit):
    # Work that grew with the square of the length would run into the suite's timeout.
    assert redact_text(f"token=a1 {KEYS[0]} " + unit * 100_000).startswith("token=[REDACTED] [REDACTED]")
