"""Flaws in a terminal."""

from collections.abc import Sequence

from faultside_classifier._core.wording import listed
from faultside_classifier._repair.flaws.phrases import failed_runs, seen_between, status_of, wasted
from faultside_classifier._repair.flaws.records import Flaw
from faultside_console._terminal import bold, dim, field, safe


def render_flaws(flaws: Sequence[Flaw]) -> list[str]:
    return [line for flaw in flaws for line in (*_render(flaw), "")]


def _render(flaw: Flaw) -> list[str]:
    subject = f" in {safe(flaw.subject, 60)}" if flaw.subject else ""
    services = listed([safe(service, 40) for service in flaw.services], 3)
    facts = {
        "What failed": safe(flaw.summary, 300),
        "Status": status_of(flaw, lambda text: safe(text, 200)),
        "Failed": f"{failed_runs(flaw)} of {services}; harm {flaw.harm:,}",
        "Wasted": wasted(flaw, lambda model: safe(model, 60)),
        "Seen": _seen(flaw),
        "Code": listed([safe(location, 200) for location in flaw.locations], 2),
        "Example": safe(flaw.examples[0], 200),
    }
    headline = f"{bold(flaw.id)}  {bold(flaw.fault_side)}: {flaw.mode}{subject}  {dim(flaw.layer or '')}"
    return [headline.rstrip(), *(line for name, text in facts.items() if text for line in field(name, text))]


def _seen(flaw: Flaw) -> str:
    parts = [
        seen_between(flaw),
        flaw.introduced_in and f"introduced in {safe(flaw.introduced_in, 40)}",
        f"gone in {safe(flaw.gone_in, 40)}" if flaw.gone_in else flaw.trend != "unknown" and flaw.trend,
    ]
    return "; ".join(part for part in parts if part)
