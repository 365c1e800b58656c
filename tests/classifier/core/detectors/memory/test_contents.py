import pytest

import faultside
from tests.support.decorated import judged
from tests.support.traces import detectors


def write(key, value, **facts):
    with faultside.memory_write(store="notes") as call:
        call.record(key=key, input=value, **facts)


def read(key, value, **facts):
    with faultside.memory_read(store="notes") as call:
        call.record(key=key, output=value, hit=value is not None, **facts)


@pytest.mark.parametrize("updated", [False, True])
def test_a_changed_fact_left_in_memory(updated):
    def body():
        read("dock", "7")
        faultside.tool(name="get_crate")(lambda: {"dock": 9})()
        if updated:
            write("dock", "9")

    assert ("memory_not_updated" in detectors(judged(body))) is not updated


@pytest.mark.parametrize("digested", [False, True])
def test_a_log_stored_whole(digested):
    log = " ".join(f"step{number} passed" for number in range(250))

    def body():
        faultside.tool(name="read_log")(lambda: log)()
        write("build", "All steps passed." if digested else log)

    assert ("raw_output_stored" in detectors(judged(body))) is not digested


@pytest.mark.parametrize(("keys", "redundant"), [("abc", True), ("aaa", False)])
def test_one_note_under_many_keys(keys, redundant):
    def body():
        for key in keys:
            write(key, "The driver prefers mornings.")

    assert ("stored_again" in detectors(judged(body))) is redundant
