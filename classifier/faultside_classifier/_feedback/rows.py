"""Between labels files and feedback: what an imported row says, and how feedback is written out as rows."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.joining import Entry, FeedbackError, Report, correction, known_to_have_failed
from faultside_classifier._feedback.label import Label
from faultside_classifier._store.feedback import normal_run_id

_COLUMNS = (
    *("run_id", "failed", "fault_side", "mode", "span_ids", "root_message_index"),
    *("task", "variant", "service", "source", "by", "note"),
)
# A cell that starts like this is run as a formula. A spreadsheet set to another list separator also starts a cell
# after each semicolon, tab and line break, whatever the quotes say.
_FORMULA = re.compile(r"""\A(?=')|(?:\A|(?<=[;\t\n\r]))(?=[ "]*[=+\-@＝＋－＠])""")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def entries_of(labels: Iterable[Label], by: str | None) -> list[tuple[str, Entry]]:
    """Every row reports an outcome. One that names a side or a mode also labels the run. Raises FeedbackError."""
    entries: list[tuple[str, Entry]] = []
    for row in labels:
        try:
            run_id = normal_run_id(row.run_id)
            label = correction(row.failed, row.fault_side, row.mode)
        except FeedbackError as error:
            raise FeedbackError(f"line {row.line}: {error}") from None
        note = row.note or ""
        entries.append((run_id, Report(run_id=run_id, success=not row.failed, source="file", by=by, note=note)))
        if label.fault_side:
            span_id = next(iter(row.span_ids), None)
            label = replace(label, span_id=span_id, message_index=row.root_message_index, by=by, note=note)
            entries.append((run_id, label))
    return entries


def row_of(verdict: Verdict) -> dict[str, Any]:
    """Only what people and reports said. Our own guess at the cause would make `eval` agree with itself."""
    row = {
        "run_id": verdict.run_id,
        "failed": known_to_have_failed(verdict),
        "task": verdict.task,
        "variant": verdict.variant,
        "service": verdict.service,
        "source": "reported",
    }
    if label := verdict.label:
        row |= {"fault_side": label.fault_side, "mode": label.mode, "root_message_index": label.message_index}
        row |= {"source": "confirmed" if label.confirmed else "corrected", "by": label.by, "note": label.note}
    values: dict[str, Any] = {**row, "span_ids": [label.span_id] if label and label.span_id else None}
    return {column: values[column] for column in _COLUMNS if values.get(column) not in (None, "")}


def json_lines(verdicts: Iterable[Verdict]) -> Iterator[str]:
    return (json.dumps(row_of(verdict)) + "\n" for verdict in verdicts)


def csv_lines(verdicts: Iterable[Verdict]) -> Iterator[str]:
    # Without the byte-order mark, Excel reads UTF-8 as its local code page.
    yield "\ufeff" + ",".join(_COLUMNS) + "\r\n"
    for verdict in verdicts:
        row, line = row_of(verdict), io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_ALL).writerow(_cell(row.get(column, "")) for column in _COLUMNS)
        yield line.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    text = " ".join(value) if isinstance(value, list) else str(value)
    return _FORMULA.sub("'", _CONTROL.sub(" ", text).strip())
