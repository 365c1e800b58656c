"""Changes that must make no difference to whether the harness is blamed: another language, and a wrong clock."""

import re
import string
from dataclasses import replace

from faultside_classifier._core.facts.results import reports_error
from faultside_collector._steps import ModelStep, ToolStep

_WORD = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|[A-Za-z]+")
_LITERALS = {"true", "false", "null", "True", "False", "None"}
_SCHEMA_WORDS = {"type", "format", "$ref", "$schema"}


def ciphered(steps, rng):
    """Every letter swapped for another, in all that people, models and tools wrote. Errors stay as they are."""
    letters = rng.sample(string.ascii_lowercase, 26)
    table = str.maketrans(string.ascii_letters, "".join(letters) + "".join(letters).upper())

    def words(text):
        return text and _WORD.sub(
            lambda m: m[0] if m[0][0] == "\\" or m[0] in _LITERALS else m[0].translate(table), text
        )

    def content(old, is_error=False):
        return old if old.text is None or is_error or reports_error(old.text) else replace(old, text=words(old.text))

    def schema(old):
        if not isinstance(old, dict) or not isinstance(old.get("properties"), dict):
            return old and {}
        return {
            "properties": {words(name): {} for name in old["properties"]},
            "required": list(map(words, old.get("required", ()))),
        }

    known, errors = {}, {step.output.text for step in steps if step.failed}

    def message(old):
        if id(old) not in known:
            requests = [replace(r, name=words(r.name), arguments=content(r.arguments)) for r in old.requests]
            is_error = old.is_error or old.text in errors
            known[id(old)] = replace(
                old, content=content(old.content, is_error), requests=requests, name=words(old.name)
            )
        return known[id(old)]

    def step(old):
        new = replace(
            old,
            input=content(old.input),
            output=content(old.output, old.failed),
            history=list(map(message, old.history)),
        )
        if getattr(old, "tools", None):
            new.tools = {words(name): schema(each) for name, each in old.tools.items()}
        if isinstance(old, ModelStep):
            new.messages, new.reply = (
                old.messages and list(map(message, old.messages)),
                old.reply and message(old.reply),
            )
        if isinstance(old, ToolStep):
            new.name, new.raw, new.schema = words(old.name), content(old.raw), schema(old.schema)
        return new

    return list(map(step, steps))


def skewed(steps, seconds):
    """Tools run on a machine whose clock is off, and so do the requests that they make."""
    moved = set()
    for step in sorted(steps, key=lambda step: step.start_ns):
        if isinstance(step, ToolStep) or step.parent_id in moved:
            moved.add(step.id)
    by = int(seconds * 10**9)
    return [replace(s, start_ns=s.start_ns + by, end_ns=s.end_ns + by) if s.id in moved else s for s in steps]
