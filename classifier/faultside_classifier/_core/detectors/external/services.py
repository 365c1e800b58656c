"""Remote services that fail, and whether the model could have got round them."""

import re

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import CallError, Kind, call_errors, described, remote_outage
from faultside_classifier._core.facts.effects import is_write
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.recovery import retried, was_needed
from faultside_classifier._core.prose.recovery import settle, weighed
from faultside_collector._runs import Agent, Call, Run
from faultside_collector._steps import Status, ToolStep
from faultside_collector._values import identity, leaves, parse_json

_PASSING = re.compile(
    r"\bretry|\btry(?:ing)? again|transient|temporary|momentar|in a moment|\bin \d{1,2} ?s(?:e[ck]|eg|\b)"
    r"|erneut|nochmal|vorübergehende|kurzzeitig|réessa|reintent|de nuevo|riprova|novamente|opnieuw"
    r"|повтор|重试|再試行",
    re.IGNORECASE,
)
_FOR_GOOD = re.compile(
    r"(?:not|n't|never|no|non-?) ?(?:be )?retr|retryable\W{1,4}false|(?:retr\w{1,4}|again)\W{1,2}(?:\w{1,9} ){0,2}"
    r"(?:later|tomorrow|minutes|hours)|\bin \d{3,9} ?s|retries|attempts|später|plus tard|más tarde",
    re.IGNORECASE,
)
# Frameworks add this to every tool error, so it says nothing about the service.
_STOCK_ADVICE = re.compile(r"(?:please|and) try again(?:\.|$| or use)|let's retry", re.IGNORECASE | re.MULTILINE)
_VERSION_FIELDS = ("version", "revision", "rev", "generation")


@once_per_run
def _attempts(run: Run) -> dict[tuple[Agent, str], int]:
    counts: dict[tuple[Agent, str], int] = {}
    for call, trouble in call_errors(run).items():
        if trouble.kind is Kind.SERVICE:
            tries = max(len(call.executions), sum(map(remote_outage, call.remotes)), 1)
            counts[call.agent, call.name] = counts.get((call.agent, call.name), 0) + tries
    return counts


def _quit_too_soon(call: Call, run: Run) -> bool:
    told = call.delivered.text[:1000] if call.delivered else ""
    if call.reader is None or call.reader.step.failed or _attempts(run)[call.agent, call.name] > 1:
        return False
    if call.agent.stopped or not _PASSING.search(_STOCK_ADVICE.sub("", told)) or _FOR_GOOD.search(told):
        return False
    return not weighed(settle(Hit(call.step, ""), call, run), run).recovered


def _had_its_answer(call: Call) -> bool:
    """A lookup got its data, and what failed afterwards was something on the side."""
    return not is_write(call) and len(call.result.text or "") > 400 and any(not r.failed for r in call.remotes)


def _host(trouble: CallError) -> str | None:
    return trouble.remote.host or None if trouble.remote else None


@only(call_errors)
@detector("external.service_failure", on=Call, stability="stable", confidence=0.85, live=True)
def service_failure(call: Call, run: Run) -> Hit | None:
    """The service behind a tool answers 429 or 5xx, or cannot be reached."""
    trouble = call_errors(run).get(call)
    if trouble is None:
        return None
    step = call.execution
    hidden = trouble.kind is Kind.HIDDEN
    if hidden:
        raw = step.raw_error if step else None
        if not (remote_outage(trouble.remote) if trouble.remote else raw and (raw.code or 0) >= 500):
            return None
    elif trouble.kind is not Kind.SERVICE:
        return None
    tries = _attempts(run).get((call.agent, call.name), 1)
    hit = Hit(
        call.step,
        f"The service behind {call.name} failed"
        + (f" on {tries} attempts" if tries > 1 and not retried(call, run) else ""),
        trouble.quotes(call),
        recovered=hidden and _had_its_answer(call),
        in_doubt=hidden and run.answer.text is not None and not was_needed(call),
        subject=call.name,
        host=_host(trouble),
        error=described(trouble.remote.error) if trouble.remote else trouble.text,
        trigger=not hidden and _quit_too_soon(call, run),
    )
    return settle(hit, call, run)


@only(call_errors)
@detector("external.recovery_failure", on=Call, stability="stable", confidence=0.75, needs=["content"], basis="wording")
def gave_up_on_passing_fault(call: Call, run: Run) -> Hit | None:
    """The model is told that a remote fault will pass, and neither tries again nor finds another way."""
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.SERVICE or call.reader is None or not _quit_too_soon(call, run):
        return None
    return Hit(
        call.reader.step,
        f"{call.name} hit a passing fault, and {call.agent.name} gave up without trying again",
        [(call.step, call.result.text or ""), (call.reader.step, call.agent.answer.text or "")],
        subject=call.name,
        host=_host(trouble),
        error=trouble.text,
    )


