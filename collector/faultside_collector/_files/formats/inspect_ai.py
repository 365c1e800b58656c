"""Inspect's logs, as JSON or as `.eval` archives. Each sample and epoch is a run, read from its final messages."""

from collections.abc import Iterator
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.archive import Archive
from faultside_collector._files.entries import add_message, failed_model_call, request, settle_ending
from faultside_collector._files.format import Format
from faultside_collector._files.messages import read_tools
from faultside_collector._files.problems import BadInput
from faultside_collector._files.records import LongList
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._files.values import Json
from faultside_collector._messages import finish_reason
from faultside_collector._steps import Error, HostedCall, Message, Usage

_ATTACHMENT = "attachment://"
_HEADERS = ("header.json", "_journal/start.json")
_INPUTS = ("", "_cache_read", "_cache_write")
_SCORES = {"C": True, "I": False, "P": False, "N": False, "yes": True, "no": False, "true": True, "false": False}


def _members(archive: Archive) -> Iterator[tuple[str, Json]]:
    if header := next((name for name in _HEADERS if name in archive.names), None):
        about = {"eval": archive.load(header).get("eval")}
        yield from ((name, about) for name in archive.names if name.startswith("samples/") and name.endswith(".json"))


def _read_log(log: Json) -> Iterator[Json]:
    if not log.get("samples"):
        raise BadInput("this Inspect log holds no samples: it is only a header, or was run with --no-log-samples")
    return (sample | {"eval": log["eval"]} for sample in values.objects(log["samples"], "samples"))


def _read_sample(sample: Json) -> Iterator[Transcript]:
    about, attachments = values.mapping(sample.get("eval")), values.mapping(sample.get("attachments"))
    calls = [event for event in values.objects(sample.get("events"), "events") if event.get("event") == "model"]
    outputs = {_choice(call).get("message", {}).get("id"): call for call in calls}
    entries: list[Entry] = []
    for index, raw in enumerate(values.objects(_resolved(sample["messages"], attachments), "messages")):
        _add(entries, raw, index, outputs.get(raw.get("id"), {}) if raw.get("id") else {})
    # The scorer's calls are among these, so the list may be too long, but never too short.
    offered = [tool for call in calls for tool in values.objects(call.get("tools"), "tools")]
    task = "/".join(filter(None, map(values.name, (about.get("task"), sample.get("id")))))
    yield Transcript(
        id=values.name(sample.get("uuid")) or f"{task}/{sample['epoch']}",
        entries=entries,
        service=values.name(about.get("task")) or "inspect",
        task=task,
        variant=values.name(about.get("model")),
        trial=values.name(sample["epoch"]),
        tools=read_tools(offered or None),
        ending=_ending(sample, entries, calls[-1] if calls else {}),
        passed=_passed(sample),
        shared_id=True,
    )


def _choice(call: Json) -> Json:
    choice = next(iter(values.objects(values.mapping(call.get("output")).get("choices"), "choices")), {})
    return choice | {"message": values.mapping(choice.get("message"))}


def _resolved(value: Any, attachments: Json) -> Any:
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT))
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    return {key: _resolved(item, attachments) for key, item in value.items()} if isinstance(value, dict) else value


def _add(entries: list[Entry], raw: Json, index: int, call: Json) -> None:
    body, error = raw.get("content"), values.mapping(raw.get("error"))
    parts = [values.mapping(part) for part in body] if isinstance(body, list) else []
    message = {"role": raw.get("role"), "model": raw.get("model")}
    if body is not None:
        message["content"] = [part for part in parts if part.get("type") not in ("reasoning", "tool_use")] or ""
        message["content"] = message["content"] if parts else body
    if raw.get("role") == "tool":
        message |= {"tool_call_id": raw.get("tool_call_id"), "name": raw.get("function")}
        message |= {"content": error.get("message"), "is_error": True} if error else {}
    add_message(entries, message, index, time_ns=values.time_ns(call.get("completed")))
    entry, reply = entries[-1], entries[-1].message
    if reply.role != "assistant":
        return
    asked = values.objects(raw.get("tool_calls"), f"tool_calls of message {index}")
    reply.requests = [request(each.get("function"), each.get("arguments"), each.get("id")) for each in asked]
    reply.hosted = [_hosted(part) for part in parts if part.get("type") == "tool_use"]
    thoughts = (str(part.get("reasoning", "")) for part in parts if not part.get("redacted"))
    reply.reasoning = values.content("\n".join(filter(None, thoughts))).text or ""
    reason = _choice(call).get("stop_reason")
    entry.finish_reason = finish_reason("model_context_window_exceeded" if reason == "model_length" else reason)
    if tokens := values.mapping(values.mapping(call.get("output")).get("usage")):
        fresh, read, written = (values.count(tokens.get(f"input_tokens{key}")) for key in _INPUTS)
        entry.usage = Usage(fresh + read + written, values.count(tokens.get("output_tokens")), read)


def _hosted(part: Json) -> HostedCall:
    asked = request(part.get("name"), part.get("arguments"), part.get("id"))
    return HostedCall(asked, values.content(part.get("error") or part.get("result") or ""), bool(part.get("error")))


def _ending(sample: Json, entries: list[Entry], last_call: Json) -> Ending | None:
    limit, raised = values.mapping(sample.get("limit")), values.mapping(sample.get("error"))
    ending = settle_ending(entries)
    if limit.get("type") == "operator" or str(raised.get("message")).startswith("CancelledError"):
        return Ending(cancelled=True)
    if limit:
        said = f"The {limit.get('type')} limit of {limit.get('limit')} was reached."
        return Ending(error=Error("LimitExceededError", values.content(said).text or "", cause="limit"))
    if raised:
        name, bracket, _ = str(raised.get("message")).partition("(")
        kind = name if bracket and name.isidentifier() else "Error"
        error = values.error(kind, raised.get("message"), raised.get("traceback"))
        if last_call.get("error"):
            entries.append(failed_model_call(values.error(kind, last_call["error"]), len(sample["messages"])))
        elif raiser := _last_tool_call(sample, entries):
            entries.append(Entry(Message("tool", call_id=raiser, index=entries[-1].message.index), error=error))
        return Ending(error=error)
    # A sample is logged when its solver has returned, which it may do after any call.
    return ending or (Ending() if any(entry.message.role == "assistant" for entry in entries) else None)


def _last_tool_call(sample: Json, entries: list[Entry]) -> str | None:
    """The id of a call that started, and has no result among the messages."""
    started = [event.get("id") for event in sample.get("events") or () if event.get("event") == "tool"]
    waiting = entries[-1].message.requests if entries else ()
    return next((asked.id for asked in waiting if started and asked.id == started[-1]), None)


def _passed(sample: Json) -> bool | None:
    """By the first scorer. A number other than 0 or 1 is on a scale that the log does not give."""
    score = values.mapping(next(iter(values.mapping(sample.get("scores")).values()), sample.get("score"))).get("value")
    if isinstance(score, str) and score in _SCORES:
        return _SCORES[score]
    return {0.0: False, 1.0: True}.get(number) if (number := values.amount(score)) is not None else None


INSPECT_LOG = Format(
    name="Inspect",
    recognises=lambda record: "task" in values.mapping(record.get("eval")) and "epoch" not in record,
    read=_read_log,
    lists=[LongList(("samples",), after="eval")],
    members=_members,
)
INSPECT_SAMPLE = Format(
    name="Inspect", recognises=lambda record: {"epoch", "messages", "target"} <= record.keys(), read=_read_sample
)
