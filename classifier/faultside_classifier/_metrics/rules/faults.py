"""Burn-rate alerts on each side's fault rate. Only the harness's pages, and only on what structure shows."""

from collections.abc import Sequence

from faultside_classifier._metrics import catalog
from faultside_classifier._metrics.promql import DECIDED, FAILED, Window, count, indent, select
from faultside_classifier._metrics.rules.building import PERCENT, SERVICE, Links, Rule, alert, commonest, record
from faultside_classifier._metrics.rules.objective import Burn, Objective

# Each of these takes a window as its suffix.
BY_SIDE = "service_side:faultside_runs:increase"
TOTAL = "service:faultside_runs:increase"
RATE = "service_side:faultside_runs:ratio"
CAUSES = "service_version_side_mode:faultside_failed_runs:increase"
_BY_FLAW = "service_side_basis_flaw:faultside_flaw_runs:increase"
_MUTED = "service_side_basis_flaw:faultside_muted_flaw_runs:increase"
_UNMUTED = "service_side_basis:faultside_unmuted_faults:increase"

SLO = "service:faultside_slo:ratio"
_OPEN = "service:faultside_open_runs:sum"
_PAGING = "service_side:faultside_paging_faults:ratio"

# During an upgrade, the classifiers that have no such label yet must still be able to page.
_STRUCTURE = 'basis=~"structure|"'
_WORDING = 'basis="wording"'

# With little traffic, one stray fault is over any threshold in the short window, and would bring an incident that
# has been fixed back for as long as the long window remembers it.
_STILL_HAPPENING = 2

# Side, alert, owner, and what the summary blames.
_OTHER_SIDES = (
    ("model", "FaultsideModelFaults", "model", "The model is failing runs of"),
    ("environment", "FaultsideEnvironmentFaults", "environment", "The environment is failing runs of"),
    ("unknown", "FaultsideUnexplainedFailures", "harness", "Something unknown is failing runs of"),
)


def fast_rules(objectives: Sequence[Objective], links: Links) -> list[Rule]:
    rules = [rule for window in ("5m", "30m", "1h", "6h") for rule in _rates(window)]
    rules += [_causes("30m"), record(_OPEN, f"sum by (service) ({catalog.OPEN_RUNS.name})")]
    rules.append(record(SLO, "\nor ".join(_slo(objective) for objective in objectives)))
    for objective in objectives:
        rules += [*_page(objective, links), _wording_ticket(objective, links)]
        rules += [_ticket(objective, links, *side) for side in _OTHER_SIDES]
    return rules


def slow_rules(objectives: Sequence[Objective], links: Links) -> list[Rule]:
    return [*_rates("3d"), _causes("6h"), *(_budget_ticket(objective, links) for objective in objectives)]


def _slo(objective: Objective) -> str:
    return f"{objective.slo} * group by (service) ({select(catalog.SERVICE_SEEN.name, objective.matcher)})"


def _rates(window: str) -> list[Rule]:
    return [
        record(BY_SIDE + window, count(select(catalog.RUNS.name, DECIDED), Window.of(window), "service, fault_side")),
        record(TOTAL + window, f"sum by (service) ({BY_SIDE}{window})"),
        record(RATE + window, f"{BY_SIDE}{window} / on (service) group_left () ({TOTAL}{window} > 0)"),
        *_unmuted(window),
    ]


def _unmuted(window: str) -> list[Rule]:
    """A mute also takes back the runs that its flaw has already failed, or the page would outlast it by an hour."""
    span, by = Window.of(window), "service, fault_side, basis"
    mute, flaws, muted = catalog.FLAW_MUTED.name, _BY_FLAW + window, _MUTED + window
    # The short windows say that it is still happening. They go on leaving those runs out when the mute has ended, as
    # it does when the flaw is resolved, and while a restart hides it.
    taken_back = f"last_over_time({muted}[{window}])" if window in ("5m", "30m") else muted
    return [
        record(
            flaws,
            f"{count(catalog.FLAW_RUNS.name, span, f'{by}, flaw')}\nand on (service) last_over_time({mute}[{window}])",
        ),
        record(muted, f"{flaws} and on (service, flaw) {mute}"),
        record(
            _UNMUTED + window,
            f"sum by ({by}) (clamp_min({flaws} - {taken_back}, 0) or {flaws})\n"
            f"or {count(select(catalog.RUNS.name, FAILED), span, by)}",
        ),
    ]


def _causes(window: str) -> Rule:
    by = "service, version, fault_side, basis, mode"
    return record(CAUSES + window, count(catalog.FAILED_RUNS.name, Window.of(window), by))


