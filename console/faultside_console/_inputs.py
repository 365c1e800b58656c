"""What the commands that read files share: their arguments, their progress line and their handling of bad input."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

import click

from faultside_classifier._config import ConfigError, load_classifier
from faultside_classifier._core.batch import verdicts_on
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import counted, listed
from faultside_classifier._feedback.benchmark_labels import benchmark_labels
from faultside_classifier._feedback.labels_file import Label, LabelsError, read_labels
from faultside_classifier._learning.model_file import load_risk_model
from faultside_classifier._learning.risk_model import RiskModelError
from faultside_collector._files import Again, Problem, Reading, Tally
from faultside_collector._runs import Run
from faultside_console._terminal import Progress, echo, safe, safe_lines

F = TypeVar("F", bound=Callable[..., Any])

BAD_INPUT = 2
_SHOWN_PER_FILE = 50
_SHOWN_WARNINGS = 20


class Refusal(click.ClickException):
    """A mistake in the command's input or surroundings."""

    exit_code = BAD_INPUT

    def __init__(self, message: str) -> None:
        super().__init__(safe_lines(message))


def files_argument(*, required: bool = True) -> Callable[[F], F]:
    """Adds `files: tuple[str, ...]`. They are checked as they are read, so one bad name does not cost the others."""
    path = click.Path(readable=False, allow_dash=True)
    return click.argument(
        "files", metavar="FILE..." if required else "[FILE]...", nargs=-1, required=required, type=path
    )


def settings_option(command: F) -> F:
    """Adds `settings: str | None`, for `open_classifier`."""
    return click.option(
        "--settings",
        metavar="FILE",
        type=click.Path(readable=False),
        envvar="FAULTSIDE_SETTINGS",
        help="A TOML file that switches off or tunes detectors, and gives prices and SLAs.",
    )(command)


def classifier_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --settings and --risk-model, and passes the command one keyword, `classifier: Classifier`."""

    @settings_option
    @click.option(
        "--risk-model",
        metavar="FILE",
        type=click.Path(readable=False),
        help="Take each run's risk from this model, which `faultside learn` wrote.",
    )
    @functools.wraps(command)
    def with_classifier(*args: Any, settings: str | None, risk_model: str | None, **kwargs: Any) -> Any:
        return command(*args, classifier=open_classifier(settings, risk_model), **kwargs)

    return with_classifier


def open_classifier(settings: str | None = None, risk_model: str | None = None) -> Classifier:
    try:
        return load_classifier(settings, risk=load_risk_model(risk_model) if risk_model else None)
    except (ConfigError, RiskModelError) as error:
        raise Refusal(str(error)) from None


def open_labels(path: Any) -> list[Label]:
    try:
        return read_labels(path)
    except LabelsError as error:
        raise Refusal(str(error)) from None


def labels_for(files: Sequence[str], labels: str | None) -> tuple[list[Label], Sequence[str]]:
    """The labels, and the files of their runs. Where `labels` is absent or a benchmark's file, its verdicts serve."""
    refusal = Refusal("these files hold no benchmark's verdicts; give the outcomes of their runs with --labels")
    if labels is not None:
        try:
            return open_labels(labels), files
        except Refusal as error:
            refusal, files = error, [labels, *files]
    # They are read twice, which a pipe cannot be. A faulty labels file must not give way to the verdicts in others.
    if all(os.path.isfile(path) or os.path.isdir(path) for path in files):
        found = benchmark_labels(files[:1] if labels else files)
        if found:
            return benchmark_labels(files) if labels and set(files) != {labels} else found, files
    raise refusal


def check_service(service: str | None, known: Collection[str]) -> None:
    """A misspelt name must not read as a clean bill of health."""
    if service is not None and service not in known:
        others = f" There are runs of {safe(listed(sorted(set(known))))}." if known else ""
        raise Refusal(f"No runs of {safe(service)} were found.{others}")


def check_one_stdin(*inputs: str | None) -> None:
    if inputs.count("-") > 1:
        raise Refusal("standard input can hold only one of the inputs; give the others as files")


