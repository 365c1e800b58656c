"""Builds a model's reply from the chunks of a stream."""

from typing import Any

from faultside._chat.parts import Part, getter, read_call, read_part
from faultside._chat.replies import Reply, read_reply
from faultside._values import field, list_field

_MAX_CHARACTERS = 1 << 20
_MAX_PARTS = 512
_CONVERSE_EVENTS = frozenset(
    {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop", "metadata"}
)


class StreamedReply:
    """Takes plain text, or the chunks of OpenAI's two APIs, Anthropic, Gemini, Bedrock Converse or LangChain."""

    def __init__(self) -> None:
        self._reply = Reply()
        self._parts: dict[object, tuple[Part, list[str]]] = {}
        self._room = _MAX_CHARACTERS
        self._owes_a_reason = False
        """We have seen a provider's stream open. An app that passes on only some chunks leaves that one out."""

    def add(self, chunk: Any) -> None:
        if isinstance(chunk, str):
            self._say("text", chunk)
        elif isinstance(choices := field(chunk, "choices"), list):
            self._completion_chunk(chunk, choices)
        elif isinstance(kind := field(chunk, "type"), str) and kind.startswith("response."):
            self._responses_event(kind, chunk)
        elif kind == "AIMessageChunk":
            self._langchain_chunk(chunk)
        elif isinstance(kind, str):
            self._anthropic_event(kind, chunk)
        elif any(field(chunk, name) for name in ("candidates", "prompt_feedback", "usage_metadata", "usageMetadata")):
            self._gemini_chunk(chunk)
        elif isinstance(chunk, dict) and not _CONVERSE_EVENTS.isdisjoint(chunk):
            self._converse_event(chunk)
        else:
            self._reply.cut = True

    def reply(self, *, complete: bool, unfiltered: bool = False) -> Reply:
        """`complete` says that the stream ran out, and `unfiltered` that it came straight from a provider's client."""
        reply = self._reply
        for part, pieces in self._parts.values():
            part.value = "".join(pieces) or part.value
            reply.parts = [*(reply.parts or ()), part]
        self._parts = {}
        if complete and not reply.finish_reason and not reply.error and (self._owes_a_reason or unfiltered):
            reply.finish_reason, reply.cut = "unfinished", True
        # With no word from the provider that it finished, an empty reply may be one in a format that we do not know.
        reply.cut = reply.cut or not (reply.finish_reason or (complete and reply.parts))
        if reply.parts is None and not reply.cut:
            reply.parts = []
        return reply

    def _say(self, kind: Any, text: object) -> None:
        if text:
            self._extend(kind, Part(kind, ""), text)

    def _extend(self, key: object, new: Part | None, text: object = None) -> None:
        if new is None:
            return
        if self._room <= 0 or len(self._parts) >= _MAX_PARTS:
            self._reply.cut = True
            return
        part, pieces = self._parts.setdefault(key, (new, []))
        part.id, part.name = part.id or new.id, part.name or new.name
        if isinstance(text, str) and text:
            self._room -= len(text)
            pieces.append(text)

    def _extend_call(self, call: object) -> None:
        part = read_call(getter(call))
        piece, part.value = part.value, ""
        self._extend(field(call, "index"), part, piece)

    def _completion_chunk(self, chunk: Any, choices: list[Any]) -> None:
        self._reply.note(chunk)
        for choice in choices:
            if field(choice, "index"):
                continue
            delta = getter(field(choice, "delta"))
            self._owes_a_reason = self._owes_a_reason or bool(delta("role") and not delta("content"))
            self._reply.note(choice)
            self._say("reasoning", delta("reasoning_content"))
            self._say("text", delta("content") or delta("refusal"))
            if delta("audio"):
                self._extend("audio", Part("other", "audio"))
            for call in delta("tool_calls") or ():
                self._extend_call(call)

    def _responses_event(self, kind: str, event: Any) -> None:
        if kind == "response.created":
            self._owes_a_reason = True
        elif kind == "response.output_text.delta":
            self._say("text", field(event, "delta"))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._reply, self._parts = read_reply(field(event, "response")), {}

    def _langchain_chunk(self, chunk: Any) -> None:
        self._reply.note(field(chunk, "response_metadata"))
        self._reply.note(chunk)
        self._say("text", field(chunk, "text"))
        for call in list_field(chunk, "tool_call_chunks"):
            self._extend_call(call)

    def _anthropic_event(self, kind: str, event: Any) -> None:
        index, delta = field(event, "index"), field(event, "delta")
        if kind == "message_start":
            self._owes_a_reason = True
            self._reply.note(field(event, "message"))
        elif kind == "message_delta":
            self._reply.note(delta)
            self._reply.note(event)
        elif kind == "content_block_start":
            self._extend(index, read_part(field(event, "content_block")))
        elif kind == "content_block_delta" and index in self._parts and self._parts[index][0].type != "other":
            pieces = (field(delta, name) for name in ("text", "partial_json", "thinking", "content"))
            self._extend(index, self._parts[index][0], next(filter(None, pieces), None))
        elif kind == "error":
            self._reply.error = field(event, "error") or {name: field(event, name) for name in ("code", "message")}

    def _gemini_chunk(self, chunk: Any) -> None:
        """Each chunk is a response of its own, with whole calls and a piece of the text."""
        self._owes_a_reason = True
        piece = read_reply(chunk)
        self._reply.note(chunk)
        self._reply.finish_reason = piece.finish_reason or self._reply.finish_reason
        for part in piece.parts or ():
            if part.type in ("text", "reasoning"):
                self._say(part.type, part.value)
            else:
                self._extend(len(self._parts), part)

    def _converse_event(self, event: dict[str, Any]) -> None:
        self._reply.provider = "aws.bedrock"
        self._owes_a_reason = self._owes_a_reason or "messageStart" in event
        self._reply.note(event.get("messageStop") or event.get("metadata"))
        block = getter(event.get("contentBlockStart") or event.get("contentBlockDelta"))
        index, delta = block("contentBlockIndex"), getter(block("delta"))
        if start := block("start"):
            self._extend(index, read_part(start))
        elif call := delta("toolUse"):
            self._extend(index, Part("tool_call", ""), field(call, "input"))
        else:
            self._say("text", delta("text"))
            self._say("reasoning", field(delta("reasoningContent"), "text"))
