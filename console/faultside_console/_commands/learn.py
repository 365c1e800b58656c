"""`faultside learn`: fit the risk model to known outcomes."""

import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultside_classifier._core.wording import counted
from faultside_classifier._feedback.label import Label
from faultside_classifier._learning.examples import MAX_EXAMPLES, Example, NotEnoughData, example_of, sample
from faultside_classifier._learning.model_file import holds_something_else, save_risk_model
from faultside_classifier._learning.risk_model import RiskModelError
from faultside_classifier._learning.stored import stored_runs
from faultside_collector._runs import Run
from faultside_console._inputs import (
    Refusal,
    TraceFiles,
    check_one_stdin,
    files_argument,
    labels_for,
    open_classifier,
    open_labels,
    settings_option,
)
from faultside_console._label_join import LabelJoin
from faultside_console._store_options import open_chosen, refuse_store_options, store_options
from faultside_console._terminal import bold, dim, echo, echo_json, paragraph, safe, table

if TYPE_CHECKING:
    from faultside_classifier._learning.validation import Report


@click.command("learn", short_help="Fit a risk model to runs whose outcomes are known.")
@files_argument(required=False)
@click.option(
    "--labels",
    metavar="LABELS",
    type=click.Path(readable=False, allow_dash=True),
    help="JSON Lines or CSV with run_id, failed and, if known, task. Needed with files, but for a benchmark's.",
)
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Where to write the model.",
)
@click.option("--service", metavar="NAME", help="Learn from this service's runs only.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@settings_option
@store_options
def command(
    files: tuple[str, ...],
    labels: str | None,
    out: Path,
    service: str | None,
    as_json: bool,
    settings: str | None,
    data: Path,
    database: str | None,
) -> None:
    """Fit a risk model to runs whose outcomes are known, for `classify --risk-model` and `serve --risk-model`.

    With no FILE, learns from the server's store: from the runs that have a reported outcome or a person's label, or
    from those in --labels. Reports AUROC and calibration, cross-validated with whole tasks held out.
    """
    _check_usage(files, labels, out)
    rows, sources = labels_for(files, labels) if files else (open_labels(labels) if labels else None, files)
    classifier, traces = open_classifier(settings), TraceFiles(sources)
    notes = [f"Only runs of the service {safe(service)} count."] if service else []
    if files and rows is not None:
        known = _from_files(traces, rows, labels or "the files", notes)
    else:
        known = _from_store(data, database, rows, service)
    examples, count = sample(
        example_of(run, label, classifier) for run, label in known if service in (None, run.service)
    )
    traces.finish()  # a model fitted to part of the input would pass for one fitted to all of it

    from faultside_classifier._learning.validation import learn  # loads scikit-learn

    try:
        model, report = learn(examples)
        save_risk_model(model, out)
    except NotEnoughData as error:
        raise Refusal(" ".join([f"{error}.", *notes])) from None
    except RiskModelError as error:
        raise Refusal(str(error)) from None
    notes += _cautions(examples, count, report)
    if as_json:
        echo_json(report.to_dict() | {"notes": notes})
    else:
        echo("\n".join(_render(report, notes, out)))


def _check_usage(files: Sequence[str], labels: str | None, out: Path) -> None:
    if importlib.util.find_spec("sklearn") is None:
        raise Refusal("learning needs scikit-learn: pip install 'faultside[learn]'")
    check_one_stdin(labels, *set(files))
    if files:
        refuse_store_options("trace files")
    if not out.parent.is_dir():
        raise Refusal(f"{out}: there is no folder {out.parent}")
    if out.exists() and not out.is_file():
        raise Refusal(f"{out}: --out must name a regular file")
    if out.exists() and any(Path(name).exists() and out.samefile(name) for name in (*files, labels) if name):
        raise Refusal(f"{out} is one of the inputs; give another name with --out")
    if out.exists() and holds_something_else(out):
        raise Refusal(f"--out would overwrite {out}, which is not a risk model")


def _from_files(traces: TraceFiles, rows: Sequence[Label], name: str, notes: list[str]) -> Iterator[tuple[Run, Label]]:
    join, matched = LabelJoin(rows), False
    for run in filter(join.takes, traces.runs()):
        matched = True
        yield run, join.label_of(run.id)
    if not matched:
        traces.finish()
        raise Refusal(join.mismatch(name))
    if left_out := join.notes():
        notes.append(f"Left out: {'; '.join(left_out)}.")


def _from_store(
    data: Path, database: str | None, rows: Sequence[Label] | None, service: str | None
) -> Iterator[tuple[Run, Label]]:
    with open_chosen(data, database, or_files=True) as store:
        yield from stored_runs(store, rows, service)


def _cautions(examples: Sequence[Example], count: int, report: "Report") -> Iterator[str]:
    if count > MAX_EXAMPLES:
        yield f"Learned from a sample of {MAX_EXAMPLES:,} of the {count:,} runs."
    if unnamed := sum(not example.task_named for example in examples):
        yield (
            f"No task is named for {counted(unnamed, 'run')}, so runs with the same opening request were held out "
            "together. If one task comes in several wordings, the figures are too good."
        )
    if report.auroc_interval[0] <= 0.5:
        yield "The model may be no better than chance. Add outcomes before relying on it."
    elif report.auroc <= report.rules_auroc:
        yield "The model ranks runs no better than the rules do alone."


def _render(report: "Report", notes: Sequence[str], out: Path) -> list[str]:
    good, (low, high) = report.runs - report.failed_runs, report.auroc_interval
    figures = [
        ("AUROC", f"{report.auroc:.3f}", dim(f"95%: {low:.2f}-{high:.2f}; the rules alone: {report.rules_auroc:.3f}")),
        ("Brier score", f"{report.brier:.3f}", dim(f"a constant guess: {report.constant_brier:.3f}")),
        ("Calibration error", f"{report.calibration_error:.3f}", ""),
    ]
    bands = [
        (f"{band.low:.1f}-{band.high:.1f}", f"{band.runs:,}", f"{band.mean_risk:.0%}", f"{band.share_failed:.0%}")
        for band in report.calibration
    ]
    return [
        f"{bold(counted(report.runs, 'run'))} of {report.tasks:,} tasks: {report.failed_runs:,} failed, {good:,} good",
        "",
        *table(("on tasks held out", "", ""), figures),
        "",
        *table(("risk", "runs", "predicted", "failed"), bands, right=(1, 2, 3)),
        "",
        *(line for note in notes for line in paragraph(note)),
        f"Wrote {safe(str(out))}. Use it with --risk-model.",
    ]
