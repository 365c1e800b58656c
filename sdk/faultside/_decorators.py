"""The decorators.

All take `name` (by default the function's), `version` (by default the service's), `deadline` (seconds after which an
open call counts as hung; nothing is interrupted) and `edge`. `alters` names the kinds of item that the harness changes
on purpose, in the call and beneath it, so that such a change is no fault.
"""

from collections.abc import Iterable

from faultside._blocks import Block, Decorator
from faultside._facts import Component, Driver, Edge, Item
from faultside._kinds.agents import AgentCall, HandoffCall, VerifierCall
from faultside._kinds.compaction import CompactionCall
from faultside._kinds.memory import MemoryRead, MemoryWrite
from faultside._kinds.models import ModelCall
from faultside._kinds.retrieval import RetrievalCall
from faultside._kinds.tools import ToolCall


@Decorator
def agent(
    name: str | None = None,
    *,
    conversation_id: str | None = None,
    user_id: str | int | None = None,
    task: str | None = None,
    variant: str | None = None,
    alters: Item | Iterable[Item] | None = None,
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """An agent: what it was asked and what it answered. The outermost one is the run.

    `conversation_id` ties runs together, and `user_id` names the end user. `task` and `variant` let
    `faultside compare` pair runs up.
    """
    return Block(AgentCall, dict(locals()))


@Decorator
def llm(
    name: str | None = None,
    *,
    model: str | None = None,
    provider: str | None = None,
    prices: tuple[float, float] | tuple[float, float, float] | tuple[float, float, float, float] | None = None,
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """A model call: messages, tools offered, reply and usage, from the providers' objects and streams.

    `prices` are USD per million tokens: input, output and, if they differ, cached input and cache writes.
    """
    return Block(ModelCall, dict(locals()))


@Decorator
def tool(
    name: str | None = None,
    *,
    writes: bool | None = None,
    irreversible: bool = False,
    idempotent: bool = False,
    polling: bool = False,
    component: Component | None = None,
    alters: Item | Iterable[Item] | None = None,
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """A tool: its arguments, its result, and an error that it raises or returns.

    `writes` says whether it changes anything. An `irreversible` tool is checked against `approval()` events. An
    `idempotent` one may safely run twice, and a `polling` one is meant to be called again and again. `component` says
    what is behind it.
    """
    return Block(ToolCall, dict(locals()))


@Decorator
def handoff(
    name: str | None = None,
    *,
    to: str | None = None,
    sender: str | None = None,
    peer: bool = False,
    alters: Item | Iterable[Item] | None = None,
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """Work passed to another agent: what was sent and what came back.

    The receiver is a sub-agent, which answers to the sender, unless it is a `peer`, which takes over.
    """
    return Block(HandoffCall, dict(locals()))


@Decorator
def memory_read(
    name: str | None = None,
    *,
    store: str | None = None,
    alters: Item | Iterable[Item] | None = None,
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """A read from memory: the key or query, the value, its revision and age, and whether anything was found."""
    return Block(MemoryRead, dict(locals()))


@Decorator
def memory_write(
    name: str | None = None,
    *,
    store: str | None = None,
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """A write to memory: the key, the value and its revision."""
    return Block(MemoryWrite, dict(locals()))


@Decorator
def retrieval(
    name: str | None = None,
    *,
    alters: Item | Iterable[Item] | None = None,
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """A search whose documents should reach the model: the query, and the text of each document found."""
    return Block(RetrievalCall, dict(locals()))


@Decorator
def compaction(
    name: str | None = None,
    *,
    driver: Driver = "harness",
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """History being shortened: sizes, which constraints survived, and whether calls and results still pair up.

    `driver` is who decided what to keep.
    """
    return Block(CompactionCall, dict(locals()))


@Decorator
def verifier(
    name: str | None = None,
    *,
    required: bool = True,
    version: str | None = None,
    deadline: float | None = None,
    edge: Edge | None = None,
) -> Block:
    """A check on an agent's work. It fails by returning False or by raising AssertionError.

    The agent's output must not leave while a `required` check fails.
    """
    return Block(VerifierCall, dict(locals()))
