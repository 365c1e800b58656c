"""Labels from the verdicts that benchmarks write beside their transcripts."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

from faultside_classifier._feedback.label import Label
from faultside_collector._files import Reading


def benchmark_labels(paths: Iterable[str]) -> list[Label]:
    """The variant is the model, or the file where each file has its own attempt at the same trials.

    Bad input is passed over: whoever reads the same files for their runs reports it.
    """
    with closing(Reading(paths, lambda problem: None)) as reading:
        found = [
            (Label(each.id, not each.passed, each.task, each.variant, each.trial), each.file)
            for each in reading.transcripts()
            if each.id and each.passed is not None
        ]
    labels = [label for label, _ in found]
    trials = {(label.task, label.trial) for label in labels}
    in_files = {(label.task, label.trial, file) for label, file in found}
    one_model = len({label.variant for label in labels}) == 1
    files = {file for _, file in found}
    if one_model and len(files) < len(found) and len(in_files) > len(trials):
        folder = os.path.commonpath(map(os.path.abspath, files))
        return [replace(label, variant=os.path.relpath(file, folder)) for label, file in found]
    return labels
