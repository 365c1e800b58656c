"""News of a flaw, as plain JSON and as a Slack message."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote

from faultside_classifier._core.findings import clip
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_classifier._core.wording import counted
from faultside_classifier._store.notices import Kind, Notice

_TITLES = {"new_flaw": "New flaw", "regression": "Regression", "rise": "Sharp rise"}
_QUOTES = 3
_LISTED = 10
_HEADER, _SECTION = 150, 3000  # Slack's limits

_NAME = re.compile(r"[\w.+-]*")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# After these, a chat client would see a mention, a channel, a URL, a domain, an address or a Markdown link.
_TRIGGER = re.compile(r"[@#](?=\w)|\w(?=://)|[a-z](?=:[\w+])|(?<=\w)\.(?=[^\W\d]{2}|\d+\.\d+\.\d)|\](?=[(\[:])", re.I)
_LOOKALIKES = str.maketrans("<>`", "‹›ˋ")


def inert(text: str, limit: int = 400) -> str:
    """Reads the same, but can neither mention anyone nor make a link, in Slack or wherever a webhook passes it on."""
    text = _INVISIBLE.sub("\ufffd", clip(text, limit)).translate(_LOOKALIKES)
    return _TRIGGER.sub("\\g<0>\u200b", text)


@dataclass(slots=True, frozen=True, kw_only=True)
class News:
    """The body of a plain webhook, which is a public contract: fields may be added, never changed."""

    id: str
    """The same in every attempt at delivery."""
    event: Kind
    at: float
    text: str
    """One line for people."""
    flaw: str
    mode: str
    fault_side: str
    basis: str
    service: str
    version: str | None
    summary: str
    evidence: list[str]
    repair: str
    detail: str
    runs: int
    incidents: int
    run_id: str
    url: str
    run_url: str


def news_of(notice: Notice, run: Verdict, cause: Finding, counts: tuple[int, int], base_url: str) -> News:
    """`counts` are the runs and the incidents that the flaw has in that service."""
    runs, incidents = counts
    release = inert(" ".join(filter(None, (run.service, run.service_version))), 80)
    summary = inert(cause.summary)
    spread = f" in {counted(incidents, 'incident')}" if incidents < runs else ""
    sides = {"Sent": cause.sent, "Arrived": cause.arrived} if cause.sent is not None else {}
    quotes = [each.quote for each in cause.evidence[:_QUOTES]]
    quotes += [f"{name}: {text}" for name, text in sides.items() if text is not None]
    return News(
        id=f"{notice.flaw}-{notice.id}",
        event=notice.kind,
        at=notice.at,
        text=" ".join(f"{_TITLES[notice.kind]} in {release}: {summary}".split()),
        flaw=notice.flaw,
        mode=cause.mode,
        fault_side=cause.fault_side,
        basis=cause.basis,
        service=_name(run.service),
        version=run.service_version and _name(run.service_version),
        summary=summary,
        evidence=[inert(each) for each in quotes if each.strip()],
        repair=inert(cause.repair),
        detail=notice.detail or f"{counted(runs, 'run')}{spread} so far.",
        runs=runs,
        incidents=incidents,
        run_id=run.run_id,
        url=f"{base_url}/flaws/{notice.flaw}",
        run_url=f"{base_url}/runs/{quote(run.run_id, safe='')}",
    )


def _name(text: str) -> str:
    """Programs route on these, so an ordinary one is passed exactly."""
    return text if _NAME.fullmatch(text) else inert(text)


def as_json(news: News) -> dict[str, Any]:
    return asdict(news)


def for_slack(news: Sequence[News]) -> dict[str, Any]:
    """Several become one list. Text from traces goes only where Slack parses nothing, and is inert besides."""
    if len(news) == 1:
        title, blocks = news[0].text, _blocks(news[0])
    else:
        title = f"News of {counted(len(news), 'flaw')}"
        blocks = [_header(title)]
        pressing = sorted(news, key=lambda each: (each.event == "new_flaw", each.fault_side != "harness", -each.runs))
        for each in pressing[:_LISTED]:
            blocks += [_plain(each.text), _context(f"{each.fault_side} fault · {_link(each.url, each.flaw)}")]
        if len(news) > _LISTED:
            blocks.append(_context(_link(news[0].url.rpartition("/")[0], f"And {len(news) - _LISTED:,} more")))
    return {"text": _escaped(title), "mrkdwn": False, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _blocks(news: News) -> list[dict[str, Any]]:
    facts = f"*{news.fault_side.capitalize()} fault* · `{news.mode}` · {_escaped(news.detail)}"
    links = f"{_link(news.url, f'Flaw {news.flaw}')} · {_link(news.run_url, 'The run')}"
    blocks = [_header(news.text.partition(": ")[0]), _plain(news.summary or news.mode), _context(facts)]
    if news.evidence:
        quoted = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "\n".join(news.evidence)}]}
        blocks.append({"type": "rich_text", "elements": [quoted]})
    return [*blocks, _plain(f"Repair: {news.repair}"), _context(links)]


def _header(text: str) -> dict[str, Any]:
    return {"type": "header", "text": {"type": "plain_text", "text": clip(text, _HEADER), "emoji": False}}


def _plain(text: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": "plain_text", "text": clip(text, _SECTION), "emoji": False}}


def _context(markup: str) -> dict[str, Any]:
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup, "verbatim": True}]}


def _link(url: str, text: str) -> str:
    return f"<{_escaped(url)}|{text}>"


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
