"""What kind of trouble each tool call ran into, and whether the run got past it. Several detectors share this."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from faultside_classifier._core.detector import Quote
from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.results import error_report, reports_error
from faultside_classifier._core.facts.schemas import argument_fault
from faultside_collector._dialects.errors import error_of, http_status_in
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Error, RemoteStep, Status, Step
from faultside_collector._values import leaves, words

_OWN_MACHINE = re.compile(r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]")
_LIBRARY = re.compile(r"-packages|lib/python|^<")
_FRAME = re.compile(r'File "([^"\n]{1,300})", line (\d{1,7})')


class Kind(Enum):
    UNKNOWN_TOOL = auto()
    """The model was not offered it."""
    UNROUTABLE = auto()
    """The model was offered it, and the executor does not know it."""
    ARGUMENTS = auto()
    SERVICE = auto()
    SANDBOX = auto()
    CRASH = auto()
    TIMED_OUT = auto()
    """Its result says only that. Nothing shows what it was waiting for."""
    HIDDEN = auto()
    """Its remote call failed, and the tool does not say so."""
    REFUSED = auto()
    """Any other error, such as a record that does not exist. That may well be the right answer."""


@dataclass(slots=True)
class CallError:
    kind: Kind
    text: str
    remote: RemoteStep | None = None
    """The failed remote call behind it."""

    def quotes(self, call: Call) -> list[Quote]:
        said: list[Quote] = [(call.step, self.text)] if self.text else []
        return [(self.remote, exchange(self.remote)), *said] if self.remote else said


PROGRAMMING_ERRORS = frozenset(
    "AttributeError ImportError IndexError JSONDecodeError KeyError ModuleNotFoundError NameError "
    "NotImplementedError RecursionError ReferenceError TypeError UnboundLocalError UnicodeDecodeError "
    "UnicodeEncodeError ZeroDivisionError NullPointerException ClassCastException".split()
)
# Where these name a value that the model gave, they are the tool's answer to it and not a bug.
REFUSING_ERRORS = frozenset({"KeyError", "IndexError", "NotImplementedError"})
# After a service has answered, these mean that the tool could not digest the answer.
_CHOKING_ERRORS = frozenset({"InvalidOperation", "OverflowError", "StatisticsError"})
# Matched with the tool's name replaced by §.
_NO_SUCH_TOOL = re.compile(
    r"(?:unknown|unrecogni[sz]ed|undefined|unregistered|no such|no|invalid|unbekannte[sr]?) (?:tool|function|werkzeug)"
    r"(?: \w{1,10}){0,3}\W{1,4}§|(?:tool|function) (?:not found|not registered)\W{1,4}(?:\w{1,10}\W{1,4})?§"
    r"|§\W{0,2} is not an? (?:valid|known|registered|available) (?:tool|function)"
    r"|no (?:handler|executor|implementation|route) (?:\w{1,10} ){1,4}\W?§|§\W{0,2} is not registered"
    r"|(?:tool|function)(?: named)?\W{1,3}§['\"`]? (?:is |was |does )?not (?:found|registered|exist|available)",
    re.IGNORECASE,
)
_REJECTED_ARGUMENTS = re.compile(
    r"validation ?(?:error|failed)|invalid (?:json|arguments?|input|param)|unexpected keyword argument"
    r"|missing \d+ required|missing (?:a )?required (?:arg|param|field)",
    re.IGNORECASE,
)
_UNREACHABLE = re.compile(
    r"(?:Connect(?:ion)?|Read|Write|Pool|API|Gateway)Timeout|(?:API)?Connect(?:ion)?(?:Refused|Reset|Aborted)?Error"
    r"|RemoteProtocolError|RateLimit|Throttl|ServiceUnavailable|InternalServerError|Overloaded"
    r"|ECONN(?:REFUSED|RESET)|ETIMEDOUT|ENOTFOUND|(?i:name resolution|bad gateway|service unavailable)"
    r"|\bfetch failed|TypeError: (?:Failed to fetch|terminated)|socket hang up|EAI_AGAIN"
)
# How a wrapper reports an outage as data, where the request behind it has no span.
_REPORTED_OUTAGE = re.compile(
    r"""retr[yi]able["']: ?true|\b(?:(?:temporarily|service)_unavailable|rate_limit(?:ed|_exceeded))\b""", re.IGNORECASE
)
_TIMED_OUT = re.compile(r"[A-Za-z_:' ]{0,60} timed out(?: after [\d.]{1,8} ?[a-z]{1,12})?\.?")
_ON_THE_NETWORK = re.compile(r"[/\\](?:socket\.py|ssl\.py|(?:http|httpx|httpcore|aiohttp|urllib3?|grpc)[/\\]\w)")
_EXHAUSTED = re.compile(
    r"no space left on device|disk quota exceeded|out of memory|cannot allocate memory|\bMemoryError|OOM-?Killed"
    r"|\bENOSPC\b|(?:sandbox|container|kernel)\b[^\n.]{0,40}(?:died|killed|crashed|not running|terminated)",
    re.IGNORECASE,
)
# Python's own ValueErrors, as against those that a tool raises to refuse a request.
_CONVERSION = re.compile(
    r"invalid literal for|could not convert|time data |Invalid isoformat|(?:not enough|too many) values to unpack"
    r"|Unknown format code|\w{3}\(\) (?:arg|iterable argument) is"
)
# Code that was handed to `eval` or `exec`, as against a generated function such as a dataclass's `__init__`.
_EVALUATED = re.compile(r'File "<string>", line \d+, in <module>')
_CHAINED = re.compile(r"^(\w{1,40}): (.{1,400})\n\n(?:The above exception|During handling)", re.MULTILINE)


