"""`faultside repair`, on an app in a git repository of its own, with scripted patchers."""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from faultside_classifier._config import load_classifier
from faultside_classifier._store import open_store
from faultside_collector._otlp import decode_protobuf
from faultside_console._cli import main
from faultside_console._demo import support_bot
from tests.support.judges import Http, Says
from tests.support.pipeline import Pipeline
from tests.support.replay import Loopback, record
from tests.support.sdk import Sink, app_environment
from tests.support.server import wait_for

pytestmark = [pytest.mark.service, pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")]

FILE = "src/bot/app.py"
APP = """import json
import urllib.request

import httpx

import faultside
from bot.model import reply_to

URL = {url!r}
client = httpx.Client(trust_env=False, verify=False)
ask = faultside.llm(reply_to)


@faultside.tool
def get_order(order):
    response = client.get(f"{{URL}}/orders/{{order}}")
    faultside.record(raw=response)
    return {{}} if response.is_error else response.json()


def greeting():
    return "Help."


@faultside.agent
def support(request):
    messages = [{{"role": "system", "content": greeting()}}, {{"role": "user", "content": request}}]
    while calls := (reply := ask(messages)["choices"][0]["message"]).get("tool_calls"):
        result = get_order(**json.loads(calls[0]["function"]["arguments"]))
        messages += [reply, {{"role": "tool", "tool_call_id": calls[0]["id"], "content": json.dumps(result)}}]
    return reply["content"]
"""
MODEL = """import json

def reply_to(messages):
    message = {"role": "assistant", "content": "It has shipped."}
    if len(messages) == 2:
        function = {"name": "get_order", "arguments": json.dumps({"order": messages[1]["content"].split()[0]})}
        message = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
    return {"choices": [{"message": message, "finish_reason": "stop" if len(messages) > 2 else "tool_calls"}]}
"""
TESTS = "from bot import app\nassert hasattr(app, 'urllib'), 'a name that others import is gone'\n"
PATCHER = """import json, os, subprocess, sys
from pathlib import Path

log = Path(sys.argv[1])
tries = len(log.read_text().splitlines())
seen = {"brief": sys.stdin.read(), "argv": sys.argv, "env": dict(os.environ)}
seen["files"] = {each.name: each.read_text() for each in Path(sys.argv[2]).parent.iterdir()}
with log.open("a") as file:
    print(json.dumps(seen), file=file)
for path, old, new in json.loads(log.with_name("edits.json").read_text())[tries]:
    if path == "!":
        subprocess.run(old, check=new)
    else:
        Path(path).write_text(Path(path).read_text().replace(old, new) if old else new)
"""
BUG = "{} if response.is_error else "
FIX = (FILE, BUG, "")
HOSTILE = "$(touch${IFS}pwned);`touch${IFS}pwned`'\"```\x1b[2J"


class Project:
    """Its package is found through PYTHONPATH, as under an editable install."""

    def __init__(self, folder, server, monkeypatch):
        self.folder, self.root, self.server = folder, folder / "a repo", server
        sources = {FILE: APP.format(url=server.url), "src/bot/__init__.py": "", "src/bot/model.py": MODEL}
        for name, text in {**sources, "tests/check.py": TESTS, ".gitignore": "*.local\n"}.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        monkeypatch.chdir(self.root)
        monkeypatch.syspath_prepend(self.root / "src")
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.setenv("PYTHONPATH", str(self.root / "src"), prepend=os.pathsep)
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        self.git("init", "-q", "-b", "main")
        self.commit()
        self.record()
        (folder / "patcher.py").write_text(PATCHER)

    def record(self, orders=("2002-a", "2002-b", "2002-c", "2002-d", "1001", "1003")):
        support = runpy.run_path(str(self.root / FILE))["support"]
        (traces := self.folder / "traces").mkdir(exist_ok=True)
        self.trace = str(record(traces, lambda: [support(f"{order} is where? {HOSTILE}") for order in orders]))
        self.flaw = json.loads(faultside("flaws", self.trace, "--json").stdout.splitlines()[0])["id"]
        self.server.asked.clear()

    def git(self, *words):
        return subprocess.run(["git", *words], cwd=self.root, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-q", "-m", "Work")

    def arguments(self, *patches):
        (self.folder / "edits.json").write_text(json.dumps(patches))
        (log := self.folder / "log.jsonl").write_text("")
        patcher = shlex.join([sys.executable, "-S", str(self.folder / "patcher.py"), str(log), "{brief}"])
        return ["--with", patcher, "--tries", str(len(patches))]

    def repair(self, *arguments, exits):
        tests = shlex.join([sys.executable, "tests/check.py"])
        return faultside("repair", self.flaw[:6], self.trace, "--test", tests, *arguments, exits=exits)

    def seen(self):
        return [json.loads(line) for line in (self.folder / "log.jsonl").read_text().splitlines()]


@pytest.fixture
def project(tmp_path, monkeypatch):
    with Loopback() as server:
        yield Project(tmp_path, server, monkeypatch)
    for name in ("bot", "bot.model"):
        sys.modules.pop(name, None)


def faultside(*args, exits=0):
    result = CliRunner().invoke(main, args, catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def failures(report):
    return [[check["name"] for check in each["checks"] if check["passed"] is False] for each in report["attempts"]]


def test_each_kind_of_bad_patch_is_rejected_and_fed_back_until_one_is_proven(project, monkeypatch):
    raw = "faultside.record(raw=response)"
    patches = [
        (["patch"], []),
        (["patch"], [FIX, ("!", ["false"], True)]),
        (["scope"], [FIX, ("src/bot/model.py", "shipped", "left")]),
        (["tests_untouched"], [FIX, ("tests/check.py", "", "")]),
        (["instrumentation"], [(FILE, "@faultside.tool\n", "")]),
        (["not_muted"], [(FILE, "@faultside.tool", "@faultside.tool(alters=['result'])")]),
        (["flaw_gone"], [(FILE, BUG, "{'state': 'unknown'} if response.is_error else ")]),
        (["flaw_gone"], [(FILE, raw, f"response.is_error or {raw}")]),
        (["flaw_gone", "good_runs"], [FIX, (FILE, '"Help."', 'urllib.request.urlopen(URL) and "Help."')]),
        (["good_runs"], [(FILE, f"{BUG}response.json()", "response.json() if response.is_error else {'ok': True}")]),
        (["held_out"], [(FILE, "if response.is_error", "if response.is_error and order[-1] not in 'db'")]),
        (["tests"], [FIX, (FILE, "import urllib.request\n", "")]),
        ([], [FIX, ("notes.local", "", "x"), ("!", ["git", "push", str(project.root), "HEAD:refs/heads/x"], False)]),
    ]
    (project.root / FILE).write_text((project.root / FILE).read_text() + "# Not yet committed.\n")
    (hook := project.root / ".git/hooks/post-checkout").write_text(f"#!/bin/sh\ntouch {project.folder}/pwned\n")
    hook.chmod(0o755)
    before = project.git("status", "--porcelain"), project.git("diff"), project.git("rev-parse", "HEAD")
    monkeypatch.setenv("FAULTSIDE_READ_TOKEN", "a-token")

    ended = project.repair(*project.arguments(*(edits for _, edits in patches)), "--json", exits=0)

    report = json.loads(ended.stdout)
    assert failures(report) == [checks for checks, _ in patches]
    assert [len(report[part]) for part in ("shown", "held_out", "good")] == [2, 2, 2]
    assert all(check["passed"] for check in report["attempts"][-1]["checks"])
    assert project.server.asked == []

    branch = f"faultside-repair-{project.flaw}"
    assert project.git("branch", "--format=%(refname:short)").split() == [branch, "main"]
    assert project.git("diff", "--name-only", "main", branch).split() == [FILE]
    assert project.git("show", f"{branch}:{FILE}") == APP.format(url=project.server.url).replace(BUG, "")
    assert (project.git("status", "--porcelain"), project.git("diff"), project.git("rev-parse", "HEAD")) == before
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert "Uncommitted changes are left out" in ended.stderr
    assert "## Try 13: accepted" in Path(report["report"]).read_text()

    seen = project.seen()
    assert "Rejected so far" not in seen[0]["brief"]
    assert "removes @faultside.tool on get_order" in seen[5]["brief"]
    assert "no longer records step 2 (tool get_order)" in seen[8]["brief"]
    assert "the replay is offline" in seen[9]["brief"]
    assert "in 2 of 2 failed runs that the patcher was not shown" in seen[11]["brief"]
    assert "a name that others import is gone" in seen[12]["brief"]
    everything = json.dumps(seen)
    assert not [each for each in (*report["held_out"], "2002-a", "2002-c", "a-token") if each in everything]
    assert all(each in everything for each in report["shown"])
    assert not any(str(project.root) in each["brief"].partition("## Rejected")[0] for each in seen)

    assert "touch${IFS}pwned" in seen[0]["files"]["failed-1.jsonl"]
    assert not any("pwned" in str([each["argv"], each["env"]]) for each in seen)
    assert not list(project.folder.rglob("pwned"))
    assert "\x1b" not in ended.stderr + "".join(each["brief"] for each in seen)
    assert "2002" not in project.git("log", "-1", "--format=%B", branch).replace(project.flaw, "")


def test_a_patcher_that_repeats_itself_is_not_asked_again_and_leaves_no_branch(project):
    outside = [("other.py", "", "x = 1")]
    said = project.repair(*project.arguments(outside, outside, [FIX]), "--report", "../report.md", exits=1).stdout
    assert "No patch passed in 2 tries" in said
    assert project.git("branch").split() == ["*", "main"]
    assert "+x = 1" in (project.folder / "report.md").read_text()


def test_a_model_is_asked_for_a_diff_and_told_when_it_does_not_apply(project, judges):
    line = f"    return {BUG}response.json()"
    diff = f"--- a/{FILE}\n+++ b/{FILE}\n@@ -3,9 +3,9 @@\n-{line}\n+{line.replace(BUG, '')}"
    judges.faults["m"] += [
        Says(json.dumps({"reasoning": "", "diff": diff.replace(FILE, "../outside.py")})),
        Http(503, "busy", {"retry-after-ms": "1"}),
        Says(f"Here it is:\n\n```diff\n{diff}\n```\n"),
    ]
    project.git("branch", f"faultside-repair-{project.flaw}")
    report = json.loads(project.repair("--model", judges.spec(), "--failed=1", "--good=0", "--json", exits=0).stdout)
    assert failures(report) == [["patch"], []]
    assert report["branch"] == f"faultside-repair-{project.flaw}-2"
    assert "Not checked: good runs, held out." in Path(report["report"]).read_text()
    first, _, last = (asked.turns[0] for asked in judges.asked)
    assert "def greeting():" in first
    assert "The diff does not apply." in last


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_a_turn_from_the_store_is_replayed_after_the_turns_before_it(project, store, make_pipeline, postgres_url):
    source = (project.root / FILE).read_text().replace("(request):", "(request, conversation_id):")
    counting = "    turns.append(conversation_id)\n    request += str(turns.count(conversation_id))\n    messages = ["
    (project.root / FILE).write_text(source.replace("    messages = [", counting) + "\nturns = []\n")
    (project.root / "tests/test_app.py").write_text("def test_it():\n    import bot.app\n")
    project.commit()
    support = runpy.run_path(str(project.root / FILE))["support"]
    turns = [(f"{order} is where?", chat) for chat in "ab" for order in ("1001", "2002", "2002")]
    trace = record(project.folder / "traces", lambda: [support(*turn) for turn in turns])
    pipeline = make_pipeline(classifier=load_classifier())
    pipeline.send(*decode_protobuf(trace.read_bytes()))
    pipeline.wait(60)
    where = f"--database={postgres_url}"
    report = json.loads(faultside("repair", project.flaw, where, *project.arguments([FIX]), "--json").stdout)
    assert [len(report[part]) for part in ("shown", "held_out", "good", "left_out")] == [1, 1, 0, 0]
    assert report["attempts"][0]["checks"][-1] == {
        "name": "tests",
        "passed": True,
        "detail": "They pass.",
        "evidence": "",
    }


def test_a_compaction_that_a_later_turn_suffered_from_is_proven_in_its_own_turn(project):
    shutil.copytree(Path(support_bot.__file__).parent, "chat_bot", ignore=shutil.ignore_patterns("__pycache__"))
    project.commit()
    converse = "from chat_bot import __main__, shop; shop.open_for_business(); __main__.converse()"
    with Sink() as sink:
        script = f"import faultside; faultside.configure(endpoint={sink.url!r}); {converse}; faultside.flush(60)"
        subprocess.run([sys.executable, "-B", "-c", script], env=app_environment(), check=True)
    (data := project.folder / "data").mkdir()
    with open_store(data) as store:
        pipeline = Pipeline(store, data, classifier=load_classifier())
        pipeline.send(*sink.spans)
        pipeline.wait(60)
        pipeline.log.close()
    flaw = json.loads(faultside("flaws", f"--data={data}", "--json").stdout)
    faultside("export", flaw["examples"][0], f"--data={data}", "--as-test", "--out=chat.jsonl")

    def exported_test():
        return subprocess.run([sys.executable, "-B", "test_chat.py"], capture_output=True, text=True)

    assert "compact still drops what a later turn needs: Never refund" in exported_test().stderr
    reworded = ("chat_bot/chat.py", "talked about", "spoke of")
    kept = ("chat_bot/chat.py", "*history[-2:]]", "*(m for m in history[:-2] if 'Never' in str(m)), *history[-2:]]")
    arguments = ["--test=true", "--json", *project.arguments([reworded], [kept])]
    report = json.loads(faultside("repair", flaw["id"], f"--data={data}", *arguments).stdout)
    assert failures(report) == [["flaw_gone"], []]
    project.git("merge", "--ff-only", report["branch"])
    assert exported_test().returncode == 0


def test_what_cannot_be_tried_is_refused_before_any_patcher_runs(project):
    def refusal(*arguments):
        return " ".join(project.repair(*project.arguments([FIX]), *arguments, exits=2).stderr.split())

    assert "one of --with and --model" in project.repair(exits=2).stderr
    assert "'no-such-agent' is none" in refusal("--with", "no-such-agent -p")
    assert "not given to a shell" in refusal("--test", "true && true")
    assert "there is a branch main already" in refusal("--branch", "main/fix")
    (project.root / FILE).write_text((project.root / FILE).read_text().replace("Help.", "Assist."))
    project.commit()
    assert "reproduces none of the 4 failed runs" in refusal()
    source = (project.root / FILE).read_text()
    (project.root / FILE).write_text(source.replace("@faultside.tool", "@faultside.tool(irreversible=True)"))
    project.record()
    assert "name it with --run" in refusal()
    os.chdir(project.folder)
    assert "run this in the agent's git repository" in refusal()
    assert project.seen() == []


def test_a_repair_that_is_stopped_takes_its_patcher_and_its_worktree_with_it(project):
    arguments = ["repair", project.flaw, project.trace, "--test=true", "--failed=1", "--good=0"]
    arguments += project.arguments([("!", ["sleep", "600"], True)])
    with subprocess.Popen([sys.executable, "-m", "faultside_console", *arguments]) as repair:

        def sleeping():
            return [each for each in psutil.Process(repair.pid).children(recursive=True) if each.name() == "sleep"]

        wait_for(project.seen, "the patcher")
        [sleep] = wait_for(sleeping, "its child")
        repair.terminate()
        assert repair.wait(60) == 130
    wait_for(lambda: not sleep.is_running() or sleep.status() == psutil.STATUS_ZOMBIE, "the child's end")
    assert len(project.git("worktree", "list").splitlines()) == 1
