"""The four dashboards."""

import json
from collections.abc import Iterator
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from dashboards import queries as q
from dashboards.panels import DATASOURCE, Column, figure, graph, grid, link, network
from dashboards.queries import RANGE, SERVICE, STEP
from faultside_classifier._core.kpis import KPIS
from faultside_classifier._metrics import catalog
from faultside_classifier._metrics.promql import DECIDED, FAILED, POSITION, Window, select
from faultside_classifier._metrics.rules import DEFAULT_URL, faults

# Panels, and the titles of the rows between them.
Layout = Iterator[Any]

_UNITS = {"ratio": "percentunit", "seconds": "s", "usd": "currencyUSD", "tokens": "short"}
_LOST = 'fault_side!="none"'
_HARNESS = 'fault_side="harness"'
_ERRORS = 'status=~"error|timeout"'
_RELEASE = ("service", "version", "model")
_MONTH = Window.of("30d")


def _kpi_figure(name: str, width: int = 4, **filters: Any) -> Any:
    kpi = KPIS[name]
    return figure(kpi.title, kpi.reading, _UNITS[kpi.unit], q.kpi(name, RANGE), width=width, **filters)


def _kpi_graph(name: str, by: tuple[str, ...] = ("service",), width: int = 8, **filters: Any) -> Any:
    kpi = KPIS[name]
    legend = " ".join(f"{{{{{label}}}}}" for label in by)
    expr = q.kpi(name, STEP, ", ".join(by))
    return graph(
        f"{kpi.title} by {by[-1]}", kpi.reading, _UNITS[kpi.unit], {legend: expr}, by=by, width=width, **filters
    )


def _kpi_column(name: str, by: tuple[str, ...]) -> Column:
    return Column(KPIS[name].title, q.kpi(name, RANGE, ", ".join(by)), _UNITS[KPIS[name].unit])


