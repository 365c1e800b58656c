"""What `codex exec --json` prints. It has no prompt, and describes calls where a rollout quotes them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from faultside_collector._files import values
from faultside_collector._files.entries import failed_model_call, request, with_unlogged_results
from faultside_collector._files.format import LineFormat
from faultside_collector._files.messages import merge, read_usage, result_of
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._files.values import Json
from faultside_collector._steps import UNRECORDED, Content, HostedCall, Message, ToolRequest

_EVENTS = ("thread.started", "turn.started", "turn.completed", "turn.failed", "item.started", "item.completed")


def _continues(record: Json, so_far: Sequence[Json]) -> bool:
    kind = str(record.get("type"))
    return kind == "error" or kind.startswith(("turn.", "item."))


def _read(events: list[Json]) -> Iterator[Transcript]:
    entries: list[Entry] = []
    items: dict[str, tuple[int, Json]] = {}
    """The turn's items in the order of their starts, each in its latest state."""
    ending, complaint = None, None
    for index, event in enumerate([*events, {"type": "turn.end"}]):
        kind, item = str(event["type"]), values.mapping(event.get("item"))
        if item:
            key = str(item.get("id", index))
            items[key], complaint = (items.get(key, (index, item))[0], item), None
        elif kind == "error":  # also sent before each retry
            complaint = event.get("message")
        elif kind.startswith("turn."):
            for place, latest in items.values():
                _add(entries, latest, place)
            items.clear()
            if kind == "turn.started":
                ending = None
            elif kind == "turn.completed":
                reply = next((entry for entry in reversed(entries) if entry.message.role == "assistant"), None)
                if reply:
                    ending, reply.usage = Ending(), read_usage(event.get("usage"))
            elif kind == "turn.failed":
                error = values.error("Error", values.mapping(event.get("error")).get("message") or complaint)
                entries.append(failed_model_call(error, index))
                ending = Ending(error=error)
    entries = with_unlogged_results(entries, ended=ending is not None)
    thread_id = values.name(events[0].get("thread_id"))
    yield Transcript(thread_id, entries, "codex", agent="codex", ending=ending, shared_id=True)


def _add(entries: list[Entry], item: Json, index: int) -> None:
    kind = item.get("type") or item.get("item_type")
    said, result = Message("assistant", Content(""), index=index), None
    if kind in ("agent_message", "assistant_message"):
        said.content = values.content(item.get("text") or "")
    elif kind == "reasoning":
        said.reasoning = values.content(item.get("text") or "").text or ""
    elif kind == "web_search":
        said.hosted = [HostedCall(request(kind, {"query": item.get("query")}, index), Content(held=True))]
    elif call := _call(str(kind), item, f"item-{index}"):
        said.requests, result = [call[0]], call[1]
    else:
        return  # a plan, or a warning
    previous = entries[-1] if entries and not entries[-1].error else None
    if previous and previous.message.role == "assistant" and not (previous.message.text and said.text):
        merge(previous.message, said)
    else:
        entries.append(Entry(said))
    if result is not None and item.get("status") != "in_progress":
        failed = item.get("status") in ("failed", "declined") or values.exit_code(item.get("exit_code")) != 0
        entries.append(Entry(Message("tool", result, call_id=f"item-{index}", is_error=failed, index=index)))


def _call(kind: str, item: Json, call_id: str) -> tuple[ToolRequest, Content] | None:
    if kind == "command_execution":
        output = item.get("aggregated_output")
        asked = request("shell", {"command": item.get("command")}, call_id)
        return asked, UNRECORDED if output is None else values.content(output)
    if kind == "mcp_tool_call":
        result = values.mapping(item.get("result"))
        body = values.mapping(item.get("error")).get("message") or result.get("content")
        body = body or result.get("structured_content")
        return request(item.get("tool"), item.get("arguments"), call_id), result_of(body) if body else UNRECORDED
    if kind == "file_change":
        changes = replace(values.content({"changes": item.get("changes")}), cut=True, preview=True)
        return ToolRequest("apply_patch", changes, call_id), UNRECORDED
    if kind.endswith("_tool_call"):
        return request(item.get("tool"), None, call_id), UNRECORDED
    return None


CODEX_EXEC = LineFormat(
    name="Codex",
    recognises=lambda record: record.get("type") in _EVENTS,
    continues=_continues,
    read=_read,
    among_prose=True,
)
