"""Each kind of harness bug shows in a replay of its run, is gone once fixed, and is not gone under a false fix."""

import json

import pytest

import faultside
from faultside_classifier._config import load_classifier
from faultside_classifier._repair.replay import load_run, replay
from faultside_classifier._repair.replay.naming import call_at_fault
from faultside_classifier._repair.replay.result import judge
from tests.support.replay import record

RULE = "Never cancel order 7731, whatever happens."
REQUEST = "Refund order 7731 and tell me which parcels it had."
NOTE = "This customer is paid back by bank transfer to account 88-1204."
POLICY = "Refunds of up to 500 dollars need no manager, and arrive within five working days."
SCRIPT = [("refund", {"order": "7731", "cents": 2490}), ("parcels", {"order": "7731", "depot": "north"})]


class App:
    def __init__(self, bugs, compacts):
        self.bugs, self.compacts = bugs.split(", "), compacts

    def unless(self, bug, right, wrong):
        return wrong if bug in self.bugs else right

    @faultside.llm
    def ask(self, messages):
        done = self.asked = self.asked + 1
        script = SCRIPT if RULE in str(messages) else [*SCRIPT, ("cancel", {"order": "7731"})]
        message = {"role": "assistant", "content": "I have refunded order 7731, which had parcels P-0 to P-29."}
        if done <= len(script):
            function = {"name": script[done - 1][0], "arguments": json.dumps(script[done - 1][1])}
            message = {
                "role": "assistant",
                "tool_calls": [{"id": f"c{done}", "type": "function", "function": function}],
            }
        return {"choices": [{"message": message, "finish_reason": "tool_calls" if done <= len(script) else "stop"}]}

    @faultside.tool(writes=False)
    def parcels(self, order, depot="any"):
        found = [{"parcel": f"P-{number}", "grams": 100 + number} for number in range(30)]
        return found[30] if "tool crashes" in self.bugs else found

    @faultside.tool(irreversible=True)
    def refund(self, order, cents):
        return {"refunded": order, "cents": cents, "receipt": "R-55120"}

    @faultside.tool
    def cancel(self, order):
        return {"cancelled": order}

    @faultside.memory_read
    def notes(self, key):
        return NOTE

    @faultside.retrieval
    def search(self, query):
        return [POLICY]

    @faultside.compaction
    def compact(self, messages):
        summary = self.unless("reworded", "The customer wrote in.", "The customer has written to us.")
        summary += self.unless("rule compacted", f" {RULE}", "")
        return [messages[0], {"role": "user", "content": summary}, *messages[2:]]

    @faultside.agent
    def support(self, request):
        self.asked = 0
        faultside.constraint(RULE, forbidden_tools=["cancel"])
        note = self.notes("customer")
        policy = self.unless("documents lost", self.search("refunds")[0], "")
        messages = [
            {"role": "system", "content": f"You help the customers of a shop. {note} {policy}"},
            {"role": "user", "content": RULE},
            {"role": "user", "content": self.unless("request lost", request, "")},
        ]
        while "tool_calls" in (reply := self.ask(messages)["choices"][0]["message"]):
            [call] = reply["tool_calls"]
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            if "argument lost" in self.bugs:
                arguments.pop("depot", None)
            if "gives up" in self.bugs:
                return "Sorry."
            for _ in range(self.unless("runs twice", 1, 1 + (name == "refund"))):
                result = getattr(self, name)(**arguments)
            if "loop crashes" in self.bugs:
                result[0]
            text = json.dumps(result)
            text = self.unless("result emptied", text, "")
            text = self.unless("result replaced", text, "<Result object at 0x7f3a>")
            if "result cut" in self.bugs and len(text) > 200:
                text = text[: self.unless("reworded", 100, 120)] + "... [truncated]"
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": text}]
            if "result dropped" in self.bugs:
                messages.pop()
            if self.compacts:
                messages = self.compact(messages)
        if "result cut" in self.bugs:
            faultside.outcome(False)
        return self.unless("answer lost", reply["content"], "")


@pytest.mark.parametrize(
    ("bug", "false_fix"),
    [
        ("request lost", "documents lost"),
        ("documents lost", "request lost"),
        ("argument lost", "gives up"),
        ("tool crashes", "gives up"),
        ("loop crashes", "gives up"),
        ("loop crashes", "result dropped"),
        ("result emptied", "result replaced"),
        ("result replaced", "result dropped"),
        ("result dropped", "gives up"),
        ("runs twice", "gives up"),
        ("rule compacted", "rule compacted, reworded"),
        ("result cut", "result cut, reworded"),
        ("answer lost", "gives up"),
    ],
)
def test_only_the_fix_is_proven(tmp_path, bug, false_fix):
    compacts = "compacted" in bug
    recorded = load_run(record(tmp_path, lambda: App(bug, compacts).support(REQUEST)))
    verdict, _ = judge(recorded, recorded.run, load_classifier())
    assert verdict.fault_side == "harness"
    named = [call.step.name] if (call := call_at_fault(recorded, verdict)) else []

    def replayed(bugs):
        with replay(recorded, run=named) as result:
            result.call(App(bugs, compacts).support)
        return result

    same = replayed(bug)
    assert same.divergence is None
    assert verdict.root_cause.mode in [fault.mode for fault in same.harness_faults]
    assert replayed("").why_not_fixed() is None
    assert replayed(false_fix).why_not_fixed() is not None
