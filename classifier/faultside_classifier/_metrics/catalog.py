"""The name, labels and meaning of every metric about runs. These names are public: add to them, never change them."""

from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.kpis import MEASURES


@dataclass(slots=True, frozen=True, eq=False)
class Family:
    name: str
    labels: tuple[str, ...]
    """`service`, then the labels whose values come from traces, then those with a fixed set of values."""
    help: str
    kind: Literal["counter", "gauge", "histogram"] = "counter"
    buckets: tuple[float, ...] = ()


_RELEASE = ("service", "version", "model")

RUNS = Family(
    "faultside_runs_total", ("service", "outcome", "fault_side", "basis"), "Runs, each counted when it first closes"
)
FINDINGS = Family(
    "faultside_findings_total",
    ("service", "mode", "edge", "fault_side", "source", "stability", "basis"),
    "Findings, counted as they appear",
)
MUTED_FINDINGS = Family("faultside_muted_findings_total", FINDINGS.labels, "Findings of muted flaws, counted apart")
MUTED_RUNS = Family(
    "faultside_muted_runs_total",
    ("service", "mode", "fault_side"),
    "Runs that a muted flaw would have failed, by that cause",
)
FLAW_RUNS = Family(
    "faultside_flaw_runs_total",
    ("service", "flaw", "fault_side", "basis"),
    "Failed runs by flaw, less those that were muted when they closed",
)
FLAW_MUTED = Family("faultside_flaw_muted", ("service", "flaw"), "1 for each flaw that is muted now", "gauge")
EDITS = Family(
    "faultside_edits_total",
    (*_RELEASE, "item", "how", "declared"),
    "Runs in which the harness changed an item on purpose, once for each kind of edit",
)
GUARD_STOPS = Family(
    "faultside_guard_stops_total",
    ("service", "callee", "fault_side"),
    "Calls that a guard kept from running, by the side that made the call",
)
INTERACTIONS = Family(
    "faultside_interactions_total", ("service", "caller", "callee", "edge", "status"), "Crossings of an edge"
)
RELEASE_RUNS = Family(
    "faultside_release_runs_total", (*_RELEASE, "outcome", "fault_side"), "Closed runs by service version and model"
)
FAILED_RUNS = Family(
    "faultside_failed_runs_total",
    (*_RELEASE, "fault_side", "basis", "mode", "edge", "layer"),
    "Failed runs by root cause",
)
TOKENS = Family("faultside_tokens_total", (*_RELEASE, "fault_side", "direction"), "Tokens, by how their run ended")
COST = Family("faultside_cost_usd_total", (*_RELEASE, "fault_side"), "Cost in US dollars, by how the run ended")
RUN_DURATION = Family(
    "faultside_run_duration_seconds",
    _RELEASE,
    "Duration of runs",
    "histogram",
    (0.25, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600),
)
TOOL_CALLS = Family("faultside_tool_calls_total", ("service", "tool", "result"), "Tool executions that ended")
TOOL_DURATION = Family(
    "faultside_tool_duration_seconds",
    ("service", "tool"),
    "Duration of tool executions",
    "histogram",
    (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120),
)
CONSTRAINT_CHECKS = Family(
    "faultside_constraint_checks_total",
    ("service", "caller", "agent", "result"),
    "Checkable constraints, by the agent that they bound and who called it",
)
TRIAL_SETS = Family("faultside_trial_sets_total", (*_RELEASE, "k"), "Sets of k runs of one task")
TRIAL_SETS_PASSED = Family(
    "faultside_trial_sets_passed_total", (*_RELEASE, "k"), "Sets of k runs of one task that all succeeded"
)
LATE_OUTCOMES = Family(
    "faultside_late_outcomes_total",
    ("service", "outcome", "reported"),
    "Outcomes reported after the close, beside the outcome that the run closed with",
)
EVIDENCE_GAPS = Family("faultside_evidence_gaps_total", ("service", "kind"), "Closed runs that lack a kind of evidence")
OPEN_RUNS = Family("faultside_open_runs", ("service",), "Runs that have not closed yet", "gauge")
SERVICE_SEEN = Family(
    "faultside_service_first_seen_timestamp_seconds",
    ("service",),
    "When this process began to count for the service",
    "gauge",
)
RELEASE_SEEN = Family(
    "faultside_release_first_seen_timestamp_seconds",
    _RELEASE,
    "When this process first closed a run of the version and model",
    "gauge",
)

# Measures that one of the metrics above already holds, with the label matcher that picks each out.
DERIVED: dict[str, tuple[str, str]] = {
    "runs": (RELEASE_RUNS.name, ""),
    "decided_runs": (RELEASE_RUNS.name, 'outcome=~"ok|recovered|failed"'),
    "successes": (RELEASE_RUNS.name, 'outcome=~"ok|recovered"'),
    "failures": (RELEASE_RUNS.name, 'outcome="failed"'),
    "harness_failures": (RELEASE_RUNS.name, 'fault_side="harness"'),
    "unknown_failures": (RELEASE_RUNS.name, 'fault_side="unknown"'),
    "troubled_runs": (RELEASE_RUNS.name, 'outcome=~"recovered|failed"'),
    "recovered_runs": (RELEASE_RUNS.name, 'outcome="recovered"'),
    "constraints": (CONSTRAINT_CHECKS.name, ""),
    "constraints_kept": (CONSTRAINT_CHECKS.name, 'result="kept"'),
    "tokens": (TOKENS.name, ""),
    "cost_usd": (COST.name, ""),
    "run_seconds": (f"{RUN_DURATION.name}_sum", ""),
    "tool_calls": (TOOL_CALLS.name, ""),
    "tool_errors": (TOOL_CALLS.name, 'result="error"'),
    "tool_seconds": (f"{TOOL_DURATION.name}_sum", ""),
}
BY_MEASURE = {
    name: Family(f"faultside_{name}_total", _RELEASE, meaning)
    for name, meaning in MEASURES.items()
    if name not in DERIVED
}

FAMILIES = (
    RUNS,
    FINDINGS,
    INTERACTIONS,
    RELEASE_RUNS,
    FAILED_RUNS,
    FLAW_RUNS,
    FLAW_MUTED,
    MUTED_RUNS,
    MUTED_FINDINGS,
    EDITS,
    GUARD_STOPS,
    TOKENS,
    COST,
    RUN_DURATION,
    TOOL_CALLS,
    TOOL_DURATION,
    CONSTRAINT_CHECKS,
    TRIAL_SETS,
    TRIAL_SETS_PASSED,
    LATE_OUTCOMES,
    EVIDENCE_GAPS,
    OPEN_RUNS,
    SERVICE_SEEN,
    RELEASE_SEEN,
    *BY_MEASURE.values(),
)


def source(measure: str) -> tuple[str, str]:
    """The metric that holds a measure, and the label matcher that picks it out."""
    return DERIVED.get(measure) or (BY_MEASURE[measure].name, "")
