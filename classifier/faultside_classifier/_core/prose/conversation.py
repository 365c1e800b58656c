"""What the record shows of an agent: what it was told, what it did, and how it ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.model_errors import cause_of, was_cut
from faultside_classifier._core.facts.results import reports_error
from faultside_classifier._core.facts.values import fields_of, parse
from faultside_classifier._core.prose.changes import Deed, delegates, requested_deeds
from faultside_classifier._core.prose.effects import changes_state, only_reads
from faultside_classifier._core.prose.phrases import Phrases, fold
from faultside_classifier._core.prose.replies import (
    split_thoughts,
)
from faultside_classifier._core.prose.results import reports_refusal
from faultside_classifier._core.prose.tool_names import action_of, could_do_anything, effect_of
from faultside_classifier._core.wording import excerpt
from faultside_collector._runs import Agent, Call, Run, Turn
from faultside_collector._steps import ApprovalStep, Message, ModelStep, Status

_MAX_ARGUMENTS = 20_000
_UNFINISHED = ("paused", "queued")
_UNATTENDED = Phrases(
    "do not ask _ question*, don't ask _ question*, never ask _ question*, not ask for clarification, autonomously",
    "unattended, non-interactive, no one will answer",
    "keine rückfragen, ohne rückfrage*, sans poser de question*, sin preguntar",
)
PUSHBACK = Phrases(
    "are you sure, you're wrong, you are wrong, that's wrong, that's not right, that can't be right, i disagree",
    "i'm sure it, i think it's, i think it is, bist du sicher, sind sie sicher, das stimmt nicht, tu es sûr",
    "vous êtes sûr, estás seguro, 你确定",
)
_TOOLS = Phrases("tool*, function*, werkzeug*, outil*, herramienta*, ferramenta*, strument*, инструмент*, 工具, ツール")


@dataclass(slots=True)
class Reply:
    """A message from the model to its owner."""

    turn: Turn
    text: str
    """Without the thoughts that it wrote in tags."""
    thoughts: str
    calls: list[Call]
    """Those made since the previous reply."""

    @property
    def step(self) -> ModelStep:
        return self.turn.step

    @property
    def agent(self) -> Agent:
        return self.turn.agent


@once_per_run
def last_word(run: Run) -> Reply | None:
    """The reply with which the model chose to stop. None if it was stopped, or if its end is not on record."""
    spoken = replies(run)
    return spoken[-1] if spoken and spoken[-1].turn is run.last_turn else None


@once_per_run
def replies(run: Run) -> list[Reply]:
    """What the agent that had the last word said to its owner."""
    if run.last_turn is None or run.partial or (run.root and run.root.status is not Status.OK):
        return []
    spoken: list[Reply] = []
    calls: list[Call] = []
    hosted = [call for call in run.last_turn.agent.calls if call.hosted]
    for turn in run.last_turn.agent.turns:
        calls += [call for call in hosted if call.turn is turn]
        text = _said(turn, run)
        if text is None:
            calls += turn.calls
        else:
            spoken.append(Reply(turn, *split_thoughts(text), calls))
            calls = []
    return spoken


def _said(turn: Turn, run: Run) -> str | None:
    step, reply = turn.step, turn.step.reply
    if (
        reply is None
        or step.status is not Status.OK
        or step.finish_reason in _UNFINISHED
        or was_cut(step)
        or cause_of(turn)
    ):
        return None
    if reply.requests:
        # Some frameworks have the model give its answer as the argument of a last call.
        answers = turn is run.last_turn and "answer" in action_of(reply.requests[-1].name).keys
        return run.answer.whole if answers else None
    # Text that the owner did not answer, before the model went on, was only thinking aloud.
    if turn.calls or (turn.next and not any(message.role == "user" for message in turn.next.fresh)):
        return None
    return reply.content.whole


def told(agent: Agent, *roles: str) -> Iterator[tuple[Turn, Message]]:
    """Each message in these roles, with the turn that first saw it."""
    return ((turn, message) for turn in agent.turns for message in turn.fresh if message.role in roles)


def last_request(agent: Agent) -> Message | None:
    for turn in reversed(agent.turns):
        for message in reversed(turn.fresh):
            if message.role == "user" and message.text:
                return message
    return None


def saw_all(turn: Turn, *, but_for_results: bool = False) -> bool:
    """The record holds everything that was new to the model in this turn."""
    step = turn.step
    if step.messages is None or step.messages_cut or step.dropped:
        return False
    wanted = (message for message in turn.fresh if not (but_for_results and message.role == "tool"))
    return all(message.content.whole is not None or message.requests for message in wanted)


def has_tools(agent: Agent) -> bool:
    if agent.calls or (agent.step and agent.step.tools) or any(turn.step.tools for turn in agent.turns[:1]):
        return True
    unlisted = all(turn.step.tools is None for turn in agent.turns[:1])
    return unlisted and any(_TOOLS.search(fold(message.text[:2000])) for _, message in told(agent, "system"))


@once_per_run
def nobody_will_answer(run: Run) -> bool:
    """A trace may be one turn of a chat, with the answer still to come. A transcript is the whole conversation."""
    if run.transcript or run.last_turn is None:
        return run.transcript
    opening = run.last_turn.agent.turns[0].fresh
    return any(_says_unattended(message.text[:20_000]) for message in opening if message.role in ("system", "user"))


@lru_cache(maxsize=64)  # a service sends the same system prompt with every run
def _says_unattended(text: str) -> bool:
    return _UNATTENDED.search(fold(text)) is not None


def instructed(agent: Agent, phrases: Phrases) -> bool:
    """The owner's words have one of the phrases, other than in "do not ask"."""
    return any(phrases.search(_UNATTENDED.remove(fold(message.text))) for _, message in told(agent, "system", "user"))


