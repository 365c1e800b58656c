"""`faultside backup`."""

from pathlib import Path

import click

from faultside_classifier._store import StoreError
from faultside_classifier._store.folder import back_up
from faultside_console._inputs import Refusal
from faultside_console._store_options import data_option
from faultside_console._terminal import echo, safe


@click.command("backup")
@click.argument("folder", type=click.Path(path_type=Path))
@data_option
def command(folder: Path, data: Path) -> None:
    """Copy the data folder to a new FOLDER, even while a server runs on it.

    To restore it, serve from FOLDER or move it into place. For PostgreSQL, use pg_dump.
    """
    try:
        has_log = back_up(data, folder)
    except StoreError as error:
        raise Refusal(str(error)) from None
    echo(safe(f"Backed up {data} to {folder}."))
    if not has_log:
        echo("It has every stored run, but not the spans that were still waiting to be classified.")
