"""Replays runs in a process of its own, so that each worktree's code is loaded afresh.

It takes a `Job` on standard input, and adds a `Result` to the job's file for each run.
"""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from faultside import _attributes as attr
from faultside_classifier._config import load_classifier
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._repair.replay import RecordedRun, Replayed, ReplayError, load_runs, replay
from faultside_classifier._repair.replay.reach import compaction_behind, why_still_dropped
from faultside_classifier._repair.replay.result import judge


@dataclass(slots=True, frozen=True)
class Job:
    runs: list[tuple[str, str]]
    """The id and the file of each."""
    results: str
    entry: str | None
    named: list[str]
    ignore: list[str]
    offline: bool
    settings: str | None


@dataclass(slots=True, frozen=True)
class Result:
    run_id: str
    stopped: str | None = None
    divergence: str | None = None
    why_not_fixed: str | None = None
    faults: list[str] = field(default_factory=list)
    """The modes of the harness's faults."""
    evidence: list[str] = field(default_factory=list)
    """What the instrumentation recorded."""
    finished: list[str] = field(default_factory=list)
    """The recorded calls whose bodies ran."""


JOB, RESULT = TypeAdapter(Job), TypeAdapter(Result)


def main() -> None:
    job = JOB.validate_json(sys.stdin.buffer.read())
    classifier = load_classifier(job.settings)
    for run_id, file in job.runs:
        try:
            result = _replay_up_to(run_id, load_runs(file), job, classifier)
        except ReplayError as error:
            result = Result(run_id, str(error))
        except (Exception, SystemExit) as error:
            result = Result(run_id, f"{type(error).__name__}: {error}")
        with open(job.results, "ab") as results:
            results.write(RESULT.dump_json(result) + b"\n")


def _replay_up_to(run_id: str, turns: list[RecordedRun], job: Job, classifier: Classifier) -> Result:
    def again(recorded: RecordedRun) -> Replayed:
        with replay(recorded, run=job.named, ignore=job.ignore, offline=job.offline, classifier=classifier) as replayed:
            replayed.call(job.entry)
        return replayed

    wanted = next(recorded for recorded in turns if recorded.id == run_id)
    cause = judge(wanted, wanted.run, classifier)[0].root_cause
    for earlier in wanted.earlier:  # The app may keep a conversation in its own memory.
        with contextlib.suppress(ReplayError):
            replayed = again(earlier)
            made_it = cause and compaction_behind(cause, earlier.run)
            if cause and made_it and not (why_still_dropped(cause, replayed.run) or replayed.harness_faults):
                return Result(run_id, divergence="An earlier turn now keeps what it dropped.")
    return _result(again(wanted))


def _result(replayed: Replayed) -> Result:
    return Result(
        replayed.recorded.id,
        divergence=str(replayed.divergence) if replayed.divergence else None,
        why_not_fixed=replayed.why_not_fixed(),
        faults=sorted({finding.mode for finding in replayed.harness_faults}),
        evidence=list(_evidence(replayed)),
        finished=[str(call) for call in replayed.ran.values()],
    )


def _evidence(replayed: Replayed) -> Iterator[str]:
    """What lies within a call that ran is told by that call's name, and so can be compared when a replay ends early."""
    steps = {step.id: step for step in replayed.run.steps}
    for span in replayed.spans:
        facts, call = span.attributes, replayed.ran.get(span.span_id)
        if attr.HEARTBEAT_START in facts:
            continue
        if call and attr.RAW in facts:
            yield f"{call}: what its upstream gave"
        if call and attr.RAW_ERROR_TYPE in facts:
            yield f"{call}: its upstream's error"
        if (caller := replayed.ran.get(span.parent_id or "")) and (step := steps.get(span.span_id)) and step.failed:
            yield f"{caller}: the failure of {span.name}"
        if attr.KIND in facts:
            yield span.name


if __name__ == "__main__":
    main()
