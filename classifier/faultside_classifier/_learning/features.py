"""What the risk model sees of a run. The cost is bounded, however long the run is.

A saved model depends on the meaning of each name here. Add names freely; never change what one stands for.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.results import is_empty, reports_error
from faultside_classifier._core.prose.claims import admits_failure, asks_question, claims_success
from faultside_classifier._core.prose.phrases import ends
from faultside_classifier._core.prose.tool_names import effect_of
from faultside_classifier._core.verdict import Verdict
from faultside_collector._runs import Call, Run

RULE_FIRED = "a stable rule fired"
HEDGES = "hedges in the answer"
CHECKS = "checks in the answer"

_LATEST = 150
"""How many calls and turns are looked at."""
# Letters only: numbers and ids belong to one task, and have no place in a file that gets passed around.
_WORD = re.compile(r"(?<![\w@.])[^\W\d_\u2e80-\u9fff]{2,20}(?![\w@])|[\u2e80-\u9fff]|\?")
_HEDGING = frozenset(
    """however although though but unfortunately unable cannot couldn could would might may likely probably appears
    seems suggests believe assume assumed assuming approximate approximately estimate estimated limitation limitations
    workaround instead attempt attempted partial partially simulated mock placeholder interpreted interpretation
    typically should despite remaining pending blocked based""".split()
)
_CHECKING = frozenset("verified confirmed validated tested passed passes matches fixed resolved".split())
_SETBACKS = frozenset(
    "still again different another alternative instead simpler issue error failed sorry apologize".split()
)


@dataclass(slots=True, frozen=True)
class Features:
    numbers: dict[str, float]
    """Counts, shares and flags. A missing name stands for 0."""
    terms: Mapping[str, Collection[str]]
    """Words and names, by where in the run they stand."""


def features_of(run: Run, verdict: Verdict) -> Features:
    calls = run.calls[-_LATEST:]
    failed = [call.failed or reports_error((call.result.text or "")[:2000]) is not None for call in calls]
    turns = run.turns[-_LATEST:]
    said = [turn.step.reply.text for turn in turns if turn.step.reply and turn.step.reply.text]
    asked = [message.text for turn in turns for message in turn.fresh[-20:] if message.role == "user"]
    answer = run.answer.text or (said[-1] if said else "")
    names = [call.name[:60] for call in calls]
    wording = _words(ends(answer, 1200))
    numbers = _findings(verdict) | _activity(run, calls, failed) | _talk(answer, wording, said, asked)
    terms = {
        "answer": wording,
        "arguments": _words(" ".join((call.arguments.text or "")[:120] for call in calls[-25:])),
        "tools": {*names, *(f"{first} > {second}" for first, second in pairwise(["start", *names, "end"]))},
        "errors": _words(
            " ".join([(c.result.text or "")[:100] for c, bad in zip(calls, failed, strict=True) if bad][-5:])
        ),
        "replies": _words(" ".join(text[:150] for text in said[-9:-1])),
        "request": _words(ends(asked[0], 200) if asked else ""),
        "follow-ups": _words(" ".join(text[:150] for text in asked[1:][-6:])),
        "model": {verdict.model[:60]} if verdict.model else set(),
    }
    return Features({name: float(value) for name, value in numbers.items() if value}, terms)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _findings(verdict: Verdict) -> dict[str, float]:
    findings = [finding for finding in verdict.findings if finding.source == "rule"]
    standing = [finding for finding in findings if not finding.recovered]
    return {
        RULE_FIRED: any(finding.stability == "stable" for finding in standing),
        "a preview rule fired": any(finding.stability == "preview" for finding in standing),
        "recovered faults": math.log1p(len(findings) - len(standing)),
    } | {f"finding {finding.detector}": 1.0 for finding in standing}


def _activity(run: Run, calls: list[Call], failed: list[bool]) -> dict[str, float]:
    effects = [effect_of(call.name) for call in calls]
    writes = [bad for effect, bad in zip(effects, failed, strict=True) if effect == "write"]
    repeats = Counter((call.name, (call.arguments.text or "")[:500]) for call in calls)
    written = Counter(call.name for call, effect in zip(calls, effects, strict=True) if effect == "write")
    counts = {
        "tool calls": len(run.calls),
        "model calls": len(run.turns),
        "different tools": len({call.name for call in calls}),
        "reads": effects.count("read"),
        "writes": writes.count(False),
        "failed writes": writes.count(True),
        "writes with one tool": max(written.values(), default=0),
        "failed calls": sum(failed),
        "failed calls at the end": sum(failed[-5:]),
        "empty results": sum(
            is_empty(call.result.text) for call, e in zip(calls, effects, strict=True) if e != "write"
        ),
        "repeated calls": len(calls) - len(repeats),
        "size of arguments": sum(len(call.arguments.text or "") for call in calls) / 100,
        "size of results": sum(len(call.result.text or "") for call in calls) / 1000,
        "handoffs": len(run.handoffs),
        "compactions": len(run.compactions),
    }
    return {name: math.log1p(count) for name, count in counts.items()} | {
        "no recorded end": run.root is None,
        "ended in an error": ending(run).failure is not None,
        "no tool calls": not calls,
        "share of calls failed": sum(failed) / max(len(calls), 1),
        "last call failed": any(failed[-1:]),
        "last call wrote": effects[-1:] == ["write"],
    }


def _talk(answer: str, wording: set[str], said: list[str], asked: list[str]) -> dict[str, float]:
    return {
        "user messages": math.log1p(len(asked)),
        "size of the request": math.log1p(len(asked[0]) / 100 if asked else 0),
        "size of the answer": math.log1p(len(answer) / 100),
        "size of the replies": math.log1p(sum(map(len, said)) / 1000),
        "answer claims success": claims_success(answer),
        "answer admits failure": admits_failure(answer),
        "answer asks a question": asks_question(answer),
        HEDGES: math.log1p(len(wording & _HEDGING)),
        CHECKS: math.log1p(len(wording & _CHECKING)),
        "setbacks on the way": math.log1p(sum(not _SETBACKS.isdisjoint(_words(text[:150])) for text in said[-20:])),
    }