def exchange(remote: RemoteStep) -> str:
    answer = remote.code or (remote.error and (remote.error.type or remote.error.message)) or remote.status.value
    if remote.protocol != "http":
        return f"{remote.url} -> {answer}"
    return f"{remote.method} {path_of(remote)} -> {answer}"


def path_of(remote: RemoteStep) -> str:
    return ((remote.host and remote.url.partition(remote.host)[2]) or remote.url).partition("?")[0]


def described(error: Error | None) -> str:
    if error is None:
        return ""
    return error.message if not error.type or error.type in error.message[:80] else f"{error.type}: {error.message}"


def is_outage(code: int | None) -> bool:
    return code is not None and (code in (408, 429) or (code >= 500 and code != 501))


def is_unreachable(text: str) -> bool:
    return _UNREACHABLE.search(text, 0, 400) is not None


def is_exhausted(text: str) -> bool:
    return _EXHAUSTED.search(text, 0, 2000) is not None


def remote_outage(remote: RemoteStep) -> bool:
    if remote.protocol == "http":
        return remote.failed and (remote.code is None or is_outage(remote.code))
    return remote.status is Status.TIMEOUT or is_unreachable(described(remote.error))


def offered(call: Call) -> bool | None:
    """Whether the model was offered the tool; None if the record does not say."""
    step = call.turn.step if call.turn else None
    lists = [tools for tools in (step and step.tools, call.agent.step and call.agent.step.tools) if tools]
    if call.hosted or any((call.through or call.name) in tools for tools in lists):
        return True
    if lists:
        return False if step and not step.dropped else None
    # The harness knew its schema, or which server to send it to.
    return True if call.remotes or any(execution.schema for execution in call.executions) else None


@once_per_run
def call_errors(run: Run) -> dict[Call, CallError]:
    """The calls that went wrong, in order."""
    found = {}
    for call in run.calls:
        if trouble := _call_error(call, run):
            found[call] = trouble
    return found


def _call_error(call: Call, run: Run) -> CallError | None:
    step = call.execution
    if step and step.status in (Status.INTERRUPTED, Status.CANCELLED, Status.OPEN):
        return None
    shown = call.result.text or ""
    if step and step.stopped_by is not None:
        return CallError(Kind.REFUSED, described(step.error) or shown)
    remote = _failed_remote(call) if call.remotes else None
    if len(shown) < 100 and not (call.remotes or call.error or runs_models_code(call)) and _TIMED_OUT.fullmatch(shown):
        return CallError(Kind.TIMED_OUT, shown)
    if step is None and call.delegate is None:
        return _never_ran(call, run, shown)
    if not (call.failed or reports_error(shown)):
        if remote or (step and step.raw_error):
            return CallError(Kind.HIDDEN, described(step.raw_error) if step else "", remote)
        return None
    report = error_report(shown)
    if not (call.failed or remote or _told_error(call).type) and (call.remotes or _may_be_quoted(shown)):
        # Nothing failed, so this is likely something that the tool read, such as a log. It blames nobody.
        return CallError(Kind.REFUSED, shown[:2000]) if shown.startswith("{") or not call.remotes else None
    said = (
        described(call.error)
        if call.error and call.error.message
        else (report.message if report else shown)[:2000] or described(call.error)
    )
    kind = _kind(call, remote, f"{said}\n{shown[:2000]}")
    return CallError(Kind.CRASH if kind is Kind.REFUSED and not remote and _escaped(call, run) else kind, said, remote)


