"""Typed access to parsed JSON that nobody has checked."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from faultside._redaction import redact_text
from faultside_collector._files.problems import BadInput
from faultside_collector._steps import Content, Error

Json = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"[0-9]{9,19}(\.[0-9]+)?|[0-9]{1,7}")  # eight digits are a date
_UNITS = (10**9, 10**6, 10**3)
_YEAR_2262 = 2**63


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def first(record: Json, *keys: str) -> Any:
    """The value of the first of the keys that has one."""
    return next((record[key] for key in keys if record.get(key) is not None), None)


def objects(value: Any, what: str) -> list[dict[str, Any]]:
    """A list of objects; null stands for none."""
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise BadInput(f"{what} must be a list of objects")
    return value


def name(value: Any) -> str | None:
    """An id or a name, which may have been written as a number."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        return None
    return str(value).strip() or None


def amount(value: Any) -> float | None:
    """A size or a price, which may have been written as text."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < 2**53 else None


def count(value: Any) -> int:
    return int(amount(value) or 0)


def exit_code(value: Any) -> int:
    """0 also where there is none."""
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return 0


def content(value: Any) -> Content:
    """Redacted as spans are, so that no verdict quotes a secret."""
    return Content(redact_text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)))


def error(kind: Any, message: Any, stack: Any = None) -> Error:
    said, where = (content(part).text or "" if part else "" for part in (message, stack))
    return Error(name(kind) or "Error", said, where)


def time_ns(value: Any, *, nanos: bool = False) -> int | None:
    """An ISO 8601 time, taken as UTC if it names no zone, or a Unix time, whose size tells its unit."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value) if "." in value else int(value)
    if type(value) in (int, float):
        if not 0 <= value < 2**63:
            return None
        return int(value * (1 if nanos else next((unit for unit in _UNITS if value * unit < _YEAR_2262), 1)))
    try:
        moment = datetime.fromisoformat(value.removesuffix(" UTC"))
    except (AttributeError, ValueError):
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
