"""`faultside flaws`"""

import getpass
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import click

from faultside_classifier._core.wording import counted, listed
from faultside_classifier._oncall.requests import StatusRequest
from faultside_classifier._repair.flaws.brief import Brief, make_brief, to_markdown
from faultside_classifier._repair.flaws.phrases import moment, told
from faultside_classifier._repair.flaws.records import Collected, Flaw
from faultside_classifier._repair.flaws.status import Change, Status, Statuses, from_settings
from faultside_classifier._store import browse, statuses
from faultside_classifier._store.flaws import find_flaws, flaw_brief
from faultside_console._errands import SetStatus, Undo, perform
from faultside_console._excerpts import excerpts
from faultside_console._flaws_text import render_flaws
from faultside_console._inputs import Refusal, TraceFiles, check_service, open_classifier, settings_option
from faultside_console._store_options import open_chosen, refuse_store_options, store_options
from faultside_console._terminal import echo, echo_json, paragraph, safe

_SHOWN = 20
_FLAW_ID = re.compile(r"[0-9a-f]{10}")
_STATUS_OF = {"mute": "muted", "resolve": "resolved", "open": "open"}
_VERBS = ("show", *_STATUS_OF, "undo", "history")


def _change_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--by", metavar="NAME", help="Who makes the change.  [default: your login]"),
        click.option("--in", "version", metavar="VERSION", help="With `resolve`: the first version with the fix."),
        click.option("--until", metavar="TIME", help="With `mute`: when it ends, in ISO 8601."),
        click.option("--for", "duration", metavar="LENGTH", help="With `mute`: how long, such as 30m, 12h or 7d."),
        click.option("--reason", metavar="TEXT", help="Why the status changes. `mute` needs one."),
    ):
        command = option(command)
    return command


@click.command("flaws", short_help="List recurring root causes; mute, resolve or write a repair brief for one.")
@click.argument("words", metavar="[VERB ID] [FILE]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--service", metavar="NAME", help="Only this service's runs, or change the status only for it.")
@click.option("--status", type=click.Choice(get_args(Status)), help="List only the flaws with this status.")
@click.option("--all", "show_all", is_flag=True, help=f"List every flaw, not just the {_SHOWN} most harmful.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: one flaw or change a line, or the brief.")
@_change_options
@store_options
@settings_option
def command(
    *,
    words: tuple[str, ...],
    service: str | None,
    status: Status | None,
    show_all: bool,
    as_json: bool,
    data: Path,
    database: str | None,
    settings: str | None,
    **change: str | None,
) -> None:
    """List recurring root causes, from trace files if any are given, else from the server's store.

    \b
    show ID     A repair brief in Markdown. In your repository, it quotes the code at fault.
    mute ID     Stop the flaw from failing runs, and so from paging.
    resolve ID  Mark it as fixed. If it comes back, that is a regression.
    open ID     Lift a mute, or reopen it.
    undo ID     Take back the latest change of status.
    history ID  List those changes.
    """
    verb, wanted, files = _parse(words)
    if verb not in _STATUS_OF and any(change.values()):
        raise click.UsageError("--reason, --for, --until, --in and --by go with `mute`, `resolve` or `open`.")
    limit = None if show_all or as_json else _SHOWN
    if verb not in (None, "show"):
        _manage(verb or "", wanted, data, database, as_json, {"service": service, **change})
    elif files:
        refuse_store_options("trace files")
        _from_files(files, settings, service, status, wanted if verb else None, limit, as_json)
    else:
        with open_chosen(data, database, or_files=True) as store, store.read() as session:
            chosen = browse.Filter(service=service)
            services = set(browse.services(session))
            check_service(service, services)
            if verb is None:
                unexplained = browse.count_runs(session, browse.Filter(service=service, mode=browse.UNKNOWN))
                flaws = find_flaws(session, chosen, status=status)
                _list(flaws, unexplained, limit, as_json, any_runs=bool(services), status=status)
            elif brief := flaw_brief(store, session, resolve_flaw(wanted, statuses.flaw_ids(session)), chosen):
                _show(brief, as_json)
            else:
                raise Refusal(f"no run{f' of {safe(service)}' if service else ''} has the flaw {safe(wanted)}")


