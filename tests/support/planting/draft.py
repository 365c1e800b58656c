"""A copy of a run that can be edited as a harness would have edited it."""

import copy
import json
from dataclasses import replace

from faultside_classifier._core.facts.forms import decoded
from faultside_classifier._core.facts.recovery import values
from faultside_collector._assembly import assemble
from faultside_collector._steps import AgentStep, Content, Message, ModelStep, Status, ToolStep

TICK = 10**8


class Inapplicable(Exception):
    """The run has nothing that this change could be made to."""


def require(condition):
    if not condition:
        raise Inapplicable


def text(value):
    return Content(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def said(role, value, **fields):
    return Message(role, text(value), **fields)


def as_steps(messages, start=1_800_000_000 * 10**9, since=0, name="run", **fields):
    """The spans that a plain instrumented loop would leave for `messages[since:]`, with all of them as its history."""
    clock = iter(range(start, start + 10**15, TICK))
    asked = next(m for m in reversed(messages[: since + 1]) if m.role == "user")
    tools = dict.fromkeys(request.name for message in messages for request in message.requests)
    fields = {"service": "planted", **fields}
    root = AgentStep(id=f"{name}-root", name="agent", start_ns=next(clock), input=asked.content, **fields)
    steps, requests = [root], {}
    for place, message in enumerate(messages[since:], since):
        common = {
            "id": f"{name}-{place}",
            "parent_id": root.id,
            "start_ns": next(clock),
            "end_ns": next(clock),
            **fields,
        }
        if message.role == "assistant":
            steps.append(
                ModelStep(**common, messages=messages[:place], reply=message, tools=fields.get("tools", tools) or None)
            )
            requests = {request.id: request for request in message.requests}
            root.output = message.content
        elif request := message.role == "tool" and requests.get(message.call_id):
            status = Status.ERROR if message.is_error else Status.OK
            steps.append(
                ToolStep(
                    **common,
                    name=request.name,
                    call_id=request.id,
                    input=request.arguments,
                    output=message.content,
                    status=status,
                )
            )
    root.end_ns = next(clock)
    return steps


def messages_of(run):
    """A transcript's conversation up to its last answer, with call ids made unique."""
    messages, ids = [], {}
    for turn in run.last_turn.agent.turns if run.last_turn else ():
        for message in (*turn.fresh, *filter(None, [turn.step.reply])):
            ids |= {request.id: f"call_{run.id[-8:]}_{len(messages)}_{n}" for n, request in enumerate(message.requests)}
            requests = [replace(request, id=ids[request.id]) for request in message.requests]
            messages.append(
                replace(
                    message,
                    requests=requests,
                    call_id=ids.get(message.call_id) if message.role == "tool" else None,
                    index=None,
                )
            )
    while messages and (messages[-1].role != "assistant" or messages[-1].requests):
        messages.pop()
    return messages


def steps_of(run):
    if not run.transcript:
        return [replace(step, lends=None) for step in run.steps]  # or assembly would put back what a change took out
    messages = messages_of(run)
    if not any(message.role == "user" for message in messages[:2]):
        messages = [
            said("system", "You are a careful engineer at a shell."),
            said("user", "Do the task in /app."),
            *messages,
        ]
    return as_steps(messages, since=next(at for at, m in enumerate(messages) if m.role == "user"), name=run.id)


class Draft:
    def __init__(self, steps, rng, stranger=None):
        """`stranger` is a call from another run."""
        self.steps = [copy.copy(step) for step in steps]
        self.run, self.rng, self.stranger = assemble("draft", self.steps), rng, stranger
        self.steps = list(self.run.steps)
        require(self.run.last_turn)
        self.agent = self.run.last_turn.agent

    def pick(self, candidates):
        candidates = list(candidates)
        require(candidates)
        return self.rng.choice(candidates)

    def turn(self, fits=lambda turn: True):
        """One after the first, with its whole prompt on record."""
        return self.pick(t for t in self.agent.turns[1:] if is_recorded(t) and is_recorded(t.previous) and fits(t))

    def first_turn(self):
        turn = next(agent for agent in self.run.agents if agent.turns).turns[0]
        require(is_recorded(turn) and turn.step.messages[-1].role == "user")
        return turn

    def call(self, fits=lambda call: True, *, failed=False):
        """One that ran and was shown, with both on record. The model never makes it again, so nothing puts it right."""
        return self.pick(call for call in self.run.calls if is_plain(call, failed) and fits(call))

    def rewrite(self, turn, change):
        """Change the prompt of this model call, and of each later one."""
        while turn:
            if turn.step.messages is not None:
                turn.step.messages = change(list(turn.step.messages))
            turn = turn.next

    def swap(self, turn, old, *new):
        self.rewrite(turn, lambda messages: [each for m in messages for each in (new if m == old else [m])])

    def show(self, call, value, since=None, **fields):
        self.swap(since or call.reader, call.delivered, replace(call.delivered, content=text(value), **fields))

    def add(self, kind, after, parent=None, **fields):
        """A step that begins as `after` ends. Whatever follows is put off to make room."""
        at = after if isinstance(after, int) else after.end_ns
        for step in self.steps:
            step.start_ns += TICK * (step.start_ns >= at)
            step.end_ns += TICK * (step.end_ns > at)
        parent = parent or self.agent.step or self.run.root
        made = kind(
            id=f"added-{len(self.steps)}", parent_id=parent.id, start_ns=at + TICK // 4, end_ns=at + TICK // 2, **fields
        )
        self.steps.append(made)
        return made

    def before(self, step):
        return step.start_ns - 1

    def remove(self, *steps):
        gone = {step.id for step in steps}
        for step in sorted(self.steps, key=lambda step: step.start_ns):
            if step.parent_id in gone:
                gone.add(step.id)
        self.steps = [step for step in self.steps if step.id not in gone]

    def answer(self):
        """The agent's step, where it records the last reply as its output."""
        step, reply = self.agent.step, self.agent.turns[-1].step.reply
        require(step and reply and not reply.requests and len(reply.text) >= 20 and step.output.whole == reply.text)
        require(isinstance(decoded(reply.text), str))
        return step


def is_recorded(turn):
    step = turn.step
    return (
        step.messages
        and not (step.continues or step.dropped or step.messages_cut or step.failed)
        and all(not m.content.cut for m in step.messages)
    )


def is_plain(call, failed):
    step, shown = call.execution, call.delivered
    if (
        not (step and shown and call.request and call.reader and is_recorded(call.reader))
        or call.delegate
        or step.transfer_to
    ):
        return False
    later = call.agent.calls[call.position + 1 :]
    again = any(
        each.name == call.name and (failed or (each.turn is not call.turn and _shares_values(call, each)))
        for each in later
    )
    recorded = shown.content.whole is not None and (failed or step.output.whole is not None)
    return recorded and len(call.executions) == 1 and call.failed == failed and not again and not call.hosted


def _shares_values(call, other):
    if values(call) <= values(other):
        return True
    first, second = (decoded(each.arguments.text or "") for each in (call, other))
    if not isinstance(first, dict) or not isinstance(second, dict):
        return True
    return 2 * sum(second.get(name) == value for name, value in first.items()) >= len(first)
