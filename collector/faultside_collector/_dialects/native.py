"""Spans from our own SDK. docs/attributes.md describes them."""

from collections.abc import Callable, Sequence
from typing import Any

from faultside import _attributes as attr
from faultside_collector._dialects.common import (
    Attributes,
    base_fields,
    count_of,
    identities,
    number_of,
    object_in,
    text_of,
    usage,
)
from faultside_collector._dialects.dialect import Dialect, Rank
from faultside_collector._dialects.errors import http_status_in
from faultside_collector._messages import finish_reason, read_messages, read_tools
from faultside_collector._spans import STATUS_ERROR, Span
from faultside_collector._steps import (
    UNRECORDED,
    AgentStep,
    ApprovalStep,
    CompactionStep,
    ConstraintStep,
    Content,
    Error,
    HandoffStep,
    MemoryStep,
    Message,
    ModelStep,
    OutcomeStep,
    RetrievalStep,
    Status,
    Step,
    ToolStep,
    VerifierStep,
)
from faultside_collector._values import parse_json, to_text

Fields = dict[str, Any]

_STATUSES = {status.value: status for status in (Status.TIMEOUT, Status.CANCELLED, Status.INTERRUPTED)}


def read_native(span: Span) -> Step:
    attributes = span.attributes
    fields = base_fields(span)
    kind = text_of(attributes, attr.KIND) or ""
    file, line = text_of(attributes, attr.CODE_FILE), count_of(attributes, attr.CODE_LINE)
    from_agent = attributes.get(attr.CALLER_KIND) == "agent"
    fields.update(
        name=text_of(attributes, attr.CALLEE_NAME) or span.name,
        input=_content(attributes, attr.INPUT, attr.TOOL_ARGUMENTS),
        output=_content(attributes, attr.OUTPUT, attr.TOOL_RESULT),
        user_id=text_of(attributes, attr.USER_ID) or fields.get("user_id"),
        alters=_strings(attributes, attr.ALTERS),
        stopped_by=text_of(attributes, attr.STOPPED_BY),
        task=text_of(attributes, attr.TASK),
        variant=text_of(attributes, attr.VARIANT),
        location=f"{file}:{line}" if file and line else file,
        edge=text_of(attributes, attr.EDGE),
        caller=text_of(attributes, attr.CALLER_NAME) if from_agent else None,
        deadline_s=number_of(attributes, attr.DEADLINE),
        span_count=count_of(attributes, attr.SPAN_COUNT),
        native=True,
    )
    if attributes.get(attr.STATUS) == Status.OPEN and span.parent_id:
        fields.update(_open_call(span))
    else:
        fields["status"], fields["error"] = _ending(span, fields.get("error"))
    # A kind from a later SDK still gives the tree its shape.
    return _READERS.get(kind, _glue)(attributes, fields)


def _open_call(beat: Span) -> Fields:
    """A heartbeat stands for its parent, which has not ended."""
    started = beat.attributes.get(attr.HEARTBEAT_START)
    return {
        "id": beat.parent_id,
        "parent_id": text_of(beat.attributes, attr.HEARTBEAT_PARENT),
        "remote_parent": beat.attributes.get(attr.HEARTBEAT_REMOTE_PARENT) is True,
        "start_ns": started if type(started) is int and 0 <= started <= beat.start_ns else beat.start_ns,
        "status": Status.OPEN,
        "error": None,
    }


def _ending(span: Span, seen: Error | None) -> tuple[Status, Error | None]:
    attributes = span.attributes
    declared = _STATUSES.get(text_of(attributes, attr.STATUS) or "")
    if span.status_code != STATUS_ERROR and declared is not Status.TIMEOUT:
        return declared or Status.OK, None
    # The common reader takes a CancelledError for no error, but past a deadline it is a timeout.
    error = seen or Error((text_of(attributes, attr.ERROR_TYPE) or "").rpartition(".")[2], span.status_message)
    error.returned = attributes.get(attr.ERROR_RETURNED) is True
    error.code = count_of(attributes, attr.ERROR_CODE) or error.code
    if (cause := attributes.get(attr.ERROR_CAUSE)) in ("arguments", "limit"):
        error.cause = cause
    return (Status.TIMEOUT if declared is Status.TIMEOUT else Status.ERROR), error


def _content(source: Attributes, slot: str, key: str) -> Content:
    text = source.get(slot, source.get(key))
    size, cut = count_of(source, slot + attr.SIZE), source.get(slot + attr.CUT) is True
    fingerprint = text_of(source, slot + attr.FINGERPRINT)
    if text is None:
        return UNRECORDED if size is None and not cut and not fingerprint else Content(None, fingerprint, size, cut)
    text = to_text(text)
    # Left in, our mark would read like a harness's notice of truncation.
    return Content(text.replace(attr.CUT_MARK, "") if cut else text, fingerprint, size, cut)


