"""A conversation, in the form that every transcript format is read into, and the steps that it stands for."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from faultside_collector._assembly import assemble
from faultside_collector._proxy_tools import unproxied
from faultside_collector._runs import Gap, Run
from faultside_collector._steps import (
    UNRECORDED,
    AgentStep,
    CompactionStep,
    Content,
    Error,
    Message,
    ModelStep,
    Status,
    Step,
    ToolRequest,
    ToolStep,
    Usage,
)

ROOT = "root"
_NO_PROMPT = Gap("no_prompt", "The transcript does not hold the task that the agent was given.")
_TICK = 4
"""Room between two messages for the starts and ends of the steps around them."""


@dataclass(slots=True)
class Entry:
    message: Message
    thread: str | None = None
    """In a sub-agent's conversation: the id of the call that started it."""
    time_ns: int | None = None
    model: str | None = None
    usage: Usage | None = None
    finish_reason: str | None = None
    error: Error | None = None
    """The model call failed, or the tool raised, and `message` is at most the harness's notice of that."""
    compaction: bool = False
    """The history was shortened here."""
    copied: bool = False
    """It happened in an earlier run, and this one was only shown it."""


@dataclass(slots=True)
class Ending:
    answer: Content = UNRECORDED
    error: Error | None = None
    cancelled: bool = False


@dataclass(slots=True)
class Transcript:
    id: str | None
    """None if the record has none: its place in the file then stands in."""
    entries: Sequence[Entry]
    service: str
    agent: str = "agent"
    version: str | None = None
    task: str | None = None
    variant: str | None = None
    tools: Mapping[str, Any] | None = None
    subagents: Mapping[str, str] = field(default_factory=dict)
    """Their names, by thread."""
    ending: Ending | None = field(default_factory=Ending)
    """None if the recording stops before the run does."""
    cost_usd: float | None = None
    """Of the whole run, for formats that do not give it call by call."""
    shared_id: bool = False
    """The id names a task or a session, so other runs may have it too. Those that come later are numbered."""
    passed: bool | None = None
    trial: str | None = None
    """`passed` is a benchmark's verdict. It and `trial` are for labels, and never reach the run."""
    file: str = ""


@dataclass(slots=True)
class _Thread:
    agent: AgentStep
    unseen: list[Message] = field(default_factory=list)
    """Messages since the model last spoke."""
    open_calls: dict[str | None, deque[tuple[ToolRequest, int]]] = field(default_factory=dict)
    """The latest reply's requests that have no result yet, with the time of asking, by id."""
    last_ns: int = 0


def to_run(transcript: Transcript) -> Run:
    builder = _Builder(_without_proxies(transcript))
    for entry, now in zip(transcript.entries, _times(transcript.entries), strict=True):
        builder.add(entry, now)
    steps = builder.finish()
    for step in steps:
        step.service, step.version = transcript.service, transcript.version
        step.task, step.variant = transcript.task, transcript.variant
    opening = next((e.message for e in transcript.entries if e.thread is None and e.message.role != "system"), None)
    gaps = [] if opening and opening.role == "user" else [_NO_PROMPT]
    return assemble(transcript.id or "transcript", steps, gaps=gaps, transcript=True)


def _without_proxies(transcript: Transcript) -> Transcript:
    """A tool that only passes a call on hides the real one, which the list of tools then does not name."""
    for entry in transcript.entries:
        real = [unproxied(request) for request in entry.message.requests]
        if any(real):
            entry.message.requests = [new or old for new, old in zip(real, entry.message.requests, strict=True)]
            transcript.tools = None
    return transcript


def _times(entries: Sequence[Entry]) -> list[int]:
    """Rising times: the recorded ones where there are any, and else a count."""
    now = next((entry.time_ns - _TICK for entry in entries if entry.time_ns), _TICK)
    return [now := max(now + _TICK, entry.time_ns or 0) for entry in entries]


