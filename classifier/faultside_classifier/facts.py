"""What the built-in detectors know about a run, for detectors of your own. docs/settings.md describes each."""

from faultside_classifier._core.facts.call_errors import CallError, Kind, call_errors, written
from faultside_classifier._core.facts.effects import is_write
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.forms import decoded
from faultside_classifier._core.facts.ledger import Entry, ledger
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.recovery import retried, succeeded
from faultside_classifier._core.facts.results import is_empty, reports_error

__all__ = [
    "CallError",
    "Entry",
    "Kind",
    "call_errors",
    "decoded",
    "died",
    "is_empty",
    "is_write",
    "ledger",
    "once_per_run",
    "reports_error",
    "retried",
    "succeeded",
    "written",
]
