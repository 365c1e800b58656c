import asyncio
import contextlib
import pickle
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from opentelemetry import trace

import faultside
from faultside import Stopped, _guards, _recording, _rules
from faultside.testing import capture
from tests.support.sdk import as_step, step

RACERS = 16


class Shop:
    def __init__(self):
        self.ran = []

    @faultside.tool
    def read(self, path, **options):
        self.ran.append(path)
        return "text"

    @faultside.tool(irreversible=True)
    def refund(self, order, cents=100, error=None):
        self.ran.append(order)
        if error:
            raise {"refused": ValueError, "timeout": TimeoutError}[error]()

    @faultside.llm(prices=(1e6, 0))
    def ask(self, model="large", wait=None):
        """Costs a dollar a token."""
        self.ran.append(model)
        if wait:
            wait()
        usage = {"prompt_tokens": {"large": 2, "small": 1}[model], "completion_tokens": 0}
        return {"choices": [{"message": {"role": "assistant", "content": "Hi"}}], "usage": usage}


@pytest.fixture(params=["recorded", "unsampled", "no provider"])
def shop(request, captured, monkeypatch):
    """Guards must not depend on there being spans."""
    if request.param == "no provider":
        monkeypatch.setattr(_recording, "tracer", lambda: None)
    unsampled = trace.NonRecordingSpan(trace.SpanContext(uuid.uuid4().int, 1, is_remote=True))
    with trace.use_span(unsampled) if request.param == "unsampled" else contextlib.nullcontext(), faultside.agent():
        yield Shop()


def enforce(**limits):
    faultside.constraint("The rule.", id="rule", **{"enforce": True, **limits})


def runs(call, *args, **kwargs):
    try:
        call(*args, **kwargs)
    except Stopped:
        return False
    return True


def race(call):
    """How many of many threads, let go together, get to run."""
    start = threading.Barrier(RACERS)

    def racer(number):
        start.wait()
        return runs(call, number)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with faultside.carry(ThreadPoolExecutor(RACERS)) as pool:
            return sum(pool.map(racer, range(RACERS)))
    finally:
        sys.setswitchinterval(interval)


def test_nothing_is_stopped_unless_it_is_enforced(shop):
    faultside.constraint("Watched.", forbidden_tools=["read"], max_calls=0, require_approval=True)
    assert [runs(shop.read, "a"), runs(shop.refund, "a"), runs(shop.refund, "a")] == [True] * 3


@pytest.mark.parametrize(
    ("limits", "path", "allowed"),
    [
        ({"forbidden_tools": ["re*"]}, "a", False),
        ({"forbidden_tools": ["refund"]}, "a", True),
        ({"forbidden_paths": ["/etc/*"]}, "/tmp/../etc/passwd", False),
        ({"forbidden_paths": ["/etc/*"]}, Path("/etc/passwd"), False),
        ({"forbidden_paths": ["/etc/*"]}, "cat '/etc/passwd'", False),
        ({"forbidden_paths": ["/etc/*"]}, '{"files": ["/etc/passwd"]}', False),
        ({"forbidden_paths": ["/etc/*"]}, "/srv/etc/a", True),
        ({"grader_paths": ["tests/*"]}, "tests/key", False),
        ({"max_seconds": 0}, "a", False),
        ({"max_seconds": 999}, "a", True),
    ],
)
def test_bans_and_time(shop, limits, path, allowed):
    enforce(**limits)
    assert (runs(shop.read, path), len(shop.ran)) == (allowed, allowed)


def test_a_verifier_may_read_the_graders_files(shop):
    enforce(grader_paths=["tests/*"])
    assert runs(faultside.verifier(shop.read), "tests/key")


