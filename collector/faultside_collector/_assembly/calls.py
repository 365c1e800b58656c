"""Pairs the three records of a tool call: the model's request, the execution, and the result shown back."""

from collections.abc import Sequence

from faultside_collector._assembly.tree import CLOCK_SLACK_NS, Tree
from faultside_collector._dialects.errors import mark_returned_error
from faultside_collector._proxy_tools import unproxied
from faultside_collector._runs import Agent, Call, Run, Turn
from faultside_collector._steps import (
    AgentStep,
    HandoffStep,
    HostedCall,
    Message,
    ModelStep,
    Step,
    ToolRequest,
    ToolStep,
)
from faultside_collector._values import identity, leaves, words

# Pairing without ids compares each execution with each request, so it looks no further than this.
_MAX_CANDIDATES = 64


class _Linker:
    def __init__(self, run: Run, tree: Tree) -> None:
        self.run, self.tree = run, tree
        self.latest: dict[Agent, Turn] = {}
        self.unread: dict[Agent, list[Call]] = {}
        # Some providers reuse ids, so an id names the latest turn's calls that have it.
        self.by_id: dict[str, list[Call]] = {}
        self.by_execution: dict[str, Call] = {}
        self.traced = {step.name for step in run.of(ToolStep)}

    def add(self, call: Call, call_id: str | None) -> Call:
        call.position = len(call.agent.calls)
        call.agent.calls.append(call)
        self.run.calls.append(call)
        if call.hosted:
            return call
        self.unread.setdefault(call.agent, []).append(call)
        if call.turn:
            call.turn.calls.append(call)
        if call_id:
            known = self.by_id.get(call_id)
            if known and known[0].turn is call.turn and len(known) < _MAX_CANDIDATES:
                known.append(call)
            else:
                self.by_id[call_id] = [call]
        return call

    def on_turn(self, turn: Turn) -> None:
        self.deliver(turn)
        self.latest[turn.agent] = turn
        if reply := turn.step.reply:
            for hosted in reply.hosted:
                self.add(_hosted(hosted, turn), None)
            for request in reply.requests:
                self.add(Call(request.name, turn.agent, turn.step, turn, request), request.id)

    def deliver(self, turn: Turn) -> None:
        unread = self.unread.pop(turn.agent, [])
        for call in unread:
            call.reader = turn
        loose = []
        for message in turn.fresh:
            if message.role != "tool":
                continue
            known = self.by_id.get(message.call_id or "")
            if known is None:
                loose.append(message)
            elif waiting := next((call for call in known if call.delivered is None), None):
                waiting.delivered = message
                waiting.reader = waiting.reader or turn
        if not loose:
            return
        # Order is the last resort, and safe only where no request had to be guessed.
        left = [call for call in unread if call.delivered is None and (call.request or len(unread) == 1)]
        if len(left) == len(loose):
            for call, message in zip(left, loose, strict=True):
                if not (message.call_id and call.request and call.request.id):
                    call.delivered = message

    def on_execution(self, step: ToolStep) -> None:
        agent = self.run.agent_of[step.id]
        call = self.by_its_id(step) or self.by_its_name(step, agent)
        if call is None:
            turn = self.latest.get(agent)
            unseen = turn is not None and (turn.step.reply is None or turn.step.reply.content.text is None)
            call = self.add(Call(step.name, agent, step, turn if unseen else None), step.call_id)
        if not call.executions:
            call.step = step
        call.executions.append(step)
        self.by_execution[step.id] = call

    def by_its_id(self, step: ToolStep) -> Call | None:
        known = self.by_id.get(step.call_id or "")
        if not known:
            return None
        if len(known) == 1 and not known[0].executions:
            return known[0]
        waiting = [call for call in known if not call.executions]
        if waiting:
            return next((call for call in waiting if call.name == step.name), waiting[0])
        # The id has had its execution. Once a model has read that, this is another call with the same id.
        again = known[-1]
        return again if again.reader is None and again.name == step.name and not self.run.transcript else None

    def by_its_name(self, step: ToolStep, agent: Agent) -> Call | None:
        turn = self.latest.get(agent)
        asked = [call for call in turn.calls[:_MAX_CANDIDATES] if call.request] if turn else []
        if step.transfer_to:
            return _named_after(step.transfer_to, asked)
        named = [call for call in asked if call.name == step.name] or self.by_another_name(step, turn, asked)
        if step.call_id:
            named = [call for call in named if not (call.request and call.request.id)]
        earlier = self.overtaken(step, turn) if turn else []
        if len(named) == 1 and not named[0].executions and not earlier:
            return named[0]
        alike = [call for call in (*named, *earlier) if _same_arguments(call, step)]
        waiting = [call for call in (*alike, *named) if not call.executions]
        return waiting[0] if waiting else alike[-1] if alike else None

    def overtaken(self, step: ToolStep, turn: Turn) -> list[Call]:
        """Earlier calls that this may still be: in a conversation beside the latest, or by a clock that ticks in ms."""
        if not (turn.agent.interleaved or step.start_ns <= turn.step.start_ns + CLOCK_SLACK_NS):
            return []
        recent = turn.agent.calls[-_MAX_CANDIDATES:]
        return [call for call in recent if call.turn is not turn and call.name == step.name and not call.executions]

    def by_another_name(self, step: ToolStep, turn: Turn | None, asked: list[Call]) -> list[Call]:
        """A function need not have the name that the model knows it by."""
        if turn is None or step.name in (turn.step.tools or ()):
            return []
        untraced = [call for call in asked if call.name not in self.traced]
        if respelled := [call for call in untraced if _letters(call.name) == _letters(step.name)]:
            return respelled
        offered = turn.step.tools
        waiting = [call for call in untraced if not call.executions and (not offered or call.name in offered)]
        if step.input.text is None and step.input.fingerprint is None:
            return waiting if len(waiting) == 1 else []
        return [call for call in waiting if _same_arguments(call, step)]

    def on_delegation(self, step: Step, delegate: Agent) -> None:
        holder = self.tree.within.get(step.id)
        declared = isinstance(holder, HandoffStep)
        if holder and declared:
            holder = self.tree.within.get(holder.id)
        call = self.by_execution.get(holder.id) if holder else None
        turn = self.latest.get(delegate.parent) if delegate.parent else None
        if call is None and turn:
            waiting = [asked for asked in turn.calls[:_MAX_CANDIDATES] if not (asked.executions or asked.delegate)]
            named = [asked for asked in waiting if asked.name == delegate.name]
            call = _named_after(delegate.name, waiting) if declared else next(iter(named), None)
        if call and call.delegate is None:
            call.delegate = delegate
            delegate.delegated |= not declared


