"""Calls that go on after they return: generators, and the stream objects of model clients."""

import contextlib
import inspect
import weakref
from collections.abc import Iterator
from types import TracebackType
from typing import Any

from opentelemetry.context import attach, get_current

from faultside._recording import CALL, Recording
from faultside._state import report

_SNAPSHOTS = ("current_message_snapshot", "current_completion_snapshot")
_DRAINS = ("get_final_response", "until_done")
"""Methods of the Responses API's helper that would read the rest of the stream behind our back."""


class Resumable:
    """A `with` block around each resumption, so that the call's span is current in its body and never in its consumer.

    An exception that leaves the block, the end of iteration included, ends the call.
    """

    __slots__ = ("_inner", "_outer", "_yields", "call")

    def __init__(self, call: Recording | None) -> None:
        self.call = call
        self._inner = self._outer = call.inner if call else get_current()
        self._yields = call.collector() if call and call.live else None

    def __enter__(self) -> None:
        if self.call:
            self.call.suspended = False
            self._outer = get_current()
            attach(self._inner)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self.call is None:
            return
        # The body may have opened spans of its own, which it must find again.
        self._inner = get_current()
        # The garbage collector can close an async generator in mid-step, from a context that is not ours.
        if not isinstance(error, GeneratorExit) or self._inner.get(CALL) is self.call:
            attach(self._outer)
        self.call.suspended = self.call.resumed = True
        if isinstance(error, StopIteration) and error.value is not None and not self.call.has_output:
            self.call.record({"output": error.value})
        if error is not None:
            self.end(error, complete=isinstance(error, StopIteration | StopAsyncIteration))

    def add(self, item: object) -> None:
        try:
            if self._yields:
                self._yields.add(item)
        except Exception as error:
            self._yields = None
            report(error)

    def end(self, error: BaseException | None = None, *, complete: bool = False) -> None:
        call, yields, self._yields = self.call, self._yields, None
        if call is None:
            return
        try:
            if yields and call.live and not call.has_output:
                yields.deliver(complete=complete)
        except Exception as own:
            report(own)
        finally:
            if error is None:
                call.close()
            else:
                call.fail(error)


class Proxy:
    """Passes for the object that it holds."""

    __slots__ = ("__weakref__", "__wrapped__")
    __wrapped__: Any

    def __init__(self, wrapped: object) -> None:
        object.__setattr__(self, "__wrapped__", wrapped)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self.__wrapped__ == other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


def follow_stream(call: Recording, result: Any) -> Any | None:
    """A stand-in that reads a stream as the app does and ends the call after it; None if `result` is no stream."""
    cls = type(result)
    if cls.__module__ == "unittest.mock":
        return None  # It has every method, and the app's tests expect the very same object back.
    if cls is dict and _is_botocores(result.get("stream")):
        result["stream"] = follow_stream(call, result["stream"])
        return result
    if _is_botocores(result):
        proxy: type[_Stream] = _EventStream
    elif hasattr(cls, "__next__") or hasattr(cls, "__anext__"):
        proxy = _SyncStream if hasattr(cls, "__next__") else _AsyncStream
    elif cls.__name__.endswith("StreamManager"):
        proxy = _SyncManager if hasattr(cls, "__enter__") else _AsyncManager
    else:
        return None
    body = Resumable(call)
    stream = proxy(result, body)
    call.suspended = True
    weakref.finalize(stream, body.end)
    return stream


def _is_botocores(stream: object) -> bool:
    return type(stream).__module__ == "botocore.eventstream"


class _Stream(Proxy):
    __slots__ = ("_body", "_entered")
    _body: Resumable
    _entered: list[Any]

    def __init__(self, wrapped: object, body: Resumable) -> None:
        super().__init__(wrapped)
        object.__setattr__(self, "_body", body)
        object.__setattr__(self, "_entered", [])

    def _stand_in(self, entered: Any) -> Any:
        if entered is self.__wrapped__:
            return self
        if any(hasattr(type(entered), name) for name in _SNAPSHOTS):
            # A client's streaming helper builds the reply itself, however the app reads it.
            self._entered.append(entered)
            if self._body.call:
                self._body.call.suspended = False
            return entered
        return (_SyncStream if hasattr(type(entered), "__next__") else _AsyncStream)(entered, self._body)

    def _leave(self, error: BaseException | None) -> None:
        for name in _SNAPSHOTS if self._entered else ():
            reply = None
            with contextlib.suppress(Exception):  # It asserts that a first event has arrived.
                reply = getattr(self._entered[0], name)
            if reply is not None and self._body.call:
                self._body.call.record({"output": reply})
        # An error in the consumer's own code is not the model call's. One from the client's library is.
        ours = type(error).__module__.partition(".")[0] in ("anthropic", "openai", "httpx", "httpx2", "asyncio")
        self._body.end(error if ours else None)


class _SyncManager(_Stream):
    __slots__ = ()

    def __enter__(self) -> Any:
        with self._body:
            entered = self.__wrapped__.__enter__()
        return self._stand_in(entered)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        try:
            return self.__wrapped__.__exit__(kind, error, traceback)
        finally:
            self._leave(error)


class _AsyncManager(_Stream):
    __slots__ = ()

    async def __aenter__(self) -> Any:
        with self._body:
            entered = await self.__wrapped__.__aenter__()
        return self._stand_in(entered)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        try:
            return await self.__wrapped__.__aexit__(kind, error, traceback)
        finally:
            self._leave(error)


class _SyncStream(_SyncManager):
    __slots__ = ()

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self._step(self.__wrapped__.__next__)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name in ("send", "throw"):
            return lambda *args: self._step(found, *args)
        if name in _DRAINS:
            return lambda: self._drain(found)
        return (lambda: self._close(found)) if name == "close" else found

    def _drain(self, finish: Any) -> Any:
        for _ in self:
            pass
        return finish()

    def _step(self, resume: Any, *args: Any) -> Any:
        with self._body:
            item = resume(*args)
        self._body.add(item)
        return item

    def _close(self, close: Any) -> Any:
        with self._body:
            result = close()
        self._body.end()
        return result


class _EventStream(_SyncStream):
    """botocore's can be iterated, but is no iterator."""

    __slots__ = ("_events",)
    _events: Iterator[Any]

    def __init__(self, wrapped: Any, body: Resumable) -> None:
        super().__init__(wrapped, body)
        object.__setattr__(self, "_events", iter(wrapped))

    def __next__(self) -> Any:
        return self._step(self._events.__next__)


class _AsyncStream(_AsyncManager):
    __slots__ = ()

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return self._step(self.__wrapped__.__anext__)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name in ("asend", "athrow"):
            return lambda *args: self._step(found, *args)
        if name == "aclose" or (name == "close" and inspect.iscoroutinefunction(found)):
            return lambda: self._close(found)
        return (lambda: self._drain(found)) if name in _DRAINS else found

    async def _drain(self, finish: Any) -> Any:
        async for _ in self:
            pass
        return await finish()

    async def _step(self, resume: Any, *args: Any) -> Any:
        with self._body:
            item = await resume(*args)
        self._body.add(item)
        return item

    async def _close(self, close: Any) -> Any:
        with self._body:
            result = await close()
        self._body.end()
        return result
