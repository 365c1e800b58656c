"""`faultside reclassify`."""

import time
from collections import Counter
from functools import partial
from pathlib import Path

import click

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import counted
from faultside_classifier._oncall.mutes import apply_mutes
from faultside_classifier._store import browse
from faultside_classifier._stream.reclassify import Selection, count_runs, reclassify
from faultside_console._inputs import check_service, classifier_options
from faultside_console._store_options import open_chosen, store_options
from faultside_console._terminal import Progress, echo, safe, table


@click.command("reclassify")
@store_options
@click.option("--service", metavar="NAME", help="Only this service's runs.")
@click.option("--days", type=click.IntRange(1, 100_000), metavar="N", help="Only runs that arrived in the last N days.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
@classifier_options
def command(
    data: Path, database: str | None, service: str | None, days: int | None, dry_run: bool, classifier: Classifier
) -> None:
    """Classify stored runs again, after an upgrade or a change of settings.

    No live counter moves, and reported outcomes and labels are kept. Stop the server first if the store is in a data
    folder; --dry-run and PostgreSQL work beside a running one.
    """
    now = time.time()
    selection = Selection(service, now - days * 86_400 if days else 0)
    examples: dict[tuple[str, str], str] = {}
    counts: Counter[tuple[str, str]] = Counter()
    done, crashed = 0, []
    progress = Progress()
    with open_chosen(data, database, read_only=dry_run) as store:
        with store.read() as session:
            check_service(service, browse.services(session))
            apply_mutes(session, classifier, now)
        total = count_runs(store, selection)
        for each in reclassify(store, classifier, selection, now, dry_run=dry_run):
            done += 1
            progress.update(partial("Classifying: {:,} of {:,}".format, done, total))
            if each.after is None:
                crashed.append(each.before.run_id)
            elif (change := (_label(each.before), _label(each.after)))[0] != change[1]:
                counts[change] += 1
                examples.setdefault(change, each.before.run_id)
    progress.clear()
    verb = "would change" if dry_run else "changed"
    echo(f"Classified {counted(done, 'run')} again: {counts.total():,} {verb} in outcome, side or mode.")
    if counts:
        rows = [(f"{count:,}", *map(safe, (*change, examples[change]))) for change, count in counts.most_common()]
        echo("\n".join(table(("Runs", "Before", "After", "Example"), rows, right={0})))
    if crashed:
        raise click.ClickException(
            f"the classifier failed on {counted(len(crashed), 'run')}, such as {crashed[0]}; those are unchanged"
        )


def _label(verdict: Verdict) -> str:
    parts = (verdict.outcome, verdict.fault_side, verdict.root_cause.mode if verdict.root_cause else None)
    return " ".join(part for part in parts if part)
