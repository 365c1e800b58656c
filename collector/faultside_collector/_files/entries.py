"""What the readers of transcripts share: from messages to entries, and the mending of what a log leaves implicit."""

import re
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.messages import merge, read_finish_reason, read_message, read_usage
from faultside_collector._files.transcript import Ending, Entry
from faultside_collector._files.values import Json
from faultside_collector._messages import ANSWER_TOOL
from faultside_collector._steps import UNRECORDED, Content, Error, Message, ToolRequest
from faultside_collector._values import parse_json

_PAIRING_WINDOW = 64
_INJECTED = re.compile(
    r"\s*(?:<(?:environment_context|user_instructions|turn_aborted|user_shell_command|subagent_notification)>"
    r"|# AGENTS\.md instructions)"
)
"""How Codex opens the messages that it writes in the user's name."""
_LAST_CALL = re.compile(r"finish|submit|done|terminate|attempt_completion|(mark_)?task_complete|transfer_to_human\w*")
_SUBMITS = re.compile(r"COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")
_ANSWER_KEYS = ("message", "answer", "final_answer", "result", "final_thought")
_TEXT_CALL = re.compile(r"<function=([\w.-]+)>(.*?)(?:</function>|\Z)", re.DOTALL)
_TEXT_ARGUMENT = re.compile(r"<parameter=([\w.-]+)>(.*?)(?:</parameter>|\Z)", re.DOTALL)


def add_message(
    entries: list[Entry], raw: Json, index: int, *, model: str | None = None, time_ns: int | None = None
) -> None:
    """A message in any provider's shape."""
    usage = read_usage(raw.get("usage"))
    for message in read_message(raw, index):
        previous = entries[-1] if entries else None
        if message.role == "user" and _INJECTED.match(message.text):
            message.role = "system"
        if message.role != "assistant":
            entries.append(Entry(message, time_ns=time_ns))
        elif previous and previous.message.role == "assistant" and not previous.error and _same_reply(previous, raw):
            merge(previous.message, message)
        else:
            name, reason = values.name(raw.get("model")) or model, read_finish_reason(raw)
            entries.append(Entry(message, time_ns=time_ns, model=name, usage=usage, finish_reason=reason))
            usage = None


def _same_reply(previous: Entry, raw: Json) -> bool:
    """The Responses API lists the reasoning, the text and each call of one reply as separate items."""
    kind, said = str(raw.get("type")), previous.message
    if kind == "message":
        return not said.text and not said.requests
    return kind.endswith("_call") or (kind == "reasoning" and bool(said.requests))


def request(name: Any, arguments: Any, call_id: Any) -> ToolRequest:
    said = UNRECORDED if arguments is None else values.content(arguments)
    return ToolRequest(values.name(name) or "tool", said, values.name(call_id))


def failed_model_call(error: Error, index: int, time_ns: int | None = None) -> Entry:
    return Entry(Message("assistant", index=index), time_ns=time_ns, error=error)


def pair_by_order(entries: list[Entry]) -> None:
    """Give ids to calls and results that have none, as in the older function-calling format."""
    waiting: deque[ToolRequest] = deque()
    for entry in entries:
        message = entry.message
        if message.role == "assistant":
            for place, asked in enumerate(message.requests):
                asked.id = asked.id or f"call-{message.index}-{place}"
            waiting = deque(message.requests)
        elif message.role == "tool" and message.call_id is None and waiting:
            nearest = islice(waiting, _PAIRING_WINDOW)
            asked = next((each for each in nearest if each.name == message.name), waiting[0])
            waiting.remove(asked)
            message.call_id = asked.id


def read_text_calls(message: Message) -> bool:
    """For harnesses that have the model write `<function=name>` in its text. True if this reply has such a call."""
    calls = [] if message.requests else _TEXT_CALL.findall(message.text)
    if calls:
        message.requests = [
            ToolRequest(name, values.content(dict(_TEXT_ARGUMENT.findall(body))), f"call-{message.index}-{place}")
            for place, (name, body) in enumerate(calls)
        ]
        message.content = Content(_TEXT_CALL.sub("", message.text).strip())
    return bool(calls)


def with_unlogged_results(entries: Sequence[Entry], *, ended: bool = False) -> list[Entry]:
    """For logs of events, which are not what the model was sent: a call that the run went on from had some result."""
    answered = {entry.message.call_id for entry in entries if entry.message.role == "tool"}
    mended: list[Entry] = []
    owed: list[Entry] = []
    for entry in entries:
        message = entry.message
        if message.role in ("assistant", "user"):
            mended += owed
            unanswered = (asked.id for asked in message.requests if asked.id not in answered)
            owed = [Entry(Message("tool", call_id=call_id, index=message.index)) for call_id in unanswered]
        mended.append(entry)
    return mended + owed if ended else mended


def settle_ending(entries: list[Entry]) -> Ending | None:
    """For formats with no end record. The run is over if the model had the last word, be that a call like `finish`.

    An answer given through such a call becomes the reply's text, and the call is given the result that it never has.
    """
    results = {entry.message.call_id: entry.message for entry in entries if entry.message.role == "tool"}
    own = [entry for entry in entries if entry.thread is None]
    replies = [entry.message for entry in own if entry.message.role == "assistant"]
    if not replies:
        return None
    for reply in replies:
        last = reply.requests[-1] if reply.requests else None
        if last and last.id not in results and _ends_the_run(last) and (answer := _answer_in(last)):
            reply.content, reply.requests = answer, reply.requests[:-1]
    reply = replies[-1]
    if not reply.requests:
        return Ending()
    last = reply.requests[-1]
    result = results.get(last.id)
    if not _ends_the_run(last) or (result and result.is_error):
        return None
    if result is None:
        entries.append(Entry(Message("tool", call_id=last.id, index=reply.index)))
    return Ending(_answer_in(last) or (reply.content if reply.text else UNRECORDED))


def _ends_the_run(call: ToolRequest) -> bool:
    named = _LAST_CALL.fullmatch(call.name) or ANSWER_TOOL.match(call.name)
    return bool(named or _SUBMITS.search(call.arguments.text or ""))


def _answer_in(call: ToolRequest) -> Content | None:
    answer = values.first(values.mapping(parse_json(call.arguments.text)), *_ANSWER_KEYS)
    return Content(answer, cut=call.arguments.cut) if answer and isinstance(answer, str) else None
