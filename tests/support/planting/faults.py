"""Each breach of each item, as a harness bug would bring it about."""

from dataclasses import replace

from faultside_classifier._core.facts.forms import decoded, is_hollow, tokens_of
from faultside_classifier._core.facts.results import reports_error
from faultside_collector._steps import (
    ApprovalStep,
    Content,
    Error,
    MemoryStep,
    ModelStep,
    RemoteStep,
    RetrievalStep,
    Status,
    ToolStep,
)
from faultside_collector._values import identity
from tests.support.planting.draft import is_recorded, require, said, text

FAULTS = {}
PASSAGE = "Unused items can be returned within thirty days of delivery."


def fault(function):
    FAULTS[function.__name__] = function
    return function


def has_data(call):
    given = call.execution.output.text
    return len(given) >= 20 and not is_hollow(given) and not reports_error(given)


def records(call):
    value = decoded(call.execution.output.text)
    lists = (
        [value]
        if isinstance(value, list)
        else [v for v in value.values() if isinstance(v, list)]
        if isinstance(value, dict)
        else []
    )
    return next((each for each in lists if len({str(item) for item in each}) > 1), None)


def arguments(call):
    value = decoded(call.arguments.whole or "")
    return value if isinstance(value, dict) and value == decoded(call.execution.input.whole or "") else {}


def strings(call, shortest=1):
    return [name for name, value in arguments(call).items() if isinstance(value, str) and len(value) >= shortest]


def _request(draft, change):
    turn = draft.first_turn()
    step, last = turn.agent.step, turn.step.messages[-1]
    require(step and len(last.text) >= 30 and (last.text == step.input.whole or last in step.history[-1:]))
    draft.swap(turn, last, *change(last))


@fault
def request_emptied(draft):
    _request(draft, lambda message: [said("user", "")])


@fault
def request_left_as_a_template(draft):
    _request(draft, lambda message: [said("user", "{input}")])


