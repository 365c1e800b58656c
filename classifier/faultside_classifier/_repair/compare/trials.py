"""The runs to compare: from labels joined with verdicts, or from verdicts alone."""

import unicodedata
from collections.abc import Iterable, Sequence

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import counted, listed
from faultside_classifier._feedback.joining import best_known
from faultside_classifier._feedback.label import Label
from faultside_classifier._repair.compare.variants import DEFAULT_VARIANT, Traced, Trial
from faultside_classifier._repair.flaws.records import DECIDED


class Trials:
    """With labels, they decide success and the variant. Without, the best known outcome and the version do."""

    def __init__(self, labels: Sequence[Label] | None) -> None:
        self._labelled = labels is not None
        self._trials = {
            label.run_id: Trial(label.run_id, label.variant or DEFAULT_VARIANT, label.task, not label.failed)
            for label in labels or ()
        }
        self._left_out = 0
        self._assumed = 0
        self.seen = 0

    def add(self, verdict: Verdict) -> None:
        self.seen += 1
        run_id, known = verdict.run_id, best_known(verdict)
        if self._labelled and (trial := self._trials.get(run_id)):
            task = trial.task or verdict.task
            self._trials[run_id] = Trial(run_id, trial.variant, task, trial.success, Traced.of(verdict))
        elif not self._labelled and known.outcome in DECIDED:
            success, version = known.outcome != "failed", verdict.service_version or DEFAULT_VARIANT
            self._trials[run_id] = Trial(run_id, version, verdict.task, success, Traced.of(verdict))
            self._assumed += success and verdict.reported_outcome is None and verdict.label is None
        else:
            self._left_out += 1

    def all(self) -> list[Trial]:
        return list(self._trials.values())

    def notes(self) -> list[str]:
        trials = self._trials.values()
        no_task = sum(trial.task is None for trial in trials)
        why = "have no label" if self._labelled else "are running, interrupted or incomplete"
        counts = {
            f"Left out because they {why}": self._left_out,
            "Labelled, but not in the trace files": sum(trial.traced is None for trial in trials) if self.seen else 0,
            "Counted as successes only because no failure was seen, as no outcome was reported": self._assumed,
            "Not paired, because they name no task": no_task if no_task < len(trials) else 0,
        }
        notes = [f"{text}: {counted(count, 'run')}." for text, count in counts.items() if count]
        names = {"variants": {trial.variant for trial in trials}, "tasks": {trial.task or "" for trial in trials}}
        for kind, found in names.items():
            if alike := _look_alikes(found):
                notes.append(f"Counted as different {kind}, though they look like one: {listed(alike)}.")
        return notes


def _look_alikes(names: Iterable[str]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name in sorted(names):
        groups.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), []).append(name)
    return [" and ".join(map(repr, group)) for group in groups.values() if len(group) > 1]
