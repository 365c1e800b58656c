"""What can be learned about a decorated function once, when it is decorated."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from faultside import _attributes as attr
from faultside._content import label

_STANDARD_LIBRARY = inspect.getmodule.__code__.co_filename.removesuffix("inspect.py")
_JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}


class Target:
    __slots__ = (
        "_positional",
        "_rest",
        "_signature",
        "defaults",
        "function",
        "is_async",
        "is_method",
        "location",
        "name",
        "owner",
    )

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = source = _source(function)
        self.name = label(getattr(source, "__name__", type(source).__name__))
        self.location = _location(source)
        try:
            self._signature: inspect.Signature | None = inspect.signature(function)
        except (TypeError, ValueError):
            self._signature = None
        parameters = self._signature.parameters.values() if self._signature else ()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.is_method = names[:1] in (["self"], ["cls"])
        self.is_async = inspect.iscoroutinefunction(inspect.unwrap(source))
        """Even behind a plain decorator."""
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._positional = names[self.is_method :]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        scope = str(getattr(source, "__qualname__", "")).split(".")
        self.owner = scope[-2] if len(scope) > 1 and scope[-2] != "<locals>" else None
        """The class, for a method."""

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments that were passed, by name. Several times quicker than `Signature.bind`, and it never raises."""
        if self.is_method:
            args = args[1:]
        named = dict(zip(self._positional, args))  # noqa: B905 (the keyword doubles the cost)
        if len(args) > len(named):
            named[self._rest] = args[len(named) :]
        if kwargs:
            named.update(kwargs)
        return named

    def refuses(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> bool:
        """Whether these arguments miss the signature."""
        try:
            if self._signature:
                self._signature.bind(*args, **(kwargs or {}))
        except TypeError:
            return True
        return False

    def schema(self) -> dict[str, Any] | None:
        """A JSON Schema of the parameters that have simple hints. It requires none, as the harness may supply any."""
        properties = {}
        for name, parameter in self._signature.parameters.items() if self._signature else ():
            hint = parameter.annotation
            hint = hint if isinstance(hint, str) else getattr(hint, "__name__", None)
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if hint in _JSON_TYPES and parameter.default is not None and not variadic:
                properties[name] = {"type": _JSON_TYPES[hint]}
        return {"type": "object", "properties": properties} if properties else None


def _source(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _location(source: Any) -> dict[str, Any]:
    function = inspect.unwrap(source)
    if not hasattr(function, "__code__"):
        function = inspect.unwrap(type(function).__call__)
    code = getattr(function, "__code__", None)
    if type(code) is not CodeType:
        return {}
    # In `llm(client.chat.completions.create)`, the code that the user can change is the line that says so.
    frame: FrameType | None = sys._getframe() if _is_library(code) else None
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    # An app that is itself installed keeps its functions' own places.
    if frame is None or frame.f_code.co_filename == code.co_filename:
        return location(code, code.co_firstlineno)
    return location(frame.f_code, frame.f_lineno)


def location(code: CodeType, line: int) -> dict[str, Any]:
    return {attr.CODE_FILE: label(code.co_filename[-256:]), attr.CODE_LINE: line}


def _is_library(code: CodeType) -> bool:
    path = code.co_filename
    return "site-packages" in path or "dist-packages" in path or path.startswith((_STANDARD_LIBRARY, "<frozen "))
