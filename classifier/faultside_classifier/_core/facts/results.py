"""What a tool's result is by its form: an error, or nothing at all."""

from functools import lru_cache

from faultside._chat.results import MAX_PARSED, ErrorReport, error_in
from faultside_classifier._core.wording import excerpt

__all__ = ["MAX_PARSED"]

_EMPTY = frozenset({"", "{}", "[]", "()", "null", "none", "nil", "undefined", '""', "''"})


def is_empty(text: str | None) -> bool:
    """Blank, or an empty value such as `{}`, `[]` or `null`. Text that was not recorded is not empty."""
    return text is not None and len(text) < 200 and "".join(text.split()).lower() in _EMPTY


@lru_cache(maxsize=128)  # many detectors ask about the same few results
def error_report(text: str | None) -> ErrorReport | None:
    return error_in(text)


def reports_error(text: str | None) -> str | None:
    """The error that a result reports about the call itself, if any, fit to be quoted."""
    report = error_report(text)
    return report and excerpt(report.message[:1000], 300)
