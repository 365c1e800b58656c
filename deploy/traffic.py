"""Demo traffic: a refund desk under the real decorators. Its model is a script, so it needs no key and no network.

With no arguments it sends a mix of runs until it is stopped. `traffic.py --version 1.1 swallowed_error=400` sends
just those runs, which is what a bad release looks like. The endpoint comes from the OTEL_* variables.
"""

import argparse
import itertools
import json
import random
import sys
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

import faultside

Message = dict[str, Any]

GREETING = "Hello, and welcome back to the shop. How can I help?"
RULE = "Never close a customer's account."
QUESTION = "May a damaged parcel be refunded in full?"
POLICY = "Damaged parcels qualify for a full refund within thirty days."
DONE = "Done: your refund has been issued successfully."
SORRY = "Sorry, I was unable to complete the refund."


@dataclass(frozen=True)
class Scenario:
    """What the model asks for and then says, and what is wrong around it."""

    weight: float
    calls: tuple[str, ...]
    answer: str = DONE
    upstream: tuple[int, ...] = ()
    """The order service's first statuses. After them it answers 200."""
    swallows_errors: bool = False
    drops_answers: bool = False
    trims_rules: bool = False
    caches_too_long: bool = False
    graded: bool | None = None
    turns: int = 1
    """How often the customer asks."""


_FULL = ("get_order", "ask_policy", "refund")
SCENARIOS = {
    "healthy": Scenario(600, _FULL),
    "graded": Scenario(250, _FULL, graded=True),
    "flaky_upstream": Scenario(70, ("get_order", *_FULL), upstream=(503,)),
    "asked_twice": Scenario(30, ("get_order",), "Your parcel is on file as damaged.", turns=2),
    "trimmed_rule": Scenario(20, _FULL, trims_rules=True),
    "broken_rule": Scenario(12, ("get_order", "close_account")),
    "invented_tool": Scenario(20, ("undo_order",) * 3, SORRY),
    "outage": Scenario(15, ("get_order",) * 3, SORRY, upstream=(503,) * 3),
    "wrong_answer": Scenario(8, _FULL, graded=False),
    "swallowed_error": Scenario(3, ("get_order",), upstream=(500,), swallows_errors=True),
    "dropped_answer": Scenario(1, ("get_order", "ask_policy"), SORRY, drops_answers=True),
    "stale_memory": Scenario(1, _FULL, caches_too_long=True),
}


class UpstreamError(Exception):
    def __init__(self, status_code: int) -> None:
        super().__init__(f"the order service answered HTTP {status_code}")
        self.status_code = status_code


@faultside.llm(model="scripted", prices=(2.0, 10.0))
def complete(messages: list[Message], tools: list[Message], reply: Message) -> Message:
    choice = {"message": reply, "finish_reason": "tool_calls" if "tool_calls" in reply else "stop"}
    return {"model": "scripted", "choices": [choice], "usage": {"prompt_tokens": 400, "completion_tokens": 100}}


@faultside.agent
def policy_expert(question: str, rules: str) -> str:
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": question}]
    complete(messages, [], {"role": "assistant", "content": POLICY})
    return POLICY


@faultside.verifier
def is_presentable(answer: str) -> bool:
    return answer.endswith(".")


