"""Labels files: JSON Lines, a JSON array, or CSV as spreadsheets save it."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, get_args

from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import FaultSide
from faultside_classifier._feedback.label import Label
from faultside_collector._files.problems import BadInput, Problem
from faultside_collector._files.records import Record, Unreadable, read_records
from faultside_collector._files.sources import Source, open_source

__all__ = ["Label", "LabelsError", "parse_labels", "read_labels"]

_LARGEST_FILE = 1 << 28
_SHOWN_PROBLEMS = 20
_COLUMNS = {field.name.replace("_", ""): field.name for field in fields(Label) if field.name != "line"}
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
# A spreadsheet writes its booleans in the language of whoever saved it.
_TRUE = frozenset({"true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "истина"})
_FALSE = frozenset({"false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar", "ложь"})
_OUTCOMES = dict.fromkeys(("fail", "failed", "failure"), True) | dict.fromkeys(("pass", "passed", "success"), False)
_NOTHING = frozenset({"", "none", "null", "na", "n/a", "#n/a", "nan", "-"})
_WHOLE_NUMBER = re.compile(r"([0-9]{1,18})(?:[.,]0+)?")
_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?E\+[0-9]+|[0-9][.,][0-9]+E-?[0-9]+", re.IGNORECASE)
_TRACE_ID = re.compile(r"(?:0x|tr-)?([0-9a-f]{32})", re.IGNORECASE)
_GUARDED = re.compile(r"'(?=[=+\-@\t\r'])")
_TRACE_KEYS = frozenset({"resourceSpans", "resource_spans", "messages", "steps"})
_TEXT_FORMULA = re.compile(r'="([^"]*)"')


class _Traces(Exception):
    """The arguments were probably given in the wrong order."""


class LabelsError(ValueError):
    """The file cannot be used as it is. Each line of the message names a place and a cause."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        lines = [str(problem) for problem in problems[:_SHOWN_PROBLEMS]]
        if len(problems) > len(lines):
            lines.append(f"and {len(problems) - len(lines):,} more")
        super().__init__("\n".join(lines))


def read_labels(path: str | os.PathLike[str]) -> list[Label]:
    """One label for each run in the file, which may be gzipped; `-` is standard input. Raises LabelsError."""
    source = Source(os.fspath(path), None)
    try:
        with open_source(source) as stream:
            data = stream.read(_LARGEST_FILE + 1)
        if stream.failure or len(data) > _LARGEST_FILE:
            raise BadInput(stream.failure or f"the file is larger than {_LARGEST_FILE >> 20} MB")
    except BadInput as error:
        is_workbook = source.path.lower().endswith((".xlsx", ".ods", ".numbers")) and "zip" in str(error)
        cause = "the file is a workbook; save the sheet as CSV" if is_workbook else str(error)
        raise LabelsError([Problem(source.name, None, cause)]) from None
    return parse_labels(data, source.name)


def parse_labels(data: bytes, name: str = "labels") -> list[Label]:
    """All of the labels or none: a figure worked out from part of a file would mislead. Raises LabelsError."""
    labels: dict[str, Label] = {}
    problems = []
    try:
        for row in _rows(_decode(data)):
            try:
                if isinstance(row, Unreadable):
                    raise BadInput(row.cause)
                label = _label(row)
                if (first := labels.setdefault(label.run_id, label)) != label:
                    raise BadInput(f"run {label.run_id!r} has a different label on line {first.line}")
            except BadInput as error:
                problems.append(Problem(name, row.line, str(error)))
    except _Traces:
        problems.append(Problem(name, None, "the file holds traces, where labels (run_id, failed) were expected"))
    except BadInput as error:
        problems.append(Problem(name, None, str(error)))
    if problems or not labels:
        raise LabelsError(problems or [Problem(name, None, "the file holds no labels")])
    return list(labels.values())


def _decode(data: bytes) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise BadInput("the file is a workbook; save the sheet as CSV")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise BadInput(f"byte {error.start} is not {encoding.upper()} text") from None
        text = data.decode("cp1252", errors="replace")  # what Excel writes in Western locales
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _rows(text: str) -> Iterator[Record | Unreadable]:
    if re.match(r'[\s\ufeff]*(?:\{|\[\s*[{\]])|[^\n]*\n\{"', text):
        return read_records(iter([text]))
    for delimiter in _DELIMITERS:
        rows = _csv_rows(text, delimiter)
        for _, row in zip(range(_ROWS_ABOVE_HEADER), rows, strict=False):
            header = [_column(cell) for cell in row.value] if isinstance(row, Record) else []
            if "run_id" in header and "failed" in header:
                return _under(header, rows)
    if not text.strip():
        return iter(())
    first = text.strip().partition("\n")[0][:80]
    raise BadInput(f"expected JSON Lines, or CSV with the columns run_id and failed; the file starts with {first!r}")


