"""Verdicts on many runs at once, each judged with the others, whatever order they come in."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.conversations import Digests, digests, failure_digests, needs_others
from faultside_classifier._core.facts.past import started_at
from faultside_classifier._core.verdict import Verdict
from faultside_collector._runs import Run

Again = Callable[[], Run | None]


def verdicts_on(
    runs: Iterable[tuple[Run, Again | None]],
    classifier: Classifier,
    on_error: Callable[[str, Exception], None] | None = None,
) -> Iterator[tuple[Run, Verdict]]:
    """Each run comes with a way to build it again, so that none need be held while the rest are read.

    Those that stand alone come first, and the others after them in order of start. Without `on_error`, errors rise.
    """
    known = Digests()
    waiting: list[tuple[float, str, Again]] = []

    def judged(run_id: str, work: Callable[[], Iterable[tuple[Run, Verdict]]]) -> Iterable[tuple[Run, Verdict]]:
        try:
            return work()
        except Exception as error:
            if on_error is None:
                raise
            on_error(run_id, error)
            return ()

    def first_look(run: Run, again: Again | None) -> Iterable[tuple[Run, Verdict]]:
        if again is None or not needs_others(run):
            verdict = classifier.verdict(run)
            known.add(digests(run))
            return [(run, verdict)]
        known.add(digests(run))
        waiting.append((started_at(run), run.id, again))
        return ()

    def second_look(again: Again) -> Iterable[tuple[Run, Verdict]]:
        if (run := again()) is None:
            return ()
        verdict = classifier.verdict(run, known.for_run(run.id))
        known.add(failure_digests(run, verdict))
        return [(run, verdict)]

    for run, again in runs:
        yield from judged(run.id, partial(first_look, run, again))
    for _, run_id, again in sorted(waiting, key=lambda each: each[:2]):
        yield from judged(run_id, partial(second_look, again))
