"""SWE-agent's `.traj` files."""

import re
from collections.abc import Iterator

from faultside_collector._files import values
from faultside_collector._files.entries import (
    add_message,
    failed_model_call,
    pair_by_order,
    read_text_calls,
    request,
    settle_ending,
)
from faultside_collector._files.format import Format
from faultside_collector._files.messages import text_of
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._files.values import Json
from faultside_collector._values import parse_json

_SERVICE = "swe-agent"
_EXIT = re.compile(r"\w*exit\w*")
"""Also within "submitted (exit_cost)", where the harness handed in what there was."""
_LIMITS = ("exit_cost", "exit_total_execution_time", "exit_max_steps")
_MODEL_ERRORS = {"exit_context": "ContextWindowExceededError", "exit_api": "APIError"}


def _is_trajectory(record: Json) -> bool:
    return {"trajectory", "info"} <= record.keys() and isinstance(record["trajectory"], list)


def _read(record: Json) -> Iterator[Transcript]:
    info = values.mapping(record["info"])
    history = values.objects(record.get("history"), "history") or list(_as_history(record["trajectory"]))
    status = _EXIT.search(str(info.get("exit_status")))
    reason = status[0] if status and status[0] != "exit_command" else None
    notice = None
    if reason:
        # The harness's notice that it gave up is recorded as if the model had said it.
        last = max((at for at, raw in enumerate(history) if raw.get("role") == "assistant"), default=None)
        if last is not None and str(history[last].get("content")).startswith("Exit"):
            history, notice = history[:last], history[last]["content"]
    entries = _entries(history)
    ending = settle_ending(entries)
    if reason:
        ending = Ending(error=values.error(reason, notice or reason.replace("_", " ")))
        if ending.error and reason in _LIMITS:
            ending.error.cause = "limit"
        elif reason in _MODEL_ERRORS:
            entries.append(failed_model_call(values.error(_MODEL_ERRORS[reason], notice), len(history)))
    elif info.get("exit_status"):
        ending = ending or Ending()
    config = values.mapping(parse_json(record.get("replay_config")))
    yield Transcript(
        id=values.name(record.get("instance_id")),
        entries=entries,
        service=_SERVICE,
        agent=_SERVICE,
        version=values.name(info.get("swe_agent_version")),
        task=values.name(record.get("instance_id") or values.mapping(config.get("problem_statement")).get("id")),
        ending=ending,
        cost_usd=values.amount(values.mapping(info.get("model_stats")).get("instance_cost")),
        shared_id=True,
    )


def _as_history(steps: list[Json]) -> Iterator[Json]:
    for step in values.objects(steps, "trajectory"):
        yield step | {"role": "assistant", "content": step.get("response") or step.get("thought")}
        yield {"role": "user", "content": step.get("observation")}


def _entries(history: list[Json]) -> list[Entry]:
    entries: list[Entry] = []
    for index, raw in enumerate(history):
        if raw.get("is_demo") or raw.get("message_type") == "demonstration":
            continue
        message: Json = {key: raw[key] for key in ("role", "content", "tool_calls") if key in raw}
        if isinstance(ids := raw.get("tool_call_ids"), list) and ids:
            message["tool_call_id"] = ids[0]
        elif raw.get("role") == "user" and entries and entries[-1].message.requests:
            message["role"] = "tool"
        add_message(entries, message, index)
        reply, action = entries[-1].message, str(raw.get("action") or "").strip()
        if reply.role == "assistant" and action and not reply.requests and not read_text_calls(reply):
            name, arguments = ("submit", {}) if action == "submit" else ("bash", {"command": action})
            reply.requests, reply.content = [request(name, arguments, None)], text_of(raw.get("thought") or "")
    pair_by_order(entries)
    return entries


SWE_AGENT = Format(name="SWE-agent", recognises=_is_trajectory, read=_read)