def _slow_tools(run: Run) -> list[ToolStep]:
    return [step for step in run.of(ToolStep) if step.deadline_s is not None or step.status is Status.TIMEOUT]


@only(_slow_tools)
@detector("tool.hang", on=ToolStep, stability="stable", confidence=0.85, live=True, needs=["heartbeats"])
def hang(step: ToolStep, run: Run) -> Hit | None:
    """A tool is still running past its deadline, or is stopped by a timeout that no remote call accounts for."""
    seconds = (step.end_ns - step.start_ns) / 1e9
    overdue = step.deadline_s is not None and seconds > step.deadline_s
    if not overdue and step.status is not Status.TIMEOUT:
        return None
    call = _calls_by_execution(run).get(step.id)
    trouble = call_errors(run).get(call) if call else None
    if not overdue and (trouble is None or trouble.kind is Kind.SERVICE):
        return None
    remote = step.component in ("external", "third_party") or bool(call and call.remotes and not _answered(call))
    limit = f"its deadline of {step.deadline_s:g} s" if step.deadline_s is not None else "a timeout"
    # Only our SDK can tell that a tool was not waiting on a remote call.
    known = remote or step.native
    hit = Hit(
        step,
        f"{step.name} ran past {limit}",
        [(step, f"{'Still running' if step.status is Status.OPEN else 'Ended'} after {seconds:.1f} s")],
        recovered=step.status is Status.OK or (call is None and step.status is not Status.OPEN and not died(run)),
        side="environment" if remote else None if known else "unknown",
        subject=step.name,
    )
    return settle(hit, call, run) if call else hit


@only(call_errors)
@detector("tool.hang", on=Call, stability="stable", confidence=0.7, live=True, needs=["content"])
def reported_timeout(call: Call, run: Run) -> Hit | None:
    """A call's result says only that it timed out. The side is unknown: the tool may have hung, or its service."""
    trouble = call_errors(run).get(call)
    if trouble is None or trouble.kind is not Kind.TIMED_OUT:
        return None
    hit = Hit(call.step, f"{call.name} timed out", trouble.quotes(call), side="unknown", subject=call.name)
    return settle(hit, call, run)


def _answered(call: Call) -> bool:
    return all(remote.status is Status.OK for remote in call.remotes)


@once_per_run
def _calls_by_execution(run: Run) -> dict[str, Call]:
    return {step.id: call for call in run.calls for step in call.executions}


def _versioned(call: Call) -> tuple[str, int] | None:
    """The record that a result is of, and its version."""
    text = call.execution.output.whole if call.execution else None
    if not text or not ('sion"' in text or '"rev"' in text or '"generation"' in text):
        return None
    record = parse_json(text)
    if not isinstance(record, dict):
        return None
    version = next((record[name] for name in _VERSION_FIELDS if type(record.get(name)) is int), None)
    asked = parse_json(call.arguments.text)
    if version is None or (isinstance(asked, dict) and version in asked.values()):
        return None
    given = set(leaves(asked))
    ids = sorted(
        f"{name}={value}" for name, value in record.items() if name.lower().endswith("id") and _among(value, given)
    )
    return "&".join(ids) or f"{call.name}({identity(call.arguments)})", version


def _among(value: object, given: set[object]) -> bool:
    return isinstance(value, str | int) and value in given


@detector("external.stale_state_delivery", on=Run, stability="preview", confidence=0.7, needs=["content"])
def version_went_back(run: Run) -> list[Hit]:
    """A service returns a record at an older version than it has already shown in this run."""
    newest: dict[str, tuple[int, Call]] = {}
    stale: dict[str, Hit] = {}
    for call in run.calls:
        if (found := _versioned(call)) is None:
            continue
        record, version = found
        known, source = newest.get(record, (version, call))
        if version >= known:
            newest[record] = version, call
            if record in stale:
                stale[record].recovered = True
        elif source.step.end_ns <= call.step.start_ns:
            stale[record] = Hit(
                call.step,
                f"{call.name} returned version {version} of a record already seen at version {known}",
                [(source.step, source.result.text or ""), (call.step, call.result.text or "")],
                subject=call.name,
            )
    return list(stale.values())