def _escaped(call: Call, run: Run) -> bool:
    """An exception that is no refusal of the arguments left the tool and took the run with it."""
    error, end = call.error, ending(run).failure
    if error is None or error.returned or error.code or call.reader or end is None or end.error is None:
        return False
    if not error.type or end.error.type != error.type or call.step.status is Status.TIMEOUT:
        return False
    return (error.type in PROGRAMMING_ERRORS or not _blames_arguments(call, error)) and not runs_models_code(call)


def _blames_arguments(call: Call, error: Error) -> bool:
    if call.arguments.text is None:
        return not call.remotes
    return any(len(str(value)) > 2 and str(value) in error.message for value in leaves(call.arguments.text))


def _failed_remote(call: Call) -> RemoteStep | None:
    """The remote call that the tool was left with. One that a later one followed was retried or worked round."""
    last = max(call.remotes, key=lambda remote: remote.end_ns)
    if last.protocol == "mcp":
        return next((remote for remote in reversed(call.remotes) if remote.failed), None)
    return last if last.failed else None


def _never_ran(call: Call, run: Run, shown: str) -> CallError | None:
    said = shown[:2000] or described(call.rejection)
    if _unknown_to_executor(call, said):
        return CallError(Kind.UNROUTABLE if offered(call) else Kind.UNKNOWN_TOOL, said)
    refused = call.failed or reports_error(shown) is not None
    # A call with no span may be to a tool that is not instrumented, or its span may have been lost.
    unrun = not run.partial and (call.reader is None or runs_traced_tools(run))
    if offered(call) is False and (
        refused or not (run.partial or shown) or _NO_SUCH_TOOL.fullmatch(f"{shown[:80]}: §")
    ):
        return CallError(Kind.UNKNOWN_TOOL, said)
    if (refused or unrun) and (fault := argument_fault(call)):
        return CallError(Kind.ARGUMENTS, said or fault)
    if not refused:
        return None
    return CallError(Kind.REFUSED if not call.failed and _may_be_quoted(shown) else _kind(call, None, said), said)


def _may_be_quoted(result: str) -> bool:
    """Several lines that only open like an error, with no envelope or exit code to say that they are one."""
    report = error_report(result)
    return "\n" in result.strip() and (report is None or report.worded)


@once_per_run
def runs_traced_tools(run: Run) -> bool:
    return any(call.executions and not call.executions[0].native for call in run.calls)


def _unknown_to_executor(call: Call, said: str) -> bool:
    if call.error and call.error.cause == "unknown_tool":
        return True
    if call.name not in said or any(remote.protocol != "mcp" for remote in call.remotes):
        return False
    if _NO_SUCH_TOOL.search(said[:600].replace(call.name, "§")):
        return call.error is None or call.error.type not in PROGRAMMING_ERRORS
    # In any language, a refusal that lists the other tools is about the name.
    tools = call.turn.step.tools if call.turn else None
    others = [name for name in tools or () if name != call.name]
    brief = len(said) < 300 + 2 * sum(map(len, others)) and not said.startswith(("{", "["))
    return len(others) >= 2 and brief and all(name in said for name in others[:5]) and not call.executions


def _kind(call: Call, remote: RemoteStep | None, text: str) -> Kind:
    error = call.error or _told_error(call)
    if remote and remote_outage(remote):
        return Kind.SERVICE
    ran = call.remotes or error.stack or is_outage(error.code or http_status_in(text[:200]))
    if _unknown_to_executor(call, text) or (offered(call) is False and not ran):
        return Kind.UNROUTABLE if offered(call) else Kind.UNKNOWN_TOOL
    if error.cause == "arguments" or argument_fault(call):
        return Kind.ARGUMENTS
    if is_exhausted(text):
        return Kind.SANDBOX
    if remote and remote.protocol != "mcp":
        return Kind.REFUSED
    if (remote or not call.remotes) and _REJECTED_ARGUMENTS.search(text, 0, 400):
        return Kind.ARGUMENTS
    if _is_crash(call, _cause(error)):
        return Kind.CRASH
    raw = call.execution.raw_error if call.execution else None
    report = error_report(call.result.text or "")
    code = error.code or (raw and raw.code) or (report and report.code) or http_status_in(text[:200])
    if runs_models_code(call):
        # A status that a command printed is the service speaking, unless the model started that server itself.
        remote_down = report and is_outage(report.code) and not _OWN_MACHINE.search(call.arguments.text or "")
        return Kind.SERVICE if remote_down else Kind.REFUSED
    no_answer = is_unreachable(f"{described(error)}\n{text}") or _timed_out_on_the_network(error)
    reported = not call.remotes and _REPORTED_OUTAGE.search(text, 0, 400)
    return Kind.SERVICE if is_outage(code) or (code is None and (no_answer or reported)) else Kind.REFUSED


