"""Runs with known outcomes, reduced to what is learned from."""

import hashlib
import random
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._core.wording import counted
from faultside_classifier._feedback.label import Label
from faultside_classifier._learning.features import Features, features_of
from faultside_collector._runs import Run
from faultside_collector._steps import OutcomeStep

MAX_EXAMPLES = 20_000
MIN_RUNS = 40
MIN_RUNS_EACH = 10
MIN_TASKS_EACH = 5


class NotEnoughData(ValueError):
    """The message says what is lacking."""


@dataclass(slots=True, frozen=True)
class Example:
    run_id: str
    features: Features
    failed: bool
    task: str
    task_named: bool
    rule_risk: float


def example_of(run: Run, label: Label, classifier: Classifier) -> Example:
    # An outcome reported within the run sways the rules. Left in, it would hand the model the answer.
    run = replace(run, steps=[step for step in run.steps if not isinstance(step, OutcomeStep)], memo={}, _by_class={})
    verdict = classifier.verdict(run)
    features = features_of(run, verdict)
    compact = {place: tuple(map(sys.intern, sorted(terms))) for place, terms in features.terms.items()}
    task = label.task or verdict.task
    return Example(
        run.id,
        Features(features.numbers, compact),
        label.failed,
        task or _stand_in_task(run, verdict),
        task is not None,
        verdict.risk,
    )


def _stand_in_task(run: Run, verdict: Verdict) -> str:
    """Runs that open with the same request, or share a conversation, must not be split by a fold."""
    messages = run.turns[0].fresh if run.turns else ()
    request = next((message.text for message in messages if message.role == "user"), "")
    basis = request or verdict.conversation_id or run.id
    return hashlib.sha256(basis.encode(errors="replace")).hexdigest()


def sample(examples: Iterable[Example]) -> tuple[list[Example], int]:
    """At most `MAX_EXAMPLES`, evenly drawn and sorted by id, and how many there were in all."""
    kept: list[Example] = []
    draw, count = random.Random(0), 0
    for count, example in enumerate(examples, 1):
        if count <= MAX_EXAMPLES:
            kept.append(example)
        elif (slot := draw.randrange(count)) < MAX_EXAMPLES:
            kept[slot] = example
    return sorted(kept, key=lambda example: example.run_id), count


def check_enough(examples: Sequence[Example]) -> None:
    """Raises NotEnoughData where no honest estimate could be made."""
    if len(examples) < MIN_RUNS:
        raise NotEnoughData(f"only {counted(len(examples), 'run')} with a known outcome; learning needs {MIN_RUNS}")
    for failed, kind in ((True, "failed"), (False, "good")):
        alike = [example for example in examples if example.failed is failed]
        tasks = len({example.task for example in alike})
        if len(alike) < MIN_RUNS_EACH:
            raise NotEnoughData(
                f"the outcomes are one-sided, with {counted(len(alike), f'{kind} run')} among {len(examples):,}; "
                f"learning needs {MIN_RUNS_EACH} failed and {MIN_RUNS_EACH} good ones"
            )
        if tasks < MIN_TASKS_EACH:
            raise NotEnoughData(
                f"the {kind} runs come from only {counted(tasks, 'task')}; whole tasks are held out to test the "
                f"model, so it needs {kind} runs from {MIN_TASKS_EACH}"
            )
