"""Which of a service's versions came first."""

import re
from collections.abc import Mapping

# A commit's short hash can be all digits, so a number with no dot must be short.
_NUMBERED = re.compile(r"v?(?:([0-9]{1,6})|([0-9]{1,14}(?:\.[0-9]{1,14})+)(?:[-+.a-z].*)?)", re.IGNORECASE)


def number_of(version: str) -> tuple[int, ...] | None:
    """None for a name that says nothing of its place, such as a hash."""
    match = _NUMBERED.fullmatch(version)
    return tuple(map(int, re.sub(r"(\.0+)+$", "", match[1] or match[2]).split("."))) if match else None


def in_order(first_runs: Mapping[str | None, float]) -> list[str | None]:
    """By number if all have one, else by when each first ran. In a canary, either may happen to run first."""
    by_time = sorted(first_runs, key=first_runs.__getitem__)
    numbers = {version: number_of(version) if version else () for version in by_time}
    return by_time if None in numbers.values() else sorted(by_time, key=lambda version: numbers[version] or ())