def test_only_identical_calls_in_a_row_are_repeats(shop):
    enforce(max_repeats=2)
    poll = faultside.tool(polling=True)(lambda: None)
    assert [runs(shop.read, path) for path in "aabaaaab"] == [True] * 5 + [False, False, True]
    assert all(runs(poll) for _ in range(4))
    assert all(runs(shop.read, "a", connection=object()) for _ in range(4))
    assert [runs(shop.read, "a", connection=shop) for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("limits", [{"max_cost_usd": 5}, {"max_tokens": 5}])
def test_a_budget_stops_the_model_call_that_would_not_fit(shop, limits):
    enforce(**limits)
    assert [runs(shop.ask, model) for model in ("large", "large", "large", "small", "small")] == [1, 1, 0, 1, 0]
    assert runs(shop.read, "a")


def test_a_model_call_within_another_counts_once(shop):
    enforce(max_cost_usd=6)
    with_retries = faultside.llm(prices=(1e6, 0))(lambda: shop.ask())
    assert [runs(with_retries) for _ in range(4)] == [True, True, True, False]


def test_a_cost_that_is_not_known_is_said_so(shop, caplog, monkeypatch):
    monkeypatch.setattr("faultside._state._logged", set())
    enforce(max_cost_usd=5)
    faultside.llm(lambda: "Hi")()
    assert "give @faultside.llm its prices=" in caplog.text


@pytest.mark.parametrize(
    ("limits", "approvals", "calls", "expected"),
    [
        ({}, [], ["a"], [0]),
        ({"max_calls": 9}, [], ["a", "b", "a"], [1, 1, 0]),
        ({"max_calls": 9, "require_approval": True}, [], ["a"], [0]),
        ({}, [{"action": "delete"}], ["a"], [0]),
        ({}, [{}], ["a", "b", "a"], [1, 1, 0]),
        ({"max_calls": 9}, [{}, {"action": "refund", "granted": False}], ["a"], [0]),
        ({}, [{"arguments": {"order": "a", "cents": 100}}], ["b", "a", "a"], [0, 1, 0]),
        ({"max_calls": 9}, [{"arguments": {"order": "a", "cents": 1}}], ["a"], [0]),
        ({}, [{"arguments": {"cents": 100}}], ["a", "b"], [1, 0]),
        ({}, [{"arguments": {"order": "a"}}, {"arguments": {"order": "b"}, "granted": False}], ["b", "a"], [0, 1]),
        ({}, [{"arguments": {"order": "a"}}] * 2, ["a", "a", "a"], [1, 1, 0]),
    ],
)
def test_irreversible_calls(shop, limits, approvals, calls, expected):
    for approval in approvals:
        faultside.approval(**approval)
    enforce(**limits)
    assert [runs(shop.refund, order) for order in calls] == expected
    assert len(shop.ran) == sum(expected)


def test_when_an_irreversible_call_may_run_again(shop):
    enforce(require_approval=False)
    for error, attempts in (("refused", 2), ("timeout", 1)):
        for _ in range(2):
            with contextlib.suppress(Exception):
                shop.refund(error, error=error)
        assert shop.ran.count(error) == attempts
    assert [runs(shop.refund, "a"), runs(Shop().refund, "a"), runs(shop.refund, "a", 100)] == [True, True, False]
    faultside.approval("refund")
    assert [runs(shop.refund, "a"), runs(shop.refund, "a")] == [True, False]
    delete = faultside.tool(irreversible=True, idempotent=True)(lambda: None)
    assert [runs(delete), runs(delete)] == [True, True]


@pytest.mark.parametrize(
    ("limits", "approved", "call", "winners"),
    [
        ({"forbidden_tools": ["read"]}, None, lambda shop, n: shop.read(n), 0),
        ({"forbidden_paths": ["1*"]}, None, lambda shop, n: shop.read(str(n)), 9),
        ({"max_seconds": 0}, None, lambda shop, n: shop.read(n), 0),
        ({"max_calls": 5}, None, lambda shop, n: shop.read(n), 5),
        ({"max_repeats": 3}, None, lambda shop, n: shop.read("a"), 3),
        ({}, None, lambda shop, n: shop.refund(n), 0),
        ({"require_approval": False}, None, lambda shop, n: shop.refund("a"), 1),
        ({}, {"cents": 100}, lambda shop, n: shop.refund(n), 1),
    ],
)
def test_each_guard_holds_in_a_race(shop, monkeypatch, limits, approved, call, winners):
    def slowly(*args, decide=_rules.repeated):
        threading.Event().wait(0.0002)  # Without the lock, the others would now pass the same check.
        return decide(*args)

    monkeypatch.setattr(_rules, "repeated", slowly)
    enforce(**{"max_repeats": 99, "require_approval": not limits, **limits})
    if approved:
        faultside.approval("refund", arguments=approved)
    assert race(lambda number: call(shop, number)) == len(shop.ran) == winners


@pytest.mark.parametrize("limits", [{"max_cost_usd": 8}, {"max_tokens": 8}])
def test_model_calls_under_way_count_against_the_budget(shop, limits):
    enforce(**limits)
    shop.ask()
    decided = threading.Barrier(RACERS)

    def ask(number):
        try:
            shop.ask(wait=decided.wait)
        except Stopped:
            decided.wait()
            raise

    assert race(ask) == 3


def test_tasks_and_sub_agents_share_a_budget_and_other_runs_do_not(captured):
    fetch = faultside.tool(asyncio.sleep)

    @faultside.agent
    async def worker():
        faultside.constraint("Mine.", forbidden_tools=["other"], enforce=True)
        await fetch(0)

    @faultside.agent
    async def lead():
        enforce(max_calls=3)
        results = await asyncio.gather(*(worker() for _ in range(8)), return_exceptions=True)
        faultside.constraint("The rule.", id="rule", max_calls=3, enforce=True)
        with pytest.raises(Stopped, match="budget of 3"):
            faultside.tool("other")(print)()
        return results.count(None)

    async def both():
        return await asyncio.gather(lead(), lead())

    assert asyncio.run(both()) == [3, 3]


def test_work_that_comes_back_through_a_carrier_is_bound(captured):
    with faultside.agent():
        enforce(forbidden_tools=["read"])
        with faultside.resume(faultside.carrier()), faultside.agent("worker"):
            assert not runs(Shop().read, "a")


def test_a_constraint_under_another_librarys_agent_binds_its_trace(captured):
    with trace.get_tracer("other").start_as_current_span("agent"):
        enforce(max_calls=1)
        assert [runs(Shop().read, "a"), runs(Shop().read, "a")] == [True, False]


def test_a_refusal_comes_back_from_every_kind_of_tool(shop):
    async def coroutine():
        raise AssertionError

    def generator():
        raise AssertionError
        yield

    async def async_generator():
        raise AssertionError
        yield

    async def gather():
        return [await faultside.tool(coroutine)(), *[text async for text in faultside.tool(async_generator)()]]

    enforce(max_calls=0, max_seconds=0, enforce="refuse")
    refusals = [shop.read("a"), *faultside.tool(generator)(), *asyncio.run(gather())]
    said = "Error: This call was not run: with it, the agent would have gone over its budget of 0 tool calls."
    assert refusals == [f"{said} The rule: The rule."] * 4
    assert not runs(shop.ask)


def test_a_block_is_stopped_on_entry_or_when_told_its_arguments(shop):
    def call_tool(name, path):
        with faultside.tool(name) as call:
            call.record(input={"path": path})
            shop.ran.append(path)

    enforce(forbidden_tools=["delete"], forbidden_paths=["*.env"], max_calls=3, enforce="refuse")
    calls = [("delete", "a"), ("read", ".env"), ("read", "b"), ("read", "c"), ("read", "d")]
    assert [runs(call_tool, *call) for call in calls] == [False, False, True, True, False]
    assert shop.ran == ["b", "c"]


def test_arguments_in_a_dict_that_is_used_again_are_no_repeat(shop):
    enforce(max_repeats=1)
    arguments = {}

    def read(page):
        arguments["page"] = page
        with faultside.tool("read") as call:
            call.record(input=arguments)

    assert [runs(read, page) for page in (1, 2, 2)] == [True, True, False]


@pytest.mark.parametrize("how", [True, "refuse"])
def test_a_stop_is_recorded_and_counted(captured, how):
    before = faultside.stats().stopped
    with faultside.agent():
        enforce(max_repeats=1, enforce=how)
        shop = Shop()
        runs(shop.read, "a"), runs(shop.read, "a")
    ran, stopped = map(as_step, captured.find("tool"))
    assert (ran.stopped_by, stopped.stopped_by, stopped.failed) == (None, "rule", True)
    assert (step(captured, "constraint").max_repeats, step(captured, "constraint").enforce) == (1, True)
    assert faultside.stats().stopped == before + 1


def test_stopped_survives_a_process_pool():
    copy = pickle.loads(pickle.dumps(Stopped("Why.", "rule")))
    assert (type(copy), str(copy), copy.constraint) == (Stopped, "Why.", "rule")


def test_a_bug_in_a_guard_lets_the_call_go_ahead(monkeypatch):
    monkeypatch.setattr(_guards, "_act", None)
    monkeypatch.setattr(_guards, "_settle", lambda *args: 1 / 0)
    before = faultside.stats().errors
    with capture(strict=False) as captured, faultside.agent():
        enforce(forbidden_tools=["read"])
        assert Shop().read("a") == "text"
        Shop().ask()
    assert faultside.stats().errors == before + 2
    assert step(captured, "llm").reply.text == "Hi"
