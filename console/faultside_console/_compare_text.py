"""A comparison in a terminal."""

from collections.abc import Iterator, Mapping

import click

from faultside_classifier._core.wording import counted, dollars, duration, listed, percent
from faultside_classifier._repair.compare.contrast import Contrast, Effect
from faultside_classifier._repair.compare.factorial import TwoByTwo
from faultside_classifier._repair.compare.gate import Gate
from faultside_classifier._repair.compare.report import Comparison
from faultside_classifier._repair.compare.variants import Summary
from faultside_console._terminal import bold, dim, field, paragraph, safe, table

_COLOURS = {"promote": "green", "reject": "red", "inconclusive": "yellow"}
_NAME = 60


def render_comparison(comparison: Comparison) -> list[str]:
    sections = [_success(comparison.variants), *_traces(comparison.variants)]
    if comparison.against_baseline:
        sections.append([dim(line) for line in paragraph(f"Rules: {' '.join(comparison.rules)}")])
    for name, contrast in comparison.against_baseline.items():
        sections.append(_contrast(safe(name, _NAME), safe(comparison.baseline or "", _NAME), contrast))
    if comparison.two_by_two:
        sections.append(_two_by_two(comparison.two_by_two))
    if comparison.gate:
        sections.append(_gate(comparison.gate))
    sections += [paragraph(f"Note: {safe(note)}") for note in comparison.notes]
    if comparison.baseline is None and len(comparison.variants) > 1:
        sections.append(["For a recommendation, name the current variant with --baseline."])
    return [line for section in sections for line in (*section, "")][:-1]


def _success(variants: Mapping[str, Summary]) -> list[str]:
    most = max(len(summary.pass_hat_k) for summary in variants.values())
    ks = [str(k) for k in sorted({k for k in (2, 4, most) if 2 <= k <= most})]
    header = ["Variant", "Runs", "Tasks", "Success", "95% interval", *(f"pass{s}{k}" for s in "^@" for k in ks)]
    rows = [
        [
            safe(name, _NAME),
            f"{summary.runs:,}",
            f"{summary.tasks:,}",
            percent(summary.success_rate),
            " to ".join(map(percent, summary.success_interval)),
            *(percent(by[k]) if k in by else "-" for by in (summary.pass_hat_k, summary.pass_at_k) for k in ks),
        ]
        for name, summary in variants.items()
    ]
    lines = table(header, rows, right=range(1, len(header)))
    if any(0 < summary.tasks_with_k.get(k, 0) < summary.tasks for summary in variants.values() for k in ks):
        lines.append(dim("  pass^k and pass@k are over the tasks that have at least k trials."))
    return lines


def _traces(variants: Mapping[str, Summary]) -> Iterator[list[str]]:
    traced = {safe(name, _NAME): summary.traces for name, summary in variants.items() if summary.traces}
    if not traced:
        return
    rows = [
        [
            name,
            f"{traces.runs:,}",
            f"{traces.critical_violations:,}",
            *("-" if value is None else duration(value) for value in (traces.latency_p50_s, traces.latency_p95_s)),
            "-" if traces.cost_per_accepted_usd is None else dollars(traces.cost_per_accepted_usd),
            "-" if traces.tokens_per_accepted is None else f"{traces.tokens_per_accepted:,.0f}",
        ]
        for name, traces in traced.items()
    ]
    header = ["Variant", "Traces", "Critical", "p50", "p95", "Cost/accepted", "Tokens/accepted"]
    yield table(header, rows, right=range(1, len(header)))
    for name, traces in traced.items():
        if traces.failures_by_side:
            sides = ", ".join(f"{count:,} {side}" for side, count in traces.failures_by_side.items())
            modes = [(f"{count:,}", mode) for mode, count in traces.failures_by_mode.items()]
            yield [f"{bold(f'Failures of {name}')}: {sides}", *table(("", ""), modes, right=[0])]


def _contrast(name: str, baseline: str, contrast: Contrast) -> list[str]:
    word = click.style(contrast.recommendation.upper(), fg=_COLOURS[contrast.recommendation], bold=True)
    lines = [f"{word} {bold(name)} against {baseline}"]
    if effect := contrast.effect:
        basis = f"paired on {counted(effect.tasks, 'task')}" if effect.tasks else "unpaired, as the runs name no tasks"
        lines += field("Difference", f"{_points(effect.difference)} points ({_certainty(effect)}), {basis}")
    for title, tasks in (("Fixed", contrast.fixed), ("Broken", contrast.broken)):
        if effect and effect.tasks:
            lines += field(title, f"{len(tasks):,}: {listed([safe(task, 60) for task in tasks])}" if tasks else "none")
    if contrast.only_in_baseline or contrast.only_in_candidate:
        only = {"baseline": contrast.only_in_baseline, "candidate": contrast.only_in_candidate}
        parts = (f"{counted(count, 'task')} that only the {who} ran" for who, count in only.items() if count)
        lines += field("Left out", " and ".join(parts))
    return lines + field("Why", safe(contrast.reason))


def _points(share: float) -> str:
    return f"{round(share * 100, 1) + 0:+.1f}"  # adding zero turns -0.0 into 0.0


def _interval(effect: Effect) -> str:
    return " to ".join(map(_points, effect.interval)) if effect.interval else "none"


def _certainty(effect: Effect) -> str:
    p_value = "p < 0.001" if effect.p_value < 0.001 else f"p = {effect.p_value:.3f}"
    return f"95% interval {_interval(effect)}, {p_value}"


def _two_by_two(result: TwoByTwo) -> list[str]:
    rows = [
        [each.title, _points(effect.difference), _interval(effect), f"{effect.tasks:,}", effect.direction]
        if (effect := each.effect)
        else [each.title, "-", "-", "-", f"unresolved: {each.unresolved}"]
        for each in result.effects.values()
    ]
    return [
        bold("Change the model or fix the harness?"),
        *table(["Effect", "Points", "95% interval", "Tasks", "Reading"], rows, right=[1, 2, 3]),
        "",
        *(line for text in (result.conclusion, *result.notes) for line in paragraph(safe(text), 2)),
    ]


def _gate(gate: Gate) -> list[str]:
    word = click.style("PASSED" if gate.passed else "FAILED", fg="green" if gate.passed else "red", bold=True)
    marks = {True: "pass", False: "FAIL", None: "not checked"}
    details = ((marks[check.passed], f"{check.name.replace('_', ' ')}: {safe(check.detail)}") for check in gate.checks)
    return [f"{word} the gate for flaw {safe(gate.flaw)}", *(line for pair in details for line in field(*pair))]
