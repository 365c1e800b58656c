"""Takes a run across threads, processes and queues."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future
from types import CoroutineType
from typing import Any, ParamSpec, TypeVar, overload

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from faultside import _attributes as attr
from faultside._content import label
from faultside._recording import CALL, IDENTITY
from faultside._runs import run_of
from faultside._state import UsageError, report, settings

P = ParamSpec("P")
R = TypeVar("R")

_FIELD = "faultside"
_VERSION = 1
_IDENTITY = {
    "name": attr.CALLER_NAME,
    "version": attr.CALLER_VERSION,
    "conversation_id": attr.CONVERSATION_ID,
    "user_id": attr.USER_ID,
    "task": attr.TASK,
    "variant": attr.VARIANT,
}
_W3C = TraceContextTextMapPropagator()


def carrier() -> dict[str, str]:
    """The current trace and agent as a few ASCII strings, to send as headers or in a message. Empty outside a run."""
    return _pack(context.get_current())


@contextlib.contextmanager
def resume(carrier: Mapping[str, str] | None) -> Iterator[None]:
    """Go on with the run that made `carrier`. With an empty one, or None, the block runs as it is."""
    outer = context.get_current()
    context.attach(_unpack(carrier, outer))
    try:
        yield
    finally:
        context.attach(outer)


@overload
def carry(work: Executor, /) -> Executor: ...
@overload
def carry(work: Callable[P, R], /) -> Callable[P, R]: ...
def carry(work: Any, /) -> Any:
    """Tie a function to the current run, wherever it is called; or make an executor do so for all that it is given."""
    return _CarryingExecutor(work) if isinstance(work, Executor) else _Carried(work, context.get_current())


class _Carried:
    def __init__(self, function: Callable[..., Any], origin: Context | dict[str, str]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._origin = origin

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        origin = self._origin
        inner = origin if isinstance(origin, Context) else _unpack(origin, context.get_current())
        token = context.attach(inner)
        try:
            result = self._function(*args, **kwargs)
        finally:
            context.detach(token)
        return _await_in(inner, result) if isinstance(result, CoroutineType) else result

    def __reduce__(self) -> tuple[Any, ...]:
        origin = self._origin
        return _Carried, (self._function, _pack(origin) if isinstance(origin, Context) else origin)


async def _await_in(inner: Context, coroutine: Any) -> Any:
    token = context.attach(inner)
    try:
        return await coroutine
    finally:
        context.detach(token)


class _CarryingExecutor(Executor):
    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        return self._executor.submit(carry(fn), *args, **kwargs)

    def map(self, fn: Callable[..., R], *iterables: Any, **options: Any) -> Iterator[R]:
        return self._executor.map(carry(fn), *iterables, **options)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait, cancel_futures=cancel_futures)


def _pack(source: Context) -> dict[str, str]:
    packed: dict[str, str] = {}
    try:
        _W3C.inject(packed, source)
        if packed:
            call: Any = source.get(CALL)
            trace_id = trace.get_current_span(source).get_span_context().trace_id
            run = getattr(call, "run", None)
            run = run if run is not None and run.trace_id == trace_id else run_of(trace_id)
            run.countable = False
            identity: Any = source.get(IDENTITY) or {}
            state = {"v": _VERSION, **{name: identity[key] for name, key in _IDENTITY.items() if key in identity}}
            if not settings.capture_content:
                state["key"] = run.key.hex()
            packed[_FIELD] = json.dumps(state, separators=(",", ":"))
    except Exception as error:
        report(error)
    return packed


def _unpack(packed: Mapping[str, str] | None, outer: Context) -> Context:
    if not packed:
        return outer
    inner = outer
    try:
        fields = {key.lower(): value for key, value in packed.items()}
        span = trace.get_current_span(_W3C.extract(fields, Context()))
        if not span.get_span_context().is_valid:
            if "traceparent" in fields:
                raise ValueError
            return outer
        own = {key: value for key, value in outer.items() if key not in (CALL, IDENTITY)}
        inner = trace.set_span_in_context(span, Context(own))
        state = json.loads(fields.get(_FIELD, "{}"))
        if "key" in state:
            run_of(span.get_span_context().trace_id).adopt_key(bytes.fromhex(state["key"])[:32])
        if "name" in state:
            identity = {key: label(state[name]) for name, key in _IDENTITY.items() if name in state}
            inner = context.set_value(IDENTITY, {attr.CALLER_KIND: "agent", **identity}, inner)
    except (ValueError, TypeError, AttributeError, RecursionError):
        report(UsageError("resume() was given something that faultside.carrier() did not make"))
    return inner
