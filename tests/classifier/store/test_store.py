"""One contract for both stores."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._store import StoreError, StoreUnavailable, open_store, runs, schema
from faultside_classifier._store.schema import check_schema, migrate, migrations
from faultside_classifier._store.spans import load_run
from faultside_classifier._store.traces import Conflict, Trace, get_cursor, get_traces, move_cursors, save_traces
from faultside_classifier._stream.reclassify import Selection, reclassify
from tests.support.pipeline import Agent, Pipeline


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.service)])
def location(request, tmp_path):
    return tmp_path / "data ?#%" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


def test_a_transaction_commits_or_leaves_nothing(store):
    with store.write() as session:
        move_cursors(session, "log", {0: (None, 5)})

    def fail():
        with store.write() as session:
            move_cursors(session, "log", {0: (5, 9), 1: (None, 1)})
            session.execute("SELECT * FROM no_such_table")

    with pytest.raises(StoreError, match="no_such_table") as caught:
        fail()
    assert not isinstance(caught.value, StoreUnavailable)
    with store.read() as session:
        assert [get_cursor(session, "log", part) for part in (0, 1)] == [5, None]


def test_a_reader_sees_one_snapshot_and_waits_for_no_writer(store):
    with store.read() as reader:
        assert get_cursor(reader, "log", 0) is None
        with store.write() as writer:
            move_cursors(writer, "log", {0: (None, 5)})
            with store.read() as other:
                assert get_cursor(other, "log", 0) is None
        assert get_cursor(reader, "log", 0) is None


def test_a_reader_cannot_write(store):
    with pytest.raises(StoreError), store.read() as session:
        move_cursors(session, "log", {0: (None, 5)})


@pytest.mark.parametrize("start", [None, 3])
def test_of_several_workers_at_one_cursor_exactly_one_moves_it(store, start):
    if start:
        with store.write() as session:
            move_cursors(session, "log", {0: (None, start)})
    together = threading.Barrier(4)

    def move(position):
        together.wait()
        try:
            with store.write() as session:
                move_cursors(session, "log", {0: (start, position)})
        except Conflict:
            return None
        return position

    with ThreadPoolExecutor(4) as pool:
        [winner] = filter(None, pool.map(move, range(10, 14)))
    with store.read() as session:
        assert get_cursor(session, "log", 0) == winner


def test_queries_are_portable(store):
    with store.write() as session:
        session.script("CREATE TABLE t (n BIGINT, text TEXT); -- a comment; with a ?\nCREATE INDEX t_n ON t (n);")
        session.many("INSERT INTO t VALUES (?, ?)", ((n, f"{n}% ?") for n in range(1200)))
        session.execute("INSERT INTO t VALUES (?, ?)", [2**62, "nul \0, surrogate \ud800, é"])
        assert session.value("SELECT text FROM t WHERE n > ?", [2**61]) == "nul \ufffd, surrogate ?, é"
        assert session.dicts("SELECT n FROM t WHERE text LIKE '7% ?' AND n < ?", [8]) == [{"n": 7}]
        assert len(session.rows_in("SELECT n FROM t WHERE n >= ? AND n IN ({})", range(1100), [50])) == 1050
        assert session.rows_in("SELECT n FROM t WHERE n IN ({})", []) == []
        assert session.execute_in("DELETE FROM t WHERE n IN ({})", range(700)) == 700
        assert session.row("SELECT n FROM t WHERE n < 0") is None


def test_a_verdict_comes_back_as_it_went_in_and_keeps_its_first_times(store):
    running = Verdict(run_id="a", service="shop", outcome="running")
    closed = Verdict(run_id="a", service="shop", outcome="failed", fault_side="unknown", cost_usd=0.25, task="t" * 9000)
    for verdict, now in ((running, 10), (closed, 20), (closed, 30)):
        with store.write() as session:
            runs.put_verdicts(session, [(verdict, now - 1)], now)
    with store.read() as session:
        assert runs.get_verdict(session, "a") == closed
        assert runs.get_verdict(session, "b") is None
        columns = session.rows("SELECT outcome, fault_side, cost_usd, arrived_at, closed_at FROM runs")
    assert columns == [("failed", "unknown", 0.25, 9, 20)]


def test_a_traces_state_comes_back_whole(store):
    changed = {bool: lambda _: True, int: lambda n: n + 1, float: lambda n: n + 0.5, str: lambda n: f"é{n}"}
    blank = Trace("", 0, expected=0)
    trace = Trace(*(changed[type(getattr(blank, name))](n) for n, name in enumerate(Trace.__slots__)))
    trace.changes = 0
    with store.write() as session:
        save_traces(session, [trace])
        loaded = get_traces(session, [trace.id])[trace.id]
    assert repr(loaded) == repr(trace)


def test_a_stored_run_can_be_loaded_while_open_and_after_its_close(pipeline):
    agent, web = Agent(), Agent()
    pipeline.send(agent.tool("quote"), web.http("cdn.test", 200))
    with pipeline.store.read() as session:
        assert load_run(session, agent.id).partial
        assert load_run(session, web.id) is load_run(session, "unknown") is None
    pipeline.send(agent.root(span_count=2))
    with pipeline.store.read() as session:
        run = load_run(session, agent.id)
    assert (run.partial, run.root.id, [call.name for call in run.calls]) == (False, agent.root_id, ["quote"])


def test_migrations_keep_data_and_apply_all_or_nothing(location):
    with open_store(location) as store:
        known = migrations(store.dialect)
        with store.write() as session:
            move_cursors(session, "log", {0: (None, 5)})
        newer = {**known, 900: "ALTER TABLE cursors ADD COLUMN note TEXT DEFAULT 'new';"}
        with pytest.raises(StoreError):
            migrate(store, {**newer, 901: "CREATE TABLE half (n INTEGER);\nNOT SQL;"})
        check_schema(store)
        migrate(store, newer)
        migrate(store, newer)
        with store.read() as session:
            assert session.rows("SELECT position, note FROM cursors") == [(5, "new")]
    for read_only in (False, True):
        with pytest.raises(StoreError, match=rf"schema version 900, .* only up to {max(known)}; upgrade"):
            open_store(location, read_only=read_only)


def test_a_store_at_each_earlier_version_is_upgraded(location, monkeypatch):
    dialect = "postgres" if isinstance(location, str) else "sqlite"
    known = migrations(dialect)
    assert list(known) == list(migrations("postgres")) == list(range(1, len(known) + 1))
    for version in list(known)[:-1]:
        with monkeypatch.context() as patch:
            patch.setattr(schema, "migrations", lambda _, v=version: {n: sql for n, sql in known.items() if n <= v})
            with open_store(location) as store, store.write() as session:
                move_cursors(session, "log", {version: (None, version)})
        with pytest.raises(StoreError, match="older faultside"):
            open_store(location, read_only=True)
    with open_store(location) as store, store.read() as session:
        check_schema(store)
        assert session.value("SELECT COUNT(*) FROM cursors") == len(known) - 1


def test_a_read_only_store_works_beside_the_writer_and_creates_nothing(location):
    with pytest.raises(StoreError, match="holds no faultside data"):
        open_store(location, read_only=True)
    with open_store(location) as writer, open_store(location, read_only=True) as reader:
        with writer.write() as session:
            move_cursors(session, "log", {0: (None, 5)})
        with reader.read() as session:
            assert get_cursor(session, "log", 0) == 5
        with pytest.raises(StoreError, match="not open for writing"), reader.write():
            pass


def test_a_full_disk_is_a_passing_trouble(tmp_path):
    def fill():
        with store.write() as session:
            session.many("INSERT INTO cursors VALUES (?, 0, 0)", ([f"{n:01000}"] for n in range(1000)))

    with open_store(tmp_path) as store:
        with store.write() as session:
            session.value("PRAGMA max_page_count = 100")
        with pytest.raises(StoreUnavailable, match="full"):
            fill()
        with store.write() as session:
            session.value("PRAGMA max_page_count = 100000")
        fill()


@pytest.mark.service
def test_replicas_that_start_together_migrate_once(postgres_url):
    with ThreadPoolExecutor(4) as pool:
        for store in pool.map(open_store, [postgres_url] * 4):
            check_schema(store)
            store.close()


@pytest.mark.service
def test_a_connection_that_the_database_dropped_is_replaced(postgres_url):
    with open_store(postgres_url) as store, open_store(postgres_url) as other:
        with store.read() as session:
            backend = session.value("SELECT pg_backend_pid()")
        with other.read() as session:
            assert session.value("SELECT pg_terminate_backend(?, 60000)", [backend])
        with store.read() as session:
            assert session.value("SELECT pg_backend_pid()") != backend


@pytest.mark.service
@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz", "x@hunter2", "x/hunter2", "x:hunter2?y"])
def test_no_message_holds_the_password(postgres, password):
    with pytest.raises(StoreError) as caught:
        open_store(postgres.url("missing").replace("faultside@", f"faultside:{password}@"))
    assert "hunter2" not in str(caught.value)


def test_a_new_data_folder_is_private_and_ignored_by_git(tmp_path):
    with open_store(tmp_path / "data"):
        assert (tmp_path / "data" / ".gitignore").read_text() == "*\n"
        assert {file.stat().st_mode & 0o077 for file in (tmp_path / "data").glob("store.sqlite*")} == {0}
    open_store(tmp_path).close()
    assert not (tmp_path / ".gitignore").exists()


@pytest.mark.parametrize("dump", sorted(Path(__file__).with_name("stores").glob("*.sql")), ids=lambda path: path.stem)
def test_a_store_from_each_release_opens_and_its_open_runs_go_on(tmp_path, dump):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
        db.executescript(dump.read_text())
    with open_store(tmp_path) as store:
        pipeline = Pipeline(store, tmp_path)
        closed = pipeline.verdict("a" * 32)
        assert (closed.outcome, closed.root_cause.mode, closed.reported_outcome) == ("failed", "tool.crash", "failure")
        [again] = reclassify(store, pipeline.classifier, Selection(), pipeline.now)
        assert again.after.outcome == "failed"
        assert pipeline.verdict("a" * 32).reported_outcome == "failure"
        pipeline.wait(301)
        assert {edge.callee for edge in pipeline.verdict("b" * 32).edges} >= {"quote", "export"}
        pipeline.log.close()