def fault_sides() -> Layout:
    budget = f"(1 - {select(faults.SLO, SERVICE)})"
    failed, decided = (q.total(catalog.RUNS, _MONTH, "service", matcher) for matcher in (_HARNESS, DECIDED))
    month = f"{failed}\n/ ({decided} > 0)"
    needs_rules = "It needs the rules from `faultside rules`."
    yield figure("Runs", "Runs that closed in the time range.", "short", q.total(catalog.RUNS, RANGE))
    yield _kpi_figure("harness_fault_rate", side="harness")
    for side, reading in (
        ("model", "Runs that the model failed although it was shown what it needed. They go to the prompt's owner."),
        ("environment", "Runs that a remote service or the sandbox failed. They go to that service's owner."),
    ):
        failed = q.total(catalog.RUNS, RANGE, matcher=f'fault_side="{side}"')
        rate = f"{failed}\n/ ({q.total(catalog.RUNS, RANGE, matcher=DECIDED)} > 0)"
        yield figure(f"{side.capitalize()} fault rate", reading, "percentunit", rate, side=side)
    yield figure(
        "SLO",
        f"The share of runs that the harness must not fail; of several services, the strictest. {needs_rules}",
        "percentunit",
        f"max({select(faults.SLO, SERVICE)})",
        side="harness",
    )
    yield figure(
        "Error budget left",
        f"Of the last 30 days' budget, for the worst service. Below zero, the SLO is missed. {needs_rules}",
        "percentunit",
        f"min(1 - {month}\n/ on (service) {budget})",
        red_below=0.25,
        side="harness",
    )
    yield graph(
        "Failed runs a minute, by fault side",
        "Whose fault the failures are. Each dot is one run: click it to see the span at fault.",
        "short",
        {"{{fault_side}}": q.per_minute(catalog.RUNS, "fault_side", FAILED)},
        by=["fault_side"],
        stacked=True,
        exemplars=True,
        outcome="failed",
    )
    yield graph(
        "Burn rate",
        f"The harness fault rate as a multiple of what the SLO allows. Above 1, the budget runs out. {needs_rules}",
        "suffix:x",
        {
            f"{{{{service}}}} {window}": f"{select(faults.RATE + window, _HARNESS, SERVICE)} / on (service) {budget}"
            for window in ("1h", "6h")
        },
        by=["service"],
        side="harness",
    )
    yield "What is failing"
    causes = ("fault_side", "basis", "mode", "edge", "layer")
    yield grid(
        "Root causes",
        "Each failed run once, under its root cause. Only the basis `structure` pages. The layer is the part of the "
        "harness that a repair would change.",
        causes,
        [Column("Failed runs", f"{q.total(catalog.FAILED_RUNS, RANGE, ', '.join(causes))} > 0", "short")],
    )
    yield grid(
        "Releases",
        "A bad release has a higher rate than its neighbours. Mind how many runs each rate rests on.",
        _RELEASE,
        [
            _kpi_column("harness_fault_rate", _RELEASE),
            _kpi_column("efficacy", _RELEASE),
            Column("Runs", f"{q.measure('runs', RANGE, ', '.join(_RELEASE))} > 0", "short"),
        ],
    )
    yield _kpi_graph("harness_fault_rate", ("service", "version"), side="harness")
    yield graph(
        "Failed runs a minute, by edge",
        "Which interaction broke, whoever was at fault.",
        "short",
        {"{{edge}}": q.per_minute(catalog.FAILED_RUNS, "edge")},
        width=8,
        stacked=True,
        outcome="failed",
    )
    yield graph(
        "Findings a minute",
        "Faults as they are seen, before their runs close. Recovered and preview ones are here too, and never page.",
        "short",
        {"{{mode}} ({{source}}, {{stability}})": q.per_minute(catalog.FINDINGS, "mode, source, stability")},
        by=["mode"],
        width=8,
    )
    yield "What fails no run"
    edit = ("service", "version", "item", "how", "declared")
    runs = q.measure("runs", RANGE, "service, version")
    edited = f"{q.total(catalog.EDITS, RANGE, ', '.join(edit))}\n/ on (service, version) group_left () ({runs} > 0)"
    yield grid(
        "Edits",
        "What each version's harness changes on purpose. An undeclared edit that a release brings in opens a ticket.",
        edit,
        [Column("Share of runs", f"{edited} > 0", "percentunit")],
        width=10,
    )
    for family, title, reading, label, column in (
        (
            catalog.GUARD_STOPS,
            "Guard stops",
            "Calls that a guard kept from running, by who made them.",
            "callee",
            "Calls",
        ),
        (catalog.MUTED_RUNS, "Muted", "Runs that a muted flaw would have failed.", "mode", "Runs"),
    ):
        by = ("service", label, "fault_side")
        yield grid(
            title, reading, by, [Column(column, f"{q.total(family, RANGE, ', '.join(by))} > 0", "short")], width=7
        )


def coordination() -> Layout:
    names = [kpi.name for kpi in KPIS.values() if kpi.group == "coordination"]
    for name in names:
        yield _kpi_figure(name)
    yield "Who talks to whom"
    yield network(
        "Interactions",
        "An arrow for each caller and callee, with its number of calls. A red arrow had errors in the time range.",
        _edges(),
        width=14,
    )
    edge = ("service", "caller", "callee", "edge")
    yield grid(
        "Edges",
        "The same arrows as a list. A handoff counts as an error if its message or its answer was lost.",
        edge,
        [
            Column("Error rate", q.share(catalog.INTERACTIONS, RANGE, ", ".join(edge), _ERRORS), "percentunit"),
            Column("Calls", f"{q.total(catalog.INTERACTIONS, RANGE, ', '.join(edge))} > 0", "short"),
        ],
        width=10,
    ).height(14)
    for title, reading, by in (
        ("Instruction adherence by agent", "Which agent breaks its constraints.", ("service", "agent")),
        (
            "Instruction adherence by pair",
            "An agent that does worse under one caller than under others is being briefed badly by it.",
            ("service", "caller", "agent"),
        ),
    ):
        checks = Column("Constraints", f"{q.measure('constraints', RANGE, ', '.join(by))} > 0", "short")
        yield grid(title, reading, by, [checks, _kpi_column("instruction_adherence", by)], width=8)
    tool = ("service", "tool")
    yield grid(
        "Tools",
        "The tools that fail or stall. `other` holds names that a model made up, and any past the cap.",
        tool,
        [
            _kpi_column("tool_errors", tool),
            Column("p95", q.quantile(0.95, catalog.TOOL_DURATION, RANGE, ", ".join(tool)), "s"),
        ],
        width=8,
    )
    yield "Over time"
    for name in names:
        yield _kpi_graph(name)


