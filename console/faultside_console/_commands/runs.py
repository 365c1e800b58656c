"""`faultside runs`"""

import time
from pathlib import Path
from typing import get_args

import click

from faultside_classifier._core.verdict import FaultSide, Outcome
from faultside_classifier._core.wording import counted
from faultside_classifier._store import browse
from faultside_classifier._store.runs import get_verdicts
from faultside_console._inputs import Refusal, check_service, open_classifier, settings_option
from faultside_console._store_options import open_chosen, store_options
from faultside_console._terminal import dim, echo, echo_json, field, safe
from faultside_console._verdict_text import styled_outcome
from faultside_console._web.query import PageError, RunsQuery
from faultside_console._web.views import RunRow, run_list


@click.command("runs")
@click.argument("words", nargs=-1)
@click.option("--conversation", "conversation_id", metavar="ID", help="Only this conversation's turns.")
@click.option("--user", "user_id", metavar="ID", help="Only this end user's runs.")
@click.option("--service", metavar="NAME", help="Only this service's runs.")
@click.option("--version", metavar="V", help="Only this version of the service.")
@click.option("--outcome", type=click.Choice(get_args(Outcome)), help="Only runs that ended so.")
@click.option("--side", type=click.Choice(get_args(FaultSide)), help="Only runs that this side failed.")
@click.option("--flaw", metavar="ID", help="Only runs with this flaw.")
@click.option("--id", metavar="START", help="Only runs whose id starts so.")
@click.option("--since", metavar="TIME", help="Only runs that arrived since then: 15m, 7d or an ISO 8601 time.")
@click.option("--until", metavar="TIME", help="Only runs that arrived until then.")
@click.option(
    "--limit", metavar="N", type=click.IntRange(1, 100_000), default=20, help="List at most N.  [default: 20]"
)
@click.option("--json", "as_json", is_flag=True, help="Print each run's verdict as a line of JSON.")
@store_options
@settings_option
def command(
    words: tuple[str, ...],
    limit: int,
    as_json: bool,
    data: Path,
    database: str | None,
    settings: str | None,
    **filters: str | None,
) -> None:
    """Find stored runs by conversation, user or text.

    Lists the newest runs that have all the WORDS in their request, answer or findings. Words in one argument must
    stand together: faultside runs "order 4471" refund
    """
    if empty := next((name for name, value in filters.items() if value == ""), None):
        # As from a shell variable that was not set. It must not list everyone's runs.
        raise click.UsageError(f"--{empty.removesuffix('_id')} is empty.")
    if settings:
        open_classifier(settings)  # for its masks, which what is asked for must pass through as the runs did
    text = " ".join(f'"{word}"' if " " in word and '"' not in word else word for word in words)
    query = RunsQuery.model_validate({name: value for name, value in filters.items() if value} | {"q": text})
    with open_chosen(data, database) as store, store.read() as session:
        check_service(query.service or None, set(browse.services(session)))
        try:
            found = run_list(session, query, time.time(), size=limit)
        except PageError as error:
            raise Refusal(safe(str(error))) from None
        verdicts = get_verdicts(session, [run.run_id for run in found.runs]) if as_json else {}
    for run in found.runs:
        if as_json:
            echo_json(verdicts[run.run_id].to_json())
        else:
            echo("\n".join(_lines(run)))
    if found.next:
        total = "more than " * found.more_than_total + counted(found.total, "run")
        echo(f"The newest {len(found.runs):,} of {total}; --limit lists more.", err=as_json)
    elif not as_json:
        echo(f"{counted(found.total, 'run')}." if found.total else "No run matches.")


def _lines(run: RunRow) -> list[str]:
    facts = [
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.arrived_at)),
        safe(run.service, 60),
        f"conversation {safe(run.conversation_id, 60)}" if run.conversation_id else "",
        f"user {safe(run.user_id, 60)}" if run.user_id else "",
    ]
    lines = [f"{styled_outcome(run.label.outcome)}   {safe(run.run_id, 200)}  {dim(', '.join(filter(None, facts)))}"]
    if run.request:
        lines += field("Request", safe(run.request, 200))
    if run.label.outcome == "failed":
        lines += field("Fault", f"{run.label.fault_side}: {safe(run.summary or 'no cause found', 300)}")
    return lines
