"""What the user was told that a change would cost, against what it did cost."""

import re
from collections.abc import Iterable
from itertools import combinations

from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._core.facts.values import fields_of, parse
from faultside_classifier._core.prose.conversation import replies, took_place
from faultside_classifier._core.prose.effects import changes_state
from faultside_classifier._core.prose.lexicon import split_words
from faultside_classifier._core.prose.phrases import ends
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Call, Run

_MAX_TEXT = 20_000
_MAX_AMOUNTS = 30
_NUMBER = r"\d{1,3}(?:,\d{3}){1,4}(?:\.\d\d)?|\d{1,12}(?:[.,]\d\d?)?"
_PRICE = re.compile(rf"[$€£¥] ?({_NUMBER})|(?<![\d.,])({_NUMBER}) ?(?:[$€£]|EUR|USD|GBP|CHF)")
_CHARGES = frozenset({"amount", "charged", "refunded", "difference"})


@detector("owner.reasoning_failure", on=Run, confidence=0.6, needs=["content"], basis="wording")
def charged_other_than_quoted(run: Run) -> Hit | None:
    """The user agrees to a change at one price, and its result shows another amount, which they were never told.

    An amount that is the sum of quoted prices, or the difference between one and a price on record, counts as told.
    """
    spoken = replies(run)
    offers = [(reply, _prices(reply.text)) for reply in spoken[:-1]]
    if not any(prices for _, prices in offers):
        return None
    quoted: set[int] = set()
    on_record: set[int] = set()
    charged: set[int] = set()
    for (offer, prices), report in zip([(None, set[int]()), *offers], spoken, strict=True):
        quoted |= prices
        new: dict[int, Call] = {}
        for call in report.calls:
            fields = _numbers(call)
            amounts = {cents for name, cents in fields if not _CHARGES.isdisjoint(split_words(name))}
            if changes_state(call) and took_place(call):
                new |= dict.fromkeys(amounts - charged - {0}, call)
            charged |= amounts
            on_record |= {cents for _, cents in fields}
        if offer and prices and new and not any(_was_told(cents, quoted, on_record) for cents in [*new, sum(new)]):
            cents, call = next(iter(new.items()))
            summary = f"{call.name} came to {cents / 100:,.2f}, which is not what the user was quoted"
            evidence = [(offer.step, excerpt(ends(offer.text, 100), 210)), (call.step, f"{cents / 100:g}")]
            return Hit(offer.step, summary, evidence, subject=call.name)
    return None


def _prices(text: str) -> set[int]:
    """In cents."""
    written = (before or after for before, after in _PRICE.findall(text[:_MAX_TEXT]))
    return {round(100 * float(re.sub(r",(?=\d{3})", "", number).replace(",", "."))) for number in written}


def _numbers(call: Call) -> list[tuple[str, int]]:
    text = call.result.whole or ""
    fields = fields_of(parse(text)) if len(text) <= _MAX_TEXT else ()
    return [(name, round(100 * abs(n))) for name, n in fields if not isinstance(n, str) and abs(n) < 1e12]


def _was_told(cents: int, quoted: set[int], on_record: Iterable[int]) -> bool:
    if cents in quoted or (cents % 100 == 0 and cents // 100 in quoted):  # the result may be in cents
        return True
    if any(cents == a + b for a, b in combinations(sorted(quoted)[:_MAX_AMOUNTS], 2)):
        return True
    return any(cents + price in quoted or price - cents in quoted for price in on_record)
