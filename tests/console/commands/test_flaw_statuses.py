import json

import pytest
from click.testing import CliRunner

from faultside_classifier._repair.flaws import flaw_id
from faultside_classifier._store import open_store
from faultside_console import _errands
from faultside_console._cli import main
from faultside_console._server import Server, ServerOptions
from tests.support.flawed import client, swallowed, verdicts
from tests.support.server import wait_for
from tests.support.verdicts import cause, put, verdict

FLAW = flaw_id(verdict(cause()))


@pytest.fixture
def data(tmp_path):
    with open_store(tmp_path) as store:
        put(store, [verdict(cause()), verdict(cause("tool.crash"))], start=1_800_000_000)
    return tmp_path


def flaws(data, *arguments):
    return CliRunner().invoke(main, ["flaws", *arguments, "--data", str(data)], catch_exceptions=False)


def test_a_status_is_set_listed_and_undone(data):
    flaws(data, "mute", FLAW[:5], "--reason", "by \x1b[2Jdesign", "--for", "7d", "--service", "depot", "--by", "ann")
    listing = flaws(data, "--status", "muted").stdout
    assert "muted for depot until 20" in listing
    assert "by ann: by \\x1b[2Jdesign" in listing
    assert "tool.crash" not in listing
    flaws(data, "resolve", FLAW, "--in", "2.1")
    assert "resolved in 2.1" in flaws(data, "undo", FLAW).stdout
    history = [json.loads(line) for line in flaws(data, "history", FLAW, "--json").stdout.splitlines()]
    assert [(each["status"], bool(each["undone_at"])) for each in history] == [("muted", False), ("resolved", True)]
    assert "- Status: muted for `depot`" in flaws(data, "show", FLAW).stdout


def test_a_running_server_makes_the_change_and_obeys_it(tmp_path):
    with Server(ServerOptions(data=tmp_path, port=0, grpc_port=None, grace=0)) as server, client(server.url) as http:
        verdicts(http, swallowed())
        [flaw] = http.get("/api/flaws").json()["flaws"]
        assert "no runs of a service" in flaws(tmp_path, "open", flaw["id"], "--service", "dpot").stderr
        assert flaws(tmp_path, "mute", flaw["id"], "--reason", "by design").exit_code == 0
        wait_for(lambda: server.options.classifier.muted, "the mute")
        assert verdicts(http, swallowed())[0]["outcome"] == "recovered"
        assert not list(tmp_path.glob("errand*"))


def test_a_folder_held_by_something_that_runs_no_errands_is_an_error(data, monkeypatch):
    monkeypatch.setattr(_errands, "_PICK_UP_S", 0)
    with open_store(data):
        assert "does not answer" in flaws(data, "resolve", FLAW).stderr
    assert not list(data.glob("errand*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mute"], "needs a flaw's id"),
        (["mute", FLAW], "Say why"),
        (["mute", "zz", "--reason", "x"], "no flaw zz"),
        (["mute", FLAW, "--reason", "x", "--for", "soon"], "such as 30m"),
        (["mute", FLAW, "--reason", "x", "--until", "2020-01-01"], "in the future"),
        (["mute", FLAW, "--reason", "x", "--service", ""], "service"),
        (["resolve", FLAW, "--for", "1d"], "only a mute has an end"),
        (["resolve", FLAW, "traces.jsonl"], "takes one id"),
        (["undo", FLAW], "no change to undo"),
        (["--reason", "x"], "go with `mute`"),
    ],
)
def test_mistakes_exit_2_with_the_cause(data, arguments, message):
    result = flaws(data, *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
