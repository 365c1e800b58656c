"""Agents send their whole history with every model call. Within a run, each message in it is made only once."""

from faultside_collector._steps import Message, ModelStep, Step


class Resent:
    """What one run has sent so far."""

    __slots__ = ("_messages",)

    def __init__(self) -> None:
        self._messages: dict[tuple[object, ...], Message] = {}

    def share(self, step: Step) -> Step:
        """Makes each message of a new step the very object that an equal one was before."""
        if isinstance(step, ModelStep) and step.messages and not step.continues:
            step.messages = list(map(self._first, step.messages))
        if step.history:
            step.history = list(map(self._first, step.history))
        return step

    def _first(self, message: Message) -> Message:
        calls = [(request.id, request.arguments.text) for request in message.requests]
        key = message.role, message.content.text, message.call_id, *calls
        known = self._messages.setdefault(key, message)
        if known == message:
            return known
        self._messages[key] = message
        return message
