"""An object that only wraps a list of records, as the pages of most APIs do."""

from faultside_collector._files.format import Format, Rank
from faultside_collector._files.records import LongList
from faultside_collector._files.values import Json

_KEYS = ("data", "spans", "traces")


def _wrapped(record: Json) -> list[Json]:
    lists = (record.get(key) for key in _KEYS)
    return next((each for each in lists if isinstance(each, list) and each and isinstance(each[0], dict)), [])


LISTS = Format(
    name="lists", recognises=lambda each: bool(_wrapped(each)), read=_wrapped, lists=[LongList(_KEYS)], rank=Rank.LAST
)
