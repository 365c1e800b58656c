"""The results of tau2-bench, and of tau-bench before it."""

from collections.abc import Iterator

from faultside_collector._files import values
from faultside_collector._files.entries import add_message, failed_model_call, settle_ending
from faultside_collector._files.format import Format
from faultside_collector._files.messages import read_finish_reason, text_of
from faultside_collector._files.problems import BadInput
from faultside_collector._files.records import LongList
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._files.values import Json
from faultside_collector._steps import Message

_STOPS = ("user_stop", "agent_stop")
_LIMITS = ("max_steps", "timeout")
_FULL_MARKS = 1 - 1e-6


def _read_results(results: Json) -> Iterator[Json]:
    return (each | {"results_info": results["info"]} for each in values.objects(results["simulations"], "simulations"))


def _read_simulation(simulation: Json) -> Iterator[Transcript]:
    if simulation.get("messages") is None and simulation.get("ticks"):
        raise BadInput("a tau2 voice simulation, recorded as ticks; only those with messages can be read")
    info = values.mapping(simulation.get("results_info"))
    domain, agent = values.mapping(info.get("environment_info")), values.mapping(info.get("agent_info"))
    policy = simulation.get("policy") or domain.get("policy")
    entries = [Entry(Message("system", text_of(policy)))] if policy else []
    messages = values.objects(simulation.get("messages"), "messages")
    for index, raw in enumerate(messages):
        for message in filter(_agent_sees, values.objects(raw.get("tool_messages"), "tool_messages") or [raw]):
            # The greeting is the benchmark's, not the model's.
            if index or str(message.get("role")).strip().lower() != "assistant" or message.get("tool_calls"):
                add_message(entries, _as_chat(message), index, model=values.name(agent.get("llm")))
    name = values.name(domain.get("domain_name"))
    yield Transcript(
        id=values.name(simulation.get("id")),
        entries=entries,
        service=name or "tau2",
        task="/".join(filter(None, (name, values.name(simulation["task_id"])))),
        variant=values.name(agent.get("llm")),
        trial=values.name(simulation.get("trial")),
        ending=_ending(simulation, entries, len(messages)),
        cost_usd=values.amount(simulation.get("agent_cost")),
        passed=_passed(values.mapping(simulation.get("reward_info"))),
    )


def _agent_sees(message: Json) -> bool:
    """The simulated user has tools of its own."""
    return message.get("requestor") != "user" and not (message.get("role") == "user" and message.get("tool_calls"))


def _as_chat(raw: Json) -> Json:
    message = {key: raw.get(key) for key in ("role", "content", "tool_calls", "usage")}
    if raw.get("role") == "tool":
        return message | {"tool_call_id": raw.get("id"), "is_error": raw.get("error") is True}
    response = values.mapping(raw.get("raw_data"))
    choice = next(iter(values.objects(response.get("choices"), "choices")), response)
    return message | {"finish_reason": read_finish_reason(choice)}


def _ending(simulation: Json, entries: list[Entry], index: int) -> Ending | None:
    reason, ending = values.name(simulation["termination_reason"]), settle_ending(entries)
    if reason is None or reason in _STOPS:
        return ending or (Ending() if reason and any(entry.message.role == "assistant" for entry in entries) else None)
    if reason == "user_error":
        return None  # the simulator broke off, which says nothing of the agent
    error = values.error(reason, values.mapping(simulation.get("info")).get("error") or reason.replace("_", " "))
    if reason in _LIMITS:
        error.cause = "limit"
    elif reason == "context_window_exceeded":
        entries.append(failed_model_call(values.error("ContextWindowExceededError", error.message), index))
    return Ending(error=error)


def _passed(about: Json) -> bool | None:
    return None if (reward := values.amount(about.get("reward"))) is None else reward >= _FULL_MARKS


def _read_first_version(result: Json) -> Iterator[Transcript]:
    entries: list[Entry] = []
    for index, raw in enumerate(values.objects(result["traj"], "traj")):
        add_message(entries, raw, index)
    info, ending = values.mapping(result.get("info")), settle_ending(entries)
    if info.get("error"):
        ending = Ending(error=values.error("Error", info["error"], info.get("traceback")))
    task, trial = values.name(result["task_id"]), values.name(result.get("trial"))
    yield Transcript(None, entries, "tau-bench", task=task, trial=trial, ending=ending, passed=_passed(result))


TAU2_RESULTS = Format(
    name="tau2-bench",
    recognises=lambda record: {"info", "simulations"} <= record.keys(),
    read=_read_results,
    lists=[LongList(("simulations",), after="info")],
)
TAU2_SIMULATION = Format(
    name="tau2-bench",
    recognises=lambda record: {"task_id", "termination_reason"} <= record.keys(),
    read=_read_simulation,
)
TAU = Format(name="tau-bench", recognises=lambda each: {"task_id", "traj"} <= each.keys(), read=_read_first_version)
