"""The support bot as a project in a scratch folder, where it can be edited and run like anyone's code."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from faultside_classifier._repair.patching.repository import git

PATCHER = "scripted_patcher.py"
_PACKAGE = "support_bot"
_AUTHOR = ("-c", "user.name=Demo", "-c", "user.email=demo@localhost")
_PATIENCE_S = 180


class DemoError(Exception):
    pass


class Project:
    def __init__(self, folder: Path, url: str) -> None:
        self._folder = folder
        self._url = url
        (folder / _PACKAGE).mkdir()
        for source in files(__package__).joinpath(_PACKAGE).iterdir():
            if source.name.endswith(".py"):
                (folder / _PACKAGE / source.name).write_bytes(source.read_bytes())
        (folder / PATCHER).write_bytes(files(__package__).joinpath("patcher.py").read_bytes())

    def commit(self, message: str) -> None:
        for words in (
            ["init", "--quiet"],
            ["add", _PACKAGE, PATCHER],
            [*_AUTHOR, "commit", "--quiet", "--message", message],
        ):
            git(self._folder, *words)

    def python(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([sys.executable, "-B", *arguments], cwd=self._folder, capture_output=True, text=True)

    def run_tasks(self, version: str, *flags: str) -> list[str]:
        """Returns the runs' ids, once their spans have been accepted."""
        with self._process(version, *flags) as process:
            try:
                output, _ = process.communicate(timeout=_PATIENCE_S)
            except subprocess.TimeoutExpired:
                raise DemoError("the support bot did not finish its tasks") from None
        if process.returncode:
            raise DemoError(f"the support bot ended with status {process.returncode}")
        return output.split()

    @contextmanager
    def serving(self, version: str) -> Iterator[None]:
        """Keeps a trickle of runs coming."""
        with self._process(version, "--forever"):
            yield

    @contextmanager
    def _process(self, *arguments: str) -> Iterator["subprocess.Popen[str]"]:
        with subprocess.Popen(
            [sys.executable, "-B", "-m", _PACKAGE, self._url, *arguments],
            cwd=self._folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the demo, which then stops the bot
        ) as process:
            try:
                yield process
            finally:
                process.kill()
