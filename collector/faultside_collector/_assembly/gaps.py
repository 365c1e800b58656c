"""The evidence that a run lacks."""

from collections.abc import Iterator

from faultside_collector._assembly.tree import Tree
from faultside_collector._runs import Call, Gap, Run, Turn
from faultside_collector._steps import Status, Step


def find_gaps(run: Run, tree: Tree) -> Iterator[Gap]:
    if run.root is None:
        yield Gap("no_root", "The run's end was never recorded.")
    elif missing := _missing(run, tree):
        yield Gap("missing_spans", missing)
    if dropped := sum(step.dropped for step in run.steps):
        yield Gap("dropped_attributes", f"Size limits dropped attributes or events from {dropped} span(s).")
    if any(map(_was_cut, run.steps)) or any(t.step.messages_cut for t in run.turns):
        yield Gap("content_cut", "Some values could not be recorded whole.")
    if unread := [step.unread for step in run.steps if step.unread]:
        yield Gap("unread_spans", f"{len(unread)} span(s) could not be read: {unread[0].seems}. {unread[0].advice}")
    if not run.turns:
        yield Gap("no_model_calls", "No model call was recorded, so what the model was shown is unknown.")
    if not run.transcript and not unread and _content_is_off(run):
        yield Gap("content_off", "Messages, arguments and results were not recorded.")
    if run.calls and run.turns and all(map(_has_no_tool_list, run.turns)):
        yield Gap("no_tool_list", "Model spans do not list the tools offered.")


def _was_cut(step: Step) -> bool:
    sides = step.input, step.output
    return type(step) is not Step and any(side.cut and not side.preview for side in sides)


def _missing(run: Run, tree: Tree) -> str | None:
    if orphans := sum(step.parent_id is not None and step is not run.root for step in tree.tops):
        return f"The parents of {orphans} span(s) never arrived."
    expected = run.root.span_count if run.root else None
    ended = sum(step.status is not Status.OPEN and "/" not in step.id for step in run.steps)
    if expected is not None and ended < expected:
        return f"{ended} of the run's {expected} spans arrived."
    if expected is None and not run.transcript and any(map(_lost_its_model_call, run.calls)):
        return "The model call that asked for a tool never arrived."
    return None


def _lost_its_model_call(call: Call) -> bool:
    """The tool ran between two model calls, and the second one's history has a reply that asks for it."""
    if call.request or call.turn or not (call.executions and call.reader and call.reader.previous):
        return False
    asked = {request.id for message in call.reader.fresh for request in message.requests if request.name == call.name}
    return call.step.start_ns > call.reader.previous.step.start_ns and bool(
        asked - {each.request.id for each in call.reader.previous.calls if each.request}
    )


def _content_is_off(run: Run) -> bool:
    if run.turns:
        return not any(
            (turn.step.reply and turn.step.reply.text) or any(message.text for message in turn.fresh)
            for turn in run.turns
        )
    return bool(run.calls) and all(call.arguments.text is None for call in run.calls)


def _has_no_tool_list(turn: Turn) -> bool:
    return turn.step.tools is None and (turn.agent.step is None or turn.agent.step.tools is None)
