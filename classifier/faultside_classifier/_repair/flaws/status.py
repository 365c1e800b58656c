"""A flaw's life: open, muted or resolved. Its history of changes is the truth, and its status follows from that."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._core.findings import clip
from faultside_classifier._core.settings import Mute
from faultside_classifier._core.verdict import Finding
from faultside_classifier._repair.flaws.identity import id_of
from faultside_classifier._repair.flaws.versions import number_of
from faultside_collector._runs import Run

Status = Literal["open", "muted", "resolved"]
MAX_NAME = 200


@dataclass(slots=True, frozen=True, kw_only=True)
class Change:
    """One entry in a flaw's history. Its JSON is a public contract: fields may be added, never changed."""

    id: int = 0
    flaw: str
    status: Status
    source: Literal["person", "settings", "regression"] = "person"
    service: str | None = None
    """None for every service."""
    until: float | None = None
    """When a mute ends, in Unix seconds."""
    version: str | None = None
    """That it was resolved in, or came back in."""
    run_id: str | None = None
    """That showed the regression."""
    reason: str = ""
    by: str | None = None
    at: float = 0.0
    undone_at: float | None = None


def from_settings(mutes: Iterable[Mute]) -> list[Change]:
    return [
        Change(flaw=m.flaw, status="muted", source="settings", service=m.service, until=m.until, reason=m.reason)
        for m in mutes
    ]


@dataclass(slots=True, frozen=True)
class Statuses:
    """The changes that stand at one moment, by flaw and service. Called, it says whether a finding is muted."""

    standing: Mapping[str, Mapping[str | None, Change]]

    @staticmethod
    def of(changes: Iterable[Change], now: float) -> "Statuses":
        """`changes` are oldest first. One for every service replaces all before it; the settings have the last word."""
        standing: dict[str, dict[str | None, Change]] = defaultdict(dict)
        for change in sorted(changes, key=lambda change: change.source == "settings"):
            is_over = change.until is not None and change.until <= now
            if change.undone_at is not None or (is_over and change.source == "settings"):
                continue
            scopes = standing[change.flaw]
            if change.service is None:
                scopes.clear()
            scopes[change.service] = change
            if is_over:
                del scopes[change.service]
        return Statuses({flaw: scopes for flaw, scopes in standing.items() if scopes})

    def deciding(self, flaw: str, service: str | None) -> Change | None:
        scopes = self.standing.get(flaw, {})
        return scopes.get(service) or scopes.get(None)

    def status(self, flaw: str, services: Iterable[str]) -> Status:
        """Over several services, the one that most needs attention."""
        found = {change.status if (change := self.deciding(flaw, service)) else "open" for service in services}
        return "open" if "open" in found else "muted" if "muted" in found else "resolved"

    def mutes(self) -> list[Change]:
        return [change for scopes in self.standing.values() for change in scopes.values() if change.status == "muted"]

    def muting(self) -> "Statuses":
        """Only the flaws that are muted somewhere."""
        return Statuses({mute.flaw: self.standing[mute.flaw] for mute in self.mutes()})

    def __call__(self, run: Run, finding: Finding) -> bool:
        return self.status(id_of(finding), [clip(run.service, MAX_NAME)]) == "muted"


def is_regression(resolved: Change, earlier_versions: Collection[str], version: str | None, arrived_at: float) -> bool:
    """Versions from before the fix go on failing until they are retired, and that is no news.

    `earlier_versions` ran before the fixed one did. They decide where the names are not numbers.
    """
    if arrived_at <= resolved.at:
        return False
    if resolved.version is None or version is None:
        return True
    fixed, found = number_of(resolved.version), number_of(version)
    return found > fixed if fixed and found and fixed != found else version not in earlier_versions
