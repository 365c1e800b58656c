"""The facts about a run that its verdict carries whatever the outcome: who, when, how much."""

from collections.abc import Mapping

from faultside_classifier._core.facts.ledger.prompts import requests_of
from faultside_classifier._core.findings import clip
from faultside_classifier._core.prices import cost
from faultside_classifier._core.prose.changes import claimed_deeds
from faultside_classifier._core.prose.claims import acknowledges_trouble, asks_question, claims_success
from faultside_classifier._core.settings import Price
from faultside_classifier._core.verdict import EdgeCount, Verdict
from faultside_collector._runs import Run
from faultside_collector._steps import Status

_MAX_NAME = 200
_MAX_TEXT = 2000
_MAX_UNPRICED = 8
# Steps from a transcript with no clock are numbered from 0, which is no plausible time.
_YEAR_2000_NS = 946_684_800 * 10**9


def describe(run: Run, verdict: Verdict, prices: Mapping[str, Price]) -> None:
    steps = [run.root, *run.steps] if run.root else run.steps
    verdict.service = clip(run.service, _MAX_NAME)
    verdict.service_version = _name(next((s.version for s in steps if s.version and s.service == run.service), None))
    verdict.conversation_id = _name(next((s.conversation_id for s in steps if s.conversation_id), None))
    verdict.user_id = _name(next((s.user_id for s in steps if s.user_id), None))
    request, answer = _request(run), run.answer.text
    if answer == "[]" and run.root and run.root.status is not Status.OK:
        answer = None  # a stream that was stopped before its first piece
    verdict.request, verdict.answer = request and clip(request, _MAX_TEXT), answer and clip(answer, _MAX_TEXT)
    verdict.task = _name(next((s.task for s in steps if s.task), None))
    verdict.variant = _name(next((s.variant for s in steps if s.variant), None))
    turns = [run.last_turn, *run.turns] if run.last_turn else run.turns
    verdict.model = _name(next((turn.step.model for turn in turns if turn.step.model), None))
    if run.steps and run.steps[0].start_ns > _YEAR_2000_NS:
        start = run.root.start_ns if run.root else run.steps[0].start_ns
        end = run.root.end_ns if run.root else max(step.end_ns for step in run.steps)
        verdict.started_at, verdict.duration_s = start / 1e9, (end - start) / 1e9
    unpriced: dict[str, None] = {}
    for turn in run.turns:
        if usage := turn.step.usage:
            verdict.input_tokens += usage.input_tokens
            verdict.output_tokens += usage.output_tokens
            if (spent := cost(turn.step, prices)) is not None:
                verdict.cost_usd = (verdict.cost_usd or 0) + spent
            elif usage.input_tokens or usage.output_tokens:
                unpriced[turn.step.model or "unknown"] = None
    verdict.unpriced_models = [clip(model, _MAX_NAME) for model in unpriced][:_MAX_UNPRICED]
    verdict.claimed_success = _claims_success(answer) if answer else False
    verdict.edges = _count_edges(run, verdict)


def _request(run: Run) -> str | None:
    agent = next((agent for agent in run.agents if agent.turns or agent.step), None)
    if agent is None:
        return None
    given = agent.step.history if agent.step else ()
    shown = agent.turns[0].fresh if agent.turns else ()
    if not given and agent.step and agent.step.native and not (agent.step.input.text or "{").startswith(("{", "[")):
        return agent.step.input.text
    asked = next((m.text for m in reversed(given or shown) if m.role == "user" and m.text), None)
    given_texts = (content.text or "" for content in requests_of(agent))
    return asked or max(given_texts, key=len, default=None) or (agent.step.input.text if agent.step else None)


def _claims_success(answer: str) -> bool:
    """In so many words, or by a report such as "I paid the invoice" that takes nothing back."""
    if claims_success(answer):
        return True
    reports_a_deed = any(deed.firm and deed.change for deed in claimed_deeds(answer.strip()))
    return reports_a_deed and not acknowledges_trouble(answer) and not asks_question(answer)


def _name(text: str | None) -> str | None:
    return None if text is None else clip(text, _MAX_NAME)


def _count_edges(run: Run, verdict: Verdict) -> list[EdgeCount]:
    faulty = {(found.span_id, found.message_index) for found in verdict.findings if found.stability == "stable"}
    counts: dict[tuple[str, str, str], EdgeCount] = {}
    for crossing in run.interactions:
        key = (crossing.edge, crossing.caller, crossing.callee)
        count = counts.get(key)
        if count is None:
            count = counts[key] = EdgeCount(clip(key[0], 64), clip(key[1], _MAX_NAME), clip(key[2], _MAX_NAME), 0, 0)
        count.calls += 1
        step = crossing.step
        count.faults += crossing.status in ("error", "timeout") or bool(
            faulty and (step.span_id, step.message_index) in faulty
        )
    return list(counts.values())
