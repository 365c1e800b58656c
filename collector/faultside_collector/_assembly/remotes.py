"""Links each remote call to the tool call or model call that made it.

The parent span is not enough. Some instrumentors hang HTTP spans on the app's own span, and with parallel calls
others hang them all on whichever tool started last. So time and the URL have a say too.
"""

from urllib.parse import unquote_plus

from faultside_collector._assembly.calls import implied_execution
from faultside_collector._assembly.tree import CLOCK_SLACK_NS, Tree
from faultside_collector._runs import Agent, Call, Run, Turn
from faultside_collector._steps import RemoteStep, Step, ToolStep
from faultside_collector._values import plain, words

_MAX_PARALLEL = 64


def link_remotes(run: Run, tree: Tree) -> None:
    if not run.of(RemoteStep):
        return
    calls = {execution.id: call for call in run.calls if not call.hosted for execution in call.executions}
    turns = {turn.step.id: turn for turn in run.turns}
    downstream = _downstream(tree)
    owners = _owners(tree)
    running: list[ToolStep] = []
    untraced = not calls
    latest: dict[Agent, Turn] = {}
    for step in tree.steps:
        if isinstance(step, ToolStep) and step.id in calls and calls[step.id].delegate is None:
            running = [*(tool for tool in running[-_MAX_PARALLEL:] if tool.end_ns >= step.start_ns), step]
        elif step.id in turns and not turns[step.id].aside:
            latest[turns[step.id].agent] = turns[step.id]
        elif isinstance(step, RemoteStep) and step.id not in downstream:
            owner = owners.get(step.id)
            if owner and owner.id in turns:
                turns[owner.id].remotes.append(step)
            elif tool := _maker(step, owner, running, calls):
                calls[tool.id].remotes.append(step)
            elif untraced and (turn := latest.get(run.agent_of[step.id])):
                _link_by_time(step, turn)


def _link_by_time(remote: RemoteStep, turn: Turn) -> None:
    """Where tools have no spans, a request between a reply and the next model call is one of that reply's calls."""
    following = turn.next.step.start_ns if turn.next else remote.end_ns
    if remote.start_ns + CLOCK_SLACK_NS < turn.step.end_ns or remote.end_ns > following + CLOCK_SLACK_NS:
        return
    target = _target(remote)
    fits = [_resemblance(target, call.name, call) for call in turn.calls[:_MAX_PARALLEL]]
    # With no sign in its address, it may as well be the harness's own: a log, a cache, a saved history.
    if not any(fits) or fits.count(max(fits)) > 1:
        return
    call = turn.calls[fits.index(max(fits))]
    if call.request and not call.executions:
        call.step = ran = implied_execution(call.request, remote)
        call.executions.append(ran)
    call.remotes.append(remote)
    call.step.end_ns = max(call.step.end_ns, remote.end_ns)


def _target(remote: RemoteStep) -> set[str]:
    return _stems(unquote_plus(remote.url.partition(remote.host)[2] if remote.host else remote.url))


def _stems(text: str) -> set[str]:
    """`get_order` asks for `/orders/`."""
    return {word.removesuffix("s") for word in words(text)}


def _resemblance(target: set[str], name: str, call: Call) -> float:
    parts = _stems(name), _stems(plain((call.arguments.text or "")[:2000]))
    return sum(len(part & target) / len(part) for part in parts if part)


def _downstream(tree: Tree) -> set[str]:
    """Steps inside another service's handling of a request: that service's business, not the tool's."""
    inside: set[str] = set()
    for step in tree.downward:
        parent = tree.by_id.get(step.parent_id or "")
        if parent and type(step) in (Step, RemoteStep):
            crossed = isinstance(parent, RemoteStep) and parent.protocol != "mcp"
            if crossed or parent.id in inside:
                inside.add(step.id)
    return inside


def _owners(tree: Tree) -> dict[str, Step]:
    """Like `Tree.within`, but a tool used by another tool stands for the outer one."""
    owners: dict[str, Step] = {}
    for step in tree.downward:
        if holder := tree.within.get(step.id):
            outer = owners.get(holder.id)
            owners[step.id] = outer if isinstance(holder, ToolStep) and isinstance(outer, ToolStep) else holder
    return owners


def _maker(remote: RemoteStep, owner: Step | None, running: list[ToolStep], calls: dict[str, Call]) -> Step | None:
    parent = owner if owner and owner.id in calls else None
    if owner and owner.native:
        return parent
    covering = [tool for tool in running if tool.end_ns + CLOCK_SLACK_NS >= remote.end_ns]
    if len(covering) < 2:
        return covering[0] if covering else parent
    target = _target(remote)
    ranks = [_fit(remote, target, tool, calls[tool.id], tool is parent) for tool in covering]
    best = max(ranks)
    # A tie is left unlinked: a guess could accuse the wrong tool of hiding an error.
    return covering[ranks.index(best)] if ranks.count(best) == 1 else None


def _fit(remote: RemoteStep, target: set[str], tool: ToolStep, call: Call, parent: bool) -> tuple[float, ...]:
    resemblance = _resemblance(target, tool.name, call)
    return remote.failed and tool.failed, resemblance, remote.failed == tool.failed, not call.remotes, parent
