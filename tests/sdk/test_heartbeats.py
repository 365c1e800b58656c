"""The clock is ours here: the background thread is held off by a long interval."""

import time

import pytest

import faultside
from faultside import _heartbeat, _state
from faultside_collector._steps import Status, ToolStep
from tests.support.sdk import as_step, step

UNIT = 10_000


@pytest.fixture
def beats_at(captured):
    _state.settings.heartbeat = 3 * UNIT
    started = time.time_ns()

    def advance(*times):
        """Which of these times gave a heartbeat."""
        found = []
        for moment in times:
            before = len(captured.spans)
            _heartbeat.beat_due(started + int(moment * UNIT * 1e9))
            found += [moment] * (len(captured.spans) > before)
        return found

    return advance


def test_a_heartbeat_is_read_as_the_open_call_itself(captured, beats_at):
    with faultside.agent(), faultside.tool("fetch", deadline=9 * UNIT, irreversible=True) as call:
        call.record(input={"url": "u"})
        beats_at(4)
    agent_beat, tool_beat, tool, agent = map(as_step, captured.spans)
    assert isinstance(tool_beat, ToolStep)
    for beat, call in ((agent_beat, agent), (tool_beat, tool)):
        assert (beat.id, beat.parent_id, beat.name, beat.start_ns) == (
            call.id,
            call.parent_id,
            call.name,
            call.start_ns,
        )
        assert (beat.status, beat.end_ns - beat.start_ns) == (Status.OPEN, pytest.approx(4 * UNIT * 1e9, rel=0.01))
    assert (tool_beat.input.text, tool_beat.deadline_s, tool_beat.irreversible) == ('{"url":"u"}', 9 * UNIT, True)
    assert (agent_beat.span_count, agent.span_count) == (None, 2)
    assert "gen_ai.operation.name" not in captured.spans[1].attributes


def test_beats_back_off_to_a_ceiling_and_stop_with_the_call(beats_at):
    with faultside.tool():
        assert beats_at(2, 4, 7, 9, 17, 19, 37, 39, 68, 70, 99, 101) == [4, 9, 19, 39, 70, 101]
    assert beats_at(500) == []


def test_a_passed_deadline_is_announced_at_once_and_once(beats_at):
    with faultside.tool(deadline=1 * UNIT):
        assert beats_at(0.5, 1.5, 2, 2.5) == [1.5]


def test_a_generator_that_nobody_resumes_falls_silent(captured, beats_at):
    generator = faultside.agent(lambda: (yield from range(9)))()
    next(generator)
    assert beats_at(4, 100, 200) == [4]
    next(generator)
    assert beats_at(300, 400) == [300]
    generator.close()
    assert step(captured).status is Status.OK


def test_heartbeats_can_be_turned_off(beats_at):
    _state.settings.heartbeat = 0
    with faultside.tool(deadline=0):
        assert beats_at(100) == []


def test_only_a_last_heartbeat_carries_the_history(captured, beats_at):
    history = [{"role": "user", "content": f"{number} " * 2_000} for number in range(20)]
    with faultside.agent() as run, faultside.llm() as call:
        run.record(input=history)
        call.record(input=history)
        beats_at(4)
        _heartbeat.beat_all()
    agent, model, _, last = captured.spans[:4]
    assert all(len(str(dict(beat.attributes))) < 2_500 for beat in (agent, model))
    assert (as_step(agent).input.cut, as_step(model).messages) == (True, None)
    assert as_step(last).messages == step(captured, "llm").messages
