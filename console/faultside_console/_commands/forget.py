"""`faultside forget`"""

import shlex
import sys
from collections import Counter
from pathlib import Path

import click

from faultside_classifier._core.wording import counted, listed
from faultside_classifier._feedback.joining import FeedbackError
from faultside_classifier._oncall.forgetting import Subjects, runs_of
from faultside_classifier._store.feedback import normal_run_id
from faultside_console._errands import Forget, perform
from faultside_console._inputs import Refusal, open_classifier, settings_option
from faultside_console._store_options import open_chosen, store_options
from faultside_console._terminal import echo, paragraph, safe


@click.command("forget", short_help="Erase runs, and all that was derived from them.")
@click.option("--run", "runs", metavar="ID", multiple=True, help="This run, by its whole id.")
@click.option("--conversation", "conversations", metavar="ID", multiple=True, help="Every turn of this conversation.")
@click.option("--user", "users", metavar="ID", multiple=True, help="Every run of this end user.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@store_options
@settings_option
def command(
    runs: tuple[str, ...],
    conversations: tuple[str, ...],
    users: tuple[str, ...],
    yes: bool,
    data: Path,
    database: str | None,
    settings: str | None,
) -> None:
    """Erase runs with their spans, labels, search entries, digests, judges' replies and quotes in other runs.

    It works beside a running server, and spans that arrive late do not bring the runs back. Each option may be given
    many times; do so, since every call rewrites a data folder's store.
    """
    if not (given := (*runs, *conversations, *users)) or not all(name.strip() for name in given):
        raise click.UsageError("Say what to erase: --run ID, --conversation ID or --user ID.")
    try:
        subjects = Subjects(tuple(map(normal_run_id, runs)), conversations, users)
    except FeedbackError as error:
        raise Refusal(str(error)) from None
    open_classifier(settings)  # for its masks, which an id must pass through as the runs did
    with open_chosen(data, database) as store, store.read() as session:
        found, place = runs_of(session, subjects), safe(store.name)
        services = Counter(name for (name,) in session.rows_in("SELECT service FROM runs WHERE run_id IN ({})", found))
        drew_on = {row[0] for row in session.rows_in("SELECT run_id FROM runs WHERE origin_run_id IN ({})", found)}
    if not yes:
        whose = listed([f"{count:,} of {safe(name, 60)}" for name, count in services.most_common()])
        echo(f"This erases {counted(len(found), 'run')} from {place}{whose and f' ({whose})'}, for good.", err=True)
        if not sys.stdin.isatty():
            raise Refusal("there is no terminal to ask on; pass --yes")
        click.confirm("Go ahead?", abort=True, err=True)
    reply = perform(Forget(subjects=subjects), data, database)
    said = [f"Erased {counted(reply['runs'], 'run')}."]
    if not reply["runs"]:
        said = ["No stored run matches; ids must be whole and exact. One that is still on its way will be erased."]
        said += ["If the server masks ids, give its --settings."] if (users or conversations) and not settings else []
    if reply.get("unread_bytes"):
        said.append("The span log holds spans that have yet to be read; any of these go when the server next starts.")
    if runs and reply["runs"]:
        said.append("Later turns of a conversation may repeat an erased one in their own prompts.")
    elsewhere = "PostgreSQL's files until they are vacuumed, " if database else ""
    said.append(f"Copies stay in {elsewhere}backups, a Kafka topic until it expires, and notifications already sent.")
    echo("\n".join(paragraph(" ".join(said))))
    if others := sorted(drew_on - found):
        # Such as one that was shown this user's history by mistake.
        echo("These runs drew on what was erased, and their own spans may still hold it. To erase them too, add:")
        echo("\n".join(f"  --run {shlex.quote(safe(run_id, 200))}" for run_id in others))
