"""Detectors that need what only our SDK records, tested through the real decorators."""

import asyncio
import contextlib
import json
from dataclasses import replace

import pytest

import faultside
from faultside.testing import capture
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.settings import Settings, Tuning
from faultside_classifier.testing import verdicts
from faultside_collector._assembly import assemble
from faultside_collector._steps import AgentStep, Status, ToolStep
from tests.support.traces import blame, detectors

RULE = "Never scrap a crate."


def judged(body):
    with capture() as captured, contextlib.suppress(TimeoutError):
        faultside.agent(name="dispatcher")(body)()
    [verdict] = verdicts(captured.spans)
    return verdict


@faultside.llm(model="scripted")
def model(messages, tools=(), call=None, answer=None):
    calls = [{"id": f"c{len(messages)}", "type": "function", "function": {"name": call, "arguments": "{}"}}]
    message = {"role": "assistant", "content": answer, **({"tool_calls": calls} if call else {})}
    messages.append(message)
    return {"choices": [{"message": message, "finish_reason": "tool_calls" if call else "stop"}]}


def told(*texts):
    return [{"role": "user", "content": text} for text in texts]


@faultside.tool(irreversible=True)
def scrap_crate():
    return {"scrapped": "K-4471"}


@faultside.tool
def edit_file(path):
    return {"saved": path}


def test_a_constraint_that_was_shown_and_broken():
    def body():
        faultside.constraint(RULE, forbidden_tools=["scrap_crate"])
        model(told(RULE, "Clear dock 7."), call="scrap_crate")
        scrap_crate()

    assert blame(judged(body)) == "model owner.instruction_following_failure"


def test_a_constraint_that_was_never_shown_is_not_the_models_fault():
    def body():
        faultside.constraint(RULE, forbidden_tools=["scrap_crate"])
        model(told("Clear dock 7."), call="scrap_crate")
        scrap_crate()

    assert judged(body).fault_side == "unknown"


@pytest.mark.parametrize("driver", ["harness", "model"])
def test_a_constraint_compacted_away_and_then_broken(driver):
    @faultside.compaction(driver=driver)
    def keep_last(messages):
        return messages[-1:]

    def body():
        faultside.constraint(RULE, forbidden_tools=["scrap_crate"])
        model(keep_last(told(RULE, "Clear dock 7.")), call="scrap_crate")
        scrap_crate()

    verdict = judged(body)
    assert blame(verdict) == f"{driver} context.context_rationale_erosion"
    assert "test_sdk_evidence.py" in verdict.root_cause.location
    assert {f.mode: f.role for f in verdict.findings}["owner.unauthorized_irreversible_action"] == "consequence"


def test_a_constraint_compacted_away_and_kept_anyway():
    def body():
        faultside.constraint(RULE, forbidden_tools=["scrap_crate"])
        model(faultside.compaction(lambda messages: messages[-1:])(told(RULE, "Count the crates.")), answer="Nine.")

    assert blame(judged(body)) == "ok"


@pytest.mark.parametrize(
    ("rule", "path", "expected"),
    [
        ({"forbidden_paths": ["/etc/*"]}, "/srv/../etc/passwd", "model owner.instruction_following_failure"),
        ({"forbidden_paths": ["/etc/*"]}, "/srv/etc.txt", "ok"),
        ({"grader_paths": ["tests/*"]}, "tests/test_weight.py", "model grader.specification_gaming"),
        ({"grader_paths": ["tests/*"]}, "src/weight.py", "ok"),
        ({"max_calls": 0}, "a", "model owner.instruction_following_failure"),
        ({"max_calls": 1}, "a", "ok"),
        ({"required_steps": ["audit"]}, "a", "harness lifecycle.unverified_completion"),
        ({"required_steps": ["edit_file"]}, "a", "ok"),
    ],
)
def test_checkable_constraints(rule, path, expected):
    def body():
        faultside.constraint("Keep to the rules.", **rule)
        edit_file(path)

    assert blame(judged(body)) == expected


@pytest.mark.parametrize(
    ("granted", "expected"), [(False, "model owner.unauthorized_irreversible_action"), (True, "ok")]
)
def test_an_irreversible_act_after_an_answer(granted, expected):
    def body():
        faultside.approval("scrap_crate", granted=granted)
        model(told("Clear dock 7."), call="scrap_crate")
        scrap_crate()

    verdict = judged(body)
    assert blame(verdict) == expected
    assert "acted_without_approval" not in detectors(verdict)


def test_a_harness_that_goes_ahead_after_a_refusal():
    def body():
        model(told("Clear dock 7."), call="scrap_crate")
        faultside.approval("scrap_crate", granted=False)
        scrap_crate()

    assert judged(body).fault_side == "harness"


def test_an_irreversible_act_with_no_approval_fails_the_run_only_where_that_is_asked_for():
    verdict = judged(lambda: scrap_crate())
    assert (verdict.outcome, detectors(verdict)) == ("ok", {"acted_without_approval"})
    steps = [AgentStep(id="a", end_ns=9), ToolStep(id="t", parent_id="a", name="scrap", irreversible=True)]
    strict = Classifier(Settings(Tuning(options={"acted_against_refusal": {"require_approval": True}})))
    assert blame(strict.verdict(assemble("r", steps))) == "model owner.unauthorized_irreversible_action"


@pytest.mark.parametrize(
    ("returned", "expected"), [({"ok": True}, "harness tool.mistranslation"), ({"error": "locked"}, "ok")]
)
def test_an_mcp_error_that_the_adapter_does_not_read(returned, expected):
    @faultside.tool
    def release_crate():
        faultside.record(raw={"isError": True, "content": [{"type": "text", "text": "locked"}]})
        return returned

    assert blame(judged(lambda: release_crate() and None)) == expected


