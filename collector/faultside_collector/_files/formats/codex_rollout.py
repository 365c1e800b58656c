"""The rollouts that Codex keeps in `~/.codex/sessions`. They hold Responses API items, and events that repeat them."""

from collections.abc import Iterator, Sequence

from faultside_collector._files import values
from faultside_collector._files.entries import add_message, failed_model_call, settle_ending, with_unlogged_results
from faultside_collector._files.format import LineFormat
from faultside_collector._files.messages import is_message, read_usage
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._files.values import Json
from faultside_collector._steps import Error, Message

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_TURN_STARTS = ("task_started", "turn_started")
_TURN_ENDS = ("task_complete", "turn_complete", "error")


def _is_old_header(record: Json) -> bool:
    """Early versions wrote this, and then bare items."""
    return {"id", "timestamp", "instructions"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}


def _id(line: Json) -> str | None:
    return values.name((values.mapping(line.get("payload")) or line).get("id"))


def _continues(record: Json, so_far: Sequence[Json]) -> bool:
    if _is_old_header(so_far[0]):
        return "record_type" in record or is_message(record)
    if record.get("type") == "session_meta":
        # A fork repeats its parent's straight after its own, and a session may bring its own up to date.
        updated = record != so_far[0] and _id(record) == _id(so_far[0])
        return updated or so_far[-1].get("type") == "session_meta"
    return {"type", "payload"} <= record.keys()


def _refusal(result: str) -> Error | None:
    """Nothing but its words marks the result of a call that it would not run."""
    if result.startswith(("unsupported call: ", "unsupported custom tool call: ")):
        return Error(message=result, returned=True, cause="unknown_tool")
    is_malformed = result.startswith("failed to parse function arguments: ")
    return Error(message=result, returned=True, cause="arguments") if is_malformed else None


def _read(lines: list[Json]) -> Iterator[Transcript]:
    about = values.mapping(lines[0].get("payload")) if lines[0].get("type") == "session_meta" else lines[0]
    if inherited := values.count(about.get("subagent_history_start_ordinal")):
        lines[1:] = [line for line in lines[1:] if values.count(line.get("ordinal")) >= inherited]
    entries: list[Entry] = []
    model, stopped, total, working = None, None, None, False
    for index, line in enumerate(lines):
        kind, payload = (line.get("type"), values.mapping(line["payload"])) if "payload" in line else (None, line)
        event, time_ns = payload.get("type") if kind == "event_msg" else None, values.time_ns(line.get("timestamp"))
        working = event in _TURN_STARTS or (working and event not in _TURN_ENDS)
        if kind in (None, "response_item") and is_message(payload):
            add_message(entries, payload, index, model=model, time_ns=time_ns)
            if entries and entries[-1].message.role == "tool":
                entries[-1].error = _refusal(entries[-1].message.text)
            stopped = None if entries and entries[-1].message.role in ("user", "assistant") else stopped
        elif kind == "turn_context":
            model = values.name(payload.get("model")) or model
        elif kind == "compacted":
            entries.append(Entry(Message("system", index=index), time_ns=time_ns, compaction=True))
        elif event == "turn_aborted":
            limited = payload.get("reason") == "budget_limited"
            stopped = Ending(error=Error("budget_limited", cause="limit")) if limited else Ending(cancelled=True)
        elif event in _TURN_ENDS and (said := (values.mapping(payload.get("error")) or payload).get("message")):
            if not (entries and entries[-1].error):
                entries.append(failed_model_call(values.error("Error", said), index, time_ns))
        elif event == "token_count" and (info := values.mapping(payload.get("info"))):
            reply = next((entry for entry in reversed(entries) if entry.message.role == "assistant"), None)
            if reply and info.get("total_token_usage") != total:  # it is repeated with each change of rate limits
                reply.usage, total = read_usage(info.get("last_token_usage")), info.get("total_token_usage")
    if entries:
        entries = with_unlogged_results(entries)
        unanswered = working or entries[-1].message.role == "user"
        yield Transcript(
            id=_id(lines[0]),
            entries=entries,
            service="codex",
            agent="codex",
            version=values.name(about.get("cli_version")),
            ending=stopped or (None if unanswered else settle_ending(entries)),
            shared_id=True,
        )


CODEX_ROLLOUT = LineFormat(
    name="Codex",
    recognises=lambda record: ("payload" in record and record.get("type") in _KINDS) or _is_old_header(record),
    continues=_continues,
    read=_read,
)
