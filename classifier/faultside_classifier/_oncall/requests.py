"""A change of status as a person asks for it, whether from a page, the API or the command line."""

import re
from datetime import UTC, datetime
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from faultside_classifier._repair.flaws.status import MAX_NAME, Change, Status
from faultside_classifier._store.statuses import StatusError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_LONGEST_S = 10 * 365 * 86_400


class StatusRequest(BaseModel):
    # A misspelt `service` must not mute every service.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    status: Status
    reason: str = Field("", max_length=2000)
    service: str | None = Field(None, min_length=1, max_length=MAX_NAME, description="Leave out for every service.")
    duration: str | None = Field(None, description="How long a mute lasts: `30m`, `12h`, `7d` or `2w`.")
    until: datetime | None = Field(None, description="Or when it ends: an ISO 8601 time, or Unix seconds.")
    version: str | None = Field(None, min_length=1, max_length=MAX_NAME, description="The first with the fix.")
    by: str | None = Field(None, max_length=MAX_NAME, description="Who says so.")

    @model_validator(mode="after")
    def _fits_the_status(self) -> Self:
        if self.duration is not None and not re.fullmatch("[0-9]{1,9}[smhdw]", self.duration):
            raise ValueError("give a mute's length as a number and a unit, such as 30m, 12h, 7d or 2w")
        if self.duration and self.until:
            raise ValueError("give a mute's length or its end, not both")
        if (self.duration or self.until) and self.status != "muted":
            raise ValueError("only a mute has an end")
        if self.version and self.status != "resolved":
            raise ValueError("a version goes only with resolved")
        return self

    @staticmethod
    def of(**given: str | None) -> "StatusRequest":
        """From a form or from flags, where what is empty was not given. Raises StatusError."""
        try:
            return StatusRequest.model_validate({name: text for name, text in given.items() if text and text.strip()})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            raise StatusError(
                ": ".join([*map(str, error["loc"]), error["msg"].removeprefix("Value error, ")])
            ) from None

    def change(self, flaw: str, now: float) -> Change:
        until = self.until.replace(tzinfo=self.until.tzinfo or UTC).timestamp() if self.until else None
        if self.duration:
            until = now + int(self.duration[:-1]) * _UNITS[self.duration[-1]]
        if until is not None and not now < until < now + _LONGEST_S:
            raise StatusError("a mute must end in the future, and within ten years; to mute for good, give no end")
        said = self.model_dump(include={"status", "reason", "service", "version", "by"})
        return Change(flaw=flaw, until=until, at=now, **said)
