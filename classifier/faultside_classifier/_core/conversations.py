"""A turn among the others of its conversation: what it leaves for them, and what they make of it."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from faultside_classifier._core.facts import ledger
from faultside_classifier._core.facts.adherence import constraint_digests
from faultside_classifier._core.facts.exchanges import earlier_turns, own_exchange, shown
from faultside_classifier._core.facts.forms import is_prose, tokens_of
from faultside_classifier._core.facts.ledger.approvals import orphaned_in
from faultside_classifier._core.facts.ledger.comparing import share
from faultside_classifier._core.facts.ledger.handoffs import is_unstarted_job
from faultside_classifier._core.facts.past import (
    NEVER,
    Digest,
    Query,
    Recall,
    conversation_of,
    digest,
    recall,
    started_at,
)
from faultside_classifier._core.facts.prompts import opening
from faultside_classifier._core.prose.conversation import PUSHBACK
from faultside_classifier._core.prose.phrases import fold
from faultside_classifier._core.prose.rules.reading import rules_in
from faultside_classifier._core.verdict import Evidence, Verdict
from faultside_collector._runs import Run
from faultside_collector._steps import ApprovalStep, MemoryStep

_MAX_RULES = 1000
_REVIEW_RISK = 0.6
"""Above the default at which a run is queued for a judge."""
_SAME_REQUEST = 0.8
_INHERITED = ("context.broken_history", "context.overflow")
_REACTIONS = {
    "corrected": "The user's next message says that this answer was wrong",
    "repeated": "The user's next message repeats this request",
    "rejected": "A person rejected the call that this turn made",
}


def needs_others(run: Run) -> bool:
    """Whether other runs can have a say in its verdict."""
    keyed = any(step.key is not None for step in run.of(MemoryStep))
    return keyed or conversation_of(run) is not None or any(map(is_unstarted_job, run.handoffs))


def digests(run: Run) -> list[Digest]:
    """One for each subject. They depend on the run alone."""
    found = list(ledger.digests(run))
    if conversation := conversation_of(run):
        found += constraint_digests(run)
        if shown(run):
            *history, own = shown(run)
            if rules := rules_in(own.request.text[:_MAX_RULES]):
                found.append(
                    digest(
                        run, "rules", conversation, span=run.steps[0].id, text="\n".join(rule.text for rule in rules)
                    )
                )
            if kind := reaction(run):
                about = own if kind == "rejected" else history[-1]
                found.append(digest(run, "reaction", conversation, about.asked, kind=kind))
    return list({each.subject: each for each in found}.values())


def failure_digests(run: Run, verdict: Verdict) -> list[Digest]:
    """So that a conversation with several failed turns counts once, and so does a fault that they inherit."""
    conversation, cause = conversation_of(run), verdict.root_cause
    if conversation is None or verdict.outcome != "failed":
        return []
    origin = (cause and cause.origin_run_id) or run.id
    return [digest(run, "failed", conversation, mode=cause and cause.mode, origin=origin)]


def trace_back(run: Run, verdict: Verdict) -> None:
    """A history that the provider refuses fails every turn that inherits it. All of them point at where it began."""
    cause = verdict.root_cause
    if cause is None or cause.mode not in _INHERITED or not earlier_turns(run):
        return
    first = opening(run)
    if first is None or cause.span_id != first.step.span_id:
        return
    if orphan := orphaned_in(first, run):
        cause.origin_run_id = orphan.run_id
        cause.evidence.append(Evidence(orphan.span_id, None, "This call was left without its result.", orphan.run_id))
        return
    for found in recall(run, "failed", conversation_of(run)):
        if found.run_id == earlier_turns(run)[0].run_id and found.data["mode"] == cause.mode:
            cause.origin_run_id = found.data["origin"]


def reaction(run: Run, previous: str | None = None) -> str | None:
    """What this turn's message says of the turn before. `previous` is that one's request, for a prompt without it."""
    if not shown(run):
        return None
    *history, own = shown(run)
    if own.rest and any(not step.granted for step in run.of(ApprovalStep)):
        return "rejected"
    previous = history[-1].request.text if history else previous
    if previous is None or own.rest:
        return None
    now, then = own.request.text[:500], previous[:500]
    if (
        is_prose(now)
        and min(share(tokens_of(a), set(tokens_of(b))) for a, b in ((now, then), (then, now))) >= _SAME_REQUEST
    ):
        return "repeated"
    return "corrected" if PUSHBACK.search(fold(now[:200])) else None


def add_reaction(run: Run, verdict: Verdict) -> None:
    """The user's next message raises the turn's risk. It decides nothing."""
    own = own_exchange(run) if conversation_of(run) else None
    if own is None or verdict.outcome == "failed":
        return
    for found in recall(run, "reaction", conversation_of(run), own.asked, since=started_at(run), until=NEVER, limit=4)[
        -1:
    ]:
        verdict.risk = max(verdict.risk, _REVIEW_RISK)
        verdict.notes.append(f"{_REACTIONS[found.data['kind']]} (run {found.run_id}).")


def measures(run: Run, verdict: Verdict) -> Iterator[tuple[str, float]]:
    conversation = conversation_of(run)
    if conversation is None:
        return
    follows = bool(earlier_turns(run))
    yield "conversations", not follows
    yield "faulty_conversations", verdict.outcome == "failed" and not recall(run, "failed", conversation)
    yield "follow_up_turns", follows
    yield "corrected_turns", follows and reaction(run, earlier_turns(run)[0].data.get("request")) is not None


class Digests:
    """Those of a batch of runs, in memory. The server keeps them in its store."""

    def __init__(self) -> None:
        self._by_subject: dict[str, list[Digest]] = {}

    def add(self, found: Iterable[Digest]) -> None:
        for each in found:
            insort(self._by_subject.setdefault(each.subject, []), each, key=lambda d: (d.at, d.run_id))

    def for_run(self, run_id: str) -> Recall:
        return partial(self._answer, run_id)

    def _answer(self, run_id: str, query: Query) -> Sequence[Digest]:
        filed = self._by_subject.get(query.subject, [])
        end = bisect_left(filed, query.until, key=lambda each: each.at)
        latest = reversed(filed[max(0, end - query.limit - 1) : end])
        return [each for each in latest if each.run_id != run_id and each.at >= query.since][: query.limit]
