"""The values inside arguments and results, and which of them are identifiers."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

from faultside_collector._values import parse_json

_MAX_LITERAL = 8192
_MAX_LEAVES = 500

EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5}")
_CODE = re.compile(r"#?[A-Za-z0-9]{1,40}+(?:[-_][A-Za-z0-9]{1,40}+){0,6}|[A-Z\d]{2,8}+/[A-Z\d/-]{4,20}+")
_DATE = re.compile(
    r"\d{4}[-_]\d\d?(?:[-_]\d\d?)?(?:T\w{0,12})?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d/\d{4}|(?:19|20)\d\d/(?:19"
    r"|20)\d\d|\d{4}/\d\d/\d\d"
    r"|(?:19|20)\d\d(?:[01]\d[0-3]\d)?"
)
_PREFIX = re.compile(r"#?[A-Za-z]{1,8}[-_]|#?[A-Za-z]{1,8}(?=\d+$)|#")
_REFERENCE = re.compile(r"(?<![\w-])#?[A-Za-z]{1,8}[-_]?\d{3,20}(?![\w-])")
_BLANKED = re.compile(r"000|[xX]{2}")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_PLACEHOLDER = re.compile(
    r"<[\w ]{3,40}>|\{\{? ?[a-z_]{3,40} ?\}\}?|\[[a-z][\w' ]{3,40}\]|(?:your|insert|enter)[_ -][\w -]{2,40}"
    r"|[\w -]{2,40}[_-]here|placeholder\w{0,30}|x{4,40}|[\w.+-]{1,64}@example\.(?:com|org|net)",
    re.IGNORECASE,
)


def parse(text: str | None) -> Any:
    """JSON or a Python literal as a value; None for any other text."""
    if not text or text[0] not in "{[":
        return None
    if (value := parse_json(text)) is not text:
        return value
    if len(text) > _MAX_LITERAL or "'" not in text[:4]:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a stray backslash would be reported on stderr
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def fields_of(value: Any) -> Iterator[tuple[str, str | int | float]]:
    """The first few hundred strings and numbers in a value, each with the name of its field."""
    pending: list[tuple[str, Any]] = [("", value)]
    for _ in range(_MAX_LEAVES):
        if not pending:
            return
        name, item = pending.pop()
        if isinstance(item, dict):
            pending.extend((str(field), inner) for field, inner in reversed(item.items()))
        elif isinstance(item, list | tuple):
            pending.extend((name, inner) for inner in reversed(item))
        elif isinstance(item, str | int | float) and not isinstance(item, bool):
            yield name, item


def is_identifier(value: str) -> bool:
    """An e-mail address or a code with digits in it: something that can be looked up, but not worked out."""
    if not 4 <= len(value) <= 100:
        return False
    if "@" in value:
        return EMAIL.fullmatch(value) is not None
    if not _CODE.fullmatch(value) or _DATE.fullmatch(value):
        return False
    digits = sum(map(str.isdigit, value))
    return digits >= 3 or (digits >= 2 and len(value) >= 6 and value.isalnum() and value.isupper())


def shape_of(identifier: str) -> re.Pattern[str]:
    """Matches the identifiers of the same series: the same prefix, the same separators, about the same length."""
    prefix = _PREFIX.match(identifier)
    rest = identifier[prefix.end() if prefix else 0 :]
    if rest.isdigit():
        body = rf"\d{{{max(3, len(rest) - 1)},{len(rest) + 1}}}" if prefix else rf"\d{{{len(rest)}}}"
    elif prefix and not prefix[0].isalpha():
        body = r"(?=[A-Za-z]{0,40}\d)[A-Za-z0-9-]{3,40}"
    else:
        return re.compile(
            rf"(?<![\w-])(?=[A-Za-z-]{{0,40}}\d){re.sub('[A-Za-z0-9]', '[A-Za-z0-9]', identifier)}(?![\w-])"
        )
    return re.compile(rf"(?<![\w.-]){re.escape(prefix[0]) if prefix else ''}{body}(?![\w-])")


def is_another_number(first: object, second: object) -> bool:
    """And not the same one rounded, or in a unit that is a power of ten."""
    if not (isinstance(first, int | float) and isinstance(second, int | float)):
        return False
    digits = {f"{number:f}".replace(".", "").strip("0") for number in (first, second) if abs(number) < 1e15}
    return len(digits) == 2 and abs(first - second) > 1


def same_form(first: str, second: str) -> bool:
    """Two values with figures, of one make: two dates, or two ids of a series."""
    forms = [re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", value)) for value in (first[:100], second[:100])]
    return forms[0] == forms[1] and "0" in forms[0] and len(first) <= 100


def swapped_reference(sent: str, arrived: str) -> tuple[str, str] | None:
    """A reference that is gone, and another of its series that stands there instead. A mask is no reference."""
    before, after = (set(_REFERENCE.findall(text, 0, _MAX_LITERAL)) for text in (sent, arrived))
    new = sorted(name for name in after - before if name not in sent and not _BLANKED.search(name))
    for old in sorted(name for name in before - after if name not in arrived)[:8]:
        if other := next(filter(shape_of(old).fullmatch, new), None):
            return old, other
    return None


def is_placeholder(value: str) -> bool:
    return len(value) <= 100 and _PLACEHOLDER.fullmatch(value) is not None


def squeeze(text: str) -> str:
    """Letters and digits only, so that `DE12 3456` and `de123456` compare equal."""
    return _NOT_ALPHANUMERIC.sub("", text).lower()