class _Builder:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._steps: list[Step] = []
        self._threads: dict[str | None, _Thread] = {}
        self._executions: dict[str | None, str] = {}
        self._ids: set[str] = set()
        self._now = 0

    def add(self, entry: Entry, now: int) -> None:
        self._now = now
        self._thread(None, 0)
        thread = self._thread(entry.thread, entry.message.index)
        message = entry.message
        if entry.copied and message.role != "user":
            thread.unseen.append(message)
        elif message.role == "assistant":
            self._reply(thread, entry)
        elif entry.compaction:
            size = entry.usage.input_tokens if entry.usage else None
            self._steps.append(CompactionStep(**self._place(thread, message), name="compaction", size_before=size))
        else:
            if message.role == "tool":
                self._result(thread, message, entry.error)
            elif message.role == "user" and thread.agent.input is UNRECORDED:
                thread.agent.input = message.content
            thread.unseen.append(message)
        thread.last_ns = now
        thread.agent.end_ns = now + 1

    def _thread(self, key: str | None, index: int | None) -> _Thread:
        if key not in self._threads:
            if key is None:
                name, tools = self._transcript.agent, self._transcript.tools
                agent = AgentStep(id=ROOT, name=name, tools=tools, start_ns=self._now - 3, message_index=0)
            else:
                name = self._transcript.subagents.get(key, "subagent")
                agent = AgentStep(id=f"agent:{key}", name=name, start_ns=self._now - 2, message_index=index)
            self._threads[key] = _Thread(agent, last_ns=self._now - 2)
        return self._threads[key]

    def _place(self, thread: _Thread, message: Message, start_ns: int | None = None) -> dict[str, Any]:
        """The fields that put a step in its run. One message can hold several results, so ids may need a suffix."""
        step_id = f"message:{message.index}"
        if step_id in self._ids:
            step_id += f".{len(self._ids)}"
        self._ids.add(step_id)
        return {
            "id": step_id,
            "parent_id": thread.agent.id,
            "start_ns": start_ns or thread.last_ns + 1,
            "end_ns": self._now,
            "message_index": message.index,
        }

    def _reply(self, thread: _Thread, entry: Entry) -> None:
        message = entry.message
        # A sub-agent's prompt is not always in the record. An empty list would say that it was given none.
        unprompted = entry.thread is not None and thread.agent.input is UNRECORDED and not thread.unseen
        self._steps.append(
            ModelStep(
                **self._place(thread, message),
                name=entry.model or "model",
                status=Status.ERROR if entry.error else Status.OK,
                error=entry.error,
                model=entry.model,
                messages=None if unprompted else thread.unseen,
                continues=True,
                reply=None if entry.error else message,
                tools=thread.agent.tools,
                finish_reason=entry.finish_reason,
                usage=entry.usage,
                agent=message.name,
            )
        )
        thread.unseen = []
        thread.agent.output = UNRECORDED if message.requests or entry.error else message.content
        # Ids come round again in some formats, so a request that was never answered gives way to its namesake.
        for request in message.requests:
            thread.open_calls.pop(request.id, None)
        for request in message.requests:
            thread.open_calls.setdefault(request.id, deque()).append((request, self._now))

    def _result(self, thread: _Thread, message: Message, raised: Error | None) -> None:
        waiting = thread.open_calls.get(message.call_id)
        request, asked_ns = waiting.popleft() if waiting else (None, thread.last_ns)
        step = ToolStep(
            **self._place(thread, message, asked_ns + 1),
            name=request.name if request else message.name or "tool",
            call_id=message.call_id,
            input=request.arguments if request else UNRECORDED,
            output=message.content,
        )
        if raised or message.is_error:
            step.status, step.error = Status.ERROR, raised or Error(message=message.text, returned=True)
        self._executions[message.call_id] = step.id
        self._steps.append(step)

    def finish(self) -> list[Step]:
        root = self._thread(None, 0).agent
        for thread in self._threads.values():
            if any(message.role == "user" for message in thread.unseen):
                place = self._place(thread, thread.unseen[-1], thread.last_ns)
                place["end_ns"] = thread.last_ns
                self._steps.append(
                    ModelStep(**place, name="model", messages=thread.unseen, continues=True, tools=thread.agent.tools)
                )
        self._charge()
        agents = []
        for call_id, thread in self._threads.items():
            if call_id is not None:
                thread.agent.parent_id = self._executions.get(call_id, ROOT)
                agents.append(thread.agent)
        if ending := self._transcript.ending:
            root.end_ns = self._now + 2
            if ending.answer is not UNRECORDED and not root.output.text:
                root.output = ending.answer
            if ending.cancelled:
                root.status = Status.CANCELLED
            elif ending.error:
                root.status, root.error, root.limit_hit = Status.ERROR, ending.error, ending.error.cause == "limit"
            agents.append(root)
        return [*agents, *self._steps]

    def _charge(self) -> None:
        """Book the run's cost to its last model call, so that the calls add up to it."""
        remaining = self._transcript.cost_usd
        for step in reversed(self._steps if remaining else ()):
            if isinstance(step, ModelStep):
                step.usage = replace(step.usage or Usage(), cost_usd=remaining)
                remaining = 0.0
