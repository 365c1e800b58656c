"""Verdicts and replay in your own tests. To get the fixture, put this in `conftest.py`:

pytest_plugins = ["faultside_classifier.testing"]
"""

import importlib.util
import os
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan

from faultside.testing import Capture, capture
from faultside_classifier._config import load_classifier
from faultside_classifier._core.batch import verdicts_on
from faultside_classifier._core.verdict import Finding, Verdict
from faultside_classifier._repair.replay import Divergence, Replayed, ReplayError, replay
from faultside_collector._assembly import assemble, is_agent_step
from faultside_collector._dialects import read_step
from faultside_collector._otlp import decode_protobuf
from faultside_collector._steps import Step

__all__ = ["Divergence", "Guard", "ReplayError", "Replayed", "faultside_guard", "replay", "verdicts"]


def verdicts(spans: Iterable[ReadableSpan], *, settings: str | os.PathLike[str] | None = None) -> list[Verdict]:
    """The verdict on each run in these spans, in order of start: the same that the server would give.

    Installed plugins apply, and so does the settings file: `settings`, or else the one in FAULTSIDE_SETTINGS.
    """
    classifier = load_classifier(settings or os.environ.get("FAULTSIDE_SETTINGS"))
    traces: dict[str, list[Step]] = {}
    decoded = decode_protobuf(encode_spans(list(spans)).SerializeToString())
    for span in sorted(decoded, key=lambda span: span.start_ns):
        traces.setdefault(span.trace_id, []).append(read_step(span))
    builders = [partial(assemble, run_id, steps) for run_id, steps in traces.items() if any(map(is_agent_step, steps))]
    found = {run.id: verdict for run, verdict in verdicts_on(((build(), build) for build in builders), classifier)}
    return [found[run_id] for run_id in traces if run_id in found]


class Guard:
    """What the `faultside_guard` fixture gives a test."""

    def __init__(self, captured: Capture) -> None:
        self.captured = captured
        self._allowed: set[str] = set()

    def verdicts(self) -> list[Verdict]:
        """The verdicts on the test's runs so far."""
        return verdicts(self.captured.spans)

    def allow(self, *modes: str) -> None:
        """Let harness faults of these modes pass, as in a test that provokes one."""
        self._allowed.update(modes)

    def _check(self) -> None:
        found = self.verdicts()
        if not found:
            pytest.fail("faultside_guard saw no agent run: the test calls nothing that is instrumented", pytrace=False)
        causes = [verdict.root_cause for verdict in found if verdict.fault_side == "harness"]
        faults = [_describe(cause) for cause in causes if cause and cause.mode not in self._allowed]
        if faults:
            pytest.fail("\n\n".join(faults), pytrace=False)


def _describe(cause: Finding) -> str:
    lines = [f"Harness fault {cause.mode}: {cause.summary}"]
    lines += [f"  at {cause.location}"] if cause.location else []
    lines += [f"  evidence: {evidence.quote!r}" for evidence in cause.evidence]
    return "\n".join([*lines, f"  repair: {cause.repair}"])


# Replay and `verdicts` work without pytest, as under unittest.
if TYPE_CHECKING or importlib.util.find_spec("pytest"):
    import pytest

    _GUARD = pytest.StashKey[Guard]()

    @pytest.fixture
    def faultside_guard(request: pytest.FixtureRequest) -> Iterator[Guard]:
        """Fails the test if one of its runs fails through the harness, or if it has no run at all."""
        with capture() as captured:
            guard = request.node.stash[_GUARD] = Guard(captured)
            yield guard

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
        # Checked here rather than in the fixture's teardown, which would report an error beside a pass.
        yield
        if guard := item.stash.get(_GUARD, None):
            guard._check()
