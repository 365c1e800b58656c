"""Finds a run whose verdict the store will never take, so that it cannot fail the same transaction for ever."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from faultside_classifier._store import StoreUnavailable
from faultside_classifier._store.traces import Trace
from faultside_classifier._stream.results import describe

_TRIES = 3
_MAX_RUNS = 10_000


class FailingRuns:
    """Runs that were being worked on when a transaction failed. They are tried again one at a time."""

    def __init__(self) -> None:
        self._errors: dict[str, list[str]] = {}

    def __contains__(self, trace: Trace) -> bool:
        return trace.id in self._errors

    def lasting_error(self, trace: Trace) -> str | None:
        """The error, once the run has failed too often to be tried again."""
        errors = self._errors.get(trace.id, [])
        return errors[-1] if len(errors) >= _TRIES else None

    def clear(self, trace_id: str) -> None:
        self._errors.pop(trace_id, None)

    @contextmanager
    def watching(self, traces: Sequence[Trace]) -> Iterator[None]:
        try:
            yield
        except StoreUnavailable:
            raise
        except Exception as error:
            if len(self._errors) > _MAX_RUNS:
                self._errors.clear()
            for trace in traces:
                self._errors[trace.id] = [*self._errors.get(trace.id, ()), describe(error)][-_TRIES:]
            raise
