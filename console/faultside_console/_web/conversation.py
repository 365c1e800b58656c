"""A conversation: its runs as turns of a chat, and which turn caused the failure of which."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import counted, excerpt
from faultside_classifier._repair.flaws.identity import flaw_cause
from faultside_classifier._store import Session, browse
from faultside_classifier._store.runs import get_verdicts
from faultside_classifier._store.spans import load_run
from faultside_classifier._store.traces import get_traces
from faultside_collector._runs import Compaction, Run
from faultside_collector._steps import ApprovalStep, MemoryStep, RetrievalStep, Step
from faultside_console._web.detail import Label, label_of
from faultside_console._web.query import ConversationQuery, PageError, stored_id
from faultside_console._web.timeline import kind_of, name_of, preview_of

TURNS_A_PAGE = 100
_MOST_EVENTS = 12
_MOST_SPANS = 5000
"""Events are read from the turns' spans, and a page must not take as long as its turns did."""
_MOST_LINES = 6
_LONGEST_VALUE = 60

Stretch = Literal["start", "through", "branch", "end", "none"]


@dataclass(slots=True, frozen=True, kw_only=True)
class Event:
    """What a turn did that outlasts it, or that drew on what came before."""

    kind: str
    name: str
    key: str | None
    text: str
    when: Literal["before", "during", "after"]
    """Against the turn's model calls."""
    failed: bool
    span_id: str | None


@dataclass(slots=True, frozen=True)
class Link:
    run_id: str
    number: int | None
    """None for a run that is not a stored turn of this conversation."""


@dataclass(slots=True, kw_only=True)
class Turn:
    number: int
    """From 1, among the turns that are stored."""
    run_id: str
    request: str | None
    answer: str | None
    label: Label
    events: list[Event] | None
    """None where the spans were not read."""
    events_left_out: int
    caused_by: Link | None
    """The earlier run in which this turn's fault was made."""
    harmed: list[Link]
    verdict: Verdict


@dataclass(slots=True, frozen=True, kw_only=True)
class Conversation:
    conversation_id: str
    total: int
    outcomes: dict[str, int]
    turns: list[Turn]
    previous: int | None
    next: int | None
    """Values of `start`."""
    warnings: list[str]


def conversation(session: Session, conversation_id: str, query: ConversationQuery) -> Conversation:
    chosen = browse.Filter(conversation_id=stored_id(conversation_id) or "", service=query.service or None)
    listed = browse.turns_of(session, chosen)
    if not listed:
        raise PageError(404, f"There is no conversation {conversation_id}. Its runs may have expired.")
    numbers = {run_id: number for number, (run_id, _) in enumerate(listed, 1)}
    start = query.first_turn(len(listed), TURNS_A_PAGE)
    ids = list(numbers)[start - 1 : start - 1 + TURNS_A_PAGE]
    verdicts, readable = get_verdicts(session, ids), _within_budget(session, ids)
    turns = {
        run_id: _turn(verdicts[run_id], load_run(session, run_id) if run_id in readable else None, numbers)
        for run_id in ids
    }
    for turn in turns.values():
        if turn.caused_by and (origin := turns.get(turn.caused_by.run_id)):
            origin.harmed.append(Link(turn.run_id, turn.number))
    return Conversation(
        conversation_id=conversation_id,
        total=len(listed),
        outcomes=dict(Counter(outcome for _, outcome in listed)),
        turns=list(turns.values()),
        previous=max(1, start - TURNS_A_PAGE) if start > 1 else None,
        next=start + TURNS_A_PAGE if start + TURNS_A_PAGE <= len(listed) else None,
        warnings=query.warnings,
    )


def lines(turns: Sequence[Turn]) -> list[list[Stretch]]:
    """For each turn, what each line beside the chat does there. A line runs from a cause to all that it harmed."""
    harmed: dict[int, list[int]] = {}
    for turn in turns:
        if turn.caused_by and turn.caused_by.number and turn.caused_by.number < turn.number:
            harmed.setdefault(turn.caused_by.number, []).append(turn.number)
    lanes: list[dict[int, Stretch]] = []
    for origin, numbers in sorted(harmed.items()):
        line: dict[int, Stretch] = dict.fromkeys(range(origin, numbers[-1]), "through")
        line.update(dict.fromkeys(numbers, "branch"))
        line[origin], line[numbers[-1]] = "start", "end"
        if free := next((lane for lane in lanes if max(lane) < origin), None):
            free.update(line)
        elif len(lanes) < _MOST_LINES:
            lanes.append(line)
    return [[lane.get(turn.number, "none") for lane in lanes] for turn in turns]


def _within_budget(session: Session, run_ids: Sequence[str]) -> set[str]:
    """The smallest runs, as many as fit."""
    room, chosen = _MOST_SPANS, set()
    for trace in sorted(get_traces(session, run_ids).values(), key=lambda trace: trace.spans):
        if (room := room - trace.spans) >= 0:
            chosen.add(trace.id)
    return chosen


def _turn(verdict: Verdict, run: Run | None, numbers: dict[str, int]) -> Turn:
    cause = flaw_cause(verdict)
    origin = cause.origin_run_id if cause else None
    events = _events(run) if run else []
    return Turn(
        number=numbers[verdict.run_id],
        run_id=verdict.run_id,
        request=verdict.request,
        answer=verdict.answer,
        label=label_of(verdict),
        events=events[:_MOST_EVENTS] if run else None,
        events_left_out=len(events[_MOST_EVENTS:]),
        caused_by=Link(origin, numbers.get(origin)) if origin else None,
        harmed=[],
        verdict=verdict,
    )


def _events(run: Run) -> list[Event]:
    calls = [turn.step.start_ns for turn in run.turns if not turn.aside]
    first, last = min(calls, default=0), max(calls, default=float("inf"))
    timed = sorted(_timed_events(run), key=lambda pair: pair[0])
    return [replace(event, when="before" if at <= first else "after" if at > last else "during") for at, event in timed]


def _timed_events(run: Run) -> Iterator[tuple[int, Event]]:
    def event(step: Step, kind: str, name: str, text: str, key: str | None = None) -> tuple[int, Event]:
        return step.start_ns, Event(
            kind=kind, name=name, key=key, text=text, when="during", failed=step.failed, span_id=step.span_id
        )

    for compaction in run.compactions:
        name = compaction.declared.name if compaction.declared else "history shortened"
        yield event(compaction.step, "compaction", name, _what_it_did(compaction))
    for step in run.steps:
        if isinstance(step, MemoryStep):
            name = f"{'write' if step.write else 'read'} {excerpt(step.store or step.name)}"
            yield event(step, "memory", name, _what_it_moved(step), step.key and excerpt(step.key))
        elif isinstance(step, RetrievalStep | ApprovalStep):
            yield event(step, kind_of(step), name_of(step), preview_of(step))


def _what_it_moved(step: MemoryStep) -> str:
    """A stored history starts alike in every turn, so its size tells more than its start."""
    value = step.input if step.write else step.output
    size = value.size or len(value.text or "")
    is_long = size > _LONGEST_VALUE or (size and value.text is None)
    return counted(size, "character") if is_long and not step.failed else preview_of(step)


def _what_it_did(compaction: Compaction) -> str:
    before, after = compaction.size_before, compaction.size_after
    parts = [f"from {before:,} to {after:,} characters"] if before is not None and after is not None else []
    return "; ".join([*parts, *(f"dropped “{text[:200]}”" for text in compaction.lost[:3])])
