"""Real collectors, classifiers and a console on a real Kafka broker and a real PostgreSQL, through their failures."""

import random
import signal
import threading
import time
import uuid
from contextlib import ExitStack

import pytest

from faultside_classifier._store import open_store
from faultside_classifier._store.runs import get_verdicts
from faultside_collector._otlp import encode_protobuf
from tests.support.kafka import Broker
from tests.support.pipeline import Agent, classified, comparable, interleaved, sample_run, send_until_acknowledged
from tests.support.postgres import Postgres
from tests.support.recorded_turns import recorded
from tests.support.server import ServerProcess, wait_for

pytestmark = pytest.mark.service


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        self.postgres = stack.enter_context(Postgres())
        self.broker = stack.enter_context(Broker(folder / "kafka"))
        self.database = self.postgres.new_database()
        self.topic = f"spans-{uuid.uuid4().hex}"
        (folder / "kafka.yaml").write_text("session_timeout_ms: 6000\nheartbeat_interval_ms: 500\n")
        # Together, so that they race to create the topic and the tables.
        launched = [self._launch(role) for role in ("collector", "console", "classifier", "classifier")]
        self.collector, self.console, *self.classifiers = (stack.enter_context(each) for each in launched)
        self.store = stack.enter_context(open_store(self.database, read_only=True))

    def _launch(self, role):
        args = ["--role", role, "--grace", 0.3, "--idle", 3, "--database", self.database]
        args += ["--kafka", self.broker.address, "--kafka-topic", self.topic]
        server = ServerProcess(self._folder / "unused", *args, "--kafka-config", self._folder / "kafka.yaml").launch()
        self._stack.callback(server.kill)
        return server

    def add_classifier(self):
        self.classifiers.append(self._stack.enter_context(self._launch("classifier")))
        return self.classifiers[-1]

    def counted(self):
        return sum(each.metric("faultside_runs_total") for each in self.classifiers)

    def stored(self):
        with self.store.read() as session:
            return session.value("SELECT COUNT(*) FROM runs")

    def survive(self, seed, incident):
        """Runs are open and batches in flight while `incident` happens. Returns how many runs were sent."""
        rng = random.Random(seed)
        runs = [sample_run(rng) for _ in range(90)]
        batches, acknowledged = interleaved(runs, rng), []
        third = len(batches) // 3
        stored = self.stored()
        send_until_acknowledged(self.collector, batches[:third], acknowledged)
        wait_for(lambda: self.stored() >= stored + 10)
        args = (self.collector, batches[third:-third], acknowledged)
        sender = threading.Thread(target=send_until_acknowledged, args=args, daemon=True)
        sender.start()
        incident()
        sender.join()
        send_until_acknowledged(self.collector, batches[-third:], acknowledged)
        assert len(acknowledged) == len(batches)
        self.wait_for_verdicts({run[0].trace_id: classified(run) for run in runs})
        assert self.stored() == stored + len(runs)
        return len(runs)

    def wait_for_verdicts(self, expected):
        wait_for(lambda: self._verdicts(expected) == expected, "the verdicts that classify gives")

    def _verdicts(self, run_ids):
        with self.store.read() as session:
            return {run_id: comparable(each.to_dict()) for run_id, each in get_verdicts(session, run_ids).items()}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("cluster"))


def assert_counted(cluster, total):
    wait_for(lambda: cluster.counted() >= total, "every run to be counted")
    assert cluster.counted() == total


def each_role_does_its_part(cluster):
    agent = Agent()
    body = encode_protobuf([agent.tool(), agent.root()])
    for refused in (cluster.console.post(body), cluster.classifiers[0].post(body)):
        assert (refused.status_code, "--role collector" in refused.text) == (404, True)
    for refused in (cluster.collector.http.get("/"), cluster.collector.http.post(f"/api/runs/{agent.id}/outcome")):
        assert (refused.status_code, "--role console" in refused.text) == (404, True)
    wait_for(lambda: cluster.collector.post(body).status_code == 200)
    assert cluster.console.wait_for_verdict(agent.id)["outcome"] == "ok"
    assert cluster.collector.verdict(agent.id) is None
    assert not cluster.collector.data.exists()
    assert_counted(cluster, 1)


def a_classifier_is_killed_mid_run(cluster):
    wait_for(lambda: all(each.metric("faultside_stream_partitions") == 6 for each in cluster.classifiers))
    victim = cluster.classifiers.pop()
    before = cluster.counted()
    runs = cluster.survive(1, victim.kill)
    assert 0 < cluster.counted() - before <= runs  # what the victim counted died with it


def a_classifier_joins(cluster):
    def join():
        joined = cluster.add_classifier()
        wait_for(lambda: joined.metric("faultside_stream_partitions"))

    before = settled_count(cluster)
    assert_counted(cluster, before + cluster.survive(2, join))
    assert cluster.classifiers[-1].metric("faultside_runs_total") > 0


