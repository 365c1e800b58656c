"""`faultside mcp`"""

from importlib.util import find_spec
from pathlib import Path

import click

from faultside_console._inputs import Refusal, open_classifier, settings_option
from faultside_console._store_options import open_chosen, store_options


@click.command("mcp", short_help="Let a coding agent read flaws, briefs, runs and conversations.")
@store_options
@settings_option
def command(data: Path, database: str | None, settings: str | None) -> None:
    """Serve the store to a coding agent over the Model Context Protocol, on standard input and output.

    It only reads, and works beside a running server. Started in your repository, its briefs quote the code at fault.
    """
    if find_spec("mcp") is None or find_spec("mcp.server.mcpserver") is None:
        raise Refusal("this needs the `mcp` extra; in faultside's source folder, run: pip install '.[mcp]'")
    from faultside_console._mcp import server

    open_classifier(settings)  # for its masks, which what is searched for must pass through as the runs did
    with open_chosen(data, database) as store:
        server(store).run()