def _edges() -> str:
    calls, errors = (q.total(catalog.INTERACTIONS, RANGE, "caller, callee", matcher) for matcher in ("", _ERRORS))
    expr = (
        f'label_replace({calls}\nand {errors} > 0, "color", "#E02F44", "", "")\n'
        f'or on (caller, callee) label_replace({calls} > 0, "color", "#999999", "", "")'
    )
    for label, parts in (("source", '"caller"'), ("target", '"callee"'), ("id", '"caller", "callee"')):
        expr = f'label_join({expr}, "{label}", " -> ", {parts})'
    return expr


def cost_latency_reliability() -> Layout:
    release = ", ".join(_RELEASE)
    reliability = "The chance that k runs of one task all succeed. It needs runs that name their task, and repeats."
    for name in ("cost_per_success", "tokens_per_success", "within_sla", "efficacy", "assurance"):
        yield _kpi_figure(name)
    yield figure("Reliability (pass^2)", reliability, "percentunit", q.pass_hat_k(RANGE, "", 'k="2"'))
    yield grid(
        "By model and version",
        "Compare rows of one service. A cheaper model that fails more can cost more for each accepted completion.",
        _RELEASE,
        [
            Column("Runs", f"{q.measure('runs', RANGE, release)} > 0", "short"),
            *(_kpi_column(name, _RELEASE) for name in ("cost_per_success", "efficacy", "assurance", "within_sla")),
            Column("p95", q.quantile(0.95, catalog.RUN_DURATION, RANGE, release), "s"),
            Column("pass^2", q.pass_hat_k(RANGE, release, 'k="2"'), "percentunit"),
        ],
        width=24,
    )
    yield "Cost"
    for family, what in ((catalog.COST, "cost"), (catalog.TOKENS, "tokens")):
        yield graph(
            f"Share of {what} lost, by fault side",
            f"The {what} of failed runs as a share of all. It is what repairing each side could save.",
            "percentunit",
            {"{{fault_side}}": q.split(family, STEP, "fault_side", _LOST)},
            by=["fault_side"],
            stacked=True,
            outcome="failed",
        )
    for family, what, unit in ((catalog.COST, "Cost", "currencyUSD"), (catalog.TOKENS, "Tokens", "short")):
        yield graph(
            f"{what} a minute, by model and version",
            "A run counts under the model that had its last word. Cost needs prices, in spans or in the settings.",
            unit,
            {"{{model}} {{version}}": q.per_minute(family, "model, version")},
            by=["version"],
            stacked=True,
        )
    yield "Latency and reliability"
    yield graph(
        "Run duration",
        "A gap that widens between the lines means that a few runs loop or stall. Each dot is one run.",
        "s",
        {f"p{phi * 100:g}": q.quantile(phi, catalog.RUN_DURATION, STEP) for phi in (0.95, 0.5)},
        exemplars=True,
    )
    yield _kpi_graph("within_sla", ("model", "version"), 12)
    yield _kpi_graph("efficacy", ("model", "version"), 12)
    yield graph("Reliability", reliability, "percentunit", {"pass^{{k}}": q.pass_hat_k(STEP, "k")})


