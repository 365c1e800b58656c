"""An edit fails nothing, unless the run is seen to have needed what it took away."""

from collections.abc import Sequence

from faultside_classifier._core.facts.call_errors import Kind, call_errors, first_step, written
from faultside_classifier._core.facts.ledger.entries import Entry
from faultside_classifier._core.facts.recovery import later_success, values
from faultside_collector._runs import Call, Run

_MAX_CALLS = 16


def weigh_edit(entry: Entry, later: Sequence[Call], run: Run) -> bool:
    """Marks it as needed if one of the later calls passed on a value that only the edit had made, and was refused."""
    sent, arrived = entry.sent.whole, entry.arrived.whole
    if entry.fate != "edited" or sent is None or arrived is None:
        return False
    for call in later[:_MAX_CALLS]:
        error = call_errors(run).get(call)
        if error is None or error.kind not in (Kind.REFUSED, Kind.ARGUMENTS) or call.step.stopped_by is not None:
            continue
        ran = call.execution.input.text if call.execution else None
        made = (value for value in values(call) if len(value) > 3 and value in arrived and value not in sent)
        # A harness that masks a value may restore it before the tool runs.
        altered = next((value for value in sorted(made) if ran is None or value in ran), None)
        if altered and not later_success(call, run, same_arguments=False):
            entry.needed, entry.explains = True, [call.step, first_step(call)]
            entry.summary = f"The model was shown {altered[:60]} in place of the real value, and {call.name} refused it"
            entry.evidence = [(entry.step, sent), (first_step(call), written(call)), (call.step, error.text)]
            return True
    return False