def shuffled_turns_meet_across_classifiers(cluster):
    """The turns on a dead classifier's partitions come late, and revise those that have closed on the other."""
    _, spans, verdicts = recorded()
    turns = random.Random(6).sample(list(spans.values()), len(spans))
    third, before = len(turns) // 3, settled_count(cluster)
    send_until_acknowledged(cluster.collector, turns[:third], [])
    wait_for(lambda: cluster.counted() == before + third, "the first turns to be counted")
    victim = cluster.classifiers.pop()
    before -= victim.metric("faultside_runs_total")
    victim.kill()
    send_until_acknowledged(cluster.collector, turns[third:-third], [])
    cluster.add_classifier()
    send_until_acknowledged(cluster.collector, turns[-third:], [])
    cluster.wait_for_verdicts({run_id: comparable(verdict) for run_id, verdict in verdicts.items()})
    assert_counted(cluster, before + len(turns))
    with cluster.store.read() as session:
        assert (
            session.value("SELECT COUNT(DISTINCT part) FROM traces WHERE trace_id IN (SELECT run_id FROM recalls)") > 6
        )
        assert session.value("SELECT COUNT(*) FROM runs WHERE conversation_id IS NOT NULL AND revision > 0")


def the_broker_restarts(cluster):
    before = cluster.counted()
    assert_counted(cluster, before + cluster.survive(3, lambda: cluster.broker.restart(kill=True)))


def the_database_restarts(cluster):
    def crash():
        cluster.postgres.stop()
        assert cluster.console.http.get(f"/api/runs/{'0' * 32}").status_code == 503
        wait_for(
            lambda: sum(each.metric("faultside_stream_errors_total", cause="store") for each in cluster.classifiers)
        )
        assert all(each.http.get("/healthz").status_code == 200 for each in cluster.classifiers)
        cluster.postgres.start()

    before = cluster.counted()
    assert_counted(cluster, before + cluster.survive(4, crash))
    assert cluster.console.verdict("0" * 32) is None


def a_classifier_freezes_in_mid_statement(cluster):
    """PostgreSQL sees such a session as active, so none of its timeouts takes the locks away."""
    victim, heir = cluster.classifiers
    stranded = (
        "SELECT COUNT(*) FROM pg_stat_activity WHERE state = 'active' AND wait_event = 'ClientRead'"
        " AND backend_xid IS NOT NULL AND state_change < clock_timestamp() - interval '40 ms'"
    )
    rng, sent = random.Random(5), 0

    def send():
        nonlocal sent
        agents = [Agent() for _ in range(300)]
        spans = [span for agent in agents for span in (agent.tool(), agent.root(span_count=2))]
        send_until_acknowledged(cluster.collector, [spans], [])
        sent += len(agents)

    def is_stranded(pause):
        time.sleep(pause)
        with cluster.store.read() as session:
            return session.value(stranded)

    def freeze():
        if cluster.stored() - stored > sent - 300:
            send()
        time.sleep(rng.uniform(0, 0.01))
        victim.process.send_signal(signal.SIGSTOP)
        if is_stranded(0.05) and is_stranded(1):
            return True
        victim.process.send_signal(signal.SIGCONT)
        return False

    wait_for(lambda: all(each.metric("faultside_stream_partitions") == 6 for each in cluster.classifiers))
    before, stored = settled_count(cluster), cluster.stored()
    wait_for(freeze, "a stop that falls inside a statement", 300)
    send()
    wait_for(lambda: cluster.stored() == stored + sent, "the heir to take over")
    assert "Ended PostgreSQL session" in heir.output
    victim.process.send_signal(signal.SIGCONT)
    assert_counted(cluster, before + sent)


def settled_count(cluster):
    """Counters move just after the commit, and the position just after them."""
    now = time.time()
    position = "faultside_stream_position_timestamp_seconds"
    wait_for(lambda: all(each.metric(position) > now for each in cluster.classifiers))
    return cluster.counted()


@pytest.mark.timeout(900)
def test_a_cluster_loses_nothing_and_counts_nothing_twice(cluster):
    """One test, because a cluster is slow to start and parallel test workers would each start their own."""
    each_role_does_its_part(cluster)
    a_classifier_is_killed_mid_run(cluster)
    a_classifier_joins(cluster)
    shuffled_turns_meet_across_classifiers(cluster)
    the_broker_restarts(cluster)
    the_database_restarts(cluster)
    a_classifier_freezes_in_mid_statement(cluster)
    for server in (*cluster.classifiers, cluster.collector, cluster.console):
        assert server.metric("faultside_stream_errors_total", cause="internal") == 0
        assert server.metric("faultside_quarantined_total") == server.metric("faultside_split_traces_total") == 0
        assert server.stop() == 0
        assert "Traceback" not in server.output
