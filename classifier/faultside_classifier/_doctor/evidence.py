"""The kinds of evidence that detectors need: how to tell that a run has each, and how to get it recorded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from faultside_classifier._core.detector import Detector, Need
from faultside_collector._runs import Compaction, Handoff, Run
from faultside_collector._steps import (
    UNRECORDED,
    ApprovalStep,
    CompactionStep,
    ConstraintStep,
    HandoffStep,
    MemoryStep,
    RemoteStep,
    ToolStep,
    VerifierStep,
)


@dataclass(slots=True, frozen=True)
class Kind:
    title: str
    shown_by: Callable[[Run], bool | None]
    """True if the run has it and False if the run should have. None if the run had no occasion to."""


def _content(run: Run) -> bool | None:
    return all(gap.kind != "content_off" for gap in run.gaps) if run.turns or run.calls else None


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
    "tool_list": Kind("the list of tools offered", _tool_list),
    "remote_calls": Kind("tools' HTTP calls", lambda run: any(call.remotes for call in run.calls) or None),
    "raw_results": Kind("raw upstream results", _raw_results),
    "declarations": Kind("tool declarations", _declarations),
    "constraints": Kind("declared constraints", lambda run: bool(run.of(ConstraintStep)) or None),
    "approvals": Kind("approvals", lambda run: bool(run.of(ApprovalStep)) or None),
    "memory": Kind("memory reads and writes", lambda run: bool(run.of(MemoryStep)) or None),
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


CHANGES = (
    Change(
        "capture_content",
        ("content",),
        "Turn content capture on: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true, or undo your "
        "instrumentation's own switch, such as TRACELOOP_TRACE_CONTENT=false or OPENINFERENCE_HIDE_INPUTS=true.",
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
        ("declarations", "raw_results", "heartbeats"),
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
