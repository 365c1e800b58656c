"""One call, from the start of its span to the end. Each kind of call is a subclass, in `_kinds`.

No method that the wrappers use lets an error of ours out, except in strict mode.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar

from opentelemetry import context, trace
from opentelemetry.context import Context

from faultside import _attributes as attr
from faultside import _facts, _failures, _heartbeat, _shapes
from faultside._content import capture, plain_json, safe_text
from faultside._failures import Failure
from faultside._redaction import is_secret_name
from faultside._runs import Run, run_of, runs
from faultside._state import UsageError, process, report, settings, tracer
from faultside._target import Target
from faultside._values import Copier, is_opaque, response_body, to_json

CALL = context.create_key("faultside-call")
"""The innermost open `Recording`."""
IDENTITY = context.create_key("faultside-identity")
"""The attributes that the enclosing agent passes on to its calls. It may be in another process."""
(_SPAN,) = trace.set_span_in_context(trace.INVALID_SPAN, Context())
"""Knowing its key saves copying the context three times for each call."""

_NO_TRACER = trace.NoOpTracer()
_LABELS = ("conversation_id", "user_id", "task", "variant")
_COMMON_FACTS = frozenset({"input", "output", "error", "status", "deadline", *_LABELS})
_MAX_ERROR_BYTES = 2_000
_MAX_EXCHANGES = 8
_MAX_IN_HEARTBEAT = 1_000
_MAX_STACK_BYTES = 16_000


@dataclass(slots=True)
class Plan:
    """What every call of one decorated function has in common."""

    kind: type[Recording]
    span_name: str
    attributes: dict[str, Any]
    target: Target | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


def current() -> Recording | None:
    call = context.get_value(CALL)
    return call if isinstance(call, Recording) else None


def caller_attributes(outer: Context) -> Any:
    return outer.get(IDENTITY) or {
        attr.CALLER_KIND: "owner",
        attr.CALLER_NAME: settings.service,
        attr.CALLER_VERSION: settings.version,
    }


def start(plan: Plan, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None) -> Recording | None:
    """Start a call's span, without making it current. None if nothing would record it and nothing could stop it."""
    try:
        active = tracer()
        if active is None and not (plan.kind.holds_guards or (process.hooks and current())):
            return None
        call = plan.kind(plan, active or _NO_TRACER)
    except Exception as error:
        report(error)
        return None
    arguments = None
    if call.live and plan.target is not None:
        try:
            call.passed = args, kwargs
            call.begin(arguments := plan.target.arguments(args, kwargs or {}))
        except Exception as error:
            if settings.strict:
                call.close()
            report(error)
    if process.hooks:
        call.consult_hooks(arguments)
    return call


def run_in(outer: Context, trace_id: int, *, register: bool) -> Run:
    """The run that a span belongs to. One that is not recorded is known only to the calls beneath it."""
    parent: Any = outer.get(CALL)
    if parent is not None and parent.run.trace_id == trace_id:
        run: Run = parent.run
        return run
    return run_of(trace_id) if register else runs.get(trace_id) or Run(trace_id)