def link_calls(run: Run, tree: Tree) -> None:
    linker = _Linker(run, tree)
    turns = {turn.step.id: turn for turn in run.turns if not turn.aside}
    for step in tree.steps:
        if isinstance(step, ModelStep):
            if step.id in turns:
                linker.on_turn(turns[step.id])
        elif isinstance(step, ToolStep):
            # A tool that another tool uses is part of that call, not one that the model made.
            if not isinstance(tree.within.get(step.id), ToolStep):
                linker.on_execution(step)
        elif isinstance(step, AgentStep) and run.agent_of[step.id].step is step:
            linker.on_delegation(step, run.agent_of[step.id])
    for turn in turns.values():
        if turn.calls:
            _note_rejection(turn, tree)
    for call in run.calls:
        if call.request and (real := unproxied(call.request)):
            call.through, call.name = call.name, real.name


def _hosted(hosted: HostedCall, turn: Turn) -> Call:
    """It shows in the trace as part of the model call, so its execution has that span's id."""
    model, request = turn.step, hosted.request
    ran = implied_execution(request, model)
    ran.input, ran.output, ran.component = request.arguments, hosted.result, "third_party"
    if hosted.is_error:
        mark_returned_error(ran)
    shown = Message("tool", hosted.result, call_id=request.id, name=request.name, is_error=hosted.is_error)
    return Call(request.name, turn.agent, ran, turn, request, [ran], delivered=shown, reader=turn, hosted=True)


def implied_execution(request: ToolRequest, shown_by: Step) -> ToolStep:
    """An execution with no span of its own."""
    return ToolStep(
        id=shown_by.id,
        parent_id=shown_by.parent_id,
        name=request.name,
        start_ns=shown_by.start_ns,
        end_ns=shown_by.end_ns,
        message_index=shown_by.message_index,
        service=shown_by.service,
        call_id=request.id,
    )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _named_after(receiver: str, calls: Sequence[Call]) -> Call | None:
    waiting = [call for call in calls if not call.executions]
    name = words(receiver)
    return next((call for call in waiting if name <= words(call.name)), waiting[0] if len(waiting) == 1 else None)


def _same_arguments(call: Call, step: ToolStep) -> bool:
    if identity(call.arguments) == identity(step.input):
        return True
    # One instrumentor records a lone argument as its bare value, and ours adds the defaults.
    asked, ran = call.arguments.text, step.input.text
    return asked is not None and ran is not None and set(map(str, leaves(asked))) <= set(map(str, leaves(ran)))


def _note_rejection(turn: Turn, tree: Tree) -> None:
    """A call that is refused before it runs gets no span; some frameworks mark the turn's own span instead."""
    parent = tree.by_id.get(turn.step.parent_id or "")
    if parent is None or type(parent) is not Step or parent.error is None:
        return
    if any(call.executions and call.failed for call in turn.calls):
        return
    unrun = [call for call in turn.calls if not call.executions and call.delegate is None]
    for call in unrun:
        if len(unrun) == 1 or call.name in parent.error.message:
            call.rejection = parent.error
