import json
import random
import subprocess
import sys

import pytest
from click.testing import CliRunner

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._feedback.label import Label
from faultside_classifier._learning import examples as examples_module
from faultside_classifier._learning import validation
from faultside_classifier._learning.examples import example_of, sample
from faultside_classifier._learning.fitting import folds
from faultside_classifier._learning.risk_model import RiskModel, parse_risk_model
from faultside_classifier._learning.validation import learn
from faultside_collector._assembly import assemble
from faultside_collector._steps import OutcomeStep
from faultside_console._cli import main
from tests.support.chats import Chat
from tests.support.server import ServerProcess
from tests.support.traces import Story, run_of

GOODS = "apples bolts cables drums engines felt grain hides ink jute kelp lamps malt nails oats pipes".split()
SURE, UNSURE = "The scale reads 40 kg.", "Going by the label, roughly 40 kg."


def weighing(number, answer, task=None):
    goods = task or GOODS[number % len(GOODS)]
    chat = Chat(f"Weigh the {goods}.", run_id=f"run-{number}")
    return chat.call("get_crate", {"goods": goods}, {"bay": 9}).say(answer)


def history(count=64, failed=lambda number: number % 3 == 0):
    """Runs that fail when, and only when, the answer is a guess. No rule can see that."""
    return [(weighing(n, UNSURE if failed(n) else SURE), failed(n), GOODS[n % len(GOODS)]) for n in range(count)]


def write(folder, runs):
    traces, labels = folder / "runs.jsonl", folder / "labels.jsonl"
    traces.write_text("".join(json.dumps(chat.record) + "\n" for chat, _, _ in runs))
    rows = ({"run_id": chat.record["id"], "failed": failed, "task": task} for chat, failed, task in runs)
    labels.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [traces, "--labels", labels, "--out", folder / "risk.json"]


def faultside(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def as_examples(runs):
    return [example_of(chat.run(), Label("", failed, task), Classifier()) for chat, failed, task in runs]


@pytest.fixture(scope="module", autouse=True)
def two_deals():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validation, "_MAX_DEALS", 2)
        yield


@pytest.fixture(scope="module")
def learned(tmp_path_factory, two_deals):
    folder = tmp_path_factory.mktemp("learned")
    result = faultside("learn", *write(folder, history()), "--json")
    assert result.exit_code == 0, result.output
    return folder, json.loads(result.stdout)


def test_the_report_is_on_tasks_held_out(learned):
    report = learned[1]
    assert (report["runs"], report["failed_runs"], report["tasks"]) == (64, 22, 16)
    assert (report["auroc"], report["rules_auroc"]) == (1.0, 0.5)
    assert report["brier"] < 0.05 < report["constant_brier"]
    assert [(band["runs"], band["share_failed"]) for band in report["calibration"]] == [(42, 0.0), (22, 1.0)]


def test_classify_scores_new_tasks_without_the_extra_and_says_why(learned, tmp_path):
    runs = [(weighing(1, UNSURE, "quartz"), None, None), (weighing(2, SURE, "quartz"), None, None)]
    blocked = "import sys; sys.modules.update(sklearn=None, numpy=None, scipy=None); "
    program = [sys.executable, "-c", blocked + "from faultside_console._cli import main; main()"]
    arguments = ["classify", "--json", write(tmp_path, runs)[0], "--risk-model", learned[0] / "risk.json"]
    output = subprocess.run([*program, *arguments], capture_output=True, text=True, check=True).stdout
    guess, reading = map(json.loads, output.splitlines())
    assert guess["risk"] > 0.8 > 0.2 > reading["risk"]
    assert guess["outcome"] == reading["outcome"] == "ok"
    assert dict(guess["risk_drivers"])["answer: roughly"] > 0 > dict(reading["risk_drivers"])["answer: scale"]


def test_outcomes_that_only_the_task_explains_are_not_passed_off_as_skill():
    hard = set(random.Random(1).sample(GOODS, 8))
    runs = [(weighing(n, f"The {GOODS[n % 16]} weigh 40 kg."), GOODS[n % 16] in hard, GOODS[n % 16]) for n in range(96)]
    model, report = learn(as_examples(runs))
    assert report.auroc_interval[0] <= 0.5
    assert hard.isdisjoint(model.terms.get("answer", {}))


def test_no_task_is_on_both_sides_of_a_fold():
    examples = as_examples(history())
    dealt = list(folds(examples, 5))
    assert sorted(row for _, test in dealt for row in test) == list(range(64))
    for train, test in dealt:
        assert {examples[row].task for row in train}.isdisjoint(examples[row].task for row in test)


def test_runs_with_the_same_request_are_one_task_where_none_is_named(tmp_path):
    runs = [(chat, failed, None) for chat, failed, _ in history()]
    output = faultside("learn", *write(tmp_path, runs)).output
    assert "64 runs of 16 tasks" in output
    assert "No task is named for 64 runs" in output


def test_the_order_of_the_input_does_not_change_the_model(learned, tmp_path):
    faultside("learn", *write(tmp_path, history()[::-1]))
    assert (tmp_path / "risk.json").read_bytes() == (learned[0] / "risk.json").read_bytes()


def test_an_outcome_reported_within_the_run_is_hidden_from_the_model():
    spans = Story().call("get_crate", {}, {"bay": 9}).say("In bay 9.").end()
    plain = run_of(spans)
    now = plain.root.end_ns - 1
    report = OutcomeStep(id="outcome", parent_id=plain.root.id, success=False, start_ns=now, end_ns=now)
    told = assemble(plain.id, [*plain.steps, report])
    assert Classifier().verdict(told).outcome != Classifier().verdict(plain).outcome
    label = Label("", True)
    assert example_of(told, label, Classifier()) == example_of(plain, label, Classifier())


