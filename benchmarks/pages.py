"""How long the pages take with many runs stored. From the repository's root: python -m benchmarks.pages

A real server answers over loopback. Each figure is the median of the requests, in CPU time of the client, the server
and the database together, so that other load on the machine does not count, with wall time beside it. Exits 1 if a
list of runs passes 300 ms of CPU.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path

import httpx
import psutil

from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._store import open_store
from faultside_console._server import Server, ServerOptions
from tests.support.postgres import Postgres
from tests.support.traces import Story
from tests.support.verdicts import cause, put

LIMIT_MS = 300
DAY = 86400
WORDS = [f"{rank:x}word" for rank in range(30_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def verdicts(count):
    """Copies of a real verdict over 20 services of 5 versions each. One in five has failed, in one of 600 ways.

    Requests have 25 words and answers 100, as unevenly common as those of a language: the first is in every run.
    """
    story = Story(tools=["find_crate", "move_crate"])
    for crate in range(6):
        story.call("find_crate", {"crate": crate}, {"bay": crate}, http="GET 200")
    healthy = story.say("It is in bay 4.").verdict()
    chance, modes = random.Random(0), list(MODES)
    for index in range(count):
        run = replace(
            healthy,
            run_id=f"{chance.getrandbits(128):032x}",
            service=f"service-{chance.randrange(20)}",
            service_version=f"1.{5 * index // count}",
            risk=chance.random(),
            cost_usd=0.01,
            conversation_id=f"conversation-{index // 10}",
            user_id=f"user-{index // 10 % 500}",
            request=" ".join(chance.choices(WORDS, cum_weights=ZIPF, k=25)),
            answer=" ".join(chance.choices(WORDS, cum_weights=ZIPF, k=100)),
        )
        if chance.random() < 0.2:
            found = cause(chance.choice(modes), subject=f"tool_{chance.randrange(10)}", sent="x" * 600, arrived="{}")
            run = replace(run, outcome="failed", fault_side=found.fault_side, root_cause=found, findings=[found])
        yield run


def measure(count, repeats, postgres):
    database = postgres and postgres.new_database()
    with tempfile.TemporaryDirectory() as folder:
        data, start = Path(folder), time.time() - 0.9 * DAY
        with open_store(database or data) as store:
            step, stream = 0.9 * DAY / count, verdicts(count)
            for done in range(0, count, 500):
                put(store, islice(stream, 500), start=start + done * step, step=step)
            with store.write() as session:
                session.execute("DELETE FROM unnoticed_runs")  # or the server would work through them while it is timed
            if database:
                vacuum(database)
        with (
            Server(ServerOptions(data=data, database=database, port=0, grpc_port=None)) as server,
            httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
        ):
            flaw = client.get("/api/flaws").json()["flaws"][0]
            paths = {
                "Runs": "/runs",
                "Runs, an alert's filters": "/runs?service=service-3&side=harness&version=1.4&since=24h",
                "Runs, a rare mode": "/runs?mode=tool.crash",
                "Runs, nothing matches": "/runs?service=gone",
                "Runs, any finding": "/runs?finding=tool.crash",
                "Runs, by id": "/runs?id=abc",
                "Runs, by risk": "/runs?sort=risk",
                "Runs, near the last page": f"/runs?after={start + 0.01 * DAY}~0",
                "Runs of a conversation": "/runs?conversation_id=conversation-7",
                "Runs of a user": "/runs?user_id=user-7",
                "Search, a rare word": f"/runs?q={WORDS[20_000]}",
                "Search, no such word": "/runs?q=zebra",
                "Search, a word of every run": f"/runs?q={WORDS[0]}",
                "Search, three common words": f"/runs?q={WORDS[0]} {WORDS[3]} {WORDS[9]}",
                "Search, a common phrase": f'/runs?q="{WORDS[0]} {WORDS[1]}"',
                "Search, a word's start": f"/runs?q={WORDS[300][:3]}",
                "Search, with filters": f"/runs?q={WORDS[1]}&service=service-3&side=harness",
                "Search, common words apart": f'/runs?q="{" ".join(WORDS[:6])}"',
                "Search, a phrase in a period": f'/runs?q="{WORDS[0]} {WORDS[1]}"&since=24h',
                "Search, by risk": f"/runs?q={WORDS[0]}&sort=risk",
                "A conversation": "/conversations/conversation-7",
                "Overview": "/",
                "Flaws": "/flaws",
                "One flaw": f"/flaws/{flaw['id']}",
                "Taxonomy": "/taxonomy?since=24h",
            }
            return {name: timed(client, path, repeats, postgres) for name, path in paths.items()}


def vacuum(database):
    """As autovacuum would have by now."""
    import psycopg

    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")


def cpu_of(postgres):
    """Counted in clock ticks, which are 10 ms on Linux."""
    total = 0
    if postgres:
        master = psutil.Process(postgres.process.pid)
        for process in (*master.children(), master):  # a worker that has ended is counted in its parent
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


def timed(client, path, repeats, postgres):
    cpu, wall = [], []
    for _ in range(repeats):
        theirs, ours, began = cpu_of(postgres), time.process_time(), time.perf_counter()
        client.get(path).raise_for_status()
        wall.append(time.perf_counter() - began)
        cpu.append(time.process_time() - ours + cpu_of(postgres) - theirs)
    return 1000 * statistics.median(cpu), 1000 * statistics.median(wall)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL server and use it, not SQLite")
    options = parser.parse_args()
    with Postgres() if options.postgres else nullcontext() as postgres:
        few, many = (measure(count, options.repeats, postgres) for count in (1000, options.runs))
    print(f"{f'With {options.runs:,} runs':28}{'CPU ms':>8}{'wall ms':>9}{'CPU against 1,000 runs':>24}")
    for name, (cpu, wall) in many.items():
        print(f"{name:28}{cpu:8.0f}{wall:9.0f}{cpu / few[name][0]:23.1f}x")
    return any(cpu > LIMIT_MS for name, (cpu, _) in many.items() if name.startswith(("Runs", "Search")))


if __name__ == "__main__":
    sys.exit(main())
