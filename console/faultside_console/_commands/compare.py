"""`faultside compare`"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from faultside_classifier._core.wording import listed
from faultside_classifier._repair.compare.factorial import Cell
from faultside_classifier._repair.compare.gate import Repair
from faultside_classifier._repair.compare.report import CompareError, compare
from faultside_classifier._repair.compare.trials import Trials
from faultside_classifier._repair.flaws.scope import changed_files
from faultside_classifier._store import Session, browse
from faultside_console._compare_text import render_comparison
from faultside_console._inputs import (
    Refusal,
    TraceFiles,
    check_one_stdin,
    files_argument,
    labels_for,
    open_classifier,
    settings_option,
)
from faultside_console._store_options import open_chosen, refuse_store_options, store_options
from faultside_console._terminal import Progress, echo, echo_json, safe

_GATE_FAILED = 1


@click.command("compare")
@click.argument("labels", required=False, type=click.Path(readable=False, allow_dash=True))
@files_argument(required=False)
@click.option("--baseline", metavar="VARIANT", help="The current variant, which the others are measured against.")
@click.option("--candidate", "candidates", metavar="VARIANT", multiple=True, help="Look only at this one. Repeatable.")
@click.option("--new-harness", metavar="VARIANT", help="Two-by-two: the current model in the repaired harness.")
@click.option("--new-model", metavar="VARIANT", help="Two-by-two: the candidate model in the current harness.")
@click.option("--new-both", metavar="VARIANT", help="Two-by-two: the candidate model in the repaired harness.")
@click.option("--flaw", metavar="ID", help="Act as a CI gate: exit 1 unless the candidate repairs this flaw.")
@click.option(
    "--max-regressions", metavar="N", type=click.IntRange(0), help="Gate: tasks that may get worse.  [default: 0]"
)
@click.option(
    "--diff",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="Gate: the repair's diff, or a list of its files; - is stdin.",
)
@click.option("--scope", metavar="GLOB", multiple=True, help="Gate: files in scope beside the brief's. Repeatable.")
@click.option("--service", metavar="NAME", help="Without LABELS: the service whose versions to compare.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as one JSON object.")
@store_options
@settings_option
@click.pass_context
def command(
    context: click.Context,
    labels: str | None,
    files: tuple[str, ...],
    baseline: str | None,
    candidates: tuple[str, ...],
    new_harness: str | None,
    new_model: str | None,
    new_both: str | None,
    flaw: str | None,
    max_regressions: int | None,
    diff: str | None,
    scope: tuple[str, ...],
    service: str | None,
    as_json: bool,
    data: Path,
    database: str | None,
    settings: str | None,
) -> None:
    """Compare variants on the same tasks: change the model, or fix the harness?

    LABELS gives each run's task, variant and result. Its trace files add failures by side and mode, critical
    violations, latency and cost. A benchmark's files serve as both. Without LABELS, the variants are a service's
    versions in the server's store.

    Exits 0, or 1 if the gate of --flaw fails, or 2 on bad input.
    """
    cells: dict[Cell, str | None] = {"new_harness": new_harness, "new_model": new_model, "new_both": new_both}
    cell_names = [name for name in cells.values() if name is not None]
    _check_usage(context, cell_names)
    check_one_stdin(labels, diff, *set(files))
    rows, sources = labels_for(files, labels) if labels else ([], files)
    if flaw and labels and not sources:
        raise click.UsageError("--flaw needs the runs' trace files after LABELS.")
    traces = TraceFiles(sources)
    if labels is None:
        with open_chosen(data, database, or_files=True) as store, store.read() as session:
            named = [*candidates, *cell_names]
            trials = _from_store(session, service, [baseline, *named] if baseline and named else [])
    else:
        trials = Trials(rows)
        for _, verdict in traces.verdicts(open_classifier(settings)) if sources else ():
            trials.add(verdict)

    repair = None
    if flaw:
        repair = Repair(
            flaw=flaw.lower(),
            max_regressions=max_regressions or 0,
            scope=scope,
            changed_files=changed_files(_read_text(diff)) if diff else None,
        )
    try:
        result = compare(
            trials.all(), baseline=baseline, candidates=candidates, cells=cells if cell_names else None, repair=repair
        )
    except CompareError as error:
        raise Refusal(safe(str(error))) from None
    result.notes += trials.notes()
    if as_json:
        echo_json(asdict(result))
    else:
        echo("\n".join(render_comparison(result)))
    traces.finish()
    if result.gate and not result.gate.passed:
        context.exit(_GATE_FAILED)


def _check_usage(context: click.Context, cell_names: Sequence[str]) -> None:
    given = {name for name, value in context.params.items() if value not in (None, ())}
    needs = {
        "baseline": ("candidates", "new_harness", "new_model", "new_both", "flaw"),
        "flaw": ("max_regressions", "diff", "scope"),
    }
    flags = {parameter.name: parameter.opts[0] for parameter in context.command.params}
    for needed, names in needs.items():
        for name in names:
            if name in given and needed not in given:
                raise click.UsageError(f"{flags[name]} needs {flags[needed]}.")
    if len({context.params["baseline"], *cell_names}) <= len(cell_names):
        raise click.UsageError("Each cell of the two-by-two needs a variant of its own.")
    if context.params["baseline"] in context.params["candidates"]:
        raise click.UsageError("The candidate and the baseline are the same variant.")
    if "labels" in given:
        refuse_store_options("LABELS")
        if "service" in given:
            raise click.UsageError("--service picks runs from the store, so it does not go with LABELS.")


def _from_store(session: Session, service: str | None, versions: Sequence[str]) -> Trials:
    """Only those versions, if any are named and all exist. Otherwise all, so that an error can list them."""
    releases = browse.releases(session)
    services = list(dict.fromkeys(name for name, _ in releases))
    if not services:
        raise Refusal("the store holds no runs; give a LABELS file, or send runs to `faultside serve`")
    if service is None and len(services) == 1:
        service = services[0]
    if service not in services:
        raise Refusal(f"choose a service with --service: {safe(listed(services, 20))}")
    narrowed = versions and all((service, version) in releases for version in versions)
    trials, progress = Trials(None), Progress()
    for version in dict.fromkeys(versions) if narrowed else [None]:
        for verdict in browse.all_verdicts(session, browse.Filter(service=service, version=version)):
            trials.add(verdict)
            progress.update(lambda: f"Reading: {trials.seen:,} runs")
    progress.clear()
    return trials


def _read_text(path: str) -> str:
    """PowerShell redirects output as UTF-16."""
    with click.open_file(path, "rb") as file:
        data: bytes = file.read()
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", errors="replace")
