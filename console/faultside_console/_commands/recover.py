"""`faultside recover`."""

from pathlib import Path

import click

from faultside_classifier._store import StoreError
from faultside_classifier._store.folder import recover
from faultside_console._inputs import Refusal
from faultside_console._store_options import data_option
from faultside_console._terminal import echo, safe


@click.command("recover")
@data_option
def command(data: Path) -> None:
    """Check the data folder, and rebuild a damaged file from what can be read.

    Stop the server first. It needs free disk for a second copy, and keeps the damaged file.
    """
    try:
        mended = recover(data)
    except StoreError as error:
        raise Refusal(str(error)) from None
    if not mended:
        echo(safe(f"Nothing in {data} is damaged."))
    for each in mended:
        echo(f"Rebuilt {each.file}.")
        losses = [table for table in each.tables if table.orphaned or not table.whole]
        for table in losses:
            lost = f"{table.orphaned:,} belonged to lost rows" if table.whole else "some could not be read"
            echo(f"  {table.table}: kept {table.kept:,} rows; {lost}")
        if not losses:
            echo("  Every row was kept.")
        echo(safe(f"  The damaged file is now {each.original}. It holds trace text; delete it once all is well."))
