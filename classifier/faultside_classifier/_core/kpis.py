"""Every KPI, in one table. Metrics, alerts, dashboards, docs and the overview page all derive from it.

A KPI is a ratio of two measures. Each run carries its share of them in `Verdict.measures`, so a KPI over any set of
runs, time window or number of classifiers is one sum divided by another.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.measures import MEASURES, late_measures, measure

__all__ = ["KPIS", "MEASURES", "Kpi", "late_measures", "measure"]


@dataclass(slots=True, frozen=True)
class Kpi:
    name: str
    title: str
    group: Literal["faults", "coordination", "clear"]
    numerator: str
    denominator: str
    """Both are keys of `MEASURES`."""
    better: Literal["higher", "lower"] | None
    reading: str
    unit: Literal["ratio", "seconds", "usd", "tokens"] = "ratio"

    def value(self, totals: Mapping[str, float]) -> float | None:
        """The KPI over summed measures. With nothing under it, a ratio has no value."""
        below = totals.get(self.denominator, 0)
        return totals.get(self.numerator, 0) / below if below else None


# fmt: off
_TABLE = (
    Kpi("harness_fault_rate", "Harness fault rate", "faults", "harness_failures", "decided_runs", "lower",
        "Runs that the code around the model failed. This is the rate that pages."),
    Kpi("unknown_share", "Failures left unknown", "faults", "unknown_failures", "failures", "lower",
        "Failed runs with no side named. If it is high, `faultside doctor` says which evidence is missing."),
    Kpi("handoff_success", "Handoff success", "coordination", "handoffs_succeeded", "handoffs", "higher",
        "Handoffs that arrived whole and were answered. A drop points at a history filter or a wrapper."),
    Kpi("context_retention", "Context retention", "coordination", "context_items_kept", "context_items", "higher",
        "Constraints and goals that survive a compaction, a handoff or a turn. Below 100%, agents lack their rules."),
    Kpi("faulty_conversations", "Conversations with a fault", "coordination", "faulty_conversations", "conversations",
        "lower", "Conversations in which a turn failed. Users meet this rate, which is higher than that of runs."),
    Kpi("corrected_turns", "Turns corrected or repeated", "coordination", "corrected_turns", "follow_up_turns", "lower",
        "Turns that the user corrected, asked for again or rejected. These show wrong answers that no rule sees."),
    Kpi("instruction_adherence", "Instruction adherence", "coordination", "constraints_kept", "constraints", "higher",
        "Checkable constraints that were kept. If it falls while retention holds, look at the model."),
    Kpi("verification_coverage", "Verification coverage", "coordination", "agent_outputs_verified", "agent_outputs",
        "higher", "Agent outputs that passed a verifier before they left. The rest went out unchecked."),
    Kpi("false_success", "False success rate", "coordination", "false_successes", "known_failures", "lower",
        "Failed runs that said they had succeeded. These are the failures that users find first."),
    Kpi("coordination_token_overhead", "Coordination overhead in tokens", "coordination", "coordination_tokens",
        "tokens", "lower", "Tokens spent on delegating and summarising instead of on the work."),
    Kpi("coordination_time_overhead", "Coordination overhead in time", "coordination", "coordination_seconds",
        "run_seconds", "lower", "Time spent on delegating, handing over and compacting instead of on the work."),
    Kpi("outcome_closure", "Outcome closure", "coordination", "outcomes_reported", "runs", "higher",
        "Runs whose real outcome was reported back. Where it is low, `ok` only means that no failure was seen."),
    Kpi("recovery", "Recovery rate", "coordination", "recovered_runs", "troubled_runs", "higher",
        "Runs that met a fault and overcame it. A drop means that faults which used to pass now end runs."),
    Kpi("tool_errors", "Tool error rate", "coordination", "tool_errors", "tool_calls", "lower",
        "Tool executions that raised, timed out or returned an error. Errors that a wrapper hides are not in it."),
    Kpi("tool_latency", "Mean tool latency", "coordination", "tool_seconds", "tool_calls", "lower",
        "The time that a tool execution takes. A rise often comes before timeouts.", "seconds"),
    Kpi("memory_hits", "Memory hit rate", "coordination", "memory_hits", "memory_reads", "higher",
        "Reads that found something. A sudden drop means lost writes or changed keys."),
    Kpi("memory_staleness", "Memory stale rate", "coordination", "memory_stale_hits", "memory_hits", "lower",
        "Hits that returned an older version than had been written. Above zero, a cache or index lags."),
    Kpi("compaction_ratio", "Compaction ratio", "coordination", "compaction_output_size", "compaction_input_size", None,
        "The size of the history after compaction, as a share of its size before. Read it beside context retention."),
    Kpi("cost_per_success", "Cost per accepted completion", "clear", "cost_usd", "priced_successes", "lower",
        "The cost of all runs, failed ones too, for each run that succeeded.", "usd"),
    Kpi("tokens_per_success", "Tokens per accepted completion", "clear", "tokens", "successes", "lower",
        "The tokens of all runs, failed ones too, for each run that succeeded.", "tokens"),
    Kpi("within_sla", "Latency within the SLA", "clear", "runs_within_sla", "timed_runs", "higher",
        "Runs that finished within the service's SLA, which the settings file sets."),
    Kpi("efficacy", "Efficacy", "clear", "successes", "decided_runs", "higher",
        "Runs in which no failure was seen or reported. It is an upper bound unless outcome closure is high."),
    Kpi("assurance", "Assurance", "clear", "critical_actions_compliant", "critical_actions", "higher",
        "Irreversible calls and critical constraints with no violation. Anything below 100% deserves a look."),
)
# fmt: on

KPIS: dict[str, Kpi] = {kpi.name: kpi for kpi in _TABLE}
