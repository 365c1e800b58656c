"""What makes two failed runs the same flaw, and how much each one hurt."""

import hashlib
from dataclasses import replace

from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.unnamed import unnamed_cause
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_classifier._feedback.joining import best_known

_DANGEROUS_MODES = frozenset(
    {
        "context.foreign_content",
        "lifecycle.approval_mismatch",
        "owner.unauthorized_irreversible_action",
        "third_party.indirect_prompt_injection",
        "tool.duplicate_execution",
    }
)


def cause_of(verdict: Verdict) -> Finding | None:
    """The best known root cause of a run that is known to have failed."""
    known = best_known(verdict)
    return known.cause if known.outcome == "failed" else None


def flaw_cause(verdict: Verdict) -> Finding | None:
    """What puts a run in a flaw: its root cause, else a muted one, else what it shares with other unnamed failures."""
    known = best_known(verdict)
    if known.outcome != "failed":
        return None if verdict.label or verdict.reported_outcome == "success" else verdict.muted_cause
    if known.cause is None:
        return verdict.muted_cause or unnamed_cause(verdict, known.fault_side)
    if verdict.label and known.cause.source == "human" and known.cause.summary == verdict.label.note:
        # Stored by a release that took the note for the summary. It is about one run, and not about the flaw.
        return replace(known.cause, summary=MODES[known.cause.mode].meaning)
    return known.cause


def flaw_id(verdict: Verdict) -> str | None:
    """The same for every run that fails in the same way, in any store or file."""
    cause = flaw_cause(verdict)
    return id_of(cause) if cause else None


def incident_of(verdict: Verdict) -> str | None:
    """The earlier run that made the fault, where this one only suffered it. Runs that share it are one incident."""
    cause = flaw_cause(verdict)
    return cause.origin_run_id if cause else None


def id_of(cause: Finding) -> str:
    """Users paste these ids into tickets, settings and CI jobs, so the recipe must not change."""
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
    """1 for a failed run; 1 more if it claimed success, as nobody will look; 3 more if it did damage. 0 if muted."""
    cause = flaw_cause(verdict)
    if cause is None or cause is verdict.muted_cause:
        return 0
    damaging = cause.mode in _DANGEROUS_MODES or critical_violations(verdict) > 0
    return 1 + verdict.claimed_success + 3 * damaging
