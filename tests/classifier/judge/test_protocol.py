"""The conversation with a judge, over both APIs, against a server that fails in each way in turn."""

import json
import socket
from email.utils import formatdate

import httpx
import pytest

from faultside_classifier._judge import prompts
from faultside_classifier._judge.accounts import FolderAccounts
from faultside_classifier._judge.answers import SCHEMAS, Ruling
from faultside_classifier._judge.client import retry_after
from faultside_classifier._judge.dossier import estimate_tokens
from faultside_classifier._judge.panel import PROMPT_TOKENS
from tests.classifier.judge.runs import Clock, judge_all, judge_one, judged_finding, panel_of, spans_of
from tests.support.judges import (
    DRIP,
    HANG,
    HANG_UP,
    PASS,
    TOKENS_A_REPLY,
    Http,
    Says,
    ScriptedJudges,
    blames,
    cannot_tell,
    completion,
    ruling,
)

MODE, QUOTE = "owner.reasoning_failure", "the total is 110 euros"
LONG_RUN = spans_of(calls=[("read", {"page": page}, f"Page {page}. " + "Lorem ipsum. " * 400) for page in range(8)])


@pytest.fixture(params=["openai", "anthropic"])
def api(request):
    return request.param


@pytest.fixture
def hear(judges, api):
    """Has one judge hear a run, and returns its vote. Left alone, it blames the final answer."""
    judges.opinions["m"] = blames(MODE, QUOTE)

    def hear(*faults, options="", environ=None, **more):
        judges.faults["m"].extend(faults)
        return judge_one(panel_of(judges.spec("m", api, options), environ=environ), **more).judgement.votes[0]

    return hear


def error(status, message="", **headers):
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    return Http(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


def test_three_turns_in_one_conversation(judges, hear):
    assert hear().mode == MODE
    timeline, classification, review = (asked.turns for asked in judges.asked)
    assert review[:3] == classification
    assert classification[:1] == timeline
    assert "neutral timeline" in timeline[0]
    assert json.loads(review[1])["timeline"] == [{"step": 1, "event": "The run began."}]
    assert (review[2], json.loads(review[3])["mode"], review[4]) == (prompts.CLASSIFY, MODE, prompts.REVIEW)


def test_the_review_has_the_last_word(hear):
    vote = hear(PASS, PASS, Says(json.dumps(ruling("no_failure"))))
    assert (vote.answer, vote.mode) == ("no_failure", None)


def test_cannot_tell_is_an_answer(judges, hear):
    judges.opinions["m"] = cannot_tell
    vote = hear()
    assert (vote.answer, vote.problem) == ("cannot_tell", None)


def test_requests_and_scripted_replies_match_the_official_clients(judges, hear, api):
    """The same call through the provider's own package must be accepted by it, and reach the same path."""
    key = "key-for-the-test"
    hear(options=",key_env=JUDGE_KEY", environ={"JUDGE_KEY": key})
    ours, base = judges.asked[-1], f"http://127.0.0.1:{judges.server_port}"
    if api == "anthropic":
        anthropic = pytest.importorskip("anthropic")
        anthropic.Anthropic(base_url=base, api_key=key).messages.create(**ours.body)
        reply_type, headers = anthropic.types.Message, {"x-api-key": key, "anthropic-version": "2026-10-21"}
    else:
        openai = pytest.importorskip("openai")
        openai.OpenAI(base_url=f"{base}/v1", api_key=key).chat.completions.create(**ours.body)
        reply_type, headers = openai.types.chat.ChatCompletion, {"authorization": f"Bearer {key}"}
    theirs = judges.asked[-1]
    assert theirs is not ours
    assert (theirs.path, theirs.body) == (ours.path, ours.body)
    assert headers.items() <= ours.headers.items()
    for ending in ("complete", "cut", "refused"):
        reply_type.model_validate(completion(ours, Says("{}", ending)))


@pytest.mark.parametrize("shape", SCHEMAS)
def test_schemas_are_strict_and_agree_with_the_parser(shape):
    def check(schema):
        assert set(schema) <= {"type", "properties", "required", "additionalProperties", "items", "enum"}
        if schema["type"] == "object":
            assert (schema["additionalProperties"], schema["required"]) == (False, list(schema["properties"]))
        for inner in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
            check(inner)

    check(SCHEMAS[shape])
    assert list(SCHEMAS[shape]["properties"]) == list(shape.model_fields)


def test_the_room_kept_for_our_prompts_is_enough():
    ours = prompts.SYSTEM + prompts.opening("") + prompts.CLASSIFY + prompts.REVIEW + prompts.objection("x" * 100)
    assert estimate_tokens(ours + json.dumps(SCHEMAS[Ruling])) <= PROMPT_TOKENS


def test_tokens_are_counted_as_the_server_reports_them(hear):
    accounts = FolderAccounts()
    hear(accounts=accounts)
    assert accounts.tokens == {"m": 3 * TOKENS_A_REPLY}


def test_tokens_are_estimated_where_the_server_reports_none(judges, hear):
    def without_usage(asked):
        reply = completion(asked, Says('{"timeline": []}'))
        return Http(200, {**reply, "usage": None})

    accounts = FolderAccounts()
    hear(without_usage, accounts=accounts)
    assert accounts.tokens["m"] - 2 * TOKENS_A_REPLY >= estimate_tokens(judges.asked[0].system)


def test_an_empty_balance_is_not_tried_again(judges, hear):
    judges.always["m"] = error(429, "You exceeded your current quota, please check your plan and billing details.")
    assert (hear().problem, len(judges.asked)) == ("unavailable", 1)


def test_retry_after_is_waited_out(hear):
    clock = Clock()
    assert hear(error(429, retry_after=7), error(429, retry_after_ms=1500), clock=clock).mode == MODE
    assert clock.slept == [7, 1.5]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("0.5", 0.5),
        (formatdate(1_000_090, usegmt=True), 90),
        (formatdate(999_000, usegmt=True), 0),
        ("-5", 0),
        ("nan", 0),
        ("inf", 86_400),
        ("soon", 0),
        ("", 0),
    ],
)
def test_forms_of_retry_after(value, seconds):
    assert retry_after(httpx.Headers({"Retry-After": value}), 1_000_000) == seconds