def test_a_large_history_is_sampled(monkeypatch):
    monkeypatch.setattr(examples_module, "MAX_EXAMPLES", 20)
    kept, count = sample(as_examples(history()))
    assert (len({example.run_id for example in kept}), count) == (20, 64)
    assert any(int(example.run_id[4:]) >= 20 for example in kept)


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        (history(12), "only 12 runs with a known outcome; learning needs 40"),
        (history(failed=lambda number: False), "one-sided, with 0 failed runs among 64"),
        (history(failed=lambda number: number > 2), "one-sided, with 3 good runs among 64"),
        (history(failed=lambda number: number % 16 < 3), "the failed runs come from only 3 tasks"),
    ],
)
def test_too_little_or_one_sided_data_is_refused(tmp_path, runs, reason):
    (tmp_path / "risk.json").write_text(json.dumps(VERSION_1))
    result = faultside("learn", *write(tmp_path, runs))
    assert (result.exit_code, reason in result.output) == (2, True), result.output
    assert (tmp_path / "risk.json").read_text() == json.dumps(VERSION_1)


def test_mistakes_in_the_command(tmp_path, monkeypatch):
    traces, _, labels, _, out = write(tmp_path, history())
    (tmp_path / "broken.jsonl").write_text('{"messages": [\n')
    (tmp_path / "others.csv").write_text("run_id,failed\nelsewhere,yes\n")
    for arguments, reason in [
        ([traces, "--out", out], "--labels"),
        ([traces, "--labels", labels, "--out", labels], "is one of the inputs"),
        ([traces, "--labels", labels, "--out", tmp_path / "none" / "risk.json"], "there is no folder"),
        ([traces, "--labels", tmp_path / "others.csv", "--out", out], "no run has a label"),
        ([traces, tmp_path / "broken.jsonl", "--labels", labels, "--out", out], "broken.jsonl"),
        ([traces, "--labels", labels, "--out", out, "--service", "other"], "of the service other"),
        (["--data", tmp_path / "none", "--out", out], "there is no data folder"),
    ]:
        result = faultside("learn", *arguments)
        assert (result.exit_code, reason in result.output, out.exists()) == (2, True, False), result.output
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert "faultside[learn]" in faultside("learn", traces, "--labels", labels, "--out", out).output


VERSION_1 = {
    "format": "faultside-risk-model",
    "version": 1,
    "bias": -1.0,
    "numbers": {"no tool calls": [2.0, 0.25]},
    "terms": {"answer": {"roughly": 3.0}},
}


def test_a_version_1_model_means_the_same_for_ever():
    verdict = Classifier(risk=RiskModel(**VERSION_1)).verdict(Chat("Weigh it.").say("It is roughly forty.").run())
    assert verdict.risk_drivers == [("answer: roughly", 1.5), ("no tool calls", 1.5)]
    assert verdict.risk == pytest.approx(0.880797)


def test_a_run_that_plainly_failed_ranks_high_whatever_the_model_learned():
    run = run_of(Story().call("get_crate", {}, "bay 9").end(error=("RuntimeError", "lost")))
    verdict = Classifier(risk=parse_risk_model(json.dumps(VERSION_1).encode())).verdict(run)
    assert (verdict.risk, verdict.risk_drivers[0][0]) == (0.95, "the trace shows the failure")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"\x80\x04\x95 a pickle", "not a risk model"),
        (b"[" * 100_000, "not a risk model"),
        (b'{"run_id": "a", "failed": true}', "not a risk model"),
        (json.dumps(VERSION_1 | {"version": 2}).encode(), "format version 2"),
        (json.dumps(VERSION_1 | {"bias": float("nan")}).encode(), "damaged at bias"),
        (json.dumps(VERSION_1 | {"terms": {"answer": {"x": "1"}}}).encode(), "damaged at terms.answer.x"),
        (None, "No such file"),
    ],
    ids=["pickle", "deep", "labels", "newer", "nan", "text", "missing"],
)
def test_a_file_that_is_no_usable_model(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "risk.json").write_bytes(content)
    result = faultside("classify", write(tmp_path, history(1))[0], "--risk-model", tmp_path / "risk.json")
    assert (result.exit_code, reason in result.output) == (2, True), result.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_that_an_editor_saved_again(encoding):
    assert parse_risk_model(json.dumps(VERSION_1).encode(encoding)) == RiskModel(**VERSION_1)


def test_learning_from_a_servers_outcomes_and_serving_the_model(tmp_path):
    def send(server, number):
        answer = UNSURE if number % 3 == 0 else SURE
        spans = Story(f"Weigh the {GOODS[number % 16]}.").call("get_crate", {}, {"bay": 9}).say(answer).end()
        for span in spans:
            span.trace_id = f"{number + 1:032x}"
        server.send(spans)
        return spans[0].trace_id

    data, out = tmp_path / "data", tmp_path / "risk.json"
    with ServerProcess(data, "--grace", 0.1) as server:
        run_ids = [send(server, number) for number in range(50)]
        for number, run_id in enumerate(run_ids[:48]):
            server.wait_for_verdict(run_id)
            server.http.post(f"/api/runs/{run_id}/outcome", json={"success": number % 3 != 0}).raise_for_status()
        report = json.loads(faultside("learn", "--data", data, "--out", out, "--json").stdout)
    assert (report["runs"], report["failed_runs"], report["auroc"]) == (48, 16, 1.0)

    with ServerProcess(data, "--grace", 0.1, "--risk-model", out) as server:
        guess, reading = (server.wait_for_verdict(send(server, number)) for number in (60, 61))
    assert guess["risk"] > 0.7 > 0.3 > reading["risk"]
    assert "answer: roughly" in dict(guess["risk_drivers"])
