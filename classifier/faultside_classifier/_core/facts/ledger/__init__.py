"""The ledger: did each thing that was sent arrive, once, unchanged and in the right place?

Each module accounts for some items, and all of them use one comparison. docs/ledger.md has the fates.
"""

from collections.abc import Collection, Iterator
from typing import cast

from faultside_classifier._core.facts import exchanges
from faultside_classifier._core.facts.ledger import (
    answers,
    approvals,
    calls,
    executions,
    handoffs,
    history,
    intrusions,
    prompts,
    reads,
    results,
    stored,
    summaries,
    turns,
    upstreams,
)
from faultside_classifier._core.facts.ledger.entries import Entry, Fate, Item
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.past import Digest, conversation_of, digest
from faultside_collector._runs import Run
from faultside_collector._steps import HandoffStep

__all__ = ["Entry", "declare", "declared_as", "digests", "faults", "ledger", "with_faults"]

_ACCOUNTS = (
    prompts,
    calls,
    executions,
    upstreams,
    results,
    history,
    intrusions,
    summaries,
    reads,
    stored,
    handoffs,
    approvals,
    answers,
    turns,
)
_DECLARED_AS: dict[Item, str] = {"upstream": "result", "summary": "history"}


def declared_as(item: Item) -> str:
    """The name by which a harness declares that it alters this item."""
    return _DECLARED_AS.get(item, item)


def declare(run: Run, alters: Collection[str]) -> None:
    """What the settings say that this run's harness changes on purpose: `ITEM` or `ITEM:SUBJECT`."""
    run.memo[declare] = alters


@once_per_run
def ledger(run: Run) -> list[Entry]:
    """Item by item. Within one kind of item, in order of time."""
    entries = [entry for part in _ACCOUNTS for entry in part.account(run)]
    for entry in entries:
        # Nobody means to deliver a thing twice, or to the wrong place.
        if entry.fate in ("edited", "lost", "replaced") and _is_declared(entry, run):
            entry.declared, entry.in_doubt = True, False
            entry.fate, entry.how = "edited", entry.how or "dropped"
    return entries


def _is_declared(entry: Entry, run: Run) -> bool:
    item = declared_as(entry.item)
    alters = cast(Collection[str], run.memo.get(declare, ()))
    if item in alters or f"{item}:{entry.subject}" in alters:
        return True
    return _declares_anything(run) and any(item in step.alters for step in (entry.step, *run.ancestors(entry.step)))


@once_per_run
def _declares_anything(run: Run) -> bool:
    return any(step.alters for step in run.steps)


@once_per_run
def _faults(run: Run) -> list[Entry]:
    return [entry for entry in ledger(run) if entry.fate != "intact" and entry.is_fault]


def with_faults(run: Run) -> list[Run]:
    return [run] if _faults(run) else []


def faults(run: Run, *items: Item, fate: Fate | None = None) -> Iterator[Entry]:
    """Breaches of these items, and edits that may have done harm."""
    return (entry for entry in _faults(run) if entry.item in items and fate in (None, entry.fate))


def digests(run: Run) -> Iterator[Digest]:
    """What later runs need to know of this one."""
    if run.transcript:
        return
    yield from stored.digests(run)
    if conversation_of(run):
        yield from reads.digests(run)
        yield from exchanges.digests(run)
        yield from approvals.digests(run)
        yield from turns.digests(run)
    for handoff in run.handoffs[:8]:
        if isinstance(handoff.step, HandoffStep) and handoff.receiver and handoff.receiver.step:
            yield digest(run, "worker", handoff.receiver_name, span=handoff.receiver.step.id)
