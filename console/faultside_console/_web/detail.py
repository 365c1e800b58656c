"""Everything that the page of one run shows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from faultside_classifier._core.facts.ledger import Entry
from faultside_classifier._core.verdict import FaultSide, Finding, Outcome, Verdict
from faultside_classifier._core.wording import counted, excerpt
from faultside_classifier._feedback.joining import best_known, label_token
from faultside_classifier._repair.flaws.identity import cause_of, flaw_cause, flaw_id
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Content, Step
from faultside_console._web.diff import Diff, diff
from faultside_console._web.fates import Ledger, account, entries_of
from faultside_console._web.graph import Graph, draw
from faultside_console._web.timeline import Row, rows_of

_BLAME: dict[str | None, str] = {
    "model": "The model failed this run",
    "harness": "The harness failed this run",
    "environment": "The environment failed this run",
    "owner": "The task as it was set failed this run",
    "grader": "The grader failed this run",
}
_LONGEST_REASON = 240
_SURELY_WHOLE = 1000
_OPENING_WORD = re.compile(r"^(The|A|An|What|It|One|Two|No|After|When|In|Reading|Writing)(?= )")
"""Any other capital may belong to a name."""
_ENDS = {
    "model-context": ("History before", "What the model was shown after"),
    "model-peer": ("The sender passed on", "The receiver got"),
    "model-subagent": ("The sub-agent answered", "Its parent was shown"),
    "model-memory": ("Written", "Read"),
}


@dataclass(slots=True, frozen=True, kw_only=True)
class Label:
    """The best that is known of a run: a person's word, else a reported outcome, a judge or the rules."""

    outcome: Outcome
    fault_side: FaultSide | None
    mode: str | None
    source: str
    sentence: str
    muted: bool
    """It would have failed, but for a mute."""
    token: str
    """Changes whenever the label does. Sent back as `seen`, it keeps a person from confirming what they never saw."""


@dataclass(slots=True, frozen=True, kw_only=True)
class RunDetail:
    label: Label
    flaw: str | None
    cause: Finding | None
    diffs: list[Diff]
    graph: Graph
    timeline: list[Row]
    ledger: Ledger
    verdict: Verdict


def label_of(verdict: Verdict) -> Label:
    known = best_known(verdict)
    return Label(
        outcome=known.outcome,
        fault_side=known.fault_side,
        mode=known.mode,
        source=known.source,
        sentence=_sentence(verdict),
        muted=_is_muted(verdict),
        token=label_token(verdict),
    )


def describe(verdict: Verdict, run: Run | None) -> RunDetail:
    """`run` is None where the spans are not stored."""
    cause = verdict.muted_cause if _is_muted(verdict) else cause_of(verdict)
    shown = cause
    if cause is None or (cause.span_id is None and cause.message_index is None):
        shown = next((finding for finding in verdict.findings if finding.sent is not None), None)
    entries = entries_of(run, verdict) if run else ()
    return RunDetail(
        label=label_of(verdict),
        flaw=flaw_id(verdict),
        cause=cause,
        diffs=_diffs(shown, run, entries) if shown else [],
        graph=draw(verdict.edges, cause, run),
        timeline=rows_of(run, verdict, entries) if run else [],
        ledger=account(entries),
        verdict=verdict,
    )


def reason_of(verdict: Verdict) -> str:
    """Why a failed run failed, as far as is known."""
    cause = cause_of(verdict)
    text = cause.summary if cause else verdict.failure.quote if verdict.failure else ""
    if cause and cause.source == "human" and not cause.evidence and verdict.label and verdict.label.note:
        text = verdict.label.note
    return excerpt(text, _LONGEST_REASON)


def _is_muted(verdict: Verdict) -> bool:
    return verdict.muted_cause is not None and flaw_cause(verdict) is verdict.muted_cause


def _clause(text: str) -> str:
    return _OPENING_WORD.sub(lambda word: word[0].lower(), text.rstrip(". "))


