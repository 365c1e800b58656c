import gzip
import json

import pytest

from faultside_classifier._feedback.labels_file import Label, LabelsError, parse_labels, read_labels
from tests.support.samples import lines, write

EXPECTED = [
    Label("a1", False, task="café, 2", trial="1"),
    Label("b2", True, task="refund", trial="2", fault_side="harness"),
]
ROWS = [
    {"run_id": "a1", "failed": False, "task": "café, 2", "trial": 1, "file": "ignored"},
    {"run_id": "b2", "failed": True, "task": "refund", "trial": 2, "fault_side": "harness"},
]
CSV = 'run_id,failed,task,trial,fault_side\na1,false,"café, 2",1,\nb2,true,refund,2,harness\n'
GERMAN = (
    "sep=;\r\nRun ID;Failed;Task;Trial;Fault side\r\na1;FALSCH;café, 2;1,0;\r\nb2;WAHR;refund;2,0;Harness\r\n;;;;\r\n"
)

FORMS = {
    "JSON Lines": lines(ROWS).encode(),
    "indented array in UTF-16": json.dumps(ROWS, indent=2).encode("utf-16"),
    "CSV": CSV.encode(),
    "CSV UTF-8 from Excel": CSV.replace("\n", "\r\n").replace("false", "FALSE").encode("utf-8-sig"),
    "CSV from a German Excel": GERMAN.encode("cp1252"),
    "Unicode text from Excel": GERMAN.replace(";", "\t").encode("utf-16"),
    "title rows": f"Review of March,,,,\n,,,,\n{CSV}".encode(),
    "old Mac line ends": CSV.replace("\n", "\r").encode(),
    "joined files": (CSV * 2).encode(),
    "padded": b'run_id , failed, task, trial, fault_side\n a1 , no, "caf\xc3\xa9, 2" , 1\nb2, yes, refund, 2, harness ',
    "from pandas": ',run_id,failed,task,trial,fault_side\n0,a1,0.0,"café, 2",1.0,NaN\n'.encode()
    + b"1,b2,1.0,refund,2.0,harness",
    "ids kept as text": CSV.replace("a1", '="a1"').encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels(form):
    assert parse_labels(FORMS[form]) == EXPECTED


def test_gzip(tmp_path):
    assert read_labels(write(tmp_path / "labels.csv.gz", gzip.compress(CSV.encode()))) == EXPECTED


def test_a_trace_id_is_put_in_lower_case_and_other_ids_are_left():
    found = parse_labels(f"run_id,failed\n0x{'AB' * 16},1\nTicket-7,1\n12e3,0".encode())
    assert [label.run_id for label in found] == ["ab" * 16, "Ticket-7", "12e3"]


def test_the_guard_against_formulas_is_taken_off():
    (label,) = parse_labels(b"run_id,failed,note,task\n'-a,true,'=SUM(A1),'twas")
    assert (label.run_id, label.note, label.task) == ("-a", "=SUM(A1)", "'twas")


def test_the_root_cause_columns():
    row = {"run_id": 7, "failed": True, "mode": "tool.crash", "span_ids": ["AB" * 8], "root_message_index": 0}
    expected = Label("7", True, mode="tool.crash", span_ids=("ab" * 8,), root_message_index=0, visible=False)
    assert parse_labels(lines([row | {"visible": False}]).encode()) == [expected]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "labels: the file holds no labels"),
        ("id,ok\n1,true", "labels: expected JSON Lines, or CSV with the columns run_id and failed"),
        ("run_id,failed,Failed\na,1,0", "labels: the column failed appears twice"),
        ("run_id,failed\na,maybe", "labels:2: failed is 'maybe'; write true or false"),
        ("run_id,failed\n\na,", "labels:3: failed is missing"),
        ("run_id,failed\n,true", "labels:2: run_id is missing"),
        ("run_id,failed\n1.23457E+31,true", "labels:2: run_id 1.23457E+31 was rounded by a spreadsheet"),
        ("run_id,failed\na,true\na,false", "labels:3: run 'a' has a different label on line 2"),
        ("run_id,failed,note\na,true,one, two", "labels:2: 4 cells under 3 columns"),
        ('run_id,failed,note\na,true,"open\nb,true,x', "labels:2: not valid CSV"),
        ("run_id,failed,fault_side\na,true,tool", "labels:2: fault_side is 'tool'; expected one of model, harness"),
        ("run_id,failed,mode\na,true,tool.oops", "labels:2: mode is 'tool.oops'"),
        ('{"run_id": "a", "failed": true}\n{"run_id": "b"', "labels:2: not valid JSON"),
        ('{"run_id": ["a"], "failed": true}', "labels:1: run_id must be text or a number"),
        ('{"run_id": "a", "failed": 0.5}', "labels:1: failed is '0.5'"),
        ("PK\x03\x04", "labels: the file is a workbook; save the sheet as CSV"),
    ],
)
def test_what_is_wrong_is_named(content, message):
    with pytest.raises(LabelsError) as raised:
        parse_labels(content.encode())
    assert str(raised.value).startswith(message)


def test_all_bad_rows_are_found_at_once():
    with pytest.raises(LabelsError, match="and 10 more") as raised:
        parse_labels(b"run_id,failed\n" + b"a,?\n" * 30)
    assert [problem.line for problem in raised.value.problems] == list(range(2, 32))
