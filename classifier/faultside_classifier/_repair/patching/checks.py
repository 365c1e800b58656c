"""What is asked of a patch, and what each try showed."""

from dataclasses import dataclass, field
from typing import Literal

Name = Literal[
    "patch", "scope", "tests_untouched", "instrumentation", "not_muted", "flaw_gone", "good_runs", "held_out", "tests"
]


class RepairError(Exception):
    """The repair cannot be tried. The message says what to do."""


@dataclass(slots=True, frozen=True)
class Check:
    name: Name
    passed: bool | None
    """None if there was nothing to check it with."""
    detail: str
    """Our own words and counts, so it is fit for a commit message."""
    evidence: str = ""
    """Quotes traces, code or a command's output."""

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @property
    def result(self) -> str:
        return {True: "pass", False: "FAIL", None: "not run"}[self.passed]


@dataclass(slots=True)
class Attempt:
    number: int
    diff: str = ""
    checks: list[Check] = field(default_factory=list)
    """Those that were reached: a patch goes no further than the first stage that it fails."""

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]


def unless(name: Name, problems: list[str], good: str, bad: str) -> Check:
    return Check(name, not problems, bad if problems else good, "\n".join(problems))
