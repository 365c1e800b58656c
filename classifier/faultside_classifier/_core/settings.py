"""Which detectors run for a service, and with which options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from faultside_collector._dialects.dialect import Translation
from faultside_collector._masks import Masks


@dataclass(slots=True, frozen=True)
class Tuning:
    disabled: frozenset[str] = frozenset()
    """Detector names or mode ids."""
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By detector name."""
    alters: frozenset[str] = frozenset()
    """What the harness changes on purpose: `ITEM`, or `ITEM:SUBJECT` for one tool, store or agent."""


@dataclass(slots=True, frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None


@dataclass(slots=True, frozen=True)
class Mute:
    flaw: str
    reason: str
    service: str | None = None
    until: float | None = None
    """Unix seconds."""


@dataclass(slots=True, frozen=True)
class Settings:
    tuning: Tuning = Tuning()
    service_tuning: Mapping[str, Tuning] = field(default_factory=dict)
    """Applied on top of `tuning`."""
    prices: Mapping[str, Price] = field(default_factory=dict)
    """By model name, for calls whose spans carry no cost."""
    sla_seconds: float = 60.0
    service_sla_seconds: Mapping[str, float] = field(default_factory=dict)
    mutes: tuple[Mute, ...] = ()
    dialects: tuple[Translation, ...] = ()
    masks: Masks | None = None
