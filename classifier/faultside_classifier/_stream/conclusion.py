"""All that is kept of a classified run. It is small, so the run itself can be freed at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.conversations import digests, failure_digests, needs_others
from faultside_classifier._core.cross_run import Question, Sighting, survey
from faultside_classifier._core.facts.past import Digest
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._metrics.otlp_verdicts import Placed, place
from faultside_classifier._metrics.recorder import Activity
from faultside_classifier._store import Session
from faultside_classifier._store.digests import Asked, Recalls, still_hold
from faultside_classifier._store.spans import assemble_stored
from faultside_classifier._store.traces import Trace
from faultside_collector._runs import Run
from faultside_collector._steps import Step


@dataclass(slots=True)
class Conclusion:
    verdict: Verdict
    activity: Activity
    placed: Placed | None = None
    sightings: Sequence[Sighting] = ()
    questions: Sequence[Question] = ()
    muted: object = None
    """The mutes that were in force. A draft does not outlast them."""
    digests: Sequence[Digest] = ()
    recalls: Asked | None = None
    """What it asked about other runs, if they have a say in it."""
    failure: Sequence[Digest] = ()
    """Unlike `digests`, these depend on the verdict, so others see them only once the run has closed."""
    shared: bool = False
    """`digests` are in the store already."""

    def stands(self, classifier: Classifier, session: Session) -> bool:
        """For a draft: nothing outside its run has changed that bears on it."""
        return self.muted is classifier.muted and still_hold(session, self.verdict.run_id, self.recalls or {})


def conclude(classifier: Classifier, trace: Trace, steps: Sequence[Step], session: Session) -> Conclusion:
    run = assemble_stored(trace.id, steps, cut=trace.cut)
    try:
        muted = classifier.muted
        recalls = Recalls(session, trace.id) if needs_others(run) else None
        verdict = classifier.verdict(run, recalls)
        conclusion = Conclusion(verdict, Activity.of(run), place(run, verdict), *survey(run), muted, digests(run))
        conclusion.recalls, conclusion.failure = recalls.asked if recalls else None, failure_digests(run, verdict)
        return conclusion
    finally:
        release(run)


def release(run: Run) -> None:
    """Cuts the cycles in a run that is finished with, so that it is freed now and not by a full garbage collection."""
    for agent in run.agents:
        agent.turns, agent.calls = [], []
    for turn in run.turns:
        turn.previous, turn.next, turn.calls = None, None, []
    run.memo.clear()
