"""The options by which a command finds the store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from faultside_classifier._store import DEFAULT_DATA, Store, StoreError, open_store
from faultside_console._inputs import Refusal

F = TypeVar("F", bound=Callable[..., Any])


def store_options(command: F) -> F:
    """Adds the parameters `data: Path` and `database: str | None`."""
    command = click.option(
        "--database",
        metavar="URL",
        envvar="FAULTSIDE_DATABASE",
        help="Use the store at this postgresql:// URL instead of the one in the data folder.",
    )(command)
    return data_option(command)


def data_option(command: F) -> F:
    return click.option(
        "--data",
        metavar="DIR",
        type=click.Path(file_okay=False, readable=False, path_type=Path),
        default=DEFAULT_DATA,
        show_default=True,
        envvar="FAULTSIDE_DATA",
        help="The server's data folder.",
    )(command)


def refuse_store_options(instead: str) -> None:
    context = click.get_current_context()
    for name in ("data", "database"):
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"Give {instead} or --{name}, not both.")


@contextmanager
def open_chosen(data: Path, database: str | None, *, read_only: bool = True, or_files: bool = False) -> Iterator[Store]:
    """The store that the options name, which must exist. Trouble with it ends the command with a message."""
    try:
        if not database and not data.is_dir():
            files = "files to read, or " if or_files else ""
            raise Refusal(f"there is no data folder {data}; give {files}the folder of `faultside serve` with --data")
        with open_store(database or data, read_only=read_only) as store:
            yield store
    except StoreError as error:
        raise Refusal(str(error)) from None
