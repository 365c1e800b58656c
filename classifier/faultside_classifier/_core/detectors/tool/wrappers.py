"""The wrapper between model and service: what one side gave against what the other got."""

import re
from collections.abc import Iterator
from typing import Any

from faultside_classifier._core.detector import Hit, detector, only
from faultside_classifier._core.facts.call_errors import Kind, call_errors, described, exchange, is_outage
from faultside_classifier._core.facts.cuts import changed_results, shown_later
from faultside_classifier._core.facts.endings import died
from faultside_classifier._core.facts.recovery import READ_METHODS, later_success, values
from faultside_classifier._core.facts.results import is_empty, reports_error
from faultside_classifier._core.facts.values import parse
from faultside_classifier._core.prose.answers import went_badly
from faultside_classifier._core.prose.claims import acknowledges_trouble, claims_success
from faultside_classifier._core.prose.effects import changes_state, writes
from faultside_classifier._core.prose.recovery import made_good, may_have_hurt, overcome
from faultside_classifier._core.prose.results import finds_nothing, is_hollow
from faultside_collector._runs import Call, Run
from faultside_collector._steps import Content, RemoteStep, ToolStep
from faultside_collector._values import coverage, emptied, leaves, words

_NOTHING_THERE = re.compile(r"not found|no such|does not exist|nicht gefunden", re.IGNORECASE)
_MENTIONS_TROUBLE = re.compile(
    r"err|fail|fehl|unable|unavail|denied|refus|reject|cannot|can't|could ?n|\bnot\b|nicht|timeout|timed out|retry"
    r"|again|warn|stale|cache|fallback|partial|degraded|pending|queued|\b[45]\d\d\b"
    r"|offline|unreach|\bdown\b|busy|later|skip|maintenance|outage",
    re.IGNORECASE,
)
_NO_TROUBLE = re.compile(
    r"""["']\w{0,20}(?:err|fail|warn|more|next|truncated|dry)\w{0,9}["']: ?(?:null|None|false|\[\]|""|''|0)""", re.I
)
# "No" and a plural, as in "no open orders"; not "no answer", "no access" or the Spanish "no podemos".
_NONE_FOUND = re.compile(
    r"\b(?:no|0) (?:\w{1,20} )?\w{1,20}(?<!s)(?<!mo)s\b|\bkeine? .{1,40} vorhanden|no output", re.I
)
_DONE = re.compile(r"\b(?:saved|submitted|sent|created|updated|recorded|gespeichert|gesendet|erstellt)\b", re.I)
_RECEIPT = re.compile(r"""(?:["'_](?:id|ref|reference|status|state)|[a-z]Id)["']:""")
_SIGNING_IN = re.compile(r"/(?:oauth2?|auth|login|token)/?$")
_ABSENT = (404, 410)
_ALREADY_SO = (409, 412)


def _conceals(call: Call, result: Content, changes: bool) -> bool:
    """The result reads as a success. Prose that we cannot read may be the error, in another language."""
    text = result.whole
    if text is None:
        return result.text is None and result.size is not None and result.size <= 4
    if reports_error(text) or _MENTIONS_TROUBLE.search(_NO_TROUBLE.sub("", text[:2000])):
        return False
    if is_hollow(text, values(call)):
        return not any(leaf is False for leaf in leaves(parse(_NO_TROUBLE.sub('"":0', text))))
    return _reports_a_change(call, text) if changes else _reports_nothing(text)


def _reports_nothing(text: str) -> bool:
    """As against real data from somewhere else, such as a cache."""
    value = parse(text) if len(text) <= 300 else ()
    if value is None:
        return finds_nothing(text) or _NONE_FOUND.search(text) is not None
    numbers = [leaf for leaf in leaves(value) if type(leaf) in (int, float)]
    return finds_nothing(text) or (bool(numbers) and not any(numbers) and "[" not in text)


