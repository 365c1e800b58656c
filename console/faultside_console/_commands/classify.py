"""`faultside classify`: verdicts for trace files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import FaultSide
from faultside_console._inputs import Refusal, TraceFiles, classifier_options, files_argument
from faultside_console._judge_options import Panel, judge_options, judged, judgement_line
from faultside_console._terminal import echo, echo_json, safe
from faultside_console._verdict_text import Summary, render_verdict

if TYPE_CHECKING:
    from faultside_console._web.report import Report

_SIDES = (*get_args(FaultSide), "any")


def _sides(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> set[str]:
    choice = click.Choice(_SIDES, case_sensitive=False)
    sides = {choice.convert(side.strip(), option, context) for value in given for side in value.split(",")}
    return set(_SIDES) if "any" in sides else sides


@click.command("classify", short_help="Give a verdict on each run in trace files.")
@files_argument()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON verdict a line.")
@click.option(
    "--fail-on",
    metavar="SIDE",
    multiple=True,
    callback=_sides,
    help=f"Exit with 1 if a run failed on this side: {', '.join(_SIDES)}. Can be repeated.",
)
@click.option(
    "--html",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Also write a report that opens in a browser and stands alone.",
)
@classifier_options
@judge_options
def command(
    files: tuple[str, ...],
    as_json: bool,
    fail_on: set[str],
    html: Path | None,
    classifier: Classifier,
    panel: Panel | None,
) -> None:
    """Give a verdict on each run in trace files.

    A FILE holds OTLP spans or logs; an export from Jaeger, Tempo, Langfuse, MLflow or Phoenix; flat spans; chat
    transcripts or ATIF; or the logs of Claude Code, Codex, Gemini CLI, OpenHands, SWE-agent, mini-swe-agent, Inspect or
    tau2-bench. It may be compressed, a folder, or - for standard input.

    Exits with 0 when all input was read, 1 on a --fail-on match, and 2 on bad input.
    """
    report = _start_report(html) if html else None
    traces, summary = TraceFiles(files), Summary()
    for run, verdict in judged(panel, traces.verdicts(classifier)):
        summary.add(verdict)
        if report:
            report.add(run, verdict)
        if sys.stdout.isatty():
            traces.progress.clear()
        if as_json:
            echo_json(verdict.to_json())
        else:
            echo("\n".join(render_verdict(verdict, judges=judgement_line(verdict))))
    if traces.count and not as_json:
        echo("\n".join(summary.render()))
    if html and report and traces.count:
        _write_report(html, report)
    traces.finish()
    if fail_on & summary.sides.keys():
        raise click.exceptions.Exit(1)


def _start_report(path: Path) -> "Report":
    """Checks the place before the work starts. `--html *.jsonl` would otherwise overwrite the first trace file."""
    from faultside_console._web.report import Report  # here, so that the templates load only when asked for

    try:
        if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
            with path.open("rb") as file:
                if not b"<!doctype html".startswith(file.read(14).lower()):
                    raise Refusal(f"--html would overwrite {path}, which is not a web page")
        existed = path.exists()
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise Refusal(f"--html: cannot write {path}: {error.strerror}") from None
    return Report()


def _write_report(path: Path, report: "Report") -> None:
    try:
        path.write_text(report.render(), encoding="utf-8")
    except OSError as error:
        raise Refusal(f"--html: cannot write {path}: {error.strerror}") from None
    echo(f"Wrote {safe(str(path))}", err=True)