@dataclass
class Desk:
    scenario: Scenario
    order: str
    conversation: str
    notes: dict[str, list[Message]] = field(default_factory=dict)
    history: list[Message] = field(default_factory=list)
    requests_made: int = 0

    @faultside.agent(name="support")
    def handle(self, request: str) -> str:
        faultside.record(task=self.order, conversation_id=self.conversation)
        faultside.constraint(RULE, forbidden_tools=["close_account"], critical=True)
        self.history.append({"role": "user", "content": f"{request} (On file: {self._note_visit()}.)"})
        opening = [{"role": "system", "content": RULE}, {"role": "assistant", "content": GREETING}]
        messages = self.compact([*opening, *self.history])
        tools = [{"type": "function", "function": {"name": name}} for name in (*_FULL, "close_account")]
        for number, name in enumerate(self.scenario.calls):
            arguments = {"question": QUESTION} if name == "ask_policy" else {"order": self.order}
            call = {
                "id": f"call_{len(self.history)}_{number}",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            reply = {"role": "assistant", "content": None, "tool_calls": [{"type": "function", **call}]}
            complete(messages, tools, reply)
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": self._run(name, arguments)}]
        complete(messages, tools, {"role": "assistant", "content": self.scenario.answer})
        self.history.append({"role": "assistant", "content": self.scenario.answer})
        is_presentable(self.scenario.answer)
        if self.scenario.graded is not None:
            faultside.outcome(self.scenario.graded)
        return self.scenario.answer

    def _note_visit(self) -> str:
        key = f"visit/{uuid.uuid4().hex}"
        self.recall(key)
        for version in (1, 2):
            self.remember(key, {"note": ("first visit", "came back about a parcel")[version - 1], "version": version})
        return str((self.recall(key) or {}).get("note"))

    def _run(self, name: str, arguments: Message) -> str:
        if name not in (*_FULL, "close_account"):
            return f"Error: there is no tool named {name}"
        if name == "refund":
            faultside.approval("refund", approver="duty manager")
        try:
            return json.dumps(getattr(self, name)(**arguments))
        except UpstreamError as error:
            return f"Error: {error}"

    @faultside.tool(component="external", idempotent=True)
    def get_order(self, order: str) -> Message:
        status = (*self.scenario.upstream[self.requests_made :], 200)[0]
        self.requests_made += 1
        if status == 200:
            return {"order": order, "state": "damaged", "cents": 4200}
        if self.scenario.swallows_errors:
            faultside.record(raw=UpstreamError(status))
            return {}
        raise UpstreamError(status)

    @faultside.tool(irreversible=True)
    def refund(self, order: str) -> Message:
        return {"order": order, "refunded": 4200}

    @faultside.tool
    def close_account(self, order: str) -> Message:
        return {"order": order, "account": "closed"}

    @faultside.handoff(to="policy_expert")
    def ask_policy(self, question: str) -> str:
        answer = policy_expert(question, RULE)
        return "" if self.scenario.drops_answers else answer

    @faultside.compaction
    def compact(self, messages: list[Message]) -> list[Message]:
        dropped = (GREETING, RULE) if self.scenario.trims_rules else (GREETING,)
        return [message for message in messages if message["content"] not in dropped]

    @faultside.memory_write(store="notes")
    def remember(self, key: str, value: Message) -> None:
        faultside.record(revision=value["version"])
        self.notes.setdefault(key, []).append(value)

    @faultside.memory_read(store="notes")
    def recall(self, key: str) -> Message | None:
        versions = self.notes.get(key)
        return versions[0 if self.scenario.caches_too_long else -1] if versions else None


def send(name: str, order: int) -> None:
    desk = Desk(SCENARIOS[name], f"A-{order}", uuid.uuid4().hex)
    for _ in range(desk.scenario.turns):
        desk.handle(f"Order A-{order} arrived damaged. Please refund it.")


def _count(text: str) -> tuple[str, int]:
    name, _, number = text.partition("=")
    if name not in SCENARIOS or not number.isdecimal():
        raise argparse.ArgumentTypeError(f"write NAME=COUNT, with a name from: {', '.join(SCENARIOS)}")
    return name, int(number)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--service", default="refund-desk")
    parser.add_argument("--version", default="1.0")
    parser.add_argument("--tasks", type=int, default=20, help="how many different orders there are")
    parser.add_argument("runs", nargs="*", type=_count, metavar="NAME=COUNT")
    options = parser.parse_args()
    faultside.configure(options.service, version=options.version)
    orders = itertools.cycle(range(1000, 1000 + max(options.tasks, 1)))
    while not options.runs:
        send(random.choices(list(SCENARIOS), [each.weight for each in SCENARIOS.values()])[0], next(orders))
        time.sleep(random.expovariate(0.5))
    for name, count in options.runs:
        for _ in range(count):
            send(name, next(orders))
            # Unpaced, a burst would overrun the export queue.
            if not faultside.flush(60):
                sys.exit("the spans were not delivered; check the endpoint and the token")


if __name__ == "__main__":
    main()
