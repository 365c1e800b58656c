"""Filters as they are kept in the URL. Alerts and dashboards build these links, so the names are public."""

import difflib
import math
import re
from datetime import UTC, datetime
from typing import Any, Self, get_args

from pydantic import BaseModel, Field, ModelWrapValidatorHandler, ValidationInfo, field_validator, model_validator

from faultside_classifier._core.findings import clip
from faultside_classifier._core.verdict import FaultSide, Outcome
from faultside_classifier._store.browse import Filter, Order, Position
from faultside_classifier._store.search import Term, terms_of
from faultside_collector._scrub import masked

_ANY = ("", ".*", ".+", "$__all", "All")
"""How forms and Grafana say "no filter"."""
_LITERAL = ("q", "conversation_id", "user_id")
"""No dashboard fills these in, and a user may well be called All."""
_LONGEST_ID = 200
_LONGEST_SEARCH = 500
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LAST_SECOND = 32_503_680_000  # the year 3000; larger numbers are milliseconds
_TIME = "A length of time ago (`15m`, `24h`, `now-7d`), an ISO 8601 time, or Unix seconds or milliseconds."


class PageError(Exception):
    """The message is shown to the user: as a page, or as JSON under /api/."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Parameters(BaseModel):
    _unknown: tuple[str, ...] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _note_unknown(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        parameters = validate(given)
        if isinstance(given, dict):
            parameters._unknown = tuple(name for name in given if name not in cls.model_fields)
        return parameters

    @field_validator("*")
    @classmethod
    def _blank_if_any(cls, value: str, field: ValidationInfo) -> str:
        return "" if value.strip() in _ANY and field.field_name not in _LITERAL else value

    @property
    def warnings(self) -> list[str]:
        """Unknown parameters are named and not refused, since links and scripts that work may carry them."""
        known = list(type(self).model_fields)
        warnings = []
        for name in self._unknown[:10]:
            close = difflib.get_close_matches(name[:60], known, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"Those known here are {', '.join(known)}."
            warnings.append(f"The parameter {name[:60]!r} is not known, and was ignored. {advice}")
        return warnings


class Scope(_Parameters):
    """The runs that a page is about."""

    service: str = ""
    version: str = Field(default="", description="The service's version. `unknown` matches runs without one.")
    since: str = Field(default="", description=f"{_TIME} `all` lifts the limit.")
    until: str = Field(default="", description=_TIME)

    def filter(self, now: float) -> Filter:
        return Filter(
            service=self.service or None,
            version=self.version or None,
            since=_instant("since", self.since, now),
            until=_instant("until", self.until, now),
        )


class RunsQuery(Scope):
    q: str = Field(
        default="", description="Words in the request, the answer or the findings. Double quotes make a phrase."
    )
    conversation_id: str = ""
    user_id: str = ""
    outcome: str = ""
    side: str = Field(default="", description="The fault side of a failed run.")
    mode: str = Field(default="", description="The root cause's mode. `unknown` matches failed runs without one.")
    finding: str = Field(default="", description="The mode of any of the rules' findings, recovered or not.")
    flaw: str = Field(default="", description="A flaw's id.")
    id: str = Field(default="", description="The start of a run's id.")
    sort: str = Field(default="", description="`newest` (the default) or `risk`.")
    after: str = Field(default="", description="The `next` of the page before.")
    before: str = Field(default="", description="The `previous` of the page after.")

    def filter(self, now: float) -> Filter:
        scope = super().filter(now)
        return Filter(
            service=scope.service,
            version=scope.version,
            since=scope.since,
            until=scope.until,
            outcome=_one_of("outcome", self.outcome, get_args(Outcome)),
            side=_one_of("side", "" if self.side == "none" else self.side, get_args(FaultSide)),
            mode=self.mode or None,
            finding=self.finding or None,
            flaw=self.flaw or None,
            id_prefix=self.id.strip() or None,
            conversation_id=stored_id(self.conversation_id),
            user_id=stored_id(self.user_id),
        )

    def terms(self) -> list[Term]:
        if len(self.q) > _LONGEST_SEARCH:
            raise PageError(400, f"q is too long. Search for at most {_LONGEST_SEARCH} characters.")
        terms = terms_of(masked(self.q))
        if self.q.strip() and not terms:
            raise PageError(400, f"q={self.q!r} has no letter or digit to search for.")
        return terms

    def order(self) -> Order:
        return "risk" if _one_of("sort", self.sort, get_args(Order)) == "risk" else "newest"


class ConversationQuery(_Parameters):
    service: str = Field(default="", description="For an id that several services use.")
    start: str = Field(
        default="", description="The number of the first turn to give. Without it, the latest turns are given."
    )

    def first_turn(self, total: int, page: int) -> int:
        if not self.start:
            return max(1, total - page + 1)
        if not re.fullmatch(r"[1-9][0-9]{0,8}", self.start) or int(self.start) > total:
            raise PageError(400, f"start={self.start!r} is not the number of a turn, from 1 to {total}.")
        return int(self.start)


def stored_id(given: str) -> str | None:
    """A conversation's or a user's id, masked and shortened as it was on its way into the store."""
    return clip(masked(given), _LONGEST_ID) or None


def cursor(position: Position) -> str:
    return f"{position[0]!r}~{position[1]}"


def position(text: str) -> Position | None:
    if not text:
        return None
    key, _, run_id = text.partition("~")
    try:
        if math.isfinite(float(key)):
            return float(key), run_id
    except ValueError:
        pass
    raise PageError(400, f"{text!r} is not a place in the list of runs. Start again from the first page.")


def _one_of(name: str, value: str, choices: tuple[str, ...]) -> str | None:
    if value and value not in choices:
        raise PageError(400, f"{name}={value!r} is not one of {', '.join(choices)}.")
    return value or None


def _instant(name: str, text: str, now: float) -> float | None:
    text = text.strip()
    if text in ("", "all") or (name, text) == ("until", "now"):
        return None
    if ago := re.fullmatch(r"(?:now-)?([0-9]{1,9})([smhdw])", text):
        return max(0.0, now - int(ago[1]) * _UNITS[ago[2]])
    if re.fullmatch(r"[0-9]{9,13}(\.[0-9]+)?", text):
        return float(text) / (1000 if float(text) > _LAST_SECOND else 1)
    try:
        # A "+" that was not escaped in the URL arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", text))
    except ValueError:
        raise PageError(400, f"{name}={text!r} is not a time. {_TIME.replace('`', '')}") from None
    return min(max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()), _LAST_SECOND)
