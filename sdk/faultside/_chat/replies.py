"""Reads a model's reply."""

from dataclasses import dataclass
from dataclasses import field as default
from typing import Any

from faultside._chat.messages import read_history, read_message
from faultside._chat.parts import Getter, Part, first, getter
from faultside._chat.usage import Usage, read_usage
from faultside._values import field, list_field

_PROVIDERS = {"openai": "openai", "anthropic": "anthropic", "google": "gcp.gen_ai"}
_REASON_FIELDS = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")


@dataclass(slots=True)
class Reply:
    parts: list[Part] | None = None
    """None if no reply was found."""
    finish_reason: str | None = None
    """In the provider's own word."""
    model: Any = None
    id: Any = None
    provider: str | None = None
    usage: Usage = default(default_factory=Usage)
    error: Any = None
    cut: bool = False

    def note(self, source: object) -> None:
        """Takes whatever a response, a choice or a chunk says about the call. A later word replaces an earlier."""
        if source is None:
            return
        get = getter(source)
        if isinstance(reason := first(get, *_REASON_FIELDS), str) and reason:
            # LangChain gives a Response's status as the reason.
            self.finish_reason = (reason == "incomplete" and field(get("incomplete_details"), "reason")) or reason
        self.model = first(get, "model", "model_name", "model_version", "modelVersion") or self.model
        self.id = first(get, "id", "response_id", "responseId") or self.id
        self.provider = _PROVIDERS.get(type(source).__module__.partition(".")[0], self.provider)
        if (counts := first(get, "usage", "usage_metadata", "usageMetadata", "token_usage")) is not None:
            new, old = read_usage(counts), self.usage
            # Counts only grow, and a later event may leave out the cached part of one.
            for name in Usage.__slots__:
                if (count := getattr(new, name)) is not None:
                    setattr(old, name, max(count, getattr(old, name) or 0))


def read_reply(response: Any) -> Reply:
    if isinstance(response, str):
        return Reply([Part("text", response)])
    reply = Reply()
    get = getter(response)
    output = get("output")
    if isinstance(output, list) and (get("object") == "response" or get("status") or get("usage")):
        _responses(reply, output, get)
    elif (message := _message(reply, response, get)) is not None:
        if (parts := _said(message)) is None:
            return Reply()  # Fields such as `model` are then the app's own data.
        reply.parts = parts
        fields = field(message, "kwargs") or message
        for source in (field(fields, "response_metadata"), field(fields, "meta"), fields):
            reply.note(source)
    reply.note(response)
    return reply


def _responses(reply: Reply, output: list[Any], get: Getter) -> None:
    status, reply.error = get("status"), get("error")
    parts = [part for message in read_history(output)[0] for part in message.parts]
    if status in ("queued", "in_progress", "cancelled", "failed"):
        reply.parts, reply.finish_reason, reply.cut = parts or None, status, True
    else:
        ending = "tool_call" if any(part.type == "tool_call" for part in parts) else "stop"
        reply.parts, reply.finish_reason = parts, field(get("incomplete_details"), "reason") or ending


def _message(reply: Reply, response: Any, get: Getter) -> Any:
    """The first message on offer. What lies around it is noted on the way."""
    if first(getter(first(get, "prompt_feedback", "promptFeedback")), "block_reason", "blockReason"):
        reply.parts, reply.finish_reason = [], "content_filter"
        return None
    choices = first(get, "choices", "candidates", "generations", "replies")
    if isinstance(choices, list):
        choice = choices[0] if choices else None
        choice = choice[0] if isinstance(choice, list) and choice else choice
        for source in (get("llm_output"), field(choice, "generation_info"), choice):
            reply.note(source)
        # A candidate that was filtered has a reason and no content.
        filtered = get("candidates") and reply.finish_reason and not list_field(field(choice, "content"), "parts")
        if filtered or get("choices") == []:
            reply.parts = []
            return None
        response, get = choice, getter(choice)
    if (inner := field(get("output"), "message")) is not None and get("stopReason"):
        reply.provider = "aws.bedrock"
        return inner
    inner = first(get, "message", "content")
    is_wrapped = get("role") is None and not isinstance(inner, str | list | tuple) and bool(read_message(inner))
    return inner if is_wrapped else response


def _said(message: Any) -> list[Part] | None:
    messages = read_message(message)
    if not messages:
        # A message with no role.
        get = getter(message)
        content, calls = get("content"), first(get, "tool_calls", "toolCalls")
        if content is None and (calls is not None or first(get, *_REASON_FIELDS)):
            content = get("text")
        if calls is None and not isinstance(content, str | list):
            return None
        messages = read_message({"role": "assistant", "content": content, "tool_calls": calls})
    return [part for message in messages for part in message.parts]
