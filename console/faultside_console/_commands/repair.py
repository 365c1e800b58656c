"""`faultside repair`: from a flaw to a validated branch."""

import contextlib
import signal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from faultside_classifier._core.batch import verdicts_on
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import counted, listed
from faultside_classifier._judge.panel import Endpoint
from faultside_classifier._repair.flaws import flaw_id
from faultside_classifier._repair.flaws.brief import Brief, diagnosis
from faultside_classifier._repair.flaws.records import Collected
from faultside_classifier._repair.patching import texts
from faultside_classifier._repair.patching.cases import POOL, History
from faultside_classifier._repair.patching.checks import Attempt, RepairError
from faultside_classifier._repair.patching.patchers import Command, Model
from faultside_classifier._repair.patching.processes import words_of
from faultside_classifier._repair.patching.repair import Options, Repair
from faultside_classifier._repair.patching.repository import Repository
from faultside_classifier._store import browse, statuses
from faultside_classifier._store.flaws import find_flaws
from faultside_classifier._store.spans import stored_spans
from faultside_collector._files import Problem, Reading
from faultside_console._commands.flaws import resolve_flaw
from faultside_console._commands.replay import code_options, parse_endpoint
from faultside_console._excerpts import excerpts
from faultside_console._inputs import F, Refusal, check_service, files_argument, open_classifier, settings_option
from faultside_console._store_options import open_chosen, refuse_store_options, store_options
from faultside_console._terminal import bold, echo, echo_json, safe

_NO_PATCH_PASSED = 1
_QUOTED_LINES = 8


def _number(*names: str, least: int, default: int, help: str) -> Callable[[F], F]:
    return click.option(*names, metavar="N", type=click.IntRange(least), default=default, show_default=True, help=help)


