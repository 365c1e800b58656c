"""What `faultside classify` shows, and how it exits."""

import io
import json
import os
import re
import subprocess
import sys

import pytest

import faultside
from faultside_console._terminal import Progress, safe, table
from tests.support.paths import ROOT
from tests.support.samples import booker, chat, cli, otlp, recorded, session, verdicts, write
from tests.support.server import wait_for


@pytest.fixture
def runs(tmp_path):
    return write(tmp_path / "runs.jsonl", [chat("good"), chat("bad", declined=True)])


def test_a_verdict_says_what_failed_whose_fault_the_evidence_and_what_to_do(runs):
    cause = verdicts(runs)["bad"]["root_cause"]
    result = cli("classify", runs)
    shown = " ".join(result.stdout.split())
    assert (result.exit_code, result.stderr) == (0, "")
    assert shown.startswith(f"OK good transcript FAILED bad transcript Fault model: {cause['mode']} on the model-tool")
    assert f"What failed {cause['summary']} Evidence message 3: Error: the card was declined" in shown
    assert f"What to do {cause['repair']}" in shown
    assert shown.endswith("2 runs: 1 failed (1 model), 1 ok")


def test_an_incomplete_run_says_what_is_missing(tmp_path):
    assert "The run's end was never recorded." in cli("classify", write(tmp_path / "cut", session("a")[:4])).stdout


@pytest.mark.parametrize(
    ("flags", "exit_code"),
    [
        (["--fail-on", "model"], 1),
        (["--fail-on", "harness"], 0),
        (["--fail-on", "harness", "--fail-on", "MODEL"], 1),
        (["--fail-on", "harness,model"], 1),
        (["--fail-on", "any"], 1),
        (["--fail-on", "tool"], 2),
    ],
)
def test_fail_on(runs, flags, exit_code):
    assert cli("classify", *flags, runs).exit_code == exit_code


def test_an_outcome_reported_later_is_shown_and_decides_nothing(tmp_path):
    spans = recorded(lambda: booker("Book train 512."))
    run_id = f"{spans[0].context.trace_id:032x}"
    later = recorded(lambda: faultside.outcome(False, run_id=run_id))
    (verdict,) = verdicts(write(tmp_path / "runs", otlp(spans) + otlp(later))).values()
    assert (verdict["run_id"], verdict["outcome"], verdict["reported_outcome"]) == (run_id, "ok", "failure")


def test_the_html_report(runs, tmp_path):
    for _ in range(2):
        assert cli("classify", "--html", tmp_path / "report", runs).exit_code == 0
    assert "the card was declined" in (tmp_path / "report").read_text()


def test_the_report_does_not_overwrite_traces_or_wait_to_fail(runs, tmp_path):
    before = runs.read_bytes()
    for target, message in ((runs, "would overwrite"), (tmp_path / "absent" / "r.html", "cannot write")):
        result = cli("classify", "--html", target, runs)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
    assert runs.read_bytes() == before


def hostile(tmp_path):
    codes = "\x1b]0;title\x07\x9b2J\u202e\r\nOK forged"
    text = json.dumps(chat(f"id{codes}", declined=True, service=f"s{codes}"))
    text = text.replace("was declined", "was declined" + json.dumps(codes)[1:-1])
    return write(tmp_path / "runs", f"{text}\n\x1b[2J\n" + json.dumps({codes: 1}))


@pytest.mark.parametrize("command", ["classify", "doctor"])
def test_trace_text_cannot_steer_the_terminal(tmp_path, command):
    result = cli(command, hostile(tmp_path))
    assert "\\x1b]0;title" in result.stdout
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|^OK forged", result.output, re.MULTILINE)


def test_json_keeps_such_text_and_escapes_it(tmp_path):
    output = cli("classify", "--json", hostile(tmp_path)).stdout
    assert "\x9b" not in output
    assert "\x9b" in json.loads(output)["run_id"]


def test_safe():
    assert safe(" a\n\n b\tc ") == "a b c"
    assert safe("x" * 50, 10) == "xxxxxxx..."
    assert safe("Zürich 東京") == "Zürich 東京"


def test_columns_line_up_under_wide_characters():
    assert table(("", ""), [("東京", "1"), ("Bern", "20")], right=[1]) == ["  東京   1", "  Bern  20"]


def run_process(*args, env=(), **options):
    command = [sys.executable, "-m", "faultside_console", *map(str, args)]
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    return subprocess.Popen(command, env=inherited | dict(env), **options)


def test_an_ascii_terminal(tmp_path):
    runs = write(tmp_path / "runs", [chat("Zürich-東京")])
    with run_process("classify", runs, env={"PYTHONIOENCODING": "ascii"}, stdout=subprocess.PIPE) as process:
        assert rb"Z\xfcrich-\u6771\u4eac" in process.stdout.read()
    assert process.returncode == 0


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(runs, env, coloured):
    screen, terminal = os.openpty()
    assert run_process("classify", runs, env=env, stdout=terminal).wait() == 0
    shown = os.read(screen, 10_000)
    os.close(screen), os.close(terminal)
    assert b"good" in shown
    assert (b"\x1b[" in shown) is coloured


def test_long_work_shows_progress_on_stderr():
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    with run_process("classify", "-", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=terminal) as process:

        def shown():
            process.stdin.write(b"\n" * 100_000)
            try:
                return b"\rReading: " in os.read(screen, 10_000)
            except BlockingIOError:
                return False

        wait_for(shown, "a progress line")
    os.close(screen), os.close(terminal)
    assert process.returncode == 0


def test_a_log_gets_a_progress_line_now_and_then():
    log = io.StringIO()
    progress = Progress(log, iter([0, 1, 6, 7, 17]).__next__)
    for status in "abcd":
        progress.update(lambda status=status: status)
    progress.clear()
    assert log.getvalue() == "b\nd\n"


def test_the_cli_page_names_every_option_of_these_commands():
    page = (ROOT / "docs" / "cli.md").read_text()
    for command in ("classify", "eval", "doctor", "explain"):
        options = set(re.findall(r"^  (--[\w-]+)", cli(command, "--help").stdout, re.MULTILINE))
        assert options
        assert {option for option in options if option not in page and not option.startswith("--judge-")} == set()
