"""The kinds of evidence that detectors need: how to tell that a run has each, and how to get it recorded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from faultside_classifier._core.detector import Detector, Need
from faultside_collector._runs import Compaction, Handoff, Run
from faultside_collector._steps import (
    UNRECORDED,
    AgentStep,
    ApprovalStep,
    CompactionStep,
    ConstraintStep,
    Content,
    HandoffStep,
    MemoryStep,
    RemoteStep,
    RetrievalStep,
    ToolStep,
    VerifierStep,
)


@dataclass(slots=True, frozen=True)
class Kind:
    title: str
    shown_by: Callable[[Run], bool | None]
    """True if the run has it and False if the run should have. None if the run had no occasion to."""


def _is_off(run: Run) -> bool:
    return any(gap.kind == "content_off" for gap in run.gaps)


def is_unread(run: Run) -> bool:
    """Its model calls have content, in a form that no dialect reads."""
    return any(turn.step.unread for turn in run.turns) or (not run.turns and any(step.unread for step in run.steps))


def _content(run: Run) -> bool | None:
    return not (_is_off(run) or is_unread(run)) if run.turns or run.calls else None


def _kept(run: Run, values: Iterable[Content]) -> bool:
    """One side of an edge, in a span of its own. A transcript has one copy for both sides.

    With content off, the span is all that there is to go by. Its content is asked for separately.
    """
    return not run.transcript and any(value.whole is not None or _is_off(run) for value in values)


def _prompts(run: Run) -> bool | None:
    shown = (turn.step for turn in run.turns if not (turn.step.continues or turn.step.messages_cut))
    return _kept(run, (step.messages[-1].content if step.messages else UNRECORDED for step in shown))


def _tool_runs(run: Run) -> list[ToolStep]:
    """Without those that assembly only inferred."""
    return [step for call in run.calls for step in call.executions if run.by_id.get(step.id) is step]


def _tool_spans(run: Run) -> bool | None:
    return not run.transcript and bool(_tool_runs(run)) if run.calls else None


def _tool_values(run: Run) -> bool | None:
    ran = _tool_runs(run)
    if not run.calls or (ran and all(step.failed for step in ran)):
        return None
    return _kept(run, (step.output for step in ran))


def _answers(run: Run) -> bool | None:
    agents = run.of(AgentStep)
    return None if any(step.failed for step in agents) else _kept(run, (step.output for step in agents))


def _tool_list(run: Run) -> bool | None:
    listed = any(turn.step.tools for turn in run.turns) or any(agent.step and agent.step.tools for agent in run.agents)
    return listed or (False if run.calls else None)


def _raw_results(run: Run) -> bool | None:
    return any(step.raw is not UNRECORDED or step.raw_error for step in run.of(ToolStep)) or None


def _declarations(run: Run) -> bool | None:
    return any(s.irreversible or s.idempotent or s.polling or s.component for s in run.of(ToolStep)) or None


def _reasoning(run: Run) -> bool | None:
    return any(turn.step.reply and turn.step.reply.reasoning for turn in run.turns) or None


KINDS: dict[Need, Kind] = {
    "content": Kind("message content", _content),
    "prompts": Kind("each model call's whole prompt", _prompts),
    "requests": Kind("the agent's input", lambda run: _kept(run, (step.input for step in run.of(AgentStep)))),
    "answers": Kind("the agent's output", _answers),
    "tool_list": Kind("the list of tools offered", _tool_list),
    "tool_spans": Kind("a span for each tool call", _tool_spans),
    "tool_values": Kind("what tools returned", _tool_values),
    "remote_calls": Kind("tools' HTTP calls", lambda run: any(call.remotes for call in run.calls) or None),
    "raw_results": Kind("raw upstream results", _raw_results),
    "declarations": Kind("tool declarations", _declarations),
    "constraints": Kind("declared constraints", lambda run: bool(run.of(ConstraintStep)) or None),
    "approvals": Kind("approvals", lambda run: bool(run.of(ApprovalStep)) or None),
    "memory": Kind("memory reads and writes", lambda run: bool(run.of(MemoryStep)) or None),
    "retrievals": Kind("retrieved documents", lambda run: bool(run.of(RetrievalStep)) or None),
    "handoffs": Kind("handoffs", lambda run: bool(run.handoffs) or None),
    "compactions": Kind("compactions", lambda run: bool(run.compactions) or None),
    "verifiers": Kind("verifier results", lambda run: bool(run.of(VerifierStep)) or None),
    "heartbeats": Kind("heartbeats", lambda run: any(step.native for step in run.steps)),
    "reasoning": Kind("the model's reasoning", _reasoning),
}

_IMPLIED: dict[type, Need] = {
    Handoff: "handoffs",
    HandoffStep: "handoffs",
    Compaction: "compactions",
    CompactionStep: "compactions",
    MemoryStep: "memory",
    RetrievalStep: "retrievals",
    VerifierStep: "verifiers",
    ConstraintStep: "constraints",
    ApprovalStep: "approvals",
    RemoteStep: "remote_calls",
}


def needs_of(detector: Detector) -> frozenset[Need]:
    """What it declares, and the kind of step that it looks at."""
    return frozenset([*detector.needs, *filter(None, [_IMPLIED.get(detector.on)])])


def titles(needs: Iterable[Need]) -> list[str]:
    wanted = set(needs)
    return [kind.title for need, kind in KINDS.items() if need in wanted]


@dataclass(slots=True, frozen=True)
class Change:
    """One change to an agent's instrumentation."""

    id: str
    gives: tuple[Need, ...]
    how: str
    condition: str | None = None
    """For a part that the agent may not have. Traces cannot tell an absent part from an unrecorded one."""


