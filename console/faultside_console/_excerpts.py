"""The source code at a flaw's locations, where this machine has it."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from faultside._redaction import redact_text
from faultside_classifier._repair.flaws.brief import Brief, Excerpt
from faultside_classifier._repair.flaws.scope import split_location

_LARGEST_FILE = 2_000_000
_MOST_LINES = 40

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def excerpts(brief: Brief) -> list[Excerpt]:
    found = (_excerpt(location, brief.cause.arrived) for location in brief.flaw.locations[:3])
    return [excerpt for excerpt in found if excerpt]


def _excerpt(location: str, arrived: str | None) -> Excerpt | None:
    name, line = split_location(location)
    try:
        path = next(_local_copies(name), None)
        if path is None or line is None or path.stat().st_size > _LARGEST_FILE:
            return None
        source = path.read_text(encoding="utf-8-sig")
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, _Function)]
    except (OSError, ValueError, SyntaxError, RuntimeError):
        return None
    around = [function for function in functions if _first_line(function) <= line <= (function.end_lineno or 0)]
    if not around:
        return None
    function = max(around, key=_first_line)
    marked, reason = _guilty_line(function, line, arrived)
    first = max(_first_line(function), marked - _MOST_LINES // 2)
    lines = source.split("\n")[first - 1 : min(function.end_lineno or 0, first + _MOST_LINES)]
    return Excerpt(name, first, [redact_text(text)[:300] for text in lines], marked, reason)


def _local_copies(name: str) -> Iterator[Path]:
    """Anyone who can send a trace can name a file, so only Python files under the working folder are opened."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    here = Path.cwd().resolve()
    # The code may have run elsewhere, as /app/src/tools.py for src/tools.py, so each tail of the path is tried.
    for start in range(len(parts)):
        path = here.joinpath(*parts[start:]).resolve()
        if path.suffix == ".py" and path.is_relative_to(here) and path.is_file():
            yield path


def _first_line(function: _Function) -> int:
    return min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])


def _guilty_line(function: _Function, line: int, arrived: str | None) -> tuple[int, str]:
    if line > function.lineno:
        return line, "is the line that the trace names"
    returns = [node for node in ast.walk(function) if isinstance(node, ast.Return) and _gives(node, arrived)]
    if len(returns) == 1:
        return returns[0].lineno, "returns the very value that arrived"
    return function.lineno, "starts the function at fault"


def _gives(statement: ast.Return, text: str | None) -> bool:
    """Whether the statement returns a literal that a trace would record as `text`."""
    if text is None:
        return False
    try:
        value = ast.literal_eval(statement.value) if statement.value else None
        return bool(text in (value, repr(value)) or json.loads(text) == value)
    except (ValueError, TypeError, RecursionError):
        return False
