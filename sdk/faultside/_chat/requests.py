"""Reads a request to a model: its history, its tools and its limit."""

from dataclasses import dataclass
from typing import Any

from faultside._chat.messages import Message, is_history, read_history, read_message
from faultside._chat.parts import Getter, first, getter, read_parts
from faultside._redaction import is_secret_name
from faultside._values import field

VERBATIM = ("messages", "input", "contents")
"""Names that providers give the history. Under any other, text is a prompt from which a history may yet be built."""
_HISTORIES = (*VERBATIM, "history", "conversation", "prompt")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens", "maxOutputTokens")


@dataclass(slots=True)
class Request:
    messages: list[Message] | None
    whole: bool
    """`messages` is all that the request held."""
    continues: bool
    """The provider holds what came before."""
    model: Any
    tools: Any
    max_tokens: int | None


def is_request(value: object) -> bool:
    return isinstance(value, dict) and ("messages" in value or "contents" in value or {"input", "model"} <= set(value))


def read_request(request: dict[str, Any]) -> Request:
    options = getter(first(request.get, "config", "generationConfig", "generation_config", "inferenceConfig"))
    limit = first(request.get, *_LIMITS) or first(options, *_LIMITS)
    messages, whole = _history(request)
    system = first(request.get, "system", "instructions", "systemInstruction", "system_instruction")
    if messages is not None:
        messages[:0] = read_system(system or first(options, "system_instruction", "systemInstruction"))
    return Request(
        messages,
        whole,
        _continues(request, options),
        first(request.get, "model", "modelId"),
        next((tools for tools in _tool_lists(request, options) if tools is not None), None),
        limit if type(limit) is int and limit > 0 else None,
    )


def read_system(instructions: Any) -> list[Message]:
    content = field(instructions, "parts") or instructions
    if isinstance(content, dict) and "text" in content:
        content = [content]
    return [Message("system", read_parts(content))] if content and isinstance(content, str | list | tuple) else []


def _tool_lists(request: dict[str, Any], options: Getter) -> tuple[Any, ...]:
    return request.get("tools"), options("tools"), field(request.get("toolConfig"), "tools"), request.get("functions")


def _continues(request: dict[str, Any], options: Getter) -> bool:
    conversation = request.get("conversation")
    held = (
        request.get("previous_response_id"),
        request.get("previous_interaction_id"),
        field(request.get("thread"), "previous_message_id"),
        # Without `input`, an argument of this name is the app's own history.
        (field(conversation, "id") or conversation) if "input" in request else None,
        first(options, "cached_content", "cachedContent") or request.get("cachedContent"),
    )
    return any(isinstance(reference, str) and reference for reference in held)


def _history(request: dict[str, Any]) -> tuple[list[Message] | None, bool]:
    given = [name for name in _HISTORIES if isinstance(request.get(name), list | tuple | str)]
    given += [name for name, value in request.items() if is_history(value)]
    if (contents := request.get("contents")) and not isinstance(contents, str) and not is_history(contents):
        # Gemini also takes one message, or the bare parts of one.
        parts = read_parts(contents if isinstance(contents, list) else [contents])
        return read_message(contents) or [Message("user", parts)], True
    if len(request) == 1:
        given += [name for name, value in request.items() if isinstance(value, str) and not is_secret_name(str(name))]
    if not given:
        return None, False
    name = next((name for name in given if not isinstance(request[name], str)), given[0])
    history = request[name]
    # LangChain records a batch of one.
    if isinstance(history, list) and len(history) == 1 and is_history(history[0]):
        history = history[0]
    messages, understood = read_history(history)
    return messages, understood and (name in VERBATIM or not isinstance(history, str))
