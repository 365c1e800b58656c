import json
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from faultside_classifier._feedback.label import Label
from faultside_classifier._repair.compare.gate import Repair
from faultside_classifier._repair.compare.report import compare
from faultside_classifier._repair.compare.trials import Trials
from faultside_classifier._repair.flaws import flaw_id
from faultside_classifier._repair.flaws.scope import changed_files, in_scope
from faultside_classifier._store import open_store
from faultside_console._cli import main
from tests.support.verdicts import cause, put, verdict

CAUSES = {
    "+": None,
    "F": cause(signature="HTTP 500", location="/app/depot/tools.py:12"),
    "R": cause(signature="upstream said no", location="/app/depot/tools.py:12"),
    "x": cause("tool.crash", subject="weigh_crate"),
}
FLAW = flaw_id(verdict(CAUSES["F"]))


def runs(version, results, tasks=True):
    """A letter for each task: + succeeded, F has the flaw, R the flaw reworded, x another flaw, . was not run."""
    return [
        verdict(CAUSES[mark], service_version=version, task=f"t{task}" if tasks else None)
        for task, mark in enumerate(results)
        if mark != "."
    ]


def failed_checks(verdicts, labels=None, **repair):
    trials = Trials(labels)
    for each in verdicts:
        trials.add(each)
    gate = compare(trials.all(), baseline="old", repair=Repair(flaw=FLAW, **repair)).gate
    failed = [check.name for check in gate.checks if check.passed is False]
    assert gate.passed == (not failed)
    return failed


@pytest.mark.parametrize(
    ("old", "new", "failed"),
    [
        ("F++x", "+++x", []),
        ("FFFFFFFF", "F+++++++", []),
        ("FFF+", "FF++", ["flaw_fell"]),
        ("FF++", "RR++", ["flaw_fell"]),
        ("FR++", "+R++", []),
        ("x+++", "++++", ["flaw_fell"]),
        ("F+++", "+x++", ["regressions"]),
        ("F+++", "+++.", ["regressions"]),
        ("F+++", ".+++", ["flaw_fell", "regressions"]),
    ],
)
def test_the_gate(old, new, failed):
    assert failed_checks(runs("old", old) + runs("new", new)) == failed


def test_regressions_may_be_allowed():
    verdicts = runs("old", "F+++") + runs("new", "+xx+")
    assert failed_checks(verdicts, max_regressions=1) == ["regressions"]
    assert failed_checks(verdicts, max_regressions=2) == []


def test_without_tasks_one_clean_run_proves_nothing():
    old = runs("old", "FFF+++++++" * 3, tasks=False)
    assert failed_checks(old + runs("new", "+", tasks=False)) == ["flaw_fell"]
    assert failed_checks(old + runs("new", "+" * 30, tasks=False)) == []


def test_a_failure_whose_trace_is_missing_may_be_the_flaw():
    verdicts = runs("old", "F") + runs("new", "+")
    labels = [Label(each.run_id, each.outcome == "failed", each.task, each.service_version) for each in verdicts]
    assert failed_checks(verdicts, labels) == []
    assert failed_checks(verdicts, [*labels, Label("untraced", True, "t0", "new")]) == ["flaw_fell"]


def test_a_critical_violation_fails_the_gate():
    new = runs("new", "++")
    new[1].measures["critical_violations"] = 1
    assert failed_checks(runs("old", "F+") + new) == ["critical_violations"]


@pytest.mark.parametrize(
    ("changed", "flags", "status"),
    [
        ("depot/tools.py\ntests/test_tools.py\n", (), 0),
        ("depot/tools.py\ndepot/prompts.py\n", (), 1),
        ("depot/tools.py\ndepot/prompts.py\n", ("--scope", "depot/*"), 0),
        ("depot/tools.py\r\n".encode("utf-16"), (), 0),
        ("", (), 1),  # as when git fails at the start of the pipe
    ],
)
def test_the_command_exits_1_outside_the_scope(tmp_path, changed, flags, status):
    with open_store(tmp_path) as store:
        put(store, runs("old", "F+") + runs("new", "++"), start=1000)
    arguments = ["compare", "--data", str(tmp_path), "--baseline", "old", "--flaw", FLAW, "--diff", "-", "--json"]
    result = CliRunner().invoke(main, [*arguments, *flags], input=changed)
    assert result.exit_code == status
    assert json.loads(result.stdout)["gate"]["checks"][-1]["passed"] is (status == 0)


@pytest.mark.parametrize(
    ("path", "scope", "expected"),
    [
        ("src/depot/tools.py", "/app/src/depot/tools.py", True),
        ("src/depot/tools.py", "C:\\work\\src\\depot\\tools.py", True),
        ("src/depot/tools.py", "/usr/lib/python3.11/site-packages/depot/tools.py", True),
        ("services/bot/depot/tools.py", "/app/depot/tools.py", True),
        ("src/depot/tools.py", "depot/tools.py", True),
        ("other/tools.py", "/app/depot/tools.py", False),
        ("depot/mytools.py", "tools.py", False),
        ("depot/latest/x.py", "/app/depot/tools.py", False),
    ],
)
def test_paths_match_by_their_ends(path, scope, expected):
    assert in_scope(path, [scope]) is expected


@pytest.mark.service
def test_every_kind_of_change_is_read_from_a_real_git_diff(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")

    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        env = {"GIT_CONFIG_GLOBAL": "/dev/null", "PATH": shutil.which("git").rpartition("/")[0]}
        return subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True, text=True).stdout

    before = {"query.sql": "-- a/comment\n", "old.py": "moved\n" * 9, "gone.py": "x\n", "run.sh": "y\n", "same.py": "z"}
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "before")
    after = {"query.sql": "++ b/other", "with space.py": "1\n", "größe.py": "2\n", "empty.py": "", "logo.bin": "\0\1"}
    for name, text in after.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "old.py").rename(tmp_path / "new.py")
    (tmp_path / "gone.py").unlink()
    (tmp_path / "run.sh").chmod(0o755)
    git("add", "-A")
    expected = sorted([*after, "old.py", "new.py", "gone.py", "run.sh"])
    for flags in ([], ["--no-prefix"], ["--color=always"], ["--name-only", "--no-renames"]):
        assert changed_files(git("diff", "--cached", *flags)) == expected, flags
