"""A worker that gets nothing done must say so."""

import threading

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.detector import detector
from faultside_classifier._store import StoreUnavailable
from faultside_classifier._store.base import StoreBlocked
from faultside_classifier._stream import watchdog
from faultside_collector._steps import ToolStep
from tests.support.pipeline import Agent
from tests.support.server import wait_for

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "STUCK_S", 0.2)
    monkeypatch.setattr(watchdog, "_LOOK_EVERY_S", 0.02)


def test_a_worker_that_hangs_says_where(make_pipeline, caplog):
    release = threading.Event()

    @detector("tool.crash", on=ToolStep, live=True)
    def never_returns(step, run):
        """Finds nothing, slowly."""
        release.wait()

    pipeline = make_pipeline(classifier=Classifier(plugins=[never_returns]))
    pipeline.append(Agent().tool())
    pipeline.worker.start()
    try:
        wait_for(lambda: "never_returns (test_watchdog.py" in caplog.text and pipeline.worker.watchdog.stuck)
        assert pipeline.metric("faultside_stream_stalled_seconds") > 0.2
        release.set()
        wait_for(lambda: not pipeline.worker.watchdog.stuck)
    finally:
        release.set()
        pipeline.worker.stop()


@pytest.mark.parametrize(("error", "stuck"), [(StoreBlocked, True), (KeyError, True), (StoreUnavailable, False)])
def test_failing_again_and_again_is_being_stuck_unless_the_store_is_down(pipeline, monkeypatch, error, stuck):
    def write():
        raise error("no")

    worker, now = pipeline.worker, [0.0]
    monkeypatch.setattr(watchdog, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    worker.watchdog.worked()
    worker._stopping.set()  # so that it does not back off
    pipeline.append(Agent().tool())
    with monkeypatch.context() as patch:
        patch.setattr(pipeline.store, "write", write)
        for _ in range(8):  # reading its state back works each time
            now[0] += 0.1
            worker._try_turn(0)
    assert (worker.watchdog.stuck, worker.watchdog.waiting) == (stuck, not stuck)
    while worker._try_turn(0):
        pass
    assert (worker.watchdog.stuck, worker.watchdog.waiting) == (False, False)
