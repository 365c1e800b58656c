"""What a recorded call gives the code in place of its body."""

import functools
import json
from typing import Any, NoReturn

from faultside import _attributes as attr
from faultside._recording import Recording
from faultside_classifier._repair.replay import wire
from faultside_classifier._repair.replay.network import Answer
from faultside_classifier._repair.replay.recorded import RecordedCall, ReplayError
from faultside_classifier._repair.replay.replies import Form, recorded_reply, written_reply
from faultside_classifier._repair.replay.values import recorded_error, recorded_value
from faultside_classifier._repair.replay.wire import Said
from faultside_collector._steps import Status

# What a body that does not run would have recorded.
_CARRIED = (attr.RAW, "faultside.memory.", "gen_ai.memory.", attr.DOCUMENTS, attr.TOOL_CALL_ID, attr.STATUS)
_CARRIED_FOR_MODELS = (attr.COST, "gen_ai.usage.", attr.STATUS)


class Cancelled(BaseException):
    """Unwinds the app's code when the replay can go no further. Its name tells the SDK that the app did not fail."""


def cancel() -> NoReturn:
    raise Cancelled


def model_request(**request: Any) -> Any:
    """Stands for a model call that is not decorated, and that the replay meets as an HTTP request."""
    cancel()


def answer(call: Recording, recorded: RecordedCall, arguments: dict[str, Any]) -> None:
    step, attributes, function = recorded.step, recorded.attributes, _function(call)
    if step.status not in (Status.OK, Status.ERROR, Status.TIMEOUT):
        raise ReplayError(f"{recorded} has no result: it was {step.status.replace('open', 'still running')}")
    carried = _CARRIED_FOR_MODELS if call.kind == "llm" else _CARRIED
    call.attributes |= {key: value for key, value in attributes.items() if key.startswith(carried)}
    error = step.error if step.error and not step.error.returned else None
    value: Any
    if function is model_request:
        if error is None:
            return answer_as_model(call, Said.in_call(recorded), recorded, arguments)
        value = model_answer(recorded, arguments)
    elif error and step.output.text is None:
        if attr.OUTPUT_MESSAGES in attributes:
            raise ReplayError(f"{recorded} failed in the middle of its reply, which replay cannot bring about")
        raised = recorded_error(recorded)
        return call.answer_with(functools.partial(_raise, raised), awaited=_is_awaited(call, recorded))
    elif call.kind == "llm":
        value = recorded_reply(recorded, Form.of(recorded, function, arguments))
    else:
        # The release did not tell a string that holds JSON from the value in it.
        is_text = getattr(function, "__annotations__", {}).get("return") in (str, "str") and step.output.text != "null"
        shape = attributes.get(attr.OUTPUT + attr.TYPE, "builtins:str" if is_text else None)
        value = recorded_value(step.output, shape, f"the result of {recorded}")
    if error:
        call.record({"error": error.message or error.type})
        call.failure = call.failure and call.failure._replace(type=error.type, code=error.code)
    return give(call, value, recorded)


def answer_as_model(call: Recording, said: Said, like: RecordedCall, arguments: dict[str, Any]) -> None:
    """With a reply in the form that `like` had."""
    if _function(call) is model_request:
        call.record({"output": wire.body(said, "chat")})
        give(call, _http_answer(said, arguments), like)
    else:
        give(call, written_reply(said, Form.of(like, _function(call), arguments), "the reply"), like)


def give(call: Recording, value: object, like: RecordedCall) -> None:
    call.answer_with(lambda: value, awaited=_is_awaited(call, like) and type(value).__name__ != "coroutine")


def model_answer(recorded: RecordedCall, request: dict[str, Any]) -> Answer:
    if (error := recorded.step.error) is None:
        return _http_answer(Said.in_call(recorded), request)
    if not error.code:
        raise ReplayError(f"{recorded} failed with {error.type} and no HTTP status, which replay cannot bring about")
    body = {"type": "error", "error": {"type": error.type, "message": error.message}}
    return Answer(error.code, "application/json", json.dumps(body).encode())


def _http_answer(said: Said, request: dict[str, Any]) -> Answer:
    if request.get("stream"):
        return Answer(200, "text/event-stream", wire.event_stream(said, request["api"]))
    return Answer(200, "application/json", json.dumps(wire.body(said, request["api"])).encode())


def _function(call: Recording) -> object:
    return call.plan.target and call.plan.target.function


def _is_awaited(call: Recording, recorded: RecordedCall) -> bool:
    if _function(call) is model_request:
        return False
    # A call that the release or another instrumentor recorded does not say.
    return attr.AWAITED in recorded.attributes or bool(call.plan.target and call.plan.target.is_async)


def _raise(error: BaseException) -> NoReturn:
    raise error
