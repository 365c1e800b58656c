"""Reads how a call ended from what it raised or returned.

Other libraries' classes are known by name, so that none of them has to be imported.
"""

import re
import traceback
from typing import NamedTuple

from faultside._chat.results import error_in, http_error
from faultside._state import process
from faultside._values import field, is_a, response_body, stored_fields

_NOT_FAILURES = {
    "interrupted": "GraphInterrupt NodeInterrupt InterruptException ApprovalRequired CallDeferred",
    # A guardrail that turns a request away stops the run on purpose.
    "cancelled": "CancelledError Cancelled KeyboardInterrupt GreenletExit AbortError InputGuardrailTripwireTriggered",
    "ok": "GeneratorExit StopIteration StopAsyncIteration GraphBubbleUp ParentCommand",
}
STATUS_BY_EXCEPTION = {name: status for status, names in _NOT_FAILURES.items() for name in names.split()}
"""Frameworks pause, cancel and jump by raising."""
_LIMIT = (
    r"(?i)GraphRecursionError|UsageLimitExceeded|CallLimitExceeded|Budget\w{0,12}Exceeded"
    r"|\b(?:Agent)?max(?:imum)?[ _]?(?:number of )?(?:turns|steps|iterations)(?:Exceeded|Error|Reached|\b)"
    r"|\b(?:turn|step|iteration) ?limit"
)
_MAX_MESSAGE = 2_000
_MAX_FRAMES = 30
_MAX_CAUSES = 4


class Failure(NamedTuple):
    type: str
    message: str
    code: int | None = None
    exception: BaseException | None = None


def status_of(error: BaseException) -> str:
    names = [cls.__name__ for cls in type(error).__mro__]
    if known := next(filter(None, map(STATUS_BY_EXCEPTION.get, names)), None):
        return known
    if isinstance(error, SystemExit) and (not error.code or process.terminating):
        return "cancelled"
    if isinstance(error, BaseExceptionGroup):
        statuses = {status_of(member) for member in error.exceptions}
        return statuses.pop() if len(statuses) == 1 else "error"
    return "timeout" if any("Timeout" in name or name == "DeadlineExceeded" for name in names) else "error"


def is_limit(error: BaseException) -> bool:
    return names_a_limit(type(error).__name__)


def names_a_limit(text: str) -> bool:
    """An exception's name or message says that a cap on turns, calls or cost stopped the agent."""
    return re.search(_LIMIT, text) is not None


def raised(error: BaseException) -> Failure:
    code = next(filter(None, map(_http_code, _chain(error))), None)
    message, word = _message(error), provider_code(error)
    return Failure(_type_name(error), message if word in message else f"{message} ({word})", code, error)


def provider_code(error: BaseException | None) -> str:
    """An API's own word for the error, such as `context_length_exceeded`. Unlike the message, it quotes nothing."""
    fields = vars(error) if error is not None else {}
    if type(fields.get("response")) is dict:  # botocore
        words = [field(fields["response"].get("Error"), "Code")]
    else:
        # In mid-stream there is no HTTP status, but the client's errors still have a body.
        words = [fields.get("code"), fields.get("type")] if "body" in fields or _http_code(error) else []
    return next((word for word in words if isinstance(word, str) and re.fullmatch("[A-Za-z_]{3,60}", word)), "")


def stack_trace(error: BaseException, *, with_messages: bool) -> str:
    """Like the interpreter's, but bounded, and without source lines: those would be read from disk."""
    blocks = []
    for link in reversed(_chain(error)):
        frames = list(traceback.walk_tb(link.__traceback__))[-_MAX_FRAMES:]
        lines = [
            f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
            for frame, line in frames
            if not str(frame.f_globals.get("__name__")).startswith("faultside._")
        ]
        last = f"{_type_name(link)}: {_message(link)}" if with_messages else _type_name(link)
        blocks.append("\n".join(["Traceback (most recent call last):", *lines, last]))
    return "\n\nThe above exception led to the following exception:\n\n".join(blocks)


def returned(result: object) -> Failure | None:
    """The failure that a result reports, as with MCP's `isError`, `{"ok": false}` or an HTTP response."""
    if not issubclass(type(result), (dict, str)):
        if result is None or type(result) in (list, tuple, int, float, bool):
            return None
        if is_a(result, BaseException):
            return raised(result)
        if type(result).__name__ == "Response":
            code = _http_code(result)
            body = (response_body(result) or b"")[:_MAX_MESSAGE].decode("utf-8", "replace")
            return Failure(str(code), f"HTTP {code} {body}".strip(), code) if code else None
        result = vars(result) if type(result).__name__ == "CompletedProcess" else stored_fields(result)
    report = error_in(result)
    # Wording alone is for the classifier to weigh, since it also sees what the tool did.
    return Failure("tool_error", report.message, report.code) if report and not report.worded else None


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while len(chain) < _MAX_CAUSES:
        last = chain[-1]
        if isinstance(last, BaseExceptionGroup):
            cause: BaseException | None = last.exceptions[0]
        else:
            cause = last.__cause__ if last.__suppress_context__ else last.__context__
        if cause is None or any(cause is link for link in chain):
            break
        chain.append(cause)
    return chain


def _http_code(source: object) -> int | None:
    try:
        response = getattr(source, "response", None)
        codes = [getattr(source, name, None) for name in ("status_code", "status")]
        codes.append(vars(source).get("code"))  # As a property it tends to be deprecated, and to warn.
        if type(response) is dict:  # botocore
            codes.append(field(response.get("ResponseMetadata"), "HTTPStatusCode"))
        return http_error(*codes, getattr(response, "status_code", None))
    except Exception:
        return None


def _type_name(error: BaseException) -> str:
    cls = type(error)
    return cls.__qualname__ if cls.__module__ in ("builtins", "__main__") else f"{cls.__module__}.{cls.__qualname__}"


def _message(error: BaseException) -> str:
    try:
        return str(error)[: 2 * _MAX_MESSAGE]
    except Exception:
        return "<unprintable>"
