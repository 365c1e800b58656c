"""Where a panel keeps its replies and accounts for its tokens."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol


class OverBudget(Exception):
    """The next request could take the day's spend past its limit."""


class Accounts(Protocol):
    def recall(self, judge: str, request: str) -> str | None:
        """The reply that was given to the request with this hash."""

    def remember(self, request: str, reply: str) -> None: ...

    def reserve(self, judge: str, tokens: int) -> Callable[[int], None]:
        """Book the most that a request can cost, or raise `OverBudget`. Call the result with what it did cost."""


class FolderAccounts:
    """For files: no budget, and replies kept only if there is a folder to keep them in."""

    _VERSION = 1

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self.tokens: Counter[str] = Counter()
        self.recalled = 0
        self.unsaved = 0

    def recall(self, judge: str, request: str) -> str | None:
        if self._folder:
            # A file that is missing, damaged or of another version costs one more request, and nothing else.
            with suppress(OSError, ValueError, KeyError, TypeError):
                saved = json.loads((self._folder / f"{request}.json").read_bytes())
                if saved["version"] == self._VERSION:
                    self.recalled += 1
                    return str(saved["reply"])
        return None

    def remember(self, request: str, reply: str) -> None:
        if self._folder:
            try:
                (self._folder / f"{request}.json").write_text(json.dumps({"version": self._VERSION, "reply": reply}))
            except OSError:
                self.unsaved += 1

    def reserve(self, judge: str, tokens: int) -> Callable[[int], None]:
        return lambda cost: self.tokens.update({judge: cost})
