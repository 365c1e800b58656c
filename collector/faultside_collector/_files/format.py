"""What a file in `formats/` declares, and what its reader may give back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from faultside_collector._files.archive import Archive
from faultside_collector._files.records import LongList
from faultside_collector._files.transcript import Transcript
from faultside_collector._files.values import Json
from faultside_collector._otlp import Batch
from faultside_collector._spans import Span


@dataclass(slots=True, frozen=True)
class SessionPart:
    """Some of a session whose records may be anywhere in the input. It may wait on disk, so it must be redacted."""

    session_id: str
    data: Any
    finish: Callable[[str, list[Any]], Transcript]


Part = Span | Batch | Transcript | SessionPart | Json
"""A `Json` is a record within the record, which is read like any other."""


class Rank(IntEnum):
    """Formats are asked in this order."""

    SPECIFIC = 0
    GENERAL = 1
    LAST = 2


@dataclass(slots=True, frozen=True, kw_only=True)
class _Format:
    name: str
    recognises: Callable[[Json], bool]
    rank: Rank = Rank.SPECIFIC


@dataclass(slots=True, frozen=True, kw_only=True)
class Format(_Format):
    """Each record is read by itself. One that gives nothing is counted as a notice."""

    read: Callable[[Json], Iterable[Part]]
    lists: Sequence[LongList] = ()
    members: Callable[[Archive], Iterable[tuple[str, Json]]] | None = None
    """The members of a zip archive that are its records, each with fields to add to it."""


@dataclass(slots=True, frozen=True, kw_only=True)
class LineFormat(_Format):
    """Records that follow each other, one a line or in an array, make one transcript."""

    continues: Callable[[Json, Sequence[Json]], bool]
    """Whether a record belongs with those so far."""
    read: Callable[[list[Json]], Iterable[Part]]
    among_prose: bool = False
    """It is a program's output, which is often saved with its standard error."""
