"""Finds the function that a recorded run began with, and calls it as it was called then."""

import ast
import asyncio
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from faultside import _attributes as attr
from faultside_classifier._repair.replay.recorded import RecordedRun, ReplayError
from faultside_classifier._repair.replay.values import recorded_value

_ADVICE = "name a function that starts the run, as FILE.py:FUNCTION or MODULE:FUNCTION"


def find_entry(recorded: RecordedRun, root: Path) -> str:
    """`FILE.py:FUNCTION`, relative to `root`. The trace can choose only a decorated agent in a file under it."""
    agent = recorded.agent
    if agent is None or not agent.location:
        raise ReplayError(f"the run has no @faultside.agent; {_ADVICE}")
    parts = PurePosixPath(agent.location.rpartition(":")[0].replace("\\", "/")).parts
    for start in range(len(parts)):
        path = root.joinpath(*parts[start:]).resolve()
        if path.is_relative_to(root.resolve()) and path.suffix == ".py" and path.is_file():
            try:
                definitions = ast.parse(path.read_bytes(), path).body
            except (SyntaxError, ValueError) as error:
                raise ReplayError(f"{path} is not valid Python: {error}") from None
            for node in definitions:
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _is_agent(node, agent.name):
                    return f"{path.relative_to(root.resolve()).as_posix()}:{node.name}"
    raise ReplayError(f"the agent {agent.name} of {agent.location} is no top-level function under {root}; {_ADVICE}")


def _is_agent(node: ast.FunctionDef | ast.AsyncFunctionDef, name: str) -> bool:
    for decorator in node.decorator_list:
        if ast.unparse(getattr(decorator, "func", decorator)).rpartition(".")[2] == "agent":
            return node.name == name or any(getattr(part, "value", None) == name for part in ast.walk(decorator))
    return False


def load_entry(spec: str) -> Callable[..., Any]:
    place, _, name = spec.rpartition(":")
    if not place or not name:
        raise ReplayError(f"{spec} is not an entry; {_ADVICE}")
    folder, module = Path.cwd(), place
    if place.endswith(".py"):
        path = Path(place).resolve()
        if not path.is_file():
            raise ReplayError(f"there is no file {place}")
        folder, module = path.parent, path.stem
        while (folder / "__init__.py").is_file():
            folder, module = folder.parent, f"{folder.name}.{module}"
    sys.path[:0] = [each for each in dict.fromkeys((str(folder), str(Path.cwd()))) if each not in sys.path]
    try:
        found: Any = importlib.import_module(module.removesuffix(".__init__"))
        for part in name.split("."):
            found = getattr(found, part)
    except Exception as error:
        raise ReplayError(f"{spec} does not load: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise ReplayError(f"{spec} is not a function")
    function: Callable[..., Any] = found
    return function


def prepare(function: Callable[..., Any], recorded: RecordedRun) -> Callable[[], object]:
    """With the recorded arguments, unless it takes none. A coroutine is run, and a generator read to its end."""
    signature, agent = inspect.signature(function), recorded.agent
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    if signature.parameters and agent and (agent.input.text is not None or agent.input.size is not None):
        shape = recorded.attributes[agent.id].get(attr.INPUT + attr.TYPE)
        value = recorded_value(agent.input, shape, f"the input of {agent.name}")
        # Several arguments are recorded by name, and a lone one as it is.
        if type(value) is dict and len(value) > 1 and value.keys() <= signature.parameters.keys():
            kwargs = value
        else:
            args = [value]
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        name = getattr(function, "__name__", "the entry")
        raise ReplayError(f"{name} cannot be called from the recording ({error}); {_ADVICE} and supplies it") from None
    return lambda: _finished(function(*args, **kwargs))


def _finished(result: Any) -> object:
    async def later() -> object:
        return [item async for item in result] if inspect.isasyncgen(result) else await result

    if inspect.isawaitable(result) or inspect.isasyncgen(result):
        return asyncio.run(later())
    return list(result) if inspect.isgenerator(result) else result
