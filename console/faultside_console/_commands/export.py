"""`faultside export`: a stored run or conversation as one trace file, with a test that replays it."""

import os
import re
import sys
from pathlib import Path

import click

from faultside_classifier._core.wording import counted, listed
from faultside_classifier._repair.replay import ReplayError, load_runs
from faultside_classifier._repair.replay.entry import find_entry
from faultside_classifier._repair.replay.export import PROOF, source_of_test, write_trace
from faultside_classifier._store import browse
from faultside_classifier._store.base import Session
from faultside_classifier._store.runs import get_verdict
from faultside_console._inputs import Refusal, open_classifier, settings_option
from faultside_console._store_options import open_chosen, store_options
from faultside_console._terminal import echo, safe

_SHORTEST_PREFIX = 4


@click.command("export", short_help="Write a run or a conversation as a trace file, and a test that replays it.")
@click.argument("run")
@click.option("--conversation", is_flag=True, help="Write every turn of the conversation that RUN is in.")
@click.option("-o", "--out", metavar="FILE", help="The trace file, or - for standard output.  [default: run_ID.jsonl]")
@click.option("--as-test", is_flag=True, help="Also write a pytest test beside it, which replays it.")
@click.option("--entry", metavar="FILE.py:FUNCTION", help="For the test: the function that starts a run.")
@store_options
@settings_option
def command(
    run: str,
    conversation: bool,
    out: str | None,
    as_test: bool,
    entry: str | None,
    data: Path,
    database: str | None,
    settings: str | None,
) -> None:
    """Write a run or a conversation as one file of OTLP JSON, for `classify`, `replay` or any other tool.

    RUN is a run's id, the start of one, or a conversation's id. The file holds what the run's users wrote.
    """
    if out == "-" and as_test:
        raise click.UsageError("--as-test needs a file to replay; give --out a name.")
    with open_chosen(data, database) as store, store.read() as session:
        run_ids = _find(session, run, conversation)
        if out == "-":
            write_trace(session, run_ids, sys.stdout)
            return
        path = Path(out or f"{'run' if len(run_ids) == 1 else 'conversation'}_{run_ids[0][:12]}.jsonl")
        with click.open_file(str(path), "w", encoding="utf-8", atomic=True) as file:
            spans = write_trace(session, run_ids, file)  # type: ignore[arg-type]
    echo(f"Wrote {safe(str(path))}: {counted(len(run_ids), 'run')}, {counted(spans, 'span')}.")
    if as_test:
        try:
            _write_test(path, entry, settings)
        except ReplayError as error:
            raise Refusal(f"no test was written: {error}{'' if entry else ', with --entry'}") from None


def _find(session: Session, asked: str, whole_conversation: bool) -> list[str]:
    def turns(conversation_id: str | None) -> list[str]:
        chosen = browse.Filter(conversation_id=conversation_id)
        return [run_id for run_id, _ in browse.turns_of(session, chosen)] if conversation_id else []

    verdict = get_verdict(session, asked.lower())
    if verdict is None and (run_ids := turns(asked)):
        return run_ids
    if verdict is None and len(asked) >= _SHORTEST_PREFIX:
        found = browse.ids_starting(session, asked.lower(), 4)
        if len(found) > 1:
            raise Refusal(f"several runs start with {asked}: {listed(found)}")
        verdict = get_verdict(session, found[0]) if found else None
    if verdict is None:
        raise Refusal(f"the store has no run or conversation {asked!r}; `faultside runs` lists them")
    # A fault that an earlier turn made does not show in this one alone.
    whole_conversation = whole_conversation or bool(verdict.root_cause and verdict.root_cause.origin_run_id)
    return (whole_conversation and turns(verdict.conversation_id)) or [verdict.run_id]


def _write_test(trace: Path, entry: str | None, settings: str | None) -> None:
    name = re.sub(r"\W", "_", trace.name.partition(".")[0], flags=re.ASCII)
    path = trace.with_name(f"test_{name}.py")
    if path.exists():
        raise Refusal(f"{path} is there already, and may have been edited; remove it first")
    classifier, turns = open_classifier(settings), []
    for recorded in load_runs(trace):
        file, _, function = (spec := entry or find_entry(recorded, Path.cwd())).rpartition(":")
        if file.endswith(".py"):
            spec = f"{Path(os.path.relpath(file, path.parent)).as_posix()}:{function}"
        turns.append((recorded, spec))
    path.write_text(source := source_of_test(name, trace.name, turns, classifier), encoding="utf-8")
    flawed = PROOF in source
    echo(f"Wrote {safe(str(path))}. It {'fails until the harness is fixed' if flawed else 'fails if the run changes'}.")