def _strings(attributes: Attributes, name: str) -> tuple[str, ...]:
    values = attributes.get(name)
    return tuple(value for value in values if isinstance(value, str)) if isinstance(values, list | tuple) else ()


def _flag(attributes: Attributes, name: str) -> bool | None:
    value = attributes.get(name)
    return value if isinstance(value, bool) else None


def _glue(attributes: Attributes, fields: Fields) -> Step:
    return Step(**fields)


def _agent(attributes: Attributes, fields: Fields) -> Step:
    error: Error | None = fields["error"]
    # Before it had `user_id`, the SDK recorded that argument like any other.
    if fields["user_id"] is None and '"user_id"' in (fields["input"].text or ""):
        fields["user_id"] = identities(object_in(fields["input"].whole), "")["user.id"]
    return AgentStep(
        **fields,
        history=_history(fields["input"]),
        limit_hit=attributes.get(attr.LIMIT_HIT) is True or (error is not None and error.cause == "limit"),
        took_over_from=text_of(attributes, attr.TOOK_OVER_FROM),
    )


def _history(given: Content) -> Sequence[Message]:
    """An agent that is called with a list of chat messages starts from them."""
    items = parse_json(given.whole)
    if isinstance(items, list) and all(isinstance(item, dict) and "role" in item for item in items):
        return read_messages(items) or ()
    return ()


def _was_queued(attributes: Attributes) -> bool:
    """Our first release wrote a background request's receipt as an empty reply. A finished Response has usage."""
    counted = attr.OUTPUT_TOKENS in attributes or attr.COVERED_OUTPUT_TOKENS in attributes
    is_response = (text_of(attributes, attr.RESPONSE_ID) or "").startswith("resp_")
    return is_response and not counted and (text_of(attributes, attr.OUTPUT_MESSAGES) or "").endswith('"parts":[]}]')


def _ran_dry(attributes: Attributes) -> bool:
    """Our first release did not mark a stream that stopped short. Straight from a client, each reply ends with why."""
    ended = (attr.FINISH_REASONS, attr.OUTPUT_TOKENS, attr.COVERED_OUTPUT_TOKENS)
    if any(name in attributes for name in ended) or attr.RESPONSE_ID not in attributes:
        return False
    left_unread = f'"faultside{attr.CUT}"' in (text_of(attributes, attr.OUTPUT_MESSAGES) or "")
    return f"/{attributes.get(attr.PROVIDER)}/resources/" in str(attributes.get(attr.CODE_FILE)) and not left_unread


def _model(attributes: Attributes, fields: Fields) -> Step:
    replies = None if _was_queued(attributes) else read_messages(attributes.get(attr.OUTPUT_MESSAGES))
    unfinished = bool(replies) and fields["status"] is Status.OK and _ran_dry(attributes)
    return ModelStep(
        **{**fields, "input": UNRECORDED, "output": UNRECORDED},
        model=text_of(attributes, attr.REQUEST_MODEL, attr.RESPONSE_MODEL),
        provider=text_of(attributes, attr.PROVIDER),
        messages=read_messages(attributes.get(attr.INPUT_MESSAGES)),
        messages_cut=fields["input"].cut,
        continues=attributes.get(attr.CONTINUES) is True,
        reply=next((reply for reply in replies or () if not reply.summary), None),
        tools=read_tools(attributes.get(attr.TOOL_DEFINITIONS)),
        finish_reason="unfinished" if unfinished else finish_reason(attributes.get(attr.FINISH_REASONS)),
        max_tokens=count_of(attributes, attr.MAX_TOKENS),
        usage=usage(
            count_of(attributes, attr.INPUT_TOKENS, attr.COVERED_INPUT_TOKENS),
            count_of(attributes, attr.OUTPUT_TOKENS, attr.COVERED_OUTPUT_TOKENS),
            count_of(attributes, attr.CACHED_TOKENS, attr.COVERED_CACHED_TOKENS),
            number_of(attributes, attr.COST),
            count_of(attributes, "gen_ai.usage.cache_creation.input_tokens", "faultside.llm.cache_write_tokens"),
        ),
    )


def _upstream(attributes: Attributes) -> Fields:
    error = None
    if kind := text_of(attributes, attr.RAW_ERROR_TYPE):
        message = text_of(attributes, attr.RAW_ERROR_MESSAGE) or ""
        code = count_of(attributes, attr.RAW_ERROR_CODE) or http_status_in(message)
        error = Error(kind.rpartition(".")[2], message, returned=True, code=code)
    return {"raw": _content(attributes, attr.RAW, attr.RAW), "raw_error": error}


