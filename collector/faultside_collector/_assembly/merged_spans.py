"""Two instrumentations often record one call. Merging them keeps it from counting, or seeming to run, twice."""

from dataclasses import fields, replace
from typing import Any

from faultside_collector._assembly.tree import Tree
from faultside_collector._steps import UNRECORDED, AgentStep, ModelStep, Status, Step, ToolStep
from faultside_collector._values import identity, leaves

_PLACE = ("id", "parent_id", "name", "start_ns", "end_ns", "service", "version", "remote_parent", "span_count")
_OWN = frozenset((*_PLACE, "status", "error", "dropped", "messages_cut", "continues"))


def merge_doubles(tree: Tree) -> Tree:
    """The inner step of each pair takes on what only the outer one knew, and the outer one becomes glue."""
    changed: dict[str, Step] = {}
    latest: dict[str | None, Step] = {}
    for step in tree.steps:
        if isinstance(step, AgentStep) and (agent := tree.within.get(step.id)) and is_same_agent(agent, step):
            # Both spans stay, and the outer one stands for the agent.
            changed[agent.id] = replace(changed.get(agent.id, agent), **_unknown_to(agent, step))
        elif step.history and type(step) is Step and isinstance(agent := tree.within.get(step.id), AgentStep):
            known = changed.get(agent.id, agent)
            changed[agent.id] = replace(known, history=max(known.history, step.history, key=len))
        if not isinstance(step, ToolStep | ModelStep):
            continue
        name = step.name if isinstance(step, ToolStep) else None
        outer, twin = tree.within.get(step.id), latest.get(name)
        latest[name] = step
        if outer is None or not _wraps(outer, step):
            outer = twin if twin is not None and _are_twins(twin, step) else None
        if outer is not None:
            known = changed.get(outer.id, outer)
            changed[step.id] = _merged(step, outer if type(known) is Step else known)
            changed[outer.id] = Step(**{name: getattr(outer, name) for name in (*_PLACE, "status", "error")})
    return Tree.of([changed.get(step.id, step) for step in tree.steps]) if changed else tree


def is_same_agent(outer: Step, inner: AgentStep) -> bool:
    """Two spans for one invocation, from one instrumentor or from two."""
    return isinstance(outer, AgentStep) and outer.name == inner.name and not (outer.native and inner.native)


def _wraps(outer: Step, inner: Step) -> bool:
    if isinstance(outer, ToolStep) and isinstance(inner, ToolStep):
        same_call = outer.name == inner.name or (outer.call_id is not None and outer.call_id == inner.call_id)
        if outer.native and inner.native:
            return same_call and outer.service != inner.service
        # A framework may offer our decorated function under another name.
        return same_call or (outer.native != inner.native and _same_value(outer, inner))
    if isinstance(outer, ModelStep) and isinstance(inner, ModelStep):
        return outer.native != inner.native or _same_reply(outer, inner)
    return False


def _are_twins(first: Step, second: Step) -> bool:
    """Side by side in the tree, yet one lies inside the other in time and they record the same thing."""
    if second.end_ns > first.end_ns or second.start_ns >= first.end_ns or first.message_index is not None:
        return False
    if isinstance(first, ToolStep) and isinstance(second, ToolStep):
        if first.call_id and second.call_id:
            return first.call_id == second.call_id and identity(first.output) == identity(second.output)
        if first.native != second.native:
            # Where the framework's span is not the current one, our decorator's lands beside it.
            return _could_be_same_value(first, second)
        return not first.native and _same_value(first, second) and identity(first.output) == identity(second.output)
    return isinstance(first, ModelStep) and isinstance(second, ModelStep) and _same_reply(first, second)


def _same_value(first: ToolStep, second: ToolStep) -> bool:
    texts = [replace(step.input, fingerprint=None) for step in (first, second)]
    return identity(texts[0]) is not None and identity(texts[0]) == identity(texts[1])


def _could_be_same_value(outer: ToolStep, inner: ToolStep) -> bool:
    """Ours records defaults too, and one instrumentor records a lone argument as its bare value."""
    if outer.input.text is None or inner.input.text is None:
        return True
    return set(map(str, leaves(outer.input.text))) <= set(map(str, leaves(inner.input.text)))


def _same_reply(first: ModelStep, second: ModelStep) -> bool:
    if first.failed or second.failed:
        return first.failed and second.failed and first.model == second.model
    if first.usage and second.usage:
        spent = [(usage.input_tokens, usage.output_tokens) for usage in (first.usage, second.usage)]
        if spent[0] != spent[1]:
            return False
    if first.reply is None or second.reply is None:
        return bool(first.usage and second.usage) or second.parent_id == first.id
    asked = [[request.id for request in reply.requests] for reply in (first.reply, second.reply)]
    return first.reply.text == second.reply.text and asked[0] == asked[1]


def _unknown_to(step: Step, other: Step) -> dict[str, Any]:
    """What `other` has for the fields that `step` left empty."""
    own = ((field.name, getattr(step, field.name)) for field in fields(step) if field.name not in _OWN)
    empty = (name for name, value in own if value is None or value is UNRECORDED or value is False or value in ((), []))
    return {name: getattr(other, name) for name in empty}


def _as_wrapped(inner: ToolStep, outer: ToolStep) -> dict[str, Any]:
    """Our decorator outside another tool span is the model's side of the call, and the inner span its upstream."""
    own = {name: getattr(outer, name) for name in ("status", "error", "output", "location", "name")}
    if outer.raw is UNRECORDED and outer.raw_error is None:
        return {**own, "raw": inner.output, "raw_error": inner.error if inner.failed else None}
    return {**own, "raw": outer.raw, "raw_error": outer.raw_error}


def _merged(inner: Step, outer: Step) -> Step:
    known = _unknown_to(inner, outer)
    if isinstance(inner, ModelStep) and isinstance(outer, ModelStep):
        # What one of them recorded readably is not missing.
        known["unread"] = inner.unread if inner.unread and outer.messages is None else None
    if isinstance(inner, ModelStep) and isinstance(outer, ModelStep) and inner.messages is None:
        known.update(messages_cut=outer.messages_cut, continues=outer.continues, dropped=outer.dropped)
    elif isinstance(inner, ModelStep) and isinstance(outer, ModelStep) and outer.continues:
        known["continues"] = True
    if isinstance(inner, ToolStep) and not outer.native:
        known["name"] = outer.name
    if isinstance(inner, ToolStep) and isinstance(outer, ToolStep) and outer.native:
        known.update(_as_wrapped(inner, outer))
    elif inner.status is Status.OK and outer.failed:
        known.update(status=outer.status, error=outer.error)
    elif inner.error and outer.error and not inner.error.message:
        known["error"] = replace(outer.error, code=inner.error.code or outer.error.code)
    return replace(inner, **known)
