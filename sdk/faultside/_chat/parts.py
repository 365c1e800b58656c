"""The parts of a message: text, reasoning, calls, results and media."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from faultside._values import field, list_field, to_json

PartType = Literal[
    "text",
    "reasoning",
    "compaction",
    "tool_call",
    "tool_call_response",
    "server_tool_call",
    "server_tool_call_response",
    "other",
]
Getter = Callable[..., Any]

MISSING: Any = object()
_TEXT = frozenset({"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal"})
_REASONING = frozenset({"reasoning", "thinking", "redacted_thinking", "redacted-reasoning", "reasoning_content"})
_CALLS = frozenset({"tool_call", "tool_use", "tool-call", "function_call", "invalid_tool_call"})
_RESULTS = frozenset({"tool_call_response", "tool_result", "tool-result", "tool-error"})
_MEDIA = frozenset(
    "image image_url input_image image-data image-url computer_screenshot audio input_audio video file input_file "
    "file-data file-url document media blob uri container_upload".split()
)
_QUOTED = frozenset({"search_result", "tool_reference"})
"""Blocks that the model reads as they stand."""
_MARKERS = frozenset({"cachePoint", "thoughtSignature", "thought_signature", "step-start", "mcp_tool_listing"})
"""Blocks that tell the model nothing."""


@dataclass(slots=True)
class Part:
    type: PartType
    value: Any
    """None if it is not in the record. For `other`, the kind of thing that it is."""
    id: Any = None
    name: Any = None
    is_error: bool = False
    source: Any = None
    """The block that it was read from."""


def getter(value: object) -> Getter:
    """Provider data comes as dicts or as objects."""
    return value.get if isinstance(value, dict) else lambda name, default=None: getattr(value, name, default)


def first(get: Getter, *names: str) -> Any:
    for name in names:
        if (value := get(name)) is not None:
            return value
    return None


def read_parts(content: object) -> list[Part]:
    if isinstance(content, list | tuple):
        return [part for part in map(read_part, content) if part is not None]
    return [] if content is None else [Part("text", content)]


def read_part(block: Any) -> Part | None:
    if isinstance(block, str | int | float):
        return Part("text", block)
    get = getter(block)
    kind = get("type")
    part = _typed(kind, get) if isinstance(kind, str) else _keyed(block, get)
    if part is not None:
        part.source = block
    return part


def read_conventional(block: object) -> Part | None:
    """A shortcut for the three parts that make up nearly all spans, where they are just as the conventions say."""
    if type(block) is dict:
        kind = block.get("type")
        if kind == "text" and (text := block.get("content")) is not None:
            return Part("text", text, None, None, False, block)
        if kind == "tool_call" and "arguments" in block and "id" in block and "name" in block:
            return Part("tool_call", block["arguments"], block["id"], block["name"], False, block)
        if kind == "tool_call_response" and type(result := block.get("response")) is str and len(block) == 3:
            return Part("tool_call_response", result, block["id"], None, False, block) if "id" in block else None
    return None


def read_call(outer: Getter, kind: PartType = "tool_call") -> Part:
    inner = outer("function") or outer("custom")
    # Inspect has only the name under `function`.
    get = getter(inner) if inner and not isinstance(inner, str) else outer
    arguments = first(get, "arguments", "args", "input")
    call_id = first(outer, "call_id", "id", "toolCallId", "toolUseId")
    if outer("providerExecuted") is True or outer("type") == "server_tool_use" or outer("tool_type"):
        kind = "server_tool_call"
    return Part(kind, arguments, call_id, first(get, "name", "toolName", "tool_name", "tool_type", "function"))


def read_result(content: Any) -> Any:
    """A tool's result, out of the content blocks that it may be wrapped in. A list of the tool's own stays a list."""
    blocks = [content] if isinstance(content, dict) and content.get("type") == "text" else content
    if not isinstance(blocks, list | tuple) or not blocks:
        return content
    texts = []
    for block in blocks:
        if (text := _shown(block)) is None:
            return content
        texts.append(text)
    return "\n".join(texts)


def medium(kind: object) -> str:
    """What stands in a text for a part that is not text."""
    name = kind.removeprefix("input_").removesuffix("_url") if isinstance(kind, str) else "attachment"
    return f"[{name}]"


def _shown(block: object) -> str | None:
    kind = field(block, "type")
    if kind is None and isinstance(block, dict) and len(block) == 1:
        [(kind, value)] = block.items()
        if kind in ("text", "json"):
            return value if isinstance(value, str) else to_json(value)
        return medium(kind) if kind in _MEDIA and field(value, "source") else None
    if not isinstance(kind, str):
        return None
    if kind in _TEXT:
        text = first(getter(block), "text", "content")
        return text if isinstance(text, str) else None
    if kind in _QUOTED and isinstance(block, dict):
        return to_json(block)
    # A directory listing also has entries of the type "file", but none with the file in it.
    payload = first(getter(block), "source", "data", "image_url", "url", "file_id", "file_data", "base64", kind)
    return medium(kind) if kind in _MEDIA and payload is not None else None


def _typed(kind: str, get: Getter) -> Part | None:
    if kind in _TEXT:
        return Part("text", first(get, "content", "text", "refusal"))
    if kind in _CALLS or kind.endswith("_tool_use"):
        return read_call(get, "tool_call" if kind in _CALLS else "server_tool_call")
    if kind in _RESULTS:
        return _result(get, "server_tool_call_response" if get("providerExecuted") is True else "tool_call_response")
    if kind in _REASONING:
        return Part("reasoning", first(get, "content", "thinking", "text", "reasoning"))
    if kind == "compaction":
        return Part("compaction", get("content"))
    if kind == "server_tool_call":
        details = get(kind)
        arguments = first(getter(details), "arguments") or details or get("args")
        return Part("server_tool_call", arguments, get("id"), get("name") or field(details, "type"))
    if kind == "server_tool_call_response":
        details = get(kind)
        result = first(getter(details), "output", "response") or details
        return Part("server_tool_call_response", result, get("id"), is_error=get("is_error") is True)
    if kind.endswith("_tool_result"):
        part = _result(get, "server_tool_call_response")
        part.is_error = part.is_error or str(field(part.value, "type")).endswith("_error")
        return part
    return None if kind in _MARKERS else Part("other", kind)


def _keyed(block: object, get: Getter) -> Part | None:
    """Gemini, Bedrock and Haystack tell a part's kind by the field that holds it."""
    if (text := get("text")) is not None:
        return Part("reasoning" if get("thought") is True else "text", text)
    if call := first(get, "function_call", "functionCall", "toolUse", "tool_call"):
        part = read_call(getter(call))
        # Gemini leaves out the arguments of a call that has none.
        part.value = {} if part.value is None and part.name else part.value
        return part
    if result := first(get, "function_response", "functionResponse", "toolResult", "tool_call_result"):
        return _result(getter(result), "tool_call_response")
    if result := first(get, "tool_response", "code_execution_result", "codeExecutionResult"):
        return _result(getter(result), "server_tool_call_response")
    if code := first(get, "executable_code", "executableCode"):
        return Part("server_tool_call", field(code, "code"), field(code, "id"), "code_execution")
    if thought := first(get, "reasoningContent", "reasoning"):
        return Part("reasoning", first(getter(field(thought, "reasoningText") or thought), "text", "reasoning_text"))
    if guarded := field(get("guardContent"), "text"):
        return Part("text", field(guarded, "text"))
    if cited := list_field(get("citationsContent"), "content"):
        return Part("text", read_result(cited))
    if (data := get("json")) is not None and isinstance(block, dict):
        return Part("text", data)
    fields = block if isinstance(block, dict) else getattr(block, "__dict__", {})
    kind = next((name for name, value in fields.items() if value is not None and name not in _MARKERS), None)
    return None if kind is None and fields else Part("other", kind)


def _result(get: Getter, kind: PartType) -> Part:
    failed = get("is_error") is True or get("isError") is True or get("status") == "error" or get("error") is True
    value = None
    for name in ("response", "result", "content", "output"):
        if (found := get(name, MISSING)) is not MISSING:
            # A tool may return null, while a block whose content is null shows nothing.
            value = found if found is not None else "" if name == "content" else "null"
            break
    if get("type") == "tool-error":
        value, failed = get("error"), True
    elif get("toolCallId") and isinstance(form := field(value, "type"), str) and field(value, "value") is not None:
        value, failed = field(value, "value"), failed or form.startswith("error")
    origin = getter(get("origin"))
    call_id = first(get, "tool_use_id", "toolUseId", "toolCallId", "tool_call_id", "id") or origin("id")
    return Part(kind, read_result(value), call_id, first(get, "name", "toolName") or origin("tool_name"), failed)
