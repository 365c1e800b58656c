"""The `faultside` command."""

import difflib
import importlib
import os
import sys
from typing import Any

import click

from faultside_console._terminal import echo, safe

_INTERRUPTED = 130
_COMMANDS = (
    "demo",
    "serve",
    "classify",
    "doctor",
    "explain",
    "runs",
    "flaws",
    "export",
    "replay",
    "repair",
    "compare",
    "eval",
    "learn",
    "outcomes",
    "reclassify",
    "forget",
    "mcp",
    "backup",
    "recover",
    "rules",
)


class _LazyCommands(click.Group):
    """Imports only the command that was asked for, so that `classify` does not wait for the web server to load."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"faultside_console._commands.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and (close := difflib.get_close_matches(args[0], _COMMANDS, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Click would end both of these with 1, which scripts read as a --fail-on match or a failed gate."""
        _open_closed_streams()
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            echo("\nInterrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            echo(safe(f"Error: {place}{error.strerror or error}"), err=True)
            ctx.exit(2)


def _open_closed_streams() -> None:
    """A process that was started without a standard stream has None in its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="faultside")
def main() -> None:
    """Says which interaction of a failed agent run broke, and whose fault it was."""
