"""Measures `faultside serve` on runs of the size that agents make. From the root: python -m benchmarks.long_runs --help

Costs are CPU time, set against a yardstick measured in the same run. A command exits with 1 if it misses its target.
"""

import cProfile
import json
import pstats
import random
import tempfile
import threading
import time
from pathlib import Path

import click

from benchmarks import pipeline_workload
from benchmarks.long_runs_workload import FORMS, TURN_BYTES, long_run
from benchmarks.pipeline import deployment, judge, peak_megabytes
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._store import open_store
from faultside_classifier._store.spans import load_run
from faultside_collector._otlp import encode_protobuf, read_protobuf
from tests.support.pipeline import Pipeline
from tests.support.server import wait_for

form_option = click.option("--form", type=click.Choice(list(FORMS)), default="genai", show_default=True)


def requests(spans):
    """One for each turn, as an exporter sends them when a turn takes seconds."""
    for span in spans:
        yield encode_protobuf([span, *filter(None, [next(spans, None)])])


def parse_with_json(body):
    """The yardstick: CPU to parse the protobuf, and the JSON in it."""
    started = time.thread_time()
    for span in pipeline_workload.parse_into_dicts(body):
        for key, value in span["attributes"].items():
            if key.endswith(("put.messages", "input.value")):
                json.loads(value)
    return time.thread_time() - started


def send(deployed, spans):
    """Returns the bytes sent and the yardstick, once the run has closed."""
    counted, size, yardstick = deployed.closed(), 0, 0.0
    for body in requests(spans):
        deployed.post(body)
        size += len(body)
        yardstick += parse_with_json(body)
    deployed.wait_until_closed(counted + 1)
    return size, yardstick


def only_verdict(deployed, turns):
    with deployed.store() as store, store.read() as session:
        verdict = json.loads(session.value("SELECT verdict FROM runs ORDER BY arrived_at DESC LIMIT 1"))
    cause = verdict["root_cause"] or {}
    assert (cause.get("mode"), cause.get("span_id")) == ("tool.crash", f"{2 * turns + 1:016x}"), verdict["outcome"]
    assert not {"run_too_large", "dropped"} & {gap["kind"] for gap in verdict["gaps"]}
    return verdict


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--turns", default=200, show_default=True)
@click.option("--runs", default=3, show_default=True)
@form_option
@click.option("--settings", type=click.Path(exists=True), help="For the server, such as to mask personal data.")
def cost(turns, runs, form, settings):
    """CPU and room in the store, for runs that share no text."""
    with deployment("--grace", 1, *(["--settings", settings] if settings else [])) as deployed:
        send(deployed, long_run(3, form))  # the first run loads code
        with deployed.store() as store:
            empty, before = store.size(), sum(deployed.cpu())
            sent = [send(deployed, long_run(turns, form, first_page=3 + run * turns)) for run in range(runs)]
            cpu, stored = sum(deployed.cpu()) - before, store.size() - empty
        only_verdict(deployed, turns)
    size, yardstick = map(sum, zip(*sent, strict=True))
    unique = runs * turns * TURN_BYTES
    click.echo(f"A run: {size / runs / 1e6:.0f} MB sent, {unique / runs / 1e6:.2f} MB unique, ", nl=False)
    click.echo(f"{stored / runs / 1e6:.2f} MB stored, {cpu / runs:.2f} s of CPU")
    figure = f"{cpu / yardstick:.1f}x parsing; the store takes {stored / unique:.2f}x the unique bytes"
    judge(figure, "at most 5x, and 2x", cpu <= 5 * yardstick and stored <= 2 * unique)