def _parse(words: tuple[str, ...]) -> tuple[str | None, str, tuple[str, ...]]:
    """The verb, the id and the files. A file that is named like a verb other than `show` is still a file."""
    verb = words[0] if words else ""
    if verb not in _VERBS or (verb != "show" and Path(verb).exists() and not _is_id("".join(words[1:2]))):
        if _FLAW_ID.fullmatch(verb) and not Path(verb).exists():
            raise click.UsageError(f"For a flaw's brief, write `faultside flaws show {verb}`.")
        return None, "", words
    if len(words) < 2 or (verb != "show" and not words[1]):
        raise click.UsageError(f"`flaws {verb}` needs a flaw's id, from the list that `faultside flaws` prints.")
    if verb != "show" and words[2:]:
        raise click.UsageError(f"`flaws {verb}` takes one id, and works on a store. For files, mute in the settings.")
    return verb, words[1], words[2:]


def _is_id(word: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{1,10}", word))


def _manage(verb: str, wanted: str, data: Path, database: str | None, as_json: bool, given: dict[str, Any]) -> None:
    if verb == "mute" and not (given["reason"] or "").strip():
        raise click.UsageError("Say why with --reason, for whoever finds this flaw muted later.")
    if given["service"] is not None and not given["service"].strip():  # as from a variable that was not set
        raise click.UsageError("--service is empty; to change the status in every service, leave it out.")
    with open_chosen(data, database) as store, store.read() as session:
        flaw = resolve_flaw(wanted, statuses.flaw_ids(session))
        changes = statuses.history_of(session, flaw)
    if verb == "undo":
        latest = statuses.last_made(changes)
        changes = [Change(**perform(Undo(flaw=flaw, change=latest.id if latest else None), data, database))]
    elif verb != "history":
        with suppress(OSError, KeyError):  # a container's user may have no name
            given["by"] = given["by"] or getpass.getuser()
        try:
            request = StatusRequest.of(status=_STATUS_OF[verb], **given)
        except statuses.StatusError as error:
            raise Refusal(safe(str(error))) from None
        changes = [Change(**perform(SetStatus(flaw=flaw, request=request), data, database))]
    for each in changes:
        if as_json:
            echo_json(asdict(each))
        else:
            echo(f"{moment(each.at)}  {flaw} {told(each, safe)}{' (undone)' if each.undone_at else ''}")
    if not changes and not as_json:
        echo(f"Flaw {flaw} has always been open.")


def _from_files(
    files: Sequence[str],
    settings: str | None,
    service: str | None,
    status: Status | None,
    wanted: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    traces, collected, services, classifier = TraceFiles(files), Collected(), set(), open_classifier(settings)
    for _, verdict in traces.verdicts(classifier):
        services.add(verdict.service)
        if service in (None, verdict.service):
            collected.add(verdict)
    if not services:
        traces.finish()
    check_service(service, services)
    mutes = Statuses.of(from_settings(classifier.settings.mutes), time.time())
    flaws = {flaw.id: flaw for flaw in collected.flaws(mutes, status)}
    if wanted is None:
        _list(list(flaws.values()), collected.unexplained, limit, as_json, any_runs=bool(services), status=status)
    else:
        flaw = flaws[resolve_flaw(wanted, list(flaws))]
        _show(make_brief(flaw, collected.examples_of(flaw.id)[0], None), as_json)
    traces.finish()


def resolve_flaw(wanted: str, ids: Sequence[str]) -> str:
    """The start of an id will do."""
    matches = sorted(flaw for flaw in ids if flaw.startswith(wanted.lower()))
    if len(matches) > 1:
        raise Refusal(f"{safe(wanted)!r} is the start of several flaws' ids: {listed(matches)}")
    if not matches:
        raise Refusal(f"these runs have no flaw {safe(wanted)}; `faultside flaws` lists those that they have")
    return matches[0]


def _list(
    flaws: Sequence[Flaw], unexplained: int, limit: int | None, as_json: bool, *, any_runs: bool, status: Status | None
) -> None:
    if as_json:
        for flaw in flaws:
            echo_json(asdict(flaw))
        return
    shown = flaws[:limit]
    none = f"No flaws are {status}." if status else "No flaws: no run failed."
    closing = [none if any_runs else "There are no runs to find flaws in."]
    if flaws:
        order = "open and most harmful first" if len({flaw.status for flaw in flaws}) > 1 else "most harmful first"
        closing = [f"{counted(len(flaws), 'flaw')}, {order}."]
        closing += [f"{len(shown)} are shown; --all lists the rest."] if len(shown) < len(flaws) else []
        closing += [f"For a repair brief, add `show {flaws[0].id}` after `flaws`."]
    if unexplained:
        closing.append(f"No cause is known for {counted(unexplained, 'failed run')}; see `faultside doctor`.")
    echo("\n".join([*render_flaws(shown), *paragraph(" ".join(closing))]))


def _show(brief: Brief, as_json: bool) -> None:
    if as_json:
        echo_json(asdict(brief))
    else:
        echo(to_markdown(brief, excerpts(brief)).rstrip("\n"))
