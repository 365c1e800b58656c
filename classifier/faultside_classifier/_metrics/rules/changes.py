"""Tickets for a service that has got worse than it was, or changed: after a release, or in a KPI."""

from faultside_classifier._core.kpis import KPIS
from faultside_classifier._metrics import catalog
from faultside_classifier._metrics.promql import DECIDED, Window, count, count_measure, select
from faultside_classifier._metrics.rules.building import PERCENT, SERVICE, Links, Rule, alert, commonest, in_url, record
from faultside_classifier._metrics.rules.faults import CAUSES

WATCHED_KPIS = {
    "handoff_success": "harness",
    "context_retention": "harness",
    "verification_coverage": "harness",
    "memory_hits": "harness",
    "within_sla": "harness",
    "instruction_adherence": "model",
    "assurance": "model",
}
"""Each with its owner. All are shares that should be high."""

_NEWEST = "service_version:faultside_newest_release:group"
_HOUR, _DAY = Window.of("1h"), Window.of("1d")
_NEW_FOR = Window.of("6h")
# Rules are evaluated hundreds of times a day for each service, so the usual two or three would cry wolf.
_STANDARD_ERRORS = 4
_MIN_MISSES = 5
_MIN_BASELINE = 30


def rules(links: Links) -> list[Rule]:
    return [*_release_rules(links), *_edit_rules(links), *_kpi_rules(links)]


def _baseline_rate(misses: str, total: str) -> str:
    # Adding one miss and one hit keeps a spotless baseline from making any miss at all significant.
    return f"({misses} + 1) / (({total} >= {_MIN_BASELINE}) + 2)"


def _worse(misses: str, total: str, baseline: str, baseline_total: str, floor: str) -> str:
    """The recent rate of misses, where it is over `floor` and too far over the baseline's for chance."""
    error = f"sqrt({baseline} * (1 - {baseline})\n    * (1 / {total} + 1 / {baseline_total}))"
    return f"({misses} >= {_MIN_MISSES}) / {total}\n> {floor}\n> {baseline}\n  + {_STANDARD_ERRORS} * {error}"


def _release_rules(links: Links) -> list[Rule]:
    runs = "service_version_side:faultside_release_runs:increase1d"
    failures, total = (f"service_side:faultside_newest_{name}:increase1d" for name in ("failures", "runs"))
    baseline, baseline_total = (
        "service_side:faultside_older_failures:ratio1d",
        "service_side:faultside_older_runs:increase1d",
    )
    seen = select(catalog.RELEASE_SEEN.name, 'version!~"unknown|other"')
    # An outage that happens to follow a release is not the release's doing.
    sides = 'fault_side=~"harness|model|unknown"'
    same = ("service", "version", "fault_side")

    def failed(operator: str) -> str:
        return f"sum by (service, fault_side) ({select(runs, sides)} {operator} on (service, version) {_NEWEST})"

    def ran(operator: str) -> str:
        """With the labels of `failures`, so that the two can be divided."""
        runs_of_service = f"sum by (service) ({runs} {operator} on (service, version) {_NEWEST})"
        return f"0 * {failures}\n+ on (service) group_left () {runs_of_service}"

    regressed = _worse(failures, total, baseline, baseline_total, f"1.25 * {baseline} + 0.02")
    return [
        record(runs, count(select(catalog.RELEASE_RUNS.name, DECIDED), _DAY, "service, version, fault_side")),
        record(
            _NEWEST,
            "group by (service, version) (\n"
            f"  topk by (service) (1, min by (service, version) (min_over_time({seen}[1d])))\n"
            f"  > time() - {_NEW_FOR.seconds}\n)",
        ),
        record(failures, failed("and")),
        record(total, ran("and")),
        record(baseline_total, ran("unless")),
        record(baseline, _baseline_rate(f"({failed('unless')}\n  or 0 * {failures})", baseline_total)),
        alert(
            "FaultsideReleaseRegression",
            f"({regressed})\n* on (service) group_left (version) {_NEWEST}\nand on ({', '.join(same)}) {CAUSES}30m > 0",
            links,
            linger="30m",
            labels={"owner": '{{ if eq $labels.fault_side "model" }}model{{ else }}harness{{ end }}'},
            summary=f"Version {{{{ $labels.version }}}} of {SERVICE} fails more than the versions before it",
            description=f"{PERCENT} of the runs of version {{{{ $labels.version }}}} of {SERVICE} failed on the "
            f"{{{{ $labels.fault_side }}}} side. Top mode: {commonest('mode', CAUSES + '30m', *same)}.",
            runs_url=links.runs(side=in_url("fault_side"), version=in_url("version")),
        ),
    ]


