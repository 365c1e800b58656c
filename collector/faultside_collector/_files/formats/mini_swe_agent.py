"""mini-swe-agent's `.traj.json`. In version 1 a fenced block is the call, and the next user message its result."""

import re
from collections.abc import Iterator

from faultside_collector._files import values
from faultside_collector._files.entries import add_message, failed_model_call, pair_by_order, request, settle_ending
from faultside_collector._files.format import Format
from faultside_collector._files.messages import read_usage
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._files.values import Json
from faultside_collector._messages import finish_reason
from faultside_collector._steps import Content, Message

_SERVICE = "mini-swe-agent"
_BLOCK = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)
_RETURN_CODE = re.compile(r"\s*<returncode>(-?\d+)</returncode>")
_LIMITS = ("LimitsExceeded", "TimeExceeded")
_OWN_EXITS = ("RepeatedFormatError",)
_HALTS = ("KeyboardInterrupt", "UserInterruption")


def _is_trajectory(record: Json) -> bool:
    named = str(record.get("trajectory_format")).startswith(_SERVICE)
    return "messages" in record and (named or "exit_status" in values.mapping(record.get("info")))


def _read(record: Json) -> Iterator[Transcript]:
    info, messages = values.mapping(record.get("info")), values.objects(record["messages"], "messages")
    status, last = values.name(info.get("exit_status")), messages[-1] if messages else {}
    # Version 1 gives its reason for stopping as an empty message from the user.
    if last.get("role") == "exit" or (status in _LIMITS and last.get("role") == "user" and not last.get("content")):
        messages = messages[:-1]
    entries: list[Entry] = []
    for index, raw in enumerate(messages):
        _add(entries, raw, index)
    pair_by_order(entries)
    ending = settle_ending(entries)
    if status == "Submitted":
        ending = ending or Ending()
    elif status in _HALTS:
        ending = Ending(cancelled=True)
    elif status:
        about = info | values.mapping(last.get("extra"))
        error = values.error(
            status, about.get("exception_str") or about.get("submission") or status, about.get("traceback")
        )
        ending = Ending(error=error)
        if status in _LIMITS:
            error.cause = "limit"
        elif status not in _OWN_EXITS and entries and entries[-1].message.role != "assistant":
            entries.append(failed_model_call(error, len(messages)))
    task = values.name(record.get("instance_id"))
    model = values.mapping(values.mapping(info.get("config")).get("model")).get("model_name")
    yield Transcript(
        id=task,
        entries=entries,
        service=_SERVICE,
        agent=_SERVICE,
        version=values.name(info.get("mini_version")),
        task=task,
        variant=values.name(model),
        ending=ending,
        cost_usd=values.amount(values.mapping(info.get("model_stats")).get("instance_cost")),
        passed=resolved if isinstance(resolved := (info | record).get("resolved"), bool) else None,
        shared_id=True,
    )


def _add(entries: list[Entry], raw: Json, index: int) -> None:
    extra, before = values.mapping(raw.get("extra")), len(entries)
    # With the Responses API, a reply is kept as the whole response.
    for item in values.objects(raw["output"], "output") if raw.get("object") == "response" else [raw]:
        add_message(entries, item, index, time_ns=values.time_ns(extra.get("timestamp")))
    if len(entries) == before:
        return
    entry, previous = entries[-1], entries[before - 1].message if before else None
    message = entry.message
    if message.role == "assistant":
        response = values.mapping(extra.get("response")) or raw
        choice = next(iter(values.objects(response.get("choices"), "choices")), {})
        entry.model, entry.usage = values.name(response.get("model")), read_usage(response.get("usage"))
        entry.finish_reason = finish_reason(choice.get("finish_reason"))
        _read_block(message, extra)
        return
    if message.role == "user" and previous and previous.requests:
        message.role = "tool"
    elif message.role == "user" and previous:
        # Only a person at the keyboard speaks after the task. All else is the harness's complaint about a format.
        spoke = str(extra.get("interrupt_type")).startswith("User") or (previous.role == "system" and before == 1)
        message.role = "user" if spoke else "system"
    if message.role == "tool":
        code = _RETURN_CODE.match(message.text)
        message.is_error = values.exit_code(code[1] if code else extra.get("returncode")) != 0


def _read_block(reply: Message, extra: Json) -> None:
    actions = [action.get("command") for action in values.objects(extra.get("actions"), "actions")]
    commands = actions if "actions" in extra else _BLOCK.findall(reply.text)
    if len(commands) == 1 and not reply.requests:  # any other number is refused
        reply.requests = [request("bash", {"command": commands[0]}, None)]
        reply.content = Content(_BLOCK.sub("", reply.text).strip().removeprefix("THOUGHT:").strip())


MINI_SWE_AGENT = Format(name="mini-swe-agent", recognises=_is_trajectory, read=_read)
