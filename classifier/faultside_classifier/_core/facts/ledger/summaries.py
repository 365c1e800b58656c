"""History that was replaced: does what was put in its place stand in for it?"""

from collections.abc import Iterator

from faultside_classifier._core.facts.call_errors import described
from faultside_classifier._core.facts.forms import is_prose, is_stand_in, tokens_of
from faultside_classifier._core.facts.ledger.comparing import is_within, share
from faultside_classifier._core.facts.ledger.entries import Entry
from faultside_classifier._core.facts.ledger.history import outline
from faultside_classifier._core.facts.model_errors import was_cut
from faultside_classifier._core.facts.prompts import is_self_contained, readable
from faultside_classifier._core.facts.results import is_empty, reports_error
from faultside_collector._messages import read_messages
from faultside_collector._runs import Compaction, Run, Turn
from faultside_collector._steps import Content, Message, Status
from faultside_collector._values import plain

# A summary rewords the task, so only a very small share of its words shows that it is gone.
_GONE = 0.3
PLACEHOLDER_SIZE = 300


def account(run: Run) -> Iterator[Entry]:
    for compaction in run.compactions:
        entry = summary_of(compaction)
        if compaction.declared or entry.is_breach:
            yield entry


def task_of(compaction: Compaction) -> str | None:
    """What the owner last asked for, if the agent was in the middle of it."""
    before = compaction.turn.previous if compaction.turn else None
    if before is None or not before.calls:
        return None
    return next((m.text[:2000] for m in reversed(before.step.messages or ()) if m.role == "user"), None) or None


def task_is_gone(compaction: Compaction, *, echoes_count: bool = False) -> bool:
    task, turn = task_of(compaction), compaction.turn
    if task is None or turn is None or not turn.removed:
        return False
    left = [message for message in turn.step.messages or () if message.role != "tool"]
    # Instructions that have not changed echo the words of any task, and hold it only if they quote it.
    standing = [m.text for m in left if m.role == "system" and m not in turn.fresh]
    rest = readable(m for m in left if m.role != "system" or m in turn.fresh)
    quoted = is_within(task, *standing, enough=_GONE if echoes_count else 0.9) and (echoes_count or is_prose(task))
    return rest is not None and not quoted and not is_within(task, *rest, enough=_GONE)


def _sides(compaction: Compaction) -> tuple[list[Message], list[Message]] | None:
    """What was taken out of the history, and what was put in."""
    turn, declared = compaction.turn, compaction.declared
    if turn and turn.removed:
        return list(turn.removed), [m for m in turn.fresh if m.role in ("user", "system") or m.summary]
    if declared is None or declared.input.text is None or declared.output.whole is None:
        return None
    if is_empty(declared.input.text) or declared.input.text == declared.output.text:
        return [], []
    before, after = read_messages(declared.input.whole), read_messages(declared.output.whole)
    if not before or after is None:
        return [Message("user", declared.input)], [Message("user", Content(plain(declared.output.whole)))]
    return [m for m in before if m not in after], [m for m in after if m not in before]


