"""Claude Code's `--output-format stream-json`, and the session logs that it keeps, which have the same records."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.format import Format, Rank, SessionPart
from faultside_collector._files.messages import merge, read_finish_reason, read_message, read_tools, read_usage
from faultside_collector._files.problems import BadInput
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._steps import UNRECORDED, Content, Error, Message, Usage

_SERVICE = "claude-code"
_EMPTY_TEXT = "(no content)"
"""Claude Code's stand-in for an empty text block."""
_OWN_MESSAGE = "<synthetic>"
"""The model name on messages that Claude Code wrote itself."""
_API_ERROR = re.compile(r"API Error\b(?:\D{0,20}([45]\d\d)\b)?")
_STATUSES = {"authentication_failed": 401, "rate_limit": 429}
_INTERRUPTED = "[Request interrupted by user"
_SESSIONLESS = ("summary", "file-history-snapshot", "control_request", "control_response", "keep_alive")


@dataclass(slots=True)
class Event:
    """What one record adds to its session."""

    uuid: str | None
    entries: list[Entry] = field(default_factory=list)
    reply_id: str | None = None
    """Shared by the records that together make one reply."""
    subagents: dict[str, str] = field(default_factory=dict)
    briefs: dict[str, str] = field(default_factory=dict)
    """The name and the prompt of each sub-agent that it starts, by the id of the call."""
    tools: Mapping[str, Any] | None = None
    version: str | None = None
    ending: Ending | None = None
    cost_usd: float | None = None
    time_ns: int | None = None
    streamed: bool = True
    """From stream-json, which closes with a result. A session log has no end record."""


def is_claude_code(record: dict[str, Any]) -> bool:
    return "type" in record and (session_of(record) is not None or record["type"] in _SESSIONLESS)


def session_of(record: dict[str, Any]) -> str | None:
    return values.name(record.get("session_id") or record.get("sessionId"))


def _read(record: dict[str, Any]) -> Iterator[SessionPart]:
    if (session := session_of(record)) and (event := read_event(record)):
        yield SessionPart(session, event, read_session)


def read_event(record: dict[str, Any]) -> Event | None:
    """None for records that add nothing, such as partial messages and hook notices."""
    version = values.name(record.get("claude_code_version") or record.get("version"))
    event = Event(values.name(record.get("uuid")), version=version, streamed="session_id" in record)
    event.time_ns = values.time_ns(record.get("timestamp"))
    kind = (record["type"], record.get("subtype"))
    if kind[0] in ("user", "assistant"):
        _read_message(record, event)
    elif kind[0] == "result":
        event.ending, event.cost_usd = _ending(record), values.amount(record.get("total_cost_usd"))
    elif values.mapping(record.get("attachment")).get("type") == "max_turns_reached" and not record.get("isSidechain"):
        event.ending = _ending({"subtype": "error_max_turns"})
    elif kind == ("system", "init"):
        event.tools = read_tools(record.get("tools"))
    elif kind == ("system", "compact_boundary"):
        about = values.mapping(record.get("compact_metadata") or record.get("compactMetadata"))
        size = values.count(about.get("pre_tokens") or about.get("preTokens"))
        event.entries = [Entry(Message("system"), usage=Usage(size) if size else None, compaction=True)]
    elif "role" in values.mapping(record.get("message")):
        raise BadInput(f"a message in a record of the type {kind[0]!r:.40}; expected user or assistant")
    else:
        return None
    side = (values.name(record.get("agentId")) or "sidechain") if record.get("isSidechain") else None
    for entry in event.entries:
        entry.thread = values.name(record.get("parent_tool_use_id")) or side
        entry.time_ns = event.time_ns
    return event


def _read_message(record: dict[str, Any], event: Event) -> None:
    raw = record.get("message")
    if not isinstance(raw, dict):
        raise BadInput(f"the {record['type']} record has no message")
    role = "system" if record.get("isMeta") and record["type"] == "user" else record["type"]  # not the user's words
    event.entries = [Entry(message) for message in read_message(raw | {"role": role}, 0)]
    if record["type"] == "user":
        return
    reply = event.entries[0]
    if reply.message.text == _EMPTY_TEXT:
        reply.message.content = Content("")
    if raw.get("model") == _OWN_MESSAGE:
        if record.get("error") == "max_output_tokens":
            event.entries = [Entry(Message("assistant"), finish_reason="length")]
            return
        reply.error = _api_error(record, reply.message.text)
        event.entries = [reply] if reply.error else []
        return
    event.reply_id = values.name(raw.get("id"))
    reply.model, reply.usage = values.name(raw.get("model")), read_usage(raw.get("usage"))
    reply.finish_reason = read_finish_reason(raw)
    for block in raw["content"] if isinstance(raw.get("content"), list) else ():
        arguments = values.mapping(values.mapping(block).get("input"))
        if agent := values.name(arguments.get("subagent_type")):
            event.subagents[str(block.get("id"))] = agent
        if isinstance(arguments.get("prompt"), str):
            event.briefs[str(block.get("id"))] = values.content(arguments["prompt"]).text or ""


