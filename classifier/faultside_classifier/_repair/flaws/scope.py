"""Which files a repair may touch, and which ones a diff does touch."""

import codecs
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

_TEST_FILE = re.compile(r"(^|/)(tests?/|test_[^/]*\.py$|[^/]*_test\.py$|conftest\.py$)")
_LIBRARY_FILE = re.compile(r"[/\\](site|dist)-packages[/\\]|[/\\]lib[/\\]python3[.0-9]*[/\\]|[/\\]node_modules[/\\]")
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_GIT_HEADER = re.compile(r'diff --git ("?)(?:[aciw]/)?(.+)\1 ("?)(?:[biw]/)?\2\3$')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def split_location(location: str) -> tuple[str, int | None]:
    path, _, line = location.rpartition(":")
    return (path, int(line)) if path and re.fullmatch(r"[0-9]{1,9}", line) else (location, None)


def own_code(locations: Iterable[str]) -> list[str]:
    """Leaves out installed libraries, which is where a decorated client method lies, and no place for a repair."""
    return [location for location in dict.fromkeys(locations) if not _LIBRARY_FILE.search(location)]


def files_of(locations: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(split_location(location)[0] for location in locations))


def is_test(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def in_scope(path: str, scope: Sequence[str]) -> bool:
    """Tests always are."""
    entries = (entry.replace("\\", "/").removeprefix("./") for entry in scope)
    return is_test(path) or any(fnmatchcase(path, each) or _same_file(path, each) for each in entries)


def _same_file(in_repository: str, as_run: str) -> bool:
    """Code is moved on its way to production, so only the file's name and its folder's are compared."""
    pairs = zip(in_repository.split("/")[::-1][:2], as_run.split("/")[::-1], strict=False)
    return all(ours == theirs for ours, theirs in pairs)


def changed_files(diff: str) -> list[str]:
    """The files in a unified diff, or in a list of paths such as `git diff --name-only` prints."""
    lines = _COLOUR.sub("", diff).removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    if not any(line.startswith(("diff ", "+++ ", "Binary files ")) for line in lines):
        return sorted({_unquote(line.strip()).removeprefix("./") for line in lines if line.strip()})
    paths = set()
    body = 0
    for line in lines:
        # A removed line that began "-- " looks just like a header, so hunks are skipped by their stated length.
        if body > 0:
            body -= {"+": 1, "-": 1, "\\": 0}.get(line[:1], 2)
        elif hunk := _HUNK.match(line):
            body = sum(int(count or 1) for count in hunk.groups())
        else:
            paths.update(_header_paths(line.rstrip(" ")))
    return sorted(paths - {"/dev/null"})


def _header_paths(line: str) -> list[str]:
    if header := _GIT_HEADER.match(line):  # the only mention of an empty file or a change of mode
        return [_unquote(f"{header[1]}{header[2]}{header[1]}")]
    if moved := re.match(r"(?:rename from|rename to|copy to) (.+)", line):
        return [_unquote(moved[1])]
    if line.startswith(("--- ", "+++ ")):
        names = [line[4:].partition("\t")[0]]
    elif binary := re.fullmatch(r"Binary files (.+) and (.+) differ", line):
        names = list(binary.groups())
    else:
        return []
    return [re.sub(r"^[abciw.]/", "", _unquote(name)) for name in names]


def _unquote(path: str) -> str:
    """Git quotes a path with unusual characters as C would."""
    if len(path) < 2 or not path.startswith('"') or not path.endswith('"'):
        return path
    try:
        return codecs.decode(path[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
    except UnicodeError:
        return path
