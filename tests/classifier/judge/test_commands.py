"""`classify --judge` and `eval --judge`."""

import json

import pytest
from click.testing import CliRunner

from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._judge.endpoint import parse_panel
from faultside_console._cli import main
from tests.classifier.judge.runs import run_id, spans_of, write_traces
from tests.support.judges import Http, Says, acquits, blames, cannot_tell

LOGIC, QUOTE = "owner.reasoning_failure", "the total is 110 euros"


def faultside(*args):
    return CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)


@pytest.fixture
def traces(tmp_path):
    return write_traces(tmp_path / "traces.jsonl", spans_of())


def test_the_paper_has_41_modes():
    assert sum(not mode.extension for mode in MODES.values()) == 41


@pytest.mark.parametrize("mode", MODES.values(), ids=list(MODES))
def test_every_mode_has_a_path_to_a_verdict(judges, tmp_path, mode):
    """This shows that a mode is offered, accepted and reported. It says nothing of whether a real judge finds it."""
    spans = spans_of(calls=[("observe", {}, mode.example)])
    judges.opinions["a"] = judges.opinions["b"] = blames(mode.id, mode.example)
    panel = ("--judge", judges.spec("a", "openai"), "--judge", judges.spec("b", "anthropic"))
    result = faultside("classify", write_traces(tmp_path / "traces.jsonl", spans), "--json", *panel)
    verdict = json.loads(result.stdout)
    (finding,) = (each for each in verdict["findings"] if each["source"] == "judge")
    assert (result.exit_code, verdict["judgement"]["answer"], verdict["judgement"]["agreed"]) == (0, "failure", 2)
    assert (finding["mode"], finding["edge"], finding["fault_side"]) == (mode.id, mode.edge, mode.fault_side)
    assert (finding["repair"], finding["stability"], finding["span_id"]) == (mode.repair, "preview", spans[1].span_id)
    assert finding["evidence"] == [
        {"span_id": spans[1].span_id, "message_index": None, "quote": mode.example, "run_id": None}
    ]
    for asked in judges.asked[-2:]:
        assert mode.id in asked.schema["properties"]["mode"]["enum"]
        assert f"{mode.id} ({mode.fault_side}): {mode.meaning}" in asked.system


def test_a_judge_adds_to_the_verdict_and_changes_nothing_in_it(judges, traces):
    judges.opinions["m"] = blames("tool.crash", QUOTE)
    alone = json.loads(faultside("classify", traces, "--json").stdout)
    assert judges.asked == []
    result = faultside("classify", traces, "--json", "--fail-on", "harness", "--judge", judges.spec())
    judged = json.loads(result.stdout)
    assert judged["findings"].pop()["fault_side"] == "harness"
    assert (result.exit_code, judged | {"judgement": None}) == (0, alone)


def test_a_transcript_is_cited_by_message(judges, tmp_path):
    said = [("system", "Be exact."), ("user", "What is 100 less 10%?"), ("assistant", f"So {QUOTE}.")]
    path = tmp_path / "chat.json"
    path.write_text(json.dumps({"id": "c", "messages": [{"role": role, "content": text} for role, text in said]}))
    judges.opinions["m"] = blames(LOGIC, QUOTE, evidence=[{"step": 3, "quote": "100 less 10%"}])
    finding = json.loads(faultside("classify", path, "--json", "--judge", judges.spec()).stdout)["findings"][-1]
    assert (finding["span_id"], finding["message_index"], finding["evidence"][0]["message_index"]) == (None, 2, 1)


def test_the_terminal_shows_the_judges_finding_as_text(judges, traces):
    judges.opinions["m"] = blames(LOGIC, QUOTE, summary="It added the discount.\x1b]0;owned\x07")
    result = faultside("classify", traces, "--judge", judges.spec())
    assert all(part in result.stdout for part in (LOGIC, "1 of 1 found a failure", "It added the discount."))
    assert "\x1b" not in result.output
    assert "Judges: 1 failed, 0 no failure, 0 abstained; 3,000 tokens spent." in result.stderr


def test_a_judge_that_is_down_costs_no_verdict_and_is_given_up(judges, tmp_path):
    judges.always["m"] = Http(404, {"error": {"message": "no model called m"}})
    traces = write_traces(tmp_path / "traces.jsonl", *(spans_of(number) for number in range(1, 21)))
    result = faultside("classify", traces, "--json", "--judge", judges.spec())
    assert [json.loads(line)["run_id"] for line in result.stdout.splitlines()] == [run_id(n) for n in range(1, 21)]
    assert result.exit_code == 2
    assert "m gave no answer on 20 runs (unavailable): HTTP 404: no model called m" in result.stderr
    assert len(judges.asked) < 10


def test_a_refusal_is_reported_and_is_no_error(judges, traces):
    judges.always["m"] = Says("No.", "refused")
    result = faultside("classify", traces, "--judge", judges.spec())
    assert (result.exit_code, "m gave no answer on 1 run (refused)" in result.stderr) == (0, True)


