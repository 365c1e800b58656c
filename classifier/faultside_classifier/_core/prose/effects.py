"""Whether a call changes something, where only its name may tell."""

from faultside_classifier._core.facts.recovery import WRITE_METHODS
from faultside_classifier._core.prose.tool_names import effect_of
from faultside_collector._runs import Call


def changes_state(call: Call) -> bool:
    """By its declaration or its name. A POST alone may be a query."""
    return effect_of(call.name) == "write" or bool(call.execution and call.execution.irreversible)


def writes(call: Call) -> bool:
    """The call changes something, by its declaration, its name or its HTTP method."""
    return changes_state(call) or (
        effect_of(call.name) == "unknown" and any(remote.method in WRITE_METHODS for remote in call.remotes)
    )
