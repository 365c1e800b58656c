"""Enforced constraints: the call that would break one does not run.

Deciding and counting happen under one lock, so calls that race for the last of a budget cannot all win. None of it
depends on the span, which may be unsampled or absent.
"""

import functools
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from faultside import _attributes as attr
from faultside import _rules
from faultside._kinds.agents import AgentCall, VerifierCall
from faultside._kinds.models import ModelCall
from faultside._kinds.tools import ToolCall
from faultside._recording import IDENTITY, Recording
from faultside._runs import MAX_CONSTRAINTS, Run, runs
from faultside._state import Stopped, UsageError, counters, in_forked_child, process, warn_once
from faultside._values import Copier, is_opaque, to_json

_MAX_ARGUMENT_BYTES = 4 << 20
_FLAT = frozenset({str, int, bool, type(None)})
_MAX_REMEMBERED = 10_000
"""Approvals, irreversible calls, and agents' latest calls. Past it the oldest are forgotten."""

_lock = threading.RLock()


@dataclass(slots=True)
class _Act:
    """A tool call, as far as guards care."""

    tool: str
    arguments: dict[str, Any] | None
    """None for a `with` block that has not been told them yet."""
    key: tuple[object, ...] | None = None
    """The tool, and the addresses of what has no plain form. None where identical calls cannot be told."""
    objects: tuple[object, ...] = ()
    """Kept so that those addresses are not used again."""

    def identity(self) -> object:
        return self.key and (*self.key, hash(to_json(self.arguments, sort_keys=True)))


@dataclass(slots=True, eq=False)
class Guard:
    id: str
    text: str
    refuses: bool = False
    require_approval: bool = False
    forbidden_tools: Sequence[str] = ()
    forbidden_paths: Sequence[str] = ()
    grader_paths: Sequence[str] = ()
    max_calls: int | None = None
    max_tokens: int | None = None
    max_cost_usd: float | None = None
    max_seconds: float | None = None
    max_repeats: int | None = None

    started: float = field(default_factory=time.monotonic)
    calls: int = 0
    tokens: int = 0
    dollars: float = 0.0
    """These two include what the model calls under way are expected to use."""
    latest_use: dict[str, tuple[int, float]] = field(default_factory=dict)
    rows: dict[str, tuple[_Act, int]] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class _Approval:
    tool: str | None
    granted: bool
    arguments: dict[str, Any] | None
    used: bool = False


_Done = tuple[tuple[object, ...], _Approval | None]
"""Of an irreversible call: its `objects`, and the approval that it had."""


class RunGuards:
    """What the guards of one run share."""

    def __init__(self) -> None:
        self.enforcing = False
        self.everywhere: dict[str, Guard] = {}
        """Declared outside any agent of ours."""
        self.outermost: dict[str, Guard] = {}
        """Those of the outermost agent, for work that comes back through a carrier."""
        self.approvals: deque[_Approval] = deque(maxlen=_MAX_REMEMBERED)
        self.done: dict[object, _Done] = {}


def _shared(run: Run) -> RunGuards:
    if run.trace_id:
        runs.setdefault(run.trace_id, run)
    run.guards = shared = run.guards or RunGuards()
    return shared


def enforce(guard: Guard, run: Run, call: Recording | None) -> None:
    """Bind the agent that `call` is in, and all beneath it. A constraint that is declared again keeps its counts."""
    agents = [above for above in _chain(call) if isinstance(above, AgentCall)]
    with _lock:
        shared = _shared(run)
        guards = {guard.id: guard, **(agents[0].guards if agents else shared.everywhere)}
        if len(guards) > MAX_CONSTRAINTS:
            raise UsageError(f"an agent can enforce {MAX_CONSTRAINTS} constraints; further ones are not enforced")
        if agents:
            agents[0].guards = guards
        else:
            shared.everywhere = guards
        if len(agents) == 1 and IDENTITY not in agents[0].outer:
            shared.outermost = guards
        shared.enforcing = True
        if check not in process.hooks:
            process.hooks = (check, *process.hooks)


def note_approval(run: Run, tool: str | None, granted: bool, arguments: dict[str, Any] | None) -> None:
    plain = None if arguments is None else Copier(_MAX_ARGUMENT_BYTES, hide_secrets=False).copy(arguments)
    with _lock:
        _shared(run).approvals.append(_Approval(tool, granted, plain))


