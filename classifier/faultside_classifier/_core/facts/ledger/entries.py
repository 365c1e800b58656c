"""What the ledger says of each thing that crossed an edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.detector import Earlier, Hit, Quote
from faultside_classifier._core.verdict import FaultSide
from faultside_collector._steps import UNRECORDED, Content, Step

Item = Literal[
    "request",
    "instructions",
    "call",
    "arguments",
    "upstream",
    "result",
    "history",
    "summary",
    "retrieved",
    "stored",
    "handoff",
    "job",
    "reply",
    "approval",
    "turn",
    "answer",
]
Fate = Literal["intact", "edited", "lost", "replaced", "duplicated", "misrouted", "foreign", "unseen"]
BREACHES: frozenset[Fate] = frozenset({"lost", "replaced", "duplicated", "misrouted", "foreign"})


@dataclass(slots=True)
class Entry:
    item: Item
    fate: Fate
    how: str
    """One word from a short list, such as `masked` or `cut`. Empty where the fate says it all."""
    step: Step
    """Where it shows."""
    subject: str | None = None
    sent: Content = UNRECORDED
    arrived: Content = UNRECORDED
    summary: str = ""
    """For a breach, and for an edit that was needed."""
    evidence: Sequence[Quote] = ()
    """Given where the two sides do not speak for themselves."""
    reader: Step | None = None
    """The step that it reached, or should have."""
    put_right: bool = False
    needed: bool = False
    """An edit took away something that the run is seen to have needed."""
    in_doubt: bool = False
    declared: bool = False
    explains: Sequence[Step] = ()
    origin: Earlier | None = None
    side: FaultSide | None = None

    @property
    def is_breach(self) -> bool:
        return self.fate in BREACHES

    @property
    def is_fault(self) -> bool:
        return self.fate in BREACHES or self.needed or self.in_doubt

    def hit(self, repair: str | None = None) -> Hit:
        sent, arrived = self.sent.text, self.arrived.text
        sides: list[Quote] = [
            (self.origin or self.step, sent if sent is not None else _size(self.sent)),
            (self.reader or self.step, (arrived or "(nothing)") if arrived is not None else _size(self.arrived)),
        ]
        return Hit(
            self.step,
            self.summary,
            self.evidence or [quote for quote in sides if quote[1]],
            recovered=self.put_right,
            side=self.side,
            subject=self.subject,
            sent=sent,
            arrived=arrived,
            repair=repair,
            explains=[*self.explains, *([self.reader] if self.reader else ())],
            in_doubt=self.in_doubt and not (self.is_breach or self.needed),
            origin=self.origin,
        )


def _size(content: Content) -> str:
    return "" if content.size is None else f"{content.size} characters."


NOTHING = Content("")
