"""The doctor's examination of the runs in a store."""

from collections.abc import Iterator

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._doctor.diagnosis import MAX_SERVICES, Diagnosis, Doctor
from faultside_classifier._store import Store, browse
from faultside_classifier._store.spans import load_run

# Each run is read back from its spans, so the work is bounded by both runs and steps.
_RUNS = 1000
_RUNS_PER_SERVICE = 200
_STEPS = 100_000


def diagnose(store: Store, classifier: Classifier, only: str | None) -> Diagnosis:
    doctor = Doctor(classifier.detectors, classifier.settings, all_outcomes=True)
    with store.read() as session:
        names = [name for name in browse.services(session) if only in (None, name)][:MAX_SERVICES]
    for name in names:
        steps_left = _STEPS // len(names)
        for verdict in _latest(store, name, min(_RUNS_PER_SERVICE, _RUNS // len(names))):
            with store.read() as session:
                run = load_run(session, verdict.run_id)
            if run:
                doctor.add(run, verdict)
                steps_left -= len(run.steps)
            if steps_left <= 0:
                break
    return doctor.diagnosis()


def _latest(store: Store, service: str, limit: int) -> Iterator[Verdict]:
    with store.read() as session:
        listed = browse.list_runs(session, browse.Filter(service=service), limit)
    return (run.verdict for run in listed if run.verdict.outcome != "running")
