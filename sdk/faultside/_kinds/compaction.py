"""Compactions. What survived is worked out here, on the whole history, so it holds with capture off or cut."""

import re
from typing import Any

from faultside import _attributes as attr
from faultside._chat.messages import is_history, read_history, unpaired
from faultside._recording import Recording
from faultside._values import Copier, to_json

_MAX_HISTORY_BYTES = 4 << 20
# Scripts written without spaces are compared a character at a time.
_WORD = r"[^\W\u0e00-\U0010ffff]+|\w"
_SENTENCE_END = r"[.!?;]\s|[\n。]"
_STEM = 5
_ENOUGH = 0.6
_FILLER = (
    "an?|and|any|are|as|at|be|by|do|for|from|in|is|it|must|of|on|or|please|should|that|the|this|to|with|your?"
    "|always|never|not?|don|[st]|only|without|unless|more|than|over|under"
)


class _History:
    """A snapshot, since a compaction may change its argument in place."""

    def __init__(self, value: object) -> None:
        if isinstance(value, dict) and is_history(value.get("messages")):
            value = value["messages"]
        copier = Copier(_MAX_HISTORY_BYTES, hide_secrets=False)
        messages, self.is_chat = read_history(value) if isinstance(value, list | tuple) else ([], False)
        values = [part.value for message in messages for part in message.parts] if self.is_chat else [value]
        texts = [text if type(text) is str else to_json(text) for text in copier.copy(values)]
        self.size = sum(map(len, texts))
        self.text = "\n".join(texts).lower()
        self.whole = not copier.cut
        self.unpaired = unpaired(messages)

    def states(self, constraint: str) -> bool:
        """Word for word, or reworded: most of its words, and all of its numbers, within two sentences."""
        constraint = constraint.lower()
        if constraint in self.text:
            return True
        wanted = _stems(constraint)
        numbers = {stem for stem in wanted if stem.isdigit()}
        present = {stem for stem in wanted if stem in self.text}
        if not wanted or len(present) < _ENOUGH * len(wanted):
            return False
        previous: set[str] = set()
        for sentence in re.split(_SENTENCE_END, self.text):
            found = _stems(sentence) & wanted if any(stem in sentence for stem in present) else set()
            if len(found | previous) >= _ENOUGH * len(wanted) and numbers <= found | previous:
                return True
            previous = found
        return False


def _stems(text: str) -> set[str]:
    return {
        word if word.isdigit() else word[:_STEM] for word in re.findall(_WORD, text) if not re.fullmatch(_FILLER, word)
    }


class CompactionCall(Recording):
    kind = "compaction"
    edge = "model-context"
    callee_kind = "context"
    replayed_slots = ()

    _before: _History | None = None
    _argument: object = None

    def begin(self, arguments: dict[str, Any]) -> None:
        values = list(arguments.values())
        histories = [value for value in values if is_history(value)]
        histories += [value for value in values if isinstance(value, list | tuple | str | dict)]
        if histories:
            self.record_input(histories[0])

    def record_input(self, value: object) -> None:
        super().record_input(value)
        self._argument, self._before = value, _History(value)
        if self._before.whole:
            self.attributes[attr.SIZE_BEFORE] = self._before.size

    def record_output(self, value: object, *, cut: bool = False) -> None:
        if value is None:
            value = self._argument
            if not isinstance(value, list | dict):
                return
        super().record_output(value, cut=cut)
        before, after = self._before, _History(value)
        if not after.whole or cut:
            return
        self.attributes[attr.SIZE_AFTER] = after.size
        if after.is_chat:
            # A call that was still waiting for its result is not the compaction's doing.
            self.attributes[attr.UNPAIRED] = len(after.unpaired - (before.unpaired if before else set()))
        if before is not None:
            stated = {key: text for key, text in self.run.constraints.copy().items() if before.states(text)}
            kept = [key for key, text in stated.items() if after.states(text)]
            self.attributes[attr.KEPT] = kept
            self.attributes[attr.LOST] = [key for key in stated if key not in kept]

    def finish(self) -> None:
        self._argument = self._before = None
