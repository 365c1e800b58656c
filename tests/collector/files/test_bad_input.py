"""Bad input is named by file, line and cause, and costs nothing else."""

import copy
import gzip
import json
import os
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultside_collector._files import records, spool
from tests.support.samples import (
    chat,
    cli,
    good_and_crashed,
    lines,
    otlp,
    protobuf,
    read,
    session,
    trajectory,
    verdicts,
    write,
)

A, B, C = (json.dumps(chat(name)) for name in "abc")

BAD_LINES = {
    "starting the agent": "not a JSON object: 'starting the agent'",
    "[INFO] starting": "not a JSON object",
    "[2026-03-01 10:00] starting": "not a JSON object",
    "2026-03-01 10:00 starting": "not a JSON object",
    "[{]": "the rest of the line was not read",
    B[:60]: "cut off",
    '{"id": "b", "messages":': "cut off",
    '{"id": "b", "messages": [': "cut off",
    '{"id" "b"}': "expecting ':' delimiter at column 7",
    "42": "not a JSON object",
    "[[1]]": "expected a JSON object",
    '{"run_id": "b", "failed": true}': "its keys: run_id, failed",
    '{"messages": "hello"}': "messages must be a list of objects",
    '{"messages": []}': "no messages",
    '{"messages": [{"role": "wizard"}]}': "message 0 has the role 'wizard'",
    '{"messages": [{"content": "hi"}]}': "message 0 has no role",
    '{"messages": [{"role": "assistant", "tool_calls": [{}]}]}': "a tool call in message 0 has no name",
    '{"resourceSpans": 3}': "resourceSpans must be a JSON array",
    '{"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "zz"}]}]}]}': "traceId must be hex",
    '{"context": {"trace_id": "0x1"}, "start_time": "2026-01-01T00:00:00Z"}': "seems to be a span",
    '{"type": "User", "sessionId": "s", "message": {"role": "user"}}': "expected user or assistant",
    '{"sessionId": "s", "projectHash": "p", "messages": [{"type": "bot"}]}': "message 0 has the type 'bot'",
    '{"trace_id": "1", "span_id": "2", "start_time": "01/02/2026"}': "start_time must be an ISO 8601 or a Unix time",
    '{"schema_version": "ATIF-v2.0"}': "only ATIF-v1.x",
    '{"type": "assistant", "session_id": "s"}': "the assistant record has no message",
    '{"a": ' + "[" * 100_000: "nested too deeply",
    '{"a": ' + "1" * 5000 + "}": "too many digits",
}


@pytest.mark.parametrize("bad", BAD_LINES, ids=lambda bad: bad[:40])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_bad_line(tmp_path, bad, place):
    rows = [A, C]
    rows.insert(place, bad)
    runs, (problem,) = read(write(tmp_path / "runs.jsonl", "\n".join(rows) + "\n"))
    assert [run.id for run in runs] == ["a", "c"]
    assert (problem.file, problem.line) == (str(tmp_path / "runs.jsonl"), place + 1)
    assert BAD_LINES[bad] in problem.cause


def test_the_command_exits_with_2_and_still_prints_the_rest(tmp_path):
    path = write(tmp_path / "runs.jsonl", f"{A}\n\nnonsense\n{json.dumps(chat('c', declined=True))}\n")
    result = cli("classify", "--json", "--fail-on", "any", tmp_path / "absent", path)
    assert result.exit_code == 2
    assert [json.loads(line)["run_id"] for line in result.stdout.splitlines()] == ["a", "c"]
    assert result.stderr.splitlines() == [
        f"Error: {tmp_path / 'absent'}: no such file or directory",
        f"Error: {path}:3: not a JSON object: 'nonsense'",
    ]


@pytest.mark.parametrize("as_array", [False, True])
def test_a_bad_record_in_indented_text(tmp_path, as_array):
    sample = [chat("a"), chat("b"), chat("c")]
    text = json.dumps(sample, indent=2) if as_array else "\n".join(json.dumps(each, indent=2) for each in sample)
    text = text.replace('"id": "b"', '"id": b')
    runs, (problem,) = read(write(tmp_path / "runs", text))
    assert [run.id for run in runs] == ["a", "c"]
    assert '"id": b' in text.split("\n")[problem.line - 1]


def test_an_array_that_is_cut_off(tmp_path):
    runs, (problem,) = read(write(tmp_path / "runs", f"[{A},\n{B},\n"))
    assert [run.id for run in runs] == ["a", "b"]
    assert "cut off" in problem.cause


def test_bytes_that_are_not_text_cost_only_their_line(tmp_path):
    latin = json.dumps(chat("b"), ensure_ascii=False).encode("latin-1")
    runs, (problem,) = read(write(tmp_path / "runs", b"\n".join([A.encode(), latin, C.encode()])))
    assert [run.id for run in runs] == ["a", "c"]
    assert problem.line == 2
    assert "save the file as UTF-8" in problem.cause


def test_half_a_character_is_replaced(tmp_path):
    cut = json.dumps(chat("a\ud83d", declined=True)).replace("declined", "declined \\ud83d")
    assert list(verdicts(write(tmp_path / "runs", cut))) == ["a\ufffd"]


