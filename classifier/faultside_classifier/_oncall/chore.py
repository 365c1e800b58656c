"""Work that is done again and again in a thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Callable

from faultside_classifier._store import StoreError

logger = logging.getLogger(__name__)

_LOG_EVERY_S = 60.0


class Chore:
    def __init__(self, name: str, work: Callable[[], object], every_s: float) -> None:
        self._work = work
        self._every_s = every_s
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"faultside-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        logged_at = -math.inf
        while not self._stopping.wait(self._every_s):
            try:
                self._work()
            except Exception as error:
                if time.monotonic() - logged_at > _LOG_EVERY_S:
                    logged_at = time.monotonic()
                    is_ours = not isinstance(error, StoreError)
                    logger.warning("%s will try again: %s", self._thread.name, error, exc_info=is_ours)
