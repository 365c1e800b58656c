"""Why a model call gave no usable reply."""

from typing import Literal

from faultside_classifier._core.facts.call_errors import described, is_outage, is_unreachable, remote_outage
from faultside_collector._model_errors import Complaint, complaint_in, got_no_answer, status_of, was_cut
from faultside_collector._runs import Turn
from faultside_collector._steps import Error, ModelStep, Status

__all__ = ["was_cut"]

Cause = Complaint | Literal["outage", "refused"]

_BY_FINISH_REASON: dict[str | None, Cause] = {
    "content_filter": "filtered",
    "malformed_call": "malformed_call",
    "error": "outage",
    "unfinished": "outage",
}


def http_status(turn: Turn) -> int | None:
    error = turn.step.error or Error()
    return error.code or next((r.code for r in reversed(turn.remotes) if r.failed), None) or status_of(error)


def cause_of(turn: Turn) -> Cause | None:
    step = turn.step
    if not step.failed:
        return _BY_FINISH_REASON.get(step.finish_reason) if step.status is Status.OK else None
    error, status = step.error or Error(), http_status(turn)
    if status is None and (step.status is Status.TIMEOUT or any(map(remote_outage, turn.remotes))):
        return "outage"
    if status is None and (is_unreachable(described(error)) or got_no_answer(error)):
        return "outage"
    if complaint := complaint_in(error, status):
        return complaint
    if is_outage(status):
        return "outage"
    if status in (400, 422) and unpaired_in(step):
        return "unpaired"
    return "refused" if status in (400, 401, 403, 404, 422) else None


def unpaired_in(step: ModelStep) -> str | None:
    """The first call or result in the history that lacks its other half."""
    if not step.messages or step.continues or step.dropped or step.messages_cut:
        return None
    if any(message.content.held for message in step.messages):
        return None  # The other half may be among the messages that it stands for.
    asked = {request.id: request.name for message in step.messages for request in message.requests if request.id}
    answered = {message.call_id for message in step.messages if message.role == "tool"}
    if orphan := next((m.call_id for m in step.messages if m.call_id and m.call_id not in asked), None):
        return f"The result of {orphan} is in the history without its call."
    if None not in answered and (lone := next((name for name in asked if name not in answered), None)):
        return f"The call {lone} to {asked[lone]} is in the history without its result."
    return None
