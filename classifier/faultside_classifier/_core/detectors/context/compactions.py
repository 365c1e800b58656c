"""History that was replaced with something that does not stand in for it."""

from collections.abc import Sequence

from faultside_classifier._core.detector import Hit, Quote, detector
from faultside_classifier._core.facts.call_errors import described
from faultside_classifier._core.facts.results import reports_error
from faultside_classifier._core.prose.phrases import ends
from faultside_classifier._core.prose.recovery import is_at_a_loss, may_have_hurt
from faultside_collector._runs import Compaction, Run
from faultside_collector._steps import Message
from faultside_collector._values import coverage, plain

# A summary rewords the task, so only a very small share of its words shows that it is gone.
_GONE = 0.3


def _task(compaction: Compaction) -> str | None:
    """What the owner last asked for, if the agent was in the middle of it."""
    before = compaction.turn.previous if compaction.turn else None
    if before is None or not before.calls:
        return None
    return next((ends(m.text, 1000) for m in reversed(before.step.messages or ()) if m.role == "user"), None) or None


def _task_is_gone(compaction: Compaction) -> bool:
    task, turn = _task(compaction), compaction.turn
    if task is None or turn is None or not turn.removed:
        return False
    left = (message.text for message in turn.step.messages or () if message.role != "tool")
    return all((coverage(task, text) or 0) < _GONE for text in left)


def _replacement(compaction: Compaction) -> str | None:
    """What was put in place of the history; None if it was only trimmed, or is not recorded."""
    turn = compaction.turn
    added = [m.text for m in turn.fresh if m.role in ("user", "system") and m.text] if turn and turn.removed else []
    if added:
        return "\n".join(added)
    declared = compaction.declared
    return plain(declared.output.text) if declared and declared.output.text is not None else None


def _asks_what_to_do(compaction: Compaction) -> bool:
    """After several summaries, the task is in the owner's words only at the start."""
    first = compaction.agent.turns[0].fresh if compaction.agent.turns else ()
    task = next((message.text for message in reversed(first) if message.role == "user"), "")
    return is_at_a_loss(compaction.agent.answer.text or "", task)


def _lost_its_way(compaction: Compaction, run: Run) -> bool:
    return may_have_hurt(compaction.step, run) or _asks_what_to_do(compaction)


def _abandoned(compaction: Compaction) -> bool:
    """The agent stopped at once, with an answer that has nothing to do with the task. That shows in any language."""
    turn, task, answer = compaction.turn, _task(compaction), compaction.agent.answer.text
    return bool(turn and task and answer and turn.next is None and (coverage(task, answer) or 0) < 0.1)


def _outline(messages: Sequence[Message] | None) -> str:
    return "\n".join(f"{message.role}: {message.text[:400]}" for message in messages or ())


def _hit(compaction: Compaction, summary: str, quotes: list[Quote], recovered: bool) -> Hit:
    turn, declared = compaction.turn, compaction.declared
    before = turn.previous.step.messages if turn and turn.previous else None
    after = turn.step.messages if turn else None
    return Hit(
        compaction.step,
        summary,
        quotes,
        recovered=recovered,
        subject=declared.name if declared else None,
        sent=_outline(before) or (declared.input.text if declared else None),
        arrived=_outline(after) or (declared.output.text if declared else None),
        explains=[summariser.step for summariser in compaction.summarisers],
    )


@detector("context.compaction_failure", on=Compaction, stability="stable", confidence=0.9, live=True, needs=["content"])
def failed_summary(compaction: Compaction, run: Run) -> Hit | None:
    """The summariser's call fails, and the history is replaced all the same."""
    last = compaction.summarisers[-1].step if compaction.summarisers else None
    declared = compaction.declared
    if last is None or not last.failed or (declared and declared.failed):
        return None
    said, replacement = described(last.error), _replacement(compaction) or ""
    quotes_it = (coverage(last.error.message if last.error else "", replacement) or 0) > 0.6
    shrank = 2 * (compaction.size_after or 0) < (compaction.size_before or 0)
    task_known = _task(compaction) is not None
    if not (quotes_it or _task_is_gone(compaction) or (declared and shrank and not task_known)):
        return None
    kept_the_task = task_known and not _task_is_gone(compaction)
    hit = _hit(
        compaction,
        f"The summariser failed, and {compaction.agent.name}'s history was replaced "
        + ("with its error" if quotes_it else "all the same"),
        [(last, said), (compaction.step, replacement or "(nothing)")],
        recovered=(kept_the_task or not (task_known or quotes_it)) and not _lost_its_way(compaction, run),
    )
    hit.error = said
    return hit


def _is_placeholder(compaction: Compaction, longest: int) -> bool:
    replacement = _replacement(compaction)
    if replacement is None or len(replacement) > longest or (compaction.size_before or 0) < 3 * len(replacement):
        return False
    written = [turn.step.reply.text for turn in compaction.summarisers if turn.step.reply]
    return not any(text.strip() for text in written) or reports_error(replacement) is not None


@detector("context.compaction_failure", on=Compaction, stability="stable", confidence=0.8, needs=["content"])
def placeholder_summary(compaction: Compaction, run: Run, *, longest: int = 300) -> Hit | None:
    """A few words that no summariser wrote replace the history, and the task goes with it."""
    if any(turn.step.failed for turn in compaction.summarisers[-1:]) or not _is_placeholder(compaction, longest):
        return None
    declared, replacement = compaction.declared, _replacement(compaction) or ""
    if _task(compaction) is not None:
        if not _task_is_gone(compaction):
            return None
    elif declared is None or not declared.input.text or (coverage(replacement, declared.input.text) or 0) > 0.5:
        return None
    return _hit(
        compaction,
        f"{compaction.agent.name}'s history was replaced with a placeholder",
        [(compaction.step, replacement or "(nothing)")],
        recovered=not (_lost_its_way(compaction, run) or _abandoned(compaction)),
    )


@detector("context.context_rationale_erosion", on=Compaction, stability="stable", confidence=0.75, needs=["content"])
def task_lost(compaction: Compaction, run: Run) -> Hit | None:
    """The task itself is missing after a trim or a summary, and the agent then fails or asks what it was doing."""
    if any(turn.step.failed for turn in compaction.summarisers[-1:]) or _is_placeholder(compaction, 300):
        return None
    if not _task_is_gone(compaction) or not _lost_its_way(compaction, run):
        return None
    hit = _hit(
        compaction,
        f"Shortening {compaction.agent.name}'s history dropped the task that it was working on",
        [(compaction.step, _task(compaction) or "")],
        recovered=False,
    )
    hit.side = "model" if compaction.declared and compaction.declared.driver == "model" else None
    # Models often finish from what is left, so a later fault with a cause of its own is the better suspect.
    hit.trigger = not _asks_what_to_do(compaction) and compaction.declared is None
    return hit
