"""The interaction graph of one run, laid out as a tree from its owner outwards."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from faultside_classifier._core.verdict import EdgeCount, Finding
from faultside_collector._runs import Interaction, Run
from faultside_collector._steps import ModelStep, RetrievalStep, Step

_MOST_LINKS = 40
_KINDS = {
    "model-owner": "agent",
    "model-peer": "peer",
    "model-subagent": "sub-agent",
    "model-context": "context",
    "model-tool": "tool",
    "hosted": "hosted tool",
    "model-memory": "memory",
    "model-grader": "verifier",
    "model-external": "service",
    "model-local": "sandbox",
    "model-third_party": "third party",
}
_STEP_KINDS: dict[type[Step], str] = {ModelStep: "model", RetrievalStep: "retrieval"}
_AGENTS = ("agent", "peer", "sub-agent")

Key = tuple[str, str, str]


@dataclass(slots=True)
class Node:
    """A component. One that has several callers appears under each."""

    name: str
    kind: str
    column: int
    row: float = 0
    parent: int | None = None
    """The caller's place in `Graph.nodes`. The other fields describe the edge from it."""
    edge: str | None = None
    calls: int = 0
    faults: int = 0
    broken: bool = False
    stopped: int = 0
    """Calls that a guard kept from running."""


@dataclass(slots=True)
class Graph:
    nodes: list[Node] = field(default_factory=list)
    """Each caller comes before its callees."""
    columns: int = 0
    rows: int = 0
    left_out: int = 0
    """Edges that did not fit."""


def draw(edges: Sequence[EdgeCount], cause: Finding | None, run: Run | None) -> Graph:
    edges = [*edges, *_never_crossed(edges, cause)] if cause else edges
    edges = [*edges, *_hosted(run)] if run else edges
    broken = _broken_edge(edges, cause, run) if cause else None
    kept = sorted(edges, key=lambda e: (_key(e) != broken, _KINDS.get(e.edge) not in _AGENTS, -e.faults))[:_MOST_LINKS]
    waiting: dict[str, list[EdgeCount]] = defaultdict(list)
    for edge in edges:
        if edge in kept:
            waiting[edge.caller].append(edge)
    crossings = run.interactions if run else ()
    stopped = Counter(_key(each) for each in crossings if each.step.stopped_by is not None)
    kinds = {_key(each): _STEP_KINDS.get(type(each.step), "") for each in crossings if each.edge != "model-tool"}
    graph = Graph(left_out=len(edges) - len(kept))

    def place(node: Node) -> None:
        index = len(graph.nodes)
        graph.nodes.append(node)
        graph.columns = max(graph.columns, node.column + 1)
        children = []
        for edge in _take(waiting, node):
            kind = kinds.get(_key(edge)) or _KINDS.get(edge.edge, edge.edge)
            counts = (edge.edge, edge.calls, edge.faults, _key(edge) == broken, stopped[_key(edge)])
            children.append(Node(edge.callee, kind, node.column + 1, 0, index, *counts))
            place(children[-1])
        node.row = (children[0].row + children[-1].row) / 2 if children else graph.rows
        graph.rows += not children

    called = {edge.callee for edge in kept}
    for name in sorted(waiting, key=lambda name: name in called):
        if waiting[name]:
            kind = "tool" if all(edge.edge == "model-external" for edge in waiting[name]) else "agent"
            place(Node(name, "owner" if name == "owner" else kind, 0))
    return graph


def _hosted(run: Run) -> list[EdgeCount]:
    """The provider runs these by itself. They cross no edge of the harness, so a verdict does not count them."""
    found: dict[Key, EdgeCount] = {}
    for turn in run.turns:
        for call in turn.step.reply.hosted if turn.step.reply else ():
            key = ("hosted", turn.agent.name[:200], call.request.name[:200])
            edge = found.setdefault(key, EdgeCount(*key, 0, 0))
            edge.calls += 1
            edge.faults += call.is_error
    return list(found.values())


def _never_crossed(edges: Sequence[EdgeCount], cause: Finding) -> list[EdgeCount]:
    """A call that did not run, as to an invented tool, leaves no edge behind to mark."""
    names = {name for edge in edges for name in (edge.caller, edge.callee)}
    if cause.edge == "model-tool" and cause.agent and cause.subject and cause.subject not in names:
        return [EdgeCount(cause.edge, cause.agent, cause.subject, 0, 1)]
    return []


def _take(waiting: dict[str, list[EdgeCount]], node: Node) -> list[EdgeCount]:
    """The edges that start at a node. A tool may share its name with an agent, but only the tool calls services."""
    calls_others = node.kind in (*_AGENTS, "owner")
    mine = [edge for edge in waiting.get(node.name, ()) if calls_others or edge.edge == "model-external"]
    waiting[node.name] = [edge for edge in waiting.get(node.name, ()) if edge not in mine]
    return sorted(mine, key=lambda edge: edge.edge != "model-context")


def _key(edge: EdgeCount | Interaction) -> Key:
    return edge.edge, edge.caller, edge.callee


def _broken_edge(edges: Sequence[EdgeCount], cause: Finding, run: Run | None) -> Key | None:
    """The edge that best fits the finding. A mode names a kind of edge, and a run can have many of that kind."""
    if cause.edge == "model-owner":
        # It breaks between the agent and whoever gave it the task, whichever call showed it.
        briefings = [edge for edge in edges if _KINDS.get(edge.edge) in _AGENTS and edge.callee == cause.agent]
        if briefings:
            return _key(briefings[0])
    at_step = {
        _key(crossing)
        for crossing in (run.interactions if run else ())
        if (crossing.step.span_id, crossing.step.message_index) == (cause.span_id, cause.message_index)
    }

    def fit(edge: EdgeCount) -> tuple[int, ...]:
        named = edge.callee in (cause.subject, cause.host)
        here, of_kind = _key(edge) in at_step, edge.edge == cause.edge
        return (of_kind and (named or here), here, named, of_kind, edge.faults > 0, edge.caller == cause.agent)

    best = max(edges, key=fit, default=None)
    return _key(best) if best and any(fit(best)[:4]) else None
