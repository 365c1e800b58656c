"""A replay that goes on with a real model, after an intervention. Tools are still answered from the recording."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from faultside import _attributes as attr
from faultside._chat.history import encode_history
from faultside._chat.messages import Message
from faultside._chat.parts import Part
from faultside._chat.requests import is_request, read_request
from faultside._recording import Recording
from faultside_classifier._judge.panel import Endpoint
from faultside_classifier._repair.replay import answers
from faultside_classifier._repair.replay.endpoint import ask
from faultside_classifier._repair.replay.recorded import RecordedCall, RecordedRun, ReplayError, title_of
from faultside_classifier._repair.replay.session import Session
from faultside_classifier._repair.replay.values import recorded_value
from faultside_collector._steps import Content

MAX_LIVE_CALLS = 50


@dataclass(slots=True, frozen=True)
class Edits:
    results: Mapping[int, str] = field(default_factory=dict)
    """By step: what the call returns instead, as JSON or as plain text."""
    messages: Mapping[int, str] = field(default_factory=dict)
    """By place in the history, from 0: what the message says in each live model call."""

    def __bool__(self) -> bool:
        return bool(self.results or self.messages)


class LiveSession(Session):
    """Model calls are live from the step `start` on, or from the first that differs."""

    def __init__(
        self,
        recorded: RecordedRun,
        named: Collection[str],
        ignore: Sequence[str],
        endpoint: Endpoint,
        start: int,
        edits: Edits,
    ) -> None:
        super().__init__(recorded, named, ignore)
        self._endpoint, self._start, self._edits = endpoint, start, edits
        self.live_calls = 0
        self.shown_something_else = False
        """The first live call was not given what the recorded one was."""

    def answer(self, call: Recording, recorded: RecordedCall, arguments: dict[str, Any]) -> None:
        if call.kind == "llm" and (self.live_calls or recorded.number >= self._start):
            self._ask(call, arguments, recorded, changed=False)
        elif (text := self._edits.results.get(recorded.number)) is not None:
            answers.give(call, _edited_result(recorded, text), recorded)
        else:
            super().answer(call, recorded, arguments)

    def unmatched(self, call: Recording, arguments: dict[str, Any]) -> None:
        alike = [each for each in self.recorded.calls if each.kind == call.kind]
        if call.kind == "llm" and alike:
            place = call.declared.get(attr.CODE_LINE)
            like = min(alike, key=lambda each: (each.step.failed, each.attributes.get(attr.CODE_LINE) != place))
            return self._ask(call, arguments, like, changed=True)
        name = call.known(attr.CALLEE_NAME)
        # A live model may ask again for what it, or the recorded one, asked before.
        if again := self.same(call, [each for each in reversed(alike) if each.step.name == name]):
            if self.named & self.names_of(call):
                self.ran[call] = replace(again)
                return None
            return self.answer(call, again, arguments)
        given = " ".join(line.strip() for line in self.given(call, None))[:200]
        raise ReplayError(f"the recording has no answer to {title_of(call.kind, name)} with {given}")

    def finish(self, agent: object) -> None:
        """A live run is meant to end in another way."""

    def _ask(self, call: Recording, arguments: dict[str, Any], like: RecordedCall, *, changed: bool) -> None:
        if self.live_calls >= MAX_LIVE_CALLS:
            raise ReplayError(f"the run had not ended after {MAX_LIVE_CALLS} live model calls")
        request = read_request({**arguments, **next(filter(is_request, arguments.values()), {})})
        if self._edits.messages and request.messages is not None:
            before = encode_history(request.messages, call.run)[0]
            for place, text in self._edits.messages.items():
                if place < len(request.messages):
                    request.messages[place] = _edited_message(request.messages[place], text)
            call.attributes[attr.INPUT_MESSAGES] = encode_history(request.messages, call.run)[0]
            call.attributes[attr.ALTERS] = ["request", "instructions", "result", "history"]
            changed = changed or call.attributes[attr.INPUT_MESSAGES] != before
        self.shown_something_else |= changed and not self.live_calls
        self.live_calls += 1
        call.attributes[attr.REQUEST_MODEL] = self._endpoint.model
        answers.answer_as_model(call, ask(self._endpoint, request), like, arguments)


def _edited_result(recorded: RecordedCall, text: str) -> object:
    """As the type that the result had, if it fits; an error's text seldom does."""
    shape = recorded.attributes.get(attr.OUTPUT + attr.TYPE)
    try:
        json.loads(recorded.step.output.text or "null")
        return recorded_value(Content(text), shape, "the edited result")
    except (ValueError, ReplayError):
        return text


def _edited_message(message: Message, text: str) -> Message:
    if message.role == "tool":
        return replace(message, parts=[replace(message.parts[0], value=text)])
    return replace(message, parts=[Part("text", text), *(part for part in message.parts if part.type == "tool_call")])
