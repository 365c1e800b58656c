"""What the SQLite log does beyond the contract in test_logs.py."""

import contextlib
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from faultside_collector._log import LogError, LogUnavailableError, SqliteLog
from tests.support.otlp import Follower, raw, span


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "log.sqlite"


def opened(path, **options):
    return contextlib.closing(SqliteLog(path, **options))


def test_what_was_acknowledged_survives_kill_9(path, request):
    program = f"""
import itertools, pathlib
from faultside_collector._log import SqliteLog
from tests.support.otlp import raw, span
log = SqliteLog(pathlib.Path({str(path)!r}))
for number in itertools.count(1):
    log.append(raw(span(1, number, text="x " * 20_000)))
    print(number, flush=True)
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, cwd=request.config.rootpath
    ) as child:
        acknowledged = [child.stdout.readline() for _ in range(200)]
        child.kill()
        last = int((acknowledged + child.stdout.readlines())[-1])
    with opened(path) as log, Follower(log) as follower:
        assert [int(each.span_id, 16) for each in follower.catch_up()][:last] == list(range(1, last + 1))


def test_offsets_go_on_after_the_log_was_emptied(path):
    cursors = {}
    for number in (1, 2, 3):
        with opened(path) as log, Follower(log, cursors) as follower:
            log.append(raw(span(1, number)))
            assert follower.catch_up() == [span(1, number)]
            follower.reader.trim(cursors)
            assert (log.backlog_bytes, cursors, follower.skipped) == (0, {0: number + 1}, 0)


def test_a_full_log_refuses_until_it_is_trimmed_and_its_file_stays_small(path):
    large = raw(span(text="x " * 300_000))
    with opened(path, max_bytes=1_000_000) as log, Follower(log) as follower:
        for _ in range(15):
            log.append(large)
            log.append(large)
            with pytest.raises(LogUnavailableError) as refused:
                log.append(large)
            assert refused.value.reason == "log_full"
            follower.catch_up()
            follower.reader.trim(follower.cursors)
        assert len(follower.spans) == 30
    assert path.stat().st_size < 2_000_000


def test_a_full_disk_refuses_the_whole_append_and_the_log_goes_on(path):
    with opened(path) as log, Follower(log) as follower:
        log._db.execute("PRAGMA max_page_count = 50")
        with pytest.raises(LogUnavailableError, match="disk is full") as refused:
            log.append(raw(*(span(1, number, text="x " * 200_000) for number in (1, 2, 3))))
        log.append(raw(span(2)))
        assert (refused.value.reason, follower.catch_up()) == ("log_full", [span(2)])


def test_a_backlog_leaves_the_store_as_much_disk_as_it_takes_itself(path, monkeypatch):
    large = raw(span(text="x " * 250_000))
    with opened(path) as log, Follower(log) as follower:
        disk = shutil.disk_usage(path)._replace(free=4 * 2**20)
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: disk)
        for _ in range(3):
            log.append(large)
        with pytest.raises(LogUnavailableError, match="nearly full") as refused:
            log.append(large)
        assert refused.value.reason == "log_full"
        follower.catch_up()
        follower.reader.trim(follower.cursors)
        assert sum(each.stat().st_size for each in path.parent.iterdir()) < 200_000
        log.append(large)


def test_the_space_of_a_backlog_is_given_back(path, monkeypatch):
    monkeypatch.setattr("faultside_collector._log.sqlite._SPARE_PAGES", 10)
    with opened(path) as log, Follower(log) as follower:
        log.append(raw(span(text="x " * 250_000)) * 50)
        assert path.stat().st_size > 20_000_000
        follower.catch_up()
        follower.reader.trim(follower.cursors)
        assert path.stat().st_size < 1_000_000


def test_an_append_wakes_the_reader(path):
    with opened(path) as log, Follower(log) as follower:
        follower.catch_up()
        threading.Timer(0.05, log.append, [raw(span())]).start()
        assert follower.reader.poll(3600).records


def test_arrival_is_by_the_logs_clock_not_the_spans(path):
    with opened(path, clock=lambda: 1234.5) as log, Follower(log) as follower:
        log.append(raw(span()))
        follower.until(lambda: follower.records)
        assert (follower.records[0].arrived, follower.clocks) == (1234.5, {0: 1234.5})


def test_records_trimmed_past_a_cursor_are_counted(path):
    with opened(path) as log:
        for number in range(1, 6):
            log.append(raw(span(1, number)))
        log.reader().trim({0: 4})
    with opened(path) as log, Follower(log, {0: 2}) as follower:
        assert (len(follower.catch_up()), follower.skipped) == (2, 2)


def test_a_cursor_from_before_a_power_cut_skips_nothing(path):
    with opened(path) as log:
        for number in range(1, 6):
            log.append(raw(span(1, number)))
        with Follower(log, {0: 3}) as follower:
            assert len(follower.catch_up()) == 5


def test_a_log_that_is_made_again_is_another_log(path):
    with opened(path) as first:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.unlink()
    with opened(path) as second:
        assert second.identity != first.identity


def test_a_second_opener_is_refused(path):
    with opened(path), pytest.raises(LogError, match="in use by another server"):
        SqliteLog(path)


def test_a_newer_format_is_refused_and_left_alone(path):
    SqliteLog(path).close()
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(LogError, match="from a newer faultside"):
        SqliteLog(path)
    assert path.read_bytes() == before


def test_other_files_are_refused(tmp_path):
    (tmp_path / "notes").write_text("not a database, though long enough to be taken for one " * 5)
    with contextlib.closing(sqlite3.connect(tmp_path / "other")) as db:
        db.execute("CREATE TABLE t (c)")
    for name, message in (("notes", "not a database"), ("other", "not a span log"), ("notes/log", "Cannot open")):
        with pytest.raises(LogError, match=message):
            SqliteLog(tmp_path / name)


@pytest.mark.parametrize("dump", sorted(Path(__file__).with_name("logs").glob("*.sql")), ids=lambda path: path.stem)
def test_a_log_from_each_release_keeps_its_backlog_its_identity_and_its_offsets(path, dump):
    path.parent.mkdir()
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(dump.read_text())
    with opened(path) as log, Follower(log, {0: 2}) as follower:
        log.append(raw(span(1, 4, tool="search")))
        assert follower.catch_up() == [span(1, number, tool="search") for number in (2, 3, 4)]
        assert (log.identity in dump.read_text(), follower.cursors, follower.skipped) == (True, {0: 5}, 0)