def _sentence(verdict: Verdict) -> str:
    known = best_known(verdict)
    if verdict.muted_cause and _is_muted(verdict):
        how = "failed" if known.outcome == "failed" else "would have failed"
        return (
            f"This run {how}, and its cause is muted: {_clause(excerpt(verdict.muted_cause.summary, _LONGEST_REASON))}."
        )
    if known.outcome == "failed":
        blame = _BLAME.get(known.fault_side, "This run failed, and the trace does not show whose fault it was")
        why = _clause(reason_of(verdict))
        return f"{blame}: {why}." if why else f"{blame}."
    if known.outcome == "running":
        return f"This run is still going, with {counted(len(verdict.findings), 'finding')} so far."
    if known.outcome == "ok" and known.source != "rule":
        return "This run is known to have succeeded."
    return {
        "ok": "No failure was seen in this run.",
        "recovered": "This run met trouble and recovered from it.",
        "interrupted": "This run was paused for a person, or cancelled by its caller.",
        "incomplete": "Too much of this run is missing to say how it went.",
    }[known.outcome]


def _diffs(finding: Finding, run: Run | None, entries: Sequence[Entry]) -> list[Diff]:
    """The finding's own two sides. Without them, those of the edges at its step, whose agreement is evidence too."""
    recorded = list(_sides_at(finding, run)) if run else []
    if finding.sent is not None and finding.arrived is not None:
        pairs = [(entry.sent, entry.arrived) for entry in entries if _is_at(entry.step, finding)]
        whole = _unclipped(finding.sent, finding.arrived, [*pairs, *(sides[2:] for sides in recorded)])
        ends = _ENDS.get(finding.edge, ("Went into the tool's wrapper", "Came out of it"))
        for _, names, sent, arrived in recorded if finding.edge == "model-tool" else ():
            if whole[0] == sent.text or (whole[1] == arrived.text and whole[0] != arrived.text):
                ends = names
                break
        return [diff(finding.subject or finding.edge, ends, *whole, at_fault=True)]
    diffs = [
        diff(title, ends, sent.whole, arrived.whole)
        for title, ends, sent, arrived in recorded
        if sent.whole is not None and arrived.whole is not None
    ]
    # Agreement clears the harness, so beside a harness fault of another kind it would only mislead.
    return [each for each in diffs if not each.same or finding.fault_side != "harness"][:4]


def _unclipped(sent: str, arrived: str, recorded: Iterable[tuple[Content, Content]]) -> tuple[str, str]:
    """A verdict keeps only a part of long sides. The spans have the rest."""
    if len(sent) + len(arrived) > _SURELY_WHOLE:
        for before, after in ((one.text or "", other.text or "") for one, other in recorded):
            if sent.removesuffix("…") in before and arrived.removesuffix("…") in after:
                return before, after
    return sent, arrived


def _is_at(step: Step, finding: Finding) -> bool:
    return (step.span_id, step.message_index) == (finding.span_id, finding.message_index)


_Sides = tuple[str, tuple[str, str], Content, Content]


def _sides_at(finding: Finding, run: Run) -> Iterator[_Sides]:
    here = partial(_is_at, finding=finding)
    for call in run.calls:
        asked_here = call.turn is not None and here(call.turn.step) and call.name == finding.subject
        if asked_here or any(map(here, (*call.executions, *call.remotes))):
            # A transcript records each value once, so it has no second side to compare.
            yield from () if run.transcript else _sides_of_call(call)
    for handoff in run.handoffs:
        if here(handoff.step):
            yield f"To {handoff.receiver_name}", _ENDS["model-peer"], handoff.sent, handoff.received
            yield f"From {handoff.receiver_name}", _ENDS["model-subagent"], handoff.answer, handoff.delivered
    for compaction in run.compactions:
        if (step := compaction.declared) and here(step):
            yield step.name, _ENDS["model-context"], step.input, step.output


def _sides_of_call(call: Call) -> Iterator[_Sides]:
    ran = call.execution
    if ran is None:
        return
    if call.request:
        yield f"{call.name}: the call", ("The model asked for", "The tool ran with"), call.request.arguments, ran.input
    upstream = ran.raw.text is not None or any(remote.failed for remote in call.remotes)
    ends = ("The upstream answered" if upstream else "The tool returned", "The model was shown")
    if call.delivered:
        yield f"{call.name}: the result", ends, ran.raw if upstream else ran.output, call.delivered.content
