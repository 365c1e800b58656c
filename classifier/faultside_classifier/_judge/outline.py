"""A run as a judge reads it: numbered steps in order, each edge with both of its sides. All text is redacted here."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from faultside._redaction import redact_text
from faultside_collector._runs import Call, Compaction, Handoff, Run, Turn
from faultside_collector._steps import (
    AgentStep,
    ApprovalStep,
    ConstraintStep,
    Content,
    Error,
    MemoryStep,
    Message,
    OutcomeStep,
    RemoteStep,
    Status,
    Step,
    VerifierStep,
)

_SLOW_S = 10
"""Shorter durations are left out: they say nothing, and would make equal runs miss the cache."""
_LIMITS = (
    "forbidden_tools", "forbidden_paths", "grader_paths", "required_steps",
    "max_calls", "max_tokens", "max_cost_usd", "max_seconds",
)  # fmt: skip


@dataclass(slots=True, eq=False)
class Item:
    """One numbered step of the outline."""

    kind: str
    fields: dict[str, str]
    span_id: str | None
    message_index: int | None
    start_ns: int
    agent: str | None
    subject: str | None
    """The tool, host, store or agent at the far end of its edge."""
    covers: tuple[str, ...]
    """Ids of the run's steps that it stands for."""
    troubled: bool = False
    quotes: tuple[str, ...] = ()
    """What the rules quoted as evidence from it."""
    number: int = 0


def outline(run: Run) -> list[Item]:
    items = [
        *_conversation(run),
        *(_handoff(handoff) for handoff in run.handoffs),
        *(_compaction(compaction) for compaction in run.compactions),
    ]
    covered = {step_id for item in items for step_id in item.covers}
    for step in run.steps:
        if step.id not in covered:
            items.extend(_other(step, run))
    items.sort(key=lambda item: item.start_ns)
    for number, item in enumerate(items, 1):
        item.number = number
    return items


def _item(kind: str, step: Step, agent: str | None, fields: Mapping[str, Any], *, subject: str | None = None) -> Item:
    agent = agent and redact_text(agent)
    texts = {name: _text(value) for name, value in {"agent": agent, **fields}.items()}
    return Item(
        kind,
        {name: text for name, text in texts.items() if text is not None},
        step.span_id,
        step.message_index,
        step.start_ns,
        agent,
        subject and redact_text(subject),
        (step.id,),
        troubled=step.failed,
    )


def _text(value: object) -> str | None:
    """None for what was not recorded. An empty `Content` stays, since an empty result is evidence."""
    if isinstance(value, Content):
        if value.text is None:
            return None
        return redact_text(value.text) + (" [the recorder cut this short]" if value.cut else "")
    if isinstance(value, Error):
        value = ": ".join(str(part) for part in (value.type, value.code, value.message) if part) or "error"
    if value is None or value in ("", (), []):
        return None
    return redact_text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def _ending(step: Step) -> dict[str, Any]:
    seconds = (step.end_ns - step.start_ns) // 10**9
    return {
        "status": None if step.status is Status.OK else step.status.value,
        "error": step.error,
        "seconds": seconds if seconds >= _SLOW_S else None,
        "deadline_seconds": step.deadline_s,
    }


def _unless_same(content: Content, other: Content) -> Content | None:
    """A difference in JSON's spacing or order of keys is none."""
    try:
        same = content.text == other.text or json.loads(content.text or "") == json.loads(other.text or "")
    except (ValueError, RecursionError):
        same = False
    return None if same else content


def _conversation(run: Run) -> Iterator[Item]:
    # A reply or a result comes back in later prompts; it is told once, where it happened.
    told = {_identity(call.delivered) for call in run.calls if call.delivered}
    told.update(_identity(turn.step.reply) for turn in run.turns if turn.step.reply)
    for turn in run.turns:
        for message in turn.fresh:
            if message.role in ("system", "user") or _identity(message) not in told:
                yield _message(message, turn)
        yield _turn(turn)
    yield from (_call(call) for call in run.calls)


def _identity(message: Message) -> tuple[object, ...]:
    return message.role, message.text, *(request.name for request in message.requests)


def _requests(message: Message) -> str:
    return "; ".join(f"{request.name}({request.arguments.text or ''})" for request in message.requests)


def _message(message: Message, turn: Turn) -> Item:
    fields = {"role": message.role, "name": message.name, "text": message.content, "calls": _requests(message)}
    item = _item("prompt_message", turn.step, turn.agent.name, fields)
    item.covers, item.troubled = (), False
    if message.index is not None:
        item.message_index = message.index
    return item


def _turn(turn: Turn) -> Item:
    step, reply = turn.step, turn.step.reply
    tools = step.tools if turn.previous is None or turn.previous.step.tools != step.tools else None
    fields = {
        "model": None if turn.previous and turn.previous.step.model == step.model else step.model,
        "purpose": "outside the conversation" if turn.aside else None,
        "tools_offered": None if tools is None else ", ".join(tools) or "none",
        "tool_schemas": {name: schema for name, schema in (tools or {}).items() if schema} or None,
        "no_longer_shown": "\n".join(f"{message.role}: {message.text}" for message in turn.removed),
        "reasoning": reply and reply.reasoning,
        "says": reply.content if reply and (reply.text or not reply.requests) else None,
        "asks_for": reply and (", ".join(call.name for call in turn.calls) or _requests(reply)),
        "finish_reason": step.finish_reason if step.finish_reason in ("length", "content_filter") else None,
    }
    item = _item("model_call", step, step.agent or turn.agent.name, fields | _ending(step))
    item.covers += tuple(remote.id for remote in _uneventful(turn.remotes))
    return item


