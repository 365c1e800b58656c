"""A model's reply as each API would have sent it, whole or as a stream."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from faultside import _attributes as attr
from faultside_classifier._repair.replay.recorded import RecordedCall, ReplayError
from faultside_classifier._repair.replay.values import whole_text
from faultside_collector._steps import ModelStep, Usage

Api = Literal["chat", "responses", "messages"]
Json = dict[str, Any]

_CHAT_REASONS = {"tool_call": "tool_calls"}
_MESSAGES_REASONS = {
    "stop": "end_turn",
    "tool_call": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
    "paused": "pause_turn",
}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


@dataclass(slots=True)
class Said:
    text: str
    calls: list[tuple[str, str, str]]
    """The id, the tool and the arguments' JSON."""
    reasoning: str
    finish_reason: str | None
    usage: Usage | None
    model: str
    id: str

    @classmethod
    def in_call(cls, call: RecordedCall) -> "Said":
        step, what = call.step, f"the reply of {call}"
        assert isinstance(step, ModelStep)
        if (reply := step.reply) is None:
            raise ReplayError(f"{what} was not recorded")
        if reply.opaque or reply.hosted:
            raise ReplayError(f"{what} has media, or tools that the provider ran, which replay cannot write again")
        has_text = reply.content.text is not None or reply.content.size is not None or not reply.requests
        calls = [(each.id or "", each.name, whole_text(each.arguments, what)) for each in reply.requests]
        model = call.attributes.get(attr.RESPONSE_MODEL) or step.model or ""
        text, reply_id = whole_text(reply.content, what) if has_text else "", call.attributes.get(attr.RESPONSE_ID)
        return cls(text, calls, reply.reasoning, step.finish_reason, step.usage, str(model), str(reply_id or ""))


def body(said: Said, api: Api) -> Json:
    return {"chat": _chat, "responses": _response, "messages": _message}[api](said)


def events(said: Said, api: Api) -> list[Json]:
    """Each part comes in one piece: how the stream was divided is not recorded."""
    write = {"chat": _chat_events, "responses": _response_events, "messages": _message_events}[api]
    return list(write(body(said, api)))


def event_stream(said: Said, api: Api) -> bytes:
    if api == "chat":
        return "".join([*(f"data: {json.dumps(each)}\n\n" for each in events(said, api)), "data: [DONE]\n\n"]).encode()
    return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events(said, api)).encode()


def _chat(said: Said) -> Json:
    message: Json = {"role": "assistant", "content": said.text or (None if said.calls else "")}
    if said.reasoning:
        message["reasoning_content"] = said.reasoning
    if said.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in said.calls
        ]
    reason = said.finish_reason if said.finish_reason != "unfinished" else None
    choice = {"index": 0, "message": message, "finish_reason": _CHAT_REASONS.get(reason or "", reason)}
    written: Json = {"id": said.id, "object": "chat.completion", "created": 0, "model": said.model, "choices": [choice]}
    if usage := said.usage:
        written["usage"] = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        }
    return written


def _chat_events(whole: Json) -> Iterator[Json]:
    (choice,) = whole["choices"]
    shared = {**whole, "object": "chat.completion.chunk", "usage": None}
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(calls)]
    yield {**shared, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    # Usage goes with the last choice: code that did not ask for it does not expect a chunk with none.
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    yield {**shared, "choices": [last], "usage": whole.get("usage")}


def _response(said: Said) -> Json:
    output: list[Json] = []
    if said.reasoning:
        output.append(
            {"type": "reasoning", "id": "rs_0", "summary": [{"type": "summary_text", "text": said.reasoning}]}
        )
    if said.text or not said.calls:
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        output.append(
            {"type": "message", "id": "msg_0", "role": "assistant", "status": "completed", "content": content}
        )
    for call_id, name, arguments in said.calls:
        call = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "status": "completed"}
        output.append({**call, "name": name, "arguments": arguments})
    written: Json = {"id": said.id, "object": "response", "created_at": 0, "model": said.model, "output": output}
    written |= {"status": "completed", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    if reason := _INCOMPLETE.get(said.finish_reason or ""):
        written |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    elif said.finish_reason == "unfinished":
        written["status"] = "in_progress"
    if usage := said.usage:
        written["usage"] = {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "input_tokens_details": {"cached_tokens": usage.cached_tokens},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
    return written


def _response_events(whole: Json) -> Iterator[Json]:
    written: list[Json] = [{"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}]

    def add(kind: str, **fields: object) -> None:
        written.append({"type": f"response.{kind}", **fields})

    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        add("output_item.added", output_index=index, item={**item, **empty})  # type: ignore[dict-item]
        for part in item.get("content", ()):
            add("content_part.added", **place, content_index=0, part={**part, "text": ""})
            add("output_text.delta", **place, content_index=0, delta=part["text"], logprobs=[])
            add("output_text.done", **place, content_index=0, text=part["text"], logprobs=[])
            add("content_part.done", **place, content_index=0, part=part)
        if "arguments" in item:
            add("function_call_arguments.delta", **place, delta=item["arguments"])
            add("function_call_arguments.done", **place, name=item["name"], arguments=item["arguments"])
        add("output_item.done", output_index=index, item=item)
    if whole["status"] != "in_progress":
        add(whole["status"], response=whole)
    return ({**event, "sequence_number": number} for number, event in enumerate(written))


def _message(said: Said) -> Json:
    content: list[Json] = [{"type": "thinking", "thinking": said.reasoning, "signature": ""}] if said.reasoning else []
    if said.text:
        content.append({"type": "text", "text": said.text})
    for call_id, name, arguments in said.calls:
        try:
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments or "{}")})
        except ValueError:
            raise ReplayError(f"the model's arguments for {name} are not JSON, which this API cannot send") from None
    usage = said.usage or Usage()
    reason = said.finish_reason if said.finish_reason != "unfinished" else None
    return {
        "id": said.id,
        "type": "message",
        "role": "assistant",
        "model": said.model,
        "content": content,
        "stop_reason": _MESSAGES_REASONS.get(reason or "", reason),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input_tokens - usage.cached_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
            "output_tokens": usage.output_tokens,
        },
    }


def _message_events(whole: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        kind = block["type"]
        if kind == "tool_use":
            opened = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"], ensure_ascii=False)}
        else:
            opened, delta = {**block, kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        yield {"type": "content_block_start", "index": index, "content_block": opened}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if whole["stop_reason"]:
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
        yield {"type": "message_stop"}
