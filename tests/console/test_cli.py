"""What every command does alike, whatever goes wrong around it."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from faultside_classifier._store import open_store
from faultside_classifier._store.feedback import FeedbackStore
from tests.support.samples import chat, cli, write
from tests.support.server import ServerProcess
from tests.support.verdicts import cause, put, verdict

FAULTSIDE = [sys.executable, "-m", "faultside_console"]
PRINTING = [["rules"], ["outcomes", "export"], ["flaws"], ["compare"], ["explain"], ["classify", "runs"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder: a trace file, its labels, and a store with one labelled run."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "runs", [chat("a"), chat("b", declined=True)])
    write(tmp_path / "labels", [{"run_id": "a", "failed": False}])
    with open_store(tmp_path / "faultside-data") as store:
        (stored,) = put(store, [verdict(cause())], start=1.7e9)
        FeedbackStore(store).confirm(stored.run_id)


def refusal(*args, **options):
    result = cli(*args, **options)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize("args", PRINTING, ids=" ".join)
def test_output_that_cannot_be_written(args):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        ended = subprocess.run([*FAULTSIDE, *args], stdout=pipe, stderr=subprocess.PIPE)
    assert (ended.returncode, ended.stderr) == (141, b"")
    if os.path.exists("/dev/full"):
        with open("/dev/full", "wb") as full:
            ended = subprocess.run([*FAULTSIDE, *args], stdout=full, stderr=subprocess.PIPE)
        assert (ended.returncode, ended.stderr) == (2, b"Error: cannot write the output: No space left on device\n")


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-"])
def test_a_standard_stream_that_was_never_open(closing):
    command = ["sh", "-c", f'exec "$@" {closing}', "sh", *FAULTSIDE, "classify", "runs", "-"]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    assert ended.returncode == 0, ended.stderr


def test_ctrl_c_is_not_taken_for_a_failed_gate():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*FAULTSIDE, "classify", "--fail-on", "harness", "runs", "-"]
    # A test run in the background inherits an ignored SIGINT.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert process.stderr.read().endswith(b"Interrupted.\n")


def test_a_path_that_the_system_refuses():
    assert refusal("flaws", "--data", "x" * 300).endswith("File name too long\n")


def test_a_misspelt_command():
    assert "Did you mean 'classify'?" in refusal("clasify", "runs")


@pytest.mark.parametrize(
    "args",
    [
        ["eval", "-", "--labels", "-"],
        ["learn", "-", "--labels", "-", "--out", "risk.json"],
        ["compare", "-", "-"],
        ["compare", "-", "runs", "--baseline", "a", "--flaw", "f", "--diff", "-"],
    ],
    ids=" ".join,
)
def test_standard_input_is_read_once(args):
    assert "standard input can hold only one" in refusal(*args)


@pytest.mark.parametrize("args", [["eval", "labels", "--labels", "runs"], ["compare", "runs", "labels"]], ids=" ".join)
def test_traces_and_labels_in_each_others_place(args):
    assert refusal(*args) == "Error: runs: the file holds traces, where labels (run_id, failed) were expected\n"


@pytest.mark.parametrize(
    "args", [["flaws"], ["doctor"], ["compare", "labels"], ["learn", "--labels", "labels", "--out", "m"]], ids=" ".join
)
def test_a_store_beside_files_is_not_ignored(args):
    assert "or --data, not both" in refusal(*args, "runs", "--data", "faultside-data")


@pytest.mark.parametrize("args", [["flaws"], ["doctor"], ["compare"], ["learn", "--out", "m"]], ids=" ".join)
def test_with_no_store_the_files_may_have_been_forgotten(args):
    assert "give files to read, or" in refusal(*args, env={"FAULTSIDE_DATA": "elsewhere"})


@pytest.mark.parametrize("command", ["flaws", "reclassify"])
def test_a_misspelt_service(command):
    assert "There are runs of depot" in refusal(command, "--service", "depo")


def test_having_read_nothing_is_not_having_no_flaws(tmp_path):
    assert "no such file" in refusal("flaws", "typo.jsonl")
    assert "faultside flaws show 0123456789" in refusal("flaws", "0123456789")
    (tmp_path / "empty").touch()
    open_store(tmp_path / "new").close()
    for args in (["empty"], ["--data", "new"]):
        assert cli("flaws", *args).stdout == "There are no runs to find flaws in.\n"


def test_a_model_replaces_no_other_kind_of_file(tmp_path):
    before = (tmp_path / "labels").read_bytes()
    assert "not a risk model" in refusal("learn", "--out", "labels")
    assert (tmp_path / "labels").read_bytes() == before
    for replaceable in ("", '{"format": "faultside-risk-model", "vers'):
        (tmp_path / "risk.json").write_text(replaceable)
        assert "learning needs 40" in refusal("learn", "--out", "risk.json")


def test_a_servers_address_in_any_form_and_through_no_proxy(tmp_path):
    with ServerProcess(tmp_path / "data") as server, socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        env = {"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_proxy": None, "NO_PROXY": None}
        for url in (f"127.0.0.1:{server.port}", f"{server.url}/", f"{server.url}/v1/traces"):
            assert "no closed runs" in refusal("doctor", "--url", url, env=env)
            assert cli("outcomes", "import", "labels", "--url", url, env=env).exit_code == 0
        for command in (["doctor"], ["outcomes", "import", "labels"]):
            assert "the server's HTTP port" in refusal(*command, "--url", f"127.0.0.1:{server.grpc_port}")
