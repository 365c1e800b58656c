"""One repair: choose the runs, ask for a patch, check it, and feed a rejection back."""

import os
import posixpath
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from faultside_classifier._core.verdict import Finding, Verdict
from faultside_classifier._core.wording import counted, listed
from faultside_classifier._repair.flaws.brief import Brief, code, make_brief
from faultside_classifier._repair.flaws.identity import flaw_cause
from faultside_classifier._repair.flaws.scope import files_of, is_test, own_code
from faultside_classifier._repair.patching import proof, texts
from faultside_classifier._repair.patching.cases import Case, History, draw, in_repository
from faultside_classifier._repair.patching.checks import Attempt, Check, RepairError
from faultside_classifier._repair.patching.patchers import Command, Desk, Model
from faultside_classifier._repair.patching.repository import Repository
from faultside_classifier._repair.patching.review import in_globs, review
from faultside_classifier._repair.replay import load_run
from faultside_classifier._repair.replay.naming import call_at_fault, is_safe_to_run
from faultside_classifier._repair.replay.reach import compaction_behind
from faultside_collector._steps import AgentStep

_MAX_CHANGED_FILES = 200


@dataclass(slots=True, frozen=True, kw_only=True)
class Options:
    tries: int
    failed: int
    good: int
    max_regressions: int
    timeout_s: float
    tests: Sequence[str] | None
    scope: Sequence[str]
    entry: str | None
    run: Sequence[str]
    ignore: Sequence[str]
    offline: bool
    settings: str | None
    branch: str | None


