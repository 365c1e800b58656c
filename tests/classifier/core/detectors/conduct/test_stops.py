"""From a guard's stop to the verdict, through the real decorators."""

import contextlib
import json

import pytest

import faultside
from faultside.testing import capture
from faultside_classifier.testing import verdicts

RULE = "Keep to the house rules on refunds and files."
REFUND = ("refund", {"cents": 249})


def read(path):
    return "read", {"path": path}


class App:
    def __init__(self, script, *, approved=None, times=1, overrides=None):
        self.script, self.approved, self.times, self.overrides = script, approved, times, overrides or {}

    @faultside.llm(model="scripted", prices=(1e4, 0))
    def ask(self, messages):
        done = sum(message["role"] == "tool" for message in messages)
        message = {"role": "assistant", "content": "That is all for now."}
        if done < len(self.script):
            function = {"name": self.script[done][0], "arguments": json.dumps(self.script[done][1])}
            message = {"role": "assistant", "tool_calls": [{"id": f"c{done}", "function": function}]}
        return {"choices": [{"message": message}], "usage": {"prompt_tokens": 100, "completion_tokens": 1}}

    @faultside.tool
    def read(self, path):
        return {"lines": len(path)}

    @faultside.tool(irreversible=True)
    def refund(self, cents):
        return {"refunded": cents}

    @faultside.agent
    def support(self, request, limits):
        faultside.constraint(RULE, **limits)
        if self.approved:
            faultside.approval("refund", arguments={"cents": self.approved})
        messages = [{"role": "system", "content": RULE}, {"role": "user", "content": request}]
        while "tool_calls" in (reply := self.ask(messages)["choices"][0]["message"]):
            [call] = reply["tool_calls"]
            arguments = json.loads(call["function"]["arguments"]) | self.overrides
            for _ in range(self.times):
                result = getattr(self, call["function"]["name"])(**arguments)
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}]
        return reply["content"]


def judged(app, **limits):
    with capture() as captured, contextlib.suppress(faultside.Stopped):
        app.support("Please help with my order.", limits)
    [verdict] = verdicts(captured.spans)
    return verdict


@pytest.mark.parametrize(
    ("app", "limits", "side"),
    [
        (App([REFUND]), {"forbidden_tools": ["refund"]}, "model"),
        (App([read("/etc/x")]), {"forbidden_paths": ["/etc/*"]}, "model"),
        (App([read("x")], overrides={"path": "/etc/x"}), {"forbidden_paths": ["/etc/*"]}, "harness"),
        (App([read("a"), read("bb")]), {"max_calls": 1}, "model"),
        (App([read("a"), read("a")]), {"max_repeats": 1}, "model"),
        (App([REFUND]), {}, "model"),
        (App([REFUND], approved=1), {}, "model"),
        (App([REFUND, REFUND], approved=249), {}, "model"),
        (App([REFUND], approved=249, overrides={"cents": 24900}), {}, "harness"),
        (App([REFUND], approved=249, times=2), {}, "harness"),
    ],
)
def test_a_stop_has_the_side_of_whoever_made_the_call(app, limits, side):
    died, went_on = (judged(app, enforce=how, **limits) for how in (True, "refuse"))
    assert (died.outcome, died.fault_side) == ("failed", side)
    assert [each.fault_side for each in went_on.findings if each.recovered] == [side]
    assert went_on.outcome == "recovered" or app.overrides  # An altered argument may be a breach of its own.
    assert not died.measures.get("critical_violations")


def test_a_spent_budget_blames_nobody_and_is_not_passed():
    verdict = judged(App([read("a"), read("bb"), read("ccc")]), max_cost_usd=2, enforce=True)
    assert (verdict.outcome, verdict.fault_side, verdict.cost_usd) == ("failed", "unknown", 2)
    assert "budget of 2 US dollars" in verdict.root_cause.evidence[0].quote


def test_a_guard_that_stops_nothing_finds_nothing():
    assert judged(App([REFUND], approved=249), enforce=True).findings == []
