"""Measures `faultside serve` as real processes. From the repository's root: python -m benchmarks.pipeline --help

Costs are CPU time, set against a yardstick measured in the same run. A command exits with 1 if it misses its target.
"""

import cProfile
import gc
import itertools
import pstats
import random
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import psutil

from benchmarks import pipeline_workload as workload
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._store import open_store
from faultside_collector._otlp import read_protobuf
from tests.support.kafka import Broker
from tests.support.pipeline import Pipeline
from tests.support.postgres import Postgres
from tests.support.server import ServerProcess, metric_sum, wait_for

STEPS = 20
AT_ONCE = 50


@dataclass
class Deployment:
    collector: ServerProcess
    classifier: ServerProcess
    postgres: Postgres | None = None
    database: str | None = None

    def cpu(self):
        """Seconds so far, for each of our processes."""
        servers = dict.fromkeys((self.collector, self.classifier))
        return [sum(psutil.Process(server.process.pid).cpu_times()[:2]) for server in servers]

    def database_cpu(self):
        if not self.postgres:
            return 0
        server = psutil.Process(self.postgres.process.pid)
        return sum(sum(each.cpu_times()[:4]) for each in (server, *server.children()))

    def store(self):
        return open_store(self.database or self.classifier.data, read_only=True)

    def closed(self):
        """Asks the store: scrapes every moment would be a part of the server's cost that no deployment has."""
        with self.store() as store, store.read() as session:
            return session.value("SELECT COUNT(closed_at) FROM runs")

    def wait_until_closed(self, runs):
        while self.closed() < runs:
            time.sleep(0.5)

    def post(self, body):
        wait_for(lambda: self.collector.post(body).status_code == 200, "the request to be accepted")


@contextmanager
def deployment(*args, kafka=False):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not kafka:
            server = stack.enter_context(ServerProcess(folder / "data", *args))
            yield Deployment(server, server)
            return
        broker, postgres = stack.enter_context(Broker(folder / "kafka")), stack.enter_context(Postgres())
        database = postgres.new_database()
        args = (*args, "--kafka", broker.address, "--database", database)
        roles = [
            stack.enter_context(ServerProcess(folder, "--role", role, *args)) for role in ("collector", "classifier")
        ]
        wait_for(lambda: roles[1].metric("faultside_stream_partitions"))
        yield Deployment(*roles, postgres, database)


def synthetic(spans, steps=STEPS, at_once=AT_ONCE, turns=None):
    """Requests, and how many runs they hold."""
    rng, count = random.Random(1), spans // steps
    alone = (workload.new_run(steps, rng) for _ in range(count))
    runs = workload.conversations(count, turns, steps, rng) if turns else alone
    return list(workload.requests(workload.interleave(runs, at_once, rng))), count


