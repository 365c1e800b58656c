"""Decorators that record both sides of each interaction in an agent, as OpenTelemetry spans."""

from faultside._blocks import Call
from faultside._carrier import carrier, carry, resume
from faultside._configure import Stats, configure, flush, stats
from faultside._decorators import agent, compaction, handoff, llm, memory_read, memory_write, retrieval, tool, verifier
from faultside._events import approval, constraint, outcome, record, run_id
from faultside._state import Stopped

__all__ = [
    "Call",
    "Stats",
    "Stopped",
    "agent",
    "approval",
    "carrier",
    "carry",
    "compaction",
    "configure",
    "constraint",
    "flush",
    "handoff",
    "llm",
    "memory_read",
    "memory_write",
    "outcome",
    "record",
    "resume",
    "retrieval",
    "run_id",
    "stats",
    "tool",
    "verifier",
]
