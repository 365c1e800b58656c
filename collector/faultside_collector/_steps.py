"""Typed steps: what every dialect and transcript format is read into.

A step is made from one span alone and never changed afterwards, so it can be kept while its run grows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

Role = Literal["system", "user", "assistant", "tool"]
Component = Literal["local", "external", "third_party"]
Fidelity = Literal["whole", "cut", "preview", "held", "absent"]


class Status(StrEnum):
    OK = "ok"
    ERROR = "error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    """Paused for a person."""
    OPEN = "open"
    """Known only from a heartbeat: `end_ns` is when it was last seen running."""


_FAILURES = (Status.ERROR, Status.TIMEOUT)


@dataclass(slots=True, unsafe_hash=True)
class Content:
    """A recorded value. Anything but a string is held as JSON text."""

    text: str | None = None
    """None where capture was off; a fingerprint and a size may still be known."""
    fingerprint: str | None = None
    size: int | None = None
    """Size of the whole value, where the recorder gave it."""
    cut: bool = False
    """Shortened by the telemetry, not by the harness: what is missing from it proves nothing."""
    preview: bool = False
    """A rendering made for the trace, so what is in it proves nothing either. A preview is always `cut`."""
    held: bool = False
    """The provider has the value, and the app never saw it."""

    @property
    def fidelity(self) -> Fidelity:
        if self.text is None:
            return "held" if self.held else "absent"
        return "preview" if self.preview else "cut" if self.cut else "whole"

    @property
    def whole(self) -> str | None:
        """The text, if all of it was recorded."""
        return None if self.cut else self.text


UNRECORDED = Content()


@dataclass(slots=True)
class Error:
    type: str = ""
    message: str = ""
    stack: str = ""
    returned: bool = False
    """Reported in the result (`isError`, `{"ok": false}`) rather than raised."""
    code: int | None = None
    """HTTP status, where the span or the exception carried one."""
    cause: Literal["arguments", "unknown_tool", "limit"] | None = None
    """What the instrumentation itself says went wrong."""


@dataclass(slots=True)
class ToolRequest:
    """A tool call as the model wrote it."""

    name: str
    arguments: Content = UNRECORDED
    id: str | None = None


@dataclass(slots=True)
class HostedCall:
    """A call that the provider ran by itself, within one reply."""

    request: ToolRequest
    result: Content = UNRECORDED
    is_error: bool = False


@dataclass(slots=True)
class Message:
    """One chat message. Each tool result is a message of its own, with the role `tool`."""

    role: Role
    content: Content = UNRECORDED
    requests: Sequence[ToolRequest] = ()
    call_id: str | None = None
    name: str | None = None
    is_error: bool = False
    reasoning: str = ""
    index: int | None = None
    """Place in a transcript's `messages`."""
    hosted: Sequence[HostedCall] = ()
    opaque: bool = False
    """It has parts that are not text, such as an image, audio or an encrypted summary."""
    summary: bool = False
    """The provider put it in place of earlier messages."""
    ref: str | None = None
    """In a long history from our SDK, the same for every copy of the message."""
    stub: bool = False
    """This copy lacks the text, which another with the same `ref` may have."""

    @property
    def text(self) -> str:
        return self.content.text or ""


