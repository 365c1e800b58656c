"""The wrapper between model and service: what one side gave against what the other got."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import call_errors
from faultside_classifier._core.facts.ledger import Entry, faults, ledger, with_faults
from faultside_classifier._core.prose.hidden_errors import reads_as_success
from faultside_collector._runs import Run

_CUTS = ("cut", "records")
_SHOW_IT = "Show the model what the tool gave back, errors included."


@only(lambda run: [run] if call_errors(run) else [])
@detector("tool.mistranslation", on=Run, stability="stable", confidence=0.95, live=True, needs=["remote_calls"])
def swallowed_error(run: Run) -> Iterator[Hit]:
    """The service behind a tool fails, and the tool hands the model an empty or successful result.

    Where only the result's words make it a success, the finding rests on wording.
    """
    calls = {call.execution.id: (call, error) for call, error in call_errors(run).items() if call.execution}
    for entry in ledger(run):
        if entry.item != "upstream" or entry.step.id not in calls or entry.declared:
            continue
        call, error = calls[entry.step.id]
        if entry.is_fault or (entry.fate == "unseen" and reads_as_success(call, error)):
            hit = entry.hit("Pass the upstream error on to the model.")
            hit.host = error.remote.host if error.remote else None
            hit.error = f"HTTP {error.remote.code}" if error.remote and error.remote.code else error.text
            hit.basis = None if entry.is_fault else "wording"
            yield hit


def _results(run: Run) -> Iterator[Entry]:
    return (
        entry
        for entry in faults(run, "result", "upstream")
        if entry.item == "result" or entry.how in (*_CUTS, "emptied", "stand-in", "garbled")
    )


@only(with_faults)
@detector(
    "tool.mistranslation", on=Run, stability="stable", confidence=0.9, live=True, needs=["content", "tool_values"]
)
def result_lost(run: Run) -> Iterator[Hit]:
    """A tool fails or returns data, and the model is shown nothing, a stand-in, the opposite, or an unusable mask."""
    return (
        e.hit(_SHOW_IT)
        for e in _results(run)
        if e.fate in ("lost", "replaced", "edited") and e.how not in (*_CUTS, "stale")
    )


@only(with_faults)
@detector("tool.mistranslation", on=Run, stability="stable", confidence=0.85, live=True, needs=["content"])
def result_cut(run: Run) -> Iterator[Hit]:
    """The model is shown only part of a result, and nothing marks the cut."""
    repair = "Say in the result that it was cut and how to get the rest, or page it."
    return (entry.hit(repair) for entry in _results(run) if entry.how in _CUTS)


@only(with_faults)
@detector(
    "tool.mistranslation", on=Run, stability="stable", confidence=0.9, live=True, needs=["content", "tool_values"]
)
def result_misrouted(run: Run) -> Iterator[Hit]:
    """The model is shown another call's result, another record, an outdated one, or its own twice over."""
    repair = "Pair each result with its call by id, and key any cache by all of the arguments."
    return (
        e.hit(repair) for e in _results(run) if e.fate in ("misrouted", "foreign", "duplicated") or e.how == "stale"
    )


@only(with_faults)
@detector(
    "tool.mistranslation", on=Run, stability="stable", confidence=0.8, live=True, needs=["content", "tool_values"]
)
def arguments_altered(run: Run) -> Iterator[Hit]:
    """An argument is dropped, cut or swapped on its way to the tool, or is changed and then refused."""
    repair = "Run the tool with the model's arguments, or tell the model what was changed."
    return (entry.hit(repair) for entry in faults(run, "arguments"))


@only(with_faults)
@detector("tool.mistranslation", on=Run, stability="stable", confidence=0.85, live=True, needs=["content"])
def calls_merged(run: Run) -> Iterator[Hit]:
    """Several calls reach the executor as one, with their names or arguments end to end."""
    return (entry.hit("Gather streamed calls by their ids.") for entry in faults(run, "call", fate="misrouted"))


@only(with_faults)
@detector("tool.unroutable", on=Run, stability="stable", confidence=0.85, needs=["content", "tool_spans"])
def call_never_ran(run: Run) -> Iterator[Hit]:
    """The model asks for a call, nothing runs, and the loop goes on with no result or an empty one."""
    return (entry.hit("Answer every call, with its result or an error.") for entry in faults(run, "call", fate="lost"))