def test_a_second_pass_comes_from_the_cache(judges, traces, tmp_path):
    command = ("classify", traces, "--json", "--judge", judges.spec(), "--judge-cache", tmp_path / "cache")
    first, second = faultside(*command), faultside(*command)
    assert (first.stdout, len(judges.asked)) == (second.stdout, 3)
    assert "0 tokens spent" in second.stderr


def test_eval_reports_agreement_and_each_quorum(judges, tmp_path):
    runs = [spans_of(1), spans_of(2, answer="The total is 90 euros."), spans_of(3)]
    labels = tmp_path / "labels.csv"
    labels.write_text(f"run_id,failed,fault_side\n{run_id(1)},true,model\n{run_id(2)},false,\n")
    judges.opinions["sharp"] = lambda asked: (blames(LOGIC, QUOTE) if QUOTE in asked.turns[0] else acquits)(asked)
    judges.opinions["unsure"] = cannot_tell
    panel = [part for model in ("sharp", "lenient", "unsure") for part in ("--judge", judges.spec(model))]
    command = ("eval", write_traces(tmp_path / "traces.jsonl", *runs), "--labels", labels, *panel)
    report = json.loads(faultside(*command, "--json").stdout)["judges"]
    assert len(judges.asked) == 2 * 3 * 3, "the run with no label is not judged"
    assert {name: each["precision"]["value"] for name, each in report["judges"].items()} == {
        "sharp": 1,
        "lenient": 0.5,
        "unsure": None,
    }
    assert [(each["k"], each["coverage"]["value"], each["precision"]["value"]) for each in report["quorums"]] == [
        (1, 0.5, 1),
        (2, 0.5, 1),
        (3, 0, None),
    ]
    assert (report["pairs"][0]["agreement"]["value"], report["pairs"][0]["kappa"]) == (0.5, 0)
    text = faultside(*command).stdout
    assert all(part in text for part in ("sharp and lenient", "2 of 3", "2 cannot_tell"))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--judge gpt-5", "write API:MODEL@URL"),
        ("--judge openai:gpt-5", "write API:MODEL@URL"),
        ("--judge openai:m@http://127.0.0.1:port", "the URL is malformed"),
        ("--judge openai:m@http://me:swordfish@127.0.0.1:{port}", "keep credentials out of the URL"),
        ("--judge {spec},key=swordfish", "the options after the URL are name, key_env, timeout"),
        ("--judge {spec},key_env=swordfish", "not the key"),
        ("--judge {spec},key_env=NO_SUCH_VARIABLE", "NO_SUCH_VARIABLE is not set"),
        ("--judge {spec},timeout=0", "timeout: input should be greater than 0"),
        ("--judge anthropic:m@http://127.0.0.1:{port},temperature=0", "takes no temperature"),
        ("--judge {spec} --judge-quorum 2", "the quorum is 2, and the panel has only 1"),
        ("--judge-quorum 2", "--judge-quorum needs a --judge"),
        ("--judge {spec} --judge-cache {traces}/cache", "--judge-cache: cannot use"),
    ],
)
def test_a_badly_named_judge(judges, traces, options, complaint):
    given = options.format(spec=judges.spec(), port=judges.server_port, traces=traces)
    result = faultside("classify", traces, *given.split())
    assert (result.exit_code, judges.asked, result.stdout) == (2, [], "")
    assert complaint in result.stderr
    assert "swordfish" not in result.stderr


def test_unusable_network_settings_are_named(judges, traces, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    result = faultside("classify", traces, "--judge", judges.spec().replace("http:", "https:"))
    assert (result.exit_code, "SSL_CERT_FILE" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("spec", "model", "url", "key"),
    [
        ("openai:qwen3:32b@http://localhost:11434", "qwen3:32b", "http://localhost:11434/v1/chat/completions", None),
        ("openai:a/b@2@http://h/x/?version=1", "a/b@2", "http://h/x/chat/completions?version=1", None),
        ("openai:m@http://h/v1/chat/completions", "m", "http://h/v1/chat/completions", None),
        ("openai:m@https://api.openai.com/v1", "m", "https://api.openai.com/v1/chat/completions", "o"),
        ("anthropic:m@https://api.anthropic.com", "m", "https://api.anthropic.com/v1/messages", "a"),
        ("anthropic:m@https://h/proxy/v1/", "m", "https://h/proxy/v1/messages", None),
        ("anthropic:m@https://h,key_env=ANTHROPIC_API_KEY", "m", "https://h/v1/messages", "a"),
    ],
)
def test_a_providers_usual_key_goes_to_that_provider_alone(spec, model, url, key):
    first, second = parse_panel([spec, spec], {"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a\n"})
    assert (first.model, first.url, first.key, second.name) == (model, url, key, f"{model}#2")