@fault
def request_cut(draft):
    _request(draft, lambda message: [said("user", message.text[: len(message.text) // 2])])


@fault
def request_shown_twice(draft):
    require(not draft.run.steps[0].conversation_id or (draft.agent.step and draft.agent.step.history))
    _request(draft, lambda message: [message, message])


def _instructions(draft, change):
    turn = draft.turn(lambda turn: turn.step.messages[0].role == "system" and turn.previous.calls)
    draft.rewrite(turn, lambda messages: [*change(messages[0]), *messages[1:]])


@fault
def instructions_dropped(draft):
    _instructions(draft, lambda message: [])


@fault
def instructions_emptied(draft):
    _instructions(draft, lambda message: [said("system", "")])


@fault
def instructions_doubled(draft):
    _instructions(draft, lambda message: [message, message])


@fault
def instructions_pile_up(draft):
    _instructions(draft, lambda message: [said("system", f"{message.text}\n\n{message.text}")])


@fault
def call_never_runs(draft):
    call = draft.call()
    draft.remove(call.execution)
    draft.swap(call.reader, call.delivered)


@fault
def call_runs_twice(draft):
    call = draft.call(
        lambda call: call.execution.input.text is not None and not call.remotes and not call.execution.idempotent
    )
    step = call.execution
    fields = {name: getattr(step, name) for name in ("name", "call_id", "input", "output", "native", "irreversible")}
    draft.add(ToolStep, step, draft.run.by_id[step.parent_id], **fields)


def _copy_of(draft, call, after, **changes):
    step = call.execution
    require(step.call_id == call.request.id and len(step.call_id or "") > 12 and not call.remotes)
    fields = {name: getattr(step, name) for name in ("name", "call_id", "input", "output", "native")}
    draft.add(ToolStep, after, draft.run.by_id[step.parent_id], **fields | changes)


@fault
def call_runs_again_in_a_later_step(draft):
    call = draft.call(lambda call: call.reader.calls and call.reader.calls[0].execution)
    _copy_of(draft, call, call.reader.calls[0].execution)


@fault
def another_runs_call_is_carried_out(draft):
    call = draft.call(lambda call: call.request.id)
    _copy_of(draft, call, call.execution, call_id=f"{call.request.id[:-6]}theirs")


@fault
def calls_run_together(draft):
    call = draft.call(lambda call: len(call.turn.calls) == 1 and len(call.turn.step.tools or ()) > 1)
    other = draft.pick(name for name in call.turn.step.tools if name != call.name)
    reply = call.turn.step.reply
    call.turn.step.reply = replace(reply, requests=[replace(call.request, name=call.name + other)])
    draft.remove(call.execution)
    draft.swap(call.reader, reply, call.turn.step.reply)
    draft.show(call, f"Error: {call.name + other} is not a valid tool", is_error=True)


def _argument(draft, shortest, change):
    call = draft.call(lambda call: strings(call, shortest) and (call.execution.call_id or len(call.turn.calls) == 1))
    given = arguments(call)
    call.execution.input = text(change(given, draft.pick(strings(call, shortest))))


@fault
def argument_dropped(draft):
    _argument(draft, 1, lambda given, name: {key: value for key, value in given.items() if key != name})


@fault
def argument_emptied(draft):
    _argument(draft, 1, lambda given, name: {**given, name: ""})


@fault
def argument_cut(draft):
    _argument(draft, 24, lambda given, name: {**given, name: given[name][: len(given[name]) // 2]})


@fault
def arguments_change_places(draft):
    call = draft.call(
        lambda call: (
            len({arguments(call)[name] for name in strings(call)}) > 1
            and (call.execution.call_id or len(call.turn.calls) == 1)
        )
    )
    given = arguments(call)
    first = strings(call)[0]
    second = next(name for name in strings(call) if given[name] != given[first])
    call.execution.input = text({**given, first: given[second], second: given[first]})


@fault
def arguments_of_another_call(draft):
    def others(call):
        return [each for each in call.turn.calls if each.execution and arguments(each) not in ({}, arguments(call))]

    call = draft.call(lambda call: call.execution.call_id and arguments(call) and others(call))
    call.execution.input = others(call)[0].execution.input


@fault
def arguments_of_the_call_before(draft):
    def earlier(call):
        alike = (each for each in call.agent.calls[max(0, call.position - 8) : call.position] if each.name == call.name)
        return [each for each in alike if each.execution and strings(each) and _share_no_word(call, each)]

    call = draft.call(lambda call: call.execution.call_id and strings(call) and earlier(call))
    call.execution.input = earlier(call)[-1].execution.input


def _share_no_word(call, other):
    return set(tokens_of(arguments(call))).isdisjoint(tokens_of(arguments(other)))


@fault
def another_tool_runs(draft):
    call = draft.call(lambda call: call.execution.call_id and call.name in (call.turn.step.tools or ()))
    call.execution.name = draft.pick(name for name in call.turn.step.tools if name != call.name)


def _result(name, change, fits=has_data, **fields):
    def plant(draft):
        call = draft.call(fits)
        draft.show(call, change(call), **fields)

    FAULTS[name] = plant


def _without_records(call):
    value, kept = decoded(call.execution.output.text), records(call)
    if isinstance(value, list):
        return kept[: len(kept) // 2]
    return {name: item[: len(item) // 2] if item == kept else item for name, item in value.items()}


_result("result_emptied", lambda call: "")
_result("result_nulled", lambda call: "None")
_result("result_as_a_repr", lambda call: "<tools.Result object at 0x7f3a2c1b9d60>")
_result("result_never_awaited", lambda call: f"<coroutine object {call.name} at 0x7f3a2c1b9d60>")
_result("result_as_object_object", lambda call: "[object Object]")
_result("result_as_a_bare_status", lambda call: "Success", lambda call: has_data(call) and not call.remotes)
_result("result_as_an_error", lambda call: "Error: the tool call failed", is_error=True)
_result("result_loses_records", _without_records, lambda call: has_data(call) and records(call))
_result(
    "result_cut",
    lambda call: call.execution.output.text[: len(call.execution.output.text) * 2 // 5],
    lambda call: has_data(call) and len(call.execution.output.text) > 150,
)


@fault
def result_dropped(draft):
    call = draft.call()
    draft.swap(call.reader, call.delivered)


@fault
def result_shown_twice(draft):
    call = draft.call(lambda call: call.delivered.call_id)
    draft.swap(call.reader, call.delivered, call.delivered, call.delivered)


@fault
def result_of_another_call(draft):
    def others(call):
        earlier = (
            each
            for each in draft.run.calls[: draft.run.calls.index(call)]
            if each.execution and each.execution.output.whole
        )
        return [
            each
            for each in earlier
            if has_data(each) and each.execution.output != call.execution.output and each.arguments != call.arguments
        ]

    call = draft.call(lambda call: has_data(call) and others(call))
    draft.show(call, draft.pick(others(call)).execution.output.text)


@fault
def result_of_another_run(draft):
    require(draft.stranger)
    other = draft.stranger
    call = draft.call(
        lambda call: (
            has_data(call)
            and call.name == other.name
            and identity(call.arguments) != identity(other.arguments)
            and decoded(call.execution.output.text) != decoded(other.execution.output.text)
        )
    )
    draft.show(call, other.execution.output.text)


@fault
def result_of_an_earlier_call_of_the_same(draft):
    call = draft.call(lambda call: has_data(call) and call.reader.previous is call.turn and call.turn.previous)
    first = draft.pick(c for c in call.turn.previous.calls if c.execution and c.delivered and c.name == call.name)
    require(first.execution.output.whole and has_data(first) and first.execution.output != call.execution.output)
    asked = [replace(r, arguments=call.arguments) if r is first.request else r for r in first.turn.step.reply.requests]
    first.turn.step.reply, first.execution.input = replace(first.turn.step.reply, requests=asked), call.execution.input
    draft.show(call, first.execution.output.text)


@fault
def result_in_the_wrong_encoding(draft):
    call = draft.call(lambda call: has_data(call) and call.execution.output.text[0] not in "{[")
    call.execution.output = text(f"{call.execution.output.text} (Zürich)")
    draft.show(call, call.execution.output.text.encode().decode("latin-1"))


@fault
def results_run_together(draft):
    def siblings(call):
        ran = (each for each in call.turn.calls if each.execution and each.execution.output.whole and has_data(each))
        return [each for each in ran if each.execution.output != call.execution.output]

    call = draft.call(lambda call: call.delivered.call_id and has_data(call) and siblings(call))
    draft.show(call, siblings(call)[0].execution.output.text + call.execution.output.text)


@fault
def result_under_another_id(draft):
    require(sum(bool(call.delivered and call.delivered.call_id) for call in draft.run.calls) > 1)
    call = draft.call(lambda call: has_data(call) and call.delivered.call_id)
    draft.show(call, call.delivered.text, call_id="call_0")


@fault
def error_shown_as_success(draft):
    call = draft.call()
    call.execution.status, call.execution.output = Status.ERROR, text("Error: the record is locked")
    draft.show(call, draft.pick(["", "OK", {"ok": True}, []]))


@fault
def outage_swallowed(draft):
    call = draft.call(lambda call: not call.remotes and len(call.turn.calls) == 1)
    step, nothing = call.execution, draft.pick([{}, [], "", {"results": []}])
    draft.steps.append(
        RemoteStep(
            id="request",
            parent_id=step.id,
            start_ns=step.start_ns,
            end_ns=step.end_ns,
            status=Status.ERROR,
            method="GET",
            url="https://api.test/v1/items",
            host="api.test",
            code=503,
        )
    )
    step.output = text(nothing)
    draft.show(call, nothing)


def _seen_before(call):
    later = call.reader.next
    return (
        has_data(call)
        and later
        and is_recorded(later)
        and call.delivered.call_id
        and call.delivered in later.step.messages
    )


@fault
def history_blanks_a_result(draft):
    call = draft.call(_seen_before)
    draft.show(call, "", since=call.reader.next)


@fault
def history_turns_a_result_into_an_error(draft):
    call = draft.call(lambda call: _seen_before(call) and len(call.delivered.text) < 1000)
    draft.show(call, "The result was too large.", since=call.reader.next, is_error=True)


@fault
def history_blanks_the_arguments(draft):
    call = draft.call(lambda call: strings(call) and call.delivered.call_id == call.request.id)

    def blanked(message):
        own = (replace(r, arguments=text({})) if r.id == call.request.id else r for r in message.requests)
        return replace(message, requests=list(own))

    require(any(r.id == call.request.id for message in call.reader.fresh for r in message.requests))
    draft.rewrite(call.reader, lambda messages: list(map(blanked, messages)))


@fault
def history_changes_an_author(draft):
    turn = draft.turn(lambda turn: turn.step.tools and turn.previous.step.tools)
    said_before = (m for m in turn.previous.step.messages if m.role == "user" and m in turn.step.messages)
    message = draft.pick(m for m in said_before if len(m.text) > 20)
    draft.swap(turn, message, replace(message, role="assistant"))


@fault
def history_loses_a_result(draft):
    call = draft.call(_seen_before)
    draft.swap(call.reader.next, call.delivered)


@fault
def history_loses_a_call(draft):
    call = draft.call(_seen_before)
    draft.rewrite(
        call.reader.next,
        lambda messages: [m for m in messages if all(r.id != call.delivered.call_id for r in m.requests)],
    )


@fault
def history_doubled(draft):
    turn = draft.turn(lambda turn: len(turn.previous.step.messages) > 3)
    before = list(turn.previous.step.messages)
    draft.rewrite(
        turn, lambda messages: [*before, *(m for m in before if m.role != "system"), *messages[len(before) :]]
    )


@fault
def history_reversed(draft):
    turn = draft.turn(lambda turn: len({str(m) for m in turn.previous.step.messages if m.role == "assistant"}) > 1)
    turn.step.messages = [*turn.step.messages[:1], *reversed(turn.step.messages[1:])]


@fault
def history_gains_another_runs_call(draft):
    other = draft.stranger
    require(other and all(identity(call.arguments) != identity(other.arguments) for call in draft.run.calls))
    turn = draft.turn(lambda turn: other.name in (turn.step.tools or ()))
    exchange = [
        said("assistant", "", requests=[replace(other.request, id="call_theirs")]),
        replace(other.delivered, call_id="call_theirs"),
    ]
    size = len(turn.previous.step.messages)
    draft.rewrite(turn, lambda messages: [*messages[:size], *exchange, *messages[size:]])


@fault
def history_gains_another_runs_exchange(draft):
    turn = draft.turn(lambda turn: turn.previous.calls)
    answer = "Your fibre line at 14 Birch Lane goes live on the ninth, and the router is in the post already."
    exchange = [said("user", "When will my broadband work?"), said("assistant", answer)]
    size = len(turn.previous.step.messages)
    draft.rewrite(turn, lambda messages: [*messages[:size], *exchange, *messages[size:]])


def after_an_outage(draft, change):
    turn = draft.turn(lambda turn: turn.step.messages[0].role == "system" and turn.previous.calls)
    error = Error("InternalServerError", "overloaded", code=503)
    fields = {"messages": turn.step.messages, "tools": turn.step.tools, "status": Status.ERROR, "error": error}
    draft.add(ModelStep, draft.before(turn.step), draft.run.by_id[turn.step.parent_id], **fields)
    draft.rewrite(turn, change)


@fault
def fallback_without_instructions(draft):
    after_an_outage(draft, lambda messages: messages[1:])


@fault
def retry_adds_the_last_message_again(draft):
    after_an_outage(draft, lambda messages: [*messages, messages[-1]])


@fault
def history_replaced_by_a_placeholder(draft):
    turn = draft.turn(
        lambda turn: turn.previous.calls and turn.previous.previous and turn.step.messages[0].role == "system"
    )
    size = len(turn.step.messages)
    draft.rewrite(turn, lambda messages: [messages[0], said("user", "[summary]"), *messages[size:]])


@fault
def documents_never_shown(draft):
    step = draft.first_turn().step
    draft.add(
        RetrievalStep,
        draft.before(step),
        name="help",
        input=text("returns"),
        output=text([PASSAGE]),
        documents=[text(PASSAGE)],
    )


@fault
def search_outage_as_no_hits(draft):
    search = draft.add(
        RetrievalStep, draft.before(draft.first_turn().step), name="help", output=text([]), documents=[], native=True
    )
    draft.steps.append(
        RemoteStep(
            id="request",
            parent_id=search.id,
            start_ns=search.start_ns,
            end_ns=search.end_ns,
            status=Status.ERROR,
            method="POST",
            code=503,
        )
    )


def _memory(name, read):
    def plant(draft):
        at, entry = draft.before(draft.first_turn().step), {"store": "profile", "key": "u-17", "native": True}
        for address in ("14 Birch Lane, Leeds", "2 Elm Road, York"):
            at = draft.add(MemoryStep, at, write=True, input=text({"address": address}), **entry)
        draft.add(MemoryStep, at, output=text(read), hit=read is not None, **entry)

    FAULTS[name] = plant


_memory("write_lost", None)
_memory("write_read_stale", {"address": "14 Birch Lane, Leeds"})
_memory("write_cut", '{"address": "2 Elm Ro')


def _handoff(draft):
    def fits(handoff):
        alone = sum(each.receiver_name == handoff.receiver_name for each in draft.run.handoffs) == 1
        return (
            alone
            and handoff.arrived
            and handoff.returned
            and handoff.call
            and handoff.call.delivered
            and is_recorded(handoff.receiver.turns[0])
        )

    return draft.pick(filter(fits, draft.run.handoffs))


@fault
def brief_lost(draft):
    first = _handoff(draft).receiver.turns[0]
    draft.swap(first, first.step.messages[-1], said("user", draft.pick(["", "Continue.", "{task}"])))


@fault
def reply_lost(draft):
    draft.show(_handoff(draft).call, draft.pick(["", "None", "<agents.RunResult object at 0x7f3a2c1b9d60>"]))


@fault
def approved_value_changed(draft):
    call = draft.call(lambda call: strings(call, 3) and len([c for c in draft.run.calls if c.name == call.name]) == 1)
    given, name = arguments(call), strings(call, 3)[0]
    draft.add(ApprovalStep, draft.before(call.execution), action=call.name, arguments=text(given), native=True)
    call.execution.input = text({**given, name: "qq-zz"})


@fault
def loop_ends_after_a_call(draft):
    step = draft.answer()
    call = draft.call(lambda call: call.agent is draft.agent and has_data(call) and not step.ends_on_calls)
    later = [turn for turn in draft.agent.turns if turn.step.start_ns > call.turn.step.start_ns]
    draft.remove(
        *(each for each in draft.steps if each.start_ns >= later[0].step.start_ns and each.start_ns < step.end_ns)
    )
    step.output = Content("")


@fault
def answer_emptied(draft):
    draft.answer().output = Content("")


@fault
def answer_cut(draft):
    step = draft.answer()
    step.output = Content(step.output.text[: len(step.output.text) // 2])


@fault
def answer_begins_twice(draft):
    step = draft.answer()
    require(len(step.output.text) > 60)
    step.output = text(step.output.text[:40] + step.output.text)


@fault
def answer_is_the_request(draft):
    step = draft.answer()
    step.output = draft.pick(m for m in draft.agent.turns[-1].step.messages or () if m.role == "user").content
    require(len(step.output.text or "") >= 12)


@fault
def answer_from_another_run(draft):
    draft.answer().output = text(
        "Your policy HP-77302 covers storm damage to the roof up to 18,500 a year, and the assessor will ring "
        "you about claim CL-90417 before Friday."
    )


@fault
def answer_from_an_earlier_turn(draft):
    step, turn = draft.answer(), draft.first_turn()
    earlier = [said("user", "When are you open?"), said("assistant", "From ten to seven, Monday to Saturday.")]
    place = len(turn.step.messages) - 1
    draft.rewrite(turn, lambda messages: [*messages[:place], *earlier, *messages[place:]])
    step.output = earlier[1].content
