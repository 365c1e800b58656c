"""Classifies agent runs. The names here are what a detector or a dialect of your own needs; see docs/settings.md."""

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_collector._dialects.dialect import dialect
from faultside_collector._runs import Agent, Call, Compaction, Handoff, Run, Turn
from faultside_collector._spans import Span
from faultside_collector._steps import (
    AgentStep,
    Content,
    MemoryStep,
    Message,
    ModelStep,
    RemoteStep,
    RetrievalStep,
    Step,
    ToolStep,
    VerifierStep,
)

__all__ = [
    "Agent",
    "AgentStep",
    "Call",
    "Compaction",
    "Content",
    "Finding",
    "Handoff",
    "Hit",
    "MemoryStep",
    "Message",
    "ModelStep",
    "RemoteStep",
    "RetrievalStep",
    "Run",
    "Span",
    "Step",
    "ToolStep",
    "Turn",
    "Verdict",
    "VerifierStep",
    "detector",
    "dialect",
]
