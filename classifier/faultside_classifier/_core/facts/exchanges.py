"""A history as exchanges, each a user's message and what came of it, and the digest that a turn leaves of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from faultside_classifier._core.facts.endings import ending
from faultside_classifier._core.facts.forms import fingerprint
from faultside_classifier._core.facts.memo import once_per_run
from faultside_classifier._core.facts.past import Digest, conversation_of, digest, recall, user_of
from faultside_classifier._core.facts.prompts import instructions, is_self_contained, opening
from faultside_collector._runs import Run, Turn
from faultside_collector._steps import UNRECORDED, Content, Message, Status, VerifierStep
from faultside_collector._values import identity

MAX_EXCHANGES = 32
"""Only the latest are compared, so that a turn's cost does not grow with its conversation."""
_TURNS = 8
_MAX_RESULTS = 32
MAX_QUOTED = 500


@dataclass(slots=True)
class Exchange:
    request: Message
    rest: list[Message] = field(default_factory=list)

    @property
    def asked(self) -> str:
        return fingerprint(self.request.content)

    @property
    def answer(self) -> Content:
        return next((m.content for m in reversed(self.rest) if m.role == "assistant" and not m.requests), UNRECORDED)

    @property
    def answered(self) -> str | None:
        return fingerprint(self.answer) if identity(self.answer) else None

    @property
    def mark(self) -> str:
        return fingerprint(self.asked, self.answered)

    @property
    def first_call(self) -> str | None:
        """A provider's call id, with what it was for, tells one conversation from every other."""
        request = next((request for message in self.rest for request in message.requests), None)
        return fingerprint(request.id, request.name, self.asked) if request and request.id else None


def exchanges(messages: Sequence[Message]) -> list[Exchange]:
    starts = [place for place, message in enumerate(messages) if message.role == "user"][-MAX_EXCHANGES - 1 :]
    return [
        Exchange(messages[a], list(messages[a + 1 : b]))
        for a, b in zip(starts, [*starts[1:], len(messages)], strict=False)
    ]


@once_per_run
def shown(run: Run) -> list[Exchange]:
    """Those in the turn's first prompt. The last is the turn's own."""
    first = opening(run)
    return exchanges(first.step.messages or ()) if first else []


@once_per_run
def own_exchange(run: Run) -> Exchange | None:
    """This turn's request with the model's replies, as a later history would hold them."""
    first = opening(run)
    if first is None or not shown(run):
        return None
    replies = (turn.step.reply for turn in first.agent.turns if turn.step.start_ns >= first.step.start_ns)
    return Exchange(shown(run)[-1].request, [*shown(run)[-1].rest, *filter(None, replies)])


@once_per_run
def earlier_turns(run: Run) -> Sequence[Digest]:
    """The conversation's latest turns that were received, latest first."""
    return recall(run, "turn", conversation_of(run), limit=_TURNS)


def carries_history(turn: Turn) -> bool:
    return any(message.role == "assistant" for message in turn.step.messages or ())


def carries_or_summarises(run: Run) -> bool:
    """The service means the model to know the conversation, as a stateless one does not."""
    first = opening(run)
    return (
        bool(first and carries_history(first))
        or bool(run.compactions)
        or any(t.data.get("carried") for t in earlier_turns(run))
    )


def setup_of(turn: Turn) -> str:
    return fingerprint(turn.agent.name, *sorted(turn.step.tools or ()))


def digests(run: Run) -> Iterator[Digest]:
    conversation, first = conversation_of(run), opening(run)
    if conversation is None:
        return
    ended = max(step.end_ns for step in run.steps) / 1e9
    if first is None or (own := own_exchange(run)) is None:
        yield digest(run, "turn", conversation, ended=ended)
        return
    *history, asked = shown(run)
    last = first.agent.turns[-1]
    system, step = instructions(first), first.agent.step
    blocked = any(check.passed is False for check in run.of(VerifierStep))
    finished = ending(run).failure is None and not ending(run).paused and (step is None or step.status is Status.OK)
    calls = {c.request.id: c for c in first.agent.calls[-_MAX_RESULTS:] if c.request and c.request.id and c.delivered}
    results = {call_id: call.result for call_id, call in calls.items()}
    yield digest(
        run,
        "turn",
        conversation,
        ended=ended,
        span=first.step.id,
        setup=setup_of(first),
        whole=is_self_contained(first),
        system=fingerprint(*(message.content for message in system)) if system else None,
        system_size=sum(message.content.size or len(message.text) for message in system),
        request=asked.request.text[:MAX_QUOTED],
        answer=(own.answer.text or "")[:MAX_QUOTED],
        asked=own.asked,
        answered=own.answered,
        # It ended in an answer that a harness would keep.
        kept=finished and not blocked and own.answered is not None and not last.calls,
        carried=carries_history(first) or first.step.continues,
        held=first.step.continues,
        history=[exchange.mark for exchange in history],
        results={
            name[:100]: [fingerprint(c), c.size or len(c.text or "")] for name, c in results.items() if identity(c)
        },
        traced=any(call.executions for call in run.calls),
        failed=[call_id[:100] for call_id, call in calls.items() if call.failed],
        size=sum(m.content.size or len(m.text) for m in (asked.request, *own.rest))
        + sum(len(c.text or "") for c in results.values()),
        reshaped=any(c.declared for c in run.compactions)
        or any(t.step.start_ns > last.step.start_ns for t in run.turns),
    )
    for mark in filter(None, (own.first_call, own.mark if own.answered else None)):
        yield digest(run, "said", mark, span=first.step.id, conversation=fingerprint(conversation), user=user_of(run))
