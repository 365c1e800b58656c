"""Searches whose documents should reach the model."""

from collections.abc import Sequence
from typing import Any

from faultside import _attributes as attr
from faultside._content import capture
from faultside._recording import Recording
from faultside._values import is_a, stored_fields, to_json

_MAX_DOCUMENTS = 256
_MAX_HOLDERS = 3
_QUERY_ARGUMENTS = ("query", "q", "question", "text")
_LIST_FIELDS = ("documents", "docs", "results", "hits", "matches", "points", "nodes", "chunks", "data")
_TEXT_FIELDS = ("page_content", "content", "text", "chunk", "snippet", "document", "body")
_HOLDER_FIELDS = ("node", "payload", "_source", "document", "metadata")


class RetrievalCall(Recording):
    kind = operation = "retrieval"
    edge = "model-memory"
    callee_kind = "memory"
    facts = frozenset({"raw", "documents"})
    reads_returned_errors = True

    def begin(self, arguments: dict[str, Any]) -> None:
        query = next((name for name in _QUERY_ARGUMENTS if name in arguments), None)
        super().begin({query: arguments[query]} if query else arguments)

    def record_output(self, value: object, *, cut: bool = False) -> None:
        super().record_output(value, cut=cut)
        if self.failure is None and not cut and attr.DOCUMENTS not in self.attributes:
            self.record_documents(value)

    def record_documents(self, value: object) -> None:
        if (documents := _documents(value)) is None:
            return
        described: list[dict[str, Any]] = []
        for document in documents[:_MAX_DOCUMENTS]:
            text, size, cut, fingerprint = capture(_text_of(document), self.run)
            facts = {"content": text, attr.PART_SIZE: size, attr.PART_CUT: cut or None}
            facts[attr.PART_FINGERPRINT] = fingerprint
            described.append({name: fact for name, fact in facts.items() if fact is not None})
        if len(documents) > _MAX_DOCUMENTS:
            described.append({attr.PART_CUT: True})
        self.attributes[attr.DOCUMENTS] = to_json(described)


def _fields(value: object) -> dict[Any, Any]:
    return value if is_a(value, dict) else stored_fields(value) or {}


def _documents(value: object) -> Sequence[object] | None:
    """None for a result whose documents cannot be told from the rest of it."""
    for _ in range(_MAX_HOLDERS):
        if value is None or is_a(value, str):
            return [value] if value else []
        if is_a(value, list) or is_a(value, tuple):
            # A store that takes several queries at once gives a list for each.
            return value[0] if len(value) == 1 and is_a(value[0], list) else value
        fields = _fields(value)
        if (name := next((name for name in _LIST_FIELDS if fields.get(name) is not None), None)) is None:
            return None
        value = fields[name]
    return None


def _text_of(document: object) -> object:
    """What a prompt would quote: the text without its id and score. A record with no text counts as a whole."""
    if is_a(document, tuple) and len(document) == 2 and is_a(document[1], float):
        document = document[0]
    holder = document
    for _ in range(_MAX_HOLDERS):
        fields = _fields(holder)
        if text := next((fields[name] for name in _TEXT_FIELDS if is_a(fields.get(name), str)), None):
            return text
        holder = next((fields[name] for name in _HOLDER_FIELDS if fields.get(name) is not None), None)
    return document
