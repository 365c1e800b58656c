"""Whether a tool's result reports that the call failed. Errors that it merely mentions do not count."""

import ast
import itertools
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from faultside._chat.parts import read_result
from faultside._values import Copier, to_json

MAX_PARSED = 8192
"""An error report is short. Anything longer is data, unless its envelope says otherwise."""
_MAX_MESSAGE = 2_000
_MAX_FIELDS = 200
_MAX_ENVELOPES = 4

# These are compiled on first use, to keep `import faultside` short.
_WORDED = (
    r"[\s\[<(\"']{0,8}+(?:"
    r"(?i:(?:tool[ _](?:use_|call |execution )?)?(?:error|failed)|fatal|exception|failure|fehler|erreur|errore|erro"
    r"|fout|ошибка|错误|エラー|오류)\s?(?:[:：\]>!]|- |\(?\d{3}\b)"
    r"|[\w.]{0,80}(?:Error|Exception)[:(]"
    r"|Traceback \(most recent call last\)"
    r"|(?i:an error occurred|error (?:while|when|executing|calling|invoking|running|code)|failed to )"
    r"|(?i:http(?:/[\d.]{1,3})? (?:error )?[45]\d\d\b)|curl: \(\d"
    r")"
)
# Shell tools give the exit code in a header, after at most a few lines such as "Wall time: 2 s".
_EXIT_CODE = (
    r"(?i)(?:[\w ]{1,24}+: [^\n]{0,80}+\n){0,4}?"
    r"(?:<(?:returncode|exit_code)>|exit[ _]code:? |(?:process|command) (?:exited|failed) with (?:exit )?code:? )"
    r"(-?\d{1,10})\b"
)
_OUTPUT_STARTS = r"Output:\s|<output>\s?"
_CLIENT_STATUS = (
    r"(?m)^(?:HTTP/[\d.]{1,3} |curl: \(22\) The requested URL returned error: |[\d :-]{0,20}ERROR (?=\d+: )"
    r"|[\w.]{0,60}HTTPError: (?:HTTP Error )?)([1-5]\d\d)\b"
)
"""An HTTP status as curl, wget or a Python script prints it."""
_HINT = (
    r"""["'](?:(?:err|fehler|is_?[eE]rror|ok|success|exit_?[cC]ode|returncode)\w{0,12}+["']|failure"""
    r"""|status\w{0,5}+["']: ?(?:[45]|["']E))"""
)
_LONG_AND_FAILED = r'\{\s*"(?:returncode|exit_code)": ?-?[1-9]'
_ENDS_FAILED = r'"(?:is_?[eE]rror": ?true|(?:returncode|exit_code)": ?-?[1-9])[^\[\]{]{0,60}\}\s*$'
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})"""
# The parser would print a warning about any other escape.
_WELL_ESCAPED = rf"(?:[^\\]++|{_ESCAPE})*+"
_MCP_STARTS = ("meta=", "content=[", "CallToolResult(")
_MCP_FLAG = r"\bis_?[eE]rror=(True|False)[^\[\]]{0,80}$"
_MCP_TEXT = r"""\btext=('(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""


class ErrorReport(NamedTuple):
    message: str
    """The innermost error, out of its envelopes."""
    code: int | None = None
    """An HTTP status."""
    worded: bool = False
    """It only opens as errors do, as a log that the tool read might."""


def error_in(result: object, depth: int = 0) -> ErrorReport | None:
    if depth > _MAX_ENVELOPES:
        return None
    if issubclass(type(result), dict):
        return _in_fields(result, depth)  # type: ignore[arg-type]
    if not isinstance(result, str) or not result:
        return None
    if result[0] == "{":
        return _in_object(result, depth)
    if result.startswith(_MCP_STARTS) and (flag := re.search(_MCP_FLAG, result[-120:])):
        return _in_mcp_repr(result, flag[1] == "True", depth)
    if exited := re.match(_EXIT_CODE, result):
        output = re.split(_OUTPUT_STARTS, result[:MAX_PARSED], maxsplit=1)[-1]
        code = _printed_status(output + result[MAX_PARSED:][-_MAX_MESSAGE:])
        if int(exited[1]):
            return ErrorReport(result[:_MAX_MESSAGE], code)
        return ErrorReport(output[:_MAX_MESSAGE], code, True) if code and re.match(_CLIENT_STATUS, output) else None
    if re.match(_WORDED, result):
        return ErrorReport(result[:_MAX_MESSAGE], _printed_status(result), result[:6].lower() != "error:")
    return None


def http_error(*candidates: Any) -> int | None:
    return next((int(code) for code in candidates if isinstance(code, int) and 400 <= code < 600), None)


def literal(text: str) -> Any:
    """The value that a short `repr` stands for; None for any other text."""
    if len(text) > 2 * MAX_PARSED or not re.fullmatch(_WELL_ESCAPED, text):
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _printed_status(output: str) -> int | None:
    """The last one, since a client may follow redirects or try again."""
    return http_error(*map(int, re.findall(_CLIENT_STATUS, output[-MAX_PARSED:])[-1:]))


def _in_object(text: str, depth: int) -> ErrorReport | None:
    if len(text) > MAX_PARSED:
        failed = re.match(_LONG_AND_FAILED, text) or re.search(_ENDS_FAILED, text[-120:])
        return ErrorReport(text[:_MAX_MESSAGE]) if failed else None
    if not re.search(_HINT, text):
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = literal(text)
    return _in_fields(value, depth, text) if isinstance(value, dict) else None


def _in_mcp_repr(text: str, failed: bool, depth: int) -> ErrorReport | None:
    """`str(CallToolResult)`. A proxy's result holds the real tool's, and calls it a success whatever it says."""
    quoted = re.search(_MCP_TEXT, text[: 2 * MAX_PARSED])
    said = (literal(quoted[1]) if quoted else None) or text[:_MAX_MESSAGE]
    inner = error_in(said, depth + 1) if quoted else None
    return (inner or ErrorReport(said[:_MAX_MESSAGE]))._replace(worded=False) if failed else inner


def _is_described(value: object) -> object:
    return isinstance(value, str | dict | list | bool | BaseException) and value


_EXIT_FIELDS = ("returncode", "exit_code", "exitCode")
_SIGNS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("isError", "is_error"), lambda value: value is True),
    **dict.fromkeys(("ok", "success"), lambda value: value is False),
    **dict.fromkeys(("error", "errors", "error_message", "errorMessage", "fehler", "erreur"), _is_described),
    **dict.fromkeys(("status_code", "statusCode"), http_error),
    **dict.fromkeys(_EXIT_FIELDS, lambda value: type(value) is int and value),
    "status": lambda value: value.lower() in ("error", "failure") if isinstance(value, str) else http_error(value),
    "metadata": lambda value: isinstance(value, dict) and type(code := value.get("exit_code")) is int and code,
}
"""Each field that can report a failure, with the test of whether it does."""


