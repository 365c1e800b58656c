"""Capture spans in your own tests."""

import contextlib
import dataclasses
from collections.abc import Iterator

from opentelemetry.sdk.trace import ReadableSpan

from faultside import _attributes as attr
from faultside._export.pipeline import Unbuffered, add_processor, join_provider
from faultside._state import settings

__all__ = ["Capture", "capture"]


class Capture:
    """The spans that ended inside a `capture()` block, from every thread and every library."""

    def __init__(self) -> None:
        self.spans: list[ReadableSpan] = []
        """In the order in which they ended, heartbeats included."""

    def find(self, kind: str | None = None, name: str | None = None) -> list[ReadableSpan]:
        """Finished calls and events of one kind, such as `"tool"`, and with one name. Heartbeats are left out."""
        return [
            span
            for span in self.spans
            if (attributes := span.attributes or {}).get(attr.KIND)
            and attr.HEARTBEAT_START not in attributes
            and kind in (None, attributes[attr.KIND])
            and name in (None, attributes.get(attr.CALLEE_NAME))
        ]

    def one(self, kind: str | None = None, name: str | None = None) -> ReadableSpan:
        """The only span that `find` gives. Raises AssertionError if there are none or several."""
        found = self.find(kind, name)
        if len(found) != 1:
            seen = ", ".join(span.name for span in self.spans) or "nothing"
            raise AssertionError(f"{len(found)} spans match kind={kind!r}, name={name!r}; captured: {seen}")
        return found[0]


class _Tap(Unbuffered):
    """A provider cannot give a processor back, so one stays on it and serves every capture."""

    def __init__(self) -> None:
        self.installed = False
        self.captures: list[Capture] = []

    def on_end(self, span: ReadableSpan) -> None:
        for active in self.captures.copy():
            active.spans.append(span)


_tap = _Tap()


@contextlib.contextmanager
def capture(*, capture_content: bool | None = None, strict: bool = True) -> Iterator[Capture]:
    """Collect spans in memory, with errors in telemetry raised. The SDK's settings are restored afterwards.

    It joins the global TracerProvider, and sets one if there is none. It sends nothing anywhere.
    """
    saved = dataclasses.replace(settings)
    settings.strict = strict
    if capture_content is not None:
        settings.capture_content = capture_content
    try:
        with _collect() as captured:
            yield captured
    finally:
        for setting in dataclasses.fields(settings):
            setattr(settings, setting.name, getattr(saved, setting.name))


@contextlib.contextmanager
def _collect() -> Iterator[Capture]:
    provider = join_provider({})
    if not _tap.installed:
        add_processor(provider, _tap)
        _tap.installed = True
    captured = Capture()
    _tap.captures.append(captured)
    try:
        yield captured
    finally:
        _tap.captures.remove(captured)