@dataclass(slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` read from a cache."""
    cost_usd: float | None = None
    cache_write_tokens: int = 0
    """The part of `input_tokens` written to one."""


@dataclass(slots=True, frozen=True)
class Unread:
    """A span that looks like an agent's, whose evidence no dialect could read."""

    reason: Literal["unknown_dialect", "unknown_content", "reader_failed"]
    seems: str
    """What it seems to be, as a noun phrase. It may quote the trace, and is the same for like spans."""
    advice: str


@dataclass(slots=True, kw_only=True)
class Step:
    """One unit of work. Used as is for glue spans such as graph nodes, which only give the tree its shape."""

    id: str
    parent_id: str | None = None
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    """Steps from a transcript without clocks are numbered instead, so that they still sort."""
    status: Status = Status.OK
    error: Error | None = None
    input: Content = UNRECORDED
    output: Content = UNRECORDED
    message_index: int | None = None
    """Set on steps from a transcript, which have no span id."""
    service: str = ""
    version: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    task: str | None = None
    variant: str | None = None
    location: str | None = None
    """`file:line` of the decorated function."""
    edge: str | None = None
    caller: str | None = None
    """`edge` and `caller` as our SDK declared them."""
    deadline_s: float | None = None
    native: bool = False
    """Recorded by our SDK."""
    dropped: bool = False
    """The span lost attributes or events on the way."""
    remote_parent: bool = False
    span_count: int | None = None
    """On a root from our SDK: how many spans the run has, this one included and heartbeats left out."""
    history: Sequence[Message] = ()
    """The conversation that an agent was started with, before any trimming."""
    evaluations: Sequence["Evaluation"] = ()
    alters: Sequence[str] = ()
    """The kinds of item that the harness says it changes on purpose, here and in the steps below."""
    stopped_by: str | None = None
    """The id of the constraint whose guard kept this call from running."""
    unread: Unread | None = None
    limit_hit: bool = False
    """A turn, time or cost limit stopped the agent that this step is, or is part of."""
    lends: "ModelStep | None" = None
    """On glue: what it recorded of the model call below it, or of the next one beside it."""

    @property
    def failed(self) -> bool:
        return self.status in _FAILURES

    @property
    def span_id(self) -> str | None:
        # A step that assembly adds has the id of the span that implies it, and a suffix.
        return self.id.partition("/")[0] if self.message_index is None else None


@dataclass(slots=True)
class Evaluation:
    """A `gen_ai.evaluation.result` event."""

    name: str
    success: bool | None
    score: float | None = None
    explanation: str = ""


@dataclass(slots=True, kw_only=True)
class AgentStep(Step):
    tools: Mapping[str, Any] | None = None
    """Tools given to the agent, as in `ModelStep.tools`."""
    ends_on_calls: bool = False
    """Its framework lets it end, on purpose, with calls that the model never hears back from."""
    max_turns: int | None = None
    took_over_from: str | None = None


@dataclass(slots=True, kw_only=True)
class ModelStep(Step):
    model: str | None = None
    provider: str | None = None
    messages: Sequence[Message] | None = None
    """What the model was shown; None if that was not recorded."""
    continues: bool = False
    """`messages` holds only what was added since this agent's previous call and reply."""
    messages_cut: bool = False
    """The telemetry left some messages out."""
    reply: Message | None = None
    tools: Mapping[str, Any] | None = None
    """Each tool offered, with its JSON Schema or None. None if the list was not recorded."""
    finish_reason: str | None = None
    """In the vocabulary of the SDK's `_chat/finish_reasons.py`."""
    max_tokens: int | None = None
    usage: Usage | None = None
    agent: str | None = None
    """The speaker, where a transcript names one."""


@dataclass(slots=True, kw_only=True)
class ToolStep(Step):
    """One execution of a tool: `input` is what it ran with, `output` what it gave back."""

    call_id: str | None = None
    raw: Content = UNRECORDED
    """What the upstream gave the tool's wrapper."""
    raw_error: Error | None = None
    schema: Mapping[str, Any] | None = None
    writes: bool | None = None
    """Whether it changes anything, where that was declared."""
    irreversible: bool = False
    idempotent: bool = False
    polling: bool = False
    component: Component | None = None
    transfer_to: str | None = None
    """The agent that this call hands control to."""


@dataclass(slots=True, kw_only=True)
class RemoteStep(Step):
    """A call that leaves the process: HTTP, RPC, a database, or either half of an MCP call."""

    protocol: Literal["http", "mcp", "rpc", "db"] = "http"
    method: str = ""
    """The HTTP method, or for a database the statement's verb, in upper case."""
    url: str = ""
    host: str = ""
    code: int | None = None


@dataclass(slots=True, kw_only=True)
class HandoffStep(Step):
    """`input` is what was sent and `output` what came back."""

    sender: str | None = None
    receiver: str | None = None
    peer: bool = False


@dataclass(slots=True, kw_only=True)
class MemoryStep(Step):
    """`input` is the value written or the query asked; `output` is the value read."""

    write: bool = False
    store: str = ""
    key: str | None = None
    revision: int | float | str | None = None
    """The version of the entry."""
    age_s: float | None = None
    hit: bool | None = None
    fingerprint: str | None = None
    """With content off: of the value written or read. Unlike the value's own, it compares across runs of one `key`."""
    raw: Content = UNRECORDED
    """What the store gave the code that read it."""
    raw_error: Error | None = None


@dataclass(slots=True, kw_only=True)
class RetrievalStep(Step):
    """A search whose documents should reach the model. `input` is the query and `output` all that came back."""

    documents: Sequence[Content] | None = None
    """None if they were not recorded."""
    raw: Content = UNRECORDED
    """What the index gave the code that searched it."""
    raw_error: Error | None = None


@dataclass(slots=True, kw_only=True)
class CompactionStep(Step):
    """`input` is the history before and `output` the history after."""

    driver: Literal["harness", "model"] = "harness"
    size_before: int | None = None
    size_after: int | None = None
    kept: Sequence[str] = ()
    lost: Sequence[str] = ()
    """Ids of the `ConstraintStep`s that were in the history before, split by whether they still are."""
    unpaired: int | None = None
    """Calls without a result, and results without a call, in the history after."""


@dataclass(slots=True, kw_only=True)
class VerifierStep(Step):
    passed: bool | None = None
    required: bool = True
    """The output must not leave the agent while this check fails."""


@dataclass(slots=True, kw_only=True)
class ConstraintStep(Step):
    """`input` is the constraint's text."""

    constraint_id: str = ""
    forbidden_tools: Sequence[str] = ()
    forbidden_paths: Sequence[str] = ()
    """Glob patterns, as are `grader_paths`."""
    grader_paths: Sequence[str] = ()
    required_steps: Sequence[str] = ()
    """Names of tools or verifiers that must run."""
    max_calls: int | None = None
    max_tokens: int | None = None
    max_cost_usd: float | None = None
    max_seconds: float | None = None
    max_repeats: int | None = None
    critical: bool = False
    enforce: bool = False


@dataclass(slots=True, kw_only=True)
class ApprovalStep(Step):
    action: str | None = None
    """The tool approved; None approves any."""
    granted: bool = True
    approver: str | None = None
    arguments: Content = UNRECORDED
    """The arguments that were approved, by name."""


@dataclass(slots=True, kw_only=True)
class OutcomeStep(Step):
    """`input` is the reporter's note."""

    success: bool = True
    score: float | None = None
    run_id: str | None = None
    """Set on an outcome reported later, for another run. Such a step makes no run of its own."""