def _burning(side: str, objective: Objective, burn: Burn, basis: str = "") -> str:
    def faults(window: str) -> str:
        selected = select(_UNMUTED + window, f'fault_side="{side}"', basis, objective.matcher)
        return f"sum by (service, fault_side) ({selected})"

    def rate(window: str) -> str:
        return f"{faults(window)}\n  / on (service) group_left () ({TOTAL}{window} > 0)"

    # Crashes close at once and successes take their time, so the first runs of a surge to close are its failures.
    # Runs that have piled up open during the window get the benefit of the doubt.
    piled_up = f"clamp_min({_OPEN} - {_OPEN} offset {burn.long} or {_OPEN}, 0)"
    return (
        f"{rate(burn.long)} > {burn.threshold}\n"
        f"and {rate(burn.short)} > {burn.threshold}\n"
        f"and {faults(burn.long)} >= {burn.min_faults}\n"
        f"and {faults(burn.short)} >= {min(burn.min_faults, _STILL_HAPPENING)}\n"
        f"unless {faults(burn.long)}\n"
        f"  <= on (service) group_left () {burn.threshold} * ({TOTAL}{burn.long} + {piled_up})"
    )


def _burning_fast_or_slow(objective: Objective, basis: str) -> str:
    """One alert for both pairs of windows, so that one incident is told of once."""
    fast, slow = (indent(_burning("harness", objective, burn, basis)) for burn in (objective.fast, objective.slow))
    return f"(\n{fast}\n) or (\n{slow}\n)"


def _top(label: str, window: str, basis: str, *, for_url: bool = False) -> str:
    return commonest(label, CAUSES + window, "service", "fault_side", only=basis, for_url=for_url)


def _cause(window: str, basis: str = "") -> str:
    return f"Top mode: {_top('mode', window, basis)}. Top version: {_top('version', window, basis)}."


def _examples(links: Links, side: str, window: str, basis: str = "") -> str:
    return links.runs(side=side, mode=_top("mode", window, basis, for_url=True))


def _page(objective: Objective, links: Links) -> list[Rule]:
    paging, slo = select(_PAGING, objective.matcher), str(objective.slo)
    just_muted = f'last_over_time({_MUTED}1h{{fault_side="harness", {_STRUCTURE}}}[15m]) > 0'
    return [
        record(_PAGING, _burning_fast_or_slow(objective, _STRUCTURE), slo=slo),
        alert(
            "FaultsideHarnessFaults",
            # It lingers as `keep_firing_for` would have it, except that a mute ends it at once.
            f"{paging}\nor last_over_time({paging}[15m])\n  unless on (service) {just_muted}",
            links,
            severity="page",
            labels={"owner": "harness", "slo": slo},
            summary=f"The harness is failing runs of {SERVICE}",
            description=f"The harness failed {PERCENT} of recent runs of {SERVICE}; {_allowance(objective)}. "
            f"{_cause('30m', _STRUCTURE)}",
            runs_url=_examples(links, "harness", "30m", _STRUCTURE),
            flaws_url=links.flaws(objective.slow.long),
        ),
    ]


def _wording_ticket(objective: Objective, links: Links) -> Rule:
    return alert(
        "FaultsideHarnessFaultsByWording",
        _burning_fast_or_slow(objective, _WORDING),
        links,
        linger="1h",
        labels={"owner": "harness", "slo": str(objective.slo)},
        summary=f"The harness seems to be failing runs of {SERVICE}",
        description=f"Going by their wording, the harness failed {PERCENT} of recent runs of {SERVICE}. "
        f"{_cause('30m', _WORDING)}",
        runs_url=_examples(links, "harness", "30m", _WORDING),
    )


def _budget_ticket(objective: Objective, links: Links) -> Rule:
    return alert(
        "FaultsideHarnessBudgetBurn",
        _burning("harness", objective, objective.creeping),
        links,
        wait="1h",
        linger="3h",
        labels={"owner": "harness", "slo": str(objective.slo)},
        summary=f"{SERVICE} is on course to miss its harness SLO",
        description=f"The harness failed {PERCENT} of the runs of {SERVICE} in 3 days; {_allowance(objective)}. "
        f"{_cause('6h')}",
        runs_url=_examples(links, "harness", "6h"),
    )


def _ticket(objective: Objective, links: Links, side: str, name: str, owner: str, blame: str) -> Rule:
    return alert(
        name,
        _burning(side, objective, objective.fast),
        links,
        linger="1h",
        labels={"owner": owner, "slo": str(objective.slo)},
        summary=f"{blame} {SERVICE}",
        description=f"{PERCENT} of the last hour's runs of {SERVICE} failed on the {side} side. {_cause('30m')}",
        runs_url=_examples(links, side, "30m"),
    )


def _allowance(objective: Objective) -> str:
    return f"the SLO allows {100 * objective.creeping.threshold:g}%"
