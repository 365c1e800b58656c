"""A flaw ships, is found and is repaired. Every verdict and figure comes from the server and the real commands."""

import shlex
import textwrap
import time
from collections import Counter
from pathlib import Path

import click

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._store import browse
from faultside_classifier._store.flaws import find_flaws
from faultside_classifier._store.runs import get_verdicts
from faultside_console._commands import compare, flaws
from faultside_console._demo.project import PASSES_ERRORS_ON, SWALLOWS_ERRORS, DemoError, Project
from faultside_console._server import Server
from faultside_console._terminal import bold, dim, echo, paragraph, safe, table, width

GOOD, BAD, REPAIRED = "1.4.0", "1.5.0", "1.5.1"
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

    _chapter(f"2. Version {BAD} ships. Some of its new failures end in a cheerful answer.")
    project.edit(PASSES_ERRORS_ON, SWALLOWS_ERRORS)
    _release(server, project, BAD)

    _chapter("3. Failures with one root cause make one flaw. The most harmful has a repair brief.")
    with server.store.read() as session:
        worst = find_flaws(session, browse.Filter(), limit=1)
    if not worst:
        raise DemoError("the classifier found no flaw")
    _run(flaws.command, "show", worst[0].id)

    _chapter(f"4. Version {REPAIRED} repairs that line, and runs the same tasks.")
    diff = project.edit(SWALLOWS_ERRORS, PASSES_ERRORS_ON)
    Path("repair.diff").write_text(diff, encoding="utf-8")
    echo(textwrap.indent(diff.rstrip(), "  ") + "\n")
    _release(server, project, REPAIRED)

    _chapter("5. Did it work?")
    gate = ("--baseline", BAD, "--candidate", REPAIRED, "--flaw", worst[0].id, "--diff", "repair.diff")
    if _run(compare.command, *gate):
        raise DemoError("the repair did not pass its gate")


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