@click.command("repair", short_help="Have a flaw patched in a git worktree, and prove the patch by replay.")
@click.argument("flaw")
@files_argument(required=False)
@click.option("--with", "agent", metavar="COMMAND", help="A coding agent. It gets the brief on stdin, or as {brief}.")
@click.option("--model", metavar="API:MODEL@URL", callback=parse_endpoint, help="Ask this model for a diff instead.")
@click.option("--test", metavar="COMMAND", help="Your tests.  [default: python -m pytest -q, if there are any]")
@click.option("--scope", metavar="GLOB", multiple=True, help="Files in scope beside those that the traces name.")
@_number("--tries", least=1, default=3, help="How many patches may be asked for.")
@_number("--failed", least=1, default=10, help="Failed runs to replay. Half of them are held out.")
@_number("--good", least=0, default=20, help="Good runs to replay.")
@_number("--max-regressions", least=0, default=0, help="Good runs that may differ.")
@_number("--timeout", "timeout_s", least=1, default=1800, help="Seconds for each patcher, set of replays and test run.")
@code_options
@click.option("--allow-network", is_flag=True, help="Let code that is not decorated use the network in replays.")
@click.option("--branch", metavar="NAME", help="The branch to make.  [default: faultside-repair-FLAW]")
@click.option(
    "--report",
    "report_file",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Where the report goes.  [default: .git/faultside/BRANCH.md]",
)
@click.option("--service", metavar="NAME", help="Only this service's runs.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
@store_options
@settings_option
def command(
    *,
    flaw: str,
    files: tuple[str, ...],
    agent: str | None,
    model: Endpoint | None,
    test: str | None,
    allow_network: bool,
    report_file: Path | None,
    service: str | None,
    as_json: bool,
    data: Path,
    database: str | None,
    **given: Any,
) -> None:
    """Have a flaw patched in a fresh git worktree, prove the patch by replay, and leave a branch and a report.

    Run it in the agent's repository. FLAW is an id from `faultside flaws`; its runs come from the trace files, if any
    are given, else from the server's store. Your working tree is never touched, and nothing is pushed. Exits 0 with a
    validated branch, 1 if no patch passed, and 2 if the repair could not be tried.
    """
    if (agent is None) == (model is None):
        raise click.UsageError("Say who writes the patch, with one of --with and --model.")
    if files:
        refuse_store_options("trace files")

    def say(text: str) -> None:
        echo(text, err=as_json)

    open_classifier(given["settings"])
    try:
        with _ended_in_good_order(), tempfile.TemporaryDirectory(prefix="faultside-runs-") as scratch:
            patcher = Model(model) if model else Command(words_of(agent or "", "--with"), given["timeout_s"])
            tests = None if test is None else words_of(test, "--test")
            options, repository = Options(tests=tests, offline=not allow_network, **given), Repository(Path.cwd())
            source = _in_files(files, flaw, service, options) if files else _in_store(data, database, flaw, service)
            with source as history:
                repair = Repair(history, repository, options, Path(scratch))
            path = report_file or repository.git_folder / "faultside" / f"{repair.branch}.md"
            path.parent.mkdir(parents=True, exist_ok=True)
            say(bold(f"Flaw {history.flaw.id}: {safe(history.flaw.mode)}, from commit {repository.base[:10]}"))
            say(f"In scope: {safe(listed(repair.scope))}. Bodies that run: {safe(listed(repair.named)) or 'none'}.")
            report = repair.prepare(_diagnose)
            say("\n".join([_runs(report), *map(safe, report.notes)]))
            for attempt in repair.tries(patcher):
                say("\n".join(_lines(attempt)))
                path.write_text(texts.markdown(report, repair.diagnosis), encoding="utf-8", errors="replace")
    except RepairError as error:
        raise Refusal(str(error)) from None
    say(f"\n{bold(safe(texts.conclusion(report)))}\nThe report is in {safe(str(path))}")
    if as_json:
        echo_json({**asdict(report), "report": str(path)})
    click.get_current_context().exit(0 if report.branch else _NO_PATCH_PASSED)


@contextlib.contextmanager
def _ended_in_good_order() -> Iterator[None]:
    """The patcher has a session of its own, and would outlive us, as would its worktree."""
    fatal = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def _in_store(data: Path, database: str | None, wanted: str, service: str | None) -> Iterator[History]:
    with open_chosen(data, database, or_files=True) as store, store.read() as session:
        check_service(service, browse.services(session))
        chosen = browse.Filter(service=service, flaw=resolve_flaw(wanted, statuses.flaw_ids(session)))
        failed = [run.verdict for run in browse.list_runs(session, chosen, POOL)]
        flaws = find_flaws(session, browse.Filter(service=service), only=chosen.flaw)
        if not (flaws and failed):
            raise Refusal(f"no run{f' of {service}' if service else ''} has the flaw {wanted}")
        own = browse.Filter(service=failed[0].service)

        def turns(verdict: Verdict) -> list[str]:
            conversation = browse.Filter(service=verdict.service, conversation_id=verdict.conversation_id)
            return [run_id for run_id, _ in browse.turns_of(session, conversation)]

        good = [run.verdict for run in browse.list_runs(session, replace(own, outcome="ok"), POOL)]
        yield History(flaws[0], failed, good, turns, lambda run_id: stored_spans(session, run_id))


@contextlib.contextmanager
def _in_files(files: Sequence[str], wanted: str, service: str | None, options: Options) -> Iterator[History]:
    def refuse(problem: Problem) -> None:
        raise Refusal(str(problem))

    with contextlib.closing(Reading(files, refuse)) as reading:
        found = [(verdict, run.transcript) for run, verdict in verdicts_on(reading, open_classifier(options.settings))]
        check_service(service, {verdict.service for verdict, _ in found})
        traced = {verdict.run_id for verdict, is_transcript in found if not is_transcript}
        latest = sorted((v for v, _ in found if service in (None, v.service)), key=lambda v: -(v.started_at or 0))
        collected, conversations = Collected(), defaultdict[object, list[str]](list)
        for verdict in reversed(latest):
            collected.add(verdict)
            conversations[verdict.service, verdict.conversation_id].append(verdict.run_id)
        flaws = {flaw.id: flaw for flaw in collected.flaws()}
        flaw = flaws[resolve_flaw(wanted, list(flaws))]
        failed = [verdict for verdict in latest if flaw_id(verdict) == flaw.id][:POOL]
        good = [verdict for verdict in latest if (verdict.service, verdict.outcome) == (failed[0].service, "ok")]
        yield History(
            flaw,
            failed,
            good[:POOL],
            lambda verdict: conversations[verdict.service, verdict.conversation_id],
            lambda run_id: reading.spans(run_id) if run_id in traced else (),
        )


def _diagnose(brief: Brief, worktree: Path) -> str:
    with contextlib.chdir(worktree):
        return f"{diagnosis(brief, excerpts(brief))} {brief.could_regress}"


def _runs(report: texts.Report) -> str:
    failed = counted(len(report.shown) + len(report.held_out), "failed run")
    left_out = f" It does not reproduce {len(report.left_out)} more; the report says why." if report.left_out else ""
    good = counted(len(report.good), "good run")
    return f"That commit reproduces {failed}, {len(report.held_out)} of them held out, and {good}.{left_out}"


def _lines(attempt: Attempt) -> Iterator[str]:
    yield f"\n{bold(f'Try {attempt.number}')}: {'rejected' if attempt.failures else 'accepted'}"
    for check in attempt.failures or attempt.checks:
        yield f"  {check.result:9}{check.title}: {check.detail}"
        quoted = [line for line in check.evidence.splitlines() if line.strip()] if check.passed is False else []
        # A command says what went wrong at the end of its output.
        shown = quoted[-_QUOTED_LINES:] if check.name in ("patch", "tests") else quoted[:_QUOTED_LINES]
        yield from (f"{'':11}{safe(line, 200)}" for line in shown)
