"""The doctor's report as a person reads it. It may come from a server, so all of its text is made safe."""

import click

from faultside_classifier._core.wording import counted
from faultside_classifier._doctor.diagnosis import Advice, Diagnosis, ModeSight, ServiceReport, Sight
from faultside_classifier._doctor.evidence import KINDS, titles
from faultside_classifier._doctor.readiness import CheckResult, Property
from faultside_console._terminal import bold, dim, paragraph, safe, table

_SIGHTS: dict[Sight, tuple[str, str]] = {
    "visible": ("visible", "green"),
    "partly": ("partly visible", "yellow"),
    "blind": ("not visible", "red"),
    "judge_only": ("for a judge only", "cyan"),
    "disabled": ("switched off", "cyan"),
}
_GRADES = {
    "pass": ("passes", "green"),
    "fail": ("fails", "red"),
    "partly_seen": ("passes as far as can be seen", "yellow"),
    "unseen": ("cannot be seen", "cyan"),
}


def render_diagnosis(diagnosis: Diagnosis) -> list[str]:
    lines = [line for report in diagnosis.services for line in _service(report)]
    if diagnosis.runs_left_out:
        lines.append(f"{counted(diagnosis.runs_left_out, 'run')} of further services were left out.")
    return lines


def _service(report: ServiceReport) -> list[str]:
    sections = {
        "What the traces hold": _evidence(report),
        "What they can show": _modes(report.modes),
        "Readiness": _readiness(report.readiness),
        "Other changes that would help": [line for advice in report.changes[1:] for line in _advice(advice)],
        "The one change that would show most": _advice(report.changes[0]) if report.changes else [],
    }
    lines = [click.style(f"{safe(report.service, 100)}: {counted(report.runs, 'run')}", bold=True, underline=True), ""]
    for title, body in sections.items():
        lines += [bold(title), *body, ""] if body else []
    return lines


def _evidence(report: ServiceReport) -> list[str]:
    held = [
        f"{KINDS[count.kind].title} ({counted(count.runs, 'run')}"
        + (f", missing from {count.lacking:,})" if count.lacking else ")")
        for count in report.evidence
        if count.runs
    ]
    absent = titles(count.kind for count in report.evidence if not (count.runs or count.unread))
    unread = [f"{KINDS[each.kind].title} ({counted(each.unread, 'run')})" for each in report.evidence if each.unread]
    lines = paragraph(f"Recorded: {', '.join(held)}.", 2) if held else []
    lines += paragraph(f"Recorded in a form that cannot be read: {', '.join(unread)}.", 2) if unread else []
    lines += paragraph(f"Never recorded: {', '.join(absent)}.", 2) if absent else []
    for gap in report.gaps:
        lines += paragraph(safe(f"Gap in {counted(gap.runs, 'run')}: {gap.detail} {gap.remedy or ''}"), 2)
    return lines


def _modes(modes: list[ModeSight]) -> list[str]:
    totals = {sight: sum(mode.sight == sight for mode in modes) for sight in _SIGHTS}
    summary = ", ".join(f"{count} {_SIGHTS[sight][0]}" for sight, count in totals.items() if count)
    order = list(_SIGHTS)
    rows = [
        (safe(mode.mode), click.style(_SIGHTS[mode.sight][0], fg=_SIGHTS[mode.sight][1]), _remark(mode))
        for mode in sorted(modes, key=lambda mode: order.index(mode.sight))
    ]
    return [*paragraph(f"Of {len(modes)} failure modes: {summary}.", 2), *table(("", "", ""), rows)]


def _remark(mode: ModeSight) -> str:
    lacks = ", ".join(titles(mode.lacks))
    if mode.sight == "blind":
        return f"needs {lacks}"
    preview = "preview" if mode.sight in ("visible", "partly") and not mode.stable else ""
    more = f"more with {lacks or 'a judge'}" if mode.sight == "partly" else ""
    return "; ".join(filter(None, [preview, more]))


def _advice(advice: Advice) -> list[str]:
    how = f"{advice.condition}: {advice.how[:1].lower()}{advice.how[1:]}" if advice.condition else advice.how
    effects = {"Unlocks": advice.unlocks, "Shows more of": advice.improves}
    effect = " ".join(f"{verb} {', '.join(modes)}." for verb, modes in effects.items() if modes)
    return [*paragraph(safe(how), 2), *map(dim, paragraph(safe(effect), 4))]


def _graded(grade: str) -> str:
    return click.style(_GRADES[grade][0], fg=_GRADES[grade][1])


def _readiness(properties: list[Property]) -> list[str]:
    checks = [check for each in properties for check in each.checks]
    rows = iter(table(("", "", ""), [(safe(c.title), _graded(c.result), _tally(c)) for c in checks]))
    lines = []
    for each in properties:
        lines.append(f"  {bold(safe(each.name).capitalize())}: {_graded(each.grade)}")
        for check in each.checks:
            lines.append(f"  {next(rows)}")
            lines += map(dim, paragraph(safe(check.remedy), 6)) if check.result == "fail" else ()
    return lines


def _tally(check: CheckResult) -> str:
    return "none recorded" if check.result == "unseen" else f"{check.met:,} of {check.total:,} {safe(check.unit)}"