def _reports_a_change(call: Call, text: str) -> bool:
    fields = list(leaves(parse(_NO_TROUBLE.sub('"":0', text))))
    if any(field is False for field in fields):
        return claims_success(text)
    said = words(text[:400])
    past = any({f"{word}d", f"{word}ed", f"{word}{word[-1]}ed"} & said for word in words(call.name))
    if claims_success(text) or ((past or _DONE.search(text, 0, 400)) and not acknowledges_trouble(text)):
        return True
    receipt = _RECEIPT.search(text, 0, 400) and any(r.failed and _is_about(call, r) for r in call.remotes)
    if not (receipt or changes_state(call)):
        return False  # data, from a cache or from the tool's own work
    return any(field is True for field in fields[:1]) or (bool(fields) and all(" " not in str(f) for f in fields))


def _beside_the_point(call: Call, remote: RemoteStep) -> bool:
    """The tool's real work went through, and what failed was something on the side."""
    others = [other for other in call.remotes if other.protocol == "http" and not other.failed]
    if not writes(call):
        return bool(others) and remote.method != "GET"
    if any(other.method not in READ_METHODS and not _SIGNING_IN.search(_path(other)) for other in others):
        return True
    # A lookup on the way to a change may be for a setting or a flag.
    return remote.method in READ_METHODS and not _is_about(call, remote)


def _is_about(call: Call, remote: RemoteStep) -> bool:
    """The request's path shares a word with the call, as `/crates` does with `move_crate`."""
    subject = words(f"{call.name} {(call.arguments.text or '')[:1000]}")
    stems = {word[:5] for word in subject if len(word) > 2 or word.isdigit()}
    return any(word[:5] in stems for word in words(_path(remote)))


def _path(remote: RemoteStep) -> str:
    return (remote.url.partition(remote.host)[2] if remote.host else remote.url).partition("?")[0]


@only(call_errors)
@detector("tool.mistranslation", on=Call, stability="stable", confidence=0.95, live=True, needs=["remote_calls"])
def swallowed_error(call: Call, run: Run) -> Hit | None:
    """The service behind a tool fails, and the tool hands the model an empty or successful result."""
    trouble, step = call_errors(run).get(call), call.execution
    if trouble is None or trouble.kind is not Kind.HIDDEN or step is None:
        return None
    remote, raw = trouble.remote, step.raw_error
    if remote and (remote.protocol == "db" or _beside_the_point(call, remote)):
        return None
    code = (remote.code if remote else None) or (raw.code if raw else None)
    # "Nothing there" is a fair reading of a 404 on a lookup or on a deletion.
    told = call.result.text or ""
    lookup = not writes(call) or (not changes_state(call) and call.result.text is not None and _reports_nothing(told))
    if code in _ABSENT and (lookup or (remote and remote.method in (*READ_METHODS, "DELETE"))):
        return None
    denied = is_outage(code) and len(told) < 100 and _NOTHING_THERE.search(told) and str(code) not in told
    if not denied and not _conceals(call, call.result, writes(call) and code not in _ALREADY_SO):
        return None
    upstream = exchange(remote) if remote else step.raw.text or trouble.text
    shown = call.result.text
    returned = "nothing" if not shown else shown if len(shown) <= 40 else "a success"
    return Hit(
        step,
        f"{call.name} got {f'HTTP {code}' if code else 'an error'} but returned {returned} to the model",
        [(remote or step, upstream), (step, shown or "(empty result)")],
        recovered=not went_badly(run) if code in _ALREADY_SO else made_good(call, run),
        subject=call.name,
        host=remote.host if remote else None,
        error=f"HTTP {code}" if code else trouble.text,
        sent=step.raw.text or upstream,
        arrived=shown or "",
        repair="Pass the upstream error on to the model.",
        explains=[step],
    )


