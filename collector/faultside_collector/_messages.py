"""Messages, requests and responses as steps hold them. The SDK's `_chat` package does the reading."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from faultside import _attributes as attr
from faultside._chat import messages as chat
from faultside._chat import replies, requests, tools, usage
from faultside._chat.finish_reasons import finish_reason
from faultside._chat.history import REF, STUB
from faultside._chat.parts import Part, medium, read_result
from faultside_collector._resent import History, parse_history, read_history
from faultside_collector._steps import UNRECORDED, Content, Error, HostedCall, Message, Role, ToolRequest, Usage
from faultside_collector._values import parse_json, plain, to_text

__all__ = ["finish_reason"]

Record = Callable[[Any], Content]

# smolagents and pydantic-ai have the model give its answer by calling a tool.
ANSWER_TOOL = re.compile(r"final_answer$|final_result(?:$|_)")
# What instrumentations write in place of content. These compare equal, so taken as text they would fake a loop.
_PLACEHOLDERS = frozenset({"__REDACTED__", "[REDACTED]", "<redacted>"})
_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant", "tool": "tool"}
_EMPTY = Content("")
_HELD = Content(held=True)
_SIZE, _CUT, _FINGERPRINT = (f"faultside{suffix}" for suffix in (attr.SIZE, attr.CUT, attr.FINGERPRINT))


@dataclass(slots=True)
class Request:
    messages: list[Message] | None = None
    tools: Mapping[str, Any] | None = None
    model: str | None = None
    max_tokens: int | None = None
    continues: bool = False


@dataclass(slots=True)
class Response:
    reply: Message | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    model: str | None = None
    error: Error | None = None


def content(value: object) -> Content:
    if isinstance(value, str):
        return UNRECORDED if len(value) < 16 and value in _PLACEHOLDERS else Content(value)
    return UNRECORDED if value is None else Content(to_text(value))


def role_of(name: object) -> Role:
    return _ROLES.get(chat.ROLES.get(name, ""), "user") if isinstance(name, str) else "user"


def read_message(item: object, *, index: int | None = None, record: Record = content) -> list[Message]:
    """Nothing if `item` is no message, and several if it carries tool results. It depends on `item` alone."""
    messages = [_message(message, record, index) for message in chat.read_message(item)]
    if type(item) is dict and len(messages) == 1 and (REF in item or STUB in item):
        messages[0].ref, messages[0].stub = _name(item.get(REF, item.get(STUB))), STUB in item
    return messages


def read_messages(value: object) -> list[Message] | None:
    """Messages from a list or its JSON text; None if it is neither."""
    items = parse_history(value)
    return read_history(items, _read_items) if isinstance(items, list | tuple) else None


def _read_items(items: Sequence[Any]) -> list[Message]:
    if all(type(item) is dict and "parts" in item for item in items):
        return [message for item in items for message in read_message(item)]
    # The items of the Responses API belong together.
    history, _ = chat.read_history([item for item in items if not isinstance(item, str)])
    return [_message(message, content) for message in history]


def read_system(value: object) -> list[Message]:
    return [_message(message, content) for message in requests.read_system(parse_json(value))]


def read_request(value: object) -> Request:
    fields = parse_history(value)
    if not isinstance(fields, dict):
        return Request(read_messages(fields))
    # A history that is resent has been read already, so only the rest of the request is.
    name = next((name for name in requests.VERBATIM if isinstance(fields.get(name), list)), "")
    resent = (read_messages(fields[name]) if isinstance(fields.get(name), History) else None) or []
    request = requests.read_request({**fields, name: []} if resent else fields)
    messages = None if request.messages is None else [*(_message(m, content) for m in request.messages), *resent]
    return Request(messages, read_tools(request.tools), _name(request.model), request.max_tokens, request.continues)


def read_response(value: object, *, record: Record = content) -> Response:
    fields = parse_json(value)
    if not isinstance(fields, dict):
        return Response(as_reply(read_messages(fields)))
    read = replies.read_reply(fields)
    parts = [part for part in read.parts or () if part.type != "compaction"]
    said = [] if read.parts is None else [_message(chat.Message("assistant", parts), record)]
    error = Error("provider_error", record(read.error).text or "", returned=True) if read.error else None
    return Response(as_reply(said), finish_reason(read.finish_reason), _usage(read.usage), _name(read.model), error)


def read_usage(value: object) -> Usage | None:
    return _usage(usage.read_usage(parse_json(value)))


def read_tools(value: object) -> Mapping[str, Any] | None:
    """Each tool's schema by its name. None if the list was not recorded whole, or does not name every tool."""
    return _cached_tools(value) if isinstance(value, str) and len(value) < 65536 else _tools(value)


def _tools(value: object) -> Mapping[str, Any] | None:
    definitions = parse_json(value)
    offered = tools.read_tools(list(map(parse_json, definitions))) if isinstance(definitions, list | tuple) else None
    if offered is None or any(tool.open_ended for tool in offered):
        return None
    return {tool.name: tool.schema for tool in offered}


# Every model call of an agent repeats the same list.
_cached_tools = lru_cache(maxsize=64)(_tools)


def block_text(value: object, record: Record = content) -> Content:
    """A tool's result, out of the content blocks that it may be wrapped in."""
    if isinstance(value, str) and not value.startswith(('[{"text"', '[{"type"', '[{"json"')):
        return record(value)
    text = read_result(parse_json(value))
    return record(text if isinstance(text, str) else value)


