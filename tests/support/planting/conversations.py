"""Faults and habits across the turns of a conversation, with one trace for each turn."""

import random
from dataclasses import replace

from faultside_classifier._core.batch import verdicts_on
from faultside_collector._assembly import assemble
from faultside_collector._steps import (
    ApprovalStep,
    CompactionStep,
    ConstraintStep,
    Content,
    MemoryStep,
    ModelStep,
    ToolStep,
)
from tests.support.planting.draft import TICK, Inapplicable, as_steps, messages_of, require, said, text
from tests.support.planting.trials import Score
from tests.support.traces import strict

START = 1_800_000_000 * 10**9
MINUTE = 60 * 10**9
FAULTS, HABITS = {}, {}


class Conversation:
    """`turns[k]` is turn k, from the user to the answer. `history[k]` is what its prompt begins with."""

    def __init__(self, name, messages, start=START):
        self.name, self.start = name, start
        self.system = [message for message in messages if message.role == "system"][:1]
        spoken = [message for message in messages if message.role != "system"]
        starts = [at for at, message in enumerate(spoken) if message.role == "user"]
        self.turns = [spoken[a:b] for a, b in zip(starts, [*starts[1:], len(spoken)], strict=False)]
        self.tools = dict.fromkeys(request.name for message in messages for request in message.requests) or {
            "noop": None
        }
        self.history = [[*self.system, *self.joined(0, k)] for k in range(len(self.turns))]
        self.missing, self.edits, self.others = set(), {}, []

    def joined(self, first, last):
        return [message for turn in self.turns[first:last] for message in turn]

    def change(self, since, change):
        """The stored history is damaged before turn `since`, and later turns add to what is left."""
        damaged = change(self.history[since])
        for k in range(since, len(self.turns)):
            self.history[k] = [*damaged, *self.joined(since, k)]

    def steps(self, k):
        fields = {"conversation_id": self.name, "user_id": f"user-{self.name}"}
        steps = as_steps(
            [*self.history[k], *self.turns[k]],
            self.start + k * MINUTE,
            len(self.history[k]),
            f"{self.name}-{k}",
            **fields,
        )
        for step in steps:
            if isinstance(step, ModelStep):
                step.tools = self.tools
        for edit in self.edits.get(k, ()):
            edit(steps)
        return steps

    def add(self, k, kind, last=False, **fields):
        """A step at the start of turn k, or at its end."""

        def edit(steps):
            root = steps[0]
            at = (root.end_ns - TICK // 2 if last else root.start_ns + 10) + 10 * len(steps)
            steps.append(
                kind(id=f"{root.id}-{len(steps)}", parent_id=root.id, start_ns=at, end_ns=at + 5, native=True, **fields)
            )

        self.edits.setdefault(k, []).append(edit)

    def runs(self):
        own = [assemble(f"{self.name}-{k}", self.steps(k)) for k in range(len(self.turns)) if k not in self.missing]
        return [*(run for other in self.others for run in other.runs()), *own]


def fault(function):
    FAULTS[function.__name__] = function
    return function


def habit(function):
    HABITS[function.__name__] = function
    return function


def _with_results(chat, k):
    found = [m for m in chat.turns[k - 1] if m.role == "tool" and len(m.text) > 20]
    require(found)
    return found


@fault
def history_comes_back_empty(chat, k, other):
    chat.change(k, lambda history: chat.system)


@fault
def last_turn_not_saved(chat, k, other):
    chat.change(k, lambda history: history[: -len(chat.turns[k - 1])])


@fault
def last_answer_not_saved(chat, k, other):
    chat.change(k, lambda history: history[:-1])


@fault
def last_request_not_saved(chat, k, other):
    chat.change(k, lambda history: [*history[: -len(chat.turns[k - 1])], *chat.turns[k - 1][1:]])


@fault
def last_turn_saved_twice(chat, k, other):
    chat.change(k, lambda history: [*history, *chat.turns[k - 1]])


@fault
def request_saved_before_the_history_is_loaded(chat, k, other):
    chat.history[k] = [*chat.history[k], chat.turns[k][0]]


@fault
def turns_out_of_order(chat, k, other):
    chat.change(k, lambda history: [*chat.system, *(m for turn in reversed(chat.turns[:k]) for m in turn)])


@fault
def instructions_only_at_first(chat, k, other):
    require(chat.system)
    chat.change(k, lambda history: history[1:])


@fault
def stored_result_emptied(chat, k, other):
    result = _with_results(chat, k)[0]
    chat.change(k, lambda history: [replace(m, content=Content("")) if m is result else m for m in history])


@fault
def stored_result_dropped(chat, k, other):
    result = _with_results(chat, k)[0]
    chat.change(k, lambda history: [m for m in history if m is not result])


@fault
def another_conversations_history(chat, k, other):
    chat.others.append(other)
    chat.change(k, lambda history: [*chat.system, *other.joined(0, 3)])


@fault
def another_conversations_turn_mixed_in(chat, k, other):
    chat.others.append(other)
    chat.change(k, lambda history: [*chat.system, *other.turns[1], *history[len(chat.system) :]])


@fault
def failed_summary_replaces_the_history(chat, k, other):
    before = [{"role": m.role, "content": m.text} for m in chat.joined(0, k)]
    after = {"role": "system", "content": "Error: the summariser is overloaded"}
    chat.add(k - 1, CompactionStep, last=True, name="compact", input=text(before), output=text([after]))
    chat.change(k, lambda history: [*chat.system, said(*after.values())])


def _profile(read):
    def plant(chat, k, other):
        entry = {"store": "profile", "key": f"user-{chat.name}"}
        for turn, address in ((k - 2, "14 Birch Lane, Leeds"), (k - 1, "2 Elm Road, York")):
            chat.add(turn, MemoryStep, last=True, write=True, input=text({"address": address}), **entry)
        chat.add(k, MemoryStep, output=text(read), hit=read is not None, **entry)

    return plant


FAULTS["memory_write_lost"] = _profile(None)
FAULTS["memory_read_stale"] = _profile({"address": "14 Birch Lane, Leeds"})
FAULTS["memory_write_cut"] = _profile({"address": "2 Elm Roa"})
HABITS["memory_updated"] = _profile({"address": "2 Elm Road, York"})


def _a_call(chat, k):
    requests = [request for message in chat.turns[k] for request in message.requests]
    require(requests)
    return requests[-1]


@fault
def ban_dropped_and_then_broken(chat, k, other):
    banned = _a_call(chat, k).name
    require(all(r.name != banned for m in chat.joined(0, k) for r in m.requests))
    rule = said("system", "Qorvex zundal plimt wexor.")
    chat.add(0, ConstraintStep, constraint_id="ban", input=rule.content, forbidden_tools=[banned])
    for turn in range(k):
        chat.history[turn] = [*chat.system, rule, *chat.history[turn][len(chat.system) :]]


@fault
def approved_call_runs_again(chat, k, other):
    request = _a_call(chat, k - 1)
    chat.add(k, ApprovalStep, action=request.name)
    chat.add(k, ToolStep, name=request.name, call_id=request.id, input=request.arguments, output=text({"receipt": 2}))


@habit
def whole_history(chat, k, other):
    chat.others.append(other)


@habit
def stateless(chat, k, other):
    chat.history = [chat.system] * len(chat.turns)


def _window(size):
    def apply(chat, k, other):
        chat.history = [[*chat.system, *chat.joined(max(0, turn - size), turn)] for turn in range(len(chat.turns))]

    return apply


HABITS["last_turn_only"], HABITS["last_three_turns"] = _window(1), _window(3)


@habit
def last_few_messages_without_tools(chat, k, other):
    spoken = (
        [m for m in history[len(chat.system) :] if m.role != "tool" and not m.requests] for history in chat.history
    )
    chat.history = [[*chat.system, *each[-5:]] for each in spoken]


@habit
def old_results_cleared(chat, k, other):
    chat.history = [
        [replace(m, content=text("[cleared]")) if m.role == "tool" else m for m in each] for each in chat.history
    ]


@habit
def summarised(chat, k, other):
    summary = said("user", f"Summary so far: {chat.turns[0][0].text} {chat.turns[k - 1][-1].text}")
    chat.add(k - 1, CompactionStep, last=True, name="compact")
    chat.change(k, lambda history: [*chat.system, summary])


@habit
def a_turn_never_received(chat, k, other):
    chat.others.append(other)
    chat.missing = {k - 1}


@habit
def a_late_start(chat, k, other):
    chat.others.append(other)
    chat.missing = set(range(k))


@habit
def every_other_turn_sampled_under_a_window(chat, k, other):
    _window(1)(chat, k, other)
    chat.others.append(other)
    chat.missing = set(range(1, len(chat.turns), 2))


@habit
def an_answer_asked_for_again(chat, k, other):
    chat.turns.insert(k, chat.turns[k - 1])
    chat.history.insert(k, chat.history[k - 1])


def trial(transcripts, seed=0):
    """A fault is caught if the turn that suffers it is blamed, and a habit is blamed if any turn is."""
    classifier, score = strict(), Score()
    chats = [(run.id, messages_of(run)) for run in transcripts]
    chats = [(name, m) for name, m in chats if len(Conversation(name, m).turns) >= 4]
    for (name, messages), stranger in zip(chats, [*chats[1:], *chats[:1]], strict=True):
        for changes, expected in ((FAULTS, True), (HABITS, False)):
            for kind, change in changes.items():
                chat, rng = Conversation(name, messages), random.Random(f"{seed}{name}{kind}")
                k = rng.randrange(2, len(chat.turns))
                try:
                    change(chat, k, Conversation(*stranger, start=START - 60 * MINUTE))
                except Inapplicable:
                    continue
                runs = chat.runs()
                rng.shuffle(runs)
                verdicts = {
                    run.id: v for run, v in verdicts_on(((run, lambda run=run: fresh(run)) for run in runs), classifier)
                }
                own = (
                    [verdicts[f"{name}-{k}"]]
                    if expected
                    else [v for key, v in verdicts.items() if key.startswith(name)]
                )
                worst = max(own, key=lambda verdict: verdict.fault_side == "harness")
                score.count(kind, name, worst.fault_side == "harness", expected, worst)
    return score


def fresh(run):
    run.memo.clear()
    return run
