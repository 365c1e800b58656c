"""How the loop ends, and what the agent makes of an answer or an approval."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.ledger import faults, with_faults
from faultside_collector._runs import Run


@only(with_faults)
@detector("lifecycle.dropped_turn", on=Run, stability="stable", confidence=0.8, needs=["content"])
def owed_a_turn(run: Run) -> Iterator[Hit]:
    """The agent ends without an error after a call that is not its answer, and the model never sees the result."""
    return (entry.hit() for entry in faults(run, "turn"))


@only(with_faults)
@detector("lifecycle.answer_loss", on=Run, stability="stable", confidence=0.85, needs=["content", "answers"])
def answer_lost(run: Run) -> Iterator[Hit]:
    """The model answers, and the agent returns nothing, an unmarked part, or an earlier message."""
    return (entry.hit() for entry in faults(run, "answer"))


@only(with_faults)
@detector("lifecycle.approval_mismatch", on=Run, stability="stable", confidence=0.9, needs=["approvals", "content"])
def ran_other_than_approved(run: Run) -> Iterator[Hit]:
    """An approved call runs with other values, or never runs. It is the model's fault if it asked for those values."""
    return (entry.hit() for entry in faults(run, "approval") if entry.fate != "duplicated")
