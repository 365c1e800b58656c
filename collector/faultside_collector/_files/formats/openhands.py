"""OpenHands: a list of events, bare or as the `history` of a benchmark's `output.jsonl`.

Before version 1 the events are actions and observations. Since then they are those of its SDK, each with a `kind`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from faultside_collector._files import values
from faultside_collector._files.entries import (
    add_message,
    failed_model_call,
    request,
    settle_ending,
    with_unlogged_results,
)
from faultside_collector._files.format import Format, LineFormat
from faultside_collector._files.messages import merge, read_tools, read_usage, result_of, text_of
from faultside_collector._files.problems import BadInput
from faultside_collector._files.transcript import Ending, Entry, Transcript
from faultside_collector._files.values import Json, first
from faultside_collector._messages import finish_reason
from faultside_collector._steps import UNRECORDED, Content, Error, Message

_SERVICE = "openhands"
_SOURCES = ("agent", "user", "environment", "hook")
_NOT_CALLS = ("null", "recall", "change_agent_state", "start", "loop_recovery")
_HALTED = ("stopped", "paused", "awaiting_user_confirmation")
_LIMITS = ("reached maximum", "MaxIterationsReached", "MaxBudgetReached")


def _is_event(record: Any) -> bool:
    if not (isinstance(record, dict) and "id" in record):
        return False
    if "kind" in record:
        return record.get("source") in _SOURCES and "timestamp" in record
    return {"action", "args"} <= record.keys() or {"observation", "extras"} <= record.keys()


def _continues(record: Json, so_far: Sequence[Json]) -> bool:
    return _is_event(record) and record["id"] != so_far[0]["id"]


def _history(record: Json) -> list[Any]:
    """The oldest versions list pairs of an action and its observation."""
    history = record.get("history")
    listed = history if isinstance(history, list) else []
    return [event for item in listed for event in (item if isinstance(item, list) else [item])]


def _is_result(record: Json) -> bool:
    return ("test_result" in record and "history" in record) or any(map(_is_event, _history(record)[:2]))


def _read_events(events: list[Json]) -> Iterator[Transcript]:
    if len(events) == 1:
        raise BadInput("one OpenHands event by itself; join a session's first: cat events/*.json > session.jsonl")
    if all(values.amount(event["id"]) is not None for event in events):
        events = sorted(events, key=lambda event: values.count(event["id"]))
    yield _Log(events).transcript(None)


def _read_result(record: Json) -> Iterator[Transcript]:
    log = _Log(values.objects(_history(record), "history"))
    if record.get("error") and not log.stopped:
        log.die(values.error("Error", record["error"]), len(record.get("history") or ()))
    transcript = log.transcript(values.name(record.get("instance_id")))
    about, result = values.mapping(record.get("metadata")), values.mapping(record.get("test_result"))
    resolved = first(values.mapping(record.get("report") or result.get("report")) | record, "resolved")
    transcript.task, transcript.passed = transcript.id, resolved if isinstance(resolved, bool) else None
    transcript.variant = values.name(values.mapping(about.get("llm_config") or about.get("llm")).get("model"))
    transcript.cost_usd = values.amount(values.mapping(record.get("metrics")).get("accumulated_cost"))
    yield transcript


def _exited_badly(about: Json) -> bool:
    return values.exit_code(about.get("exit_code")) not in (0, -1)  # -1 is for a command that was left running


class _Log:
    def __init__(self, events: list[Json]) -> None:
        self.stopped: Ending | None = None
        self._entries: list[Entry] = []
        self._tools: Any = None
        self._calls: dict[str, str | None] = {}
        """The id of the call that each action was, by the action's id."""
        self._reply: tuple[Any, Message] | None = None
        for index, event in enumerate(events):
            before = len(self._entries)
            read = self._sdk_event if "kind" in event else self._action if "action" in event else self._observation
            read(event, index)
            for entry in self._entries[before:]:
                entry.time_ns = values.time_ns(event.get("timestamp"))
                self.stopped = None if entry.message.role == "assistant" and not entry.error else self.stopped

    def transcript(self, run_id: str | None) -> Transcript:
        ending = settle_ending(self._entries)
        entries = with_unlogged_results(self._entries)
        ending = self.stopped or ending
        return Transcript(run_id, entries, _SERVICE, _SERVICE, tools=self._tools, ending=ending, shared_id=True)

    def die(self, error: Error, index: int) -> None:
        said = f"{error.type} {error.message}"
        if any(limit in said for limit in _LIMITS):
            error.cause = "limit"
        elif "litellm" in said or "LLM" in said:
            self._entries.append(failed_model_call(error, index))
        self.stopped = Ending(error=error)

    def _say(self, role: Any, body: Any, index: int) -> None:
        self._entries.append(Entry(Message(role, text_of(body or ""), index=index)))

    def _ask(self, response_id: Any, entry: Entry) -> None:
        """The calls of one reply are separate events, with results between them."""
        if response_id and self._reply and self._reply[0] == response_id:
            merge(self._reply[1], Message("assistant", Content(""), entry.message.requests))
        else:
            self._reply = response_id, entry.message
            self._entries.append(entry)

    def _answer(self, call_id: Any, body: Content, failed: bool, index: int) -> None:
        self._entries.append(Entry(Message("tool", body, call_id=values.name(call_id), is_error=failed, index=index)))

    def _action(self, event: Json, index: int) -> None:
        kind, args = event["action"], values.mapping(event.get("args"))
        if event.get("source") not in (None, *_SOURCES):
            raise BadInput(
                f"event {index} has the source {event['source']!r:.40}; expected one of {', '.join(_SOURCES)}"
            )
        if kind == "system":
            self._tools = read_tools(args.get("tools") or None)
            self._say("system", args.get("content"), index)
        elif kind == "message":
            self._say("assistant" if event.get("source") == "agent" else "user", args.get("content"), index)
        elif kind == "condensation":
            self._entries.append(Entry(Message("system", index=index), compaction=True))
        elif kind not in _NOT_CALLS and event.get("source") == "agent":
            self._call(event, args, index)

    def _call(self, event: Json, args: Json, index: int) -> None:
        about = values.mapping(event.get("tool_call_metadata"))
        response = values.mapping(about.get("model_response"))
        choice = next(iter(values.objects(response.get("choices"), "choices")), {})
        said = values.mapping(choice.get("message"))
        call_id = self._calls[str(event.get("id"))] = values.name(about.get("tool_call_id")) or f"event-{index}"
        written = (call for call in values.objects(said.get("tool_calls"), "tool_calls") if call.get("id") == call_id)
        arguments = values.mapping(next(written, {}).get("function")).get("arguments")
        if arguments is None:  # as the harness parsed them
            arguments = {key: value for key, value in args.items() if key != "thought"}
        asked = request(about.get("function_name") or event["action"], arguments, call_id)
        reply = Message("assistant", text_of(said.get("content") or args.get("thought") or ""), [asked], index=index)
        entry = Entry(reply, model=values.name(response.get("model")), usage=read_usage(response.get("usage")))
        entry.finish_reason = finish_reason(choice.get("finish_reason"))
        self._ask(response.get("id"), entry)

    def _observation(self, event: Json, index: int) -> None:
        kind, extras = event.get("observation"), values.mapping(event.get("extras"))
        call_id = self._calls.pop(str(event.get("cause")), None) if kind != "agent_state_changed" else None
        if kind == "agent_state_changed" and extras.get("agent_state") == "error":
            self.die(values.error("Error", extras.get("reason")), index)
        elif kind == "agent_state_changed" and extras.get("agent_state") in _HALTED:
            if self._entries and settle_ending(list(self._entries)) is None:
                self.stopped = self.stopped or Ending(cancelled=True)
        elif call_id and kind != "null":
            about = extras | values.mapping(extras.get("metadata"))
            text = "".join(str(part or "") for part in (about.get("prefix"), event.get("content"), about.get("suffix")))
            failed = kind == "error" or _exited_badly(about)
            # Other kinds are rendered for the model from fields beside the content.
            body = values.content(text) if text or kind in ("run", "read") else UNRECORDED
            self._answer(call_id, body, failed or about.get("error") is True, index)
        elif kind == "error":
            self._say("system", event.get("content"), index)

    def _sdk_event(self, event: Json, index: int) -> None:
        kind = event["kind"]
        if kind == "SystemPromptEvent":
            self._say("system", [event.get("system_prompt")], index)
        elif kind == "MessageEvent":
            add_message(self._entries, values.mapping(event.get("llm_message")), index)
        elif kind == "ActionEvent":
            call = values.mapping(event.get("tool_call"))
            arguments = (values.mapping(call.get("function")) or call).get("arguments")
            asked = request(event.get("tool_name"), arguments, event.get("tool_call_id"))
            reply = Message("assistant", text_of(event.get("thought") or ""), [asked], index=index)
            self._ask(event.get("llm_response_id"), Entry(reply))
        elif kind == "ObservationEvent" and event.get("tool_name") != "finish":
            seen = values.mapping(event.get("observation"))
            body = first(seen, "content", "output")
            failed = seen.get("is_error") is True or _exited_badly(seen)
            self._answer(event.get("tool_call_id"), result_of(body) if body else UNRECORDED, failed, index)
        elif kind in ("AgentErrorEvent", "UserRejectObservation"):
            self._answer(event.get("tool_call_id"), result_of(first(event, "error", "rejection_reason")), True, index)
        elif kind == "Condensation":
            self._entries.append(Entry(Message("system", index=index), compaction=True))
        elif kind == "ConversationErrorEvent":
            self.die(values.error(event.get("code"), event.get("detail")), index)
        elif kind == "PauseEvent":
            self.stopped = Ending(cancelled=True)


OPENHANDS = LineFormat(name="OpenHands", recognises=_is_event, continues=_continues, read=_read_events)
OPENHANDS_RESULT = Format(name="OpenHands", recognises=_is_result, read=_read_result)