def recorded(folder, spans):
    traces = workload.recorded_runs(folder)
    traces *= max(1, spans // sum(map(len, traces)))
    runs = map(workload.copy_of, traces)
    return list(workload.requests(workload.interleave(runs, AT_ONCE, random.Random(1)))), len(traces)


@dataclass
class Cost:
    spans: int
    bytes: int
    cpu: list[float]
    yardstick: float
    wall: float

    @property
    def per_span(self):
        return sum(self.cpu) / self.spans

    @property
    def ratio(self):
        return sum(self.cpu) / self.yardstick

    def __str__(self):
        shares = " + ".join(f"{cpu / self.spans * 1e6:.0f}" for cpu in self.cpu)
        return (
            f"{self.spans:,} spans of {self.bytes / self.spans:,.0f} bytes: {shares} µs a span, "
            f"{1 / self.per_span:,.0f} spans a CPU-second, {self.ratio:.1f}x parsing "
            f"({self.yardstick / self.spans * 1e6:.1f} µs)"
        )


class Yardstick(threading.Thread):
    """Parses a request every so often while the server works, so that both meet the same noise from the machine."""

    def __init__(self, bodies):
        super().__init__(daemon=True)
        self._bodies, self._done = bodies, threading.Event()
        self.spans, self.seconds = 0, 0.0

    def run(self):
        for body in itertools.cycle(self._bodies):
            workload.parse_into_dicts(self._bodies[0])  # a core that has just woken is slow, which would flatter us
            started = time.thread_time()
            self.spans += len(workload.parse_into_dicts(body))
            self.seconds += time.thread_time() - started
            if self._done.wait(0.25):
                return

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self._done.set()
        self.join()


def measure(deployed, bodies, runs, pause=0.0):
    """From the first request until every run has closed."""
    counted = deployed.closed()
    spans = sum(len(workload.parse_into_dicts(body)) for body in bodies)
    before, started = deployed.cpu(), time.monotonic()
    with Yardstick(bodies) as yardstick:
        for index, body in enumerate(bodies):
            time.sleep(max(0, started + index * pause - time.monotonic()))
            deployed.post(body)
        deployed.wait_until_closed(counted + runs)
    cpu = [after - earlier for after, earlier in zip(deployed.cpu(), before, strict=True)]
    assert deployed.classifier.metric("faultside_quarantined_total") == 0
    return Cost(
        spans, sum(map(len, bodies)), cpu, yardstick.seconds / yardstick.spans * spans, time.monotonic() - started
    )


def peak_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def judge(figure, target, met):
    click.echo(f"{figure} (target: {target}): {'met' if met else 'MISSED'}")
    if not met:
        raise SystemExit(1)


@click.group(help=__doc__)
def main():
    gc.freeze()  # or the yardstick would pay for scanning our imports


@main.command()
@click.option("--spans", default=100_000, show_default=True)
@click.option("--at-once", default=AT_ONCE, show_default=True, help="Runs under way together.")
@click.option("--rate", type=float, help="Spans a second. By default, as fast as they are accepted.")
@click.option("--kafka", is_flag=True, help="A collector and a classifier, on Kafka and PostgreSQL.")
@click.option("--traces", type=click.Path(exists=True, path_type=Path), help="Replay the *.gz files in this folder.")
@click.option("--turns", type=int, help="Make the runs turns of conversations of this length.")
def cost(spans, at_once, rate, kafka, traces, turns):
    """CPU to receive, store and classify a span, against only parsing it."""
    bodies, runs = recorded(traces, spans) if traces else synthetic(spans, at_once=at_once, turns=turns)
    with deployment(*(["--idle", 10] if traces else []), kafka=kafka) as deployed:
        measure(deployed, *synthetic(1000))  # the first runs load code and compile patterns
        with deployed.store() as store:
            before, size = deployed.database_cpu(), store.size()
        result = measure(deployed, bodies, runs, workload.SPANS_A_REQUEST / rate if rate else 0)
        click.echo(result)
        if kafka:
            click.echo(f"PostgreSQL: {(deployed.database_cpu() - before) / result.spans * 1e6:.0f} µs a span")
        else:
            with deployed.store() as store:
                sent, stored = result.bytes / runs / 1e3, (store.size() - size) / runs / 1e3
            cpu = sum(result.cpu) / runs * 1e3
            click.echo(
                f"A run: {result.spans / runs:.0f} spans, {sent:.0f} KB sent, {stored:.0f} KB stored, {cpu:.1f} ms"
            )
    if not (kafka or traces or rate or turns or at_once != AT_ONCE):
        judge(f"{result.ratio:.1f}x parsing", "at most 8x", result.ratio <= 8)


@main.command()
@click.option("--spans", default=40_000, show_default=True)
def length(spans):
    """The cost of a span in a run of 2,000 steps, against one in a run of 200."""
    ratios = {200: [], 2000: []}
    with deployment("--grace", 1) as deployed:
        for steps in (200, 2000, 2000, 200):
            result = measure(deployed, *synthetic(spans, steps, at_once=20))
            click.echo(f"{steps:>5} steps: {result}")
            ratios[steps].append(result.ratio)
    growth = sum(ratios[2000]) / sum(ratios[200])
    judge(f"{growth:.2f}x", "at most 1.5x", growth <= 1.5)


@main.command()
@click.option("--seconds", default=60, show_default=True)
@click.option("--kafka", is_flag=True)
def latency(seconds, kafka):
    """From a span's arrival to its finding in /metrics, at half of full load."""
    with deployment("--grace", 1, kafka=kafka) as deployed:
        full = measure(deployed, *synthetic(50_000))
        rate = full.spans / (full.wall - 1) / 2  # less the last run's grace
        load = (deployed, *synthetic(int(rate * seconds)), workload.SPANS_A_REQUEST / rate)
        background = threading.Thread(target=measure, args=load)
        background.start()
        delays = probe(deployed, seconds)
        background.join()
    cuts = statistics.quantiles(delays, n=100, method="inclusive")
    click.echo(f"{len(delays)} findings at {rate:,.0f} spans a second: p50 {cuts[49]:.2f} s, max {max(delays):.2f} s")
    judge(f"p99 {cuts[98]:.2f} s", "under 1 s", cuts[98] < 1)


def probe(deployed, seconds):
    """Starts ten runs a second whose tool raises, and leaves them open. Timed from before the request is sent."""
    rng, sent, seen = random.Random(2), [], []

    def send():
        for _ in range(seconds * 10):
            spans = itertools.islice(workload.new_run(4, rng, service="probe", crash=True), 2)
            body = next(workload.requests(spans))
            sent.append(time.monotonic())
            deployed.post(body)
            time.sleep(max(0, sent[0] + len(sent) / 10 - time.monotonic()))

    sender = threading.Thread(target=send)
    sender.start()

    def all_seen():
        scrape = deployed.classifier.http.get("/metrics").text
        count = int(metric_sum(scrape, "faultside_findings_total", service="probe", mode="tool.crash"))
        seen.extend([time.monotonic()] * (count - len(seen)))
        return count == seconds * 10

    wait_for(all_seen, "the probes' findings", seconds + 120)
    sender.join()
    return [end - start for start, end in zip(sent, seen, strict=True)]


@main.command()
@click.option("--minutes", default=10.0, show_default=True)
@click.option("--rate", default=1000, show_default=True, help="Spans a second.")
@click.option("--open-runs", default=10_000, show_default=True)
def soak(minutes, rate, open_runs):
    """Memory with 10,000 runs open. They end and are replaced, but for one in twenty that just stops."""
    rng = random.Random(3)

    def runs():
        while True:
            steps = rng.choice([10, 20, 60])
            yield itertools.islice(workload.new_run(steps, rng), steps - (rng.random() < 0.05))

    # A little more than asked for, since a run is open only from its first span.
    bodies = workload.requests(workload.interleave(runs(), int(open_runs * 1.1), rng))
    samples = []
    with deployment("--retain-gb", 0.5) as deployed:
        server, started = deployed.classifier, time.monotonic()
        process = psutil.Process(server.process.pid)
        for index, body in enumerate(bodies):
            time.sleep(max(0, started + index * workload.SPANS_A_REQUEST / rate - time.monotonic()))
            if (elapsed := time.monotonic() - started) >= minutes * 60:
                break
            deployed.post(body)
            samples.append(process.memory_info().rss / 1e6)
            if index % (30 * rate // workload.SPANS_A_REQUEST) == 0:
                held, lag = server.metric("faultside_open_runs"), server.metric("faultside_stream_lag_records")
                state = f"{samples[-1]:.0f} MB, {held:,.0f} open runs, {lag:.0f} records behind"
                click.echo(f"{elapsed:4.0f} s: {state}, {deployed.cpu()[0]:.0f} s of CPU")
        held, closed = server.metric("faultside_open_runs"), server.metric("faultside_runs_total")
    fifth = len(samples) // 5
    growth = statistics.median(samples[-fifth:]) / statistics.median(samples[fifth : 2 * fifth])
    figure = f"peak {max(samples):.0f} MB; last fifth {growth:.2f}x the second; {held:,.0f} open, {closed:,.0f} closed"
    judge(figure, "under 500 MB, at most 1.1x", max(samples) < 500 and growth <= 1.1 and held >= open_runs)


@main.command()
def extremes():
    """Peak memory past each of the stream's limits."""
    rng = random.Random(4)
    cases = {
        "One run of 30,000 spans": lambda: workload.requests(itertools.islice(workload.new_run(30_002, rng), 30_000)),
        "Three runs of 150 MB each": lambda: workload.requests(
            workload.interleave((workload.heavy_run(1500, 100_000) for _ in range(3)), 3, rng), 50
        ),
        "120,000 runs that never end": lambda: workload.requests(
            next(workload.new_run(4, rng)) for _ in range(120_000)
        ),
    }
    for name, bodies in cases.items():
        with deployment("--idle", 3600) as deployed:
            for body in bodies():
                deployed.post(body)
            server, sent = deployed.classifier, time.time()
            while server.metric("faultside_stream_position_timestamp_seconds") < sent:
                time.sleep(1)
            peak = peak_megabytes(server)
            closed = sum(server.metric("faultside_runs_closed_total", reason=why) for why in ("size", "capacity"))
            click.echo(f"{name}: peak {peak:.0f} MB, {closed:,.0f} closed at a limit, {deployed.cpu()[0]:.0f} s of CPU")


@main.command()
@click.option("--spans", default=20_000, show_default=True)
@click.option("--at-once", default=AT_ONCE, show_default=True)
@click.option("--traces", type=click.Path(exists=True, path_type=Path))
@click.option("--sort", default="cumulative", show_default=True)
@click.option("--top", default=60, show_default=True)
def profile(spans, at_once, traces, sort, top):
    """Where the time of `cost` goes: the same work in one thread, less HTTP."""
    bodies, _ = recorded(traces, spans) if traces else synthetic(spans, at_once=at_once)
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder)) as store:
        pipeline = Pipeline(store, Path(folder), classifier=Classifier())
        with cProfile.Profile() as profiler:
            for body in bodies:
                pipeline.log.append(read_protobuf(body).spans)
            pipeline.wait(301)
    pstats.Stats(profiler).strip_dirs().sort_stats(sort).print_stats(top)


if __name__ == "__main__":
    main()
