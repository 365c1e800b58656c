"""What can be told of a patch only by running it: replays, and the user's own tests."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from faultside_classifier._core.wording import counted
from faultside_classifier._repair.patching import processes, worker
from faultside_classifier._repair.patching.cases import Case
from faultside_classifier._repair.patching.checks import Check, Name
from faultside_classifier._repair.patching.repository import Repository
from faultside_classifier._repair.patching.worker import Job, Result

_QUOTED_RUNS = 3
_FOR_REPLAY = {"OTEL_TRACES_SAMPLER": "always_on", "OTEL_TRACES_EXPORTER": "none", "OTEL_SDK_DISABLED": "false"}

Results = Mapping[Case, Result]


@dataclass(slots=True, frozen=True, kw_only=True)
class Bench:
    """Runs things in a worktree, on that worktree's code."""

    repository: Repository
    sources: Sequence[str]
    """The Python files that a patch may change."""
    entry: str | None
    named: Sequence[str]
    ignore: Sequence[str]
    offline: bool
    settings: str | None
    tests: Sequence[str] | None
    timeout_s: float

    def replay(self, worktree: Path, cases: Sequence[Case]) -> Results:
        if not cases:
            return {}
        with tempfile.NamedTemporaryFile() as file:
            runs = [(case.id, str(case.file)) for case in cases]
            job = Job(runs, file.name, self.entry, [*self.named], [*self.ignore], self.offline, self.settings)
            command = [sys.executable, "-P", "-m", worker.__name__]
            ended = self._run(command, worktree, _FOR_REPLAY, worker.JOB.dump_json(job).decode())
            found = {result.run_id: result for result in map(worker.RESULT.validate_json, file)}
        return {case: found.get(case.id) or Result(case.id, f"its process {ended}\n{ended.output}") for case in cases}

    def test(self, worktree: Path) -> Check:
        if self.tests is None:
            return Check("tests", None, "The repository has no tests; give a command with --test.")
        ended = self._run(self.tests, worktree, {})
        if ended.status == 0:
            return Check("tests", True, "They pass.")
        return Check("tests", False, f"They {ended}.", ended.output)

    def environment(self, worktree: Path) -> dict[str, str]:
        """An editable install or PYTHONPATH leads to the user's own copy, on which any patch would pass."""
        root, files = self.repository.root, set(self.repository.files)
        ours = [Path(each).resolve() for each in sys.path if each]
        folders = [each.relative_to(root) for each in ours if each.is_relative_to(root)]
        for source in self.sources:
            folder = package = Path(source).parent
            while folder.parts and (folder / "__init__.py").as_posix() in files:
                folder = folder.parent
            folders += [folder] if folder != package else []
        env = processes.environment()
        given = [os.path.abspath(each) for each in env.get("PYTHONPATH", "").split(os.pathsep) if each]
        paths = [str(worktree / folder) for folder in folders if (worktree / folder).is_dir()]
        return env | {"PYTHONPATH": os.pathsep.join(dict.fromkeys([*paths, *given]))}

    def _run(self, words: Sequence[str], worktree: Path, env: Mapping[str, str], given: str = "") -> processes.Ended:
        folder = worktree / self.repository.prefix
        return processes.run(words, folder, self.environment(worktree) | dict(env), self.timeout_s, given)


def why_unfit(case: Case, result: Result) -> str | None:
    """A run proves nothing unless the code as it stands does just what was recorded."""
    if reason := result.stopped or result.divergence:
        return reason
    cause = case.verdict.root_cause
    return "the replay does not show the flaw" if cause and cause.mode not in result.faults else None


def flaw_gone(name: Name, before: Results, after: Results, cases: Sequence[Case]) -> Check:
    runs = f"{counted(len(cases), 'failed run')} that the patcher was {'not ' if name == 'held_out' else ''}shown"
    if not cases:
        return Check(name, None, "Only one failed run could be replayed, so none was held out.")
    left = {
        case: reason
        for case in cases
        if (reason := after[case].stopped or after[case].why_not_fixed or _lost(before[case], after[case]))
    }
    if left:
        return Check(name, False, f"Not shown to be gone in {len(left)} of {runs}.", _quoted(left.items()))
    return Check(name, True, f"Gone in {runs}.")


def good_runs(before: Results, after: Results, cases: Sequence[Case], limit: int) -> Check:
    if not cases:
        return Check("good_runs", None, "No good run could be replayed.")
    changed, broken = {}, False
    for case in cases:
        old, new = before[case], after[case]
        faults = ", ".join(sorted({*new.faults} - {*old.faults}))
        harm = _lost(old, new) or (faults and f"the harness now fails it: {faults}")
        if reason := harm or new.stopped or new.divergence:
            changed[case], broken = reason, broken or bool(harm)
    detail = f"{len(changed)} of {counted(len(cases), 'good run')} changed"
    detail += ", and not only in what is allowed." if broken and limit else f"; the limit is {limit}." if limit else "."
    return Check("good_runs", len(changed) <= limit and not broken, detail, _quoted(changed.items()))


def _lost(before: Result, after: Result) -> str | None:
    """A fault that is no longer recorded looks just like one that is gone."""
    lost = [*(Counter(before.evidence) - Counter(after.evidence))]
    if after.divergence or after.stopped:
        lost = [each for each in lost if each.startswith(tuple(f"{call}:" for call in after.finished))]
    return f"instrumentation was removed: it no longer records {lost[0]}" if lost else None


def _quoted(reasons: Iterable[tuple[Case, str]]) -> str:
    return "\n\n".join([f"Run {case.id}: {reason}" for case, reason in reasons][:_QUOTED_RUNS])
