"""Other programs. Each is started from a list of words, and none through a shell."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from faultside._redaction import redact_text
from faultside_classifier._repair.patching.checks import RepairError

_TAIL_BYTES = 4_000
_OPERATORS = frozenset({"&&", "||", "|", ";", "<", ">", ">>", "2>&1", "&"})
# As in a git hook. They would lead every git command back to the user's own working tree.
_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "PWD", "OLDPWD")


@dataclass(slots=True, frozen=True)
class Ended:
    status: int | None
    """None if it ran out of time."""
    output: str
    """The end of it."""

    def __str__(self) -> str:
        return "ran out of time" if self.status is None else f"ended with status {self.status}"


def words_of(command: str, option: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise RepairError(f"{option} cannot be split into words: {error}") from None
    if operators := _OPERATORS.intersection(words):
        raise RepairError(f"{option} is not given to a shell, so {min(operators)} means nothing; put it in a script")
    if not words or shutil.which(words[0]) is None:
        raise RepairError(f"{option} needs a program that can be run, and {''.join(words[:1])!r} is none")
    return words


def environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _PLACES}
    return kept | {"PYTHONDONTWRITEBYTECODE": "1"}


def run(words: Sequence[str], folder: Path, env: Mapping[str, str], timeout_s: float, given: str = "") -> Ended:
    """Whatever it started ends with it, so nothing goes on editing a patch that is being checked."""
    # A script that git does not track, such as one in a virtual environment, is only in the user's own folder.
    in_worktree = "/" in words[0] and (folder / words[0]).exists()
    program = words[0] if in_worktree else os.path.abspath(shutil.which(words[0]) or words[0])
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output:
        stdin.write(given.encode(errors="replace"))
        stdin.seek(0)
        process = subprocess.Popen(
            [program, *words[1:]],
            cwd=folder,
            env={**env, "PWD": str(folder)},
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status: int | None = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return Ended(status, redact_text(output.read().decode(errors="replace")).strip())
