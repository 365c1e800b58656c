"""Things that happen at an instant, and facts added to the current call."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from opentelemetry import context, trace
from opentelemetry.context import Context

from faultside import _attributes as attr
from faultside import _recording
from faultside._blocks import run_id_of
from faultside._content import label
from faultside._facts import Facts, amount, checked, count
from faultside._recording import Plan, Recording
from faultside._runs import MAX_CONSTRAINTS, digest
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
            self.put(attr.APPROVED_ARGUMENTS, checked("arguments", _by_name, arguments))


class _Outcome(Recording):
    kind = "outcome"
    edge = "model-grader"


def record(**facts: Unpack[Facts]) -> None:
    """Add facts that a decorator cannot see to the innermost open call. Outside any call, it does nothing."""
    if call := _recording.current():
        call.record(facts)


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
) -> None:
    """Declare a rule that the current agent must keep. Give `text` as the model is told it.

    Compactions are checked for the text. The keywords make the rule checkable against what the agent does.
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
    }
    if call := _start(_Constraint, attr.CONSTRAINT, fields):
        call.record({"input": text})
        if isinstance(text, str):
            key = b"" if settings.capture_content else call.run.key
            derived = digest(text.encode("utf-8", "replace"), 4, key).hex()
            name = call.known(attr.CONSTRAINT + "id") or call.attributes.setdefault(attr.CONSTRAINT + "id", derived)
            if len(call.run.constraints) < MAX_CONSTRAINTS:
                call.run.constraints[name] = text[:_MAX_CONSTRAINT]
        call.close()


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
    if call := _start(_Approval, attr.APPROVAL, fields):
        call.record({"arguments": arguments})
        call.close()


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
        if call := _start(_Outcome, attr.OUTCOME, fields):
            if note is not None:
                call.record({"input": note})
            call.close()
    finally:
        if token is not None:
            context.detach(token)


def _always_sampled() -> Context:
    """A sampler follows the parent's flag, or else keeps the traces whose ids end in the lowest 64-bit numbers."""
    unique = int.from_bytes(os.urandom(8)) | 1
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    parent = trace.SpanContext(trace_id=unique << 64, span_id=unique, is_remote=True, trace_flags=flags)
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _start(kind: type[Recording], prefix: str, fields: _Fields) -> Recording | None:
    try:
        if tracer() is None:
            return None
        if "run_id" not in fields and not trace.get_current_span().get_span_context().is_valid:
            remedy = "pass run_id=" if kind is _Outcome else "call it inside an agent"
            raise UsageError(f"{kind.kind}() was called outside a run, and is not recorded: {remedy}")
        attributes = {attr.KIND: kind.kind, attr.EDGE: kind.edge}
        attributes |= {attr.CALLEE_KIND: kind.edge.removeprefix("model-"), attr.CALLEE_NAME: kind.kind}
        for name, (convert, value) in fields.items():
            if value is not None:
                attributes[prefix + name] = checked(name, convert, value)
    except Exception as error:
        report(error)
        return None
    call = _recording.start(Plan(kind, kind.kind, attributes))
    return call if call and call.live else None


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