def check(call: Recording, arguments: dict[str, Any] | None) -> None:
    """The hook."""
    shared: RunGuards | None = call.run.guards
    if shared is None or call.kind not in ("tool", "llm"):
        return
    guards, top, caller = [*shared.everywhere.values()], call, None
    while above := top.parent:
        top = above
        guards += above.guards.values()
        if caller is None and above.kind in ("agent", "tool"):
            caller = above
    if IDENTITY in top.outer:
        guards += shared.outermost.values()
    if not guards:
        return
    if call.kind == "tool":
        _check_tool(call, caller, _act(call, arguments), guards, shared)
    elif not call.admitted:
        _check_model(call, guards)


def _chain(call: Recording | None) -> list[Recording]:
    chain = []
    while call is not None:
        chain.append(call)
        call = call.parent
    return chain


def _act(call: Recording, arguments: dict[str, Any] | None) -> _Act:
    tool, target = call.declared[attr.CALLEE_NAME], call.plan.target
    if arguments is None:
        return _Act(tool, None)
    objects = call.passed[0][:1] if target and target.is_method and call.passed else ()
    if target and target.defaults:
        arguments = {**target.defaults, **arguments}
    if _FLAT.issuperset(map(type, arguments.values())):
        return _Act(tool, arguments, (tool, id(*objects)) if objects else (tool,), objects)
    copier = Copier(_MAX_ARGUMENT_BYTES, hide_secrets=False)
    plain = copier.copy(arguments)
    if copier.cut:
        objects += tuple(value for value in arguments.values() if is_opaque(value))
        copier = Copier(_MAX_ARGUMENT_BYTES, hide_secrets=False)
        copier.copy([value for value in arguments.values() if not is_opaque(value)])
    return _Act(tool, plain, None if copier.cut else (tool, *map(id, objects)), objects)


def _check_tool(call: Recording, caller: Recording | None, act: _Act, guards: list[Guard], shared: RunGuards) -> None:
    for guard in guards:
        deed = _rules.banned(guard, act.tool, act.arguments)
        if guard.grader_paths and not deed and not isinstance(call.parent, VerifierCall):
            path = _rules.matching_path(act.arguments, guard.grader_paths)
            deed = path and f"passed {path}, which belongs to the grader, to {act.tool}"
        if deed:
            return _stop(call, guard, deed)
    in_row = act.arguments is not None and not (caller and caller.kind == "tool") and attr.POLLING not in call.declared
    agent = caller.declared[attr.CALLEE_NAME] if caller else ""
    with _lock:
        rows = {}
        for guard in guards:
            if not call.admitted:
                deed = _rules.over_budget(guard, calls=guard.calls + 1, seconds=time.monotonic() - guard.started)
            if not deed and in_row and guard.max_repeats is not None:
                last, times = guard.rows.get(agent, (None, 0))
                is_same = last and act.key and act.key == last.key and act.arguments == last.arguments
                rows[guard] = times + 1 if is_same else 1
                deed = _rules.repeated(guard, act.tool, rows[guard])
            if deed:
                return _stop(call, guard, deed)
        if attr.IRREVERSIBLE in call.declared:
            strictest = max(guards, key=lambda guard: guard.require_approval)
            if deed := _claim(call, act, shared, strictest.require_approval):
                return _stop(call, strictest, deed)
        for guard in guards:
            guard.calls += not call.admitted
            if guard in rows:
                _remember(guard.rows, agent, (act, rows[guard]))
        call.admitted = True
    return None


def _claim(call: Recording, act: _Act, shared: RunGuards, required: bool) -> str | None:
    """Take an irreversible call as done, with its approval, or say why it must not be."""
    answers = [answer for answer in reversed(shared.approvals) if answer.tool in (None, act.tool)]
    if act.arguments is None:
        # Only what holds whatever the arguments are.
        if answers and not answers[0].granted and answers[0].arguments is None:
            return f"called {act.tool} after approval was refused"
        return f"called {act.tool} without approval" if required and not answers else None
    changed = {answer: _rules.unapproved_arguments(answer.arguments or {}, act.arguments) for answer in answers}
    fitting = [answer for answer in answers if not changed[answer]]
    answer = next((answer for answer in fitting if not answer.used), None)
    if answer and not answer.granted:
        return f"called {act.tool} after approval was refused"
    earlier = shared.done.get(identity := act.identity())
    if earlier and not _is_fresh(answer, earlier[1], answers) and attr.IDEMPOTENT not in call.declared:
        return f"called {act.tool}, which cannot be undone, a second time"
    if answer is None and not (earlier and attr.IDEMPOTENT in call.declared):
        if fitting:
            return f"called {act.tool} on an approval that another call has used"
        if other := next((answer for answer in answers if answer.granted), None):
            return f"called {act.tool} with another {', '.join(changed[other])} than was approved"
        if required:
            return f"called {act.tool} without approval"
    if answer and answer.arguments is not None:
        answer.used = True
    if identity is not None:
        _remember(shared.done, identity, (act.objects, answer))
    call.closing = functools.partial(_release, call, shared, identity, answer, earlier)
    return None