def pipeline_health() -> Layout:
    lag = f"clamp_min(timestamp({POSITION}) - {POSITION}, 0)"
    lag_reading = "How far verdicts are behind the spans that have arrived. It should stay within seconds."
    open_runs = select(catalog.OPEN_RUNS.name, SERVICE)
    yield figure(
        "Classifiers", "At zero, nothing is counted.", "short", f"count({POSITION}) or vector(0)", width=6, red_below=1
    )
    yield figure("Lag", lag_reading, "s", f"max({lag})", width=6)
    yield figure(
        "Open runs", "Runs that have not closed yet.", "short", f"sum({open_runs})", width=6, outcome="running"
    )
    yield _kpi_figure("unknown_share", 6, side="unknown")
    yield "The pipeline, for all services"
    yield _rates(
        "Spans received",
        "A rejected span was invalid, and is lost. A span that was cut is kept, with a mark.",
        {
            "accepted": q.own_rate("faultside_receiver_spans_accepted_total"),
            "rejected": q.own_rate("faultside_receiver_spans_rejected_total"),
            "cut": q.own_rate("faultside_receiver_spans_cut_total"),
        },
    )
    yield _rates(
        "Requests refused",
        "It should be zero. Exporters retry an overload for about ten seconds, and then drop the spans.",
        {"{{reason}}": q.own_rate("faultside_receiver_requests_refused_total", "reason")},
    )
    yield _rates(
        "Set aside, and errors",
        "It should be zero. What is set aside could not be processed; after an error the work is tried again.",
        {
            "set aside: {{reason}}": q.own_rate("faultside_quarantined_total", "reason"),
            "error: {{cause}}": q.own_rate("faultside_stream_errors_total", "cause"),
            "detector raised": q.own_rate("faultside_detector_errors_total"),
        },
    )
    yield graph("Lag by classifier", lag_reading, "s", {"{{instance}}": lag}, width=8)
    yield graph(
        "Backlog",
        "Records waiting in the log. If it keeps growing, add classifiers.",
        "short",
        {"{{instance}}": "faultside_stream_lag_records"},
        width=8,
    )
    yield _rates(
        "Why runs close",
        "Most should be `complete` or `grace`. Many `idle` means that root spans are lost, and verdicts minutes late.",
        {"{{reason}}": q.own_rate("faultside_runs_closed_total", "reason")},
    )
    yield "The evidence"
    yield graph(
        "Open runs by service",
        "It follows traffic. If it climbs while traffic is level, runs are hanging.",
        "short",
        {"{{service}}": f"sum by (service) ({open_runs})"},
        by=["service"],
        width=8,
        outcome="running",
    )
    yield graph(
        "Runs with evidence gaps",
        "What traces lack. Detectors that need it abstain, so faults go unseen: `faultside doctor` has the remedy.",
        "percentunit",
        {"{{kind}}": q.split(catalog.EVIDENCE_GAPS, STEP, "kind", whole=catalog.RUNS)},
        width=8,
    )
    yield _rates(
        "Labels past their cap",
        "It should be zero. Above that, some names are counted as `other`; totals stay right.",
        {"{{label}}": q.own_rate("faultside_label_overflows_total", "label")},
    )


def _rates(title: str, reading: str, queries: dict[str, str]) -> Any:
    return graph(title, reading, "cps", queries, width=8)


BOARDS = {
    "fault-sides": ("Fault sides", fault_sides),
    "coordination": ("Coordination", coordination),
    "cost-latency-reliability": ("Cost, latency and reliability", cost_latency_reliability),
    "pipeline-health": ("Pipeline health", pipeline_health),
}


def render() -> dict[str, str]:
    """The text of each dashboard's file, by file name."""
    built = {name: _board(name, title, layout()) for name, (title, layout) in BOARDS.items()}
    return {
        f"{name}.json": json.dumps(board, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for name, board in built.items()
    }


def _board(name: str, title: str, layout: Layout) -> model.Dashboard:
    board = dashboard.Dashboard(f"faultside: {title}").uid(f"faultside-{name}").tags(["faultside"])
    board.time("now-1h", "now").refresh("1m").tooltip(model.DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board.with_variable(
        dashboard.QueryVariable("service")
        .label("Service")
        .datasource(DATASOURCE)
        .query(f"label_values({catalog.RUNS.name}, service)")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(text="All", value="$__all"))
    )
    board.with_variable(
        dashboard.TextBoxVariable("faultside")
        .label("faultside URL")
        .description("Where your browser reaches faultside's pages. Links to runs go there.")
        .default_value(DEFAULT_URL)
        .current(model.VariableOption(text=DEFAULT_URL, value=DEFAULT_URL))
    )
    others = link("faultside").type(model.DashboardLinkType.DASHBOARDS).tags(["faultside"])
    board.link(others.include_vars(True).keep_time(True))
    for number, item in enumerate(layout, 1):
        if isinstance(item, str):
            board.with_row(dashboard.Row(item).id(number))
        else:
            board.with_panel(item.id(number))
    return board.build()
