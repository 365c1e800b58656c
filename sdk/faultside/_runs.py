"""What the calls of one run share in this process."""

import contextlib
import itertools
import os
from typing import Any

from faultside._state import FINGERPRINT_KEY_VARIABLE, settings

_MAX_RUNS = 10_000
"""Runs under another library's root are never seen to end, so the oldest make room."""
MAX_CONSTRAINTS = 64

_process_key = os.urandom(32)


def digest(data: bytes, size: int, key: bytes = b"") -> bytes:
    import hashlib  # It loads OpenSSL, which most apps never need from us.

    return hashlib.blake2s(data, digest_size=size, key=key).digest()


def key_for(purpose: bytes) -> bytes:
    """A fingerprint key that tells nothing about any other. Processes that share the secret derive the same one."""
    secret = os.environ.get(FINGERPRINT_KEY_VARIABLE, "").encode("utf-8", "replace") or _process_key
    return digest(purpose, 32, digest(secret, 32))


class Run:
    __slots__ = ("_conversation", "_key", "constraints", "countable", "guards", "spans", "trace_id")

    def __init__(self, trace_id: int) -> None:
        self.trace_id = trace_id
        self.spans = itertools.count()
        """Advanced once for each span; unlike `+= 1`, that is safe across threads."""
        self.countable = True
        """False once the trace may have gone on in another process."""
        self.constraints: dict[str, str] = {}
        self.guards: Any = None
        """A `RunGuards`, from the first approval or enforced constraint on."""
        self._key = self._conversation = b""

    @property
    def key(self) -> bytes:
        """The fingerprint key, fixed at first use. A carrier takes it along, so it serves one conversation at most."""
        if not self._key and not settings.capture_content:
            self._key = key_for(self._conversation or b"run " + self.trace_id.to_bytes(16))
        return self._key

    def belongs_to(self, conversation_id: str | None) -> None:
        if conversation_id and not self._conversation:
            self._conversation = b"conversation " + conversation_id.encode()

    def adopt_key(self, key: bytes) -> None:
        self._key = self._key or key


runs: dict[int, Run] = {}


def run_of(trace_id: int) -> Run:
    run = runs.get(trace_id)
    if run is None:
        if len(runs) >= _MAX_RUNS:
            with contextlib.suppress(RuntimeError):  # Another thread changed the dict; the next run will evict.
                for oldest in list(itertools.islice(runs, _MAX_RUNS // 10)):
                    runs.pop(oldest, None)
        run = runs.setdefault(trace_id, Run(trace_id))
    return run