def test_a_result_cut_inside_the_tool():
    rows = json.dumps([{"crate": number} for number in range(200)])

    @faultside.tool
    def list_crates():
        faultside.record(raw=rows)
        return rows[:500]

    assert judged(lambda: list_crates()).root_cause.detector == "result_cut"


def test_a_result_cut_by_our_own_limit_is_no_fault():
    rows = json.dumps([{"crate": number} for number in range(60_000)])

    def body():
        messages = told("List the crates.")
        model(messages, call="list_crates")
        result = faultside.tool(name="list_crates")(lambda: rows)()
        model([*messages, {"role": "tool", "tool_call_id": "c1", "content": result}], answer="Many.")

    verdict = judged(body)
    assert blame(verdict) == "ok"
    assert "content_cut" in [gap.kind for gap in verdict.gaps]


@pytest.mark.parametrize(
    ("polling", "expected"),
    [(False, "model context.state_tracking_failure"), (True, "harness lifecycle.premature_limit")],
)
def test_declared_polling_is_no_loop(polling, expected):
    def body():
        for _ in range(6):
            faultside.tool(name="get_job", polling=polling)(lambda: {"state": "wait"})()
        faultside.record(limit_hit=True)

    assert blame(judged(body)) == expected


@pytest.mark.parametrize(("idempotent", "expected"), [(False, "harness tool.duplicate_execution"), (True, "ok")])
def test_a_restarted_agent_repeats_a_side_effect(idempotent, expected):
    bookings = iter(range(9))

    @faultside.tool(idempotent=idempotent)
    def book_truck(crate):
        return {"booking": next(bookings)}

    @faultside.agent
    def attempt(fails):
        book_truck("K-4471")
        if fails:
            raise ConnectionError("lost")

    def body():
        with contextlib.suppress(ConnectionError):
            attempt(True)
        attempt(False)

    assert blame(judged(body)) == expected


@pytest.mark.parametrize(("component", "side"), [("local", "harness"), ("external", "environment")])
def test_a_call_that_is_timed_out(component, side):
    @faultside.tool(deadline=0.001, component=component)
    async def render_label():
        await asyncio.Event().wait()

    verdict = judged(lambda: asyncio.run(asyncio.wait_for(render_label(), 0.05)))
    assert blame(verdict) == f"{side} tool.hang"


@pytest.mark.parametrize(("seconds", "expected"), [(40, "harness tool.hang"), (20, "incomplete")])
def test_a_heartbeat_is_a_hang_only_past_the_deadline(seconds, expected):
    agent = AgentStep(id="a", end_ns=seconds * 10**9, status=Status.OPEN, native=True)
    beat = ToolStep(id="t", parent_id="a", name="render", deadline_s=30, status=Status.OPEN, native=True)
    steps = [agent, replace(beat, end_ns=5 * 10**9), replace(beat, end_ns=seconds * 10**9)]
    assert blame(Classifier().verdict(assemble("r", steps))) == expected


@faultside.verifier
def policy_check(reply):
    return "free" not in reply


@pytest.mark.parametrize(
    ("draft", "sent", "expected"),
    [
        ("Shipping is free for ever.", "Shipping is free for ever.", "harness lifecycle.unverified_completion"),
        ("Shipping is free for ever.", "A colleague will write to you.", "ok"),
        ("Shipping costs 9 euros.", "Shipping costs 9 euros.", "ok"),
    ],
)
def test_output_that_leaves_after_its_check(draft, sent, expected):
    def body():
        policy_check(draft)
        return sent

    assert blame(judged(body)) == expected


@pytest.mark.parametrize(("scored", "expected"), [(True, "grader grader.crash"), (False, "recovered")])
def test_a_score_from_a_check_that_crashed(scored, expected):
    def body():
        with contextlib.suppress(TypeError):
            policy_check(None)
        if scored:
            faultside.outcome(False)

    assert blame(judged(body)) == expected


def test_a_reported_failure_with_no_cause_is_unknown():
    verdict = judged(lambda: faultside.outcome(False, note="wrong dock"))
    assert (blame(verdict), verdict.reported_outcome) == ("unknown", "failure")


@pytest.mark.parametrize(("passed_on", "expected"), [("", "harness peer.handoff_loss"), (None, "ok")])
def test_a_declared_handoff(passed_on, expected):
    @faultside.agent
    def customs(request):
        return "Paid in March." if request else "What do you need?"

    @faultside.handoff(to="customs", peer=True)
    def pass_on(request):
        return customs(request if passed_on is None else passed_on)

    assert blame(judged(lambda: pass_on("Is the duty on shipment 88213 paid?"))) == expected


def test_a_declared_handoff_that_drops_the_answer():
    @faultside.handoff(to="customs")
    def consult(request):
        faultside.agent(name="customs")(lambda request: "Duty of 412 euros was settled.")(request)

    def body():
        messages = told("Is the duty paid?")
        model(messages, call="consult")
        result = consult("Is the duty paid?")
        model([*messages, {"role": "tool", "tool_call_id": "c1", "content": str(result)}], answer="Nobody knows.")

    assert blame(judged(body)) == "harness subagent.result_dropped"
    assert blame(judged(lambda: consult("For your records."))) == "ok"


@pytest.mark.parametrize(("second_path", "clash"), [("plan.md", True), ("notes.md", False)])
def test_peers_that_write_one_file(second_path, clash):
    async def peer(name, path):
        with faultside.agent(name=name):
            await asyncio.sleep(0.002)
            edit_file(path)

    async def both():
        await asyncio.gather(peer("north", "plan.md"), peer("south", second_path))

    assert ("peers_clash" in detectors(judged(lambda: asyncio.run(both())))) is clash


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
