"""Templates. Everything is escaped, and no template marks a value as safe."""

import base64
import hashlib
import re
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from faultside_classifier._core import wording
from faultside_classifier._core.taxonomy import MODES, TIERS
from faultside_classifier._repair.flaws.scope import own_code
from faultside_console._verdict_text import edit_in_words

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, browsers would post the label form without the Origin that the access guard checks.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_REFUSAL_STYLE = "main{max-width:32rem;margin:20vh auto;padding:1rem;font:1rem/1.5 system-ui,sans-serif}"
ASSETS = {"app.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}
SIDES = ("harness", "model", "environment", "owner", "grader", "unknown")
_BASES = {
    "structure": "It would stand whatever words were used.",
    "wording": "It rests on what was written, so it never pages.",
}
_FATES = {
    "intact": "The same content arrived",
    "edited": "Changed in a way that harnesses do on purpose",
    "lost": "Gone or emptied, with nothing to say so",
    "replaced": "Something else stands in its place",
    "duplicated": "It ran, or was shown, twice",
    "misrouted": "It belongs to another call, author or turn",
    "foreign": "It belongs to another run, conversation or user",
    "unseen": "The trace cannot tell",
}
_ITEMS = {
    "upstream": "Upstream's answer",
    "retrieved": "Retrieved or remembered",
    "stored": "Stored value",
    "reply": "Sub-agent's reply",
    "turn": "Model's turn",
}
"""The ledger's items whose names do not speak for themselves."""
_SOURCES = {"human": "Labelled by a person", "judge": "Judged by a model", "reported": "Reported", "learned": "Learned"}

# Control characters, lone surrogates, and the marks that reorder text on screen.
_INVISIBLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def style_hash(style: str) -> str:
    """What a content security policy must name to allow this inline stylesheet."""
    return f"sha256-{base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()}"


REFUSAL_HEADERS = HEADERS | {
    "Content-Security-Policy": f"default-src 'none'; style-src '{style_hash(_REFUSAL_STYLE)}'; frame-ancestors 'none'"
}


def refusal_page(status: int, message: str) -> str:
    return render("refusal.html", status=status, message=message, style=Markup(_REFUSAL_STYLE))


def render(template: str, **context: Any) -> str:
    return _INVISIBLE.sub("\ufffd", _environment().get_template(template).render(context))


@cache
def asset(name: str) -> str:
    folder = files(__package__).joinpath("static")
    parts = ("base.css", "lists.css", "run.css", "chat.css", "flaws.css") if name == "app.css" else (name,)
    return "\n".join(folder.joinpath(part).read_text(encoding="utf-8") for part in parts)


@cache
def _asset_path(name: str) -> str:
    """Changes with the content, so that browsers can keep an asset for good."""
    return f"/static/{name}?v={hashlib.sha256(asset(name).encode()).hexdigest()[:10]}"


def _moment(seconds: float, pattern: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime(pattern)
    except (OverflowError, ValueError, OSError):
        return ""


def _instant(text: str) -> str:
    """A filter's Unix seconds or milliseconds as a date. Empty for anything else."""
    if not re.fullmatch(r"[0-9]{10}|[0-9]{13}", text):
        return ""
    return _moment(int(text[:10]), "%b %d, %H:%M:%S UTC")


def _short_path(location: str) -> str:
    parts = re.split(r"[/\\]", location)
    return location if len(parts) <= 3 else "…/" + "/".join(parts[-2:])


def _amount(value: float, unit: str) -> str:
    formats = {"ratio": wording.percent, "seconds": wording.duration, "usd": wording.dollars}
    return formats[unit](value) if unit in formats else f"{value:,.0f}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        amount=_amount,
        counted=wording.counted,
        dollars=wording.dollars,
        duration=wording.duration,
        excerpt=wording.excerpt,
        edit_in_words=edit_in_words,
        instant=_instant,
        moment=_moment,
        number="{:,.0f}".format,
        own_code=own_code,
        percent=wording.percent,
        short_path=_short_path,
    )
    environment.globals.update(
        BASES=_BASES,
        FATES=_FATES,
        ITEMS=_ITEMS,
        MODES=MODES,
        SIDES=SIDES,
        SOURCES=_SOURCES,
        TIERS=TIERS,
        asset_path=_asset_path,
        zip=zip,
    )
    return environment
