"""`faultside runs`"""

import json
import time

import pytest
from click.testing import CliRunner

from faultside_classifier._store import open_store
from faultside_console._cli import main
from tests.support.verdicts import cause, put, verdict


@pytest.fixture
def runs(tmp_path):
    stored = [
        verdict(run_id="a", conversation_id="c1", user_id="ana", request="Refund order 4471\x1b[2J"),
        verdict(cause(), run_id="b", conversation_id="c1", user_id="bo", request="4471 is my order"),
        verdict(run_id="c", user_id="bo"),
    ]
    with open_store(tmp_path) as store:
        put(store, stored, start=time.time() - 60)
    return lambda *args: CliRunner().invoke(main, ["runs", "--data", str(tmp_path), *args])


def test_filters(runs):
    cases = {
        (): "cba",
        ("order", "4471"): "ba",
        ("order 4471",): "a",
        ("--conversation", "c1", "--user", "bo"): "b",
        ("--side", "harness", "--since", "1h"): "b",
        ("--limit", "1"): "c",
        ("nothing",): "",
    }
    found = {args: runs("--json", *args).stdout.splitlines() for args in cases}
    assert {args: "".join(json.loads(line)["run_id"] for line in lines) for args, lines in found.items()} == cases


def test_the_text_shows_the_request_the_fault_and_what_was_left_out(runs):
    text = runs().output
    assert r"Refund order 4471\x1b[2J" in text
    assert "harness: move_crate got HTTP 500" in text
    assert "The newest 2 of 3 runs" in runs("--limit", "2").output


@pytest.mark.parametrize(
    ("args", "complaint"),
    [(["--user", ""], "--user is empty"), (["--since", "soon"], "is not a time"), (["?"], "no letter or digit")],
)
def test_a_bad_filter_is_refused(runs, args, complaint):
    result = runs(*args)
    assert (result.exit_code, complaint in result.output) == (2, True)
