"""Chat transcripts in any provider's shape: an object with `messages`, or a bare list of them."""

import re
from itertools import pairwise
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.entries import add_message, pair_by_order, read_text_calls, settle_ending
from faultside_collector._files.format import Format, LineFormat, Rank
from faultside_collector._files.messages import is_message, read_tools, text_of
from faultside_collector._files.problems import BadInput
from faultside_collector._files.transcript import Entry, Transcript
from faultside_collector._steps import Message
from faultside_collector._values import parse_json

_OBSERVATION = re.compile(r"EXECUTION RESULT of \[|OBSERVATION:")
_CLIENT_ERRORS = {
    "APIConnectionError": re.compile(r"Connection error\."),
    "APITimeoutError": re.compile(r"Request timed out\."),
    "APIError": re.compile(r"Error code: [45]\d\d(?: - \{.*)?|litellm\.\w+(?:Error|Timeout): .*", re.DOTALL),
}
"""The whole text of the exceptions of OpenAI's, Anthropic's and LiteLLM's clients."""


def read_chat(record: dict[str, Any]) -> Transcript:
    raws = [*values.objects(parse_json(record["messages"]), "messages"), *_response(record)]
    entries = []
    if record.get("system"):
        entries.append(Entry(Message("system", text_of(record["system"]))))
    for index, raw in enumerate(raws):
        add_message(entries, raw, index, model=values.name(record.get("model")))
    if not entries:
        raise BadInput("the transcript has no messages")
    _read_calls_in_text(entries)
    _read_stored_exception(entries[-1])
    pair_by_order(entries)

    about = values.mapping(record.get("metadata")) | record
    return Transcript(
        id=values.name(record.get("id")) or values.name(record.get("session_id")),
        entries=entries,
        service=values.name(about.get("service")) or "transcript",
        task=values.name(about.get("task")),
        variant=values.name(about.get("variant")),
        tools=read_tools(record.get("tools") or record.get("functions")),
        ending=settle_ending(entries),
        passed=resolved if isinstance(resolved := about.get("resolved"), bool) else None,
    )


def _response(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The last reply, in logs that keep a request and its response side by side."""
    response = values.mapping(record.get("response")) or record
    if choices := values.objects(response.get("choices"), "choices"):
        facts = {"finish_reason": choices[0].get("finish_reason"), "usage": response.get("usage")}
        return [{"role": "assistant"} | facts | values.mapping(choices[0].get("message"))]
    return [response] if response is not record and response.get("role") == "assistant" else []


def _read_calls_in_text(entries: list[Entry]) -> None:
    """Where the harness answers a call that was written as text, it asked for them that way."""
    answered = False
    for reply, after in pairwise(entry.message for entry in entries):
        observed = reply.role == "assistant" and after.role == "user" and _OBSERVATION.match(after.text)
        if observed and read_text_calls(reply):
            after.role, answered = "tool", True
    for entry in entries if answered else ():
        if entry.message.role == "assistant":
            read_text_calls(entry.message)


def _read_stored_exception(last: Entry) -> None:
    """Some harnesses catch the model client's exception, and keep its text as the reply."""
    if last.message.role == "assistant" and not last.message.requests:
        for kind, pattern in _CLIENT_ERRORS.items():
            if pattern.fullmatch(last.message.text):
                last.error = values.error(kind, last.message.text)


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
