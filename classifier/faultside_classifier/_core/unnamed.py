"""What a failure has in common with others, where no rule has named its cause."""

import re
from dataclasses import replace

from faultside_classifier._core.findings import signature
from faultside_classifier._core.verdict import FaultSide, Finding, Verdict

UNNAMED = "unknown"
"""The mode of such a failure, as metrics and links spell it."""

_TYPED_ERROR = re.compile(r"([A-Z][a-z]+[A-Z]\w*|[A-Z]{2,}[a-z]\w*|\w+\.[\w.]*\w|Exception|Error)(?:: |$)")
_NO_FAR_END = (UNNAMED, "model-owner", "model-context")
"""These are the same in all of an agent's runs, so its tools tell more about the job that it was doing."""
_REPAIR = (
    "Read the latest runs for what they share. If you can tell the cause, correct their labels; "
    "`faultside doctor` says what evidence the rules lacked."
)


def unnamed_cause(verdict: Verdict, side: FaultSide | None = None) -> Finding:
    """A stand-in for the root cause of a failed run, by which it is grouped. It is none of the run's findings."""
    failure = verdict.failure
    blank = Finding(
        id=UNNAMED,
        mode=UNNAMED,
        edge=UNNAMED,
        fault_side=side or "unknown",
        component=side or UNNAMED,
        layer=None,
        agent=None,
        span_id=failure.span_id if failure else None,
        message_index=failure.message_index if failure else None,
        source="rule",
        stability="preview",
        confidence=0.0,
        recovered=False,
        summary="",
        evidence=[failure] if failure else [],
        repair=_REPAIR,
        detector=UNNAMED,
    )
    cause = locate(blank, verdict)
    if cause.signature:
        cause.summary = f"{cause.agent} ended with {cause.signature}"
    else:
        after = f" after calling {cause.subject}" if cause.subject else ""
        cause.summary = f"{cause.agent} failed{after}, with no error"
    return cause


def locate(cause: Finding, verdict: Verdict) -> Finding:
    """Gives a cause that no rule found the particulars of its run, so that unrelated ones are different flaws.

    Those are the error that the run ended with. Failing that: what the cause points at, the far end of an edge that
    had faults, or else of the one that the run reached last.
    """
    ends = (edge.callee if edge.caller == "owner" else edge.caller for edge in verdict.edges)
    agent = next(ends, verdict.service)
    if error := _error(verdict):
        return replace(cause, agent=agent, signature=error)
    wanted = "model-tool" if cause.edge in _NO_FAR_END else cause.edge
    edges = sorted((edge for edge in verdict.edges if edge.edge == wanted), key=lambda edge: edge.faults > 0)
    pointed_at = (found.subject for found in verdict.findings if cause.span_id and found.span_id == cause.span_id)
    subjects = (*pointed_at, *(edge.callee for edge in reversed(edges)))
    return replace(cause, agent=agent, subject=next(filter(None, subjects), None))


def _error(verdict: Verdict) -> str | None:
    """None for the note on a reported failure, which is in someone's own words and differs each time."""
    quote = verdict.failure.quote if verdict.failure else ""
    if typed := _TYPED_ERROR.match(quote):
        rest = quote[typed.end() :]
        return f"{typed[1][:100]}: {signature(rest)}" if rest else typed[1][:100]
    return signature(quote) if quote and verdict.reported_outcome != "failure" else None