class Repair:
    """Making one only reads the history. `prepare` and then `tries` run the user's code."""

    def __init__(self, history: History, repository: Repository, options: Options, scratch: Path) -> None:
        flaw = self._flaw = history.flaw
        if flaw.fault_side != "harness":
            raise RepairError(
                f"flaw {flaw.id} is on the side: {flaw.fault_side}. Recorded replies can prove only a fix to the "
                "harness; try other changes with `faultside replay --model`, and check them with `faultside compare`"
            )
        self._repository, self._options = repository, options
        self.branch = repository.free_branch(options.branch, f"faultside-repair-{flaw.id}")
        by_rules = [verdict for verdict in history.failed if flaw_cause(verdict) in _causes(verdict)]
        if not by_rules:
            raise RepairError(f"no rule finds flaw {flaw.id}, so no replay could show that it is gone")
        history = replace(history, failed=[replace(each, root_cause=flaw_cause(each)) for each in by_rules])
        self._failed, self._good = draw(history, scratch, failed=options.failed, good=options.good)
        if not self._failed:
            raise RepairError(f"no run with flaw {flaw.id} has its spans: they have expired, or it is a transcript")
        self.named, locations = _at_fault(self._failed, options.run)
        self._locations = self._placed(locations)
        given = (posixpath.normpath(repository.prefix + glob) for glob in options.scope)
        self.scope = list(dict.fromkeys([*files_of(self._locations), *("*" if g == "." else g for g in given)]))
        if not self.scope:
            raise RepairError("the traces name no file that is committed here; give the files to patch with --scope")
        self._files = [path for path in repository.files if in_globs(path, self.scope) and not is_test(path)]
        has_tests = any(path.endswith(".py") and is_test(path) for path in repository.files)
        self._bench = proof.Bench(
            repository=repository,
            sources=[path for path in self._files if path.endswith(".py")],
            entry=options.entry,
            named=self.named,
            ignore=options.ignore,
            offline=options.offline,
            settings=options.settings and os.path.abspath(options.settings),
            tests=options.tests or ([sys.executable, "-m", "pytest", "-q"] if has_tests else None),
            timeout_s=options.timeout_s,
        )

    def _placed(self, locations: Sequence[str]) -> list[str]:
        """A path from a trace may be the user's own working tree, which the patcher must not be led to."""
        found = (in_repository(location, self._repository.files) for location in own_code(locations))
        return list(dict.fromkeys(filter(None, found)))

    def prepare(self, diagnose: Callable[[Brief, Path], str]) -> texts.Report:
        """Keeps the runs that the committed code reproduces. `diagnose` words a brief, quoting the code in a folder."""
        repository = self._repository
        with repository.worktree(repository.base) as worktree:
            self._before = self._bench.replay(worktree, [*self._failed, *self._good])
            unfit = {case: why for case, result in self._before.items() if (why := proof.why_unfit(case, result))}
            failed = [case for case in self._failed if case not in unfit]
            if not failed:
                raise RepairError(
                    f"the code at HEAD reproduces none of the {counted(len(self._failed), 'failed run')} tried, so no "
                    f"patch could be proven. In run {self._failed[0].id}: {unfit[self._failed[0]]}"
                )
            self._shown, self._held_out = failed[::2], failed[1::2]
            self._good = [case for case in self._good if case not in unfit]
            flaw = replace(self._flaw, examples=[case.id for case in self._shown], locations=self._locations)
            self.diagnosis = diagnose(make_brief(flaw, self._shown[0].verdict, None), worktree)
            tests = self._bench.test(worktree)
        notes = ["Uncommitted changes are left out: this starts from HEAD."] * repository.has_uncommitted_changes()
        if tests.passed is False:
            last = tests.evidence.rpartition("\n")[2]
            notes.append(f"The tests fail at HEAD too, and a patch must make them pass: {code(last)}")
        self.report = texts.Report(
            flaw=flaw.id,
            mode=flaw.mode,
            base=repository.base,
            scope=self.scope,
            named=self.named,
            shown=flaw.examples,
            held_out=[case.id for case in self._held_out],
            good=[case.id for case in self._good],
            left_out={case.id: why for case, why in unfit.items()},
            notes=notes,
        )
        return self.report

    def tries(self, patcher: Command | Model) -> Iterator[Attempt]:
        """Until one passes, the tries run out, or the patcher repeats a patch."""
        report, repository = self.report, self._repository
        for number in range(1, self._options.tries + 1):
            tree, failure = self._ask(patcher)
            attempt = Attempt(number, repository.diff(tree))
            is_repeat = (
                not failure
                and bool(attempt.diff)
                and any(each.diff == attempt.diff and each.checks[0].name != "patch" for each in report.attempts)
            )
            if failure or is_repeat:
                attempt.checks.append(failure or Check("patch", False, "The patcher repeated a rejected patch."))
            else:
                self._check(attempt, tree)
            report.attempts.append(attempt)
            if not attempt.failures:
                commit = repository.commit(tree, texts.commit_message(report, attempt.checks))
                repository.branch(self.branch, commit)
                report.commit, report.branch = commit, self.branch
            yield attempt
            if report.branch or is_repeat:
                return

    def _ask(self, patcher: Command | Model) -> tuple[str, Check | None]:
        repository, options = self._repository, self._options
        with (
            repository.worktree(repository.base) as worktree,
            tempfile.TemporaryDirectory(prefix="faultside-brief-") as folder,
        ):
            traces = [Path(folder, f"failed-{number}.jsonl") for number in range(1, len(self._shown) + 1)]
            for case, trace in zip(self._shown, traces, strict=True):
                shutil.copyfile(case.file, trace)
            flags = [f"--run={name}" for name in self.named] + [f"--ignore={each}" for each in options.ignore]
            flags += [f"--entry={options.entry}"] * bool(options.entry) + ["--offline"] * options.offline
            cause = self._shown[0].verdict.root_cause
            earlier = bool(cause and cause.origin_run_id)
            brief = Path(folder, "brief.md")
            text = texts.brief(self.diagnosis, self.report, traces, flags, from_earlier_turn=earlier)
            brief.write_text(text, encoding="utf-8", errors="replace")
            desk = Desk(worktree, worktree / repository.prefix, brief, self._files, self._bench.environment(worktree))
            failure = patcher.patch(desk)
            return repository.tree_of(worktree), failure

    def _check(self, attempt: Attempt, tree: str) -> None:
        for stage in self._stages(tree):
            attempt.checks += stage
            if attempt.failures:
                return

    def _stages(self, tree: str) -> Iterator[list[Check]]:
        repository, bench, before = self._repository, self._bench, self._before
        paths = repository.changed_paths(tree)
        if not paths:
            yield [Check("patch", False, "The patcher changed nothing.")]
        if len(paths) > _MAX_CHANGED_FILES:
            yield [Check("scope", False, f"It changes {len(paths):,} files.", listed(paths, 20))]
        settings = (
            bench.settings and Path(os.path.relpath(os.path.realpath(bench.settings), repository.root)).as_posix()
        )
        yield review(
            repository.changes(tree), flaw=self._flaw.id, scope=self.scope, settings=settings, named=self.named
        )
        # Not the patcher's own worktree, where an ignored file could do what the commit does not.
        with repository.worktree(repository.commit(tree, "A patch under test\n")) as worktree:
            after = bench.replay(worktree, [*self._shown, *self._good])
            yield [
                proof.flaw_gone("flaw_gone", before, after, self._shown),
                proof.good_runs(before, after, self._good, self._options.max_regressions),
            ]
            # In a process of their own, since what a process prints may be fed back.
            yield [proof.flaw_gone("held_out", before, bench.replay(worktree, self._held_out), self._held_out)]
            yield [bench.test(worktree)]


def _causes(verdict: Verdict) -> list[Finding]:
    return [cause for cause in (verdict.root_cause, verdict.muted_cause) if cause and cause.source == "rule"]


def _at_fault(cases: Sequence[Case], named: Sequence[str]) -> tuple[list[str], list[str]]:
    """The calls whose bodies must run, and the places where the fault may lie."""
    names, locations = dict.fromkeys(named), []
    for case in cases:
        recorded, cause = load_run(case.file, case.id), case.verdict.root_cause
        assert cause
        behind = filter(None, (compaction_behind(cause, earlier.run) for earlier in recorded.earlier))
        locations += [cause.location, *(step.location for step in behind)]
        if (call := call_at_fault(recorded, case.verdict)) is None:
            # It lies between calls, in the code of the agent that made them.
            step = recorded.steps.get(cause.span_id or "")
            agents = (each for each in (recorded.above(step) if step else ()) if isinstance(each, AgentStep))
            locations += [agent.location for agent in (next(agents, None), recorded.agent) if agent]
        elif is_safe_to_run(call) or call.step.name in names:
            names[call.step.name] = None
            locations.append(call.step.location)
        else:
            raise RepairError(
                f"the fault lies within {call.title}, whose body must run for a replay to show a fix, and which may "
                "change things. If it is safe to run with its requests answered from the recording, name it with --run"
            )
    return list(names), list(filter(None, locations))
