"""`faultside export` and `faultside replay`, on an app in a folder of its own."""

import importlib
import json
import runpy
import sys

import pytest
from click.testing import CliRunner

from faultside_classifier._config import load_classifier
from faultside_classifier._store import open_store
from faultside_collector._otlp import decode_protobuf
from faultside_console._cli import main
from tests.support.pipeline import Pipeline
from tests.support.replay import BROKEN, REQUEST, Loopback, record

SOURCE = """
import faultside
from tests.support.replay import App

app = App({url!r}, hides_errors={bug})

@faultside.agent(name="chat")
def turn(request, conversation_id):
    print("the app's own output")
    return App.support.__wrapped__(app, request)
"""


class Project:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.write(bug=True)
        turn = importlib.import_module("chat_app").turn
        self.spans = decode_protobuf(record(folder, lambda: [turn(REQUEST, "c1"), turn(BROKEN, "c1")]).read_bytes())
        self.good, self.flawed = dict.fromkeys(span.trace_id for span in self.spans)
        (data := folder / "faultside-data").mkdir()
        with open_store(data) as store:
            pipeline = Pipeline(store, data, classifier=load_classifier())
            pipeline.send(*self.spans)
            pipeline.wait(60)
            pipeline.log.close()

    def write(self, *, bug):
        (self.folder / "chat_app.py").write_text(SOURCE.format(url=self.server.url, bug=bug))
        sys.modules.pop("chat_app", None)
        importlib.invalidate_caches()


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_always_on")
    with Loopback() as server:
        yield Project(tmp_path, server)
    sys.modules.pop("chat_app", None)


def faultside(*args, exits=0):
    result = CliRunner().invoke(main, args, catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def test_an_export_is_plain_otlp_of_a_run_or_a_conversation(project):
    for args, expected in [
        ([project.flawed[:8]], [project.flawed]),
        (["c1"], [project.good, project.flawed]),
        ([project.flawed, "--conversation"], [project.good, project.flawed]),
    ]:
        (project.folder / "out.jsonl").write_text(faultside("export", *args, "-o", "-").stdout)
        verdicts = faultside("classify", "out.jsonl", "--json").stdout.splitlines()
        assert [json.loads(line)["run_id"] for line in verdicts] == expected
    assert "no run or conversation 'c2'" in faultside("export", "c2", exits=2).stderr


def test_the_exported_test_fails_before_the_fix_and_passes_after(project):
    (project.folder / "checks").mkdir()
    assert "fails until the harness is fixed" in faultside("export", "c1", "--as-test", "-o", "checks/c-1.jsonl").stdout
    test = runpy.run_path("checks/test_c_1.py")["test_c_1"]
    with pytest.raises(AssertionError):
        test()
    project.write(bug=False)
    project.server.asked.clear()
    test()
    assert project.server.asked == []
    assert "is there already" in faultside("export", "c1", "--as-test", "-o", "checks/c-1.jsonl", exits=2).stderr


def test_replay_finds_the_agent_and_shows_the_diff_and_the_ledger(project):
    faultside("export", project.flawed, "-o", "run.jsonl")
    assert "tool get_order" in faultside("replay", "run.jsonl", "--steps").stdout
    said = faultside("replay", "run.jsonl").stdout
    assert "No difference in 3 steps" in said
    assert "It lies within step 2 (tool get_order), whose body did not run" in said
    project.write(bug=False)
    said = faultside("replay", "run.jsonl", "--run", "get_order", exits=1).stdout
    for part in (
        "Differs at step 3",
        '"error": "the database is down"',
        "upstream replaced",
        "tool.mistranslation, is gone",
    ):
        assert part in said
    result = json.loads(faultside("replay", "run.jsonl", "--run", "get_order", "--json", exits=1).stdout)
    assert (result["fixed"], result["divergence"]["kind"]) == (True, "prompt")
    assert "does not load" in faultside("replay", "run.jsonl", "--entry", "chat_app:absent", exits=2).stderr
    assert "need --model" in faultside("replay", "run.jsonl", "--times", "2", exits=2).stderr


def test_saved_trials_feed_the_two_by_two(project):
    faultside("export", project.flawed, "-o", "run.jsonl")
    models = [part for flag in ("--model", "--new-model") for part in (flag, f"openai:careful@{project.server.url}")]
    said = faultside(
        "replay", "run.jsonl", *models, "--result", '2={"error": "down"}', "--times", "2", "--save", "trials"
    )
    assert "This supports the verdict's side (harness)" in said.stdout
    compared = json.loads(faultside(*said.stdout.split("  faultside ")[-1].split(), "--json").stdout)
    assert None not in compared["two_by_two"]["cells"].values()