class Recording:
    kind: ClassVar[str]
    edge: ClassVar[str]
    callee_kind: ClassVar[str]
    operation: ClassVar[str | None] = None
    """Its `gen_ai.operation.name`, where the conventions have one."""
    span_kind: ClassVar[trace.SpanKind] = trace.SpanKind.INTERNAL
    facts: ClassVar[frozenset[str]] = frozenset()
    """What `record()` takes for this kind, beyond the common facts."""
    text_keys: ClassVar[Mapping[str, str]] = {}
    """Where a value's text goes, if the conventions have a name for it."""
    reads_returned_errors: ClassVar[bool] = False
    replayed_slots: ClassVar[tuple[str, ...]] = (attr.OUTPUT, attr.RAW)
    """The values whose types replay needs."""
    holds_guards: ClassVar[bool] = False
    """It is opened even with no provider, since a constraint that is enforced within it needs a place."""

    # Defaults live on the class, so that an ordinary call does not pay for setting them.
    failure: Failure | None = None
    has_output = False
    told_output: object = None
    exchanges: tuple[dict[str, Any], ...] = ()
    passed: tuple[tuple[Any, ...], dict[str, Any] | None] | None = None
    suspended = False
    """A generator or stream that waits for its consumer."""
    resumed = False
    last_beat_ns = 0
    guards: Mapping[str, Any] = MappingProxyType({})
    admitted = False
    """The guards have counted it."""
    instead: Callable[[], Any] | None = None
    """Runs in place of the body."""
    closing: Callable[[], None] | None = None

    def __init__(self, plan: Plan, active: trace.Tracer) -> None:
        outer = context.get_current()
        parent: Any = outer.get(CALL)
        self.plan = plan
        self.outer = outer
        self.parent: Recording | None = parent
        caller: Any = outer.get(IDENTITY) or caller_attributes(outer)
        self.declared = {attr.CALLEE_VERSION: settings.version, **caller, **plan.attributes}
        self.attributes: dict[str, Any] = {}
        """What was learned since the start. It goes on the span in one piece, at the end."""
        self.start_ns = now = time.time_ns()
        self.span = span = active.start_span(plan.span_name, outer, self.span_kind, self.declared, start_time=now)
        self.inner = Context(outer | {_SPAN: span, CALL: self})
        recorded, trace_id = span.is_recording(), span.get_span_context().trace_id
        joins = parent is not None and parent.run.trace_id == trace_id
        run: Run = parent.run if joins else run_in(outer, trace_id, register=recorded)
        self.run = run
        self.live = recorded or (run.guards is not None and run.guards.enforcing)
        if self.live:
            next(run.spans)
            self.opened()
            _heartbeat.watch(self)

    @classmethod
    def declare(cls, name: str, target: Target | None, options: dict[str, Any]) -> dict[str, Any]:
        """Fixed attributes of this kind. Options that are not plain facts are taken out of `options` here."""
        return {}

    def opened(self) -> None:
        """The span has started."""

    def begin(self, arguments: dict[str, Any]) -> None:
        """A decorated function was called with these."""
        if len(arguments) > 1:
            arguments = {name: value for name, value in arguments.items() if not is_opaque(value)}
        if len(arguments) == 1 and not is_secret_name(*arguments):
            self.record_input(*arguments.values())
        elif arguments:
            self.record_input(arguments)

    def record_input(self, value: object) -> None:
        self.put(attr.INPUT, value)

    def record_output(self, value: object, *, cut: bool = False) -> None:
        self.put(attr.OUTPUT, value, cut=cut)
        if self.reads_returned_errors and self.failure is None and (failure := _failures.returned(value)):
            self.failure = failure
            self.attributes[attr.ERROR_RETURNED] = True

    def record_raw(self, value: object) -> None:
        self.put(attr.RAW, value)
        if settings.capture_content and response_body(value) is not None and (exchange := _shapes.exchange(value)):
            body = None if attr.RAW + attr.CUT in self.attributes else self.attributes[attr.RAW]
            # The latest body is in the span already.
            self.attributes[attr.EXCHANGES] = to_json([*self.exchanges, exchange])
            self.exchanges = (*self.exchanges, {**exchange, "body": body})[1 - _MAX_EXCHANGES :]
        elif self.exchanges:
            self.attributes[attr.EXCHANGES] = to_json(self.exchanges)
        # Only the last upstream result counts: a wrapper may retry.
        for key in (attr.RAW_ERROR_TYPE, attr.RAW_ERROR_MESSAGE, attr.RAW_ERROR_CODE):
            self.attributes.pop(key, None)
        if failure := _failures.returned(value):
            self.attributes[attr.RAW_ERROR_TYPE] = failure.type
            self.attributes[attr.RAW_ERROR_MESSAGE] = error_text(failure)
            if failure.code:
                self.attributes[attr.RAW_ERROR_CODE] = failure.code

    def record_error(self, error: BaseException | str | None) -> None:
        if isinstance(error, BaseException):
            self.raised(error)
        elif error is not None:
            self.failure = Failure("error", str(error)[: 2 * _MAX_ERROR_BYTES])

    def raised(self, error: BaseException) -> None:
        status = _failures.status_of(error)
        if status == "cancelled" and time.time_ns() >= self.deadline_ns():
            # asyncio enforces a timeout by cancelling.
            status = "timeout"
        if status in ("error", "timeout"):
            self.failure = _failures.raised(error)
            self.attributes.pop(attr.ERROR_RETURNED, None)
            if _failures.is_limit(error):
                self.attributes[attr.ERROR_CAUSE] = "limit"
        if status not in ("ok", "error"):
            self.attributes.setdefault(attr.STATUS, status)

    def collector(self) -> Yields:
        return Yields(self)

    def finish(self) -> None:
        """Last additions, once everything else is known."""

    def consult_hooks(self, arguments: dict[str, Any] | None) -> None:
        for hook in process.hooks:
            try:
                if self.instead is None:
                    hook(self, arguments)
            except Exception as error:
                report(error)

    def answer_with(self, instead: Callable[[], Any], *, awaited: bool = False) -> None:
        """Keep the body from running. A `with` block's can be kept from running only by an exception."""

        async def later() -> Any:
            return instead()

        self.instead = later if awaited else instead

    def record(self, facts: Mapping[str, Any]) -> None:
        for name, value in facts.items() if self.live else ():
            try:
                self._record(name, value)
            except Exception as error:
                report(error)

    def _record(self, name: str, value: Any) -> None:
        if name not in _COMMON_FACTS and name not in self.facts:
            accepted = ", ".join(sorted(_COMMON_FACTS | self.facts))
            raise UsageError(f"record({name}=...) does not apply to {self.kind}, which takes: {accepted}")
        if special := getattr(self, f"record_{name}", None):
            special(value)
            if name == "output":
                self.has_output, self.told_output = True, value
        elif value is not None:
            key, value = _facts.attribute(name, value)
            self.attributes[key] = value
            if name in _LABELS and isinstance(identity := self.inner.get(IDENTITY), dict):
                identity[key] = value
            if name == "conversation_id":
                self.run.belongs_to(value)

    def put(self, slot: str, value: object, *, cut: bool = False) -> None:
        attributes = self.attributes
        key = self.text_keys.get(slot, slot)
        if not cut and key not in attributes and (text := plain_json(value)) is not None:
            attributes[key] = text
            return
        text, size, cut, fingerprint = capture(value, self.run, cut=cut)
        shape = _shapes.shape_text(value) if text is not None and not cut and slot in self.replayed_slots else None
        if text is not None and not cut and shape is None and key not in attributes:
            attributes[key] = text
            return
        names = (key, slot + attr.SIZE, slot + attr.CUT, slot + attr.FINGERPRINT, slot + attr.TYPE)
        for name, fact in zip(names, (text, size, cut or None, fingerprint, shape), strict=True):
            if fact is None:
                attributes.pop(name, None)
            else:
                attributes[name] = fact

    def known(self, key: str) -> Any:
        return self.attributes.get(key, self.declared.get(key))

    def deadline_ns(self) -> float:
        deadline = self.known(attr.DEADLINE)
        return float("inf") if deadline is None else self.start_ns + float(deadline) * 1e9

    def follow(self, result: Any) -> Any:
        """End the call with its result, or hand back a stand-in that ends it later. A recorded output is kept."""
        try:
            if self.live and not self.has_output:
                self.record_output(result)
            elif self.live and result is not self.told_output:
                # The app chose what the record shows, so what it returned stays out of it.
                self.attributes[attr.OUTPUT + attr.TYPE] = _shapes.UNKNOWN
        except Exception as error:
            report(error)
        finally:
            self.close()
        return result

    def fail(self, error: BaseException) -> None:
        try:
            if self.live:
                self.raised(error)
        except Exception as own:
            report(own)
        finally:
            self.close()

    def close(self) -> None:
        if not self.live:
            return
        self.live = False
        _heartbeat.unwatch(self)
        try:
            try:
                self.finish()
                if self.failure is not None:
                    self._write_failure(self.failure)
                if self.parent is None:
                    self._count_spans()
                self.write(self.span, self.attributes)
                if self.closing is not None:
                    self.closing()
            finally:
                # The context refers back to us and the failure holds frames: neither should wait for the collector.
                self.inner = self.outer
                self.failure = self.passed = self.instead = self.closing = self.told_output = None
                self.span.end()
        except Exception as error:
            report(error)

    def announce(self, now_ns: int, *, whole: bool) -> None:
        """Send a heartbeat. Only one that may be the call's last word is `whole`: long values wait for its own span."""
        if (active := tracer()) is None or not self.live:
            return
        attributes = {**self.declared, **self.attributes, attr.STATUS: "open", attr.HEARTBEAT_START: self.start_ns}
        # Without these, other backends do not count a heartbeat as one more call.
        for key in (attr.OPERATION, attr.INPUT_TOKENS, attr.OUTPUT_TOKENS, attr.CACHED_TOKENS):
            attributes.pop(key, None)
        if not whole:
            self._abridge(attributes)
        parent = trace.get_current_span(self.outer).get_span_context()
        if parent.is_valid:
            attributes[attr.HEARTBEAT_PARENT] = trace.format_span_id(parent.span_id)
            attributes[attr.HEARTBEAT_REMOTE_PARENT] = parent.is_remote
        beneath = trace.set_span_in_context(self.span, self.outer)
        span = active.start_span(f"heartbeat {self.plan.span_name}", beneath, start_time=now_ns)
        self.write(span, attributes)
        span.end(now_ns)

    def _abridge(self, attributes: dict[str, Any]) -> None:
        for key in (attr.INPUT_MESSAGES, attr.OUTPUT_MESSAGES, attr.TOOL_DEFINITIONS, attr.DOCUMENTS, attr.EXCHANGES):
            attributes.pop(key, None)
        for slot in (attr.INPUT, attr.OUTPUT, attr.RAW):
            key = self.text_keys.get(slot, slot)
            if len(attributes.get(key, "")) > _MAX_IN_HEARTBEAT:
                attributes[key] = attributes[key][:_MAX_IN_HEARTBEAT] + attr.CUT_MARK
                attributes[slot + attr.CUT] = True

    def write(self, span: trace.Span, attributes: dict[str, Any]) -> None:
        span.set_attributes(attributes)
        for key, value in attributes.items():
            if type(value) is str and len(value) > process.longest_kept:
                self._check_kept(span, key, value)

    def _check_kept(self, span: trace.Span, key: str, text: str) -> None:
        """The provider may have a length limit of its own, and its cut must not pass for the harness's either."""
        if len(getattr(span, "attributes", {}).get(key, text)) == len(text):
            process.longest_kept = len(text)
            return
        for slot in (attr.INPUT, attr.OUTPUT, attr.RAW):
            if key == self.text_keys.get(slot, slot):
                span.set_attribute(slot + attr.CUT, True)

    def _count_spans(self) -> None:
        if getattr(self.span, "parent", True) is None:
            runs.pop(self.run.trace_id, None)
            if process.watched and self.run.countable:
                self.attributes[attr.SPAN_COUNT] = next(self.run.spans)

    def _write_failure(self, failure: Failure) -> None:
        if self.attributes.get(attr.STATUS) in ("ok", "cancelled", "interrupted"):
            self.attributes.pop(attr.ERROR_RETURNED, None)
            return
        message = error_text(failure)
        self.attributes[attr.ERROR_TYPE] = failure.type
        if failure.code:
            self.attributes[attr.ERROR_CODE] = failure.code
        self.span.set_status(trace.Status(trace.StatusCode.ERROR, message or None))
        if failure.exception is not None:
            stack = _failures.stack_trace(failure.exception, with_messages=settings.capture_content)
            event = {
                "exception.type": failure.type,
                "exception.message": message,
                "exception.stacktrace": safe_text(stack, _MAX_STACK_BYTES)[0],
            }
            self.span.add_event("exception", event)


def error_text(failure: Failure) -> str:
    """Error messages quote arguments and results, so they are content."""
    text = failure.message if settings.capture_content else _failures.provider_code(failure.exception)
    return safe_text(text, _MAX_ERROR_BYTES)[0]


class Yields:
    """Gathers what a generator yields as its call's output: text joined, anything else as a list."""

    def __init__(self, call: Recording) -> None:
        self._call = call
        self._copier = Copier(settings.max_value_bytes, hide_secrets=settings.capture_content)
        self._items: list[Any] = []

    def add(self, item: object) -> None:
        if self._copier.spent:
            self._copier.cut = True
        else:
            self._items.append(self._copier.copy(item))

    def deliver(self, *, complete: bool) -> None:
        items = self._items
        text = bool(items) and all(type(item) is str for item in items)
        self._call.record_output("".join(items) if text else items, cut=self._copier.cut or not complete)
