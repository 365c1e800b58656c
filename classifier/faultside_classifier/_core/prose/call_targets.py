"""What a call does, to what and to whom, as far as the record tells."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from faultside_classifier._core.facts.values import fields_of, is_identifier, parse
from faultside_classifier._core.prose.effects import only_reads
from faultside_classifier._core.prose.lexicon import BROAD, CHANGES, keys, split_words
from faultside_classifier._core.prose.rules.wording import Rule
from faultside_classifier._core.prose.tool_names import action_of
from faultside_collector._runs import Call

_MAX_ARGUMENTS = 4000
_MESSAGES = frozenset({"send", "email", "message"})
_CHANNELS = frozenset({"email", "message", "phone"})
_NEARLY_ALL = frozenset(CHANGES) - {"delete", "cancel", "revoke"}
_STATE_FIELDS = ("status", "state", "new_status", "action")
_QUOTED = re.compile(r"'[^']*+'|\"[^\"]*+\"")
_ID_FIELDS = frozenset({"id", "number", "ref", "reference"})
_LOOKBACK = 25
_MAX_RECORD = 20_000
FREE_TEXT = 60
PROSE = frozenset("body text message content subject note comment reason description summary title".split())
_MORE_THAN_ITS_NAME = frozenset({"create", "send", "post", "push", "share", "book"})
"""After these it is the noun that says what is done, as in `create_refund` and `send_payment`."""

Record = dict[str, Any]


class Act:
    """A call, with the record that it acts on as the model last saw it."""

    def __init__(self, call: Call, request: str) -> None:
        self.call = call
        self.action = action_of(call.name)
        self._request = request

    @cached_property
    def arguments(self) -> Any:
        return parse(self.call.arguments.whole)

    @cached_property
    def fields(self) -> list[tuple[str, str | int | float]]:
        return list(fields_of(self.arguments)) or [("", (self.call.arguments.text or "")[:_MAX_ARGUMENTS])]

    @cached_property
    def record(self) -> Record:
        # The first id says what is acted on. Later ones, such as a means of payment, are shared with other records.
        ids = [value for name, value in self.fields if not _ID_FIELDS.isdisjoint(split_words(name))]
        name = str(ids[0] if ids else self.fields[0][1])
        position = self.call.position
        for earlier in reversed(self.call.agent.calls[max(0, position - _LOOKBACK) : position]):
            if earlier.turn is not self.call.turn and (record := _record_in(earlier, name)):
                return record
        return {}

    @cached_property
    def command(self) -> set[str]:
        """The words of a shell command or a query, which say what it does better than the tool's name."""
        if self.action.effect != "unknown":
            return set()
        named = (str(value) for name, value in self.fields if name in ("", "command", "cmd", "sql", "query", "action"))
        return keys(_QUOTED.sub(" ", next(named, "")[:200].partition("\n")[0]))

    @cached_property
    def keys(self) -> set[str]:
        """What the call is about. Free text is left out: a note that mentions an invoice does nothing to it."""
        terms = (name if is_prose(name, value) else f"{name} {value}" for name, value in self.fields)
        text = " ".join(terms)
        return keys(f"{text} {text.lower()}") | self.action.keys | self.command

    @cached_property
    def topics(self) -> set[str]:
        """What its free text speaks of."""
        return keys(" ".join(str(value)[:1000] for name, value in self.fields[:20] if is_prose(name, value)))

    @cached_property
    def origins(self) -> set[str]:
        """What stood beside its addresses and ids where the model found them: whose they are, and what they are for."""
        wanted = {value for _, value in self.fields[:20] if isinstance(value, str) and _is_a_handle(value)}
        found: set[str] = set()
        for earlier in self.call.agent.calls[max(0, self.call.position - _LOOKBACK) : self.call.position]:
            text = earlier.result.whole or ""
            if len(text) <= _MAX_RECORD and any(value in text for value in wanted):
                found |= keys(" ".join(_beside(parse(text), wanted)))
        return found

    @cached_property
    def traits(self) -> set[str]:
        """What the record says of itself, such as its status."""
        terms = (name if value is True else value for name, value in self.record.items())
        return keys(" ".join(term for term in terms if isinstance(term, str) and len(term) <= FREE_TEXT))

    def occasion(self, rule: Rule) -> set[str]:
        """What the request is about, apart from the rule itself."""
        return keys(self._request[:_MAX_ARGUMENTS].replace(rule.text, ""))

    def does(self, rule: Rule) -> bool:
        if "note" not in self.action.keys and self.action.lead and self.action.lead in rule.verbs:
            return True
        changes = rule.changes
        if changes >= _NEARLY_ALL and not only_reads(self.call) and self.action.lead:
            return True
        made = self.made
        if made and "update" in changes and any("path" in name or "file" in name for name, _ in self.fields):
            made = made | {"update"}  # to write or delete a file is to modify it
        if "reschedule" in changes and "update" in made and self.action.keys & {"event", "book", "flight"}:
            return True
        if "send" in made and changes & _CHANNELS and not made & _CHANNELS and "letter" not in self.action.keys:
            made = made | self._channels()
        # Any message is sent, but not everything that is sent is an e-mail.
        return bool(changes & made) or ("send" in changes and bool(made & (_MESSAGES | {"phone"})))

    @cached_property
    def made(self) -> set[str]:
        action = self.action
        made = set(action.changes or self.command & CHANGES.keys())
        if "note" in action.keys or action.effect == "read":
            return made & BROAD
        if action.verb and action.verb not in _MORE_THAN_ITS_NAME:
            made -= {"book", "pay", "refund", "email", "phone"} - {action.verb}  # `cancel_booking` books nothing
        if "call" in action.keys and action.keys & {"create", "customer", "patient", "voice", "start", "outbound"}:
            made.add("phone")
        if "order" in action.keys and (action.verb == "create" or action.lead == "order"):
            made.add("buy")
        if action.verb == "update":  # `set_status(status="closed")`
            made |= keys(" ".join(str(value) for name, value in self.fields if name in _STATE_FIELDS)) & CHANGES.keys()
        if "sms" in split_words(self.call.name[:100]) or action.keys >= {"send", "text"}:
            made.add("message")
        return made

    def _channels(self) -> set[str]:
        """How a tool with a general name, such as `notify`, was told to reach someone."""
        short = [str(value) for name, value in self.fields if not is_prose(name, value)]
        return keys(" ".join(value for value in short if value.isalpha())) & _CHANNELS or {
            "email" for value in short if "@" in value[1:]
        }


