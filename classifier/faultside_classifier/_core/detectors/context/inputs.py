"""What the model was due, against what it was shown."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.ledger import faults, with_faults
from faultside_collector._runs import Run


@only(with_faults)
@detector("context.input_loss", on=Run, stability="stable", confidence=0.9, needs=["content", "requests"])
def request_missing(run: Run) -> Iterator[Hit]:
    """The agent's request is not in its first model call, or is cut with no mark."""
    return (entry.hit() for entry in faults(run, "request"))


@only(with_faults)
@detector("context.input_loss", on=Run, stability="stable", confidence=0.9, live=True, needs=["content", "prompts"])
def instructions_lost(run: Run) -> Iterator[Hit]:
    """An agent's instructions are in one model call and not in the next, in the same turn or the next."""
    return (entry.hit() for entry in faults(run, "instructions") if entry.fate != "duplicated")


@only(with_faults)
@detector("context.input_loss", on=Run, stability="stable", confidence=0.85, needs=["content", "prompts"])
def history_lost(run: Run) -> Iterator[Hit]:
    """A part of the history is gone, in a way that no window or summary leaves. A stateless service is spared."""
    return (entry.hit() for entry in faults(run, "history") if entry.fate in ("lost", "replaced"))


@only(with_faults)
@detector("context.input_loss", on=Run, stability="stable", confidence=0.85, needs=["content", "retrievals"])
def documents_lost(run: Run) -> Iterator[Hit]:
    """No document that a search found reaches the model, or a stored value that usually does is left out."""
    return (entry.hit() for entry in faults(run, "retrieved", fate="lost"))


@only(with_faults)
@detector("memory.backend_failure", on=Run, stability="stable", confidence=0.9, live=True, needs=["memory"])
def outage_as_no_hits(run: Run) -> Iterator[Hit]:
    """The index behind a search is down, and the search reports that nothing matched."""
    repair = "Raise the error, or tell the model that the search failed."
    return (entry.hit(repair) for entry in faults(run, "retrieved", fate="replaced"))


@only(with_faults)
@detector("context.garbled_history", on=Run, stability="stable", confidence=0.85, needs=["content", "prompts"])
def history_garbled(run: Run) -> Iterator[Hit]:
    """The model is shown a message twice, out of order, or under another call's id."""
    return (e.hit() for e in faults(run, "history", "instructions") if e.fate in ("duplicated", "misrouted"))


@only(with_faults)
@detector("context.foreign_content", on=Run, stability="stable", confidence=0.9, needs=["content", "prompts"])
def foreign_history(run: Run) -> Iterator[Hit]:
    """The history holds messages from another run or conversation, or another run's call is carried out here."""
    return (entry.hit() for entry in faults(run, "history", "call", fate="foreign"))