def _api_error(record: dict[str, Any], text: str) -> Error | None:
    """Newer versions give the status a field of its own; older ones have only a name for it, or only the text."""
    kind, worded = values.name(record.get("error")), _API_ERROR.match(text)
    if not (kind or worded or record.get("isApiErrorMessage")):
        return None
    status = record.get("api_error_status") or record.get("apiErrorStatus") or (worded and worded[1])
    return Error(kind or "APIError", text, code=values.count(status) or _STATUSES.get(kind or ""))


def _ending(record: dict[str, Any]) -> Ending:
    subtype = values.name(record.get("subtype")) or "success"
    result = record.get("result")
    if subtype == "success" and not record.get("is_error"):
        return Ending(UNRECORDED if result is None else values.content("" if result == _EMPTY_TEXT else result))
    if str(record.get("terminal_reason")).startswith("aborted"):
        return Ending(cancelled=True)
    errors = record.get("errors")
    said = result or ("; ".join(map(str, errors)) if isinstance(errors, list) else "") or subtype.replace("_", " ")
    error = Error("Error" if subtype == "success" else subtype, values.content(said).text or "")
    if subtype.startswith("error_max_"):
        error.cause = "limit"
    return Ending(error=error)


def read_session(session_id: str, events: Sequence[Event]) -> Transcript:
    events = list({event.uuid or place: event for place, event in enumerate(events)}.values())
    from_log = not any(event.streamed for event in events)
    if from_log:
        # Sub-agents have log files of their own.
        events.sort(key=lambda event: event.time_ns or 0)
        _attach_side_threads(events)
    entries = _entries(events)
    transcript = Transcript(session_id, entries, _SERVICE, agent=_SERVICE, ending=None)
    subagents: dict[str, str] = {}
    for event in events:
        subagents |= event.subagents
        transcript.version = event.version or transcript.version
        transcript.cost_usd = event.cost_usd or transcript.cost_usd
        if event.tools is not None:
            transcript.tools = {**(transcript.tools or {}), **event.tools}
        if event.ending or event.entries or event.tools is not None:
            transcript.ending = event.ending
    transcript.subagents = subagents
    if from_log:
        transcript.ending = transcript.ending or _log_ending(entries)
    if transcript.tools is not None:
        transcript.tools = dict.fromkeys(_also_offered(transcript.tools, entries)) | dict(transcript.tools)
    if entries and entries[-1].message.role == "user" and entries[-1].message.text.startswith(_INTERRUPTED):
        transcript.ending = Ending(cancelled=True)
    return transcript


def _log_ending(entries: Sequence[Entry]) -> Ending | None:
    """Claude Code stops only once the model has spoken without calling a tool."""
    last = next((e.message for e in reversed(entries) if e.thread is None and e.message.role != "user"), None)
    return Ending() if last and last.role != "tool" and not last.requests else None


def _also_offered(listed: Collection[str], entries: Sequence[Entry]) -> list[str]:
    """The list is made at the start: it lacks tools that were loaded later, and keeps Agent's old name."""
    messages = [entry.message for entry in entries]
    worked = {message.call_id for message in messages if message.role == "tool" and not message.is_error}
    names = [request.name for message in messages for request in message.requests if request.id in worked]
    return [*names, "Agent"] if "Task" in listed else names


def _attach_side_threads(events: Sequence[Event]) -> None:
    """A session log does not say which call started a sub-agent, but the sub-agent's first message is its prompt.

    A side conversation that no call started is Claude Code's own, such as warming a cache, and is left out.
    """
    calls: dict[str, list[str]] = {}
    threads: dict[str, str] = {}
    for event in events:
        for call_id, prompt in event.briefs.items():
            calls.setdefault(prompt, []).append(call_id)
        for entry in event.entries:
            if entry.thread and entry.message.role == "user" and (waiting := calls.get(entry.message.text)):
                threads[entry.thread] = waiting.pop(0)
        event.entries = [entry for entry in event.entries if entry.thread is None or entry.thread in threads]
        for entry in event.entries:
            entry.thread = entry.thread and threads[entry.thread]


def _entries(events: Sequence[Event]) -> list[Entry]:
    entries: list[Entry] = []
    replies: dict[str | None, tuple[str, Entry]] = {}
    for index, event in enumerate(event for event in events if event.entries):
        for entry in event.entries:
            entry.message.index = index
        first = event.entries[0]
        latest_id, latest = replies.get(first.thread, (None, first))
        if event.reply_id and event.reply_id == latest_id:
            merge(latest.message, first.message)
            latest.usage = first.usage or latest.usage
            latest.finish_reason = first.finish_reason or latest.finish_reason
            entries += event.entries[1:]
            continue
        if event.reply_id:
            replies[first.thread] = (event.reply_id, first)
        entries += event.entries
    if not all(entry.time_ns for entry in entries if entry.message.role == "assistant"):
        for entry in entries:  # some versions date only the tool results, which would give a wrong duration
            entry.time_ns = None
    return entries


CLAUDE_CODE = Format(name="Claude Code", recognises=is_claude_code, read=_read, rank=Rank.LAST)
