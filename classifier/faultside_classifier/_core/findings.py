"""Turns a detector's hit into a finding that can be stored and shown."""

import re
from dataclasses import dataclass

from faultside_classifier._core.detector import Detector, Earlier, Hit
from faultside_classifier._core.facts.call_errors import is_in_a_library
from faultside_classifier._core.facts.ledger import declared_as, ledger
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import Edit, Evidence, Finding
from faultside_collector._dialects.common import http_status_in
from faultside_collector._runs import Agent, Run
from faultside_collector._steps import Message, ModelStep, Step
from faultside_collector._values import leaves

_MAX_QUOTE = 400
_MAX_QUOTES = 6
_MAX_SIDE = 4000
_MAX_EDITS = 50
# URLs, anything with a digit in it, and whatever is quoted unless it is one plain word, such as a missing key.
_VARIABLE = re.compile(
    r"""\w{1,12}://\S+|(?<!\w)(['"])(?![A-Za-z_]{1,40}\1)[^'"]{0,200}\1(?!\w)|(?<![\w-])[\w-]{0,40}\d[\w.-]*"""
)


@dataclass(slots=True)
class Detection:
    hit: Hit
    finding: Finding

    def order(self) -> tuple[int, float, str]:
        # By end, since a span that holds others fails after they do.
        return self.hit.step.end_ns, -self.finding.confidence, self.finding.id


def clip(text: str, limit: int) -> str:
    """Bounded, and free of what UTF-8 or a database cannot hold."""
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def evidence(source: Step | Message | Earlier, quote: str) -> Evidence:
    quote = clip(quote.strip(), _MAX_QUOTE)
    if isinstance(source, Earlier):
        return Evidence(source.span_id, None, quote, source.run_id)
    if isinstance(source, Message):
        return Evidence(None, source.index, quote)
    return Evidence(source.span_id, source.message_index, quote)


def signature(error: str) -> str:
    """What an error has in common with others of its kind, whichever run and library it came through."""
    if code := http_status_in(error):
        return f"HTTP {code}"
    said = max((leaf for leaf in leaves(error) if isinstance(leaf, str)), key=len, default=error)
    return clip(_VARIABLE.sub("…", said.strip().partition("\n")[0][:300]), 120)


def edits(run: Run) -> list[Edit]:
    """The first of each kind, for each subject."""
    found: dict[tuple[str, str, str | None], Edit] = {}
    for entry in ledger(run):
        if entry.fate == "edited" and len(found) < _MAX_EDITS:
            subject, step = _bounded(entry.subject, 200), entry.step
            edit = Edit(declared_as(entry.item), entry.how, subject, step.span_id, step.message_index, entry.declared)
            found.setdefault((edit.item, edit.how, subject), edit)
    return list(found.values())


def _sides(sent: str | None, arrived: str | None) -> tuple[str | None, str | None]:
    """Long sides are kept from a little before the place where they part. A run's page has them whole."""
    if sent and arrived and len(sent) > _MAX_SIDE:
        same = next((at for at, (a, b) in enumerate(zip(sent, arrived, strict=False)) if a != b), len(arrived))
        sent, arrived = sent[max(0, same - 1500) :], arrived[max(0, same - 1500) :]
    return _bounded(sent, _MAX_SIDE), _bounded(arrived, _MAX_SIDE)


def _bounded(text: str | None, limit: int) -> str | None:
    return None if text is None else clip(text, limit)


def _location(step: Step, agent: Agent | None) -> str | None:
    """A model call is often a library's, or has no code on record. Its prompt was built by its agent."""
    places = (step.location, agent.step.location if agent and agent.step and isinstance(step, ModelStep) else None)
    return next((place for place in places if place and not is_in_a_library(place)), step.location)


def detection(detector: Detector, hit: Hit, run: Run) -> Detection:
    mode, step = MODES[detector.mode], hit.step
    side = hit.side or mode.fault_side
    agent = run.agent_of.get(step.id)
    quotes = [evidence(source, quote) for source, quote in hit.evidence[:_MAX_QUOTES]]
    for quote in quotes:
        if quote.span_id is None and quote.message_index is None and quote.run_id is None:
            quote.span_id, quote.message_index = step.span_id, step.message_index
    sent, arrived = _sides(hit.sent, hit.arrived)
    finding = Finding(
        id=clip(f"{detector.name}:{step.id}", 300),
        mode=mode.id,
        edge=mode.edge,
        fault_side=side,
        component=mode.component(side),
        layer=mode.layer,
        agent=clip(agent.name, 200) if agent else None,
        span_id=step.span_id,
        message_index=step.message_index,
        source="rule",
        stability=detector.stability,
        confidence=detector.confidence if hit.confidence is None else hit.confidence,
        recovered=hit.recovered,
        summary=clip(hit.summary, _MAX_QUOTE),
        evidence=quotes,
        repair=hit.repair or mode.repair,
        detector=detector.name,
        subject=_bounded(hit.subject, 200),
        host=_bounded(hit.host, 200),
        signature=signature(hit.error) if hit.error else None,
        location=_bounded(hit.location or (hit.origin and hit.origin.location) or _location(step, agent), 400),
        sent=sent,
        arrived=arrived,
        origin_run_id=hit.origin.run_id if hit.origin else None,
        basis=hit.basis or detector.basis,
    )
    return Detection(hit, finding)