def _told_error(call: Call) -> Error:
    """A tool with no span leaves only what the model was told, which may still be the interpreter's own words."""
    implied = any(remote.id == call.step.id for remote in call.remotes)  # by its request alone
    if call.step.message_index is not None or (call.executions and not implied):
        return Error()
    return error_of("", (call.result.text or "").removeprefix("Error: "))


def _timed_out_on_the_network(error: Error) -> bool:
    return "Timeout" in error.type and _ON_THE_NETWORK.search(error.stack) is not None


def is_programming_error(error: Error) -> bool:
    """JavaScript's `fetch` reports a network failure as a TypeError."""
    return error.type in PROGRAMMING_ERRORS and not (error.type == "TypeError" and is_unreachable(described(error)))


def runs_models_code(call: Call) -> bool:
    """A shell or an interpreter: the errors that come out of it are those of what the model wrote."""
    arguments = (call.arguments.text or "")[:200]
    return bool(re.search(r'"(?:command|cmd|code|script|expression|sql)"\s?:', arguments))


def _is_crash(call: Call, error: Error) -> bool:
    if error.returned or runs_models_code(call) or _EVALUATED.search(error.stack):
        return False
    if error.type in REFUSING_ERRORS and _names_an_argument(call, error):
        return False
    if error.type == "KeyError":
        return call.arguments.text is not None or bool(call.remotes)
    if error.type == "ValueError":
        return bool(_CONVERSION.match(error.message)) and not _blames_arguments(call, error)
    if error.type in _CHOKING_ERRORS or (error.type == "AssertionError" and not error.message):
        return bool(call.remotes) and not _blames_arguments(call, error)
    if is_programming_error(error) or (error.type == "ValidationError" and call.remotes):
        return not (error.type == "ZeroDivisionError" and 0 in set(leaves(call.arguments.text)))
    # The type was withheld. The service answered, and the tool had nothing to tell the model about why it failed.
    served = any(remote.protocol == "http" for remote in call.remotes)
    return not error.type and served and call.result.text is not None and _explains_nothing(call, error)


def _names_an_argument(call: Call, error: Error) -> bool:
    said = _tokens(error.message)
    return any(f" {token} " in f" {said} " for value in leaves(call.arguments.text) if (token := _tokens(str(value))))


def _tokens(text: str) -> str:
    return " ".join(re.findall(r"\w+", text[:300].casefold()))


def _cause(error: Error) -> Error:
    """The programming error that a wrapper caught, and raised again in its own type."""
    inner = _CHAINED.search(error.stack)
    if inner and inner[1] in PROGRAMMING_ERRORS and error.type not in PROGRAMMING_ERRORS and inner[2] in error.message:
        return replace(error, type=inner[1], message=inner[2])
    return error


def _explains_nothing(call: Call, error: Error) -> bool:
    said = call.result.text or ""
    if any(name in said for name in PROGRAMMING_ERRORS) or re.search(r"""[:] ['"]\w{1,60}['"]\s*$""", said):
        return True
    return words(said) <= _BOILERPLATE


_BOILERPLATE = frozenset(
    "a an the error occurred while running executing calling tool function please try again failed execution "
    "details are redacted internal unexpected".split()
)


def first_step(call: Call) -> Step:
    """Where the model's part in a call shows."""
    return call.turn.step if call.turn else call.step


def written(call: Call) -> str:
    return f"{call.name}({call.arguments.text or ''})"


def is_in_a_library(path: str) -> bool:
    return _LIBRARY.search(path) is not None


def raised_at(stack: str) -> str | None:
    """The innermost frame of the user's own code."""
    frames = [f"{path}:{line}" for path, line in _FRAME.findall(stack) if not is_in_a_library(path)]
    return frames[-1] if frames else None


def raised_in_own_code(stack: str) -> bool:
    """The innermost frame is no library's."""
    frames = _FRAME.findall(stack)
    return bool(frames) and not is_in_a_library(frames[-1][0])
