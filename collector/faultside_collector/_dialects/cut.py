"""A span that its sender, a backend or faultside had to shorten, so that any of its content may be incomplete."""

import dataclasses

from faultside_collector._spans import Span
from faultside_collector._steps import AgentStep, Content, Message, ModelStep, Step, ToolStep
from faultside_collector._values import parse_json

_LEAST_LIMIT = 128


def hit_a_length_limit(span: Span) -> bool:
    """OpenTelemetry's SDKs and Tempo cut a long value without a mark. It leaves JSON that stops at a round length."""
    texts = [value for value in span.attributes.values() if type(value) is str and len(value) >= _LEAST_LIMIT]
    limit = max(map(len, texts), default=1)
    if limit % _LEAST_LIMIT and limit % 500:
        return False
    return any(len(text) == limit and text.startswith(("{", "[")) and parse_json(text) is text for text in texts)


def distrust_content(step: Step) -> Step:
    """Marks all content as cut. Otherwise our own cut would look like something that the harness lost."""
    step.input, step.output = _cut(step.input), _cut(step.output)
    if isinstance(step, ToolStep):
        step.raw, step.schema = _cut(step.raw), None
    if isinstance(step, AgentStep | ModelStep):
        step.tools = None
    if isinstance(step, ModelStep):
        step.messages = step.messages and [_cut_message(message) for message in step.messages]
        step.messages_cut, step.unread = True, None
        step.reply = step.reply and _cut_message(step.reply)
    return step


def _cut(content: Content) -> Content:
    return content if content.text is None else dataclasses.replace(content, cut=True)


def _cut_message(message: Message) -> Message:
    requests = [dataclasses.replace(request, arguments=_cut(request.arguments)) for request in message.requests]
    return dataclasses.replace(message, content=_cut(message.content), requests=requests)
