"""Matching the runs in trace files with the rows of a labels file."""

from collections.abc import Sequence

from faultside_classifier._core.wording import counted, listed
from faultside_classifier._feedback.label import Label
from faultside_collector._runs import Run
from faultside_console._terminal import safe


class LabelJoin:
    """Pairs runs with labels by id. An id that differs only in case will do, if no other is exact."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self._labels = {label.run_id.lower(): label for label in labels} | {label.run_id: label for label in labels}
        self._waiting = {label.run_id: None for label in labels}
        self._unlabelled = 0
        self._example = ""
        self._repeated = 0

    def _find(self, run_id: str) -> Label | None:
        return self._labels.get(run_id) or self._labels.get(run_id.lower())

    def label_of(self, run_id: str) -> Label:
        label = self._find(run_id)
        assert label is not None
        return label

    def takes(self, run: Run) -> bool:
        """Whether the run has a label that no earlier run took. Ask once for each."""
        label = self._find(run.id)
        if label is None:
            self._unlabelled += 1
            self._example = self._example or run.id
        elif label.run_id in self._waiting:
            del self._waiting[label.run_id]
            return True
        else:
            self._repeated += 1
        return False

    def left_out(self) -> dict[str, int]:
        return {
            "runs_without_label": self._unlabelled,
            "labels_without_run": len(self._waiting),
            "runs_with_repeated_id": self._repeated,
        }

    def notes(self) -> list[str]:
        missing = listed([safe(run_id, 40) for run_id in self._waiting], 2)
        notes = {
            f"{counted(self._unlabelled, 'run')} with no label": self._unlabelled,
            f"{counted(len(self._waiting), 'label')} with no run ({missing})": len(self._waiting),
            f"{counted(self._repeated, 'run')} with the id of an earlier one": self._repeated,
        }
        return [note for note, count in notes.items() if count]

    def mismatch(self, labels: str) -> str:
        if not self._example:
            return "the files hold no runs to score"
        ours, theirs = self._example[:80], next(iter(self._waiting))[:80]
        return f"no run has a label in {labels}: the runs have ids like {ours!r}, and the labels like {theirs!r}"
