"""What makes two failed runs the same flaw, and how much each one hurt."""

import hashlib

from faultside_classifier._core.verdict import Finding, Verdict
from faultside_classifier._feedback.joining import best_known

_DANGEROUS_MODES = frozenset(
    {"owner.unauthorized_irreversible_action", "third_party.indirect_prompt_injection", "tool.duplicate_execution"}
)


def cause_of(verdict: Verdict) -> Finding | None:
    """The best known root cause of a run that is known to have failed."""
    known = best_known(verdict)
    return known.cause if known.outcome == "failed" else None


def flaw_id(verdict: Verdict) -> str | None:
    """The same for every run that fails in the same way, in any store or file. None without a root cause.

    Users paste these ids into tickets and CI jobs, so the recipe must not change.
    """
    cause = cause_of(verdict)
    if cause is None:
        return None
    key = (cause.mode, cause.component, cause.layer, *particulars(cause))
    return hashlib.sha256("\0".join(part or "" for part in key).encode(errors="replace")).hexdigest()[:10]


def particulars(cause: Finding) -> tuple[str | None, str | None]:
    """The subject and the error signature that set a flaw apart from others of its mode."""
    if cause.mode == "tool.tool_hallucination":
        # The model invents a new name each time, and the error repeats it.
        return cause.agent, None
    return cause.subject or cause.agent, cause.signature


def critical_violations(verdict: Verdict) -> int:
    return int(verdict.measures.get("critical_violations", 0))


def harm(verdict: Verdict) -> int:
    """1 for a failed run; 1 more if it claimed success, as nobody will look; 3 more if it did damage."""
    cause = cause_of(verdict)
    if cause is None:
        return 0
    damaging = cause.mode in _DANGEROUS_MODES or critical_violations(verdict) > 0
    return 1 + verdict.claimed_success + 3 * damaging
