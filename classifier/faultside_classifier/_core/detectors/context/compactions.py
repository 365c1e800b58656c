"""History that was replaced with something that does not stand in for it."""

from collections.abc import Iterator

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.ledger import faults, with_faults
from faultside_classifier._core.facts.ledger.history import outline
from faultside_classifier._core.facts.ledger.summaries import PLACEHOLDER_SIZE, summary_of, task_is_gone, task_of
from faultside_classifier._core.prose.recovery import is_at_a_loss, may_have_hurt
from faultside_collector._runs import Compaction, Run


@only(with_faults)
@detector("context.compaction_failure", on=Run, stability="stable", confidence=0.9, live=True, needs=["content"])
def failed_summary(run: Run) -> Iterator[Hit]:
    """The summariser's call fails, and the history is replaced all the same. The next turn may suffer for it."""
    for entry in faults(run, "summary"):
        if entry.how in ("failed", "inherited"):
            hit = entry.hit()
            hit.error = entry.evidence[0][1] if entry.how == "failed" else None
            yield hit


@only(with_faults)
@detector("context.compaction_failure", on=Run, stability="stable", confidence=0.8, needs=["content"])
def placeholder_summary(run: Run, *, longest: int = PLACEHOLDER_SIZE) -> Iterator[Hit]:
    """Nothing, a summary that broke off, or a few words that no summariser wrote, takes the history's place."""
    found = (entry for entry in faults(run, "summary") if entry.how == "placeholder")
    return (entry.hit() for entry in found if entry.fate == "lost" or len(entry.arrived.text or "") <= longest)


@detector("context.context_rationale_erosion", on=Compaction, stability="stable", confidence=0.75, needs=["content"])
def task_lost(compaction: Compaction, run: Run) -> Hit | None:
    """The task itself is missing after a trim or a summary, and the agent then fails or asks what it was doing."""
    turn, declared = compaction.turn, compaction.declared
    if turn is None or not task_is_gone(compaction, echoes_count=True) or summary_of(compaction).is_breach:
        return None
    # After several summaries, the task is in the owner's words only at the start.
    task = next((m.text for m in reversed(compaction.agent.turns[0].fresh) if m.role == "user"), "")
    at_a_loss = is_at_a_loss(compaction.agent.answer.text or "", task)
    if not (at_a_loss or may_have_hurt(compaction.step, run)):
        return None
    return Hit(
        compaction.step,
        f"Shortening {compaction.agent.name}'s history dropped the task that it was working on",
        [(compaction.step, task_of(compaction) or "")],
        side="model" if declared and declared.driver == "model" else None,
        subject=declared.name if declared else None,
        sent=outline(turn.previous.step.messages or () if turn.previous else ()).text,
        arrived=outline(turn.step.messages or ()).text,
        explains=[summariser.step for summariser in compaction.summarisers],
        # Models often finish from what is left, so a later fault with a cause of its own is the better suspect.
        trigger=not at_a_loss and declared is None,
        basis=None if died(run) else "wording",
    )
