"""Panels that all look alike: each has a unit, a line on how to read it, and a link to its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, nodegraph, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")

# The same as on faultside's own pages.
SIDE_COLOURS = {
    "harness": "#D9480F",
    "model": "#3B6FD4",
    "environment": "#0E9384",
    "owner": "#9B51C7",
    "grader": "#B08800",
    "unknown": "#7A8494",
}
_FILTER_OF_LABEL = {"service": "service", "fault_side": "side", "mode": "mode", "version": "version"}

P = TypeVar("P", timeseries.Panel, stat.Panel, table.Panel, nodegraph.Panel)


@dataclass(slots=True, frozen=True)
class Column:
    title: str
    expr: str
    unit: str


def link(title: str) -> dashboard.DashboardLink:
    builder = dashboard.DashboardLink(title)
    builder.build().placement = None  # the SDK's default tucks it away in a menu
    return builder


def runs_link(**filters: str) -> dashboard.DashboardLink:
    pairs = {"service": "${service:text}", **filters, "since": "${__from}", "until": "${__to}"}
    url = "${faultside:raw}/runs?" + "&".join(f"{name}={value}" for name, value in pairs.items())
    return link("Show these runs").url(url).target_blank(True)


def graph(
    title: str,
    reading: str,
    unit: str,
    queries: Mapping[str, str],
    *,
    by: Sequence[str] = (),
    width: int = 12,
    stacked: bool = False,
    exemplars: bool = False,
    **filters: str,
) -> timeseries.Panel:
    """`queries` is by legend. `by` lists the labels of a series that narrow its link."""
    panel = _base(timeseries.Panel(), title, reading, width, 8, filters).unit(unit).min(0).max_data_points(120)
    panel.legend(common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
    panel.data_links([runs_link(**filters, **_from_labels(by, "__field.labels"))])
    panel.fill_opacity(60 if stacked else 8).show_points(options.VisibilityMode.AUTO)
    if stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    for place, (legend, expr) in enumerate(queries.items()):
        panel.with_target(_query(place, expr).range().legend_format(legend).exemplar(exemplars and not place))
    for side, colour in SIDE_COLOURS.items() if "fault_side" in by else ():
        panel.override_by_name(side, [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})])
    return panel


def figure(
    title: str, reading: str, unit: str, expr: str, *, width: int = 4, red_below: float | None = None, **filters: str
) -> stat.Panel:
    panel = _base(stat.Panel(), title, reading, width, 4, filters).unit(unit).graph_mode(options.BigValueGraphMode.NONE)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).data_links([runs_link(**filters)])
    steps = [model.Threshold(color=SIDE_COLOURS.get(filters.get("side", ""), "text"))]
    if red_below is not None:
        steps = [model.Threshold(color="red"), model.Threshold(red_below, "text")]
    panel.thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    return panel.with_target(_query(0, expr).instant())


def grid(
    title: str, reading: str, by: Sequence[str], columns: Sequence[Column], *, width: int = 12, **filters: str
) -> table.Panel:
    """A row for each value of the labels `by`, sorted by the first column."""
    panel = _base(table.Panel(), title, reading, width, 9, filters)
    panel.sort_by([common.TableSortByFieldState().display_name(columns[0].title).desc(True)])
    to_runs = runs_link(**filters, **_from_labels(by, "__data.fields")).build()
    names = {}
    for place, column in enumerate(columns):
        panel.with_target(_query(place, column.expr).instant().format(PromQueryFormat.TABLE))
        names["Value" if len(columns) == 1 else f"Value #{_ref(place)}"] = column.title
        settings = [model.DynamicConfigValue("unit", column.unit), model.DynamicConfigValue("links", [to_runs])]
        panel.override_by_name(column.title, settings)
    if "fault_side" in by:
        colours = {side: {"color": colour} for side, colour in SIDE_COLOURS.items()}
        mapping = model.DynamicConfigValue("mappings", [{"type": "value", "options": colours}])
        panel.override_by_name(
            "fault_side", [mapping, model.DynamicConfigValue("custom.cellOptions", {"type": "color-text"})]
        )
    order = {name: place for place, name in enumerate((*by, *names))}
    return panel.transformations([_transform("merge"), _organise(names, indexByName=order)])


def network(title: str, reading: str, expr: str, *, width: int) -> nodegraph.Panel:
    """`expr` gives a series for each edge, with the labels `id`, `source` and `target`."""
    panel = _base(nodegraph.Panel(), title, reading, width, 14, {})
    panel.with_target(_query(0, expr).instant().format(PromQueryFormat.TABLE))
    # The panel finds fields by their real names, which a rename does not change. And it shows a unit's id as text.
    copy = {"mode": "reduceRow", "reduce": {"include": ["Value"], "reducer": "sum"}, "timeSeries": False}
    return panel.transformations([_transform("calculateField", alias="mainstat", **copy)])


def _base(panel: P, title: str, reading: str, width: int, height: int, filters: Mapping[str, str]) -> P:
    panel.title(title).description(reading).datasource(DATASOURCE).span(width).height(height)
    return panel.links([runs_link(**filters)])


def _from_labels(labels: Sequence[str], source: str) -> dict[str, str]:
    return {
        _FILTER_OF_LABEL[label]: f"${{{source}.{label}:percentencode}}" for label in labels if label in _FILTER_OF_LABEL
    }


def _ref(place: int) -> str:
    return chr(ord("A") + place)


def _query(place: int, expr: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(_ref(place)).datasource(DATASOURCE).expr(expr)


def _transform(name: str, **settings: Any) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(name, options=settings)


def _organise(names: Mapping[str, str], **settings: Any) -> model.DataTransformerConfig:
    return _transform("organize", excludeByName={"Time": True}, renameByName=names, **settings)
