"""What receivers and stream workers may rely on, whichever log they are given.

A log has numbered partitions, and all spans of a trace go to one of them. A *cursor* is the offset of the next record
to read. Readers keep their cursors elsewhere, in the transaction that holds the results.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from faultside_collector._otlp import OtlpError, RawSpan, read_protobuf, signal_of
from faultside_collector._otlp.decode import OnReject, Parsed, parse_batch, parse_packed
from faultside_collector._otlp.from_json import read_document
from faultside_collector._spans import Span


class LogError(Exception):
    """The log cannot be opened as configured. The message says what to do."""


class LogUnavailableError(Exception):
    """Not now: try again. Part of a refused append may have been written, so readers must expect duplicates."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        """`log_full` or `log_unavailable`: a metric label."""


@dataclass(slots=True)
class Record:
    """One OTLP request, which may hold spans of several traces."""

    partition: int
    offset: int
    """Rises within a partition, though not always by one."""
    arrived: float
    """When the log took it, in seconds since the epoch."""
    data: bytes
    redacted: bool = True
    """False if another producer wrote it. `data` may then hold secrets: do not store it."""

    def parse(self, on_reject: OnReject | None = None) -> list[Parsed]:
        """The record's spans, redacted. Raises OtlpError if it is not OTLP."""
        if self.redacted:
            return parse_packed(self.data, on_reject)
        if not self.data.startswith(b"{"):
            return parse_batch(read_protobuf(self.data, signal_of(self.data)), on_reject)
        try:
            document = json.loads(self.data.decode(errors="replace"))
        except (ValueError, RecursionError) as error:
            raise OtlpError(f"not valid JSON: {error}") from None
        return parse_batch(read_document(document), on_reject)

    def spans(self) -> list[Span]:
        return [each.span for each in self.parse()]


@dataclass(slots=True)
class Polled:
    """Handle `revoked`, then `assigned`, then `records`, then `clocks`."""

    revoked: Sequence[int] = ()
    """Partitions that are no longer this reader's. One may be in `assigned` too, and was another's in between."""
    assigned: Sequence[int] = ()
    """Partitions that are now this reader's. Each gives nothing until `seek` is called for it."""
    records: Sequence[Record] = ()
    clocks: Mapping[int, float] = field(default_factory=dict)
    """Log time: all that a partition took before this moment has been handed over.

    It follows the records' arrival while the reader is behind, follows the wall clock once it has caught up, stands
    still while the log cannot be reached, and only goes back after a `seek`. A partition is absent until it is known.
    """
    skipped: int = 0
    """Records that the log dropped before they were read."""


class LogReader(Protocol):
    """For use from one thread. Trouble with the log shows as empty polls, never as an exception."""

    def poll(self, timeout: float) -> Polled:
        """Waits up to `timeout` seconds for news, and returns a few megabytes of records at most, or one larger."""

    def seek(self, partition: int, cursor: int | None) -> None:
        """Reads on from a cursor, or from the oldest record if there is none yet."""

    def end_offsets(self) -> Mapping[int, int]:
        """For each of this reader's partitions, the cursor past its last record, as last seen. Never blocks."""

    def lag(self) -> Mapping[int, int]:
        """For each partition being read, how many records have not been handed over. Never blocks."""

    def trim(self, cursors: Mapping[int, int]) -> None:
        """Says that what lies before these cursors is safely stored. Cheap enough to call after each transaction."""

    def close(self) -> None: ...


class SpanLog(Protocol):
    @property
    def identity(self) -> str:
        """Differs for a log that was deleted and made again. Keep cursors under it."""

    def append(self, spans: Sequence[RawSpan]) -> None:
        """Returns once the spans would survive a crash. Safe from any thread.

        Raises LogUnavailableError, well within the 10 s that an exporter waits.
        """

    def reader(self) -> LogReader:
        """Readers of a Kafka log share its partitions. A SQLite log has partition 0 alone, and one reader at a time."""

    def close(self) -> None: ...
