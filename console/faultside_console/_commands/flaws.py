"""`faultside flaws`"""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from faultside_classifier._core.wording import counted, listed
from faultside_classifier._repair.flaws.brief import Brief, make_brief, to_markdown
from faultside_classifier._repair.flaws.records import Collected, Flaw
from faultside_classifier._store import browse
from faultside_classifier._store.flaws import find_flaws, flaw_brief
from faultside_classifier._store.statuses import flaw_ids
from faultside_console._excerpts import excerpts
from faultside_console._flaws_text import render_flaws
from faultside_console._inputs import Refusal, TraceFiles, check_service, open_classifier, settings_option
from faultside_console._store_options import open_chosen, refuse_store_options, store_options
from faultside_console._terminal import echo, echo_json, paragraph, safe

_SHOWN = 20
_FLAW_ID = re.compile(r"[0-9a-f]{10}")


@click.command("flaws")
@click.argument("words", metavar="[show ID] [FILE]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--service", metavar="NAME", help="Only this service's runs.")
@click.option("--all", "show_all", is_flag=True, help=f"List every flaw, not just the {_SHOWN} most harmful.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: one flaw a line, all of them, or the brief.")
@store_options
@settings_option
def command(
    words: tuple[str, ...],
    service: str | None,
    show_all: bool,
    as_json: bool,
    data: Path,
    database: str | None,
    settings: str | None,
) -> None:
    """List recurring root causes, or write a repair brief for one.

    Reads trace files if any are given, else the server's store. `faultside flaws show ID` prints a brief in Markdown
    that an engineer or a coding agent can act on. Run it in your repository, and it quotes the code at fault.
    """
    wanted, files = None, words
    if words[:1] == ("show",):
        if len(words) < 2:
            raise click.UsageError("`flaws show` needs a flaw's id, from the list that `faultside flaws` prints.")
        wanted, files = words[1], words[2:]
    elif words and _FLAW_ID.fullmatch(words[0]) and not Path(words[0]).exists():
        raise click.UsageError(f"For a flaw's brief, write `faultside flaws show {words[0]}`.")
    limit = None if show_all or as_json else _SHOWN

    if not files:
        with open_chosen(data, database, or_files=True) as store, store.read() as session:
            chosen = browse.Filter(service=service)
            services = set(browse.services(session))
            check_service(service, services)
            if wanted is None:
                unexplained = browse.count_runs(session, browse.Filter(service=service, mode=browse.UNKNOWN))
                _list(find_flaws(session, chosen), unexplained, limit, as_json, any_runs=bool(services))
            elif brief := flaw_brief(store, session, _resolve(wanted, flaw_ids(session)), chosen):
                _show(brief, as_json)
            else:
                raise Refusal(f"no run of {safe(service or '')} has the flaw {safe(wanted)}")
        return

    refuse_store_options("trace files")
    traces, collected, services = TraceFiles(files), Collected(), set()
    for _, verdict in traces.verdicts(open_classifier(settings)):
        services.add(verdict.service)
        if service in (None, verdict.service):
            collected.add(verdict)
    if not services:
        traces.finish()
    check_service(service, services)
    flaws = {flaw.id: flaw for flaw in collected.flaws()}
    if wanted is None:
        _list(list(flaws.values()), collected.unexplained, limit, as_json, any_runs=bool(services))
    else:
        flaw = flaws[_resolve(wanted, list(flaws))]
        _show(make_brief(flaw, collected.examples_of(flaw.id)[0], None), as_json)
    traces.finish()


def _resolve(wanted: str, ids: Sequence[str]) -> str:
    """The start of an id will do."""
    matches = sorted(flaw for flaw in ids if flaw.startswith(wanted.lower()))
    if len(matches) > 1:
        raise Refusal(f"{safe(wanted)!r} is the start of several flaws' ids: {listed(matches)}")
    if not matches:
        raise Refusal(f"these runs have no flaw {safe(wanted)}; leave out `show` and the id to list those they have")
    return matches[0]


def _list(flaws: Sequence[Flaw], unexplained: int, limit: int | None, as_json: bool, *, any_runs: bool) -> None:
    if as_json:
        for flaw in flaws:
            echo_json(asdict(flaw))
        return
    shown = flaws[:limit]
    closing = ["No flaws: no run failed for a known cause." if any_runs else "There are no runs to find flaws in."]
    if flaws:
        closing = [f"{counted(len(flaws), 'flaw')}, most harmful first."]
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
