"""Things that happen at an instant, and facts added to the current call."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Unpack

from opentelemetry import context, trace
from opentelemetry.context import Context

from faultside import _attributes as attr
from faultside import _recording
from faultside._blocks import record_on, run_id_of
from faultside._content import label
from faultside._facts import Facts, amount, checked, count
from faultside._recording import Plan, Recording
from faultside._runs import MAX_CONSTRAINTS, Run, digest
from faultside._state import UsageError, report, settings, tracer

_MAX_NAMES = 256
_MAX_CONSTRAINT = 4_000

_Fields = dict[str, tuple[Callable[[Any], object], object]]


class _Constraint(Recording):
    kind = "constraint"
    edge = "model-owner"


class _Approval(Recording):
    kind = "approval"
    edge = "model-owner"
    facts = frozenset({"arguments"})

    def record_arguments(self, arguments: object) -> None:
        if arguments is not None:
            self.put(attr.APPROVED_ARGUMENTS, arguments)


class _Outcome(Recording):
    kind = "outcome"
    edge = "model-grader"


def record(**facts: Unpack[Facts]) -> None:
    """Add facts that a decorator cannot see to the innermost open call. Outside any call, it does nothing."""
    if call := _recording.current():
        record_on(call, facts)


def run_id() -> str | None:
    """The id of the current run, for `outcome(run_id=...)` and `/api/runs/{run_id}`. None outside a run."""
    return run_id_of(trace.get_current_span())


def constraint(
    text: str,
    *,
    id: str | None = None,
    critical: bool = False,
    forbidden_tools: Iterable[str] = (),
    forbidden_paths: Iterable[str] = (),
    grader_paths: Iterable[str] = (),
    required_steps: Iterable[str] = (),
    max_calls: int | None = None,
    max_tokens: int | None = None,
    max_cost_usd: float | None = None,
    max_seconds: float | None = None,
    max_repeats: int | None = None,
    require_approval: bool | None = None,
    enforce: bool | Literal["refuse"] = False,
) -> None:
    """Declare a rule that the current agent must keep. Give `text` as the model is told it.

    Compactions are checked for the text. The keywords make the rule checkable against what the agent does.

    With `enforce=True`, the decorated call that would break it raises `Stopped` instead of running. With
    `enforce="refuse"`, a tool returns a refusal that the model can read. `require_approval` stops an irreversible tool
    that nobody has approved, and is the default for an enforced constraint with nothing else to check.
    """
    fields: _Fields = {
        "id": (label, id),
        "critical": (bool, critical or None),
        "forbidden_tools": (_names, forbidden_tools or None),
        "forbidden_paths": (_names, forbidden_paths or None),
        "grader_paths": (_names, grader_paths or None),
        "required_steps": (_names, required_steps or None),
        "max_calls": (count, max_calls),
        "max_tokens": (count, max_tokens),
        "max_cost_usd": (amount, max_cost_usd),
        "max_seconds": (amount, max_seconds),
        "max_repeats": (count, max_repeats),
    }
    checks = [name for name, (_, value) in fields.items() if value is not None and name not in ("id", "critical")]
    if require_approval is None:
        require_approval = bool(enforce) and not checks
    fields |= {"require_approval": (bool, require_approval or None), "enforce": (_enforcement, enforce or None)}
    try:
        run, given = _checked(_Constraint, fields)
        if run is None:
            return
        if isinstance(text, str):
            key = b"" if settings.capture_content else run.key
            name = given.setdefault("id", digest(text.encode("utf-8", "replace"), 4, key).hex())
            if len(run.constraints) < MAX_CONSTRAINTS:
                run.constraints[name] = text[:_MAX_CONSTRAINT]
        if enforce:
            from faultside import _guards  # Most apps never need it, and `import faultside` must be short.

            limits = {check: given[check] for check in checks if check != "required_steps"}
            rule = str(text)[:_MAX_CONSTRAINT]
            guard = _guards.Guard(given.get("id") or label(rule), rule, enforce == "refuse", require_approval, **limits)
            _guards.enforce(guard, run, _recording.current())
    except Exception as error:
        report(error)
    else:
        _emit(_Constraint, attr.CONSTRAINT, given, {"input": text})


def approval(
    action: str | None = None,
    *,
    granted: bool = True,
    approver: str | None = None,
    arguments: Mapping[str, object] | str | None = None,
) -> None:
    """Record that a person allowed or refused the tool named `action`; with no name, any tool.

    `arguments` are those that the person saw, by name or as the model's JSON.
    """
    fields: _Fields = {"action": (_name, action), "granted": (bool, bool(granted)), "approver": (label, approver)}
    try:
        run, given = _checked(_Approval, fields)
        if run is None:
            return
        from faultside import _guards

        by_name = None if arguments is None else checked("arguments", _by_name, arguments)
        _guards.note_approval(run, given.get("action"), bool(granted), by_name)
    except Exception as error:
        report(error)
    else:
        _emit(_Approval, attr.APPROVAL, given, {"arguments": by_name})


def outcome(success: bool, *, score: float | None = None, note: str | None = None, run_id: str | None = None) -> None:
    """Report how the current run really went or, with `run_id`, how an earlier one did."""
    fields: _Fields = {"success": (bool, bool(success)), "score": (_score, score)}
    token = None
    current = trace.get_current_span()
    if run_id is not None and (run_id != run_id_of(current) or not current.is_recording()):
        fields["run_id"] = (_run_id, run_id)
        # In a trace of its own, or it would become part of whichever run is current.
        token = context.attach(_always_sampled())
    try:
        run, given = _checked(_Outcome, fields)
    except Exception as error:
        report(error)
    else:
        if run is not None:
            _emit(_Outcome, attr.OUTCOME, given, {} if note is None else {"input": note})
    finally:
        if token is not None:
            context.detach(token)


def _always_sampled() -> Context:
    """A sampler follows the parent's flag, or else keeps the traces whose ids end in the lowest 64-bit numbers."""
    unique = int.from_bytes(os.urandom(8)) | 1
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    parent = trace.SpanContext(trace_id=unique << 64, span_id=unique, is_remote=True, trace_flags=flags)
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _checked(kind: type[Recording], fields: _Fields) -> tuple[Run | None, dict[str, Any]]:
    """The current run, and the fields that were given. No run if nothing is traced and no agent is open."""
    span = trace.get_current_span()
    trace_id = span.get_span_context().trace_id
    if not trace_id and _recording.current() is None:
        if tracer() is None and not fields.get("enforce", (None, None))[1]:
            return None, {}
        remedy = "pass run_id=" if kind is _Outcome else "call it inside an agent"
        raise UsageError(f"{kind.kind}() was called outside a run, and has no effect: {remedy}")
    given = {name: checked(name, convert, value) for name, (convert, value) in fields.items() if value is not None}
    return _recording.run_in(context.get_current(), trace_id, register=span.is_recording()), given


