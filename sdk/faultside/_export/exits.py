"""Flushes on each way out of a process that can be seen: exit, SIGTERM, and a forked child's `os._exit`."""

import atexit
import contextlib
import functools
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

from faultside import _heartbeat
from faultside._export.batching import Batcher
from faultside._state import in_forked_child, process

_BEFORE_APP_HANDLER_S = 0.5


def flush_before_exit(batcher: Batcher) -> None:
    atexit.register(_last_words, batcher)
    _chain_sigterm(batcher)
    in_forked_child(lambda: _guard_os_exit(batcher))
    multiprocessing = sys.modules.get("multiprocessing")
    if process.forked or (multiprocessing and multiprocessing.parent_process()):
        _guard_os_exit(batcher)


def _last_words(batcher: Batcher) -> None:
    with contextlib.suppress(Exception):
        _heartbeat.beat_all()
        batcher.shutdown()


def _chain_sigterm(batcher: Batcher) -> None:
    previous = signal.getsignal(signal.SIGTERM)
    # None is a handler set from C, which we could not call.
    if previous is None or previous == signal.SIG_IGN:
        return

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        process.terminating = True
        if callable(previous):
            # The app may go on for a while, or leave at once without running exit handlers.
            if not batcher.is_inherited:
                _heartbeat.beat_all()
                batcher.flush(_BEFORE_APP_HANDLER_S)
            previous(number, frame)
        elif signal.getsignal(signal.SIGTERM) is on_sigterm and os.getpid() != 1:
            if not batcher.is_inherited:
                _last_words(batcher)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        elif not batcher.is_inherited:
            # Without us, the process would have lived: a later handler is calling the one that it replaced, or we are
            # a container's first process, which the default does not kill.
            batcher.flush(_BEFORE_APP_HANDLER_S)

    with contextlib.suppress(ValueError):  # Only the main thread may set handlers.
        signal.signal(signal.SIGTERM, on_sigterm)


def _guard_os_exit(batcher: Batcher) -> None:
    """Workers of multiprocessing, Celery and the like leave through `os._exit`, which runs no exit handlers."""
    leave = os._exit
    if hasattr(leave, "__faultside__"):
        return

    @functools.wraps(leave)
    def flush_and_exit(status: int) -> NoReturn:
        try:
            _last_words(batcher)
        finally:
            leave(status)

    flush_and_exit.__faultside__ = True  # type: ignore[attr-defined]
    os._exit = flush_and_exit
