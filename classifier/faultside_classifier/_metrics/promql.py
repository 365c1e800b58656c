"""The PromQL that rules and dashboards share."""

import json
from dataclasses import dataclass

from faultside_classifier._metrics import catalog

DECIDED = catalog.DERIVED["decided_runs"][1]
"""Matches the runs that a fault rate is taken over."""
FAILED = catalog.DERIVED["failures"][1]

POSITION = "faultside_stream_position_timestamp_seconds"

_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86_400}


@dataclass(slots=True, frozen=True)
class Window:
    text: str
    seconds: int | str

    @staticmethod
    def of(text: str) -> "Window":
        return Window(text, int(text[:-1]) * _UNIT_SECONDS[text[-1]])


def quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def select(metric: str, *matchers: str) -> str:
    inside = ", ".join(filter(None, matchers))
    return f"{metric}{{{inside}}}" if inside else metric


def indent(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


def count(selector: str, window: Window, by: str = "") -> str:
    """How many events a counter with a `service` label saw in the window, summed over classifiers.

    `increase` cannot see the value that a series is born with, which may be a whole burst of faults. So a series that
    was absent when the window began counts in full. But a series is also absent where Prometheus was not looking, and
    then its lifetime total would pass for a burst. So that holds only if the service was being scraped when the window
    began, or was first seen inside it.
    """
    span, seen = window.text, catalog.SERVICE_SEEN.name
    return (
        f"sum{f' by ({by})' if by else ''} (\n"
        f"  last_over_time({selector}[{span}])\n"
        f"    unless {selector} offset {span}\n"
        f"    unless resets({selector}[{span}]) > 0\n"
        f"    and on (job, instance, service) (\n"
        f"      {seen} offset {span}\n"
        f"      or time() - min_over_time({seen}[{span}]) < {window.seconds}\n"
        f"    )\n"
        f"  or increase({selector}[{span}])\n"
        f")"
    )


def count_measure(measure: str, window: Window, by: str = "", matcher: str = "") -> str:
    return count(select(*catalog.source(measure), matcher), window, by)


def ratio(above: str, below: str) -> str:
    """Zero where only the numerator is missing, and no value where the denominator is zero."""
    return f"({above}\nor 0 * {below})\n/ ({below} > 0)"
