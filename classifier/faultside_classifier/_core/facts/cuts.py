"""Results of which the model was shown only a part."""

import re
from typing import Any

from faultside_classifier._core.facts.recovery import following, values
from faultside_classifier._core.facts.results import is_empty
from faultside_classifier._core.facts.values import parse
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Content, Status, ToolStep
from faultside_collector._values import unescaped, words

# Where the telemetry limits every value to one length, a heading before the result takes this much off its end.
_HEADING = 24


def changed_results(run: Run) -> list[Call]:
    return [call for call in run.calls if call.executions and _may_differ(call.executions[-1], call.result)]


def _may_differ(step: ToolStep, shown: Content) -> bool:
    given = step.output
    return shown.text != given.text or bool(step.raw.text) or (given.text is None and shown.size != given.size)


def shown_later(call: Call) -> bool:
    """The model asked again, and this time saw it all."""
    return any(
        later.name == call.name and later.delivered and not is_empty(later.delivered.text) and not shortening(later)
        for later in following(call)
        if values(later) & values(call) or not values(call)
    )


def _records(value: Any, depth: int = 0) -> int:
    if isinstance(value, dict) and depth < 8:
        return max((_records(item, depth + 1) for item in value.values()), default=0)
    return len(value) if isinstance(value, list) else 0


def _squeezed(text: str) -> str:
    """Without what differs between JSON and Python's own way of writing the same value."""
    return re.sub(r"""[\s"'\\]+""", "", unescaped(text)).replace("None", "null").lower()


def shortening(call: Call) -> tuple[str, str, bool] | None:
    """The whole result, what the model got of it, and whether the cut was announced."""
    step = call.execution
    if step is None or step.status is not Status.OK or call.delegate:
        return None
    shown = call.result.whole
    for side in (step.output, step.raw):
        full = side.text
        if full and shown and 16 <= len(shown) < min(0.95 * len(full), len(full) - _HEADING):
            announced = _cut_between(full, shown, by_the_tool=side is step.raw)
            if announced is not None:
                return full, shown, announced
    return None


def _cut_between(full: str, shown: str, *, by_the_tool: bool) -> bool | None:
    whole, part = _squeezed(full), _squeezed(shown)
    if len(part) >= 0.97 * len(whole):
        return None
    if whole.startswith(part):
        return False
    value, kept = parse(full), parse(shown)
    if value is not None and kept is not None:
        # A tool may well choose the top few. Past the tool, nothing should be dropping records.
        if by_the_tool or not 0 < _records(kept) < _records(value):
            return None
    elif len(part) < 40 or not (whole[: len(part) // 3] in part or part.endswith(whole[-len(part) // 3 :])):
        return None
    return _is_marked(full, shown)


def _is_marked(full: str, shown: str) -> bool:
    """Something was added to what is left: an ellipsis, or a word in whatever language."""
    if any(mark in shown and mark not in full for mark in ("...", "…")):
        return True
    folded = unescaped(full).casefold()
    added = sorted(words(unescaped(shown)) - words(folded))[:50]
    return any(word.isalpha() and word not in folded and word not in ("none", "null") for word in added)