def test_a_long_retry_after_is_neither_slept_through_nor_ignored(judges):
    clock = Clock()
    judges.always["m"] = error(429, retry_after=3600)
    verdicts = judge_all(panel_of(judges.spec()), [spans_of(number) for number in range(1, 9)], clock)
    assert {verdict.judgement.votes[0].problem for verdict in verdicts} == {"unavailable"}
    assert clock.slept == []
    assert len(judges.asked) <= 4, "only the requests that were already under way"


@pytest.mark.parametrize("fault", [error(408), error(500), error(503), error(529), HANG_UP, Http(200, "<html>")])
def test_passing_faults_are_retried_with_backoff(hear, fault):
    clock = Clock()
    assert hear(fault, fault, fault, clock=clock).mode == MODE
    assert clock.slept == [0.5, 1, 2]


def test_retries_are_bounded(judges, hear):
    judges.always["m"] = error(503, "Overloaded")
    accounts = FolderAccounts()
    vote = hear(accounts=accounts)
    assert (vote.problem, vote.detail, len(judges.asked)) == ("unavailable", "HTTP 503: Overloaded", 4)
    assert accounts.tokens.total() == 0


@pytest.mark.parametrize("fault", [error(400), error(401), error(403), error(404), error(500, x_should_retry="false")])
def test_lasting_faults_are_not_retried(judges, hear, fault):
    assert hear(fault).problem == "unavailable"
    assert len(judges.asked) == 1


@pytest.mark.parametrize("fault", [HANG, DRIP])
def test_the_timeout_covers_the_whole_reply_and_counts_as_spent(hear, fault):
    accounts = FolderAccounts()
    vote = hear(fault, options=",timeout=0.3", accounts=accounts)
    assert (vote.problem, vote.detail) == ("unavailable", "no answer within 0.3 s")
    assert accounts.tokens["m"] > 4096


def test_an_endless_reply_is_dropped(hear):
    assert hear(Http(200, " " * 5 * 2**20)).detail == "its reply is larger than 4 MiB"


def test_a_closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        vote = judge_one(panel_of(f"openai:m@http://{address}")).judgement.votes[0]
    assert vote.problem == "unavailable"
    assert vote.detail.startswith(f"cannot connect to {address}")


def test_traces_follow_no_redirect_and_no_proxy(hear, monkeypatch):
    with ScriptedJudges() as elsewhere:
        url = f"http://127.0.0.1:{elsewhere.server_port}"
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", url)
        assert hear(Http(307, "", {"location": f"{url}/v1/chat/completions"})).detail.startswith("HTTP 307")
        assert elsewhere.asked == []


def test_an_error_shows_neither_the_key_nor_control_codes(hear):
    vote = hear(error(401, "Bad key: swordfish\x1b[2J\n"), options=",key_env=K", environ={"K": "swordfish"})
    assert vote.detail == "HTTP 401: Bad key: [REDACTED] [2J"


@pytest.mark.parametrize(
    "fault",
    [Says("I cannot help.", "refused"), Says("", "content_filter"), error(400, "Blocked by the content_filter")],
)
def test_a_refusal_is_final(judges, hear, fault):
    assert hear(PASS, fault).problem == "refused"
    assert len(judges.asked) == 2


