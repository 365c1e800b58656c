"""The ledger of one run as its page shows it: every item counted, and those that were not intact listed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from faultside_classifier._core.facts.ledger import declare, ledger
from faultside_classifier._core.facts.ledger.entries import Entry
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Run
from faultside_console._web.diff import Diff, diff

_MOST_LISTED = 50
_MOST_COMPARED = 100_000
"""Characters, in all. The root cause's own two sides are shown whatever their length."""


@dataclass(slots=True, frozen=True, kw_only=True)
class ItemFate:
    item: str
    fate: str
    how: str
    subject: str | None
    span_id: str | None
    message_index: int | None
    breach: bool
    remark: str
    """What became of a breach or an edit, where the record shows it."""
    summary: str
    diff: Diff | None


@dataclass(slots=True, frozen=True)
class Ledger:
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """By item, then by fate."""
    listed: list[ItemFate] = field(default_factory=list)
    """Breaches, then edits, then what the record cannot tell."""
    left_out: int = 0


def entries_of(run: Run, verdict: Verdict) -> Sequence[Entry]:
    if verdict.outcome == "running":
        return ()  # what has not arrived yet would read as lost
    # The settings may have changed since, and the verdict remembers what they declared.
    declare(run, {f"{edit.item}:{edit.subject}" for edit in verdict.edits if edit.declared})
    return ledger(run)


def account(entries: Sequence[Entry]) -> Ledger:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        counts[entry.item][entry.fate] += 1
    others = [entry for entry in entries if entry.fate != "intact"]
    others.sort(key=lambda entry: (not entry.is_breach, not entry.is_fault, entry.fate == "unseen"))
    listed, room = [], _MOST_COMPARED
    for entry in others[:_MOST_LISTED]:
        size = len(entry.sent.text or "") + len(entry.arrived.text or "")
        listed.append(_item_fate(entry, compare=size <= room))
        room -= size if listed[-1].diff else 0
    return Ledger({item: dict(fates) for item, fates in counts.items()}, listed, len(others) - len(listed))


def _item_fate(entry: Entry, *, compare: bool) -> ItemFate:
    sent, arrived, sides = entry.sent.text, entry.arrived.text, None
    if compare and entry.fate != "unseen" and sent is not None and arrived is not None and sent != arrived:
        sides = diff(entry.item, ("", ""), sent, arrived, at_fault=entry.is_fault)
    remarks = {
        "put right": entry.put_right,
        "the run needed it": entry.needed,
        "declared": entry.declared,
        "in doubt": entry.in_doubt,
    }
    return ItemFate(
        item=entry.item,
        fate=entry.fate,
        how=entry.how,
        subject=entry.subject and excerpt(entry.subject),
        span_id=entry.step.span_id,
        message_index=entry.step.message_index,
        breach=entry.is_breach,
        remark=next((remark for remark, holds in remarks.items() if holds), ""),
        summary=excerpt(entry.summary, 400),
        diff=sides,
    )