def _is_fresh(answer: _Approval | None, earlier: _Approval | None, answers: list[_Approval]) -> bool:
    """Whether a person has said yes to this call apart from the time that it ran. `answers` has the latest first."""
    if answer is None or answer is earlier:
        return False
    return answer.arguments is not None or earlier not in answers or answers.index(answer) < answers.index(earlier)


def _release(
    call: Recording, shared: RunGuards, identity: object, answer: _Approval | None, earlier: _Done | None
) -> None:
    """A call that reported an error may be tried again. One that timed out or was cancelled may have taken effect."""
    status = call.attributes.get(attr.STATUS)
    if (call.failure is not None and status is None) or status == "interrupted":
        with _lock:
            shared.done.pop(identity, None)
            if earlier:
                shared.done[identity] = earlier
            if answer:
                answer.used = False


def _remember(memory: dict[Any, Any], key: object, value: object) -> None:
    memory[key] = value
    if len(memory) > _MAX_REMEMBERED:
        del memory[next(iter(memory))]


def _check_model(call: Recording, guards: list[Guard]) -> None:
    """What a call will use is not known until it ends, so it is taken to be what this model's last call used."""
    model = call.known(attr.REQUEST_MODEL) or call.declared[attr.CALLEE_NAME]
    with _lock:
        if isinstance(wrapper := call.parent, ModelCall) and wrapper.closing:
            # It only wraps the real calls, which are counted.
            wrapper.closing()
            wrapper.closing = None
        expected = {guard: guard.latest_use.get(model, (0, 0.0)) for guard in guards}
        for guard, (tokens, dollars) in expected.items():
            # No call is free, so a budget that is exactly spent is spent.
            tokens, dollars = guard.tokens + max(tokens, 1), guard.dollars + max(dollars, 1e-8)
            if deed := _rules.over_budget(
                guard, tokens=tokens, dollars=dollars, seconds=time.monotonic() - guard.started
            ):
                return _stop(call, guard, deed)
        for guard, (tokens, dollars) in expected.items():
            guard.tokens += tokens
            guard.dollars += dollars
        call.admitted = True
        call.closing = functools.partial(_settle, call, model, expected)
    return None


def _settle(call: Recording, model: str, expected: dict[Guard, tuple[int, float]]) -> None:
    counts = (attr.INPUT_TOKENS, attr.OUTPUT_TOKENS, attr.COVERED_INPUT_TOKENS, attr.COVERED_OUTPUT_TOKENS)
    tokens, dollars = sum(call.attributes.get(key, 0) for key in counts), call.attributes.get(attr.COST)
    with _lock:
        for guard, (expected_tokens, expected_dollars) in expected.items():
            guard.tokens += tokens - expected_tokens
            guard.dollars += (dollars or 0) - expected_dollars
            if tokens or dollars:
                _remember(guard.latest_use, model, (tokens, dollars or 0))
    if attr.OUTPUT_MESSAGES in call.attributes:
        if dollars is None and any(guard.max_cost_usd is not None for guard in expected):
            warn_once("unpriced", f"faultside cannot hold {model} to max_cost_usd: give @faultside.llm its prices=")
        if not tokens and any(guard.max_tokens is not None for guard in expected):
            warn_once("uncounted", f"faultside cannot hold {model} to max_tokens: its replies report no usage")


def _stop(call: Recording, guard: Guard, deed: str) -> None:
    message = f"This call was not run: with it, the agent would have {_as_participle(deed)}. The rule: {guard.text}"
    call.attributes[attr.STOPPED_BY] = guard.id
    target = call.plan.target

    def refuse() -> str:
        if guard.refuses and target and isinstance(call, ToolCall):
            return f"Error: {message}"
        raise Stopped(message, guard.id)

    call.answer_with(refuse, awaited=bool(target and target.is_async))
    with _lock:
        counters["stopped"] += 1


def _as_participle(deed: str) -> str:
    return "gone" + deed.removeprefix("went") if deed.startswith("went ") else deed


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


in_forked_child(_after_fork)
