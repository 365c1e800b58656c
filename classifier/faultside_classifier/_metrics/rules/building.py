"""The shape of a rule, and the pieces of annotation template that alerts share."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from faultside_classifier._metrics.runbook import RUNBOOK

Rule = dict[str, Any]

SERVICE = "{{ $labels.service }}"
PERCENT = "{{ $value | humanizePercentage }}"

_ANCHORS = {entry.alert: entry.anchor for entry in RUNBOOK}
_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?")


@dataclass(slots=True, frozen=True)
class Links:
    base: str

    @staticmethod
    def at(url: str) -> "Links":
        if not _URL.fullmatch(url):
            raise ValueError(f"{url!r} is not the address of faultside's pages; it looks like https://host:4318")
        return Links(url.rstrip("/"))

    def runbook(self, alert: str) -> str:
        return f"{self.base}/runbook#{_ANCHORS[alert]}"

    def runs(self, **filters: str) -> str:
        """The alert's service's runs. Each filter is a template that gives an escaped value."""
        query = "&".join(f"{name}={value}" for name, value in {"service": in_url("service"), **filters}.items())
        return f"{self.base}/runs?{query}"

    def flaws(self, since: str) -> str:
        return f"{self.base}/flaws?service={in_url('service')}&since={since}"


def in_url(label: str) -> str:
    return f"{{{{ $labels.{label} | urlquery }}}}"


def commonest(label: str, metric: str, *same: str, only: str = "", for_url: bool = False) -> str:
    """A template for the value of `label` that has most of `metric`, among series that share the alert's `same` labels.

    It belongs in an annotation. As a label, a change in it would end the alert and page again.
    """
    matchers = ",".join(filter(None, (*(f"{name}=%q" for name in same), only.replace('"', r"\""))))
    values = " ".join(f"$labels.{name}" for name in same)
    query = f'printf "topk(1, sum by ({label}) ({metric}{{{matchers}}}) > 0)" {values} | query'
    escape, otherwise = (" | urlquery", "") if for_url else ("", "{{ else }}none")
    return f'{{{{ with {query} }}}}{{{{ . | first | label "{label}"{escape} }}}}{otherwise}{{{{ end }}}}'


def record(name: str, expr: str, **labels: str) -> Rule:
    return {"record": name, "expr": expr, **({"labels": labels} if labels else {})}


def alert(
    name: str,
    expr: str,
    links: Links,
    *,
    severity: Literal["page", "ticket"] = "ticket",
    labels: dict[str, str],
    summary: str,
    description: str,
    runs_url: str | None = None,
    flaws_url: str | None = None,
    wait: str | None = None,
    linger: str | None = None,
) -> Rule:
    urls = {"runbook_url": links.runbook(name), "runs_url": runs_url, "flaws_url": flaws_url}
    rule = {
        "alert": name,
        "expr": expr,
        "for": wait,
        "keep_firing_for": linger,
        "labels": {"severity": severity, **labels},
        "annotations": {"summary": summary, "description": description}
        | {key: url for key, url in urls.items() if url},
    }
    return {key: value for key, value in rule.items() if value is not None}
