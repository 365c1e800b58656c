import contextlib

import pytest

import faultside
from tests.support.decorated import judged, model, told
from tests.support.traces import blame


def write(key, value, **facts):
    with faultside.memory_write(store="notes") as call:
        call.record(key=key, input=value, **facts)


def read(key, value, **facts):
    with faultside.memory_read(store="notes") as call:
        call.record(key=key, output=value, hit=value is not None, **facts)


def test_a_store_that_raises():
    def body():
        with contextlib.suppress(OSError), faultside.memory_write(store="notes"):
            raise OSError("store is read-only")

    assert blame(judged(body)) == "harness memory.backend_failure"


@pytest.mark.parametrize(
    ("value", "facts", "expected"),
    [
        (None, {}, "harness memory.backend_failure"),
        ("dock 7", {"revision": 1}, "harness memory.stale_read"),
        ("dock 7", {}, "harness memory.stale_read"),
        ("dock 9", {"revision": 2}, "ok"),
        ("dock 9", {"age": 9e7}, "ok"),
    ],
    ids=["dropped", "an older version", "an overwritten value", "current", "merely old"],
)
def test_a_read_after_two_writes(value, facts, expected):
    def body():
        write("K-4471", "dock 7", revision=1)
        write("K-4471", "dock 9", revision=2)
        read("K-4471", value, **facts)

    assert blame(judged(body)) == expected


@pytest.mark.parametrize("answer", ["Hello.", "It is at dock 7.", "It is at dock 9."])
def test_a_stale_value_is_a_breach_whatever_the_answer(answer):
    def body():
        write("K-4471", "dock 7", revision=1)
        write("K-4471", "dock 9", revision=2)
        read("K-4471", "dock 7", revision=1)
        model(told("Where is it?"), answer=answer)
        return answer

    assert blame(judged(body)) == "harness memory.stale_read"


def test_an_old_entry_with_no_version_leaves_a_failure_unknown():
    def body():
        read("K-4471", "dock 7", age=9e7)
        faultside.outcome(False)

    assert blame(judged(body)) == "unknown"


@pytest.mark.parametrize(
    ("final", "expected"), [("load crates, seal", "harness memory.lost_update"), ("load crates, weigh, seal", "ok")]
)
def test_two_agents_and_one_plan(final, expected):
    def body():
        read("plan", "load crates")
        with faultside.agent(name="weigher"):
            write("plan", "load crates, weigh")
        write("plan", final)

    assert blame(judged(body)) == expected
