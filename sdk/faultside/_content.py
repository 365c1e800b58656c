"""Captures a value: bounded and redacted text, or with capture off a keyed fingerprint and a size."""

import json
from typing import Any

from faultside._attributes import CUT_MARK
from faultside._chat.parts import read_result
from faultside._chat.results import literal
from faultside._redaction import may_hold_secret, redact_text
from faultside._runs import Run, digest
from faultside._state import report, settings
from faultside._values import Copier, is_a, small_json, to_json

_MAX_FINGERPRINTED = 1 << 20
_MAX_LABEL = 256


Captured = tuple[str | None, int | None, bool, str | None]
"""Text, size, whether we cut it, and fingerprint.

The size is in characters, and is left out where the text shows it or where we stopped before the end.
"""


def capture(value: object, run: Run, *, cut: bool = False) -> Captured:
    """`cut` says that `value` is itself only part of something."""
    if not settings.capture_content:
        return describe(value, run.key, cut)
    if (text := plain_json(value)) is not None:
        return text, None, cut, None
    limit = settings.max_value_bytes
    copier = Copier(limit)
    plain = copier.copy(value)
    text, shortened = safe_text(plain if type(plain) is str else to_json(plain), limit)
    if shortened or copier.cut:
        return text, len(value) if is_a(value, str) and not cut else None, True, None
    return text, None, cut, None


def plain_json(value: object) -> str | None:
    """The quick way, for a small dict or list of built-in types with nothing to hide."""
    if type(value) in (dict, list) and settings.capture_content and settings.redact is None:
        text = small_json(value, settings.max_value_bytes)
        if text is not None and not may_hold_secret(text):
            return text
    return None


def safe_text(text: str, max_bytes: int) -> tuple[str, bool]:
    """Redacted, encodable text of at most `max_bytes`, and whether that took a cut."""
    text = redact_text(text)
    if settings.redact is not None:
        try:
            text = str.__str__(settings.redact(text))
        except Exception as error:
            # What the hook could not check must not leave.
            report(error)
            return CUT_MARK, True
    if len(text) <= max_bytes and text.isascii():
        return text, False
    data = text.encode("utf-8", "replace")
    if len(data) <= max_bytes:
        return data.decode(), False
    return data[: max_bytes - len(CUT_MARK.encode())].decode("utf-8", "ignore") + CUT_MARK, True


def label(value: object) -> str:
    """A name or an id, fit to be an attribute. It may come from a model, so it may be anything."""
    text = value if type(value) is str else str(Copier(_MAX_LABEL).copy(value))
    return text[:_MAX_LABEL] if text.isascii() else text[:_MAX_LABEL].encode("utf-8", "replace").decode()


def fingerprint(text: str, key: bytes) -> str:
    """`KEY:DIGEST`. Fingerprints whose first parts differ were made with different keys, and cannot be compared."""
    return f"{digest(key, 2).hex()}:{digest(text.encode('utf-8', 'replace'), 8, key).hex()}"


def describe(value: object, key: bytes, cut: bool) -> Captured:
    if type(value) is list:
        value = read_result(value)  # Text blocks, as the message that shows them is read.
    if is_a(value, str) and len(value) > _MAX_FINGERPRINTED:
        return None, len(value), True, None
    copier = Copier(_MAX_FINGERPRINTED if is_a(value, str) else 8 * settings.max_value_bytes, hide_secrets=False)
    small = small_json(value, settings.max_value_bytes) if type(value) in (dict, list) else None
    plain = small or copier.copy(value)
    if cut or copier.cut:
        return None, None, True, None
    # A result and the message made from it should match, whether the harness used json.dumps() or str().
    if type(plain) is str:
        plain = _parsed(plain.strip())
    text = plain if type(plain) is str else to_json(plain, sort_keys=True)
    return None, len(text), False, fingerprint(text, key)


def _parsed(text: str) -> Any:
    if not text.startswith(("{", "[", '"')) and text not in ("None", "True", "False"):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        value = literal(text)
    if value is None and text != "None":
        return text
    return Copier(_MAX_FINGERPRINTED, hide_secrets=False).copy(value)
