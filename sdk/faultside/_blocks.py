"""What a decorator is: applied to a function, or entered as a `with` block."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, cast, overload

from opentelemetry import context, trace

from faultside import _attributes as attr
from faultside import _facts, _recording
from faultside._content import label
from faultside._facts import Facts
from faultside._recording import Plan, Recording
from faultside._state import UsageError, process, report
from faultside._target import Target, location
from faultside._wrappers import wrap

P = ParamSpec("P")
F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, Any, Any]")

_FRAMEWORK_TOOL_MARKS = ("args_schema", "params_json_schema", "tool_spec")


class Call:
    """The call that a `with` block opened."""

    __slots__ = ("_recording",)

    def __init__(self, recording: Recording | None) -> None:
        self._recording = recording

    @property
    def run_id(self) -> str | None:
        """The id of the run that the call belongs to; None if nothing is being traced."""
        return run_id_of(self._recording.span) if self._recording else None

    def record(self, **facts: Unpack[Facts]) -> None:
        """Add facts to this call, as `faultside.record` does to the innermost one."""
        if self._recording:
            record_on(self._recording, facts)


def record_on(call: Recording, facts: Facts) -> None:
    call.record(facts)
    if process.hooks and "input" in facts and call.passed is None and call.live:
        # This is when a block's arguments become known, and the last moment at which it can be stopped.
        call.passed, given = ((), None), facts["input"]
        call.consult_hooks({**given} if isinstance(given, dict) else {"input": given})
        if call.instead is not None:
            call.instead()


def run_id_of(span: trace.Span) -> str | None:
    span_context = span.get_span_context()
    return trace.format_trace_id(span_context.trace_id) if span_context.is_valid else None


class Block:
    """A decorator with its options. Apply it to a function, or enter it with `with` or `async with`."""

    def __init__(self, kind: type[Recording], options: dict[str, Any]) -> None:
        self._kind = kind
        self._options = options
        self._entered: list[Recording] = []

    def __call__(self, function: F, /) -> F:
        if isinstance(function, classmethod | staticmethod):
            return cast(F, type(function)(self(function.__func__)))
        try:
            self._check(function)
            target = Target(function)
            return cast(F, wrap(function, self._plan(target, target.location)))
        except Exception as error:
            report(error)
            return function

    def __enter__(self) -> Call:
        return self._enter(sys._getframe(1))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        call = _recording.current()
        # One block may be open in several threads or tasks at once; each finds its own call in its context.
        while call is not None and call not in self._entered:
            call = call.parent
        if call is not None:
            context.attach(call.outer)
        elif self._entered:
            # A generator that is closed from another task: that task's context is not ours to change.
            call = self._entered[-1]
        else:
            return
        self._entered.remove(call)
        if error is None:
            call.close()
        else:
            call.fail(error)

    async def __aenter__(self) -> Call:
        return self._enter(sys._getframe(1))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _enter(self, frame: FrameType) -> Call:
        try:
            plan = self._plan(None, location(frame.f_code, frame.f_lineno))
        except Exception as error:
            report(error)
            return Call(None)
        call = _recording.start(plan)
        if call is not None:
            try:
                if call.instead is not None:
                    call.instead()
            except BaseException as error:
                call.fail(error)
                raise
            self._entered.append(call)
            context.attach(call.inner)
        return Call(call)

    def _check(self, function: object) -> None:
        name = f"@faultside.{self._kind.kind}"
        if inspect.isclass(function):
            raise UsageError(f"{name} is on the class {function.__name__}: put it on a method")
        if not callable(function) or any(mark in dir(function) for mark in _FRAMEWORK_TOOL_MARKS):
            raise UsageError(f"{name} was given a {type(function).__name__}: put it below the other decorators")

    def _plan(self, target: Target | None, place: dict[str, Any]) -> Plan:
        kind, options = self._kind, dict(self._options)
        name = label(options.pop("name") or (target.name if target else kind.kind))
        attributes = {attr.KIND: kind.kind, attr.EDGE: kind.edge, attr.CALLEE_KIND: kind.callee_kind}
        attributes |= {attr.CALLEE_NAME: name, **place, **kind.declare(name, target, options)}
        if kind.operation:
            attributes[attr.OPERATION] = kind.operation
        for option, value in options.items():
            try:
                if value is not None:
                    attributes.update([_facts.attribute(option, value)])
            except UsageError as error:
                report(error)
        span_name = f"{kind.operation or kind.kind} {attributes[attr.CALLEE_NAME]}"
        return Plan(kind, span_name, attributes, target, self._options)


class Decorator(Generic[P]):
    """Lets a function that takes options and gives a `Block` also be used bare, as in `@faultside.tool`."""

    def __init__(self, with_options: Callable[P, Block]) -> None:
        self._with_options: Callable[..., Block] = with_options
        functools.update_wrapper(cast(Any, self), with_options)

    @overload
    def __call__(self, function: F, /, *args: P.args, **kwargs: P.kwargs) -> F: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Block: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if args and args[0] is not None and not isinstance(args[0], str):
            return self._with_options(*args[1:], **kwargs)(args[0])
        return self._with_options(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<decorator faultside.{self._with_options.__name__}>"