@only(changed_results)
@detector("tool.mistranslation", on=Call, stability="stable", confidence=0.9, live=True, needs=["content"])
def result_lost(call: Call, run: Run) -> Hit | None:
    """A tool fails or returns data, and the model is shown an empty or successful result instead."""
    step, shown = call.execution, call.delivered
    if step is None or shown is None or shown.is_error or call.delegate or step.transfer_to:
        return None
    given = step.output.text
    if emptied(step.output, shown.content) and not writes(call):
        summary = f"{call.name} returned {step.output.size} characters, but the model was shown {shown.content.size}"
        return Hit(step, summary, [(step, summary)], recovered=overcome(call, run), subject=call.name)
    if shown.content.whole is None or shown.text == given or len(shown.text) > 400:
        return None
    failed = step.failed or bool(reports_error(given))
    if failed:
        given = given or described(step.error)
        if not _conceals(call, shown.content, writes(call)) or (coverage(given, shown.text) or 0) > 0.5:
            return None
    elif given is None or is_hollow(given, values(call)) or not is_empty(shown.text) or writes(call):
        return None
    return Hit(
        step,
        f"{call.name} {'failed' if failed else 'returned data'}, but the model was shown {shown.text or 'nothing'}",
        [(step, given), (call.reader.step if call.reader else step, shown.text or "(empty result)")],
        recovered=made_good(call, run) if failed else shown_later(call),
        subject=call.name,
        sent=given,
        arrived=shown.text,
        repair="Show the model what the tool gave back, errors included.",
        explains=[step],
    )


def _differences(asked: Any, ran: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(asked, dict) and isinstance(ran, dict) and depth < 8:
        for name in asked.keys() & ran.keys():
            yield from _differences(asked[name], ran[name], str(name), depth + 1)
    elif isinstance(asked, list) and isinstance(ran, list):
        if len(asked) != len(ran):
            yield path, asked, ran
    elif isinstance(asked, str) and isinstance(ran, str):
        if asked.strip().casefold() not in ran.casefold() and "REDACTED" not in asked + ran and ran[:1] != "<":
            yield path, asked, ran
    elif type(asked) in (int, float) and (ran is None or (type(ran) in (int, float) and asked != ran)):
        yield path, asked, ran


@detector("tool.mistranslation", on=Call, stability="stable", confidence=0.8, live=True, needs=["content"])
def arguments_altered(call: Call, run: Run) -> Hit | None:
    """A tool runs with other values than the model sent. Harnesses do that on purpose too, so it needs a bad end."""
    step: ToolStep | None = call.executions[0] if call.executions else None
    asked, ran = call.request.arguments.whole if call.request else None, step.input.whole if step else None
    if (
        step is None
        or asked is None
        or ran is None
        or asked == ran
        or (call.turn and len(call.turn.calls) > 1 and not step.call_id)
    ):
        return None
    change = min(_differences(parse(asked), parse(ran)), key=lambda found: found[0], default=None)
    if change is None:
        return None
    name, before, after = change
    truncated = isinstance(before, str) and isinstance(after, str) and before.startswith(after)
    trouble = call_errors(run).get(call)
    failed = trouble and trouble.kind not in (Kind.SERVICE, Kind.HIDDEN, Kind.SANDBOX)
    failed = failed and not later_success(call, run, same_arguments=False)
    # An apology alone proves little: the right arguments may have brought bad news too.
    hurt = not trouble and may_have_hurt(step, run) and (died(run) or finds_nothing(call.result.text or "-"))
    # A call that runs in a later invocation of the agent was held for a person, who may edit it.
    reviewed = run.agent_of[step.id] is not call.agent
    return Hit(
        step,
        f"The model called {call.name} with {name}={before!r}, and it ran with {name}={after!r}",
        [(call.turn.step if call.turn else step, asked), (step, ran)],
        recovered=reviewed or not (failed or hurt or (truncated and writes(call))),
        subject=call.name,
        sent=asked,
        arrived=ran,
        repair="Run the tool with the model's arguments, or tell the model what was changed.",
        explains=[call.turn.step] if call.turn else [],
    )
