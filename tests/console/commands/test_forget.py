import pytest
from click.testing import CliRunner

from faultside_classifier._store import open_store
from faultside_console._cli import main
from faultside_console._server import Server, ServerOptions
from tests.support.flawed import client, healthy, post, swallowed, verdicts
from tests.support.server import wait_for
from tests.support.verdicts import cause, put, verdict

SECRET, USER = "xylophonist", "user-quokka"


def forget(data, *arguments):
    return CliRunner().invoke(main, ["forget", "--data", str(data), *arguments], catch_exceptions=False)


def serving(data):
    return Server(ServerOptions(data=data, port=0, grpc_port=None, grace=0))


def files_with(data, *needles):
    return {path.name for path in data.iterdir() if any(needle in path.read_bytes() for needle in needles)}


@pytest.mark.parametrize("running", [True, False], ids=["beside a server", "with the server stopped"])
def test_the_bytes_are_gone_from_the_data_folder(tmp_path, running):
    def erase():
        assert files_with(tmp_path, *stored)
        result = forget(tmp_path, "--user", USER, "--yes")
        assert (result.exit_code, result.stdout.partition(".")[0]) == (0, "Erased 2 runs")
        assert files_with(tmp_path, SECRET.encode(), USER.encode(), *stored) == set()

    with serving(tmp_path) as server, client(server.url) as http:
        theirs = [swallowed(f"I am a {SECRET}, " * 50, user=USER), healthy(SECRET, user=USER, conversation="c")]
        erased, _, kept = verdicts(http, *theirs, swallowed("Keep me"))
        http.post(f"/api/runs/{erased['run_id']}/label", json={"confirm": True, "note": SECRET}).raise_for_status()
        with server.store.read() as session:  # spans are stored compressed, where a search for the text finds nothing
            payloads = session.rows("SELECT payload FROM chunks WHERE trace_id = ?", [erased["run_id"]])
        stored = [payload[len(payload) // 2 :][:48] for (payload,) in payloads]
        assert {name.partition(".")[0] for name in files_with(tmp_path, SECRET.encode())} == {"log", "store"}
        if running:
            erase()
            assert http.get(f"/api/runs/{erased['run_id']}").status_code == 404
            assert http.get(f"/api/runs/{kept['run_id']}").json() == kept
    if not running:
        erase()
    assert files_with(tmp_path, b"Keep me")


def test_what_was_on_its_way_is_erased_too_and_what_begins_later_is_kept(tmp_path):
    with serving(tmp_path) as server, client(server.url) as http:
        stored, under_way = swallowed(SECRET, user=USER), swallowed(SECRET, user=USER, age_s=5)
        verdicts(http, stored)
        forget(tmp_path, "--user", USER, "--yes")
        post(http, stored, under_way)
        [later] = verdicts(http, healthy(user=USER, age_s=-5))
        wait_for(lambda: not files_with(tmp_path, SECRET.encode()), "the late spans' bytes to go")
        assert [run["run_id"] for run in http.get("/api/runs").json()["runs"]] == [later["run_id"]]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "Say what to erase"),
        (["--user", "", "--yes"], 2, "Say what to erase"),
        (["--user", "ann"], 2, "This erases 1 run from"),
        (["--user", "an", "--yes"], 0, "No stored run matches"),
        (["--run", "x" * 300, "--yes"], 2, "1 to 256 characters"),
    ],
)
def test_nothing_is_erased_without_an_exact_id_and_a_yes(tmp_path, arguments, status, message):
    with open_store(tmp_path) as store:
        put(store, [verdict(user_id="ann")], start=0)
    result = forget(tmp_path, *arguments)
    assert (result.exit_code, message in result.output) == (status, True)
    with open_store(tmp_path) as store, store.read() as session:
        assert session.value("SELECT COUNT(*) FROM runs") == 1


def test_the_runs_that_a_users_data_leaked_into_are_named(tmp_path):
    own = verdict(user_id=USER)
    later, leak = (verdict(cause(origin_run_id=own.run_id), user_id=user) for user in (USER, "bo"))
    with open_store(tmp_path) as store:
        put(store, [own, later, leak, verdict(cause())], start=0)
    said = forget(tmp_path, "--user", USER, "--yes").stdout
    assert said.partition("To erase them too, add:")[2].split() == ["--run", leak.run_id]