def test_a_cut_reply_is_asked_for_again_with_more_room(judges, hear):
    assert hear(Says('{"timeline": [', "cut"), options=",max_tokens=500").mode == MODE
    assert [asked.body["max_tokens"] for asked in judges.asked] == [500, 1000, 500, 500]


def test_a_cut_reply_is_never_used_even_if_it_parses(hear):
    cut = Says(json.dumps(ruling("no_failure")), "cut")
    assert hear(PASS, PASS, cut, cut).problem == "cut"


@pytest.mark.parametrize(
    "reply",
    [
        Says("The model is to blame."),
        Says(""),
        Says("[]"),
        Says("[" * 100_000),
        Says('{"answer": "failure"}'),
        Says(json.dumps(ruling("guilty"))),
        Says(json.dumps(ruling("failure", mode="model.is_bad"))),
        Says(json.dumps(ruling("failure"))),
        Says(json.dumps(ruling("no_failure")) * 2),
        Says(json.dumps(ruling("no_failure")), "schema_enforcement_failed"),
    ],
    ids=lambda reply: reply.text[:30],
)
def test_a_malformed_reply_gets_one_more_chance(judges, hear, reply):
    assert hear(PASS, PASS, reply).mode == MODE
    assert judges.asked[-1].turns[-1].startswith("That answer cannot be used")
    assert hear(PASS, PASS, reply, reply).problem == "malformed"


def test_fences_and_reasoning_blocks_are_let_by(hear):
    text = f"<think>{{hm}}</think>\n```json\n{json.dumps(ruling('no_failure'))}\n```\n"
    assert hear(PASS, PASS, Says(text)).answer == "no_failure"


def test_an_invented_quote_can_be_corrected_once_and_is_then_rejected(judges, hear):
    def invents(asked):
        return Says(json.dumps(blames(MODE, QUOTE, evidence=[{"step": 1, "quote": "I am lying to you"}])(asked)))

    assert hear(PASS, PASS, invents).mode == MODE
    assert "I am lying" not in judges.asked[-1].turns[-1]
    vote = hear(PASS, PASS, invents, invents)
    assert (vote.answer, vote.problem) == (None, "uncited")


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "This model's maximum context length is 8192 tokens."),
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        error(400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
        error(400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens."),
        error(413),
        Says("", "model_context_window_exceeded"),
    ],
)
def test_a_run_that_does_not_fit_is_condensed_further(judges, hear, fault):
    assert hear(fault, spans=LONG_RUN).mode == MODE
    first, second = (len(asked.turns[0]) for asked in judges.asked[:2])
    assert second < 0.6 * first
    judges.always["m"] = fault
    assert hear(spans=LONG_RUN).problem == "too_long"


def test_the_newer_name_for_the_token_limit_is_learned_once(judges):
    def strict(asked):
        complaint = error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return complaint if "max_tokens" in asked.body else PASS

    judges.always["m"] = strict
    assert judge_one(panel_of(judges.spec())).judgement.answer == "no_failure"
    assert [asked.body.get("max_completion_tokens") for asked in judges.asked] == [None, 4096, 4096, 4096]


@pytest.mark.parametrize("api", ["openai"])
def test_a_temperature_is_sent_only_if_given(judges, hear):
    hear()
    assert "temperature" not in judges.asked[-1].body
    hear(options=",temperature=0")
    assert judges.asked[-1].body["temperature"] == 0


def test_an_interrupted_hearing_resumes_from_the_cache(judges, hear, tmp_path):
    assert hear(PASS, PASS, error(401), accounts=FolderAccounts(tmp_path)).problem == "unavailable"
    judges.asked.clear()
    assert hear(accounts=FolderAccounts(tmp_path)).mode == MODE
    assert [len(asked.turns) for asked in judges.asked] == [5]


def test_a_cached_answer_points_at_the_spans_of_the_run_in_hand(judges, tmp_path):
    judges.opinions["m"] = blames(MODE, QUOTE)
    panel, twin = panel_of(judges.spec()), spans_of(2)
    twin[-2].span_id = "feedfacefeedface"
    judge_one(panel, accounts=FolderAccounts(tmp_path))
    assert judged_finding(judge_one(panel, twin, accounts=FolderAccounts(tmp_path))).span_id == "feedfacefeedface"
    assert len(judges.asked) == 3


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"version": 2, "reply": "{}"}', '{"version": 1, "reply": "{}"}'])
def test_a_damaged_cache_is_mended(judges, hear, tmp_path, damage):
    hear(accounts=FolderAccounts(tmp_path))
    for path in tmp_path.iterdir():
        path.write_text(damage)
    assert hear(accounts=FolderAccounts(tmp_path)).mode == MODE
    hear(accounts=FolderAccounts(tmp_path))
    assert len(judges.asked) == 6
