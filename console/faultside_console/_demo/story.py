"""A flaw ships, is found and is repaired. Every verdict and figure comes from the server and the real commands."""

import shlex
import shutil
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

import click

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._repair.patching.repository import git
from faultside_classifier._store import browse
from faultside_classifier._store.flaws import find_flaws
from faultside_classifier._store.runs import get_verdicts
from faultside_console._commands import compare, export, flaws, repair
from faultside_console._demo import patcher
from faultside_console._demo.project import PATCHER, DemoError, Project
from faultside_console._server import Server
from faultside_console._terminal import bold, dim, echo, paragraph, safe, table, width

GOOD, BAD, REPAIRED = "1.4.0", "1.5.0", "1.5.1"
_BRANCH = "repair"
_PATIENCE_S = 120


def tell(server: Server, project: Project) -> None:
    """Expects the working folder to be the project's, with the server's data in its usual place."""
    _say(
        "A support bot and its billing sub-agent run under faultside's decorators, in another process, and send "
        f"OTLP to a real server at {server.url} on this machine. The bot's model is scripted, with made-up prices, "
        "and its shop is simulated, so this needs no key and no network. The verdicts are not scripted: the "
        "classifier reaches them from the spans."
    )
    _chapter(f"1. Version {GOOD} runs its tasks. Each failure goes to the side that can fix it.")
    _release(server, project, GOOD)

    _chapter("2. In a chat, each turn is judged with the turns before it.")
    _conversation(server, project)

    _chapter(f"3. Version {BAD} ships. Some of its new failures end in a cheerful answer.")
    patcher.edit(Path(patcher.TOOLS), patcher.PASSES_ERRORS_ON, patcher.SWALLOWS_ERRORS)
    _release(server, project, BAD)

    _chapter("4. Failures with one root cause make one flaw. The most harmful has a repair brief.")
    with server.store.read() as session:
        worst = find_flaws(session, browse.Filter(), limit=1)
    if not worst:
        raise DemoError("the classifier found no flaw")
    flaw = worst[0]
    _run(flaws.command, "show", flaw.id)

    _chapter("5. One of its runs becomes a test, which replays the recording against the code.")
    _run(export.command, flaw.examples[0][:12], "--as-test", "--out", "address.jsonl")
    _exported_test(project, passes=False)

    _chapter("6. One command goes from the flaw to a validated branch.")
    gate = ["--service", flaw.services[0], "--baseline", BAD, "--candidate", REPAIRED, "--flaw", flaw.id]
    if shutil.which("git"):
        gate += ["--diff", _repair(project, flaw.id)]
    else:
        _say("That needs git, which is not installed. So the demo makes the scripted fix itself, unvalidated.")
        patcher.edit(Path(patcher.TOOLS), patcher.SWALLOWS_ERRORS, patcher.PASSES_ERRORS_ON)
    _exported_test(project, passes=True)

    _chapter(f"7. Version {REPAIRED} ships the fix, and runs the same tasks. Did it work?")
    _release(server, project, REPAIRED)
    echo()
    if _run(compare.command, *gate):
        raise DemoError("the repair did not pass its gate")


def _conversation(server: Server, project: Project) -> None:
    turns = _wait_for_verdicts(server, project.run_tasks(GOOD, "--chat"))
    numbers = {verdict.run_id: str(number) for number, verdict in enumerate(turns, 1)}
    rows = [(numbers[each.run_id], each.outcome, safe(each.answer or "", max(30, width() - 20))) for each in turns]
    _say("In turn 1 the customer asks never to be refunded. The history is compacted as it grows.")
    echo("\n".join(["", *table(("Turn", "Outcome", "Answer"), rows), ""]))
    for cause in filter(None, (verdict.root_cause for verdict in turns)):
        made = f" The fault was made in turn {numbers[cause.origin_run_id]}." if cause.origin_run_id else ""
        _say(f"The side is {cause.fault_side} ({cause.mode}). {safe(cause.summary)}.{made}")


def _repair(project: Project, flaw: str) -> str:
    """Merges the branch, and gives the name of a file with its diff."""
    _say(
        "The patcher is scripted, and no model writes a patch here: it first tries a cheat, and makes the fix when "
        "that is rejected. The checks are not scripted. Put your coding agent's command line in its place."
    )
    echo()
    project.commit(f"Release {BAD}")
    patch, tests = (shlex.join([sys.executable, *words]) for words in ([PATCHER], ["-m", "unittest"]))
    if _run(repair.command, flaw, "--with", patch, "--test", tests, "--branch", _BRANCH):
        raise DemoError("no patch was validated")
    diff = git(Path.cwd(), "diff", "--unified=2", "HEAD", _BRANCH).decode()
    Path("repair.diff").write_text(diff, encoding="utf-8")
    echo("\n" + textwrap.indent(diff, "  ") + dim(f"\n$ git merge {_BRANCH}"))
    git(Path.cwd(), "merge", "--quiet", "--ff-only", _BRANCH)
    return "repair.diff"


def _exported_test(project: Project, *, passes: bool) -> None:
    echo(dim("\n$ python test_address.py\n"))
    ended = project.python("test_address.py")
    last = safe(ended.stderr.strip().rpartition("\n")[2])
    _say(f"The exported test fails. {last}" if ended.returncode else "The exported test passes.")
    if ended.returncode if passes else not last.startswith("AssertionError"):
        raise DemoError(f"the exported test should {'pass' if passes else 'show the flaw'}")


def _say(text: str) -> None:
    echo("\n".join(paragraph(text)))


def _chapter(title: str) -> None:
    echo(f"\n{bold(title)}\n")


def _run(command: click.Command, *arguments: str) -> int:
    echo(dim(f"$ faultside {command.name} {shlex.join(arguments)}\n"))
    return int(command.main(list(arguments), standalone_mode=False) or 0)


def _release(server: Server, project: Project, version: str) -> None:
    verdicts = _wait_for_verdicts(server, project.run_tasks(version))
    outcomes = Counter(verdict.outcome for verdict in verdicts)
    echo(f"  {len(verdicts)} runs: " + ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    rows = [
        (verdict.task or "", verdict.fault_side or "", *_cause(verdict))
        for verdict in verdicts
        if verdict.outcome == "failed"
    ]
    header = ("Task", "Side", "Mode", "What failed")[: 4 if width() >= 100 else 3]
    echo("\n".join(table(header, [row[: len(header)] for row in rows])))


def _cause(verdict: Verdict) -> tuple[str, str]:
    cause = verdict.root_cause
    return (cause.mode, safe(cause.summary, max(30, width() - 60))) if cause else ("-", "no cause was found")


def _wait_for_verdicts(server: Server, run_ids: list[str]) -> list[Verdict]:
    deadline = time.monotonic() + _PATIENCE_S
    while server.healthy and time.monotonic() < deadline:
        with server.store.read() as session:
            verdicts = get_verdicts(session, run_ids)
        if sum(verdict.outcome != "running" for verdict in verdicts.values()) == len(run_ids):
            return [verdicts[run_id] for run_id in run_ids]
        time.sleep(0.1)
    raise DemoError("the server did not reach a verdict on every run")