def test_gzip_that_is_cut_off_keeps_what_came_before(tmp_path):
    data = gzip.compress(lines(chat(os.urandom(20).hex()) for _ in range(200)).encode())
    runs, problems = read(write(tmp_path / "runs.gz", data[: len(data) // 2]))
    assert 50 < len(runs) < 110
    assert "the compressed data ends early" in problems[-1].cause


def test_protobuf_that_is_cut_off_keeps_what_came_before(tmp_path):
    data = b"".join(protobuf([span]) for span in good_and_crashed())
    runs, (problem,) = read(write(tmp_path / "runs.pb", data[:-10]))
    assert [run.root is not None for run in runs] == [True, False]
    assert "cut off" in problem.cause


def test_a_bad_span_leaves_the_others(tmp_path):
    good, crashed = otlp(good_and_crashed())
    good["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["spanId"] = "12"
    runs, (problem,) = read(write(tmp_path / "runs", [good, crashed]))
    assert [len(run.steps) for run in runs] == [3, 3]
    assert "span id" in problem.cause


def test_a_record_beyond_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "LARGEST_RECORD", 1 << 20)
    huge = json.dumps(chat("b", padding="x" * (6 << 20)))
    runs, (problem,) = read(write(tmp_path / "runs", f"{A}\n{huge}\n{C}"))
    assert [run.id for run in runs] == ["a", "c"]
    assert (problem.line, problem.cause) == (2, "one record is larger than 1 MB")


def test_a_file_of_another_kind_gets_one_message(tmp_path):
    _, (problem,) = read(write(tmp_path / "notes.txt", "some prose\n" * 500))
    assert str(problem).endswith(
        ":1: not a JSON object: 'some prose' (and 499 more; nothing in the file could be read)"
    )


def test_an_archive_is_named_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as archive:
        archive.writestr("runs.jsonl", A)
    _, (problem,) = read(tmp_path / "runs.zip")
    assert "zip archive; unpack it" in problem.cause


def test_a_flood_of_errors_is_counted(tmp_path):
    result = cli("classify", write(tmp_path / "runs", A + "\n" + "noise\n" * 300))
    assert result.exit_code == 2
    assert result.stderr.count("Error:") == 50
    assert "250 more errors" in result.stderr


def test_a_folder_may_hold_other_files(tmp_path):
    write(tmp_path / "runs.jsonl", A)
    write(tmp_path / "README.md", "# Runs\n")
    write(tmp_path / "labels.jsonl", [{"run_id": "a", "failed": False}])
    write(tmp_path / "plot.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    write(tmp_path / ".hidden.jsonl", B)
    result = cli("classify", tmp_path, tmp_path / "runs.jsonl")
    assert result.exit_code == 0
    assert "1 run: 1 ok" in result.stdout
    assert "Skipped 3 files with no traces" in result.stderr


def test_a_damaged_trace_file_in_a_folder_is_an_error(tmp_path):
    write(tmp_path / "good.jsonl", A)
    write(tmp_path / "cut.jsonl", B[:50])
    assert list(verdicts(tmp_path, exit_code=2)) == ["a"]


def test_a_folder_without_traces_is_an_error(tmp_path):
    assert "holds no files" in cli("classify", tmp_path).stderr
    write(tmp_path / "README.md", "# Runs\n")
    result = cli("classify", tmp_path)
    assert result.exit_code == 2
    assert "no trace files were found" in result.stderr


def test_an_empty_file_is_said_to_hold_nothing(tmp_path):
    result = cli("classify", write(tmp_path / "runs", "\n"))
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "No runs were found.\n")


def test_no_room_for_the_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_SCHEMA", spool._SCHEMA + "PRAGMA max_page_count = 8;")
    _, (problem,) = read(write(tmp_path / "runs", [record for n in range(100) for record in session(str(n))]))
    assert str(problem) == "temporary file: database or disk is full; set TMPDIR to a folder with more room"


def test_what_is_passed_over_is_counted(tmp_path):
    others = [{"resourceMetrics": []}, {"type": "novel", "session_id": "a"}]
    result = cli("classify", write(tmp_path / "runs", [*others, chat("a"), chat("a")]), write(tmp_path / "empty", ""))
    assert result.exit_code == 0
    assert result.stderr.splitlines() == [
        f"Skipped 1 file with no content: {tmp_path / 'empty'}",
        "Skipped 2 records of logs, metrics or other notices.",
        "Skipped 1 repeated transcript.",
    ]


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    path = write(tmp_path / "runs", [chat(str(number)) for number in range(500)])
    command = [sys.executable, "-m", "faultside_console", "classify", "--json", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
        assert process.wait() == 141


ODD_VALUES = st.sampled_from([None, True, -1, 1e400, 10**30, "", "x", [], {}, [None], [[]], [{}], {"type": []}])


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([[chat("a", declined=True)], session("a"), [trajectory("a")]]), st.data())
def test_no_value_in_any_place_crashes_a_reader(tmp_path_factory, sample, data):
    sample = copy.deepcopy(sample)
    for _ in range(2):
        holder, key = data.draw(st.sampled_from(list(places(sample))))
        holder[key] = copy.deepcopy(data.draw(ODD_VALUES))
    result = cli("classify", write(tmp_path_factory.getbasetemp() / f"odd-{os.getpid()}", sample))
    assert result.exit_code in (0, 2)
    assert "No verdict" not in result.stderr