def as_reply(messages: Sequence[Message] | None, *, choices: int = 1) -> Message | None:
    """The model's reply, with an answer given through a tool turned into text.

    The conventions have one message for each choice, but some instrumentors write one for each item of a reply.
    """
    spoken = [message for message in messages or () if message.role != "tool" and not message.summary]
    if not spoken:
        return None
    reply = spoken[0]
    for more in spoken[1:] if choices <= 1 else ():
        reply = joined(reply, more)
    answer = next((request for request in reply.requests if ANSWER_TOOL.match(request.name)), None)
    if answer is None:
        return reply
    text = answer.arguments.text
    # An empty list is an answer too: there are none.
    said = UNRECORDED if text is None else Content(plain(text) or (text if "[]" in text else ""))
    return replace(reply, role="assistant", content=said, requests=[r for r in reply.requests if r is not answer])


def joined(reply: Message, more: Message) -> Message:
    """One reply out of two of its pieces."""
    return replace(
        reply,
        content=_together([reply.content, more.content]),
        requests=[*reply.requests, *more.requests],
        hosted=[*reply.hosted, *more.hosted],
        reasoning="\n".join(filter(None, (reply.reasoning, more.reasoning))),
        opaque=reply.opaque or more.opaque,
    )


def _message(message: chat.Message, record: Record, index: int | None = None) -> Message:
    role, parts = _ROLES.get(message.role, "user"), message.parts
    if len(parts) == 1:
        part = parts[0]
        if part.type == "text":
            return Message(role, _value(part, record), (), None, _name(message.name), index=index)
        if part.type == "tool_call":
            return Message(role, _EMPTY, [_request(part, record)], None, _name(message.name), index=index)
        if part.type == "tool_call_response":
            result = _result(part, record)
            return Message("tool", result, (), _name(part.id), _name(part.name), part.is_error, index=index)
        if part.type == "compaction":
            said = _value(part, record)
            opaque = said is UNRECORDED
            return Message(role, _HELD if opaque else said, index=index, opaque=opaque, summary=True)
    read = Message(role, name=_name(message.name), index=index)
    texts, thoughts, calls, hosted = [], [], [], []
    for part in parts:
        if part.type == "text":
            texts.append(_value(part, record))
        elif part.type == "tool_call":
            calls.append(_request(part, record))
        elif part.type == "reasoning":
            thoughts.append(_value(part, record).text)
        elif part.type == "server_tool_call":
            hosted.append(HostedCall(_request(part, record), _HELD))
        elif part.type == "server_tool_call_response":
            _answer_hosted(hosted, part, record)
        else:
            read.opaque = True
            if role != "assistant":
                texts.append(Content(medium(part.value)))
    # A reply that is all sound or pictures is not an empty one.
    read.content = UNRECORDED if read.opaque and not texts and not calls else _together(texts)
    if read.opaque and role == "user" and not any(part.type == "text" for part in parts):
        read.content = replace(read.content, cut=True, preview=True)  # The words in it are ours.
    read.requests, read.hosted, read.reasoning = calls or (), hosted or (), "\n".join(filter(None, thoughts))
    return read


def _request(part: Part, record: Record) -> ToolRequest:
    return ToolRequest(_name(part.name) or "", _value(part, record), _name(part.id))


def _answer_hosted(hosted: list[HostedCall], part: Part, record: Record) -> None:
    call_id = _name(part.id)
    call = next((call for call in reversed(hosted) if call.request.id == call_id), None)
    if call is None:
        # A turn that was paused has the call in one reply and its result in the next.
        hosted.append(call := HostedCall(ToolRequest(_name(part.name) or "", id=call_id)))
    result = _result(part, record)
    call.result, call.is_error = _HELD if result is UNRECORDED else result, part.is_error


def _result(part: Part, record: Record) -> Content:
    return _noted(part) or (UNRECORDED if part.value is None else block_text(part.value, record))


def _value(part: Part, record: Record) -> Content:
    return _noted(part) or (UNRECORDED if part.value is None else record(part.value))


def _noted(part: Part) -> Content | None:
    """A part that our SDK cut, or of which it kept only a size and a fingerprint."""
    notes = part.source
    if type(notes) is not dict or not (_SIZE in notes or _CUT in notes):
        return None
    size, fingerprint = notes.get(_SIZE), notes.get(_FINGERPRINT)
    # Left in, our mark would read like a harness's notice of truncation.
    text = None if part.value is None else to_text(part.value).replace(attr.CUT_MARK, "") or None
    return Content(text, _name(fingerprint), size if type(size) is int else None, notes.get(_CUT) is True)


def _together(pieces: list[Content]) -> Content:
    pieces = [piece for piece in pieces if piece.text != ""]
    if len(pieces) < 2:
        return pieces[0] if pieces else _EMPTY
    texts = [piece.text for piece in pieces if piece.text is not None]
    if texts:
        return Content("\n".join(texts), cut=any(piece.whole is None for piece in pieces))
    sizes = [piece.size for piece in pieces if piece.size is not None]
    marks = [piece.fingerprint for piece in pieces if piece.fingerprint]
    if len(sizes) < len(pieces):
        return UNRECORDED
    # Equal for the same pieces in the same order, and under the same key as theirs.
    mark = "+".join([marks[0], *(mark.partition(":")[2] for mark in marks[1:])]) if len(marks) == len(pieces) else None
    return Content(None, mark, sum(sizes), any(piece.cut for piece in pieces))


def _usage(read: usage.Usage) -> Usage | None:
    if read.input_tokens is None and read.output_tokens is None and read.cost_usd is None:
        return None
    sent, received, cached = read.input_tokens or 0, read.output_tokens or 0, read.cached_tokens or 0
    return Usage(sent, received, cached, read.cost_usd, read.cache_write_tokens or 0)


def _name(value: object) -> str | None:
    """An id or a name, which may have been written as a number."""
    return value or None if type(value) is str else str(value) if type(value) is int else None