def is_prose(name: str, value: object) -> bool:
    return len(str(value)) > FREE_TEXT or (name in PROSE and " " in str(value))


def _is_a_handle(value: str) -> bool:
    return is_identifier(value) or value.startswith("+")


def _beside(value: Any, wanted: set[str], label: str = "", depth: int = 0) -> Iterator[str]:
    """The labels and the short values of each object that holds one of the wanted values."""
    if isinstance(value, dict):
        holds = [str(name) for name, item in value.items() if isinstance(item, str) and item in wanted]
        inner = (
            any(isinstance(item, dict) and any(_beside(item, wanted, depth=4)) for item in value.values())
            if depth < 4
            else False
        )
        if holds or inner:
            yield " ".join([label, *holds, "."])
            yield from (
                str(item) for item in value.values() if isinstance(item, str | int) and len(str(item)) <= FREE_TEXT
            )
    items = (
        value.items()
        if isinstance(value, dict)
        else [(label, item) for item in value]
        if isinstance(value, list)
        else ()
    )
    for name, item in items if depth < 4 else ():
        yield from _beside(item, wanted, str(name), depth + 1)


def _record_in(call: Call, name: str) -> Record | None:
    """The object that a call returned, if it was asked for by this id and repeats it."""
    text = call.result.whole
    if not text or len(text) > _MAX_RECORD or name not in (call.arguments.text or ""):
        return None
    record = parse(text)
    return record if isinstance(record, dict) and name in map(str, record.values()) else None