def _tool(attributes: Attributes, fields: Fields) -> Step:
    schema, component = parse_json(attributes.get(attr.SCHEMA)), attributes.get(attr.COMPONENT)
    return ToolStep(
        **fields,
        call_id=text_of(attributes, attr.TOOL_CALL_ID),
        **_upstream(attributes),
        writes=_flag(attributes, attr.WRITES),
        schema=schema if isinstance(schema, dict) else None,
        irreversible=attributes.get(attr.IRREVERSIBLE) is True,
        idempotent=attributes.get(attr.IDEMPOTENT) is True,
        polling=attributes.get(attr.POLLING) is True,
        component=component if component in ("local", "external", "third_party") else None,
    )


def _handoff(attributes: Attributes, fields: Fields) -> Step:
    return HandoffStep(
        **fields,
        sender=fields["caller"],
        receiver=text_of(attributes, attr.TRANSFER_TARGET),
        peer=attributes.get(attr.TRANSFER_MODE) == "pass_control",
    )


def _memory(attributes: Attributes, fields: Fields) -> Step:
    revision = attributes.get(attr.MEMORY_REVISION)
    return MemoryStep(
        **fields,
        write=attributes[attr.KIND] == "memory_write",
        store=text_of(attributes, attr.MEMORY_STORE) or fields["name"],
        key=text_of(attributes, attr.MEMORY_KEY),
        revision=revision if type(revision) in (int, float, str) else None,
        age_s=number_of(attributes, attr.MEMORY_AGE),
        hit=_flag(attributes, attr.MEMORY_HIT),
        fingerprint=text_of(attributes, attr.MEMORY_FINGERPRINT),
        **_upstream(attributes),
    )


def _retrieval(attributes: Attributes, fields: Fields) -> Step:
    found = parse_json(attributes.get(attr.DOCUMENTS))
    listed = isinstance(found, list) and all(isinstance(document, dict) for document in found)
    documents = [_content(document, "faultside", "content") for document in found] if listed else None
    return RetrievalStep(**fields, documents=documents, **_upstream(attributes))


def _compaction(attributes: Attributes, fields: Fields) -> Step:
    return CompactionStep(
        **fields,
        driver="model" if attributes.get(attr.DRIVER) == "model" else "harness",
        size_before=count_of(attributes, attr.SIZE_BEFORE),
        size_after=count_of(attributes, attr.SIZE_AFTER),
        kept=_strings(attributes, attr.KEPT),
        lost=_strings(attributes, attr.LOST),
        unpaired=count_of(attributes, attr.UNPAIRED),
    )


def _verifier(attributes: Attributes, fields: Fields) -> Step:
    required = attributes.get(attr.REQUIRED) is not False
    return VerifierStep(**fields, passed=_flag(attributes, attr.PASSED), required=required)


def _constraint(attributes: Attributes, fields: Fields) -> Step:
    prefix = attr.CONSTRAINT
    return ConstraintStep(
        **fields,
        constraint_id=text_of(attributes, prefix + "id") or fields["id"],
        forbidden_tools=_strings(attributes, prefix + "forbidden_tools"),
        forbidden_paths=_strings(attributes, prefix + "forbidden_paths"),
        grader_paths=_strings(attributes, prefix + "grader_paths"),
        required_steps=_strings(attributes, prefix + "required_steps"),
        max_calls=count_of(attributes, prefix + "max_calls"),
        max_tokens=count_of(attributes, prefix + "max_tokens"),
        max_cost_usd=number_of(attributes, prefix + "max_cost_usd"),
        max_seconds=number_of(attributes, prefix + "max_seconds"),
        max_repeats=count_of(attributes, prefix + "max_repeats"),
        enforce=attributes.get(prefix + "enforce") is True,
        critical=attributes.get(prefix + "critical") is True,
    )


def _approval(attributes: Attributes, fields: Fields) -> Step:
    return ApprovalStep(
        **fields,
        action=text_of(attributes, attr.APPROVAL + "action"),
        granted=attributes.get(attr.APPROVAL + "granted") is not False,
        approver=text_of(attributes, attr.APPROVAL + "approver"),
        arguments=_content(attributes, attr.APPROVED_ARGUMENTS, attr.APPROVED_ARGUMENTS),
    )


def _outcome(attributes: Attributes, fields: Fields) -> Step:
    success = _flag(attributes, attr.OUTCOME + "success")
    if success is None:
        return Step(**fields)
    run_id = text_of(attributes, attr.OUTCOME + "run_id")
    score = number_of(attributes, attr.OUTCOME + "score")
    return OutcomeStep(**fields, success=success, score=score, run_id=run_id and run_id.lower())


_READERS: dict[str, Callable[[Attributes, Fields], Step]] = {
    "agent": _agent,
    "llm": _model,
    "tool": _tool,
    "handoff": _handoff,
    "memory_read": _memory,
    "memory_write": _memory,
    "retrieval": _retrieval,
    "compaction": _compaction,
    "verifier": _verifier,
    "constraint": _constraint,
    "approval": _approval,
    "outcome": _outcome,
}

DIALECT = Dialect(read_native, (attr.KIND,), rank=Rank.NATIVE)
