"""How pages, terminals and briefs put a flaw's figures. `quote` makes a name or a reason safe for the medium."""

from collections.abc import Callable
from datetime import UTC, datetime

from faultside_classifier._core.wording import counted, dollars, listed
from faultside_classifier._repair.flaws.records import Flaw
from faultside_classifier._repair.flaws.status import Change

Quote = Callable[[str], str]


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def seen_between(flaw: Flaw) -> str:
    return " to ".join(dict.fromkeys(moment(at) for at in (flaw.first_seen, flaw.last_seen) if at is not None))


def failed_runs(flaw: Flaw) -> str:
    apart = [counted(flaw.incidents, "incident")] if flaw.incidents < flaw.count else []
    apart += [f"{flaw.muted_runs:,} while muted"] if flaw.muted_runs else []
    return f"{flaw.count:,} of {counted(flaw.runs, 'run')}" + (f" ({', '.join(apart)})" if apart else "")


def wasted(flaw: Flaw, quote: Quote = str) -> str:
    """Empty if nothing is known to have been spent."""
    spent = [dollars(flaw.wasted_cost_usd)] if flaw.wasted_cost_usd else []
    spent += [counted(flaw.wasted_tokens, "token")] if flaw.wasted_tokens else []
    return "; ".join(filter(None, (", ".join(spent), unpriced(flaw, quote))))


def unpriced(flaw: Flaw, quote: Quote = str) -> str:
    """What the cost leaves out, if anything."""
    models = listed([quote(model) for model in flaw.unpriced_models], 3)
    if not flaw.unpriced_runs or not (flaw.wasted_cost_usd or flaw.wasted_tokens):
        return f"no price for calls to {models}" if models else ""
    return f"no price for {flaw.unpriced_runs:,} of {counted(flaw.count, 'run')}" + (f" ({models})" if models else "")


def status_of(flaw: Flaw, quote: Quote = str) -> str:
    """Empty for a flaw that has only ever been open."""
    return "; ".join(told(change, quote) for change in flaw.standing)


def told(change: Change, quote: Quote = str, *, reason: bool = True) -> str:
    parts = [
        "regressed" if change.source == "regression" else "reopened" if change.status == "open" else change.status,
        change.version and f"in {quote(change.version)}",
        change.service and f"for {quote(change.service)}",
        change.until and f"until {moment(change.until)}",
        "by the settings file" if change.source == "settings" else change.by and f"by {quote(change.by)}",
    ]
    return " ".join(part for part in parts if part) + (f": {quote(change.reason)}" if reason and change.reason else "")
