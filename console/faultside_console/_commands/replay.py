"""`faultside replay`: runs the current code against a recorded run, and tries interventions on it."""

import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from faultside_classifier._judge.endpoint import parse_panel
from faultside_classifier._judge.panel import BadJudge, Endpoint
from faultside_classifier._repair.replay import RecordedRun, ReplayError, load_run, load_runs, replay
from faultside_classifier._repair.replay.live import Edits
from faultside_classifier._repair.replay.trials import Experiment, experiment
from faultside_collector._otlp import encode_json
from faultside_console import _replay_text as text
from faultside_console._inputs import Refusal, open_classifier, settings_option
from faultside_console._terminal import echo, echo_json

_DIVERGED = 1
_LIVE_ONLY = ("start", "result", "message", "times", "save")


def _numbered(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[int, str]:
    pairs = [value.partition("=") for value in values]
    if not all(number.isdecimal() and sign for number, sign, _ in pairs):
        raise click.BadParameter("write NUMBER=TEXT")
    return {int(number): said for number, _, said in pairs}


def parse_endpoint(context: click.Context, option: click.Parameter, spec: str | None) -> Endpoint | None:
    try:
        return parse_panel([spec], os.environ)[0] if spec else None
    except BadJudge as error:
        raise click.BadParameter(str(error)) from None


def code_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `entry`, `run` and `ignore`, which say how to replay the user's code."""
    for option in (
        click.option("--ignore", metavar="REGEX", multiple=True, help="Text that differs each time, such as a date."),
        click.option("--run", metavar="TOOL", multiple=True, help="Let this tool's body run, on recorded responses."),
        click.option("--entry", metavar="FILE.py:FUNCTION", help="What starts a run.  [default: the recorded agent]"),
    ):
        command = option(command)
    return command


@click.command("replay", short_help="Run your current code against a recorded run.")
@click.argument("file", type=click.Path(readable=False))
@code_options
@click.option("--run-id", metavar="ID", help="Only this run, where the file has several.")
@click.option("--offline", is_flag=True, help="Refuse the network to code that is not decorated, too.")
@click.option("--steps", is_flag=True, help="Only list the recorded steps, with their numbers.")
@click.option("--model", metavar="API:MODEL@URL", callback=parse_endpoint, help="Go on live, with the recorded model.")
@click.option("--new-model", metavar="API:MODEL@URL", callback=parse_endpoint, help="Go on live, with another model.")
@click.option("--from", "start", metavar="STEP", type=click.IntRange(1), help="Live from here.  [default: the fault]")
@click.option(
    "--result", metavar="STEP=TEXT", multiple=True, callback=_numbered, help="What this call returns instead."
)
@click.option("--message", metavar="N=TEXT", multiple=True, callback=_numbered, help="What message N says instead.")
@click.option("--times", type=click.IntRange(1, 100), default=3, show_default=True, help="Trials of each kind.")
@click.option(
    "--save", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Add them, for `compare`."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a run.")
@settings_option
def command(
    file: str,
    entry: str | None,
    run_id: str | None,
    run: Sequence[str],
    ignore: Sequence[str],
    offline: bool,
    steps: bool,
    as_json: bool,
    settings: str | None,
    **live: Any,
) -> None:
    """Run your current code against the runs in a trace file, and show the first step that differs.

    Model replies, results and memory reads come from the recording, so it needs no key. No decorated tool's body runs
    unless --run names it. Code that is not decorated does run. Exits 1 if a run differs, and 2 if the replay stops.
    """
    context, is_live = click.get_current_context(), bool(live["model"] or live["new_model"])
    if not is_live and any(
        context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE for name in _LIVE_ONLY
    ):
        raise click.UsageError("--from, --result, --message, --times and --save need --model or --new-model.")
    classifier, diverged = open_classifier(settings), False
    code: dict[str, Any] = {"run": run, "ignore": ignore, "offline": offline}
    os.environ["OTEL_TRACES_SAMPLER"] = "always_on"
    try:
        for recorded in [load_run(file, run_id)] if run_id or is_live else load_runs(file):
            if steps:
                echo("\n".join(text.steps(recorded)))
                continue
            # What the app prints is not our output.
            with contextlib.redirect_stdout(sys.stderr):
                if is_live:
                    edits = Edits(live["result"], live["message"])
                    options = {name: live[name] for name in ("model", "new_model", "start", "times")}
                    tried = experiment(recorded, entry, classifier, edits=edits, **code, **options)
                else:
                    with replay(recorded, classifier=classifier, **code) as replayed:
                        replayed.call(entry)
            if is_live:
                _report(recorded, tried, live["save"], as_json)
            else:
                diverged = diverged or replayed.divergence is not None
                echo_json(text.to_dict(replayed)) if as_json else echo("\n".join(text.replayed(replayed)))
    except ReplayError as error:
        raise Refusal(f"the replay stopped: {error}") from None
    context.exit(_DIVERGED if diverged else 0)


def _report(recorded: RecordedRun, tried: Experiment, folder: Path | None, as_json: bool) -> None:
    if folder:
        _save(recorded, tried, folder)
    if as_json:
        trials = [dataclasses.asdict(dataclasses.replace(trial, spans=())) for trial in tried.trials]
        facts = {"run_id": recorded.id, "fault_side": tried.verdict.fault_side, "from_step": tried.start}
        trials = [{name: value for name, value in trial.items() if name != "spans"} for trial in trials]
        echo_json({**facts, "trials": trials, "bearing": tried.bearing, "reason": tried.reason})
    else:
        echo("\n".join(text.experiment(tried, folder)))


def _save(recorded: RecordedRun, tried: Experiment, folder: Path) -> None:
    """Each recorded run is a task, so the trials of several add up to one comparison."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder / "labels.jsonl").open("a+", encoding="utf-8") as labels,
        (folder / "traces.jsonl").open("a") as traces,
    ):
        labels.seek(0)
        known = labels.read()
        for trial in tried.trials:
            if trial.took_effect and trial.failed is not None and f'"run_id": "{trial.run_id}"' not in known:
                row = {"run_id": trial.run_id, "task": recorded.id, "variant": trial.cell, "failed": trial.failed}
                labels.write(json.dumps(row) + "\n")
                traces.write(json.dumps(encode_json(trial.spans)) + "\n")
