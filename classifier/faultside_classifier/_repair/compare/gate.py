"""The CI gate for a repair: the flaw fell, little else broke, and the change stayed where the brief allowed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.wording import counted, listed
from faultside_classifier._repair.compare.contrast import Contrast
from faultside_classifier._repair.compare.inference import ALPHA, chance_of_so_few
from faultside_classifier._repair.compare.variants import Trial, Variant
from faultside_classifier._repair.flaws.scope import files_of, in_scope


@dataclass(slots=True, frozen=True)
class Check:
    name: Literal["flaw_fell", "regressions", "critical_violations", "scope"]
    passed: bool | None
    """None if it was not asked for."""
    detail: str


@dataclass(slots=True, frozen=True)
class Gate:
    flaw: str
    passed: bool
    checks: list[Check]


@dataclass(slots=True, frozen=True, kw_only=True)
class Repair:
    flaw: str
    max_regressions: int = 0
    scope: Sequence[str] = ()
    """Beside the files in which the baseline's runs place the flaw."""
    changed_files: Sequence[str] | None = None


def gate(repair: Repair, baseline: Variant, candidate: Variant, contrast: Contrast) -> Gate:
    flawed = (trial.traced for trial in baseline.trials if trial.traced and trial.traced.flaw == repair.flaw)
    files = files_of(run.location for run in flawed if run.location)
    checks = [
        _flaw_fell(repair.flaw, baseline, candidate),
        _regressions(contrast, repair.max_regressions),
        _critical(candidate),
        _scope(repair.changed_files, [*files, *repair.scope]),
    ]
    return Gate(repair.flaw, all(check.passed is not False for check in checks), checks)


def _flaw_fell(flaw: str, baseline: Variant, candidate: Variant) -> Check:
    old, new = ([trial for trial in side.trials if trial.traced] for side in (baseline, candidate))
    hit = [trial for trial in old if trial.traced and trial.traced.flaw == flaw]
    if not hit:
        return Check("flaw_fell", False, f"No run of {baseline.name} has this flaw, so there is no fall to show.")
    if untraced := sum(not trial.success and not trial.traced for trial in candidate.trials):
        return Check("flaw_fell", False, f"{counted(untraced, 'failed run')} of {candidate.name} came with no trace.")
    if skipped := sorted({trial.task for trial in hit if trial.task} - {trial.task for trial in new}):
        return Check("flaw_fell", False, f"Tasks that had the flaw were not run again: {listed(skipped)}.")
    still = _still_flawed(flaw, hit[0], old, new)
    detail = f"In {len(hit)} of {counted(len(old), 'run')} before, and {still} of {len(new)} after."
    if not still and all(trial.task for trial in hit):
        return Check("flaw_fell", True, detail)
    if chance_of_so_few((still, len(new)), (len(hit), len(old))) <= ALPHA:
        return Check("flaw_fell", True, detail)
    return Check("flaw_fell", False, f"{detail} That is no clear fall.")


def _still_flawed(flaw: str, example: Trial, old: Sequence[Trial], new: Sequence[Trial]) -> int:
    """Counts a new flaw of the same mode and subject too: rewording an error changes the id and repairs nothing."""
    assert example.traced
    kind = (example.traced.mode, example.traced.subject)
    others = {trial.traced.flaw for trial in old if trial.traced} - {flaw}
    return sum(
        (trial.traced.mode, trial.traced.subject) == kind and trial.traced.flaw not in others
        for trial in new
        if trial.traced
    )


def _regressions(contrast: Contrast, limit: int) -> Check:
    effect = contrast.effect
    if effect is None:
        return Check("regressions", False, "The two variants have no task in common.")
    if effect.direction == "worse":
        return Check("regressions", False, "The success rate clearly fell.")
    if effect.tasks is None:
        return Check("regressions", True, "The runs name no tasks; the success rate did not clearly fall.")
    detail = f"{len(contrast.broken)} of {counted(effect.tasks, 'task')} got worse; the limit is {limit}."
    if contrast.broken:
        detail += f" ({listed(contrast.broken)})"
    if contrast.only_in_baseline:
        # A task that was dropped could be hiding a regression.
        detail += f" {counted(contrast.only_in_baseline, 'task')} not run again also count against it."
    return Check("regressions", len(contrast.broken) + contrast.only_in_baseline <= limit, detail)


def _critical(candidate: Variant) -> Check:
    runs = candidate.critical_runs
    return Check("critical_violations", not runs, f"In {listed(runs)}." if runs else "None.")


def _scope(changed: Sequence[str] | None, scope: Sequence[str]) -> Check:
    if changed is None:
        return Check("scope", None, "Give --diff to check it.")
    if not changed:
        return Check("scope", False, "The diff names no files.")
    if not scope:
        return Check("scope", False, "The traces give no code location, so name the files in scope with --scope.")
    if outside := [path for path in changed if not in_scope(path, scope)]:
        return Check("scope", False, f"Changed outside the scope: {listed(outside)}.")
    return Check("scope", True, f"{counted(len(changed), 'file')} changed, all in scope.")