def summary_of(compaction: Compaction, longest: int = PLACEHOLDER_SIZE) -> Entry:
    declared, name, turn = compaction.declared, compaction.agent.name, compaction.turn
    entry = Entry("summary", "unseen", "", compaction.step, declared.name if declared else None)
    entry.explains = [summariser.step for summariser in compaction.summarisers]
    sides = _sides(compaction)
    last = compaction.summarisers[-1].step if compaction.summarisers else None
    if declared and declared.status is not Status.OK:
        return entry
    if sides is None:
        shrank = 2 * (compaction.size_after or 0) < (compaction.size_before or 0)
        if last and last.failed and shrank:  # the fallback may have been a plain window
            entry.fate, entry.how, entry.in_doubt = "edited", "failed", True
            entry.summary = f"The summariser failed, and {name}'s history was replaced all the same"
            entry.evidence = [(last, described(last.error))]
        return entry
    removed, added = sides
    put = "\n".join(message.text for message in added)
    entry.sent, entry.arrived = outline(removed), Content(put)
    if not removed or any(message.content.whole is None or message.opaque or message.summary for message in added):
        entry.fate = "unseen" if removed else "intact"
        return entry
    entry.fate, entry.how = "edited", "summarised" if put else "windowed"
    mid_task = task_of(compaction) is not None
    gone = task_is_gone(compaction)
    size = sum(len(message.text) for message in removed)
    # A marker beside a window says that something was left out. In a summary's place it says nothing.
    says_nothing = len(put) <= longest and size >= 3 * len(put) and not _draws_on(put, entry.sent.text or "")
    written = [t.step.reply.text.strip() for t in compaction.summarisers if t.step.reply and not t.step.failed]
    if last and last.failed:
        said = described(last.error)
        quotes_it = bool(last.error and last.error.message and put) and is_within(
            last.error.message if last.error else "", put, enough=0.6
        )
        if gone or (not mid_task and (quotes_it or (put and says_nothing) or compaction.size_after == 0)):
            entry.fate, entry.how = "replaced", "failed"
            entry.summary = f"The summariser failed, and {name}'s history was replaced " + (
                "with its error" if quotes_it else "all the same"
            )
            entry.evidence = [(last, said), (compaction.step, put or "(nothing)")]
        elif quotes_it:
            entry.fate, entry.how = "replaced", "failed"
            entry.summary = f"The summariser failed, and {name}'s history was replaced with its error"
            entry.evidence = [(last, said), (compaction.step, put)]
    elif put and (
        reports_error(put)
        or is_stand_in(put)
        or (says_nothing and (gone or _lost_a_summary(written, put, last is not None)))
    ):
        if not any(text and is_within(text, put) for text in written):
            entry.fate, entry.how = "replaced", "placeholder"
            entry.summary = f"{name}'s history was replaced with a placeholder"
            entry.evidence = [(compaction.step, put)]
    elif last and was_cut(last) and written and written[-1] and put.rstrip().endswith(written[-1][-40:]):
        entry.fate, entry.how = "lost", "placeholder"
        entry.summary = f"The summary broke off at its token limit, and replaced {name}'s history all the same"
        entry.evidence = [(last, f"…{written[-1][-200:]}")]
    elif put and turn and not turn.removed and _never_shown(put, written, turn) and not _still_shown(removed, turn):
        entry.fate, entry.how = "lost", "placeholder"
        entry.summary = f"{name}'s history was summarised, and the summary never reached the model"
        entry.evidence = [(compaction.step, put), (turn.step, outline(turn.step.messages or ()).text or "")]
    elif not put and declared and (compaction.size_after == 0 or any(written)) and not _is_shown(written, compaction):
        entry.fate, entry.how = "lost", "placeholder"
        entry.summary = f"{name}'s history was dropped, and no summary took its place"
        entry.evidence = [(compaction.step, "(nothing)")]
    # With no model call after it, the harm is to the conversation's next turn.
    entry.put_right = entry.is_breach and turn is None and declared is not None and bool(compaction.agent.turns)
    return entry


def _draws_on(put: str, removed: str) -> bool:
    return len(tokens_of(put)) > 2 and share(tokens_of(put), set(tokens_of(removed))) >= 0.5


def _never_shown(put: str, written: list[str], turn: Turn) -> bool:
    texts = readable(turn.step.messages or ()) if is_self_contained(turn) else None
    wanted = [text for text in written if is_prose(text) and text in put] or [put]
    return texts is not None and is_prose(put) and not any(is_within(text, *texts, enough=0.7) for text in wanted)


def _still_shown(removed: list[Message], turn: Turn) -> bool:
    """The compacted history may be meant for the next turn, while this one goes on with the whole."""
    texts = {message.text for message in turn.step.messages or ()}
    return any(message.text in texts for message in removed[:8] if message.text)


def _lost_a_summary(written: list[str], put: str, asked_for: bool) -> bool:
    """A summariser answered, and its answer is not what was put in."""
    return asked_for and not any(text and is_within(text, put) for text in written)


def _is_shown(written: list[str], compaction: Compaction) -> bool:
    """The summary may be kept apart from the history, and go into the instructions."""
    turn = compaction.turn
    if turn is None or not any(written):
        return any(written)
    return any(is_within(text, *(m.text for m in turn.step.messages or ())) for text in written if text)
