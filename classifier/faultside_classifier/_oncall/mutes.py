"""Keeps a classifier's mutes, and the gauge by which alerts know them, up to date with the store."""

import time
from collections.abc import Callable

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._metrics import Metrics
from faultside_classifier._repair.flaws.status import Statuses, from_settings
from faultside_classifier._store import Session, Store
from faultside_classifier._store.statuses import copy_settings, load_changes


def apply_mutes(session: Session, classifier: Classifier, now: float) -> Statuses:
    """`classifier.muted` is replaced only when it changes, since verdicts drafted before that are made again."""
    mutes = Statuses.of([*load_changes(session), *from_settings(classifier.settings.mutes)], now).muting()
    if (current := mutes if mutes.standing else None) != classifier.muted:
        classifier.muted = current
    return mutes


class MuteWatch:
    """The mutes are in force once this is made. While the store is away, those that were last read stay."""

    def __init__(
        self, store: Store, classifier: Classifier, metrics: Metrics, clock: Callable[[], float] = time.time
    ) -> None:
        self._store = store
        self._classifier = classifier
        self._clock = clock
        self._metrics = metrics
        with store.write() as session:
            copy_settings(session, from_settings(classifier.settings.mutes), clock())
        self.refresh()

    def refresh(self) -> None:
        with self._store.read() as session:
            mutes = apply_mutes(session, self._classifier, self._clock())
            seen = session.rows_in("SELECT flaw_id, service FROM flaws_seen WHERE flaw_id IN ({})", mutes.standing)
        self._metrics.muted((service, flaw) for flaw, service in seen if mutes.status(flaw, [service]) == "muted")
