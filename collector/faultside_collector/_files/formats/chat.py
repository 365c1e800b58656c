"""OpenAI and Anthropic chat transcripts: an object with `messages`, or a bare list of them."""

from collections import deque
from itertools import islice
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.format import Format, LineFormat, Rank
from faultside_collector._files.messages import (
    is_message,
    merge,
    read_finish_reason,
    read_message,
    read_tools,
    read_usage,
    text_of,
)
from faultside_collector._files.problems import BadInput
from faultside_collector._files.transcript import Entry, Transcript, implied_ending
from faultside_collector._steps import Message, ToolRequest

_PAIRING_WINDOW = 64


def read_chat(record: dict[str, Any]) -> Transcript:
    raws = [*values.objects(record["messages"], "messages"), *_response(record)]
    entries = []
    if record.get("system"):
        entries.append(Entry(Message("system", text_of(record["system"]))))
    for index, raw in enumerate(raws):
        _add(entries, raw, index, values.name(record.get("model")))
    if not entries:
        raise BadInput("the transcript has no messages")
    _pair_by_order(entries)

    about = values.mapping(record.get("metadata")) | record
    return Transcript(
        id=values.name(record.get("id")) or values.name(record.get("session_id")),
        entries=entries,
        service=values.name(about.get("service")) or "transcript",
        task=values.name(about.get("task")),
        variant=values.name(about.get("variant")),
        tools=read_tools(record.get("tools") or record.get("functions")),
        ending=implied_ending(entries),
    )


def _response(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The last reply, in logs that keep a request and its response side by side."""
    response = values.mapping(record.get("response")) or record
    if choices := values.objects(response.get("choices"), "choices"):
        facts = {"finish_reason": choices[0].get("finish_reason"), "usage": response.get("usage")}
        return [{"role": "assistant"} | facts | values.mapping(choices[0].get("message"))]
    return [response] if response is not record and response.get("role") == "assistant" else []


def _add(entries: list[Entry], raw: dict[str, Any], index: int, model: str | None) -> None:
    usage = read_usage(raw.get("usage"))
    for message in read_message(raw, index):
        previous = entries[-1].message if entries else None
        if message.role != "assistant":
            entries.append(Entry(message))
        elif previous and previous.role == "assistant" and _same_reply(previous, raw):
            merge(previous, message)
        else:
            reason = read_finish_reason(raw)
            entries.append(
                Entry(message, model=values.name(raw.get("model")) or model, usage=usage, finish_reason=reason)
            )
            usage = None


def _same_reply(previous: Message, raw: dict[str, Any]) -> bool:
    """The Responses API lists the reasoning, the text and each call of one reply as separate items."""
    only_thought = bool(not previous.text and not previous.requests and raw.get("type") == "message")
    return raw.get("type") == "function_call" or only_thought


def _pair_by_order(entries: list[Entry]) -> None:
    """Give ids to calls and results that have none, as in the older function-calling format."""
    waiting: deque[ToolRequest] = deque()
    for entry in entries:
        message = entry.message
        if message.role == "assistant":
            for place, request in enumerate(message.requests):
                request.id = request.id or f"call-{message.index}-{place}"
            waiting = deque(message.requests)
        elif message.role == "tool" and message.call_id is None and waiting:
            nearest = islice(waiting, _PAIRING_WINDOW)
            request = next((request for request in nearest if request.name == message.name), waiting[0])
            waiting.remove(request)
            message.call_id = request.id


CHAT = Format(
    name="chat transcripts",
    recognises=lambda record: "messages" in record,
    read=lambda record: [read_chat(record)],
    rank=Rank.GENERAL,
)
BARE_MESSAGES = LineFormat(
    name="chat transcripts",
    recognises=is_message,
    continues=lambda record, _: is_message(record) and "messages" not in record,
    read=lambda messages: [read_chat({"messages": messages})],
    rank=Rank.GENERAL,
)