def _edit_rules(links: Links) -> list[Rule]:
    runs = "service_version:faultside_release_runs:increase1d"
    edits = "service_version_item_how:faultside_undeclared_edits:increase1d"
    edited, total, baseline, baseline_total = (
        f"service_item_how:faultside_{name}1d"
        for name in ("newest_edits:increase", "newest_runs:increase", "older_edits:ratio", "older_runs:increase")
    )

    def summed(metric: str, operator: str, by: str = "service, item, how") -> str:
        return f"sum by ({by}) ({metric} {operator} on (service, version) {_NEWEST})"

    def ran(operator: str) -> str:
        return f"0 * {edited}\n+ on (service) group_left () {summed(runs, operator, 'service')}"

    undeclared = select(catalog.EDITS.name, 'declared="false"')
    commoner = _worse(edited, total, baseline, baseline_total, f"2 * {baseline} + 0.02")
    version, edit = "{{ $labels.version }}", "{{ $labels.item }} {{ $labels.how }}"
    return [
        record(runs, count(catalog.RELEASE_RUNS.name, _DAY, "service, version")),
        record(edits, count(undeclared, _DAY, "service, version, item, how")),
        record(edited, summed(edits, "and")),
        record(total, ran("and")),
        record(baseline_total, ran("unless")),
        record(baseline, _baseline_rate(f"({summed(edits, 'unless')}\n  or 0 * {edited})", baseline_total)),
        alert(
            "FaultsideNewEdit",
            f"({commoner})\n* on (service) group_left (version) {_NEWEST}",
            links,
            linger="30m",
            labels={"owner": "harness"},
            summary=f"Version {version} of {SERVICE} changes what passes through it: {edit}",
            description=f"{PERCENT} of the runs of version {version} of {SERVICE} had their {edit} by the harness, "
            "which the versions before it did far less often.",
            runs_url=links.runs(version=in_url("version")),
        ),
    ]


def _kpi_rules(links: Links) -> list[Rule]:
    hits, total = (f"service_kpi:faultside_kpi_{name}:increase" for name in ("numerator", "denominator"))
    misses = "service_kpi:faultside_kpi_misses:increase"
    baseline, baseline_total = (
        "service_kpi:faultside_kpi_earlier_misses:ratio1d",
        "service_kpi:faultside_kpi_earlier_denominator:increase1d",
    )
    findings = "service_mode:faultside_findings:increase1h"
    rules = [
        record(metric + window.text, count_measure(measure, window, "service"), kpi=name, owner=owner)
        for name, owner in WATCHED_KPIS.items()
        for metric, measure in ((hits, KPIS[name].numerator), (total, KPIS[name].denominator))
        for window in (_HOUR, _DAY)
    ]
    rules += [record(misses + span, f"{total}{span} - {hits}{span}\nor {total}{span}") for span in ("1h", "1d")]
    dropped = _worse(f"{misses}1h", f"{total}1h", baseline, baseline_total, f"{baseline} + 0.1")
    return [
        *rules,
        record(baseline_total, f"{total}1d - {total}1h"),
        record(baseline, _baseline_rate(f"clamp_min({misses}1d - {misses}1h, 0)", baseline_total)),
        record(findings, count(select(catalog.FINDINGS.name, 'source="rule"'), _HOUR, "service, mode")),
        alert(
            "FaultsideKpiDropped",
            f"1 - ({dropped})",
            links,
            wait="10m",
            linger="30m",
            labels={},
            summary=f"{{{{ $labels.kpi }}}} has dropped for {SERVICE}",
            description=f"{{{{ $labels.kpi }}}} was {PERCENT} for {SERVICE} in the last hour, at least 10 points below "
            f"the day before. Top mode: {commonest('mode', findings, 'service')}.",
            runs_url=links.runs(),
        ),
    ]
