"""What a tool's result is by its form: an error, or nothing at all."""

import re
from functools import lru_cache
from typing import Any

from faultside_classifier._core.facts.values import parse
from faultside_classifier._core.wording import excerpt

_EMPTY = frozenset({"", "{}", "[]", "()", "null", "none", "nil", "undefined", '""', "''"})
MAX_PARSED = 8192
"""An error report is short. Anything longer is data, whatever fields it has."""
_ERROR_HEAD = re.compile(
    r"[\s\[<(\"']{0,8}+(?:"
    r"(?i:(?:tool[ _](?:use_|call |execution )?)?(?:error|failed)|fatal|exception|failure|fehler|erreur|errore|erro"
    r"|fout|ошибка|错误|エラー|오류)\s?(?:[:：\]>!]|- |\(?\d{3}\b)"
    r"|[\w.]{0,80}(?:Error|Exception)[:(]"
    r"|Traceback \(most recent call last\)"
    r"|(?i:an error occurred|error (?:while|when|executing|calling|invoking|running|code)|failed to )"
    r"|(?i:http(?:/[\d.]{1,3})? (?:error )?[45]\d\d\b|exit code:? [1-9])"
    r")"
)
_ERROR_HINT = re.compile(
    r"""["'](?:(?:err|fehler|is_?[eE]rror|ok|success)\w{0,12}+["']|failure|status\w{0,5}+["']: ?[45])"""
)
_ERROR_KEYS = ("error", "errors", "error_message", "errorMessage", "fehler", "erreur")
_FAILED_STATES = ("error", "failure")


def is_empty(text: str | None) -> bool:
    """Blank, or an empty value such as `{}`, `[]` or `null`. Text that was not recorded is not empty."""
    return text is not None and len(text) < 200 and "".join(text.split()).lower() in _EMPTY


def reports_error(text: str | None) -> str | None:
    """The error that a result reports about the call itself, if any. Errors that it merely mentions do not count."""
    if not text:
        return None
    if text[0] == "{":
        return _error_in_json(text) if len(text) <= MAX_PARSED else None
    return excerpt(text[:1000], 300) if _ERROR_HEAD.match(text) else None


@lru_cache(maxsize=128)  # many detectors ask about the same few results
def _error_in_json(text: str) -> str | None:
    if not _ERROR_HINT.search(text):
        return None
    value = parse(text)
    return excerpt(text, 300) if isinstance(value, dict) and _is_error_report(value) else None


def _is_error_report(value: dict[str, Any]) -> bool:
    if value.get("ok") is True or value.get("success") is True:
        return False
    if value.get("ok") is False or value.get("success") is False:
        return True
    if value.get("isError") is True or value.get("is_error") is True:
        return True
    # A number under "errors" is a count in some report, not this call's failure.
    if any(value.get(key) and (value[key] is True or isinstance(value[key], str | dict | list)) for key in _ERROR_KEYS):
        return True
    status = value.get("status_code", value.get("statusCode", value.get("status")))
    return status in _FAILED_STATES or (type(status) is int and 400 <= status < 600)
