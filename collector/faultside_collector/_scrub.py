"""Redacts secrets in OTLP messages, by the SDK's rules, and masks personal data, before they are written or read.

Few spans hold a secret, and walking a message from Python is slow. So spans are first parsed with a second schema, in
which repeated messages are declared singular and singular strings repeated. Protobuf then merges them, and hands us
all the keys and texts of many spans in a few flat lists, to be tested at once.
"""

import threading
from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1 import common_pb2

from faultside._redaction import REDACTED, is_secret_name, redact_text
from faultside_collector._masks import Masks
from faultside_collector._splitter import Splitter

_BOUNDARY = "\n,\n"
"""Ends any secret that the end of a text would, and is part of none."""
_LONG_TEXT = 2048
_REMEMBERED_CHARACTERS = 16_000_000
_ENTRY_OVERHEAD = 200


class _Cleaner:
    """Redacts and masks texts. It remembers them, a message at a time, since agents send them again."""

    def __init__(self, masks: Masks | None) -> None:
        self.masks = masks
        self._lock = threading.Lock()
        self._size = 0
        self._splitter = Splitter()
        self._recent: dict[str, str] = {}
        self._older: dict[str, str] = {}

    def clean(self, text: str) -> str:
        if len(text) < _LONG_TEXT or not text.startswith(('[{"', '{"')):
            return self._recent.get(text) or self._learn(text)
        # In JSON this lies between two objects, where no secret or mask can reach across.
        separator = '}, {"' if text[:80].partition(":")[2].startswith(" ") else '},{"'
        recent, pieces = self._recent, self._splitter.split(text, separator)
        cleaned = [recent.get(piece) or self._learn(piece) for piece in pieces]
        return text if cleaned == pieces else separator.join(cleaned)

    def _learn(self, piece: str) -> str:
        cleaned = self._older.get(piece)
        if cleaned is None:
            cleaned = self.masks.apply(redact_text(piece)) if self.masks else redact_text(piece)
        with self._lock:
            if self._size > _REMEMBERED_CHARACTERS:
                self._older, self._recent, self._splitter, self._size = self._recent, {}, Splitter(), 0
            self._recent[piece] = piece if cleaned == piece else cleaned
            self._size += len(piece) + _ENTRY_OVERHEAD
        return cleaned


_cleaner = _Cleaner(None)


def use_masks(masks: Masks | None) -> None:
    """For all that this process reads as OTLP from now on."""
    global _cleaner
    _cleaner = _Cleaner(masks)


def masked(text: str) -> str:
    """A name or a phrase as it was stored, so that it can be looked up."""
    return _cleaner.masks.apply(text) if _cleaner.masks else text


def masks_in_use() -> Masks | None:
    return _cleaner.masks


def may_hold_secret(spans: Iterable[bytes]) -> bool:
    """False only if `scrub` would redact none of these serialized spans."""
    keys: set[str] = set()
    texts: set[str] = set()
    try:
        _collect(_FlatSpan.FromString(b"".join(spans)), keys, texts)
    except DecodeError:
        return True
    short = _BOUNDARY.join([*keys, *[text for text in texts if len(text) < _LONG_TEXT]])
    if any(map(_names_secret, keys)) or redact_text(short) != short:
        return True
    return any(_cleaner.clean(text) != text for text in texts if len(text) >= _LONG_TEXT)


def _names_secret(key: str) -> bool:
    # Only the end of a name counts, and the answers are cached under the whole of it.
    return is_secret_name(key[-100:])


def _collect(flat: Any, keys: set[str], texts: set[str]) -> None:
    for field, value in flat.ListFields():
        name = field.name
        if name == "key":
            keys.update(value[:])
        elif name.startswith("text"):
            texts.update(value[:])
        elif name == "binary":
            texts.update(item.decode("latin-1") for item in value)
        else:
            _collect(value, keys, texts)


def scrub(message: Any) -> bool:
    """Redacts a span, or any other OTLP message, in place, and says whether that changed it."""
    changed = False
    for field, value in message.ListFields():
        if field.message_type is common_pb2.KeyValue.DESCRIPTOR:
            changed |= sum(map(_scrub_pair, value[:])) > 0
        elif field.message_type is not None:
            for item in [value] if isinstance(value, Message) else value[:]:
                changed |= scrub(item)
        elif field.type == field.TYPE_STRING or field.name in ("bytes_value", "int_value"):
            changed |= _scrub_field(message, field.name, value)
    return changed


def _scrub_pair(pair: common_pb2.KeyValue) -> bool:
    key, value = pair.key, pair.value
    changed = _names_secret(key) and _hide(value, numbers=not key.lower().endswith("token"))
    if (cleaned := _cleaner.clean(key)) != key:
        pair.key, changed = cleaned, True
    if not (text := value.string_value):
        return scrub(value) or changed
    if (cleaned := _cleaner.clean(text)) != text:
        value.string_value, changed = cleaned, True
    return changed


def _scrub_field(message: Message, name: str, value: Any) -> bool:
    clean = _cleaner.clean
    cleaned: object
    if isinstance(value, str):
        cleaned = clean(value)
    elif isinstance(value, bytes):
        cleaned = clean(value.decode("latin-1")).encode("latin-1")
    elif isinstance(value, int):
        masked = clean(str(value)) if _cleaner.masks else ""
        cleaned = int(masked) if masked.isdecimal() and int(masked) < 2**63 else value
    else:
        before = list(value)
        value[:] = map(clean, before)
        return list(value) != before
    if changed := cleaned != value:
        setattr(message, name, cleaned)
    return bool(changed)


def _hide(value: common_pb2.AnyValue, *, numbers: bool) -> bool:
    """Hides what a secret's name holds. A number named like a token is a count, and a map has names of its own."""
    kind = value.WhichOneof("value")
    if kind == "array_value":
        hidden = [_hide(item, numbers=numbers) for item in value.array_value.values]
        return any(hidden)
    if value.string_value not in ("", REDACTED) or value.bytes_value or (numbers and kind == "int_value"):
        value.string_value = REDACTED
        return True
    return False


def _flat_span_class() -> Any:
    """The field numbers are those of OTLP's trace.proto and common.proto."""
    layout: dict[str, Iterable[tuple[int, str]]] = {
        "Span": [(3, "text"), (5, "text"), (9, "Pair"), (11, "Event"), (13, "Link"), (15, "Status")],
        "Event": [(2, "text"), (3, "Pair")],
        "Link": [(3, "text"), (4, "Pair")],
        "Status": [(2, "text")],
        "Pair": [(1, "key"), (2, "Value")],
        "Value": [(1, "text"), (5, "Array"), (6, "Map"), (7, "binary")],
        "Array": [(1, "Value")],
        "Map": [(1, "Pair")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="flat.proto", package="flat", syntax="proto3")
    for message_name, fields in layout.items():
        message = file.message_type.add(name=message_name)
        for number, kind in fields:
            field = message.field.add(number=number, name=kind if kind in ("key", "binary") else f"{kind}{number}")
            if kind in layout:
                field.label, field.type, field.type_name = field.LABEL_OPTIONAL, field.TYPE_MESSAGE, f".flat.{kind}"
            else:
                field.label = field.LABEL_REPEATED
                field.type = field.TYPE_BYTES if kind == "binary" else field.TYPE_STRING
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("flat.Span"))


_FlatSpan = _flat_span_class()