CAPTURE_CONTENT = Change(
    "capture_content",
    ("content",),
    "Turn content capture on: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, or use your "
    "instrumentation's own switch, which docs/stacks.md names. If it sends content as log records, export those here.",
)
READ_CONTENT = Change(
    "read_content",
    ("content", "prompts"),
    "The content is recorded, in a form that faultside does not read. Map its attributes in the settings file, or add "
    'a dialect: see "Your own instrumentation" in docs/stacks.md.',
)
"""Takes the place of `CAPTURE_CONTENT`."""
CHANGES = (
    CAPTURE_CONTENT,
    Change(
        "decorate_model_calls",
        ("prompts",),
        "Put @faultside.llm on the function that calls the model, so that each call shows all that it was sent.",
    ),
    Change(
        "decorate_agent",
        ("requests", "answers"),
        "Put @faultside.agent on the function that takes the request and returns the answer.",
    ),
    Change(
        "list_tools",
        ("tool_list",),
        "Record the tools offered to the model: put @faultside.llm on the function that calls it, or set "
        "gen_ai.tool.definitions on its spans. In a chat transcript, keep the request's `tools` beside `messages`.",
    ),
    Change(
        "trace_http",
        ("remote_calls",),
        "Trace the HTTP client that your tools use, with opentelemetry-instrumentation-httpx or -requests, so that an "
        "upstream error shows even where the tool hides it. If those spans make traces of their own, open one span "
        "around the whole run.",
    ),
    Change(
        "decorate_tools",
        ("declarations", "raw_results", "heartbeats", "tool_spans", "tool_values"),
        "Put @faultside.tool on your tools. Declare those that are irreversible, idempotent or polling, give slow "
        "ones a deadline, and call faultside.record(raw=...) in those that reshape an upstream's result.",
    ),
    Change(
        "declare_constraints",
        ("constraints",),
        "Call faultside.constraint(...) for each rule that the agent must keep: forbidden tools and paths, required "
        "steps, budgets.",
    ),
    Change("decorate_verifiers", ("verifiers",), "Put @faultside.verifier on the checks of the agent's output."),
    Change(
        "record_approvals",
        ("approvals", "declarations"),
        "Declare those tools with @faultside.tool(irreversible=True), and call faultside.approval(...) on each answer.",
        "If some actions need a sign-off",
    ),
    Change(
        "decorate_memory",
        ("memory",),
        "Put @faultside.memory_read and @faultside.memory_write on the functions that use it.",
        "If the agent has a memory",
    ),
    Change(
        "decorate_retrieval",
        ("retrievals",),
        "Put @faultside.retrieval on the function that searches.",
        "If the agent is given documents from a search",
    ),
    Change(
        "decorate_handoffs",
        ("handoffs",),
        "Put @faultside.handoff on the function that passes it.",
        "If work passes between agents",
    ),
    Change(
        "decorate_compaction",
        ("compactions",),
        "Put @faultside.compaction on the function that does it.",
        "If history is ever trimmed or summarised",
    ),
    Change("record_reasoning", ("reasoning",), "Keep it in the recorded replies.", "If the model shows its reasoning"),
)

GAP_REMEDIES = {
    "no_root": "Flush spans before the process exits, and export the whole run.",
    "missing_spans": "Send every process's spans to one place, and sample after faultside, not before.",
    "dropped_attributes": "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT from 128.",
    "content_cut": "Raise the recorder's size limit, such as OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
    "no_model_calls": "Put @faultside.llm on the function that calls the model, or instrument its client.",
    "no_prompt": "Keep the first user message in the recording.",
}
"""For the gaps that no entry of `CHANGES` closes."""
