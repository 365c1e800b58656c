"""Wraps each kind of callable in one of the same kind."""

import copy
import dataclasses
import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from types import BuiltinFunctionType, CoroutineType, FunctionType, MethodType
from typing import Any

from opentelemetry.context import attach, detach, get_current

from faultside._attributes import AWAITED
from faultside._recording import CALL, Plan, Recording, start
from faultside._streams import Proxy, Resumable
from faultside._target import Target

Function = Callable[..., Any]

_NOT_FORWARDED = frozenset(dir(Proxy)) - {"__str__", "__lt__", "__le__", "__gt__", "__ge__"} | {"__del__"}


def wrap(function: Function, plan: Plan) -> Any:
    if isinstance(function, FunctionType | MethodType | BuiltinFunctionType | functools.partial):
        return functools.wraps(function)(_wrapper_for(function)(function, plan))
    return _wrap_object(function, plan)


def _wrap_object(original: Any, plan: Plan) -> Any:
    """A callable object keeps its attributes and operators, and `isinstance` still knows it."""

    def forward(name: str) -> Function:
        return lambda proxy, /, *args, **kwargs: getattr(original, name)(*args, **kwargs)

    def bind(proxy: Any, instance: object, owner: type | None = None) -> Any:
        # As with functools.cache on a method.
        bound = original.__get__(instance, owner)
        if bound is original:
            return proxy
        if isinstance(bound, MethodType) and bound.__func__ is original:
            return MethodType(proxy, bound.__self__)
        return wrap(bound, dataclasses.replace(plan, target=Target(bound))) if callable(bound) else bound

    cls = type(original)
    special = [name for name in dir(cls) if name.startswith("__") and name not in _NOT_FORWARDED]
    members: dict[str, Any] = {name: forward(name) for name in special if inspect.isroutine(getattr(cls, name, None))}
    call = functools.wraps(original.__call__)(_wrapper_for(original.__call__)(original, plan))
    members["__copy__"] = lambda proxy: _wrap_object(copy.copy(original), plan)
    members["__deepcopy__"] = lambda proxy, memo: _wrap_object(copy.deepcopy(original, memo), plan)
    members["__reduce_ex__"] = forward("__reduce_ex__")
    members |= {"__call__": staticmethod(call), "__doc__": original.__doc__, "__slots__": ()}
    if hasattr(cls, "__get__"):
        members["__get__"] = bind
    return type(cls.__name__, (Proxy,), members)(original)


def _wrapper_for(function: Function) -> Callable[[Function, Plan], Function]:
    if inspect.isasyncgenfunction(function):
        return _async_generator
    if inspect.isgeneratorfunction(function):
        return _generator
    return _coroutine if inspect.iscoroutinefunction(function) else _plain


def _plain(function: Function, plan: Plan) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = start(plan, args, kwargs)
        if call is None:
            return function(*args, **kwargs)
        token = attach(call.inner)
        try:
            result = function(*args, **kwargs) if call.instead is None else call.instead()
        except BaseException as error:
            call.fail(error)
            raise
        finally:
            detach(token)
        if type(result) is CoroutineType:
            # An async function behind a plain decorator, as the async OpenAI and Anthropic clients have.
            call.attributes[AWAITED] = True
            pending: Any = _await_later(_Unawaited(call, result))
            pending.__name__, pending.__qualname__ = result.__name__, result.__qualname__
            return pending
        return call.follow(result)

    return wrapper


def _coroutine(function: Function, plan: Plan) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = start(plan, args, kwargs)
        if call is None:
            return await function(*args, **kwargs)
        if (instead := call.instead) is not None:
            return await _await(call, lambda: _awaited(instead))
        return await _await(call, lambda: function(*args, **kwargs))

    return wrapper


async def _awaited(instead: Function) -> Any:
    result = instead()
    return await result if type(result) is CoroutineType else result


def _yielded(instead: Function) -> Generator[Any, Any, Any]:
    items = instead()
    yield from [items] if isinstance(items, str) else items


async def _yielded_later(instead: Function) -> AsyncGenerator[Any, Any]:
    for item in _yielded(instead):
        yield item


async def _await(call: Recording, begin: Callable[[], Awaitable[Any]]) -> Any:
    outer = get_current()
    attach(call.inner)
    try:
        result = await begin()
    except BaseException as error:
        # The garbage collector closes an abandoned coroutine from any context, which is then not ours to change.
        abandoned = isinstance(error, GeneratorExit)
        if not abandoned or get_current().get(CALL) is call:
            attach(outer)
        if abandoned:
            call.record({"status": "cancelled"})
        call.fail(error)
        raise
    attach(outer)
    return call.follow(result)


class _Unawaited:
    """Ends the call if its coroutine is dropped, closed or cancelled before it starts."""

    def __init__(self, call: Recording, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.call = call
        self.coroutine = coroutine
        call.suspended = True

    def __del__(self) -> None:
        if inspect.getcoroutinestate(self.coroutine) == inspect.CORO_CREATED:
            self.coroutine.close()
            self.call.record({"status": "cancelled"})
            self.call.close()


async def _await_later(pending: _Unawaited) -> Any:
    pending.call.suspended = False
    return await _await(pending.call, lambda: pending.coroutine)


def _generator(function: Function, plan: Plan) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call = start(plan, args, kwargs)
        if call is None:
            return (yield from function(*args, **kwargs))
        body = Resumable(call)
        with body:
            generator = function(*args, **kwargs) if call.instead is None else _yielded(call.instead)
        resume, value = generator.send, None
        while True:
            try:
                with body:
                    value = resume(value)
            except StopIteration as stop:
                return stop.value
            body.add(value)
            try:
                resume, value = generator.send, (yield value)
            except BaseException as error:
                # GeneratorExit too: thrown in, it has the effect of close().
                resume, value = generator.throw, error

    return wrapper


def _async_generator(function: Function, plan: Plan) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = start(plan, args, kwargs)
        body = Resumable(call)
        with body:
            generator = _yielded_later(call.instead) if call and call.instead else function(*args, **kwargs)
        step = _first_step(generator)
        while True:
            try:
                with body:
                    value = await step
            except StopAsyncIteration:
                return
            body.add(value)
            try:
                step = generator.asend((yield value))
            except BaseException as error:
                step = generator.athrow(error)

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start a generator unknown to the event loop, which would otherwise close it and its wrapper at the same time."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
