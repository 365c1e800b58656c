"""A span as it arrived, in the same shape whatever carried it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# OTLP's numbering.
KIND_SERVER = 2
KIND_CLIENT = 3
STATUS_ERROR = 2


@dataclass(slots=True)
class Event:
    name: str
    time_ns: int
    attributes: Mapping[str, Any]


@dataclass(slots=True)
class Link:
    trace_id: str
    span_id: str
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Span:
    """Ids are lower-case hex. Attribute values are plain JSON-like data."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Mapping[str, Any] = field(default_factory=dict)
    kind: int = 1
    status_code: int = 0
    status_message: str = ""
    events: Sequence[Event] = ()
    resource: Mapping[str, Any] = field(default_factory=dict)
    scope: str = ""
    dropped: int = 0
    """Attributes and events that the sender left out."""
    remote_parent: bool = False
    """The span's flags say that its parent is in another process."""
    links: Sequence[Link] = ()
