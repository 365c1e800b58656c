"""Findings and verdicts. Their JSON is a public contract: fields may be added, never changed."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from faultside_classifier._core.opinions import HumanLabel, Judgement
from faultside_collector._runs import Gap

Outcome = Literal["running", "ok", "recovered", "failed", "interrupted", "incomplete"]
FaultSide = Literal["model", "harness", "environment", "owner", "grader", "unknown"]
Source = Literal["rule", "learned", "judge", "human"]
Stability = Literal["stable", "preview"]
Basis = Literal["structure", "wording"]


@dataclass(slots=True)
class Evidence:
    span_id: str | None
    message_index: int | None
    quote: str
    run_id: str | None = None
    """Set where the quote is from an earlier run."""


@dataclass(slots=True, kw_only=True)
class Finding:
    id: str
    """Unique in its run, and the same live, at close and in every revision."""
    mode: str
    edge: str
    fault_side: FaultSide
    component: str
    layer: str | None
    agent: str | None
    span_id: str | None
    message_index: int | None
    source: Source
    stability: Stability
    confidence: float
    recovered: bool
    summary: str
    evidence: list[Evidence]
    repair: str
    detector: str
    role: Literal["root_cause", "trigger", "consequence"] | None = None
    """Its part in the failure. A trigger or a consequence is one of the root cause."""
    subject: str | None = None
    """The tool, host, store or agent at the far end of the edge."""
    host: str | None = None
    signature: str | None = None
    """The error with ids and numbers taken out, for grouping."""
    location: str | None = None
    sent: str | None = None
    arrived: str | None = None
    """The two sides of the edge, where the finding rests on their difference."""
    basis: Basis = "structure"
    """`structure` if it would stand with every word that a person or a model wrote swapped for nonsense."""
    origin_run_id: str | None = None
    """The earlier run in which the fault was made, where this one only suffered it."""
    muted: bool = False
    """Its flaw is muted, so it does not fail the run."""


@dataclass(slots=True)
class Edit:
    """Something that the harness changed on purpose, as far as can be told."""

    item: str
    """What was changed: `request`, `instructions`, `arguments`, `result`, `history`, `answer` and so on."""
    how: str
    """`masked`, `normalised`, `summarised`, `windowed`, `cut` and so on. Both come from short, fixed lists."""
    subject: str | None
    span_id: str | None
    message_index: int | None
    declared: bool = False
    """The harness says that it does this, in its code or in the settings file."""


@dataclass(slots=True)
class EdgeCount:
    edge: str
    caller: str
    callee: str
    calls: int
    faults: int


@dataclass(slots=True, kw_only=True)
class Verdict:
    run_id: str
    service: str
    outcome: Outcome
    fault_side: FaultSide | None = None
    risk: float = 0.0
    reported_outcome: Literal["success", "failure"] | None = None
    root_cause: Finding | None = None
    muted_cause: Finding | None = None
    """What would have been the root cause, had its flaw not been muted."""
    findings: list[Finding] = field(default_factory=list)
    edges: list[EdgeCount] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    failure: Evidence | None = None
    """Plain evidence that the run failed, such as an error on its root or a reported outcome."""
    service_version: str | None = None
    model: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    request: str | None = None
    answer: str | None = None
    """What the owner asked in this run, and what they were told last. Both are shortened."""
    task: str | None = None
    variant: str | None = None
    started_at: float | None = None
    """Unix seconds by the agent's clock. Like `duration_s`, None for a transcript without times."""
    duration_s: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    unpriced_models: list[str] = field(default_factory=list)
    """Those whose calls `cost_usd` leaves out, for want of a price."""
    claimed_success: bool = False
    measures: dict[str, float] = field(default_factory=dict)
    """This run's share of each KPI's numerator and denominator."""
    risk_drivers: list[tuple[str, float]] = field(default_factory=list)
    """With a learned model: the features that moved `risk` most."""
    notes: list[str] = field(default_factory=list)
    """Evidence from other runs. It never changes the outcome or the side."""
    judgement: Judgement | None = None
    label: HumanLabel | None = None
    revision: int = 0

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = _ADAPTER.dump_python(self, mode="json")
        return data

    def to_json(self) -> str:
        return _ADAPTER.dump_json(self).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "Verdict":
        return _ADAPTER.validate_json(text)


_ADAPTER = TypeAdapter(Verdict)
