"""Who judges, and within which limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from faultside_classifier._feedback.triage import Triage

DEFAULT_CONTEXT_TOKENS = 12_000
DEFAULT_DAILY_TOKENS = 2_000_000
PROMPT_TOKENS = 6000
"""Room for our own instructions and schema, as `estimate_tokens` counts them."""


class BadJudge(ValueError):
    """The message is fit to show, and holds no secret."""


@dataclass(slots=True, frozen=True)
class Endpoint:
    name: str
    api: Literal["openai", "anthropic"]
    model: str
    url: str
    """Where requests are posted."""
    key: str | None = field(repr=False)
    timeout_s: float
    max_tokens: int
    temperature: float | None


@dataclass(slots=True, frozen=True)
class Panel:
    judges: Sequence[Endpoint]
    quorum: int
    context_tokens: int = DEFAULT_CONTEXT_TOKENS
    cache: Path | None = None
    """Where replies about files are kept. A server keeps them in its store."""

    def __post_init__(self) -> None:
        if not 1 <= self.quorum <= len(self.judges):
            raise BadJudge(f"the quorum is {self.quorum}, and the panel has only {len(self.judges)}")


@dataclass(slots=True, frozen=True)
class LiveJudging:
    panel: Panel
    triage: Triage = field(default_factory=Triage)
    daily_tokens: int = DEFAULT_DAILY_TOKENS

    def __post_init__(self) -> None:
        # The largest request holds the prompts, the run and three earlier replies, and allows a reply of double length.
        least = sum(PROMPT_TOKENS + self.panel.context_tokens + 5 * judge.max_tokens for judge in self.panel.judges)
        if self.daily_tokens < least:
            raise BadJudge(f"the daily budget must be at least {least:,} tokens, or a long run could never be judged")
