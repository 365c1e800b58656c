"""Gives the stubs in our SDK's long histories the text that another span of the run carried."""

from dataclasses import replace

from faultside_collector._steps import Message, ModelStep, Step


def fill_stubs(steps: list[Step]) -> list[Step]:
    calls = [step for step in steps if isinstance(step, ModelStep) and step.native and step.messages]
    referred = [message for call in calls for message in call.messages or () if message.ref]
    if not referred:
        return steps
    originals = {message.ref: message for message in referred if not message.stub}
    filled = {call.id: _filled(call, originals) for call in calls}
    return [filled.get(step.id, step) for step in steps]


def _filled(call: ModelStep, originals: dict[str | None, Message]) -> ModelStep:
    messages = [originals.get(message.ref, message) if message.stub else message for message in call.messages or ()]
    return replace(call, messages=messages, messages_cut=call.messages_cut or any(message.stub for message in messages))
