"""Decorated code behaves as it did before."""

import asyncio
import contextvars
import copy
import functools
import gc
import inspect
import pickle
import typing
import weakref
from unittest import mock

import pytest
from opentelemetry import trace

import faultside
from faultside.testing import capture
from faultside_collector._steps import Status
from tests.support.sdk import as_step, step

KINDS = ["agent", "llm", "tool", "handoff", "memory_read", "memory_write", "compaction", "verifier"]
each_decorator = pytest.mark.parametrize("decorator", [getattr(faultside, kind) for kind in KINDS], ids=KINDS)


def plain(a: int, /, b: "list[str]", *rest: int, c: float = 1.5, **more: str) -> dict:
    """Some documentation."""


async def coroutine(a: int) -> str: ...


def generator(a: int) -> typing.Iterator[int]:
    yield a


async def async_generator(a: int) -> typing.AsyncIterator[int]:
    yield a


@faultside.tool
def importable(): ...


@each_decorator
@pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])
def test_signature_hints_docstring_and_kind_survive(decorator, function):
    def seen(f):
        kinds = inspect.iscoroutinefunction(f), inspect.isgeneratorfunction(f), inspect.isasyncgenfunction(f)
        return inspect.signature(f), typing.get_type_hints(f), f.__doc__, f.__qualname__, f.__module__, kinds

    for decorated in (decorator(function), decorator(name="other")(function), decorator(function, version="2")):
        assert decorated is not function
        assert seen(decorated) == seen(function)


@each_decorator
@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize("value", [None, 0, "text", b"\xff", [1, "a"], {"a": [1]}, {1: 2}, object(), int, (), [{}]])
def test_any_value_passes_through_untouched(decorator, content, value):
    with capture(capture_content=content) as captured:
        assert decorator(lambda x: x)(value) is value
    assert step(captured).status is Status.OK


@each_decorator
def test_the_exception_is_the_same_object(decorator, captured):
    error = ValueError("no")

    @decorator
    def fails():
        raise error

    with pytest.raises(ValueError, match="no") as caught:
        fails()
    assert caught.value is error
    assert error.__context__ is None
    recorded = step(captured)
    assert (recorded.status, recorded.error.type, recorded.error.message) == (Status.ERROR, "ValueError", "no")
    assert "in fails" in recorded.error.stack
    assert "in wrapper" not in recorded.error.stack


@each_decorator
def test_every_decorator_is_a_with_block(decorator, captured):
    async def main():
        async with decorator(name="outer") as call:
            with decorator("inner"):
                assert faultside.run_id() == call.run_id
        assert faultside.run_id() is None

    asyncio.run(main())
    inner, outer = map(as_step, captured.spans)
    assert inner.parent_id == outer.id
    assert inner.location.startswith(__file__)
    assert outer.location.startswith(__file__)


def test_one_block_can_be_open_in_several_tasks(captured):
    block = faultside.tool("shared")

    async def use(number, turns):
        with block as call:
            call.record(input=number)
            for _ in range(turns):
                await asyncio.sleep(0)
            faultside.record(output=number)

    async def main():
        await asyncio.gather(use(1, 1), use(2, 5), use(3, 3))

    asyncio.run(main())
    assert [(s.input.text, s.output.text) for s in map(as_step, captured.spans)] == [("1", "1"), ("3", "3"), ("2", "2")]


def test_methods_in_either_order_with_classmethod_and_staticmethod(captured):
    class Shop:
        @faultside.tool
        def method(self, x):
            return type(self), x

        @faultside.tool
        @classmethod
        def over_class(cls, x):
            return cls, x

        @classmethod
        @faultside.tool
        def under_class(cls, x):
            return cls, x

        @faultside.tool
        @staticmethod
        def over_static(x):
            return Shop, x

        @staticmethod
        @faultside.tool
        def under_static(x):
            return Shop, x

    for name in ("method", "over_class", "under_class", "over_static", "under_static"):
        assert getattr(Shop(), name)(1) == (Shop, 1)
        assert step(captured, "tool", name).input.text == '{"x":1}'


def test_a_callable_object_keeps_its_type_and_state(captured):
    class Counter:
        calls = 0

        def __call__(self, by: int) -> int:
            self.calls += by
            return self.calls

        def __len__(self):
            return self.calls

    original = Counter()
    counter = faultside.tool(original)
    counter.calls = 10
    assert (counter(2), counter.calls, original.calls, len(counter)) == (12, 12, 12, 12)
    assert isinstance(counter, Counter)
    assert inspect.signature(counter) == inspect.signature(original)
    assert copy.deepcopy(counter)(1) == 13
    assert original.calls == 12
    assert [(s.name, s.input.text) for s in map(as_step, captured.spans)] == [
        ("Counter", '{"by":2}'),
        ("Counter", '{"by":1}'),
    ]


def test_an_async_callable_object_is_still_seen_to_be_async(captured):
    class Search:
        async def __call__(self, query):
            return query

    search = faultside.tool(Search())
    assert inspect.iscoroutinefunction(search.__call__)
    assert asyncio.run(search("q")) == "q"
    assert step(captured).output.text == "q"


def test_partials_builtins_and_cached_functions(captured):
    class Empty(list):
        __hash__ = object.__hash__

        @faultside.tool
        @functools.cache  # noqa: B019
        def double(self, x):
            return 2 * x

    assert faultside.tool(functools.partial(pow, 2))(3) == 8
    assert faultside.tool(max)(1, 2) == 2
    assert Empty().double(2) == 4
    assert Empty.double.cache_info().misses == 1
    assert [span.name for span in captured.spans] == ["execute_tool pow", "execute_tool max", "execute_tool double"]


