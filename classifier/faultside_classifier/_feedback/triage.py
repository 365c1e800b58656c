"""Which closed runs are worth a judge's tokens, and in what order."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.joining import best_known


class Reason(IntEnum):
    """Lower goes first. The numbers are stored."""

    UNEXPLAINED = 0
    RISKY = 1
    SAMPLE = 2


BUDGET_SHARE = {Reason.UNEXPLAINED: 1.0, Reason.RISKY: 0.8, Reason.SAMPLE: 0.5}
"""How much of the day's budget may be gone for a job to go on, so that a quiet morning cannot starve a bad evening."""


@dataclass(slots=True, frozen=True)
class Triage:
    risk: float = 0.5
    sample: float = 0.01

    def reason(self, verdict: Verdict) -> Reason | None:
        known = best_known(verdict)
        if known.outcome == "running":
            return None
        if known.outcome == "failed" and known.cause is None:
            return Reason.UNEXPLAINED
        # A failure that already has its cause is certain, not risky; nor is a run whose outcome is known.
        if known.outcome != "failed" and not verdict.reported_outcome and verdict.risk >= self.risk:
            return Reason.RISKY
        return Reason.SAMPLE if _draw(verdict.run_id) < self.sample else None


def _draw(run_id: str) -> float:
    """The same in every process and on every replay."""
    return int.from_bytes(hashlib.blake2b(run_id.encode(errors="replace"), digest_size=6).digest()) / 2**48
