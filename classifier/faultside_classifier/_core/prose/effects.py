"""Whether a call changes something, going by its name where the record does not say."""

from faultside_classifier._core.facts.effects import is_write, may_write
from faultside_classifier._core.prose.tool_names import effect_of
from faultside_collector._runs import Call


def changes_state(call: Call) -> bool:
    """A POST alone may be a query."""
    known = is_write(call)
    return effect_of(call.name) == "write" if known is None else known


def writes(call: Call) -> bool:
    """It changes something, or posts something under a name that tells nothing."""
    return changes_state(call) or (may_write(call) and effect_of(call.name) != "read")


def only_reads(call: Call) -> bool:
    known = is_write(call)
    return effect_of(call.name) == "read" if known is None else not known
