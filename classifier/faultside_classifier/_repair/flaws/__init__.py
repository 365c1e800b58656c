"""Recurring root causes, grouped into flaws."""

from faultside_classifier._repair.flaws.identity import flaw_id, harm

__all__ = ["flaw_id", "harm"]