class TraceFiles:
    """The runs in a command's files. Bad input is reported as it is met; `finish` then exits with 2.

    traces = TraceFiles(files)
    for run, verdict in traces.verdicts(classifier): ...
    print the results
    traces.finish()
    """

    def __init__(self, files: Sequence[Any]) -> None:
        self._files = files
        self._tally = Tally()
        self._problems: Counter[str] = Counter()
        self._reading = Reading(files, self._report, self._tally, self._advance)
        self.progress = Progress()
        self.count = 0

    def runs(self) -> Iterator[Run]:
        return (run for run, _ in self._runs())

    def _runs(self) -> Iterator[tuple[Run, Again | None]]:
        """Each run with a way to build it again, which works until `finish`. A transcript has none."""
        try:
            for found in self._reading:
                self.count += 1
                self._advance()
                yield found
        finally:
            self.progress.clear()
        self._tell_what_was_left_out()

    def verdicts(
        self, classifier: Classifier, wanted: Callable[[Run], bool] = lambda run: True
    ) -> Iterator[tuple[Run, Verdict]]:
        def report(run_id: str, error: Exception) -> None:
            self._report(Problem.of_crash(run_id, error))

        raised: list[Exception] = []
        classifier.on_error = lambda _, error: raised.append(error)
        # A run that is not wanted may still be an earlier turn of one that is.
        for run, verdict in verdicts_on(self._runs(), classifier, report):
            while raised:  # the run has its verdict, less that detector's findings
                report(run.id, raised.pop())
            if not wanted(run):
                continue
            if late := self._tally.late_outcomes.get(run.id):
                verdict.reported_outcome = "success" if late[1] else "failure"
            yield run, verdict

    def finish(self) -> None:
        self._reading.close()
        if self._problems:
            raise click.exceptions.Exit(BAD_INPUT)

    def _advance(self) -> None:
        self.progress.update(self._status)

    def _status(self) -> str:
        tally = self._tally
        if tally.gathered:
            return f"Classifying: {tally.finished:,} of {tally.gathered:,} ({tally.finished / tally.gathered:.0%})"
        read = f"{tally.read_bytes / 1e6:,.1f}"
        if tally.total_bytes:
            read += f" of {tally.total_bytes / 1e6:,.1f}"
        return f"Reading: {read} MB" + (f", {counted(self.count, 'run')}" if self.count else "")

    def _report(self, problem: Problem) -> None:
        self._problems[problem.file] += 1
        if self._problems[problem.file] <= _SHOWN_PER_FILE:
            self.progress.clear()
            echo(f"{click.style('Error:', fg='red')} {safe(str(problem), 1000)}", err=True)

    def _tell_what_was_left_out(self) -> None:
        tally = self._tally
        notes = [
            f"{safe(file)}: {counted(count - _SHOWN_PER_FILE, 'more error')}"
            for file, count in self._problems.items()
            if count > _SHOWN_PER_FILE
        ]
        for names, kind in ((tally.skipped_files, "with no traces"), (tally.empty_files, "with no content")):
            if names:
                notes.append(f"Skipped {counted(len(names), 'file')} {kind}: {safe(listed(names, 3))}")
        if tally.other_traces:
            notes.append(f"Skipped {counted(tally.other_traces, 'trace')} with no agent, model or tool span.")
        if tally.other_records:
            notes.append(f"Skipped {counted(tally.other_records, 'record')} of logs, metrics or other notices.")
        if tally.repeats:
            notes.append(f"Skipped {counted(tally.repeats, 'repeated transcript')}.")
        if tally.logs_alone:
            notes.append(
                f"Skipped the log records of {counted(tally.logs_alone, 'trace')}: give their spans' file too."
            )
        for note in notes:
            echo(note, err=True)
        warnings = [str(problem) for problem in tally.lookalikes] + [
            f"{counted(count, 'span')} could not be read: {unread.seems}. {unread.advice}"
            for unread, count in tally.unread.most_common()
        ]
        if len(warnings) > _SHOWN_WARNINGS:
            warnings[_SHOWN_WARNINGS:] = [f"and {len(warnings) - _SHOWN_WARNINGS:,} more like these"]
        for warning in warnings:
            echo(f"{click.style('Warning:', fg='yellow')} {safe(warning, 1000)}", err=True)
        if self.count or self._problems:
            return
        given = ", ".join(map(str, self._files))
        if warnings or tally.logs_alone or (tally.other_records and not tally.other_traces):
            self._report(Problem(given, None, "no run could be read"))
        elif tally.skipped_files and not tally.other_traces:
            self._report(Problem(given, None, "no trace files were found"))
        else:
            echo("No runs were found.", err=True)
