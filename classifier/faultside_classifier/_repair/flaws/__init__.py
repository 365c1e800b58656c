"""Recurring root causes, grouped into flaws."""

from faultside_classifier._repair.flaws.identity import flaw_id, harm, incident_of

__all__ = ["flaw_id", "harm", "incident_of"]
