"""The user's git repository. It gains objects and one branch; its working tree and index are only ever read."""

import contextlib
import itertools
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from faultside_classifier._repair.patching.checks import RepairError
from faultside_classifier._repair.patching.processes import environment

_REGULAR = ("100644", "100755")
_ABSENT = "000000"
_NOBODY = {"user.name": "faultside repair", "user.email": "faultside@localhost"}


class GitError(RepairError):
    pass


@dataclass(slots=True, frozen=True)
class Change:
    path: str
    before: bytes
    after: bytes
    """Each is empty where there is no such file."""
    is_regular: bool = True
    """False for a link or a submodule."""


def git(folder: Path, *words: str, given: bytes = b"") -> bytes:
    """Hooks are off: one that runs after a checkout may do anything, anywhere."""
    command = ["git", "--no-optional-locks", "-c", "core.hooksPath=/dev/null", *words]
    done = subprocess.run(command, cwd=folder, env=environment(), input=given, capture_output=True)
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip())
    return done.stdout


def _line(folder: Path, *words: str, given: bytes = b"") -> str:
    return git(folder, *words, given=given).decode(errors="surrogateescape").removesuffix("\n")


class Repository:
    def __init__(self, folder: Path) -> None:
        if shutil.which("git") is None:
            raise RepairError("git is not installed, and a repair is made in a git worktree")
        try:
            self.root = Path(_line(folder, "rev-parse", "--show-toplevel"))
            self.base = _line(folder, "rev-parse", "--verify", "HEAD^{commit}")
        except GitError as error:
            raise RepairError(f"run this in the agent's git repository, once it has a commit ({error})") from None
        self.prefix = _line(folder, "rev-parse", "--show-prefix")
        """The user's folder within the repository. Commands run in the same place of a worktree."""
        self.git_folder = (folder / _line(folder, "rev-parse", "--git-common-dir")).resolve()
        self.files = _line(self.root, "ls-tree", "-rz", "--name-only", self.base).split("\0")[:-1]
        if not any(path.startswith(self.prefix) for path in self.files):
            raise RepairError("no file in this folder has been committed, and a repair starts from HEAD")

    def has_uncommitted_changes(self) -> bool:
        return bool(git(self.root, "status", "--porcelain", "--untracked-files=no"))

    @contextlib.contextmanager
    def worktree(self, commit: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="faultside-worktree-", ignore_cleanup_errors=True) as scratch:
            path = Path(scratch).resolve() / self.root.name
            git(self.root, "worktree", "add", "--quiet", "--detach", str(path), commit)
            try:
                yield path
            finally:
                shutil.rmtree(path, ignore_errors=True)
                with contextlib.suppress(GitError):  # the patcher may have removed it
                    git(self.root, "worktree", "remove", "--force", "--force", str(path))

    def tree_of(self, worktree: Path) -> str:
        """Everything in it that is not ignored, whether or not the patcher made commits of its own."""
        git(worktree, "add", "--all", "--", ".", ":(exclude,glob)**/__pycache__/**")
        return _line(worktree, "write-tree")

    def commit(self, tree: str, message: str) -> str:
        """On top of the base, and on no branch."""
        unset = [name for name in _NOBODY if not _line(self.root, "config", "--default", "", name)]
        identity = [word for name in unset for word in ("-c", f"{name}={_NOBODY[name]}")]
        return _line(self.root, *identity, "commit-tree", tree, "-p", self.base, given=message.encode())

    def diff(self, tree: str) -> str:
        return git(self.root, "diff-tree", "-p", self.base, tree).decode(errors="replace")

    def changed_paths(self, tree: str) -> list[str]:
        return _line(self.root, "diff-tree", "-r", "-z", "--name-only", self.base, tree).split("\0")[:-1]

    def changes(self, tree: str) -> list[Change]:
        fields = _line(self.root, "diff-tree", "-r", "-z", self.base, tree).split("\0")[:-1]
        found = []
        for facts, path in zip(fields[::2], fields[1::2], strict=True):
            *modes, old, new, _ = facts.lstrip(":").split()
            before, after = (
                git(self.root, "cat-file", "blob", blob) if mode in _REGULAR else b""
                for mode, blob in zip(modes, (old, new), strict=True)
            )
            found.append(Change(path, before, after, all(mode in (*_REGULAR, _ABSENT) for mode in modes)))
        return found

    def free_branch(self, wanted: str | None, usual: str) -> str:
        taken = _line(self.root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n")
        if wanted is None:
            names = (usual if number == 1 else f"{usual}-{number}" for number in itertools.count(1))
            return next(name for name in names if name not in taken)
        name = _line(self.root, "check-ref-format", "--branch", wanted)
        if clash := next((each for each in taken if _clashes(name, each) or _clashes(each, name)), None):
            raise RepairError(f"there is a branch {clash} already; give --branch another name")
        return name

    def branch(self, name: str, commit: str) -> None:
        git(self.root, "branch", "--no-track", "--", name, commit)


def _clashes(name: str, other: str) -> bool:
    return f"{name}/".startswith(f"{other}/")
