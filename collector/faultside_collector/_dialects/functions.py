"""Instrumentation that decorates the app's functions, and records what each was called with and what it returned."""

import re
from typing import Any

from faultside_collector._dialects import genai, langchain
from faultside_collector._dialects.common import base_fields, documents_in, preview
from faultside_collector._messages import content, read_request
from faultside_collector._spans import Span
from faultside_collector._steps import UNRECORDED, AgentStep, Content, RetrievalStep, Step, ToolStep
from faultside_collector._values import parse_json

_CALL_FIELDS = frozenset({"args", "kwargs", "sanitize_inputs_outputs"})
_MAX_GLUE = 32_768
_CHAT_FIELD = re.compile(r'"(?:role|messages|choices|candidates|generations|tool_calls|toolCalls|parts|type)":')


def _unwrapped(value: object) -> tuple[Any, bool]:
    """The arguments out of `{args, kwargs}`, and whether they all have their names."""
    call = parse_json(value)
    if not (isinstance(call, dict) and "kwargs" in call and call.keys() <= _CALL_FIELDS):
        return value, True
    positional, named = call.get("args"), call["kwargs"]
    if not positional or not isinstance(positional, list):
        return named or {}, True
    if not named and len(positional) == 1:
        return positional[0], isinstance(positional[0], dict)
    return [*positional, *([named] if named else ())], False


def arguments_in(value: object) -> Content:
    """Arguments given by position have lost their names, so they do not compare with those that the model wrote."""
    arguments, named = _unwrapped(value)
    return content(arguments) if named else preview(arguments)


def read_function(span: Span, kind: str, given: object, returned: object) -> Step:
    """`kind` is `agent`, `tool`, `retriever`, or anything else for a function whose part assembly may work out."""
    fields = base_fields(span)
    if kind == "tool":
        tool = ToolStep(**fields, input=arguments_in(given))
        langchain.set_result(tool, returned)
        return tool
    if kind == "retriever":
        return RetrievalStep(
            **fields, input=_request(given), output=content(returned), documents=documents_in(returned)
        )
    if kind == "agent":
        arguments = parse_json(_unwrapped(given)[0])
        is_chat = isinstance(arguments, list) or (isinstance(arguments, dict) and "messages" in arguments)
        history = (read_request(arguments).messages if is_chat else None) or ()
        answer = content(returned) if isinstance(parse_json(returned), str) else preview(returned)
        return AgentStep(
            **fields, input=genai.asked_in(history) if history else _request(given), output=answer, history=history
        )
    sides = [arguments_in(given), content(returned)]
    sides = [preview(side.text) if len(side.text or "") > _MAX_GLUE else side for side in sides]
    return Step(**fields, input=sides[0], output=sides[1])


def _request(given: object) -> Content:
    """A lone text. Among several arguments, nothing says which is the request."""
    arguments = parse_json(_unwrapped(given)[0])
    if isinstance(arguments, dict) and len(arguments) == 1:
        [arguments] = arguments.values()
    return content(arguments) if isinstance(arguments, str) else preview(arguments) if arguments else UNRECORDED


def as_message(role: str, value: object) -> object:
    """A model's prompt or reply, which may have been recorded as its bare text."""
    if not isinstance(value, str):
        return value
    if value.startswith(('{"', "[{")) and (_CHAT_FIELD.search(value) or isinstance(parse_json(value), str)):
        return value  # a response, perhaps cut by the sender's length limit
    return [{"role": role, "content": value}]
