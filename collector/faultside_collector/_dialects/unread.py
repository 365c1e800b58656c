"""Spans that look like an agent's and could not be read. Saying so is better than calling their run sound."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from faultside_collector._spans import Span
from faultside_collector._steps import ModelStep, Unread
from faultside_collector._values import parse_json

_MAP_THEM = (
    'Map its attributes in the settings file, or add a dialect: see "Your own instrumentation" in docs/stacks.md.'
)
# A name that speaks of a model's or a tool's traffic, as against an app's `user_agent` or `messaging.message.id`.
_TRAFFIC = re.compile(
    r"(?:^|[._])(?:llm|gen_?ai)[._](?:\w+\.)*(?:prompts?|completions?|messages|input|output|request|response)$"
    r"|(?:^|[._])(?:tool_?calls?|tool[._](?:name|args|arguments|input|output|result)|system_?prompt"
    r"|(?:prompt|completion|input|output)_?tokens)$",
    re.IGNORECASE,
)
_CHAT = re.compile(r"""["']role["']: ?["'](?:system|user|assistant)["']""")
_KIND = re.compile(r"(?:^|[._])(?:span[._]?(?:kind|type)|run_?type|observation[._]type)$", re.IGNORECASE)
_AGENT_KINDS = ("llm", "agent", "tool", "generation")


def unknown_dialect(span: Span) -> Unread | None:
    """For a span that no dialect claimed."""
    telling = sorted(name for name, value in span.attributes.items() if len(name) < 200 and _tells(name, value))
    if not telling:
        return None
    return Unread("unknown_dialect", f"an agent's spans{_origin(span)}, with {', '.join(telling[:3])}", _MAP_THEM)


def _tells(name: str, value: object) -> bool:
    if _TRAFFIC.search(name):
        return True
    if not isinstance(value, str) or name.startswith(("http.", "messaging.", "db.")):
        return False
    return _CHAT.search(value, 0, 300) is not None or (value.lower() in _AGENT_KINDS and bool(_KIND.search(name)))


def check_messages(
    step: ModelStep, span: Span, attributes: Mapping[str, Any], inputs: Sequence[str], outputs: Sequence[str]
) -> None:
    """Notes why a model call has no messages or no reply, if one of these attributes should have given them."""
    for names, read in (
        (inputs, step.messages),
        (outputs, step.reply or step.failed or step.finish_reason == "queued"),
    ):
        for name in () if read else names:
            value = attributes.get(name)
            if f"{name}_ref" in attributes and value is None:
                advice = "Record the content on the spans or in log records too: references are not followed."
                step.unread = Unread("unknown_content", f"model calls whose content is behind {name}_ref", advice)
            elif isinstance(value, str) and value.startswith(("[{", '{"')) and isinstance(parse_json(value), str):
                step.messages_cut = True  # by the sender's length limit
            elif _has_content(value):
                seems = f"model calls{_origin(span)}, whose {name} is in an unknown form"
                step.unread = Unread("unknown_content", seems, _MAP_THEM)


def _has_content(value: object) -> bool:
    """More than a placeholder or an empty list."""
    return len(value) > 16 if isinstance(value, str) else bool(value)


def reader_failed(span: Span, error: Exception) -> Unread:
    advice = "If a dialect of your own reads them, mend it. Otherwise report this, with one such span."
    return Unread("reader_failed", f"spans{_origin(span)} on which a reader raised {type(error).__name__}", advice)


def _origin(span: Span) -> str:
    return f" from the scope {span.scope[:80]}" if span.scope else ""
