"""The generated files that are committed. `python -m tests.classifier.metrics.generated` writes them again."""

from dashboards.boards import render
from faultside_classifier._core.kpis import KPIS
from faultside_classifier._metrics import catalog
from faultside_classifier._metrics.promql import select
from faultside_classifier._metrics.rules import rule_groups, to_yaml
from faultside_classifier._metrics.rules.objective import objective
from faultside_classifier._metrics.runbook import RUNBOOK
from tests.classifier.metrics.monitoring import ROOT


def files():
    return {
        **{f"dashboards/{name}": text for name, text in render().items()},
        "deploy/prometheus/rules.yml": to_yaml(rule_groups()),
        "docs/metrics.md": filled("docs/metrics.md", metrics=metrics(), kpis=kpis(), measures=measures()),
        "docs/alerts.md": filled("docs/alerts.md", thresholds=thresholds(), runbook=runbook()),
    }


def filled(path, **tables):
    text = (ROOT / path).read_text(encoding="utf-8")
    for name, rows in tables.items():
        before, rest = text.split(f"<!-- generated: {name} -->\n")
        text = f"{before}<!-- generated: {name} -->\n{rows}{rest[rest.index('<!-- end -->') :]}"
    return text


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def metrics():
    families = [family for family in catalog.FAMILIES if family not in catalog.BY_MEASURE.values()]
    rows = [[f"`{family.name}`", family.kind, ", ".join(family.labels[1:]), family.help] for family in families]
    return table(["Metric", "Type", "Labels besides `service`", "Meaning"], rows)


def kpis():
    rows = [[kpi.title, f"`{kpi.numerator}` / `{kpi.denominator}`", kpi.reading] for kpi in KPIS.values()]
    return table(["KPI", "Ratio", "How to read it"], rows)


def measures():
    rows = [[f"`{name}`", meaning, f"`{select(*catalog.source(name))}`"] for name, meaning in catalog.MEASURES.items()]
    return table(["Measure", "Counts", "Metric"], rows)


def thresholds():
    rows = [
        [str(each.slo), *(f"{100 * b.threshold:.3g}%, {b.min_faults}" for b in (each.fast, each.slow, each.creeping))]
        for each in map(objective, (0.999, 0.99, 0.95, 0.9, 0.8))
    ]
    return table(["SLO", "Page: 1 h and 5 min", "Page: 6 h and 30 min", "Ticket: 3 d and 6 h"], rows)


def runbook():
    parts = []
    for entry in RUNBOOK:
        steps = "\n".join(f"{number}. {step}" for number, step in enumerate(entry.steps, 1))
        parts.append(f"### {entry.alert}\n\n{entry.meaning}\n\n{steps}")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    for path, text in files().items():
        (ROOT / path).write_text(text, encoding="utf-8")
