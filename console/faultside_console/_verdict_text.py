"""A verdict as a person reads it: what failed, whose fault it was, the evidence, and what to do."""

from collections import Counter

import click

from faultside_classifier._core.verdict import Edit, Evidence, Finding, Verdict
from faultside_classifier._core.wording import counted, listed
from faultside_console._terminal import bold, dim, field, safe, table

_COLOURS = {"failed": "red", "recovered": "yellow", "ok": "green", "interrupted": "cyan", "incomplete": "magenta"}
_ROLES = {"trigger": "Set off by", "consequence": "Led to"}
_SHOWN_EVIDENCE = 4
_SHOWN_FINDINGS = 5
_QUOTE = 240


def render_verdict(verdict: Verdict, *, judges: str | None = None) -> list[str]:
    """One line for a run with nothing to tell, else a block. `judges` sums up the work of a panel."""
    lines = []
    if verdict.root_cause:
        lines += _root_cause(verdict.root_cause)
    elif verdict.outcome == "failed":
        lines += field("Fault", "unknown: the run failed, and its trace does not show why")
        lines += field("Evidence", _evidence(verdict.failure)) if verdict.failure else []
    lines += _other_findings(verdict)
    if verdict.edits:
        lines += field("Edits", "; ".join(safe(edit_in_words(edit), 160) for edit in verdict.edits))
    if verdict.risk_drivers:
        drivers = listed([f"{safe(name, 80)} ({weight:+.2f})" for name, weight in verdict.risk_drivers])
        lines += field("Risk", f"{verdict.risk:.2f}, moved by {drivers}")
    if judges:
        lines += field("Judges", safe(judges, 600))
    for note in verdict.notes:
        lines += field("Note", safe(note))
    if verdict.outcome == "incomplete" or verdict.fault_side == "unknown":
        for place, gap in enumerate(verdict.gaps):
            lines += field("" if place else "Missing", safe(gap.detail))
    if verdict.fault_side == "unknown":
        lines += field("What to do", "Run `faultside doctor` on these traces to see what evidence would show more.")
    return [_headline(verdict), *lines, *([""] if lines else [])]


def edit_in_words(edit: Edit) -> str:
    what = f"{edit.item} of {edit.subject}" if edit.subject else edit.item
    return f"{what} {edit.how}{', as declared' if edit.declared else ''}"


def styled_outcome(outcome: str) -> str:
    return click.style(outcome.upper().ljust(11), fg=_COLOURS.get(outcome), bold=True)


def _headline(verdict: Verdict) -> str:
    facts = [safe(verdict.service, 60), f"reported as a {verdict.reported_outcome}" if verdict.reported_outcome else ""]
    return f"{styled_outcome(verdict.outcome)}   {safe(verdict.run_id, 200)}  {dim(', '.join(filter(None, facts)))}"


def _root_cause(cause: Finding) -> list[str]:
    where = f", in agent {safe(cause.agent, 60)}" if cause.agent and cause.agent != "agent" else ""
    lines = field("Fault", f"{cause.fault_side}: {cause.mode} on the {cause.edge} edge{where}")
    lines[0] = lines[0].replace(f"{cause.fault_side}:", f"{bold(cause.fault_side)}:", 1)
    lines += field("What failed", safe(cause.summary, 600))
    if cause.origin_run_id:
        lines += field("Caused in", f"the earlier run {safe(cause.origin_run_id, 200)}")
    evidence = cause.evidence or [Evidence(cause.span_id, cause.message_index, "")]
    for place, item in enumerate(evidence[:_SHOWN_EVIDENCE]):
        lines += field("" if place else "Evidence", _evidence(item))
    if cause.sent is not None and cause.arrived is not None:
        lines += field("Sent", safe(cause.sent, _QUOTE) or "(nothing)")
        lines += field("Arrived", safe(cause.arrived, _QUOTE) or "(nothing)")
    if cause.basis == "wording":
        lines += field("Basis", "wording: it rests on what was written, so it never pages")
    if cause.location:
        lines += field("Code", safe(cause.location, 200))
    return lines + field("What to do", safe(cause.repair))


def _other_findings(verdict: Verdict) -> list[str]:
    others = [finding for finding in verdict.findings if not verdict.root_cause or finding.id != verdict.root_cause.id]
    # Repeats of one mode are told once. A judge was asked for by name, so its finding is never among those cut.
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in sorted(others, key=lambda finding: (finding.source != "judge", finding.role is None)):
        groups.setdefault((_label(finding), finding.mode), []).append(finding)
    lines = []
    for (label, mode), (first, *rest) in list(groups.items())[:_SHOWN_FINDINGS]:
        place = _place(first.span_id, first.message_index)
        facts = ", ".join(filter(None, [first.fault_side, place, f"and {len(rest)} more like it" if rest else ""]))
        lines += field(label, f"{mode} ({facts}): {safe(first.summary, 300)}")
    if len(groups) > _SHOWN_FINDINGS:
        lines += field("", f"and {counted(len(groups) - _SHOWN_FINDINGS, 'more kind')} of finding; --json has them all")
    return lines


def _label(finding: Finding) -> str:
    if finding.muted:
        return "Muted"
    if finding.role in _ROLES:
        return _ROLES[finding.role]
    if finding.source != "rule":
        return finding.source.capitalize()
    if finding.recovered:
        return "Got past"
    return "Possibly" if finding.stability == "preview" else "Also"


def _place(span_id: str | None, message_index: int | None) -> str:
    if span_id:
        return f"span {safe(span_id, 40)}"
    return "" if message_index is None else f"message {message_index}"


def _evidence(evidence: Evidence) -> str:
    places = [evidence.run_id and f"run {safe(evidence.run_id, 200)}", _place(evidence.span_id, evidence.message_index)]
    return ": ".join(filter(None, [", ".join(filter(None, places)), safe(evidence.quote, _QUOTE)]))


class Summary:
    """Totals over many verdicts."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.sides: Counter[str] = Counter()
        self._causes: Counter[tuple[str, str]] = Counter()

    def add(self, verdict: Verdict) -> None:
        self.outcomes[verdict.outcome] += 1
        if verdict.fault_side:
            self.sides[verdict.fault_side] += 1
            self._causes[verdict.fault_side, verdict.root_cause.mode if verdict.root_cause else "no cause found"] += 1

    def render(self) -> list[str]:
        sides = ", ".join(f"{count:,} {side}" for side, count in self.sides.most_common())
        outcomes = ", ".join(
            f"{self.outcomes[outcome]:,} {outcome}" + (f" ({sides})" if outcome == "failed" else "")
            for outcome in _COLOURS
            if self.outcomes[outcome]
        )
        lines = [f"{bold(counted(self.outcomes.total(), 'run'))}: {outcomes}"]
        if self.sides.total() > 1:
            rows = [(f"{count:,}", side, mode) for (side, mode), count in self._causes.most_common()]
            lines += table(("", "", ""), rows, right=[0])
        return lines
