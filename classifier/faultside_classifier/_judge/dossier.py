"""The record that a judge is given: the outline, the rules' findings and the gaps, condensed to a budget.

Long texts are shortened first, routine steps more than telling ones, and always around the rules' quotes. Only then are
whole steps left out, routine ones from the middle first. Every cut is marked.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from faultside._redaction import redact_text
from faultside_classifier._core.verdict import Evidence, Finding, Verdict
from faultside_classifier._judge.outline import Item, outline
from faultside_collector._runs import Run

_BYTES_PER_TOKEN = 3
"""On the safe side for JSON and for most scripts; judges bring different tokenizers."""
_SHORTEST_TEXT = 120
_QUOTE_MARGIN = 60
_MOST_FINDINGS = 12
_ROUTINE, _TELLING, _ESSENTIAL = 1, 3, 6
"""A step's weight: its texts may be this many times as long as a routine step's."""
_LENGTHS = [int(_SHORTEST_TEXT / _ESSENTIAL * 1.1**power) for power in range(110)]

# Servers turn text like <|im_end|> or [INST] into the control tokens that end a message, and invisible characters hide
# text from people. As JSON escapes both are inert, and still mean the same.
_ACTIVE = re.compile(
    r"<|\[(?=/?[A-Z_]{4,}\])(?!REDACTED)"
    r"|[\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


def inert_json(value: object) -> str:
    """One line of JSON in which no text can close a tag, start a line or pass for a chat template's token."""
    return _ACTIVE.sub(_escape, json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _escape(found: re.Match[str]) -> str:
    units = found[0].encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{units[place : place + 4]}" for place in range(0, len(units), 4))


def estimate_tokens(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


@dataclass(slots=True, frozen=True)
class Dossier:
    text: str
    shown: Mapping[int, Item]
    """The steps in `text`, by number: all that an answer may cite."""


class Case:
    """A run made ready for judging, from which a dossier of any size can be drawn."""

    def __init__(self, run: Run, verdict: Verdict) -> None:
        self._items = outline(run)
        self._by_place = self._places(run)
        self._weights = self._weigh()
        ours = [finding for finding in verdict.findings if finding.source not in ("judge", "human")]
        ours.sort(key=lambda finding: (finding.role != "root_cause", finding.recovered))
        self._findings = [self._take_finding(finding) for finding in ours[:_MOST_FINDINGS]]
        self._header = {
            "rules_outcome": verdict.outcome,
            "reported_outcome": verdict.reported_outcome,
            "evidence_gaps": [_brief(f"{gap.kind}: {gap.detail}") for gap in verdict.gaps[:_MOST_FINDINGS]],
        }
        if verdict.failure:
            self._take_evidence(verdict.failure)

    def dossier(self, tokens: int) -> Dossier:
        """The fullest dossier within `tokens`, or the smallest there is."""
        middle = len(self._items) / 2
        # No step takes fewer than eight tokens, which bounds the work on a huge run.
        ranked = sorted(self._items, key=lambda item: (-self._weights[item.number], -abs(item.number - middle)))
        ranked = ranked[: tokens // 8]

        def too_big(count: int, length: int) -> bool:
            return estimate_tokens(self._render(ranked[:count], length)) > tokens

        def most_that_fit(count: int, length: int) -> int:
            if not too_big(count, length):
                return count
            return bisect_left(range(1, count), True, key=lambda fewer: too_big(fewer, length))

        # The essential steps are cut harder before any of them is left out.
        essential = sum(self._weights[item.number] == _ESSENTIAL for item in ranked)
        count = max(1, most_that_fit(len(ranked), _SHORTEST_TEXT), most_that_fit(essential, _LENGTHS[0]))
        length = _LENGTHS[max(0, bisect_left(_LENGTHS, True, key=lambda size: too_big(count, size)) - 1)]
        return Dossier(self._render(ranked[:count], length), {item.number: item for item in ranked[:count]})

    def _places(self, run: Run) -> dict[str | int, list[Item]]:
        """The items at each span id and message index, the one that stands for the step itself first."""
        places: dict[str | int, list[Item]] = {}
        for item in sorted(self._items, key=lambda item: not item.covers):
            steps = [run.by_id[step_id] for step_id in item.covers if step_id in run.by_id]
            keys = [item.span_id, item.message_index, *(step.span_id for step in steps)]
            for key in dict.fromkeys(keys):
                if key is not None:
                    places.setdefault(key, []).append(item)
        return places

    def _weigh(self) -> dict[int, int]:
        weights = {}
        after_trouble = False
        for item in self._items:
            routine = item.kind in ("model_call", "tool_call", "remote_call", "memory_read")
            reaction = after_trouble and item.kind == "model_call"
            weights[item.number] = _TELLING if item.troubled or reaction or not routine else _ROUTINE
            after_trouble = item.troubled or (after_trouble and not reaction)
        # What was asked for, and what was answered.
        briefs = [item for item in self._items if item.fields.get("role") in ("system", "user")][:2]
        answers = [item for item in self._items if item.kind == "model_call"][-1:]
        for item in (*briefs, *answers, *self._items[-1:]):
            weights[item.number] = _ESSENTIAL
        return weights

    def _at(self, span_id: str | None, message_index: int | None) -> list[Item]:
        key = span_id if message_index is None else message_index
        return [] if key is None else self._by_place.get(key, [])

    def _take_evidence(self, evidence: Evidence) -> dict[str, Any]:
        quote = _brief(evidence.quote)
        needle = _needle(quote)
        near = self._at(evidence.span_id, evidence.message_index)
        # A quote from a prompt is filed under the model call, while the outline tells it where it first appeared.
        holders = (item for item in (*near, *self._items) if any(needle in text for text in item.fields.values()))
        item = (next(holders, None) if needle else None) or next(iter(near), None)
        if item:
            self._weights[item.number] = _ESSENTIAL
            item.quotes += (quote,)
        return {"step": item and item.number, "quote": quote}

    def _take_finding(self, finding: Finding) -> dict[str, Any]:
        item = next(iter(self._at(finding.span_id, finding.message_index)), None)
        if item:
            self._weights[item.number] = _ESSENTIAL
        return {
            "mode": finding.mode,
            "step": item and item.number,
            "role": finding.role,
            "recovered": finding.recovered,
            "stability": finding.stability,
            "summary": _brief(finding.summary),
            "evidence": [self._take_evidence(evidence) for evidence in finding.evidence[:3]],
        }

    def _render(self, items: Sequence[Item], length: int) -> str:
        findings = self._findings
        if len(items) < len(self._items):
            # Where steps have to go, so do the findings' quotes: the steps that hold them are kept.
            findings = [{**finding, "evidence": []} for finding in findings[: len(items)]]
        header = {**self._header, "rules_findings": findings}
        lines = [header, *self._lines(sorted(items, key=lambda item: item.number), length)]
        return "\n".join(inert_json(line) for line in lines)

    def _lines(self, items: Sequence[Item], length: int) -> Iterator[dict[str, Any]]:
        first_told: dict[tuple[str, int], str] = {}
        last = 0
        for item in items:
            if item.number > last + 1:
                yield {"steps_left_out": item.number - last - 1}
            last = item.number
            line: dict[str, Any] = {"step": item.number, "kind": item.kind}
            weight, quotes = self._weights[item.number], item.quotes
            for name, text in item.fields.items():
                if len(text) > _SHORTEST_TEXT and not quotes and (text, weight) in first_told:
                    line[name] = first_told[text, weight]
                else:
                    line[name] = _excerpt(text, length * weight, quotes)
                    first_told[text, weight] = f"[same as {name} of step {item.number}]"
            yield line
        if last < len(self._items):
            yield {"steps_left_out": len(self._items) - last}


def _brief(text: str) -> str:
    return redact_text(text)[:240]


def _needle(quote: str) -> str:
    """The part of a rule's quote to look for. The rule may have shortened it at either end."""
    return quote.strip(".… ")[:_SHORTEST_TEXT]


def _excerpt(text: str, length: int, quotes: Sequence[str]) -> str:
    """The start and the end of the text, and the surroundings of each quote."""
    if len(text) <= length:
        return text
    windows = [(0, length * 2 // 3), (len(text) - length // 3, len(text))]
    for quote in map(_needle, quotes):
        if (start := text.find(quote)) >= 0:
            windows.append((max(0, start - _QUOTE_MARGIN), start + len(quote) + _QUOTE_MARGIN))
    parts, done = [], 0
    for start, end in sorted(windows):
        marker = f" [{start - done} characters left out] "
        if start - done > len(marker):
            parts.append(marker)
            done = start
        parts.append(text[done:end])
        done = max(done, end)
    return "".join(parts)