def _emit(kind: type[Recording], prefix: str, given: dict[str, Any], facts: dict[str, object]) -> None:
    attributes = {attr.KIND: kind.kind, attr.EDGE: kind.edge}
    attributes |= {attr.CALLEE_KIND: kind.edge.removeprefix("model-"), attr.CALLEE_NAME: kind.kind}
    attributes |= {prefix + name: value for name, value in given.items()}
    if call := _recording.start(Plan(kind, kind.kind, attributes)):
        call.record(facts)
        call.close()


def _enforcement(value: Any) -> bool:
    if isinstance(value, str) and value != "refuse":
        raise ValueError('True, False or "refuse"')
    return True


def _name(value: Any) -> str:
    return label(getattr(value, "__name__", value))


def _names(values: Any) -> list[str]:
    # One name where a list was meant would otherwise be read letter by letter.
    return [_name(value) for value in ([values] if isinstance(values, str) else values)][:_MAX_NAMES]


def _by_name(arguments: Any) -> dict[str, object]:
    try:
        return dict(json.loads(arguments).items() if isinstance(arguments, str) else arguments.items())
    except (ValueError, AttributeError):
        raise ValueError("a mapping or a JSON object") from None


def _score(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("a finite number")
    return float(value)


def _run_id(value: Any) -> str:
    if not re.fullmatch("[0-9a-fA-F]{32}", value):
        raise ValueError("32 hex digits, as faultside.run_id() gives")
    return str(value).lower()