@each_decorator
def test_the_apps_mocks_pass_through(decorator, captured):
    reply = mock.MagicMock()
    client = decorator(mock.AsyncMock(return_value=reply))
    assert asyncio.run(client(messages=[mock.MagicMock()])) is reply
    client.assert_awaited_once()
    assert step(captured).status is Status.OK


def test_a_decorated_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(importable)) is importable


def test_an_async_function_behind_a_plain_decorator_is_followed(captured):
    async def work():
        return faultside.run_id()

    run_id = asyncio.run(faultside.tool(lambda: work())())
    assert step(captured).output.text == run_id


def test_a_coroutine_that_is_never_awaited_ends_its_span(captured):
    faultside.tool(lambda: coroutine(1))().close()
    assert step(captured).status is Status.CANCELLED


def test_an_abandoned_coroutine_leaves_the_collecting_context_alone(captured):
    class Forever:
        def __await__(self):
            yield

    @faultside.tool
    async def stuck():
        await Forever()

    pending = stuck()
    contextvars.copy_context().run(pending.send, None)
    with faultside.agent():
        before = trace.get_current_span()
        pending.close()
        assert trace.get_current_span() is before
    assert step(captured, "tool").status is Status.CANCELLED


@each_decorator
def test_iterators_are_not_consumed(decorator, captured):
    given, returned = iter([1, 2]), (n for n in [3, 4])
    result = decorator(lambda items, nested: returned)(given, {"in": [given]})
    assert (list(given), list(result)) == ([1, 2], [3, 4])


@each_decorator
def test_arguments_and_results_are_not_kept_alive(decorator, captured):
    class Big:
        pass

    gc.disable()
    try:
        value = Big()
        alive = weakref.ref(value)
        decorator(lambda x: x)([value])
        del value
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (type("GraphInterrupt", (type("GraphBubbleUp", (Exception,), {}),), {})(), Status.INTERRUPTED),
        (type("ApprovalRequired", (Exception,), {})(), Status.INTERRUPTED),
        (type("ParentCommand", (type("GraphBubbleUp", (Exception,), {}),), {})(), Status.OK),
        (KeyboardInterrupt(), Status.CANCELLED),
        (SystemExit(0), Status.CANCELLED),
        (SystemExit(3), Status.ERROR),
        (TimeoutError(), Status.TIMEOUT),
        (type("ReadTimeout", (Exception,), {})(), Status.TIMEOUT),
        (ExceptionGroup("", [TimeoutError()]), Status.TIMEOUT),
        (ExceptionGroup("", [TimeoutError(), KeyError()]), Status.ERROR),
    ],
    ids=lambda value: type(value).__name__,
)
def test_control_flow_is_raised_again_and_is_an_outcome_of_its_own(captured, error, status):
    with pytest.raises(type(error)), faultside.tool():
        raise error
    assert step(captured).status is status
    assert captured.one().status.is_ok == (status not in (Status.ERROR, Status.TIMEOUT))


def test_the_app_can_call_its_own_exception_a_pause(captured):
    @faultside.agent
    def pauses():
        faultside.record(status="interrupted")
        raise LookupError

    with pytest.raises(LookupError):
        pauses()
    assert (step(captured).status, step(captured).error) == (Status.INTERRUPTED, None)


@pytest.mark.parametrize(
    ("deadline", "status"), [(None, Status.CANCELLED), (999, Status.CANCELLED), (0, Status.TIMEOUT)]
)
def test_cancellation_keeps_what_was_recorded(captured, deadline, status):
    @faultside.tool(deadline=deadline)
    async def slow(query):
        faultside.record(call_id="c1")
        await asyncio.sleep(999)

    async def main():
        task = asyncio.ensure_future(slow("q"))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(main())
    recorded = step(captured)
    assert (recorded.status, recorded.call_id, recorded.input.text) == (status, "c1", '{"query":"q"}')


@pytest.mark.parametrize("method", ["set_attributes", "end", "start", "set_status"])
def test_a_broken_span_never_reaches_the_app_unless_strict(monkeypatch, method):
    def broken(*args, **kwargs):
        raise RuntimeError("telemetry")

    monkeypatch.setattr(f"opentelemetry.sdk.trace.Span.{method}", broken)
    tool = faultside.tool(lambda: {"ok": False})
    errors = faultside.stats().errors
    with capture(strict=False):
        assert tool() == {"ok": False}
        assert faultside.run_id() is None
    assert faultside.stats().errors == errors + 1
    with capture(), pytest.raises(RuntimeError, match="telemetry"):
        tool()
    assert faultside.run_id() is None


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: faultside.tool(component="cloud")(plain), "component must be one of local, external, third_party"),
        (lambda: faultside.tool(deadline="soon")(plain), "deadline must be a number"),
        (lambda: faultside.llm(prices=3)(plain), r"prices must be \(input, output"),
        (lambda: faultside.agent(dict), "put it on a method"),
        (lambda: faultside.tool(property(plain)), "put it below the other decorators"),
        (lambda: faultside.agent(lambda: faultside.record(raw=1))(), "does not apply to agent"),
        (lambda: faultside.agent(lambda: faultside.constraint("", max_calls=-1))(), "max_calls must be"),
        (lambda: faultside.constraint("Be kind."), "outside a run"),
        (lambda: faultside.outcome(True), "pass run_id="),
        (lambda: faultside.outcome(True, run_id="42"), "32 hex digits"),
        (lambda: faultside.resume({"traceparent": "junk"}).__enter__(), "did not make"),
    ],
)
def test_misuse_is_named_in_strict_mode_and_harmless_otherwise(misuse, message):
    with capture(), pytest.raises(ValueError, match=message):
        misuse()
    with capture(strict=False):
        misuse()
