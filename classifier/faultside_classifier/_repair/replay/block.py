"""`replay()`: puts a session in place for a `with` block, and takes it away again."""

import contextlib
import os
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from unittest import mock

from faultside._recording import Recording
from faultside._state import process, settings
from faultside.testing import _collect
from faultside_classifier._config import load_classifier
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._repair.replay.answers import cancel
from faultside_classifier._repair.replay.network import watching
from faultside_classifier._repair.replay.recorded import ANSWERED, RecordedRun, ReplayError, load_run
from faultside_classifier._repair.replay.result import Replayed
from faultside_classifier._repair.replay.session import Session
from faultside_classifier._repair.replay.upstream import Upstream

_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")

_ended: deque[int] = deque(maxlen=1_000)
"""Trace ids of replays that are over."""


def _stop_stragglers(call: Recording, arguments: object) -> None:
    """A thread or task that outlives its replay must not go on for real."""
    if call.kind in ANSWERED and call.run.trace_id in _ended:
        call.answer_with(cancel)


@contextlib.contextmanager
def replay(
    source: str | os.PathLike[str] | RecordedRun,
    *,
    run_id: str | None = None,
    run: Collection[str] = (),
    ignore: Sequence[str] = (),
    offline: bool = False,
    classifier: Classifier | None = None,
) -> Iterator[Replayed]:
    """Answer the decorated calls in the block, from any thread, from the one run in a trace file.

    At the first step that differs the block ends quietly, and `divergence` says how. Raises ReplayError if the
    recording lacks something that the code needs. Code that is not decorated does run.

    Args:
        source: The trace file.
        run_id: Which run, where the file has several.
        run: Names of tools whose bodies do run. Their HTTP requests are answered from the recording, or refused.
        ignore: Regular expressions for text that differs each time, such as today's date in a prompt.
        offline: Refuse the requests and connections of code that is not decorated, too.
        classifier: By default the installed plugins, and the settings that `FAULTSIDE_SETTINGS` names.
    """
    recorded = source if isinstance(source, RecordedRun) else load_run(source, run_id)
    with replaying(Session(recorded, run, ignore), classifier, offline) as replayed:
        yield replayed


@contextlib.contextmanager
def replaying(session: Session, classifier: Classifier | None, offline: bool) -> Iterator[Replayed]:
    if process.replaying:
        raise ReplayError("another replay is under way in this process")
    classifier = classifier or load_classifier(os.environ.get("FAULTSIDE_SETTINGS"))
    # Clients refuse to be made without a key, though none will be sent.
    keys = {name: "replay" for name in _KEY_VARIABLES if not os.environ.get(name)}
    network = Upstream(session, offline)
    with _collect() as captured, watching(network), mock.patch.object(settings, "capture_content", True):
        replayed = Replayed(session, captured.spans, classifier)
        os.environ.update(keys)
        process.replaying = True
        process.hooks = tuple(dict.fromkeys((*process.hooks, _stop_stragglers, session.hook)))
        try:
            yield replayed
        except BaseException as error:
            if not session.halted or isinstance(error, KeyboardInterrupt):
                raise
        finally:
            _ended.extend(filter(None, session.trace_ids))
            process.hooks = tuple(hook for hook in process.hooks if hook != session.hook)
            process.replaying = False
            for name in keys:
                os.environ.pop(name, None)
            if not session.halted:
                session.finish(replayed.agent)
    if session.error:
        raise session.error