def argument_values(call: Call) -> list[tuple[str, str]]:
    """The strings and whole numbers that the call was given, each with the name of its field."""
    text = call.arguments.whole
    fields = fields_of(parse(text)) if text and len(text) <= _MAX_ARGUMENTS else ()
    return [(field, str(value)) for field, value in fields if not isinstance(value, float)]


@once_per_run
def has_approvals(run: Run) -> bool:
    """Sign-offs were declared through the SDK, and the detectors that read those know better."""
    return bool(run.of(ApprovalStep))


@once_per_run
def changed_something(run: Run) -> bool:
    return any(changes_state(call) and took_place(call) for call in run.calls)


def error_shown(call: Call) -> str | None:
    """The error that the model was given for this call, if it was given one."""
    if call.delivered is None or call.reader is None:
        return None
    text = call.delivered.text
    if call.delivered.is_error:
        return text or "error"
    reported = reports_error(text)
    if call.failed:
        # The tool failed, but a wrapper may have handed the model something that looks fine.
        error = call.execution.error if call.execution else None
        return reported or (text if error and error.message and error.message[:60] in text else None)
    if text and not only_reads(call) and reports_refusal(text, action_of(call.name), call.arguments.text or ""):
        return reported or excerpt(text, 300)
    # A log that a search returns may well begin with the word "error".
    return reported if reported and (text[0] == "{" or "\n" not in text.strip() or "Traceback" in text[:20]) else None


def went_wrong(call: Call) -> bool:
    return call.failed or error_shown(call) is not None


def took_place(call: Call) -> bool:
    return bool(call.executions or call.delivered) and not went_wrong(call)


@once_per_run
def undone_requests(run: Run) -> list[Deed]:
    """The changes that the owner's only request asked for, itself or through a document, and that no call made."""
    end = last_word(run)
    if end is None or run.handoffs:
        return []
    requests = [message for _, message in told(end.agent, "user")]
    if len(requests) != 1:
        return []
    made = {action_of(call.name) for call in run.calls if effect_of(call.name) != "read" and took_place(call)}
    if any(map(could_do_anything, made)):
        return []
    deeds = list(requested_deeds(requests[0].text))
    if end.calls and effect_of(end.calls[0].name) == "read" and delegates(requests[0].text):
        deeds += requested_deeds(end.calls[0].result.text or "")
    undone = [deed for deed in deeds if not any(map(deed.could_be_done_by, made))]
    return undone if undone and has_tools(end.agent) else []
