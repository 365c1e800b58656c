"""What was retrieved or remembered: did it reach the next model call?"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from faultside_classifier._core.facts.call_errors import described, exchange, is_outage, remote_outage
from faultside_classifier._core.facts.exchanges import setup_of
from faultside_classifier._core.facts.forms import decoded, is_prose, tokens_of
from faultside_classifier._core.facts.ledger.comparing import is_within
from faultside_classifier._core.facts.ledger.entries import NOTHING, Entry
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.past import Digest, conversation_of, digest, recall
from faultside_classifier._core.facts.prompts import is_whole, readable
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.facts.values import fields_of
from faultside_collector._runs import Run, Turn
from faultside_collector._steps import Content, MemoryStep, RemoteStep, RetrievalStep, Status, Step, ToolStep
from faultside_collector._values import leaves

Read = MemoryStep | RetrievalStep
_MAX_READS = 64
_MAX_PASSAGES = 40
_MAX_READERS = 4
_WEAK_MATCH = 0.5
_HABIT = 4


def account(run: Run) -> Iterator[Entry]:
    for step in reads(run):
        entry = (_outage_as_no_hits(step, run) if is_search(step) else None) or _delivery(step, run)
        if entry and (entry.fate == "intact" or _is_meant_to_be_shown(step, entry, run)):
            yield entry


def digests(run: Run) -> Iterator[Digest]:
    """Whether each store's keyed reads reached the model, in this turn of the conversation."""
    for step in reads(run)[:_MAX_READERS]:
        entry = None if is_search(step) else _delivery(step, run)
        if entry and entry.fate != "unseen":
            yield digest(run, "shows", conversation_of(run), *_habit(step, run), shown=not entry.is_breach)


def _habit(step: Read, run: Run) -> tuple[str, str]:
    return name_of(step), setup_of(_readers(step, run)[0])


def _is_meant_to_be_shown(step: Read, entry: Entry, run: Run) -> bool:
    """What is read by key may be for code alone, unless the conversation's earlier turns showed it."""
    if is_search(step) or _is_a_chat(step) or entry.how in ("reduced", "success"):
        return True
    found = recall(run, "shows", conversation_of(run), *_habit(step, run), limit=_HABIT)
    return bool(found) and all(each.data["shown"] for each in found)


@once_per_run
def reads(run: Run) -> list[Read]:
    found: list[Read] = [*run.of(RetrievalStep), *(step for step in run.of(MemoryStep) if not step.write)]
    return [step for step in found if step.status is Status.OK][:_MAX_READS]


def is_search(step: Read) -> bool:
    """As against a read by key, which may be a flag or a cache that only code looks at."""
    return isinstance(step, RetrievalStep) or step.key is None


def name_of(step: Read) -> str:
    return step.store if isinstance(step, MemoryStep) else step.name


def failed_request(step: Step, run: Run) -> RemoteStep | None:
    """The step's last remote call, if that found its service down."""
    remotes = [child for child in run.children.get(step.id, ()) if isinstance(child, RemoteStep)]
    return remotes[-1] if remotes and remote_outage(remotes[-1]) else None


def _outage_as_no_hits(step: Read, run: Run) -> Entry | None:
    found_nothing = is_empty(step.output.whole) or (isinstance(step, RetrievalStep) and step.documents == [])
    if step.output.text is None:
        found_nothing = found_nothing or (step.output.size is not None and step.output.size <= 4)
    remote, raw = failed_request(step, run), step.raw_error
    if not found_nothing or not (
        remote or (raw and (raw.code is None or is_outage(raw.code) or raw.code in (401, 403)))
    ):
        return None
    said = exchange(remote) if remote else described(raw)
    later = (other for other in reads(run) if other.start_ns > step.start_ns and is_search(other))
    return Entry(
        "retrieved",
        "replaced",
        "success",
        step,
        name_of(step),
        Content(said),
        step.output,
        summary=f"The search in {name_of(step)} failed, and was passed on as finding nothing",
        evidence=[(remote or step, said), (step, step.output.text or "(no hits)")],
        put_right=any(passages(other) and other.input == step.input for other in later),
    )


def passages(step: Read) -> list[str]:
    """The parts of what was read that a prompt could quote."""
    given = step.documents if isinstance(step, RetrievalStep) and step.documents is not None else [step.output]
    texts = (
        leaf for content in given if content.text for leaf in leaves(decoded(content.text)) if isinstance(leaf, str)
    )
    return [text[:300] for text in texts if is_prose(text)][:_MAX_PASSAGES]


def _delivery(step: Read, run: Run) -> Entry | None:
    wanted = passages(step)
    readers = _readers(step, run)
    if not wanted or not readers or any(isinstance(above, ToolStep) for above in run.ancestors(step)):
        return None  # a tool's own result is the item
    entry = Entry("retrieved", "unseen", "", step, name_of(step), step.output, NOTHING, reader=readers[0].step)
    messages = [m for turn in readers for m in (turn.fresh if turn.previous in readers else turn.step.messages or ())]
    texts = [message.text for message in messages]
    shown = sum(any(passage in text for text in texts) for passage in wanted)
    if shown == len(wanted):
        entry.fate, entry.arrived = "intact", step.output
    elif shown or any(is_within(passage, *texts, enough=0.8) for passage in wanted):
        entry.fate, entry.how = "edited", "reduced"
    elif run.partial:
        return None
    elif _was_sifted(step, readers[0], run):
        entry.fate, entry.how = "edited", "filtered"
    elif all(is_whole(turn) for turn in readers) and readable(messages) is not None:
        entry.fate, entry.how = "lost", "dropped"
        entry.summary = f"What was read from {name_of(step)} never reached the model"
        entry.evidence = [(step, wanted[0]), (readers[0].step, texts[0][-300:] if texts else "(nothing)")]
    return entry


def _is_a_chat(step: Read) -> bool:
    value = decoded(step.output.whole or "")
    return (
        isinstance(value, list) and len(value) > 1 and all(isinstance(item, dict) and "role" in item for item in value)
    )


def _readers(step: Step, run: Run) -> Sequence[Turn]:
    first = bisect_left(run.turns, step.end_ns, key=lambda turn: turn.step.start_ns)
    turns = run.turns[first : first + _MAX_READERS]
    return turns if any(not turn.aside for turn in turns) else ()


def _was_sifted(step: Read, reader: Turn, run: Run) -> bool:
    """Every hit was a weak match, or a later search or a compaction stands between it and the prompt."""
    scores = [v for name, v in fields_of(decoded(step.output.text or "")) if "score" in name and not isinstance(v, str)]
    if scores and max(scores) < _WEAK_MATCH:
        return True
    if any(step.end_ns <= each.step.start_ns <= reader.step.start_ns for each in run.compactions if each.declared):
        return True
    own = set(tokens_of(step.input.text or ""))
    between = (other for other in run.of(RetrievalStep) if step.end_ns <= other.end_ns <= reader.step.start_ns)
    return any(
        other is not step
        and (other.start_ns <= step.start_ns or own <= set(tokens_of(other.input.text or "")))
        and other.name != step.name
        for other in between
    )
