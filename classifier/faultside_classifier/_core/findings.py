"""Turns a detector's hit into a finding that can be stored and shown."""

import re
from dataclasses import dataclass

from faultside_classifier._core.detector import Detector, Earlier, Hit
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import Evidence, Finding
from faultside_collector._dialects.common import http_status_in
from faultside_collector._runs import Run
from faultside_collector._steps import Message, Step
from faultside_collector._values import leaves

_MAX_QUOTE = 400
_MAX_QUOTES = 6
_MAX_SIDE = 4000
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


def _bounded(text: str | None, limit: int) -> str | None:
    return None if text is None else clip(text, limit)


def detection(detector: Detector, hit: Hit, run: Run) -> Detection:
    mode, step = MODES[detector.mode], hit.step
    side = hit.side or mode.fault_side
    agent = run.agent_of.get(step.id)
    quotes = [evidence(source, quote) for source, quote in hit.evidence[:_MAX_QUOTES]]
    for quote in quotes:
        if quote.span_id is None and quote.message_index is None and quote.run_id is None:
            quote.span_id, quote.message_index = step.span_id, step.message_index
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
        location=_bounded(hit.location or step.location, 400),
        sent=_bounded(hit.sent, _MAX_SIDE),
        arrived=_bounded(hit.arrived, _MAX_SIDE),
        origin_run_id=hit.origin.run_id if hit.origin else None,
        basis=hit.basis or detector.basis,
    )
    return Detection(hit, finding)