def _uneventful(remotes: Sequence[RemoteStep]) -> list[RemoteStep]:
    """Remote calls that went well and recorded no reply. They need no step of their own."""
    return [remote for remote in remotes if remote.status is Status.OK and remote.output.text is None]


def _request(remote: RemoteStep) -> str:
    return f"{remote.method} {remote.url or remote.host or remote.name}".strip()


def _call(call: Call) -> Item:
    fields: dict[str, Any] = {"tool": call.name, "arguments": call.arguments}
    if ran := call.execution:
        fields |= {
            "declared": ", ".join(name for name in ("irreversible", "idempotent", "polling") if getattr(ran, name)),
            "component": ran.component,
            "executions": len(call.executions) if len(call.executions) > 1 else None,
            "ran_with": _unless_same(ran.input, call.arguments),
            "upstream_gave": _unless_same(ran.raw, ran.output),
            "upstream_error": ran.raw_error,
            "returned": ran.output if not call.delivered else _unless_same(ran.output, call.delivered.content),
            **_ending(ran),
        }
    remotes = _uneventful(call.remotes)
    fields["remote_calls"] = "; ".join(f"{_request(remote)} -> {remote.code or 'ok'}" for remote in remotes)
    if call.delivered:
        fields |= {"shown_to_model": call.delivered.content, "shown_as_error": call.delivered.is_error or None}
    item = _item("tool_call", call.step, call.agent.name, fields, subject=call.name)
    item.covers, item.troubled = tuple(step.id for step in (*call.executions, *remotes)), call.failed
    return item


def _handoff(handoff: Handoff) -> Item:
    fields = {
        "to": handoff.receiver_name,
        "sent": handoff.sent,
        "received": _unless_same(handoff.received, handoff.sent),
        "arrived": handoff.arrived,
        "answer": handoff.answer,
        "shown_to_sender": _unless_same(handoff.delivered, handoff.answer),
        "answer_reached_sender": handoff.returned,
    }
    kind = "handoff_to_peer" if handoff.peer else "handoff_to_subagent"
    item = _item(kind, handoff.step, handoff.sender.name, fields | _ending(handoff.step), subject=handoff.receiver_name)
    item.troubled = item.troubled or False in (handoff.arrived, handoff.returned)
    if isinstance(handoff.step, AgentStep):
        item.covers = ()
    return item


def _compaction(compaction: Compaction) -> Item:
    declared = compaction.declared
    fields = {
        "driven_by": declared.driver if declared else None,
        "size_before": compaction.size_before,
        "size_after": compaction.size_after,
        "kept": "\n".join(compaction.kept),
        "lost": "\n".join(compaction.lost),
        "history_after": declared and declared.output,
        **(_ending(declared) if declared else {}),
    }
    item = _item("compaction", compaction.step, compaction.agent.name, fields)
    item.troubled = item.troubled or bool(compaction.lost)
    if not declared:
        # It was seen in a model call's prompt, so it happened just before that call.
        item.covers, item.start_ns = (), item.start_ns - 1
    return item


def _other(step: Step, run: Run) -> Iterator[Item]:
    owner = run.agent_of.get(step.id)
    agent = step.name if isinstance(step, AgentStep) else owner.name if owner else None
    if isinstance(step, AgentStep):
        offered = None if step.tools is None else ", ".join(step.tools)
        start = _item("agent_start", step, agent, {"input": step.input, "tools": offered})
        start.covers, start.troubled, start.start_ns = (), False, step.start_ns - 1
        end = _item("agent_end", step, agent, {"output": step.output, "limit_hit": step.limit_hit or None})
        end.fields |= _item("", step, None, _ending(step)).fields
        end.start_ns = step.end_ns
        yield from (start, end)
    elif described := _describe(step):
        kind, fields = described
        subject = step.host if isinstance(step, RemoteStep) else step.store if isinstance(step, MemoryStep) else None
        yield _item(kind, step, agent, fields | _ending(step), subject=subject)


def _describe(step: Step) -> tuple[str, dict[str, Any]] | None:
    match step:
        case RemoteStep():
            exchange = {"request": _request(step), "code": step.code, "sent": step.input, "reply": step.output}
            return "remote_call", exchange
        case MemoryStep():
            entry = {"store": step.store, "key": step.key, "version": step.revision}
            if step.write:
                return "memory_write", entry | {"value": step.input}
            return "memory_read", entry | {"query": step.input, "hit": step.hit, "value": step.output}
        case VerifierStep():
            result = {"passed": step.passed, "required": step.required, "input": step.input, "output": step.output}
            return "check", {"name": step.name, **result}
        case ConstraintStep():
            return "constraint", {"text": step.input, **{name: getattr(step, name) for name in _LIMITS}}
        case ApprovalStep():
            return "approval", {"action": step.action, "granted": step.granted}
        case OutcomeStep(run_id=None):
            return "reported_outcome", {"success": step.success, "score": step.score, "note": step.input}
    return ("harness_step", {"name": step.name}) if step.status is not Status.OK else None
