"""Puts tool spans back in their place, where they were timed by a clock that is off.

A tool runs after the reply that asks for it and before the next model call, and within its parent. If one offset puts
an agent's misplaced tools all right, that is skew. It is taken out here, so that all else can compare times.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from operator import attrgetter
from typing import TypeVar, cast

from faultside_collector._assembly.tree import Tree, ordered
from faultside_collector._steps import ModelStep, Status, Step, ToolRequest, ToolStep
from faultside_collector._values import plain, words

_TOLERANCE_NS = 5_000_000
_MAX_GUESSES = 64
# Some providers count their ids from zero in each reply.
_UNIQUE_ID = 12
_start = attrgetter("start_ns")

S = TypeVar("S", bound=Step)
Range = tuple[float, float]
"""The least and the greatest offset that would do."""


@dataclass(slots=True)
class _Place:
    tool: ToolStep
    parent: Step | None
    asked: ModelStep | None = None
    following: ModelStep | None = None
    certain: bool = True

    def offsets(self, *, streamed: bool) -> Range:
        """While a reply streams in, its first calls may already run."""
        tool, least, most = self.tool, -inf, inf
        if self.parent:
            least, most = self.parent.start_ns - tool.start_ns, self.parent.end_ns - tool.end_ns
        if self.asked:
            least = max(least, (self.asked.start_ns if streamed else self.asked.end_ns) - tool.start_ns)
        return least, min(most, self.following.start_ns - tool.end_ns) if self.following else most


def without_skew(tree: Tree) -> Tree:
    scopes: dict[str | None, tuple[list[ModelStep], list[ToolStep]]] = {}
    for step in tree.downward:
        if isinstance(step, ModelStep | ToolStep) and step.message_index is None and step.status is not Status.OPEN:
            holder = tree.within.get(step.id)
            models, tools = scopes.setdefault(holder.id if holder else None, ([], []))
            models.append(step) if isinstance(step, ModelStep) else tools.append(step)
    moved: dict[str, Step] = {}
    ended = tree.root() is not None
    for models, tools in scopes.values():
        if not (models and tools):
            continue
        if moved:
            models, tools = [_now(model, moved) for model in models], [_now(tool, moved) for tool in tools]
        models.sort(key=_start)
        tools.sort(key=_start)
        places = _places(models, tools, tree, moved, ended)
        for group, offset in _corrections(places, models, ended):
            for place in group:
                _move(place.tool, offset, tree, moved)
    return Tree.of(ordered(moved.get(step.id, step) for step in tree.steps)) if moved else tree


def _now(step: S, moved: dict[str, Step]) -> S:
    return cast(S, moved.get(step.id, step))


def _places(
    models: list[ModelStep], tools: list[ToolStep], tree: Tree, moved: dict[str, Step], ended: bool
) -> list[_Place]:
    """Each tool between the call that asked for it and the next: by id, or as the nth of its name."""
    asks: dict[str, list[tuple[int, ToolRequest]]] = {}
    for position, model in enumerate(models):
        for request in model.reply.requests if model.reply else ():
            for key in filter(None, (request.id, request.name)):
                asks.setdefault(key, []).append((position, request))
    places, alike = [], dict[str, list[_Place]]()
    for tool in tools:
        places.append(_Place(tool, moved.get(tool.parent_id or "") or tree.by_id.get(tool.parent_id or "")))
        alike.setdefault(tool.call_id if tool.call_id in asks and tool.call_id else tool.name, []).append(places[-1])
    for key, group in alike.items():
        found, by_id = asks.get(key, []), key != group[0].tool.name
        is_unique = by_id and len(found) == 1 and len(key) > _UNIQUE_ID
        if is_unique or (by_id and ended and len(found) == 1):
            found = found * len(group)  # a call that ran more than once
        # Part of a run may have the nth request and not the nth execution.
        if len(found) != len(group) or not (ended or is_unique):
            continue
        for place, (position, _) in zip(group, found, strict=True):
            place.asked, place.certain = models[position], by_id
            place.following = models[position + 1] if position + 1 < len(models) else None
            if place.following and place.following.start_ns < models[position].end_ns:
                place.following = None  # another conversation, or the same call as a second instrumentor saw it
    return places


def _corrections(places: list[_Place], models: list[ModelStep], ended: bool) -> Iterator[tuple[list[_Place], int]]:
    services: dict[str, list[_Place]] = {}
    for place in places:
        services.setdefault(place.tool.service, []).append(place)
    for group in services.values():
        placed = any(place.asked for place in group)
        if offset := _offset(group) if placed else ended and _guess(group, models):
            yield group, offset


def _common(ranges: Iterable[Range]) -> Range | None:
    lows, highs = zip(*ranges, strict=True)
    return (max(lows), min(highs)) if max(lows) <= min(highs) + _TOLERANCE_NS else None


def _needs_none(offsets: Range) -> bool:
    return offsets[0] - _TOLERANCE_NS <= 0 <= offsets[1] + _TOLERANCE_NS


def _offset(group: list[_Place]) -> int | None:
    strict = _common(place.offsets(streamed=False) for place in group)
    if strict and _needs_none(strict):
        return None
    loose = _common(place.offsets(streamed=True) for place in group)
    if loose is None or not _is_borne_out(group):
        return None
    if strict and strict[1] < inf:
        return int(sum(strict) // 2)
    if _needs_none(loose):
        return None
    return int(strict[0] if strict else loose[1])


def _is_borne_out(group: list[_Place]) -> bool:
    """A tool that was placed by its name alone may have been the harness's own call, made ahead of the model's."""
    for place in group:
        if place.asked and place.asked.reply and not place.certain:
            ran = place.tool.input.whole
            asked = [request for request in place.asked.reply.requests if request.name == place.tool.name]
            if ran is not None and not any(_may_be(request, ran) for request in asked):
                return False
    return True


def _may_be(request: ToolRequest, ran: str) -> bool:
    asked = request.arguments.whole
    if asked is None:
        return True
    # The harness may have added arguments, or dropped some.
    wanted, given = words(plain(asked)), words(plain(ran))
    return wanted <= words(ran) | given or (bool(given) and given <= wanted)


def _guess(group: list[_Place], models: Sequence[ModelStep]) -> int | None:
    """With no replies recorded: the least offset that puts every tool between two model calls."""
    if any(model.reply and (model.reply.requests or model.reply.text) for model in models):
        return None
    starts = list(map(_start, models))

    def fit(offset: int) -> Range | None:
        ranges = []
        for place in group:
            position = bisect_right(starts, place.tool.start_ns + offset + _TOLERANCE_NS)
            if not position:
                return None
            following = models[position] if position < len(models) else None
            ranges.append(replace(place, asked=models[position - 1], following=following).offsets(streamed=False))
        return _common(ranges)

    if (as_is := fit(0)) and _needs_none(as_is):
        return None
    guesses = sorted((model.end_ns - group[0].tool.start_ns for model in models[:_MAX_GUESSES]), key=abs)
    found = next(filter(None, map(fit, guesses)), None)
    return found and int(sum(found) // 2 if found[1] < inf else found[0])


def _move(tool: Step, offset: int, tree: Tree, moved: dict[str, Step]) -> None:
    """What lies within a span by its own clock goes with it. The rest was timed by another."""
    pending = [tool]
    for step in pending:
        moved[step.id] = replace(step, start_ns=step.start_ns + offset, end_ns=step.end_ns + offset)
        for child in tree.children.get(step.id, ()):
            child = _now(child, moved)
            if step.start_ns - _TOLERANCE_NS <= child.start_ns and child.end_ns <= step.end_ns + _TOLERANCE_NS:
                pending.append(child)
