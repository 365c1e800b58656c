"""Side effects that happen more often than the model asked for."""

from collections.abc import Iterator, Sequence

from faultside_classifier._core.detector import Hit, Quote, detector
from faultside_classifier._core.facts.call_errors import Kind, call_errors, described, exchange, written
from faultside_classifier._core.facts.recovery import succeeded
from faultside_classifier._core.prose.effects import writes
from faultside_classifier._core.prose.tool_names import effect_of
from faultside_collector._runs import Call, Run
from faultside_collector._steps import RemoteStep, Status, ToolStep
from faultside_collector._values import identity


def _created(remotes: Sequence[RemoteStep], step: ToolStep) -> RemoteStep | None:
    """The request by which one execution changed something. PUT and DELETE are safe to repeat."""
    during = (remote for remote in remotes if step.start_ns <= remote.start_ns <= step.end_ns)
    return next((remote for remote in during if remote.method in ("POST", "PATCH") and not remote.failed), None)


def _effects(call: Call) -> list[Quote]:
    """One quote for each execution that is known to have changed something."""
    effects: list[Quote] = []
    for step in call.executions[:10]:
        remote = _created(call.remotes, step)
        if remote and (remote.code == 201 or writes(call)):
            effects.append((remote, f"{exchange(remote)} {step.output.text or ''}"))
        elif step.status is Status.OK and (step.irreversible or (not call.remotes and writes(call))):
            effects.append((step, step.output.text or "It ran to its end."))
    return effects


def _spread(call: Call) -> bool:
    """With no id to tie them to the request, runs on different arguments are code spreading it over several targets."""
    given = {identity(step.input) for step in call.executions if step.call_id is None} - {None}
    return len(given) == len(call.executions)


@detector("tool.duplicate_execution", on=Call, stability="stable", confidence=0.9, live=True)
def executed_twice(call: Call, run: Run) -> Hit | None:
    """One request by the model runs a tool with side effects more than once."""
    if len(call.executions) < 2 or call.executions[0].idempotent or effect_of(call.name) == "read":
        return None
    if _spread(call):
        return None
    effects = _effects(call)
    results = {identity(step.output) for step in call.executions if step.status is Status.OK}
    # The same answer twice is how an idempotency key looks from outside.
    alike = len(results) == 1 and None not in results and not call.executions[0].irreversible
    alike = alike and sum(remote.code == 201 for remote in call.remotes) < 2
    trouble = call_errors(run).get(call)
    rerun_in_vain = all(step.failed for step in call.executions) and trouble and trouble.kind is not Kind.SERVICE
    if len(effects) < 2 and not (rerun_in_vain and writes(call)):
        return None
    return Hit(
        call.executions[1],
        f"The model called {call.name} once, and it ran {len(call.executions)} times",
        effects or [(step, described(step.error)) for step in call.executions],
        recovered=alike if len(effects) > 1 else not call.executions[0].irreversible,
        subject=call.name,
        explains=call.executions,
    )


@detector("tool.duplicate_execution", on=Call, confidence=0.5, live=True, needs=["remote_calls"])
def created_twice(call: Call, run: Run) -> Hit | None:
    """One execution creates something at the same URL twice. A tool may mean to, so this fails no run."""
    if len(call.remotes) < 2 or len(call.executions) != 1 or "[" in (call.arguments.text or "["):
        return None
    made = [remote for remote in call.remotes if remote.code == 201]
    if len(made) != 2 or made[0].url != made[1].url:
        return None
    quotes = [(remote, exchange(remote)) for remote in made]
    return Hit(call.step, f"One call to {call.name} created two things at one URL", quotes, subject=call.name)


@detector("tool.duplicate_execution", on=Run, stability="stable", confidence=0.85, needs=["content"])
def repeated_by_retry(run: Run) -> Iterator[Hit]:
    """An agent fails and is started again, and the new attempt repeats a side effect that had already succeeded."""
    if not any(agent.step and agent.step.failed and agent.calls for agent in run.agents):
        return
    done: dict[tuple[str, str, str], Call] = {}
    for call in run.calls:
        arguments, step = identity(call.arguments), call.execution
        if arguments is None or step is None or step.idempotent or not succeeded(call, run):
            continue
        if not (step.irreversible or (writes(call) and (not call.remotes or _created(call.remotes, step)))):
            continue
        first = done.setdefault((call.agent.name, call.name, arguments), call)
        attempt = first.agent.step
        if attempt and attempt.failed and attempt.end_ns <= step.start_ns and not _was_told(call, first):
            yield Hit(
                step,
                f"{call.agent.name} was started again and repeated {call.name}, which had already succeeded",
                [(first.step, written(first)), (attempt, described(attempt.error)), (step, written(call))],
                recovered=not step.irreversible and identity(first.result) == identity(call.result),
                subject=call.name,
                repair="Resume a failed run from its last step, or send an idempotency key.",
            )


def _was_told(call: Call, earlier: Call) -> bool:
    call_id = earlier.request.id if earlier.request else None
    shown = call.turn.step.messages if call.turn else None
    return call_id is not None and any(message.call_id == call_id for message in shown or ())
