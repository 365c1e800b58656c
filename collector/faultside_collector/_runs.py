"""A run and its edges. Each edge holds both sides: what was sent, and what arrived."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from faultside_collector._steps import (
    UNRECORDED,
    AgentStep,
    CompactionStep,
    Content,
    Error,
    Message,
    ModelStep,
    RemoteStep,
    Step,
    ToolRequest,
    ToolStep,
)

S = TypeVar("S", bound=Step)


@dataclass(slots=True, frozen=True)
class Gap:
    """Evidence that the run lacks."""

    kind: str
    detail: str


@dataclass(slots=True, eq=False)
class Agent:
    """One invocation of an agent, with the model calls and tool calls that it made itself."""

    name: str
    step: AgentStep | None = None
    parent: "Agent | None" = field(default=None, repr=False)
    turns: list["Turn"] = field(default_factory=list, repr=False)
    calls: list["Call"] = field(default_factory=list, repr=False)
    answer: Content = UNRECORDED
    delegated: bool = False
    """It answers to another agent, not to the run's owner."""
    stopped: Step | None = field(default=None, repr=False)
    """The step that records a turn, time or cost limit stopping it."""
    interleaved: bool = False
    """It holds several conversations at once, so one turn need not follow from the one before."""


@dataclass(slots=True, eq=False)
class Turn:
    """One model call, in its place in an agent's conversation."""

    step: ModelStep
    agent: Agent = field(repr=False)
    fresh: Sequence[Message] = ()
    """Messages that the previous turn was not shown."""
    removed: Sequence[Message] = ()
    """Messages that the previous turn was shown and this one was not. Empty where the record cannot tell."""
    previous: "Turn | None" = field(default=None, repr=False)
    next: "Turn | None" = field(default=None, repr=False)
    calls: list["Call"] = field(default_factory=list, repr=False)
    remotes: list[RemoteStep] = field(default_factory=list, repr=False)
    aside: bool = False
    """Not part of the conversation: a summariser, or a model called by a tool."""


@dataclass(slots=True, eq=False)
class Call:
    """A tool call: what the model asked for, what ran, and what the model was shown of it."""

    name: str
    agent: Agent = field(repr=False)
    step: Step
    """Where the call shows in the trace: its first execution, or the model call if nothing ran."""
    turn: Turn | None = field(default=None, repr=False)
    request: ToolRequest | None = None
    executions: list[ToolStep] = field(default_factory=list)
    remotes: list[RemoteStep] = field(default_factory=list)
    delivered: Message | None = None
    reader: Turn | None = field(default=None, repr=False)
    """The first model call after it."""
    delegate: Agent | None = field(default=None, repr=False)
    """The agent that the call started."""
    rejection: Error | None = None
    """Why nothing ran, where the framework recorded that."""
    position: int = 0
    """Place in `agent.calls`."""
    hosted: bool = False
    """The provider ran it within the reply, so it is not among the `turn.calls` that the harness owes."""
    through: str | None = None
    """The tool that the model called, where that only passed the call on to the tool named here."""

    @property
    def execution(self) -> ToolStep | None:
        return self.executions[-1] if self.executions else None

    @property
    def arguments(self) -> Content:
        if self.request and self.request.arguments is not UNRECORDED:
            return self.request.arguments
        return self.executions[0].input if self.executions else UNRECORDED

    @property
    def result(self) -> Content:
        """What the model was shown, or failing that what the tool gave."""
        if self.delivered and self.delivered.content is not UNRECORDED:
            return self.delivered.content
        return self.executions[-1].output if self.executions else UNRECORDED

    @property
    def failed(self) -> bool:
        if self.rejection or (self.delivered and self.delivered.is_error):
            return True
        return bool(self.executions) and self.executions[-1].failed

    @property
    def error(self) -> Error | None:
        return self.executions[-1].error if self.executions else self.rejection


@dataclass(slots=True, eq=False)
class Handoff:
    """Work passed to a peer or a sub-agent. `arrived` and `returned` are None where the record cannot tell."""

    step: Step
    sender: Agent = field(repr=False)
    receiver_name: str
    receiver: Agent | None = field(repr=False)
    """None if the receiver was never seen to start."""
    peer: bool
    call: Call | None = field(default=None, repr=False)
    sent: Content = UNRECORDED
    received: Content = UNRECORDED
    answer: Content = UNRECORDED
    delivered: Content = UNRECORDED
    """What the sender got of the answer."""
    arrived: bool | None = None
    returned: bool | None = None


@dataclass(slots=True, eq=False)
class Compaction:
    """History that was shortened: declared through our SDK, or seen between two model calls."""

    step: Step
    """The declared compaction, else the first model call on the shortened history."""
    agent: Agent = field(repr=False)
    declared: CompactionStep | None = field(default=None, repr=False)
    turn: Turn | None = field(default=None, repr=False)
    """The first model call afterwards."""
    summarisers: Sequence[Turn] = ()
    size_before: int | None = None
    size_after: int | None = None
    kept: Sequence[str] = ()
    lost: Sequence[str] = ()
    """Text of the constraints and goals that were present before, split by whether they still are."""


@dataclass(slots=True)
class Interaction:
    """One crossing of an edge, for counting and drawing."""

    edge: str
    caller: str
    callee: str
    step: Step
    status: str


@dataclass(slots=True, eq=False)
class Run:
    id: str
    service: str
    steps: Sequence[Step]
    """In order of start, without duplicates."""
    by_id: dict[str, Step] = field(repr=False)
    children: dict[str, list[Step]] = field(repr=False)
    root: Step | None
    """None until the outermost span has ended."""
    agents: list[Agent] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    handoffs: list[Handoff] = field(default_factory=list)
    compactions: list[Compaction] = field(default_factory=list)
    interactions: list[Interaction] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    agent_of: dict[str, Agent] = field(default_factory=dict, repr=False)
    """The agent that each step ran in, by step id."""
    answer: Content = UNRECORDED
    """What the run said last to its owner."""
    last_turn: Turn | None = None
    """The last model call of the agent that had the last word."""
    partial: bool = False
    """Steps are known to be missing, so absence proves nothing."""
    transcript: bool = False
    memo: dict[object, object] = field(default_factory=dict, repr=False)
    """Analyses that several detectors share."""
    _by_class: dict[type, list[Any]] = field(default_factory=dict, repr=False)

    def of(self, kind: type[S]) -> list[S]:
        """The steps of one class, in order. The list is shared: do not change it."""
        if kind is Step:
            return cast(list[S], self.steps)
        if not self._by_class:
            for step in self.steps:
                self._by_class.setdefault(type(step), []).append(step)
        return self._by_class.get(kind, [])

    def ancestors(self, step: Step) -> Iterator[Step]:
        # The bound ends the walk on ids that form a cycle.
        for _ in range(len(self.steps)):
            parent = self.by_id.get(step.parent_id or "")
            if parent is None:
                return
            yield parent
            step = parent
