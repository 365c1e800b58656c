"""Gemini CLI: the sessions in `~/.gemini/tmp/*/chats`, as one object or as lines, and `--output-format stream-json`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.entries import failed_model_call, request, settle_ending, with_unlogged_results
from faultside_collector._files.format import LineFormat
from faultside_collector._files.messages import read_message, read_usage
from faultside_collector._files.problems import BadInput
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._files.values import Json
from faultside_collector._steps import UNRECORDED, Content, Message, Usage
from faultside_collector._values import parse_json

_SERVICE = "gemini-cli"
_KINDS = ("user", "gemini", "info", "warning", "error")
_OWN_WORDS = ("<session_context>", "[The previous response was interrupted")
"""How it opens the messages that it writes in the user's name, or the model's."""
_STOPPED = ("Loop detected", "Maximum session turns exceeded")
_STREAMED = ("message", "tool_use", "tool_result", "error", "result")


def _continues(record: Json, so_far: Sequence[Json]) -> bool:
    return not record.keys().isdisjoint(("$set", "$rewindTo", "$patch")) or {"id", "type", "timestamp"} <= record.keys()


def _messages(lines: list[Json]) -> list[Json]:
    """A message is written again whenever it grows, and the user can take some back."""
    messages: dict[str, Json] = {}
    for line in lines:
        listed = (values.mapping(line.get("$set")) or line).get("messages")
        if "$rewindTo" in line:
            while messages and messages.popitem()[0] != line["$rewindTo"]:
                pass
        elif "$patch" in line:
            # Its updates shorten what the model has read already, so the first version is the one to judge.
            removed = values.mapping(line["$patch"]).get("removeIds")
            for message_id in removed if isinstance(removed, list) else ():
                messages.pop(str(message_id), None)
        elif listed is not None:
            messages = {str(each.get("id", at)): each for at, each in enumerate(values.objects(listed, "messages"))}
        elif "type" in line:
            messages[str(line.get("id"))] = line
    return list(messages.values())


def _read_session(lines: list[Json]) -> Iterator[Transcript]:
    entries: list[Entry] = []
    answered: set[str | None] = set()
    cancelled = False
    for index, raw in enumerate(_messages(lines)):
        kind, time_ns = raw.get("type"), values.time_ns(raw.get("timestamp"))
        if kind not in _KINDS:
            raise BadInput(f"message {index} has the type {kind!r:.40}; expected one of {', '.join(_KINDS)}")
        said = _said("model" if kind == "gemini" else "user", raw.get("content"), index)
        text = said[-1].text
        if text.startswith(_OWN_WORDS):
            entries.append(Entry(Message("system", said[-1].content, index=index), time_ns=time_ns))
        elif kind == "user":
            # Newer versions repeat each result in a message from the user.
            fresh = (each for each in said if each.role != "tool" or each.call_id not in answered)
            entries += [Entry(message, time_ns=time_ns) for message in fresh]
        elif kind == "gemini":
            entries += _reply(raw, said[0], time_ns)
            answered = {entry.message.call_id for entry in entries if entry.message.index == index}
        elif kind == "error" and text.startswith("[API Error"):
            entries.append(failed_model_call(values.error("APIError", text), index, time_ns))
        if kind in ("user", "gemini"):
            calls = values.objects(raw.get("toolCalls"), "toolCalls")
            cancelled = any(call.get("status") in ("cancelled", "awaiting_approval") for call in calls)
        cancelled |= kind == "info" and text.startswith("Request cancelled")
    if entries:
        entries = with_unlogged_results(entries)
        ending = Ending(cancelled=True) if cancelled else settle_ending(entries)
        if entries[-1].message.role == "user" and not cancelled:
            ending = None
        yield Transcript(values.name(lines[0]["sessionId"]), entries, _SERVICE, _SERVICE, ending=ending, shared_id=True)


def _said(role: str, content: Any, index: int) -> list[Message]:
    parts = content if isinstance(content, list) else [content or ""]
    parts = [{"text": part} if isinstance(part, str) else part for part in parts or [""]]
    return read_message({"role": role, "parts": parts}, index)


def _reply(raw: Json, reply: Message, time_ns: int | None) -> Iterator[Entry]:
    calls, tokens = values.objects(raw.get("toolCalls"), "toolCalls"), values.mapping(raw.get("tokens"))
    if calls:
        reply.requests = [request(call.get("name"), call.get("args"), call.get("id")) for call in calls]
    thoughts = (str(thought.get("description")) for thought in values.objects(raw.get("thoughts"), "thoughts"))
    reply.reasoning = values.content("\n".join(thoughts)).text or reply.reasoning
    counts = [values.count(tokens.get(key)) for key in ("input", "output", "cached")]
    usage = Usage(counts[0], counts[1], counts[2]) if tokens else None
    yield Entry(reply, time_ns=time_ns, model=values.name(raw.get("model")), usage=usage)
    for call, asked in zip(calls, reply.requests, strict=False):
        if call.get("result") or call.get("status") in ("success", "error"):
            said = _said("user", call["result"], reply.index or 0) if call.get("result") else [Message("tool")]
            body, response = said[0].content, values.mapping(parse_json(said[0].content.whole))
            if len(response) == 1 and isinstance(text := values.first(response, "output", "error"), str):
                body = Content(text)
            failed = call.get("status") == "error" or (said[0].is_error and call.get("status") != "cancelled")
            result = Message("tool", body, call_id=asked.id, is_error=failed, index=reply.index)
            yield Entry(result, time_ns=values.time_ns(call.get("timestamp")))


def _read_stream(events: list[Json]) -> Iterator[Transcript]:
    entries: list[Entry] = []
    ending, stopped = None, None
    for index, event in enumerate(events):
        kind, time_ns = event["type"], values.time_ns(event.get("timestamp"))
        error = values.mapping(event.get("error"))
        if kind == "message" and event.get("role") == "user":
            entries.append(Entry(Message("user", Content(str(event.get("content"))), index=index), time_ns=time_ns))
        elif kind in ("message", "tool_use"):
            if not entries or entries[-1].message.role != "assistant":
                model = values.name(events[0].get("model"))
                entries.append(Entry(Message("assistant", Content(""), index=index), time_ns=time_ns, model=model))
            reply = entries[-1].message
            reply.content = Content(reply.text + str(event.get("content", "")))
            if kind == "tool_use":
                asked = request(event.get("tool_name"), event.get("parameters"), event.get("tool_id"))
                reply.requests = [*reply.requests, asked]
        elif kind == "tool_result":
            # `output` is what the terminal shows, which is often less than the model is given.
            shown = replace(values.content(event["output"]), cut=True, preview=True) if event.get("output") else None
            body = values.content(error["message"]) if error.get("message") else shown or UNRECORDED
            call_id, failed = values.name(event.get("tool_id")), event.get("status") == "error"
            entries.append(Entry(Message("tool", body, call_id=call_id, is_error=failed, index=index), time_ns=time_ns))
        elif kind == "error" and str(event.get("message")).startswith(_STOPPED):
            stopped = replace(values.error("Stopped", event["message"]), cause="limit")
        elif kind == "result":
            ending = Ending(error=stopped)
            if replies := [entry for entry in entries if entry.message.role == "assistant"]:
                replies[-1].usage = read_usage(event.get("stats"))
            if event.get("status") == "error":
                ending.error = values.error(error.get("type"), error.get("message"))
                if ending.error.type == "FatalTurnLimitedError":
                    ending.error.cause = "limit"
                elif ending.error.message.startswith("[API Error"):
                    entries.append(failed_model_call(ending.error, index, time_ns))
    for entry in entries:  # only now, since a secret may come in several pieces
        if entry.message.role != "tool" and entry.message.text:
            entry.message.content = values.content(entry.message.text)
    yield Transcript(values.name(events[0]["session_id"]), entries, _SERVICE, _SERVICE, ending=ending, shared_id=True)


GEMINI_SESSION = LineFormat(
    name="Gemini CLI",
    recognises=lambda record: {"sessionId", "projectHash"} <= record.keys(),
    continues=_continues,
    read=_read_session,
)
GEMINI_STREAM = LineFormat(
    name="Gemini CLI",
    recognises=lambda record: record.get("type") == "init" and "session_id" in record,
    continues=lambda record, _: record.get("type") in _STREAMED and "session_id" not in record,
    read=_read_stream,
    among_prose=True,
)
