"""The Agent Trajectory Interchange Format, version 1."""

from collections.abc import Iterator
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.entries import read_text_calls, settle_ending
from faultside_collector._files.format import Format, Rank
from faultside_collector._files.messages import merge, read_finish_reason, read_tools, read_usage, result_of, text_of
from faultside_collector._files.problems import BadInput
from faultside_collector._files.transcript import Entry, Transcript
from faultside_collector._steps import Content, Message, Role, ToolRequest

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "agent": "assistant"}


def is_atif(record: dict[str, Any]) -> bool:
    return str(record.get("schema_version")).upper().startswith("ATIF") or {"agent", "steps"} <= record.keys()


def read_atif(record: dict[str, Any]) -> Transcript:
    version = str(record.get("schema_version") or "ATIF-v1")
    if version.upper().partition(".")[0] != "ATIF-V1":
        raise BadInput(f"schema_version is {version!r}; only ATIF-v1.x can be read")
    agent = values.mapping(record.get("agent"))
    subagents: dict[str, str] = {}
    entries = _entries(record, None, subagents)
    if not entries:
        raise BadInput("the trajectory has no steps")
    name = values.name(agent.get("name")) or "agent"
    return Transcript(
        id=values.name(record.get("session_id")) or values.name(record.get("trajectory_id")),
        entries=entries,
        service=name,
        agent=name,
        version=values.name(agent.get("version")),
        tools=read_tools(agent.get("tool_definitions") or None),
        subagents=subagents,
        cost_usd=values.amount(values.mapping(record.get("final_metrics")).get("total_cost_usd")),
        ending=None if record.get("continued_trajectory_ref") else settle_ending(entries),
        shared_id=True,
    )


def _entries(trajectory: dict[str, Any], thread: str | None, subagents: dict[str, str]) -> list[Entry]:
    steps = list(enumerate(values.objects(trajectory.get("steps"), "steps")))
    # Converters append the calls that never got a result, out of order.
    if all(values.time_ns(step.get("timestamp")) for _, step in steps):
        steps.sort(key=lambda item: values.time_ns(item[1]["timestamp"]) or 0)
    embedded = {
        values.name(child.get("trajectory_id") or child.get("session_id")): child
        for child in values.objects(trajectory.get("subagent_trajectories"), "subagent_trajectories")
    }
    # A harness that answers a step with no calls has read them out of its text.
    calls_in_text = any(_observed_without_calls(step) for _, step in steps)
    entries: list[Entry] = []
    reply: Entry | None = None
    for place, (index, step) in enumerate(steps):
        entry = _entry(step, index, values.mapping(trajectory.get("agent")))
        entry.thread = thread or ("sidechain" if values.mapping(step.get("extra")).get("is_sidechain") else None)
        if calls_in_text and entry.message.role == "assistant":
            read_text_calls(entry.message)
        requests = entry.message.requests
        if reply and _continues(reply, entry):
            merge(reply.message, Message("assistant", Content(""), requests))
        else:
            entries.append(entry)
            reply = entry if entry.message.role == "assistant" else None
        for message, raw in _results(step, entry.message, last=place == len(steps) - 1):
            for ref in values.objects(raw.get("subagent_trajectory_ref"), "subagent_trajectory_ref"):
                if child := embedded.pop(values.name(ref.get("trajectory_id") or ref.get("session_id")), None):
                    key = message.call_id or f"step-{index}"
                    subagents[key] = values.name(values.mapping(child.get("agent")).get("name")) or "subagent"
                    entries += _at_step(index, _entries(child, key, subagents))
            entries.append(Entry(message, entry.thread, entry.time_ns, copied=entry.copied))
    return entries


def _observed_without_calls(step: dict[str, Any]) -> bool:
    observed = values.mapping(step.get("observation")).get("results")
    return bool(observed) and step.get("source") == "agent" and not step.get("tool_calls")


def _at_step(index: int, entries: list[Entry]) -> list[Entry]:
    """A sub-agent's steps are numbered on their own, so they are all found at the step that started it."""
    for entry in entries:
        entry.message.index = index
    return entries


def _entry(step: dict[str, Any], index: int, agent: dict[str, Any]) -> Entry:
    role = _ROLES.get(str(step.get("source")).strip().lower())
    if role is None:
        raise BadInput(f"step {index + 1} has the source {step.get('source')!r}; expected system, user or agent")
    requests = [
        ToolRequest(
            values.name(call.get("function_name")) or "",
            values.content(call.get("arguments") or {}),
            values.name(call.get("tool_call_id")) or f"call-{index}-{place}",
        )
        for place, call in enumerate(values.objects(step.get("tool_calls"), f"tool_calls of step {index + 1}"))
    ]
    reasoning = text_of(step.get("reasoning_content")).text or ""
    return Entry(
        Message(role, text_of(step.get("message")), requests, reasoning=reasoning, index=index),
        time_ns=values.time_ns(step.get("timestamp")),
        model=values.name(step.get("model_name") or agent.get("model_name")),
        usage=read_usage(step.get("metrics")),
        finish_reason=read_finish_reason(values.mapping(step.get("extra"))),
        compaction=role == "system" and _compacts(step),
        copied=step.get("is_copied_context") is True,
    )


def _compacts(step: dict[str, Any]) -> bool:
    return values.mapping(values.mapping(step.get("extra")).get("context_management")).get("type") == "compaction"


def _continues(reply: Entry, entry: Entry) -> bool:
    """Some converters give each call of one reply its own step, at the reply's time and with no token counts."""
    same_moment = entry.time_ns is not None and (entry.time_ns, entry.thread) == (reply.time_ns, reply.thread)
    return same_moment and bool(entry.message.requests) and entry.usage is None and reply.usage is not None


def _results(step: dict[str, Any], said: Message, *, last: bool) -> Iterator[tuple[Message, dict[str, Any]]]:
    results = values.objects(values.mapping(step.get("observation")).get("results"), "observation.results")
    named = {values.name(result.get("source_call_id")) for result in results}
    unanswered = [request.id for request in said.requests if request.id not in named]
    # One observation can stand for several calls. The others ran too, and their results were not kept.
    unnamed = sum(not values.name(result.get("source_call_id")) for result in results)
    while len(unanswered) > unnamed and (results or not last):
        yield Message("tool", call_id=unanswered.pop(0), index=said.index), {}
    step_failed = values.mapping(step.get("extra")).get("tool_result_is_error") is True
    for result in results:
        call_id = values.name(result.get("source_call_id")) or (unanswered.pop(0) if unanswered else None)
        body = result_of(result.get("content"))
        if call_id:
            failed = step_failed or (values.mapping(result.get("extra")) | result).get("is_error") is True
            yield Message("tool", body, call_id=call_id, is_error=failed, index=said.index), result
        else:
            yield Message("system" if said.role == "system" else "user", body, index=said.index), result


ATIF = Format(name="ATIF", recognises=is_atif, read=lambda record: [read_atif(record)], rank=Rank.GENERAL)
