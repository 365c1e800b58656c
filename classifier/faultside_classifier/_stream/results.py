"""What a transaction did. Nothing is counted or exported until it has committed."""

import traceback
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from faultside._redaction import redact_text
from faultside_classifier._core.verdict import Finding
from faultside_classifier._feedback.joining import News
from faultside_classifier._store import Session, traces
from faultside_classifier._stream.conclusion import Conclusion
from faultside_collector._steps import Unread

SpanFate = Literal["stored", "duplicate", "heartbeat", "over_limit", "log_records", "forgotten"]
Trouble = Literal["record", "span", "run"]
"""What was set aside."""

_MAX_NOTED = 100


@dataclass(slots=True)
class Results:
    now: float
    noting: bool = True
    """Whether what is set aside is written to the quarantine."""
    spans: Counter[SpanFate] = field(default_factory=Counter)
    unread: Counter[tuple[str, Unread]] = field(default_factory=Counter)
    """By service and kind."""
    closings: Counter[str] = field(default_factory=Counter)
    troubles: Counter[Trouble] = field(default_factory=Counter)
    first_trouble: str | None = None
    split_traces: int = 0
    findings: list[tuple[str, str, list[Finding]]] = field(default_factory=list)
    """Service, run and the findings that were not stored before."""
    closed: list[tuple[Conclusion, bool]] = field(default_factory=list)
    """With whether it is the run's first close."""
    feedback: list[News] = field(default_factory=list)

    def set_aside(self, session: Session, trouble: Trouble, origin: str, error: Exception | str) -> None:
        """All are counted, but a flood of them does not fill the store."""
        self.troubles[trouble] += 1
        if self.noting and self.troubles.total() <= _MAX_NOTED:
            self.first_trouble = self.first_trouble or f"{origin}: {describe(error)!r}"
            traces.set_aside(session, trouble, origin, describe(error), self.now)


def describe(error: Exception | str) -> str:
    if isinstance(error, str):
        return redact_text(error)[:500]
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" ({Path(frame.filename).name}:{frame.lineno})" for frame in frames)
    return redact_text(f"{type(error).__name__}: {error}")[:500] + place