@main.command()
@click.option("--turns", default=1000, show_default=True)
@form_option
@click.option("--kafka", is_flag=True, help="A collector and a classifier, on Kafka and PostgreSQL.")
def whole(turns, form, kafka):
    """A run whose fault is in its last turn, and the server's peak memory."""
    with deployment("--grace", 1, kafka=kafka) as deployed:
        send(deployed, long_run(3, form))  # the first run loads code
        before = deployed.cpu()
        size, yardstick = send(deployed, long_run(turns, form, first_page=3))
        only_verdict(deployed, turns)
        peak, cpu = max(map(peak_megabytes, (deployed.collector, deployed.classifier))), deployed.cpu()
    shares = [after - earlier for after, earlier in zip(cpu, before, strict=True)]
    cost = f"{' + '.join(f'{share:.1f}' for share in shares)} s of CPU, {sum(shares) / yardstick:.1f}x parsing"
    click.echo(f"{turns:,} turns, {size / 1e6:,.0f} MB sent, classified whole: {cost}")
    judge(f"peak {peak:.0f} MB", "under 600 MB", peak < 600)


@main.command()
@click.option("--turns", default=300, show_default=True)
@form_option
def waits(turns, form):
    """How long small runs wait for their verdict while a long one closes, and how long its page takes."""
    with deployment("--grace", 0) as deployed:
        server, spans = deployed.classifier, long_run(turns, form, first_page=3)
        send(deployed, long_run(3, form))
        server.http.get(f"/runs/{only_verdict(deployed, 3)['run_id']}").raise_for_status()
        for span in spans:
            if span.parent_id:
                deployed.post(encode_protobuf([span]))
        sent = time.time()
        wait_for(lambda: server.metric("faultside_stream_position_timestamp_seconds") > sent)
        usual = max(_small_run(deployed) for _ in range(5))
        threading.Timer(0.1, deployed.post, [encode_protobuf([span])]).start()
        delays = []
        while len(delays) < 5 or not _is_closed(server, span.trace_id):
            delays.append(_small_run(deployed))
        started, before = time.monotonic(), sum(deployed.cpu())
        server.http.get(f"/runs/{span.trace_id}").raise_for_status()
        page, page_cpu = time.monotonic() - started, sum(deployed.cpu()) - before
    figure = f"Others wait {max(delays):.2f} s ({usual:.2f} s otherwise); the page takes {page:.2f} s"
    judge(f"{figure}, {page_cpu:.2f} s of it CPU", "under 0.3 s, and 0.5 s", max(delays) < 0.3 and page < 0.5)


def _small_run(deployed):
    spans = list(pipeline_workload.new_run(4, random.Random()))
    started = time.monotonic()
    deployed.post(next(pipeline_workload.requests(spans)))
    while not _is_closed(deployed.classifier, spans[0].trace_id.hex()):
        time.sleep(0.01)
    return time.monotonic() - started


def _is_closed(server, run_id):
    reply = server.http.get(f"/api/runs/{run_id}")
    return reply.status_code == 200 and reply.json()["outcome"] != "running"


@main.command()
@click.option("--turns", default=200, show_default=True)
@form_option
@click.option("--part", type=click.Choice(["all", "close", "load"]), default="all", show_default=True)
@click.option("--sort", default="cumulative", show_default=True)
@click.option("--top", default=60, show_default=True)
def profile(turns, form, part, sort, top):
    """Where the time goes: the same work in one thread, less HTTP."""
    *bodies, root = requests(long_run(turns, form))
    profilers = {name: cProfile.Profile() for name in ("all", "close", "load")}
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder)) as store:
        pipeline = Pipeline(store, Path(folder), classifier=Classifier())
        for name, sent in (("all", bodies), ("close" if part == "close" else "all", [root])):
            with profilers[name]:
                for body in sent:
                    pipeline.log.append(spans := read_protobuf(body).spans)
                    pipeline.wait(8)
        with profilers["load"], store.read() as session:
            load_run(session, spans[0].trace_id.hex())
    pstats.Stats(profilers[part]).strip_dirs().sort_stats(sort).print_stats(top)


if __name__ == "__main__":
    main()
