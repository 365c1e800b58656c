"""The --judge options of `classify`, `eval` and `serve`, and how the panel's work reads in a terminal.

httpx and the rest of the machinery load only once a judge is named, so a command without one starts no slower.
"""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from faultside_classifier._core.stats import Share
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import counted, percent
from faultside_classifier._feedback.triage import Triage
from faultside_classifier._judge.agreement import JudgeReport, Score, judge_report
from faultside_classifier._judge.panel import (
    DEFAULT_CONTEXT_TOKENS,
    DEFAULT_DAILY_TOKENS,
    BadJudge,
    LiveJudging,
    Panel,
)
from faultside_collector._runs import Run
from faultside_console._inputs import Refusal
from faultside_console._terminal import bold, dim, echo, safe, table

if TYPE_CHECKING:
    from faultside_classifier._judge.accounts import FolderAccounts

__all__ = [
    "Panel",
    "judge_options",
    "judge_report",
    "judged",
    "judgement_line",
    "live_judge_options",
    "render_judge_report",
]

Command = Callable[..., Any]


def _fraction(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise click.BadParameter("give a number from 0 to 1")
    return value


_PANEL_OPTIONS = (
    click.option(
        "--judge",
        metavar="API:MODEL@URL",
        multiple=True,
        help="Send redacted runs to this LLM for a second opinion. API is openai (or compatible) or anthropic. "
        "Repeat it for a panel.",
    ),
    click.option(
        "--judge-quorum",
        metavar="K",
        type=click.IntRange(1),
        help="How many judges must agree.  [default: more than half]",
    ),
    click.option(
        "--judge-context",
        metavar="TOKENS",
        type=click.IntRange(500),
        help=f"Condense each run to this size.  [default: {DEFAULT_CONTEXT_TOKENS}]",
    ),
)
_FILE_OPTIONS = (
    click.option(
        "--judge-cache",
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="Keep the judges' replies here, and never pay for the same one twice.",
    ),
)
_LIVE_OPTIONS = (
    click.option(
        "--judge-budget",
        metavar="TOKENS",
        type=click.IntRange(1, 10**15),
        help=f"The most that all judges may spend in a day.  [default: {DEFAULT_DAILY_TOKENS}]",
    ),
    click.option(
        "--judge-risk",
        metavar="RISK",
        type=float,
        callback=_fraction,
        help=f"Judge runs with at least this risk.  [default: {Triage().risk}]",
    ),
    click.option(
        "--judge-sample",
        metavar="SHARE",
        type=float,
        callback=_fraction,
        help=f"Judge this share of the other runs.  [default: {Triage().sample}]",
    ),
)


def judge_options(command: Command) -> Command:
    """Passes the command one keyword, `panel: Panel | None`, for `judged`."""
    return _with_options(command, (*_PANEL_OPTIONS, *_FILE_OPTIONS), "panel", _panel)


def live_judge_options(command: Command) -> Command:
    """Passes the command one keyword, `judging: LiveJudging | None`."""
    return _with_options(command, (*_PANEL_OPTIONS, *_LIVE_OPTIONS), "judging", _live_judging)


def _with_options(
    command: Command, options: Iterable[Callable[[Command], Command]], keyword: str, build: Callable[..., object]
) -> Command:
    @functools.wraps(command)
    def with_judges(*args: Any, judge: tuple[str, ...], **kwargs: Any) -> Any:
        given = {name.removeprefix("judge_"): kwargs.pop(name) for name in list(kwargs) if name.startswith("judge_")}
        given = {name: value for name, value in given.items() if value is not None}
        if given and not judge:
            raise click.UsageError(f"--judge-{next(iter(given))} needs a --judge")
        try:
            built = build(judge, **given) if judge else None
        except BadJudge as error:
            raise Refusal(f"--judge: {error}") from None
        return command(*args, **{keyword: built}, **kwargs)

    for option in reversed(list(options)):
        option(with_judges)
    return with_judges


def _panel(
    specs: tuple[str, ...], quorum: int | None = None, context: int = DEFAULT_CONTEXT_TOKENS, cache: Path | None = None
) -> Panel:
    from faultside_classifier._judge.client import Client
    from faultside_classifier._judge.endpoint import parse_panel

    panel = Panel(parse_panel(specs, os.environ), quorum or len(specs) // 2 + 1, context, cache)
    for judge in panel.judges:
        Client(judge)  # it sends nothing, and refuses bad proxy or certificate settings now rather than mid-run
    try:
        if cache:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(f"--judge-cache: cannot use {cache}: {error.strerror}") from None
    return panel


def _live_judging(
    specs: tuple[str, ...],
    quorum: int | None = None,
    context: int = DEFAULT_CONTEXT_TOKENS,
    budget: int = DEFAULT_DAILY_TOKENS,
    **triage: float,
) -> LiveJudging:
    return LiveJudging(_panel(specs, quorum, context), Triage(**triage), budget)


def judged(panel: Panel | None, pairs: Iterable[tuple[Run, Verdict]]) -> Iterator[tuple[Run, Verdict]]:
    """The pairs, with the panel's judgement on each verdict. After the last, exits with 2 if a judge was missing."""
    if panel is None:
        yield from pairs
        return
    from faultside_classifier._judge.accounts import FolderAccounts
    from faultside_classifier._judge.connections import Connections
    from faultside_classifier._judge.offline import judge_runs

    accounts = FolderAccounts(panel.cache)
    answers: Counter[str] = Counter()
    problems: dict[tuple[str, str], tuple[int, str]] = {}
    with Connections(panel) as connections:
        for run, verdict in judge_runs(connections, accounts, pairs):
            if verdict.judgement:
                answers[verdict.judgement.answer] += 1
                for vote in verdict.judgement.votes:
                    if vote.problem:
                        count, first = problems.get((vote.judge, vote.problem), (0, vote.detail))
                        problems[vote.judge, vote.problem] = count + 1, first
            yield run, verdict
    _sum_up(answers, problems, accounts)


def _sum_up(
    answers: Counter[str], problems: dict[tuple[str, str], tuple[int, str]], accounts: "FolderAccounts"
) -> None:
    tally = f"{answers['failure']:,} failed, {answers['no_failure']:,} no failure, {answers['abstained']:,} abstained"
    cached = f", and {counted(accounts.recalled, 'request')} answered from the cache" if accounts.recalled else ""
    echo(f"Judges: {tally}; {accounts.tokens.total():,} tokens spent{cached}.", err=True)
    if accounts.unsaved:
        echo(f"The cache could not be written, so {counted(accounts.unsaved, 'answer')} went unsaved.", err=True)
    outages = []
    for (judge, problem), (count, detail) in problems.items():
        line = safe(f"{judge} gave no answer on {counted(count, 'run')} ({problem}): {detail}")
        if problem == "unavailable":
            outages.append(line)
        else:
            echo(line, err=True)
    if outages:
        # Raised when the command returns, so that it still prints what it has.
        refusal = Refusal("\n".join(outages))
        click.get_current_context().call_on_close(functools.partial(_raise, refusal))


def _raise(error: Exception) -> None:
    raise error


def judgement_line(verdict: Verdict) -> str | None:
    """One line of plain text, or None if no panel sat."""
    judgement = verdict.judgement
    if judgement is None:
        return None
    agreed = f"{judgement.agreed} of {len(judgement.votes)}"
    if judgement.answer != "abstained":
        return f"{agreed} found {'a' if judgement.answer == 'failure' else 'no'} failure"
    votes = ", ".join(f"{vote.judge}: {vote.mode or vote.answer or vote.problem}" for vote in judgement.votes)
    return f"abstained, with {judgement.quorum} needed to agree ({votes})"


def render_judge_report(report: JudgeReport) -> list[str]:
    columns = ("Coverage", "Precision", "Recall", "False alarms", "Right mode")
    lines = ["", bold(f"Judges, on {counted(report.runs, 'labelled run')}")]
    judges = [[safe(name), *_cells(score), _reasons(report.silences[name])] for name, score in report.by_judge.items()]
    lines += table(("Judge", *columns, "No answer"), judges)
    if report.pairs:
        pairs = [
            [safe(" and ".join(pair.judges)), _cell(pair.agreement), "-" if pair.kappa is None else f"{pair.kappa:.2f}"]
            for pair in report.pairs
        ]
        quorums = [[f"{k} of {len(report.by_judge)}", *_cells(score)] for k, score in report.by_quorum.items()]
        lines += ["", *table(("Pair", "Agreement", "Kappa"), pairs), "", *table(("Quorum", *columns), quorums)]
    return [*lines, dim("Precision is over the runs that got an answer, with its 95% interval.")]


def _cells(score: Score) -> list[str]:
    low, high = score.precision.interval
    interval = f" {dim(f'({low:.0%}-{high:.0%})')}" if score.precision.total else ""
    shares = (score.recall, score.false_alarms, score.mode)
    return [_cell(score.coverage), _cell(score.precision) + interval, *map(_cell, shares)]


def _cell(share: Share) -> str:
    return "-" if share.value is None else percent(share.value)


def _reasons(silences: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in silences.most_common()) or "-"
