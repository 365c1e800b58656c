"""Did each call run once, and did anything run that was never this run's to run?"""

from collections.abc import Iterator, Sequence

from faultside_classifier._core.detector import Quote
from faultside_classifier._core.facts.call_errors import Kind, call_errors, described, exchange, written
from faultside_classifier._core.facts.effects import is_write
from faultside_classifier._core.facts.forms import decoded, steady
from faultside_classifier._core.facts.ledger.entries import Entry
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.prompts import is_whole
from faultside_classifier._core.facts.recovery import succeeded
from faultside_classifier._core.facts.values import is_identifier, shape_of
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Content, RemoteStep, Status, ToolStep
from faultside_collector._values import identity, leaves, plain

_UNIQUE_ID = 12
"""Some providers count their ids from zero in each reply."""


def account(run: Run) -> Iterator[Entry]:
    for call in run.calls:
        if len(call.executions) > 1:
            yield from _ran_twice(call, run)
        elif len(call.remotes) > 1:
            yield from _created_twice(call)
        if call.request is None and call.turn is None and call.executions:
            yield from _unasked(call, run)


@once_per_run
def _paired(run: Run) -> dict[str, Call]:
    """The calls whose execution bears the id that the model gave it."""
    both = ((call, call.request.id) for call in reversed(run.calls) if call.request and call.execution)
    return {key: call for call, key in both if key and call.executions[0].call_id == key and len(key) > _UNIQUE_ID}


def _unasked(call: Call, run: Run) -> Iterator[Entry]:
    """Code may call a tool by itself, but not under an id that only a model gives."""
    step, paired = call.executions[0], _paired(run)
    if not (step.call_id and paired) or run.partial or step.status is not Status.OK or step.idempotent:
        return
    if is_write(call) is False or any(turn.step.reply is None and not turn.step.failed for turn in run.turns):
        return
    first, usual = paired.get(step.call_id), next(iter(paired))
    if first and first.name == call.name and succeeded(first, run):
        entry = Entry("call", "duplicated", "executed", step, call.name, explains=[step])
        entry.summary = f"The model called {call.name} once, and it ran again in a later step"
        entry.evidence = [(each.step, each.result.text or written(each)) for each in (first, call)]
        yield entry
    elif len(step.call_id) == len(usual) and step.call_id[:4] == usual[:4] and _never_shown(step, run):
        entry = Entry("call", "foreign", "executed", step, call.name, evidence=[(step, written(call))], explains=[step])
        entry.summary = f"{call.name} ran for a call that no model in this run had made"
        yield entry


def _never_shown(step: ToolStep, run: Run) -> bool:
    """Had the span of the model call that asked for it been lost, a later prompt would still show the request."""
    later = (turn for turn in reversed(run.turns) if turn.step.start_ns >= step.end_ns)
    return step.call_id not in _ids_shown(run) and any(is_whole(turn) for turn in later)


@once_per_run
def _ids_shown(run: Run) -> set[str | None]:
    messages = [message for turn in run.turns for message in (*turn.fresh, turn.step.reply) if message]
    return {key for message in messages for key in (message.call_id, *(request.id for request in message.requests))}


def created(remotes: Sequence[RemoteStep], step: ToolStep) -> RemoteStep | None:
    """The request by which one execution changed something. PUT and DELETE are safe to repeat."""
    during = (remote for remote in remotes if step.start_ns <= remote.start_ns <= step.end_ns)
    return next((r for r in during if r.method in ("POST", "PATCH", "INSERT") and not r.failed), None)


def _ran_twice(call: Call, run: Run) -> Iterator[Entry]:
    first = call.executions[0]
    runs = sum(step.stopped_by is None and step.status is not Status.INTERRUPTED for step in call.executions)
    if runs < 2:
        return
    # With no id to tie them to the request, runs on different arguments are code spreading it over several targets.
    spread = {identity(step.input) for step in call.executions if step.call_id is None} - {None}
    if first.idempotent or is_write(call) is False or len(spread) == len(call.executions):
        return
    effects: list[Quote] = []
    for step in call.executions[:10]:
        if remote := created(call.remotes, step):
            effects.append((remote, f"{exchange(remote)} {step.output.text or ''}"))
        elif step.status is Status.OK and (step.irreversible or not call.remotes):
            effects.append((step, step.output.text or "It ran to its end."))
        elif step.status is Status.TIMEOUT and step.irreversible and "Connect" not in described(step.error):
            effects.append((step, f"{described(step.error)}. It may have gone through."))
    error = call_errors(run).get(call)
    in_vain = all(step.failed for step in call.executions) and error is not None and error.kind is not Kind.SERVICE
    if len(effects) < 2 and not in_vain:
        return
    # From a service, the same answer to a retry is how an idempotency key looks, and a list is how a query does.
    answers = {steady(step.output.text or "") or identity(step.output) for step in call.executions if not step.failed}
    retry = any(step.failed for step in call.executions) or any(remote.failed for remote in call.remotes)
    alike = retry and len(answers) == 1 and None not in answers and not first.irreversible and bool(call.remotes)
    alike |= bool(call.remotes) and all(_is_a_list(step.output) for step in call.executions)
    yield Entry(
        "call",
        "duplicated",
        "executed",
        call.executions[1],
        call.name,
        summary=f"The model called {call.name} once, and it ran {runs} times",
        evidence=effects or [(step, described(step.error)) for step in call.executions],
        put_right=alike and not is_write(call) if len(effects) > 1 else not first.irreversible,
        explains=call.executions,
    )


def _is_a_list(result: Content) -> bool:
    value = decoded(result.text or "")
    fields = value.values() if isinstance(value, dict) and len(value) <= 4 else [value]
    return any(isinstance(field, list) for field in fields)


def _created_twice(call: Call) -> Iterator[Entry]:
    """One thing was asked for and one is reported, yet the same request created two."""
    answered = [remote for remote in call.remotes if not remote.failed]
    step = call.execution
    if len(answered) != 2 or step is None or step.idempotent or answered[0].url != answered[1].url:
        return
    made = all(r.method == "POST" and (r.code == 201 or (step.irreversible and r.protocol == "http")) for r in answered)
    # A URL with a query holds the request's values, so the two were the same even if the call's are not on record.
    single = "[" not in (call.arguments.whole or ("" if "?" in answered[0].url else "[")) + (step.output.text or "")
    if made and single and not _names_two(call, step.output):
        quotes = [(remote, exchange(remote)) for remote in answered]
        summary = f"One call to {call.name} created two things at one URL"
        yield Entry("call", "duplicated", "requested", call.step, call.name, summary=summary, evidence=quotes)


def _names_two(call: Call, result: Content) -> bool:
    """A result with two receipts of one series, or a count of two, shows that the tool meant to make two things."""
    found = [str(leaf) for leaf in leaves(result.text) if str(leaf) not in plain(call.arguments.text or "")]
    ids = [leaf for leaf in found if is_identifier(leaf)][:8]
    return "2" in found or any(shape_of(a).fullmatch(b) for a in ids for b in ids if a != b)
