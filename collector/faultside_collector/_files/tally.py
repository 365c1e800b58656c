"""How far a reading has got, and what it passed over."""

from collections import Counter
from dataclasses import dataclass, field

from faultside_collector._files.problems import Problem
from faultside_collector._steps import Unread

MOST_KINDS = 100
"""Of unread spans, whose descriptions come from the input."""


@dataclass(slots=True)
class Tally:
    total_bytes: int | None = None
    """None where a pipe is read."""
    read_bytes: int = 0
    gathered: int = 0
    """Traces and sessions, which become runs once all input is read."""
    finished: int = 0
    """How many of those have."""
    skipped_files: list[str] = field(default_factory=list)
    """Found in a folder, and not traces."""
    lookalikes: list[Problem] = field(default_factory=list)
    """Found in a folder, and unreadable although they look like an agent's."""
    empty_files: list[str] = field(default_factory=list)
    unread: Counter[Unread] = field(default_factory=Counter)
    """Spans that look like an agent's, and that no dialect reads."""
    other_traces: int = 0
    """Traces with no agent, model or tool span."""
    logs_alone: int = 0
    """Traces of which there are log records, and no spans."""
    other_records: int = 0
    """Other logs, metrics, and the notices and partial messages of command-line agents."""
    repeats: int = 0
    """Transcripts that had been read already."""
    late_outcomes: dict[str, tuple[int, bool]] = field(default_factory=dict)
    """The time and success of the latest outcome that was reported for a run from outside it, by run id."""

    def note_outcome(self, run_id: str, time_ns: int, success: bool) -> None:
        self.late_outcomes[run_id] = max((time_ns, success), self.late_outcomes.get(run_id, (0, False)))

    def note_unread(self, unread: Unread) -> None:
        if unread not in self.unread and len(self.unread) >= MOST_KINDS:
            unread = Unread(unread.reason, "of further kinds", "Deal with the kinds above first.")
        self.unread[unread] += 1