def _in_fields(fields: dict[Any, Any], depth: int, text: str | None = None) -> ErrorReport | None:
    sign = None
    for name, value in itertools.islice(dict.items(fields), _MAX_FIELDS):
        if name in _SIGNS and _SIGNS[name](value) and not _is_outweighed(name, fields):
            sign = name
            break
    is_mcp = "isError" in fields or "is_error" in fields
    if sign is None and not is_mcp:
        return None
    get = dict(fields).get
    said = read_result(get("content")) if is_mcp else None
    if inner := error_in(said, depth + 1):
        return inner._replace(worded=inner.worded and sign is None)
    if sign is None:
        return None
    error = get("error")
    codes = [get(name) for name in ("status_code", "statusCode", "status")]
    codes += (error.get("code"), error.get("status")) if isinstance(error, dict) else ()
    if sign in (*_EXIT_FIELDS, "metadata"):
        codes += [_printed_status(shown) for shown in map(get, ("stderr", "stdout", "output")) if type(shown) is str]
    message = next((words for words in (error, said, text) if words and isinstance(words, str)), None)
    return ErrorReport((message or to_json(Copier(_MAX_MESSAGE).copy(fields)))[:_MAX_MESSAGE], http_error(*codes))


def _is_outweighed(sign: str, fields: dict[Any, Any]) -> bool:
    if sign in ("isError", "is_error"):
        return False
    # Beside other data, a list of errors is what was asked for. Alone, it is GraphQL's failure.
    if sign == "errors" and any(value for name, value in fields.items() if name not in ("errors", "extensions")):
        return True
    return dict.get(fields, "ok") is True or dict.get(fields, "success") is True
