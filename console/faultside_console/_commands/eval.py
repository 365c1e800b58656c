"""`faultside eval`: how well the verdicts agree with labels."""

from collections.abc import Sequence

import click

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.stats import Share
from faultside_classifier._core.wording import counted
from faultside_classifier._feedback.evaluation import Case, DetectorScore, Evaluation, Score, evaluate
from faultside_console._inputs import (
    Refusal,
    TraceFiles,
    check_one_stdin,
    classifier_options,
    files_argument,
    labels_for,
)
from faultside_console._judge_options import Panel, judge_options, judge_report, judged, render_judge_report
from faultside_console._label_join import LabelJoin
from faultside_console._terminal import bold, dim, echo, echo_json, paragraph, safe, table

_SCORE_COLUMNS = ("precision", "recall", "false alarms")
_ROOT_CAUSE = {"side": "right side", "mode": "right mode", "span": "right span", "message": "right message"}


@click.command("eval", short_help="Score the verdicts on trace files against labels.")
@files_argument()
@click.option(
    "--labels",
    metavar="LABELS",
    type=click.Path(readable=False, allow_dash=True),
    help="JSON Lines or CSV with run_id, failed and, if known, fault_side. Not needed for a benchmark's files.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@classifier_options
@judge_options
def command(
    files: tuple[str, ...], labels: str | None, as_json: bool, classifier: Classifier, panel: Panel | None
) -> None:
    """Score the verdicts on trace files against labels.

    Reports precision, recall and false alarms overall, by fault side and by detector, with 95% intervals, a confusion
    matrix and Cohen's kappa. Runs and labels that have no partner are counted and left out.
    """
    check_one_stdin(labels, *set(files))
    rows, sources = labels_for(files, labels)
    traces, join = TraceFiles(sources), LabelJoin(rows)
    cases, opinions = [], []
    for _, verdict in judged(panel, traces.verdicts(classifier, join.takes)):
        label = join.label_of(verdict.run_id)
        cases.append(Case.of(verdict, label))
        opinions += [(verdict, label)] if panel else []
    if not cases:
        traces.finish()
        raise Refusal(join.mismatch(labels or "the files"))
    evaluation = evaluate(cases, classifier.detectors)
    judges = judge_report(opinions) if panel else None
    if as_json:
        echo_json(evaluation.to_dict() | join.left_out() | ({"judges": judges.to_dict()} if judges else {}))
    else:
        echo("\n".join([*_render(evaluation, join.notes()), *(render_judge_report(judges) if judges else ())]))
    if click.get_current_context().params["risk_model"]:
        echo("A risk model's AUROC means something only on runs that it was not fitted to.", err=True)
    traces.finish()


def _render(evaluation: Evaluation, left_out: list[str]) -> list[str]:
    failed, good = evaluation.failed_runs, evaluation.runs - evaluation.failed_runs
    lines = [f"{bold(counted(evaluation.runs, 'labelled run'))}: {failed:,} failed, {good:,} good"]
    if evaluation.invisible_runs:
        left_out = [*left_out, f"{counted(evaluation.invisible_runs, 'failure')} labelled as not visible in the trace"]
    if left_out:
        lines += paragraph(f"Left out: {'; '.join(left_out)}.")
    scores = {"any failure": evaluation.failure, **evaluation.sides}
    lines += ["", *table(("verdict", *_SCORE_COLUMNS), [(name, *_cells(score)) for name, score in scores.items()])]
    lines += ["", *table(("", ""), _agreement(evaluation)), "", *_confusion(evaluation.confusion)]
    lines += ["", *_detectors(evaluation.detectors), ""]
    return [
        *lines,
        dim("After each share is its 95% Wilson interval. False alarms are a share of the good runs."),
    ]


def _share(share: Share, *, counts: bool = True) -> str:
    if share.value is None:
        return "     -"
    low, high = share.interval
    detail = f"{low * 100:.0f}-{high * 100:.0f}".ljust(7) + (f"{share.hits:,}/{share.total:,}" if counts else "")
    return f"{share.value:6.1%} {dim(detail.rstrip())}"


def _cells(score: Score | DetectorScore, *, counts: bool = True) -> list[str]:
    return [_share(share, counts=counts) for share in (score.precision, score.recall, score.false_alarms)]


def _agreement(evaluation: Evaluation) -> list[tuple[str, str]]:
    figures = {
        "Cohen's kappa, failed or not": evaluation.kappa,
        "Cohen's kappa, with sides": evaluation.side_kappa,
        "AUROC of risk": evaluation.auroc,
    }
    rows = [(title, "     -" if value is None else f"{value:6.3f}") for title, value in figures.items()]
    causes = evaluation.root_cause.items()
    return rows + [(f"Root cause: {_ROOT_CAUSE[name]}", _share(share)) for name, share in causes if share.total]


def _confusion(confusion: dict[str, dict[str, int]]) -> list[str]:
    columns = list(next(iter(confusion.values()), ()))
    rows = [(row.replace("_", " "), *(f"{count:,}" for count in counts.values())) for row, counts in confusion.items()]
    header = ("label \\ verdict", *(column.replace("_", " ") for column in columns))
    return table(header, rows, right=range(1, len(header)))


def _detectors(scores: Sequence[DetectorScore]) -> list[str]:
    rows = [
        (
            safe(score.detector) + ("" if score.stability == "stable" else dim(" (preview)")),
            f"{score.precision.total:,}",
            *_cells(score, counts=False),
            _share(score.right_side, counts=False),
        )
        for score in scores
        if score.precision.total
    ]
    lines = table(("detector", "runs", *_SCORE_COLUMNS, "right side"), rows, right=[1]) if rows else []
    quiet = len(scores) - len(rows)
    return lines + ([f"  {counted(quiet, 'detector')} found no lasting fault in these runs."] if quiet else [])