def _csv_rows(text: str, delimiter: str) -> Iterator[Record | Unreadable]:
    """The rows that are not empty. A strict reader keeps one stray quote from swallowing the rows after it."""
    padded = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(padded), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            cells = [_cell(cell) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            yield Unreadable(line, f"not valid CSV ({error}); check the quotes")
            continue
        if any(cells):
            yield Record(line, cells)


def _cell(text: str) -> str:
    """Without the marks by which text is kept from being read as a formula or a number."""
    text = text.strip().strip("\ufeff\u200b")
    if formula := _TEXT_FORMULA.fullmatch(text):
        return formula[1]
    return text[1:] if _GUARDED.match(text) else text


def _column(heading: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", heading.lower()))


def _under(header: list[str | None], rows: Iterator[Record | Unreadable]) -> Iterator[Record | Unreadable]:
    for column in filter(None, header):
        if header.count(column) > 1:
            raise BadInput(f"the column {column} appears twice")
    for row in rows:
        if isinstance(row, Unreadable):
            yield row
        elif any(row.value[len(header) :]):
            yield Unreadable(row.line, f"{len(row.value)} cells under {len(header)} columns; check the quotes")
        elif _column(dict(zip(header, row.value, strict=False)).get("run_id", "")) != "run_id":
            yield Record(row.line, {key: cell for key, cell in zip(header, row.value, strict=False) if key})


def _label(record: Record) -> Label:
    if not isinstance(record.value, dict):
        raise BadInput("expected an object with run_id and failed")
    row = {column: value for key, value in record.value.items() if (column := _column(key))}
    if "failed" not in row and record.value.keys() & _TRACE_KEYS:
        raise _Traces
    run_id = _run_id(row)
    failed = _flag(row, "failed", _OUTCOMES)
    if failed is None:
        raise BadInput("failed is missing; write true or false")
    side: Any = _choice(row, "fault_side", get_args(FaultSide), f"one of {', '.join(get_args(FaultSide))}")
    mode = _choice(row, "mode", list(MODES), "a failure mode (`faultside explain` lists them)")
    trial = _text(row, "trial")
    return Label(
        run_id=run_id,
        failed=failed,
        task=_text(row, "task"),
        variant=_text(row, "variant"),
        trial=whole[1] if (whole := _WHOLE_NUMBER.fullmatch(trial or "")) else trial,
        fault_side=side if failed else None,
        mode=mode if failed else None,
        note=_text(row, "note"),
        visible=_flag(row, "visible", {}) is not False,
        span_ids=tuple(re.findall(r"\b[0-9a-f]{16}\b", str(row.get("span_ids") or "").lower())),
        root_message_index=_index(row, "root_message_index"),
        line=record.line,
    )


def _text(row: Mapping[str, Any], column: str) -> str | None:
    value = row.get(column)
    if isinstance(value, list | dict):
        raise BadInput(f"{column} must be text or a number")
    return None if value is None else (value if isinstance(value, str) else json.dumps(value)).strip() or None


def _word(row: Mapping[str, Any], column: str) -> str | None:
    word = (_text(row, column) or "").lower()
    return None if word in _NOTHING else word


def _run_id(row: Mapping[str, Any]) -> str:
    run_id = _text(row, "run_id")
    if run_id is None:
        raise BadInput("run_id is missing")
    if _ROUNDED_ID.fullmatch(run_id):
        raise BadInput(f"run_id {run_id} was rounded by a spreadsheet; import the column as text and save it again")
    return trace_id[1].lower() if (trace_id := _TRACE_ID.fullmatch(run_id)) else run_id


def _flag(row: Mapping[str, Any], column: str, words: Mapping[str, bool]) -> bool | None:
    word = _word(row, column)
    if word is None:
        return None
    word = whole[1] if (whole := _WHOLE_NUMBER.fullmatch(word)) else word
    if word not in _TRUE and word not in _FALSE and word not in words:
        raise BadInput(f"{column} is {word[:40]!r}; write true or false")
    return words.get(word, word in _TRUE)


def _choice(row: Mapping[str, Any], column: str, choices: Sequence[str], expected: str) -> str | None:
    word = _word(row, column)
    if word is not None and word not in choices:
        raise BadInput(f"{column} is {word[:60]!r}; expected {expected}")
    return word


def _index(row: Mapping[str, Any], column: str) -> int | None:
    word = _word(row, column)
    if word is None:
        return None
    if not (whole := _WHOLE_NUMBER.fullmatch(word)):
        raise BadInput(f"{column} is {word[:40]!r}; expected a whole number, from 0")
    return int(whole[1])
