"""What judges and people say about a run. It is kept beside our verdict, and its JSON is as public as the verdict's."""

from dataclasses import dataclass, field
from typing import Literal

Answer = Literal["failure", "no_failure", "cannot_tell"]
Problem = Literal["refused", "cut", "malformed", "uncited", "too_long", "unavailable"]


@dataclass(slots=True, kw_only=True)
class Vote:
    """One judge's answer, or the reason that it has none."""

    judge: str
    answer: Answer | None = None
    mode: str | None = None
    fault_side: str | None = None
    problem: Problem | None = None
    detail: str = ""
    """The judge's one-sentence summary, or what went wrong."""


@dataclass(slots=True, kw_only=True)
class Judgement:
    """A panel's decision. With `failure`, the verdict also has a finding whose source is `judge`."""

    answer: Literal["failure", "no_failure", "abstained"]
    agreed: int
    """The most judges that gave one answer."""
    quorum: int
    votes: list[Vote] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class HumanLabel:
    """What a person says of a run. With a `mode`, the verdict also has a finding whose source is `human`."""

    failed: bool
    fault_side: str | None = None
    mode: str | None = None
    span_id: str | None = None
    message_index: int | None = None
    confirmed: bool = False
    """The person agreed with the label that they were shown."""
    by: str | None = None
    note: str = ""
    at: float = 0.0
    """Unix seconds."""
    undone_at: float | None = None
    """A label that was taken back stays in its run's history, and counts for nothing."""
