"""`faultside demo`"""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import click

from faultside_classifier._repair.patching.checks import RepairError
from faultside_classifier._store import DEFAULT_DATA
from faultside_console._demo.project import DemoError, Project
from faultside_console._demo.story import REPAIRED, tell
from faultside_console._server import Server, ServerError, ServerOptions
from faultside_console._terminal import bold, echo

_GRACE_S = 1.0


@click.command("demo")
@click.option("--once", is_flag=True, help="Exit at the end of the story, instead of serving the pages.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port to try. By default, any that is free.")
def command(once: bool, port: int) -> None:
    """Watch a flaw being found and repaired. Needs no key and no network.

    Starts a server, runs three versions of an example agent against it, and goes from a flaw to a validated branch
    with a scripted patcher. Everything is kept in a temporary folder that goes when the demo ends.
    """
    try:
        with _scratch_folder() as folder, _server(folder, port) as server:
            project = Project(folder, server.url)
            tell(server, project)
            if once:
                echo(f"\nLeave out --once to browse the pages, which this time were at {server.url}")
                return
            with project.serving(REPAIRED), contextlib.suppress(KeyboardInterrupt):
                echo(f"\nThe bot and the data are in {folder} (try `faultside flaws` there).")
                echo(f"Runs keep arriving until you press Ctrl-C. The pages are at {bold(server.url)}")
                while server.healthy:
                    time.sleep(0.5)
                raise DemoError("the server stopped")
    except (DemoError, RepairError, ServerError) as error:
        raise click.ClickException(str(error)) from None


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Becomes the working folder. The user's own settings would silence the bot, or lead us to their data."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "FAULTSIDE_", "GIT_")) and not name.lower().endswith("_proxy")
    }
    paths = (os.path.abspath(path) for path in env.get("PYTHONPATH", "").split(os.pathsep) if path)
    env |= {"PYTHONPATH": os.pathsep.join(paths), "NO_PROXY": "*", "GIT_CONFIG_GLOBAL": os.devnull}
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            mock.patch.dict(os.environ, env, clear=True),
            tempfile.TemporaryDirectory(prefix="faultside-demo-") as name,
            contextlib.chdir(name),
        ):
            yield Path.cwd()
    finally:
        signal.signal(signal.SIGTERM, on_terminate)


@contextlib.contextmanager
def _server(folder: Path, port: int) -> Iterator[Server]:
    def on(port: int) -> Server:
        return Server(ServerOptions(data=folder / DEFAULT_DATA, port=port, grpc_port=None, grace=_GRACE_S))

    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(on(port))
        except ServerError:
            if not port:
                raise
            echo(f"Port {port} is not free, so the demo takes another.", err=True)
            server = stack.enter_context(on(0))
        yield server
